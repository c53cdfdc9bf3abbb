// Unrolled reductions, in a shape whose parts neighbouring points can share.
#ifndef WEFT_LOWERING_NEST_SUMS_H
#define WEFT_LOWERING_NEST_SUMS_H

#include "ir/simplify/simplify.h"

// `terms` combined by an associative and commutative `op`. They come in rows of `row`, one for each
// iteration of the outer `over` variables; a null one is left out. Null if all are.
Expr combine_terms(Ir *ir, Op op, const Expr *terms, int count, int row);

enum { MAX_UNROLLED_STEPS = 64 };

// Whether an inlined function whose updates take `steps` in all gains by having them unrolled.
// Otherwise a CPU does better with a loop, in which the sums of a tile stay in registers.
bool is_worth_unrolling(Ir *ir, const Func *f, int64_t steps);

#endif
