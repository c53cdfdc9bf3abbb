// Fixed-point operations: the machine's own instruction where it has one, and else plain
// arithmetic.
//
//   halving_add(a, b)             (a & b) + shift_right(a ^ b, 1)
//   mul_shift_right(a, b, 18)     shift_right(multiply_high(a, b), 2)
#include "lowering/expand/expansions.h"

#include "ir/analysis/range.h"

static bool has_instruction(const Builder *b, Op op, Expr x, Expr y) {
  const Arithmetic *has = machine(b);
  int bits = x->type.bits;
  bool is_signed = type_is_signed(x->type);
  if (op == OP_MULTIPLY_HIGH && bits == 64) return has->has_long_multiply_high;
  if (x->type.lanes == 1 && y->type.lanes == 1) return false;
  switch (op) {
  case OP_MULTIPLY_HIGH: return has->has_multiply_high && bits == 16;
  case OP_ROUNDING_SHL: return has->has_fixed_point;
  case OP_MUL_SHR:
  case OP_ROUNDING_MUL_SHR:
    if (has->has_rounding_multiply && op == OP_ROUNDING_MUL_SHR) return is_signed && bits == 16;
    return has->has_fixed_point && is_signed && (bits == 16 || bits == 32);
  default:
    if (has->has_unsigned_average && op == OP_ROUNDING_HALVING_ADD) return !is_signed && bits <= 16;
    return has->has_fixed_point && bits < 64;
  }
}

// Of a multiplication, the count is the one that the instruction has built in.
static Expr instruction(Builder *b, Op op, Expr x, Expr y) {
  Expr count = expr_int(b->ir, TYPE_U32, x->type.bits - 1);
  return build(b, op, (Expr[]){x, y, count}, op_info(op)->operands, false);
}

static Operand constant_count(Builder *b, int64_t count) {
  return (Operand){expr_int(b->ir, TYPE_I32, count), range_point(count)};
}

static Expr halve(Builder *b, Op op, Expr x, Expr y) {
  if (has_instruction(b, op, x, y)) return instruction(b, op, x, y);
  if (op == OP_HALVING_SUB) return sub(b, x, halve(b, OP_ROUNDING_HALVING_ADD, x, y));
  Expr differs = bit_xor(b, x, y);
  if (has_instruction(b, OP_ROUNDING_HALVING_ADD, x, y))
    return sub(b, instruction(b, OP_ROUNDING_HALVING_ADD, x, y), mask(b, differs, 1));
  return op == OP_HALVING_ADD ? add(b, bit_and(b, x, y), shr(b, differs, 1))
                              : sub(b, bit_or(b, x, y), shr(b, differs, 1));
}

// The instruction shifts left, and reads only the low byte of its count.
static Expr native_rounding_shift(Builder *b, bool left, Expr x, Operand count) {
  enum { MOST = 65 };
  Expr n = count.value;
  if (count.range.lo < -MOST) n = greater(b, n, integer(b, n, -MOST));
  if (count.range.hi > MOST) n = lesser(b, n, integer(b, n, MOST));
  n = cast(b, TYPE(CODE_INT, x->type.bits), n);
  return instruction(b, OP_ROUNDING_SHL, x, left ? n : negate(b, n));
}

// `op` is OP_SHL or OP_SHR.
static Expr rounding_shift(Builder *b, Op op, Operand x, Operand count) {
  bool left = op == OP_SHL;
  Expr v = x.value, n = count.value, zero = integer(b, v, 0);
  Range r = count.range;
  if (left ? r.lo >= 0 : r.hi <= 0) return expand_shift(b, op, v, count);
  if (has_instruction(b, OP_ROUNDING_SHL, v, n)) return native_rounding_shift(b, left, v, count);
  if (r.lo == r.hi && range_within(r, 1 - v->type.bits, v->type.bits - 1)) {
    int places = (int)(left ? -r.lo : r.lo);
    int64_t half = (int64_t)1 << (places - 1);
    if (has_instruction(b, OP_ROUNDING_MUL_SHR, v, v))
      return instruction(b, OP_ROUNDING_MUL_SHR, v,
                         integer(b, v, 1 << (v->type.bits - 1 - places)));
    if (x.range.hi <= type_highest(v->type) - half)
      return shr(b, add(b, v, integer(b, v, half)), places);
  }
  // Where it shifts right, it stops one place short, and rounds up as it drops the last bit.
  bool always = left ? r.hi < 0 : r.lo > 0;
  Expr rounds = always ? expr_bool(b->ir, true)
                : left ? less(b, n, integer(b, n, 0))
                       : less(b, integer(b, n, 0), n);
  Expr step = cast(b, n->type, rounds);
  Operand fewer = left ? (Operand){add(b, n, step), {r.lo + 1, r.hi + always}}
                       : (Operand){sub(b, n, step), {r.lo - always, r.hi - (r.hi < INT64_MAX)}};
  Expr twice = expand_shift(b, op, v, fewer);
  Expr rounded = has_instruction(b, OP_ROUNDING_HALVING_ADD, twice, zero)
                     ? instruction(b, OP_ROUNDING_HALVING_ADD, twice, zero)
                     : sub(b, twice, shr(b, twice, 1));
  return choose(b, rounds, rounded, twice);
}

Expr long_product_high(Builder *b, Expr x, Expr y) {
  if (has_instruction(b, OP_MULTIPLY_HIGH, x, y)) return instruction(b, OP_MULTIPLY_HIGH, x, y);
  if (type_is_signed(x->type)) {
    Expr high = cast(b, x->type, long_product_high(b, as_unsigned(b, x), as_unsigned(b, y)));
    return sub(b, high, add(b, bit_and(b, shr(b, x, 63), y), bit_and(b, shr(b, y, 63), x)));
  }
  Expr x0 = mask(b, x, UINT32_MAX), x1 = shr(b, x, 32);
  Expr y0 = mask(b, y, UINT32_MAX), y1 = shr(b, y, 32);
  Expr first = add(b, mul(b, x1, y0), shr(b, mul(b, x0, y0), 32));
  Expr second = add(b, mul(b, x0, y1), mask(b, first, UINT32_MAX));
  return add(b, mul(b, x1, y1), add(b, shr(b, first, 32), shr(b, second, 32)));
}

// The 64 bits of high:low from bit `first` up. One of -1 is a 0 below them all.
static Expr bits_from(Builder *b, Expr high, Expr low, Operand first) {
  Operand rest = {sub(b, integer(b, first.value, 64), first.value),
                  {64 - first.range.hi, 64 - first.range.lo}};
  Expr upper = expand_shift(b, OP_SHL, high, rest);
  return bit_or(b, upper, cast(b, high->type, expand_shift(b, OP_SHR, as_unsigned(b, low), first)));
}

static Expr long_mul_shift_right(Builder *b, bool rounds, Expr x, Expr y, Operand count) {
  enum { MOST = 129 };
  Expr high = long_product_high(b, x, y), low = mul(b, x, y);
  Operand n = {cast(b, TYPE_I32, lesser(b, count.value, integer(b, count.value, MOST))),
               {min64(count.range.lo, MOST), min64(count.range.hi, MOST)}};
  Expr whole = bits_from(b, high, low, n), result = whole;
  if (rounds) {
    Operand last = {sub(b, n.value, integer(b, n.value, 1)), {n.range.lo - 1, n.range.hi - 1}};
    Expr half = mask(b, bits_from(b, high, low, last), 1);
    result =
        build(b, n.range.lo >= 64 ? OP_ADD : OP_SATURATING_ADD, (Expr[]){whole, half}, 2, false);
  }
  if (n.range.lo >= 64) return result;
  bool is_signed = type_is_signed(x->type);
  Expr fits =
      equal(b, expand_shift(b, OP_SHR, high, n), is_signed ? shr(b, whole, 63) : integer(b, x, 0));
  Expr limit =
      is_signed ? bit_xor(b, shr(b, high, 63), integer(b, x, INT64_MAX)) : integer(b, x, -1);
  return choose(b, fits, result, limit);
}

// By `op`, an instruction that shifts by `own` places; or null. A factor that has room makes up for
// a smaller count.
static Expr by_instruction(Builder *b, Op op, int own, const Operand *in) {
  Expr x = in[0].value, y = in[1].value;
  int64_t count = in[2].range.lo;
  if (count != in[2].range.hi || !has_instruction(b, op, x, y)) return NULL;
  if (count == own) return instruction(b, op, x, y);
  if (count > own && op == OP_MULTIPLY_HIGH)
    return expand_shift(b, OP_SHR, instruction(b, op, x, y),
                        constant_count(b, min64(count - own, 64)));
  for (int i = 1; i >= 0 && count < own && own - count < 63; i--) {
    int places = (int)(own - count);
    if (range_fits(range_mul(in[i].range, range_point((int64_t)1 << places)), x->type))
      return instruction(b, op, in[!i].value, shl(b, in[i].value, places));
  }
  return NULL;
}

static Expr mul_shift_right(Builder *b, Expr e, const Operand *in) {
  Type type = type_scalar(e->type);
  bool rounds = e->op == OP_ROUNDING_MUL_SHR;
  Range range = range_mul(in[0].range, in[1].range);
  bool is_long = type.bits == 64 && !range_fits(range, type);
  Expr native = by_instruction(b, e->op, type.bits - 1, in);
  if (!native && !rounds && (type.bits < 64 || is_long))
    native = by_instruction(b, OP_MULTIPLY_HIGH, type.bits, in);
  if (native) return native;
  if (is_long) return long_mul_shift_right(b, rounds, in[0].value, in[1].value, in[2]);

  Type wide = range_fits(range, type) ? type : TYPE(type.code, 2 * type.bits);
  Operand product = {mul(b, cast(b, wide, in[0].value), cast(b, wide, in[1].value)), range};
  Expr value = rounds ? rounding_shift(b, OP_SHR, product, in[2])
                      : expand_shift(b, OP_SHR, product.value, in[2]);
  bool may_saturate =
      wide.bits > type.bits && (e->range.hi == type_highest(type) ||
                                (type_is_signed(type) && e->range.lo == type_lowest(type)));
  return may_saturate ? expand_saturation(b, type, (Operand){value, range_of_type(wide)})
                      : cast(b, type, value);
}

// Both forms divide by 2^n - 1 as Blinn does: with t = p + 2^(n - 1), the nearest quotient is
// (t + (t >> n)) >> n.
static Expr lerp(Builder *b, Expr x, Expr y, Expr weight) {
  int bits = x->type.bits;
  if (bits == 64) {
    Expr distance = expand_absd(b, x, y), low = mul(b, distance, weight);
    Expr high = add(b, long_product_high(b, distance, weight), shr(b, low, 63));
    Expr carries = less(b, add(b, bit_xor(b, low, integer(b, low, INT64_MIN)), high), high);
    Expr step = cast(b, x->type, add(b, high, cast(b, TYPE_U64, carries)));
    return choose(b, less(b, x, y), add(b, x, step), sub(b, x, step));
  }
  if (type_is_signed(x->type)) {
    Expr sign = integer(b, x, type_lowest(x->type));
    Expr moved =
        lerp(b, as_unsigned(b, bit_xor(b, x, sign)), as_unsigned(b, bit_xor(b, y, sign)), weight);
    return bit_xor(b, cast(b, x->type, moved), sign);
  }
  Type wide = TYPE(CODE_UINT, 2 * bits);
  Expr sum = add(b, mul(b, cast(b, wide, x), cast(b, wide, invert(b, weight))),
                 mul(b, cast(b, wide, y), cast(b, wide, weight)));
  if (has_instruction(b, OP_ROUNDING_SHL, sum, sum)) {
    Operand count = constant_count(b, bits);
    sum = add(b, sum, native_rounding_shift(b, false, sum, count));
    return cast(b, x->type, native_rounding_shift(b, false, sum, count));
  }
  sum = add(b, sum, integer(b, sum, (int64_t)1 << (bits - 1)));
  // The same quotient, as t * (2^n + 1) >> 2n.
  if (has_instruction(b, OP_MULTIPLY_HIGH, sum, sum) && bits == 8)
    return cast(b, x->type, instruction(b, OP_MULTIPLY_HIGH, sum, integer(b, sum, 257)));
  return cast(b, x->type, shr(b, add(b, sum, shr(b, sum, bits)), bits));
}

Expr expand_fixed_point(Builder *b, Expr e, const Operand *in) {
  switch (e->op) {
  case OP_ROUNDING_SHL: return rounding_shift(b, OP_SHL, in[0], in[1]);
  case OP_ROUNDING_SHR: return rounding_shift(b, OP_SHR, in[0], in[1]);
  case OP_MUL_SHR:
  case OP_ROUNDING_MUL_SHR: return mul_shift_right(b, e, in);
  case OP_INTEGER_LERP: return lerp(b, in[0].value, in[1].value, in[2].value);
  default: return halve(b, e->op, in[0].value, in[1].value);
  }
}
