// A plan: the decisions that make a schedule, by name. Recorded timings name their schedules by
// plans, so that a changed cost model can rate them again.
//
//   rows=2,0 rows#0=0,16,2 dst#0=0,16,1 dst#0@=1,1,1,256,32 total.update(0):fold=1
//
// Those are a function's place and layout, a stage's lane and register tile, a root stage's knobs,
// and a stage's strategy.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_PLAN_H
#define WEFT_COMPILER_AUTOSCHEDULE_PLAN_H

#include "ir/core/pipeline.h"
#include "ir/support/hash.h"
#include "ir/support/text.h"

typedef struct Decision {
  const char *name;
  int count, values[MAX_DIMENSIONS + 1];
  bool is_default; // The text leaves it out.
} Decision;

typedef struct Plan {
  Vec(Decision *) decisions;
  Map by_name;
} Plan;

// Null if the plan is null or lacks it.
const Decision *plan_find(const Plan *plan, const char *name);
// Replaces any decision of that name.
void plan_set(Arena *arena, Plan *plan, Decision decision);
Plan plan_copy(Arena *arena, const Plan *plan);
Plan plan_parse(Arena *arena, const char *text);
const char *plan_text(Arena *arena, const Plan *plan);

#endif
