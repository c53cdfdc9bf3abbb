// Casts from floats to integers, and to and from the 16-bit float types.
//
// A value reaches f16 or bf16 by way of f32. So that it is not rounded twice, that first step
// rounds to odd: an inexact result gets its last bit set, which keeps it off every tie.
#include "lowering/expand/expansions.h"

#include "lowering/expand/math.h"

#include <float.h>
#include <math.h>

static bool is_half(Type t) { return type_is_float(t) && t.bits == 16; }

static Expr f16_to_f32(Builder *b, Expr x) {
  if (machine(b)->has_f16_casts) return cast(b, TYPE_F32, x);
  Expr bits = cast(b, TYPE_I32, reinterpret(b, TYPE_U16, x)), size = mask(b, bits, 0x7fff);
  Expr finite = less(b, size, integer(b, size, 0x7c00));
  Expr rebias = choose(b, finite, integer(b, size, 112 << 23), integer(b, size, 224 << 23));
  Expr normal = float_of(b, add(b, shl(b, size, 13), rebias));
  Expr small = mul(b, cast(b, TYPE_F32, size), real(b, normal, 0x1p-24));
  Expr value = choose(b, less(b, size, integer(b, size, 0x400)), small, normal);
  return flip_sign(b, value, shl(b, bit_xor(b, bits, size), 16));
}

static Expr half_to_f32(Builder *b, Expr x) {
  if (x->type.code != CODE_BFLOAT) return f16_to_f32(b, x);
  return float_of(b, shl(b, cast(b, TYPE_U32, reinterpret(b, TYPE_U16, x)), 16));
}

// `bits` without its lowest `count`, rounded to nearest even.
static Expr drop_bits(Builder *b, Expr bits, int count) {
  Expr nudge = add(b, mask(b, shr(b, bits, count), 1), integer(b, bits, (1 << (count - 1)) - 1));
  return shr(b, add(b, bits, nudge), count);
}

static Expr f32_to_f16(Builder *b, Expr x) {
  if (machine(b)->has_f16_casts) return cast(b, TYPE_F16, x);
  Expr size = mask(b, bits_of(b, x), INT32_MAX), half = real(b, x, 0.5);
  Expr normal = drop_bits(b, sub(b, size, integer(b, size, 112 << 23)), 13);
  // Adding 0.5 rounds to a subnormal f16, as the last place of an f32 near 0.5 has the same value.
  Expr small = sub(b, bits_of(b, add(b, float_of(b, size), half)), bits_of(b, half));
  Expr bits = choose(b, less(b, size, integer(b, size, 113 << 23)), small,
                     lesser(b, normal, integer(b, size, 0x7c00)));
  bits = choose(b, is_nan(b, x), integer(b, size, 0x7e00), bits);
  return reinterpret(b, TYPE_F16, cast(b, TYPE_I16, bit_or(b, bits, shr(b, sign_bit(b, x), 16))));
}

static Expr f32_to_bf16(Builder *b, Expr x) {
  Expr bits = drop_bits(b, bits_of(b, x), 16);
  bits = choose(b, is_nan(b, x), integer(b, bits, 0x7fc0), bits);
  return reinterpret(b, TYPE_BF16, cast(b, TYPE_I16, bits));
}

static Expr f64_to_odd_f32(Builder *b, Expr x) {
  Expr near = cast(b, TYPE_F32, x), back = cast(b, TYPE_F64, near);
  Expr overshot = cast(b, TYPE_I32, less(b, absolute(b, x), absolute(b, back)));
  Expr inexact = cast(b, TYPE_I32, unequal(b, x, back));
  return float_of(b, bit_or(b, sub(b, bits_of(b, near), overshot), inexact));
}

// An integer of 32 or 64 bits as a float of as many, rounded to odd.
static Expr integer_to_odd_float(Builder *b, Expr x) {
  Type type = TYPE(CODE_FLOAT, x->type.bits);
  Expr near = cast(b, type, x);
  int kept = mantissa_bits(near) + 1, low = (1 << (type.bits - kept)) - 1;
  Expr odd = mask(b, bit_or(b, x, add(b, mask(b, x, low), integer(b, x, low))), ~low);
  Expr exact = less(b, absolute(b, near), real(b, near, ldexp(1, kept)));
  return choose(b, exact, near, cast(b, type, odd));
}

Expr expand_cast(Builder *b, Type to, Expr x) {
  if (type_equal(type_scalar(to), type_scalar(x->type))) return x;
  if (is_half(x->type)) x = half_to_f32(b, x);
  if (!is_half(to)) return cast(b, to, x);
  // Integers that f32 cannot hold are infinite in f16 anyway.
  if (to.code == CODE_BFLOAT && type_is_integer(x->type) && x->type.bits >= 32)
    x = integer_to_odd_float(b, x);
  x = type_is_float(x->type) && x->type.bits == 64 ? f64_to_odd_f32(b, x) : cast(b, TYPE_F32, x);
  return to.code == CODE_BFLOAT ? f32_to_bf16(b, x) : f32_to_f16(b, x);
}

Expr expand_float_saturation(Builder *b, Type to, Expr x) {
  bool is_f16 = is_half(to) && to.code == CODE_FLOAT;
  if (to.bits == 64 || (!is_f16 && !type_is_float(x->type))) return expand_cast(b, to, x);
  if (!type_is_float(x->type) || is_half(x->type)) x = expand_cast(b, TYPE_F32, x);
  return expand_cast(b, to, within(b, x, is_f16 ? 65504 : is_half(to) ? 0x1.fep127 : FLT_MAX));
}

// The float next to `value` on the side of zero.
static double toward_zero(Expr like, double value) {
  return like->type.bits == 32 ? nextafterf((float)value, 0) : nextafter(value, 0);
}

// Truncates to an integer. The caller ensures that `x` fits, or ignores the result if it does not.
static Expr convert(Builder *b, Type to, Expr x) {
  if (!machine(b)->narrows_by_saturating || x->type.lanes == 1 || to.bits >= 32)
    return build_convert(b, OP_CONVERT, to, x);
  // The clamp changes no value, but lets the back end narrow with saturating packs and no masks.
  Expr wide = build_convert(b, OP_CONVERT, TYPE_I32, x);
  return cast(
      b, to, clamp(b, wide, integer(b, wide, type_lowest(to)), integer(b, wide, type_highest(to))));
}

Expr expand_truncation(Builder *b, Type to, Expr x, Span span, Range needed) {
  if (is_half(x->type)) x = half_to_f32(b, x);
  double lowest = (double)type_lowest(to), beyond = ldexp(1, to.bits - type_is_signed(to));
  bool too_low = span.lo <= lowest - 1, too_high = span.hi >= beyond;
  if (!span.nan && !too_low && !too_high) return convert(b, to, x);
  if (machine(b)->has_saturating_casts) return cast(b, to, x);

  bool loses_nans = machine(b)->may_ignore_nans;
  double lo = needed.lo >= 0 ? 0 : lowest, hi = fmin(toward_zero(x, beyond), beyond - 1);
  // A float may be unable to hold the highest integer, as f32 cannot hold INT32_MAX. A select then
  // supplies it after the conversion.
  bool fix_top =
      too_high && beyond - hi != 1 && (needed.hi == INT64_MAX || (double)needed.hi >= hi);
  // Vulkan's minimum and maximum need not keep a NaN for a later test.
  if (span.nan && loses_nans) x = choose(b, is_nan(b, x), real(b, x, 0), x);
  // Either way, NaN becomes the low end.
  Expr bottom = real(b, x, lo);
  Expr inside = loses_nans || (too_high && !fix_top) ? clamp(b, x, bottom, real(b, x, hi))
                                                     : choose(b, less(b, bottom, x), x, bottom);
  if (span.nan && lo != 0 && !loses_nans) inside = choose(b, is_nan(b, x), real(b, x, 0), inside);
  Expr result = convert(b, to, inside);
  if (!fix_top) return result;
  Expr top = integer(b, result, type_is_signed(to) ? type_highest(to) : -1);
  return choose(b, at_most(b, real(b, x, beyond), x), top, result);
}
