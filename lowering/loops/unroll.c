// The `vectorize` pass: replaces each unrolled loop by copies of its body, and each vector loop by
// vector operations (vector/vectorize.c).
//
// Independent iterations get unroll-and-jam: a loop inside them is kept once, and each of its
// statements is repeated for every iteration, so that the iterations share loads.
//
//   unrolled i { for r { s[i] += a[r] * b[i + r] } }   becomes   for r { s0 += ...; s1 += ... }
//
// That is also what a vector loop is on a GPU, where a later pass merges neighbouring accesses.
#include "ir/analysis/statements.h"
#include "lowering/loops/unswitch.h"
#include "lowering/loops/vectorize.h"
#include "lowering/memory/allocations.h"
#include "lowering/passes.h"

enum { MAX_UNROLLED_STATEMENTS = 20000, MAX_SHORT_REDUCTION = 16, MAX_SCALAR_LANE_NODES = 4000 };

// One iteration of the loop that is being unrolled.
typedef struct Iteration {
  Rewrite rewrite;
  Map renamed; // Its own lets and buffers.
} Iteration;

typedef struct Jam {
  Ir *ir;
  int count;
  Iteration *iterations;
} Jam;

typedef struct Unroller {
  Ir *ir;
  const Target *target;
  bool in_kernel, is_cold;
  bool is_unswitched; // That was tried at an enclosing loop, with only flat ones in between.
} Unroller;

static Symbol *own(const Iteration *iteration, Symbol *symbol) {
  Symbol *renamed = map_get(&iteration->renamed, symbol);
  return renamed ? renamed : symbol;
}

static Expr rename_node(Rewrite *rewrite, Expr e, const Expr *args) {
  if (e->op != OP_VAR && e->op != OP_LOAD) return NULL;
  ExprNode shape = *e;
  shape.symbol = own(rewrite->data, e->symbol);
  shape.args = args;
  return simplify_node(rewrite->ir, &shape);
}

static Expr in_iteration(void *data, Expr e) {
  return rewrite_expr(&((Iteration *)data)->rewrite, e);
}

// A symbol that is bound in several places keeps one new name in each iteration.
static void rename_bound(Iteration *iteration, Symbol *symbol) {
  Ir *ir = iteration->rewrite.ir;
  if (map_get(&iteration->renamed, symbol)) return;
  Symbol *copy = symbol_new(ir, symbol->name, symbol->type, symbol->role);
  int id = copy->id;
  *copy = *symbol;
  copy->id = id;
  ir_put(ir, &iteration->renamed, symbol, copy);
}

static Stmt *one_iteration(void *data, Stmt *s) {
  Iteration *iteration = data;
  Ir *ir = iteration->rewrite.ir;
  if (stmt_binds(s) || s->kind == STMT_ALLOCATE) rename_bound(iteration, s->symbol);
  s = stmt_copy(ir, stmt_map_exprs(ir, s, in_iteration, iteration));
  if (stmt_decided(s)) return one_iteration(iteration, stmt_decided(s));
  if (s->buffer) s->buffer = own(iteration, s->buffer);
  if (s->symbol) s->symbol = own(iteration, s->symbol);
  return stmt_map_children(ir, s, one_iteration, iteration);
}

static bool is_same_in_all(Jam *j, const Stmt *s) {
  vec_each (e, s->exprs) {
    for (int i = 1; i < j->count; i++)
      if (in_iteration(&j->iterations[i], *e) != in_iteration(&j->iterations[0], *e)) return false;
  }
  return true;
}

static Stmt *jam(void *data, Stmt *s);
static Stmt *jam_body(void *data, Stmt *s);

// Whether all the iterations can share one copy of it.
static bool is_shared(Jam *j, const Stmt *s) {
  if (s->kind == STMT_FOR || stmt_has(s, BRANCHES)) return is_same_in_all(j, s);
  return s->kind == STMT_BLOCK || s->kind == STMT_COLD || s->kind == STMT_ALLOCATE ||
         s->kind == STMT_PRODUCE || stmt_has(s, COLLECTIVE);
}

// Loops that differ only in where they end run together, until the last of them does.
static Stmt *jam_ragged(Jam *j, Stmt *s) {
  Ir *ir = j->ir;
  Stmt begins = {.exprs = {s->exprs.items, 1}};
  if (!stmt_is_loop(s, LOOP_SERIAL) || !s->loop.is_ragged || stmt_may_end_early(s) ||
      !is_same_in_all(j, &begins))
    return NULL;
  Expr end = stmt_expr(s, FOR_END), last = NULL;
  for (int i = 0; i < j->count; i++) {
    Expr own = in_iteration(&j->iterations[i], end);
    last = last ? make2(ir, OP_MAX, last, own) : own;
  }
  Stmt *body = stmt_if(ir, make2(ir, OP_LT, expr_var(ir, s->symbol), end), stmt_body(s), NULL);
  Stmt *all = stmt_with_body(ir, s, jam_body(j, body));
  all->exprs.items[FOR_BEGIN] = in_iteration(&j->iterations[0], stmt_expr(s, FOR_BEGIN));
  all->exprs.items[FOR_END] = last;
  return all;
}

static void append_jammed(Jam *j, Stmt *block, Stmt *s) {
  if (is_shared(j, s)) {
    stmt_append(j->ir, block, jam(j, s));
    return;
  }
  Stmt *ragged = jam_ragged(j, s);
  if (ragged) stmt_append(j->ir, block, ragged);
  for (int i = 0; i < j->count && !ragged; i++)
    stmt_append(j->ir, block, one_iteration(&j->iterations[i], s));
}

static Stmt *jam_body(void *data, Stmt *s) {
  Stmt *block = stmt_new(((Jam *)data)->ir, STMT_BLOCK);
  append_jammed(data, block, s);
  return block;
}

static Stmt *jam(void *data, Stmt *s) {
  Jam *j = data;
  Ir *ir = j->ir;
  if (s->kind == STMT_BLOCK) {
    Stmt *block = stmt_new(ir, STMT_BLOCK);
    vec_each (child, s->children) append_jammed(j, block, *child);
    return block;
  }
  if (s->kind != STMT_ALLOCATE)
    return stmt_map_children(ir, stmt_map_exprs(ir, s, in_iteration, &j->iterations[0]), jam_body,
                             j);
  for (int i = 0; i < j->count; i++) rename_bound(&j->iterations[i], s->symbol);
  Stmt *body = jam_body(j, stmt_body(s));
  for (int i = j->count - 1; i >= 0; i--) {
    body = stmt_with_body(ir, stmt_map_exprs(ir, s, in_iteration, &j->iterations[i]), body);
    body->symbol = own(&j->iterations[i], s->symbol);
  }
  return body;
}

static int size_of(const Stmt *s) {
  int size = 1;
  vec_each (child, s->children) size += size_of(*child);
  return size;
}

static bool is_producer(const Stmt *s) { return s->kind == STMT_PRODUCE; }
static bool is_allocation(const Stmt *s) { return s->kind == STMT_ALLOCATE; }

static Stmt *unroll(Ir *ir, Stmt *loop) {
  Stmt *body = stmt_body(loop), *all = stmt_new(ir, STMT_BLOCK);
  Jam j = {ir, (int)stmt_expr(loop, FOR_END)->integer};
  if ((int64_t)j.count * size_of(body) > MAX_UNROLLED_STATEMENTS)
    ir_limit(ir, loop->pos, "unrolling '%s' here makes more than %d statements", loop->symbol->name,
             MAX_UNROLLED_STATEMENTS);
  j.iterations = ir_array(ir, Iteration, j.count);
  for (int i = 0; i < j.count; i++) {
    j.iterations[i].rewrite = (Rewrite){ir, rename_node, &j.iterations[i]};
    ir_put(ir, &j.iterations[i].rewrite.done, expr_var(ir, loop->symbol), make_index(ir, i));
  }
  // With no producer inside, an allocation is a local reduction's.
  bool has_reduction = !stmt_contains(body, is_producer) && stmt_contains(body, is_allocation);
  if (loop->loop.kind == LOOP_VECTOR || (loop->loop.is_independent && has_reduction))
    return jam_body(&j, body);
  for (int i = 0; i < j.count; i++) stmt_append(ir, all, one_iteration(&j.iterations[i], body));
  return all;
}

// The innermost loop of an inline reduction, whose length a specialisation may have just fixed.
static bool is_short_reduction(const Stmt *s) {
  if (s->kind != STMT_FOR || !s->stage || s->stage->func->placement.compute.kind != LEVEL_INLINE)
    return false;
  Expr end = stmt_expr(s, FOR_END);
  return expr_is_int(stmt_expr(s, FOR_BEGIN), 0) && expr_is_const(end) && end->integer > 0 &&
         end->integer <= MAX_SHORT_REDUCTION && size_of(stmt_body(s)) <= 3;
}

static Stmt *visit(void *data, Stmt *s) {
  Unroller inner = *(Unroller *)data;
  Ir *ir = inner.ir;
  inner.in_kernel |= is_block_loop(s);
  inner.is_cold |= s->kind == STMT_COLD;
  if (s->kind == STMT_FOR && !loop_is_flat(s->loop.kind)) inner.is_unswitched = false;
  if (stmt_is_loop(s, LOOP_VECTOR) || stmt_is_loop(s, LOOP_UNROLLED)) {
    bool may_branch = !inner.in_kernel && !inner.is_cold && !inner.is_unswitched;
    inner.is_unswitched = true;
    if (may_branch) return visit(&inner, unswitch(ir, s));
  }
  s = stmt_map_children(ir, s, visit, &inner);
  if (!inner.in_kernel && !inner.is_cold && is_short_reduction(s)) return unroll(ir, s);
  if (s->kind != STMT_FOR || !loop_is_flat(s->loop.kind)) return s;
  Stmt *vector =
      s->loop.kind == LOOP_VECTOR && !inner.in_kernel ? vectorize_loop(ir, inner.target, s) : NULL;
  if (vector) return vector;
  // Copies of a large body would take long to compile, and be no faster than a loop.
  if (s->loop.kind == LOOP_VECTOR && !inner.in_kernel &&
      stmt_expr(s, FOR_END)->integer * stmt_nodes(ir, s, 0).count > MAX_SCALAR_LANE_NODES) {
    s = stmt_copy(ir, s);
    s->loop.kind = LOOP_SERIAL;
    return s;
  }
  return unroll(ir, s);
}

static Stmt *as_while(Ir *ir, const Stmt *loop) {
  Type type = loop->symbol->range.hi < INT32_MAX ? TYPE_I32 : TYPE_I64;
  Symbol *counter = symbol_buffer(ir, loop->symbol->name, type, MEMORY_REGISTER);
  counter->level = loop->symbol->level - 1;
  Expr zero = make_index(ir, 0), held = first_element(ir, counter);
  Expr next = make_cast(ir, TYPE_INDEX, held);
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, body, stmt_let(ir, loop->symbol, next));
  stmt_append(ir, body, stmt_store(ir, counter, zero, make_by(ir, OP_ADD, held, 1)));
  stmt_append(ir, body, stmt_body(loop));
  Stmt *s = stmt_while(ir,
                       make2(ir, OP_AND, make2(ir, OP_LT, next, stmt_expr(loop, FOR_END)),
                             stmt_expr(loop, FOR_CONDITION)),
                       body);
  s->stage = loop->stage;
  Stmt *start = stmt_store(ir, counter, zero, make_cast(ir, type, stmt_expr(loop, FOR_BEGIN)));
  return stmt_allocate(ir, counter, make_index(ir, 1), stmt_pair(ir, start, s));
}

// Once lanes are dealt with, an atomic that no other thread contends for is a plain update, and a
// loop that may end early is a `while`.
static Stmt *after_lanes(void *data, Stmt *s) {
  if (s->kind == STMT_ATOMIC && s->atomic.is_uncontended) return atomic_as_store(data, s);
  s = stmt_map_children(data, s, after_lanes, data);
  return stmt_may_end_early(s) ? as_while(data, s) : s;
}

Stmt *unroll_and_vectorize(Ir *ir, const Target *target, Stmt *body) {
  return after_lanes(ir, visit(&(Unroller){ir, target}, body));
}
