// Each function's values are bounded once, in terms of its coordinates, and a call substitutes the
// bounds of its indices. For data that is usually a pair of constants.
#include "lowering/bounds/value_bounds.h"

#include "ir/analysis/range.h"
#include "lowering/bounds/exact.h"

#include <math.h>

// Larger bounds are given up for ones without coordinates, or chains of functions would explode.
enum { MAX_BOUND_NODES = 1000 };
enum { SHARP_DEPTH = 4, LARGEST_STEP = 1 << 16 };

static Interval call_bounds(Scope *scope, Expr call);

Scope scope_with_calls(Program *program) { return (Scope){program->ir, call_bounds, program}; }

Scope scope_of_stage(Program *program, const Definition *def) {
  Scope scope = scope_with_calls(program);
  if (!def) return scope;
  for (int d = 0; d < def->unit->func->dimensions; d++)
    if (def->unit->unbounded >> d & 1) scope_bind(&scope, def->unit->coordinates[d], (Interval){0});
  vec_each (over, def->over)
    if (over->var && over->var->is_data) scope_bind(&scope, over->var, over->hull);
  return scope;
}

// A cast that keeps the value may be simplified away in one place and not in another.
static Expr without_widening(Expr e) {
  while (e->op == OP_CAST && type_is_integer(e->args[0]->type) &&
         range_fits(e->args[0]->range, e->type))
    e = e->args[0];
  return e;
}

static Expr as_end_of(Ir *ir, Expr e, Expr end, int shift) {
  if (!end) return NULL;
  return make_by(ir, OP_ADD, make_cast(ir, type_is_index(e->type) ? TYPE_INDEX : TYPE_I64, end),
                 shift);
}

static void limit_data(Scope *scope, Expr guard) {
  Ir *ir = scope->ir;
  if (!(guard->has & HAS_CALL)) return;
  if (guard->op == OP_LIKELY) guard = guard->args[0];
  if (guard->op == OP_AND) {
    limit_data(scope, guard->args[0]);
    limit_data(scope, guard->args[1]);
  }
  if ((guard->op != OP_LT && guard->op != OP_LE && guard->op != OP_EQ) ||
      !type_is_integer(guard->args[0]->type))
    return;
  // The other side is bounded in a scope of its own, as a scope caches bounds, and this one does
  // not have all its limits yet.
  for (int side = 0; side < 2; side++) {
    Expr data = without_widening(guard->args[side]);
    if (!(data->has & HAS_CALL)) continue;
    Scope plain = *scope;
    if (guard->args[!side]->has & HAS_CALL) plain = scope_with_calls(scope->data);
    if (guard->args[!side]->has & HAS_CALL && guard->args[!side]->has & HAS_COORDINATE) continue;
    Interval other = interval_of(&plain, guard->args[!side]);
    if (!(guard->args[!side]->has & HAS_CALL)) {
      scope->known = plain.known;
      scope->varies = plain.varies;
    }
    int gap = guard->op == OP_LT;
    bool equal = guard->op == OP_EQ;
    scope_limit(scope, data,
                (Interval){side || equal ? as_end_of(ir, data, other.lo, gap) : NULL,
                           !side || equal ? as_end_of(ir, data, other.hi, -gap) : NULL});
  }
}

static void assume_sums(Scope *scope, Expr guard) {
  if (guard->op == OP_LIKELY) guard = guard->args[0];
  for (int i = 0; i < 2 && guard->op == OP_AND; i++) assume_sums(scope, guard->args[i]);
  if (op_info(guard->op)->rule != RULE_COMPARE || !type_is_index(guard->args[0]->type) ||
      guard->has & HAS_CALL || !(guard->has & HAS_COORDINATE))
    return;
  // box_where has already narrowed a variable that is compared with a uniform value.
  for (int i = 0; i < 2; i++)
    if (guard->args[i]->op == OP_VAR && guard->args[i]->has & HAS_COORDINATE &&
        !(guard->args[!i]->has & HAS_COORDINATE))
      return;
  scope_assume(scope, guard);
}

void limit_by_guard(Scope *scope, Expr guard) {
  limit_data(scope, guard);
  assume_sums(scope, guard);
}

// A scope in which the `over` variables take all their values, and with `anywhere` the coordinates.
static Scope whole_stage(Program *program, const Definition *def, bool anywhere, Expr guard) {
  Scope scope = scope_with_calls(program);
  for (int d = 0; anywhere && d < def->unit->func->dimensions; d++)
    scope_bind(&scope, def->unit->coordinates[d], (Interval){0});
  for (int i = def->over.count - 1; i >= 0; i--) {
    const Domain *over = &def->over.items[i];
    Interval ends = {over->begin, make_by(program->ir, OP_SUB, over->end, 1)};
    if (over->guard)
      ends = (Interval){interval_of(&scope, ends.lo).lo, interval_of(&scope, ends.hi).hi};
    scope_bind(&scope, over->var, ends);
  }
  limit_by_guard(&scope, guard);
  return scope;
}

static Interval bounds_under(Program *program, const Definition *def, Expr e, bool anywhere,
                             Expr guard, int depth) {
  Ir *ir = program->ir;
  if (!program->is_sharp || !depth || (e->op != OP_SELECT && e->op != OP_REQUIRE)) {
    Scope scope = whole_stage(program, def, anywhere, guard);
    return interval_of(&scope, e);
  }
  // These go unsimplified, as only their comparisons are read.
  Expr test = e->args[0];
  Interval then = bounds_under(program, def, e->args[1], anywhere,
                               expr_op2(ir, OP_AND, guard, test), depth - 1);
  if (e->op == OP_REQUIRE) return then;
  for (; test->op == OP_OR; test = test->args[0])
    guard = expr_op2(ir, OP_AND, guard, make1(ir, OP_NOT, test->args[1]));
  guard = expr_op2(ir, OP_AND, guard, make1(ir, OP_NOT, test));
  return interval_union(ir, then,
                        bounds_under(program, def, e->args[2], anywhere, guard, depth - 1));
}

static Interval stage_bounds(Program *program, const Definition *def, int element, bool anywhere) {
  return bounds_under(program, def, def->values.items[element], anywhere, call_guard(def->target),
                      SHARP_DEPTH);
}

// What a step may add to some earlier value of the element; or RANGE_ALL if `e` is no such sum.
static Range increment(const Unit *unit, int element, Expr e, int depth) {
  if (e->op == OP_CALL && e->func == unit->func && e->element == element) return range_point(0);
  if (!depth--) return RANGE_ALL;
  if (e->op == OP_SELECT)
    return range_union(increment(unit, element, e->args[1], depth),
                       increment(unit, element, e->args[2], depth));
  if (e->op != OP_ADD && e->op != OP_SUB) return RANGE_ALL;
  Range first = increment(unit, element, e->args[0], depth);
  if (range_is_bounded(first))
    return range_add(first, range_mul(e->args[1]->range, range_point(e->op == OP_ADD ? 1 : -1)));
  return e->op == OP_ADD ? range_add(increment(unit, element, e->args[1], depth), e->args[0]->range)
                         : RANGE_ALL;
}

// The bounds of a count that starts within `start`, or none if the update is not one.
static Interval count_bounds(Program *program, const Definition *def, int element, Interval start,
                             bool anywhere) {
  Ir *ir = program->ir;
  Type type = def->unit->func->types.items[element];
  Range step = increment(def->unit, element, def->values.items[element], SHARP_DEPTH);
  if (!type_is_integer(type) || !interval_is_bounded(start) ||
      !range_within(step, -LARGEST_STEP, LARGEST_STEP) || !range_fits(start.lo->range, TYPE_I32) ||
      !range_fits(start.hi->range, TYPE_I32))
    return (Interval){0};
  Scope scope = whole_stage(program, def, anywhere, expr_bool(ir, true));
  Expr steps = expr_int(ir, TYPE_I64, 1), zero = expr_int(ir, TYPE_I64, 0);
  vec_each (over, def->over) {
    Expr length = interval_of(&scope, make2(ir, OP_SUB, over->end, over->begin)).hi;
    if (!length) return (Interval){0};
    // More than 2^31 steps pass the end of i32 anyway.
    Expr most = expr_int(ir, TYPE_I64, (int64_t)1 << 31);
    length = make3(ir, OP_CLAMP, make_cast(ir, TYPE_I64, length), zero, most);
    steps = make2(ir, OP_MIN, make2(ir, OP_MUL, steps, length), most);
  }
  Interval count = {make2(ir, OP_ADD, start.lo, make_by(ir, OP_MUL, steps, min64(step.lo, 0))),
                    make2(ir, OP_ADD, start.hi, make_by(ir, OP_MUL, steps, max64(step.hi, 0)))};
  Range whole = range_intersect(range_of_type(type), range_of_type(TYPE_I32));
  Expr fits = make2(ir, OP_AND, make_by(ir, OP_LE, steps, INT32_MAX),
                    make2(ir, OP_AND, make2(ir, OP_LE, expr_int(ir, TYPE_I64, whole.lo), count.lo),
                          make_by(ir, OP_LE, count.hi, whole.hi)));
  return (Interval){make3(ir, OP_SELECT, fits, count.lo, expr_int(ir, TYPE_I64, whole.lo)),
                    make3(ir, OP_SELECT, fits, count.hi, expr_int(ir, TYPE_I64, whole.hi))};
}

Interval sharp_interval(Program *program, const Definition *def, Expr guard, Expr e) {
  program->is_sharp = true;
  Scope scope = scope_of_stage(program, def);
  limit_by_guard(&scope, guard);
  Interval bounds = interval_of(&scope, e);
  program->is_sharp = false;
  return bounds;
}

static bool is_large(Ir *ir, Interval bounds) {
  Map seen = {0};
  ExprList nodes = {0};
  if (bounds.lo) expr_collect(ir, bounds.lo, HAS_COORDINATE, &seen, &nodes);
  if (bounds.hi) expr_collect(ir, bounds.hi, HAS_COORDINATE, &seen, &nodes);
  return nodes.count > MAX_BOUND_NODES;
}

// Reads of the function inside its updates see `*bounds`, so each update runs to a fixed point.
static void bound_element(Program *program, const Unit *unit, int element, bool anywhere,
                          Interval *bounds) {
  Ir *ir = program->ir;
  *bounds = stage_bounds(program, &unit->definitions[0], element, anywhere);
  for (int k = 1; k < unit->func->stages.count; k++) {
    const Definition *def = &unit->definitions[k];
    Interval count =
        program->is_sharp ? count_bounds(program, def, element, *bounds, anywhere) : (Interval){0};
    if (count.lo) {
      *bounds = count;
      continue;
    }
    Interval first = stage_bounds(program, def, element, anywhere);
    *bounds = interval_union(ir, *bounds, first);
    for (int round = 0; round < 2; round++) {
      Interval again = stage_bounds(program, def, element, anywhere);
      if (again.lo == first.lo && again.hi == first.hi) break;
      again = interval_union(ir, *bounds, again);
      if (again.lo != bounds->lo) bounds->lo = NULL;
      if (again.hi != bounds->hi) bounds->hi = NULL;
    }
  }
}

Interval step_bounds(Program *program, const Repeat *repeat) {
  Ir *ir = program->ir;
  Scope scope = scope_with_calls(program);
  Expr begin = exact_value(program, repeat->begin), end = exact_value(program, repeat->end);
  Expr lo = interval_of(&scope, begin).lo, hi = interval_of(&scope, end).hi;
  if (!(begin->has & HAS_CALL)) lo = make_cast(ir, TYPE_I64, begin);
  if (!(end->has & HAS_CALL)) hi = make_cast(ir, TYPE_I64, end);
  return (Interval){lo ? lo : expr_int(ir, TYPE_I64, INT32_MIN),
                    make_by(ir, OP_SUB, hi ? hi : expr_int(ir, TYPE_I64, INT32_MAX), 1)};
}

static Interval function_bounds(Program *program, Unit *unit, int element);

// A reduction that reads its owner has no fixed values, but an argmax's position reads nothing.
static Interval position_bounds(Program *program, const Unit *unit, int element) {
  Interval all = {0};
  for (int k = 0; k < unit->func->stages.count; k++) {
    const Definition *def = &unit->definitions[k];
    Expr value = def->values.items[element];
    if (value->has & HAS_CALL) return (Interval){0};
    Interval x = bounds_under(program, def, value, true, expr_bool(program->ir, true), 0);
    all = k ? interval_union(program->ir, all, x) : x;
  }
  return all;
}

// For a function that is still being converted, and indexes with its own values, as a backtrack
// does: its bounds if each value is a constant, or another function's whose bounds hold everywhere.
static Interval copied_bounds(Program *program, const Func *f, int element) {
  Interval all = {0};
  vec_each (stage, f->stages) {
    Expr value = (*stage)->values.items[element];
    Interval x = {0};
    if (expr_is_const(value)) x = interval_point(program->ir, value);
    if (value->op == OP_CALL && unit_of(program, value->func)->is_exact)
      x = function_bounds(program, unit_of(program, value->func), value->element);
    if (!x.lo || !x.hi || (x.lo->has | x.hi->has) & HAS_COORDINATE) return (Interval){0};
    all = (*stage)->index ? interval_union(program->ir, all, x) : x;
  }
  return all;
}

static Interval function_bounds(Program *program, Unit *unit, int element) {
  const Func *f = unit->func;
  if (f->kind == FUNC_COUNTER) return step_bounds(program, f->repeat);
  if (!f->stages.count || f->kind == FUNC_PREVIOUS) return (Interval){0};
  if (!unit->is_exact) return copied_bounds(program, f, element);
  if (f->reads_owner) return position_bounds(program, unit, element);
  int first = program->is_sharp ? f->types.count : 0;
  if (unit->values[first + element]) return *unit->values[first + element];
  bool scatters = !func_is_pointwise(f);
  // While one element is being bounded, the others of a tuple could be anything.
  Interval *bounds = ir_new(program->ir, Interval), unknown = {0};
  Interval **kept = unit->values;
  unit->values = ir_array(program->ir, Interval *, 2 * f->types.count);
  for (int i = 0; i < f->types.count; i++)
    unit->values[first + i] = i == element ? bounds : &unknown;
  bound_element(program, unit, element, scatters, bounds);
  if (is_large(program->ir, *bounds)) bound_element(program, unit, element, true, bounds);
  unit->values = kept;
  kept[first + element] = bounds;
  return *bounds;
}

static bool is_never_nan(Program *program, Expr e, Map *known) {
  if (!type_is_float(e->type)) return true;
  Expr answer = map_get(known, e);
  if (answer) return expr_is_true(answer);
  bool holds = false;
  switch (e->op) {
  case OP_CONST: return !isnan(e->real);
  case OP_CALL: return unit_of(program, e->func)->holds_no_nan[e->element];
  case OP_MIN:
  case OP_MAX:
  case OP_CLAMP:
    for (int i = 0; i < e->count; i++) holds = holds || is_never_nan(program, e->args[i], known);
    break;
  case OP_CAST:
  case OP_NEG:
  case OP_ABS:
  case OP_SELECT:
  case OP_MUX:
    holds = true;
    for (int i = 0; i < e->count; i++) holds = holds && is_never_nan(program, e->args[i], known);
    break;
  default: break;
  }
  ir_put(program->ir, known, e, expr_bool(program->ir, holds));
  return holds;
}

void rule_out_nans(Program *program, Unit *unit) {
  const Func *f = unit->func;
  for (int i = 0; i < f->types.count && f->stages.count && f->kind != FUNC_PREVIOUS; i++) {
    // By induction over its updates' steps.
    unit->holds_no_nan[i] = true;
    Map known = {0};
    for (int k = 0; k < f->stages.count && unit->holds_no_nan[i]; k++)
      unit->holds_no_nan[i] = is_never_nan(program, unit->definitions[k].values.items[i], &known);
    if (unit->argument.buffers && !f->twin)
      unit->argument.buffers[i]->holds_no_nan = unit->holds_no_nan[i];
  }
}

static Interval call_bounds(Scope *scope, Expr call) {
  Program *program = scope->data;
  Unit *unit = unit_of(program, call->func);
  Interval bounds = function_bounds(program, unit, call->element);
  if (!((bounds.lo ? bounds.lo->has : 0) & HAS_COORDINATE) &&
      !((bounds.hi ? bounds.hi->has : 0) & HAS_COORDINATE))
    return bounds;
  Scope inside = scope_with_calls(program);
  // A float's bounds may be infinite: whatever makes an integer of it allows for that.
  if (!type_is_float(call->type)) inside.finite = scope->finite;
  for (int d = 0; d < unit->func->dimensions; d++)
    scope_bind(&inside, unit->coordinates[d], interval_of(scope, call->args[d]));
  bounds = (Interval){bounds.lo ? interval_of(&inside, bounds.lo).lo : NULL,
                      bounds.hi ? interval_of(&inside, bounds.hi).hi : NULL};
  if (!type_is_integer(call->type) || call->type.bits > 16) return bounds;
  // A bound may hold a `select` on whether the value wraps. Bounding that again covers both arms,
  // and so may exceed the type.
  return (Interval){
      bounds.lo ? make_by(program->ir, OP_MAX, bounds.lo, type_lowest(call->type)) : NULL,
      bounds.hi ? make_by(program->ir, OP_MIN, bounds.hi, type_highest(call->type)) : NULL};
}
