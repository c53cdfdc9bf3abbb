// Float operations that some machines lack: rounding to whole numbers, a fused multiply-add, and
// the tests. Also division through a reciprocal.
#include "lowering/expand/expansions.h"

#include <math.h>

Expr expand_rounding(Builder *b, Op op, Expr x) {
  if (machine(b)->has_rounding) return build(b, op, &x, 1, b->strict);
  // From `whole` up, floats have no fraction, so adding it rounds.
  Expr size = absolute(b, x), zero = real(b, x, 0), one = real(b, x, 1);
  Expr whole = real(b, x, ldexp(1, mantissa_bits(x)));
  Expr offset = choose(b, less(b, size, whole), whole, zero);
  Expr near = sub(b, add(b, size, offset), offset);
  if (op == OP_TRUNC) near = sub(b, near, choose(b, less(b, size, near), one, zero));
  near = with_sign_of(b, near, x);
  if (op == OP_FLOOR) return sub(b, near, choose(b, less(b, x, near), one, zero));
  if (op != OP_CEIL) return near;
  return with_sign_of(b, absolute(b, add(b, near, choose(b, less(b, near, x), one, zero))), x);
}

Expr expand_float_test(Builder *b, Op op, Expr x) {
  if (op == OP_IS_NAN) return is_nan(b, x);
  Expr size = absolute(b, x), infinity = real(b, x, INFINITY);
  if (classifies_by_bits(b, x)) {
    size = mask(b, bits_of(b, x), INT32_MAX);
    infinity = bits_of(b, infinity);
  }
  return op == OP_IS_INF ? equal(b, size, infinity) : less(b, size, infinity);
}

// A rounded result and what the rounding lost.
typedef struct Pair {
  Expr value, error;
} Pair;

static Pair exact_sum(Builder *b, Expr x, Expr y) {
  Expr sum = add(b, x, y), y_part = sub(b, sum, x), x_part = sub(b, sum, y_part);
  Expr x_error = sub(b, x, x_part);
  return (Pair){sum, add(b, x_error, sub(b, y, y_part))};
}

static Pair halves(Builder *b, Expr x) {
  Expr scaled = mul(b, x, real(b, x, ldexp(1, mantissa_bits(x) / 2 + 1) + 1));
  Expr high = sub(b, scaled, sub(b, scaled, x));
  return (Pair){high, sub(b, x, high)};
}

static Pair exact_product(Builder *b, Expr x, Expr y) {
  Pair p = halves(b, x), q = halves(b, y);
  Expr product = mul(b, x, y), error = sub(b, mul(b, p.value, q.value), product);
  error = add(b, error, mul(b, p.value, q.error));
  error = add(b, error, mul(b, p.error, q.value));
  return (Pair){product, add(b, error, mul(b, p.error, q.error))};
}

// x + y, with the last bit set if that is inexact, so that a later rounding sees no false tie.
static Expr odd_sum(Builder *b, Expr x, Expr y) {
  Pair sum = exact_sum(b, x, y);
  Expr bits = bits_of(b, sum.value);
  Expr overshot = shr(b, bit_xor(b, bits, bits_of(b, sum.error)), x->type.bits - 1);
  Expr odd = float_of(b, bit_or(b, add(b, bits, overshot), integer(b, bits, 1)));
  return choose(b, less(b, real(b, x, 0), absolute(b, sum.error)), odd, sum.value);
}

// Two numbers whose rounded sum is that of x and both parts of y (Boldo and Melquiond).
static Pair sum_of_three(Builder *b, Expr x, Pair y) {
  Pair head = exact_sum(b, x, y.value);
  return exact_sum(b, head.value, odd_sum(b, head.error, y.error));
}

// 2 to the `exponent`, once that is clamped to lo..hi.
static Expr power_of_two(Builder *b, Expr *exponent, int lo, int hi) {
  Expr e = *exponent = clamp(b, *exponent, integer(b, *exponent, lo), integer(b, *exponent, hi));
  return float_of(b, shl(b, add(b, e, integer(b, e, exponent_bias(e))), mantissa_bits(e)));
}

// A finite x other than 0 as a number of size 1..2 and an exponent.
static Expr normalize(Builder *b, Expr x, Expr *exponent) {
  int mantissa = mantissa_bits(x), bias = exponent_bias(x);
  Expr small = less(b, absolute(b, x), real(b, x, ldexp(1, 1 - bias)));
  Expr bits = bits_of(b, choose(b, small, mul(b, x, real(b, x, ldexp(1, mantissa))), x));
  Expr e = sub(b, mask(b, shr(b, bits, mantissa), 2 * bias + 1), integer(b, bits, bias));
  *exponent = sub(b, e, choose(b, small, integer(b, e, mantissa), integer(b, e, 0)));
  return float_of(b, sub(b, bits, shl(b, e, mantissa)));
}

// Works on operands scaled to be near 1, where sums and products have exact errors.
static Expr fma_by_parts(Builder *b, Expr x, Expr y, Expr z) {
  int mantissa = mantissa_bits(x), bias = exponent_bias(x);
  Expr ex, ey, ez;
  Expr mx = normalize(b, x, &ex), my = normalize(b, y, &ey), mz = normalize(b, z, &ez);
  Expr scale = add(b, ex, ey), gap = sub(b, ez, scale);
  // Far above the product, z is the result. Far below it, only its sign matters.
  Expr z_wins = less(b, integer(b, gap, mantissa + 6), gap);
  Expr addend = mul(b, mz, power_of_two(b, &gap, -2 * mantissa - 6, mantissa + 6));
  Pair sum = sum_of_three(b, addend, exact_product(b, mx, my));

  // A subnormal result has the same last place as the lowest normal number, so adding that number
  // and subtracting it again rounds the result correctly.
  Expr lowest_exponent = sub(b, integer(b, scale, 1 - bias), scale);
  Expr lowest = power_of_two(b, &lowest_exponent, 1 - bias, 3 * mantissa);
  Expr beside = with_sign_of(b, lowest, sum.value);
  Expr coarse = absolute(b, sub(b, sum_of_three(b, beside, sum).value, beside));
  Expr result = choose(b, less(b, absolute(b, sum.value), lowest),
                       with_sign_of(b, coarse, sum.value), sum.value);
  for (int step = 0; step < 3; step++) {
    Expr part = scale;
    result = mul(b, result, power_of_two(b, &part, 1 - bias, bias));
    scale = sub(b, scale, part);
  }

  Expr zero = real(b, x, 0), product = mul(b, x, y);
  result = choose(b, z_wins, z, result);
  result = choose(b, equal(b, z, zero), product, result);
  result = choose(b, expand_float_test(b, OP_IS_FINITE, z), result, z);
  Expr x_counts = bit_and(b, unequal(b, x, zero), expand_float_test(b, OP_IS_FINITE, x));
  Expr y_counts = bit_and(b, unequal(b, y, zero), expand_float_test(b, OP_IS_FINITE, y));
  return choose(b, bit_and(b, x_counts, y_counts), result, add(b, product, z));
}

Expr expand_fma(Builder *b, Expr x, Expr y, Expr z) {
  if (machine(b)->has_fma || (!b->strict && on_gpu(b)))
    return build(b, OP_FMA, (Expr[]){x, y, z}, 3, b->strict);
  if (!b->strict)
    return build(b, OP_ADD, (Expr[]){build(b, OP_MUL, (Expr[]){x, y}, 2, false), z}, 2, false);
  // A Vulkan device need not have f64.
  if (x->type.bits == 64 || on_gpu(b)) return fma_by_parts(b, x, y, z);
  Expr product = mul(b, cast(b, TYPE_F64, x), cast(b, TYPE_F64, y));
  return cast(b, TYPE_F32, odd_sum(b, product, cast(b, TYPE_F64, z)));
}

// Kahan's sum.
Expr expand_pair_sum(Builder *b, Expr pair, Expr term) {
  Expr sum = float_of(b, cast(b, TYPE_U32, pair));
  Expr lost = float_of(b, cast(b, TYPE_U32, shr(b, pair, 32)));
  Expr added = add(b, float_of(b, cast(b, TYPE_U32, term)), lost), next = add(b, sum, added);
  lost = choose(b, expand_float_test(b, OP_IS_FINITE, next), sub(b, added, sub(b, next, sum)),
                real(b, sum, 0));
  return bit_or(b, cast(b, TYPE_U64, reinterpret(b, TYPE_U32, next)),
                shl(b, cast(b, TYPE_U64, reinterpret(b, TYPE_U32, lost)), 32));
}

static Expr by_constant(Builder *b, Expr x, Expr divisor, bool rounded) {
  Type type = type_scalar(x->type);
  double d = divisor->real, inverse = type_round(type, 1 / d);
  if (!isfinite(inverse) || fabs(inverse) < ldexp(1, mantissa_bits(x) + 2 - exponent_bias(x)))
    return NULL;
  double error = fma(-inverse, d, 1);
  if (error == 0 || (!b->strict && !rounded && type_round(type, inverse * d) == 1))
    return build(b, OP_MUL, (Expr[]){x, real(b, x, inverse)}, 2, b->strict);
  if (b->strict || !machine(b)->has_fma) return NULL;
  // With the reciprocal as high + low parts, x * high + x * low is right whenever the quotient is
  // exact. The parts are given the same sign, so that an infinite x does not give inf - inf.
  if (error < 0) inverse = type.bits == 32 ? nextafterf((float)inverse, 0) : nextafter(inverse, 0);
  Expr rest = real(b, x, fma(-inverse, d, 1) / d);
  return rest->real == 0 ? NULL : fused(b, x, real(b, x, inverse), mul(b, x, rest));
}

// Outside 2^-EXTREME..2^EXTREME, a divisor is scaled by 2^SCALE before its reciprocal is taken.
static int extreme_exponent(Expr x) { return exponent_bias(x) - mantissa_bits(x) - 4; }
enum { SCALE = 64 };

static Expr scale_for(Builder *b, Expr divisor) {
  Expr size = absolute(b, divisor), one = real(b, size, 1);
  int extreme = extreme_exponent(size);
  return choose(b, less(b, size, real(b, size, ldexp(1, -extreme))), real(b, size, ldexp(1, SCALE)),
                choose(b, less(b, real(b, size, ldexp(1, extreme)), size),
                       real(b, size, ldexp(1, -SCALE)), one));
}

// An f32 times `scale`. A subnormal goes through its bits, as the product might flush it to zero.
static Expr scaled_without_flushing(Builder *b, Expr x, Expr scale) {
  Expr bits = mask(b, bits_of(b, x), INT32_MAX);
  Expr units = mul(b, cast(b, TYPE_F32, bits), real(b, x, ldexp(1, -149 + SCALE)));
  Expr lifted = with_sign_of(b, mul(b, units, mul(b, scale, real(b, x, ldexp(1, -SCALE)))), x);
  return choose(b, less(b, bits, integer(b, bits, 1 << 23)), lifted, mul(b, x, scale));
}

// A Vulkan driver may divide by a reciprocal of its own, and flush that or an operand to zero.
static Expr without_flushing(Builder *b, Expr x, Expr divisor, Expr plain) {
  if (!machine(b)->may_flush_subnormals || x->type.bits != 32) return plain;
  Expr twice = shl(b, as_unsigned(b, bits_of(b, divisor)), 1), scale = scale_for(b, divisor);
  int64_t extreme = extreme_exponent(x), lowest = (exponent_bias(x) - extreme) << 24;
  Expr is_extreme =
      less(b, integer(b, twice, 2 * extreme << 24), sub(b, twice, integer(b, twice, lowest)));
  Expr careful =
      divide(b, scaled_without_flushing(b, x, scale), scaled_without_flushing(b, divisor, scale));
  return choose_rarely(b, is_extreme, careful, plain);
}

// An estimate, corrected once, is exact whenever the quotient is. A GPU's own exact division
// branches, which holds up the loads after it, and shares nothing between equal divisors.
static Expr corrected_quotient(Builder *b, Expr x, Expr divisor) {
  Expr scale = scale_for(b, divisor);
  x = mul(b, x, scale);
  divisor = mul(b, divisor, scale);
  Expr inverse = build(b, OP_DIV, (Expr[]){real(b, x, 1), divisor}, 2, false);
  Expr estimate = mul(b, x, inverse), excess = fused(b, divisor, estimate, negate(b, x));
  // The excess is NaN if an operand is infinite, or the divisor is 0.
  Expr is_finite = less(b, absolute(b, excess), real(b, x, INFINITY));
  return choose(b, is_finite, fused(b, negate(b, excess), inverse, estimate), estimate);
}

Expr expand_float_division(Builder *b, Expr x, Expr divisor, bool rounded) {
  Expr product = expr_is_const(divisor) ? by_constant(b, x, divisor, rounded) : NULL;
  if (product) return product;
  if (rounded && !b->strict && machine(b)->has_fine_approximations && x->type.bits == 32)
    return corrected_quotient(b, x, divisor);
  bool is_exact = b->strict || rounded || expr_is_const(divisor);
  if (is_exact || divisor->type.lanes >= x->type.lanes)
    return without_flushing(b, x, divisor, build(b, OP_DIV, (Expr[]){x, divisor}, 2, is_exact));
  // The reciprocal of a tiny divisor would overflow, and that of a huge one lose digits.
  Expr scale = scale_for(b, divisor);
  x = mul(b, x, scale);
  divisor = mul(b, divisor, scale);
  return build(b, OP_MUL, (Expr[]){x, divide(b, real(b, x, 1), divisor)}, 2, false);
}
