// The arithmetic of splits and fuses. Extents go forwards, from a stage's region to its loops.
// Values go backwards, from the loops' variables to coordinates.
//
//   split(x, xo, xi, 8), n points   gives   (n + 7) / 8 by 8 iterations,  x = low + xo * 8 + xi
//
// Every variable counts from 0, and a coordinate is its region's low end plus such a count. No
// point outside the region is ever computed: a last tile is guarded, or shifted inwards.
#include "lowering/nest/axes.h"

#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/bounds/exact.h"

Axis *axis_of(const NestBuilder *b, const Symbol *var) { return map_get(&b->axes, var); }

static Axis *add_axis(NestBuilder *b, Symbol *var, Expr extent, uint64_t roots) {
  Ir *ir = b->program->ir;
  Axis *axis = ir_new(ir, Axis);
  *axis = (Axis){.extent = extent,
                 .roots = roots,
                 .span = {make_index(ir, 0), make_by(ir, OP_SUB, extent, 1)},
                 .is_whole = true};
  ir_put(ir, &b->axes, var, axis);
  return axis;
}

Symbol *root_variable(const NestBuilder *b, int position) {
  const Stage *stage = b->def->stage;
  int dimensions = stage->func->dimensions;
  if (position >= dimensions) return stage->over.items[position - dimensions].var;
  return stage_is_pure(stage, position) ? stage->func->coordinates[position] : NULL;
}

static bool is_flat_var(const Nest *nest, const Symbol *var) {
  vec_each (loop, nest->loops)
    if (loop->var == var) return loop_is_flat(loop->kind);
  return false;
}

const Nest *with_vectors_first(Ir *ir, const Nest *nest) {
  Nest *copy = arena_copy(&ir->arena, nest, sizeof *nest);
  Split *splits = copy->splits.items =
      arena_copy(&ir->arena, nest->splits.items, sizeof(Split) * (size_t)nest->splits.count);
  for (int late = nest->splits.count - 1; late > 0; late--) {
    for (int early = late - 1; early >= 0; early--) {
      Split tile = splits[early], part = splits[late];
      if (tile.fuse || part.fuse || tile.inner != part.whole || !is_flat_var(nest, part.inner) ||
          !expr_is_const(tile.factor) || !expr_is_const(part.factor) ||
          tile.factor->integer % part.factor->integer)
        continue;
      Expr factor = expr_int(ir, TYPE_I32, tile.factor->integer / part.factor->integer);
      Split first = {.whole = tile.whole,
                     .outer = tile.inner,
                     .inner = part.inner,
                     .factor = part.factor,
                     .tail = tile.tail};
      Split second = {.whole = tile.inner,
                      .outer = tile.outer,
                      .inner = part.outer,
                      .factor = factor,
                      .tail = TAIL_GUARD};
      // Both go where the first stood, ahead of whatever splits their results.
      for (int i = late; i > early + 1; i--) splits[i] = splits[i - 1];
      splits[early] = first;
      splits[early + 1] = second;
      late++;
      break;
    }
  }
  return copy;
}

// A run-time factor may be far larger than the extent that it splits, so it is capped to avoid
// empty iterations. Not on a GPU if that extent has a constant bound, which would then become the
// number of threads in a block.
static Expr tile_size(const NestBuilder *b, const Split *split, Expr whole) {
  Ir *ir = b->program->ir;
  Expr factor = exact_index(b->program, split->factor);
  if (b->program->facts.count) factor = substitute(ir, factor, &b->program->facts);
  if (factor->range.hi <= MAX_UNROLL || expr_is_const(factor) ||
      (b->on_gpu && upper_bound(ir, whole) < UNBOUNDED))
    return factor;
  return make2(ir, OP_MIN, factor, make_by(ir, OP_MAX, whole, 1));
}

void measure_axes(NestBuilder *b) {
  Ir *ir = b->program->ir;
  for (int i = 0; i < b->loops.count; i++)
    if (root_variable(b, i))
      add_axis(b, root_variable(b, i), interval_extent(ir, b->loops.dims[i]),
               (uint64_t)1 << min64(i, 63));
  vec_each (split, b->nest->splits) {
    if (split->fuse) {
      const Axis *inner = axis_of(b, split->inner), *outer = axis_of(b, split->outer);
      add_axis(b, split->whole, make2(ir, OP_MUL, inner->extent, outer->extent),
               inner->roots | outer->roots);
      continue;
    }
    const Axis *whole = axis_of(b, split->whole);
    Expr factor = tile_size(b, split, whole->extent), last = make_by(ir, OP_SUB, whole->extent, 1);
    Expr tiles = proves_at_most(whole->extent, factor, 0)
                     ? make_index(ir, 1)
                     : make_by(ir, OP_ADD, make2(ir, OP_DIV, last, factor), 1);
    if (proves_at_most(whole->extent, factor, -1))
      ir_put(ir, &b->program->clipped, b->def->stage, b);
    add_axis(b, split->outer, tiles, whole->roots);
    add_axis(b, split->inner, factor, whole->roots);
  }
}

// Shifting a last tile inwards computes some points twice, so an update cannot do it. It keeps the
// tile's size constant, which pays unless the tiles are just strips for CPU threads. On a GPU,
// threads that share storage must keep their own points, so there only whole blocks shift.
void choose_tails(NestBuilder *b) {
  vec_each (loop, b->nest->loops) {
    axis_of(b, loop->var)->has_flat = loop_is_flat(loop->kind);
    axis_of(b, loop->var)->is_parallel = loop->kind == LOOP_PARALLEL;
    axis_of(b, loop->var)->is_block = loop->kind == LOOP_GPU_BLOCK;
  }
  for (int i = b->nest->splits.count - 1; i >= 0; i--) {
    const Split *split = &b->nest->splits.items[i];
    Axis *whole = axis_of(b, split->whole), *outer = axis_of(b, split->outer),
         *inner = axis_of(b, split->inner);
    if (split->fuse) {
      outer->is_parallel = inner->is_parallel = whole->is_parallel;
      continue;
    }
    whole->has_flat = outer->has_flat || inner->has_flat;
    bool pays = expr_is_const(split->factor) && (inner->has_flat || !outer->is_parallel);
    bool may_shift =
        !b->on_gpu || (b->shares_nothing ? is_flat_var(b->nest, split->inner) : outer->is_block);
    if (b->on_gpu) pays = expr_is_const(split->factor);
    whole->shifts = !b->def->stage->index && may_shift &&
                    (split->tail == TAIL_SHIFT_INWARDS || (split->tail != TAIL_GUARD && pays));
  }
}

Expr likely_min(Ir *ir, Expr likely_value, Expr limit) {
  return make2(ir, OP_MIN, make1(ir, OP_LIKELY, likely_value), limit);
}

static void add_guard(NestBuilder *b, ExprList *guards, Expr condition) {
  if (expr_is_true(condition) || map_get(&b->guarded, condition)) return;
  ir_put(b->program->ir, &b->guarded, condition, condition);
  ir_push(b->program->ir, guards, condition);
}

// Works out the span of a split's variable from those of its outer and inner parts.
static void undo_split(NestBuilder *b, const Split *split, ExprList *guards) {
  Ir *ir = b->program->ir;
  Axis *whole = axis_of(b, split->whole);
  const Axis *outer = axis_of(b, split->outer), *inner = axis_of(b, split->inner);
  whole->is_whole = outer->is_whole && inner->is_whole;
  if (whole->is_whole) return;
  Expr factor = inner->extent, last = make_by(ir, OP_SUB, whole->extent, 1);
  Interval base = {make2(ir, OP_MUL, outer->span.lo, factor),
                   make2(ir, OP_MUL, outer->span.hi, factor)};
  Interval offset = inner->span;
  bool has_tail = !expr_is_int(make2(ir, OP_MOD, whole->extent, factor), 0);
  if (has_tail && whole->shifts) {
    Expr room = make_by(ir, OP_MAX, make2(ir, OP_SUB, whole->extent, factor), 0);
    // A shifted tile is not aligned, so hint that the fast version should exclude it.
    if (b->on_gpu && whole->roots & b->vector_roots)
      base = (Interval){make1(ir, OP_LIKELY, base.lo), make1(ir, OP_LIKELY, base.hi)};
    base = (Interval){make2(ir, OP_MIN, base.lo, room), make2(ir, OP_MIN, base.hi, room)};
    if (!inner->is_whole) add_guard(b, guards, make2(ir, OP_LT, offset.lo, whole->extent));
    if (offset.hi != offset.lo) offset.hi = likely_min(ir, offset.hi, last);
  }
  whole->span =
      (Interval){make2(ir, OP_ADD, base.lo, offset.lo), make2(ir, OP_ADD, base.hi, offset.hi)};
  if (!has_tail || whole->shifts) return;
  if (!inner->is_whole) add_guard(b, guards, make2(ir, OP_LT, whole->span.lo, whole->extent));
  if (whole->span.hi != whole->span.lo) whole->span.hi = likely_min(ir, whole->span.hi, last);
}

// Works out the spans of two fused variables from that of the result.
static void undo_fuse(NestBuilder *b, const Split *split) {
  Ir *ir = b->program->ir;
  const Axis *whole = axis_of(b, split->whole);
  Axis *outer = axis_of(b, split->outer), *inner = axis_of(b, split->inner);
  if (whole->is_whole) return;
  outer->is_whole = false;
  outer->span = (Interval){make2(ir, OP_DIV, whole->span.lo, inner->extent),
                           make2(ir, OP_DIV, whole->span.hi, inner->extent)};
  if (whole->span.lo != whole->span.hi) return;
  inner->is_whole = false;
  inner->span = interval_point(ir, make2(ir, OP_MOD, whole->span.lo, inner->extent));
}

// `bound`, `align_bounds` and round_up can widen loops beyond what the call needs. This trims the
// coordinates `x` of dimension `d` back to that. Its guards compare `span`, which is `x` counted
// from 0, as a coordinate out there may not fit 32 bits.
static Interval within_needed(NestBuilder *b, int d, Interval span, Interval x, ExprList *guards) {
  Ir *ir = b->program->ir;
  Interval all = b->loops.dims[d], kept = b->computed.dims[d], trimmed = x;
  Interval needed = b->def->unit->root->computed[b->def->stage->index].dims[d];
  Expr first = make2(ir, OP_SUB, needed.lo, all.lo), last = make2(ir, OP_SUB, needed.hi, all.lo);
  if (kept.hi != all.hi && b->repeats_edge) {
    trimmed = (Interval){make2(ir, OP_ADD, all.lo, likely_min(ir, span.lo, last)),
                         make2(ir, OP_ADD, all.lo, likely_min(ir, span.hi, last))};
  } else if (kept.hi != all.hi) {
    add_guard(b, guards, make2(ir, OP_LE, span.lo, last));
    if (x.lo != x.hi) trimmed.hi = likely_min(ir, x.hi, needed.hi);
  }
  if (kept.lo != all.lo) {
    add_guard(b, guards, make2(ir, OP_LE, first, span.hi));
    if (x.lo != x.hi) trimmed.lo = make2(ir, OP_MAX, make1(ir, OP_LIKELY, trimmed.lo), needed.lo);
  }
  return trimmed;
}

Box points_left(NestBuilder *b, ExprList *guards) {
  Ir *ir = b->program->ir;
  for (int i = b->nest->splits.count - 1; i >= 0; i--) {
    const Split *split = &b->nest->splits.items[i];
    if (split->fuse)
      undo_fuse(b, split);
    else
      undo_split(b, split, guards);
  }
  const Stage *stage = b->def->stage;
  Box points = box_copy(ir, b->computed);
  points.used = expr_bool(ir, true);
  for (int i = 0; i < points.count; i++) {
    const Axis *axis = root_variable(b, i) ? axis_of(b, root_variable(b, i)) : NULL;
    if (!axis || axis->is_whole) continue;
    Interval all = b->loops.dims[i], kept = b->computed.dims[i];
    Interval x = {make2(ir, OP_ADD, all.lo, axis->span.lo),
                  make2(ir, OP_ADD, all.lo, axis->span.hi)};
    int over = i - stage->func->dimensions;
    if (over >= 0 && stage->over.items[over].reverse)
      x = (Interval){make2(ir, OP_SUB, all.hi, axis->span.hi),
                     make2(ir, OP_SUB, all.hi, axis->span.lo)};
    points.dims[i] = x;
    if (over < 0) points.dims[i] = within_needed(b, i, axis->span, x, guards);
    // Bounds inferred from a single point are exact, and an interval around it would loosen them.
    if (kept.lo == kept.hi && x.lo != x.hi) points.dims[i] = kept;
  }
  return points;
}
