// Rewriting graphs of expressions through the simplifying constructors.
#include "ir/simplify/simplify.h"

Expr rewrite_expr(Rewrite *rewrite, Expr e) {
  if (rewrite->has && !(e->has & rewrite->has)) return e;
  Expr result = map_get(&rewrite->done, e);
  if (result) return result;
  Ir *ir = rewrite->ir;
  Expr few[4];
  Expr *args = e->count <= COUNT_OF(few) ? few : ir_array(ir, Expr, e->count);
  bool changed = false;
  for (int i = 0; i < e->count; i++) {
    args[i] = rewrite_expr(rewrite, e->args[i]);
    changed |= args[i] != e->args[i];
  }
  if (rewrite->node) result = rewrite->node(rewrite, e, args);
  if (!result) result = changed ? remake(ir, e, args) : e;
  if (e->count) ir_put(ir, &rewrite->done, e, result);
  return result;
}

static Expr rewrite_root(void *rewrite, Expr e) { return rewrite_expr(rewrite, e); }

Stmt *rewrite_stmt(Rewrite *rewrite, Stmt *s) {
  return stmt_map_all_exprs(rewrite->ir, s, rewrite_root, rewrite);
}

Expr substitute(Ir *ir, Expr e, Map *replaced) {
  Rewrite rewrite = {ir, .done = *replaced};
  e = rewrite_expr(&rewrite, e);
  *replaced = rewrite.done;
  return e;
}

Expr substitute_var(Ir *ir, Expr e, Symbol *var, Expr value) {
  if (!(e->symbols & symbol_bit(var))) return e;
  Map replaced = {0};
  ir_put(ir, &replaced, expr_var(ir, var), value);
  return substitute(ir, e, &replaced);
}

Stmt *substitute_stmt(Ir *ir, Stmt *s, Map *replaced) {
  Rewrite rewrite = {ir, .done = *replaced};
  s = rewrite_stmt(&rewrite, s);
  *replaced = rewrite.done;
  return s;
}

static Expr drop_hint(Rewrite *rewrite, Expr e, const Expr *args) {
  (void)rewrite;
  return e->op == OP_LIKELY ? args[0] : NULL;
}

Expr without_likely(Ir *ir, Expr e) {
  return rewrite_expr(&(Rewrite){ir, drop_hint, .has = HAS_LIKELY}, e);
}

Stmt *stmt_without_likely(Ir *ir, Stmt *s) {
  return rewrite_stmt(&(Rewrite){ir, drop_hint, .has = HAS_LIKELY}, s);
}
