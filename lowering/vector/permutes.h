// Gathers as permutes of whole registers, where all their elements lie close together.
#ifndef WEFT_LOWERING_VECTOR_PERMUTES_H
#define WEFT_LOWERING_VECTOR_PERMUTES_H

#include "ir/simplify/simplify.h"

// Null unless the buffer is small. All of its `elements` may be read.
Expr gather_from_table(Ir *ir, const Target *target, Expr load, Range elements);
// Null unless the lanes' indices are sure or likely to be close. In cold code the alternative is a
// call, so longer windows pay.
Expr gather_from_windows(Ir *ir, const Target *target, Expr load, bool is_cold);

#endif
