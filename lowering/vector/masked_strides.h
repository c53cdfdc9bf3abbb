// Accesses with a short stride, as dense ones that are masked to their own elements.
#ifndef WEFT_LOWERING_VECTOR_MASKED_STRIDES_H
#define WEFT_LOWERING_VECTOR_MASKED_STRIDES_H

#include "ir/simplify/simplify.h"

// Both give null for any other access, or if the machine cannot mask it.
Expr load_between_gaps(Ir *ir, const Target *target, Expr load);
Stmt *store_between_gaps(Ir *ir, const Target *target, const Stmt *store);

#endif
