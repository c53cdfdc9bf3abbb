// What a pipeline declares of a buffer, beyond what Halide's metadata has fields for.
#ifndef WEFT_TRAITS_H
#define WEFT_TRAITS_H

#include <stdint.h>

enum { WEFT_BUFFER_DIMENSIONS = 8 };

// Of a buffer.
enum {
  WEFT_TRAIT_IN_PLACE = 1, // An output whose old contents are read.
  // It has constraints or checked reads, and weft_fit_bounds and weft_fit_stride answer for it.
  WEFT_TRAIT_FITTED = 2,
};

// Of a dimension.
enum {
  WEFT_TRAIT_FIXED_MIN = 1, // To other than the 0 that a declared extent implies.
  WEFT_TRAIT_FIXED_EXTENT = 2,
  // Reads along it are checked as they happen, so it may be smaller than a bounds query's answer.
  WEFT_TRAIT_CHECKED = 4,
};

typedef struct weft_dimension_traits {
  int32_t flags;
  int32_t min_multiple, extent_multiple, stride_multiple; // At least 1.
} weft_dimension_traits;

// A buffer has no use for the `scalar_def` of its halide_filter_argument_t. That is null if there
// is nothing to say, and else points to one of these.
typedef struct weft_traits {
  int32_t flags;
  int32_t alignment; // Of the host address, in bytes. At least 1.
  weft_dimension_traits dim[WEFT_BUFFER_DIMENSIONS];
} weft_traits;

// As the `flags` of a fitted buffer in a bounds query, this asks for the strides of the shape
// that it has, and not of the part that is needed. Only declared origins and extents are changed.
#define WEFT_QUERY_LAYOUT UINT64_C(0x74756f79616c0000)

#endif
