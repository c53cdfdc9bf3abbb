// Index arithmetic as a sum of terms: constant + a * atom + b * atom + ... + lane * stride.
//
// An atom is anything that is not a sum or a multiple. Terms are kept in one order, outer loops
// first, so that equal sums are equal nodes and their invariant parts hoist.
#ifndef WEFT_IR_ANALYSIS_LINEAR_H
#define WEFT_IR_ANALYSIS_LINEAR_H

#include "ir/core/expr.h"

enum { MAX_TERMS = 24 };

typedef struct Term {
  Expr atom;
  int64_t factor;
} Term;

typedef struct Linear {
  int count;
  bool failed; // Too many terms, or a factor overflowed: the rest means nothing.
  int64_t constant;
  int64_t stride; // Of the ramps with a constant stride. Other ramps are atoms.
  Term terms[MAX_TERMS];
} Linear;

Linear linear_of(Expr e);
// sum += e * factor.
void linear_add(Linear *sum, Expr e, int64_t factor);
void linear_add_constant(Linear *sum, int64_t value, int64_t factor);
void linear_scale(Linear *sum, int64_t factor);
void linear_remove(Linear *sum, int position);
Expr linear_build(Ir *ir, const Linear *sum, int lanes);
Range linear_range(const Linear *sum, int lanes);

// To bound a sum from above, an atom can be "opened": replaced by its operands, so that those may
// cancel with other terms. Opening the min in `min(x + 7, n) - x` gives the bound 7.
//
// Whether the atom is a minimum, maximum, clamp, select, or quotient by a positive constant.
bool linear_can_open(Expr atom);
// Whether either operand alone gives an upper bound of the term, as for `min(a, b)` and `-max(a,
// b)`. If not, the bound is the larger of the two.
bool linear_either_bounds(Op op, int64_t factor);
// Replaces a quotient by its dividend, and scales the other terms to match. Returns that scale: the
// old sum times the scale is at most the new sum.
int64_t linear_open_quotient(Linear *sum, int position);

// Whether a - b is a constant, and which.
bool constant_difference(Expr a, Expr b, int64_t *difference);
// `e` without its constant term, which goes to `constant`.
Expr split_constant(Ir *ir, Expr e, int64_t *constant);

#endif
