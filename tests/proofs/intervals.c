// Claims about symbolic bounds. An operand's ends are unknowns too, so one claim covers every
// interval.
#include "tests/proofs/terms.h"

#include "ir/analysis/monotone.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "ir/simplify/simplify.h"

// A scope, and what it says of its variables.
typedef struct Facts {
  Scope scope;
  Z3_ast hold;
} Facts;

static Z3_ast is_within(Prover *p, Expr e, Interval bounds) {
  return both(p, is_at_most(p, bounds.lo, e), is_at_most(p, e, bounds.hi));
}

static void bind(Prover *p, Facts *facts, Expr x, Interval bounds) {
  scope_bind(&facts->scope, x->symbol, bounds);
  Z3_ast defined = both(p, is_defined(p, bounds.lo), is_defined(p, bounds.hi));
  facts->hold = both(p, facts->hold, both(p, defined, is_within(p, x, bounds)));
}

static Expr unknown_end(Prover *p, Expr x, const char *which) {
  const char *name = ir_format(p->ir, "%s_%s", x->symbol->name, which);
  return interval_point(p->ir, variable(p, name, x->type, x->range)).lo;
}

static Interval unknown_ends(Prover *p, Expr x) {
  return (Interval){unknown_end(p, x, "lo"), unknown_end(p, x, "hi")};
}

static void claim_interval(Prover *p, Facts *facts, Expr e) {
  Interval bounds = interval_of(&facts->scope, e);
  // An end that says no more than the constant range is proved with that.
  if (bounds.lo && expr_is_const(bounds.lo) && bounds.lo->integer <= e->range.lo &&
      e->range.lo > INT64_MIN)
    bounds.lo = NULL;
  if (bounds.hi && expr_is_const(bounds.hi) && bounds.hi->integer >= e->range.hi &&
      e->range.hi < INT64_MAX)
    bounds.hi = NULL;
  claim(p, (Claim){implies(p, both(p, facts->hold, is_defined(p, e)), is_within(p, e, bounds)),
                   "a value is in its interval",
                   {e, bounds.lo, bounds.hi}});
}

// What an operand is to interval analysis.
typedef enum Kind { BOUNDED, POINT, CONSTANT, NO_UPPER_END, NO_LOWER_END, POSITIVE, KINDS } Kind;

// The solver would take too long over a product of two wide operands, so those are short.
static Expr operand_of(Prover *p, Facts *facts, Type type, Kind kind, int position, bool is_short) {
  const char *name = (const char *[]){"x", "y", "z"}[position];
  Range range =
      is_short ? range_intersect(range_of_type(type), (Range){-4, 3}) : range_of_type(type);
  if (kind == CONSTANT) return expr_int(p->ir, type, position == 1 ? -3 : 2);
  if (kind == POSITIVE) range.lo = 1;
  Expr x = variable(p, name, type, range);
  Interval bounds = unknown_ends(p, x);
  if (kind == NO_UPPER_END) bounds.hi = NULL;
  if (kind == NO_LOWER_END) bounds.lo = NULL;
  if (kind != POINT) bind(p, facts, x, bounds);
  return x;
}

static void claim_for_operation(Prover *p, Op op, Type type) {
  int count = op_info(op)->operands, ways = 1;
  bool is_wide = type.bits > 8 && !type_is_index(type);
  // Of three operands, or of wide ones, only the first kinds are tried.
  int kinds = op == OP_CLAMP && !is_wide ? POSITIVE : count > 2 || is_wide ? NO_UPPER_END : KINDS;
  if (count > 2 && is_nonlinear(op)) kinds = 1;
  for (int i = 0; i < count; i++) ways *= kinds;
  for (int way = 0; way < ways; way++) {
    Facts facts = {{p->ir}};
    Expr args[3];
    for (int i = 0, rest = way; i < count; i++, rest /= kinds)
      args[i] = operand_of(p, &facts, operand_type(op, type, i), (Kind)(rest % kinds), i,
                           is_wide && is_nonlinear(op));
    claim_interval(p, &facts, expr_op(p->ir, op, args, count, false));
    if (way >= (is_wide ? 1 : kinds) || count != 2 || !type_equal(args[0]->type, args[1]->type))
      continue;
    claim_interval(p, &facts, expr_op2(p->ir, op, args[0], args[0]));
    for (int64_t value = -4; value < 5 && !way; value += is_wide ? 3 : 1)
      claim_interval(p, &facts, expr_op2(p->ir, op, args[0], expr_int(p->ir, type, value)));
  }
}

static void claim_for_conversions(Prover *p, Type from) {
  const Type types[] = {TYPE_BOOL, TYPE(CODE_INT, 2), TYPE(CODE_UINT, 2), TYPE_I3,
                        TYPE_U3,   TYPE_I32,          TYPE_U32,           TYPE_I64};
  for (int i = 0; i < COUNT_OF(types) * KINDS; i++) {
    Facts facts = {{p->ir}};
    Type to = types[i / KINDS];
    Expr x = operand_of(p, &facts, from, (Kind)(i % KINDS), 0, false);
    claim_interval(p, &facts, expr_convert(p->ir, OP_CAST, to, x));
    if (!type_is_bool(to) && !type_is_index(from))
      claim_interval(p, &facts, expr_convert(p->ir, OP_SATURATING_CAST, to, x));
  }
}

// The range is uniform, as the language requires.
static void claim_for_boundary(Prover *p, Op op) {
  for (Kind kind = 0; kind < KINDS; kind++) {
    Facts facts = {{p->ir}};
    Expr args[3];
    for (int i = 0; i < COUNT_OF(args); i++)
      args[i] = operand_of(p, &facts, TYPE_INDEX, i ? POINT : kind, i, false);
    claim_interval(p, &facts, expr_op(p->ir, op, args, COUNT_OF(args), false));
  }
}

static bool prove_for_types(const Type *types, int count, const char *name) {
  Prover *p = prover_new(4, 1);
  for (const Type *type = types; type < types + count; type++) {
    for (Op op = 0; op < OP_COUNT; op++) {
      if (takes(op, *type) && op_info(op)->where & IN_SOURCE) claim_for_operation(p, op, *type);
      if (op_is_periodic_boundary(op) && type_is_index(*type)) claim_for_boundary(p, op);
    }
    claim_for_conversions(p, *type);
  }
  return prover_finish(p, name);
}

bool prove_intervals(void) {
  const Type small[] = {TYPE_I3, TYPE_U3, TYPE_INDEX}, wide[] = {TYPE_I32, TYPE_U32, TYPE_I64};
  bool is_good = prove_for_types(small, COUNT_OF(small), "intervals of each operation, at 3 bits");
  return prove_for_types(wide, COUNT_OF(wide), "intervals, at 32 and 64 bits") && is_good;
}

// ---- Whole expressions of indices

static Expr with_value(Prover *p, Expr e, Expr x, Expr value) {
  Map replaced = {0};
  ir_put(p->ir, &replaced, x, value);
  return expr_replace(p->ir, e, &replaced);
}

static void claim_constant_bounds(Prover *p, Expr e) {
  Ir *ir = p->ir;
  Range bounds = {lower_bound(ir, e), upper_bound(ir, e)};
  Expr rest = expr_op2(ir, OP_MOD, e, make_index(ir, known_alignment(e, 8)));
  Z3_ast holds = both(p, is_in_range(p, e, bounds), is_equal(p, rest, make_index(ir, 0)));
  claim(p,
        (Claim){implies(p, is_defined(p, e), holds), "prove.c's bounds and alignment hold", {e}});
}

static void claim_trend(Prover *p, Expr e, Expr x) {
  Trend trend = trend_of(p->ir, e, x->symbol);
  Expr next = with_value(p, e, x, expr_op2(p->ir, OP_ADD, x, make_index(p->ir, 1)));
  Z3_ast holds = both(p, trend & TREND_FALLS ? NULL : is_at_most(p, e, next),
                      trend & TREND_RISES ? NULL : is_at_most(p, next, e));
  claim(p, (Claim){implies(p, is_defined(p, e), holds), "it moves as its trend says", {e, next}});
}

static void claim_solution(Prover *p, Expr e, Expr x) {
  Solution s = solve_not_positive(p->ir, e, x->symbol);
  if (expr_is_false(s.condition)) return;
  Z3_ast given = both(p, is_equal(p, s.condition, expr_bool(p->ir, true)),
                      both(p, is_defined(p, e), is_within(p, x, (Interval){s.lo, s.hi})));
  claim(p, (Claim){implies(p, given, is_at_most(p, e, make_index(p->ir, 0))),
                   "it is not positive between the solution's ends",
                   {e, s.lo, s.hi}});
}

// A tile's regions must lie inside those of the whole call.
static void claim_monotonic(Prover *p, Facts *whole, Expr e, Expr x) {
  Interval outer = interval_of(&whole->scope, x);
  Interval inner = {unknown_end(p, x, "tile_lo"), unknown_end(p, x, "tile_hi")};
  Facts tile = {{p->ir}, both(p, whole->hold, is_defined(p, e))};
  bind(p, &tile, x, inner);
  tile.hold =
      both(p, tile.hold, both(p, is_within(p, inner.lo, outer), is_within(p, inner.hi, outer)));
  Interval all = interval_of(&whole->scope, e), part = interval_of(&tile.scope, e);
  Z3_ast holds = both(p, is_at_most(p, all.lo, part.lo), is_at_most(p, part.hi, all.hi));
  claim(p, (Claim){implies(p, tile.hold, holds), "a narrower input gives no wider result", {e}});
}

static void claim_with_assumption(Prover *p, Dice *dice, Expr e, Expr x) {
  Ir *ir = p->ir;
  Facts facts = {{ir}};
  Expr other = dice->variables[2];
  bind(p, &facts, x, unknown_ends(p, x));
  bind(p, &facts, other, unknown_ends(p, other));
  Expr sum = make2(ir, OP_ADD, x, make_by(ir, OP_MUL, other, roll(dice, 4) - 1));
  Expr fact = expr_op2(ir, (Op[]){OP_LT, OP_LE, OP_EQ}[roll(dice, 3)], sum, dice->variables[1]);
  scope_assume(&facts.scope, fact);
  facts.hold =
      both(p, facts.hold, both(p, is_defined(p, fact), is_equal(p, fact, expr_bool(ir, true))));
  claim_interval(p, &facts, make2(ir, OP_ADD, make_by(ir, OP_MUL, sum, roll(dice, 5) - 2), e));
}

bool prove_index_bounds(int count) {
  Prover *p = prover_new(4, 1);
  Expr x = variable(p, "x", TYPE_INDEX, RANGE_ALL), y = variable(p, "y", TYPE_INDEX, RANGE_ALL);
  Expr inner = variable(p, "i", TYPE_INDEX, (Range){0, 3});
  for (int i = 0; i < count; i++) {
    Dice dice = {p, ~(uint64_t)i, {x, y, inner}};
    Expr e = random_index(&dice, 2, NULL);
    claim_constant_bounds(p, e);
    claim_trend(p, e, x);
    claim_solution(p, e, x);
    Facts facts = {{p->ir}};
    bind(p, &facts, x, unknown_ends(p, x));
    Expr most = greatest_value(&facts.scope, e);
    claim(p, (Claim){implies(p, both(p, facts.hold, is_defined(p, e)), is_at_most(p, e, most)),
                     "it is at most its greatest value",
                     {e, most}});
    if (i % 3 == 0) claim_interval(p, &facts, e);
    if (i % 3 == 1) claim_monotonic(p, &facts, e, x);
    if (i % 3 == 2) claim_with_assumption(p, &dice, i % 2 ? y : e, x);
  }
  return prover_finish(p, "bounds of whole indices");
}
