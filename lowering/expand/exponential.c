// Exponentials, logarithms, and the functions made of them.
//
// An exponential splits its argument into a whole power of two, which goes straight into a float's
// exponent, and a small rest for a polynomial. A logarithm makes the same split in reverse.
#include "lowering/expand/math.h"

#include "lowering/expand/expansions.h"

#include <math.h>

static const Constant LN2 = {0.6931471805599453, 2.3190468138462996e-17};
static const Constant LOG2_E = {1.4426950408889634, 2.0355273740931033e-17};
static const Constant TWO_LOG2_E = {2.8853900817779268, 4.0710547481862066e-17};
static const Constant TWO_THIRDS_LOG2_E = {0.9617966939259756, 5.0577616648125907e-17};

// A power of two far past where results are 0 or infinite, whose square root is still normal.
static double exponent_limit(Expr x) { return 2 * exponent_bias(x) - 10; }

static Expr one_plus(Builder *b, PolynomialName name, Expr x) {
  return multiply_add(b, polynomial(b, name, x), x, real(b, x, 1));
}

// 2^n, where the low bits of `rounded` hold n plus the exponent bias (see `rounder`).
static Expr power_in(Builder *b, Expr rounded) {
  return float_of(b, shl(b, bits_of(b, rounded), mantissa_bits(rounded)));
}

// x 2^n, where the low bits of `rounded` hold n plus twice the bias. It multiplies in two steps, so
// that the result can be subnormal or infinite.
static Expr scale(Builder *b, Expr x, Expr rounded) {
  Expr both = bits_of(b, rounded), half = shr(b, as_unsigned(b, both), 1);
  Expr first = power_in(b, float_of(b, half));
  return mul(b, mul(b, x, first), power_in(b, float_of(b, sub(b, as_unsigned(b, both), half))));
}

// Strict code must give the same NaN on every machine.
static bool has_scale(const Builder *b, Expr x) {
  return machine(b)->has_scale && !b->strict && !is_f64(x) &&
         x->type.lanes == device_lanes(b->device, TYPE_F32);
}

static Expr small_exp2(Builder *b, Expr x) {
  return has_fine_native(b, x) ? native(b, OP_NATIVE_EXP2, x) : one_plus(b, POLYNOMIAL_EXP2, x);
}

// exp(x) 2^shift, for an x within the limit.
static Expr shifted_exp(Builder *b, PolynomialName name, Expr x, int shift) {
  Expr offset = rounder(b, x, 2 * exponent_bias(x) + shift);
  Expr rounded = multiply_add(b, x, high_part(b, x, LOG2_E), offset), n = sub(b, rounded, offset);
  // Short enough that its product with n is exact.
  double high = is_f64(x) ? 0x1.62e42fefap-1 : 0x1.62e4p-1;
  Expr rest = multiply_add(b, n, real(b, x, -high), x);
  rest = multiply_add(b, n, real(b, x, high - LN2.high - LN2.low), rest);
  if (has_scale(b, x))
    return build(b, OP_SCALE,
                 (Expr[]){one_plus(b, name, rest), shift ? add(b, n, real(b, x, shift)) : n}, 2,
                 true);
  return scale(b, one_plus(b, name, rest), rounded);
}

// The hardware takes what is left after n, however large, and so handles the ends.
static Expr native_exp(Builder *b, Expr x) {
  Expr log2_e = high_part(b, x, LOG2_E), offset = rounder(b, x, exponent_bias(x));
  Expr rounded = add(b, clamp(b, mul(b, x, log2_e), real(b, x, -126), real(b, x, 127)), offset);
  Expr rest = fused(b, x, low_part(b, x, LOG2_E), fused(b, x, log2_e, sub(b, offset, rounded)));
  return mul(b, native(b, OP_NATIVE_EXP2, rest), power_in(b, rounded));
}

Expr math_exp(Builder *b, Expr x) {
  if (has_fine_native(b, x)) return native_exp(b, x);
  return shifted_exp(b, POLYNOMIAL_EXP, within(b, x, exponent_limit(x) * LN2.high), 0);
}

Expr math_exp2(Builder *b, Expr x) {
  if (has_fine_native(b, x)) return native(b, OP_NATIVE_EXP2, x);
  x = within(b, x, exponent_limit(x));
  Expr offset = rounder(b, x, 2 * exponent_bias(x)), rounded = add(b, x, offset);
  Expr n = sub(b, rounded, offset), small = small_exp2(b, sub(b, x, n));
  if (has_scale(b, x)) return build(b, OP_SCALE, (Expr[]){small, n}, 2, true);
  return scale(b, small, rounded);
}

// A positive number as 2^exponent (1 + fraction), with 1 + fraction within a factor sqrt(2) of 1.
typedef struct Split {
  Expr exponent, mantissa, fraction;
} Split;

static Split split_normal(Builder *b, Expr x) {
  Expr bits = bits_of(b, x), above = sub(b, bits, bits_of(b, real(b, x, M_SQRT1_2)));
  Expr whole = mask(b, above, -((int64_t)1 << mantissa_bits(x)));
  Expr mantissa = float_of(b, sub(b, bits, whole));
  // An f64's exponent is in its upper half, where shifts and conversions are cheap.
  Expr top = is_f64(x) ? cast(b, TYPE_I32, shr(b, as_unsigned(b, above), 32)) : above;
  Expr exponent = cast(b, x->type, shr(b, top, mantissa_bits(x) % 32));
  return (Split){exponent, mantissa, sub(b, mantissa, real(b, x, 1))};
}

static Split split(Builder *b, Expr x) {
  Expr small = less(b, x, real(b, x, ldexp(1, 1 - exponent_bias(x))));
  Split s = split_normal(b, choose(b, small, mul(b, x, real(b, x, ldexp(1, mantissa_bits(x)))), x));
  s.exponent = sub(b, s.exponent, choose(b, small, real(b, x, mantissa_bits(x)), real(b, x, 0)));
  return s;
}

static Expr small_log(Builder *b, Expr f) {
  return multiply_add(b, mul(b, f, f), polynomial(b, POLYNOMIAL_LOG, f), f);
}

// `logarithm`, made right for an x that is 0, infinite or NaN.
static Expr at_the_ends(Builder *b, Expr x, Expr logarithm) {
  Expr inside = choose(b, less(b, x, real(b, x, INFINITY)), logarithm, x);
  return choose(b, equal(b, x, real(b, x, 0)), real(b, x, -INFINITY), inside);
}

Expr math_log(Builder *b, Op op, Expr x) {
  Split s = split(b, x);
  Expr small = small_log(b, s.fraction);
  Expr sum = op == OP_LOG ? multiply_add(b, s.exponent, high_part(b, x, LN2), small)
                          : multiply_add(b, small, high_part(b, x, LOG2_E), s.exponent);
  return choose(b, less(b, x, real(b, x, 0)), real(b, x, NAN), at_the_ends(b, x, sum));
}

// A logarithm as high + low, and that sum rounded.
typedef struct Logarithm {
  Expr high, low, rounded;
} Logarithm;

// pow multiplies the error of its logarithm by up to the largest exponent, so this has 7 more bits
// than an f32 and 10 more than an f64. It sums the series of atanh in s = f / (2 + f).
static Logarithm fine_log2(Builder *b, Expr x) {
  Split parts = split(b, x);
  Expr f = parts.fraction, one = real(b, x, 1), k = high_part(b, x, TWO_LOG2_E);
  Expr inverse = rough_quotient(b, one, add(b, parts.mantissa, one));
  Expr s = mul(b, f, inverse), z = mul(b, s, s), cube = mul(b, s, z);
  Expr left = residual(b, negate(b, s), f, multiply_add(b, s, real(b, x, -2), f));
  Expr s_low = mul(b, left, inverse);
  Expr low =
      multiply_add(b, s_low, multiply_add(b, z, k, k), mul(b, s, low_part(b, x, TWO_LOG2_E)));

  Expr tail;
  if (is_f64(x)) {
    Expr third = high_part(b, x, TWO_THIRDS_LOG2_E), second = mul(b, third, cube);
    Expr cube_low =
        multiply_add(b, s, residual(b, s, s, negate(b, z)), residual(b, s, z, negate(b, cube)));
    Expr rest = multiply_add(b, z, polynomial(b, POLYNOMIAL_FINE_POW, z),
                             low_part(b, x, TWO_THIRDS_LOG2_E));
    rest = mul(b, cube, rest);
    tail = add(b, second, rest);
    low = add(
        b, low,
        add(b, residual(b, third, cube, negate(b, second)), add(b, sub(b, second, tail), rest)));
    low = multiply_add(b, third, cube_low, low);
  } else {
    tail = mul(b, cube, polynomial(b, POLYNOMIAL_POW, z));
  }
  Expr head = mul(b, k, s), high = add(b, parts.exponent, add(b, head, tail));
  Expr lost = add(b, add(b, sub(b, parts.exponent, high), head), tail);
  return (Logarithm){high, add(b, lost, add(b, residual(b, k, s, negate(b, head)), low)), high};
}

// Enough for a small power.
static Logarithm plain_log2(Builder *b, Expr x) {
  Split s = split(b, x);
  Expr low = has_fine_native(b, x) ? native(b, OP_NATIVE_LOG2, s.mantissa)
                                   : mul(b, small_log(b, s.fraction), high_part(b, x, LOG2_E));
  return (Logarithm){s.exponent, low, add(b, s.exponent, low)};
}

// For an x that is not negative.
static Expr positive_power(Builder *b, Expr x, Expr y) {
  bool small = !b->strict && expr_is_const(y) && fabs(y->real) <= 3;
  Logarithm l = small ? plain_log2(b, x) : fine_log2(b, x);
  Expr product = mul(b, y, at_the_ends(b, x, l.rounded)),
       bounded = within(b, product, exponent_limit(x));
  Expr offset = rounder(b, x, 2 * exponent_bias(x)), rounded = add(b, bounded, offset);
  Expr rest = multiply_add(b, y, l.low, residual(b, y, l.high, sub(b, offset, rounded)));
  // Past the limit the scale alone decides the result.
  Expr beyond = less(b, real(b, x, exponent_limit(x)), absolute(b, product));
  return scale(b, small_exp2(b, choose(b, beyond, real(b, x, 0), rest)), rounded);
}

static Expr whole_power(Builder *b, Expr x, int n) {
  if (n < 0) return whole_power(b, divide(b, real(b, x, 1), x), -n);
  if (n <= 1) return n ? x : real(b, x, 1);
  Expr root = whole_power(b, x, n / 2), square = mul(b, root, root);
  return n % 2 ? mul(b, square, x) : square;
}

Expr math_pow(Builder *b, Expr x, Expr y) {
  Expr size = absolute(b, x), zero = real(b, x, 0), one = real(b, x, 1);
  Expr minus_infinity = real(b, x, -INFINITY);
  if (!b->strict && expr_is_const(y)) {
    if (y->real >= -2 && y->real <= 8 && y->real == floor(y->real))
      return whole_power(b, x, (int)y->real);
    if (y->real == 0.5)
      return choose(b, equal(b, x, minus_infinity), size, absolute(b, square_root(b, x)));
  }
  Expr result = positive_power(b, size, y);
  if (!expr_is_const(y) || !isfinite(y->real) || y->real == 0)
    result = choose(b, bit_or(b, equal(b, y, zero), equal(b, size, one)), one, result);

  Expr half = mul(b, y, real(b, y, 0.5));
  Expr whole = equal(b, expand_rounding(b, OP_ROUND, y), y);
  Expr odd = bit_and(b, whole, unequal(b, expand_rounding(b, OP_ROUND, half), half));
  result = choose(b, odd, with_sign_of(b, result, x), result);
  Expr negative = bit_and(b, less(b, x, zero), less(b, minus_infinity, x));
  return choose(b, whole, result, choose(b, negative, real(b, x, NAN), result));
}

// (exp(size) + sign exp(-size)) / 2.
static Expr exp_pair(Builder *b, Expr size, double sign) {
  size = no_more_than(b, size, exponent_limit(size) * LN2.high);
  Expr half = shifted_exp(b, POLYNOMIAL_FINE_EXP, size, -1);
  return add(b, half, quotient(b, real(b, size, sign / 4), half));
}

Expr math_sinh(Builder *b, Expr x) {
  Expr size = absolute(b, x), small = odd_series(b, POLYNOMIAL_SINH, size, mul(b, x, x));
  return with_sign_of(b, choose(b, less(b, size, real(b, x, 1)), small, exp_pair(b, size, -1)), x);
}

Expr math_cosh(Builder *b, Expr x) { return exp_pair(b, absolute(b, x), 1); }

// tanh(x), from exp(2 x).
static Expr tanh_from(Builder *b, Expr grown) {
  Expr one = real(b, grown, 1);
  return sub(b, one, rough_quotient(b, real(b, grown, 2), add(b, grown, one)));
}

// exp2(x y), for a product whose power of two is normal, 0 or infinite.
static Expr bounded_exp2(Builder *b, PolynomialName name, Expr x, Expr y) {
  Expr offset = rounder(b, x, exponent_bias(x)), rounded = multiply_add(b, x, y, offset);
  Expr rest = multiply_add(b, x, y, sub(b, offset, rounded));
  return mul(b, one_plus(b, name, rest), power_in(b, rounded));
}

// The same, where an error in the product, or one of 2 ULP in the result, matters little.
static Expr rough_exp2(Builder *b, Expr x, Expr y) {
  if (has_fine_native(b, x)) return native(b, OP_NATIVE_EXP2, mul(b, x, y));
  return bounded_exp2(b, POLYNOMIAL_EXP2, x, y);
}

Expr math_tanh(Builder *b, Expr x) {
  Expr size = absolute(b, x), small = odd_series(b, POLYNOMIAL_TANH, size, mul(b, x, x));
  Expr large = tanh_from(b, rough_exp2(b, no_more_than(b, size, 20), high_part(b, x, TWO_LOG2_E)));
  return with_sign_of(b, choose(b, less(b, size, real(b, x, 0.625)), small, large), x);
}

Expr math_erf(Builder *b, Expr x) {
  Expr size = absolute(b, x), one = real(b, x, 1);
  Expr excess = polynomial(b, POLYNOMIAL_ERF, mul(b, x, x));
  // Vulkan might flush the product with the excess alone.
  Expr small = machine(b)->may_flush_subnormals ? mul(b, size, add(b, excess, one))
                                                : multiply_add(b, size, excess, size);
  Expr past = sub(b, no_more_than(b, size, is_f64(x) ? 6 : 4), one);
  Expr large = sub(b, one, rough_exp2(b, polynomial(b, POLYNOMIAL_ERFC, past), one));
  return with_sign_of(b, choose(b, less(b, size, one), small, large), x);
}

// x rate. If `x` has a factor that is the same for all threads, the rate joins that.
static Expr at_rate(Builder *b, Expr x, double rate) {
  for (int i = 0; i < 2 && x->op == OP_MUL && !x->strict; i++) {
    Expr factor = x->args[i];
    if (!factor->count && !factor->level)
      return mul(b, x->args[!i], mul(b, factor, real(b, x, rate)));
  }
  return mul(b, x, real(b, x, rate));
}

// exp2(x rate), for a positive rate.
static Expr fast_exp2(Builder *b, Expr x, double rate) {
  if (may_use_native(b, x)) return native(b, OP_NATIVE_FAST_EXP2, at_rate(b, x, rate));
  x = clamp(b, x, real(b, x, -exponent_bias(x) / rate), real(b, x, (exponent_bias(x) + 1) / rate));
  return bounded_exp2(b, POLYNOMIAL_FAST_EXP2, x, real(b, x, rate));
}

Expr math_fast_exp(Builder *b, Expr x) { return fast_exp2(b, x, LOG2_E.high); }

Expr math_fast_log(Builder *b, Expr x) {
  if (may_use_native(b, x)) return mul(b, native(b, OP_NATIVE_LOG2, x), high_part(b, x, LN2));
  Split s = split_normal(b, x);
  Expr whole = mul(b, s.exponent, high_part(b, x, LN2));
  return multiply_add(b, polynomial(b, POLYNOMIAL_FAST_LOG, s.fraction), s.fraction, whole);
}

Expr math_fast_pow(Builder *b, Expr x, Expr y) {
  Split s = split_normal(b, x);
  Expr l = may_use_native(b, x) ? native(b, OP_NATIVE_LOG2, x)
                                : multiply_add(b, polynomial(b, POLYNOMIAL_FAST_LOG2, s.fraction),
                                               s.fraction, s.exponent);
  // Finite, so that 0 to the power 0 is 1.
  l = choose(b, less(b, real(b, x, 0), x), l, real(b, x, -1e30));
  return fast_exp2(b, mul(b, y, l), 1);
}

Expr math_fast_tanh(Builder *b, Expr x) { return tanh_from(b, fast_exp2(b, x, TWO_LOG2_E.high)); }
