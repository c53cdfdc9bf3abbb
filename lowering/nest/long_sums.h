// Sums of f32 that are long enough to lose accuracy.
//
// Each addition rounds by up to 2^-24 of the sum so far, so a thousand are safe, and after 2^24 the
// sum stops growing. A longer sum is split into runs, each of which is added to a compensated total
// (runs.c). Where the schedule rules that out, it accumulates in a wider type (wide_sums.c).
//
// A step is one value of an update's `over` variables, and a run is about a thousand consecutive
// steps. A reduction loop goes through steps that add to the same point; a point loop goes through
// different points.
#ifndef WEFT_LOWERING_NEST_LONG_SUMS_H
#define WEFT_LOWERING_NEST_LONG_SUMS_H

#include "lowering/nest/loop_level.h"

// long_sums.c

// One version of a stage (its general schedule, or a specialisation's), with its part of a Region.
typedef struct StageVersion {
  const Definition *def;
  const Nest *nest;
  Box loops, computed; // With the `over` variables.
  Box storage;
} StageVersion;

// The version's loops, with any long sum kept accurate.
Stmt *version_with_sums(LoopLevel *outer, StageVersion version);
// Whether the code being built must keep the update's sums accurate however long they are.
bool is_long_sum(Program *program, const Definition *def);
// A bit for each `over` variable whose steps may add to the same point.
uint64_t summed_variables(Ir *ir, const Definition *def);
// How often a step may round the sum: `f += a + b` can become (f + a) + b. It counts as that many.
int terms_in_a_step(const Definition *def);
// The most steps in a run.
int run_steps(const Definition *def);
// The length of a range or, if that varies, a bound on it.
Expr most_steps(Ir *ir, const Domain *over);
// `steps` * `extent`, capped at a number that is too many for a run.
Expr steps_within(Ir *ir, Expr steps, Expr extent);

// runs.c

// How a serial reduction loop is split into runs.
typedef struct RunSplit {
  Expr length;  // The iterations in a run; null if the loop is left whole.
  Expr carries; // Whether a run ends with a carry. If not, an outer loop carries.
} RunSplit;

// Plans a loop of `extent` iterations, each of `*steps` steps. Sets `*steps` to the whole loop's.
RunSplit plan_run_split(Ir *ir, const Definition *def, Expr *steps, Expr extent, bool is_outermost);
// Splits `loop` in place. The caller has left the Symbol.level just below its variable's free for
// the loop over runs.
void split_into_runs(Ir *ir, Stmt *loop, RunSplit runs, Stmt *carry);

// What is done to a point: before its sum, after each run, and at the end.
typedef enum TotalsAction { TOTALS_NONE, TOTALS_START, TOTALS_CARRY, TOTALS_FINISH } TotalsAction;
// `sum` and `total` are loads of the running sum, and of the total of the runs before it.
Stmt *totals_action(Ir *ir, const Stage *stage, TotalsAction action, Expr sum, Expr total,
                    int level);

// The totals of a stage that has its own loop nest. There is one for each iteration of the point
// loops that lie inside its outermost reduction loop.
typedef struct Totals {
  int position;             // Of that reduction loop in the nest.
  uint64_t reduction_loops; // A bit for the position of each reduction loop.
  RunSplit *run_splits;     // By position.
  Func *func;               // Its coordinates are the variables of those point loops.
  Box box;
  const Layout *layout;
} Totals;

// Null if the schedule rules runs out. `extents` and `roots` are those of each loop of the nest.
Totals *plan_totals(LoopLevel *outer, const Definition *def, const Nest *nest, const Expr *extents,
                    const uint64_t *roots);
// Gives them storage at `home`.
void allocate_totals(LoopLevel *home, const Definition *def, Totals *totals);

// wide_sums.c
Stmt *sum_in_wide_storage(LoopLevel *outer, StageVersion version);

// wavefronts.c
Stmt *wavefront_loops(LoopLevel *outer, StageVersion version);

// loops.c
void expect_no_calls_of_c(Ir *ir, const Stage *stage, const Stmt *kernel);
Stmt *version_loops(LoopLevel *outer, StageVersion version);
// The same with its sum split into runs; null if the schedule rules that out.
Stmt *version_loops_in_runs(LoopLevel *outer, StageVersion version);

#endif
