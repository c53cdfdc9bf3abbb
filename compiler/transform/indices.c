// Index arithmetic for reverse mode. It borrows lowering's simplifier and interval analysis, which
// work in the type that never wraps, and turns their results back into source.
#include "compiler/transform/adjoint.h"

#include "compiler/autoschedule/index.h"
#include "ir/analysis/interval.h"
#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "ir/simplify/simplify.h"

#include <stdlib.h>

// A larger multiple under a clamp or a remainder may be a hash, which is meant to wrap.
enum { SMALL_FACTOR = 127 };

static Expr twin_of(Differentiator *g, Symbol *s) {
  const Shape *shape = s->role == ROLE_MIN || s->role == ROLE_EXTENT ? s->func->shape : NULL;
  Expr fixed = !shape                ? NULL
               : s->role == ROLE_MIN ? shape[s->dimension].fixed_min
                                     : shape[s->dimension].fixed_extent;
  if (fixed) return as_exact(g, fixed);
  Symbol *twin = symbol_new(g->ir, s->name, TYPE_INDEX, s->role);
  twin->range = s->range;
  ir_put(g->ir, &g->as_source, expr_var(g->ir, twin), expr_var(g->ir, s));
  return expr_var(g->ir, twin);
}

static bool is_small(Expr index) {
  Linear sum = linear_of(index);
  for (int i = 0; i < sum.count; i++) {
    Expr atom = sum.terms[i].atom;
    if (atom->has & HAS_COORDINATE &&
        (llabs(sum.terms[i].factor) > SMALL_FACTOR || atom->op == OP_MUL || atom->op == OP_CAST))
      return false;
  }
  return !sum.failed;
}

// Null if the operation has no exact form.
static Expr exact_form(Differentiator *g, Expr e) {
  Ir *ir = g->ir;
  Expr args[3] = {0};
  switch (e->op) {
  case OP_CONST: return make_index(ir, e->integer);
  case OP_VAR: return twin_of(g, e->symbol);
  case OP_SHL:
  case OP_SHR:
    if (!expr_is_const(e->args[1]) || !range_within(e->args[1]->range, 0, 30)) return NULL;
    return make_by(ir, e->op == OP_SHL ? OP_MUL : OP_DIV, as_exact(g, e->args[0]),
                   1 << e->args[1]->integer);
  case OP_NEG:
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_DIV:
  case OP_MIN:
  case OP_MAX:
  case OP_MOD:
  case OP_CLAMP:
    for (int i = 0; i < e->count; i++) args[i] = as_exact(g, e->args[i]);
    if ((e->op == OP_MOD || e->op == OP_CLAMP) && !is_small(args[0])) return NULL;
    return make_op(ir, e->op, args, e->count, false);
  default: return NULL;
  }
}

Expr as_exact(Differentiator *g, Expr e) {
  Expr index = map_get(&g->as_exact, e);
  if (index) return index;
  // Sums of data may wrap, but their differences are still of use.
  bool may_open = !(e->has & (HAS_CALL | HAS_REQUIRE)) || e->op == OP_ADD || e->op == OP_SUB;
  if (type_equal(e->type, TYPE_I32) && may_open) index = exact_form(g, e);
  if (!index && expr_is_uniform(e)) {
    Symbol *s = symbol_new(g->ir, "uniform", TYPE_INDEX, ROLE_SCALAR);
    s->range = e->range;
    ir_put(g->ir, &g->as_source, index = expr_var(g->ir, s), cast_to(g->ir, TYPE_I32, e));
  } else if (!index) {
    index = expr_convert(g->ir, OP_CAST, TYPE_INDEX, e);
    ir_put(g->ir, &g->as_source, index, cast_to(g->ir, TYPE_I32, e));
  }
  ir_put(g->ir, &g->as_exact, e, index);
  return index;
}

// Coordinates come first, and an origin before its extent.
static int rank_of(Term term) {
  Expr atom = term.atom;
  int kind = atom->has & HAS_COORDINATE ? atom->op == OP_VAR && atom->symbol->role == ROLE_REDUCTION
             : atom->op == OP_VAR && atom->symbol->role == ROLE_MIN ? 2
                                                                    : 3;
  return kind + 4 * (term.factor < 0);
}

static Expr source_sum(Differentiator *g, const Linear *sum) {
  Ir *ir = g->ir;
  Expr all = NULL;
  for (int rank = 0; rank < 8; rank++) {
    for (const Term *t = sum->terms; t < sum->terms + sum->count; t++) {
      if (rank_of(*t) != rank) continue;
      if (!all && t->factor < 0 && sum->constant > 0) all = integer(ir, sum->constant);
      Expr term = times(ir, integer(ir, llabs(t->factor)), as_source(g, t->atom));
      all = plus(ir, all, t->factor < 0 ? negated(ir, term) : term);
    }
  }
  bool has_positive = false;
  for (int i = 0; i < sum->count; i++) has_positive |= sum->terms[i].factor > 0;
  if (!all) return integer(ir, sum->constant);
  if (!sum->constant || (!has_positive && sum->constant > 0)) return all;
  return expr_op2(ir, sum->constant < 0 ? OP_SUB : OP_ADD, all, integer(ir, llabs(sum->constant)));
}

static Expr source_node(Differentiator *g, Expr e) {
  Ir *ir = g->ir;
  bool is_index = type_is_index(e->type);
  if (e->op == OP_LIKELY) return as_source(g, e->args[0]);
  Linear sum = is_index ? linear_of(e) : (Linear){.failed = true};
  if (!sum.failed && (sum.count != 1 || sum.terms[0].atom != e)) return source_sum(g, &sum);
  Expr *args = ir_array(ir, Expr, e->count);
  for (int i = 0; i < e->count; i++) args[i] = as_source(g, e->args[i]);
  if (e->op == OP_CAST) return cast_to(ir, is_index ? TYPE_I32 : e->type, args[0]);
  ExprNode shape = *e;
  shape.args = args;
  if (is_index) shape.type = TYPE_I32;
  return expr_intern(ir, &shape);
}

Expr as_source(Differentiator *g, Expr e) {
  if (!(e->has & HAS_INDEX) && (!e->count || !expr_is_uniform(e))) return e;
  Expr source = map_get(&g->as_source, e);
  if (!source) ir_put(g->ir, &g->as_source, e, source = source_node(g, e));
  return source;
}

Expr simplified_index(Differentiator *g, Expr e) { return as_source(g, as_exact(g, e)); }

Expr index_op(Differentiator *g, Op op, Expr a, Expr b) {
  return as_source(g, make2(g->ir, op, as_exact(g, a), as_exact(g, b)));
}

Expr index_sum(Differentiator *g, Expr a, int64_t factor, Expr b) {
  Expr scaled = make_by(g->ir, OP_MUL, as_exact(g, b), factor);
  return as_source(g, make2(g->ir, OP_ADD, as_exact(g, a), scaled));
}

static Expr tidy_node(Differentiator *g, Expr e, Map *done) {
  if (!(e->has & (HAS_CALL | HAS_LIKELY))) return e;
  Expr known = map_get(done, e);
  if (known) return known;
  Expr *args = ir_array(g->ir, Expr, e->count);
  for (int i = 0; i < e->count; i++) {
    args[i] = tidy_node(g, e->args[i], done);
    if (e->op == OP_CALL && type_equal(args[i]->type, TYPE_I32) && !(args[i]->has & HAS_CALL))
      args[i] = simplified_index(g, args[i]);
  }
  known = expr_rebuild(g->ir, e, args);
  ir_put(g->ir, done, e, known);
  return known;
}

Expr tidy(Differentiator *g, Expr e) { return e ? tidy_node(g, e, &(Map){0}) : NULL; }

static Scope scope_of(Differentiator *g, Loops loops) {
  Ir *ir = g->ir;
  Scope scope = {ir};
  for (int i = loops.count - 1; i >= 0; i--) {
    const Over *over = &loops.items[i];
    Interval x = {0};
    if (over->begin && !((over->begin->has | over->end->has) & HAS_CALL))
      x = (Interval){interval_of(&scope, as_exact(g, over->begin)).lo,
                     interval_of(&scope, make_by(ir, OP_SUB, as_exact(g, over->end), 1)).hi};
    scope_bind(&scope, as_exact(g, expr_var(ir, over->var))->symbol, x);
    // Parts that have no exact form still hold the variable itself.
    scope_bind(&scope, over->var,
               (Interval){x.lo ? make_cast(ir, TYPE_I64, x.lo) : NULL,
                          x.hi ? make_cast(ir, TYPE_I64, x.hi) : NULL});
  }
  return scope;
}

// Where nothing else bounds a variable, its type does.
static bool is_useful_bound(Ir *ir, Expr e) {
  ExprList nodes = e ? expr_nodes(ir, e, 0) : (ExprList){0};
  vec_each (node, nodes)
    if (expr_is_const(*node) && llabs((*node)->integer) >= HUGE_INDEX) return false;
  return e && expr_is_uniform(e);
}

Ends hull_of(Differentiator *g, Expr index, Loops loops) {
  index = as_exact(g, index);
  if (index->has & (HAS_CALL | HAS_FLOAT | HAS_REQUIRE)) return (Ends){0};
  Scope scope = scope_of(g, loops);
  Interval x = interval_of(&scope, index);
  if (!is_useful_bound(g->ir, x.lo) || !is_useful_bound(g->ir, x.hi)) return (Ends){0};
  return (Ends){as_source(g, x.lo), as_source(g, make_by(g->ir, OP_ADD, x.hi, 1))};
}

bool is_at_most(Differentiator *g, Expr a, Expr b) {
  return a == b || proves_at_most(as_exact(g, a), as_exact(g, b), 0);
}

Expr guard_inside(Differentiator *g, Expr index, Ends range, Loops loops) {
  Ir *ir = g->ir;
  Ends hull = hull_of(g, index, loops);
  if (hull.begin && is_at_most(g, range.begin, hull.begin) && is_at_most(g, hull.end, range.end))
    return NULL;
  // Bounds inference makes most of a test of a bare variable.
  Linear sum = index->has & HAS_CALL ? (Linear){.failed = true} : linear_of(as_exact(g, index));
  for (const Term *t = sum.terms; !sum.failed && t < sum.terms + sum.count; t++) {
    Expr variable = as_source(g, t->atom), shift = index_sum(g, index, -1, variable);
    if (variable->op == OP_VAR && variable->has & HAS_COORDINATE && expr_is_uniform(shift))
      return inside(
          ir, variable,
          (Ends){index_sum(g, range.begin, -1, shift), index_sum(g, range.end, -1, shift)});
  }
  return inside(ir, index, range);
}

static Expr as_if_filled(Rewrite *rewrite, Expr e, const Expr *args) {
  if ((e->op != OP_LT && e->op != OP_LE) || !type_is_index(args[0]->type)) return NULL;
  Linear excess = linear_of(make2(rewrite->ir, OP_SUB, args[1], args[0]));
  int64_t least = excess.constant;
  for (const Term *t = excess.terms; t < excess.terms + excess.count; t++) {
    if (t->atom->op != OP_VAR || t->atom->symbol->role != ROLE_EXTENT || t->factor < 0) return NULL;
    least += t->factor;
  }
  return !excess.failed && least >= (e->op == OP_LT) ? expr_bool(rewrite->ir, true) : NULL;
}

Expr assuming_filled(Differentiator *g, Expr e) {
  return rewrite_expr(&(Rewrite){g->ir, as_if_filled}, e);
}

Expr placeholder(Differentiator *g, int dimension) {
  if (!g->placeholders[dimension])
    g->placeholders[dimension] = expr_var(g->ir, symbol_new(g->ir, "i", TYPE_I32, ROLE_REDUCTION));
  return g->placeholders[dimension];
}

Over new_loop(Differentiator *g, const char *name, Ends range) {
  Symbol *var = symbol_new(g->ir, name, TYPE_I32, ROLE_REDUCTION);
  if (expr_is_const(range.begin) && expr_is_const(range.end) &&
      range.begin->integer < range.end->integer)
    var->range = (Range){range.begin->integer, range.end->integer - 1};
  return (Over){var, range.begin, range.end};
}

double typical_length(Differentiator *g, Ends range) {
  Estimator e = {g->ir, g->pipeline, &g->guesses};
  return span_extent(estimate_over(&e, &(Over){.begin = range.begin, .end = range.end}));
}
