// The rules that the types of expressions follow.
#ifndef WEFT_IR_CORE_TYPE_RULES_H
#define WEFT_IR_CORE_TYPE_RULES_H

#include "ir/core/expr.h"

// Of this node alone, given its operands' types.
bool has_valid_types(Expr e);
// Whether `e` can guard, or index, an access of that many lanes.
bool is_predicate(Expr e, int lanes);
bool is_address(Expr index, int lanes);

#endif
