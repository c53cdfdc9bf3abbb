// What a `select`, `where`, `while` or `require` says about the code under it.
//
//   x < n, or x + d <= n   becomes a guard of the calls, and shrinks their regions
//   id(x) < n              makes an index that uses id(x) use min(id(x), n - 1)
//   v(x) < 1.0             bounds the float, and so an index that is computed from it
#include "ir/analysis/range.h"
#include "ir/schedule/contraction.h"
#include "lowering/bounds/context.h"

#include <math.h>

// A coordinate times more than this is likelier to be a hash, which may wrap.
enum { LARGEST_STRIDE = 1 << 16, DEEPEST_SUM = 12 };

// A comparison that is known to be true, or known to be false.
typedef struct Known {
  Expr test;
  bool holds;
} Known;

typedef Vec(Known) KnownList;

static bool is_coordinate(Expr e) { return e->op == OP_VAR && e->has & HAS_COORDINATE; }

static void gather_known(Ir *ir, Expr test, bool holds, Map *seen, KnownList *all) {
  if (map_get(seen, test)) return;
  ir_put(ir, seen, test, test);
  if (test->op == OP_NOT) gather_known(ir, test->args[0], !holds, seen, all);
  for (int i = 0; i < 2 && test->op == (holds ? OP_AND : OP_OR); i++)
    gather_known(ir, test->args[i], holds, seen, all);
  if (is_comparison(test) && test->op != (holds ? OP_NE : OP_EQ))
    ir_push(ir, all, (Known){test, holds});
}

static KnownList known_from(Ir *ir, Expr test, bool holds) {
  KnownList all = {0};
  gather_known(ir, test, holds, &(Map){0}, &all);
  return all;
}

// ---- Guards

// The part of a condition (or of its negation, unless `holds`) that bounds inference can use to
// shrink a region.
static Expr guard_of(Ir *ir, Expr condition, bool holds, bool is_where) {
  if (condition->op == OP_NOT) return guard_of(ir, condition->args[0], !holds, is_where);
  if (condition->op == OP_AND || condition->op == OP_OR)
    return make2(ir, (condition->op == OP_AND) == holds ? OP_AND : OP_OR,
                 guard_of(ir, condition->args[0], holds, is_where),
                 guard_of(ir, condition->args[1], holds, is_where));
  Expr test = condition->op == OP_LIKELY ? condition->args[0] : condition;
  bool usable = expr_is_const(test);
  for (int i = 0; i < 2 && is_comparison(test) && type_is_integer(test->args[0]->type); i++) {
    Expr side = test->args[i], other = test->args[!i];
    usable |= is_coordinate(side) && expr_is_uniform(other);
    usable |= is_where && (is_coordinate(side) || side->has & HAS_CALL);
  }
  if (!usable || test->has & HAS_REQUIRE) return expr_bool(ir, true);
  return holds ? condition : make1(ir, OP_NOT, test);
}

// The simplifier keeps a comparison that holds a check, even if its operands' ranges decide it.
// This gives the constant that it would otherwise be, or else `condition`.
static Expr ignoring_checks(Ir *ir, Expr condition) {
  if (!(condition->has & HAS_CHECK) || !is_comparison(condition)) return condition;
  Expr sides[2];
  for (int i = 0; i < 2; i++) {
    Symbol *any = symbol_new(ir, "any", condition->args[i]->type, ROLE_VALUE);
    any->range = condition->args[i]->range;
    sides[i] = condition->args[i]->has & HAS_CHECK ? expr_var(ir, any) : condition->args[i];
  }
  Expr decided = remake(ir, condition, sides);
  return expr_is_const(decided) ? decided : condition;
}

// guard_of, judged by the condition as the user wrote it. One that merely simplifies to a usable
// form does not count: a schedule that rewrites its variables could then change the input that a
// pipeline needs.
static Expr written_guard(Context *c, Expr test, bool holds, bool is_where) {
  Ir *ir = c->program->ir;
  if (test->op == OP_NOT) return written_guard(c, test->args[0], !holds, is_where);
  Expr condition = exact_in_type(c, test), known = ignoring_checks(ir, condition);
  if (expr_is_const(known)) return expr_bool(ir, expr_is_true(known) == holds);
  if (map_get(&c->sums, test))
    return holds ? condition
                 : make1(ir, OP_NOT, condition->op == OP_LIKELY ? condition->args[0] : condition);
  if (test->op == OP_AND || test->op == OP_OR)
    return make2(ir, (test->op == OP_AND) == holds ? OP_AND : OP_OR,
                 written_guard(c, test->args[0], holds, is_where),
                 written_guard(c, test->args[1], holds, is_where));
  bool is_plain = test->op == OP_LIKELY;
  for (int i = 0; i < 2 && is_comparison(test); i++)
    is_plain |= is_coordinate(test->args[i]) || (is_where && test->args[i]->has & HAS_CALL);
  return is_plain ? guard_of(ir, condition, holds, is_where) : expr_bool(ir, true);
}

Context *new_context(const Context *c, Expr guard) {
  Ir *ir = c->program->ir;
  Context *inner = ir_new(ir, Context);
  *inner = (Context){.program = c->program,
                     .def = c->def,
                     .obligations = c->obligations,
                     .feeds_index = c->feeds_index,
                     .needs_bounds = c->needs_bounds,
                     .sets_index = c->sets_index,
                     .guard = make2(ir, OP_AND, c->guard, guard),
                     .points = scope_of_stage(c->program, c->def)};
  inner->clamped = c->clamped;
  vec_each (variable, c->clamped)
    ir_put(ir, &inner->indices, *variable, map_get(&c->indices, *variable));
  vec_each (compared, c->compared) {
    ir_push(ir, &inner->compared, *compared);
    ir_put(ir, &inner->values, compared->source, compared->value);
    if (type_is_float(compared->value->type))
      scope_limit(&inner->points, compared->value, compared->limit);
  }
  limit_by_guard(&inner->points, inner->guard);
  return inner;
}

// ---- Comparisons of sums

static bool is_sum(Expr e, int depth) {
  if (expr_is_uniform(e) || is_coordinate(e)) return is_i32(e);
  if (!is_i32(e) || !depth--) return false;
  Expr a = e->args[0], b = e->args[e->count - 1];
  switch (e->op) {
  case OP_NEG:
  case OP_ADD:
  case OP_SUB: return is_sum(a, depth) && is_sum(b, depth);
  case OP_DIV:
  case OP_MOD: return expr_is_uniform(b) && is_sum(a, depth);
  case OP_MUL: {
    Expr by = expr_is_uniform(a) ? a : b, scaled = by == a ? b : a;
    // rfactor's loops count from 0, and may have any factor.
    bool is_stride = !expr_is_const(by) ||
                     range_within(by->range, -LARGEST_STRIDE, LARGEST_STRIDE) ||
                     (is_coordinate(scaled) &&
                      (scaled->symbol->role == ROLE_REDUCTION || scaled->range.lo >= 0));
    return expr_is_uniform(by) && is_stride && is_sum(scaled, depth);
  }
  default: return false;
  }
}

// Whether one of the calls has an index with all the variables of `test`, and may need less for it.
// A guard makes loads conditional, so others go without.
static bool limits_a_read(Program *program, Expr test, ExprList calls) {
  Ir *ir = program->ir;
  ExprList parts = expr_nodes(ir, test, HAS_COORDINATE);
  vec_each (call, calls) {
    for (int d = 0; (*call)->op == OP_CALL && d < (*call)->count; d++) {
      bool has_all = true;
      vec_each (part, parts)
        has_all =
            has_all && (!is_coordinate(*part) || expr_uses(ir, (*call)->args[d], (*part)->symbol));
      if (has_all && reaches_input(program, (*call)->func, d)) return true;
    }
  }
  return false;
}

static bool compares_sums(Expr test, bool is_where) {
  Expr a = test->args[0], b = test->args[1];
  if (test->has & HAS_CALL || !is_sum(a, DEEPEST_SUM) || !is_sum(b, DEEPEST_SUM)) return false;
  if ((expr_is_uniform(a) || is_coordinate(a)) && (expr_is_uniform(b) || is_coordinate(b)))
    return !is_where && is_coordinate(a) && is_coordinate(b);
  return true;
}

// Makes the comparisons of sums exact, so that they can be guards. `arm` is what they guard, or
// null for the rest of the stage.
static void make_sums_exact(Context *c, KnownList known, Expr arm) {
  Ir *ir = c->program->ir;
  ExprList calls = {0};
  Map seen = {0};
  vec_each (k, known) {
    Expr test = k->test, sides[2];
    if (!c->def || map_get(&c->sums, test) || !compares_sums(test, !arm)) continue;
    if (arm) expr_collect(ir, arm, HAS_CALL, &seen, &calls);
    if (!limits_a_read(c->program, test, arm ? calls : stage_calls(ir, c->def->stage))) continue;
    for (int i = 0; i < 2; i++)
      sides[i] =
          (expr_is_uniform(test->args[i]) ? bounded_operand : exact_as_index)(c, test->args[i]);
    Expr exact = make2(ir, test->op, sides[0], sides[1]);
    // A window that is kept inside an image is there at most points.
    bool is_edge = !arm && k->holds && test->op != OP_EQ &&
                   (expr_is_uniform(sides[0]) || expr_is_uniform(sides[1]));
    ir_put(ir, &c->values, test, is_edge ? make1(ir, OP_LIKELY, exact) : exact);
    ir_put(ir, &c->sums, test, test);
  }
}

// ---- Comparisons of data

// The nearest integer to `bound` that is beyond it in `direction`, short of wrapping.
static Expr next_integer(Ir *ir, Expr bound, Type type, int direction) {
  if (type.code == CODE_UINT && type.bits == 64)
    return make_by(ir, direction > 0 ? OP_SATURATING_ADD : OP_SATURATING_SUB, bound, 1);
  Expr room = direction > 0 ? make_by(ir, OP_MIN, bound, type_highest(type) - 1)
                            : make_by(ir, OP_MAX, bound, type_lowest(type) + 1);
  return make_by(ir, direction > 0 ? OP_ADD : OP_SUB, room, 1);
}

static Expr next_real(Ir *ir, Expr bound, int direction) {
  if (!expr_is_const(bound)) {
    // This product rounds to the next float towards zero. The other way, `bound` has to do.
    Expr args[] = {bound,
                   expr_real(ir, bound->type, 1 - (bound->type.bits == 64 ? 0x1p-53 : 0x1p-24))};
    args[1] = make_op(ir, OP_MUL, args, 2, true);
    return make_op(ir, direction > 0 ? OP_MAX : OP_MIN, args, 2, true);
  }
  return expr_real(ir, bound->type,
                   bound->type.bits == 64
                       ? nextafter(bound->real, direction * INFINITY)
                       : nextafterf((float)bound->real, (float)direction * INFINITY));
}

static Compared *compared_for(Context *outer, Context *inner, Expr source) {
  vec_each (compared, inner->compared)
    if (compared->source == source) return compared;
  ir_push(outer->program->ir, &inner->compared, (Compared){source, exact_in_type(outer, source)});
  return &vec_last(inner->compared);
}

// Notes in `inner` that `source` is at least `other`, or at most that if `direction` is -1.
static void limit_value(Context *c, Context *inner, Expr source, Expr other, int direction,
                        bool strictly) {
  Ir *ir = c->program->ir;
  Compared *compared = compared_for(c, inner, source);
  if (type_is_float(other->type)) {
    Interval ends = interval_of(&c->points, exact_in_type(c, other));
    Expr end = direction > 0 ? ends.lo : ends.hi;
    if (end && strictly) end = next_real(ir, end, direction);
    // What coordinates give is exact at each point, so only a clamp tells bounds inference more.
    if (end && !(source->has & HAS_CALL) && expr_is_uniform(end))
      compared->value = make2(ir, direction > 0 ? OP_MAX : OP_MIN, compared->value,
                              make_cast(ir, source->type, end));
    else if (source->has & HAS_CALL)
      compared->limit = interval_intersect(ir, compared->limit,
                                           direction > 0 ? (Interval){end} : (Interval){NULL, end});
    return;
  }
  Expr bound = is_i32(other) ? bounded_operand(c, other) : exact_in_type(c, other);
  if (strictly) bound = next_integer(ir, bound, other->type, direction);
  Op op = direction > 0 ? OP_MAX : OP_MIN;
  if (is_i32(source) && is_i32(other))
    compared->value = make_cast(ir, TYPE_I32, make2(ir, op, to_index(ir, compared->value), bound));
  else
    compared->value = make2(
        ir, op, compared->value,
        make_convert(ir, OP_SATURATING_CAST, source->type, make_cast(ir, other->type, bound)));
}

// The operand of a comparison that an index uses, or null.
static Expr indexing_part(const Context *c, Expr side) {
  if (type_is_bool(side->type) || !(side->has & (HAS_CALL | HAS_FLOAT)) || side->has & HAS_REQUIRE)
    return NULL;
  while (!map_get(c->sets_index, side)) {
    if (side->op != OP_CAST || !type_is_integer(side->type) ||
        !type_is_integer(side->args[0]->type) || !range_fits(side->args[0]->range, side->type))
      return NULL;
    side = side->args[0];
  }
  return side;
}

// A context like `c`, under `guard` too, in which indices use what is known of their data. Null if
// that says nothing.
static Context *with_limited_data(Context *c, Expr guard, KnownList known, bool floats_alone) {
  Context limited = *c;
  limited.compared.items = NULL;
  limited.compared.count = limited.compared.capacity = 0;
  vec_each (compared, c->compared) ir_push(c->program->ir, &limited.compared, *compared);
  bool any = false;
  vec_each (k, known) {
    bool is_float = type_is_float(k->test->args[0]->type);
    // A comparison of floats may be false because of a NaN.
    if (!c->def || (is_float ? !k->holds : floats_alone)) continue;
    bool is_equation = k->test->op == OP_EQ || k->test->op == OP_NE;
    for (int side = 0; side < 2; side++) {
      Expr source = indexing_part(c, k->test->args[side]), other = k->test->args[!side];
      if (!source || other->has & HAS_REQUIRE ||
          (other->has & HAS_CALL && !is_bounded(c, exact_in_type(c, other))))
        continue;
      int direction = (side == 1) == k->holds ? 1 : -1;
      limit_value(c, &limited, source, other, direction,
                  !is_equation && (k->test->op == OP_LT) == k->holds);
      if (is_equation) limit_value(c, &limited, source, other, -direction, false);
      any = true;
    }
  }
  return any ? new_context(&limited, guard) : NULL;
}

// ---- Contexts

Context *in_arm(Context *c, Expr test, bool holds, Expr arm) {
  Ir *ir = c->program->ir;
  KnownList known = arm->has & HAS_CALL ? known_from(ir, test, holds) : (KnownList){0};
  make_sums_exact(c, known, arm);
  Expr guard = written_guard(c, test, holds, /*is_where=*/false);
  // No guard is a `select`, so this key is no other context's.
  Expr key = expr_op3(ir, OP_SELECT, test, expr_bool(ir, holds), guard);
  Context *inner = known.count ? map_get(&c->inner, key) : NULL;
  if (!inner) inner = with_limited_data(c, guard, known, /*floats_alone=*/false);
  if (inner) {
    ir_put(ir, &c->inner, key, inner);
    return inner;
  }
  if (expr_is_true(guard)) return c;
  if (!map_get(&c->inner, guard)) ir_put(ir, &c->inner, guard, new_context(c, guard));
  return map_get(&c->inner, guard);
}

void share_reads(Context *c, Expr test, Expr exact, Context *arm) {
  if (arm == c || arm->compared.count || !(test->has & HAS_CALL)) return;
  Ir *ir = c->program->ir;
  Map kept = {0};
  ExprList nodes = expr_nodes(ir, test, HAS_CALL), unused = {0};
  expr_collect(ir, exact, HAS_CALL, &kept, &unused);
  vec_each (node, nodes) {
    Expr read = (*node)->op == OP_CALL ? map_get(&c->values, *node) : NULL;
    if (read && map_get(&kept, read) && !map_get(&arm->values, *node))
      ir_put(ir, &arm->values, *node, read);
  }
}

// The condition is no guard: a GPU thread carries on after a failed `require`.
Context *given(Context *c, Expr test, bool holds) {
  Ir *ir = c->program->ir;
  Context *inner = with_limited_data(c, expr_bool(ir, true), known_from(ir, test, holds),
                                     /*floats_alone=*/false);
  return inner ? inner : c;
}

// rfactor guards the tail of a split variable with a `likely` in the `where`. This clamps that
// variable, so that the rest of the stage, and of the `where`, reads only inside its range. A hint
// deeper in the condition, as in an argmin's term, need not hold.
static Context *inside_tails(Context *c, Expr condition) {
  Ir *ir = c->program->ir;
  Context *inner = c;
  ExprList conjuncts = {0};
  add_conjuncts(ir, &conjuncts, condition);
  vec_each (node, conjuncts) {
    // An argmin's filter is converted first, and a new context would lose the reads that it shares.
    if ((*node)->op != OP_LIKELY || map_get(&c->values, *node)) continue;
    if (inner == c) inner = new_context(c, expr_bool(ir, true));
    ir_put(ir, &inner->values, *node, exact_in_type(c, *node));
    // Either `variable < end` or `begin <= variable`.
    const Expr *sides = (*node)->args[0]->args;
    bool is_upper = (*node)->args[0]->op == OP_LT;
    Expr variable = sides[!is_upper];
    Expr limit = make_by(ir, OP_SUB, exact_as_index(c, sides[is_upper]), is_upper);
    Expr likely_value = make1(ir, OP_LIKELY, exact_as_index(inner, variable));
    ir_put(ir, &inner->indices, variable,
           make2(ir, is_upper ? OP_MIN : OP_MAX, likely_value, limit));
    ir_put(ir, &inner->values, variable, NULL);
    ir_push(ir, &inner->clamped, variable);
  }
  return inner;
}

// Whatever a condition reads is read anyway, so the rest of the stage shares those calls, and with
// them what the condition says of their values.
Context *inside_condition(Context *whole, Expr condition, Expr *exact) {
  Ir *ir = whole->program->ir;
  Map seen = {0};
  ExprList nodes = {0};
  expr_collect(ir, condition, 0, &seen, &nodes);
  Context *c = inside_tails(whole, condition);
  KnownList known = known_from(ir, condition, true);
  make_sums_exact(c, known, NULL);
  *exact = exact_in_type(c, condition);
  Expr guard = written_guard(c, condition, /*holds=*/true, /*is_where=*/true);
  Context *inner = with_limited_data(c, guard, known, /*floats_alone=*/true);
  // What is computed from a limited float is converted again, so that it gets its bounds.
  bool shares_floats = !inner;
  if (!inner) inner = new_context(c, guard);
  vec_each (node, nodes) {
    Expr shared = map_get(&c->values, *node);
    if (shared && (shares_floats || (*node)->op == OP_CALL || !((*node)->has & HAS_FLOAT)))
      ir_put(ir, &inner->values, *node, shared);
  }
  return inner;
}
