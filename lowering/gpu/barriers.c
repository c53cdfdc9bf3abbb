// Replaces the barrier-free regions by their bodies, with a barrier before each one that needs it.
//
//   region { f[t] = ... }  region { g[t] = f[t + 1] }   becomes   f[t] = ...; barrier; g[t] = ...
//
// A region needs one if it touches what another has touched since the last barrier, and either
// writes it. A loop's body is also checked against its own previous iteration.
#include "lowering/gpu/kernel.h"

typedef struct Touch {
  const Symbol *buffer;
  int64_t start, end; // In shared memory.
  const Stmt *store;  // Null for a read.
} Touch;

typedef Vec(Touch) Touches;

typedef struct Tracker {
  Kernel *k;
  Map allocations;
  Touches pending;
} Tracker;

static void add_touch(Tracker *t, Touches *list, const Symbol *buffer, const Stmt *store) {
  if (buffer->memory == MEMORY_REGISTER || buffer->memory == MEMORY_CONSTANT) return;
  Touch touch = {buffer, 0, 0, store};
  const Stmt *allocation =
      buffer->memory == MEMORY_SHARED ? map_get(&t->allocations, buffer) : NULL;
  if (allocation) {
    touch.start = allocation->allocate.shared_offset;
    touch.end = touch.start + stmt_expr(allocation, 0)->integer * type_bytes(buffer->element);
  }
  vec_each (old, *list) {
    bool same_kind = old->store && store ? old->store->stage == store->stage : old->store == store;
    if (old->buffer == buffer && old->start == touch.start && same_kind) return;
  }
  ir_push(t->k->ir, list, touch);
}

static Touches touches_of(Tracker *t, Stmt *region) {
  Ir *ir = t->k->ir;
  Touches list = {0};
  StmtList all = {0};
  stmt_collect(ir, region, &all);
  vec_each (s, all) {
    if ((*s)->kind == STMT_ALLOCATE) ir_put(ir, &t->allocations, (*s)->symbol, *s);
    if (stmt_has(*s, WRITES_BUFFER)) add_touch(t, &list, (*s)->buffer, *s);
  }
  ExprList nodes = stmt_nodes(ir, region, HAS_LOAD);
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD) add_touch(t, &list, (*e)->symbol, NULL);
  return list;
}

static bool is_async(const Stmt *s) {
  return s->kind == STMT_STORE && s->store.mode == STORE_ASYNC;
}

static bool conflict(const Touch *a, const Touch *b) {
  if (!a->store && !b->store) return false;
  if (a->buffer != b->buffer) return a->start < b->end && b->start < a->end;
  // A ring has its own barriers between turns, but not between a turn's stages.
  const Func *f = a->buffer->func;
  if (f && f->placement.ring > 1 && f->stages.count == 1 &&
      is_async(a->store ? a->store : b->store))
    return false;
  if (!a->store || !b->store || a->store->stage != b->store->stage) return true;
  // Neither the points of a definition nor the atomics of an update wait for each other.
  return a->store->kind != STMT_ATOMIC && a->store->stage->index;
}

static void merge(Tracker *t, const Touches *from) {
  vec_each (touch, *from) {
    bool is_known = false;
    vec_each (old, t->pending)
      is_known |=
          old->buffer == touch->buffer && old->start == touch->start && old->store == touch->store;
    if (!is_known) ir_push(t->k->ir, &t->pending, *touch);
  }
}

static Touches snapshot(Tracker *t) {
  Touches copy = {0};
  vec_each (touch, t->pending) ir_push(t->k->ir, &copy, *touch);
  return copy;
}

static Stmt *visit(void *data, Stmt *s) {
  Tracker *t = data;
  Ir *ir = t->k->ir;
  if (s->kind == STMT_REGION) {
    Touches touches = touches_of(t, s);
    bool must_wait = false;
    vec_each (a, t->pending)
      vec_each (b, touches) must_wait |= conflict(a, b);
    if (must_wait) t->pending.count = 0;
    merge(t, &touches);
    return must_wait && t->k->function->threads[0] > 1
               ? stmt_pair(ir, stmt_new(ir, STMT_BARRIER), stmt_body(s))
               : stmt_body(s);
  }
  if (s->kind == STMT_BARRIER) t->pending.count = 0;
  if (s->kind == STMT_ALLOCATE) ir_put(ir, &t->allocations, s->symbol, s);
  if (s->kind != STMT_FOR && !stmt_has(s, BRANCHES)) return stmt_map_children(ir, s, visit, t);

  Touches before = snapshot(t);
  s = stmt_copy(ir, s);
  if (s->kind == STMT_FOR) {
    // What a turn leaves pending is pending at the start of the next, until that adds nothing.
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
  Touches then = t->pending;
  t->pending = before;
  s->children.items[1] = visit(t, s->children.items[1]);
  merge(t, &then);
  return s;
}

Stmt *insert_barriers(Kernel *k, Stmt *body) { return visit(&(Tracker){k}, body); }
