// Checks one node against the type rule that the table of operations gives it.
#include "ir/core/type_rules.h"

static bool operands_have(Expr e, int from, Type type) {
  for (int i = from; i < e->count; i++)
    if (!type_equal(e->args[i]->type, type)) return false;
  return true;
}

static bool is_arithmetic_float(Type t) { return type_is_float(t) && t.bits >= 32; }
static bool is_number(Type t) { return type_is_integer(t) || is_arithmetic_float(t); }

bool is_predicate(Expr e, int lanes) {
  return type_is_bool(e->type) && (e->type.lanes == 1 || e->type.lanes == lanes);
}

bool is_address(Expr index, int lanes) {
  return type_is_signed(index->type) && index->type.bits >= 32 && index->type.lanes == lanes;
}

static bool own_rule_holds(Expr e) {
  int lanes = e->type.lanes, total = 0;
  switch (e->op) {
  case OP_VAR: return type_equal(e->type, e->symbol->type);
  case OP_LOAD: return is_address(e->args[0], lanes) && is_predicate(e->args[1], lanes);
  case OP_RAMP:
  case OP_BROADCAST: return lanes > 1 && operands_have(e, 0, type_scalar(e->type));
  case OP_REDUCE: return type_equal(e->type, type_scalar(e->args[0]->type));
  case OP_IN_WORD: return type_equal(e->type, TYPE_U32) && e->args[0]->type.bits < 32;
  case OP_SHUFFLE:
    for (int i = 0; i < e->count; i++) {
      if (!type_equal(type_scalar(e->args[i]->type), type_scalar(e->type))) return false;
      total += e->args[i]->type.lanes;
    }
    for (int i = 0; i < lanes; i++)
      if (e->picks[i] < 0 || e->picks[i] >= total) return false;
    return true;
  default: return true;
  }
}

bool has_valid_types(Expr e) {
  const OpInfo *info = op_info(e->op);
  if (info->operands != ANY_COUNT && info->operands != e->count) return false;
  if (info->rule == RULE_OWN) return own_rule_holds(e);
  Type first = e->args[0]->type;
  if (info->rule == RULE_CONVERT)
    return first.lanes == e->type.lanes && (e->op != OP_REINTERPRET || first.bits == e->type.bits);
  if (!type_equal(e->type, expr_result_type(e->op, e->args))) return false;
  if (info->rule == RULE_CHOICE)
    return operands_have(e, 1, e->type) &&
           (e->op == OP_MUX ? type_is_integer(first) : is_predicate(e->args[0], e->type.lanes));
  if (info->rule == RULE_SHIFT)
    return type_is_integer(first) && type_equal(e->args[e->count - 2]->type, first) &&
           type_is_integer(e->args[e->count - 1]->type);
  if (!operands_have(e, 0, first)) return false;
  switch (info->rule) {
  case RULE_NUMBER:
  case RULE_ABSD: return is_number(first);
  case RULE_INTEGER: return type_is_integer(first);
  case RULE_BITS: return type_is_integer(first) || type_is_bool(first);
  case RULE_FLOAT:
  case RULE_TEST: return is_arithmetic_float(first);
  default: return true;
  }
}
