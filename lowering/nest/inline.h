// The part of inlining that a later pass needs too.
#ifndef WEFT_LOWERING_NEST_INLINE_H
#define WEFT_LOWERING_NEST_INLINE_H

#include "ir/core/expr.h"

// What repeat_image or a mirror reads for `x`, as plain arithmetic.
Expr boundary_index(Ir *ir, Op op, Expr x, Expr min, Expr extent);

#endif
