// An update that writes each point once, such as a scan or a wavefront. A point that a step reads
// has either its final value or the one from before the update, so the steps need no tape. The
// adjoint is the same recurrence run backwards:
//
//   f(r) = a(r) * f(r - 1) + f(r) over r in 1..n
//   d(r) += a(r + 1) * d(r + 1) over r in reverse(0..n - 1)
#include "compiler/transform/adjoint.h"

#include "ir/analysis/linear.h"
#include "ir/simplify/simplify.h"

#include <stdlib.h>

// False unless the index has no `over` variable, or is a constant multiple of a new one plus that.
static bool describe_index(Differentiator *g, const Stage *update, int d, Writes *w) {
  Expr index = update->left[d];
  if (index->has & (HAS_CALL | HAS_REQUIRE) || !type_equal(index->type, TYPE_I32)) return false;
  Linear sum = linear_of(as_exact(g, index));
  int moving = 0;
  for (const Term *t = sum.terms; t < sum.terms + sum.count; t++) {
    Expr atom = as_source(g, t->atom);
    for (int i = 0; i < update->over.count; i++) {
      if (!expr_uses(g->ir, atom, update->over.items[i].var)) continue;
      if (atom->op != OP_VAR || w->dimensions[i] >= 0 || moving++) return false;
      w->dimensions[i] = d;
      w->strides[i] = t->factor;
    }
  }
  return !sum.failed;
}

Writes describe_writes(Differentiator *g, const Stage *update) {
  Writes w = {true};
  for (int i = 0; i < update->over.count; i++) w.dimensions[i] = -1;
  for (int d = 0; d < update->func->dimensions; d++)
    w.is_regular &= describe_index(g, update, d, &w);
  for (int i = 0; i < update->over.count; i++) w.free_count += w.dimensions[i] < 0;
  return w;
}

void widen_ranges(Differentiator *g, Stage *update) {
  Ir *ir = g->ir;
  const Ends *hulls = &facts_of(g, update->func)->hulls[HULLS_PER_STAGE];
  Points in_ranges = {0};
  for (int i = update->over.count - 1; i >= 0; i--) {
    Over *over = &update->over.items[i];
    if (!over_varies(over)) continue;
    if (!hulls[i].begin)
      ir_error(ir, over->pos,
               "the gradient keeps a value for each step of '%s', but nothing bounds its range; "
               "bound the ends, as in 0..min(length, most)",
               over->var->name);
    Expr r = expr_var(ir, over->var);
    in_ranges = points_where(
        ir, in_ranges,
        both(ir, expr_op2(ir, OP_LE, over->begin, r), expr_op2(ir, OP_LT, r, over->end)));
    *over = (Over){over->var, hulls[i].begin, hulls[i].end, over->reverse, over->pos};
  }
  Expr is_step = all_hold(ir, in_ranges.conditions);
  if (update->proceeds)
    update->proceeds = either(ir, is_step, update->proceeds, expr_bool(ir, true));
  update->where = all_hold(ir, points_where(ir, in_ranges, update->where).conditions);
}

static Expr compared(Differentiator *g, Op op, Expr a, Expr b) {
  Expr test = make2(g->ir, op, as_exact(g, a), as_exact(g, b));
  return expr_is_const(test)
             ? test
             : expr_op2(g->ir, op, cast_to(g->ir, TYPE_I32, a), cast_to(g->ir, TYPE_I32, b));
}

Expr by_order(Differentiator *g, const Stage *update, const Writes *w, const Expr *point, int first,
              int end, const Expr outcomes[3]) {
  Expr result = outcomes[ORDER_SAME];
  for (int i = first; i < end; i++) {
    Expr read = point[w->dimensions[i]], written = update->left[w->dimensions[i]];
    bool rises = (w->strides[i] > 0) != update->over.items[i].reverse;
    Expr is_earlier = compared(g, OP_LT, rises ? read : written, rises ? written : read);
    result = either(g->ir, compared(g, OP_EQ, read, written), result,
                    either(g->ir, is_earlier, outcomes[ORDER_EARLIER], outcomes[ORDER_LATER]));
  }
  return result;
}

typedef struct Recurrence {
  Differentiator *g;
  Func *f, *adjoint;
  Stage written; // With uniform ranges.
  Writes writes;
  Stage step; // The same, reading `f` only for final values.
  Points points;
  int elements[MAX_ELEMENTS]; // Of the adjoint, for each varied one of `f`.
} Recurrence;

static int variable_along(const Recurrence *r, int d) {
  for (int i = 0; i < r->written.over.count; i++)
    if (r->writes.dimensions[i] == d) return i;
  return -1;
}

// Whether the point is one that some iteration of unbounded loops would write.
static Expr is_on_lattice(const Recurrence *r, const Expr *point) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  Expr all = NULL;
  for (int d = 0; d < r->f->dimensions; d++) {
    int i = variable_along(r, d);
    Expr index = cast_to(ir, TYPE_I32, point[d]), written = r->written.left[d];
    if (i < 0) all = both(ir, all, compared(g, OP_EQ, index, written));
    if (i < 0 || llabs(r->writes.strides[i]) == 1) continue;
    Expr stride = integer(ir, llabs(r->writes.strides[i]));
    all = both(ir, all,
               compared(g, OP_EQ, index_op(g, OP_MOD, index, stride),
                        index_op(g, OP_MOD, written, stride)));
  }
  return all;
}

static Expr resolve(void *data, Expr call) {
  const Recurrence *r = data;
  Differentiator *g = r->g;
  if (call->func != r->f) return call;
  Expr no = expr_bool(g->ir, false), outcomes[] = {expr_bool(g->ir, true), no, no};
  Expr is_final =
      both(g->ir, is_on_lattice(r, call->args),
           by_order(g, &r->written, &r->writes, call->args, 0, r->written.over.count, outcomes));
  return either(g->ir, is_final, call, value_before(g, r->f, call->element, call->args));
}

// The step that writes the function's own coordinates, and in `*exists` whether there is one.
static Map step_at_point(const Recurrence *r, Expr *exists) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  const Expr *point = own_call(ir, r->f, 0)->args;
  Map step = {0};
  Expr in_ranges = NULL;
  for (int i = 0; i < r->written.over.count; i++) {
    const Over *over = &r->written.over.items[i];
    int d = r->writes.dimensions[i];
    Expr start = index_sum(g, r->written.left[d], -r->writes.strides[i], expr_var(ir, over->var));
    Expr value =
        index_op(g, OP_DIV, index_sum(g, point[d], -1, start), integer(ir, r->writes.strides[i]));
    bind_variable(ir, &step, over->var, value);
    in_ranges = both(ir, in_ranges, guard_inside(g, value, ends_of(over), (Loops){0}));
  }
  *exists = both(ir, in_ranges, with_values(ir, is_on_lattice(r, point), &step));
  return step;
}

static Expr adjoint_at(const Recurrence *r, int element, const Expr *point) {
  return expr_call(r->g->ir, r->adjoint, r->elements[element], point);
}

static void define_adjoint(Recurrence *r, Func *const *adjoints) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  r->adjoint = func_shaped_like(ir, g->pipeline, ir_format(ir, "d_%s.steps", r->f->name), r->f);
  Ends box[MAX_DIMENSIONS] = {0};
  Expr point[MAX_DIMENSIONS];
  for (int d = 0; d < r->f->dimensions; d++) {
    point[d] = expr_var(ir, r->adjoint->coordinates[d]);
    if (!stage_is_pure(&r->written, d)) box[d] = facts_of(g, r->f)->box[d];
  }
  ExprList values = {0};
  for (int i = 0; i < r->f->types.count; i++) {
    if (!(facts_of(g, r->f)->varied >> i & 1)) continue;
    r->elements[i] = values.count;
    ir_push(ir, &values,
            adjoints[i] ? padded_call(g, adjoints[i], box, point)
                        : expr_int(ir, adjoint_type(r->f->types.items[i]), 0));
  }
  add_stage(ir, r->adjoint, values.items, values.count);
}

// The steps' reads of final values, for each element that they compute.
static Sites *find_cycles(Recurrence *r) {
  Differentiator *g = r->g;
  Sites *cycles = ir_array(g->ir, Sites, r->f->types.count);
  for (int i = 0; i < r->f->types.count; i++) {
    Expr one = expr_int(g->ir, adjoint_type(r->f->types.items[i]), 1);
    g->cycles = &cycles[i];
    pull_back(g, r->points, &r->step.values.items[i], &one, 1);
  }
  g->cycles = NULL;
  return cycles;
}

static Ends range_read(const Recurrence *r, const Sites *cycles, int d) {
  Differentiator *g = r->g;
  Ends all = {0};
  for (int i = 0; i < r->f->types.count; i++) {
    vec_each (site, cycles[i]) {
      Ends hull = hull_of(g, site->read->args[d], site->points.loops);
      if (!hull.begin) return facts_of(g, copied_func(r->f))->box[d];
      all = !all.begin ? hull
                       : (Ends){index_op(g, OP_MIN, all.begin, hull.begin),
                                index_op(g, OP_MAX, all.end, hull.end)};
    }
  }
  return all;
}

static void add_backward_steps(Recurrence *r, const Sites *cycles) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  Stage update = *r->adjoint->stages.items[0];
  update.values = (ExprList){0};
  Map at = coordinates_at(ir, r->f, update.left);
  Loops around = {0};
  for (int i = 0; i < r->written.over.count; i++) {
    const Over *over = &r->written.over.items[i];
    Ends range = range_read(r, cycles, r->writes.dimensions[i]);
    if (!range.begin) return;
    Over loop = new_loop(g, over->var->name, range);
    loop.reverse = (r->writes.strides[i] > 0) != over->reverse;
    ir_push(ir, &update.over, loop);
    ir_push(ir, &around, loop);
    update.left[r->writes.dimensions[i]] = expr_var(ir, loop.var);
  }
  Expr point[MAX_DIMENSIONS] = {0};
  for (int d = 0; d < r->f->dimensions; d++) {
    Ends box = facts_of(g, r->f)->box[d];
    if (stage_is_pure(&r->written, d))
      ir_push(ir, &around, {r->adjoint->coordinates[d], box.begin, box.end});
    else if (variable_along(r, d) < 0)
      update.left[d] = with_values(ir, simplified_index(g, r->written.left[d]), &at);
    if (stage_is_pure(&r->written, d) || variable_along(r, d) >= 0) point[d] = update.left[d];
  }
  for (int i = 0; i < r->adjoint->types.count; i++)
    ir_push(ir, &update.values, expr_call(ir, r->adjoint, i, update.left));
  for (int i = 0; i < r->f->types.count; i++) {
    vec_each (site, cycles[i]) {
      if (is_empty_site(g, site)) continue;
      Gather gather = invert_site(g, site, point, true);
      Expr *sum = &update.values.items[r->elements[site->read->element]];
      // A loop of one iteration has left the site.
      Expr step[MAX_DIMENSIONS];
      for (int d = 0; d < r->f->dimensions; d++)
        step[d] = stage_is_pure(&r->written, d) ? update.left[d]
                                                : with_values(ir, r->step.left[d], &site->removed);
      Expr later = adjoint_at(r, i, step);
      *sum = plus(ir, *sum, gathered_sum(g, r->adjoint->name, site, &gather, around, later));
    }
  }
  append_stage(ir, r->adjoint, update);
}

// Pulls an element back through what its steps read, and through its value before them.
static void pull_element(Recurrence *r, int element) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  Func *before = copied_func(r->f);
  Expr value = r->step.values.items[element], seed = adjoint_at(r, element, r->step.left), term;
  bool adds = split_sum(g, value, value_before(g, r->f, element, r->step.left), NULL, &term);
  if (!adds || term) pull_back(g, r->points, adds ? &term : &value, &seed, 1);
  Points points = stage_points_in(g, r->f->stages.items[0], facts_of(g, before)->box);
  if (!adds) {
    Expr is_written;
    Map step = step_at_point(r, &is_written);
    Points written = points_where(ir, (Points){0}, is_written);
    vec_each (condition, r->points.conditions)
      written = points_where(ir, written, with_values(ir, *condition, &step));
    points = points_where(ir, points, opposite(ir, all_hold(ir, written.conditions)));
  }
  Expr old = r->f->stages.items[0]->values.items[element];
  seed = adjoint_at(r, element, old->args);
  pull_back(g, points, &old, &seed, 1);
}

void pull_through_recurrence(Differentiator *g, Func *f, Func *const *adjoints) {
  Ir *ir = g->ir;
  Recurrence *r = ir_new(ir, Recurrence);
  *r = (Recurrence){g, f, .written = stage_with_values(ir, f->stages.items[1], &(Map){0})};
  widen_ranges(g, &r->written);
  r->writes = describe_writes(g, &r->written);
  r->step = stage_mapped(ir, &r->written, map_calls, &(CallMap){g, resolve, r});
  r->points = stage_points_in(g, &r->step, facts_of(g, f)->box);
  if (r->step.proceeds) r->points = points_where(ir, r->points, is_reached(g, &r->step));
  r->points = points_where(ir, points_where(ir, r->points, r->step.proceeds), r->step.where);
  define_adjoint(r, adjoints);
  g->recurring = f;
  add_backward_steps(r, find_cycles(r));
  for (int i = 0; i < f->types.count; i++)
    if (facts_of(g, f)->varied >> i & 1) pull_element(r, i);
  g->recurring = NULL;
}
