// Reductions that `fuse_with` can join with no repair.
#ifndef WEFT_IR_SCHEDULE_SIBLINGS_H
#define WEFT_IR_SCHEDULE_SIBLINGS_H

#include "ir/core/pipeline.h"

// Whether the two updates have the same ranges, neither depends on the other, and computing both
// wherever either is needed takes no more of the inputs.
bool are_siblings(Ir *ir, const Pipeline *pipeline, const Stage *a, const Stage *b);

#endif
