// Cheaper forms of vector loads that have no regular pattern.
#ifndef WEFT_LOWERING_VECTOR_GATHERS_H
#define WEFT_LOWERING_VECTOR_GATHERS_H

#include "ir/simplify/simplify.h"

// The index of each lane, as scalars. Accesses that differ by a scalar share the part that is taken
// out of a vector. Every lane must be in bounds.
Expr *lane_indices(Ir *ir, const Target *target, Expr index);
// The most neighbouring gathers that can be made together: a power of two.
int longest_gathered_run(Type type);
// `load` has no mask, and is at `position` among `length` gathers of consecutive elements, as in
// f[i], f[i + 1]. The program must make all of them.
Expr gather_in_runs(Ir *ir, const Target *target, Expr load, int length, int position);
// Null unless the index of `load`, which has no mask, comes straight from memory.
Expr gather_by_stored_index(Ir *ir, const Target *target, Expr load);
// The load without the boundary condition on a ramp in its index, and under the predicate `*inside`
// too, which is that no lane is past an edge. Null if it has no such index.
Expr load_within_edges(Ir *ir, Expr load, Expr *inside);
// Null unless the index is a clamped ramp.
Expr gather_past_edge(Ir *ir, Expr load);

#endif
