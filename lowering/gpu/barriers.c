// Replaces the barrier-free regions by their bodies, with a barrier before each one that needs it.
//
//   region { f[t] = ... }  region { g[t] = f[t + 1] }   becomes   f[t] = ...; barrier; g[t] = ...
//
// A region needs one if it accesses memory that another has accessed since the last barrier, and
// either writes it. A loop's body is also checked against its own previous iteration.
#include "lowering/gpu/kernel.h"

typedef struct Access {
  const Symbol *buffer;
  int64_t start, end; // In shared memory.
  const Stmt *store;  // Null for a read.
} Access;

typedef Vec(Access) Accesses;

typedef struct Tracker {
  Kernel *k;
  Map allocations;
  Accesses pending; // Since the last barrier.
} Tracker;

static void add_access(Tracker *t, Accesses *list, const Symbol *buffer, const Stmt *store) {
  if (buffer->memory == MEMORY_REGISTER || buffer->memory == MEMORY_CONSTANT) return;
  Access access = {buffer, 0, 0, store};
  const Stmt *allocation =
      buffer->memory == MEMORY_SHARED ? map_get(&t->allocations, buffer) : NULL;
  if (allocation) {
    access.start = allocation->allocate.shared_offset;
    access.end = access.start + stmt_expr(allocation, 0)->integer * type_bytes(buffer->element);
  }
  vec_each (old, *list) {
    bool same_kind = old->store && store ? old->store->stage == store->stage : old->store == store;
    if (old->buffer == buffer && old->start == access.start && same_kind) return;
  }
  ir_push(t->k->ir, list, access);
}

static Accesses accesses_of(Tracker *t, Stmt *region) {
  Ir *ir = t->k->ir;
  Accesses list = {0};
  StmtList all = {0};
  stmt_collect(ir, region, &all);
  vec_each (s, all) {
    if ((*s)->kind == STMT_ALLOCATE) ir_put(ir, &t->allocations, (*s)->symbol, *s);
    if ((*s)->buffer) add_access(t, &list, (*s)->buffer, stmt_has(*s, WRITES_BUFFER) ? *s : NULL);
  }
  ExprList nodes = stmt_nodes(ir, region, HAS_LOAD);
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD) add_access(t, &list, (*e)->symbol, NULL);
  return list;
}

static bool is_async(const Stmt *s) {
  return s->kind == STMT_STORE && s->store.mode == STORE_ASYNC;
}

static bool conflict(const Access *a, const Access *b) {
  if (!a->store && !b->store) return false;
  if (a->buffer != b->buffer) return a->start < b->end && b->start < a->end;
  // ring.c has already put barriers between iterations, but not between one iteration's stages.
  const Func *f = a->buffer->func;
  if (f && f->placement.ring > 1 && f->stages.count == 1 &&
      is_async(a->store ? a->store : b->store))
    return false;
  if (!a->store || !b->store || a->store->stage != b->store->stage) return true;
  // Two stores of one stage conflict only in an update that is not atomic.
  return a->store->kind != STMT_ATOMIC && a->store->stage->index > 0;
}

static void merge(Tracker *t, const Accesses *from) {
  vec_each (access, *from) {
    bool is_known = false;
    vec_each (old, t->pending)
      is_known |= old->buffer == access->buffer && old->start == access->start &&
                  old->store == access->store;
    if (!is_known) ir_push(t->k->ir, &t->pending, *access);
  }
}

static Accesses snapshot(Tracker *t) {
  Accesses copy = {0};
  vec_each (access, t->pending) ir_push(t->k->ir, &copy, *access);
  return copy;
}

static Stmt *visit(void *data, Stmt *s) {
  Tracker *t = data;
  Ir *ir = t->k->ir;
  if (s->kind == STMT_REGION) {
    Accesses accesses = accesses_of(t, s);
    bool must_wait = false;
    vec_each (a, t->pending)
      vec_each (b, accesses) must_wait |= conflict(a, b);
    if (must_wait) t->pending.count = 0;
    merge(t, &accesses);
    return must_wait && t->k->function->threads[0] > 1
               ? stmt_pair(ir, stmt_new(ir, STMT_BARRIER), stmt_body(s))
               : stmt_body(s);
  }
  if (s->kind == STMT_BARRIER) t->pending.count = 0;
  if (s->kind == STMT_ALLOCATE) ir_put(ir, &t->allocations, s->symbol, s);
  if (s->kind != STMT_FOR && !stmt_has(s, BRANCHES)) return stmt_map_children(ir, s, visit, t);

  Accesses before = snapshot(t);
  s = stmt_copy(ir, s);
  if (s->kind == STMT_FOR) {
    // What one iteration leaves pending is pending at the start of the next. Find the fixed point.
    Stmt *body;
    int known;
    do {
      known = before.count;
      body = visit(t, stmt_body(s));
      merge(t, &before);
      before = snapshot(t);
    } while (before.count > known);
    s->children.items[0] = body;
    return s;
  }
  s->children.items[0] = visit(t, s->children.items[0]);
  Accesses then = t->pending;
  t->pending = before;
  s->children.items[1] = visit(t, s->children.items[1]);
  merge(t, &then);
  return s;
}

Stmt *insert_barriers(Kernel *k, Stmt *body) { return visit(&(Tracker){k}, body); }
