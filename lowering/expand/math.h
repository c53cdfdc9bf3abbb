// What the math functions share. Each is written once, for f32 and f64, and vectorises.
//
// Every operation in them is strict, so no back end regroups a range reduction. Outside
// strict_float they use fused multiply-adds and a GPU's own approximations where those are good
// enough. Under it they use neither, and so give the same bits everywhere.
#ifndef WEFT_LOWERING_EXPAND_MATH_H
#define WEFT_LOWERING_EXPAND_MATH_H

#include "lowering/expand/build.h"

// What each polynomial P stands for; z is the square of x.
typedef enum PolynomialName {
  POLYNOMIAL_EXP,       // exp(x) = 1 + x P(x), within ln(2) / 2 of 0.
  POLYNOMIAL_FINE_EXP,  // The same, for functions that add errors of their own.
  POLYNOMIAL_EXP2,      // exp2(x) = 1 + x P(x), within 1 / 2 of 0.
  POLYNOMIAL_FAST_EXP2, //
  POLYNOMIAL_LOG,       // log(1 + x) = x + z P(x), for 1 + x within a factor sqrt(2) of 1.
  POLYNOMIAL_FAST_LOG,  // log(1 + x) = x P(x).
  POLYNOMIAL_FAST_LOG2, // log2(1 + x) = x P(x).
  POLYNOMIAL_POW,       // log2((1 + x) / (1 - x)) = 2 x / ln(2) + x z P(z).
  POLYNOMIAL_FINE_POW,  // The same = 2 (x + x z / 3) / ln(2) + x z z P(z).
  POLYNOMIAL_SIN,       // sin(x) = x + x z P(z), up to pi / 2.
  POLYNOMIAL_FAST_SIN,  //
  POLYNOMIAL_TAN,       // Likewise, up to pi / 4,
  POLYNOMIAL_ATAN,      // 1,
  POLYNOMIAL_ASIN,      // 1 / 2,
  POLYNOMIAL_SINH,      // 1,
  POLYNOMIAL_TANH,      // and 5 / 8.
  POLYNOMIAL_ERF,       // erf(x) = x + x P(z), up to 1.
  POLYNOMIAL_ERFC,      // 1 - erf(1 + x) = exp2(P(x)), until erf rounds to 1.
  POLYNOMIAL_COUNT
} PolynomialName;

typedef struct Polynomial {
  int count;
  double coefficients[24];
} Polynomial;

// For f32 and f64.
extern const Polynomial polynomials[POLYNOMIAL_COUNT][2];

static inline bool is_f64(Expr x) { return x->type.bits == 64; }
// Whether multiply_add rounds once.
static inline bool fuses(const Builder *b) { return machine(b)->has_fma && !b->strict; }
static inline bool may_use_native(const Builder *b, Expr x) {
  return on_gpu(b) && !b->strict && !is_f64(x);
}
// CUDA's native operations are within 2 ULP, which Vulkan does not promise.
static inline bool has_fine_native(const Builder *b, Expr x) {
  return may_use_native(b, x) && machine(b)->has_fine_approximations;
}
static inline Expr native(Builder *b, Op op, Expr x) { return build(b, op, &x, 1, true); }

// math.c

// x y + z.
Expr multiply_add(Builder *b, Expr x, Expr y, Expr z);
// x y + z, where the two nearly cancel, without the error of rounding x y.
Expr residual(Builder *b, Expr x, Expr y, Expr z);
Expr polynomial(Builder *b, PolynomialName name, Expr x);
// x + x z P(z).
Expr odd_series(Builder *b, PolynomialName name, Expr x, Expr z);
// x / y, about as well rounded on Vulkan as elsewhere, and x / y to 2 ULP.
Expr quotient(Builder *b, Expr x, Expr y);
Expr rough_quotient(Builder *b, Expr x, Expr y);
// These keep a NaN.
Expr no_more_than(Builder *b, Expr x, double limit);
Expr within(Builder *b, Expr x, double limit);
// Adding this rounds a float to a whole number n, and leaves n + `offset` in the low bits.
Expr rounder(Builder *b, Expr like, int offset);

// A constant with more precision than an f64, as high + low. The functions split it for a type.
typedef struct Constant {
  double high, low;
} Constant;
Expr high_part(Builder *b, Expr like, Constant c);
Expr low_part(Builder *b, Expr like, Constant c);

// exponential.c
Expr math_exp(Builder *b, Expr x);
Expr math_exp2(Builder *b, Expr x);
Expr math_log(Builder *b, Op op, Expr x);
Expr math_pow(Builder *b, Expr x, Expr y);
Expr math_sinh(Builder *b, Expr x);
Expr math_cosh(Builder *b, Expr x);
Expr math_tanh(Builder *b, Expr x);
Expr math_erf(Builder *b, Expr x);
Expr math_fast_exp(Builder *b, Expr x);
Expr math_fast_log(Builder *b, Expr x);
Expr math_fast_pow(Builder *b, Expr x, Expr y);
Expr math_fast_tanh(Builder *b, Expr x);

// large_angles.c

// A reduced angle: what is left after subtracting a multiple of pi or pi / 2. It is held as a
// float, that float's rounding error, and a sign bit that is set if the multiple was odd.
typedef struct Angle {
  Expr rest, lost, parity;
} Angle;

// Beyond this size, subtracting a few pieces of pi is no longer accurate.
static inline double large_angle(Expr like) { return is_f64(like) ? 0x1p22 : 1e4; }
Expr is_large_angle(Builder *b, Expr size);
// Reduces such a `size` by multiples of 2 pi / 2^parts_log2. With `adds_quarter`, adds pi / 2
// first.
Angle reduce_large_angle(Builder *b, Expr size, int parts_log2, bool adds_quarter);

// trigonometry.c
Expr math_sine(Builder *b, Op op, Expr x, bool may_be_large); // Also cosine, and the fast forms.
Expr math_tan(Builder *b, Expr x, bool may_be_large);
Expr math_asin(Builder *b, Expr x);
Expr math_acos(Builder *b, Expr x);
Expr math_atan(Builder *b, Expr x);
Expr math_atan2(Builder *b, Expr y, Expr x);

#endif
