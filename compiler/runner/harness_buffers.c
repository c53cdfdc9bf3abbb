// Gives a harness its memory, and buffers whose shapes are known their strides and memory.
#include "compiler/runner/harness.h"

#include <stdlib.h>
#include <string.h>

Harness harness_create(Arena *arena, const struct halide_filter_metadata_t *metadata,
                       int (*entry)(void **)) {
  Harness h;
  harness_init(&h, metadata, entry, !metadata_has_feature(metadata, "no_bounds_query"),
               arena_alloc(arena, harness_bytes(metadata)));
  return h;
}

Array arg_array(const HarnessArg *a) {
  Array array = {a->declared->type, a->declared->dimensions, .data = a->buffer.host};
  for (int d = 0; d < array.dimensions; d++) {
    array.min[d] = a->dim[d].min;
    array.extent[d] = a->dim[d].extent;
    array.stride[d] = a->dim[d].stride;
  }
  return array;
}

static void make_dense(HarnessArg *a) {
  int64_t step = 1;
  for (int d = 0; d < a->declared->dimensions; d++) {
    a->dim[d].stride = step < INT32_MAX ? (int32_t)step : INT32_MAX;
    if (a->dim[d].extent) step = (int64_t)a->dim[d].stride * a->dim[d].extent;
  }
}

// A query's strides suit the part that is needed, and an input may be larger. So each stride grows,
// if it must, to step over the dimensions inside it. A declared one never has to.
static bool choose_strides(HarnessArg *a, int64_t most_elements) {
  bool placed[ARRAY_DIMENSIONS] = {0};
  int64_t reach = 1;
  for (int n = 0; n < a->declared->dimensions; n++) {
    int next = -1;
    for (int d = 0; d < a->declared->dimensions; d++)
      if (!placed[d] && (next < 0 || llabs(a->answer[d].stride) < llabs(a->answer[next].stride)))
        next = d;
    placed[next] = true;
    int64_t stride = a->answer[next].stride;
    if (a->dim[next].extent == 1 && llabs(stride) < reach) {
      a->dim[next].stride = (int32_t)stride;
      continue;
    }
    if (stride && llabs(stride) < reach) stride = reach;
    if (stride > INT32_MAX) return false;
    a->dim[next].stride = (int32_t)stride;
    if (stride && a->dim[next].extent) reach = llabs(stride) * a->dim[next].extent;
  }
  return reach <= most_elements;
}

// A fitted buffer's answer is for its whole shape. An input's declared strides may overlap.
static bool is_answered_whole(const HarnessArg *a) {
  bool is_whole = arg_is_input(a);
  for (int d = 0; d < a->declared->dimensions; d++)
    is_whole &= a->dim[d].extent == a->answer[d].extent;
  return is_whole || arg_is_fitted(a);
}

static bool take_strides(HarnessArg *a, int64_t most_elements) {
  bool fits = true;
  for (int d = 0; d < a->declared->dimensions; d++) {
    a->dim[d].stride = a->answer[d].stride;
    fits &= llabs(a->dim[d].stride) * a->dim[d].extent <= most_elements;
  }
  return fits;
}

int harness_lay_out(Harness *h, HarnessArg **too_large) {
  *too_large = NULL;
  vec_each (a, h->args) make_dense(a); // For those that the query says nothing about.
  int code = harness_query_layouts(h);
  if (code) return code;
  int64_t most_elements =
      metadata_has_feature(h->metadata, "large_buffers") ? INT64_MAX / 64 : INT32_MAX;
  vec_each (a, h->args) {
    if ((is_answered_whole(a) ? take_strides : choose_strides)(a, most_elements)) continue;
    *too_large = a;
    return halide_error_code_buffer_allocation_too_large;
  }
  return 0;
}

void harness_allocate(Harness *h, Arena *arena) {
  vec_each (a, h->args) {
    if (!arg_is_buffer(a)) continue;
    Array array = arg_array(a);
    array_allocate_aligned(arena, &array, a->traits.alignment);
    a->buffer.host = array.data;
    if (arg_is_read(a)) a->buffer.flags = halide_buffer_flag_host_dirty;
  }
}

static void keep(HarnessArg *a) {
  Array array = arg_array(a);
  ByteRange span = array_bytes(&array);
  memcpy(a->initial, array.data - span.before, span.bytes);
}

void harness_keep_contents(Harness *h, Arena *arena) {
  vec_each (a, h->args) {
    if (!arg_is_in_place(a)) continue;
    Array array = arg_array(a);
    a->initial = arena_alloc(arena, array_bytes(&array).bytes + 1);
    keep(a);
  }
}

// Gives an output what it held, or else junk.
static int overwrite(HarnessArg *a) {
  enum { JUNK = 0xa5 };
  Array array = arg_array(a);
  ByteRange span = array_bytes(&array);
  if (a->initial)
    memcpy(array.data - span.before, a->initial, span.bytes);
  else
    memset(array.data - span.before, JUNK, span.bytes);
  halide_buffer_t *b = &a->buffer;
  if (!b->device) return 0;
  b->flags = halide_buffer_flag_host_dirty;
  return b->device_interface->copy_to_device(NULL, b, b->device_interface);
}

int harness_restore(Harness *h) {
  int code = 0;
  vec_each (a, h->args)
    if (!code && a->initial) code = overwrite(a);
  return code ? code : harness_wait(h);
}

int harness_reset(Harness *h) {
  int code = 0;
  vec_each (a, h->args)
    if (!code && arg_is_output(a)) code = overwrite(a);
  return code;
}

// One past the largest index that every checked dimension has.
static int64_t smallest_end(const Harness *h) {
  int64_t least = INT32_MAX;
  vec_each (a, h->args)
    for (int d = 0; d < a->declared->dimensions; d++) {
      int64_t end = (int64_t)a->dim[d].min + a->dim[d].extent;
      if (arg_has(a, d, WEFT_TRAIT_CHECKED) && end < least) least = end;
    }
  return least;
}

bool harness_narrow_indices(Harness *h, int code, int64_t *limit) {
  if (code != halide_error_code_access_out_of_bounds || *limit == 1 ||
      !(h->dimension_traits & WEFT_TRAIT_CHECKED) || harness_restore(h))
    return false;
  // An index may be a multiple or a sum of the integers, so later limits are lower.
  *limit = *limit ? *limit / 4 : smallest_end(h);
  if (*limit < 1) *limit = 1;
  bool any = false;
  vec_each (a, h->args) {
    Array array = arg_array(a);
    if (!a->is_made_up || element_is_float(array.type)) continue;
    for (Cursor c = cursor_start(&array); c.left; cursor_step(&c))
      array_store(&array, c.offset, array_load(&array, c.offset) % (uint64_t)*limit);
    a->buffer.flags = halide_buffer_flag_host_dirty;
    if (a->initial) keep(a);
    any = true;
  }
  return any;
}
