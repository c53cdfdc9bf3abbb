// Picks the expansion of a math function, and holds the arithmetic that they share.
#include "lowering/expand/math.h"

#include "lowering/expand/expansions.h"

#include <math.h>

Expr multiply_add(Builder *b, Expr x, Expr y, Expr z) {
  if (!b->strict && (machine(b)->has_fma || on_gpu(b))) return fused(b, x, y, z);
  return add(b, mul(b, x, y), z);
}

// The upper half of x's digits, so that the product of two such is exact.
static Expr upper_half(Builder *b, Expr x) {
  return float_of(b, mask(b, bits_of(b, x), -((int64_t)1 << (mantissa_bits(x) / 2 + 1))));
}

Expr residual(Builder *b, Expr x, Expr y, Expr z) {
  if (fuses(b)) return fused(b, x, y, z);
  Expr x_high = upper_half(b, x), y_high = upper_half(b, y);
  Expr sum = multiply_add(b, x_high, y_high, z);
  sum = multiply_add(b, x_high, sub(b, y, y_high), sum);
  return multiply_add(b, sub(b, x, x_high), y, sum);
}

Expr polynomial(Builder *b, PolynomialName name, Expr x) {
  const Polynomial *p = &polynomials[name][is_f64(x)];
  Expr sum = real(b, x, p->coefficients[p->count - 1]);
  for (int i = p->count - 2; i >= 0; i--)
    sum = multiply_add(b, sum, x, real(b, x, p->coefficients[i]));
  return sum;
}

Expr odd_series(Builder *b, PolynomialName name, Expr x, Expr z) {
  return multiply_add(b, mul(b, z, polynomial(b, name, z)), x, x);
}

Expr rough_quotient(Builder *b, Expr x, Expr y) {
  return build(b, OP_DIV, (Expr[]){x, y}, 2, b->strict || !on_gpu(b));
}

Expr quotient(Builder *b, Expr x, Expr y) {
  if (!machine(b)->may_flush_subnormals) return divide(b, x, y);
  // A driver may flush the reciprocal of a huge y to zero.
  Expr huge = less(b, real(b, x, ldexp(1, exponent_bias(x) - 2)), absolute(b, y));
  Expr scale = choose(b, huge, real(b, x, 0.125), real(b, x, 1));
  x = mul(b, x, scale);
  y = mul(b, y, scale);
  Expr q = divide(b, x, y);
  Expr better = add(b, q, divide(b, residual(b, negate(b, q), y, x), y));
  // The residual of a tiny x would underflow.
  Expr large =
      less(b, real(b, x, ldexp(1, 2 * mantissa_bits(x) - exponent_bias(x))), absolute(b, x));
  return choose(b, bit_and(b, large, expand_float_test(b, OP_IS_FINITE, better)), better, q);
}

Expr no_more_than(Builder *b, Expr x, double limit) {
  Expr top = real(b, x, limit);
  return choose(b, less(b, top, x), top, x);
}

Expr within(Builder *b, Expr x, double limit) {
  Expr bottom = real(b, x, -limit);
  return no_more_than(b, choose(b, less(b, x, bottom), bottom, x), limit);
}

Expr rounder(Builder *b, Expr like, int offset) {
  return real(b, like, ldexp(1.5, mantissa_bits(like)) + offset);
}

Expr high_part(Builder *b, Expr like, Constant c) { return real(b, like, c.high); }

Expr low_part(Builder *b, Expr like, Constant c) {
  return real(b, like, c.high - high_part(b, like, c)->real + c.low);
}

static Expr evaluate(Builder *b, Op op, Expr x, Expr y, Span span) {
  bool may_be_large = fmax(-span.lo, span.hi) > large_angle(x);
  switch (op) {
  case OP_SQRT: return build(b, op, &x, 1, b->strict);
  case OP_RSQRT:
    if (may_use_native(b, x)) return native(b, OP_NATIVE_RSQRT, x);
    return divide(b, real(b, x, 1), square_root(b, x));
  case OP_EXP: return math_exp(b, x);
  case OP_EXP2: return math_exp2(b, x);
  case OP_LOG:
  case OP_LOG2: return math_log(b, op, x);
  case OP_POW: return math_pow(b, x, y);
  case OP_SIN:
  case OP_COS: return math_sine(b, op, x, may_be_large);
  case OP_FAST_SIN:
  case OP_FAST_COS: return math_sine(b, op, x, false);
  case OP_TAN: return math_tan(b, x, may_be_large);
  case OP_ASIN: return math_asin(b, x);
  case OP_ACOS: return math_acos(b, x);
  case OP_ATAN: return math_atan(b, x);
  case OP_ATAN2: return math_atan2(b, x, y);
  case OP_SINH: return math_sinh(b, x);
  case OP_COSH: return math_cosh(b, x);
  case OP_TANH: return math_tanh(b, x);
  case OP_ERF: return math_erf(b, x);
  case OP_FAST_EXP: return math_fast_exp(b, x);
  case OP_FAST_LOG: return math_fast_log(b, x);
  case OP_FAST_POW: return math_fast_pow(b, x, y);
  case OP_FAST_TANH: return math_fast_tanh(b, x);
  default: ir_bug(b->ir, "`%s` is left when operations are expanded", op_info(op)->spelling);
  }
}

Expr expand_math(Builder *b, Op op, Expr x, Expr y, Span span) {
  Expr result = evaluate(b, op, x, y, span);
  // Machines differ in which NaN an operation gives.
  return b->strict ? choose(b, is_nan(b, result), real(b, result, NAN), result) : result;
}
