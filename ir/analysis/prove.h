// Constant bounds of index expressions whose parts cancel, such as a tile's extent
// min(x + 31, last) - x + 1. Slower and sharper than a node's own range.
#ifndef WEFT_IR_ANALYSIS_PROVE_H
#define WEFT_IR_ANALYSIS_PROVE_H

#include "ir/core/expr.h"

// INT64_MAX, or INT64_MIN, if none is found.
int64_t upper_bound(Ir *ir, Expr e);
int64_t lower_bound(Ir *ir, Expr e);
// Whether a <= b + slack in every lane, always.
bool proves_at_most(Expr a, Expr b, int64_t slack);
// The largest power of two, up to `limit`, that is known to divide a scalar.
int64_t known_alignment(Expr e, int64_t limit);

#endif
