// The table of operations, as data.
#include "ir/core/ops.h"

static const OpInfo table[] = {
#define X(name, spelling, operands, rule, where, traits) {spelling, operands, rule, where, traits},
    WEFT_OPS(X)
#undef X
};

const OpInfo *op_info(Op op) { return &table[op]; }
