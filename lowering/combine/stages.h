// Computes a function some of whose updates have `scan` or `reduce`.
#ifndef WEFT_LOWERING_COMBINE_STAGES_H
#define WEFT_LOWERING_COMBINE_STAGES_H

#include "lowering/nest/loop_level.h"

bool has_fold(const Func *f);
// All its stages, and its followers.
Stmt *produce_with_folds(LoopLevel *root, Unit *unit);

#endif
