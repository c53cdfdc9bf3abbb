// Random expressions over the operations that have one exact result, built without simplifying.
#ifndef WEFT_TESTS_MATH_RANDOM_EXPR_H
#define WEFT_TESTS_MATH_RANDOM_EXPR_H

#include "tests/math/evaluate.h"

typedef struct Generator {
  Ir *ir;
  uint64_t state;
  bool with_index; // Also the index type, and LIKELY.
  Expr inputs[MAX_INPUTS];
  int input_count;
  ExprList made; // For reuse, so that terms cancel and nodes are shared.
} Generator;

enum { VALUE_TYPE_COUNT = 13, INTEGER_TYPE_COUNT = 8 };
// The integers come first.
Type value_type(int number);

Expr random_expr(Generator *g, Type type, int depth);

// Evaluates both on `rounds` sets of edge values of their inputs. Explains any difference, or
// any value outside its node's range, in a TAP comment, and says whether there was none.
bool agree(Ir *ir, Expr before, Expr after, int rounds, uint64_t *state);
// The same for one set of values.
bool agree_on(Ir *ir, Evaluation *before, Evaluation *after, Inputs inputs);

#endif
