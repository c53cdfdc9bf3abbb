// Sums of f32 that are long enough to lose accuracy.
//
// Each addition rounds by up to 2^-24 of the sum so far, so a thousand are safe, and after 2^24 the
// sum stops growing. A longer sum goes in runs (runs.c), or where its schedule rules those out,
// through wider storage (wide_sums.c). A stage at the root also has a version without either, for
// the calls in which all the sums inside it are short.
#ifndef WEFT_LOWERING_NEST_LONG_SUMS_H
#define WEFT_LOWERING_NEST_LONG_SUMS_H

#include "lowering/nest/loop_level.h"

// long_sums.c

// The loops of one version of a stage, and the points that it covers and may write.
typedef struct Version {
  const Definition *def;
  const Nest *nest;
  Box loops, computed; // With the `over` variables.
  Box storage;
} Version;

Stmt *version_with_sums(Site *outer, Version version);
// Whether the code being built must keep the update's sums accurate however long they are.
bool is_long_sum(Program *program, const Definition *def);
// A bit for each `over` variable whose steps may add to the same point.
uint64_t summed_variables(Ir *ir, const Definition *def);
// How often a step may round the sum: `f += a + b` can become (f + a) + b. It counts as that many.
int terms_in_a_step(const Definition *def);
// The most steps in a run.
int run_steps(const Definition *def);
// How many steps `extent` turns of `steps` each make, or some large number if that is too many.
Expr steps_within(Ir *ir, Expr steps, Expr extent);

// runs.c

// How a serial loop of a sum is cut.
typedef struct Cut {
  Expr length;  // The turns in a run; null if the loop is left whole.
  Expr carries; // Whether a run ends with a carry. If not, a loop outside sees to it.
} Cut;

// For a loop of `extent` turns around `*steps` steps, which become the steps of the whole loop.
Cut plan_cut(Ir *ir, const Definition *def, Expr *steps, Expr extent, bool is_outermost);
// Cuts `loop`, in place. The level just outside its variable's is left free for the runs' own.
void cut_into_runs(Ir *ir, Stmt *loop, Cut cut, Stmt *carry);

// What is done to a point: before its sum, after each run, and at the end.
typedef enum Sweep { SWEEP_NONE, SWEEP_START, SWEEP_CARRY, SWEEP_FINISH } Sweep;
// `sum` and `total` are loads of the running sum, and of the total of the runs before it.
Stmt *sweep_point(Ir *ir, const Stage *stage, Sweep sweep, Expr sum, Expr total, int level);

// The totals of a stage's own nest, with one element for each turn of the loops over points that
// lie inside its outermost loop of steps.
typedef struct Totals {
  int position;   // Of that loop in the nest.
  uint64_t steps; // A bit for the position of each loop of steps,
  Cut *cuts;      // and how each is cut.
  Func *func;     // Its coordinates are the variables of those loops over points.
  Box box;
  const Layout *layout;
} Totals;

// Null if the schedule rules runs out. `extents` and `roots` are those of each loop of the nest.
Totals *plan_totals(Site *outer, const Definition *def, const Nest *nest, const Expr *extents,
                    const uint64_t *roots);
// Gives them storage at `home`.
void allocate_totals(Site *home, const Definition *def, Totals *totals);

// wide_sums.c
Stmt *sum_in_wide_storage(Site *outer, Version version);

// loops.c
// With `in_runs`, null if the schedule rules them out.
Stmt *version_loops(Site *outer, Version version, bool in_runs);

#endif
