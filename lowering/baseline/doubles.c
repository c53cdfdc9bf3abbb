// Part of the `baseline` pass: f64 arithmetic in 64-bit integers, rounded to nearest as IEEE 754
// says. It has just the operations that the compiler itself puts in a pipeline without f64, such as
// those of a reduction that multiplies.
#include "lowering/baseline/words.h"
#include "lowering/expand/expansions.h"

// The value m 2^scale. The lowest bit of `m` stands for all that were dropped below it.
typedef struct Number {
  Expr is_negative, m, scale; // A bool, a u64 and an i32.
  Expr is_infinite, is_nan;
} Number;

static Expr as_long(Builder *b, Expr x) { return cast(b, TYPE_U64, x); }
static Expr is_zero(Builder *b, Expr x) { return equal(b, x, integer(b, x, 0)); }
static Expr small(Builder *b, int value) { return expr_int(b->ir, TYPE_I32, value); }

// Shifts right by any count that is not negative, and notes in the lowest bit if that is inexact.
static Expr drop_bits(Builder *b, Expr m, Expr count) {
  count = as_long(b, lesser(b, count, small(b, 63)));
  Expr kept = shift_right(b, m, count);
  return bit_or(b, kept, as_long(b, unequal(b, shift_left(b, kept, count), m)));
}

// With the top bit of `m` set, unless it is 0.
static Number normalized(Builder *b, Number x) {
  Expr spare = mask(b, build(b, OP_CLZ, &x.m, 1, false), 63);
  x.m = shift_left(b, x.m, spare);
  x.scale = sub(b, x.scale, cast(b, TYPE_I32, spare));
  return x;
}

static Expr size_bits(Builder *b, Expr x) {
  return as_long(b, mask(b, bits_of(b, x), INT64_MAX >> (64 - x->type.bits)));
}

static Number unpacked(Builder *b, Expr x) {
  Expr no = expr_bool(b->ir, false);
  if (!type_is_float(x->type)) {
    if (!type_is_signed(x->type)) return (Number){no, as_long(b, x), small(b, 0), no, no};
    Expr size = as_long(b, absolute(b, cast(b, TYPE_I64, x)));
    return (Number){less(b, x, integer(b, x, 0)), size, small(b, 0), no, no};
  }
  int mantissa = mantissa_bits(x), bias = exponent_bias(x);
  Expr size = size_bits(b, x), infinity = integer(b, size, (int64_t)(2 * bias + 1) << mantissa);
  Expr binade =
      sub(b, greater(b, cast(b, TYPE_I32, shr(b, size, mantissa)), small(b, 1)), small(b, 1));
  return (Number){less(b, bits_of(b, x), integer(b, bits_of(b, x), 0)),
                  sub(b, size, shl(b, as_long(b, binade), mantissa)),
                  add(b, binade, small(b, 1 - bias - mantissa)), equal(b, size, infinity),
                  less(b, infinity, size)};
}

static Expr packed(Builder *b, Type type, Number x) {
  Expr like = expr_real(b->ir, type, 0);
  int mantissa = mantissa_bits(like), bias = exponent_bias(like);
  x = normalized(b, x);
  // A subnormal has the lowest binade too, and fewer bits. Two more are kept, to round by.
  Expr wanted = add(b, x.scale, small(b, 62 + bias));
  Expr binade = clamp(b, wanted, small(b, 0), small(b, 2 * bias));
  Expr m = drop_bits(b, x.m, sub(b, small(b, 61 - mantissa), lesser(b, wanted, small(b, 0))));
  m = shr(b, add(b, m, add(b, mask(b, shr(b, m, 2), 1), integer(b, m, 1))), 2);
  Expr infinity = integer(b, m, (int64_t)(2 * bias + 1) << mantissa);
  Expr size = lesser(b, add(b, shl(b, as_long(b, binade), mantissa), m), infinity);
  size = choose(b, x.is_infinite, infinity, choose(b, is_zero(b, x.m), x.m, size));
  size = choose(b, x.is_nan, bit_or(b, infinity, shr(b, infinity, 1)), size);
  Expr bits = bit_or(b, size, shl(b, as_long(b, x.is_negative), type.bits - 1));
  return reinterpret(b, type, cast(b, TYPE(CODE_UINT, type.bits), bits));
}

static Expr with_sign_flipped(Builder *b, Expr x) {
  return flip_sign(b, x, expr_int(b->ir, TYPE_I64, INT64_MIN));
}

static Expr sum(Builder *b, Expr first, Expr second) {
  enum { SPARE = 10 };
  Expr swaps = less(b, size_bits(b, first), size_bits(b, second));
  Number x = unpacked(b, choose(b, swaps, second, first));
  Number y = unpacked(b, choose(b, swaps, first, second));
  Expr cancels = unequal(b, x.is_negative, y.is_negative), large = shl(b, x.m, SPARE);
  Expr aligned = drop_bits(b, shl(b, y.m, SPARE), sub(b, x.scale, y.scale));
  Expr m = choose(b, cancels, sub(b, large, aligned), add(b, large, aligned));
  return packed(b, TYPE_F64,
                (Number){bit_and(b, x.is_negative, invert(b, bit_and(b, cancels, is_zero(b, m)))),
                         m, sub(b, x.scale, small(b, SPARE)), x.is_infinite,
                         bit_or(b, x.is_nan, bit_and(b, y.is_infinite, cancels))});
}

static Expr product(Builder *b, Expr first, Expr second) {
  Number x = normalized(b, unpacked(b, first)), y = normalized(b, unpacked(b, second));
  Expr is_inexact = invert(b, is_zero(b, mul(b, x.m, y.m)));
  Expr m = bit_or(b, long_product_high(b, x.m, y.m), as_long(b, is_inexact));
  Expr is_infinite = bit_or(b, x.is_infinite, y.is_infinite);
  Expr is_nan = bit_or(b, bit_or(b, x.is_nan, y.is_nan), bit_and(b, is_infinite, is_zero(b, m)));
  return packed(b, TYPE_F64,
                (Number){unequal(b, x.is_negative, y.is_negative), m,
                         add(b, add(b, x.scale, y.scale), small(b, 64)), is_infinite, is_nan});
}

// An i64 that is in the same order as the floats are, if they are not NaNs.
static Expr rank_of(Builder *b, Expr x) {
  Expr size = cast(b, TYPE_I64, size_bits(b, x));
  return choose(b, unpacked(b, x).is_negative, negate(b, size), size);
}

static Expr compare(Builder *b, Op op, Expr x, Expr y) {
  if (op == OP_NE) return invert(b, compare(b, OP_EQ, x, y));
  Expr is_unordered = bit_or(b, unpacked(b, x).is_nan, unpacked(b, y).is_nan);
  return bit_and(b, invert(b, is_unordered),
                 build(b, op, (Expr[]){rank_of(b, x), rank_of(b, y)}, 2, false));
}

static Expr extreme(Builder *b, Op op, Expr x, Expr y) {
  Expr wins = op == OP_MIN ? compare(b, OP_LT, y, x) : compare(b, OP_LT, x, y);
  return choose(b, bit_or(b, wins, unpacked(b, x).is_nan), y, x);
}

static Expr converted(Builder *b, Type to, Expr from) {
  if (type_is_bool(to)) return invert(b, is_zero(b, size_bits(b, from)));
  Number x = unpacked(b, from);
  if (type_is_float(to)) return packed(b, to, x);
  Expr down = as_long(b, clamp(b, negate(b, x.scale), small(b, 0), small(b, 63)));
  Expr up = as_long(b, clamp(b, x.scale, small(b, 0), small(b, 63)));
  Expr size = shift_left(b, shift_right(b, x.m, down), up);
  return cast(b, to, choose(b, x.is_negative, negate(b, size), size));
}

Expr in_integers(Builder *b, Expr e) {
  Expr x = e->args[0], y = e->args[e->count > 1];
  switch (e->op) {
  case OP_ADD: return sum(b, x, y);
  case OP_SUB: return sum(b, x, with_sign_flipped(b, y));
  case OP_MUL: return product(b, x, y);
  case OP_FMA: return e->strict ? NULL : sum(b, product(b, x, y), e->args[2]);
  case OP_NEG: return with_sign_flipped(b, x);
  case OP_ABS: return float_of(b, size_bits(b, x));
  case OP_MIN:
  case OP_MAX: return extreme(b, e->op, x, y);
  case OP_CLAMP: return extreme(b, OP_MIN, extreme(b, OP_MAX, x, y), e->args[2]);
  case OP_EQ:
  case OP_NE:
  case OP_LT:
  case OP_LE: return compare(b, e->op, x, y);
  case OP_CAST:
  case OP_CONVERT: return converted(b, type_scalar(e->type), x);
  default: return NULL;
  }
}
