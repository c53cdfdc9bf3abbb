// The loops of one stage, from its splits and fuses.
//
//   f.split(x, xo, xi, 8)   gives   for xo in 0..(n + 7) / 8 { for xi in 0..8 { if likely(xo * 8 +
//   xi < n) ... } }
//
// Every variable counts from 0, and a coordinate is its region's low end plus such a count. No
// point outside the region is ever computed: a last tile is guarded, or shifted inwards.
#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "ir/schedule/directive.h"
#include "lowering/bounds/exact.h"
#include "lowering/nest/long_sums.h"

enum { MAX_VECTOR_LANES = 1024, MAX_UNROLL = 4096, UNBOUNDED = INT32_MAX / 128 };

// A loop's variable, or one that splits and fuses turned into others.
typedef struct Axis {
  Expr extent;
  uint64_t roots; // A bit for each coordinate and `over` variable that it comes from.
  Interval span;  // Its values at the site being built.
  bool is_whole;  // That is all of them.
  bool has_flat;  // It is, or splits into, a vector or unrolled loop.
  bool is_parallel, is_block;
  bool shifts; // It is split, and its last tile moves inwards.
} Axis;

typedef struct Builder {
  Program *program;
  const Definition *def;
  const Nest *nest;
  Box loops, computed; // With the `over` variables.
  Map axes;
  Map guarded; // Conditions that an enclosing loop has tested.
  int partition_point, first_gpu_loop;
  uint64_t vector_roots; // Of all vector loops, and of the first dimension.
  bool on_gpu, starts_kernel;
  bool shares_nothing; // It starts a kernel whose threads each work alone.
  bool repeats_edge;   // Past the last point that is needed, it computes that one again.
  Totals *totals;      // Of a long sum,
  Sweep sweep;         // and what the loops being built do with them, if they are not its steps.
} Builder;

static Axis *axis_of(const Builder *b, const Symbol *var) { return map_get(&b->axes, var); }

static Axis *add_axis(Builder *b, Symbol *var, Expr extent, uint64_t roots) {
  Ir *ir = b->program->ir;
  Axis *axis = ir_new(ir, Axis);
  *axis = (Axis){extent, roots, {make_index(ir, 0), make_by(ir, OP_SUB, extent, 1)}, true};
  ir_put(ir, &b->axes, var, axis);
  return axis;
}

// Null for a dimension that is not pure.
static Symbol *root_symbol(const Builder *b, int position) {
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

// Threads that share nothing can each end on their own. Splitting a tile's vectors off first gives
// the same loops, with the tail in the last vector rather than in all of the last block.
static const Nest *with_vectors_first(Ir *ir, const Nest *nest) {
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
      Split first = {false, tile.whole, tile.inner, part.inner, part.factor, tile.tail};
      Split second = {false, tile.inner, tile.outer, part.outer, factor, TAIL_GUARD};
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

// A tile whose size comes at run time may be far larger than the whole, and would go through all
// its empty turns. On a GPU a constant bound is not passed on, as it would size the block.
static Expr tile_size(const Builder *b, const Split *split, Expr whole) {
  Ir *ir = b->program->ir;
  Expr factor = exact_index(b->program, split->factor);
  if (b->program->facts.count) factor = substitute(ir, factor, &b->program->facts);
  if (factor->range.hi <= MAX_UNROLL || expr_is_const(factor) ||
      (b->on_gpu && upper_bound(ir, whole) < UNBOUNDED))
    return factor;
  return make2(ir, OP_MIN, factor, make_by(ir, OP_MAX, whole, 1));
}

static void measure_axes(Builder *b) {
  Ir *ir = b->program->ir;
  for (int i = 0; i < b->loops.count; i++)
    if (root_symbol(b, i))
      add_axis(b, root_symbol(b, i), interval_extent(ir, b->loops.dims[i]),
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

// Shifting computes points twice, which only a definition can bear. It keeps a tile's size
// constant, which pays unless the tiles are just strips for threads. On a GPU, threads that share
// storage own their points, so there only whole blocks shift.
static void choose_tails(Builder *b) {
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

// The innermost loop that steps along the vector, or else along a coordinate.
static int choose_partition_point(const Builder *b) {
  uint64_t vector = 0, pure = ((uint64_t)1 << b->def->unit->func->dimensions) - 1;
  for (int i = b->nest->loops.count - 1; i >= 0; i--)
    if (b->nest->loops.items[i].kind == LOOP_VECTOR)
      vector = axis_of(b, b->nest->loops.items[i].var)->roots;
  const uint64_t wanted[] = {vector, pure, UINT64_MAX};
  for (int k = 0; k < COUNT_OF(wanted); k++) {
    for (int i = 0; i < b->nest->loops.count; i++) {
      const Loop *loop = &b->nest->loops.items[i];
      const Axis *axis = axis_of(b, loop->var);
      if (!loop_is_flat(loop->kind) && axis->roots & wanted[k] && !expr_is_int(axis->extent, 1))
        return i;
    }
  }
  return -1;
}

static Expr at_most(Ir *ir, Expr usual, Expr limit) {
  return make2(ir, OP_MIN, make1(ir, OP_LIKELY, usual), limit);
}

static void add_guard(Builder *b, ExprList *guards, Expr condition) {
  if (expr_is_true(condition) || map_get(&b->guarded, condition)) return;
  ir_put(b->program->ir, &b->guarded, condition, condition);
  ir_push(b->program->ir, guards, condition);
}

static void join_split(Builder *b, const Split *split, ExprList *guards) {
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
    // What has shifted is no longer aligned.
    if (b->on_gpu && whole->roots & b->vector_roots)
      base = (Interval){make1(ir, OP_LIKELY, base.lo), make1(ir, OP_LIKELY, base.hi)};
    base = (Interval){make2(ir, OP_MIN, base.lo, room), make2(ir, OP_MIN, base.hi, room)};
    if (!inner->is_whole) add_guard(b, guards, make2(ir, OP_LT, offset.lo, whole->extent));
    if (offset.hi != offset.lo) offset.hi = at_most(ir, offset.hi, last);
  }
  whole->span =
      (Interval){make2(ir, OP_ADD, base.lo, offset.lo), make2(ir, OP_ADD, base.hi, offset.hi)};
  if (!has_tail || whole->shifts) return;
  if (!inner->is_whole) add_guard(b, guards, make2(ir, OP_LT, whole->span.lo, whole->extent));
  if (whole->span.hi != whole->span.lo) whole->span.hi = at_most(ir, whole->span.hi, last);
}

static void part_fuse(Builder *b, const Split *split) {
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

// Widened loops compute nothing that the call does not need. They compare counts, as a coordinate
// out there may not fit 32 bits. `span` holds those of the coordinates `x`.
static Interval within_needed(Builder *b, int d, Interval span, Interval x, ExprList *guards) {
  Ir *ir = b->program->ir;
  Interval all = b->loops.dims[d], kept = b->computed.dims[d], cut = x;
  Interval needed = b->def->unit->root->computed[b->def->stage->index].dims[d];
  Expr first = make2(ir, OP_SUB, needed.lo, all.lo), last = make2(ir, OP_SUB, needed.hi, all.lo);
  if (kept.hi != all.hi && b->repeats_edge) {
    cut = (Interval){make2(ir, OP_ADD, all.lo, at_most(ir, span.lo, last)),
                     make2(ir, OP_ADD, all.lo, at_most(ir, span.hi, last))};
  } else if (kept.hi != all.hi) {
    add_guard(b, guards, make2(ir, OP_LE, span.lo, last));
    if (x.lo != x.hi) cut.hi = at_most(ir, x.hi, needed.hi);
  }
  if (kept.lo != all.lo) {
    add_guard(b, guards, make2(ir, OP_LE, first, span.hi));
    if (x.lo != x.hi) cut.lo = make2(ir, OP_MAX, make1(ir, OP_LIKELY, cut.lo), needed.lo);
  }
  return cut;
}

// The points that are left once the loops so far are fixed. Unless `guards` hold, there are none.
static Box points_left(Builder *b, ExprList *guards) {
  Ir *ir = b->program->ir;
  for (int i = b->nest->splits.count - 1; i >= 0; i--) {
    const Split *split = &b->nest->splits.items[i];
    if (split->fuse)
      part_fuse(b, split);
    else
      join_split(b, split, guards);
  }
  const Stage *stage = b->def->stage;
  Box points = box_copy(ir, b->computed);
  points.used = expr_bool(ir, true);
  for (int i = 0; i < points.count; i++) {
    const Axis *axis = root_symbol(b, i) ? axis_of(b, root_symbol(b, i)) : NULL;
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
    // What is read from one point is known exactly, so a part of that point must stay one.
    if (kept.lo == kept.hi && x.lo != x.hi) points.dims[i] = kept;
  }
  return points;
}

// Ends a loop where its guard would begin to fail. Null if that cannot be worked out.
static Expr end_for(Ir *ir, Expr guard, Symbol *var) {
  if (guard->op != OP_LT && guard->op != OP_LE) return NULL;
  Linear sum = linear_of(guard->args[0]);
  linear_add(&sum, guard->args[1], -1);
  int64_t factor = 0;
  for (int i = sum.count - 1; i >= 0; i--) {
    if (!expr_uses(ir, sum.terms[i].atom, var)) continue;
    if (sum.terms[i].atom->op != OP_VAR) return NULL;
    factor = sum.terms[i].factor;
    linear_remove(&sum, i);
  }
  if (factor <= 0 || sum.failed) return NULL;
  linear_scale(&sum, -1);
  sum.constant += factor - (guard->op == OP_LT);
  return make_by(ir, OP_DIV, linear_build(ir, &sum, 1), factor);
}

static int64_t constant_extent(const Builder *b, const Loop *loop, int64_t most) {
  bool is_vector = loop->kind == LOOP_VECTOR;
  const char *verb = is_vector ? "vectorize" : "unroll";
  Ir *ir = b->program->ir;
  bool is_unbounded = most >= UNBOUNDED && !expr_is_const(axis_of(b, loop->var)->extent);
  vec_each (split, b->nest->splits) {
    if (is_unbounded && !split->fuse && split->inner == loop->var)
      ir_error(ir, loop->pos,
               "cannot %s '%s' by a factor that is only known at run time; use a constant, "
               "or specialize on each value that matters",
               verb, stage_name(ir, b->def->stage));
  }
  if (is_unbounded)
    ir_error(ir, loop->pos,
             "cannot %s '%s' of '%s', as its extent has no constant bound; write %s(%s, n), or fix "
             "the extent with bound",
             verb, loop_name(loop), stage_name(ir, b->def->stage), verb, loop_name(loop));
  int limit = is_vector ? MAX_VECTOR_LANES : MAX_UNROLL;
  if (most > limit)
    ir_limit(ir, loop->pos, "cannot %s '%s' %lld times; the limit is %d", verb, loop_name(loop),
             (long long)most, limit);
  return most;
}

static Stmt *one_block(Ir *ir, const Stage *stage, Stmt *body) {
  Symbol *var = symbol_new(ir, "block", TYPE_INDEX, ROLE_LOOP);
  Stmt *s = stmt_for(ir, var, make_index(ir, 0), make_index(ir, 1), LOOP_GPU_BLOCK, body);
  s->stage = stage;
  return s;
}

static Stmt *swept_point(const Builder *b, Point *point, int level) {
  Ir *ir = b->program->ir;
  const Definition *def = b->def;
  const Func *f = def->unit->func, *totals = b->totals->func;
  Expr at[MAX_DIMENSIONS], turns[MAX_DIMENSIONS];
  for (int d = 0; d < f->dimensions; d++) at[d] = point_value(point, def->target->args[d]);
  for (int d = 0; d < totals->dimensions; d++)
    turns[d] = axis_of(b, totals->coordinates[d])->span.lo;
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < f->types.count; i++)
    if (def->float_sums >> i & 1)
      stmt_append(ir, all,
                  sweep_point(ir, def->stage, b->sweep, element_at(ir, def->unit->layout, f, i, at),
                              element_at(ir, b->totals->layout, totals, i, turns), level));
  return all;
}

static Stmt *innermost(Builder *b, const Site *site) {
  ExprList none = {0};
  Box points = points_left(b, &none);
  const Definition *def = b->def;
  int dimensions = def->unit->func->dimensions;
  Point point = point_new(b->program->ir);
  for (int i = 0; i < points.count; i++)
    if (root_symbol(b, i))
      point_set(&point,
                i < dimensions ? def->unit->coordinates[i] : def->over.items[i - dimensions].var,
                points.dims[i].lo);
  if (b->sweep) return swept_point(b, &point, site->level);
  bool is_uncontended = true;
  vec_each (loop, b->nest->loops) {
    if (loop->kind == LOOP_PARALLEL || loop_is_gpu(loop->kind))
      is_uncontended = is_uncontended && !(axis_of(b, loop->var)->roots >> dimensions);
  }
  return provide(b->program, def->instead ? def->instead : def, &point, site->level,
                 b->nest->atomic && def->operands.count, is_uncontended);
}

static Stmt *with_states(Ir *ir, const Site *site, Stmt *s) {
  vec_each (state, site->states) {
    s = stmt_allocate(ir, (*state)->buffer, make_index(ir, 1), stmt_pair(ir, *state, s));
  }
  return s;
}

static Stmt *build_from(Builder *b, Site *outer, int position);

static void copy_axis(Builder *copy, const Builder *b, Symbol *var) {
  Ir *ir = b->program->ir;
  if (var) ir_put(ir, &copy->axes, var, arena_copy(&ir->arena, axis_of(b, var), sizeof(Axis)));
}

// The loops over points from `position` inwards, without the steps or any producer. It must come
// before the same loops are built for the steps.
static Stmt *sweep_from(const Builder *b, const Site *outer, int position, Sweep sweep) {
  Builder copy = *b;
  copy.sweep = sweep;
  copy.guarded = map_copy(&b->program->ir->arena, &b->guarded);
  copy.axes = (Map){0};
  for (int i = 0; i < b->loops.count; i++) copy_axis(&copy, b, root_symbol(b, i));
  vec_each (split, b->nest->splits) {
    Symbol *vars[] = {split->whole, split->outer, split->inner};
    for (int i = 0; i < COUNT_OF(vars); i++) copy_axis(&copy, b, vars[i]);
  }
  Site around = *outer;
  around.placed = &(Map){0};
  return build_from(&copy, &around, position);
}

static Stmt *build_loop(Builder *b, Site *outer, int position) {
  Ir *ir = b->program->ir;
  Cut cut = b->totals ? b->totals->cuts[position] : (Cut){0};
  Stmt *carry = cut.length ? sweep_from(b, outer, position, SWEEP_CARRY) : NULL;
  const Loop *loop = &b->nest->loops.items[position];
  Axis *axis = axis_of(b, loop->var);
  Site site = {b->program,
               outer,
               outer->placed,
               b->def,
               b->nest,
               position,
               NULL,
               axis->extent,
               loop->kind,
               outer->level + (carry ? 2 : 1),
               outer->in_kernel || loop_is_gpu(loop->kind) || b->nest->single_thread,
               outer->in_threads || loop_is_thread(loop->kind)};
  int64_t most = max64(upper_bound(ir, axis->extent), 1);
  Symbol *var =
      symbol_new(ir, ir_format(ir, "%s.%s", stage_name(ir, b->def->stage), loop_name(loop)),
                 TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, min64(most, (int64_t)1 << 61) - 1};
  var->level = site.level;
  site.var = most > 1 ? var : NULL;
  axis->is_whole = false;
  axis->span = interval_point(ir, site.var ? expr_var(ir, var) : make_index(ir, 0));
  ExprList guards = {0};
  site.points = points_left(b, &guards);

  Expr end = axis->extent, guard = expr_bool(ir, true);
  if (loop_is_flat(loop->kind)) {
    end = make_index(ir, constant_extent(b, loop, most));
    guard = make2(ir, OP_LT, axis->span.lo, axis->extent);
  }
  vec_each (condition, guards) {
    bool may_trim = loop->kind == LOOP_SERIAL || loop->kind == LOOP_PARALLEL;
    Expr trimmed = may_trim ? end_for(ir, *condition, var) : NULL;
    if (trimmed)
      end = at_most(ir, end, trimmed);
    else
      guard = make2(ir, OP_AND, guard, make1(ir, OP_LIKELY, *condition));
  }

  Stmt *producers = site_open(&site);
  if (b->nest->prefetches.count && !b->sweep) stmt_append(ir, producers, site_prefetches(&site));
  Stmt *body = site_close(&site, stmt_pair(ir, producers, build_from(b, &site, position - 1)));
  Stmt *s = stmt_if(ir, guard, body, NULL);
  if (site.var || loop_is_gpu(loop->kind)) {
    s = stmt_for(ir, var, make_index(ir, 0), end, loop->kind, s);
    s->stage = b->def->stage;
    s->pos = loop->pos;
    s->loop.is_partition_point = position == b->partition_point;
    s->loop.is_independent = !(axis->roots >> b->def->unit->func->dimensions);
    Stmt *whole = s;
    if (site.copies) s = loop_with_ring(&site, s, guard);
    if (carry) cut_into_runs(ir, whole, cut, carry);
  } else {
    if (carry) s = stmt_pair(ir, s, stmt_if(ir, cut.carries, carry, NULL));
    // Loops only run over boxes that have points, but a guard may have trimmed this one.
    s = end == axis->extent ? s : stmt_if(ir, make2(ir, OP_LT, make_index(ir, 0), end), s, NULL);
  }
  s = with_states(ir, &site, s);
  bool needs_block =
      b->starts_kernel && position == b->first_gpu_loop && loop_is_thread(loop->kind);
  return needs_block ? one_block(ir, b->def->stage, s) : s;
}

static Stmt *build_from(Builder *b, Site *outer, int position) {
  if (position < 0) return innermost(b, outer);
  if (!b->totals || !(b->totals->steps >> position & 1)) return build_loop(b, outer, position);
  if (b->sweep) return build_from(b, outer, position - 1);
  if (position < b->totals->position) return build_loop(b, outer, position);
  Ir *ir = b->program->ir;
  Site home = scratch_site(outer, b->nest->single_thread);
  allocate_totals(&home, b->def, b->totals);
  Stmt *start = sweep_from(b, outer, position, SWEEP_START);
  Stmt *finish = sweep_from(b, outer, position, SWEEP_FINISH);
  return site_close(&home,
                    stmt_pair(ir, stmt_pair(ir, start, build_loop(b, outer, position)), finish));
}

static Totals *plan_runs(const Builder *b, Site *outer) {
  Expr extents[MAX_LOOPS];
  uint64_t roots[MAX_LOOPS];
  for (int i = 0; i < b->nest->loops.count; i++) {
    extents[i] = axis_of(b, b->nest->loops.items[i].var)->extent;
    roots[i] = axis_of(b, b->nest->loops.items[i].var)->roots;
  }
  return plan_totals(outer, b->def, b->nest, extents, roots);
}

static bool reads_tiles(Program *program, const Definition *def, Map *seen) {
  vec_each (call, def->calls) {
    const Unit *callee = unit_of(program, (*call)->func);
    LevelKind kind = callee->func->placement.compute.kind;
    if (map_get(seen, callee)) continue;
    ir_put(program->ir, seen, callee, program);
    if (kind == LEVEL_LOOP) return true;
    for (int k = 0; kind == LEVEL_INLINE && k < callee->func->stages.count; k++)
      if (reads_tiles(program, &callee->definitions[k], seen)) return true;
  }
  return false;
}

// A guard on each of a thread's points would have it wait for one global load after another. A
// definition in shared memory can bear computing a point twice instead, unless it is copied
// asynchronously, or reads a tile whose points may belong to other threads.
static bool may_repeat_edge(const Site *outer, const Definition *def, const Nest *nest) {
  const Func *f = def->unit->func;
  bool has_threads = false;
  vec_each (loop, nest->loops) has_threads |= loop_is_thread(loop->kind);
  return outer->in_kernel && has_threads && f->stages.count == 1 && f->placement.ring < 2 &&
         (f->placement.memory == MEMORY_AUTO || f->placement.memory == MEMORY_SHARED) &&
         !reads_tiles(outer->program, def, &(Map){0});
}

Stmt *version_loops(Site *outer, Version version, bool in_runs) {
  Ir *ir = outer->program->ir;
  const Definition *def = version.def;
  const Nest *nest = version.nest;
  Builder b = {outer->program, def, nest, version.loops, version.computed, .first_gpu_loop = -1};
  for (int i = 0; i < nest->loops.count; i++)
    if (loop_is_gpu(nest->loops.items[i].kind)) b.first_gpu_loop = i;
  b.on_gpu = outer->in_kernel || nest->single_thread || b.first_gpu_loop >= 0;
  b.starts_kernel = !outer->in_kernel && !nest->single_thread;
  b.shares_nothing = b.on_gpu && b.starts_kernel && !threads_share_storage(outer, def->stage, nest);
  if (b.shares_nothing) nest = b.nest = with_vectors_first(ir, nest);
  b.repeats_edge = may_repeat_edge(outer, def, nest);
  measure_axes(&b);
  if (in_runs) b.totals = plan_runs(&b, outer);
  if (in_runs && !b.totals) return NULL;
  choose_tails(&b);
  b.vector_roots = 1;
  vec_each (loop, nest->loops)
    if (loop->kind == LOOP_VECTOR) b.vector_roots |= axis_of(&b, loop->var)->roots;
  b.partition_point = choose_partition_point(&b);

  Stmt *s = stmt_new(ir, STMT_PRODUCE);
  s->stage = def->stage;
  s->produce = (ProducePayload){def->unit->func, .is_partition_point = b.partition_point < 0};
  Stmt *body = build_from(&b, outer, nest->loops.count - 1);
  ir_push(ir, &s->children,
          nest->single_thread && !outer->in_kernel ? one_block(ir, def->stage, body) : body);
  return s;
}

// Facts of the form `scalar == constant`, which a specialised version may rely on.
static void gather_facts(Ir *ir, Expr condition, Map *facts) {
  if (condition->op == OP_AND) {
    gather_facts(ir, condition->args[0], facts);
    gather_facts(ir, condition->args[1], facts);
    return;
  }
  bool is_equation = condition->op == OP_EQ && !type_is_float(condition->args[0]->type) &&
                     expr_is_const(condition->args[1]);
  if (is_equation) ir_put(ir, facts, condition->args[0], condition->args[1]);
  if (condition->op == OP_NOT) ir_put(ir, facts, condition->args[0], expr_bool(ir, false));
  ir_put(ir, facts, condition, expr_bool(ir, true));
}

Stmt *stage_loops(Site *outer, const Definition *def, Box loops, Box computed, Box storage) {
  Program *program = outer->program;
  Ir *ir = program->ir;
  loops = box_given_facts(program, stage_points(ir, def, loops));
  computed = box_given_facts(program, stage_points(ir, def, computed));
  Stmt *s = version_with_sums(
      outer, (Version){def, &def->stage->nest, loops, computed, box_given_facts(program, storage)});
  for (int i = def->stage->specializations.count - 1; i >= 0; i--) {
    const Specialization *version = &def->stage->specializations.items[i];
    Expr condition = exact_value(program, version->condition);
    if (expr_is_false(condition)) continue;
    Map outer_facts = program->facts;
    ir_push(ir, &program->assumed, condition);
    program->facts = (Map){0};
    vec_each (assumed, program->assumed) gather_facts(ir, *assumed, &program->facts);
    Stmt *special = version_with_sums(
        outer, (Version){def, &version->nest, box_given_facts(program, loops),
                         box_given_facts(program, computed), box_given_facts(program, storage)});
    s = stmt_if(ir, condition, substitute_stmt(ir, special, &program->facts), s);
    program->assumed.count--;
    program->facts = outer_facts;
  }
  return stmt_if(ir, computed.used, s, NULL);
}
