// A long sum that cannot be split into runs, because data picks its points or threads share them,
// accumulates in storage that has twice the digits:
//
//   f(bin(r)) += w(r)   becomes   wide = 0;  wide(bin(r)) += f64(w(r));  f += f32(wide)
//
// A few points of a large buffer that is updated in place are visited one by one instead:
//
//   wide(bin(r)) = f64(f(bin(r)));  wide(bin(r)) += f64(w(r));  f(bin(r)) = f32(wide(bin(r)))
//
// A Vulkan device need not have f64, so there it is a pair of f32; see OP_ADD_TO_PAIR.
#include "ir/schedule/directive.h"
#include "lowering/nest/long_sums.h"

enum { VECTORS_PER_TASK = 4096 };

static bool is_on_gpu(const LoopLevel *outer, const Nest *nest) {
  vec_each (loop, nest->loops)
    if (loop_is_gpu(loop->kind)) return true;
  return outer->in_kernel || nest->single_thread;
}

static int count_parallel_loops(const Nest *nest) {
  int count = 0;
  vec_each (loop, nest->loops) count += loop->kind == LOOP_PARALLEL || loop_is_gpu(loop->kind);
  return count;
}

static Nest over_threads(Ir *ir, const Func *f) {
  Nest nest = {0};
  for (int d = 3; d < f->dimensions; d++) ir_push(ir, &nest.loops, (Loop){f->coordinates[d]});
  for (int d = 0; d < f->dimensions && d < 3; d++)
    ir_push(ir, &nest.loops, (Loop){f->coordinates[d], LOOP_GPU_THREAD});
  return nest;
}

static Nest over_tasks(Program *program, const Func *f) {
  Ir *ir = program->ir;
  Nest nest = plain_nest(program, f, /*on_gpu=*/false);
  if (f->dimensions == 1) {
    Split split = {.whole = vec_last(nest.loops).var,
                   .outer = symbol_new(ir, "task", TYPE_I32, ROLE_LOOP),
                   .inner = symbol_new(ir, "vector", TYPE_I32, ROLE_LOOP),
                   .factor = expr_int(ir, TYPE_I32, VECTORS_PER_TASK)};
    ir_push(ir, &nest.splits, split);
    vec_last(nest.loops).var = split.inner;
    ir_push(ir, &nest.loops, (Loop){split.outer});
  }
  if (f->dimensions) vec_last(nest.loops).kind = LOOP_PARALLEL;
  return nest;
}

// The loops that clear the wide storage and add it back. If the update gives each point a thread of
// its own, these give it the same thread.
static Nest nest_over_points(const LoopLevel *outer, StageVersion v) {
  Program *program = outer->program;
  const Stage *stage = v.def->stage;
  const Func *f = stage->func;
  bool on_gpu = is_on_gpu(outer, v.nest);
  Nest own = coordinate_loops(program->ir, stage, v.nest, outer->in_kernel);
  int parallel = count_parallel_loops(v.nest);
  if (!parallel && !on_gpu) return plain_nest(program, f, /*on_gpu=*/false);
  if (count_parallel_loops(&own) < parallel)
    return outer->in_kernel ? over_threads(program->ir, f)
           : on_gpu         ? plain_nest(program, f, /*on_gpu=*/true)
                            : over_tasks(program, f);
  Nest nest = {own.splits, .single_thread = own.single_thread};
  for (int d = 0; d < f->dimensions; d++)
    if (!stage_is_pure(stage, d)) ir_push(program->ir, &nest.loops, (Loop){f->coordinates[d]});
  vec_each (loop, own.loops) ir_push(program->ir, &nest.loops, *loop);
  return nest;
}

static Expr call_of(Ir *ir, const Func *f, int element, Expr like) {
  ExprNode shape = *like;
  shape.func = (Func *)f;
  return call_of_element(ir, &shape, element);
}

static Expr widened(Ir *ir, Expr term, bool in_pairs) {
  return in_pairs ? make_cast(ir, TYPE_U64, make_convert(ir, OP_REINTERPRET, TYPE_U32, term))
                  : make_cast(ir, TYPE_F64, term);
}

static Expr narrowed(Ir *ir, Expr sum, bool in_pairs) {
  if (!in_pairs) return make_cast(ir, TYPE_F32, sum);
  Expr halves[] = {sum, make_by(ir, OP_SHR, sum, 32)};
  for (int i = 0; i < 2; i++)
    halves[i] = make_convert(ir, OP_REINTERPRET, TYPE_F32, make_cast(ir, TYPE_U32, halves[i]));
  return make_op(ir, OP_ADD, halves, 2, true);
}

static Expr as_zero(Rewrite *rewrite, Expr e, const Expr *args) {
  (void)args;
  Expr sum = rewrite->data;
  bool is_sum = e->op == OP_CALL && e->func == sum->func && e->element == sum->element;
  return is_sum ? expr_real(rewrite->ir, TYPE_F32, 0) : NULL;
}

// What a step adds to an element: its new value if the old one were zero.
static Expr term_of(Ir *ir, const Definition *def, int element) {
  if (def->operands.count) return def->operands.items[element];
  Expr sum = call_of_element(ir, def->target, element);
  return rewrite_expr(&(Rewrite){ir, as_zero, (void *)sum, HAS_CALL}, def->values.items[element]);
}

// The wide function, with one element for each of the original's that is a sum.
static Unit *wide_unit(LoopLevel *home, StageVersion v, bool in_pairs) {
  Ir *ir = home->program->ir;
  Unit *unit = arena_copy(&ir->arena, v.def->unit, sizeof *unit);
  Func *wide = scratch_func(ir, unit->func, "wide");
  wide->types.count = __builtin_popcountll(v.def->float_sums);
  vec_each (type, wide->types) *type = in_pairs ? TYPE_U64 : TYPE_F64;
  unit->func = wide;
  unit->holds_no_nan = ir_array(ir, bool, wide->types.count);
  unit->layout = allocate_scratch(home, unit, v.storage);
  ir_put(ir, &home->program->unit_of, wide, unit);
  return unit;
}

// Whether the steps are far fewer than the points that they may write.
static Expr is_sparse(Ir *ir, StageVersion v) {
  const Stage *stage = v.def->stage;
  Expr steps = expr_real(ir, TYPE_F32, 2), points = expr_real(ir, TYPE_F32, 1);
  for (int d = 0; d < v.computed.count; d++) {
    Expr extent =
        make_cast(ir, TYPE_F32, without_likely(ir, interval_extent(ir, v.computed.dims[d])));
    if (d >= stage->func->dimensions)
      steps = make2(ir, OP_MUL, steps, extent);
    else if (!stage_is_pure(stage, d))
      points = make2(ir, OP_MUL, points, extent);
  }
  return make2(ir, OP_LT, steps, points);
}

// The version's loops, which store `value` at `target` for each step. Steps that meet at a point
// store the same value, so they need no atomics.
static Stmt *at_each_step(LoopLevel *outer, StageVersion v, Unit *unit, Expr target, Expr value) {
  Definition store = {v.def->stage, unit, .target = target, .where = v.def->where,
                      .keeps = v.def->keeps};
  ir_push(outer->program->ir, &store.values, value);
  Definition steps = *v.def;
  steps.instead = &store;
  v.def = &steps;
  return version_loops(outer, v);
}

Stmt *sum_in_wide_storage(LoopLevel *outer, StageVersion v) {
  Program *program = outer->program;
  Ir *ir = program->ir;
  const Definition *def = v.def;
  const Func *f = def->unit->func;
  bool in_pairs = is_on_gpu(outer, v.nest) && !program->target->gpu.arithmetic.has_f64;
  LoopLevel home = scratch_level(outer, /*starts_kernel=*/false);
  Unit *unit = wide_unit(&home, v, in_pairs);

  Stage *stage = arena_copy(&ir->arena, f->stages.items[0], sizeof *stage);
  stage->index = def->stage->index;
  stage->nest = nest_over_points(outer, v);
  Expr point = def->unit->definitions[0].target, always = expr_bool(ir, true);
  Definition start = {stage, unit, .target = call_of(ir, unit->func, 0, point), .where = always};
  Definition add = {def->stage,
                    unit,
                    .target = call_of(ir, unit->func, 0, def->target),
                    .where = def->where,
                    .keeps = def->keeps,
                    .combine = ir_array(ir, Op, f->types.count)};
  Definition finish = {stage, def->unit, .target = point, .where = always,
                       .kept = ~def->float_sums};
  for (int i = 0; i < f->types.count; i++) {
    ir_push(ir, &finish.values, call_of_element(ir, point, i));
    if (finish.kept >> i & 1) continue;
    int at = add.values.count;
    Expr term = widened(ir, term_of(ir, def, i), in_pairs);
    add.combine[at] = in_pairs ? OP_ADD_TO_PAIR : OP_ADD;
    ir_push(ir, &start.values, widened(ir, expr_real(ir, TYPE_F32, f->twin ? -0.0 : 0), in_pairs));
    ir_push(ir, &add.operands, term);
    ir_push(ir, &add.values, make2(ir, add.combine[at], call_of_element(ir, add.target, at), term));
    finish.values.items[i] = make2(ir, OP_ADD, finish.values.items[i],
                                   narrowed(ir, call_of_element(ir, start.target, at), in_pairs));
  }
  // The other elements go second, as a term may read them.
  Definition others = *def;
  others.kept = def->float_sums;
  if (add.values.count < f->types.count) add.then = &others;

  Definition clearing = finish, adding = *def;
  clearing.instead = &start;
  adding.instead = &add;
  StageVersion all_points = {&clearing, &stage->nest, v.loops, v.computed};
  all_points.loops.count = all_points.computed.count = f->dimensions;
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  Stmt *before = version_loops(outer, all_points);
  Stmt *sum = version_loops(outer, (StageVersion){&adding, v.nest, v.loops, v.computed, v.storage});
  all_points.def = &finish;
  Stmt *after = version_loops(outer, all_points);
  if (f->twin) {
    Expr old = widened(ir, def->target, in_pairs), fresh = narrowed(ir, add.target, in_pairs);
    Expr sparse = is_sparse(ir, v);
    before = stmt_if(ir, sparse, at_each_step(outer, v, unit, add.target, old), before);
    after = stmt_if(ir, sparse, at_each_step(outer, v, def->unit, def->target, fresh), after);
  }
  stmt_append(ir, all, before);
  stmt_append(ir, all, sum);
  stmt_append(ir, all, after);
  return loop_level_close(&home, all);
}
