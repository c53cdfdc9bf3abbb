// Constant bounds of integer expressions. Each node gets its own as it is made.
#ifndef WEFT_IR_ANALYSIS_RANGE_H
#define WEFT_IR_ANALYSIS_RANGE_H

#include "ir/core/expr.h"

#define RANGE_ALL ((Range){INT64_MIN, INT64_MAX})

Range range_of_type(Type type);
// From its operands' ranges.
Range range_of_node(const ExprNode *node);
// What an addition, subtraction, product or negation would give if it did not wrap.
Range range_unwrapped(const ExprNode *node);

// Arithmetic in which a missing end stays missing.
Range range_add(Range a, Range b);
Range range_mul(Range a, Range b);
Range range_divide(Range a, int64_t positive);
Range range_union(Range a, Range b);
Range range_intersect(Range a, Range b);

static inline Range range_point(int64_t value) { return (Range){value, value}; }
static inline bool range_is_bounded(Range r) { return r.lo != INT64_MIN && r.hi != INT64_MAX; }
static inline bool range_within(Range r, int64_t lo, int64_t hi) {
  return r.lo >= lo && r.hi <= hi;
}
static inline bool range_fits(Range r, Type type) {
  return range_is_bounded(r) && range_within(r, type_lowest(type), type_highest(type));
}

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
// Euclidean, for a positive divisor.
static inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline int64_t floor_mod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }
static inline int64_t round_up64(int64_t a, int64_t b) { return a + floor_mod(-a, b); }
int64_t gcd64(int64_t a, int64_t b);

#endif
