// The C functions that the pipelines here declare.
#include "tests/externs/stages.h"

#include <stdlib.h>
#include <string.h>

Seen seen;

static bool is_query(const halide_buffer_t *b) { return !b->host && !b->device; }

static int last(const halide_buffer_t *b, int d) { return b->dim[d].min + b->dim[d].extent - 1; }

static void ask(halide_buffer_t *b, int d, int min, int extent) {
  b->dim[d].min = min;
  b->dim[d].extent = extent;
}

// Any point outside the buffer ends the test.
static void *at(const halide_buffer_t *b, int x, int y) {
  int64_t offset = 0;
  for (int d = 0; d < b->dimensions; d++) {
    int coordinate = d ? y : x;
    if (coordinate < b->dim[d].min || coordinate > last(b, d)) abort();
    offset += (int64_t)(coordinate - b->dim[d].min) * b->dim[d].stride;
  }
  return b->host + (offset * ((b->type.bits + 7) / 8));
}
#define AT(T, b, x, y) (*(T *)at(b, x, y))
#define EACH(x, b, d) for (int x = (b)->dim[d].min; x <= last(b, d); x++)

// ---- Pure functions

// The callee may count on its narrow arguments having been extended to 32 bits.
int32_t extended(int32_t a, int32_t b, int32_t c, int32_t d, int32_t e) {
  return a + (2 * b) + (3 * c) + (5 * d) + (7 * e);
}

int8_t low_byte(int32_t a) { return (int8_t)a; }
bool is_odd(int64_t a) { return a & 1; }

// More than the registers hold, of both kinds.
double weigh(float a, int64_t b, double c, int8_t d, float e, float f, double g, float h, float i,
             float j, float k, double l, uint16_t m, int32_t n, int32_t o, int32_t p, int32_t q,
             int16_t r, int64_t s) {
  const double all[] = {a, (double)b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, (double)s};
  double sum = 0;
  for (int at = 0; at < 19; at++) sum += (at + 1) * all[at];
  return sum;
}

int32_t look_up(const int32_t *table, int32_t i) { return table ? table[i] : -1; }

// ---- Stages

int flip(halide_buffer_t *src, int32_t width, halide_buffer_t *dst) {
  if (is_query(src)) {
    ask(src, 0, width - 1 - last(dst, 0), dst->dim[0].extent);
    ask(src, 1, dst->dim[1].min, dst->dim[1].extent);
    return 0;
  }
  EACH(y, dst, 1) EACH(x, dst, 0) AT(uint8_t, dst, x, y) = AT(uint8_t, src, width - 1 - x, y);
  return 0;
}

// Gives the element that follows each point in memory, so it counts on y being innermost.
int next_in_memory(halide_buffer_t *src, halide_buffer_t *dst) {
  if (is_query(src)) {
    ask(src, 0, dst->dim[0].min, dst->dim[0].extent);
    ask(src, 1, dst->dim[1].min, dst->dim[1].extent + 1);
    return 0;
  }
  EACH(x, dst, 0)
  memcpy(at(dst, x, dst->dim[1].min), at(src, x, dst->dim[1].min + 1), dst->dim[1].extent);
  return 0;
}

static int by_value(const void *a, const void *b) {
  return (*(const int32_t *)a > *(const int32_t *)b) - (*(const int32_t *)a < *(const int32_t *)b);
}

// Sorts each group of four, so it computes more than it is asked for.
int sort_fours(halide_buffer_t *src, halide_buffer_t *dst) {
  if (is_query(src)) {
    int min = dst->dim[0].min & ~3, extent = (last(dst, 0) | 3) + 1 - min;
    ask(src, 0, min, extent);
    ask(dst, 0, min, extent);
    return 0;
  }
  EACH(x, dst, 0) AT(int32_t, dst, x, 0) = AT(int32_t, src, x, 0);
  EACH(x, dst, 0) if (!(x & 3)) qsort(at(dst, x, 0), 4, sizeof(int32_t), by_value);
  return 0;
}

// It leaves the query alone, and so gets the whole of an input.
int extremes(halide_buffer_t *src, halide_buffer_t *least, halide_buffer_t *is_any) {
  if (is_query(src)) return 0;
  AT(int32_t, least, 0, 0) = INT32_MAX;
  AT(bool, is_any, 0, 0) = src->dim[0].extent > 0;
  EACH(x, src, 0)
  if (AT(int32_t, src, x, 0) < AT(int32_t, least, 0, 0))
    AT(int32_t, least, 0, 0) = AT(int32_t, src, x, 0);
  return 0;
}

int combine(halide_buffer_t *a, halide_buffer_t *b, halide_buffer_t *offset, float gain,
            int8_t shift, halide_buffer_t *dst) {
  if (is_query(dst)) {
    ask(a, 0, dst->dim[0].min, dst->dim[0].extent);
    ask(b, 0, dst->dim[0].min + shift, dst->dim[0].extent);
    return 0;
  }
  EACH(x, dst, 0)
  AT(float, dst, x, 0) = (gain * (float)AT(uint8_t, a, x, 0)) +
                         (float)AT(int16_t, b, x + shift, 0) + (float)AT(uint8_t, offset, 0, 0);
  return 0;
}

int squares(halide_buffer_t *dst) {
  if (!is_query(dst)) EACH(x, dst, 0) AT(int64_t, dst, x, 0) = (int64_t)x * x;
  return 0;
}

// Copies, on whichever side its buffers are.
int copy(void *user_context, halide_buffer_t *src, halide_buffer_t *dst) {
  if (is_query(src)) {
    ask(src, 0, dst->dim[0].min, dst->dim[0].extent);
    seen.queries++;
    return 0;
  }
  seen.calls++;
  seen.user_context = user_context;
  seen.src = *src;
  seen.dst = *dst;
  if (seen.during) return seen.during(user_context, src, dst);
  if (dst->device)
    return dst->device_interface->buffer_copy(user_context, src, dst->device_interface, dst);
  EACH(x, dst, 0) AT(int32_t, dst, x, 0) = AT(int32_t, src, x, 0);
  return 0;
}

int device_copy(void *user_context, halide_buffer_t *src, halide_buffer_t *dst) {
  return copy(user_context, src, dst);
}

int misbehave(halide_buffer_t *src, int32_t how, halide_buffer_t *dst) {
  if (!is_query(src)) {
    EACH(x, dst, 0) AT(int32_t, dst, x, 0) = 1;
    return how == 1 ? 42 : 0;
  }
  ask(src, 0, 0, 1);
  switch (how) {
  case 2: return -7;
  case 3: ask(src, 0, 0, -1); break;
  case 4: ask(src, 0, INT32_MAX, 2); break;
  case 5: ask(dst, 0, dst->dim[0].min + 1, dst->dim[0].extent); break;
  case 6: src->dim = NULL; break;
  case 7: dst->dimensions = 1000; break;
  case 8: src->type.bits = 64; break;
  case 9: ask(src, 0, 0, 100); break;
  case 10: ask(src, 0, INT32_MIN, 0); break;
  default: break;
  }
  return 0;
}
