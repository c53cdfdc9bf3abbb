// Sine, cosine, tangent and their inverses.
//
// An angle is reduced by subtracting a multiple of pi one piece at a time. The leading pieces are
// short, so that their multiples are exact without a fused multiply-add. A large angle takes a
// branch to a longer reduction.
#include "lowering/expand/math.h"

#include <math.h>

static const Constant PI = {3.141592653589793, 1.2246467991473532e-16};
static const Constant HALF_PI = {1.5707963267948966, 6.123233995736766e-17};

// For f32 and f64. All but the last have 11 or 26 digits, so multiples up to 2^13 or 2^27 are
// exact.
enum { PIECES = 5 };
static const double PIECES_OF_PI[2][PIECES] = {
    {0x1.92p+1, 0x1.fb4p-11, 0x1.444p-23, 0x1.68cp-38, 0x1.1a62633145c07p-53},
    {0x1.921fb5p+1, 0x1.110b46p-25, 0x1.1a6263p-53, 0x1.8a2e03p-80, 0x1.c1cd129024e09p-106}};

// The piece `index`, negated. The last of `count` takes in all that follow.
static Expr minus_piece(Builder *b, Expr x, int index, int count) {
  double sum = 0;
  for (int i = index == count - 1 ? PIECES - 1 : index; i >= index; i--)
    sum += PIECES_OF_PI[is_f64(x)][i];
  return real(b, x, -sum);
}

// The lowest bit of a rounded number, as a sign.
static Expr parity(Builder *b, Expr rounded) {
  return shl(b, bits_of(b, rounded), rounded->type.bits - 1);
}

// With n whole, sin(x) is sin(x - n pi) and cos(x) is sin(x - (n - 1/2) pi), negated if n is odd.
Expr math_sine(Builder *b, Op op, Expr x, bool may_be_large) {
  bool fast = op == OP_FAST_SIN || op == OP_FAST_COS, cosine = op == OP_COS || op == OP_FAST_COS;
  Expr offset = rounder(b, x, 0), inverse = real(b, x, M_1_PI), half = real(b, x, 0.5);
  if (cosine) x = absolute(b, x);
  Expr rounded = cosine ? add(b, multiply_add(b, x, inverse, half), offset)
                        : multiply_add(b, x, inverse, offset);
  Expr n = sub(b, rounded, offset), rest = x;
  if (cosine) n = sub(b, n, half);
  int pieces = fast ? 2 : 3;
  for (int i = 0; i < pieces; i++) rest = multiply_add(b, n, minus_piece(b, x, i, pieces), rest);
  // The sine is odd, so the angle can take its sign.
  rest = flip_sign(b, rest, parity(b, rounded));
  if (may_be_large) {
    Expr size = cosine ? x : absolute(b, x);
    Angle large = reduce_large_angle(b, size, 1, cosine);
    Expr exact = flip_sign(b, add(b, large.rest, large.lost), large.parity);
    rest =
        choose_rarely(b, is_large_angle(b, size), cosine ? exact : with_sign_of(b, exact, x), rest);
  }

  Expr z = mul(b, rest, rest), p = polynomial(b, fast ? POLYNOMIAL_FAST_SIN : POLYNOMIAL_SIN, z);
  Expr value = mul(b, rest, multiply_add(b, p, z, real(b, x, 1)));
  // Rounding must not carry it past 1.
  return fast ? value : within(b, value, 1);
}

// By multiples of pi / 2. Near a pole every digit counts, so the rounding errors are kept.
static Angle reduce_small_angle(Builder *b, Expr size) {
  Expr offset = rounder(b, size, 0), rounded = multiply_add(b, size, real(b, size, M_2_PI), offset);
  Expr n = mul(b, sub(b, rounded, offset), real(b, size, 0.5));
  Angle a = {size, real(b, size, 0), parity(b, rounded)};
  for (int i = 0; i < PIECES; i++) {
    Expr piece = minus_piece(b, size, i, PIECES), next = multiply_add(b, n, piece, a.rest);
    if (i >= 2) a.lost = add(b, a.lost, multiply_add(b, n, piece, sub(b, a.rest, next)));
    a.rest = next;
  }
  return a;
}

static Expr tangent(Builder *b, Angle a) {
  Expr z = mul(b, a.rest, a.rest);
  Expr tail = multiply_add(b, mul(b, a.rest, z), polynomial(b, POLYNOMIAL_TAN, z),
                           multiply_add(b, a.lost, z, a.lost));
  Expr value = add(b, a.rest, tail), even = equal(b, a.parity, integer(b, a.parity, 0));
  return choose(b, even, value, quotient(b, real(b, value, -1), value));
}

Expr math_tan(Builder *b, Expr x, bool may_be_large) {
  Expr size = absolute(b, x), value = tangent(b, reduce_small_angle(b, size));
  if (may_be_large)
    value = choose_rarely(b, is_large_angle(b, size),
                          tangent(b, reduce_large_angle(b, size, 2, false)), value);
  return with_sign_of(b, value, x);
}

static Expr subtract_from(Builder *b, Constant c, Expr x) {
  return sub(b, high_part(b, x, c), sub(b, x, low_part(b, x, c)));
}

// asin(size) where that is `small`, and otherwise acos(size) / 2.
static Expr arc(Builder *b, Expr size, Expr small) {
  Expr half = real(b, size, 0.5), far = sub(b, half, mul(b, size, half));
  Expr z = choose(b, small, mul(b, size, size), far);
  return odd_series(b, POLYNOMIAL_ASIN, choose(b, small, size, square_root(b, far)), z);
}

Expr math_asin(Builder *b, Expr x) {
  Expr size = absolute(b, x), small = at_most(b, size, real(b, x, 0.5)), a = arc(b, size, small);
  return with_sign_of(b, choose(b, small, a, subtract_from(b, HALF_PI, add(b, a, a))), x);
}

Expr math_acos(Builder *b, Expr x) {
  Expr size = absolute(b, x), small = at_most(b, size, real(b, x, 0.5)), a = arc(b, size, small);
  Expr twice = add(b, a, a);
  Expr large = choose(b, less(b, x, real(b, x, 0)), subtract_from(b, PI, twice), twice);
  return choose(b, small, subtract_from(b, HALF_PI, with_sign_of(b, a, x)), large);
}

// The angle whose tangent is `ratio`, which is at most 1, or if `steep` its reciprocal.
static Expr angle_of(Builder *b, Expr ratio, Expr steep) {
  Expr angle = odd_series(b, POLYNOMIAL_ATAN, ratio, mul(b, ratio, ratio));
  return choose(b, steep, subtract_from(b, HALF_PI, angle), angle);
}

Expr math_atan(Builder *b, Expr x) {
  Expr size = absolute(b, x), one = real(b, x, 1), steep = less(b, one, size);
  return with_sign_of(b, angle_of(b, choose(b, steep, rough_quotient(b, one, size), size), steep),
                      x);
}

Expr math_atan2(Builder *b, Expr y, Expr x) {
  Expr rise = absolute(b, y), run = absolute(b, x), steep = less(b, run, rise);
  Expr zero = real(b, x, 0);
  Expr ratio = quotient(b, choose(b, steep, run, rise), choose(b, steep, rise, run));
  // Two zeros or two infinities have no quotient.
  Expr tie = choose(b, equal(b, run, zero), zero, real(b, x, 1));
  Expr angle = angle_of(b, choose(b, equal(b, rise, run), tie, ratio), steep);
  Expr x_bits = bits_of(b, x), leftward = less(b, x_bits, integer(b, x_bits, 0));
  return with_sign_of(b, choose(b, leftward, subtract_from(b, PI, angle), angle), y);
}
