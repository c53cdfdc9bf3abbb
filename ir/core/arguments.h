// A pipeline's arguments, as they are declared.
#ifndef WEFT_IR_CORE_ARGUMENTS_H
#define WEFT_IR_CORE_ARGUMENTS_H

#include "ir/core/expr.h"

// One dimension of a buffer argument. Shapes are i32. Expressions use the three symbols even where
// the declaration fixes them, unless it fixes them to a constant.
typedef struct Shape {
  Symbol *min, *extent, *stride; // The stride is that of a tuple's first element.
  // Each is null for any. They may use the buffer's own symbols: the min and the extent those of
  // earlier dimensions, and the stride any min or extent and earlier strides.
  Expr fixed_min, fixed_extent, fixed_stride;
  int32_t min_multiple, extent_multiple, stride_multiple; // Or 0.
  int64_t estimate;                                       // The typical extent, or 0.
  int32_t typical_min;
  bool bounds_use_own, stride_uses_own; // They do use the buffer's own symbols.
  bool stride_uses_strides;             // And those include strides.
  // The algorithm reads this dimension's min or extent, other than in an input's plain boundary
  // condition. A call on a crop of the buffer may then give different values.
  bool measured;
  // Set by lowering, on inputs. Data picks the points that are read along it, and those reads are
  // checked; and nothing but the buffer itself bounds them.
  bool is_checked, is_unbounded;
} Shape;

// An argument as declared. A tuple buffer is one C argument for each element.
typedef struct Argument {
  const char *name; // For callers. With `as`, the source has another.
  Pos pos;
  Func *buffer;   // Or null, and then:
  Symbol *scalar; // of ROLE_SCALAR,
  // with constants of its type, or null. The ends are inclusive, and an integer's are its `range`.
  Expr estimate, default_value, least, most;
  int32_t alignment; // Of a buffer's host address, in bytes; or 0.
  bool points_to_const;
} Argument;

// Whether it declares a min, other than the 0 that comes with a declared extent.
static inline bool shape_has_min(const Shape *s) {
  return s->fixed_min && !(s->fixed_extent && expr_is_int(s->fixed_min, 0));
}

// Whether it declares more than an extent from 0 and a stride, both in terms of other arguments.
static inline bool shape_is_constrained(const Shape *s) {
  return shape_has_min(s) || (s->fixed_extent && !s->fixed_min) || s->min_multiple ||
         s->extent_multiple || s->stride_multiple || s->bounds_use_own || s->stride_uses_own;
}

#endif
