// Bounds of the values of functions, for indices that depend on them.
#ifndef WEFT_LOWERING_BOUNDS_VALUE_BOUNDS_H
#define WEFT_LOWERING_BOUNDS_VALUE_BOUNDS_H

#include "lowering/bounds/program.h"

// A scope with nothing bound, which can see into calls.
Scope scope_with_calls(Program *program);
// The same, but the variables of `def` that stand for unbounded data have no bounds.
Scope scope_of_stage(Program *program, const Definition *def);
// Bounds of `e` at one point of a stage, by slower rules too: a count is at most the number of its
// steps, and a function's `select` or `require` bounds its value. Bounds inference does not use
// those, as they would make constant regions depend on the call.
Interval sharp_interval(Program *program, const Definition *def, Expr guard, Expr e);
// Tells `scope` what the comparisons of data, and of sums, in a guard say.
void limit_by_guard(Scope *scope, Expr guard);
// Sets `holds_no_nan`, once the functions that it reads have theirs.
void rule_out_nans(Program *program, Unit *unit);
// The numbers that a `repeat`'s steps may have, in any step of those around it, as i64.
Interval step_bounds(Program *program, const Repeat *repeat);

#endif
