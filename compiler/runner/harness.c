// Lists a pipeline's arguments for NAME_argv, and deals with the device after calls.
#include "compiler/runner/harness.h"

#include <string.h>

size_t harness_bytes(const struct halide_filter_metadata_t *metadata) {
  return (size_t)metadata->num_arguments * (sizeof(HarnessArg) + 2 * sizeof(void *));
}

static void read_traits(Harness *h, HarnessArg *a) {
  a->traits.alignment = 1;
  for (int d = 0; d < a->declared->dimensions && d < ARRAY_DIMENSIONS; d++)
    a->traits.dim[d] = (weft_dimension_traits){0, 1, 1, 1};
  if (!arg_is_buffer(a) || !a->declared->scalar_def) return;
  memcpy(&a->traits, a->declared->scalar_def, sizeof a->traits);
  for (int d = 0; d < a->declared->dimensions; d++) h->dimension_traits |= a->traits.dim[d].flags;
  h->updates_in_place |= arg_is_in_place(a);
}

void harness_init(Harness *h, const struct halide_filter_metadata_t *metadata,
                  int (*entry)(void **), bool answers_queries, void *memory) {
  int count = metadata->num_arguments;
  HarnessArg *args = memory;
  void **argv = (void **)(args + count);
  *h = (Harness){metadata, entry, answers_queries, {args, count}, argv, argv + count};
  for (int i = 0; i < count; i++) {
    HarnessArg *a = &args[i];
    a->declared = &metadata->arguments[i];
    read_traits(h, a);
    // A tuple's elements are neighbours, named as in best.0 and best.1.
    const char *dot = i && arg_is_output(a) ? strrchr(a->declared->name, '.') : NULL;
    a->leader = dot && strcmp(dot, ".0") ? a[-1].leader : a;
    a->buffer.type = a->query.type = a->declared->type;
    a->buffer.dimensions = a->query.dimensions = a->declared->dimensions;
    a->buffer.dim = a->dim;
    a->query.dim = a->answer;
    h->call_argv[i] = arg_is_buffer(a) ? (void *)&a->buffer : &a->scalar;
    h->query_argv[i] = arg_is_buffer(a) ? (void *)&a->query : &a->scalar;
  }
}

bool metadata_has_feature(const struct halide_filter_metadata_t *metadata, const char *feature) {
  size_t length = strlen(feature);
  for (const char *at = metadata->target; (at = strstr(at, feature)); at += length)
    if (at > metadata->target && at[-1] == '-' && strchr("-,", at[length])) return true;
  return false;
}

int harness_wait(Harness *h) {
  int code = 0;
  vec_each (a, h->args)
    if (!code && arg_is_output(a) && a->buffer.device)
      code = a->buffer.device_interface->device_sync(NULL, &a->buffer);
  return code;
}

int harness_fetch_outputs(Harness *h) {
  int code = 0;
  vec_each (a, h->args)
    if (!code && arg_is_output(a) && a->buffer.device)
      code = a->buffer.device_interface->copy_to_host(NULL, &a->buffer);
  return code;
}

void harness_free_device_memory(Harness *h) {
  vec_each (a, h->args)
    if (a->buffer.device) a->buffer.device_interface->device_free(NULL, &a->buffer);
}
