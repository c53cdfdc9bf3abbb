// The table of operations, as data.
#include "ir/core/ops.h"

static const OpInfo table[] = {
#define X(name, spelling, operands, rule, where) {spelling, operands, rule, where},
    WEFT_OPS(X)
#undef X
};

const OpInfo *op_info(Op op) { return &table[op]; }

bool op_commutes(Op op) {
  switch (op) {
  case OP_ADD:
  case OP_MUL:
  case OP_MIN:
  case OP_MAX:
  case OP_ABSD:
  case OP_SATURATING_ADD:
  case OP_AND:
  case OP_OR:
  case OP_XOR:
  case OP_EQ:
  case OP_NE: return true;
  default: return false;
  }
}
