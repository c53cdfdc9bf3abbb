// Builds machine operations on operands that may be a mix of scalars and vectors.
#include "lowering/expand/build.h"

#include "ir/simplify/fold.h"

Expr spread(Builder *b, Expr x, int lanes) {
  if (x->type.lanes == lanes) return x;
  Type type = type_with_lanes(x->type, lanes);
  if (expr_is_const(x))
    return expr_intern(b->ir, &(ExprNode){OP_CONST, type, .integer = x->integer});
  return expr_intern(b->ir, &(ExprNode){OP_BROADCAST, type, .count = 1, .args = &x});
}

Expr unspread(Builder *b, Expr x) {
  if (x->op == OP_BROADCAST) return x->args[0];
  if (!expr_is_const(x) || x->type.lanes == 1) return x;
  return expr_intern(b->ir, &(ExprNode){OP_CONST, type_scalar(x->type), .integer = x->integer});
}

static Expr finish(Builder *b, const ExprNode *shape) {
  Expr folded = fold_constants(b->ir, shape);
  return folded ? folded : expr_intern(b->ir, shape);
}

// Folds a select with a constant condition or equal arms, or `&&` or `||` with a constant side.
static Expr decide(Op op, const Expr *args) {
  if (op == OP_SELECT && expr_is_const(args[0])) return args[args[0]->integer ? 1 : 2];
  if (op == OP_SELECT && args[1] == args[2]) return args[1];
  if ((op != OP_AND && op != OP_OR) || !type_is_bool(args[0]->type)) return NULL;
  for (int i = 0; i < 2; i++)
    if (expr_is_const(args[i])) return args[(args[i]->integer != 0) == (op == OP_OR) ? i : 1 - i];
  return NULL;
}

Expr build(Builder *b, Op op, const Expr *args, int count, bool strict) {
  Expr decided = decide(op, args);
  if (decided) return decided;
  Expr matched[3] = {args[0]};
  int lanes = 1;
  for (int i = 0; i < count; i++)
    if (args[i]->type.lanes > lanes) lanes = args[i]->type.lanes;
  for (int i = op == OP_SELECT; i < count; i++) matched[i] = spread(b, args[i], lanes);
  return finish(
      b, &(ExprNode){op, expr_result_type(op, matched), strict, .count = count, .args = matched});
}

Expr build_convert(Builder *b, Op op, Type type, Expr x) {
  type = type_with_lanes(type, x->type.lanes);
  if (type_equal(type, x->type)) return x;
  if (op == OP_REINTERPRET && x->op == op) return build_convert(b, op, type, x->args[0]);
  return finish(b, &(ExprNode){op, type, true, .count = 1, .args = &x});
}

Expr choose_rarely(Builder *b, Expr condition, Expr rare, Expr usual) {
  Expr e = choose(b, condition, rare, usual);
  // A loop-invariant select is hoisted out of the loops, which a branch would prevent.
  if (expr_is_const(condition) || rare == usual ||
      (!on_gpu(b) && !e->level && !(e->has & HAS_LOAD)))
    return e;
  return expr_op(b->ir, OP_RARE_SELECT, e->args, 3, true);
}

Expr sign_bit(Builder *b, Expr x) {
  return mask(b, bits_of(b, x), x->type.bits == 32 ? INT32_MIN : INT64_MIN);
}

Expr flip_sign(Builder *b, Expr x, Expr sign) {
  return float_of(b, bit_xor(b, bits_of(b, x), sign));
}

Expr with_sign_of(Builder *b, Expr x, Expr from) { return flip_sign(b, x, sign_bit(b, from)); }

// A Vulkan driver may fold `x != x` to false, so an f32 is tested by its bits. An f64 is not, as
// NVIDIA's driver misjudges the bits of one that was widened from an f32.
bool classifies_by_bits(const Builder *b, Expr x) {
  return machine(b)->may_ignore_nans && x->type.bits == 32;
}

Expr is_nan(Builder *b, Expr x) {
  if (!classifies_by_bits(b, x)) return unequal(b, x, x);
  Expr size = mask(b, bits_of(b, x), INT32_MAX);
  return less(b, integer(b, size, (int64_t)(2 * exponent_bias(x) + 1) << mantissa_bits(x)), size);
}
