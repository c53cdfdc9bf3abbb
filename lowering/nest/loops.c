// Builds the loops of one version of a stage, from the outermost in.
//
//   f.split(x, xo, xi, 8)
//
// gives
//
//   for xo in 0..(n + 7) / 8 { for xi in 0..8 { if likely(xo * 8 + xi < n) { ... } } }
//
// axes.c works out the extents, the guards and the coordinates.
#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "ir/analysis/statements.h"
#include "ir/schedule/directive.h"
#include "lowering/nest/axes.h"
#include "lowering/nest/prelude.h"

// The roots of a loop that is neither flat nor a single iteration; else 0.
static uint64_t real_roots(const NestBuilder *b, int position) {
  const Loop *loop = &b->nest->loops.items[position];
  const Axis *axis = axis_of(b, loop->var);
  return loop_is_flat(loop->kind) || expr_is_int(axis->extent, 1) ? 0 : axis->roots;
}

// Whether each iteration of the loop is a tile with loops of its own along those `roots`.
static bool holds_tile(const NestBuilder *b, int position, uint64_t roots) {
  uint64_t inside = 0, outside = 0;
  for (int i = b->local_loops; i < b->nest->loops.count; i++)
    *(i < position ? &inside : &outside) |= real_roots(b, i);
  return inside & outside & roots;
}

// The loop for partition_loops to split: the innermost real loop along the vectorized dimension, or
// else along any coordinate, or else any. -1 if there is none. A loop over tiles does not count, as
// all of a partial tile would then run the general body.
static int choose_partition_point(const NestBuilder *b) {
  uint64_t vector = 0, pure = ((uint64_t)1 << b->def->unit->func->dimensions) - 1;
  for (int i = b->nest->loops.count - 1; i >= 0; i--)
    if (b->nest->loops.items[i].kind == LOOP_VECTOR)
      vector = axis_of(b, b->nest->loops.items[i].var)->roots;
  const uint64_t wanted[] = {vector, pure, UINT64_MAX};
  for (int k = 0; k < COUNT_OF(wanted); k++) {
    for (int i = b->local_loops; i < b->nest->loops.count; i++)
      if (real_roots(b, i) & wanted[k] && (b->on_gpu || !holds_tile(b, i, pure))) return i;
  }
  return -1;
}

// The value of `var` at which `guard` begins to fail, as a loop's end. Null if that is unknown.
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

static int64_t constant_extent(const NestBuilder *b, const Loop *loop, int64_t most) {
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

static Stmt *totals_action_at(const NestBuilder *b, Point *point, int level) {
  Ir *ir = b->program->ir;
  const Definition *def = b->def;
  const Func *f = def->unit->func, *totals = b->totals->func;
  Expr at[MAX_DIMENSIONS], iterations[MAX_DIMENSIONS];
  for (int d = 0; d < f->dimensions; d++) at[d] = point_value(point, def->target->args[d]);
  for (int d = 0; d < totals->dimensions; d++)
    iterations[d] = axis_of(b, totals->coordinates[d])->span.lo;
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < f->types.count; i++)
    if (def->float_sums >> i & 1)
      stmt_append(ir, all,
                  totals_action(ir, def->stage, b->action,
                                element_at(ir, def->unit->layout, f, i, at),
                                element_at(ir, b->totals->layout, totals, i, iterations), level));
  return all;
}

static Stmt *innermost(NestBuilder *b, const LoopLevel *here) {
  ExprList none = {0};
  Box points = points_left(b, &none);
  const Definition *def = b->def;
  int dimensions = def->unit->func->dimensions;
  Point point = point_new(b->program->ir);
  for (int i = 0; i < points.count; i++)
    if (root_variable(b, i) && (i < dimensions || i >= dimensions + b->local_loops))
      point_set(&point,
                i < dimensions ? def->unit->coordinates[i] : def->over.items[i - dimensions].var,
                points.dims[i].lo);
  if (b->action) return totals_action_at(b, &point, here->depth);
  bool is_uncontended = true;
  vec_each (loop, b->nest->loops) {
    if (loop->kind == LOOP_PARALLEL || loop_is_gpu(loop->kind))
      is_uncontended = is_uncontended && !(axis_of(b, loop->var)->roots >> dimensions);
  }
  Atomicity atomicity = is_uncontended ? ATOMIC_AMONG_LANES : ATOMIC_AMONG_THREADS;
  if (!b->nest->atomic || !def->operands.count) atomicity = NOT_ATOMIC;
  if (b->local_loops)
    return provide_in_loops(b->program, def, &point, b->local_loops, here->depth, atomicity,
                            b->has_local_runs);
  return provide(b->program, def->instead ? def->instead : def, &point, here->depth, atomicity);
}

static Stmt *with_window_starts(Ir *ir, const LoopLevel *here, Stmt *s) {
  vec_each (state, here->window_starts) {
    s = stmt_allocate(ir, (*state)->buffer, make_index(ir, 1), stmt_pair(ir, *state, s));
  }
  return s;
}

static Stmt *build_from(NestBuilder *b, LoopLevel *outer, int position);

static void copy_axis(NestBuilder *copy, const NestBuilder *b, Symbol *var) {
  Ir *ir = b->program->ir;
  if (var) ir_put(ir, &copy->axes, var, arena_copy(&ir->arena, axis_of(b, var), sizeof(Axis)));
}

// A copy of the point loops from `position` inwards, with no reduction loops or producers, that
// does `action` at each point. Call it before those loops are built for the update, which changes
// the axes.
static Stmt *totals_loops(const NestBuilder *b, const LoopLevel *outer, int position,
                          TotalsAction action) {
  NestBuilder copy = *b;
  copy.action = action;
  copy.guarded = map_copy(&b->program->ir->arena, &b->guarded);
  copy.axes = (Map){0};
  for (int i = 0; i < b->loops.count; i++) copy_axis(&copy, b, root_variable(b, i));
  vec_each (split, b->nest->splits) {
    Symbol *vars[] = {split->whole, split->outer, split->inner};
    for (int i = 0; i < COUNT_OF(vars); i++) copy_axis(&copy, b, vars[i]);
  }
  LoopLevel around = *outer;
  around.placed = &(Map){0};
  return build_from(&copy, &around, position);
}

static Stmt *build_loop(NestBuilder *b, LoopLevel *outer, int position) {
  Ir *ir = b->program->ir;
  RunSplit runs = b->totals ? b->totals->run_splits[position] : (RunSplit){0};
  Stmt *carry = runs.length ? totals_loops(b, outer, position, TOTALS_CARRY) : NULL;
  const Loop *loop = &b->nest->loops.items[position];
  Axis *axis = axis_of(b, loop->var);
  LoopLevel here = {.program = b->program,
                    .outer = outer,
                    .placed = outer->placed,
                    .owner = b->def,
                    .nest = b->nest,
                    .loop = position,
                    .extent = axis->extent,
                    .kind = loop->kind,
                    .depth = outer->depth + (carry ? 2 : 1),
                    .in_kernel =
                        outer->in_kernel || loop_is_gpu(loop->kind) || b->nest->single_thread,
                    .in_threads = outer->in_threads || loop_is_thread(loop->kind)};
  int64_t most = max64(upper_bound(ir, axis->extent), 1);
  Symbol *var =
      symbol_new(ir, ir_format(ir, "%s.%s", stage_name(ir, b->def->stage), loop_name(loop)),
                 TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, min64(most, (int64_t)1 << 61) - 1};
  var->level = here.depth;
  here.var = most > 1 ? var : NULL;
  axis->is_whole = false;
  axis->span = interval_point(ir, here.var ? expr_var(ir, var) : make_index(ir, 0));
  ExprList guards = {0};
  here.points = points_left(b, &guards);

  Expr end = axis->extent, guard = expr_bool(ir, true);
  if (loop_is_flat(loop->kind)) {
    end = make_index(ir, constant_extent(b, loop, most));
    guard = make2(ir, OP_LT, axis->span.lo, axis->extent);
  }
  vec_each (condition, guards) {
    bool may_trim = loop->kind == LOOP_SERIAL || loop->kind == LOOP_PARALLEL;
    Expr trimmed = may_trim ? end_for(ir, *condition, var) : NULL;
    if (trimmed)
      end = likely_min(ir, end, trimmed);
    else
      guard = make2(ir, OP_AND, guard, make1(ir, OP_LIKELY, *condition));
  }

  Stmt *producers = loop_level_open(&here);
  if (b->nest->prefetches.count && !b->action)
    stmt_append(ir, producers, loop_level_prefetches(&here));
  Stmt *body =
      loop_level_close(&here, stmt_pair(ir, producers, build_from(b, &here, position - 1)));
  Stmt *s = stmt_if(ir, guard, body, NULL);
  if (here.var || loop_is_gpu(loop->kind)) {
    s = stmt_for(ir, var, make_index(ir, 0), end, loop->kind, s);
    s->stage = b->def->stage;
    s->pos = loop->pos;
    s->loop.is_partition_point = position == b->partition_point;
    s->loop.is_independent = !(axis->roots >> b->def->unit->func->dimensions);
    Stmt *whole = s;
    if (here.copies) s = loop_with_ring(&here, s, guard);
    if (carry) split_into_runs(ir, whole, runs, carry);
  } else {
    if (carry) s = stmt_pair(ir, s, stmt_if(ir, runs.carries, carry, NULL));
    // Loops only run over boxes that have points, but a guard may have trimmed this one.
    s = end == axis->extent ? s : stmt_if(ir, make2(ir, OP_LT, make_index(ir, 0), end), s, NULL);
  }
  s = with_window_starts(ir, &here, s);
  bool needs_block =
      b->starts_kernel && position == b->first_gpu_loop && loop_is_thread(loop->kind);
  return needs_block ? one_block(ir, b->def->stage, s) : s;
}

// The loops from `position` inwards. Position 0 is the innermost.
static Stmt *build_from(NestBuilder *b, LoopLevel *outer, int position) {
  if (position < b->local_loops) return innermost(b, outer);
  if (!b->totals || !(b->totals->reduction_loops >> position & 1))
    return build_loop(b, outer, position);
  if (b->action) return build_from(b, outer, position - 1);
  if (position < b->totals->position) return build_loop(b, outer, position);
  Ir *ir = b->program->ir;
  LoopLevel home = scratch_level(outer, b->nest->single_thread);
  allocate_totals(&home, b->def, b->totals);
  Stmt *start = totals_loops(b, outer, position, TOTALS_START);
  Stmt *finish = totals_loops(b, outer, position, TOTALS_FINISH);
  return loop_level_close(
      &home, stmt_pair(ir, stmt_pair(ir, start, build_loop(b, outer, position)), finish));
}

static Totals *plan_runs(const NestBuilder *b, LoopLevel *outer) {
  Expr extents[MAX_LOOPS];
  uint64_t roots[MAX_LOOPS];
  for (int i = 0; i < b->nest->loops.count; i++) {
    extents[i] = axis_of(b, b->nest->loops.items[i].var)->extent;
    roots[i] = axis_of(b, b->nest->loops.items[i].var)->roots;
  }
  return plan_totals(outer, b->def, b->nest, extents, roots);
}

// Whether it reads, directly or through inlined functions, one that is computed inside a loop.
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

// A guard on each of a thread's points would serialise its global loads. A definition in shared
// memory can instead clamp its coordinates, and compute the last point again. It must not if it is
// copied asynchronously, or reads a tile whose points may belong to other threads.
static bool may_repeat_edge(const LoopLevel *outer, const Definition *def, const Nest *nest) {
  const Func *f = def->unit->func;
  bool has_threads = false;
  vec_each (loop, nest->loops) has_threads |= loop_is_thread(loop->kind);
  return outer->in_kernel && has_threads && f->stages.count == 1 && f->placement.ring < 2 &&
         (f->placement.memory == MEMORY_AUTO || f->placement.memory == MEMORY_SHARED) &&
         !reads_tiles(outer->program, def, &(Map){0});
}

static bool is_call(const Stmt *s) { return s->kind == STMT_CALL; }
static bool calls_c(const Stmt *s) { return is_block_loop(s) && stmt_contains(s, is_call); }

void expect_no_calls_of_c(Ir *ir, const Stage *stage, const Stmt *kernel) {
  if (stmt_contains(kernel, calls_c))
    ir_error(ir, stage->pos,
             "'%s' runs on the GPU, but it or something computed in it calls an extern function, "
             "which runs on the host; compute that at root, with no GPU loops",
             stage_name(ir, stage));
}

// The innermost loops whose length varies, or that a `where` narrows and the schedule leaves alone.
static int count_local_loops(const LoopLevel *outer, const Definition *def, const Nest *nest) {
  int count = def->over.count ? stage_varying_loops(def->stage) : 0;
  for (int i = count; i < def->over.count && i < nest->loops.count && !nest->prefetches.count;
       i++) {
    const Loop *loop = &nest->loops.items[i];
    if (loop->var != def->stage->over.items[i].var || loop->kind != LOOP_SERIAL ||
        holds_producer(outer, def->stage, loop))
      break;
    if (narrow_range(outer->program->ir, def, i, &(Narrowed){0})) count = i + 1;
  }
  // A sum that is narrowed inside other loops of its own would need wide storage.
  bool is_partial_sum = def->float_sums && !def->instead && !runs_in_registers(def, count);
  if (count && !is_partial_sum) return count;
  return def->over.count ? stage_varying_loops(def->stage) : 0;
}

static Stmt *build_version(LoopLevel *outer, StageVersion version, bool in_runs) {
  Ir *ir = outer->program->ir;
  const Definition *def = version.def;
  const Nest *nest = version.nest;
  NestBuilder b = {.program = outer->program,
                   .def = def,
                   .nest = nest,
                   .loops = version.loops,
                   .computed = version.computed,
                   .first_gpu_loop = -1};
  for (int i = 0; i < nest->loops.count; i++)
    if (loop_is_gpu(nest->loops.items[i].kind)) b.first_gpu_loop = i;
  b.on_gpu = outer->in_kernel || nest->single_thread || b.first_gpu_loop >= 0;
  b.starts_kernel = !outer->in_kernel && !nest->single_thread;
  b.shares_nothing = b.on_gpu && b.starts_kernel && !threads_share_storage(outer, def->stage, nest);
  if (b.shares_nothing) nest = b.nest = with_vectors_first(ir, nest);
  b.repeats_edge = may_repeat_edge(outer, def, nest);
  measure_axes(&b);
  b.local_loops = count_local_loops(outer, def, nest);
  b.has_local_runs = in_runs && b.local_loops && runs_in_registers(def, b.local_loops);
  if (in_runs && !b.local_loops) b.totals = plan_runs(&b, outer);
  if (in_runs && !b.totals && !b.has_local_runs) return NULL;
  choose_tails(&b);
  b.vector_roots = 1;
  vec_each (loop, nest->loops)
    if (loop->kind == LOOP_VECTOR) b.vector_roots |= axis_of(&b, loop->var)->roots;
  b.partition_point = choose_partition_point(&b);

  Stmt *s = stmt_new(ir, STMT_PRODUCE);
  s->stage = def->stage;
  s->produce = (ProducePayload){def->unit->func, .is_partition_point = b.partition_point < 0};
  Stmt *body = build_from(&b, outer, nest->loops.count - 1);
  if (nest->single_thread && !outer->in_kernel) body = one_block(ir, def->stage, body);
  if (b.on_gpu && !outer->in_kernel) expect_no_calls_of_c(ir, def->stage, body);
  ir_push(ir, &s->children, body);
  return s;
}

Stmt *version_loops(LoopLevel *outer, StageVersion version) {
  return build_version(outer, version, /*in_runs=*/false);
}

Stmt *version_loops_in_runs(LoopLevel *outer, StageVersion version) {
  return build_version(outer, version, /*in_runs=*/true);
}
