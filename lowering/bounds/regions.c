// The `regions` pass, which is bounds inference. It walks from consumers to producers, turning each
// stage's box of points into boxes of the points that it reads.
//
//   dst(x) = f(x - 1) + f(x + 1), x in [a, b]   needs   f over [a - 1, b + 1]
//
// The same walk serves the whole call and each loop. Since interval arithmetic is monotonic, a
// loop's regions lie inside the call's, which the entry has checked.
#include "lowering/bounds/regions.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/bounds/exact.h"
#include "lowering/bounds/externs.h"
#include "lowering/bounds/root_checks.h"
#include "lowering/bounds/value_bounds.h"

typedef Vec(Box) BoxList;

// The points of a stage under one guard.
typedef struct View {
  Expr used;
  Scope scope;
} View;

// One stage being walked.
typedef struct Walk {
  Inference *inference;
  const Definition *def;
  Box points;
  Symbol **vars;
  Map views, boxes;    // By guard.
  const Unit *self;    // The function being updated, if its reads of itself are wanted,
  BoxList *self_reads; // and where they go.
} Walk;

// Boxes with the same `used` are merged first, as their union needs no `select`.
static void add_box(Ir *ir, BoxList *list, Box box) {
  vec_each (old, *list) {
    if (old->used != box.used) continue;
    *old = box_union(ir, *old, box);
    return;
  }
  ir_push(ir, list, box);
}

static Box union_of(Ir *ir, const BoxList *list) {
  Box all = list->items[0];
  for (int i = 1; i < list->count; i++) all = box_union(ir, all, list->items[i]);
  return all;
}

static void want(Inference *inference, const Unit *unit, Box box) {
  Ir *ir = inference->program->ir;
  BoxList *list = map_get(&inference->wanted, unit);
  if (!list) {
    list = ir_new(ir, BoxList);
    ir_put(ir, &inference->wanted, unit, list);
    inference->waiting++;
  }
  add_box(ir, list, box);
}

Box stage_points(Ir *ir, const Definition *def, Box box) {
  Box points = box_new(ir, box.used, box.count + def->over.count);
  for (int d = 0; d < box.count; d++) points.dims[d] = box.dims[d];
  for (int i = 0; i < def->over.count; i++) {
    const Domain *over = &def->over.items[i];
    // The guard of each call narrows a range that varies.
    Range any = over->var->range;
    points.dims[box.count + i] = over->guard
                                     ? (Interval){make_index(ir, any.lo), make_index(ir, any.hi)}
                                     : (Interval){over->begin, make_by(ir, OP_SUB, over->end, 1)};
    if (!over->guard)
      points.used = make2(ir, OP_AND, points.used, make2(ir, OP_LT, over->begin, over->end));
  }
  return points;
}

// Each arm of a long `select` adds one term to the guard of the arm before it.
static Box box_under(Walk *w, Expr guard) {
  Program *program = w->inference->program;
  if (guard->op != OP_AND) return box_where(program, w->points, w->vars, guard);
  const Box *known = map_get(&w->boxes, guard);
  if (known) return *known;
  Box box = box_where(program, box_under(w, guard->args[0]), w->vars, guard->args[1]);
  ir_put(program->ir, &w->boxes, guard, arena_copy(&program->ir->arena, &box, sizeof box));
  return box;
}

static View *view_under(Walk *w, Expr guard) {
  Program *program = w->inference->program;
  View *view = map_get(&w->views, guard);
  if (view) return view;
  Box box = box_under(w, guard);
  view = ir_new(program->ir, View);
  *view = (View){box.used, box_scope(program, box, w->vars)};
  if (!w->inference->is_inside) view->scope.finite = ir_new(program->ir, ExprList);
  limit_by_guard(&view->scope, guard);
  ir_put(program->ir, &w->views, guard, view);
  return view;
}

static Box box_of_call(Walk *w, Expr call) {
  Program *program = w->inference->program;
  Ir *ir = program->ir;
  View *view = view_under(w, without_checks(ir, call_guard(call)));
  const Unit *callee = unit_of(program, call->func);
  Box box = box_new(ir, view->used, call->func->dimensions);
  for (int d = 0; d < box.count; d++) {
    Expr index = call->args[d];
    box.dims[d] = interval_of(&view->scope, index);
    if (callee->unbounded >> d & 1 && !interval_is_bounded(box.dims[d]))
      box.dims[d] = (Interval){make_index(ir, INT32_MIN), make_index(ir, INT32_MAX)};
    // If no value passes the guard, the interval comes out with lo > hi.
    bool may_be_empty = (view->scope.limits.count && index->has & HAS_CALL) ||
                        (view->scope.sums.count && index->has & HAS_COORDINATE);
    if (may_be_empty && interval_is_bounded(box.dims[d]))
      box.used = make2(ir, OP_AND, box.used, make2(ir, OP_LE, box.dims[d].lo, box.dims[d].hi));
  }
  box = clip_to_checks(program, call, box, /*is_root=*/!w->inference->is_inside);
  for (int d = 0; d < box.count; d++)
    if (!interval_is_bounded(box.dims[d]))
      ir_error(ir, w->def->stage->pos,
               "nothing bounds index %d of '%s' here; write clamp(index, low, high)", d + 1,
               call->func->name);
  if (view->scope.finite) check_finite(program, w->def, view->used, view->scope.finite);
  return box_given_facts(program, box);
}

static Walk start_walk(Inference *inference, const Definition *def, Box points) {
  Ir *ir = inference->program->ir;
  int dimensions = def->unit->func->dimensions;
  Walk w = {inference, def, points, ir_array(ir, Symbol *, points.count)};
  for (int d = 0; d < points.count; d++)
    w.vars[d] = d < dimensions ? def->unit->coordinates[d] : def->over.items[d - dimensions].var;
  return w;
}

static bool is_dropped(const Definition *def, Expr call) {
  for (int i = 0; def->drops && i < def->at_target.count; i++)
    if (def->at_target.items[i] == call) return true;
  return false;
}

static bool depends_on_data(const Walk *w, Expr index) {
  bool has_data = w->def->unit->is_read_by_data;
  vec_each (over, w->def->over) has_data |= ((over->begin->has | over->end->has) & HAS_CALL) != 0;
  return index->has & HAS_CALL || (has_data && index->has & HAS_COORDINATE);
}

static void walk_calls(Walk *w) {
  Inference *inference = w->inference;
  Program *program = inference->program;
  vec_each (call, w->def->calls) {
    Unit *callee = unit_of(program, (*call)->func);
    bool here, is_self = callee == w->self || callee == w->def->unit;
    if (is_self ? !w->self_reads || callee != w->self
                : inference->is_inside && !inference->is_inside(inference->data, callee, &here))
      continue;
    if (is_dropped(w->def, *call)) continue;
    Box box = box_of_call(w, *call);
    if (expr_is_false(box.used)) continue;
    for (int d = 0; d < box.count && !inference->is_inside; d++)
      callee->is_read_by_data |= depends_on_data(w, (*call)->args[d]);
    if (is_self) {
      add_box(program->ir, w->self_reads, box);
    } else if (callee->func->reads_owner) {
      // A reduction nested in an update: its reads of the updated function count as the update's.
      for (int k = 0; k < callee->func->stages.count; k++) {
        const Definition *def = &callee->definitions[k];
        Walk inner = start_walk(inference, def, stage_points(program->ir, def, box));
        inner.self = w->self;
        inner.self_reads = w->self_reads;
        walk_calls(&inner);
      }
    } else {
      want(inference, callee, box);
    }
  }
  if (inference->is_inside) return;
  FitList fits = {0};
  vec_each (obligation, w->def->obligations) {
    View *view = view_under(w, obligation->guard);
    ir_push(program->ir, &fits,
            (Fit){view->used, interval_of(&view->scope, obligation->value),
                  depends_on_data(w, obligation->value)});
  }
  check_fits(program, fits, w->def->stage);
}

// `box` with what a stage reads or writes in the dimensions that are not pure.
static Box extended(Ir *ir, const Stage *stage, Box box, Box touched) {
  touched = box_copy(ir, touched);
  for (int d = 0; d < box.count; d++)
    if (stage_is_pure(stage, d)) touched.dims[d] = box.dims[d];
  Box all = box_union(ir, box, touched);
  all.used = box.used;
  return all;
}

// The factor of a split of dimension `d` that asks to round up, or 1.
static int64_t round_up_factor(const Stage *stage, int d) {
  vec_each (split, stage->nest.splits) {
    if (!split->fuse && split->whole == stage->func->coordinates[d] &&
        split->tail == TAIL_ROUND_UP && expr_is_const(split->factor))
      return split->factor->integer;
  }
  return 1;
}

// The box as `bound`, `align_bounds` and `round_up` widen it. Outside the loop level where the
// function is computed (not `is_here`), it allows for any rounding of the smaller boxes within.
static Box widened(const Inference *inference, const Definition *def, Box box, bool is_here) {
  Program *program = inference->program;
  Ir *ir = program->ir;
  const Stage *stage = def->stage;
  const Region *unfixed = map_get(&inference->unfixed, def->unit);
  bool is_root = !inference->is_inside;
  const Placement *placement = &stage->func->placement;
  if (placement->compute.kind == LEVEL_INLINE) return box;
  box = box_copy(ir, box);
  for (int d = 0; d < box.count; d++) {
    const DimensionPlan *plan = &placement->dimensions[d];
    Interval *x = &box.dims[d];
    if (plan->bound_min) *x = bound_interval(program, plan);
    int64_t n = plan->align_bounds;
    if (n > 1) {
      x->lo = make_by(ir, OP_MUL, make_by(ir, OP_DIV, x->lo, n), n);
      x->hi = make_by(ir, OP_ADD, make_by(ir, OP_MUL, make_by(ir, OP_DIV, x->hi, n), n), n - 1);
    }
    n = round_up_factor(stage, d);
    // A kernel works out the ends of its tiles in 32 bits.
    if (is_root && n > 1 && placement->compute.kind == LEVEL_LOOP &&
        target_has_gpu(program->target)) {
      Fit fit = {box.used, {NULL, make_by(ir, OP_ADD, x->hi, n - 1)}};
      check_fits(program, (FitList){&fit, 1}, stage);
    }
    if (is_root || n == 1) continue;
    // A sliding window starts later, and rounding up from there could pass its producers' regions.
    if (is_here && unfixed && x->lo != unfixed->loops[stage->index].dims[d].lo) continue;
    Expr span = make2(ir, OP_SUB, x->hi, x->lo);
    Expr rounded = make2(ir, OP_ADD, x->lo, make_by(ir, OP_MUL, make_by(ir, OP_DIV, span, n), n));
    x->hi = make_by(ir, OP_ADD, is_here ? rounded : x->hi, n - 1);
  }
  return box;
}

// The part of widened loops that the whole call needs. The rest is not computed.
static Box within_root(Ir *ir, Box loops, Box box, Box root) {
  Box needed = box_copy(ir, loops);
  for (int d = 0; d < box.count; d++) {
    Interval x = loops.dims[d];
    if (x.lo != box.dims[d].lo)
      needed.dims[d].lo = make2(ir, OP_MAX, make1(ir, OP_LIKELY, x.lo), root.dims[d].lo);
    if (x.hi != box.dims[d].hi)
      needed.dims[d].hi = make2(ir, OP_MIN, make1(ir, OP_LIKELY, x.hi), root.dims[d].hi);
    // Bounds are exact for a point, and would be looser for an interval that only holds it.
    if (root.dims[d].lo == root.dims[d].hi && x.lo != x.hi) needed.dims[d] = root.dims[d];
  }
  return needed;
}

// Binds the deep terms of a whole call's bound to lets. The sum itself stays in place, so that
// later passes can see its alignment, and its distance from other bounds.
static Expr named(Program *program, Expr e, const char *name) {
  Ir *ir = program->ir;
  e = without_likely(ir, e);
  Linear sum = linear_of(e), result = {.constant = sum.constant};
  if (!type_is_index(e->type) || sum.failed) sum = (Linear){1, .terms = {{e, 1}}};
  for (int i = 0; i < sum.count; i++) {
    Expr atom = sum.terms[i].atom, known = map_get(&program->exact, atom);
    if (!known && atom->depth > 3) {
      Symbol *s = symbol_new(ir, i ? ir_format(ir, "%s%d", name, i) : name, atom->type, ROLE_VALUE);
      s->range = atom->range;
      stmt_append(ir, program->region_lets, stmt_let(ir, s, atom));
      known = expr_var(ir, s);
      ir_put(ir, &program->exact, atom, known);
    }
    if (atom == e) return known ? known : e;
    linear_add(&result, known ? known : atom, sum.terms[i].factor);
  }
  return linear_build(ir, &result, 1);
}

static Box named_box(Program *program, const Func *f, Box box) {
  Ir *ir = program->ir;
  box = box_copy(ir, box);
  box.used = named(program, box.used, ir_format(ir, "%s.used", f->name));
  for (int d = 0; d < box.count; d++) {
    const char *x = f->coordinates[d]->name;
    box.dims[d] =
        (Interval){named(program, box.dims[d].lo, ir_format(ir, "%s.%s.low", f->name, x)),
                   named(program, box.dims[d].hi, ir_format(ir, "%s.%s.high", f->name, x))};
  }
  return box;
}

// Later stages decide what earlier ones must cover, so they go first.
static Region *infer_region(Inference *inference, Unit *unit, Box box, bool is_here) {
  Program *program = inference->program;
  Ir *ir = program->ir;
  const Func *f = unit->func;
  bool is_root = !inference->is_inside;
  const Region *fixed = map_get(&inference->fixed, unit);
  Region *region = ir_new(ir, Region);
  if (is_root) {
    Expr used = substitute(ir, box.used, &inference->meanings);
    unit->outlives_buffer = f->kind == FUNC_OUTPUT && !implies(used, unit->buffer.used, 6);
    box = named_box(program, f, box);
    if (box.used->op == OP_VAR) ir_put(ir, &inference->meanings, box.used, used);
  }
  *region = (Region){ir_array(ir, Box, f->stages.count), ir_array(ir, Box, f->stages.count), box,
                     ir_array(ir, Box, f->stages.count)};
  if (fixed) *region = *fixed;
  Box *storage = &region->storage;
  for (int k = f->stages.count - 1; k >= 0; k--) {
    const Definition *def = &unit->definitions[k];
    if (!k && f->kind == FUNC_EXTERN) {
      region->loops[0] = region->computed[0] = query_extern(program, unit, box);
      *storage = box_union(ir, *storage, region->computed[0]);
      vec_each (read, unit->extern_reads) want(inference, read->unit, read->box);
      break;
    }
    if (!fixed) {
      region->loops[k] = widened(inference, def, box, is_here);
      region->computed[k] =
          is_root ? box : within_root(ir, region->loops[k], box, unit->root->computed[k]);
    }
    box = region->computed[k];
    BoxList self_reads = {0};
    Walk w = start_walk(inference, def, box_given_facts(program, stage_points(ir, def, box)));
    w.self = unit;
    w.self_reads = &self_reads;
    walk_calls(&w);
    if (fixed) continue;
    // A scan writes just the points that are needed, and the stages before it write elsewhere.
    bool moves = def->stage->nest.method == METHOD_SCAN && !f->twin;
    if (f->kind != FUNC_OUTPUT) *storage = box_union(ir, *storage, region->loops[k]);
    *storage = box_union(ir, *storage, box);
    if (k && !def->drops && !moves)
      *storage = extended(ir, def->stage, *storage, box_of_call(&w, def->target));
    if (self_reads.count) box = extended(ir, def->stage, box, union_of(ir, &self_reads));
    if (is_root && self_reads.count) box = named_box(program, f, box);
    if (!moves) continue;
    *storage = named_box(program, f, *storage);
    storage = &region->earlier[k];
    *storage = box;
  }
  if (is_root) *storage = named_box(program, f, *storage);
  return region;
}

// Each step of a `repeat` computes all that it carries, if `used` holds.
static void want_steps(Inference *inference, const Repeat *repeat, Expr used) {
  Program *program = inference->program;
  Ir *ir = program->ir;
  Interval steps = step_bounds(program, repeat);
  used = make2(ir, OP_AND, used,
               (repeat->begin->has | repeat->end->has) & HAS_CALL
                   ? make2(ir, OP_LE, steps.lo, steps.hi)
                   : make2(ir, OP_LT, exact_index(program, repeat->begin),
                           exact_index(program, repeat->end)));
  if (repeat->until) want(inference, unit_of(program, repeat->until), box_new(ir, used, 0));
  vec_each (carried, repeat->carried) {
    if (!carried->next) continue;
    Box box = box_new(ir, used, carried->next->dimensions);
    for (int d = 0; d < box.count; d++) {
      Expr begin = exact_index(program, carried->begin[d]),
           end = exact_index(program, carried->end[d]);
      box.dims[d] = (Interval){begin, make_by(ir, OP_SUB, end, 1)};
      box.used = make2(ir, OP_AND, box.used, make2(ir, OP_LT, begin, end));
    }
    want(inference, unit_of(program, carried->next), box);
    want(inference, unit_of(program, carried->previous), box);
  }
}

static void infer_below(Inference *inference, int order) {
  Program *program = inference->program;
  for (int i = order - 1; i >= 0 && inference->waiting; i--) {
    Unit *unit = program->units.items[i];
    const BoxList *wanted = map_get(&inference->wanted, unit);
    if (!wanted) continue;
    inference->waiting--;
    bool is_here = true;
    if (inference->is_inside) inference->is_inside(inference->data, unit, &is_here);
    // Only the whole call's regions can be proved empty; a loop's may not see why.
    if (inference->is_inside && !unit->root) continue;
    Region *region = infer_region(inference, unit, union_of(program->ir, wanted), is_here);
    ir_put(program->ir, &inference->regions, unit, region);
    if (inference->is_inside) continue;
    unit->root = region;
    if (unit->func->kind == FUNC_FINAL)
      want_steps(inference, unit->func->repeat, region->storage.used);
  }
}

void infer_from_stage(Inference *inference, const Definition *def, Box points) {
  Walk w = start_walk(inference, def, points);
  w.self = def->unit;
  walk_calls(&w);
  infer_below(inference, def->unit->order);
}

void infer_regions(Program *program) {
  Ir *ir = program->ir;
  Inference inference = {program};
  program->region_lets = stmt_new(ir, STMT_BLOCK);
  program->active = expr_bool(ir, false);
  program->covered = expr_bool(ir, true);
  int outputs = 0;
  vec_each (unit, program->units) outputs += (*unit)->func->kind == FUNC_OUTPUT;
  vec_each (unit, program->units) {
    if ((*unit)->func->kind != FUNC_OUTPUT) continue;
    Box box = (*unit)->buffer;
    program->active = make2(ir, OP_OR, program->active, box.used);
    // A call with nothing to compute returns early, so a lone output can be taken to have points.
    if (outputs == 1) box.used = expr_bool(ir, true);
    want(&inference, *unit, box);
  }
  infer_below(&inference, program->units.count);
  program->covered = named(program, program->covered, "covered");
  check_schedule_at_entry(program);
}
