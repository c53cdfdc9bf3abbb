// Schedules what a pipeline's author left out.
//
//   written.c     what the author's own directives leave open
//   graph.c       functions, their reads as near-affine indices (index.c), and typical sizes
//   reductions.c  gives long reductions dimensions to run in parallel
//   search.c      picks a place for each function, and a shape for each group that results
//   body.c        what one point of a stage takes, given what is inlined into it
//   group.c       what one tile of a group takes, given what is fused into it
//   cost_*.c      those as time, on a CPU or a GPU
//   write_*.c     the winner as ordinary directives
#ifndef WEFT_COMPILER_AUTOSCHEDULE_AUTOSCHEDULE_H
#define WEFT_COMPILER_AUTOSCHEDULE_AUTOSCHEDULE_H

#include "ir/core/pipeline.h"
#include "ir/target/target.h"

enum { VARIATION_SEEDS = 6 };

// Blurs the cost model, so that a tuner gets the schedules that it rates nearly as well. Each seed
// is for one stretch of the pipeline; 0 leaves that alone.
typedef struct Variation {
  uint32_t seeds[VARIATION_SEEDS];
  bool is_plain; // Each function is inlined or kept whole, with no factoring or unrolled rows.
} Variation;

// Applies directives to the functions that none mentions yet, and finishes the schedule. Does
// nothing unless the pipeline has `wants_auto`. `variation` may be null. Reports errors through
// `ir`.
void autoschedule(Ir *ir, Pipeline *pipeline, const Target *target, const Variation *variation);

#endif
