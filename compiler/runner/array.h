// Arrays of any element type and layout, and the numbers in them.
#ifndef WEFT_COMPILER_RUNNER_ARRAY_H
#define WEFT_COMPILER_RUNNER_ARRAY_H

#include "ir/support/text.h"

#define WEFT_NO_HALIDE_HEADER
#include "runtime/include/weft_runtime.h"

enum { ARRAY_DIMENSIONS = 8 };

typedef struct halide_type_t Element;

#define ELEMENT(code, bits) ((Element){halide_type_##code, bits, 1})

// Holds any element of any type exactly, on both x86-64 and AArch64.
typedef long double Number;

static inline int element_bytes(Element type) { return (type.bits + 7) / 8; }
static inline bool element_equal(Element a, Element b) {
  return a.code == b.code && a.bits == b.bits;
}
static inline bool element_is_float(Element type) {
  return type.code == halide_type_float || type.code == halide_type_bfloat;
}

const char *element_name(Arena *arena, Element type);
Number element_value(Element type, uint64_t bits);
// Floats round to the nearest. False if an integer type does not hold the value exactly, or if a
// finite value would become infinite.
bool element_bits(Element type, Number value, uint64_t *bits);
// With as few digits as tell it from the type's other values.
const char *element_text(Arena *arena, Element type, Number value);

// Dimension 0 comes first, as in a pipeline.
typedef struct Array {
  Element type;
  int dimensions;
  int32_t min[ARRAY_DIMENSIONS], extent[ARRAY_DIMENSIONS];
  int64_t stride[ARRAY_DIMENSIONS]; // In elements.
  uint8_t *data;                    // The element at the mins. It need not be aligned.
  bool big_endian;
} Array;

// INT64_MAX if there are more than that.
int64_t array_count(const Array *array);
// As in 640x480 or 636x476@2,2.
const char *array_shape_text(Arena *arena, const Array *array);
// The reverse, for one dimension or more. False unless all of the text is a shape.
bool array_read_shape(const char *text, Array *shape);
// Gives it strides with dimension 0 innermost. Its count must not have overflowed.
void array_make_dense(Array *array);
// The memory from its lowest element to its highest. With negative strides, some is before `data`.
typedef struct ByteRange {
  size_t before, bytes;
} ByteRange;
ByteRange array_bytes(const Array *array);
// Gives it zeroed memory for its extents and strides. That starts a page, so that times do not
// depend on where it happens to be.
void array_allocate(Arena *arena, Array *array);
// The same, with `data` a multiple of `alignment`, which is a power of two and at most a page.
void array_allocate_aligned(Arena *arena, Array *array, int32_t alignment);
// Adds or drops outermost dimensions of extent 1. False if that is not enough.
bool array_set_dimensions(Array *array, int dimensions);

uint64_t array_load(const Array *array, int64_t offset);
void array_store(const Array *array, int64_t offset, uint64_t bits);

// Visits each element, with dimension 0 fastest:
//   for (Cursor c = cursor_start(array); c.left; cursor_step(&c)) array_load(array, c.offset);
typedef struct Cursor {
  const Array *array;
  int64_t left, offset;
  int32_t at[ARRAY_DIMENSIONS];
} Cursor;

static inline Cursor cursor_start(const Array *array) {
  return (Cursor){array, array_count(array)};
}

static inline void cursor_step(Cursor *c) {
  c->left--;
  for (int d = 0; d < c->array->dimensions; d++) {
    c->offset += c->array->stride[d];
    if (++c->at[d] < c->array->extent[d]) return;
    c->offset -= c->array->stride[d] * c->at[d];
    c->at[d] = 0;
  }
}

// Copies between arrays with equal extents, by the rule of element_bits. Null, or which value does
// not fit.
const char *array_copy(Arena *arena, const Array *from, const Array *to);
// How two results of one pipeline differ. NaNs count as equal.
typedef struct Difference {
  int64_t unequal, far;       // The second counts those that differ by more than rounding.
  double most, largest_value; // The second is of the finite ones that were expected.
  // Few are far. Some may be, as rounding can turn a comparison or an index.
  bool is_rounding;
} Difference;
// Both have the same layout.
Difference array_difference(const Array *array, const Array *expected);

// The same noise for the same seed and extents, whatever the layout.
void array_fill_with_noise(const Array *array, uint64_t seed);
// Slow ramps, hard edges and a little noise, so that reads which depend on the data behave as they
// do on a photograph. Floats are between 0 and 1. Integers of over 16 bits stay below 256, as they
// are often counts or indices.
void array_fill_with_picture(const Array *array);

#endif
