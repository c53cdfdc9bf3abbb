// What the language promises of each math function, and arguments that put it to the test.
#ifndef WEFT_TESTS_MATH_ACCURACY_H
#define WEFT_TESTS_MATH_ACCURACY_H

#include "ir/core/expr.h"

typedef struct MathFunction {
  Op op;
  long double (*exact1)(long double);
  long double (*exact2)(long double, long double);
  double lo, hi; // Where most arguments are drawn from.
  double power;  // If not 0, a second argument that is known at compile time.
} MathFunction;

enum { MATH_FUNCTION_COUNT = 25 };
extern const MathFunction math_functions[MATH_FUNCTION_COUNT];

static inline bool is_fast(const MathFunction *f) { return op_is_fast_approximation(f->op); }

// The bits of the `number`-th pair of arguments. All pairs of special values come first.
void draw_arguments(const MathFunction *f, Type type, int number, uint64_t arguments[2]);

typedef struct Errors {
  double worst; // In ULP, or for a fast form as a plain number. Infinite for a wrong special value.
  long double x, y, result;
} Errors;

// With `flushes`, subnormal arguments and results are not judged.
void judge(const MathFunction *f, Type type, const uint64_t arguments[2], uint64_t result,
           bool flushes, Errors *errors);
// Prints a TAP line, and says whether the errors are within the function's bound.
bool report_errors(const MathFunction *f, int number, const char *label, const Errors *errors);

#endif
