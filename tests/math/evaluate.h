// An evaluator of expressions, before or after they are simplified or expanded.
//
// It shares no arithmetic with the compiler. Where a machine operation may give any value, the
// lane is marked undefined, and so is everything that depends on it.
#ifndef WEFT_TESTS_MATH_EVALUATE_H
#define WEFT_TESTS_MATH_EVALUATE_H

#include "ir/core/expr.h"

enum { FEW_LANES = 4, MAX_LANES = 32, MAX_INPUTS = 8 };

// An integer is sign- or zero-extended; a float is its bit pattern.
typedef struct Lane {
  uint64_t bits;
  bool undefined;
} Lane;

typedef struct Step {
  Expr node;
  const struct Step **args;
  Lane lanes[MAX_LANES];
} Step;

// One step for each node, operands first.
typedef struct Evaluation {
  Step *steps;
  int count;
  bool split_fma; // Round an FMA's product too, as lavapipe does.
  bool flushes; // Turn subnormal f32 products to 0, and divide by a reciprocal, as NVIDIA's Vulkan
                // does.
} Evaluation;

// The variable that reads `inputs[number]`. With lanes, each reads the next element of that row.
Expr input_variable(Ir *ir, int number, Type type, Range range);
typedef uint64_t Inputs[MAX_INPUTS][MAX_LANES];

Evaluation evaluation_of(Ir *ir, Expr e);
// The lanes of the whole expression.
const Lane *evaluate(Evaluation *evaluation, Inputs inputs);
// The first node whose last value lay outside its range, or null.
Expr out_of_range(const Evaluation *evaluation);

// The number that bits stand for, and the bits of the nearest value of a float type.
long double value_of_bits(Type type, uint64_t bits);
uint64_t bits_of_value(Type type, long double value);
// Equal, or both NaN.
bool same_bits(Type type, uint64_t a, uint64_t b);

uint64_t next_random(uint64_t *state);
// Mostly the values at which things go wrong. An integer lies within `range`.
uint64_t edge_value(uint64_t *state, Type type, Range range);

#endif
