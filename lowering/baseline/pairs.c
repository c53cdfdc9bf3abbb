// See pairs.h. Widened 32-bit values are the usual operands, so words that are 0 cost nothing.
#include "lowering/baseline/pairs.h"

static bool is_zero(Expr x) { return expr_is_int(x, 0); }
static Expr as_word(Builder *b, Expr x) { return cast(b, TYPE_U32, x); }
static Expr as_signed(Builder *b, Expr x) { return cast(b, TYPE_I32, x); }
static Words widened(Builder *b, Expr x) { return (Words){as_word(b, x), word_constant(b, 0)}; }
static Expr unary(Builder *b, Op op, Expr x) { return build(b, op, &x, 1, false); }
static Expr binary(Builder *b, Op op, Expr x, Expr y) {
  return build(b, op, (Expr[]){x, y}, 2, false);
}

static Expr plus(Builder *b, Expr x, Expr y) {
  return is_zero(x) ? y : is_zero(y) ? x : add(b, x, y);
}

static Expr product(Builder *b, Op op, Expr x, Expr y) {
  return is_zero(x) ? x : is_zero(y) ? y : binary(b, op, x, y);
}

static Expr shifted(Builder *b, Op op, Expr x, Expr count) {
  return is_zero(x) || is_zero(count) ? x : binary(b, op, x, cast(b, x->type, count));
}

// All ones if the word's top bit is set.
static Expr sign_of(Builder *b, Expr x) { return as_word(b, shr(b, as_signed(b, x), 31)); }

static Words each(Builder *b, Op op, Words x, Words y) {
  return (Words){binary(b, op, x.low, y.low), binary(b, op, x.high, y.high)};
}

static Words either(Builder *b, Expr condition, Words x, Words y) {
  return (Words){choose(b, condition, x.low, y.low), choose(b, condition, x.high, y.high)};
}

// ---- Sums, products and comparisons

static Words sum(Builder *b, Words x, Words y) {
  Expr low = plus(b, x.low, y.low);
  return (Words){low, plus(b, plus(b, x.high, y.high), as_word(b, less(b, low, x.low)))};
}

static Words difference(Builder *b, Words x, Words y) {
  Expr borrow = as_word(b, less(b, x.low, y.low));
  return (Words){sub(b, x.low, y.low), sub(b, x.high, plus(b, y.high, borrow))};
}

static Words times(Builder *b, Words x, Words y) {
  Expr across = plus(b, product(b, OP_MUL, x.low, y.high), product(b, OP_MUL, x.high, y.low));
  return (Words){product(b, OP_MUL, x.low, y.low),
                 plus(b, product(b, OP_MULTIPLY_HIGH, x.low, y.low), across)};
}

// Negates `x` where `sign` is all ones.
static Words with_sign(Builder *b, Words x, Expr sign) {
  return is_zero(sign)
             ? x
             : difference(b, each(b, OP_XOR, x, (Words){sign, sign}), (Words){sign, sign});
}

static Expr sign_if_signed(Builder *b, Type type, Words x) {
  return type_is_signed(type) ? sign_of(b, x.high) : word_constant(b, 0);
}

static Expr are_equal(Builder *b, Words x, Words y) {
  return bit_and(b, equal(b, x.low, y.low), equal(b, x.high, y.high));
}

// `op` is OP_LT or OP_LE.
static Expr compare(Builder *b, Op op, Type type, Words x, Words y) {
  Type half = TYPE(type.code, 32);
  return choose(b, equal(b, x.high, y.high), binary(b, op, x.low, y.low),
                less(b, cast(b, half, x.high), cast(b, half, y.high)));
}

static Words extreme(Builder *b, Op op, Type type, Words x, Words y) {
  Expr is_less = compare(b, OP_LT, type, x, y);
  return op == OP_MIN ? either(b, is_less, x, y) : either(b, is_less, y, x);
}

static Words saturating(Builder *b, Op op, Type type, Words x, Words y) {
  bool adds = op == OP_SATURATING_ADD;
  Words wrapped = adds ? sum(b, x, y) : difference(b, x, y);
  Expr moved = adds ? compare(b, OP_LT, type, wrapped, x) : compare(b, OP_LT, type, x, wrapped);
  // It has wrapped if it moved from x in the wrong direction for the sign of y.
  Expr sign = sign_if_signed(b, type, y), fill = adds ? invert(b, sign) : sign;
  Words end = {fill, bit_xor(b, fill, word_constant(b, type_is_signed(type) ? INT32_MIN : 0))};
  return either(b, unequal(b, moved, unequal(b, sign, word_constant(b, 0))), end, wrapped);
}

// ---- Bits

// The bits that a shift by `count` moves into the next word. No shift may be by 32.
static Expr spilled(Builder *b, Op back, Expr x, Expr count) {
  return shifted(b, back, shifted(b, back, x, word_constant(b, 1)),
                 bit_xor(b, count, word_constant(b, 31)));
}

static Words left_by(Builder *b, Words x, Expr count) {
  Expr within = mask(b, count, 31), low = shifted(b, OP_SHIFT_LEFT, x.low, within);
  Expr high =
      plus(b, shifted(b, OP_SHIFT_LEFT, x.high, within), spilled(b, OP_SHIFT_RIGHT, x.low, within));
  return either(b, less(b, count, word_constant(b, 32)), (Words){low, high},
                (Words){word_constant(b, 0), low});
}

static Words right_by(Builder *b, Type type, Words x, Expr count) {
  Expr within = mask(b, count, 31);
  Expr high = as_word(b, shifted(b, OP_SHIFT_RIGHT, cast(b, TYPE(type.code, 32), x.high), within));
  Expr low =
      plus(b, shifted(b, OP_SHIFT_RIGHT, x.low, within), spilled(b, OP_SHIFT_LEFT, x.high, within));
  return either(b, less(b, count, word_constant(b, 32)), (Words){low, high},
                (Words){high, sign_if_signed(b, type, x)});
}

static Expr count_bits(Builder *b, Op op, Words x) {
  Expr both = add(b, unary(b, op, x.low), unary(b, op, x.high));
  if (op == OP_POPCOUNT) return both;
  Expr first = op == OP_CLZ ? x.high : x.low;
  return choose(b, equal(b, first, word_constant(b, 0)), both, unary(b, op, first));
}

// ---- Division, by Knuth's algorithm D

// The 16-bit digit of (*rest, next) / d, where *rest < d and the top bit of d is set. The estimate
// is at most 2 too high.
static Expr next_digit(Builder *b, Expr *rest, Expr next, Expr d) {
  Expr digit = lesser(b, binary(b, OP_QUOT, *rest, shr(b, d, 16)), word_constant(b, 0xffff));
  Words left = difference(b, (Words){bit_or(b, shl(b, *rest, 16), next), shr(b, *rest, 16)},
                          times(b, widened(b, digit), widened(b, d)));
  for (int i = 0; i < 2; i++) {
    Expr is_over = sign_of(b, left.high);
    digit = add(b, digit, is_over);
    left = sum(b, left, widened(b, bit_and(b, d, is_over)));
  }
  *rest = left.low;
  return digit;
}

// x / d, where x.high < d.
static Expr short_quotient(Builder *b, Words x, Expr d) {
  Expr spare = unary(b, OP_CLZ, d);
  x = left_by(b, x, spare);
  d = shift_left(b, d, spare);
  Expr upper = next_digit(b, &x.high, shr(b, x.low, 16), d);
  return bit_or(b, shl(b, upper, 16), next_digit(b, &x.high, mask(b, x.low, 0xffff), d));
}

static Words unsigned_quotient(Builder *b, Words x, Words d) {
  Expr zero = word_constant(b, 0), one = word_constant(b, 1), is_short = equal(b, d.high, zero);
  // A long divisor is cut to its top word, which leaves the quotient at most 1 too high.
  Expr spare = mask(b, unary(b, OP_CLZ, d.high), 31);
  Expr divisor = choose(b, is_short, d.low, left_by(b, d, spare).high);
  Expr upper = binary(b, OP_QUOT, x.high, divisor);
  Words rest = {x.low, sub(b, x.high, mul(b, upper, divisor))};
  Expr lower = short_quotient(b, either(b, is_short, rest, right_by(b, TYPE_U64, x, one)), divisor);
  Expr under = shift_right(b, lower, bit_xor(b, spare, word_constant(b, 31)));
  under = sub(b, greater(b, under, one), one);
  Words left = difference(b, x, times(b, widened(b, under), d));
  Expr exact = add(b, under, as_word(b, compare(b, OP_LE, TYPE_U64, d, left)));
  return either(b, is_short, (Words){lower, upper}, widened(b, exact));
}

static Words quotient(Builder *b, Type type, Words x, Words d) {
  Expr of_x = sign_if_signed(b, type, x), of_d = sign_if_signed(b, type, d);
  return with_sign(b, unsigned_quotient(b, with_sign(b, x, of_x), with_sign(b, d, of_d)),
                   bit_xor(b, of_x, of_d));
}

Words pair_operation(Builder *b, Op op, Type type, const Words *in) {
  Words x = in[0], y = in[1];
  switch (op) {
  case OP_ADD: return sum(b, x, y);
  case OP_SUB: return difference(b, x, y);
  case OP_MUL: return times(b, x, y);
  case OP_NEG: return difference(b, widened(b, word_constant(b, 0)), x);
  case OP_ABS: return with_sign(b, x, sign_if_signed(b, type, x));
  case OP_MIN:
  case OP_MAX: return extreme(b, op, type, x, y);
  case OP_CLAMP: return extreme(b, OP_MIN, type, extreme(b, OP_MAX, type, x, y), in[2]);
  case OP_SATURATING_ADD:
  case OP_SATURATING_SUB: return saturating(b, op, type, x, y);
  case OP_AND:
  case OP_OR:
  case OP_XOR: return each(b, op, x, y);
  case OP_NOT: return (Words){invert(b, x.low), invert(b, x.high)};
  case OP_SHIFT_LEFT: return left_by(b, x, y.low);
  case OP_SHIFT_RIGHT: return right_by(b, type, x, y.low);
  case OP_POPCOUNT:
  case OP_CLZ:
  case OP_CTZ: return widened(b, count_bits(b, op, x));
  case OP_EQ: return (Words){are_equal(b, x, y)};
  case OP_NE: return (Words){invert(b, are_equal(b, x, y))};
  case OP_LT:
  case OP_LE: return (Words){compare(b, op, type, x, y)};
  case OP_QUOT: return quotient(b, type, x, y);
  case OP_REM: return difference(b, x, times(b, quotient(b, type, x, y), y));
  default: ir_bug(b->ir, "`%s` has no form on pairs of words", op_info(op)->spelling);
  }
}

// ---- Casts

Words pair_from(Builder *b, Type to, Expr x) {
  if (!type_is_float(x->type))
    return type_is_signed(x->type) && x->range.lo < 0 ? (Words){as_word(b, x), sign_of(b, x)}
                                                      : widened(b, x);
  Expr size = absolute(b, x);
  Expr high = build(b, OP_FLOOR, (Expr[]){mul(b, size, real(b, x, 0x1p-32))}, 1, true);
  Expr low = sub(b, size, mul(b, high, real(b, x, 0x1p32)));
  Words whole = {build_convert(b, OP_CONVERT, TYPE_U32, low),
                 build_convert(b, OP_CONVERT, TYPE_U32, high)};
  return type_is_signed(to) ? with_sign(b, whole, sign_of(b, bits_of(b, x))) : whole;
}

Expr pair_to(Builder *b, Type to, Type from, Words x) {
  Expr zero = word_constant(b, 0);
  if (type_is_bool(to)) return unequal(b, bit_or(b, x.low, x.high), zero);
  if (!type_is_float(to)) return cast(b, to, x.low);
  // The top 32 bits round as the whole does, if their lowest is set when any below them is.
  Expr sign = sign_if_signed(b, from, x);
  x = with_sign(b, x, sign);
  Expr spare = unary(b, OP_CLZ, x.high);
  x = left_by(b, x, spare);
  Expr top = cast(b, to, bit_or(b, x.high, as_word(b, unequal(b, x.low, zero))));
  Expr scale = shl(b, sub(b, word_constant(b, exponent_bias(top) + 32), spare), mantissa_bits(top));
  return mul(b, top, float_of(b, bit_or(b, scale, mask(b, sign, INT32_MIN))));
}
