// A stage's expressions at one point.
#ifndef WEFT_LOWERING_BOUNDS_POINT_H
#define WEFT_LOWERING_BOUNDS_POINT_H

#include "lowering/bounds/program.h"

typedef struct Point {
  Rewrite rewrite;
  Expr guard;   // Is added to the guard of each call and `require` in the stage.
  Expr is_live; // Whether its value is used. A checked read fails only then.
} Point;

Point point_new(Ir *ir);
// The point that `call` asks for, under its guard.
Point point_of_call(Program *program, const Definition *def, Expr call);
void point_set(Point *point, Symbol *var, Expr value);
// Replaces `guard`, and each of its parts, by true.
void point_assume(Point *point, Expr guard);
Point point_copy(const Point *point);
Expr point_value(Point *point, Expr e);

// Inlines the reductions that a specialisation has made short enough.
Rewrite *inliner_for(Program *program, const Stage *stage);

Expr call_of_element(Ir *ir, Expr call, int element);

#endif
