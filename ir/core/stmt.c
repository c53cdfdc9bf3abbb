// Making statements and mapping over them.
#include "ir/core/stmt.h"

#include <ctype.h>

const StmtInfo *stmt_info(StmtKind kind) {
  static const StmtInfo table[] = {
#define X(name, keyword, exprs, children, traits, construct)                                       \
  {keyword, exprs, children, traits, CONSTRUCT_##construct},
      WEFT_STMTS(X)
#undef X
  };
  return &table[kind];
}

Function *module_add_function(Ir *ir, Module *module, FunctionKind kind, const Stage *stage) {
  FunctionList *list = kind == FUNCTION_KERNEL ? &module->kernels : &module->host;
  int number = module->host.count + module->kernels.count;
  char *name = ir_format(ir, "%.60s_%d", stage ? stage_name(ir, stage) : "part", number);
  for (char *c = name; *c; c++)
    if (!isalnum((unsigned char)*c)) *c = '_';
  Function *f = ir_new(ir, Function);
  *f = (Function){name, kind, .stage = stage, .index = list->count};
  ir_push(ir, list, f);
  return f;
}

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

Stmt *stmt_with_body(Ir *ir, const Stmt *s, Stmt *body) {
  Stmt *copy = stmt_copy(ir, s);
  copy->children.items[0] = body;
  return copy;
}

void stmt_append(Ir *ir, Stmt *block, Stmt *s) {
  bool splice = s->kind == STMT_BLOCK;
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

Stmt *stmt_around(Ir *ir, StmtKind kind, Stmt *body) {
  return assemble(ir, kind, NULL, NULL, 0, body);
}

Stmt *stmt_let(Ir *ir, Symbol *symbol, Expr value) {
  return assemble(ir, STMT_LET, symbol, &value, 1, NULL);
}

Stmt *stmt_for(Ir *ir, Symbol *var, Expr begin, Expr end, LoopKind kind, Stmt *body) {
  Stmt *s = assemble(ir, STMT_FOR, var, (Expr[]){begin, end}, 2, body);
  s->loop.kind = kind;
  return s;
}

Stmt *stmt_while(Ir *ir, Expr condition, Stmt *body) {
  return assemble(ir, STMT_WHILE, NULL, &condition, 1, body);
}

Stmt *stmt_branch(Ir *ir, StmtKind kind, Expr condition, Stmt *then, Stmt *otherwise) {
  if (!otherwise) otherwise = stmt_new(ir, STMT_BLOCK);
  if (expr_is_const(condition)) return expr_is_true(condition) ? then : otherwise;
  if (stmt_is_empty(then) && stmt_is_empty(otherwise)) return then;
  Stmt *s = assemble(ir, kind, NULL, &condition, 1, then);
  ir_push(ir, &s->children, otherwise);
  return s;
}

Stmt *stmt_if(Ir *ir, Expr condition, Stmt *then, Stmt *otherwise) {
  return stmt_branch(ir, STMT_IF, condition, then, otherwise);
}

Stmt *stmt_if_rarely(Ir *ir, Expr condition, Stmt *then) {
  return stmt_if(ir, condition, expr_is_const(condition) ? then : stmt_around(ir, STMT_COLD, then),
                 NULL);
}

Stmt *stmt_store(Ir *ir, Symbol *buffer, Expr index, Expr value) {
  Stmt *s = assemble(ir, STMT_STORE, NULL, (Expr[]){index, value, expr_bool(ir, true)}, 3, NULL);
  s->buffer = buffer;
  return s;
}

Stmt *stmt_atomic(Ir *ir, Op op, Symbol *buffer, Expr index, Expr value) {
  Stmt *s = stmt_store(ir, buffer, index, value);
  s->kind = STMT_ATOMIC;
  s->atomic = (AtomicPayload){op};
  return s;
}

Stmt *stmt_allocate(Ir *ir, Symbol *buffer, Expr count, Stmt *body) {
  return assemble(ir, STMT_ALLOCATE, buffer, &count, 1, body);
}

Stmt *stmt_call(Ir *ir, Symbol *result, const char *name, const Expr *args, int count) {
  Stmt *s = assemble(ir, STMT_CALL, result, args, count, NULL);
  s->callee = name;
  return s;
}

Stmt *stmt_return(Ir *ir, Expr code) { return assemble(ir, STMT_RETURN, NULL, &code, 1, NULL); }

Stmt *stmt_finally(Ir *ir, Stmt *body, Stmt *cleanup) {
  Stmt *s = assemble(ir, STMT_FINALLY, NULL, NULL, 0, body);
  ir_push(ir, &s->children, cleanup);
  return s;
}

Stmt *stmt_fail(Ir *ir, int code, const char *message) {
  Stmt *s = stmt_new(ir, STMT_FAIL);
  s->fail = (FailPayload){message, code};
  return s;
}

Stmt *stmt_decided(const Stmt *s) {
  if (!stmt_has(s, BRANCHES) || !expr_is_const(stmt_expr(s, 0))) return NULL;
  return expr_is_true(stmt_expr(s, 0)) ? stmt_body(s) : stmt_else(s);
}

Expr stmt_overwritten(Ir *ir, const Stmt *store) {
  return expr_load(ir, stmt_expr(store, STORE_VALUE)->type, store->buffer,
                   stmt_expr(store, STORE_INDEX), stmt_expr(store, STORE_PREDICATE));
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
  return s->kind == STMT_COLD && stmt_is_empty(stmt_body(result)) ? stmt_body(result) : result;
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
  if (stmt_decided(s)) return map_all(data, stmt_decided(s));
  return stmt_map_children(m->ir, s, map_all, data);
}

Stmt *stmt_map_all_exprs(Ir *ir, Stmt *s, ExprRewriter *rewrite, void *data) {
  return map_all(&(Mapping){ir, rewrite, data}, s);
}

void stmt_collect(Ir *ir, Stmt *s, StmtList *all) {
  ir_push(ir, all, s);
  vec_each (child, s->children) stmt_collect(ir, *child, all);
}

static void collect_nodes(Ir *ir, const Stmt *s, unsigned has, ExprList *nodes) {
  vec_each (e, s->exprs) expr_walk(ir, *e, has, nodes);
  vec_each (child, s->children) collect_nodes(ir, *child, has, nodes);
}

ExprList stmt_nodes(Ir *ir, Stmt *s, unsigned has) {
  ExprList nodes = {0};
  ir_start_walk(ir);
  collect_nodes(ir, s, has, &nodes);
  return nodes;
}
