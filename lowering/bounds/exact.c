// The `exact` pass: turns the wrapping i32 arithmetic that feeds an index into exact arithmetic, on
// which bounds can be inferred. It also gives each call a guard, from the `select`s and the `where`
// around it.
//
//   select(x < n, a(x + 1), 0)   becomes   select(x < n, a(x + 1 if x < n), 0)
//
// where the first `+` wraps at 32 bits and the second does not. Each operation that changes leaves
// an obligation: the entry function checks that it would not have wrapped, or returns an error.
#include "lowering/bounds/exact.h"

#include "ir/analysis/range.h"
#include "ir/schedule/updates.h"
#include "lowering/bounds/value_bounds.h"

enum { SMALL_GROWTH = 127 };

// The part of a stage that is evaluated under one guard.
typedef struct Context {
  Program *program;
  Definition *def; // Null for a value of the whole call.
  ObligationList *obligations;
  // The expressions that feed an index. Each maps to itself, or to a clamp, min, max, remainder or
  // mask that limits it on the way.
  const Map *feeds_index;
  Expr guard;
  Scope points;        // Each variable stands for itself.
  Map values, indices; // What value() and index_of() have made of each expression.
  Map inner;           // The Context under each further guard.
  // Keys of `indices` that inside_tails has clamped. Inner contexts inherit them.
  ExprList clamped;
} Context;

// `e` in its own type, with the calls inside it made exact.
static Expr value(Context *c, Expr e);
// `e` as exact arithmetic, of TYPE_INDEX.
static Expr index_of(Context *c, Expr e);

static bool is_i32(Expr e) { return type_equal(e->type, TYPE_I32); }
static bool is_uniform(Expr e) { return !(e->has & (HAS_COORDINATE | HAS_CALL | HAS_REQUIRE)); }
static bool is_coordinate(Expr e) { return e->op == OP_VAR && e->has & HAS_COORDINATE; }
static bool is_comparison(Expr e) { return op_info(e->op)->rule == RULE_COMPARE; }

// Whether `e` is an index cast to i32. This pass makes such a cast only where the value fits.
static bool holds_index(Expr e) {
  return e->op == OP_CAST && is_i32(e) && type_is_index(e->args[0]->type);
}

static Expr as_index(Ir *ir, Expr e) {
  return holds_index(e) ? e->args[0] : make_cast(ir, TYPE_INDEX, e);
}

static void add_obligation(Context *c, Expr e) {
  if (!range_fits(e->range, TYPE_I32))
    ir_push(c->program->ir, c->obligations, (Obligation){e, c->guard});
}

static bool is_bounded(Context *c, Expr e) {
  return !(e->has & HAS_CALL) || interval_is_bounded(interval_of(&c->points, e));
}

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
    usable |= is_coordinate(side) && is_uniform(other);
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
  Expr condition = value(c, test), known = ignoring_checks(ir, condition);
  if (expr_is_const(known)) return expr_bool(ir, expr_is_true(known) == holds);
  if (test->op == OP_AND || test->op == OP_OR)
    return make2(ir, (test->op == OP_AND) == holds ? OP_AND : OP_OR,
                 written_guard(c, test->args[0], holds, is_where),
                 written_guard(c, test->args[1], holds, is_where));
  bool is_plain = test->op == OP_LIKELY;
  for (int i = 0; i < 2 && is_comparison(test); i++)
    is_plain |= is_coordinate(test->args[i]) || (is_where && test->args[i]->has & HAS_CALL);
  return is_plain ? guard_of(ir, condition, holds, is_where) : expr_bool(ir, true);
}

static Context *new_context(const Context *c, Expr guard) {
  Ir *ir = c->program->ir;
  Context *inner = ir_new(ir, Context);
  *inner = (Context){.program = c->program,
                     .def = c->def,
                     .obligations = c->obligations,
                     .feeds_index = c->feeds_index,
                     .guard = make2(ir, OP_AND, c->guard, guard),
                     .points = scope_with_calls(c->program)};
  inner->clamped = c->clamped;
  vec_each (variable, c->clamped)
    ir_put(ir, &inner->indices, *variable, map_get(&c->indices, *variable));
  limit_by_guard(&inner->points, inner->guard);
  return inner;
}

// The context of the arm of a `select` that is taken when `test` equals `holds`.
static Context *in_arm(Context *c, Expr test, bool holds) {
  Expr guard = written_guard(c, test, holds, /*is_where=*/false);
  if (expr_is_true(guard)) return c;
  if (!map_get(&c->inner, guard)) ir_put(c->program->ir, &c->inner, guard, new_context(c, guard));
  return map_get(&c->inner, guard);
}

static _Noreturn void report_unbounded(Context *c, Expr call, int d) {
  const Stage *stage = c->def->stage;
  Pos pos = stage->pos;
  for (int i = stage->uses.count - 1; i >= 0; i--) {
    const Use *use = &stage->uses.items[i];
    if (use->call == call) pos = use->index_pos ? use->index_pos[d] : use->pos;
  }
  ir_error(
      c->program->ir, pos,
      "this index of '%s' depends on data, and nothing bounds it; write clamp(index, low, high)",
      call->func->name);
}

static Expr guarded_call(Context *c, Expr call) {
  Expr args[MAX_DIMENSIONS + 1];
  for (int d = 0; d < call->count; d++) {
    args[d] = index_of(c, call->args[d]);
    if (!is_bounded(c, args[d])) report_unbounded(c, call, d);
  }
  args[call->count] = c->guard;
  ExprNode shape = *call;
  shape.count++;
  shape.may_fail = unit_of(c->program, call->func)->may_fail;
  shape.args = args;
  return expr_intern(c->program->ir, &shape);
}

// How many times larger than its coordinates and shapes an affine `e` can be. Anything else gives
// more than SMALL_GROWTH.
static int64_t growth_of(Expr e, bool may_divide) {
  const int64_t large = SMALL_GROWTH + 1;
  if (!is_i32(e) || e->depth > 8) return large;
  switch (e->op) {
  case OP_CONST: return range_within(e->range, -65536, 65536) ? 0 : large;
  case OP_VAR: return e->symbol->role != ROLE_SCALAR ? 1 : large;
  case OP_NEG: return growth_of(e->args[0], may_divide);
  case OP_DIV: return may_divide && expr_is_const(e->args[1]) ? growth_of(e->args[0], true) : large;
  case OP_MUL:
    for (int i = 0; i < 2; i++) {
      Range factor = e->args[i]->range;
      if (range_within(factor, -64, 64) && growth_of(e->args[i], may_divide) < large)
        return max64(max64(-factor.lo, factor.hi), 1) *
               max64(growth_of(e->args[!i], may_divide), 1);
    }
    return large;
  case OP_ADD:
  case OP_SUB: return growth_of(e->args[0], may_divide) + growth_of(e->args[1], may_divide);
  default: return large;
  }
}

// An offset or small multiple of coordinates and shapes. It wraps only once they pass 2^23.
static bool is_small_affine(Expr e, bool may_divide) {
  return growth_of(e, may_divide) <= SMALL_GROWTH;
}

// A bare variable does not count: it must stay a variable for guards to restrict its range.
static bool is_clamped(const Context *c, Expr e) {
  vec_each (variable, c->clamped)
    if (*variable == e && e->count) return true;
  return false;
}

// An index whose low 32 bits equal `e`, whether or not `e` wraps.
static Expr low_bits(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  if (!e->count || is_clamped(c, e)) return as_index(ir, value(c, e));
  Expr args[] = {low_bits(c, e->args[0]), low_bits(c, e->args[e->count - 1])};
  return make_op(ir, e->op, args, e->count, false);
}

// An operation on coordinates that cannot wrap is made exact even outside an index, so that it
// folds when loops are unrolled. Null for any other.
static Expr exact_without_obligation(Context *c, Expr e, const Expr *args) {
  Ir *ir = c->program->ir;
  if (e->count != 2 || !is_i32(args[0]) || !is_i32(args[1])) return NULL;
  int64_t divisor = expr_is_const(args[1]) ? args[1]->integer : 0;
  if (e->op == OP_MOD && divisor > 0 && !(divisor & (divisor - 1)) &&
      is_small_affine(e->args[0], /*may_divide=*/false))
    return make_cast(ir, TYPE_I32, make_by(ir, OP_MOD, low_bits(c, e->args[0]), divisor));
  bool divides = (e->op == OP_DIV || e->op == OP_MOD) && divisor > 0;
  if ((!divides && e->op != OP_MIN && e->op != OP_MAX && !is_comparison(e)) ||
      (!holds_index(args[0]) && !holds_index(args[1])))
    return NULL;
  Expr exact = make2(ir, e->op, as_index(ir, args[0]), as_index(ir, args[1]));
  if (!is_comparison(e)) return make_cast(ir, TYPE_I32, exact);
  return c->def && c->def->unit->func->is_boundary ? make1(ir, OP_LIKELY, exact) : exact;
}

// What is certain of a value however floats round, seen through calls of plain functions.
static Range certain_range(const Program *program, Expr e) {
  const Unit *unit = e->op == OP_CALL ? unit_of(program, e->func) : NULL;
  if (!unit || !unit->is_exact || e->func->stages.count != 1) return e->range;
  return certain_range(program, unit->definitions[0].values.items[e->element]);
}

// A bound may be looser than the type, and must not wrap into it.
static Expr bound_as(Ir *ir, Type type, Expr end) {
  if (end && type.bits <= 32 && !range_fits(end->range, type))
    end = make3(ir, OP_CLAMP, end, expr_int(ir, end->type, type_lowest(type)),
                expr_int(ir, end->type, type_highest(type)));
  return end ? make_cast(ir, type, end) : NULL;
}

// Floats may round one way in the inferred bounds and another in the loop, so an index that comes
// from them is clamped to those bounds.
static Expr clamp_to_bounds(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  Interval bounds = interval_of(&c->points, e);
  Expr lo = bound_as(ir, e->type, bounds.lo), hi = bound_as(ir, e->type, bounds.hi);
  if (e->op == OP_CALL && lo && hi && expr_is_const(lo) && expr_is_const(hi) && lo != hi &&
      range_within(certain_range(c->program, e), lo->integer, hi->integer) && e->type.bits <= 32)
    return e;
  if (lo && lo == hi && !(e->has & HAS_CHECK)) return lo;
  if (lo && hi) return make3(ir, OP_CLAMP, e, lo, hi);
  return lo ? make2(ir, OP_MAX, e, lo) : hi ? make2(ir, OP_MIN, e, hi) : e;
}

static bool comes_through_floats(const Program *program, Expr e) {
  if (e->op == OP_CALL)
    return type_is_integer(e->type) && unit_of(program, e->func)->through_floats;
  return expr_is_truncation(e);
}

// A cast from a float saturates, so the source's two casts become one. It must be right for any
// float if the user wrote saturating_cast, or limits the index that it feeds.
static Expr truncation(const Context *c, Expr e, Expr operand) {
  Expr user = c->feeds_index ? map_get(c->feeds_index, e) : NULL;
  bool is_limited = is_i32(e) && user && user != e;
  ExprNode cast = {OP_CAST, e->type, e->strict, .count = 1, .args = &operand};
  cast.takes_any_float = e->type.bits == 32 && (is_limited || e->op == OP_SATURATING_CAST);
  return simplify_node(c->program->ir, &cast);
}

static Expr convert_value(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  const Expr *source = e->args;
  switch (e->op) {
  case OP_VAR: {
    Expr exact = map_get(&c->program->exact, e->symbol);
    Role role = e->symbol->role;
    if (exact && (role == ROLE_MIN || role == ROLE_EXTENT || role == ROLE_STRIDE))
      unit_of(c->program, e->symbol->func)->is_measured = true;
    return exact ? make_cast(ir, TYPE_I32, exact) : e;
  }
  case OP_CALL: return guarded_call(c, e);
  case OP_SELECT: {
    Expr condition = value(c, source[0]);
    Expr then = value(in_arm(c, source[0], true), source[1]);
    Expr otherwise = value(in_arm(c, source[0], false), source[2]);
    return make3(ir, OP_SELECT, condition, then, otherwise);
  }
  case OP_REQUIRE: {
    Expr holds = make2(ir, OP_OR, value(c, source[0]), make1(ir, OP_NOT, c->guard));
    return remake(ir, e, (Expr[]){holds, value(c, source[1])});
  }
  case OP_LIKELY:
    return make1(
        ir, OP_LIKELY,
        make2(ir, source[0]->op, index_of(c, source[0]->args[0]), index_of(c, source[0]->args[1])));
  case OP_REPEAT_EDGE:
  case OP_REPEAT_IMAGE:
  case OP_MIRROR_IMAGE:
  case OP_MIRROR_INTERIOR: return make_cast(ir, TYPE_I32, index_of(c, e));
  default: break;
  }
  Expr *args = ir_array(ir, Expr, e->count);
  for (int i = 0; i < e->count; i++) args[i] = value(c, source[i]);
  if (expr_is_truncation(e)) return truncation(c, e, args[0]);
  if (e->op == OP_PRINT) args[0] = make2(ir, OP_AND, c->guard, args[0]);
  if (e->op == OP_PRINT || e->op == OP_EXTERN) return expr_rebuild(ir, e, args);
  Expr exact = exact_without_obligation(c, e, args);
  return exact ? exact : remake(ir, e, args);
}

static Expr value(Context *c, Expr e) {
  Expr result = expr_is_const(e) ? e : map_get(&c->values, e);
  if (result) return result;
  if (is_clamped(c, e)) return make_cast(c->program->ir, TYPE_I32, index_of(c, e));
  result = convert_value(c, e);
  if (c->feeds_index && map_get(c->feeds_index, e) && comes_through_floats(c->program, e))
    result = clamp_to_bounds(c, result);
  ir_put(c->program->ir, &c->values, e, result);
  return result;
}

// A user's own clamp to an image's edges is a boundary condition too.
static Expr likely_inside(Ir *ir, Expr e, bool is_edge) {
  return is_edge && (e->has & (HAS_COORDINATE | HAS_CALL)) == HAS_COORDINATE
             ? make1(ir, OP_LIKELY, e)
             : e;
}

static Expr extremum(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  Expr args[] = {index_of(c, e->args[0]), index_of(c, e->args[1])};
  for (int i = 0; i < 2; i++) {
    Expr edge = args[!i];
    bool is_edge =
        is_uniform(edge) && (!expr_is_const(edge) || (e->op == OP_MAX && edge->integer <= 0));
    args[i] = likely_inside(ir, args[i], is_edge);
  }
  return make2(ir, e->op, args[0], args[1]);
}

// The operand of a clamp or a remainder may wrap, as a hash does, since the result is bounded
// anyway. So only a small affine one is made exact.
static Expr bounded_operand(Context *c, Expr e) {
  return is_small_affine(e, /*may_divide=*/true) ? index_of(c, e)
                                                 : as_index(c->program->ir, value(c, e));
}

// The body of a called function that uses only its coordinates, at the call's indices; or null.
static Expr body_at(Ir *ir, Expr call) {
  const Func *f = call->func;
  if (f->stages.count != 1) return NULL;
  Expr body = f->stages.items[0]->values.items[call->element];
  if (body->has & (HAS_CALL | HAS_REQUIRE | HAS_FLOAT)) return NULL;
  Map replaced = {0};
  for (int d = 0; d < f->dimensions; d++) {
    if (!is_i32(call->args[d]) || call->args[d]->has & HAS_REQUIRE) return NULL;
    ir_put(ir, &replaced, expr_var(ir, f->coordinates[d]), call->args[d]);
  }
  return expr_replace(ir, body, &replaced);
}

// Null if the operation has no exact form.
static Expr exact_operation(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  const Expr *in = e->args;
  switch (e->op) {
  case OP_NEG: return make1(ir, e->op, index_of(c, in[0]));
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_DIV: return make2(ir, e->op, index_of(c, in[0]), index_of(c, in[1]));
  case OP_SHL:
  case OP_SHR:
    if (!expr_is_const(in[1]) || !range_within(in[1]->range, 0, 30)) return NULL;
    return make_by(ir, e->op == OP_SHL ? OP_MUL : OP_DIV, index_of(c, in[0]), 1 << in[1]->integer);
  case OP_MOD:
    if (holds_index(value(c, e))) return NULL;
    return make2(ir, e->op, bounded_operand(c, in[0]), index_of(c, in[1]));
  case OP_MIN:
  case OP_MAX: return extremum(c, e);
  case OP_CLAMP: {
    Expr lo = index_of(c, in[1]), hi = index_of(c, in[2]);
    bool is_edge = is_uniform(lo) && is_uniform(hi) && make2(ir, OP_SUB, hi, lo)->range.hi >= 64;
    return make3(ir, e->op, likely_inside(ir, bounded_operand(c, in[0]), is_edge), lo, hi);
  }
  case OP_SELECT: {
    Expr condition = value(c, in[0]);
    return make3(ir, e->op, condition, index_of(in_arm(c, in[0], true), in[1]),
                 index_of(in_arm(c, in[0], false), in[2]));
  }
  case OP_CALL: return body_at(ir, e) ? index_of(c, body_at(ir, e)) : NULL;
  default: return NULL;
  }
}

static Expr boundary(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  Expr x = index_of(c, e->args[0]), min = index_of(c, e->args[1]), extent = index_of(c, e->args[2]);
  Expr last = make_by(ir, OP_SUB, make2(ir, OP_ADD, min, extent), 1);
  add_obligation(c, last);
  // A mirror's period is worked out in 32 bits.
  if (e->op == OP_MIRROR_IMAGE || e->op == OP_MIRROR_INTERIOR)
    add_obligation(c, make_by(ir, OP_MUL, extent, 2));
  return e->op == OP_REPEAT_EDGE ? make3(ir, OP_CLAMP, make1(ir, OP_LIKELY, x), min, last)
                                 : make3(ir, e->op, x, min, extent);
}

static Expr index_of(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  Expr result = map_get(&c->indices, e);
  if (result) return result;
  if (op_is_boundary(e->op)) {
    result = boundary(c, e);
  } else {
    Expr wrapping = value(c, e);
    if (is_i32(e) && !map_get(&c->points.limits, wrapping) && is_bounded(c, wrapping))
      result = exact_operation(c, e);
    if (!result) result = as_index(ir, wrapping);
    if (!holds_index(wrapping)) add_obligation(c, result);
  }
  ir_put(ir, &c->indices, e, result);
  return result;
}

static Context whole_call(Program *program) {
  return (Context){.program = program,
                   .obligations = &program->obligations,
                   .guard = expr_bool(program->ir, true),
                   .points = scope_with_calls(program)};
}

Expr exact_value(Program *program, Expr e) {
  Context c = whole_call(program);
  return value(&c, e);
}

Expr exact_index(Program *program, Expr e) {
  Context c = whole_call(program);
  return index_of(&c, e);
}

static void mark_index(Ir *ir, Expr e, Expr limit, Map *marked) {
  Expr known = map_get(marked, e);
  if (!type_is_integer(e->type) || (known && (known != e || !limit))) return;
  ir_put(ir, marked, e, limit ? limit : e);
  if (e->op == OP_CLAMP || e->op == OP_MIN || e->op == OP_MAX || e->op == OP_MOD || e->op == OP_AND)
    limit = e;
  for (int i = 0; i < e->count; i++)
    mark_index(ir, e->args[i], e->op == OP_CALL ? NULL : limit, marked);
}

// rfactor guards the tail of a split variable with a `likely` in the `where`. This clamps that
// variable, so that the rest of the stage, and of the `where`, reads only inside its range.
static Context *inside_tails(Context *c, const ExprList *nodes) {
  Ir *ir = c->program->ir;
  Context *inner = c;
  vec_each (node, *nodes) {
    if ((*node)->op != OP_LIKELY) continue;
    if (inner == c) inner = new_context(c, expr_bool(ir, true));
    ir_put(ir, &inner->values, *node, value(c, *node));
    // Either `variable < end` or `begin <= variable`.
    const Expr *sides = (*node)->args[0]->args;
    bool is_upper = (*node)->args[0]->op == OP_LT;
    Expr variable = sides[!is_upper];
    Expr limit = make_by(ir, OP_SUB, index_of(c, sides[is_upper]), is_upper);
    Expr likely_value = make1(ir, OP_LIKELY, index_of(inner, variable));
    ir_put(ir, &inner->indices, variable,
           make2(ir, is_upper ? OP_MIN : OP_MAX, likely_value, limit));
    ir_put(ir, &inner->values, variable, NULL);
    ir_push(ir, &inner->clamped, variable);
  }
  return inner;
}

// Whatever a `where` reads is read anyway, so the rest of the stage shares those calls, and with
// them what the `where` says of their values.
static Context *inside_where(Context *whole, Expr where) {
  Ir *ir = whole->program->ir;
  Map seen = {0};
  ExprList nodes = {0};
  expr_collect(ir, where, 0, &seen, &nodes);
  Context *c = inside_tails(whole, &nodes);
  c->def->where = value(c, where);
  Context *inner = new_context(c, written_guard(c, where, /*holds=*/true, /*is_where=*/true));
  vec_each (node, nodes) {
    Expr known = map_get(&c->values, *node);
    if (known) ir_put(ir, &inner->values, *node, known);
  }
  return inner;
}

Symbol *exact_symbol(Program *program, Symbol *source, Range range) {
  Symbol *s = symbol_new(program->ir, source->name, TYPE_INDEX, source->role);
  s->func = source->func;
  s->dimension = source->dimension;
  s->range = range;
  ir_put(program->ir, &program->exact, source, expr_var(program->ir, s));
  return s;
}

static void define(Program *program, Definition *def) {
  Ir *ir = program->ir;
  const Stage *stage = def->stage;
  vec_each (over, stage->over) {
    Expr begin = exact_index(program, over->begin), end = exact_index(program, over->end);
    Range range = {max64(begin->range.lo, INT32_MIN), min64(end->range.hi, INT32_MAX) - 1};
    range.hi = max64(range.hi, range.lo);
    ir_push(ir, &def->over, (Domain){exact_symbol(program, over->var, range), begin, end});
  }
  Expr target = expr_call(ir, stage->func, 0, stage->left);
  ExprList calls = stage_calls(ir, stage);
  ir_push(ir, &calls, target);
  Map feeds_index = {0};
  vec_each (call, calls) {
    for (int d = 0; d < (*call)->count; d++) mark_index(ir, (*call)->args[d], NULL, &feeds_index);
  }

  Context whole = {.program = program,
                   .def = def,
                   .obligations = &def->obligations,
                   .feeds_index = &feeds_index,
                   .guard = expr_bool(ir, true),
                   .points = scope_with_calls(program)};
  def->where = whole.guard;
  Context *c = stage->where ? inside_where(&whole, stage->where) : &whole;
  def->target = guarded_call(c, target);
  vec_each (e, stage->values) ir_push(ir, &def->values, value(c, *e));
  const Accumulation *sums = stage->index ? update_accumulations(ir, stage) : NULL;
  def->float_sums = update_float_sums(ir, stage);
  def->combine = ir_array(ir, Op, stage->values.count);
  for (int i = 0; sums && i < stage->values.count; i++) {
    ir_push(ir, &def->operands, value(c, sums[i].operand));
    def->combine[i] = sums[i].op;
  }

  Map seen = {0};
  ExprList nodes = {0};
  expr_collect(ir, def->where, HAS_CALL, &seen, &nodes);
  for (int d = 0; d < def->target->count; d++)
    expr_collect(ir, def->target->args[d], HAS_CALL, &seen, &nodes);
  vec_each (e, def->values) expr_collect(ir, *e, HAS_CALL, &seen, &nodes);
  vec_each (node, nodes) {
    if ((*node)->op != OP_CALL || expr_is_false(call_guard(*node))) continue;
    ir_push(ir, &def->calls, *node);
    unit_of(program, (*node)->func)->is_read |=
        (*node)->func != stage->func && !stage->func->reads_owner;
    def->unit->through_floats |= unit_of(program, (*node)->func)->through_floats;
  }
  vec_each (e, def->values) def->unit->through_floats |= ((*e)->has & HAS_FLOAT) != 0;
}

static bool holds_check(const Definition *def) {
  unsigned has = def->where->has | def->target->has;
  vec_each (e, def->values) has |= (*e)->has;
  return has & HAS_CHECK;
}

void make_indices_exact(Program *program) {
  Ir *ir = program->ir;
  program->is_query = expr_var(ir, symbol_new(ir, "is_query", TYPE_BOOL, ROLE_VALUE));
  vec_each (f, program->pipeline->funcs) {
    Unit *unit = ir_new(ir, Unit);
    *unit = (Unit){*f, program->units.count};
    unit->definitions = ir_array(ir, Definition, (*f)->stages.count);
    unit->values = ir_array(ir, Interval *, (*f)->types.count);
    unit->holds_no_nan = ir_array(ir, bool, (*f)->types.count);
    for (int d = 0; d < (*f)->dimensions; d++)
      unit->coordinates[d] =
          exact_symbol(program, (*f)->coordinates[d], (*f)->coordinates[d]->range);
    ir_push(ir, &program->units, unit);
    ir_put(ir, &program->unit_of, *f, unit);
  }
  vec_each (argument, program->pipeline->arguments) {
    if (argument->buffer) describe_argument(program, unit_of(program, argument->buffer));
  }
  vec_each (unit, program->units) {
    vec_each (stage, (*unit)->func->stages) {
      Definition *def = &(*unit)->definitions[(*stage)->index];
      *def = (Definition){*stage, *unit};
      define(program, def);
    }
    // Only now, so that a function's reads of itself are the same nodes in every stage.
    for (int k = 0; k < (*unit)->func->stages.count; k++)
      (*unit)->may_fail |= holds_check(&(*unit)->definitions[k]);
    (*unit)->is_exact = true;
    rule_out_nans(program, *unit);
  }
}
