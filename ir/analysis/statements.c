// Finds the free symbols of a statement, the lifetimes of its buffers, and its straight-line runs.
#include "ir/analysis/statements.h"

typedef struct Collector {
  Ir *ir;
  Usage usage;
  Map bound;
} Collector;

int usage_of(const Usage *usage, const Symbol *symbol) {
  const int *access = map_get(&usage->access, symbol);
  return access ? *access : 0;
}

static void note(Collector *s, Symbol *symbol, int access) {
  if (map_get(&s->bound, symbol) || symbol_needs_no_binding(symbol)) return;
  int *known = map_get(&s->usage.access, symbol);
  if (!known) {
    known = ir_new(s->ir, int);
    ir_put(s->ir, &s->usage.access, symbol, known);
    ir_push(s->ir, &s->usage.symbols, symbol);
  }
  *known |= access;
}

static void collect_expr(Collector *s, Expr e) {
  if (!e->symbols || (e->count && !ir_first_visit(s->ir, e))) return;
  if (e->op == OP_VAR) note(s, e->symbol, ACCESS_ADDRESS);
  if (e->op == OP_LOAD) note(s, e->symbol, ACCESS_READS);
  for (int i = 0; i < e->count; i++) collect_expr(s, e->args[i]);
}

// A symbol is never both free and bound in one statement, so scopes need not be closed.
static void collect_stmt(Collector *s, const Stmt *stmt) {
  vec_each (e, stmt->exprs) collect_expr(s, *e);
  if (stmt_has(stmt, READS_BUFFER)) note(s, stmt->buffer, ACCESS_READS);
  if (stmt_has(stmt, WRITES_BUFFER)) note(s, stmt->buffer, ACCESS_WRITES);
  if (stmt->symbol) ir_put(s->ir, &s->bound, stmt->symbol, stmt);
  vec_each (child, stmt->children) collect_stmt(s, *child);
}

Usage free_symbols(Ir *ir, Stmt *s) {
  Collector collector = {ir};
  ir_start_walk(ir);
  collect_stmt(&collector, s);
  return collector.usage;
}

bool stmt_contains(const Stmt *s, bool (*test)(const Stmt *s)) {
  if (test(s)) return true;
  vec_each (child, s->children)
    if (stmt_contains(*child, test)) return true;
  return false;
}

bool is_thread_loop(const Stmt *s) { return s->kind == STMT_FOR && loop_is_thread(s->loop.kind); }
bool is_block_loop(const Stmt *s) { return stmt_is_loop(s, LOOP_GPU_BLOCK); }
bool is_barrier(const Stmt *s) { return s->kind == STMT_BARRIER; }
bool is_launch(const Stmt *s) { return s->kind == STMT_LAUNCH; }

Stmt *stmt_unwrapped(Stmt *s) {
  while (s->kind == STMT_BLOCK && s->children.count == 1) s = stmt_body(s);
  return s;
}

static int count_statements(const Stmt *s) {
  int count = 1;
  vec_each (child, s->children) count += count_statements(*child);
  return count;
}

static int count_new_nodes(Ir *ir, Expr e) {
  if (!ir_first_visit(ir, e)) return 0;
  int count = 1;
  for (int i = 0; i < e->count; i++) count += count_new_nodes(ir, e->args[i]);
  return count;
}

static int count_nodes(Ir *ir, const Stmt *s) {
  int count = 0;
  vec_each (e, s->exprs) count += count_new_nodes(ir, *e);
  vec_each (child, s->children) count += count_nodes(ir, *child);
  return count;
}

static int function_size(Ir *ir, const Function *f) {
  ir_start_walk(ir);
  return f->body ? count_statements(f->body) + count_nodes(ir, f->body) : 0;
}

int module_size(Ir *ir, const Module *module) {
  int size = function_size(ir, module->entry);
  vec_each (f, module->host) size += function_size(ir, *f);
  vec_each (f, module->kernels) size += function_size(ir, *f);
  return size;
}

Lifetimes lifetimes_of(Ir *ir, Stmt *allocation) {
  Lifetimes all = {0};
  Stmt *s = allocation;
  for (;;) {
    s = stmt_unwrapped(s);
    if (s->kind != STMT_ALLOCATE) break;
    ir_push(ir, &all.buffers, (Lifetime){s, -1, -1});
    s = stmt_body(s);
  }
  if (s->kind == STMT_BLOCK)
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
