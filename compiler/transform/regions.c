// Finds the box of each forward function with lowering's own bounds inference. The gradient reads
// forward values only inside those, and so needs no more of an input than the forward call does.
#include "compiler/transform/adjoint.h"

#include "compiler/autoschedule/guesses.h"
#include "compiler/tools/report/typical.h"
#include "compiler/transform/arguments.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/bounds/regions.h"
#include "lowering/bounds/value_bounds.h"

#include <stdlib.h>
#include <string.h>

Facts *facts_of(Differentiator *g, const Func *f) {
  Facts *facts = map_get(&g->facts, f);
  if (!facts) ir_put(g->ir, &g->facts, f, facts = ir_new(g->ir, Facts));
  return facts;
}

Ends buffer_range(Differentiator *g, const Func *buffer, int dimension) {
  Expr min = expr_var(g->ir, buffer->shape[dimension].min);
  return (Ends){simplified_index(g, min),
                index_sum(g, min, 1, expr_var(g->ir, buffer->shape[dimension].extent))};
}

Points stage_points_in(Differentiator *g, const Stage *stage, const Ends *box) {
  Points points = {.is_dense = facts_of(g, stage->func)->is_dense};
  vec_each (over, stage->over) ir_push(g->ir, &points.loops, *over);
  for (int d = 0; d < stage->func->dimensions; d++)
    if (stage_is_pure(stage, d))
      ir_push(g->ir, &points.loops, {stage->func->coordinates[d], box[d].begin, box[d].end});
  return points;
}

typedef struct Reader {
  Differentiator *g;
  Program program;
  Map values; // Of lowering's variables, in the differentiator's.
} Reader;

static void bind_shape(Reader *r, const Shape *shape, const Shape *own) {
  Ir *ir = r->g->ir;
  Symbol *symbols[][2] = {
      {shape->min, own->min}, {shape->extent, own->extent}, {shape->stride, own->stride}};
  Expr fixed[] = {shape->fixed_min, shape->fixed_extent, shape->fixed_stride};
  int32_t multiples[] = {shape->min_multiple, shape->extent_multiple, shape->stride_multiple};
  for (int i = 0; i < COUNT_OF(symbols); i++) {
    if (fixed[i]) continue;
    Expr exact = map_get(&r->program.exact, symbols[i][0]);
    Expr value = as_exact(r->g, expr_var(ir, symbols[i][1]));
    if (multiples[i])
      ir_put(ir, &r->values, exact->args[0], make_by(ir, OP_DIV, value, multiples[i]));
    ir_put(ir, &r->values, exact, value);
  }
}

// `own` has the same arguments as the pipeline that is analysed, in the differentiator's symbols.
static void bind_symbols(Reader *r, const Pipeline *own) {
  Ir *ir = r->g->ir;
  for (int i = 0; i < own->arguments.count; i++) {
    const Argument *a = &r->program.pipeline->arguments.items[i], *same = &own->arguments.items[i];
    for (int d = 0; a->buffer && d < a->buffer->dimensions; d++)
      bind_shape(r, &a->buffer->shape[d], &same->buffer->shape[d]);
    if (a->buffer) continue;
    Expr scalar = expr_var(ir, a->scalar), value = expr_var(ir, same->scalar);
    ir_put(ir, &r->values, scalar, value);
    if (type_equal(scalar->type, TYPE_I32))
      ir_put(ir, &r->values, make_cast(ir, TYPE_INDEX, scalar), as_exact(r->g, value));
  }
}

static Expr own_value(Reader *r, Expr e) {
  return assuming_filled(r->g, substitute(r->g->ir, without_likely(r->g->ir, e), &r->values));
}

// False if it comes from an extern's query, or is too large to mean anything.
static bool is_expressible(Reader *r, Expr e) {
  ExprList nodes = expr_nodes(r->g->ir, e, 0);
  vec_each (node, nodes) {
    const Symbol *s = (*node)->op == OP_VAR ? (*node)->symbol : NULL;
    if (s && s->role == ROLE_VALUE) return false;
  }
  return !(e->has & (HAS_LOAD | HAS_CALL | HAS_COORDINATE)) &&
         !(expr_is_const(e) && llabs(e->integer) >= HUGE_INDEX);
}

static Ends own_range(Reader *r, Interval x) {
  Ir *ir = r->g->ir;
  if (!interval_is_bounded(x)) return (Ends){0};
  Expr lo = own_value(r, make_cast(ir, TYPE_INDEX, x.lo));
  Expr hi = own_value(r, make_cast(ir, TYPE_INDEX, x.hi));
  if (!is_expressible(r, lo) || !is_expressible(r, hi)) return (Ends){0};
  return (Ends){as_source(r->g, lo), as_source(r->g, make_by(ir, OP_ADD, hi, 1))};
}

// The part of `used` that the ranges do not say by being empty.
static Expr further_condition(Reader *r, Expr used, const Ends *box, int count) {
  Ir *ir = r->g->ir;
  if (used->op == OP_AND)
    return make2(ir, OP_AND, further_condition(r, used->args[0], box, count),
                 further_condition(r, used->args[1], box, count));
  if ((used->op != OP_LT && used->op != OP_LE) || !type_is_index(used->args[0]->type)) return used;
  Expr room =
      make_by(ir, OP_ADD, make2(ir, OP_SUB, used->args[1], used->args[0]), used->op == OP_LE);
  for (int d = 0; d < count; d++) {
    Expr extent = make2(ir, OP_SUB, as_exact(r->g, box[d].end), as_exact(r->g, box[d].begin));
    if (proves_at_most(extent, room, 0)) return expr_bool(ir, true);
  }
  return used;
}

static bool read_box(Reader *r, const Func *f, Box box, Ends *own) {
  Differentiator *g = r->g;
  for (int d = 0; d < box.count; d++)
    if (!(own[d] = own_range(r, box.dims[d])).begin) return false;
  Expr used = further_condition(r, own_value(r, box.used), own, box.count);
  if (box.count && is_expressible(r, used)) {
    Ends *last = &own[box.count - 1];
    last->end = either(g->ir, as_source(g, used), last->end, last->begin);
  }
  for (int d = 0; d < box.count; d++) {
    const char *name = ir_format(g->ir, "%s_%s", f->name, f->coordinates[d]->name);
    ir_put(g->ir, &g->hints, own[d].begin, ir_format(g->ir, "%s_begin", name));
    ir_put(g->ir, &g->hints, own[d].end, ir_format(g->ir, "%s_end", name));
  }
  return true;
}

static void read_hulls(Reader *r, const Unit *unit, int k, Ends *hulls) {
  const Definition *def = &unit->definitions[k];
  Scope scope = box_scope(&r->program, unit->root->computed[k], unit->coordinates);
  for (int i = def->over.count - 1; i >= 0; i--) {
    const Domain *over = &def->over.items[i];
    Interval x = {interval_of(&scope, over->begin).lo,
                  interval_of(&scope, make_by(r->g->ir, OP_SUB, over->end, 1)).hi};
    scope_bind(&scope, over->var, x);
    hulls[i] = own_range(r, x);
  }
}

static void read_facts(Reader *r, const Func *f) {
  Ir *ir = r->g->ir;
  const Unit *unit = unit_of(&r->program, f);
  Facts *facts = facts_of(r->g, f);
  facts->is_unbounded = unit->next_copy || map_get(&r->program.read_outside_box, f);
  if (f->kind == FUNC_COUNTER) facts->box[0] = own_range(r, step_bounds(&r->program, f->repeat));
  facts->is_forward_input = f->kind == FUNC_INPUT;
  for (int d = 0; unit->root && facts->is_forward_input && d < f->dimensions; d++)
    facts->box[d] = f->shape[d].is_checked ? buffer_range(r->g, f, d)
                                           : own_range(r, unit->root->storage.dims[d]);
  Expr used = unit->root && facts->is_forward_input ? own_value(r, unit->root->storage.used) : NULL;
  if (used && is_expressible(r, used)) facts->is_used = as_source(r->g, used);
  if (!unit->root || !f->stages.count) return;
  facts->stage_boxes = arena_alloc(&ir->arena, sizeof facts->box * (size_t)f->stages.count);
  facts->hulls = ir_array(ir, Ends, HULLS_PER_STAGE * f->stages.count);
  facts->has_box = true;
  for (int k = 0; k < f->stages.count; k++) {
    facts->has_box &= read_box(r, f, unit->root->computed[k], facts->stage_boxes[k]);
    read_hulls(r, unit, k, &facts->hulls[(size_t)HULLS_PER_STAGE * k]);
  }
  for (int d = 0; d < f->dimensions; d++)
    facts->box[d] = facts->stage_boxes[f->stages.count - 1][d];
}

static void analyse(Reader *r, Differentiator *g, const Pipeline *pipeline, const Pipeline *own) {
  Ir *ir = g->ir;
  *r = (Reader){g, {ir, pipeline, ir_new(ir, Target)}};
  make_indices_exact(&r->program);
  infer_regions(&r->program);
  bind_symbols(r, own);
  vec_each (let, r->program.region_lets->children)
    if ((*let)->kind == STMT_LET)
      ir_put(ir, &r->values, expr_var(ir, (*let)->symbol), own_value(r, (*let)->exprs.items[0]));
}

void find_boxes(Differentiator *g) {
  g->guesses = guess_sizes(g->ir, g->pipeline);
  Reader r;
  analyse(&r, g, g->pipeline, g->pipeline);
  vec_each (f, g->pipeline->funcs) read_facts(&r, *f);
}

// ---- The gradient's own needs

// The ends are too long for the prover. But they are piecewise linear, so a condition on them that
// can hold does so for many small shapes.
static bool can_hold(Ir *ir, Expr condition) {
  enum { SAMPLES = 2000, SMALLEST = 2, SCALES = 5 };
  Typical *t = typical_unbound(ir);
  ExprList nodes = expr_nodes(ir, condition, 0);
  for (uint64_t seed = 0; seed < SAMPLES; seed++) {
    int64_t spread = SMALLEST << seed % SCALES;
    vec_each (node, nodes) {
      if ((*node)->op != OP_VAR) continue;
      const Symbol *s = (*node)->symbol;
      int64_t draw = (int64_t)(hash_mix(hash_mix(seed, (uint64_t)s->id), 0) >> 40) % (2 * spread);
      int64_t value = s->role == ROLE_EXTENT || type_is_float(s->type) ? 1 + draw : draw - spread;
      typical_set(t, s, (double)max64(min64(value, s->range.hi), s->range.lo));
    }
    if (typical_value(t, condition) == 1) return true;
  }
  return false;
}

// That a point is one that the gradient may read, along the dimensions in which it might need
// others.
static Expr confinement(Reader *r, const Func *loaded, Func *input) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  const Region *region = unit_of(&r->program, loaded)->root;
  const Facts *facts = facts_of(g, input);
  Expr used = region ? as_source(g, own_value(r, region->storage.used)) : NULL;
  Expr all = NULL;
  if (used && facts->is_used && input->dimensions &&
      can_hold(ir, both(ir, used, opposite(ir, facts->is_used)))) {
    // Bounds inference heeds only a test of a coordinate.
    Ends range = buffer_range(g, input, 0);
    range.end = either(ir, facts->is_used, range.end, range.begin);
    all = inside(ir, expr_var(ir, input->coordinates[0]), range);
  }
  for (int d = 0; region && d < input->dimensions; d++) {
    Ends needed = own_range(r, region->storage.dims[d]);
    Ends allowed =
        facts->is_forward_input && facts->box[d].begin ? facts->box[d] : buffer_range(g, input, d);
    if (loaded->shape[d].is_checked) continue;
    Expr is_outside = !needed.begin
                          ? NULL
                          : expr_op2(ir, OP_OR, expr_op2(ir, OP_LT, needed.begin, allowed.begin),
                                     expr_op2(ir, OP_LT, allowed.end, needed.end));
    if (!is_outside || can_hold(ir, both(ir, used, is_outside)))
      all = both(ir, all, inside(ir, expr_var(ir, input->coordinates[d]), allowed));
  }
  return all;
}

void add_confined(Differentiator *g, SourceFile *file, const Pipeline *gradient) {
  Ir *ir = g->ir;
  SourceStyle style = {true, .hints = g->hints};
  SourceFile draft = {ir};
  source_add(&draft, gradient, &style);
  const char *text = source_text(&draft);
  FrontOptions options = {gradient_path(ir, g->pipeline->pos.source->path), text, strlen(text),
                          .target = ir_new(ir, Target), .schedule = SCHEDULE_IGNORED};
  const Pipeline *loaded = front_load(ir, &options).pipeline;
  if (!loaded) diag_escape(&ir->diag);
  Reader r;
  analyse(&r, g, loaded, gradient);
  Pipeline *confined = with_arguments(ir, gradient, FUNC_OUTPUT);
  for (int i = 0; i < gradient->arguments.count; i++) {
    Func *input = gradient->arguments.items[i].buffer;
    Expr is_allowed = input && input->kind == FUNC_INPUT
                          ? confinement(&r, loaded->arguments.items[i].buffer, input)
                          : NULL;
    if (!is_allowed) continue;
    Func *buffer = confined->arguments.items[i].buffer =
        arena_copy(&ir->arena, input, sizeof *input);
    Expr value = only_if(ir, is_allowed, own_call(ir, buffer, 0));
    input->kind = FUNC_PLAIN;
    input->name = ir_format(ir, "%s.needed", input->name);
    add_stage(ir, input, &value, 1);
  }
  source_add(file, confined, &style);
  for (int i = 0; i < gradient->arguments.count; i++)
    if (gradient->arguments.items[i].buffer)
      *gradient->arguments.items[i].buffer = *confined->arguments.items[i].buffer;
}
