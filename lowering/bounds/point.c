// Substitutes a point into a stage, and passes the caller's guard on to what the stage reads.
#include "lowering/bounds/point.h"

static Expr pass_guard(Rewrite *rewrite, Expr e, const Expr *args) {
  Ir *ir = rewrite->ir;
  Expr guard = ((const Point *)rewrite->data)->guard;
  if (expr_is_true(guard)) return NULL;
  if (e->op == OP_REQUIRE)
    return remake(ir, e, (Expr[]){make2(ir, OP_OR, args[0], make1(ir, OP_NOT, guard)), args[1]});
  if (e->op == OP_PRINT) {
    Expr *guarded = arena_copy(&ir->arena, args, sizeof(Expr) * (size_t)e->count);
    guarded[0] = make2(ir, OP_AND, guard, args[0]);
    return remake(ir, e, guarded);
  }
  if (e->op != OP_CALL) return NULL;
  Expr guarded[MAX_DIMENSIONS + 1];
  for (int i = 0; i < e->count; i++)
    guarded[i] = i < e->count - 1 ? args[i] : make2(ir, OP_AND, guard, args[i]);
  return remake(ir, e, guarded);
}

Point point_new(Ir *ir) {
  return (Point){{ir, pass_guard}, expr_bool(ir, true), expr_bool(ir, true)};
}

Point point_of_call(Program *program, const Definition *def, Expr call) {
  Point point = point_new(program->ir);
  point.guard = call_guard(call);
  for (int d = 0; d < call->func->dimensions; d++)
    point_set(&point, def->unit->coordinates[d], call->args[d]);
  return point;
}

void point_set(Point *point, Symbol *var, Expr value) {
  Ir *ir = point->rewrite.ir;
  ir_put(ir, &point->rewrite.done, expr_var(ir, var), value);
}

void point_assume(Point *point, Expr guard) {
  Ir *ir = point->rewrite.ir;
  if (expr_is_const(guard)) return;
  ir_put(ir, &point->rewrite.done, guard, expr_bool(ir, true));
  for (int i = 0; guard->op == OP_AND && i < 2; i++) point_assume(point, guard->args[i]);
}

Point point_copy(const Point *point) {
  Point copy = *point;
  copy.rewrite.done = map_copy(&point->rewrite.ir->arena, &point->rewrite.done);
  return copy;
}

Expr point_value(Point *point, Expr e) {
  point->rewrite.data = point;
  return rewrite_expr(&point->rewrite, e);
}

Expr call_of_element(Ir *ir, Expr call, int element) {
  ExprNode shape = *call;
  shape.element = element;
  shape.type = call->func->types.items[element];
  return expr_intern(ir, &shape);
}
