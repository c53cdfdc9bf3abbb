// Vector loads whose lanes are at constant distances from each other, as shuffles of dense loads.
#ifndef WEFT_LOWERING_VECTOR_PATTERNS_H
#define WEFT_LOWERING_VECTOR_PATTERNS_H

#include "ir/simplify/simplify.h"

enum { MAX_STRIDE = 8 };  // Elements that are further apart are not worth loading densely,
enum { MAX_RECORD = 16 }; // unless all those between are wanted too.

// Whether an index is plain arithmetic on ramps, so that its lanes may differ by constants.
bool is_regular(Expr index);
// The lanes of such an index, as scalars.
const Expr *regular_lanes(Ir *ir, Expr regular);
// Null if the lanes are too scattered, or the mask is not a constant. `cover`, if not null, is a
// wider range of offsets to read, so that neighbouring loads share their dense ones. `dense` holds
// loads that are made anyway.
Expr load_by_groups(Ir *ir, Expr load, const Range *cover, ExprList dense);

#endif
