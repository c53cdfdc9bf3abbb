// Algebraic identities, as data. Index arithmetic has its own canonical form instead.
#include "ir/simplify/rules.h"

#include <math.h>

enum { FOR_BITS = FOR_INTEGERS | FOR_BOOLS, FOR_NUMBERS = FOR_INTEGERS | FOR_FLOATS };

static const Identity identities[] = {
    {OP_ADD, FOR_INTEGERS | FOR_LOOSE_FLOATS, OPERAND_ZERO, OPERAND_SAME},
    {OP_SUB, FOR_NUMBERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_SUB, FOR_INTEGERS, OPERAND_SAME, OPERAND_ZERO},
    {OP_MUL, FOR_NUMBERS, OPERAND_ONE, OPERAND_SAME},
    {OP_MUL, FOR_INTEGERS, OPERAND_ZERO, OPERAND_ZERO},
    {OP_DIV, FOR_NUMBERS, OPERAND_ONE, OPERAND_SAME},
    {OP_DIV, FOR_INTEGERS, OPERAND_ZERO, OPERAND_ZERO},
    {OP_MOD, FOR_INTEGERS, OPERAND_ZERO, OPERAND_ZERO},
    {OP_MOD, FOR_INTEGERS, OPERAND_ONE, OPERAND_ZERO},
    {OP_MIN, FOR_NUMBERS, OPERAND_SAME, OPERAND_SAME},
    {OP_MIN, FOR_INTEGERS, OPERAND_HIGHEST, OPERAND_SAME},
    {OP_MAX, FOR_NUMBERS, OPERAND_SAME, OPERAND_SAME},
    {OP_MAX, FOR_INTEGERS, OPERAND_LOWEST, OPERAND_SAME},
    {OP_SATURATING_ADD, FOR_INTEGERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_SATURATING_SUB, FOR_INTEGERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_AND, FOR_BITS, OPERAND_SAME, OPERAND_SAME},
    {OP_AND, FOR_BITS, OPERAND_ALL_ONES, OPERAND_SAME},
    {OP_AND, FOR_BITS, OPERAND_ZERO, OPERAND_ZERO},
    {OP_OR, FOR_BITS, OPERAND_SAME, OPERAND_SAME},
    {OP_OR, FOR_BITS, OPERAND_ZERO, OPERAND_SAME},
    {OP_OR, FOR_BITS, OPERAND_ALL_ONES, OPERAND_ALL_ONES},
    {OP_XOR, FOR_BITS, OPERAND_SAME, OPERAND_ZERO},
    {OP_XOR, FOR_BITS, OPERAND_ZERO, OPERAND_SAME},
    {OP_SHL, FOR_INTEGERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_SHR, FOR_INTEGERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_ROUNDING_SHL, FOR_INTEGERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_ROUNDING_SHR, FOR_INTEGERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_SHIFT_LEFT, FOR_INTEGERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_SHIFT_RIGHT, FOR_INTEGERS, OPERAND_ZERO, OPERAND_SAME},
    {OP_EQ, FOR_BITS, OPERAND_SAME, OPERAND_ONE},
    {OP_NE, FOR_BITS, OPERAND_SAME, OPERAND_ZERO},
    {OP_LT, FOR_BITS | FOR_FLOATS, OPERAND_SAME, OPERAND_ZERO},
    {OP_LE, FOR_BITS, OPERAND_SAME, OPERAND_ONE},
};

const Identity *identity_table(int *count) {
  *count = COUNT_OF(identities);
  return identities;
}

Expr identity_operand(Ir *ir, Operand which, Type type, Expr left) {
  bool real = type_is_float(type);
  switch (which) {
  case OPERAND_SAME: return left;
  case OPERAND_ZERO: return expr_int(ir, type, 0);
  case OPERAND_ONE: return expr_int(ir, type, 1);
  case OPERAND_ALL_ONES: return expr_int(ir, type, -1);
  case OPERAND_LOWEST:
    return real ? expr_real(ir, type, -INFINITY) : expr_int(ir, type, type_lowest(type));
  default:
    return real ? expr_real(ir, type, INFINITY)
                : expr_int(ir, type, type_is_signed(type) ? type_highest(type) : -1);
  }
}

Expr simplify_by_identity(Ir *ir, const ExprNode *n) {
  if (n->count != 2) return NULL;
  Expr left = n->args[0], right = n->args[1];
  if (left != right && !expr_is_const(right)) return NULL;
  int kind = type_is_bool(left->type)     ? FOR_BOOLS
             : !type_is_float(left->type) ? FOR_INTEGERS
             : n->strict                  ? FOR_FLOATS
                                          : FOR_FLOATS | FOR_LOOSE_FLOATS;
  for (const Identity *rule = identities; rule < identities + COUNT_OF(identities); rule++)
    if (rule->op == n->op && rule->types & kind &&
        identity_operand(ir, rule->right, right->type, left) == right)
      return identity_operand(ir, rule->result, n->type, left);
  return NULL;
}
