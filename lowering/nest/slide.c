// Sliding windows: a function that is stored outside the loop that computes it keeps its values
// from one iteration to the next, and computes only the new ones.
//
//   for y { g over [y - 1, y + 1] }
//
// becomes
//
//   for y { g over [max(y - 1, next), y + 1];  next = y + 2 }
//
// `next` is kept at run time rather than derived from the previous iteration, so that iterations
// which a guard skips, or a tail repeats, need no care. Storage folds to the size of the window.
#include "ir/analysis/monotone.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/nest/loop_level.h"

enum { MAX_FOLD = 1 << 16 };

static bool box_uses(Ir *ir, const Region *region, int stages, int d, const Symbol *var) {
  for (int k = 0; k <= stages; k++) {
    Interval x = (k < stages ? region->loops[k] : region->storage).dims[d];
    if (expr_uses(ir, x.lo, var) || expr_uses(ir, x.hi, var)) return true;
  }
  return false;
}

// Whether every stage covers just the same points of dimension `d`.
static bool stages_agree(const Func *f, const Region *region, int d) {
  for (int k = 1; k < f->stages.count; k++) {
    Interval first = region->loops[0].dims[d], x = region->loops[k].dims[d];
    if (!stage_is_pure(f->stages.items[k], d) || x.lo != first.lo || x.hi != first.hi) return false;
  }
  return true;
}

// Whether dimension `d` can slide along `loop`: it alone moves with that loop, no loop inside moves
// it, and no update reaches across it.
static bool can_slide(const LoopLevel *here, const LoopLevel *loop, const Unit *unit,
                      const Region *whole, int d) {
  Ir *ir = here->program->ir;
  const Func *f = unit->func;
  vec_each (stage, f->stages)
    if (!stage_is_pure(*stage, d)) return false;
  for (int other = 0; other < f->dimensions; other++) {
    if (other == d) continue;
    if (box_uses(ir, whole, f->stages.count, other, loop->var)) return false;
    // Folding another dimension would overwrite what this one keeps.
    if (f->placement.dimensions[other].fold) return false;
  }
  for (const LoopLevel *inner = here; inner != loop; inner = inner->outer) {
    if (!inner->var) continue;
    if (box_uses(ir, whole, f->stages.count, d, inner->var)) return false;
    // An early stage must not overwrite what another iteration of the inner loop has finished.
    for (int other = 0; other < f->dimensions; other++)
      if (box_uses(ir, whole, f->stages.count, other, inner->var) && !stages_agree(f, whole, other))
        return false;
    // The inner loop must cover the same points each time, or the window would have holes.
    for (int i = 0; i < here->points.count; i++)
      if (here->points.dims[i].lo && expr_uses(ir, here->points.dims[i].lo, loop->var) &&
          expr_uses(ir, here->points.dims[i].lo, inner->var))
        return false;
  }
  return loop == here || !expr_uses(ir, whole->storage.used, loop->var);
}

static bool iterations_overlap(Ir *ir, Interval x, Symbol *var, bool rises) {
  Expr later = make_by(ir, OP_ADD, expr_var(ir, var), 1);
  return rises ? !proves_at_most(x.hi, substitute_var(ir, x.lo, var, later), -1)
               : !proves_at_most(substitute_var(ir, x.hi, var, later), x.lo, -1);
}

static void trim_box(Ir *ir, Box *box, int d, Expr next, bool rises) {
  *box = box_copy(ir, *box);
  Interval *x = &box->dims[d];
  *x = interval_intersect(ir, *x, rises ? (Interval){next, NULL} : (Interval){NULL, next});
  box->used = make2(ir, OP_AND, box->used, make2(ir, OP_LE, x->lo, x->hi));
}

static void slide_along(LoopLevel *loop, const Unit *unit, Window *window, Interval x, int d,
                        bool rises) {
  Ir *ir = loop->program->ir;
  const char *name =
      ir_format(ir, "%s.%s.next", unit->func->name, unit->func->coordinates[d]->name);
  Symbol *state = symbol_buffer(ir, name, TYPE_INDEX, MEMORY_REGISTER);
  Symbol *next = symbol_new(ir, name, TYPE_INDEX, ROLE_VALUE);
  next->level = state->level = loop->depth;
  next->range = (Range){(int64_t)INT32_MIN - 1, (int64_t)INT32_MAX + 1};
  Expr zero = make_index(ir, 0);
  ir_push(ir, &loop->window_starts,
          stmt_store(ir, state, zero, make_index(ir, rises ? INT32_MIN : INT32_MAX)));
  stmt_append(ir, loop->lets,
              stmt_let(ir, next, expr_load(ir, TYPE_INDEX, state, zero, expr_bool(ir, true))));
  Expr beyond = rises ? make_by(ir, OP_ADD, x.hi, 1) : make_by(ir, OP_SUB, x.lo, 1);
  Expr furthest = make2(ir, rises ? OP_MAX : OP_MIN, expr_var(ir, next), beyond);
  if (!window->advance) window->advance = stmt_new(ir, STMT_BLOCK);
  stmt_append(
      ir, window->advance,
      stmt_if(ir, window->region.storage.used, stmt_store(ir, state, zero, furthest), NULL));
  for (int k = 0; k < unit->func->stages.count; k++) {
    trim_box(ir, &window->region.loops[k], d, expr_var(ir, next), rises);
    trim_box(ir, &window->region.computed[k], d, expr_var(ir, next), rises);
  }
}

static void apply_folds(Ir *ir, const Unit *unit, Window *window, int slid) {
  const Func *f = unit->func;
  for (int d = 0; d < f->dimensions; d++) {
    const DimensionPlan *plan = &f->placement.dimensions[d];
    if (!plan->fold && d != slid) continue;
    Expr extent = interval_extent(ir, window->region.storage.dims[d]);
    int64_t most = upper_bound(ir, extent);
    if (plan->fold && plan->fold < most && most <= MAX_FOLD)
      ir_error(ir, plan->pos,
               "fold_storage keeps %d of '%s' along '%s', but %lld are needed at once", plan->fold,
               f->name, f->coordinates[d]->name, (long long)most);
    int fold = 1;
    while (fold < most && fold < MAX_FOLD) fold *= 2;
    window->fold[d] = plan->fold ? plan->fold : most <= MAX_FOLD ? fold : 0;
  }
}

Window slide(LoopLevel *here, const Unit *unit, const Region *whole) {
  Ir *ir = here->program->ir;
  const Func *f = unit->func;
  size_t bytes = sizeof(Box) * (size_t)f->stages.count;
  Window window = {{arena_copy(&ir->arena, whole->loops, bytes),
                    arena_copy(&ir->arena, whole->computed, bytes), whole->storage}};
  const LoopLevel *store = enclosing_level(here, &f->placement.store);
  int outermost = -1;
  for (LoopLevel *loop = here; loop != store && loop->nest == here->nest && f->placement.ring < 2;
       loop = loop->outer) {
    for (int d = f->dimensions - 1; d >= 0 && loop->var; d--) {
      if (!can_slide(here, loop, unit, whole, d)) continue;
      Interval x = whole->loops[f->stages.count - 1].dims[d];
      // All stages share one `next`, so they must cover the same interval.
      Interval first = whole->loops[0].dims[d];
      Trend trend = trend_of(ir, x.lo, loop->var) | trend_of(ir, x.hi, loop->var);
      if (first.lo != x.lo || first.hi != x.hi || trend == TREND_UNKNOWN) continue;
      if (!iterations_overlap(ir, x, loop->var, trend != TREND_FALLS)) continue;
      slide_along(loop, unit, &window, x, d, trend != TREND_FALLS);
      outermost = d;
      break;
    }
  }
  apply_folds(ir, unit, &window, outermost);
  return window;
}
