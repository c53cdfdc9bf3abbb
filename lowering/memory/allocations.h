// The size of an allocation, before it is placed.
#ifndef WEFT_LOWERING_MEMORY_ALLOCATIONS_H
#define WEFT_LOWERING_MEMORY_ALLOCATIONS_H

#include "ir/core/stmt.h"

// An i64; -1 if there are more elements than an index can reach.
Expr allocation_bytes(Ir *ir, const Target *target, const Stmt *allocation);
Expr first_element(Ir *ir, Symbol *buffer);

#endif
