// What `precompute` can take out of a stage.
#ifndef WEFT_IR_SCHEDULE_PRECOMPUTE_H
#define WEFT_IR_SCHEDULE_PRECOMPUTE_H

#include "ir/core/pipeline.h"

// Each has a bit for each of a stage's coordinates, and then for each of its `over` variables.
typedef Vec(uint32_t) VariableSets;

// The sets of variables that its costly parts depend on, other than the set of all.
VariableSets precomputable_sets(Ir *ir, const Stage *stage);

#endif
