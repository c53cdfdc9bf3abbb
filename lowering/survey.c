// Free symbols, lifetimes, and checked calls.
#include "lowering/survey.h"

#include <ctype.h>

typedef struct Survey {
  Ir *ir;
  Usage usage;
  Map bound, seen;
} Survey;

int usage_of(const Usage *usage, const Symbol *symbol) {
  const int *access = map_get(&usage->access, symbol);
  return access ? *access : 0;
}

static void note(Survey *s, Symbol *symbol, int access) {
  if (map_get(&s->bound, symbol) || symbol->memory == MEMORY_CONSTANT ||
      symbol->role >= ROLE_THREAD)
    return;
  int *known = map_get(&s->usage.access, symbol);
  if (!known) {
    known = ir_new(s->ir, int);
    ir_put(s->ir, &s->usage.access, symbol, known);
    ir_push(s->ir, &s->usage.symbols, symbol);
  }
  *known |= access;
}

static void survey_expr(Survey *s, Expr e) {
  if (!e->symbols || (e->count && map_get(&s->seen, e))) return;
  if (e->count) ir_put(s->ir, &s->seen, e, e);
  if (e->op == OP_VAR) note(s, e->symbol, ACCESS_ADDRESS);
  if (e->op == OP_LOAD) note(s, e->symbol, ACCESS_READS);
  for (int i = 0; i < e->count; i++) survey_expr(s, e->args[i]);
}

// A symbol is never both free and bound in one statement, so scopes need not be closed.
static void survey_stmt(Survey *s, const Stmt *stmt) {
  vec_each (e, stmt->exprs) survey_expr(s, *e);
  if (stmt->kind == STMT_STORE)
    note(s, stmt->symbol, ACCESS_WRITES);
  else if (stmt->kind == STMT_ATOMIC)
    note(s, stmt->symbol, ACCESS_READS | ACCESS_WRITES);
  else if (stmt->kind == STMT_PREFETCH)
    note(s, stmt->symbol, ACCESS_READS);
  else if (stmt->symbol)
    ir_put(s->ir, &s->bound, stmt->symbol, stmt);
  vec_each (child, stmt->children) survey_stmt(s, *child);
}

Usage free_symbols(Ir *ir, Stmt *s) {
  Survey survey = {ir};
  survey_stmt(&survey, s);
  return survey.usage;
}

bool stmt_contains(const Stmt *s, bool (*test)(const Stmt *s)) {
  if (test(s)) return true;
  vec_each (child, s->children)
    if (stmt_contains(*child, test)) return true;
  return false;
}

bool is_thread_loop(const Stmt *s) { return s->kind == STMT_FOR && loop_is_thread(s->loop); }
bool is_block_loop(const Stmt *s) { return s->kind == STMT_FOR && s->loop == LOOP_GPU_BLOCK; }
bool is_launch(const Stmt *s) { return s->kind == STMT_LAUNCH; }

Lifetimes lifetimes_of(Ir *ir, Stmt *allocation) {
  Lifetimes all = {0};
  Stmt *s = allocation;
  for (;;) {
    while (s->kind == STMT_BLOCK && s->children.count == 1 && !s->cold) s = stmt_body(s);
    if (s->kind != STMT_ALLOCATE) break;
    ir_push(ir, &all.buffers, (Lifetime){s, -1, -1});
    s = stmt_body(s);
  }
  if (s->kind == STMT_BLOCK && !s->cold)
    all.steps = s->children;
  else
    ir_push(ir, &all.steps, s);
  Map position = {0};
  vec_each (buffer, all.buffers) ir_put(ir, &position, buffer->allocation->symbol, buffer);
  for (int i = 0; i < all.steps.count; i++) {
    Usage usage = free_symbols(ir, all.steps.items[i]);
    vec_each (symbol, usage.symbols) {
      Lifetime *buffer = map_get(&position, *symbol);
      if (buffer && buffer->first < 0) buffer->first = i;
      if (buffer) buffer->last = i;
    }
  }
  return all;
}

static bool is_straight(const Stmt *s) {
  return s->kind == STMT_STORE || s->kind == STMT_LET || s->kind == STMT_ATOMIC;
}

Stmt *map_straight_runs(Ir *ir, Stmt *s, RunRewriter *rewrite_run, StmtRewriter *rewrite,
                        void *data) {
  if (s->kind != STMT_BLOCK && !is_straight(s)) return stmt_map_children(ir, s, rewrite, data);
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  Stmt *const *list = s->kind == STMT_BLOCK ? s->children.items : &s;
  for (int i = 0, count = s->kind == STMT_BLOCK ? s->children.count : 1; i < count;) {
    int length = 0;
    while (i + length < count && is_straight(list[i + length])) length++;
    if (length)
      rewrite_run(data, list + i, length, block);
    else
      stmt_append(ir, block, rewrite(data, list[i]));
    i += length ? length : 1;
  }
  return block;
}

Stmt *with_body(Ir *ir, const Stmt *s, Stmt *body) {
  Stmt *copy = stmt_copy(ir, s);
  copy->children.items[0] = body;
  return copy;
}

Symbol *error_code(Ir *ir) { return symbol_new(ir, "code", TYPE_I32, ROLE_VALUE); }

Stmt *if_rarely(Ir *ir, Expr condition, Stmt *then) {
  Stmt *s = stmt_if(ir, condition, then, NULL);
  if (!expr_is_const(condition)) s->cold = true;
  return s;
}

void append_checked(Ir *ir, Stmt *block, Stmt *s) {
  Expr code = expr_var(ir, s->symbol);
  stmt_append(ir, block, s);
  stmt_append(ir, block, if_rarely(ir, make_by(ir, OP_NE, code, 0), stmt_return(ir, code)));
}

void append_checked_call(Ir *ir, Stmt *block, const char *name, const Expr *args, int count) {
  append_checked(ir, block, stmt_call(ir, error_code(ir), name, args, count));
}

Stmt *fail_with(Lowering *l, int code, const char *message) {
  Ir *ir = l->ir;
  Expr args[] = {l->user_context, expr_var(ir, l->metadata), expr_int(ir, TYPE_I32, code),
                 expr_string(ir, message)};
  return stmt_pair(ir, stmt_call(ir, NULL, "weft_fail", args, COUNT_OF(args)),
                   stmt_return(ir, args[2]));
}

const char *function_name(Lowering *l, const Stage *stage) {
  int number = l->module->host.count + l->module->kernels.count;
  char *name = ir_format(l->ir, "%.60s_%d", stage ? stage_name(l->ir, stage) : "part", number);
  for (char *c = name; *c; c++)
    if (!isalnum((unsigned char)*c)) *c = '_';
  return name;
}
