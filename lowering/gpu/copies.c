// Replaces the asynchronous stores that the device cannot make. Where they fill a ring buffer,
// their values wait in registers, so that the loads are still in flight while the block works:
//
//   for k { async f[next] = src[i]; async_commit; use(f) }
//
// becomes
//
//   for k { held[0] = src[i]; async_commit; use(f); f[next] = held[0] }
#include "lowering/gpu/kernel.h"

enum { MAX_HELD_WORDS = 32 };

static bool is_async(const Stmt *s) {
  return s->kind == STMT_STORE && s->store.mode == STORE_ASYNC;
}

// An asynchronous store must be a copy from global memory. One condition may replace all its lanes
// by zeros, as padding needs.
static bool is_unsupported(const Kernel *k, const Stmt *s) {
  if (!is_async(s)) return false;
  Expr value = stmt_expr(s, STORE_VALUE);
  bool is_copy = value->op == OP_LOAD && value->symbol->memory == MEMORY_HEAP &&
                 value->args[1]->type.lanes == 1;
  // A contraction's copy whose condition never holds must still be waited for like the others.
  bool is_padding = k->function->open.is_cooperative && !(value->has & HAS_LOAD);
  return !k->gpu->has_async_copies || !(is_copy || is_padding) ||
         s->buffer->memory != MEMORY_SHARED || type_bytes(value->type) * value->type.lanes < 4;
}

static bool reads_only_global(Ir *ir, Expr e) {
  ExprList nodes = expr_nodes(ir, e, HAS_LOAD);
  vec_each (node, nodes)
    if ((*node)->op == OP_LOAD && (*node)->symbol->memory != MEMORY_HEAP) return false;
  return true;
}

// How many registers the values of its stores take; too many if they cannot all wait.
static int held_words(const Kernel *k, const Stmt *s) {
  if (is_async(s)) {
    Expr value = stmt_expr(s, STORE_VALUE);
    if (stmt_expr(s, STORE_INDEX)->has & HAS_LOAD || !reads_only_global(k->ir, value) ||
        !expr_is_true(stmt_expr(s, STORE_PREDICATE)))
      return MAX_HELD_WORDS + 1;
    return is_unsupported(k, s) ? (type_bytes(value->type) * value->type.lanes + 3) / 4 : 0;
  }
  if (s->kind != STMT_BLOCK && (s->kind != STMT_IF || stmt_expr(s, 0)->has & HAS_LOAD))
    return MAX_HELD_WORDS + 1;
  int words = 0;
  vec_each (child, s->children) words += held_words(k, *child);
  return words;
}

typedef struct Halves {
  Stmt *loads, *stores;
} Halves;

// Adds the registers' allocations, which have no bodies yet, to `held`.
static Halves halves_of(const Kernel *k, Stmt *s, StmtList *held) {
  Ir *ir = k->ir;
  if (is_unsupported(k, s)) {
    Type type = stmt_expr(s, STORE_VALUE)->type;
    Symbol *buffer = symbol_buffer(ir, "held", type_scalar(type), MEMORY_REGISTER);
    ir_push(ir, held,
            stmt_allocate(ir, buffer, make_index(ir, type.lanes), stmt_new(ir, STMT_BLOCK)));
    Expr all = make_index(ir, 0);
    if (type.lanes > 1) all = make_ramp(ir, all, make_index(ir, 1), type.lanes);
    Halves halves = {stmt_store(ir, buffer, all, stmt_expr(s, STORE_VALUE)), stmt_copy(ir, s)};
    halves.stores->exprs.items[STORE_VALUE] = expr_load(ir, type, buffer, all, expr_bool(ir, true));
    return halves;
  }
  if (is_async(s)) return (Halves){s, stmt_new(ir, STMT_BLOCK)};
  Halves halves = {stmt_copy(ir, s), stmt_copy(ir, s)};
  for (int i = 0; i < s->children.count; i++) {
    Halves child = halves_of(k, s->children.items[i], held);
    halves.loads->children.items[i] = child.loads;
    halves.stores->children.items[i] = child.stores;
  }
  return halves;
}

// The body of a loop with a ring buffer starts with a wait, a barrier, the producers and a commit.
static Stmt *with_late_stores(const Kernel *k, Stmt *body) {
  Ir *ir = k->ir;
  StmtList steps = body->children, held = {0};
  if (body->kind != STMT_BLOCK || steps.count < 2 || steps.items[0]->kind != STMT_ASYNC_WAIT ||
      steps.items[1]->kind != STMT_BARRIER)
    return body;
  Stmt *producers = stmt_new(ir, STMT_BLOCK), *all = stmt_pair(ir, steps.items[0], steps.items[1]);
  int i = 2;
  for (; i < steps.count && steps.items[i]->kind != STMT_ASYNC_COMMIT; i++)
    stmt_append(ir, producers, steps.items[i]);
  int words = held_words(k, producers);
  if (i == steps.count || !words || words > MAX_HELD_WORDS) return body;
  Halves halves = halves_of(k, producers, &held);
  stmt_append(ir, all, halves.loads);
  for (; i < steps.count; i++) stmt_append(ir, all, steps.items[i]);
  stmt_append(ir, all, halves.stores);
  vec_each (allocation, held) all = stmt_with_body(ir, *allocation, all);
  return all;
}

static Stmt *visit(void *data, Stmt *s) {
  const Kernel *k = data;
  if (s->kind == STMT_FOR && !k->function->open.is_cooperative)
    s = stmt_with_body(k->ir, s, with_late_stores(k, stmt_body(s)));
  if (!is_unsupported(k, s)) return stmt_map_children(k->ir, s, visit, data);
  s = stmt_copy(k->ir, s);
  s->store.mode = STORE_PLAIN;
  return s;
}

Stmt *replace_async_stores(Kernel *k, Stmt *body) { return visit(k, body); }
