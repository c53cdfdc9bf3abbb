// What the entry must check for the regions of a call to be sound. Each adds to Lowering.checks.
#ifndef WEFT_LOWERING_BOUNDS_ROOT_CHECKS_H
#define WEFT_LOWERING_BOUNDS_ROOT_CHECKS_H

#include "lowering/passes.h"

// An interval that must lie within i32 if `used` holds.
typedef struct Fit {
  Expr used;
  Interval interval;
} Fit;

typedef Vec(Fit) FitList;

// `stage` is the one to blame, or null.
void check_fits(Lowering *l, FitList fits, const Stage *stage);
// Empties `floats`.
void check_finite(Lowering *l, const Definition *def, Expr used, ExprList *floats);
// Ranges, split factors, `bound`s and the preconditions of functions that are used.
void check_schedule_at_entry(Lowering *l);

Interval bound_interval(Lowering *l, const DimensionPlan *plan);

#endif
