// Makes buffers of the typical sizes, calls a candidate on them, and checks and times it.
#include "compiler/tools/tune/bench.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_SAMPLES = 200, ALIGNMENT = 4096 };

bool bench_may_replace_results(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) return errno == ENOENT || errno == ENOTDIR;
  char line[100], again[100];
  bool matches = true;
  for (bool is_first = true; matches && fgets(line, sizeof line, file); is_first = false) {
    char *rest;
    long number = strtol(line, &rest, 10);
    snprintf(again, sizeof again, "%ld %.3f", is_first ? 0 : number, strtod(rest, NULL));
    // A job that was cut short may leave half a line.
    matches = !strncmp(line, again, strcspn(line, "\r\n")) &&
              (strcspn(line, "\r\n") == strlen(again) || feof(file));
  }
  fclose(file);
  return matches;
}

double bench_clock(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static size_t element_bytes(const BenchArgument *a) { return (a->type.bits + 7U) / 8; }
static bool is_real(struct halide_type_t t) {
  return t.code == halide_type_float || t.code == halide_type_bfloat;
}

// `value` is in [1/16, 1). Wide integers stay small, as they are often counts or indices.
static uint64_t bits_for(struct halide_type_t type, float value) {
  uint32_t single;
  uint64_t bits;
  double wide = value;
  memcpy(&single, &value, sizeof single);
  memcpy(&bits, &wide, sizeof bits);
  if (type.code == halide_type_bfloat) return single >> 16;
  if (is_real(type))
    return type.bits == 64 ? bits : type.bits == 32 ? single : (single >> 13) - (112 << 10);
  return (uint64_t)(value * (type.bits == 1 ? 2.0F : type.bits == 16 ? 65535.0F : 255.0F));
}

static double number_at(const BenchArgument *a, const uint8_t *data, size_t index) {
  uint64_t bits = 0;
  memcpy(&bits, data + index * element_bytes(a), element_bytes(a));
  int spare = 64 - a->type.bits;
  if (a->type.code == halide_type_int) return (double)((int64_t)(bits << spare) >> spare);
  if (!is_real(a->type)) return (double)bits;
  if (a->type.code == halide_type_float && a->type.bits == 16) {
    int exponent = (int)(bits >> 10 & 31);
    double size =
        ldexp((double)(bits & 1023) + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
    return bits >> 15 ? -size : size;
  }
  double wide;
  float single;
  uint32_t low = (uint32_t)(a->type.bits == 16 ? bits << 16 : bits);
  memcpy(&wide, &bits, sizeof wide);
  memcpy(&single, &low, sizeof single);
  return a->type.bits == 64 ? wide : single;
}

// Slopes, edges and noise, so that reads which data decides behave as they do on real data.
static void fill(BenchArgument *a) {
  size_t width = a->dimensions && a->shape[0].extent > 0 ? (size_t)a->shape[0].extent : 1;
  uint32_t state = 1;
  for (size_t i = 0, x = 0, y = 0; i < a->elements; i++) {
    state = state * 1664525U + 1013904223U;
    float slope = (float)abs((int)((3 * x + 2 * y) & 2047) - 1024) / 2048;
    float edge = 0.25F * (float)((x / 89 + y / 113) & 1), noise = (float)(state >> 8) * 0x1p-27F;
    uint64_t bits = bits_for(a->type, 0.0625F + slope + edge + noise);
    memcpy(a->buffer.host + i * element_bytes(a), &bits, element_bytes(a));
    if (++x == width) x = 0, y++;
  }
  a->buffer.flags = halide_buffer_flag_host_dirty;
}

static bool allocate(BenchArgument *a) {
  a->elements = 1;
  for (int d = 0; d < a->dimensions; d++)
    if (a->shape[d].extent > 0)
      a->elements += (size_t)(a->shape[d].extent - 1) * (size_t)a->shape[d].stride;
  size_t bytes = (a->elements * element_bytes(a) / ALIGNMENT + 1) * ALIGNMENT;
  a->buffer.host = aligned_alloc(ALIGNMENT, bytes);
  if (a->kind == halide_argument_kind_output_buffer)
    return (a->expected = malloc(bytes)) && a->buffer.host;
  if (a->buffer.host) fill(a);
  return a->buffer.host;
}

// A bounds query says how large the inputs must be, and how all buffers are laid out.
static const char *prepare(Bench *bench, int (*entry)(void **)) {
  bench->pointers = (void **)calloc((size_t)bench->count, sizeof(void *));
  if (!bench->pointers) return "out of memory";
  for (int i = 0; i < bench->count; i++) {
    BenchArgument *a = &bench->arguments[i];
    for (int d = 0; d < a->dimensions; d++) a->shape[d] = (halide_dimension_t){0, a->extents[d]};
    a->buffer = (halide_buffer_t){.type = a->type, .dimensions = a->dimensions, .dim = a->shape};
    bench->pointers[i] =
        a->kind == halide_argument_kind_input_scalar ? (void *)&a->scalar : &a->buffer;
  }
  if (entry(bench->pointers)) return "the typical sizes and values are refused";
  for (BenchArgument *a = bench->arguments; a < bench->arguments + bench->count; a++)
    if (a->kind != halide_argument_kind_input_scalar && !allocate(a)) return "out of memory";
  return NULL;
}

// Rounding may move a few values a long way, where it decides a comparison or an index.
static bool agrees(const Bench *bench, const BenchArgument *a) {
  if (!memcmp(a->buffer.host, a->expected, a->elements * element_bytes(a))) return true;
  if (bench->is_exact) return false;
  double largest = 0;
  for (size_t i = 0; i < a->elements; i++) {
    double size = fabs(number_at(a, a->expected, i));
    if (size > largest && isfinite(size)) largest = size;
  }
  double allowed =
      largest * (a->type.bits == 16 && is_real(a->type) ? 1e-2 : 1e-3) + !is_real(a->type);
  size_t wrong = 0;
  for (size_t i = 0; i < a->elements; i++) {
    double ours = number_at(a, a->buffer.host, i), theirs = number_at(a, a->expected, i);
    wrong += ours != theirs && !(fabs(ours - theirs) <= allowed) && !(isnan(ours) && isnan(theirs));
  }
  return wrong <= a->elements / 500;
}

// Seconds, or -1.
static double timed_call(Bench *bench, int (*entry)(void **)) {
  double start = bench_clock();
  if (entry(bench->pointers)) return -1;
  for (int i = bench->count - 1; i >= 0; i--) {
    halide_buffer_t *buffer = &bench->arguments[i].buffer;
    if (!buffer->device_interface) continue;
    if (buffer->device_interface->device_sync(NULL, buffer)) return -1;
    break;
  }
  return bench_clock() - start;
}

static const char *check(Bench *bench, int (*entry)(void **)) {
  BenchArgument *end = bench->arguments + bench->count;
  for (BenchArgument *a = bench->arguments; a < end; a++) {
    if (!a->expected) continue;
    // What the last candidate wrote must not pass for this one's work.
    memset(a->buffer.host, 0xa5, a->elements * element_bytes(a));
    a->buffer.flags = halide_buffer_flag_host_dirty;
    if (a->buffer.device &&
        a->buffer.device_interface->copy_to_device(NULL, &a->buffer, a->buffer.device_interface))
      return "the device failed";
  }
  if (timed_call(bench, entry) < 0) return "the call failed";
  for (BenchArgument *a = bench->arguments; a < end; a++) {
    if (!a->expected) continue;
    if (a->buffer.device && a->buffer.device_interface->copy_to_host(NULL, &a->buffer))
      return "the device failed";
    if (!bench->has_expected)
      memcpy(a->expected, a->buffer.host, a->elements * element_bytes(a));
    else if (!agrees(bench, a))
      return "its result differs from the first candidate's";
  }
  bench->has_expected = true;
  return NULL;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double bench_run(Bench *bench, int (*entry)(void **), double seconds, double to_beat,
                 const char **problem) {
  *problem = bench->pointers ? NULL : prepare(bench, entry);
  if (!*problem) *problem = check(bench, entry);
  if (*problem) return -1;
  double samples[MOST_SAMPLES], end = bench_clock() + seconds;
  int count = 0;
  while (count < MOST_SAMPLES && (count < 3 || bench_clock() < end)) {
    double sample = samples[count++] = 1e6 * timed_call(bench, entry);
    if (sample < 0) return *problem = "the call failed", -1;
    if (sample > 3 * to_beat && sample * count > 1e5 * seconds) break;
  }
  qsort(samples, (size_t)count, sizeof *samples, ascending);
  // Other work on the machine only ever adds time.
  return samples[count / 4];
}

void bench_release(Bench *bench) {
  for (BenchArgument *a = bench->arguments; a < bench->arguments + bench->count; a++) {
    if (a->buffer.device) a->buffer.device_interface->device_free(NULL, &a->buffer);
    free(a->buffer.host);
    free(a->expected);
  }
  free((void *)bench->pointers);
}
