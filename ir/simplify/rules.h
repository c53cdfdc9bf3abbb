// The parts of the simplifier. Each gives a simpler node, or null.
#ifndef WEFT_IR_SIMPLIFY_RULES_H
#define WEFT_IR_SIMPLIFY_RULES_H

#include "ir/core/expr.h"

enum { FOR_INTEGERS = 1, FOR_BOOLS = 2, FOR_FLOATS = 4, FOR_LOOSE_FLOATS = 8 };

typedef enum Operand {
  OPERAND_SAME, // The left operand.
  OPERAND_ZERO,
  OPERAND_ONE,
  OPERAND_ALL_ONES,
  OPERAND_LOWEST, // Of floats, an infinity.
  OPERAND_HIGHEST,
} Operand;

// x op right = result. FOR_LOOSE_FLOATS is for those that are not strict.
typedef struct Identity {
  Op op;
  int types;
  Operand right, result;
} Identity;

const Identity *identity_table(int *count);
Expr identity_operand(Ir *ir, Operand which, Type type, Expr left);

Expr simplify_by_identity(Ir *ir, const ExprNode *n);
Expr simplify_index(Ir *ir, const ExprNode *n);
Expr simplify_order(Ir *ir, const ExprNode *n);
Expr simplify_shuffle(Ir *ir, const ExprNode *n);

#endif
