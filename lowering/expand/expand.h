// The last lowering pass: spells out each operation that back ends lack in those that they have.
//
//   x / 8, x % 8      shift_right(x, 3), x & 7
//   u8(clamp(v, 0, 255))   u8(convert<i32>(clamp(v, 0, 255)))
//   exp(v)            a range reduction and a polynomial
//
// It needs calls, `require`, boundary conditions, hints and the index type to be gone. It leaves
// only IN_MACHINE operations, in forms that the simplifier might undo, so nothing simplifies later.
#ifndef WEFT_LOWERING_EXPAND_EXPAND_H
#define WEFT_LOWERING_EXPAND_EXPAND_H

#include "ir/core/stmt.h"

void expand_operations(Ir *ir, Module *module);

#endif
