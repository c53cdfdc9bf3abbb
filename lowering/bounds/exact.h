// Converts expressions that are constant for a whole call, such as a split's factor, as the `exact`
// pass converts definitions.
#ifndef WEFT_LOWERING_BOUNDS_EXACT_H
#define WEFT_LOWERING_BOUNDS_EXACT_H

#include "lowering/bounds/program.h"

// `e` holds only constants, scalars and buffer shapes.
Expr exact_value(Program *program, Expr e);
// The same, as TYPE_INDEX. Before regions are inferred, this also makes the entry check that it
// does not wrap.
Expr exact_index(Program *program, Expr e);
// A new variable of TYPE_INDEX, which replaces `source` from now on.
Symbol *exact_symbol(Program *program, Symbol *source, Range range);

// arguments.c
void describe_argument(Program *program, Unit *unit);

#endif
