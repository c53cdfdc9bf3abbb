// The autoscheduler: it schedules whatever a pipeline's author left out, by a search over a cost
// model. docs/internals/autoscheduler.md describes the whole, and model.h explains its terms.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_AUTOSCHEDULE_H
#define WEFT_COMPILER_AUTOSCHEDULE_AUTOSCHEDULE_H

#include "compiler/autoschedule/work.h"
#include "ir/core/pipeline.h"
#include "ir/target/target.h"

enum { VARIATION_SEEDS = 6 };

// Asks for another schedule than the best.
typedef struct Variation {
  // Noise, for schedules that the model rates nearly as well. The pipeline is cut into one section
  // for each seed, and a seed of 0 adds none.
  uint32_t seeds[VARIATION_SEEDS];
  uint32_t weights_seed; // Likewise for the weights.
  bool is_random;        // The first seed draws every decision, and no weight is consulted.
  const char *plan;      // If set, the text of the plan to follow.
} Variation;

// A root stage, with all that is computed inside it.
typedef struct GroupEstimate {
  const char *name;
  Work work;
  double runs, nanoseconds;
} GroupEstimate;

// What the cost model makes of the schedule.
typedef struct Estimate {
  const char *plan;
  Weights weights;
  Vec(GroupEstimate) groups;
  double nanoseconds, floor_nanoseconds;
} Estimate;

// Applies directives to the functions that none mentions yet, and finishes the schedule. Does
// nothing, and gives null, unless the pipeline has `wants_auto`. `variation` may be null. Reports
// errors through `ir`.
const Estimate *autoschedule(Ir *ir, Pipeline *pipeline, const Target *target,
                             const Variation *variation);

#endif
