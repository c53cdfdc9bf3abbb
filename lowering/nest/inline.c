// The `inline` pass: replaces calls of inlined functions by their values, and unrolls short
// reductions.
//
//   g(x) = sum(f(x + i) over i in 0..2);  g(2 * x)   becomes   f(2 * x) + f(2 * x + 1)
//
// Each distinct call is expanded once, so a chain of stencils costs its distinct points and not its
// paths. A step of a reduction is one value of its `over` variables. Reductions of many steps stay
// calls, and become loops where they are used (provide.c).
#include "lowering/nest/inline.h"

#include "ir/analysis/range.h"
#include "ir/schedule/updates.h"
#include "lowering/bounds/point.h"
#include "lowering/nest/sums.h"

#include <math.h>

enum { MAX_INLINED_NODES = 400000 };
// Unrolling gains little if each step holds a loop, so it may copy only this many nodes of those.
enum { MAX_UNROLLED_LOOP_NODES = 4000 };

typedef struct Inliner {
  Program *program;
  Rewrite rewrite;
  Map tuples; // All elements of each call, by its first.
  Map planes; // What an update of planes writes, by the call.
  const Stage *stage;
  unsigned node_limit;
} Inliner;

// Whether a range's ends are constants, given the enclosing specialisations.
static bool constant_range(Program *program, const Domain *over, int64_t *begin, int64_t *end) {
  Expr ends[] = {over->begin, over->end};
  for (int i = 0; i < 2 && program->facts.count; i++)
    ends[i] = substitute(program->ir, ends[i], &program->facts);
  *begin = ends[0]->integer;
  *end = ends[1]->integer;
  return expr_is_const(ends[0]) && expr_is_const(ends[1]);
}

static int64_t steps_of(Program *program, const Definition *def) {
  int64_t steps = 1, begin, end;
  if (stage_varying_loops(def->stage)) return INT32_MAX;
  vec_each (over, def->over) {
    if (!constant_range(program, over, &begin, &end)) return INT32_MAX;
    steps = min64(steps * min64(max64(end - begin, 0), INT32_MAX), INT32_MAX);
  }
  return steps;
}

// The size of the loops that one evaluation of a stage leaves.
static double called_loop_size(const Program *program, const Definition *def) {
  double size = 0;
  vec_each (call, def->calls)
    if ((*call)->func != def->unit->func) size += unit_of(program, (*call)->func)->loop_size;
  return size;
}

// Whether calls of the function are replaced by expressions.
static bool expands(Program *program, const Unit *unit) {
  const Func *f = unit->func;
  if (f->placement.compute.kind != LEVEL_INLINE || !f->stages.count) return false;
  if (is_made_of_planes(program->ir, f)) return true;
  int64_t steps = 0;
  for (int k = 1; k < f->stages.count; k++) {
    // Unrolled into choices, every case of an interpreter would be computed.
    if (f->stages.items[k]->is_contracted ||
        update_picked_loop(program->ir, f->stages.items[k]) >= 0)
      return false;
    int64_t own = steps_of(program, &unit->definitions[k]);
    steps += own;
    if ((double)(own - 1) * called_loop_size(program, &unit->definitions[k]) >
        MAX_UNROLLED_LOOP_NODES)
      return false;
    // A nested reduction that reads `f`'s running value needs that in storage, and so needs a loop.
    vec_each (call, unit->definitions[k].calls) {
      if ((*call)->func->reads_owner && (*call)->func->owner->func == f) return false;
    }
  }
  return target_has_gpu(program->target) ? steps <= MAX_UNROLLED_STEPS
                                         : is_worth_unrolling(program->ir, f, steps);
}

// Applies every step of an update to `values`, the function's elements at `call`.
static void unroll_update(Inliner *in, const Definition *def, Expr call, Expr *values) {
  Ir *ir = in->program->ir;
  Expr *next = ir_array(ir, Expr, def->values.count);
  int steps = (int)steps_of(in->program, def), row = 1;
  Map seen = {0};
  ExprList nodes = {0};
  expr_collect(ir, def->where, HAS_CALL, &seen, &nodes);
  vec_each (e, def->values) expr_collect(ir, *e, HAS_CALL, &seen, &nodes);
  Expr *terms = ir_array(ir, Expr, steps * def->operands.count);
  for (int step = 0; step < steps; step++) {
    Point point = point_of_call(in->program, def, call);
    int64_t rest = step;
    for (int i = 0; i < def->over.count; i++) {
      int64_t begin, end;
      constant_range(in->program, &def->over.items[i], &begin, &end);
      if (!i) row = (int)(end - begin);
      int64_t iteration = rest % (end - begin);
      rest /= end - begin;
      point_set(&point, def->over.items[i].var,
                make_index(ir, def->stage->over.items[i].reverse ? end - 1 - iteration
                                                                 : begin + iteration));
    }
    // The value so far is already inlined, and a call in it must not be guarded again.
    vec_each (own, nodes) {
      if ((*own)->op == OP_CALL && (*own)->func == call->func)
        ir_put(ir, &point.rewrite.done, *own, values[(*own)->element]);
    }
    Expr where = rewrite_expr(&in->rewrite, point_value(&point, def->where));
    if (expr_is_false(where)) continue;
    for (int i = 0; i < def->operands.count; i++) {
      Expr term = rewrite_expr(&in->rewrite, point_value(&point, def->operands.items[i]));
      terms[i * steps + step] = make3(ir, OP_SELECT, where, term,
                                      neutral_operand(ir, def->stage, def->combine[i], term->type));
    }
    if (def->operands.count) continue;
    for (int i = 0; i < def->values.count; i++) {
      Expr value = rewrite_expr(&in->rewrite, point_value(&point, def->values.items[i]));
      next[i] = make3(ir, OP_SELECT, where, value, values[i]);
    }
    for (int i = 0; i < def->values.count; i++) values[i] = next[i];
  }
  for (int i = 0; steps && i < def->operands.count; i++) {
    Expr all = combine_terms(ir, def->combine[i], terms + (ptrdiff_t)i * steps, steps, row);
    if (all) values[i] = make2(ir, def->combine[i], values[i], all);
  }
}

static void check_size(const Inliner *in, const Unit *unit) {
  Ir *ir = in->program->ir;
  if (ir->interned_count > in->node_limit)
    ir_limit(
        ir, in->stage->pos,
        "inlining '%s' and its like into '%s' makes more than %d operations; give some of them "
        "a place with compute_root or compute_at",
        unit->func->name, stage_name(ir, in->stage), MAX_INLINED_NODES);
}

static Expr with_operand(Ir *ir, Expr call, int position, Expr operand) {
  Expr args[MAX_DIMENSIONS + 1];
  for (int i = 0; i < call->count; i++) args[i] = i == position ? operand : call->args[i];
  return expr_rebuild(ir, call, args);
}

// The function's definition at `call`, before any update.
static Expr first_value(Inliner *in, const Unit *unit, Expr call) {
  Point point = point_of_call(in->program, &unit->definitions[0], call);
  return rewrite_expr(&in->rewrite,
                      point_value(&point, unit->definitions[0].values.items[call->element]));
}

// The reading of one point of a function that is made of planes.
typedef struct Planes {
  Inliner *in;
  const Unit *unit;
  int dimension;      // That of the planes.
  int64_t begin, end; // Those that the update writes.
  Expr guard;         // The reader's.
} Planes;

static Expr plane_value(const Planes *p, Expr call, bool is_written);

static Expr own_read(Rewrite *rewrite, Expr e, const Expr *args) {
  const Planes *p = rewrite->data;
  if (e->op != OP_CALL || e->func != p->unit->func) return NULL;
  int64_t plane = args[p->dimension]->integer;
  return plane_value(p, expr_rebuild(rewrite->ir, e, args), p->begin <= plane && plane < p->end);
}

// The update may read for any point in its range, whoever needs that. So its guard does not depend
// on the path here, and paths share their points.
static Expr plane_value(const Planes *p, Expr call, bool is_written) {
  Ir *ir = p->in->program->ir;
  const Definition *def = &p->unit->definitions[1];
  if (!is_written) return first_value(p->in, p->unit, call);
  Expr inside = expr_bool(ir, true);
  Point point = point_of_call(p->in->program, def, call);
  for (int i = 0; i < def->over.count; i++) {
    const Domain *over = &def->over.items[i];
    Expr at = call->args[over_dimension(def->stage, def->stage->over.items[i].var)];
    point_set(&point, over->var, at);
    inside = make2(ir, OP_AND, inside, make1(ir, OP_LIKELY, make2(ir, OP_LE, over->begin, at)));
    inside = make2(ir, OP_AND, inside, make1(ir, OP_LIKELY, make2(ir, OP_LT, at, over->end)));
  }
  point.guard = make2(ir, OP_AND, p->guard, inside);
  Expr key = with_operand(ir, call, call->count - 1, point.guard);
  Expr written = map_get(&p->in->planes, key);
  if (!written) {
    check_size(p->in, p->unit);
    Planes earlier = *p;
    int64_t plane = call->args[p->dimension]->integer;
    *(vec_last(def->stage->over).reverse ? &earlier.begin : &earlier.end) = plane;
    Expr value = point_value(&point, def->values.items[call->element]);
    written = rewrite_expr(&p->in->rewrite,
                           rewrite_expr(&(Rewrite){ir, own_read, &earlier, HAS_CALL}, value));
    ir_put(ir, &p->in->planes, key, written);
  }
  Expr outside = make2(ir, OP_AND, call_guard(call), make1(ir, OP_NOT, inside));
  return make3(ir, OP_SELECT, inside, written,
               first_value(p->in, p->unit, with_operand(ir, call, call->count - 1, outside)));
}

// Where the plane is not a constant, unrolling may yet make it one.
static Expr value_of_planes(Inliner *in, const Unit *unit, Expr call) {
  Ir *ir = in->program->ir;
  const Stage *update = unit->definitions[1].stage;
  const Over *over = &vec_last(update->over);
  Planes p = {in, unit, over_dimension(update, over->var), over->begin->integer,
              over->end->integer};
  Expr plane = call->args[p.dimension];
  Expr is_other = make2(ir, OP_OR, make_by(ir, OP_LT, plane, p.begin),
                        make2(ir, OP_LE, make_index(ir, p.end), plane));
  Expr value = first_value(
      in, unit,
      with_operand(ir, call, call->count - 1, make2(ir, OP_AND, call_guard(call), is_other)));
  for (int64_t i = p.begin; i < p.end; i++) {
    Expr is_this = make_by(ir, OP_EQ, plane, i);
    if (expr_is_false(is_this)) continue;
    p.guard = make2(ir, OP_AND, call_guard(call), is_this);
    Expr at = with_operand(ir, with_operand(ir, call, p.dimension, make_index(ir, i)),
                           call->count - 1, p.guard);
    value = make3(ir, OP_SELECT, is_this, plane_value(&p, at, true), value);
  }
  return value;
}

static const Expr *values_at(Inliner *in, const Unit *unit, Expr call) {
  Ir *ir = in->program->ir;
  Expr key = call_of_element(ir, call, 0);
  Expr *values = map_get(&in->tuples, key);
  if (values) return values;
  check_size(in, unit);
  const Definition *first = &unit->definitions[0];
  values = ir_array(ir, Expr, first->values.count);
  Point point = point_of_call(in->program, first, call);
  bool has_planes = is_made_of_planes(ir, unit->func);
  for (int i = 0; i < first->values.count; i++)
    values[i] = has_planes
                    ? value_of_planes(in, unit, call_of_element(ir, call, i))
                    : rewrite_expr(&in->rewrite, point_value(&point, first->values.items[i]));
  for (int k = 1; k < unit->func->stages.count && !has_planes; k++)
    unroll_update(in, &unit->definitions[k], call, values);
  ir_put(ir, &in->tuples, key, values);
  return values;
}

// (x - min) % period, without a difference that could pass 32 bits.
static Expr position_in_period(Ir *ir, Expr x, Expr min, Expr period) {
  Expr difference = make2(ir, OP_SUB, make2(ir, OP_MOD, x, period), make2(ir, OP_MOD, min, period));
  return make3(ir, OP_SELECT, make_by(ir, OP_LT, difference, 0),
               make2(ir, OP_ADD, difference, period), difference);
}

Expr boundary_index(Ir *ir, Op op, Expr x, Expr min, Expr extent) {
  Expr span = make_by(ir, OP_SUB, extent, 1), offset;
  if (op == OP_REPEAT_IMAGE) {
    offset = position_in_period(ir, x, min, extent);
  } else {
    Expr period = make_by(ir, OP_MUL, op == OP_MIRROR_IMAGE ? extent : span, 2);
    Expr forth = position_in_period(ir, x, min, period);
    offset = make2(ir, OP_MIN, forth,
                   make_by(ir, OP_SUB, make2(ir, OP_SUB, period, forth), op == OP_MIRROR_IMAGE));
  }
  Expr inside = make2(ir, OP_AND, make1(ir, OP_LIKELY, make2(ir, OP_LE, min, x)),
                      make1(ir, OP_LIKELY, make2(ir, OP_LE, x, make2(ir, OP_ADD, min, span))));
  return make3(ir, OP_SELECT, inside, x, make2(ir, OP_ADD, min, offset));
}

static Expr inline_node(Rewrite *rewrite, Expr e, const Expr *args) {
  Inliner *in = rewrite->data;
  Ir *ir = rewrite->ir;
  // On a CPU it stays one operation, like a clamp, which tells how close its lanes are.
  if (op_is_periodic_boundary(e->op))
    return target_has_gpu(in->program->target)
               ? boundary_index(ir, e->op, args[0], args[1], args[2])
               : make3(ir, e->op, make1(ir, OP_LIKELY, args[0]), args[1], args[2]);
  if (e->op != OP_CALL) return NULL;
  const Unit *unit = unit_of(in->program, e->func);
  if (expr_is_false(args[e->count - 1])) return expr_int(ir, e->type, 0);
  if (!expands(in->program, unit) || unit->layout) return NULL;
  Expr value = values_at(in, unit, expr_rebuild(ir, e, args))[e->element];
  // A later step of a reduction holds this value, and need not look through it again.
  ir_put(ir, &rewrite->done, value, value);
  return value;
}

Rewrite *inliner_for(Program *program, const Stage *stage) {
  Inliner *in = ir_new(program->ir, Inliner);
  *in = (Inliner){program,
                  {program->ir, inline_node, in, HAS_CALL},
                  .stage = stage,
                  .node_limit = program->ir->interned_count + MAX_INLINED_NODES};
  return &in->rewrite;
}

// Sets Unit.loop_size, of producers first.
static void measure_loops(Program *program) {
  // Of all that a call expands to, loops or not.
  double *sizes = ir_array(program->ir, double, program->units.count);
  vec_each (entry, program->units) {
    Unit *unit = *entry;
    if (unit->func->placement.compute.kind != LEVEL_INLINE) continue;
    bool is_expanded = expands(program, unit);
    for (int k = 0; k < unit->func->stages.count; k++) {
      const Definition *def = &unit->definitions[k];
      double copies = is_expanded ? fmin((double)steps_of(program, def), MAX_UNROLLED_STEPS) : 1;
      double size = stage_nodes(program->ir, def->stage, 0).count;
      vec_each (call, def->calls)
        if ((*call)->func != unit->func) size += sizes[unit_of(program, (*call)->func)->order];
      sizes[unit->order] += copies * size;
      unit->loop_size += copies * called_loop_size(program, def);
    }
    if (!is_expanded) unit->loop_size = sizes[unit->order];
  }
}

void inline_functions(Program *program) {
  Ir *ir = program->ir;
  measure_loops(program);
  Inliner in = {program, {ir, inline_node, &in}};
  UnitList in_loops = {0};
  vec_each (entry, program->units) {
    Unit *unit = *entry;
    if (expands(program, unit) || (!unit->root && !unit->func->reads_owner)) continue;
    for (int k = 0; k < unit->func->stages.count; k++) {
      Definition *def = &unit->definitions[k];
      in.stage = def->stage;
      in.node_limit = ir->interned_count + MAX_INLINED_NODES;
      vec_each (over, def->over) {
        if (!over->guard) continue;
        over->begin = rewrite_expr(&in.rewrite, over->begin);
        over->end = rewrite_expr(&in.rewrite, over->end);
        over->guard = rewrite_expr(&in.rewrite, over->guard);
      }
      if (def->proceeds) def->proceeds = rewrite_expr(&in.rewrite, def->proceeds);
      if (def->filter) def->filter = rewrite_expr(&in.rewrite, def->filter);
      def->where_guard = rewrite_expr(&in.rewrite, def->where_guard);
      def->where = rewrite_expr(&in.rewrite, def->where);
      Expr indices[MAX_DIMENSIONS + 1];
      for (int d = 0; d < def->target->count; d++)
        indices[d] = rewrite_expr(&in.rewrite, def->target->args[d]);
      def->target = expr_rebuild(ir, def->target, indices);
      vec_each (e, def->values) *e = rewrite_expr(&in.rewrite, *e);
      vec_each (e, def->terms) *e = rewrite_expr(&in.rewrite, *e);
      vec_each (e, def->operands) *e = rewrite_expr(&in.rewrite, *e);
    }
    ir_push(ir, &in_loops, unit);
  }
  trim_regions(program, in_loops);
}
