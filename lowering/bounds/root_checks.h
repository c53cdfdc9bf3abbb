// What the entry must check for the regions of a call to be sound. Each adds to Program.checks.
#ifndef WEFT_LOWERING_BOUNDS_ROOT_CHECKS_H
#define WEFT_LOWERING_BOUNDS_ROOT_CHECKS_H

#include "lowering/bounds/program.h"

// An interval that must lie within i32 if `used` holds.
typedef struct Fit {
  Expr used;
  Interval interval;
  bool is_from_data;
} Fit;

typedef Vec(Fit) FitList;

// `stage` is the one to blame, or null.
void check_fits(Program *program, FitList fits, const Stage *stage);
// Empties `floats`.
void check_finite(Program *program, const Definition *def, Expr used, ExprList *floats);
// Ranges, split factors, `bound`s and the preconditions of functions that are used.
void check_schedule_at_entry(Program *program);

Interval bound_interval(Program *program, const DimensionPlan *plan);

#endif
