// Solves a site's indices for its variables, so that each point of an adjoint can fetch its terms.
//
//   d_f(2 * x + k) += d_g(x) * w(k) over k in 0..4, x in 0..n
//
// has the solution k = p % 2 + 2 * j, x = p / 2 - j, for j in 0..2. terms.c sums over that.
#include "compiler/transform/adjoint.h"

#include "ir/analysis/linear.h"
#include "ir/simplify/simplify.h"

#include <stdlib.h>

// `x * a / b` tries b values at each point, of which most give no term.
enum { MOST_TRIED = 16 };

typedef struct Unknown {
  Over loop;
  Expr value;  // Null until it is solved for.
  bool is_new; // It is not one of the site's.
} Unknown;

typedef struct Solver {
  Differentiator *g;
  Vec(Unknown) unknowns; // Innermost first.
  Map values;
  Map remainders; // From `e % c`, as an index, to the loop that stands for it.
  Expr lands;
  // A scatter's conditions must still tell bounds inference what it reads. So it solves only for a
  // variable that an index has alone, and if its conditions test variables, only by a shift.
  bool is_scatter, only_shifts;
} Solver;

static Solver copy_of(const Solver *s) {
  Arena *arena = &s->g->ir->arena;
  Solver copy = *s;
  copy.unknowns = (__typeof__(copy.unknowns)){0};
  vec_each (unknown, s->unknowns) vec_push(arena, &copy.unknowns, *unknown);
  copy.values = map_copy(arena, &s->values);
  copy.remainders = map_copy(arena, &s->remainders);
  return copy;
}

static Expr current(Solver *s, Expr e) {
  Differentiator *g = s->g;
  if (s->remainders.count && !(e->has & HAS_CALL)) {
    Map known = map_copy(&g->ir->arena, &s->remainders);
    e = as_source(g, substitute(g->ir, as_exact(g, e), &known));
  }
  return with_values(g->ir, e, &s->values);
}

static int unknowns_in(const Solver *s, Expr e) {
  int count = 0;
  vec_each (u, s->unknowns) count += !u->value && expr_uses(s->g->ir, e, u->loop.var);
  return count;
}

static Unknown *unknown_named(const Solver *s, Expr e) {
  vec_each (u, s->unknowns)
    if (!u->value && e->op == OP_VAR && e->symbol == u->loop.var) return u;
  return NULL;
}

// Whether another loop's range uses it. With `has`, only such a range that has those bits counts.
static bool bounds_another(const Solver *s, const Unknown *u, unsigned has) {
  vec_each (other, s->unknowns) {
    Expr ends[] = {other->loop.begin, other->loop.end};
    for (int i = 0; i < COUNT_OF(ends); i++)
      if ((!has || ends[i]->has & has) && expr_uses(s->g->ir, ends[i], u->loop.var)) return true;
  }
  return false;
}

// Each point would try all the iterations that the range depends on, which only a triangle repays.
static bool may_be_solved(const Unknown *u) {
  Expr begin = u->loop.begin, end = u->loop.end;
  return !((begin->has | end->has) & HAS_CALL) && (expr_is_uniform(begin) || expr_is_uniform(end));
}

static void assign(Solver *s, Unknown *u, Expr value) {
  Differentiator *g = s->g;
  Map one = {0};
  u->value = value = simplified_index(g, value);
  bind_variable(g->ir, &one, u->loop.var, value);
  vec_each (other, s->unknowns) {
    if (!other->value) continue;
    other->value = with_values(g->ir, other->value, &one);
    other->value = simplified_index(g, other->value);
    bind_variable(g->ir, &s->values, other->loop.var, other->value);
  }
  s->lands = with_values(g->ir, s->lands, &one);
}

// It goes just outside the outermost loop that `e` uses, whose dependents it may then bound.
static Expr add_loop(Solver *s, Expr e, Ends range) {
  Ir *ir = s->g->ir;
  if (expr_is_int(index_sum(s->g, range.end, -1, range.begin), 1)) return range.begin;
  int position = 0;
  for (int i = 0; i < s->unknowns.count; i++)
    if (expr_uses(ir, e, s->unknowns.items[i].loop.var)) position = i;
  Unknown added = {new_loop(s->g, "j", range), .is_new = true};
  ir_push(ir, &s->unknowns, added);
  for (int i = s->unknowns.count - 1; i > position + 1; i--)
    s->unknowns.items[i] = s->unknowns.items[i - 1];
  s->unknowns.items[position + 1] = added;
  return expr_var(ir, added.loop.var);
}

static bool is_positive(Differentiator *g, Expr e) {
  Expr test = make2(g->ir, OP_LT, make_index(g->ir, 0), as_exact(g, e));
  return expr_is_uniform(e) && expr_is_true(assuming_filled(g, test));
}

static bool solve(Solver *s, Expr e, Expr target);

static bool is_shift_of_unknown(Solver *s, Expr e) {
  Linear sum = linear_of(as_exact(s->g, e));
  for (const Term *t = sum.terms; t < sum.terms + sum.count; t++)
    if (llabs(t->factor) == 1 && unknown_named(s, as_source(s->g, t->atom))) return true;
  return false;
}

static bool solve_quotient(Solver *s, Expr atom, Expr target) {
  Differentiator *g = s->g;
  Ir *ir = g->ir;
  Expr dividend = atom->args[0], divisor = atom->args[1];
  Ends remainders = {integer(ir, 0), divisor};
  if (s->only_shifts || !is_positive(g, divisor)) return false;
  vec_each (u, s->unknowns)
    if (expr_uses(ir, dividend, u->loop.var) && bounds_another(s, u, HAS_CALL)) return false;
  if (!is_shift_of_unknown(s, dividend) && !(typical_length(g, remainders) <= MOST_TRIED))
    return false;
  if (atom->op == OP_DIV) {
    Expr rest = add_loop(s, dividend, remainders);
    ir_put(ir, &s->remainders, make2(ir, OP_MOD, as_exact(g, dividend), as_exact(g, divisor)),
           as_exact(g, rest));
    return solve(s, dividend, index_sum(g, index_op(g, OP_MUL, target, divisor), 1, rest));
  }
  Loops loops = {0};
  vec_each (u, s->unknowns) ir_push(ir, &loops, u->loop);
  Ends periods = hull_of(g, expr_op2(ir, OP_DIV, dividend, divisor), loops);
  if (!periods.begin) return false;
  s->lands = both(ir, s->lands, inside(ir, target, remainders));
  Expr period = add_loop(s, dividend, periods);
  return solve(s, dividend, index_sum(g, index_op(g, OP_MUL, period, divisor), 1, target));
}

static bool solve_atom(Solver *s, Expr atom, Expr target) {
  Unknown *u = unknown_named(s, atom);
  if (u && (!may_be_solved(u) || expr_uses(s->g->ir, target, u->loop.var))) return false;
  if (u) assign(s, u, target);
  return u || ((atom->op == OP_DIV || atom->op == OP_MOD) && solve_quotient(s, atom, target));
}

// How far the term moves in a typical call.
static double reach_of(const Solver *s, const Term *t) {
  double longest = 0;
  vec_each (u, s->unknowns) {
    if (u->value || !expr_uses(s->g->ir, as_source(s->g, t->atom), u->loop.var)) continue;
    double length = typical_length(s->g, ends_of(&u->loop));
    if (!(length <= longest)) longest = length;
  }
  Expr atom = as_source(s->g, t->atom);
  for (int i = 0; i < 2 && atom->op == OP_MUL; i++)
    if (expr_is_uniform(atom->args[i]))
      longest *= typical_length(s->g, (Ends){integer(s->g->ir, 0), atom->args[i]});
  return longest * (double)llabs(t->factor);
}

// Of `stride * atom + unit = target`, only the values of `unit` that leave a multiple are tried.
static bool solve_strided(Solver *s, Expr atom, int sign, Expr stride, const Linear *rest,
                          Expr target) {
  Differentiator *g = s->g;
  Ir *ir = g->ir;
  Expr one = integer(ir, 1), zero = integer(ir, 0);
  for (const Term *t = rest->terms; t < rest->terms + rest->count; t++) {
    Expr variable = as_source(g, t->atom);
    Unknown *unit = llabs(t->factor) == 1 ? unknown_named(s, variable) : NULL;
    Expr without = index_sum(g, target, t->factor, variable);
    if (!unit || over_varies(&unit->loop) || bounds_another(s, unit, 0) ||
        expr_uses(ir, without, unit->loop.var))
      continue;
    Ends range = ends_of(&unit->loop);
    Expr least = t->factor > 0 ? range.begin : index_sum(g, one, -1, range.end);
    Expr above = index_sum(g, without, -1, least),
         length = index_sum(g, range.end, -1, range.begin);
    Expr count =
        length == stride
            ? one
            : index_sum(g, index_op(g, OP_DIV, index_sum(g, length, -1, one), stride), 1, one);
    Expr step = add_loop(s, variable, (Ends){zero, count});
    Expr value = index_sum(g, index_sum(g, least, 1, index_op(g, OP_MOD, above, stride)), 1,
                           index_op(g, OP_MUL, step, stride));
    assign(s, unknown_named(s, variable), index_sum(g, zero, t->factor, value));
    Expr multiple = index_sum(g, index_op(g, OP_DIV, above, stride), -1, step);
    return solve_atom(s, atom, index_sum(g, zero, sign, multiple));
  }
  Expr remainder = index_op(g, OP_MOD, target, stride);
  if (!expr_is_int(remainder, 0))
    s->lands = both(ir, s->lands, expr_op2(ir, OP_EQ, remainder, zero));
  return solve_atom(s, atom, index_sum(g, zero, sign, index_op(g, OP_DIV, target, stride)));
}

static bool solve_term(Solver *s, Linear sum, int position, Expr target) {
  Differentiator *g = s->g;
  Ir *ir = g->ir;
  Term term = sum.terms[position];
  linear_remove(&sum, position);
  Expr atom = as_source(g, term.atom), rest = as_source(g, linear_build(ir, &sum, 1));
  if (s->is_scatter && unknowns_in(s, rest)) return false;
  vec_each (u, s->unknowns)
    if (!u->value && expr_uses(ir, atom, u->loop.var) &&
        (expr_uses(ir, rest, u->loop.var) || (unknowns_in(s, rest) && bounds_another(s, u, 0))))
      return false;
  Expr stride = integer(ir, llabs(term.factor));
  for (int i = 0; i < 2 && atom->op == OP_MUL; i++) {
    if (!is_positive(g, atom->args[i])) continue;
    stride = index_op(g, OP_MUL, stride, atom->args[i]);
    atom = atom->args[!i];
    break;
  }
  int sign = term.factor > 0 ? 1 : -1;
  target = index_sum(g, target, -1, rest);
  if (expr_is_int(stride, 1))
    return solve_atom(s, atom, index_sum(g, integer(ir, 0), sign, target));
  return !s->only_shifts && solve_strided(s, atom, sign, stride, &sum, target);
}

// Solves for the term that reaches furthest, which leaves the short loops. If that fails, so does
// the index: solving for another would have each point try all of that one's values.
static bool solve(Solver *s, Expr e, Expr target) {
  if (e->has & (HAS_CALL | HAS_REQUIRE)) return false;
  Linear sum = linear_of(as_exact(s->g, e));
  int best = -1;
  for (int i = 0; i < sum.count && !sum.failed; i++)
    if (unknowns_in(s, as_source(s->g, sum.terms[i].atom)) &&
        (best < 0 || reach_of(s, &sum.terms[i]) > reach_of(s, &sum.terms[best])))
      best = i;
  Solver trial = copy_of(s);
  if (best < 0 || !solve_term(&trial, sum, best, target)) return false;
  *s = trial;
  return true;
}

static bool has_remainder(Ir *ir, Expr e) {
  ExprList nodes = expr_nodes(ir, e, HAS_COORDINATE);
  vec_each (node, nodes)
    if ((*node)->op == OP_MOD) return true;
  return false;
}

// Leaves in `left` the indices that it could not solve. The simplest go first, and a quotient
// before its remainder.
static void solve_all(Solver *s, const Site *site, const Expr *point, Expr *left) {
  Ir *ir = s->g->ir;
  int count = site->read->count;
  bool is_tried[MAX_DIMENSIONS] = {0};
  for (;;) {
    int next = -1, least = 0;
    for (int d = 0; d < count; d++) {
      if (is_tried[d] || !point[d]) continue;
      Expr index = current(s, site->read->args[d]);
      int cost = unknowns_in(s, index) + MAX_DIMENSIONS * has_remainder(ir, index);
      if (next < 0 || cost < least) next = d, least = cost;
    }
    if (next < 0) break;
    is_tried[next] = true;
    Expr index = site->read->args[next];
    left[next] = solve(s, current(s, index), point[next]) ? NULL : index;
  }
  for (int d = 0; d < count; d++)
    if (left[d]) left[d] = current(s, left[d]);
}

static Gather attempt(Solver s, const Site *site, const Expr *point) {
  Ir *ir = s.g->ir;
  vec_each (loop, site->points.loops) ir_push(ir, &s.unknowns, {*loop});
  Gather gather = {0};
  solve_all(&s, site, point, gather.left);
  vec_each (u, s.unknowns) {
    Ends range = {with_values(ir, u->loop.begin, &s.values),
                  with_values(ir, u->loop.end, &s.values)};
    if (!u->value) ir_push(ir, &gather.loops, {u->loop.var, range.begin, range.end});
    if (u->value && u->is_new) s.lands = both(ir, s.lands, inside(ir, u->value, range));
  }
  gather.values = s.values;
  gather.lands = s.lands;
  for (int d = 0; d < site->read->count; d++)
    gather.is_scatter |= gather.left[d] && unknowns_in(&s, gather.left[d]);
  return gather;
}

// An index with no variable left picks one point. A test for it is cheaper than a pass of its own,
// unless the terms take long.
static bool had_better_test(Differentiator *g, const Gather *gather) {
  enum { FEW_TERMS = 64 };
  double terms = 1;
  vec_each (loop, gather->loops) terms *= typical_length(g, ends_of(loop));
  return !gather->is_scatter && terms <= FEW_TERMS;
}

Gather invert_site(Differentiator *g, const Site *site, const Expr *point, bool must_gather) {
  Ir *ir = g->ir;
  Gather gather = attempt((Solver){g}, site, point);
  bool is_solved = true;
  for (int d = 0; d < site->read->count; d++) is_solved &= !gather.left[d];
  if (is_solved) return gather;
  if (must_gather || had_better_test(g, &gather)) {
    for (int d = 0; d < site->read->count; d++)
      if (gather.left[d])
        gather.matches =
            both(ir, gather.matches,
                 expr_op2(ir, OP_EQ, point[d], cast_to(ir, TYPE_I32, site->read->args[d])));
    gather.is_scatter = false;
    return gather;
  }
  Solver narrow = {g, .is_scatter = true};
  vec_each (condition, site->points.conditions)
    narrow.only_shifts |= !((*condition)->has & (HAS_CALL | HAS_FLOAT));
  gather = attempt(narrow, site, point);
  gather.is_scatter = true;
  return gather;
}
