// What the fixed-point operations give, for constant folding and for constant ranges.
#ifndef WEFT_IR_CORE_FIXED_POINT_H
#define WEFT_IR_CORE_FIXED_POINT_H

#include "ir/core/ops.h"
#include "ir/core/type.h"

// Holds every i64 and every u64.
__extension__ typedef __int128 Exact;

// The result before it wraps to `type`, except that a shift left by 64 or more gives 0. An
// operation of two operands ignores `c`.
Exact fixed_point_value(Op op, Type type, Exact a, Exact b, Exact c);

#endif
