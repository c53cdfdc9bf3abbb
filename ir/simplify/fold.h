// Evaluates one operation on constants.
#ifndef WEFT_IR_SIMPLIFY_FOLD_H
#define WEFT_IR_SIMPLIFY_FOLD_H

#include "ir/core/expr.h"

// The constant value of a lane-wise `node`, or null if an operand is not constant or it has none.
// Math functions come from libm, so lowering must not fold those that are strict.
Expr fold_constants(Ir *ir, const ExprNode *node);

#endif
