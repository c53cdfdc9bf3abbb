// Operators and arithmetic builtins, on typed values and on constants that have no type yet.
#include "compiler/front/elaborate.h"

#include "ir/simplify/fold.h"

#include <string.h>

// A result that neither i64 nor u64 holds wraps, as a u64 if an operand needed to be one.
static Value wrapped(Int128 n, Int128 a, Int128 b) {
  if (n >= INT64_MIN && n <= UINT64_MAX) return value_integer(n);
  if (a > INT64_MAX || b > INT64_MAX) return value_integer((uint64_t)n);
  return value_integer((int64_t)n);
}

static Value multiply(Int128 a, Int128 b) {
  Int128 product;
  if (__builtin_mul_overflow(a, b, &product)) return value_integer((uint64_t)product);
  return wrapped(product, a, b);
}

static Value shift_left(Int128 a, Int128 count) {
  if (count < 0) return value_integer(a >> (count < -64 ? 64 : (int)-count));
  return count >= 64 ? value_integer(0) : multiply(a, (Int128)1 << (int)count);
}

static Int128 remainder_of(Int128 a, Int128 b) {
  Int128 rest = b ? a % b : 0;
  return rest < 0 ? rest + (b < 0 ? -b : b) : rest;
}

static Value fold_integers(Front *f, Op op, const Value *args, int count) {
  Int128 a = args[0].integer, b = count > 1 ? args[1].integer : 0;
  switch (op) {
  case OP_ADD: return wrapped(a + b, a, b);
  case OP_SUB: return wrapped(a - b, a, b);
  case OP_MUL: return multiply(a, b);
  case OP_DIV: return wrapped(b ? (a - remainder_of(a, b)) / b : 0, a, b);
  case OP_MOD: return value_integer(remainder_of(a, b));
  case OP_NEG: return wrapped(-a, a, b);
  case OP_MIN: return value_integer(a < b ? a : b);
  case OP_MAX: return value_integer(a > b ? a : b);
  case OP_CLAMP: a = a > b ? a : b; return value_integer(a < args[2].integer ? a : args[2].integer);
  case OP_ABS:
  case OP_ABSD: return wrapped(a < b ? b - a : a - b, a, b);
  case OP_AND: return wrapped(a & b, a, b);
  case OP_OR: return wrapped(a | b, a, b);
  case OP_XOR: return wrapped(a ^ b, a, b);
  case OP_NOT: return wrapped(~a, a, b);
  case OP_SHL: return shift_left(a, b);
  case OP_SHR: return shift_left(a, -b);
  case OP_EQ: return value_of(expr_bool(f->ir, a == b));
  case OP_NE: return value_of(expr_bool(f->ir, a != b));
  case OP_LT: return value_of(expr_bool(f->ir, a < b));
  case OP_LE: return value_of(expr_bool(f->ir, a <= b));
  default: ir_bug(f->ir, "'%s' has no rule for constants", op_info(op)->spelling);
  }
}

static Value fold_reals(Front *f, Op op, const Value *args, int count, Pos pos) {
  Expr wide[3] = {0};
  for (int i = 0; i < count; i++) wide[i] = cast_value(f, args[i], TYPE_F64, pos);
  Expr e = fold_constants(
      f->ir, &(ExprNode){op, expr_result_type(op, wide), .count = count, .args = wide});
  return type_is_bool(e->type) ? value_of(e) : value_real(e->real);
}

bool is_float_value(Value v) {
  return v.kind == VALUE_EXPR ? type_is_float(v.expr->type) : is_untyped_real(v);
}

static bool is_bool_value(Value v) { return v.kind == VALUE_EXPR && type_is_bool(v.expr->type); }

static void check_operand(Front *f, Op op, BuiltinForm form, Value v, const char *what, Pos pos) {
  TypeRule rule = op_info(op)->rule;
  expect_number(f, v, pos);
  if (is_bool_value(v) && rule != RULE_BITS && rule != RULE_COMPARE)
    ir_error(f->ir, pos, "'%s' takes numbers, and a bool needs a cast, as in i32(...)", what);
  if (form == BUILTIN_INTEGER && is_float_value(v))
    ir_error(f->ir, pos, "'%s' takes integers, but this operand is %s%s", what,
             describe_value(f, v), op == OP_XOR ? "; for a power use pow(a, b)" : "");
}

// The count keeps its own type, so that it can be negative beside an unsigned value.
static Value shift(Front *f, Op op, Value a, Value count, Pos pos) {
  Expr by;
  if (count.kind == VALUE_INTEGER) {
    // Larger counts give the same result. A bit that is shifted out by 64 may still round.
    int most = op_is_fixed_point(op) ? 65 : 64;
    Int128 n = count.integer > most ? most : count.integer;
    by = expr_int(f->ir, TYPE_I32, n < -most ? -most : (int64_t)n);
  } else {
    by = with_default_type(f, count, pos);
  }
  Expr value = is_untyped(a) ? convert_value(f, a, by->type, pos) : a.expr;
  return value_of(build2(f, op, value, by, pos));
}

Value apply_op(Front *f, Op op, BuiltinForm form, const Value *args, int count, const char *what,
               Pos pos) {
  // Bit counts and saturation depend on a width, so untyped constants get a type here.
  bool literals = op_info(op)->rule != RULE_INTEGER && !op_is_fixed_point(op), any_float = false;
  for (int i = 0; i < count; i++) {
    check_operand(f, op, form, args[i], what, pos);
    literals &= is_literal(args[i]);
    any_float |= is_float_value(args[i]);
  }
  if (op == OP_LERP) check_lerp_weight(f, args, pos);
  if (literals && (any_float || form == BUILTIN_FLOAT)) return fold_reals(f, op, args, count, pos);
  if (literals) return fold_integers(f, op, args, count);
  if (op_info(op)->rule == RULE_SHIFT) return shift(f, op, args[0], args[1], pos);

  Type type = form == BUILTIN_FLOAT && !any_float
                  ? TYPE_F32
                  : arithmetic_type(common_type(f, args, count, what, pos));
  Expr typed[3] = {0};
  for (int i = 0; i < count; i++) typed[i] = convert_value(f, args[i], type, pos);
  return value_of(typed_op(f, op, typed, count, pos));
}

Value apply_unary(Front *f, TokenKind op, Value a, Pos pos) {
  if (op == TOKEN_MINUS) return apply_op(f, OP_NEG, BUILTIN_NUMBER, &a, 1, "-", pos);
  if (op == TOKEN_BANG)
    as_condition(f, a, pos);
  else if (is_bool_value(a))
    ir_error(f->ir, pos, "'~' takes an integer; the opposite of a bool is '!'");
  return apply_op(f, OP_NOT, BUILTIN_INTEGER, &a, 1, token_spelling(op), pos);
}

Value apply_binary(Front *f, TokenKind op, Value a, Value b, Pos pos) {
  static const struct {
    Op op;
    BuiltinForm form;
  } meanings[TOKEN_COUNT] = {
      [TOKEN_OR_OR] = {OP_OR, BUILTIN_INTEGER},
      [TOKEN_AND_AND] = {OP_AND, BUILTIN_INTEGER},
      [TOKEN_OR] = {OP_OR, BUILTIN_INTEGER},
      [TOKEN_AND] = {OP_AND, BUILTIN_INTEGER},
      [TOKEN_XOR] = {OP_XOR, BUILTIN_INTEGER},
      [TOKEN_SHL] = {OP_SHL, BUILTIN_INTEGER},
      [TOKEN_SHR] = {OP_SHR, BUILTIN_INTEGER},
      [TOKEN_EQ] = {OP_EQ},
      [TOKEN_NE] = {OP_NE},
      [TOKEN_LT] = {OP_LT},
      [TOKEN_LE] = {OP_LE},
      [TOKEN_GT] = {OP_LT},
      [TOKEN_GE] = {OP_LE},
      [TOKEN_PLUS] = {OP_ADD},
      [TOKEN_PLUS_IS] = {OP_ADD},
      [TOKEN_MINUS] = {OP_SUB},
      [TOKEN_MINUS_IS] = {OP_SUB},
      [TOKEN_TIMES] = {OP_MUL},
      [TOKEN_TIMES_IS] = {OP_MUL},
      [TOKEN_SLASH] = {OP_DIV},
      [TOKEN_PERCENT] = {OP_MOD},
  };
  if (op == TOKEN_RANGE) return make_range(f, a, b, pos);
  if ((op == TOKEN_EQ || op == TOKEN_NE) && a.kind == b.kind &&
      (a.kind == VALUE_TYPE || a.kind == VALUE_STRING)) {
    bool same = a.kind == VALUE_TYPE ? type_equal(a.type, b.type) : !strcmp(a.string, b.string);
    return value_of(expr_bool(f->ir, same == (op == TOKEN_EQ)));
  }
  if (op == TOKEN_OR_OR || op == TOKEN_AND_AND) {
    Expr left = as_condition(f, a, pos), right = as_condition(f, b, pos);
    // So that `if enabled && n > 0` is known when `enabled` alone decides it.
    if (expr_is_const(left)) return expr_is_true(left) == (op == TOKEN_OR_OR) ? a : b;
    if (expr_is_int(right, op == TOKEN_AND_AND)) return a;
  }
  // Mixing a bool and a number would get the advice to cast, which is wrong for these two mistakes.
  if (is_number(a) && is_number(b) && is_bool_value(a) != is_bool_value(b)) {
    if (is_bool_value(a) && (meanings[op].op == OP_LT || meanings[op].op == OP_LE))
      ir_error(f->ir, pos, "comparisons do not chain; write a < x && x < b");
    if (op == TOKEN_AND || op == TOKEN_OR || op == TOKEN_XOR)
      ir_error(f->ir, pos,
               "'%s' mixes bool with %s; a comparison binds more tightly, so add brackets, as in "
               "(a %s b) == 0, or else cast the bool",
               token_spelling(op), describe_value(f, is_bool_value(a) ? b : a), token_spelling(op));
  }
  bool swaps = op == TOKEN_GT || op == TOKEN_GE;
  return apply_op(f, meanings[op].op, meanings[op].form, (Value[]){swaps ? b : a, swaps ? a : b}, 2,
                  token_spelling(op), pos);
}
