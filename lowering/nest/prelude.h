// What the files that compute a single point share.
#ifndef WEFT_LOWERING_NEST_PRELUDE_H
#define WEFT_LOWERING_NEST_PRELUDE_H

#include "lowering/nest/loop_level.h"

// Statements that must run before some expressions can be evaluated.
typedef struct Prelude {
  Program *program;
  int level;
  Rewrite rewrite;
  Rewrite *inliner; // Under a specialisation.
  Stmt *block;
  SymbolList accumulators;
  Map reduced; // The accumulators of each call, by its first element.
  // For checked reads:
  Expr is_live;      // As in the Point.
  Map liveness;      // From find_liveness.
  ExprList deferred; // OP_INSIDEs that fail only under a condition, each followed by its test.
} Prelude;

// prelude.c
void prelude_start(Prelude *p, Program *program, const Stage *stage, int level);
// Replaces each expression, unless it is null, by its value at the point.
void prelude_evaluate(Prelude *p, Point *point, Expr *exprs, int count);
// Binds a value to a let, before a store changes what it loads.
Expr prelude_bind(Prelude *p, Expr e, const char *name);
Stmt *prelude_finish(Prelude *p);
Expr address_of(Ir *ir, const Layout *layout, const Func *f, int element, const Expr *indices);

// checked_reads.c
// For each OP_INSIDE and each call of an inline reduction in the expressions: the condition under
// which its value is used.
Map find_liveness(Program *program, const Expr *exprs, int count);
// What an OP_INSIDE becomes in its load's predicate. `args` are its operands' values.
Expr check_read(Prelude *p, Expr inside, const Expr *args);
void append_deferred_checks(Prelude *p);
// Checks at the ends of the innermost loop, whose `range` is not empty, the reads that all of its
// iterations make at the variable itself. Returns whether the loop may then run.
Expr check_loop_ends(Prelude *p, const Definition *def, Point *inside_loop, Interval range);

// local_loops.c
// Appends the loops that compute an inline function at `call`, and returns its accumulators.
const Layout *reduce_locally(Prelude *p, Unit *unit, Expr call, Expr is_live);

// narrowing.c
typedef struct Narrowed {
  Expr begin, end;
  Expr implied; // The part of the `where` that holds all through that range.
} Narrowed;

// The values of an `over` variable for which the `where` may hold, given that its range has some.
// False if it is not worth narrowing.
bool narrow_range(Ir *ir, const Definition *def, int position, Narrowed *narrowed);
// The steps of a long chunk that come before the end of the range that it was split from; or null.
Expr steps_before_tail(Ir *ir, const Definition *def, int position);

#endif
