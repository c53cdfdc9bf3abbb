// Vectorizing one loop of constant extent, and the helpers that other passes share with it.
#ifndef WEFT_LOWERING_LOOPS_VECTORIZE_H
#define WEFT_LOWERING_LOOPS_VECTORIZE_H

#include "ir/simplify/simplify.h"

// The body on vectors, or null if it holds something that lanes cannot do together.
Stmt *vectorize_loop(Ir *ir, const Target *target, const Stmt *loop);
// An atomic that no other thread contends for, as a load and a store.
Stmt *atomic_as_store(Ir *ir, const Stmt *atomic);
// Whether some lane of a vector of bools is true.
Expr any_lane(Ir *ir, Expr mask);
// A predicate as the conjunction of a scalar and a mask. Either may be just `true`.
typedef struct Predicate {
  Expr uniform, mask;
} Predicate;
Predicate split_predicate(Ir *ir, Expr e);
// `value`, or if it loads, a variable that a `let` appended to `block` binds to it.
Expr read_once(Ir *ir, Stmt *block, const char *name, Expr value);
// All the lanes, combined by `op`.
Expr reduce_lanes(Ir *ir, Op op, Expr e);

#endif
