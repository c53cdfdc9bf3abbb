// The `hoist` pass: moves costly expressions out of the host's loops that they do not depend on.
//
//   for x { f[x] = g[x] * cos(a) }   becomes   let c = cos(a); for x { f[x] = g[x] * c }
//
// LLVM hoists the rest. It leaves these, as they expand into a branch or a division.
#include "ir/simplify/simplify.h"
#include "lowering/passes.h"

static bool is_costly(Expr e) {
  bool is_trigonometric = e->op == OP_SIN || e->op == OP_COS || e->op == OP_TAN;
  return is_trigonometric || (op_is_periodic_boundary(e->op) && e->type.lanes == 1);
}

// Leaves out cold code, whose work would be done even in calls that never run it.
static void collect_hot(Ir *ir, const Stmt *s, Map *seen, ExprList *nodes) {
  if (s->kind == STMT_COLD) return;
  vec_each (e, s->exprs) expr_collect(ir, *e, 0, seen, nodes);
  vec_each (child, s->children) collect_hot(ir, *child, seen, nodes);
}

static Stmt *visit(void *data, Stmt *s) {
  Ir *ir = data;
  if (s->kind == STMT_COLD) return s;
  if (!stmt_is_loop(s, LOOP_SERIAL)) return stmt_map_children(ir, s, visit, ir);
  Map seen = {0}, bound = {0}, varying = {0}, names = {0};
  ExprList nodes = {0};
  StmtList inside = {0};
  collect_hot(ir, stmt_body(s), &seen, &nodes);
  stmt_collect(ir, s, &inside);
  vec_each (each, inside)
    if ((*each)->symbol) ir_put(ir, &bound, (*each)->symbol, *each);
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  vec_each (node, nodes) {
    Expr e = *node;
    bool varies = e->op == OP_LOAD || (e->op == OP_VAR && map_get(&bound, e->symbol));
    for (int i = 0; i < e->count; i++) varies = varies || map_get(&varying, e->args[i]);
    if (varies) ir_put(ir, &varying, e, e);
    if (varies || !is_costly(e)) continue;
    Symbol *name = symbol_new(ir, op_info(e->op)->spelling, e->type, ROLE_VALUE);
    name->range = e->range;
    name->level = e->level;
    stmt_append(ir, all, stmt_let(ir, name, e));
    ir_put(ir, &names, e, expr_var(ir, name));
  }
  if (!all->children.count) return stmt_map_children(ir, s, visit, ir);
  Stmt *body = visit(ir, substitute_stmt(ir, stmt_body(s), &names));
  stmt_append(ir, all, stmt_with_body(ir, s, body));
  return all;
}

Stmt *hoist_invariants(Ir *ir, const Target *target, Stmt *body) {
  (void)target;
  return visit(ir, body);
}
