// Values that are the same for a whole call, in the terms of the later passes.
#ifndef WEFT_LOWERING_BOUNDS_EXACT_H
#define WEFT_LOWERING_BOUNDS_EXACT_H

#include "lowering/bounds/program.h"

// Of an expression of constants, scalars and buffer shapes.
Expr exact_value(Program *program, Expr e);
// The same as an index. Before regions are inferred, also has the entry check that it does not
// wrap.
Expr exact_index(Program *program, Expr e);

#endif
