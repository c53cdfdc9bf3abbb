// Part of the `baseline` pass: rewrites expressions as scalars of 32 bits.
#include "ir/analysis/range.h"
#include "lowering/baseline/words.h"

Type held_type(Type type) {
  type = type_scalar(type);
  if (type_is_bool(type) || type.bits == 32) return type;
  return type_is_signed(type) && type.bits < 32 ? TYPE_I32 : TYPE_U32;
}

// Wraps the integer `x` to a type of up to 32 bits.
static Expr wrapped(Builder *b, Type type, Expr x) {
  x = cast(b, held_type(type), x);
  if (type.bits == 32 || (type_is_integer(type) && range_fits(x->range, type))) return x;
  int spare = 32 - type.bits;
  return type_is_signed(type) ? shr(b, shl(b, x, spare), spare) : mask(b, x, UINT32_MAX >> spare);
}

Words from_bits(Builder *b, Type type, Words bits) {
  if (type.bits == 64) return bits;
  if (type_is_bool(type))
    return (Words){unequal(b, wrapped(b, TYPE_U8, bits.low), word_constant(b, 0))};
  return (Words){type_is_float(held_type(type)) ? float_of(b, bits.low)
                                                : wrapped(b, type_scalar(type), bits.low)};
}

Words to_bits(Builder *b, Type type, Words value) {
  if (type.bits == 64) return value;
  if (type_is_float(value.low->type)) return (Words){reinterpret(b, TYPE_U32, value.low)};
  return (Words){type_is_signed(type) ? wrapped(b, TYPE(CODE_UINT, type.bits), value.low)
                                      : cast(b, TYPE_U32, value.low)};
}

Expr bind_word(Builder *b, Stmt *block, const char *name, Expr value) {
  if (!value->count) return value;
  Symbol *symbol = symbol_new(b->ir, name, value->type, ROLE_VALUE);
  stmt_append(b->ir, block, stmt_let(b->ir, symbol, value));
  return expr_var(b->ir, symbol);
}

static Words constant(Builder *b, Expr e) {
  Type type = type_scalar(e->type);
  if (type_is_bool(type) || type.bits == 32) return (Words){unspread(b, e)};
  uint64_t bits = expr_constant_bits(e);
  return (Words){expr_int(b->ir, held_type(type), (int64_t)bits),
                 type.bits == 64 ? word_constant(b, (int64_t)(bits >> 32)) : NULL};
}

static Expr part_of(Builder *b, const Symbol *whole, const char *suffix) {
  Symbol *part = symbol_new(b->ir, ir_format(b->ir, "%s%s", whole->name, suffix),
                            held_type(whole->type), whole->role);
  part->level = whole->level;
  if (type_is_integer(whole->type) && whole->type.bits <= 32) part->range = whole->range;
  return expr_var(b->ir, part);
}

static Words variable(Rewriter *r, Expr e) {
  Builder *b = r->b;
  // Kernels look at no more of an address than its alignment.
  if (e->symbol->role == ROLE_BUFFER)
    return (Words){word_array_of(r, e->symbol)->start, word_constant(b, 0)};
  if (type_equal(held_type(e->type), e->type)) return (Words){e};
  if (e->type.bits < 64) return (Words){part_of(b, e->symbol, "")};
  Expr low = part_of(b, e->symbol, ".low");
  return (Words){low, part_of(b, e->symbol, ".high")};
}

// The operation of `e`, on operands that are words.
static Expr same_operation(Builder *b, Expr e, const Words *in) {
  Expr args[3] = {in[0].low};
  for (int i = 1; i < e->count; i++) args[i] = in[i].low;
  if (op_info(e->op)->rule == RULE_CONVERT && type_equal(held_type(e->type), args[0]->type))
    return args[0];
  ExprNode shape = *e;
  shape.type = held_type(e->type);
  shape.args = args;
  return expr_intern(b->ir, &shape);
}

static Words converted(Builder *b, Expr e, Words x) {
  Type from = type_scalar(e->args[0]->type), to = type_scalar(e->type);
  if (e->op == OP_REINTERPRET) return from_bits(b, to, to_bits(b, from, x));
  if (to.bits == 64) return from.bits == 64 ? x : pair_from(b, to, x.low);
  Expr value = from.bits == 64 ? pair_to(b, held_type(to), from, x) : same_operation(b, e, &x);
  if (type_is_bool(to) && type_equal(from, TYPE_F32)) value = bit_or(b, value, is_nan(b, x.low));
  return (Words){type_is_integer(to) ? wrapped(b, to, value) : value};
}

static Expr narrow_operation(Builder *b, Expr e, Type type, const Words *in) {
  Expr x = in[0].low;
  switch (e->op) {
  case OP_SATURATING_ADD:
  case OP_SATURATING_SUB:
    x = (e->op == OP_SATURATING_ADD ? add : sub)(b, cast(b, TYPE_I32, x),
                                                 cast(b, TYPE_I32, in[1].low));
    x = clamp(b, x, integer(b, x, type_lowest(type)), integer(b, x, type_highest(type)));
    break;
  case OP_POPCOUNT:
  case OP_CLZ:
  case OP_CTZ:
    x = to_bits(b, type, in[0]).low;
    if (e->op == OP_CTZ) x = bit_or(b, x, integer(b, x, 1 << type.bits));
    x = build(b, e->op, &x, 1, false);
    if (e->op == OP_CLZ) x = sub(b, x, integer(b, x, 32 - type.bits));
    break;
  default: x = same_operation(b, e, in);
  }
  return type_is_bool(e->type) ? x : wrapped(b, type, x);
}

// A driver may assume that there are no NaNs, and then turn a comparison and a choice into a
// minimum. It cannot do that once the comparison depends on its operands' bits.
static Expr compare_floats(Builder *b, Expr e, const Words *in) {
  Expr result = same_operation(b, e, in);
  for (int i = 0; i < e->count; i++) {
    Expr is_unordered = is_nan(b, in[i].low);
    result = e->op == OP_NE ? bit_or(b, result, is_unordered)
                            : bit_and(b, result, invert(b, is_unordered));
  }
  return result;
}

// Likewise, these ignore a NaN by its bits.
static Expr least_or_most(Builder *b, Op op, Expr x, Expr y) {
  Expr result = build(b, op, (Expr[]){x, y}, 2, false);
  return choose(b, is_nan(b, x), y, choose(b, is_nan(b, y), x, result));
}

static Words operation(Builder *b, Expr e, const Words *in) {
  Type type = type_scalar(e->args[e->count - 1]->type);
  if (e->op == OP_BROADCAST || (e->op == OP_FENCE && type.bits != 32)) return in[0];
  if (e->op == OP_IN_WORD) return (Words){cast(b, TYPE_U32, in[0].low)};
  if (op_info(e->op)->rule == RULE_CHOICE) {
    Expr low[] = {in[0].low, in[1].low, in[2].low}, high[] = {in[0].low, in[1].high, in[2].high};
    return (Words){build(b, e->op, low, 3, e->strict),
                   type.bits == 64 ? build(b, e->op, high, 3, false) : NULL};
  }
  if (op_info(e->op)->rule == RULE_CONVERT) return converted(b, e, in[0]);
  if (type.bits == 64) return pair_operation(b, e->op, type, in);
  if (type_is_integer(type) && type.bits < 32) return (Words){narrow_operation(b, e, type, in)};
  if (type_is_float(type) && type_is_bool(e->type)) return (Words){compare_floats(b, e, in)};
  if (type_is_float(type) && (e->op == OP_MIN || e->op == OP_MAX))
    return (Words){least_or_most(b, e->op, in[0].low, in[1].low)};
  if (type_is_float(type) && e->op == OP_CLAMP)
    return (Words){
        least_or_most(b, OP_MIN, least_or_most(b, OP_MAX, in[0].low, in[1].low), in[2].low)};
  return (Words){same_operation(b, e, in)};
}

static bool computes_in_f64(Expr e) {
  return e->op != OP_REINTERPRET && e->op != OP_BROADCAST && e->op != OP_FENCE &&
         op_info(e->op)->rule != RULE_CHOICE &&
         (type_equal(type_scalar(e->type), TYPE_F64) ||
          type_equal(type_scalar(e->args[0]->type), TYPE_F64));
}

static Words lane_of(Rewriter *r, Expr e, int lane) {
  Ir *ir = r->b->ir;
  if (e->op == OP_CONST) return constant(r->b, e);
  if (e->op == OP_VAR) return variable(r, e);
  if (e->op == OP_RAMP) {
    Expr step = expr_op2(ir, OP_MUL, e->args[1], expr_int(ir, e->args[1]->type, lane));
    return *words_of(r, expr_op2(ir, OP_ADD, e->args[0], step));
  }
  if (e->op == OP_SHUFFLE) {
    int pick = e->picks[lane];
    const Expr *arg = e->args;
    for (; pick >= (*arg)->type.lanes; arg++) pick -= (*arg)->type.lanes;
    return words_of(r, *arg)[pick];
  }
  if (computes_in_f64(e)) {
    Expr emulated = r->emulates_f64 ? in_integers(r->b, e) : NULL;
    r->impossible |= !emulated;
    return words_of(r, emulated ? spread(r->b, emulated, e->type.lanes)
                                : expr_int(ir, e->type, 0))[lane];
  }
  Words in[3] = {0};
  for (int i = 0; i < e->count; i++)
    in[i] = words_of(r, e->args[i])[e->args[i]->type.lanes > 1 ? lane : 0];
  return operation(r->b, e, in);
}

const Words *words_of(Rewriter *r, Expr e) {
  Words *lanes = map_get(&r->values, e);
  if (lanes) return lanes;
  lanes = e->op == OP_LOAD ? load_words(r, e) : ir_array(r->b->ir, Words, e->type.lanes);
  for (int i = 0; e->op != OP_LOAD && i < e->type.lanes; i++) lanes[i] = lane_of(r, e, i);
  ir_put(r->b->ir, &r->values, e, lanes);
  return lanes;
}
