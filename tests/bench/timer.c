// Times one pipeline in a shared library, from any compiler that uses Halide's calling convention.
//
//   timer LIBRARY NAME SECONDS in:f32:640x480 f32:0.1 out:f32:636x476@2,2
//
// A timing is one call of NAME_argv and the wait for its result, with the inputs already where the
// pipeline wants them. Prints one JSON object, with samples of the output to check it by.
#define WEFT_NO_HALIDE_HEADER
#include "weft_runtime.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { MAX_ARGUMENTS = 16, MAX_DIMENSIONS = 8, LEAST_CALLS = 3, MOST_CALLS = 4096, SAMPLES = 2000 };

typedef struct Argument {
  halide_buffer_t buffer;
  halide_dimension_t shape[MAX_DIMENSIONS];
  size_t elements;
  struct halide_scalar_value_t scalar;
} Argument;

typedef struct Call {
  int (*entry)(void **);
  Argument arguments[MAX_ARGUMENTS];
  void *addresses[MAX_ARGUMENTS];
  Argument *output;
} Call;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static long peak_kib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// In (0, 1): slow ramps, hard edges and a little noise. Lookups that depend on the data then behave
// as they do on a photograph.
static float picture(uint32_t x, uint32_t y) {
  uint32_t phase = (3 * x + 2 * y) % 1700, noise = (x * 73856093U ^ y * 19349663U) * 2654435761U;
  float ramp = (float)(phase < 850 ? phase : 1700 - phase) / 850;
  return 0.15F + 0.5F * ramp + 0.2F * (float)((x / 101 ^ y / 127) & 1) +
         (float)(noise >> 8) * 0x1p-27F;
}

static void fill(Argument *a) {
  halide_buffer_t *b = &a->buffer;
  size_t i = 0;
  for (uint32_t y = 0; i < a->elements; y++) {
    for (int32_t x = 0; x < a->shape[0].extent; x++, i++) {
      float value = picture(x, y);
      if (b->type.bits == 32)
        ((float *)b->host)[i] = value;
      else if (b->type.bits == 16)
        ((uint16_t *)b->host)[i] = (uint16_t)(value * UINT16_MAX);
      else
        b->host[i] = (uint8_t)(value * UINT8_MAX);
    }
  }
  b->flags = halide_buffer_flag_host_dirty;
}

static double element(const halide_buffer_t *b, size_t i) {
  if (b->type.bits == 32) return ((const float *)b->host)[i];
  return b->type.bits == 16 ? ((const uint16_t *)b->host)[i] : b->host[i];
}

// From "f32:640x480@2,2". Its pages are touched, so that they do not count as the pipeline's.
static bool make_buffer(Argument *a, char *text) {
  halide_buffer_t *b = &a->buffer;
  if (strncmp(text, "u8:", 3) != 0 && strncmp(text, "u16:", 4) != 0 &&
      strncmp(text, "f32:", 4) != 0)
    return false;
  b->type.code = *text == 'f' ? halide_type_float : halide_type_uint;
  b->type.bits = (uint8_t)strtol(text + 1, &text, 10);
  b->type.lanes = 1;
  b->dim = a->shape;
  a->elements = 1;
  do {
    long extent = strtol(text + 1, &text, 10);
    if (extent < 1 || extent > INT32_MAX / (long)a->elements) return false;
    a->shape[b->dimensions++] = (halide_dimension_t){0, (int32_t)extent, (int32_t)a->elements};
    a->elements *= (size_t)extent;
  } while (*text == 'x' && b->dimensions < MAX_DIMENSIONS);
  for (int d = 0; d < b->dimensions && *text == (d ? ',' : '@'); d++)
    a->shape[d].min = (int32_t)strtol(text + 1, &text, 10);
  size_t page = 4096, bytes = (a->elements * b->type.bits / 8 / page + 1) * page;
  b->host = *text ? NULL : aligned_alloc(page, bytes);
  if (b->host) memset(b->host, 0x55, bytes);
  return b->host;
}

static bool add_argument(Call *call, int position, char *text) {
  Argument *a = &call->arguments[position];
  bool is_input = !strncmp(text, "in:", 3), is_output = !strncmp(text, "out:", 4);
  if (is_input || is_output) {
    call->addresses[position] = &a->buffer;
    if (!make_buffer(a, strchr(text, ':') + 1)) return false;
    if (is_input) fill(a);
    if (is_output) call->output = a;
    return true;
  }
  call->addresses[position] = &a->scalar;
  char *end = NULL;
  if (!strncmp(text, "f32:", 4)) a->scalar.u.f32 = strtof(text + 4, &end);
  if (!strncmp(text, "i32:", 4)) a->scalar.u.i32 = (int32_t)strtol(text + 4, &end, 10);
  return end && !*end;
}

// Calls until `seconds` have passed, and at least `least` times. Returns how often, or 0 on an
// error.
static int repeat(Call *call, double seconds, int least, double *times) {
  halide_buffer_t *out = &call->output->buffer;
  double end = now() + seconds;
  int count = 0;
  while (count < least || (count < MOST_CALLS && now() < end)) {
    double start = now();
    if (call->entry(call->addresses)) return 0;
    if (out->device_interface && out->device_interface->device_sync(NULL, out)) return 0;
    times[count++] = now() - start;
  }
  return count;
}

static int compare(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static int fail(const char *problem, const char *detail) {
  fprintf(stderr, "timer: %s%s\n", problem, detail);
  return 1;
}

int main(int argc, char **argv) {
  static Call call;
  static double times[MOST_CALLS];
  if (argc < 5 || argc > 4 + MAX_ARGUMENTS)
    return fail("usage: ", "timer LIBRARY NAME SECONDS ARGUMENT...");
  for (int i = 4; i < argc; i++)
    if (!add_argument(&call, i - 4, argv[i])) return fail("cannot make the argument ", argv[i]);
  if (!call.output) return fail("no argument starts with ", "out:");
  char name[200];
  snprintf(name, sizeof name, "%s_argv", argv[2]);
  void *library = dlopen(argv[1], RTLD_NOW);
  call.entry = library ? (int (*)(void **))dlsym(library, name) : NULL;
  if (!call.entry) return fail("", dlerror());

  double seconds = strtod(argv[3], NULL);
  long before = peak_kib();
  int count = repeat(&call, seconds / 4, 1, times); // To warm up.
  if (count) count = repeat(&call, seconds, LEAST_CALLS, times);
  long scratch = peak_kib() - before;
  halide_buffer_t *out = &call.output->buffer;
  if (!count || (out->device_interface && out->device_interface->copy_to_host(NULL, out)))
    return fail("the pipeline returned an error", "");

  qsort(times, (size_t)count, sizeof *times, compare);
  printf("{\"seconds\": %.9g, \"scratch_kib\": %ld, \"on_device\": %s, \"samples\": \"",
         times[count / 2], scratch, out->device_interface ? "true" : "false");
  for (uint64_t i = 0; i < SAMPLES; i++)
    printf("%.9g ", element(out, i * 2654435761U % call.output->elements));
  puts("\"}");
  return fflush(stdout) != 0;
}
