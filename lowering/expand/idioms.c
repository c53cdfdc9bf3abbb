// Recognises fixed-point operations that are written out with casts, on machines that have them.
//
//   (i32(a) + 8) >> 4               i32(rounding_shift_right(a, 4))
//   (i32(a) * 23170) >> 15          i32(mul_shift_right(a, 23170, 15))
//   abs(i32(a) - i32(b))            i32(absd(a, b))
//   u8(clamp(x, 16, 255))           max(saturating_cast(u8, x), 16)
//
// Each form has exactly the value of what it replaces, so a sum that may wrap is left alone.
#include "lowering/expand/expansions.h"

#include "ir/analysis/range.h"

// How far into a sum its rounding constant is looked for.
enum { MAX_DEPTH = 4 };

// `value` over 2^count, rounded down or to the nearest.
typedef struct Shift {
  Expr value;
  int count;
  bool rounds;
} Shift;

static bool is_exactly(Expr e, Op op) {
  return e->op == op && range_fits(range_unwrapped(e), e->type);
}

// The sum `e` without its constant `term`, or null.
static Expr without_term(Builder *b, Expr e, int64_t term, int depth) {
  if (!depth || (e->op != OP_ADD && e->op != OP_SUB)) return NULL;
  for (int i = 0; i < (e->op == OP_ADD ? 2 : 1); i++) {
    if (e->op == OP_ADD && expr_is_int(e->args[i], term)) return e->args[!i];
    Expr rest = without_term(b, e->args[i], term, depth - 1);
    if (rest) return expr_op2(b->ir, e->op, rest, e->args[!i]);
  }
  return NULL;
}

// Its `value` is null unless `e` shifts right by a constant.
static Shift shift_of(Builder *b, Expr e) {
  if ((e->op != OP_DIV && e->op != OP_SHR && e->op != OP_ROUNDING_SHR) ||
      !expr_is_const(e->args[1]))
    return (Shift){0};
  int64_t count = e->args[1]->integer;
  if (e->op == OP_DIV) count = count > 0 && !(count & (count - 1)) ? __builtin_ctzll(count) : 0;
  if (count < 1 || count >= e->type.bits - 1) return (Shift){0};
  Shift shift = {e->args[0], (int)count, e->op == OP_ROUNDING_SHR};
  int64_t half = (int64_t)1 << (count - 1);
  Expr rest = shift.rounds ? NULL : without_term(b, shift.value, half, MAX_DEPTH);
  if (!rest || rest->range.hi > type_highest(e->type) - half) return shift;
  return (Shift){rest, shift.count, true};
}

// Puts both operands of `e` in `type`, if they fit and were no wider to begin with.
static bool narrow_operands(Builder *b, Narrowing *memo, Expr e, Type type, Expr *operands) {
  for (int i = 0; i < 2; i++) {
    operands[i] = narrow_exactly(b, memo, e->args[i], type);
    if (!operands[i]) return false;
  }
  return true;
}

// `op` on the operands of `e`, in the narrowest type that holds both; or null.
static Expr in_narrow_lanes(Builder *b, Narrowing *memo, Op op, Expr e) {
  Expr operands[2];
  for (int bits = 8; bits < e->type.bits; bits *= 2)
    if (narrow_operands(b, memo, e, TYPE(CODE_UINT, bits), operands) ||
        narrow_operands(b, memo, e, TYPE(CODE_INT, bits), operands))
      return expr_op2(b->ir, op, operands[0], operands[1]);
  return NULL;
}

static Expr halving(Builder *b, Narrowing *memo, Shift shift) {
  if (shift.count != 1) return NULL;
  if (is_exactly(shift.value, OP_ADD))
    return in_narrow_lanes(b, memo, shift.rounds ? OP_ROUNDING_HALVING_ADD : OP_HALVING_ADD,
                           shift.value);
  Expr half = is_exactly(shift.value, OP_SUB) && !shift.rounds
                  ? in_narrow_lanes(b, memo, OP_HALVING_SUB, shift.value)
                  : NULL;
  return half ? cast(b, TYPE(CODE_INT, half->type.bits), half) : NULL;
}

// A shifted product, saturated to the signed type `to`, if one instruction gives that; or null.
static Expr shifted_product(Builder *b, Narrowing *memo, Shift shift, Type to) {
  Expr product = shift.value, factors[2];
  int room = to.bits - 1 - shift.count;
  if (!product || !is_exactly(product, OP_MUL) || to.bits < 16 || room < 0 ||
      range_fits(product->range, to) || range_fits(product->range, TYPE(CODE_UINT, to.bits)) ||
      !narrow_operands(b, memo, product, to, factors))
    return NULL;
  Range scale = range_point((int64_t)1 << room);
  if (!range_fits(range_mul(factors[0]->range, scale), to) &&
      !range_fits(range_mul(factors[1]->range, scale), to))
    return NULL;
  Expr count = expr_int(b->ir, TYPE_U32, shift.count);
  return build(b, shift.rounds ? OP_ROUNDING_MUL_SHR : OP_MUL_SHR,
               (Expr[]){factors[0], factors[1], count}, 3, false);
}

static bool may_hold_idiom(const Builder *b, Expr e) {
  return machine(b)->has_fixed_point && e->type.lanes > 1 && type_is_integer(e->type) && e->count;
}

Expr fixed_point_idiom(Builder *b, Narrowing *memo, Expr e) {
  if (!may_hold_idiom(b, e)) return NULL;
  if (e->op == OP_ABS && is_exactly(e->args[0], OP_SUB)) {
    Expr difference = in_narrow_lanes(b, memo, OP_ABSD, e->args[0]);
    return difference ? cast(b, e->type, difference) : NULL;
  }
  Shift shift = shift_of(b, e);
  if (!shift.value) return NULL;
  Type half = TYPE(CODE_INT, e->type.bits / 2);
  Expr narrow = halving(b, memo, shift);
  if (!narrow && half.bits >= 16 && range_fits(e->range, half))
    narrow = shifted_product(b, memo, shift, half);
  if (narrow) return cast(b, e->type, narrow);
  if (!shift.rounds || e->op == OP_ROUNDING_SHR) return NULL;
  return build(b, OP_ROUNDING_SHR, (Expr[]){shift.value, integer(b, e, shift.count)}, 2, false);
}

// Whether `e` limits its first operand by values that are uniform, and that fit `type`.
static bool limits_within(Builder *b, Expr e, Type type) {
  if (e->op != OP_MIN && e->op != OP_MAX && e->op != OP_CLAMP) return false;
  for (int i = 1; i < e->count; i++)
    if (unspread(b, e->args[i])->type.lanes > 1 || !range_fits(e->args[i]->range, type))
      return false;
  return true;
}

// `e` saturated to `to`. Saturation keeps order, so it may come before the limits.
static Expr saturated(Builder *b, Expr e, Type to) {
  if (!limits_within(b, e, to)) return build_convert(b, OP_SATURATING_CAST, to, e);
  Expr x = saturated(b, e->args[0], to);
  Expr low = unspread(b, e->args[1]), high = unspread(b, e->args[e->count - 1]);
  if (e->op != OP_MIN && low->range.hi > type_lowest(to)) x = greater(b, x, cast(b, to, low));
  if (e->op != OP_MAX && high->range.lo < type_highest(to)) x = lesser(b, x, cast(b, to, high));
  return x;
}

Expr saturating_idiom(Builder *b, Narrowing *memo, Expr e) {
  if (!may_hold_idiom(b, e)) return NULL;
  Expr wide = e->args[0];
  Type to = type_scalar(e->type);
  if (!type_is_integer(wide->type) || wide->type.bits <= to.bits) return NULL;
  if (e->op == OP_CAST) {
    while (wide->op == OP_CAST && wide->args[0]->type.bits == wide->type.bits &&
           type_is_integer(wide->args[0]->type) && range_fits(wide->args[0]->range, wide->type))
      wide = wide->args[0];
    return range_fits(wide->range, to) && limits_within(b, wide, to) ? saturated(b, wide, to)
                                                                     : NULL;
  }
  return e->op == OP_SATURATING_CAST && type_is_signed(to)
             ? shifted_product(b, memo, shift_of(b, wide), to)
             : NULL;
}
