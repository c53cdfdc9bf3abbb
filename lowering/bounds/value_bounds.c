// Each function's values are bounded once, in terms of its coordinates, and a call substitutes the
// bounds of its indices. For data that is usually a pair of constants.
#include "lowering/bounds/value_bounds.h"

#include "ir/analysis/range.h"

#include <math.h>

// Larger bounds are given up for ones without coordinates, or chains of functions would explode.
enum { MAX_BOUND_NODES = 1000 };

static Interval call_bounds(Scope *scope, Expr call);

Scope scope_with_calls(Program *program) { return (Scope){program->ir, call_bounds, program}; }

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

void limit_by_guard(Scope *scope, Expr guard) {
  Ir *ir = scope->ir;
  if (guard->op == OP_AND) {
    limit_by_guard(scope, guard->args[0]);
    limit_by_guard(scope, guard->args[1]);
  }
  if ((guard->op != OP_LT && guard->op != OP_LE && guard->op != OP_EQ) ||
      !(guard->has & HAS_CALL) || !type_is_integer(guard->args[0]->type))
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
    if (!(guard->args[!side]->has & HAS_CALL)) scope->known = plain.known;
    int gap = guard->op == OP_LT;
    bool equal = guard->op == OP_EQ;
    scope_limit(scope, data,
                (Interval){side || equal ? as_end_of(ir, data, other.lo, gap) : NULL,
                           !side || equal ? as_end_of(ir, data, other.hi, -gap) : NULL});
  }
}

static Interval stage_bounds(Program *program, const Definition *def, int element, bool anywhere) {
  Scope scope = scope_with_calls(program);
  for (int d = 0; anywhere && d < def->unit->func->dimensions; d++)
    scope_bind(&scope, def->unit->coordinates[d], (Interval){0});
  vec_each (over, def->over) {
    scope_bind(&scope, over->var,
               (Interval){over->begin, make_by(program->ir, OP_SUB, over->end, 1)});
  }
  limit_by_guard(&scope, call_guard(def->target));
  return interval_of(&scope, def->values.items[element]);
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
    *bounds = interval_union(ir, *bounds, stage_bounds(program, def, element, anywhere));
    for (int round = 0; round < 2; round++) {
      Interval again = stage_bounds(program, def, element, anywhere);
      again = interval_union(ir, *bounds, again);
      if (again.lo != bounds->lo) bounds->lo = NULL;
      if (again.hi != bounds->hi) bounds->hi = NULL;
    }
  }
}

static Interval function_bounds(Program *program, Unit *unit, int element) {
  const Func *f = unit->func;
  if (!unit->is_exact || !f->stages.count || f->reads_owner) return (Interval){0};
  if (unit->values[element]) return *unit->values[element];
  bool scatters = false;
  vec_each (stage, f->stages) {
    for (int d = 0; d < f->dimensions; d++) scatters |= !stage_is_pure(*stage, d);
  }
  // While one element is being bounded, the others of a tuple could be anything.
  Interval *bounds = ir_new(program->ir, Interval), unknown = {0};
  Interval **kept = unit->values;
  unit->values = ir_array(program->ir, Interval *, f->types.count);
  for (int i = 0; i < f->types.count; i++) unit->values[i] = i == element ? bounds : &unknown;
  bound_element(program, unit, element, scatters, bounds);
  if (is_large(program->ir, *bounds)) bound_element(program, unit, element, true, bounds);
  unit->values = kept;
  kept[element] = bounds;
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
  for (int i = 0; i < f->types.count && f->stages.count; i++) {
    // By induction over its updates' steps.
    unit->holds_no_nan[i] = true;
    Map known = {0};
    for (int k = 0; k < f->stages.count && unit->holds_no_nan[i]; k++)
      unit->holds_no_nan[i] = is_never_nan(program, unit->definitions[k].values.items[i], &known);
    if (unit->argument.buffers) unit->argument.buffers[i]->holds_no_nan = unit->holds_no_nan[i];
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
