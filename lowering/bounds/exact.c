// The `exact` pass: turns the wrapping i32 arithmetic that feeds an index into exact arithmetic, on
// which bounds can be inferred. It also gives each call a guard, from the `select`s and the `where`
// around it.
//
//   select(x < n, a(x + 1), 0)   becomes   select(x < n, a(x + 1 if x < n), 0)
//
// where the first `+` wraps at 32 bits and the second does not. Each operation that changes leaves
// an obligation: the entry function checks that it would not have wrapped, or returns an error.
// Arithmetic on data that nothing bounds keeps wrapping; reads.c says how such an index is read.
#include "ir/analysis/range.h"
#include "lowering/bounds/context.h"

enum { SMALL_GROWTH = 127, USEFUL_EXTENT = (1 << 30) - 2 };

// Whether `e` is an index cast to i32. This pass makes such a cast only where the value fits.
static bool holds_index(Expr e) {
  return e->op == OP_CAST && is_i32(e) && type_is_index(e->args[0]->type);
}

Expr to_index(Ir *ir, Expr e) { return holds_index(e) ? e->args[0] : make_cast(ir, TYPE_INDEX, e); }

void add_obligation(Context *c, Expr e) {
  if (!range_fits(e->range, TYPE_I32))
    ir_push(c->program->ir, c->obligations, (Obligation){e, c->guard});
}

// Half of an i32, as in `id / 2`, is no more use than the whole.
static bool is_vast(Interval x) {
  return interval_is_bounded(x) && x.hi->range.lo / 2 - x.lo->range.hi / 2 >= USEFUL_EXTENT / 2;
}

// The bounds of a point and its neighbours. A choice by coordinates then counts with all its arms,
// as it will in a region.
static Interval around_point(Ir *ir, Interval x) {
  Scope near = {ir};
  Map seen = {0};
  ExprList nodes = {0};
  expr_collect(ir, x.lo, HAS_COORDINATE, &seen, &nodes);
  expr_collect(ir, x.hi, HAS_COORDINATE, &seen, &nodes);
  vec_each (node, nodes) {
    if ((*node)->op == OP_VAR && type_is_index((*node)->type))
      scope_bind(&near, (*node)->symbol, (Interval){*node, make_by(ir, OP_ADD, *node, 1)});
  }
  return (Interval){interval_of(&near, x.lo).lo, interval_of(&near, x.hi).hi};
}

bool is_bounded(Context *c, Expr e) {
  if (!(e->has & HAS_CALL)) return true;
  Interval x = interval_of(&c->points, e);
  if (!interval_is_bounded(x) || !type_is_integer(e->type)) return interval_is_bounded(x);
  return !is_vast(x) && !is_vast(around_point(c->program->ir, x));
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
  if (!e->count || is_clamped(c, e)) return to_index(ir, exact_in_type(c, e));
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
  Expr exact = make2(ir, e->op, to_index(ir, args[0]), to_index(ir, args[1]));
  if (!is_comparison(e)) return make_cast(ir, TYPE_I32, exact);
  return c->def && c->def->unit->func->is_boundary ? make1(ir, OP_LIKELY, exact) : exact;
}

// What is certain of a value however floats round, seen through calls of plain functions.
static Range certain_range(const Program *program, Expr e) {
  const Unit *unit = e->op == OP_CALL ? unit_of(program, e->func) : NULL;
  if (!unit || !unit->is_exact || !func_is_expression(e->func)) return e->range;
  return certain_range(program, unit->definitions[0].values.items[e->element]);
}

// A bound may be looser than the type, and must not wrap into it.
Expr bound_as(Ir *ir, Type type, Expr end) {
  if (end && type.bits <= 32 && !range_fits(end->range, type))
    end = make3(ir, OP_CLAMP, end, expr_int(ir, end->type, type_lowest(type)),
                expr_int(ir, end->type, type_highest(type)));
  return end ? make_cast(ir, type, end) : NULL;
}

// Floats may round one way in the inferred bounds and another in the loop, so an index that comes
// from them is clamped to those bounds. That computes it again, whatever the schedule stores.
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
  bool is_limited = type_is_signed(e->type) && user && user != e;
  ExprNode cast = {OP_CAST, e->type, e->strict, .count = 1, .args = &operand};
  cast.takes_any_float = e->type.bits >= 32 && (is_limited || e->op == OP_SATURATING_CAST);
  return simplify_node(c->program->ir, &cast);
}

// As in `i < n && keys(i) == key`, where `i` is data.
static bool guards_a_lookup(Context *c, Expr e) {
  if ((e->op != OP_AND && e->op != OP_OR) || !type_is_bool(e->type) ||
      !(e->args[0]->has & HAS_CALL))
    return false;
  ExprList nodes = expr_nodes(c->program->ir, e->args[1], HAS_CALL);
  vec_each (node, nodes) {
    for (int d = 0; (*node)->op == OP_CALL && d < (*node)->count; d++)
      if ((*node)->args[d]->has & HAS_CALL) return true;
  }
  return false;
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
    Context *arms[] = {in_arm(c, source[0], true, source[1]),
                       in_arm(c, source[0], false, source[2])};
    Expr condition = exact_in_type(c, source[0]);
    for (int i = 0; i < COUNT_OF(arms); i++) share_reads(c, source[0], condition, arms[i]);
    Expr then = exact_in_type(arms[0], source[1]), otherwise = exact_in_type(arms[1], source[2]);
    return make3(ir, OP_SELECT, condition, then, otherwise);
  }
  case OP_REQUIRE: {
    Expr holds = make2(ir, OP_OR, exact_in_type(c, source[0]), make1(ir, OP_NOT, c->guard));
    return remake(ir, e, (Expr[]){holds, exact_in_type(given(c, source[0], true), source[1])});
  }
  case OP_LIKELY:
    return make1(ir, OP_LIKELY,
                 make2(ir, source[0]->op, exact_as_index(c, source[0]->args[0]),
                       exact_as_index(c, source[0]->args[1])));
  case OP_REPEAT_EDGE:
  case OP_REPEAT_IMAGE:
  case OP_MIRROR_IMAGE:
  case OP_MIRROR_INTERIOR: return make_cast(ir, TYPE_I32, exact_as_index(c, e));
  default: break;
  }
  Expr *args = ir_array(ir, Expr, e->count);
  for (int i = 0; i < e->count; i++)
    args[i] = exact_in_type(i && guards_a_lookup(c, e) ? given(c, source[0], e->op == OP_AND) : c,
                            source[i]);
  if (expr_is_truncation(e)) return truncation(c, e, args[0]);
  if (e->op == OP_PRINT) args[0] = make2(ir, OP_AND, c->guard, args[0]);
  if (e->op == OP_PRINT || e->op == OP_EXTERN) return expr_rebuild(ir, e, args);
  Expr exact = exact_without_obligation(c, e, args);
  return exact ? exact : remake(ir, e, args);
}

Expr exact_in_type(Context *c, Expr e) {
  Expr result = expr_is_const(e) ? e : map_get(&c->values, e);
  if (result) return result;
  if (is_clamped(c, e)) return make_cast(c->program->ir, TYPE_I32, exact_as_index(c, e));
  result = convert_value(c, e);
  if (c->feeds_index && map_get(c->feeds_index, e) && comes_through_floats(c->program, e) &&
      (map_get(c->needs_bounds, e) || !expr_may_leave_bounds(result)))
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
  Expr args[] = {exact_as_index(c, e->args[0]), exact_as_index(c, e->args[1])};
  for (int i = 0; i < 2; i++) {
    Expr edge = args[!i];
    bool is_edge =
        expr_is_uniform(edge) && (!expr_is_const(edge) || (e->op == OP_MAX && edge->integer <= 0));
    args[i] = likely_inside(ir, args[i], is_edge);
  }
  return make2(ir, e->op, args[0], args[1]);
}

// The operand of a clamp or a remainder may wrap, as a hash does, since the result is bounded
// anyway. So only a small affine one is made exact.
Expr bounded_operand(Context *c, Expr e) {
  return is_small_affine(e, /*may_divide=*/true) ? exact_as_index(c, e)
                                                 : to_index(c->program->ir, exact_in_type(c, e));
}

// The body of a called function that uses only its coordinates, at the call's indices; or null.
static Expr body_at(Ir *ir, Expr call) {
  const Func *f = call->func;
  if (!func_is_expression(f)) return NULL;
  Expr body = f->stages.items[0]->values.items[call->element];
  if (body->has & (HAS_CALL | HAS_REQUIRE | HAS_FLOAT)) return NULL;
  for (int d = 0; d < f->dimensions; d++)
    if (!is_i32(call->args[d]) || call->args[d]->has & HAS_REQUIRE) return NULL;
  return expr_at_point(ir, f, body, call->args);
}

// Null if the operation has no exact form.
static Expr exact_operation(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  const Expr *in = e->args;
  switch (e->op) {
  case OP_NEG: return make1(ir, e->op, exact_as_index(c, in[0]));
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_DIV: return make2(ir, e->op, exact_as_index(c, in[0]), exact_as_index(c, in[1]));
  case OP_SHL:
  case OP_SHR:
    if (!expr_is_const(in[1]) || !range_within(in[1]->range, 0, 30)) return NULL;
    return make_by(ir, e->op == OP_SHL ? OP_MUL : OP_DIV, exact_as_index(c, in[0]),
                   1 << in[1]->integer);
  case OP_MOD:
    if (holds_index(exact_in_type(c, e))) return NULL;
    return make2(ir, e->op, bounded_operand(c, in[0]), exact_as_index(c, in[1]));
  case OP_MIN:
  case OP_MAX: return extremum(c, e);
  case OP_CLAMP: {
    Expr lo = exact_as_index(c, in[1]), hi = exact_as_index(c, in[2]);
    bool is_edge =
        expr_is_uniform(lo) && expr_is_uniform(hi) && make2(ir, OP_SUB, hi, lo)->range.hi >= 64;
    return make3(ir, e->op, likely_inside(ir, bounded_operand(c, in[0]), is_edge), lo, hi);
  }
  case OP_SELECT: {
    Context *arms[] = {in_arm(c, in[0], true, in[1]), in_arm(c, in[0], false, in[2])};
    Expr condition = exact_in_type(c, in[0]);
    return make3(ir, e->op, condition, exact_as_index(arms[0], in[1]),
                 exact_as_index(arms[1], in[2]));
  }
  case OP_CALL: return body_at(ir, e) ? exact_as_index(c, body_at(ir, e)) : NULL;
  default: return NULL;
  }
}

static Expr boundary(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  Expr x = exact_as_index(c, e->args[0]), min = exact_as_index(c, e->args[1]),
       extent = exact_as_index(c, e->args[2]);
  Expr last = make_by(ir, OP_SUB, make2(ir, OP_ADD, min, extent), 1);
  add_obligation(c, last);
  // A mirror's period is worked out in 32 bits.
  if (e->op == OP_MIRROR_IMAGE || e->op == OP_MIRROR_INTERIOR)
    add_obligation(c, make_by(ir, OP_MUL, extent, 2));
  return e->op == OP_REPEAT_EDGE ? make3(ir, OP_CLAMP, make1(ir, OP_LIKELY, x), min, last)
                                 : make3(ir, e->op, x, min, extent);
}

static bool is_compared(const Context *c, Expr e) {
  vec_each (compared, c->compared)
    if (compared->source == e) return true;
  return false;
}

Expr exact_as_index(Context *c, Expr e) {
  Ir *ir = c->program->ir;
  Expr result = map_get(&c->indices, e);
  if (result) return result;
  if (op_is_boundary(e->op)) {
    result = boundary(c, e);
  } else {
    Expr wrapping = exact_in_type(c, e);
    if (is_i32(e) && !map_get(&c->points.limits, wrapping) && !is_compared(c, e) &&
        is_bounded(c, wrapping))
      result = exact_operation(c, e);
    if (!result) result = to_index(ir, wrapping);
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
  return exact_in_type(&c, e);
}

Expr exact_index(Program *program, Expr e) {
  Context c = whole_call(program);
  return exact_as_index(&c, e);
}
