// Branching on a choice that is the same in every iteration of vector and unrolled loops.
#ifndef WEFT_LOWERING_LOOPS_UNSWITCH_H
#define WEFT_LOWERING_LOOPS_UNSWITCH_H

#include "ir/core/stmt.h"

// `loop`, or `if`s around versions of it that each do much less.
Stmt *unswitch(Ir *ir, Stmt *loop);

#endif
