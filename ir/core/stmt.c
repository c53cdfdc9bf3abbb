// Making statements and mapping over them.
#include "ir/core/stmt.h"

Stmt *stmt_new(Ir *ir, StmtKind kind) {
  Stmt *s = ir_new(ir, Stmt);
  s->kind = kind;
  return s;
}

Stmt *stmt_copy(Ir *ir, const Stmt *s) {
  Stmt *copy = arena_copy(&ir->arena, s, sizeof *s);
  copy->exprs.capacity = s->exprs.count;
  copy->exprs.items = arena_copy(&ir->arena, s->exprs.items, sizeof(Expr) * s->exprs.count);
  copy->children.capacity = s->children.count;
  copy->children.items =
      arena_copy(&ir->arena, s->children.items, sizeof(Stmt *) * s->children.count);
  return copy;
}

bool stmt_binds(const Stmt *s) {
  return s->symbol && (s->kind == STMT_LET || s->kind == STMT_CALL || s->kind == STMT_INVOKE ||
                       s->kind == STMT_PARALLEL || s->kind == STMT_LAUNCH);
}

void stmt_append(Ir *ir, Stmt *block, Stmt *s) {
  bool splice = s->kind == STMT_BLOCK && (!s->cold || block->cold || !s->children.count);
  for (int i = 0; splice && i < s->children.count; i++) splice = !stmt_binds(s->children.items[i]);
  if (!splice) ir_push(ir, &block->children, s);
  for (int i = 0; splice && i < s->children.count; i++)
    ir_push(ir, &block->children, s->children.items[i]);
}

Stmt *stmt_pair(Ir *ir, Stmt *first, Stmt *second) {
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, block, first);
  stmt_append(ir, block, second);
  return block;
}

static Stmt *assemble(Ir *ir, StmtKind kind, Symbol *symbol, const Expr *exprs, int count,
                      Stmt *body) {
  Stmt *s = stmt_new(ir, kind);
  s->symbol = symbol;
  for (int i = 0; i < count; i++) ir_push(ir, &s->exprs, exprs[i]);
  if (body) ir_push(ir, &s->children, body);
  return s;
}

Stmt *stmt_let(Ir *ir, Symbol *symbol, Expr value) {
  return assemble(ir, STMT_LET, symbol, &value, 1, NULL);
}

Stmt *stmt_for(Ir *ir, Symbol *var, Expr begin, Expr end, LoopKind kind, Stmt *body) {
  Stmt *s = assemble(ir, STMT_FOR, var, (Expr[]){begin, end}, 2, body);
  s->loop = kind;
  return s;
}

Stmt *stmt_if(Ir *ir, Expr condition, Stmt *then, Stmt *otherwise) {
  if (!otherwise) otherwise = stmt_new(ir, STMT_BLOCK);
  if (expr_is_const(condition)) return expr_is_true(condition) ? then : otherwise;
  if (stmt_is_empty(then) && stmt_is_empty(otherwise)) return then;
  Stmt *s = assemble(ir, STMT_IF, NULL, &condition, 1, then);
  ir_push(ir, &s->children, otherwise);
  return s;
}

Stmt *stmt_store(Ir *ir, Symbol *buffer, Expr index, Expr value) {
  return assemble(ir, STMT_STORE, buffer, (Expr[]){index, value, expr_bool(ir, true)}, 3, NULL);
}

Stmt *stmt_allocate(Ir *ir, Symbol *buffer, Expr count, Stmt *body) {
  return assemble(ir, STMT_ALLOCATE, buffer, &count, 1, body);
}

Stmt *stmt_call(Ir *ir, Symbol *result, const char *name, const Expr *args, int count) {
  Stmt *s = assemble(ir, STMT_CALL, result, args, count, NULL);
  s->name = name;
  return s;
}

Stmt *stmt_return(Ir *ir, Expr code) { return assemble(ir, STMT_RETURN, NULL, &code, 1, NULL); }

Stmt *stmt_finally(Ir *ir, Stmt *body, Stmt *cleanup) {
  Stmt *s = assemble(ir, STMT_FINALLY, NULL, NULL, 0, body);
  ir_push(ir, &s->children, cleanup);
  return s;
}

Stmt *stmt_map_children(Ir *ir, Stmt *s, StmtRewriter *rewrite, void *data) {
  Stmt *result = s;
  for (int i = 0; i < s->children.count; i++) {
    Stmt *child = rewrite(data, s->children.items[i]);
    if (child == s->children.items[i]) continue;
    if (result == s) result = stmt_copy(ir, s);
    result->children.items[i] = child;
  }
  if (result != s && s->kind == STMT_BLOCK) {
    StmtList children = result->children;
    result->children = (StmtList){0};
    vec_each (child, children) stmt_append(ir, result, *child);
  }
  return result;
}

Stmt *stmt_map_exprs(Ir *ir, Stmt *s, ExprRewriter *rewrite, void *data) {
  Stmt *result = s;
  for (int i = 0; i < s->exprs.count; i++) {
    Expr e = rewrite(data, s->exprs.items[i]);
    if (e == s->exprs.items[i]) continue;
    if (result == s) result = stmt_copy(ir, s);
    result->exprs.items[i] = e;
  }
  return result;
}

typedef struct Mapping {
  Ir *ir;
  ExprRewriter *rewrite;
  void *data;
} Mapping;

static Stmt *map_all(void *data, Stmt *s) {
  const Mapping *m = data;
  s = stmt_map_exprs(m->ir, s, m->rewrite, m->data);
  if (s->kind == STMT_IF && expr_is_const(stmt_expr(s, 0)))
    return map_all(data, s->children.items[expr_is_false(stmt_expr(s, 0))]);
  return stmt_map_children(m->ir, s, map_all, data);
}

Stmt *stmt_map_all_exprs(Ir *ir, Stmt *s, ExprRewriter *rewrite, void *data) {
  return map_all(&(Mapping){ir, rewrite, data}, s);
}

void stmt_collect(Ir *ir, Stmt *s, StmtList *all) {
  ir_push(ir, all, s);
  vec_each (child, s->children) stmt_collect(ir, *child, all);
}

static void collect_nodes(Ir *ir, const Stmt *s, unsigned has, Map *seen, ExprList *nodes) {
  vec_each (e, s->exprs) expr_collect(ir, *e, has, seen, nodes);
  vec_each (child, s->children) collect_nodes(ir, *child, has, seen, nodes);
}

ExprList stmt_nodes(Ir *ir, Stmt *s, unsigned has) {
  Map seen = {0};
  ExprList nodes = {0};
  collect_nodes(ir, s, has, &seen, &nodes);
  return nodes;
}
