// The autoscheduler: it schedules whatever a pipeline's author left out, by a search over an
// analytic cost model. model.h explains its terms. In the order in which they run:
//
//   rules.c       finds what the author's own directives leave to be decided
//   graph.c       builds a graph of functions, with their typical sizes, their reads as nearly
//                 affine indices (index.c), and their instruction counts (operations.c)
//   contractions.c gives `contract` to what matrix instructions can compute
//   reductions.c  applies rfactor to long reductions that have too little parallelism
//   search.c      chooses where each function is computed, and then tile sizes
//   body.c        finds what one point of a stage computes and loads, after inlining
//   group.c       finds what one tile of a root stage needs of each function
//   cost_*.c      estimate the time of those, on a CPU or a GPU
//   write*.c      write the best choice as ordinary directives
#ifndef WEFT_COMPILER_AUTOSCHEDULE_AUTOSCHEDULE_H
#define WEFT_COMPILER_AUTOSCHEDULE_AUTOSCHEDULE_H

#include "ir/core/pipeline.h"
#include "ir/target/target.h"

enum { VARIATION_SEEDS = 6 };

// Adds noise to the cost model, so that a tuner gets schedules that the model rates nearly as well
// as its best. The pipeline is cut into one section for each seed, and a seed of 0 adds no noise.
typedef struct Variation {
  uint32_t seeds[VARIATION_SEEDS];
  bool is_plain; // Each function is inlined or at root, with no rfactor or unrolled rows.
} Variation;

// Applies directives to the functions that none mentions yet, and finishes the schedule. Does
// nothing unless the pipeline has `wants_auto`. `variation` may be null. Reports errors through
// `ir`.
void autoschedule(Ir *ir, Pipeline *pipeline, const Target *target, const Variation *variation);

#endif
