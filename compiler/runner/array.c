// Converts, names and lays out elements. Both of Weft's architectures are little-endian.
#include "compiler/runner/array.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_BYTES = 4096, HALF_SIGN = 0x8000 };

const char *element_name(Arena *arena, Element type) {
  static const char *const prefixes[] = {"i", "u", "f", "", "bf"};
  if (type.code == halide_type_handle) return "pointer";
  return type.bits == 1 ? "bool" : arena_format(arena, "%s%d", prefixes[type.code], type.bits);
}

// What tells f16 from bf16.
typedef struct Half {
  int fraction_bits, least_exponent;
  unsigned infinity;
} Half;

static Half half_of(Element type) {
  return type.code == halide_type_bfloat ? (Half){7, -126, 0x7f80} : (Half){10, -14, 0x7c00};
}

static double half_value(Half half, unsigned bits) {
  unsigned magnitude = bits & ~HALF_SIGN;
  int field = (int)(magnitude >> half.fraction_bits), above = field ? field - 1 : 0;
  double value = ldexp(magnitude - ((unsigned)above << half.fraction_bits),
                       above + half.least_exponent - half.fraction_bits);
  if (magnitude >= half.infinity) value = magnitude == half.infinity ? INFINITY : NAN;
  return bits & HALF_SIGN ? -value : value;
}

static unsigned half_bits(Half half, Number value) {
  unsigned sign = signbit(value) ? HALF_SIGN : 0;
  if (isnan(value)) return half.infinity | 1U << (half.fraction_bits - 1);
  if (isinf(value)) return sign | half.infinity;
  int exponent = value == 0 ? half.least_exponent : ilogbl(value);
  if (exponent < half.least_exponent) exponent = half.least_exponent;
  // A fraction that rounds up carries into the exponent.
  unsigned bits = ((unsigned)(exponent - half.least_exponent) << half.fraction_bits) +
                  (unsigned)rintl(ldexpl(fabsl(value), half.fraction_bits - exponent));
  return sign | (bits < half.infinity ? bits : half.infinity);
}

Number element_value(Element type, uint64_t bits) {
  struct halide_scalar_value_t value = {.u.u64 = bits};
  int unused = 64 - type.bits;
  if (type.bits == 1) return value.u.u8 != 0;
  if (type.code == halide_type_int) return (int64_t)(bits << unused) >> unused;
  if (!element_is_float(type)) return bits << unused >> unused;
  if (type.bits == 16) return half_value(half_of(type), value.u.u16);
  return type.bits == 32 ? value.u.f32 : value.u.f64;
}

bool element_bits(Element type, Number value, uint64_t *bits) {
  if (element_is_float(type)) {
    struct halide_scalar_value_t rounded = {.u.u64 = 0};
    if (type.bits == 16) rounded.u.u16 = (uint16_t)half_bits(half_of(type), value);
    if (type.bits == 32) rounded.u.f32 = (float)value;
    if (type.bits == 64) rounded.u.f64 = (double)value;
    *bits = rounded.u.u64;
    return !isfinite(value) || isfinite(element_value(type, *bits));
  }
  bool is_signed = type.code == halide_type_int;
  Number most = UINT64_MAX >> (64 - type.bits + is_signed), least = is_signed ? -most - 1 : 0;
  if (!(value >= least && value <= most)) return false;
  *bits = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
  return element_value(type, *bits) == value;
}

const char *element_text(Arena *arena, Element type, Number value) {
  if (type.bits == 1) return value != 0 ? "true" : "false";
  if (isnan(value)) return "nan";
  if (!element_is_float(type)) return arena_format(arena, "%.0Lf", value);
  char text[40];
  uint64_t wanted, got;
  element_bits(type, value, &wanted);
  for (int digits = 1; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*Lg", digits, value);
    bool needless_exponent = strstr(text, "e+") && fabsl(value) < 1e7;
    if (!needless_exponent && element_bits(type, strtod(text, NULL), &got) && got == wanted) break;
  }
  return arena_format(arena, "%s", text);
}

int64_t array_count(const Array *array) {
  int64_t count = 1;
  for (int d = 0; d < array->dimensions; d++)
    if (__builtin_mul_overflow(count, array->extent[d], &count)) count = INT64_MAX;
  return count;
}

const char *array_shape_text(Arena *arena, const Array *array) {
  Text text = {arena};
  bool moved = false;
  for (int d = 0; d < array->dimensions; d++) {
    text_format(&text, "%s%d", d ? "x" : "", array->extent[d]);
    moved |= array->min[d] != 0;
  }
  for (int d = 0; moved && d < array->dimensions; d++)
    text_format(&text, "%s%d", d ? "," : "@", array->min[d]);
  return array->dimensions ? text_string(&text) : "scalar";
}

// Gives how many numbers there were, or -1.
static int read_numbers(const char **at, char separator, int32_t least, int32_t *numbers) {
  for (int count = 0; count < ARRAY_DIMENSIONS; ++*at) {
    size_t sign = **at == '-';
    if (!isdigit((unsigned char)(*at)[sign])) break;
    char *end;
    long long number = strtoll(*at, &end, 10);
    if (number < least || number > INT32_MAX) break;
    numbers[count++] = (int32_t)number;
    *at = end;
    if (*end != separator) return count;
  }
  return -1;
}

bool array_read_shape(const char *text, Array *shape) {
  *shape = (Array){0};
  shape->dimensions = read_numbers(&text, 'x', 0, shape->extent);
  if (shape->dimensions < 0 || *text != '@') return shape->dimensions > 0 && !*text;
  text++;
  return read_numbers(&text, ',', INT32_MIN, shape->min) == shape->dimensions && !*text;
}

void array_make_dense(Array *array) {
  int64_t step = array_count(array) ? 1 : 0;
  for (int d = 0; d < array->dimensions; d++) {
    array->stride[d] = step;
    step *= array->extent[d];
  }
}

ByteRange array_bytes(const Array *array) {
  if (!array_count(array)) return (ByteRange){0};
  int64_t before = 0, after = 0, bytes = element_bytes(array->type);
  for (int d = 0; d < array->dimensions; d++)
    *(array->stride[d] < 0 ? &before : &after) += llabs(array->stride[d]) * (array->extent[d] - 1);
  return (ByteRange){(size_t)(before * bytes), (size_t)((before + after + 1) * bytes)};
}

void array_allocate_aligned(Arena *arena, Array *array, int32_t alignment) {
  ByteRange range = array_bytes(array);
  size_t gap = -range.before & (size_t)(alignment - 1);
  uint8_t *block = arena_alloc(arena, gap + range.bytes + PAGE_BYTES);
  array->data = block + (-(uintptr_t)block & (PAGE_BYTES - 1)) + gap + range.before;
}

void array_allocate(Arena *arena, Array *array) { array_allocate_aligned(arena, array, 1); }

bool array_set_dimensions(Array *array, int dimensions) {
  for (int d = dimensions; d < array->dimensions; d++)
    if (array->extent[d] != 1) return false;
  for (int d = array->dimensions; d < dimensions; d++) {
    array->extent[d] = 1;
    array->min[d] = 0;
    array->stride[d] = 0;
  }
  array->dimensions = dimensions;
  return true;
}

// Each copy has a constant size, so that it is an instruction and not a call.
static inline void copy_element(void *to, const void *from, int bytes) {
  switch (bytes) {
  case 1: memcpy(to, from, 1); break;
  case 2: memcpy(to, from, 2); break;
  case 4: memcpy(to, from, 4); break;
  default: memcpy(to, from, 8); break;
  }
}

uint64_t array_load(const Array *array, int64_t offset) {
  int bytes = element_bytes(array->type);
  uint64_t bits = 0;
  copy_element(&bits, array->data + offset * bytes, bytes);
  return array->big_endian ? __builtin_bswap64(bits) >> (64 - 8 * bytes) : bits;
}

void array_store(const Array *array, int64_t offset, uint64_t bits) {
  int bytes = element_bytes(array->type);
  if (array->big_endian) bits = __builtin_bswap64(bits) >> (64 - 8 * bytes);
  copy_element(array->data + offset * bytes, &bits, bytes);
}

static const char *describe_misfit(Arena *arena, const Cursor *c, Element wanted) {
  Element type = c->array->type;
  Text text = {arena};
  Number value = element_value(type, array_load(c->array, c->offset));
  text_format(&text, "the value %s at (", element_text(arena, type, value));
  for (int d = 0; d < c->array->dimensions; d++)
    text_format(&text, "%s%lld", d ? ", " : "", (long long)c->array->min[d] + c->at[d]);
  text_format(&text, ") does not fit in %s", element_name(arena, wanted));
  return text_string(&text);
}

const char *array_copy(Arena *arena, const Array *from, const Array *to) {
  // A file may hold any byte for a true bool.
  bool converts = !element_equal(from->type, to->type) || from->type.bits == 1;
  Cursor out = cursor_start(to);
  for (Cursor in = cursor_start(from); in.left; cursor_step(&in), cursor_step(&out)) {
    uint64_t bits = array_load(from, in.offset);
    if (converts && !element_bits(to->type, element_value(from->type, bits), &bits))
      return describe_misfit(arena, &in, to->type);
    array_store(to, out.offset, bits);
  }
  return NULL;
}

void array_fill_with_noise(const Array *array, uint64_t seed) {
  Element type = array->type;
  uint64_t state = seed * 0x9E3779B97F4A7C15U;
  // Few enough bits that no float rounds up to 1.
  int kept = type.bits < 16 || (element_is_float(type) && type.bits == 16) ? 8 : 16;
  if (type.bits == 1) kept = 1;
  for (Cursor c = cursor_start(array); c.left; cursor_step(&c)) {
    state = state * 6364136223846793005U + 1442695040888963407U; // Knuth's MMIX generator.
    uint64_t bits = state >> (64 - kept);
    if (element_is_float(type)) element_bits(type, (double)bits / (1 << kept), &bits);
    array_store(array, c.offset, bits);
  }
}

static float picture_at(uint32_t x, uint32_t y) {
  uint32_t phase = (3 * x + 2 * y) % 1700, noise = (x * 73856093U ^ y * 19349663U) * 2654435761U;
  float ramp = (float)(phase < 850 ? phase : 1700 - phase) / 850;
  return 0.15F + 0.5F * ramp + 0.2F * (float)((x / 101 ^ y / 127) & 1) +
         (float)(noise >> 8) * 0x1p-27F;
}

void array_fill_with_picture(const Array *array) {
  Element type = array->type;
  float white = type.bits == 1 ? 2 : type.bits == 16 ? UINT16_MAX : UINT8_MAX;
  uint32_t rows = 0; // Further dimensions carry on downwards.
  for (Cursor c = cursor_start(array); c.left; cursor_step(&c)) {
    rows += !c.at[0];
    float value = picture_at((uint32_t)c.at[0], rows - 1);
    struct halide_scalar_value_t element = {.u.u64 = 0};
    if (!element_is_float(type))
      element.u.u64 = (uint64_t)(value * white);
    else if (type.bits == 32)
      element.u.f32 = value;
    else
      element_bits(type, value, &element.u.u64);
    array_store(array, c.offset, element.u.u64);
  }
}

Difference array_difference(const Array *array, const Array *expected) {
  Difference d = {.is_rounding = true};
  ByteRange range = array_bytes(array);
  if (!memcmp(array->data - range.before, expected->data - range.before, range.bytes)) return d;
  for (Cursor c = cursor_start(expected); c.left; cursor_step(&c)) {
    double size = fabs((double)element_value(array->type, array_load(expected, c.offset)));
    if (size > d.largest_value && isfinite(size)) d.largest_value = size;
  }
  bool is_float = element_is_float(array->type);
  // An integer may have been rounded the other way, unless it is so small as to be a label.
  double allowed = d.largest_value * (is_float && array->type.bits == 16 ? 1e-2 : 1e-3) +
                   (!is_float && d.largest_value >= 16);
  for (Cursor c = cursor_start(expected); c.left; cursor_step(&c)) {
    Number x = element_value(array->type, array_load(array, c.offset)),
           y = element_value(array->type, array_load(expected, c.offset));
    if (x == y || (isnan(x) && isnan(y))) continue;
    double gap = fabs((double)(x - y));
    d.unequal++;
    d.far += !(gap <= allowed);
    if (!(gap <= d.most) && !isnan(d.most)) d.most = gap;
  }
  d.is_rounding = d.far <= array_count(array) / 500;
  return d;
}
