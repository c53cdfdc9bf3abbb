// Gives the operands of the fixed-point builtins their types.
#include "compiler/front/fixed_point.h"

// Evaluates `count` arguments, of which the first `integers` must be integers.
static void evaluate_operands(Front *f, const Builtin *builtin, const Node *call, Scope *scope,
                              int count, int integers, Value *args) {
  expect_arguments(f, call, builtin->name, count, count);
  for (int i = 0; i < count; i++) {
    Pos pos = node_start(call->list.items[i]);
    Value v = args[i] = elaborate(f, call->list.items[i], scope);
    expect_number(f, v, pos);
    if (i < integers && (is_float_value(v) || (!is_untyped(v) && type_is_bool(v.expr->type))))
      ir_error(f->ir, pos, "'%s' takes integers, but this operand is %s", builtin->name,
               describe_value(f, v));
  }
}

Value call_widening(Front *f, const Builtin *builtin, const Node *call, Scope *scope) {
  Value args[2];
  evaluate_operands(f, builtin, call, scope, 2, 2, args);
  Pos pos = call->pos;
  int widened = op_info(builtin->op)->rule == RULE_SHIFT ? 1 : 2;
  Type wide = TYPE(builtin->op == OP_SUB ? CODE_INT : CODE_UINT, 0);
  for (int i = 0; i < widened; i++) {
    if (is_untyped(args[i]))
      args[i] =
          value_of(convert_value(f, args[i], common_type(f, args, 2, builtin->name, pos), pos));
    Type own = args[i].expr->type;
    if (own.bits == 64)
      ir_error(
          f->ir, node_start(call->list.items[i]),
          "'%s' doubles the width, but no type is wider than %s%s", builtin->name, type_name(own),
          builtin->op == OP_MUL ? "; mul_shift_right(a, b, 64) is the product's upper half" : "");
    if (type_is_signed(own)) wide.code = CODE_INT;
    if (2 * own.bits > wide.bits) wide.bits = (uint8_t)(2 * own.bits);
  }
  for (int i = 0; i < widened; i++) args[i] = value_of(cast_value(f, args[i], wide, pos));
  return apply_op(f, builtin->op, BUILTIN_INTEGER, args, 2, builtin->name, pos);
}

// The operation on two values of one type, and `last`.
static Value apply_to_pair(Front *f, const Builtin *builtin, const Value *pair, Type type,
                           Expr last, Pos pos) {
  Expr first = convert_value(f, pair[0], type, pos), second = convert_value(f, pair[1], type, pos);
  return value_of(typed_op(f, builtin->op, (Expr[]){first, second, last}, 3, pos));
}

static Expr unsigned_count(Front *f, const Builtin *builtin, Value count, Pos pos) {
  enum { MOST = 129 }; // Any larger count gives the same result.
  if (count.kind == VALUE_INTEGER) {
    if (count.integer < 0)
      ir_error(f->ir, pos, "the count of '%s' cannot be negative", builtin->name);
    return expr_int(f->ir, TYPE_U32, count.integer > MOST ? MOST : (int64_t)count.integer);
  }
  Expr e = with_default_type(f, count, pos);
  if (e->range.lo < 0) e = build2(f, OP_MAX, e, expr_int(f->ir, e->type, 0), pos);
  return build_cast(f, TYPE(CODE_UINT, e->type.bits), e, pos);
}

Value call_mul_shift_right(Front *f, const Builtin *builtin, const Node *call, Scope *scope) {
  Value args[3];
  evaluate_operands(f, builtin, call, scope, 3, 3, args);
  Type type = common_type(f, args, 2, builtin->name, call->pos);
  Expr count = unsigned_count(f, builtin, args[2], node_start(call->list.items[2]));
  return apply_to_pair(f, builtin, args, type, count, call->pos);
}

// As a value of the unsigned `type`, whose highest stands for 1.
static Expr scaled_weight(Front *f, Value weight, Type type, Pos pos) {
  uint64_t one = UINT64_MAX >> (64 - type.bits);
  if (is_float_value(weight)) {
    if (weight.kind == VALUE_REAL && !(weight.real >= 0 && weight.real <= 1))
      ir_error(f->ir, pos, "a float weight of 'integer_lerp' is from 0 to 1, but this is %g",
               weight.real);
    Expr e = with_default_type(f, weight, pos);
    e = build_cast(f, type.bits >= 32 ? TYPE_F64 : arithmetic_type(e->type), e, pos);
    return build_cast(f, type, build2(f, OP_MUL, e, expr_real(f->ir, e->type, (double)one), pos),
                      pos);
  }
  if (is_untyped(weight)) return convert_value(f, weight, type, pos);
  Expr e = weight.expr;
  if (e->type.code != CODE_UINT)
    ir_error(f->ir, pos,
             "the weight of 'integer_lerp' is a float from 0 to 1, or an unsigned integer whose "
             "maximum stands for 1, but this is %s",
             type_name(e->type));
  if (e->type.bits > type.bits)
    e = build2(f, OP_DIV, e,
               expr_int(f->ir, e->type, (int64_t)((UINT64_MAX >> (64 - e->type.bits)) / one)), pos);
  if (e->type.bits >= type.bits) return build_cast(f, type, e, pos);
  Expr repeat = expr_int(f->ir, type, (int64_t)(one / (uint64_t)type_highest(e->type)));
  return build2(f, OP_MUL, build_cast(f, type, e, pos), repeat, pos);
}

Value call_integer_lerp(Front *f, const Builtin *builtin, const Node *call, Scope *scope) {
  Value args[3];
  evaluate_operands(f, builtin, call, scope, 3, 2, args);
  Type type = common_type(f, args, 2, builtin->name, call->pos);
  Expr weight =
      scaled_weight(f, args[2], TYPE(CODE_UINT, type.bits), node_start(call->list.items[2]));
  return apply_to_pair(f, builtin, args, type, weight, call->pos);
}
