// The simplifying constructors: the steps that every new node goes through.
#include "ir/simplify/simplify.h"

#include "ir/analysis/range.h"
#include "ir/simplify/fold.h"
#include "ir/simplify/rules.h"

enum { FEW = 4 };

static Expr *scratch(Ir *ir, int count, Expr *few) {
  return count <= FEW ? few : ir_array(ir, Expr, count);
}

static Expr simplify_cast(Ir *ir, const ExprNode *n) {
  Expr a = n->args[0];
  if (type_equal(a->type, n->type)) return a;
  if (n->op == OP_REINTERPRET)
    return a->op == OP_REINTERPRET && !type_is_float(a->type)
               ? make_convert(ir, n->op, n->type, a->args[0])
               : NULL;
  if (n->op == OP_SATURATING_CAST && type_is_integer(a->type) && type_is_integer(n->type) &&
      range_fits(a->range, n->type))
    return make_cast(ir, n->type, a);
  if (n->op != OP_CAST || a->op != OP_CAST || !type_is_integer(a->type)) return NULL;
  if (type_is_bool(n->type) && type_is_bool(a->args[0]->type)) return a->args[0];
  if (!type_is_integer(a->args[0]->type)) return NULL;
  // In cast(C, cast(B, a)) on integers, the inner cast can go if it keeps the value, or if C is no
  // wider than B. An index is not cast straight to a float, since it may be wider than B.
  Expr inner = a->args[0];
  bool keeps_value = range_fits(inner->range, a->type);
  if (type_is_integer(n->type) && !type_is_index(n->type))
    return keeps_value || n->type.bits <= a->type.bits ? make_cast(ir, n->type, inner) : NULL;
  return keeps_value && type_is_index(n->type) ? make_cast(ir, n->type, inner) : NULL;
}

static Expr simplify_select(Ir *ir, Expr condition, Expr then, Expr otherwise) {
  if (expr_is_const(condition)) return expr_is_true(condition) ? then : otherwise;
  if (then == otherwise && !(condition->has & HAS_CHECK)) return then;
  if (then->op == OP_SELECT && then->args[0] == condition && condition->type.lanes > 1)
    return make3(ir, OP_SELECT, condition, then->args[1], otherwise);
  if (condition->op == OP_BROADCAST)
    return make3(ir, OP_SELECT, condition->args[0], then, otherwise);
  if (condition->op == OP_NOT) return make3(ir, OP_SELECT, condition->args[0], otherwise, then);
  return NULL;
}

static Expr simplify_not(Ir *ir, Expr a) {
  if (a->op == OP_NOT) return a->args[0];
  if (a->op == OP_EQ || a->op == OP_NE)
    return make_op(ir, a->op == OP_EQ ? OP_NE : OP_EQ, a->args, 2, a->strict);
  if ((a->op == OP_LT || a->op == OP_LE) && !type_is_float(a->args[0]->type))
    return make2(ir, a->op == OP_LT ? OP_LE : OP_LT, a->args[1], a->args[0]);
  return NULL;
}

static Expr simplify_mux(const ExprNode *n) {
  Range choice = n->args[0]->range;
  int arms = n->count - 1;
  if (choice.hi < 0 || choice.lo >= arms - 1) return n->args[arms];
  return choice.lo == choice.hi ? n->args[1 + choice.lo] : NULL;
}

// Operations that pick among their operands, and so may drop a `require` in the others.
static Expr simplify_structure(Ir *ir, const ExprNode *n) {
  const Expr *args = n->args;
  switch (n->op) {
  case OP_SELECT: return simplify_select(ir, args[0], args[1], args[2]);
  case OP_RARE_SELECT: return expr_is_const(args[0]) ? args[expr_is_true(args[0]) ? 1 : 2] : NULL;
  case OP_MUX: return args[0]->has & HAS_CHECK ? NULL : simplify_mux(n);
  case OP_REQUIRE: return expr_is_true(args[0]) ? args[1] : NULL;
  case OP_PRINT: return expr_is_false(args[0]) ? args[1] : NULL;
  case OP_LOAD: return expr_is_false(args[1]) ? expr_int(ir, n->type, 0) : NULL;
  case OP_LIKELY: return args[0]->op == OP_LIKELY ? args[0] : NULL;
  case OP_BROADCAST: return make_broadcast(ir, args[0], n->type.lanes);
  case OP_RAMP: return make_ramp(ir, args[0], args[1], n->type.lanes);
  case OP_SHUFFLE: return simplify_shuffle(ir, n);
  case OP_CAST:
  case OP_SATURATING_CAST:
  case OP_REINTERPRET: return simplify_cast(ir, n);
  case OP_NOT: return simplify_not(ir, args[0]);
  case OP_NEG: return args[0]->op == OP_NEG ? args[0]->args[0] : NULL;
  case OP_ABS: return type_is_integer(n->type) && args[0]->range.lo >= 0 ? args[0] : NULL;
  default: return NULL;
  }
}

// Work on uniform operands is done once, on scalars.
static Expr simplify_uniform(Ir *ir, const ExprNode *n) {
  if (n->type.lanes == 1) return NULL;
  for (int i = 0; i < n->count; i++)
    if (n->args[i]->type.lanes > 1 && n->args[i]->op != OP_BROADCAST && !expr_is_const(n->args[i]))
      return NULL;
  Expr few[FEW];
  Expr *args = scratch(ir, n->count, few);
  for (int i = 0; i < n->count; i++) args[i] = make_lane(ir, n->args[i], 0);
  ExprNode scalar = *n;
  scalar.type.lanes = 1;
  scalar.args = args;
  return make_broadcast(ir, simplify_node(ir, &scalar), n->type.lanes);
}

static bool is_lane_wise(Op op) { return op_info(op)->rule != RULE_OWN || op == OP_LOAD; }

// A strict math function must round as the generated code does, not as libm does.
static bool may_fold(const ExprNode *n) { return !n->strict || !op_is_math_function(n->op); }

Expr simplify_node(Ir *ir, const ExprNode *shape) {
  if (!shape->count) return expr_intern(ir, shape);
  ExprNode n = *shape;
  Expr few[FEW];
  Expr *args = scratch(ir, n.count, few);
  unsigned has = 0;
  for (int i = 0; i < n.count; i++) {
    args[i] = shape->args[i];
    has |= args[i]->has;
  }
  n.args = args;
  if (is_lane_wise(n.op)) {
    n.type.lanes = 1;
    for (int i = 0; i < n.count; i++)
      if (args[i]->type.lanes > 1) n.type.lanes = args[i]->type.lanes;
    bool has_condition = n.op == OP_SELECT || n.op == OP_RARE_SELECT;
    for (int i = has_condition; i < n.count - (n.op == OP_LOAD); i++)
      args[i] = make_broadcast(ir, args[i], n.type.lanes);
    if (n.op == OP_LOAD && (args[1]->op == OP_BROADCAST || expr_is_const(args[1])))
      args[1] = make_lane(ir, args[1], 0);
  }
  // Constants go on the right, but not in a strict min or max, where the order of the operands
  // decides between +0 and -0.
  if (op_commutes(n.op) && expr_is_const(args[0]) &&
      !(n.strict && (n.op == OP_MIN || n.op == OP_MAX))) {
    args[0] = shape->args[1]->type.lanes == n.type.lanes ? shape->args[1] : args[1];
    args[1] = make_broadcast(ir, shape->args[0], n.type.lanes);
  }

  Expr result = may_fold(&n) ? fold_constants(ir, &n) : NULL;
  if (!result) result = simplify_structure(ir, &n);
  if (!result && is_lane_wise(n.op)) result = simplify_uniform(ir, &n);
  // The remaining rules may drop an operand whose check has yet to be made.
  if (!result && has & HAS_CHECK) return expr_intern(ir, &n);
  if (!result && type_is_index(n.type)) result = simplify_index(ir, &n);
  if (!result) result = simplify_by_identity(ir, &n);
  if (!result) result = simplify_order(ir, &n);
  if (!result) result = expr_intern(ir, &n);
  // A `likely` around a constant is kept, since it still says which operand a min or max usually
  // picks.
  bool is_fixed = result->range.lo == result->range.hi && range_is_bounded(result->range) &&
                  result->op != OP_LIKELY;
  return is_fixed && !(result->has & HAS_CHECK) ? expr_int(ir, result->type, result->range.lo)
                                                : result;
}

Expr make_op(Ir *ir, Op op, const Expr *args, int count, bool strict) {
  return simplify_node(
      ir, &(ExprNode){op, expr_result_type(op, args), strict, .count = count, .args = args});
}

Expr make1(Ir *ir, Op op, Expr a) { return make_op(ir, op, &a, 1, false); }
Expr make2(Ir *ir, Op op, Expr a, Expr b) { return make_op(ir, op, (Expr[]){a, b}, 2, false); }
Expr make3(Ir *ir, Op op, Expr a, Expr b, Expr c) {
  return make_op(ir, op, (Expr[]){a, b, c}, 3, false);
}

Expr make_by(Ir *ir, Op op, Expr a, int64_t constant) {
  return make2(ir, op, a, expr_int(ir, a->type, constant));
}

Expr make_convert(Ir *ir, Op op, Type type, Expr a) {
  return simplify_node(ir, &(ExprNode){op, type, .count = 1, .args = &a});
}

Expr make_cast(Ir *ir, Type type, Expr a) { return make_convert(ir, OP_CAST, type, a); }
Expr make_index(Ir *ir, int64_t value) { return expr_int(ir, TYPE_INDEX, value); }

Expr make_address(Ir *ir, Symbol *buffer) {
  return make_convert(ir, OP_REINTERPRET, TYPE_I64, expr_var(ir, buffer));
}

Expr remake(Ir *ir, Expr e, const Expr *args) {
  ExprNode shape = *e;
  shape.args = args;
  return simplify_node(ir, &shape);
}
