// An update that overwrites values which its derivative needs gets a new dimension for its steps:
//
//   f(x) = g(f(x), r) over r in 0..n
//
// becomes
//
//   history(x, s) = g(history(x, s - 1), s) over s in 0..n;   f(x) = history(x, n - 1)
//
// which writes each point once. If data decides the points, a read searches for the step that last
// wrote its point.
#include "compiler/transform/adjoint.h"

typedef struct History {
  Differentiator *g;
  Func *f, *func;
  Stage update; // The original, with uniform ranges.
  Writes writes;
  int first_free;
  Expr step, last; // Along the new dimension.
} History;

static Expr length_of(Differentiator *g, const Over *over) {
  return index_op(g, OP_MAX, index_sum(g, over->end, -1, over->begin), integer(g->ir, 0));
}

// The values of the variables in iteration `number` of their loops.
static Map numbered_step(Differentiator *g, Loops loops, Expr number) {
  Ir *ir = g->ir;
  Map values = {0};
  vec_each (over, loops) {
    Expr length = index_sum(g, over->end, -1, over->begin),
         last = index_sum(g, over->end, -1, integer(ir, 1));
    Expr nth = over == &vec_last(loops) ? number : expr_op2(ir, OP_MOD, number, length);
    bind_variable(ir, &values, over->var,
                  over->reverse ? index_sum(g, last, -1, nth) : index_sum(g, over->begin, 1, nth));
    number = expr_op2(ir, OP_DIV, number, length);
  }
  return values;
}

static Expr step_count(Differentiator *g, Loops loops) {
  Expr count = integer(g->ir, 1);
  vec_each (over, loops) count = index_op(g, OP_MUL, count, length_of(g, over));
  return count;
}

static Func *new_history(History *h, SymbolList coordinates, const Ends *box, const char *suffix) {
  Differentiator *g = h->g;
  Func *func = func_over(g->ir, g->pipeline, ir_format(g->ir, "%s%s", h->f->name, suffix),
                         coordinates, h->update.pos);
  Facts *facts = facts_of(g, func);
  *facts = (Facts){
      .has_box = true, .varied = facts_of(g, h->f)->varied, .hulls = facts_of(g, h->f)->hulls};
  for (int d = 0; d < coordinates.count; d++) facts->box[d] = box[d];
  return func;
}

// Gives `func` its first values, in a version of their own, and then the update.
static void define(History *h, SymbolList coordinates, const Ends *box, ExprList first) {
  Func *before = new_history(h, coordinates, box, ".start");
  add_stage(h->g->ir, before, first.items, first.count);
  h->func = new_history(h, coordinates, box, ".history");
  define_as_copy(h->g->ir, h->func, before);
}

static void finish(History *h, Stage update, ExprList results) {
  Ir *ir = h->g->ir;
  update.where = update.proceeds = NULL;
  append_stage(ir, h->func, update);
  redefine(ir, h->f, results.items, results.count);
  facts_of(h->g, h->f)->flow = NULL;
}

static Symbol *step_coordinate(Ir *ir, const Func *f, const char *name) {
  Symbol *s = symbol_new(ir, name, TYPE_I32, ROLE_COORDINATE);
  s->func = f;
  return s;
}

static void expect_room(const History *h, int dimensions, int elements) {
  if (dimensions > MAX_DIMENSIONS || elements > MAX_ELEMENTS)
    ir_limit(h->g->ir, h->update.pos,
             "the gradient keeps each step of this update, which takes more than the limit of %d "
             "dimensions or %d elements",
             MAX_DIMENSIONS, MAX_ELEMENTS);
}

// ---- Writes that are regular

static Expr at_step(const History *h, int element, const Expr *point, Expr step) {
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < h->f->dimensions; d++) indices[d] = point[d];
  indices[h->f->dimensions] = step;
  return expr_call(h->g->ir, h->func, element, indices);
}

// Before its first step, and where no step writes it, the history has the value before the update.
static Expr read_regular(void *data, Expr call) {
  const History *h = data;
  Differentiator *g = h->g;
  if (call->func != h->f) return call;
  Expr before = index_sum(g, h->step, -1, integer(g->ir, 1));
  Expr within = by_order(g, &h->update, &h->writes, call->args, 0, h->first_free,
                         (Expr[]){h->step, before, before});
  Expr step = by_order(g, &h->update, &h->writes, call->args, h->first_free + h->writes.free_count,
                       h->update.over.count, (Expr[]){h->last, within, integer(g->ir, -1)});
  return at_step(h, call->element, call->args, step);
}

static void record_regular(History *h) {
  Differentiator *g = h->g;
  Ir *ir = g->ir;
  Func *f = h->f;
  bool has_flag = h->update.proceeds;
  expect_room(h, f->dimensions + 1, f->types.count + has_flag);
  Loops free = {h->update.over.items + h->first_free, h->writes.free_count};
  Over steps = new_loop(g, "step", (Ends){integer(ir, 0), step_count(g, free)});
  h->step = expr_var(ir, steps.var);
  h->last = index_sum(g, steps.end, -1, integer(ir, 1));

  SymbolList coordinates = {0};
  Ends box[MAX_DIMENSIONS];
  const Func *before = f->kind == FUNC_REDUCTION ? f : copied_func(f);
  for (int d = 0; d < f->dimensions; d++) {
    ir_push(ir, &coordinates, f->coordinates[d]);
    box[d] = facts_of(g, before)->box[d];
  }
  ir_push(ir, &coordinates, step_coordinate(ir, f, "step"));
  box[f->dimensions] = (Ends){integer(ir, -1), steps.end};
  ExprList first = {0}, results = {0};
  vec_each (value, f->stages.items[0]->values) ir_push(ir, &first, *value);
  if (has_flag) ir_push(ir, &first, expr_bool(ir, true));
  define(h, coordinates, box, first);

  Map numbered = numbered_step(g, free, h->step);
  Stage update = stage_mapped(ir, &h->update, map_calls, &(CallMap){g, read_regular, h});
  update = stage_with_values(ir, &update, &numbered);
  Expr previous = index_sum(g, h->step, -1, integer(ir, 1));
  Expr going = has_flag
                   ? only_if(ir, at_step(h, f->types.count, update.left, previous), update.proceeds)
                   : NULL;
  for (int i = 0; i < f->types.count; i++) {
    Expr kept = at_step(h, i, update.left, previous), *value = &update.values.items[i];
    *value = either(ir, going, either(ir, update.where, *value, kept), kept);
    ir_push(ir, &results, at_step(h, i, own_call(ir, f, 0)->args, h->last));
  }
  if (has_flag) ir_push(ir, &update.values, going);
  update.left[f->dimensions] = h->step;
  Loops loops = {0};
  for (int i = 0; i < update.over.count; i++)
    if (i == h->first_free || h->writes.dimensions[i] >= 0)
      ir_push(ir, &loops, i == h->first_free ? steps : update.over.items[i]);
  update.over = loops;
  finish(h, update, results);
}

// ---- Any other writes
//
// The history has the update's pure coordinates and its `over` variables as dimensions. Its
// elements are the function's, then whether the step wrote, whether it ended the loops, and where
// it wrote.

static Expr step_element(const History *h, int element, const Map *step) {
  Expr call = own_call(h->g->ir, h->func, element);
  Map at = {0};
  int pure = h->func->dimensions - h->update.over.count;
  for (int i = 0; i < h->update.over.count; i++)
    bind_variable(h->g->ir, &at, h->func->coordinates[pure + i],
                  with_values(h->g->ir, expr_var(h->g->ir, h->update.over.items[i].var), step));
  return with_values(h->g->ir, call, &at);
}

// The number of the last step before `end` whose flag is set and that wrote the point, if that is
// not null; or a negative number.
static Expr last_step(const History *h, int flag, const Expr *point, Expr end, bool is_inside) {
  Differentiator *g = h->g;
  Ir *ir = g->ir;
  Over loop =
      new_loop(g, "earlier", (Ends){integer(ir, 0), index_sum(g, h->last, 1, integer(ir, 1))});
  Expr number = expr_var(ir, loop.var);
  Map step = numbered_step(g, h->update.over, number);
  Expr matches = both(ir, expr_op2(ir, OP_LT, number, end), step_element(h, flag, &step));
  for (int d = 0, element = h->f->types.count + 2; point && d < h->f->dimensions; d++)
    if (!stage_is_pure(&h->update, d))
      matches = both(
          ir, matches,
          expr_op2(ir, OP_EQ, step_element(h, element++, &step), cast_to(ir, TYPE_I32, point[d])));
  Reduction r = {OP_MAX, .term = either(ir, matches, number, integer(ir, -1)),
                 .loops.pos = h->update.pos};
  ir_push(ir, &r.loops.over, loop);
  Expr found = call_reduction(ir, g->pipeline, ir_format(ir, "%s.writer", h->f->name), &r);
  found->func->reads_owner = is_inside;
  return found;
}

static Expr value_at(const History *h, int element, const Expr *point, Expr end, bool is_inside) {
  Differentiator *g = h->g;
  Ir *ir = g->ir;
  Expr writer = last_step(h, h->f->types.count, point, end, is_inside), zero = integer(ir, 0);
  Map step = numbered_step(
      g, h->update.over, expr_op3(ir, OP_CLAMP, writer, zero, index_op(g, OP_MAX, h->last, zero)));
  // Bounds that came from the function's own values are lost, but the box still has them.
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < h->f->dimensions; d++) {
    Ends box = facts_of(g, copied_func(h->f))->box[d];
    indices[d] = point[d]->has & HAS_CALL
                     ? expr_op3(ir, OP_CLAMP, cast_to(ir, TYPE_I32, point[d]), box.begin,
                                index_sum(g, box.end, -1, integer(ir, 1)))
                     : point[d];
  }
  return either(ir, expr_op2(ir, OP_LE, zero, writer), step_element(h, element, &step),
                value_before(g, h->f, element, indices));
}

static Expr read_irregular(void *data, Expr call) {
  const History *h = data;
  return call->func == h->f ? value_at(h, call->element, call->args, h->step, true) : call;
}

static void record_irregular(History *h) {
  Differentiator *g = h->g;
  Ir *ir = g->ir;
  Func *f = h->f;
  SymbolList coordinates = {0};
  Ends box[2 * MAX_DIMENSIONS];
  Expr left[2 * MAX_DIMENSIONS] = {0}, no = expr_bool(ir, false);
  ExprList first = {0}, results = {0};
  vec_each (type, f->types) ir_push(ir, &first, expr_int(ir, *type, 0));
  ir_push(ir, &first, no);
  ir_push(ir, &first, no);
  for (int d = 0; d < f->dimensions; d++) {
    if (!stage_is_pure(&h->update, d)) {
      ir_push(ir, &first, integer(ir, 0));
      continue;
    }
    box[coordinates.count] = facts_of(g, f)->box[d];
    left[coordinates.count] = h->update.left[d];
    ir_push(ir, &coordinates, f->coordinates[d]);
  }
  h->step = integer(ir, 0);
  Expr stride = integer(ir, 1);
  vec_each (over, h->update.over) {
    Expr r = left[coordinates.count] = expr_var(ir, over->var);
    box[coordinates.count] = ends_of(over);
    ir_push(ir, &coordinates, step_coordinate(ir, f, over->var->name));
    Expr nth = over->reverse ? index_sum(g, index_sum(g, over->end, -1, integer(ir, 1)), -1, r)
                             : index_sum(g, r, -1, over->begin);
    h->step = index_sum(g, h->step, 1, index_op(g, OP_MUL, nth, stride));
    stride = index_op(g, OP_MUL, stride, length_of(g, over));
  }
  h->last = index_sum(g, stride, -1, integer(ir, 1));
  expect_room(h, coordinates.count, first.count);
  define(h, coordinates, box, first);

  Stage update = stage_mapped(ir, &h->update, map_calls, &(CallMap){g, read_irregular, h});
  Expr is_alive = update.proceeds
                      ? expr_op2(ir, OP_LT, last_step(h, f->types.count + 1, NULL, h->step, true),
                                 integer(ir, 0))
                      : NULL;
  Expr conditions[] = {is_alive, update.proceeds, update.where};
  ir_push(ir, &update.values, expr_bool(ir, true));
  ir_push(ir, &update.values, no);
  for (int d = 0; d < f->dimensions; d++)
    if (!stage_is_pure(&h->update, d))
      ir_push(ir, &update.values, cast_to(ir, TYPE_I32, update.left[d]));
  vec_each (value, update.values)
    for (int i = COUNT_OF(conditions) - 1; i >= 0; i--) *value = only_if(ir, conditions[i], *value);
  if (is_alive)
    update.values.items[f->types.count + 1] = only_if(ir, is_alive, opposite(ir, update.proceeds));
  for (int d = 0; d < coordinates.count; d++) update.left[d] = left[d];
  for (int i = 0; i < f->types.count; i++)
    ir_push(ir, &results, value_at(h, i, own_call(ir, f, 0)->args, stride, false));
  finish(h, update, results);
  ir_warn(
      ir, h->update.pos,
      "the gradient searches for the step of this update that wrote each point, which takes the "
      "square of the number of steps; a sum, a minimum or a maximum would not");
}

Func *record_history(Differentiator *g, Func *f) {
  History h = {g, f, .update = stage_with_values(g->ir, f->stages.items[1], &(Map){0})};
  widen_ranges(g, &h.update);
  h.writes = describe_writes(g, &h.update);
  while (h.first_free < h.update.over.count && h.writes.dimensions[h.first_free] >= 0)
    h.first_free++;
  bool is_regular = h.writes.is_regular;
  for (int i = h.first_free; is_regular && i < h.first_free + h.writes.free_count; i++)
    is_regular = h.writes.dimensions[i] < 0;
  // Only one line of steps can hand on the flag of a `while`.
  if (is_regular && (!h.update.proceeds || h.writes.free_count == h.update.over.count))
    record_regular(&h);
  else
    record_irregular(&h);
  return h.func;
}
