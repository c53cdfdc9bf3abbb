// Sums the terms that land on a point, once inversion.c has found which those are.
//
//   d_f(x + k) += d_g(x) * w(k) over k in 0..3, x in a..b
//
// becomes
//
//   padded(x) = select(inside(x, a..b), d_g(x), 0)
//   d_f(p) = sum(padded(p - k) * w(k) over k in 0..3)
//
// The guard has a function of its own, in the site's variables. There bounds inference sees the
// same ranges as in the forward stage, and the sum stays a product of two factors.
#include "compiler/transform/adjoint.h"

#include "ir/simplify/simplify.h"
#include "lowering/nest/sums.h"

static Expr value_of(Differentiator *g, const Gather *gather, const Over *loop) {
  return map_get(&gather->values, expr_var(g->ir, loop->var));
}

static Expr range_guard(Differentiator *g, const Gather *gather, const Over *loop, Loops all) {
  Ends range = {with_values(g->ir, loop->begin, &gather->values),
                with_values(g->ir, loop->end, &gather->values)};
  return value_of(g, gather, loop) ? guard_inside(g, value_of(g, gather, loop), range, all) : NULL;
}

Expr stays_in_ranges(Differentiator *g, const Site *site, const Gather *gather, Loops around) {
  Loops all = nested_loops(g->ir, gather->loops, around);
  Expr guard = NULL;
  for (int i = site->points.loops.count - 1; i >= 0; i--)
    guard = both(g->ir, range_guard(g, gather, &site->points.loops.items[i], all), guard);
  return guard;
}

static bool is_shifted_point(Differentiator *g, Expr value, Loops around) {
  vec_each (loop, around)
    if (expr_is_uniform(index_sum(g, value, -1, expr_var(g->ir, loop->var)))) return true;
  return false;
}

// A function of the site's variables that `value` uses. Equal ones are shared.
static Expr outlined(Differentiator *g, const char *name, Expr value, Loops loops) {
  Ir *ir = g->ir;
  SymbolList variables = {0};
  for (int are_coordinates = 1; are_coordinates >= 0; are_coordinates--)
    vec_each (loop, loops)
      if ((loop->var->role == ROLE_COORDINATE) == are_coordinates &&
          expr_uses(ir, value, loop->var))
        ir_push(ir, &variables, loop->var);
  if (variables.count > MAX_DIMENSIONS)
    ir_limit(ir, g->pos, "a term of the gradient depends on more than the limit of %d variables",
             MAX_DIMENSIONS);
  Map numbered = {0};
  Expr point[MAX_DIMENSIONS];
  for (int d = 0; d < variables.count; d++) {
    point[d] = expr_var(ir, variables.items[d]);
    bind_variable(ir, &numbered, variables.items[d], placeholder(g, d));
  }
  Expr key = with_values(ir, value, &numbered);
  Func *f = map_get(&g->outlined, key);
  if (!f) {
    ir_put(ir, &g->outlined, key, f = func_over(ir, g->pipeline, name, variables, g->pos));
    add_stage(ir, f, &value, 1);
  }
  return expr_call(ir, f, 0, point);
}

static Expr under(Ir *ir, ExprList conditions, Expr value) {
  for (int i = conditions.count - 1; i >= 0; i--) value = only_if(ir, conditions.items[i], value);
  return value;
}

// Moves the guard, the conditions and the factors that they concern into a function.
static Product guarded(Differentiator *g, const char *name, const Site *site, Product product,
                       Expr guard, Loops guarded_loops, ExprList conditions) {
  Ir *ir = g->ir;
  Product in = {0}, out = {0};
  vec_each (factor, product) {
    bool is_concerned = uses_any(ir, factor->value, guarded_loops) ||
                        (conditions.count && !expr_is_uniform(factor->value));
    ir_push(ir, is_concerned ? &in : &out, *factor);
  }
  Type type = site->weight->type;
  Expr value = multiplied(ir, in, type);
  // A narrow operand stays narrow, for tensor cores.
  if (value->op == OP_CAST && type_is_float(value->args[0]->type) &&
      value->args[0]->type.bits == 16)
    value = value->args[0];
  name = value->op == OP_CALL && !conditions.count ? ir_format(ir, "%s.padded", value->func->name)
                                                   : ir_format(ir, "%s.term", name);
  value = only_if(ir, guard, under(ir, conditions, value));
  Product result = {0};
  ir_push(ir, &result, {cast_to(ir, type, outlined(g, name, tidy(g, value), site->points.loops))});
  vec_each (factor, out) ir_push(ir, &result, *factor);
  return result;
}

// A term at the point: the product where the conditions hold.
typedef struct Summand {
  ExprList conditions;
  Product product;
} Summand;

static void add_condition(Differentiator *g, Summand *term, const Gather *gather, Expr condition) {
  condition = tidy(g, with_values(g->ir, condition, &gather->values));
  if (condition && !expr_is_true(condition)) ir_push(g->ir, &term->conditions, condition);
}

static Summand summand_of(Differentiator *g, const char *name, const Site *site,
                          const Gather *gather, Loops around) {
  Ir *ir = g->ir;
  Loops all = nested_loops(ir, gather->loops, around), moved = {0};
  Expr on_point = NULL, on_variables = NULL;
  bool has_moved = false;
  vec_each (loop, site->points.loops) {
    Expr value = value_of(g, gather, loop), guard = range_guard(g, gather, loop, all);
    bool moves = value && (over_varies(loop) || !is_shifted_point(g, value, around));
    has_moved |= moves;
    if (!moves) on_point = both(ir, on_point, guard);
    if (!moves || !guard) continue;
    on_variables = both(ir, on_variables, inside(ir, expr_var(ir, loop->var), ends_of(loop)));
    ir_push(ir, &moved, *loop);
  }
  Summand term = {0};
  add_condition(g, &term, gather, on_point);
  add_condition(g, &term, gather, gather->lands);
  factorize(ir, site->weight, false, &term.product);
  ExprList conditions = site->points.conditions;
  // An index that reads data is safe only under the site's conditions.
  bool matches_late = gather->matches && gather->matches->has & HAS_CALL;
  if (!matches_late) add_condition(g, &term, gather, gather->matches);
  Loops variables = nested_loops(ir, site->points.loops, around);
  if (matches_late) conditions = points_where(ir, site->points, gather->matches).conditions;
  if (on_variables || (has_moved && conditions.count)) {
    Site whole = {.weight = site->weight, .points.loops = variables};
    term.product = guarded(g, name, &whole, term.product, on_variables, moved, conditions);
  } else {
    vec_each (condition, conditions) add_condition(g, &term, gather, *condition);
  }
  vec_each (factor, term.product)
    factor->value = tidy(g, with_values(ir, factor->value, &gather->values));
  return term;
}

// That the loops have an iteration; or false if that depends on more than the call.
static Expr has_iterations(Differentiator *g, Loops loops) {
  Ir *ir = g->ir;
  Expr all = NULL;
  vec_each (loop, loops) {
    if (over_varies(loop)) return expr_bool(ir, false);
    Expr test = make2(ir, OP_LT, as_exact(g, loop->begin), as_exact(g, loop->end));
    all = both(ir, all, as_source(g, assuming_filled(g, test)));
  }
  return all;
}

// A sum of too many fixed steps to be unrolled becomes a short sum of short sums, which both are.
static void nest_short_loops(Differentiator *g, const char *name, Reduction *sum) {
  enum { SHORT = 16 };
  Loops *loops = &sum->loops.over;
  double inner = 1, all = 1;
  int count = 0;
  vec_each (loop, *loops) {
    if (sum->loops.where || !expr_is_const(loop->begin) || !expr_is_const(loop->end)) return;
    all *= typical_length(g, ends_of(loop));
    if (all <= SHORT) inner = all, count++;
  }
  if (all <= MAX_UNROLLED_STEPS || all / inner > SHORT) return;
  Reduction first = *sum;
  first.loops.over.count = first.loops.over.capacity = count;
  sum->term = call_reduction(g->ir, g->pipeline, ir_format(g->ir, "%s.sum", name), &first);
  *loops = (Loops){loops->items + count, loops->count - count};
}

Expr gathered_sum(Differentiator *g, const char *name, const Site *site, const Gather *gather,
                  Loops around, Expr carried) {
  Ir *ir = g->ir;
  Type type = site->weight->type;
  Summand term = summand_of(g, name, site, gather, around);
  carried = carried ? cast_to(ir, type, tidy(g, with_values(ir, carried, &gather->values))) : NULL;
  if (!gather->loops.count)
    return times(ir, under(ir, term.conditions, multiplied(ir, term.product, type)), carried);

  ExprList outer = {0}, inner = {0};
  Reduction sum = {OP_ADD, .loops = {.pos = g->pos, .over = gather->loops}};
  vec_each (condition, term.conditions) {
    if (!inner.count && !sum.loops.where && !uses_any(ir, *condition, gather->loops))
      ir_push(ir, &outer, *condition);
    else if (!inner.count && !((*condition)->has & HAS_CALL))
      sum.loops.where = both(ir, sum.loops.where, *condition);
    else
      ir_push(ir, &inner, *condition);
  }
  // What is the same in every term leaves the sum, which may then share a pass with others.
  Expr filled = has_iterations(g, gather->loops);
  bool reads_may_leave = !inner.count && !sum.loops.where && !(filled && expr_is_false(filled));
  Product before = {0}, within = {0};
  vec_each (factor, term.product) {
    bool leaves = !uses_any(ir, factor->value, gather->loops) &&
                  (expr_is_const(factor->value) || reads_may_leave);
    if (leaves && filled && !expr_is_const(factor->value)) {
      ir_push(ir, &outer, filled);
      filled = NULL;
    }
    ir_push(ir, leaves ? &before : &within, *factor);
  }
  sum.term = times(ir, under(ir, inner, multiplied(ir, within, type)), carried);
  if (!carried) nest_short_loops(g, name, &sum);
  Expr total = call_reduction(ir, g->pipeline, ir_format(ir, "%s.sum", name), &sum);
  total->func->reads_owner = carried;
  ir_push(ir, &before, {total});
  return under(ir, outer, multiplied(ir, before, type));
}
