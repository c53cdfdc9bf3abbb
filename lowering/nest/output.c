// An output whose updates, or whose readers, reach outside the caller's buffer is computed in
// storage of its own, and the caller's part is then copied out.
//
//   produce dst   becomes   allocate private { produce private; dst(x) = private(x) }
#include "ir/analysis/prove.h"
#include "ir/schedule/followers.h"
#include "lowering/nest/loop_level.h"

enum { COPY_THREADS = 128, TASK_VECTORS = 2048 };

bool output_fits_buffer(const Unit *unit) {
  // The entry checks that.
  if (func_is_in_place(unit->func)) return true;
  Box stored = unit->root->storage;
  for (int d = 0; d < stored.count; d++)
    if (!proves_at_most(unit->buffer.dims[d].lo, stored.dims[d].lo, 0) ||
        !proves_at_most(stored.dims[d].hi, unit->buffer.dims[d].hi, 0))
      return false;
  return expr_is_true(stored.used) || !unit->is_read || !unit->outlives_buffer;
}

static bool ends_on_gpu(const Target *target, const Func *f) {
  const Nest *nest = &vec_last(f->stages)->nest;
  vec_each (loop, nest->loops)
    if (loop_is_gpu(loop->kind)) return true;
  return nest->single_thread || (nest->method == METHOD_CONTRACT && target_has_gpu(target));
}

Nest plain_nest(Program *program, const Func *f, bool on_gpu) {
  Ir *ir = program->ir;
  Nest nest = {.single_thread = on_gpu && !f->dimensions};
  if (!f->dimensions) return nest;
  Split split = {
      .whole = f->coordinates[0],
      .outer = symbol_new(ir, "outer", TYPE_I32, ROLE_LOOP),
      .inner = symbol_new(ir, "inner", TYPE_I32, ROLE_LOOP),
      .factor = expr_int(ir, TYPE_I32,
                         on_gpu ? COPY_THREADS : target_lanes(program->target, f->types.items[0]))};
  ir_push(ir, &nest.splits, split);
  ir_push(ir, &nest.loops, (Loop){split.inner, on_gpu ? LOOP_GPU_THREAD : LOOP_VECTOR});
  for (int d = 3; d < f->dimensions; d++) ir_push(ir, &nest.loops, (Loop){f->coordinates[d]});
  for (int d = 0; d < f->dimensions && d < 3; d++)
    ir_push(ir, &nest.loops,
            (Loop){d ? f->coordinates[d] : split.outer, on_gpu ? LOOP_GPU_BLOCK : LOOP_SERIAL});
  return nest;
}

const Definition *copying_definition(Ir *ir, const Unit *unit, const Layout *to) {
  Unit *copy = arena_copy(&ir->arena, unit, sizeof *unit);
  copy->layout = to;
  Definition *def = ir_new(ir, Definition);
  *def = (Definition){unit->func->stages.items[0], copy, .target = unit->definitions[0].target,
                      .where = expr_bool(ir, true)};
  for (int i = 0; i < unit->func->types.count; i++)
    ir_push(ir, &def->values, call_of_element(ir, def->target, i));
  return def;
}

// A function that is worth several threads should not wait for one to copy it.
static void share_like_last_stage(Ir *ir, const Func *f, Nest *nest) {
  bool is_parallel = false;
  vec_each (loop, vec_last(f->stages)->nest.loops) is_parallel |= loop->kind == LOOP_PARALLEL;
  if (is_parallel && f->dimensions == 1) {
    Split split = {.whole = vec_last(nest->loops).var,
                   .outer = symbol_new(ir, "task", TYPE_I32, ROLE_LOOP),
                   .inner = symbol_new(ir, "vector", TYPE_I32, ROLE_LOOP),
                   .factor = expr_int(ir, TYPE_I32, TASK_VECTORS),
                   .tail = TAIL_GUARD};
    ir_push(ir, &nest->splits, split);
    vec_last(nest->loops).var = split.inner;
    ir_push(ir, &nest->loops, (Loop){split.outer, LOOP_PARALLEL});
  }
  vec_each (loop, nest->loops)
    if (is_parallel && f->dimensions > 1 && loop->var == f->coordinates[1])
      loop->kind = LOOP_PARALLEL;
}

Stmt *copy_box_on(LoopLevel *root, const Unit *unit, const Layout *to, Box box, bool on_gpu) {
  Ir *ir = root->program->ir;
  Definition def = *copying_definition(ir, unit, to);
  Stage *stage = arena_copy(&ir->arena, def.stage, sizeof *stage);
  stage->nest = plain_nest(root->program, unit->func, on_gpu);
  if (!on_gpu) share_like_last_stage(ir, unit->func, &stage->nest);
  stage->specializations.count = 0;
  def.stage = stage;
  return stage_loops(root, &def, box, box, box);
}

Stmt *copy_box(LoopLevel *root, const Unit *unit, const Layout *to, Box box, const Func *like) {
  return copy_box_on(root, unit, to, box,
                     ends_on_gpu(root->program->target, leader_of(like) ? leader_of(like) : like));
}
