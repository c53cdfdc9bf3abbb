// Describes a stage that has `contract`, and hands it to the kernels of the target's device.
#include "lowering/contract/stages.h"

#include "lowering/bounds/box.h"

// A short mode is not worth padding to a whole run.
enum { LEAST_PADDED = 6 };

bool contraction_takes_definition(const LoopLevel *root, const Unit *unit) {
  const Func *f = unit->func;
  const Stage *first = f->stages.items[0];
  if (f->stages.count < 2 || f->stages.items[1]->nest.method != METHOD_CONTRACT ||
      !f->stages.items[1]->over.count)
    return false;
  bool is_scheduled = first->nest.splits.count || first->specializations.count ||
                      first->nest.single_thread || first->nest.method ||
                      map_get(root->placed, first);
  vec_each (loop, first->nest.loops) is_scheduled |= loop->kind != LOOP_SERIAL;
  return f->kind == FUNC_REDUCTION ||
         (!is_scheduled && f->kind != FUNC_EXTERN && f->kind != FUNC_PREVIOUS && !f->twin);
}

// For a stage whose products have been simplified away.
static Stmt *plain_loops(LoopLevel *root, const Definition *def, Box box, Box storage) {
  Ir *ir = root->program->ir;
  Definition plain = *def;
  Stage *stage = arena_copy(&ir->arena, def->stage, sizeof *stage);
  Nest points = plain_nest(root->program, stage->func, target_has_gpu(root->program->target));
  stage->nest = (Nest){points.splits, .single_thread = points.single_thread};
  vec_each (over, stage->over) ir_push(ir, &stage->nest.loops, (Loop){over->var});
  vec_each (loop, points.loops) ir_push(ir, &stage->nest.loops, *loop);
  plain.stage = stage;
  return stage_loops(root, &plain, box, box, storage);
}

static void contract_on_gpu(Code *host, Products *p) {
  ModeList columns = p->groups[GROUP_COLUMNS];
  if (columns.count && columns.items->typical >= LEAST_PADDED)
    pad_group(p, GROUP_COLUMNS, RESULT_RUN);
  if (contract_on_tensor_cores(host, p)) return;
  Parts parts = allocate_parts(host, p, portable_parts(p));
  contract_portably(host, p, &parts);
  join_parts(host, p, &parts);
}

Stmt *produce_contraction(LoopLevel *root, const Definition *def, const Region *region,
                          Box storage) {
  Program *program = root->program;
  Ir *ir = program->ir;
  const Stage *stage = def->stage;
  Box box = region->computed[stage->index];
  bool with_definition = stage->index == 1 && contraction_takes_definition(root, def->unit);
  vec_each (follower, stage->contraction->followers)
    if (unit_of(program, follower->func)->root)
      give_root_storage(root, unit_of(program, follower->func));
  Products *p = describe_products(program, def, box, with_definition);
  if (!p) {
    Stmt *all = stmt_new(ir, STMT_BLOCK);
    if (with_definition) stmt_append(ir, all, plain_loops(root, def - 1, box, storage));
    stmt_append(ir, all, plain_loops(root, def, box, storage));
    vec_each (follower, stage->contraction->followers) {
      const Unit *unit = unit_of(program, follower->func);
      if (unit->root)
        stmt_append(
            ir, all,
            plain_loops(root, unit->definitions, unit->root->computed[0], unit->root->storage));
    }
    return all;
  }
  Stmt *produce = stmt_around(ir, STMT_PRODUCE, stmt_new(ir, STMT_BLOCK));
  produce->stage = stage;
  produce->produce = (ProducePayload){stage->func, .is_on_device = target_has_gpu(program->target)};
  Code code = {ir, stmt_body(produce), root->depth};
  if (produce->produce.is_on_device) {
    contract_on_gpu(&code, p);
    expect_no_calls_of_c(ir, stage, produce);
  } else {
    contract_on_cpu(&code, p);
  }
  return stmt_if(ir, p->used, with_versions(program, stage, produce), NULL);
}
