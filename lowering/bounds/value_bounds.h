// Bounds of the values of functions, for indices that depend on them.
#ifndef WEFT_LOWERING_BOUNDS_VALUE_BOUNDS_H
#define WEFT_LOWERING_BOUNDS_VALUE_BOUNDS_H

#include "lowering/bounds/program.h"

// A scope with nothing bound, which can see into calls.
Scope scope_with_calls(Program *program);
// Tells `scope` what the comparisons of data in a guard say.
void limit_by_guard(Scope *scope, Expr guard);
// Sets `holds_no_nan`, once the functions that it reads have theirs.
void rule_out_nans(Program *program, Unit *unit);

#endif
