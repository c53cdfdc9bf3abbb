// Asks for the part of a buffer that a later turn of a loop will need.
//
//   f.prefetch(src, x, y, 1)   gives   for y { for x { prefetch src[x, y + 1]; ... } }
//
// A prefetch may be out of bounds, so edges are ignored, and of a stencil only the leading row and
// column are asked for: earlier turns have seen to the rest.
#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/nest/loop_level.h"

#include <string.h>

enum { MAX_UNROLLED_PREFETCHES = 8 };

// A function at the root is finished, so what it read no longer matters.
static bool is_still_to_come(void *data, const Unit *unit, bool *is_here) {
  (void)data;
  *is_here = false;
  return unit->func->kind == FUNC_INPUT || unit->func->placement.compute.kind != LEVEL_ROOT;
}

static Expr take_usual(Rewrite *rewrite, Expr e, const Expr *args) {
  (void)rewrite;
  if (e->op == OP_LIKELY) return args[0];
  for (int i = 0; i < e->count && (e->op == OP_MIN || e->op == OP_MAX || e->op == OP_CLAMP); i++)
    if (e->args[i]->op == OP_LIKELY) return args[i];
  return NULL;
}

static Expr later(Ir *ir, Expr e, Symbol *var, int64_t turns) {
  return var ? substitute_var(ir, e, var, make_by(ir, OP_ADD, expr_var(ir, var), turns)) : e;
}

// Without what the turn before had too.
static Interval new_part(Ir *ir, Interval x, Symbol *var) {
  int64_t step = 0, span = 0;
  if (constant_difference(later(ir, x.hi, var, 1), x.hi, &step) && step > 0 &&
      constant_difference(x.hi, x.lo, &span) && step <= span)
    x.lo = make_by(ir, OP_SUB, x.hi, step - 1);
  return x;
}

// Counts down from the high end, a cache line at a time along the first dimension.
static Stmt *prefetch_box(const Site *site, const Unit *unit, Box box, int d, Expr index) {
  Ir *ir = site->program->ir;
  const Layout *layout = &unit->argument;
  if (d < 0) {
    Stmt *s = stmt_new(ir, STMT_PREFETCH);
    s->buffer = layout->buffers[0];
    ir_push(ir, &s->exprs, index);
    return s;
  }
  int64_t step =
      d ? 1 : site->program->target->cpu.cache_line / type_bytes(unit->func->types.items[0]);
  Interval x = box.dims[d];
  Expr count = make_by(ir, OP_ADD, make_by(ir, OP_DIV, make2(ir, OP_SUB, x.hi, x.lo), step), 1);
  int64_t most = upper_bound(ir, count);
  bool is_short = most <= MAX_UNROLLED_PREFETCHES;
  Symbol *var = symbol_new(ir, "line", TYPE_INDEX, ROLE_LOOP);
  var->level = site->level + box.count - d;
  Expr at = make2(ir, OP_SUB, x.hi, make_by(ir, OP_MUL, expr_var(ir, var), step));
  Expr offset = make2(ir, OP_MUL, make2(ir, OP_SUB, at, layout->min[d]), layout->strides[0][d]);
  return stmt_for(ir, var, make_index(ir, 0), is_short ? make_index(ir, max64(most, 1)) : count,
                  is_short ? LOOP_UNROLLED : LOOP_SERIAL,
                  prefetch_box(site, unit, box, d - 1, make2(ir, OP_ADD, index, offset)));
}

static bool is_named(const Site *site, const char *name) {
  return !strcmp(loop_name(&site->nest->loops.items[site->loop]), name);
}

// As the source has it, before reads that do not matter are simplified away.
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

static Stmt *prefetch(const Site *site, const Prefetch *p) {
  Ir *ir = site->program->ir;
  const Unit *unit = unit_of(site->program, p->buffer);
  Box box = site->points;
  if (unit != site->owner->unit) {
    Inference inference = {site->program, is_still_to_come};
    infer_from_stage(&inference, site->owner, site->points);
    const Region *region = unit ? map_get(&inference.regions, unit) : NULL;
    if (!region && reads_within(ir, site->owner->stage, p->buffer, &(Map){0}))
      return stmt_new(ir, STMT_BLOCK);
    if (!region)
      ir_error(ir, p->pos,
               "'%s' does not read '%s', unless through a function at the root, so there is "
               "nothing to prefetch",
               stage_name(ir, site->owner->stage), p->buffer->name);
    box = region->storage;
  }
  const Site *from = site;
  while (!is_named(from, p->from)) from = from->outer;
  box = box_copy(ir, box);
  box.count = p->buffer->dimensions;
  Rewrite usual = {ir, take_usual, .has = HAS_LIKELY};
  for (Interval *x = box.dims; x < box.dims + box.count; x++) {
    *x = (Interval){rewrite_expr(&usual, x->lo), rewrite_expr(&usual, x->hi)};
    *x = new_part(ir, new_part(ir, *x, from->var), site->var);
    *x = (Interval){later(ir, x->lo, from->var, p->distance),
                    later(ir, x->hi, from->var, p->distance)};
  }
  return stmt_if(ir, box.used, prefetch_box(site, unit, box, box.count - 1, unit->argument.offset),
                 NULL);
}

Stmt *site_prefetches(const Site *site) {
  Stmt *all = stmt_new(site->program->ir, STMT_BLOCK);
  vec_each (p, site->nest->prefetches)
    if (is_named(site, p->at)) stmt_append(site->program->ir, all, prefetch(site, p));
  return all;
}
