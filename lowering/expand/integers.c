// Shifts by any count, absolute differences, saturating casts and mux.
#include "lowering/expand/expansions.h"

#include "ir/analysis/range.h"

// `count` is unsigned, and at most `highest`.
static Expr shift_one_way(Builder *b, bool left, Expr x, Expr count, int64_t highest) {
  Op op = left ? OP_SHIFT_LEFT : OP_SHIFT_RIGHT;
  int last = x->type.bits - 1;
  if (highest <= last) return build(b, op, (Expr[]){x, cast(b, x->type, count)}, 2, false);
  Expr limit = integer(b, count, last);
  if (!left && type_is_signed(x->type))
    return shift_right(b, x, cast(b, x->type, lesser(b, count, limit)));
  Expr shifted = build(b, op, (Expr[]){x, mask(b, cast(b, x->type, count), last)}, 2, false);
  return choose(b, at_most(b, count, limit), shifted, integer(b, x, 0));
}

Expr expand_shift(Builder *b, Op op, Expr x, Operand count) {
  Expr n = count.value;
  Range r = count.range;
  Expr forward = shift_one_way(b, op == OP_SHL, x, as_unsigned(b, n), r.lo < 0 ? INT64_MAX : r.hi);
  if (r.lo >= 0 || !type_is_signed(n->type)) return forward;
  int64_t highest = r.hi > 0 || r.lo == INT64_MIN ? INT64_MAX : -r.lo;
  Expr backward = shift_one_way(b, op != OP_SHL, x, as_unsigned(b, negate(b, n)), highest);
  return r.hi <= 0 ? backward : choose(b, less(b, n, integer(b, n, 0)), backward, forward);
}

Expr expand_absd(Builder *b, Expr x, Expr y) {
  return as_unsigned(b, sub(b, greater(b, x, y), lesser(b, x, y)));
}

// Halves the width until it is that of `to`.
static Expr narrow_by_halves(Builder *b, Type to, Operand x) {
  Expr v = x.value;
  while (v->op == OP_CAST && type_is_integer(v->args[0]->type) && v->args[0]->type.bits > to.bits &&
         range_fits(v->args[0]->range, v->type))
    v = v->args[0];
  while (v->type.bits > to.bits) {
    bool keeps_sign = type_is_signed(v->type) && (type_is_signed(to) || v->type.bits > 2 * to.bits);
    Type half = TYPE(keeps_sign ? CODE_INT : CODE_UINT, v->type.bits / 2);
    v = build_convert(b, range_fits(x.range, half) ? OP_CAST : OP_SATURATING_NARROW, half, v);
  }
  if (type_is_signed(to) && !type_is_signed(v->type))
    v = lesser(b, v, integer(b, v, type_highest(to)));
  return cast(b, to, v);
}

Expr expand_saturation(Builder *b, Type to, Operand x) {
  Expr v = x.value;
  if (machine(b)->has_fixed_point && v->type.lanes > 1 && to.bits < v->type.bits)
    return narrow_by_halves(b, to, x);
  int64_t lo = type_lowest(to), hi = type_highest(to);
  bool from_u64 = v->type.code == CODE_UINT && v->type.bits == 64;
  bool too_low = type_is_signed(v->type) && x.range.lo < lo;
  bool too_high = x.range.hi > hi || (from_u64 && type_is_signed(to) && x.range.hi == INT64_MAX);
  // A clamp at both ends is what becomes a saturating pack.
  if (v->type.lanes > 1 && type_is_signed(v->type) && to.bits < v->type.bits &&
      (too_low || too_high))
    too_low = too_high = true;
  if (too_low) v = greater(b, v, integer(b, v, lo));
  if (too_high) v = lesser(b, v, integer(b, v, hi));
  return cast(b, to, v);
}

static Expr look_up(Builder *b, Expr index, const Expr *arms, int count, Map *tables) {
  Type type = type_scalar(arms[0]->type);
  int bytes = type_bytes(type);
  Type stored = type.bits <= 16 && !type_is_integer(type) ? TYPE(CODE_UINT, 8 * bytes) : type;
  // Nodes are interned, so one with the entries as its operands is a key for the table's contents.
  Expr key = expr_intern(
      b->ir, &(ExprNode){OP_SHUFFLE, type, .picks = (int[]){0}, .count = count, .args = arms});
  Symbol *table = map_get(tables, key);
  if (!table) {
    uint8_t *data = ir_array(b->ir, uint8_t, (size_t)count *bytes), *next = data;
    for (int i = 0; i < count; i++)
      for (int byte = 0; byte < bytes; byte++)
        *next++ = (uint8_t)(expr_constant_bits(arms[i]) >> 8 * byte);
    table = symbol_data(b->ir, "table", stored, data, (size_t)count * bytes);
    ir_put(b->ir, tables, key, table);
  }
  Expr entry = expr_load(b->ir, type_with_lanes(stored, index->type.lanes), table,
                         cast(b, TYPE_I32, index), expr_bool(b->ir, true));
  return type_is_bool(type) ? unequal(b, entry, integer(b, entry, 0)) : reinterpret(b, type, entry);
}

// Null unless the machine can hold the table in registers, and permute it.
static Expr permute_constants(Builder *b, Expr index, const Expr *arms, int count) {
  Type type = type_with_lanes(arms[0]->type, index->type.lanes);
  LaneMoves moves = device_lane_moves(b->device, type);
  if (!lane_moves_hold(moves, count, type.lanes)) return NULL;
  ExprList operands = {0};
  ir_push(b->ir, &operands, cast(b, TYPE_I32, index));
  for (int at = 0; at < count; at += moves.permuted) {
    int *picks = ir_array(b->ir, int, moves.permuted),
        length = (int)min64(moves.permuted, count - at);
    for (int i = 0; i < length; i++) picks[i] = i;
    ir_push(b->ir, &operands, expr_shuffle(b->ir, arms + at, length, picks, moves.permuted));
  }
  return expr_intern(
      b->ir, &(ExprNode){OP_PERMUTE, type, .count = operands.count, .args = operands.items});
}

// A tree with one condition for each bit of the index.
static Expr choose_by_bits(Builder *b, Expr index, const Expr *arms, int count) {
  if (count == 1) return arms[0];
  int half = 1 << (31 - __builtin_clz((unsigned)count - 1));
  Expr clear = equal(b, mask(b, index, half), integer(b, index, 0));
  Expr low = choose_by_bits(b, index, arms, half);
  return choose(b, clear, low, choose_by_bits(b, index, arms + half, count - half));
}

enum { MOST_COMPARED = 4, MOST_BLENDED = 16 };

Expr expand_mux(Builder *b, Operand index, const Expr *arms, int count, Map *tables) {
  Expr i = index.value;
  if (index.range.lo >= 0 && index.range.hi < count) count = (int)index.range.hi + 1;
  if (count <= MOST_COMPARED) {
    Expr result = arms[count - 1];
    for (int k = count - 2; k >= 0 && k >= index.range.lo; k--)
      result = choose(b, equal(b, i, integer(b, i, k)), arms[k], result);
    return result;
  }
  // As unsigned, a negative index is past the end, provided that it is wide enough.
  if (count > type_highest(i->type)) i = cast(b, TYPE_I32, i);
  i = as_unsigned(b, i);
  if (!range_within(index.range, 0, count - 1)) i = lesser(b, i, integer(b, i, count - 1));

  bool are_constants = true;
  for (int k = 0; k < count; k++) are_constants &= expr_is_const(arms[k]);
  Expr permuted = are_constants ? permute_constants(b, i, arms, count) : NULL;
  if (permuted) return permuted;
  bool use_table = are_constants && (i->type.lanes == 1 || count > MOST_BLENDED);
  return use_table ? look_up(b, i, arms, count, tables) : choose_by_bits(b, i, arms, count);
}
