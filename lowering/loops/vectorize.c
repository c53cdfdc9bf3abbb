// Runs all iterations of a loop at once, as the lanes of vectors.
//
//   for i in 0..8 { if x + i < n { f[x + i] = g[x + i] } }
//
// becomes
//
//   m = ramp(x, 1) < n;  f[ramp(x, 1) if m] = g[ramp(x, 1) if m]
#include "lowering/loops/vectorize.h"

#include "ir/analysis/statements.h"
#include "ir/schedule/updates.h"
#include "lowering/vector/gathers.h"

enum { MAX_UNGUARDED_NODES = 24, MAX_CONJUNCTION_DEPTH = 10 };

typedef struct Vectorizer {
  Ir *ir;
  const Target *target;
  int lanes;
  Map variables;   // What the loop's variable, and lets that depend on it, have become.
  Map widened;     // For each buffer that has a copy for each lane, the mask it was made under.
  Expr mask;       // Some lane of it is always on.
  ExprList tested; // Loads that the enclosing condition has made, under the mask before it.
  Expr outer_mask;
  Rewrite rewrite;
  bool failed;
} Vectorizer;

static bool is_vector(Expr e) { return e->type.lanes > 1; }

// Whether the condition that narrowed the mask has read these same elements.
static bool was_tested(const Vectorizer *v, const Symbol *buffer, Expr index, Expr predicate) {
  vec_each (load, v->tested)
    if ((*load)->symbol == buffer && (*load)->args[0] == index && (*load)->args[1] == predicate)
      return true;
  return false;
}

static Expr uniform_if_possible(Ir *ir, Expr e) {
  return e->op == OP_BROADCAST || expr_is_const(e) ? make_lane(ir, e, 0) : e;
}

// Widens an access's index and predicate to all lanes. It is not masked where the inactive lanes'
// elements are known to be in bounds.
static void widen_access(Vectorizer *v, const Symbol *buffer, Expr *index, Expr *predicate,
                         bool is_load) {
  Ir *ir = v->ir;
  Expr made_under = map_get(&v->widened, buffer);
  if (made_under)
    *index = make2(ir, OP_ADD, make_by(ir, OP_MUL, *index, v->lanes),
                   make_ramp(ir, make_index(ir, 0), make_index(ir, 1), v->lanes));
  Expr loose = uniform_if_possible(ir, make2(ir, OP_AND, v->outer_mask, *predicate));
  if (is_vector(*index) && !(made_under && (*index)->op == OP_RAMP))
    *predicate = (is_load || ((*index)->op == OP_RAMP && expr_is_int((*index)->args[1], 1))) &&
                         was_tested(v, buffer, *index, loose)
                     ? loose
                     : make2(ir, OP_AND, v->mask, *predicate);
  *predicate = uniform_if_possible(ir, *predicate);
}

static Expr widen_node(Rewrite *rewrite, Expr e, const Expr *args) {
  Vectorizer *v = rewrite->data;
  Ir *ir = rewrite->ir;
  v->failed |= is_vector(e);
  if (v->failed) return e;
  if (e->op == OP_VAR) return map_get(&v->variables, e->symbol);
  if (e->op != OP_LOAD) return NULL;
  Expr index = uniform_if_possible(ir, args[0]), predicate = args[1];
  widen_access(v, e->symbol, &index, &predicate, /*is_load=*/true);
  // One value for all lanes is loaded if any of them wants it.
  if (!is_vector(index) && is_vector(predicate))
    predicate = any_lane(ir, make2(ir, OP_AND, v->mask, predicate));
  return remake(ir, e, (Expr[]){index, predicate});
}

static Expr widen(void *data, Expr e) {
  Vectorizer *v = data;
  return uniform_if_possible(v->ir, rewrite_expr(&v->rewrite, e));
}

Expr reduce_lanes(Ir *ir, Op op, Expr e) {
  return expr_intern(
      ir, &(ExprNode){OP_REDUCE, type_scalar(e->type), .combine = op, .count = 1, .args = &e});
}

Expr any_lane(Ir *ir, Expr mask) {
  return mask->op == OP_BROADCAST || expr_is_const(mask) ? make_lane(ir, mask, 0)
                                                         : reduce_lanes(ir, OP_OR, mask);
}

static Expr bind(Ir *ir, Stmt *block, const char *name, Expr value, int level) {
  Symbol *s = symbol_new(ir, name, value->type, ROLE_VALUE);
  s->range = value->range;
  s->level = level;
  stmt_append(ir, block, stmt_let(ir, s, value));
  return expr_var(ir, s);
}

Expr read_once(Ir *ir, Stmt *block, const char *name, Expr value) {
  return value->has & HAS_LOAD ? bind(ir, block, name, value, value->level) : value;
}

static void add_conjuncts(Ir *ir, Predicate *p, Expr e, int depth) {
  e = uniform_if_possible(ir, e);
  if (is_vector(e) && e->op == OP_AND && depth) {
    for (int i = 0; i < 2; i++) add_conjuncts(ir, p, e->args[i], depth - 1);
    return;
  }
  Expr *part = is_vector(e) ? &p->mask : &p->uniform;
  *part = make2(ir, OP_AND, *part, e);
}

Predicate split_predicate(Ir *ir, Expr e) {
  Predicate p = {expr_bool(ir, true), expr_bool(ir, true)};
  add_conjuncts(ir, &p, e, MAX_CONJUNCTION_DEPTH);
  return p;
}

Stmt *atomic_as_store(Ir *ir, const Stmt *atomic) {
  Stmt *s = stmt_copy(ir, atomic);
  Expr value = stmt_expr(s, STORE_VALUE), old = stmt_overwritten(ir, s);
  s->kind = STMT_STORE;
  s->store = (StorePayload){STORE_PLAIN};
  s->exprs.items[STORE_VALUE] = make2(ir, atomic->atomic.op, old, value);
  return s;
}

static Stmt *widen_atomic(Vectorizer *v, Stmt *s) {
  Ir *ir = v->ir;
  Expr *e = s->exprs.items, index = e[STORE_INDEX], value = e[STORE_VALUE];
  if (s->atomic.is_uncontended && index->op == OP_RAMP && expr_is_const(index->args[1]))
    return atomic_as_store(ir, s);
  index = uniform_if_possible(ir, index);
  Expr mask = e[STORE_PREDICATE];
  e[STORE_PREDICATE] = expr_bool(ir, true);
  if (!is_vector(index) && s->atomic.op != OP_SATURATING_ADD) {
    Expr nothing = neutral_operand(ir, s->stage, s->atomic.op, type_scalar(value->type));
    e[STORE_INDEX] = index;
    e[STORE_VALUE] = reduce_lanes(ir, s->atomic.op, make3(ir, OP_SELECT, mask, value, nothing));
    return s;
  }
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  // Nothing that an atomic reads is changed by it, so the index is only named to keep its work out
  // of the branches.
  const Expr *each =
      expr_is_true(mask) && is_vector(index) ? lane_indices(ir, v->target, index) : NULL;
  if (!each) index = bind(ir, all, "index", index, index->level);
  value = bind(ir, all, "value", value, value->level);
  for (int lane = 0; lane < v->lanes; lane++) {
    Stmt *one = stmt_copy(ir, s);
    one->exprs.items[STORE_INDEX] = each ? each[lane] : make_lane(ir, index, lane);
    one->exprs.items[STORE_VALUE] = make_lane(ir, value, lane);
    stmt_append(ir, all, stmt_if(ir, make_lane(ir, mask, lane), one, NULL));
  }
  return all;
}

static Stmt *widen_store(Vectorizer *v, const Stmt *store) {
  Ir *ir = v->ir;
  Stmt *s = stmt_copy(ir, store);
  Expr *e = s->exprs.items;
  for (int i = 0; i < s->exprs.count; i++) e[i] = widen(v, e[i]);
  if (v->failed) return s;
  bool is_widened = map_get(&v->widened, s->buffer);
  if (s->kind == STMT_STORE && !is_widened && !is_vector(e[STORE_INDEX]) &&
      !is_vector(e[STORE_VALUE]))
    return s;
  if (!is_widened) e[STORE_INDEX] = make_broadcast(ir, e[STORE_INDEX], v->lanes);
  e[STORE_VALUE] = make_broadcast(ir, e[STORE_VALUE], v->lanes);
  Expr wanted = uniform_if_possible(ir, make2(ir, OP_AND, v->mask, e[STORE_PREDICATE]));
  widen_access(v, s->buffer, &e[STORE_INDEX], &e[STORE_PREDICATE], /*is_load=*/false);
  if (s->kind == STMT_ATOMIC) {
    e[STORE_PREDICATE] = wanted;
    return widen_atomic(v, s);
  }
  if (e[STORE_PREDICATE] == wanted || map_get(&v->widened, s->buffer) == v->mask) return s;
  Expr old = expr_load(ir, e[STORE_VALUE]->type, s->buffer, e[STORE_INDEX], e[STORE_PREDICATE]);
  e[STORE_VALUE] = make3(ir, OP_SELECT, wanted, e[STORE_VALUE], old);
  return s;
}

static Stmt *widen_stmt(void *data, Stmt *s);

// Whether a body can run without testing that some lane is on, as a branch on data would cost more
// than it saved. It must be short, and touch only what the condition loaded and per-lane buffers.
static bool needs_no_guard(const Vectorizer *v, Stmt *body, Expr test) {
  Ir *ir = v->ir;
  StmtList all = {0};
  stmt_collect(ir, body, &all);
  vec_each (s, all) {
    if ((*s)->kind == STMT_BLOCK || (*s)->kind == STMT_LET) continue;
    if ((*s)->kind != STMT_STORE || !map_get(&v->widened, (*s)->buffer) ||
        stmt_expr(*s, STORE_INDEX)->symbols || map_get(&v->widened, (*s)->buffer) == v->mask)
      return false;
  }
  int fresh = 0;
  Map computed = {0};
  expr_collect(ir, test, 0, &computed, &(ExprList){0});
  ExprList nodes = stmt_nodes(ir, body, 0);
  vec_each (e, nodes) {
    if (map_get(&computed, *e)) continue;
    if ((*e)->op == OP_LOAD && (!map_get(&v->widened, (*e)->symbol) || (*e)->args[0]->symbols))
      return false;
    fresh += (*e)->count > 0;
  }
  return fresh <= MAX_UNGUARDED_NODES;
}

// `test` is what `condition` was computed from, or null if some lane is known to be on.
static Stmt *under_mask(Vectorizer *v, Expr condition, Expr test, Stmt *body) {
  Ir *ir = v->ir;
  if (stmt_is_empty(body)) return body;
  Vectorizer outer = *v;
  ExprList nodes = test ? expr_nodes(ir, test, HAS_LOAD) : (ExprList){0};
  v->tested = (ExprList){0};
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD && !(((*e)->args[0]->has | (*e)->args[1]->has) & HAS_LOAD))
      ir_push(ir, &v->tested, *e);
  v->outer_mask = outer.mask;
  v->mask = make2(ir, OP_AND, outer.mask, condition);
  v->rewrite.done = (Map){0};
  body = widen_stmt(v, body);
  if (test && (!(test->has & HAS_LOAD) || !needs_no_guard(v, body, test)))
    body = stmt_if(ir, any_lane(ir, v->mask), body, NULL);
  v->mask = outer.mask;
  v->outer_mask = outer.outer_mask;
  v->tested = outer.tested;
  v->rewrite.done = outer.rewrite.done;
  return body;
}

static Stmt *widen_if(Vectorizer *v, Stmt *s) {
  Ir *ir = v->ir;
  Expr test = stmt_expr(s, 0), condition = test;
  if (expr_is_const(condition)) return widen_stmt(v, stmt_decided(s));
  if (!is_vector(condition)) return stmt_map_children(ir, s, widen_stmt, v);
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  if (condition->has & HAS_LOAD) condition = bind(ir, all, "mask", condition, condition->level);
  stmt_append(ir, all, under_mask(v, condition, test, s->children.items[0]));
  stmt_append(ir, all, under_mask(v, make1(ir, OP_NOT, condition), test, s->children.items[1]));
  return all;
}

// The largest value of `e` in the lanes that are on.
static Expr greatest_lane(Vectorizer *v, Expr e, int64_t least) {
  Ir *ir = v->ir;
  return reduce_lanes(ir, OP_MAX,
                      make3(ir, OP_SELECT, v->mask, e, expr_int(ir, type_scalar(e->type), least)));
}

// A loop whose lanes end at different times runs until the last of them does.
static Stmt *widen_loop(Vectorizer *v, Stmt *s) {
  Ir *ir = v->ir;
  s = stmt_copy(ir, s);
  Expr *e = s->exprs.items, end = e[FOR_END];
  v->failed |= s->loop.kind != LOOP_SERIAL || is_vector(e[FOR_BEGIN]);
  if (v->failed) return s;
  if (stmt_may_end_early(s))
    e[FOR_CONDITION] =
        any_lane(ir, make_broadcast(ir, make2(ir, OP_AND, v->mask, e[FOR_CONDITION]), v->lanes));
  if (!is_vector(end)) return stmt_map_children(ir, s, widen_stmt, v);
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  end = bind(ir, all, "ends", end, s->symbol->level - 1);
  e[FOR_END] = bind(ir, all, "end", greatest_lane(v, end, 0), s->symbol->level - 1);
  Expr is_running = make2(ir, OP_LT, expr_var(ir, s->symbol), end);
  s->children.items[0] = under_mask(v, is_running, NULL, stmt_body(s));
  stmt_append(ir, all, s);
  return all;
}

static Stmt *widen_stmt(void *data, Stmt *s) {
  Vectorizer *v = data;
  Ir *ir = v->ir;
  v->failed |= s->kind == STMT_PRINT || s->kind == STMT_CALL;
  if (v->failed) return s;
  if (s->kind == STMT_STORE || s->kind == STMT_ATOMIC) return widen_store(v, s);
  s = stmt_map_exprs(ir, s, widen, v);
  if (s->kind == STMT_IF) return widen_if(v, s);
  if (s->kind == STMT_FOR) return widen_loop(v, s);
  if (s->kind == STMT_FAIL && s->exprs.count && is_vector(stmt_expr(s, 0))) {
    s = stmt_copy(ir, s);
    s->exprs.items[0] = greatest_lane(v, stmt_expr(s, 0), INT64_MIN);
  }
  if (s->kind == STMT_LET) {
    Expr value = stmt_expr(s, 0);
    Stmt *block = stmt_new(ir, STMT_BLOCK);
    // The same let may appear again, in a partitioned or unrolled copy of the code.
    if (map_get(&v->variables, s->symbol)) v->rewrite.done = (Map){0};
    ir_put(ir, &v->variables, s->symbol, bind(ir, block, s->symbol->name, value, s->symbol->level));
    return stmt_body(block);
  }
  vec_each (e, s->exprs) v->failed |= is_vector(*e);
  if (s->kind == STMT_ALLOCATE) {
    v->failed |= s->symbol->memory == MEMORY_HEAP;
    s = stmt_copy(ir, s);
    s->exprs.items[0] = make_by(ir, OP_MUL, stmt_expr(s, 0), v->lanes);
    ir_put(ir, &v->widened, s->symbol, v->mask);
    v->rewrite.done = (Map){0};
  }
  return stmt_map_children(ir, s, widen_stmt, v);
}

Stmt *vectorize_loop(Ir *ir, const Target *target, const Stmt *loop) {
  Vectorizer v = {ir, target, (int)stmt_expr(loop, FOR_END)->integer, .mask = expr_bool(ir, true)};
  v.outer_mask = v.mask;
  v.rewrite = (Rewrite){ir, widen_node, &v};
  ir_put(ir, &v.variables, loop->symbol,
         make_ramp(ir, make_index(ir, 0), make_index(ir, 1), v.lanes));
  Stmt *s = widen_stmt(&v, stmt_body(loop));
  return v.failed ? NULL : s;
}
