// Moves vector arithmetic on widened integers into the narrowest lanes that hold it.
//
//   u8((i32(a) + 2 * i32(b) + i32(c)) / 4)      u8((u16(a) + 2 * u16(b) + u16(c)) / 4)
//
// The low bits of a sum or a product depend only on its operands' low bits. Other operations move
// only when their operands' ranges fit. Nothing moves unless all that it reads was narrow already.
#include "lowering/expand/expansions.h"

#include "ir/analysis/range.h"

typedef struct Narrower {
  Builder *b;
  Narrowing *memo;
} Narrower;

static Expr low_bits(Narrower *n, Expr e, Type to);

static bool operands_fit(Expr e, Type type) {
  for (int i = 0; i < e->count; i++)
    if (!range_fits(e->args[i]->range, type)) return false;
  return true;
}

// Rebuilds `e` in the type `to`, from the low bits of its operands. Those before `first` are kept.
static Expr rebuild(Narrower *n, Expr e, int first, Type to) {
  Expr args[3] = {e->args[0]};
  for (int i = first; i < e->count; i++) {
    args[i] = low_bits(n, e->args[i], to);
    if (!args[i]) return NULL;
  }
  return expr_op(n->b->ir, e->op, args, e->count, false);
}

// Rebuilds `e` in lanes of `bits` bits if all its operands' values fit in them; otherwise null.
static Expr rebuild_exactly(Narrower *n, Expr e, int bits) {
  Type type = TYPE(CODE_UINT, bits);
  if (!operands_fit(e, type)) type.code = CODE_INT;
  return operands_fit(e, type) ? rebuild(n, e, 0, type) : NULL;
}

// Matches a sum or a difference that is clamped to the range of `to`: min(i32(a) + i32(b), 255)
// becomes saturating_add(a, b). Otherwise null.
static Expr saturating_form(Narrower *n, Expr e, Type to) {
  if (e->op != OP_MIN && e->op != OP_MAX && e->op != OP_CLAMP) return NULL;
  Expr sum = e->args[0], last = e->args[e->count - 1];
  if ((sum->op != OP_ADD && sum->op != OP_SUB) || !operands_fit(sum, to) ||
      !expr_is_const(e->args[1]) || !expr_is_const(last))
    return NULL;
  Range exact = range_unwrapped(sum), whole = range_of_type(to);
  bool low_end = e->op == OP_MIN ? exact.lo >= whole.lo : e->args[1]->integer == whole.lo;
  bool high_end = e->op == OP_MAX ? exact.hi <= whole.hi : last->integer == whole.hi;
  if (!low_end || !high_end || !range_fits(exact, sum->type) || !range_fits(last->range, to) ||
      !range_fits(e->args[1]->range, to))
    return NULL;
  Expr x = low_bits(n, sum->args[0], to), y = low_bits(n, sum->args[1], to);
  Op op = sum->op == OP_ADD ? OP_SATURATING_ADD : OP_SATURATING_SUB;
  return x && y ? expr_op2(n->b->ir, op, x, y) : NULL;
}

static Expr find_low_bits(Narrower *n, Expr e, Type to) {
  Builder *b = n->b;
  Expr saturating = saturating_form(n, e, to);
  if (saturating) return saturating;
  Expr idiom = fixed_point_idiom(b, n->memo, e);
  if (idiom) return low_bits(n, idiom, to);
  switch (e->op) {
  case OP_CONST:
  case OP_BROADCAST: return spread(b, cast(b, to, unspread(b, e)), e->type.lanes);
  case OP_CAST:
    if (type_is_float(e->args[0]->type)) return NULL;
    return e->args[0]->type.bits <= to.bits ? cast(b, to, e->args[0]) : low_bits(n, e->args[0], to);
  case OP_MUL:
  case OP_SHL:
    // x86 does these to bytes by widening them.
    if (to.bits == 8 && !machine(b)->has_byte_multiply) return NULL;
    return e->op == OP_MUL || range_within(e->args[1]->range, 0, to.bits - 1) ? rebuild(n, e, 0, to)
                                                                              : NULL;
  case OP_ADD:
  case OP_SUB:
  case OP_NEG:
  case OP_AND:
  case OP_OR:
  case OP_XOR:
  case OP_NOT: return rebuild(n, e, 0, to);
  case OP_SELECT: return rebuild(n, e, 1, to);
  case OP_DIV:
  case OP_MOD:
  case OP_SHR:
  case OP_ROUNDING_SHR:
  case OP_HALVING_ADD:
  case OP_HALVING_SUB:
  case OP_ROUNDING_HALVING_ADD:
  case OP_MIN:
  case OP_MAX:
  case OP_CLAMP:
  case OP_ABS:
  case OP_ABSD: {
    Expr exact = rebuild_exactly(n, e, to.bits);
    return exact ? cast(b, to, exact) : NULL;
  }
  default: return NULL;
  }
}

// `e`, which is wider, modulo the width of `to`; or null if that takes wide lanes to compute.
static Expr low_bits(Narrower *n, Expr e, Type to) {
  if (e->type.bits <= to.bits) return cast(n->b, to, e);
  Map *done = &n->memo->done[2 * (to.bits / 16) + type_is_signed(to)];
  Expr known = map_get(done, e);
  if (known) return known == e ? NULL : known;
  Expr low = find_low_bits(n, e, to);
  ir_put(n->b->ir, done, e, low ? low : e);
  return low;
}

static Expr narrow_to(Narrower *n, Expr e, int bits) {
  Expr first = e->args[0];
  if (op_info(e->op)->rule == RULE_COMPARE)
    return type_is_integer(first->type) && first->type.bits > bits ? rebuild_exactly(n, e, bits)
                                                                   : NULL;
  if (!type_is_integer(e->type)) return NULL;
  Type type = TYPE(e->range.lo < 0 ? CODE_INT : CODE_UINT, bits);
  Expr low = NULL;
  if (e->op == OP_SATURATING_CAST) {
    if (!type_is_integer(first->type) || e->type.bits > bits || bits >= first->type.bits)
      return NULL;
    Range ends = range_intersect(range_of_type(e->type), range_of_type(first->type));
    Expr clamped = clamp(n->b, first, integer(n->b, first, ends.lo), integer(n->b, first, ends.hi));
    low = low_bits(n, clamped, type);
  } else if (e->op == OP_CAST) {
    if (type_is_integer(first->type) && e->type.bits <= bits && bits < first->type.bits)
      low = low_bits(n, first, type);
  } else if (e->op != OP_BROADCAST && e->type.bits > bits && range_fits(e->range, type)) {
    low = low_bits(n, e, type);
  }
  return low ? cast(n->b, e->type, low) : NULL;
}

Expr narrow_lanes(Builder *b, Narrowing *memo, Expr e) {
  if (e->type.lanes == 1 || !e->count || on_gpu(b)) return NULL;
  Narrower n = {b, memo};
  Expr narrow = narrow_to(&n, e, 8);
  if (!narrow) narrow = narrow_to(&n, e, 16);
  // Only some machines saturate and round in 32 bits, which is what 64-bit lanes are mostly for.
  return narrow || !machine(b)->has_fixed_point ? narrow : narrow_to(&n, e, 32);
}

Expr narrow_exactly(Builder *b, Narrowing *memo, Expr e, Type to) {
  return range_fits(e->range, to) ? low_bits(&(Narrower){b, memo}, e, to) : NULL;
}
