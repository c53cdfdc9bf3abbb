// Boxes of points that may be empty.
#ifndef WEFT_LOWERING_BOUNDS_BOX_H
#define WEFT_LOWERING_BOUNDS_BOX_H

#include "lowering/bounds/program.h"

Box box_new(Ir *ir, Expr used, int count);
Box box_copy(Ir *ir, Box box);
// Whether `a` is `b` with more conditions, looking this deep.
bool implies(Expr a, Expr b, int depth);
// The smallest box around both.
Box box_union(Ir *ir, Box a, Box b);
// The smallest box around the points of `box` where `guard` holds. `vars` are its variables.
Box box_where(Program *program, Box box, Symbol *const *vars, Expr guard);
// A scope in which those variables range over the box.
Scope box_scope(Program *program, Box box, Symbol *const *vars);

// `box` with the values that enclosing specialisations fix, so that tiles may have constant sizes.
Box box_given_facts(Program *program, Box box);

#endif
