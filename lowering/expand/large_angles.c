// Reduces an angle of any size, by Payne and Hanek's method.
//
// A float is m 2^e with m whole, and only the fraction of m 2^e / (2 pi) matters. So of the digits
// of 1 / (2 pi), those that e moves before the point are skipped, and a window of the next ones is
// multiplied by m in integers. The window is picked by choices, so that no table is read.
#include "lowering/expand/math.h"

#include <math.h>

// 1 / (2 pi), from the word before the point. Words are most significant first, here and below.
static const uint32_t DIGITS[] = {
    0x00000000, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410, 0x7f9458ea,
    0xf7aef158, 0x6dc91b8e, 0x909374b8, 0x01924bba, 0x82746487, 0x3f877ac7, 0x2c4a69cf, 0xba208d7d,
    0x4baed121, 0x3a671c09, 0xad17df90, 0x4e64758e, 0x60d4ce7d, 0x272117e2, 0xef7e4a0e, 0xc7fe25ff,
    0xf7816603, 0xfbcbc462, 0xd6829b47, 0xdb4d9fb3, 0xc9f2c26d, 0xd3d18fd9, 0xa797fa8b, 0x5d49eeb1,
    0xfaf97c5e, 0xcf41ce7d, 0xe294a4ba, 0x9afed7ec, 0x47e35742, 0x1580cc11};

static const Constant TWO_PI = {6.283185307179586, 2.4492935982947064e-16};

// A window's length in words. A float can be as near as 2^-32 of a revolution (f64: 2^-64) to a
// multiple of pi / 2, so that many leading digits may cancel. The window holds those, the digits of
// m, and the digits of the result.
enum { WINDOW_F32 = 3, WINDOW_F64 = 6 };

static Expr word(Builder *b, int64_t value) { return expr_int(b->ir, TYPE_U32, value); }
static Expr widened(Builder *b, Expr x) { return cast(b, TYPE_U64, x); }

// `count` words of DIGITS, from its bit `start`, which has `start_bits` bits.
static void pick_window(Builder *b, Expr start, int start_bits, Expr *window, int count) {
  Expr words[COUNT_OF(DIGITS)];
  for (int i = 0; i < COUNT_OF(DIGITS); i++) words[i] = word(b, DIGITS[i]);
  for (int step = 1 << (start_bits - 6); step; step /= 2) {
    Expr skips = unequal(b, mask(b, start, (int64_t)32 * step), word(b, 0));
    for (int i = 0; i < count + step; i++) words[i] = choose(b, skips, words[i + step], words[i]);
  }
  Expr left = mask(b, start, 31), right = bit_xor(b, left, word(b, 31));
  for (int i = 0; i < count; i++)
    window[i] =
        bit_or(b, shift_left(b, words[i], left), shift_right(b, shr(b, words[i + 1], 1), right));
}

// Adds `factor` times the lowest `count` words of `window` to the highest of `sum`.
static void add_product(Builder *b, Expr *sum, const Expr *window, int count, Expr factor) {
  Expr carry = NULL;
  for (int i = count - 1; i >= 0; i--) {
    Expr product = mul(b, widened(b, window[i]), widened(b, factor));
    if (sum[i]) product = add(b, product, widened(b, sum[i]));
    if (carry) product = add(b, product, carry);
    sum[i] = cast(b, TYPE_U32, product);
    carry = shr(b, product, 32);
  }
}

// The fraction of size / (2 pi).
static void revolutions_of(Builder *b, Expr size, Expr *revolutions, int count) {
  int mantissa = mantissa_bits(size);
  Expr bits = as_unsigned(b, bits_of(b, size));
  int64_t leading = (int64_t)1 << mantissa;
  Expr m = bit_or(b, mask(b, bits, leading - 1), integer(b, bits, leading));
  Expr start = sub(b, cast(b, TYPE_U32, shr(b, bits, mantissa)),
                   word(b, exponent_bias(size) + mantissa - 32));
  Expr window[WINDOW_F64] = {0};
  pick_window(b, start, is_f64(size) ? 10 : 8, window, count);
  add_product(b, revolutions, window, count, cast(b, TYPE_U32, m));
  if (is_f64(size))
    add_product(b, revolutions, window + 1, count - 1, cast(b, TYPE_U32, shr(b, m, 32)));
}

// The fraction in `words` as an angle. It is converted in pieces that a float holds exactly.
static Angle in_radians(Builder *b, Expr like, const Expr *words) {
  enum { PIECES = 4 };
  Type type = type_scalar(like->type);
  int width = type.bits / 2;
  Expr high = NULL, low = real(b, like, 0);
  for (int i = 0; i < PIECES; i++) {
    Expr digits = is_f64(like) ? words[i]
                  : i % 2      ? mask(b, words[i / 2], 0xffff)
                               : shr(b, words[i / 2], 16);
    Expr piece = mul(b, cast(b, type, digits), real(b, like, ldexp(1, -width * (i + 1))));
    Expr sum = high ? add(b, high, piece) : piece;
    if (high) low = add(b, low, sub(b, piece, sub(b, sum, high)));
    high = sum;
  }
  Expr whole = high_part(b, like, TWO_PI), product = mul(b, high, whole);
  Expr lost = residual(b, high, whole, negate(b, product));
  lost = multiply_add(b, high, low_part(b, like, TWO_PI), lost);
  return (Angle){product, multiply_add(b, low, whole, lost)};
}

Expr is_large_angle(Builder *b, Expr size) {
  return less(b, real(b, size, large_angle(size)), size);
}

Angle reduce_large_angle(Builder *b, Expr size, int parts_log2, bool adds_quarter) {
  Expr revolutions[WINDOW_F64] = {0};
  revolutions_of(b, size, revolutions, is_f64(size) ? WINDOW_F64 : WINDOW_F32);
  Expr top = adds_quarter ? add(b, revolutions[0], word(b, 1 << 30)) : revolutions[0];
  // The bit below the count of parts rounds it, and says that the rest is negative.
  Type signed_bits = TYPE(CODE_INT, size->type.bits);
  Expr negative = shr(b, cast(b, TYPE_I32, shl(b, top, parts_log2)), 31);
  Expr odd = bit_xor(b, shr(b, cast(b, TYPE_I32, shl(b, top, parts_log2 - 1)), 31), negative);
  revolutions[0] = top;
  for (int i = 0; i < (is_f64(size) ? 4 : 2); i++)
    revolutions[i] = bit_xor(b, revolutions[i], as_unsigned(b, negative));
  revolutions[0] = mask(b, revolutions[0], UINT32_MAX >> (parts_log2 + 1));

  Angle angle = in_radians(b, size, revolutions);
  Expr sign = shl(b, cast(b, signed_bits, negative), signed_bits.bits - 1);
  Expr is_finite = less(b, size, real(b, size, INFINITY));
  return (Angle){choose(b, is_finite, flip_sign(b, angle.rest, sign), real(b, size, NAN)),
                 flip_sign(b, angle.lost, sign),
                 shl(b, cast(b, signed_bits, odd), signed_bits.bits - 1)};
}
