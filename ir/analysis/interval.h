// Symbolic bounds of an expression, given bounds for some of its variables.
#ifndef WEFT_IR_ANALYSIS_INTERVAL_H
#define WEFT_IR_ANALYSIS_INTERVAL_H

#include "ir/core/expr.h"

// Inclusive; a null end is unknown. The ends of an index are indices, those of any other integer
// are i64, and those of a float have its type (at least f32) and are computed strictly.
typedef struct Interval {
  Expr lo, hi;
} Interval;

// The intervals of some variables. A variable that is not bound is a single point, and may appear
// in the results. Bind them all before asking for intervals, as those are memoised.
typedef struct Scope {
  Ir *ir;
  // Bounds of a call's value, if set.
  Interval (*call)(struct Scope *scope, Expr call);
  void *data;
  // If set, gathers the floats that must be finite for the intervals to hold.
  ExprList *finite;
  uint64_t varying; // The symbol_bit of each bound variable.
  Map known, limits, varies;
  ExprList sums;              // Indices that are at most 0; see scope_assume.
  struct Scope *without_sums; // Made when first needed.
} Scope;

void scope_bind(Scope *scope, Symbol *var, Interval interval);
// Adds a fact: `e` also lies in `limit`.
void scope_limit(Scope *scope, Expr e, Interval limit);
// Adds a comparison of two indices as a fact. It bounds sums that have its variables in the same
// proportions: `x + d <= n` bounds `2 * x + 2 * d + 1`.
void scope_assume(Scope *scope, Expr comparison);
Interval interval_of(Scope *scope, Expr e);

// An interval that holds `e` alone.
Interval interval_point(Ir *ir, Expr e);
Interval interval_union(Ir *ir, Interval a, Interval b);
Interval interval_intersect(Ir *ir, Interval a, Interval b);
Interval interval_select(Ir *ir, Expr condition, Interval a, Interval b);
Expr interval_is_within(Ir *ir, Interval a, Expr lo, Expr hi);
Expr interval_extent(Ir *ir, Interval a);
static inline bool interval_is_bounded(Interval a) { return a.lo && a.hi; }

// True where none of them is infinite or NaN.
Expr all_finite(Ir *ir, ExprList floats);

#endif
