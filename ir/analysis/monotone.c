// Monotonicity, and bounds found by distributing a sum over the minima, maxima and quotients in it:
//
//   min(a, b) + c   becomes   min(a + c, b + c)
#include "ir/analysis/monotone.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "ir/simplify/simplify.h"

enum { SOLVER_FUEL = 256 };

static Trend reversed(Trend t) { return (Trend)((t & 1) << 1 | t >> 1); }

static Trend scaled(Trend t, Expr factor) {
  bool real = type_is_float(factor->type);
  if (!t || (real ? expr_is_const(factor) && factor->real >= 0 : factor->range.lo >= 0)) return t;
  return expr_is_const(factor) ? reversed(t) : TREND_UNKNOWN;
}

static Trend trend_within(Ir *ir, Expr e, const Symbol *var, Map *known) {
  static const Trend trends[] = {TREND_CONSTANT, TREND_RISES, TREND_FALLS, TREND_UNKNOWN};
  if (!(e->symbols & symbol_bit(var))) return TREND_CONSTANT;
  if (e->op == OP_VAR) return e->symbol == var ? TREND_RISES : TREND_CONSTANT;
  const Trend *memo = map_get(known, e);
  if (memo) return *memo;
  Trend all = TREND_CONSTANT;
  for (int i = 0; i < e->count; i++) all |= trend_within(ir, e->args[i], var, known);
  Trend a = trend_within(ir, e->args[0], var, known);
  Trend b = e->count > 1 ? trend_within(ir, e->args[1], var, known) : TREND_CONSTANT;
  Trend t = TREND_UNKNOWN;
  switch (type_is_index(e->type) && type_is_index(e->args[e->count - 1]->type) ? e->op : OP_CONST) {
  case OP_ADD:
  case OP_MIN:
  case OP_MAX:
  case OP_CLAMP:
  case OP_LIKELY: t = all; break;
  case OP_SELECT: t = a ? TREND_UNKNOWN : all; break;
  case OP_SUB: t = a | reversed(b); break;
  case OP_NEG: t = reversed(a); break;
  case OP_MUL: t = a && b ? TREND_UNKNOWN : scaled(a, e->args[1]) | scaled(b, e->args[0]); break;
  case OP_DIV: t = b ? TREND_UNKNOWN : scaled(a, e->args[1]); break;
  default: break;
  }
  if (!all) t = TREND_CONSTANT;
  ir_put(ir, known, e, &trends[t]);
  return t;
}

Trend trend_of(Ir *ir, Expr e, const Symbol *var) {
  Map known = {0};
  return trend_within(ir, e, var, &known);
}

// Bounds an expression above by a tree of minima and maxima of plain sums, and folds that tree.
typedef struct Solver {
  Ir *ir;
  Scope *scope; // Set for greatest_value.
  Symbol *var;  // Set for solve_not_positive.
  int fuel;
} Solver;

Solution solution_intersect(Ir *ir, Solution a, Solution b) {
  Interval both = interval_intersect(ir, (Interval){a.lo, a.hi}, (Interval){b.lo, b.hi});
  return (Solution){both.lo, both.hi, make2(ir, OP_AND, a.condition, b.condition)};
}

static bool varies(const Solver *s, Expr e) {
  if (s->var) return expr_uses(s->ir, e, s->var);
  Interval interval = interval_of(s->scope, e);
  return !interval.lo || interval.lo != interval.hi;
}

// Bounds or solves `sum / scale`, which has no atom left to open. A bound is returned in `hi`.
static Solution of_leaf(Solver *s, const Linear *sum, int64_t scale) {
  Ir *ir = s->ir;
  Solution none = {.condition = expr_bool(ir, false)};
  if (sum->failed) return none;
  if (s->scope) {
    Expr hi = interval_of(s->scope, linear_build(ir, sum, 1)).hi;
    return hi ? (Solution){.hi = make_by(ir, OP_DIV, hi, scale)} : none;
  }
  Linear rest = *sum;
  int64_t factor = 0;
  for (int i = rest.count - 1; i >= 0; i--) {
    if (!varies(s, rest.terms[i].atom)) continue;
    if (rest.terms[i].atom->op != OP_VAR) return none;
    factor = rest.terms[i].factor;
    linear_remove(&rest, i);
  }
  // factor * var <= room
  Expr room = make2(ir, OP_SUB, make_index(ir, scale - 1), linear_build(ir, &rest, 1));
  if (!factor) return (Solution){.condition = make2(ir, OP_LE, make_index(ir, 0), room)};
  Expr limit = make_by(ir, OP_DIV, room, factor < 0 ? -factor : factor);
  return factor > 0 ? (Solution){.hi = limit, .condition = expr_bool(ir, true)}
                    : (Solution){.lo = make1(ir, OP_NEG, limit), .condition = expr_bool(ir, true)};
}

static Solution join(Solver *s, bool either, Solution a, Solution b) {
  Ir *ir = s->ir;
  if (s->scope) {
    if (a.hi && b.hi) return (Solution){.hi = make2(ir, either ? OP_MIN : OP_MAX, a.hi, b.hi)};
    return (a.hi != NULL) == either ? a : b;
  }
  if (!either) return solution_intersect(ir, a, b);
  if (!a.lo && !a.hi && !expr_is_true(a.condition)) {
    Solution swap = a;
    a = b;
    b = swap;
  }
  if (b.lo || b.hi) return a;
  // `b` is a plain condition, under which there is no limit.
  Expr far = make_index(ir, INT32_MAX);
  return (Solution){a.lo ? make3(ir, OP_SELECT, b.condition, make1(ir, OP_NEG, far), a.lo) : NULL,
                    a.hi ? make3(ir, OP_SELECT, b.condition, far, a.hi) : NULL,
                    make2(ir, OP_OR, a.condition, b.condition)};
}

static Solution distribute(Solver *s, const Linear *sum, int64_t scale);

static Solution distribute_with(Solver *s, const Linear *rest, Expr e, int64_t factor,
                                int64_t scale) {
  Linear sum = *rest;
  linear_add(&sum, e, factor);
  return distribute(s, &sum, scale);
}

static Solution distribute(Solver *s, const Linear *sum, int64_t scale) {
  int chosen = -1;
  for (int i = 0; i < sum->count && s->fuel > 0 && scale < INT32_MAX; i++) {
    Expr atom = sum->terms[i].atom;
    if (linear_can_open(atom) && varies(s, atom) &&
        (chosen < 0 || atom->depth > sum->terms[chosen].atom->depth))
      chosen = i;
  }
  if (chosen < 0 || sum->failed) return of_leaf(s, sum, scale);
  s->fuel--;
  Term term = sum->terms[chosen];
  Op op = term.atom->op;
  const Expr *args = term.atom->args + (op == OP_SELECT);
  Linear rest = *sum;
  if (op == OP_DIV) {
    scale *= linear_open_quotient(&rest, chosen);
    return distribute(s, &rest, scale);
  }
  linear_remove(&rest, chosen);
  Solution result = distribute_with(s, &rest, args[0], term.factor, scale);
  for (int i = 1; args + i < term.atom->args + term.atom->count; i++) {
    Op step = op != OP_CLAMP ? op : i == 1 ? OP_MAX : OP_MIN;
    result = join(s, linear_either_bounds(step, term.factor), result,
                  distribute_with(s, &rest, args[i], term.factor, scale));
  }
  return result;
}

Expr greatest_value(Scope *scope, Expr e) {
  Linear sum = linear_of(e);
  return distribute(&(Solver){scope->ir, .scope = scope, .fuel = SOLVER_FUEL}, &sum, 1).hi;
}

Solution solve_not_positive(Ir *ir, Expr e, Symbol *var) {
  Linear sum = linear_of(e);
  return distribute(&(Solver){ir, .var = var, .fuel = SOLVER_FUEL}, &sum, 1);
}
