// A value as the reference interpreter knows it: the result of evaluating the source as written,
// and how far from that a correct compiler may land.
//
// The language lets float arithmetic be reassociated and math functions be approximate, so one
// number cannot be the answer. Each value carries an error bound instead. The bound passes through
// casts, comparisons and indices, and is infinite where nothing can be said.
#ifndef WEFT_BACKENDS_REFERENCE_VALUE_H
#define WEFT_BACKENDS_REFERENCE_VALUE_H

#include "ir/core/expr.h"

#include <math.h>

typedef struct Value {
  union {
    int64_t integer; // Sign- or zero-extended. Also a bool.
    double real;
  };
  double error;
  // A float is a sum of `terms` numbers whose sizes add up to `magnitude`, and if it has no error
  // they are all multiples of 2^grain. That bounds what adding them in another order can do.
  double magnitude;
  uint32_t terms;
  int16_t grain;
  // For a zero: log2 of the factors that it has been multiplied by. (0 * a) * b may be reassociated
  // as 0 * (a * b), which is NaN if a * b overflows.
  int16_t growth;
  bool loose;    // For a zero or a NaN: its sign is unspecified.
  uint8_t fault; // Something it depends on failed: a number for reference_fault, or 0.
  // Of an update's running f32 sum: how many of its steps have rounded, and what the last one lost.
  uint16_t steps;
  float residue;
} Value;

// From and to an element's bits in memory, zero-extended.
Value value_from_bits(Type type, uint64_t bits);
uint64_t value_bits(Type type, Value value);
double round_to_16_bits(Type type, long double number);

// `number` rounded to a float type. It is inline so that a double need not become a long double.
static inline Value value_real(Type type, long double number) {
  double real = type.bits == 64   ? (double)number
                : type.bits == 32 ? (float)number
                                  : round_to_16_bits(type, number);
  uint64_t bits = (uint64_t)(Value){.real = real}.integer;
  int grain = (int)(bits >> 52 & 0x7ff) - 1075 + __builtin_ctzll(bits | 1ULL << 52);
  return (Value){.real = real,
                 .magnitude = fabs(real),
                 .terms = 1,
                 .grain = (int16_t)(real != 0 && isfinite(real) ? grain : 2000),
                 .loose = isnan(real)};
}

long double value_number(Type type, Value value);

// `nominal`, with its error widened to take in `other`.
Value value_either(Type type, Value nominal, Value other);

// The operation of `node` on these operands. Not for calls, variables, choices or `require`.
Value value_apply(Expr node, const Value *args, bool strict);

// One iteration of an update that is an f32 sum and not strict. The language promises that such a
// sum stays accurate however long it is, so its error bound does not grow with each term as `+`'s
// does.
Value sum_step(Value sum, Value term, bool subtracts);
// Widens the bound of a sum that has just gained `term`, as `fuse_with` may repair it at each step.
Value after_repair(Type type, Value sum, Value term);
// Widens the bound of a 16-bit term of such a sum, which may be rounded before it is repaired.
Value rounded_under_another_top(Type type, Value term);
// Widens the bound of a product in a chain, which may skip a weight of 0, or let a tiny one
// underflow.
Value with_chained_weight(Value product, Value a, Value b);
// Widens the bound of a product, as each factor may keep just 10 bits of its fraction.
Value with_tf32_factors(Value product);

// The parts of value_apply.
Value integer_apply(Expr node, const Value *args);
Value float_apply(Op op, Type type, const Value *args, bool strict);
Value math_apply(Op op, Type type, const Value *args, bool strict);

#endif
