// The parts of inlining that other files need.
#ifndef WEFT_LOWERING_NEST_INLINE_H
#define WEFT_LOWERING_NEST_INLINE_H

#include "lowering/bounds/program.h"

typedef Vec(Unit *) UnitList;

// trim.c: `readers` are the functions that have loops, with their calls inlined.
void trim_regions(Program *program, UnitList readers);

// What repeat_image or a mirror reads for `x`, as plain arithmetic.
Expr boundary_index(Ir *ir, Op op, Expr x, Expr min, Expr extent);

#endif
