// Euclidean division and remainder of integers, where a zero divisor gives 0.
//
// Everything comes down to an unsigned quotient. For a negative x and a positive d,
// floor(x / d) = ~(~x / d), and a negative divisor only negates the result, so no case overflows.
#include "lowering/expand/expansions.h"

#include "ir/analysis/range.h"

__extension__ typedef unsigned __int128 Wide;

static uint64_t all_ones(int bits) { return UINT64_MAX >> (64 - bits); }
static int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }
static bool may_be_negative(Operand x) { return type_is_signed(x.value->type) && x.range.lo < 0; }

// The highest that x is once negative values are complemented.
static uint64_t highest_of(Operand x) {
  if (!type_is_signed(x.value->type) && x.range.hi == INT64_MAX) return UINT64_MAX;
  return (uint64_t)(may_be_negative(x) ? max64(x.range.hi, ~x.range.lo) : x.range.hi);
}

static Expr quot(Builder *b, Expr x, Expr y) { return build(b, OP_QUOT, (Expr[]){x, y}, 2, false); }

static Expr multiply_high(Builder *b, Expr x, Expr y) {
  // Written as a widening multiply and a shift, LLVM would merge this with the casts around it
  // before recognising it.
  if (machine(b)->has_multiply_high && x->type.bits == 16)
    return build(b, OP_MULTIPLY_HIGH, (Expr[]){x, y}, 2, false);
  Type wide = TYPE(CODE_UINT, 2 * x->type.bits);
  return cast(b, x->type, shr(b, mul(b, cast(b, wide, x), cast(b, wide, y)), x->type.bits));
}

// An m with x / d = x * m >> shift for every x up to `highest`, or 0.
static Wide multiplier(uint64_t d, uint64_t highest, int shift) {
  Wide one = (Wide)1 << shift, m = one / d + 1;
  return (m * d - one) * highest < one ? m : 0;
}

// Granlund and Montgomery's method: one scalar division finds a multiplier for every lane.
static Expr unsigned_by_uniform(Builder *b, Expr x, Expr d) {
  int bits = x->type.bits;
  if (bits == 8 && !machine(b)->has_byte_multiply)
    return cast(b, x->type, unsigned_by_uniform(b, cast(b, TYPE_U16, x), cast(b, TYPE_U16, d)));
  Type wide = TYPE(CODE_UINT, 2 * bits);
  Expr one = integer(b, d, 1), below = sub(b, d, one);
  Expr length = sub(b, integer(b, d, bits), build(b, OP_CLZ, &below, 1, false));
  Expr excess = sub(b, shift_left(b, cast(b, wide, one), cast(b, wide, length)), cast(b, wide, d));
  Expr m = add(b, cast(b, d->type, quot(b, shl(b, excess, bits), cast(b, wide, d))), one);
  Expr high = multiply_high(b, x, m), first = lesser(b, length, one);
  return shift_right(b, add(b, high, shift_right(b, sub(b, x, high), first)),
                     sub(b, length, first));
}

static Expr unsigned_by_constant(Builder *b, Expr x, uint64_t highest, uint64_t d) {
  int bits = x->type.bits;
  if (highest < d) return integer(b, x, 0);
  if (!(d & (d - 1))) return shr(b, x, bit_length(d) - 1);
  if (highest / 2 < d) return cast(b, x->type, at_most(b, integer(b, x, (int64_t)d), x));
  if (bits == 64 && highest <= UINT32_MAX)
    return cast(b, x->type, unsigned_by_constant(b, cast(b, TYPE_U32, x), highest, d));

  // x86 has a multiply-high for 16-bit lanes alone, and no multiply at all for bytes.
  if (machine(b)->has_multiply_high && x->type.lanes > 1 && bits <= 16) {
    Expr wide = cast(b, TYPE_U16, x);
    Wide m = multiplier(d, highest, 16);
    if (m) return cast(b, x->type, multiply_high(b, wide, integer(b, wide, (int64_t)m)));
  }
  for (int shift = 1; shift < bits && bits > 8; shift++) {
    Wide m = multiplier(d, highest, shift);
    if (m && m * highest <= all_ones(bits))
      return shr(b, mul(b, x, integer(b, x, (int64_t)m)), shift);
  }
  // A signed multiply-high, which has one bit less, is one instruction.
  if (machine(b)->has_fixed_point && x->type.lanes > 1 && (bits == 16 || bits == 32) &&
      highest <= all_ones(bits - 1)) {
    for (int extra = 0; extra < bit_length(d); extra++) {
      Wide m = multiplier(d, highest, bits - 1 + extra);
      if (!m) continue;
      Expr same = cast(b, TYPE(CODE_INT, bits), x), count = expr_int(b->ir, TYPE_U32, bits - 1);
      Expr high =
          build(b, OP_MUL_SHR, (Expr[]){same, integer(b, same, (int64_t)m), count}, 3, false);
      return shr(b, cast(b, x->type, high), extra);
    }
  }
  // Vulkan drivers may emit a real division for narrow types, and registers have 32 bits anyway.
  if (machine(b)->divides_narrow_slowly && bits < 32)
    return cast(b, x->type, unsigned_by_constant(b, cast(b, TYPE_U32, x), highest, d));
  // LLVM divides AArch64's vectors a lane at a time once they span two registers.
  if (machine(b)->divides_by_lanes && x->type.lanes > 1 && bits < 64) {
    for (int extra = 0; extra < bit_length(d); extra++) {
      Wide m = multiplier(d, highest, bits + extra);
      if (m) return shr(b, multiply_high(b, x, integer(b, x, (int64_t)m)), extra);
    }
    return unsigned_by_uniform(b, x, integer(b, x, (int64_t)d));
  }
  // Back ends find the multiplier themselves. For some divisors it needs a bit more than a lane
  // has, and three more instructions, unless they can see that the top bit of x is clear.
  if (bits < 64 && highest <= all_ones(bits - 1) && d % 2 &&
      !multiplier(d, all_ones(bits), bits + bit_length(d) - 1))
    x = mask(b, x, (int64_t)all_ones(bits - 1));
  return quot(b, x, integer(b, x, (int64_t)d));
}

// Exact while x fits the mantissa: rounding cannot carry the quotient up to a whole number.
static Expr unsigned_through_floats(Builder *b, Expr x, uint64_t highest, Expr d, uint64_t top) {
  Type real_type = highest < 1 << 24 ? TYPE_F32 : TYPE_F64;
  // Signed conversions are the cheap ones.
  Type x_type = highest <= INT32_MAX ? TYPE_I32 : TYPE_U32;
  Type d_type = top <= INT32_MAX ? TYPE_I32 : TYPE_U32;
  Expr q =
      divide(b, cast(b, real_type, cast(b, x_type, x)), cast(b, real_type, cast(b, d_type, d)));
  return cast(b, x->type, build_convert(b, OP_CONVERT, x_type, q));
}

// `d` lies in 1..top.
static Expr unsigned_by_variable(Builder *b, Expr x, uint64_t highest, Expr d, uint64_t top) {
  if (x->type.bits == 64) {
    if (highest > UINT32_MAX || top > UINT32_MAX) return quot(b, x, d);
    Expr q = unsigned_by_variable(b, cast(b, TYPE_U32, x), highest, cast(b, TYPE_U32, d), top);
    return cast(b, x->type, q);
  }
  if (d->type.lanes > 1) return unsigned_through_floats(b, x, highest, d, top);
  return x->type.lanes > 1 ? unsigned_by_uniform(b, x, d) : quot(b, x, d);
}

static Expr sign_of(Builder *b, Expr x) { return shr(b, x, x->type.bits - 1); }

static Expr floor_by_constant(Builder *b, Operand x, uint64_t d) {
  Type type = x.value->type;
  if (!(d & (d - 1))) return shr(b, x.value, bit_length(d) - 1);
  if (!may_be_negative(x))
    return cast(b, type, unsigned_by_constant(b, as_unsigned(b, x.value), highest_of(x), d));
  // If there is room, move the whole range up by a multiple of the divisor.
  int64_t steps = floor_div(x.range.lo, (int64_t)d);
  Wide bias = (Wide) - (uint64_t)steps * d, highest = bias + (Wide)x.range.hi;
  if (highest <= all_ones(type.bits - 1)) {
    Expr moved = as_unsigned(b, add(b, x.value, integer(b, x.value, (int64_t)bias)));
    Expr q = cast(b, type, unsigned_by_constant(b, moved, (uint64_t)highest, d));
    return add(b, q, integer(b, q, steps));
  }
  Expr sign = sign_of(b, x.value), size = as_unsigned(b, bit_xor(b, x.value, sign));
  return bit_xor(b, cast(b, type, unsigned_by_constant(b, size, highest_of(x), d)), sign);
}

static Expr by_constant(Builder *b, Op op, Operand x, int64_t divisor) {
  bool negative = type_is_signed(x.value->type) && divisor < 0;
  uint64_t d = negative ? -(uint64_t)divisor : (uint64_t)divisor;
  if (!d) return integer(b, x.value, 0);
  if (op == OP_MOD && !(d & (d - 1))) return mask(b, x.value, (int64_t)(d - 1));
  Expr q = floor_by_constant(b, x, d);
  if (op == OP_MOD) return sub(b, x.value, mul(b, q, integer(b, q, (int64_t)d)));
  return negative ? negate(b, q) : q;
}

Expr expand_division(Builder *b, Op op, Operand x, Operand divisor) {
  Expr v = x.value, d = divisor.value;
  if (expr_is_const(d)) return by_constant(b, op, x, d->integer);

  Expr zero = integer(b, d, 0);
  bool may_be_zero = divisor.range.lo <= 0 && divisor.range.hi >= 0;
  Expr size = as_unsigned(b, may_be_negative(divisor) ? absolute(b, d) : d);
  if (may_be_zero) size = greater(b, size, integer(b, size, 1));
  uint64_t top = highest_of(divisor) + may_be_negative(divisor);

  Expr sign = may_be_negative(x) ? sign_of(b, v) : NULL;
  Expr dividend = as_unsigned(b, sign ? bit_xor(b, v, sign) : v);
  Expr q = cast(b, v->type, unsigned_by_variable(b, dividend, highest_of(x), size, top));
  if (sign) q = bit_xor(b, q, sign);
  // A zero divisor became 1, which leaves no remainder.
  if (op == OP_MOD) return sub(b, v, mul(b, q, cast(b, v->type, size)));
  if (may_be_negative(divisor)) q = sub(b, bit_xor(b, q, sign_of(b, d)), sign_of(b, d));
  // As a mask, since a choice between vectors on a scalar would be a branch.
  return may_be_zero ? bit_and(b, q, negate(b, cast(b, d->type, unequal(b, d, zero)))) : q;
}
