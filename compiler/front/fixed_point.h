// The fixed-point builtins whose operands do not simply take one type.
#ifndef WEFT_COMPILER_FRONT_FIXED_POINT_H
#define WEFT_COMPILER_FRONT_FIXED_POINT_H

#include "compiler/front/elaborate.h"

// The builtin's `op` is what is done once the operands are widened.
Value call_widening(Front *f, const Builtin *builtin, const Node *call, Scope *scope);
Value call_mul_shift_right(Front *f, const Builtin *builtin, const Node *call, Scope *scope);
Value call_integer_lerp(Front *f, const Builtin *builtin, const Node *call, Scope *scope);

#endif
