// Monotonicity of index expressions in a loop variable, and bounds and inequalities solved over
// one.
#ifndef WEFT_IR_ANALYSIS_MONOTONE_H
#define WEFT_IR_ANALYSIS_MONOTONE_H

#include "ir/analysis/interval.h"

// A set of the directions in which a value may move, so that trends combine with `|`.
typedef enum Trend {
  TREND_CONSTANT = 0,
  TREND_RISES = 1,
  TREND_FALLS = 2,
  TREND_UNKNOWN = TREND_RISES | TREND_FALLS,
} Trend;

Trend trend_of(Ir *ir, Expr e, const Symbol *var);

// An upper bound of `e` over the variables that `scope` binds, or null. Unlike interval_of, it
// cancels terms first, so that a tile's extent, `min(x + 7, n) - x + 1`, is at most 8 for any `x`.
Expr greatest_value(Scope *scope, Expr e);

// Values of `var` for which e <= 0 is sure to hold.
typedef struct Solution {
  Expr lo, hi;    // Inclusive, or null for no limit.
  Expr condition; // Without `var`. False if there is no solution to be had.
} Solution;

Solution solve_not_positive(Ir *ir, Expr e, Symbol *var);
Solution solution_intersect(Ir *ir, Solution a, Solution b);

#endif
