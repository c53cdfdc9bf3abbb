// Times one pipeline in a shared library, from any compiler that uses Halide's calling convention.
//
//   timer LIBRARY NAME SECONDS in:f32:640x480 f32:0.1 out:f32:636x476@2,2
//
// A timing is one call of NAME_argv and the wait for its result, with the inputs already where the
// pipeline wants them. Prints one JSON object, with samples of the output to check it by.
#include "compiler/runner/harness.h"
#include "compiler/runner/json.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { MAX_ARGUMENTS = 16, OUTPUT_SAMPLES = 2000 };

static long peak_kib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// From "in:f32:640x480@2,2" or "f32:0.1".
static bool read_argument(char *text, struct halide_filter_argument_t *declared, HarnessArg *a) {
  if (!strncmp(text, "in:", 3)) declared->kind = halide_argument_kind_input_buffer;
  if (!strncmp(text, "out:", 4)) declared->kind = halide_argument_kind_output_buffer;
  bool is_buffer = declared->kind != halide_argument_kind_input_scalar;
  if (is_buffer) text = strchr(text, ':') + 1;
  const char *codes = "iuf", *code = *text ? strchr(codes, *text) : NULL;
  long bits = code ? strtol(text + 1, &text, 10) : 0;
  if ((bits != 8 && bits != 16 && bits != 32) || *text != ':') return false;
  declared->name = "";
  declared->type = (Element){(uint8_t)(code - codes), (uint8_t)bits, 1};
  if (!is_buffer)
    return element_bits(declared->type, strtod(text + 1, &text), &a->scalar.u.u64) && !*text;
  Array shape;
  if (!array_read_shape(text + 1, &shape) || !array_count(&shape)) return false;
  declared->dimensions = shape.dimensions;
  for (int d = 0; d < shape.dimensions; d++)
    a->dim[d] = (halide_dimension_t){shape.min[d], shape.extent[d]};
  return true;
}

static int fail(const char *problem, const char *detail) {
  fprintf(stderr, "timer: %s%s\n", problem, detail);
  return 1;
}

static int print_results(Arena *arena, const HarnessArg *output, double seconds, long scratch_kib) {
  Array array = arg_array(output);
  Text json = {arena}, samples = {arena};
  for (int64_t i = 0; i < OUTPUT_SAMPLES; i++) {
    uint64_t bits = array_load(&array, i * 2654435761U % array_count(&array));
    text_format(&samples, "%.9Lg ", element_value(array.type, bits));
  }
  json_open(&json, NULL, '{');
  json_number(&json, "seconds", seconds);
  json_number(&json, "scratch_kib", (double)scratch_kib);
  json_bool(&json, "on_device", output->buffer.device_interface);
  json_string(&json, "samples", text_string(&samples));
  json_close(&json, '}');
  return puts(text_string(&json)) < 0 || fflush(stdout);
}

int main(int argc, char **argv) {
  static struct halide_filter_argument_t declared[MAX_ARGUMENTS];
  static HarnessArg given[MAX_ARGUMENTS];
  static Arena arena;
  int count = argc - 4;
  if (count < 1 || count > MAX_ARGUMENTS)
    return fail("usage: ", "timer LIBRARY NAME SECONDS ARGUMENT...");
  for (int i = 0; i < count; i++)
    if (!read_argument(argv[4 + i], &declared[i], &given[i]))
      return fail("cannot make the argument ", argv[4 + i]);

  // Another compiler's library need have no metadata, and is asked no queries: buffers are dense.
  struct halide_filter_metadata_t metadata = {1, count, declared, "host"};
  Harness h;
  HarnessArg *output = NULL, *too_large;
  harness_init(&h, &metadata, NULL, false, arena_alloc(&arena, harness_bytes(&metadata)));
  for (int i = 0; i < count; i++) {
    HarnessArg *a = &h.args.items[i];
    a->scalar = given[i].scalar;
    memcpy(a->dim, given[i].dim, sizeof a->dim);
    if (arg_is_output(a)) output = a;
  }
  if (!output) return fail("no argument starts with ", "out:");
  if (harness_lay_out(&h, &too_large)) return fail("a buffer is too large", "");
  harness_allocate(&h, &arena);
  vec_each (a, h.args) {
    Array array = arg_array(a);
    if (arg_is_input(a)) array_fill_with_picture(&array);
  }
  harness_reset(&h); // Touches the output's pages, so that they do not count as scratch.

  void *library = dlopen(argv[1], RTLD_NOW);
  const char *name = arena_format(&arena, "%s_argv", argv[2]);
  h.entry = library ? (int (*)(void **))dlsym(library, name) : NULL;
  if (!h.entry) return fail("", dlerror());
  TimingPlan plan = {strtod(argv[3], NULL), .fewest_samples = 3, .most_samples = 4096};
  Timing timing;
  long before = peak_kib();
  int code = harness_measure(&h, &arena, plan, &timing);
  long scratch = peak_kib() - before;
  if (code || harness_fetch_outputs(&h)) return fail("the pipeline returned an error", "");
  return print_results(&arena, output, timing.median, scratch);
}
