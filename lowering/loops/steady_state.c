// Finds a body's steady state, and the condition under which it applies.
//
//   for i in 0..8 { if likely(x + i < n) { S } }   gives   for i in 0..8 { S }   if x + 8 <= n
#include "lowering/loops/steady_state.h"

#include "ir/analysis/linear.h"

static bool uses_any(Ir *ir, Expr a, Expr b, const SymbolList *symbols) {
  vec_each (s, *symbols)
    if (expr_uses(ir, a, *s) || expr_uses(ir, b, *s)) return true;
  return false;
}

// Bounding an index that is computed in floats would cost more than the clamp that it saves.
static bool moves_through_floats(const SteadyState *s, Expr e) {
  Map seen = {0};
  ExprList nodes = {0};
  expr_collect(s->ir, e, HAS_FLOAT, &seen, &nodes);
  vec_each (node, nodes)
    if (type_is_float((*node)->type) && uses_any(s->ir, *node, *node, &s->moving)) return true;
  return false;
}

static bool may_leave_bounds(Ir *ir, Expr e) {
  ExprList nodes = expr_nodes(ir, e, HAS_FLOAT);
  vec_each (node, nodes)
    if (expr_may_leave_bounds(*node)) return true;
  return false;
}

// Finds a condition, free of the inner loops' variables, under which a <= b holds in all their
// iterations. False if there is none worth testing.
static bool find_assumption(SteadyState *s, Expr a, Expr b, bool is_boundary,
                            Assumption *assumption) {
  Ir *ir = s->ir;
  if ((a->has | b->has) & HAS_LOAD || !type_is_index(a->type) || uses_any(ir, a, b, &s->opaque) ||
      (!is_boundary && uses_any(ir, a, b, &s->varying)))
    return false;
  if (s->only_moving_guards && !uses_any(ir, a, b, &s->moving)) return false;
  if (!s->on_gpu && (moves_through_floats(s, a) || moves_through_floats(s, b))) return false;
  if (may_leave_bounds(ir, a) || may_leave_bounds(ir, b)) return false;
  a = without_likely(ir, a);
  b = without_likely(ir, b);
  Interval left = interval_of(&s->inner, a), right = interval_of(&s->inner, b);
  *assumption = (Assumption){left.hi, right.lo};
  if (left.lo != left.hi && right.lo != right.hi)
    *assumption =
        (Assumption){greatest_value(&s->inner, make2(ir, OP_SUB, a, b)), make_index(ir, 0)};
  if (assumption->left && assumption->right && s->below_level &&
      (is_boundary || assumption->left->level >= s->below_level ||
       assumption->right->level >= s->below_level))
    return false;
  return assumption->left && assumption->right &&
         !expr_is_false(make2(ir, OP_LE, assumption->left, assumption->right));
}

// Of two assumptions that differ only by a constant, the stronger is kept.
static void add_assumption(SteadyState *s, Assumption assumption) {
  Ir *ir = s->ir;
  if (expr_is_true(make2(ir, OP_LE, assumption.left, assumption.right))) return;
  Expr key =
      split_constant(ir, make2(ir, OP_SUB, assumption.left, assumption.right), &assumption.excess);
  const int *position = map_get(&s->positions, key);
  if (!position) {
    ir_put(ir, &s->positions, key, arena_copy(&ir->arena, &s->assumptions.count, sizeof(int)));
    ir_push(ir, &s->assumptions, assumption);
  } else if (assumption.excess > s->assumptions.items[*position].excess) {
    s->assumptions.items[*position] = assumption;
  }
}

static bool assume(SteadyState *s, Expr a, Expr b, bool is_boundary) {
  Assumption assumption;
  if (!find_assumption(s, a, b, is_boundary, &assumption)) return false;
  s->has_boundary |= is_boundary;
  add_assumption(s, assumption);
  return true;
}

static bool assume_within(SteadyState *s, Expr x, Expr first, Expr last) {
  Assumption low, high;
  if (!find_assumption(s, first, x, /*is_boundary=*/true, &low) ||
      !find_assumption(s, x, last, /*is_boundary=*/true, &high))
    return false;
  s->has_boundary = true;
  add_assumption(s, low);
  add_assumption(s, high);
  return true;
}

// A mirror or a wrap that is worked out once, ahead of the loop, is cheaper than a cold row.
static Expr assume_unwrapped(SteadyState *s, const Expr *args) {
  Ir *ir = s->ir;
  if (args[0]->op != OP_LIKELY) return NULL;
  Expr x = args[0]->args[0], last = make_by(ir, OP_SUB, make2(ir, OP_ADD, args[1], args[2]), 1);
  bool moves =
      s->takes_all_clamps || uses_any(ir, x, x, &s->moving) || uses_any(ir, x, x, &s->serial);
  return moves && assume_within(s, x, args[1], last) ? x : NULL;
}

static Expr assume_node(Rewrite *rewrite, Expr e, const Expr *args) {
  SteadyState *s = rewrite->data;
  Ir *ir = rewrite->ir;
  if (e->op == OP_LIKELY && (args[0]->op == OP_LT || args[0]->op == OP_LE)) {
    Expr left = make_by(ir, OP_ADD, args[0]->args[0], args[0]->op == OP_LT);
    if (!assume(s, left, args[0]->args[1], /*is_boundary=*/!s->in_guard)) return NULL;
    s->decides_selects |= !s->in_guard;
    return expr_bool(ir, true);
  }
  if (op_is_periodic_boundary(e->op)) return assume_unwrapped(s, args);
  if (e->op != OP_MIN && e->op != OP_MAX && e->op != OP_CLAMP) return NULL;
  int side = e->op != OP_CLAMP && e->args[0]->op != OP_LIKELY;
  if (e->args[side]->op != OP_LIKELY) return NULL;
  Expr likely_value = args[side]->op == OP_LIKELY ? args[side]->args[0] : args[side],
       other = args[!side];
  // If neither side depends on a loop, this compares the edges of images, and either may win.
  if (!likely_value->level && !other->level && !expr_is_const(likely_value)) return NULL;
  if (!s->takes_all_clamps && !uses_any(ir, likely_value, other, &s->moving)) return NULL;
  if (e->op == OP_MIN)
    return assume(s, likely_value, other, /*is_boundary=*/false) ? likely_value : NULL;
  if (e->op == OP_MAX)
    return assume(s, other, likely_value, /*is_boundary=*/false) ? likely_value : NULL;
  return assume_within(s, likely_value, args[1], args[2]) ? likely_value : NULL;
}

static Expr assume_expr(void *data, Expr e) {
  return rewrite_expr(&((SteadyState *)data)->rewrite, e);
}

bool is_long_partition_point(const Stmt *s) {
  return s->kind == STMT_FOR && s->loop.is_partition_point &&
         stmt_expr(s, FOR_END)->range.hi > 4096;
}

// A copy of a loop, such as a ring buffer's, has the same variable and may have another extent.
// What was worked out for the first then no longer holds.
static void enter_loop(SteadyState *s, Symbol *var, Expr last) {
  Ir *ir = s->ir;
  InnerLoop *known = NULL;
  vec_each (loop, s->loops)
    if (loop->var == var) known = loop;
  if (!known) {
    ir_push(ir, &s->loops, (InnerLoop){var, last});
    scope_bind(&s->inner, var, (Interval){make_index(ir, 0), last});
  }
  if (!known || known->last == last) return;
  known->last = last;
  s->rewrite = (Rewrite){ir, assume_node, s, HAS_LIKELY};
  s->inner = (Scope){ir};
  vec_each (loop, s->loops)
    scope_bind(&s->inner, loop->var, (Interval){make_index(ir, 0), loop->last});
}

static Stmt *assume_stmt(void *data, Stmt *stmt) {
  SteadyState *s = data;
  Ir *ir = s->ir;
  s->in_guard = stmt->kind == STMT_IF;
  stmt = stmt_map_exprs(ir, stmt, assume_expr, s);
  if (stmt_decided(stmt)) return assume_stmt(s, stmt_decided(stmt));
  if (stmt->kind == STMT_LET) ir_push(ir, &s->opaque, stmt->symbol);
  if (stmt->kind == STMT_FOR) {
    Expr end = without_likely(ir, stmt_expr(stmt, FOR_END));
    Expr last = end->has & HAS_LOAD || uses_any(ir, end, end, &s->opaque)
                    ? NULL
                    : greatest_value(&s->inner, make_by(ir, OP_SUB, end, 1));
    // A long inner loop is partitioned by itself, so nothing is assumed about it here.
    if (!last || (!s->on_gpu && is_long_partition_point(stmt)))
      ir_push(ir, &s->opaque, stmt->symbol);
    if (!expr_is_const(end)) ir_push(ir, &s->varying, stmt->symbol);
    if (stmt->loop.kind == LOOP_VECTOR) ir_push(ir, &s->moving, stmt->symbol);
    if (!loop_is_flat(stmt->loop.kind)) ir_push(ir, &s->serial, stmt->symbol);
    enter_loop(s, stmt->symbol, last);
  }
  return stmt_map_children(ir, stmt, assume_stmt, s);
}

Stmt *steady_body(SteadyState *s, Stmt *body) {
  s->rewrite = (Rewrite){s->ir, assume_node, s, HAS_LIKELY};
  s->inner = (Scope){s->ir};
  s->loops.count = 0;
  return assume_stmt(s, body);
}

Expr all_assumptions(const SteadyState *s) {
  Ir *ir = s->ir;
  Expr all = expr_bool(ir, true);
  vec_each (d, s->assumptions) all = make2(ir, OP_AND, all, make2(ir, OP_LE, d->left, d->right));
  return all;
}

static Stmt *loop_over(Ir *ir, const Stmt *loop, Expr begin, Expr end, Stmt *body) {
  Stmt *s = stmt_with_body(ir, loop, body);
  s->exprs.items[FOR_BEGIN] = begin;
  s->exprs.items[FOR_END] = end;
  return s;
}

static Expr bind(Ir *ir, Stmt *block, const Symbol *var, const char *what, Expr value) {
  if (!value->count) return value;
  Symbol *s = symbol_new(ir, ir_format(ir, "%s.%s", var->name, what), TYPE_INDEX, ROLE_VALUE);
  s->level = var->level - 1;
  stmt_append(ir, block, stmt_let(ir, s, value));
  return expr_var(ir, s);
}

// The prologue and the epilogue share one copy of the general body, as two iterations of a loop.
Stmt *partition_loop(Ir *ir, Stmt *loop, Solution steady, Stmt *fast, Stmt *general) {
  Symbol *var = loop->symbol;
  Expr begin = stmt_expr(loop, FOR_BEGIN), end = stmt_expr(loop, FOR_END);
  if (!steady.lo && !steady.hi)
    return stmt_if(ir, steady.condition, stmt_with_body(ir, loop, fast),
                   stmt_with_body(ir, loop, general));
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  Expr from = bind(ir, all, var, "steady",
                   steady.lo ? make3(ir, OP_CLAMP, steady.lo, begin, make2(ir, OP_MAX, end, begin))
                             : begin);
  Expr to = steady.hi ? make2(ir, OP_MIN, make_by(ir, OP_ADD, steady.hi, 1), end) : end;
  to = bind(ir, all, var, "steady_end",
            make3(ir, OP_SELECT, steady.condition, make2(ir, OP_MAX, to, from), from));
  fast = loop_over(ir, loop, from, to, fast);
  if (!steady.lo) {
    stmt_append(ir, all, stmt_pair(ir, fast, loop_over(ir, loop, to, end, general)));
    return all;
  }
  Symbol *side = symbol_new(ir, ir_format(ir, "%s.side", var->name), TYPE_INDEX, ROLE_LOOP);
  side->range = (Range){0, 1};
  side->level = var->level - 1;
  Expr is_before = make_by(ir, OP_EQ, expr_var(ir, side), 0);
  general = loop_over(ir, loop, make3(ir, OP_SELECT, is_before, begin, to),
                      make3(ir, OP_SELECT, is_before, from, end), general);
  Stmt *both = stmt_pair(ir, general, stmt_if(ir, is_before, fast, NULL));
  stmt_append(ir, all, stmt_for(ir, side, make_index(ir, 0), make_index(ir, 2), LOOP_SERIAL, both));
  return all;
}

Solution steady_iterations(const SteadyState *s, const Stmt *loop) {
  Ir *ir = s->ir;
  Solution steady = {.condition = expr_bool(ir, stmt_is_loop(loop, LOOP_SERIAL))};
  vec_each (d, s->assumptions) {
    if (expr_is_false(steady.condition)) break;
    Expr excess = make2(ir, OP_SUB, d->left, d->right);
    steady = solution_intersect(ir, steady, solve_not_positive(ir, excess, loop->symbol));
  }
  return steady;
}

bool has_moving_guard(Ir *ir, Stmt *loop) {
  StmtList inside = {0};
  stmt_collect(ir, stmt_body(loop), &inside);
  bool found = false;
  vec_each (s, inside) {
    if ((*s)->kind == STMT_FOR && !loop_is_flat((*s)->loop.kind)) return false;
    Expr guard = (*s)->kind == STMT_IF ? stmt_expr(*s, 0) : NULL;
    found |= guard && guard->has & HAS_LIKELY && expr_uses(ir, guard, loop->symbol);
  }
  return found;
}
