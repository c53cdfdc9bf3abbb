// Prefetches the part of a buffer that a later iteration of a loop will need.
//
//   f.prefetch(src, x, y, 1)   gives   for y { for x { prefetch src[x, y + 1]; ... } }
//
// A prefetch may be out of bounds, so edges are ignored. Of a stencil, only the leading row and
// column are prefetched, as earlier iterations have covered the rest.
#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/nest/loop_level.h"

#include <string.h>

enum { MAX_UNROLLED_PREFETCHES = 8, MAX_PREFETCHED_POINTS = 1 << 20 };

// A function at the root is finished, so what it read no longer matters.
static bool is_still_to_come(void *data, const Unit *unit, bool *is_here) {
  (void)data;
  *is_here = false;
  return unit->func->kind == FUNC_INPUT || unit->func->placement.compute.kind != LEVEL_ROOT;
}

static Expr take_likely(Rewrite *rewrite, Expr e, const Expr *args) {
  (void)rewrite;
  if (e->op == OP_LIKELY) return args[0];
  for (int i = 0; i < e->count && (e->op == OP_MIN || e->op == OP_MAX || e->op == OP_CLAMP); i++)
    if (e->args[i]->op == OP_LIKELY) return args[i];
  return NULL;
}

static Expr later(Ir *ir, Expr e, Symbol *var, int64_t iterations) {
  return var ? substitute_var(ir, e, var, make_by(ir, OP_ADD, expr_var(ir, var), iterations)) : e;
}

// `x` without the part that the previous iteration of `var` covered.
static Interval new_part(Ir *ir, Interval x, Symbol *var) {
  int64_t step = 0, span = 0;
  if (constant_difference(later(ir, x.hi, var, 1), x.hi, &step) && step > 0 &&
      constant_difference(x.hi, x.lo, &span) && step <= span)
    x.lo = make_by(ir, OP_SUB, x.hi, step - 1);
  return x;
}

// Counts down from the high end, a cache line at a time along the first dimension.
static Stmt *prefetch_box(const LoopLevel *here, const Unit *unit, Box box, int d, Expr index) {
  Ir *ir = here->program->ir;
  const Layout *layout = &unit->argument;
  if (d < 0) {
    Stmt *s = stmt_new(ir, STMT_PREFETCH);
    s->buffer = layout->buffers[0];
    ir_push(ir, &s->exprs, index);
    return s;
  }
  int64_t step =
      d ? 1 : here->program->target->cpu.cache_line / type_bytes(unit->func->types.items[0]);
  Interval x = box.dims[d];
  Expr count = make_by(ir, OP_ADD, make_by(ir, OP_DIV, make2(ir, OP_SUB, x.hi, x.lo), step), 1);
  int64_t most = upper_bound(ir, count);
  bool is_short = most <= MAX_UNROLLED_PREFETCHES;
  Symbol *var = symbol_new(ir, "line", TYPE_INDEX, ROLE_LOOP);
  var->level = here->depth + box.count - d;
  Expr at = make2(ir, OP_SUB, x.hi, make_by(ir, OP_MUL, expr_var(ir, var), step));
  Expr offset = make2(ir, OP_MUL, make2(ir, OP_SUB, at, layout->min[d]), layout->strides[0][d]);
  return stmt_for(ir, var, make_index(ir, 0), is_short ? make_index(ir, max64(most, 1)) : count,
                  is_short ? LOOP_UNROLLED : LOOP_SERIAL,
                  prefetch_box(here, unit, box, d - 1, make2(ir, OP_ADD, index, offset)));
}

static bool is_named(const LoopLevel *here, const char *name) {
  return !strcmp(loop_name(&here->nest->loops.items[here->loop]), name);
}

// Whether the stage reads `buffer` in the source, before unused reads are simplified away.
static bool reads_within(Ir *ir, const Stage *stage, const Func *buffer, Map *seen) {
  vec_each (use, stage->uses) {
    const Func *f = use->call->func;
    if (f == buffer) return true;
    if (map_get(seen, f) || f->placement.compute.kind == LEVEL_ROOT) continue;
    ir_put(ir, seen, f, f);
    vec_each (inner, f->stages)
      if (reads_within(ir, *inner, buffer, seen)) return true;
  }
  return false;
}

static Expr fits_a_cache(Ir *ir, Box box) {
  Expr points = make_index(ir, 1), too_many = make_index(ir, MAX_PREFETCHED_POINTS + 1);
  for (const Interval *x = box.dims; x < box.dims + box.count; x++) {
    Expr extent = make3(ir, OP_CLAMP, interval_extent(ir, *x), make_index(ir, 1), too_many);
    points = make2(ir, OP_MIN, make2(ir, OP_MUL, points, extent), too_many);
  }
  return make2(ir, OP_LT, points, too_many);
}

static Stmt *prefetch(const LoopLevel *here, const Prefetch *p) {
  Ir *ir = here->program->ir;
  const Unit *unit = unit_of(here->program, p->buffer);
  Box box = here->points;
  bool may_be_vast = false; // Through an index that nothing bounds.
  if (unit != here->owner->unit) {
    Inference inference = {here->program, is_still_to_come};
    infer_from_stage(&inference, here->owner, here->points);
    const Region *region = unit ? map_get(&inference.regions, unit) : NULL;
    if (!region && reads_within(ir, here->owner->stage, p->buffer, &(Map){0}))
      return stmt_new(ir, STMT_BLOCK);
    if (!region)
      ir_error(ir, p->pos,
               "'%s' does not read '%s', unless through a function at the root, so there is "
               "nothing to prefetch",
               stage_name(ir, here->owner->stage), p->buffer->name);
    box = region->storage;
    vec_each (read, here->program->units)
      may_be_vast |= (*read)->unbounded && map_get(&inference.regions, *read);
  }
  const LoopLevel *from = here;
  while (!is_named(from, p->from)) from = from->outer;
  box = box_copy(ir, box);
  box.count = p->buffer->dimensions;
  Rewrite likely = {ir, take_likely, .has = HAS_LIKELY};
  for (Interval *x = box.dims; x < box.dims + box.count; x++) {
    *x = (Interval){rewrite_expr(&likely, x->lo), rewrite_expr(&likely, x->hi)};
    *x = new_part(ir, new_part(ir, *x, from->var), here->var);
    *x = (Interval){later(ir, x->lo, from->var, p->distance),
                    later(ir, x->hi, from->var, p->distance)};
  }
  if (may_be_vast) box.used = make2(ir, OP_AND, box.used, fits_a_cache(ir, box));
  return stmt_if(ir, box.used, prefetch_box(here, unit, box, box.count - 1, unit->argument.offset),
                 NULL);
}

Stmt *loop_level_prefetches(const LoopLevel *here) {
  Stmt *all = stmt_new(here->program->ir, STMT_BLOCK);
  vec_each (p, here->nest->prefetches)
    if (is_named(here, p->at)) stmt_append(here->program->ir, all, prefetch(here, p));
  return all;
}
