// A pipeline's arguments, as they are declared.
#ifndef WEFT_IR_CORE_ARGUMENTS_H
#define WEFT_IR_CORE_ARGUMENTS_H

#include "ir/core/expr.h"

// One dimension of a buffer argument. Shapes are i32. Expressions use the three symbols even where
// the declaration fixes them, unless it fixes them to a constant.
typedef struct Shape {
  Symbol *min, *extent, *stride; // The stride is that of a tuple's first element.
  Expr fixed_extent;             // Or null. With it, the min is 0.
  Expr fixed_stride;             // Or null for any.
  int64_t estimate;              // The typical extent, or 0.
  // The algorithm reads this dimension's min or extent, other than in an input's plain boundary
  // condition. A call on a crop of the buffer may then give different values.
  bool measured;
  // Set by lowering, on inputs. Data picks the points that are read along it, and those reads are
  // checked; and nothing but the buffer itself bounds them.
  bool is_checked, is_unbounded;
} Shape;

// An argument as declared. A tuple buffer is one C argument for each element.
typedef struct Argument {
  const char *name;
  Pos pos;
  Func *buffer;   // Or null, and then:
  Symbol *scalar; // of ROLE_SCALAR,
  Expr estimate;  // with a constant of its type, or null.
} Argument;

#endif
