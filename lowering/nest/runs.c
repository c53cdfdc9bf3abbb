// Splits a long sum into runs; long_sums.h has the terms. After each run, the running sum is
// carried into a total, and starts again from what that addition lost, as in Kahan's method:
//
//   for k in 0..n { f += g[k] }
//
// becomes
//
//   total = f;  f = 0
//   for run { for k in run's 1024 { f += g[k] };  t = total + f;  f -= t - total;  total = t }
//   f += total
//
// The steps themselves do not change. Where point loops lie inside reduction loops, the start, the
// carry and the finish each get a copy of those point loops.
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/bounds/box.h"
#include "lowering/nest/long_sums.h"

// A point loop with more iterations than this gets totals of run-time size.
enum { MAX_BOUNDED_ITERATIONS = 1 << 20, SMALL_SHARED_POINTS = 64 };

RunSplit plan_run_split(Ir *ir, const Definition *def, Expr *steps, Expr extent,
                        bool is_outermost) {
  Expr most = make_index(ir, run_steps(def)), inner = *steps;
  *steps = steps_within(ir, inner, extent);
  Expr carries = make2(ir, OP_LT, most, *steps);
  // A loop inside that is too long carries at its own end.
  if (expr_is_false(carries) || expr_is_true(make2(ir, OP_LT, most, inner))) return (RunSplit){0};
  return (RunSplit){make_by(ir, OP_MAX, make2(ir, OP_DIV, most, inner), 1),
                    is_outermost ? expr_bool(ir, true) : carries};
}

void split_into_runs(Ir *ir, Stmt *loop, RunSplit runs, Stmt *carry) {
  Symbol *run = symbol_new(ir, ir_format(ir, "%s.run", loop->symbol->name), TYPE_INDEX, ROLE_LOOP);
  run->range = (Range){0, loop->symbol->range.hi / runs.length->range.lo};
  run->level = loop->symbol->level - 1;
  Expr end = stmt_expr(loop, FOR_END), begin = make2(ir, OP_MUL, expr_var(ir, run), runs.length);
  Expr last = make_by(ir, OP_SUB, make_by(ir, OP_MAX, end, 0), 1);
  Stmt *steps = stmt_copy(ir, loop);
  steps->loop.is_run = !loop->loop.is_ragged;
  steps->exprs.items[FOR_BEGIN] = begin;
  // This is min(begin + length, end), written so that no sum passes 32 bits.
  steps->exprs.items[FOR_END] =
      make2(ir, OP_ADD, make2(ir, OP_MIN, begin, make2(ir, OP_SUB, end, runs.length)), runs.length);
  Expr going = stmt_may_end_early(loop) ? stmt_expr(loop, FOR_CONDITION) : NULL;
  *loop = *stmt_for(ir, run, make_index(ir, 0),
                    make_by(ir, OP_ADD, make2(ir, OP_DIV, last, runs.length), 1), LOOP_SERIAL,
                    stmt_pair(ir, steps, stmt_if(ir, runs.carries, carry, NULL)));
  loop->loop.is_ragged = steps->loop.is_ragged;
  if (going) ir_push(ir, &loop->exprs, going);
}

static Expr as_written(Ir *ir, Op op, Expr a, Expr b) {
  return make_op(ir, op, (Expr[]){a, b}, 2, true);
}

static Stmt *assign(Ir *ir, const Stage *stage, Expr place, Expr value) {
  Stmt *s = stmt_store(ir, place->symbol, place->args[0], value);
  s->stage = stage;
  return s;
}

Stmt *totals_action(Ir *ir, const Stage *stage, TotalsAction action, Expr sum, Expr total,
                    int level) {
  Expr zero = expr_real(ir, TYPE_F32, 0), both = as_written(ir, OP_ADD, total, sum);
  if (action == TOTALS_START)
    return stmt_pair(ir, assign(ir, stage, total, sum), assign(ir, stage, sum, zero));
  if (action == TOTALS_FINISH) return assign(ir, stage, sum, both);
  Symbol *carried = symbol_new(ir, "carried", TYPE_F32, ROLE_VALUE);
  carried->level = level;
  Expr next = expr_var(ir, carried);
  Expr lost = as_written(ir, OP_SUB, sum, as_written(ir, OP_SUB, next, total));
  // With an infinite total, `lost` would be NaN.
  lost = make3(ir, OP_SELECT, make1(ir, OP_IS_FINITE, next), lost, zero);
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, all, stmt_let(ir, carried, both));
  stmt_append(ir, all, assign(ir, stage, sum, lost));
  stmt_append(ir, all, assign(ir, stage, total, next));
  return all;
}

// ---- The totals of a stage's own nest

// Whether the points that the update writes are known without running its reduction loops.
static bool has_fixed_points(Ir *ir, const Definition *def, uint64_t summed) {
  const Stage *stage = def->stage;
  for (int d = 0; d < stage->func->dimensions; d++) {
    if (stage_is_pure(stage, d)) continue;
    if (stage->where || def->drops || stage->left[d]->has & (HAS_CALL | HAS_REQUIRE)) return false;
    for (int i = 0; i < stage->over.count; i++)
      if (summed >> i & 1 && expr_uses(ir, stage->left[d], stage->over.items[i].var)) return false;
  }
  return true;
}

// False if a reduction loop is parallel or is fused with a point loop, or if the vectorized and
// unrolled ones alone are longer than a run.
static bool plan_run_splits(Ir *ir, const Definition *def, const Nest *nest, const Expr *extents,
                            const uint64_t *roots, Totals *totals) {
  uint64_t summed = summed_variables(ir, def);
  if (!has_fixed_points(ir, def, summed)) return false;
  summed <<= def->unit->func->dimensions;
  Expr steps = make_index(ir, terms_in_a_step(def));
  int outermost_serial = -1;
  for (int i = 0; i < nest->loops.count; i++) {
    LoopKind kind = nest->loops.items[i].kind;
    if (!(roots[i] & summed)) continue;
    if (roots[i] & ~summed || (kind != LOOP_SERIAL && !loop_is_flat(kind))) return false;
    totals->reduction_loops |= (uint64_t)1 << i;
    totals->position = i;
    if (kind == LOOP_SERIAL) outermost_serial = i;
    if (kind != LOOP_SERIAL)
      steps = steps_within(ir, steps, make_index(ir, upper_bound(ir, extents[i])));
  }
  if (steps->integer > run_steps(def)) return false;
  for (int i = 0; i < nest->loops.count; i++)
    if (totals->reduction_loops >> i & 1 && nest->loops.items[i].kind == LOOP_SERIAL)
      totals->run_splits[i] = plan_run_split(ir, def, &steps, extents[i], i == outermost_serial);
  return true;
}

Totals *plan_totals(LoopLevel *outer, const Definition *def, const Nest *nest, const Expr *extents,
                    const uint64_t *roots) {
  Ir *ir = outer->program->ir;
  Totals *totals = ir_new(ir, Totals);
  totals->run_splits = ir_array(ir, RunSplit, nest->loops.count);
  if (!plan_run_splits(ir, def, nest, extents, roots, totals)) return NULL;
  bool in_kernel = outer->in_kernel || nest->single_thread;
  for (int i = totals->position; i < nest->loops.count; i++)
    in_kernel |= loop_is_gpu(nest->loops.items[i].kind);

  Func *f = totals->func = scratch_func(ir, def->unit->func, "total");
  Stage *stage = ir_new(ir, Stage);
  *stage = (Stage){f};
  f->dimensions = 0;
  // Two stages make it look like a function with an update, whose loops later passes keep unrolled
  // so that it can stay in registers.
  f->stages.items = arena_copy(&ir->arena, (Stage *[]){stage, stage}, 2 * sizeof(Stage *));
  f->stages.count = 2;
  totals->box = box_new(ir, expr_bool(ir, true), MAX_DIMENSIONS);
  for (int i = 0; i < totals->position; i++) {
    const Loop *loop = &nest->loops.items[i];
    if (totals->reduction_loops >> i & 1) continue;
    int64_t most = max64(upper_bound(ir, extents[i]), 1);
    if (most == 1 && !loop_is_thread(loop->kind)) continue;
    if (f->dimensions == MAX_DIMENSIONS || (in_kernel && most > MAX_BOUNDED_ITERATIONS))
      return NULL;
    Expr extent = most > MAX_BOUNDED_ITERATIONS ? extents[i] : make_index(ir, most);
    totals->box.dims[f->dimensions] = (Interval){make_index(ir, 0), make_by(ir, OP_SUB, extent, 1)};
    f->coordinates[f->dimensions] = loop->var;
    f->placement.storage_order[f->dimensions] = f->dimensions;
    f->dimensions++;
    ir_push(ir, &stage->nest.loops, *loop);
  }
  totals->box.count = f->dimensions;
  return totals;
}

// Totals are rarely touched, so they stay out of the shared memory that the schedule counts on.
static Memory memory_for_totals(const LoopLevel *home, const Definition *def,
                                const Totals *totals) {
  if (!home->in_kernel) return MEMORY_AUTO;
  int64_t points = 1;
  for (int d = 0; d < totals->box.count; d++) {
    if (loop_is_thread(totals->func->stages.items[0]->nest.loops.items[d].kind))
      return home->in_threads ? MEMORY_HEAP : MEMORY_AUTO;
    points = min64(points * (totals->box.dims[d].hi->integer + 1), INT32_MAX);
  }
  if (home->in_threads || !home->outer->in_kernel) return MEMORY_AUTO;
  // Outside thread loops, every thread updates its own registers, but just one updates memory.
  if (def->unit->layout->buffers[0]->memory == MEMORY_REGISTER) return MEMORY_REGISTER;
  return points <= SMALL_SHARED_POINTS ? MEMORY_SHARED : MEMORY_HEAP;
}

void allocate_totals(LoopLevel *home, const Definition *def, Totals *totals) {
  Ir *ir = home->program->ir;
  Func *f = totals->func;
  f->placement.memory = memory_for_totals(home, def, totals);
  Unit unit = {f, .holds_no_nan = ir_array(ir, bool, f->types.count)};
  totals->layout = allocate_scratch(home, &unit, totals->box);
  // What the threads' registers cannot hold goes to global memory.
  vec_each (allocation, home->allocations)
    (*allocation)->allocate.may_spill |=
        (*allocation)->symbol->memory == MEMORY_SHARED && f->placement.memory == MEMORY_AUTO;
}
