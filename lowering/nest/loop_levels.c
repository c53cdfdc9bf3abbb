// The `loops` pass: builds the loop nest from the outside in, and at each loop level allocates and
// computes the functions that the schedule places there.
//
//   g.compute_at(f, y)
//
// gives
//
//   for f.y { allocate g { produce g { ... }  for f.x { ... } } }
#include "ir/schedule/followers.h"
#include "lowering/combine/stages.h"
#include "lowering/contract/stages.h"
#include "runtime/include/weft_runtime.h"

#include <string.h>

static int loop_named(const Nest *nest, const char *name) {
  for (int i = 0; i < nest->loops.count; i++)
    if (!strcmp(loop_name(&nest->loops.items[i]), name)) return i;
  return nest->loops.count;
}

static bool is_level(const LoopLevel *here, const Level *level) {
  if (!here->owner) return level->kind != LEVEL_LOOP;
  return level->kind == LEVEL_LOOP && level->stage == here->owner->stage &&
         loop_named(here->nest, level->loop) == here->loop;
}

LoopLevel *enclosing_level(LoopLevel *here, const Level *level) {
  while (here->outer && !is_level(here, level)) here = here->outer;
  return here;
}

// The Inference.is_inside of a loop level.
static bool is_inside(void *data, const Unit *unit, bool *is_here) {
  const LoopLevel *here = data;
  const Level *level = &unit->func->placement.compute;
  *is_here = is_level(here, level);
  if (!unit->func->stages.count) return false;
  if (level->kind == LEVEL_INLINE) return true;
  while (level->kind == LEVEL_LOOP && level->stage != here->owner->stage)
    level = &level->stage->func->placement.compute;
  return level->kind == LEVEL_LOOP && loop_named(here->nest, level->loop) <= here->loop;
}

bool threads_share_storage(const LoopLevel *outer, const Stage *stage, const Nest *nest) {
  int innermost = 0;
  while (innermost < nest->loops.count && !loop_is_thread(nest->loops.items[innermost].kind))
    innermost++;
  const UnitList *placed = map_get(outer->placed, stage);
  for (int i = 0; placed && i < placed->count; i++) {
    const Level *home = &placed->items[i]->func->placement.hoist;
    if (innermost == nest->loops.count || home->stage != stage ||
        loop_named(nest, home->loop) > innermost)
      return true;
  }
  return false;
}

bool holds_producer(const LoopLevel *outer, const Stage *stage, const Loop *loop) {
  const UnitList *placed = map_get(outer->placed, stage);
  for (int i = 0; placed && i < placed->count; i++)
    if (!strcmp(placed->items[i]->func->placement.compute.loop, loop_name(loop))) return true;
  return false;
}

static Inference *infer_at(LoopLevel *here, Map fixed) {
  Inference *inference = ir_new(here->program->ir, Inference);
  *inference = (Inference){here->program, is_inside, here, fixed};
  if (fixed.count) inference->unfixed = here->regions->regions;
  infer_from_stage(inference, here->owner, here->points);
  return inference;
}

const Region *loop_level_region(LoopLevel *here, const Unit *unit) {
  if (!here->owner) return unit->root;
  if (!here->regions) here->regions = infer_at(here, (Map){0});
  return map_get(&here->regions->regions, unit);
}

Stmt *produce_stage(LoopLevel *here, const Unit *unit, const Region *region, int k, Box storage) {
  if (!k && unit->func->kind == FUNC_EXTERN)
    return produce_extern(here->program, unit, region->computed[0]);
  // A buffer that is updated in place holds its definition already.
  if (!k && (func_is_in_place(unit->func) || contraction_takes_definition(here, unit)))
    return stmt_new(here->program->ir, STMT_BLOCK);
  if (unit->func->stages.items[k]->nest.method == METHOD_CONTRACT)
    return produce_contraction(here, &unit->definitions[k], region, storage);
  return stage_loops(here, &unit->definitions[k], region->loops[k], region->computed[k], storage);
}

static Stmt *produce(LoopLevel *here, const Unit *unit, const Region *region) {
  Ir *ir = here->program->ir;
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  for (int k = 0; k < unit->func->stages.count; k++)
    stmt_append(ir, all, produce_stage(here, unit, region, k, region->storage));
  return all;
}

static bool has_ring(const LoopLevel *here, const Unit *unit) {
  return unit->func->placement.ring > 1 && here->var;
}

// Functions that are stored at this level only for a ring's producer must run ahead with it, so
// their lets and allocations go around the producer rather than around the loop's body.
static Stmt *produce_ahead(LoopLevel *here, const Unit *unit, const Region *region) {
  Stmt *lets = here->lets;
  StmtList allocations = here->allocations;
  here->lets = stmt_new(here->program->ir, STMT_BLOCK);
  here->allocations = (StmtList){0};
  Stmt *s = loop_level_close(here, produce(here, unit, region));
  here->lets = lets;
  here->allocations = allocations;
  return s;
}

static void check_runs_ahead(LoopLevel *here, const Unit *unit, const UnitList *same_level) {
  Inference reads = {here->program, is_inside, here};
  for (int k = 0; k < unit->func->stages.count; k++) {
    const Definition *def = &unit->definitions[k];
    infer_from_stage(
        &reads, def,
        stage_points(here->program->ir, def, loop_level_region(here, unit)->computed[k]));
    reads.wanted = (Map){0};
  }
  vec_each (other, *same_level) {
    if (map_get(&reads.regions, *other))
      ir_error(here->program->ir, unit->func->placement.ring_pos,
               "ring_buffer computes '%s' some iterations ahead, but it reads '%s', which is "
               "computed in the same loop; inline that, or compute it inside '%s' or further out",
               unit->func->name, (*other)->func->name, unit->func->name);
  }
}

void give_root_storage(LoopLevel *root, Unit *unit) {
  if (unit->layout) return;
  bool fits = unit->func->kind == FUNC_OUTPUT && output_fits_buffer(unit);
  unit->layout = fits ? &unit->argument : allocate(root, root, unit, unit->root->storage, NULL);
}

static bool is_produced_by_leader(Program *program, const Func *f) {
  return leader_of(f) && unit_of(program, leader_of(f))->root;
}

Stmt *produce_at_root(LoopLevel *here, Unit *unit) {
  Ir *ir = here->program->ir;
  give_root_storage(here, unit);
  Stmt *s = is_produced_by_leader(here->program, unit->func) ? stmt_new(ir, STMT_BLOCK)
            : has_fold(unit->func)                           ? produce_with_folds(here, unit)
                                                             : produce(here, unit, unit->root);
  if (unit->func->kind != FUNC_OUTPUT || unit->layout == &unit->argument) return s;
  return stmt_pair(ir, s, copy_box(here, unit, &unit->argument, unit->buffer, unit->func));
}

Stmt *loop_level_open(LoopLevel *here) {
  Ir *ir = here->program->ir;
  here->lets = stmt_new(ir, STMT_BLOCK);
  here->ring_producers = stmt_new(ir, STMT_BLOCK);
  Stmt *producers = stmt_new(ir, STMT_BLOCK);
  const UnitList *placed =
      map_get(here->placed, here->owner ? (const void *)here->owner->stage : here->program);
  UnitList units = {0};
  for (int i = 0; placed && i < placed->count; i++) {
    Unit *unit = placed->items[i];
    if (!is_level(here, &unit->func->placement.compute)) continue;
    unit->layout = NULL;
    if (loop_level_region(here, unit)) ir_push(ir, &units, unit);
  }

  if (!here->owner && has_repeat(here->program)) return produce_with_repeats(here, units);

  // Infer again from the windows: what feeds a sliding function need only cover its new part.
  Window *windows = ir_array(ir, Window, units.count);
  Map fixed = {0};
  for (int i = 0; i < units.count; i++) {
    windows[i] = slide(here, units.items[i], loop_level_region(here, units.items[i]));
    if (windows[i].advance || has_ring(here, units.items[i]))
      ir_put(ir, &fixed, units.items[i], &windows[i].region);
  }
  const Inference *actual = fixed.count ? infer_at(here, fixed) : NULL;

  for (int i = 0; i < units.count; i++) {
    Unit *unit = units.items[i];
    const Window *window = &windows[i];
    const Region *region =
        actual && !map_get(&fixed, unit) ? map_get(&actual->regions, unit) : &window->region;
    if (!region) continue;
    if (unit->func->kind == FUNC_OUTPUT || has_fold(unit->func) || leader_of(unit->func)) {
      stmt_append(ir, producers, produce_at_root(here, unit));
      continue;
    }
    LoopLevel *origin =
        window->advance ? enclosing_level(here, &unit->func->placement.store) : here;
    Box stored = origin == here ? region->storage : loop_level_region(origin, unit)->storage;
    unit->layout = allocate(here, origin, unit, stored, window->fold);
    for (int d = 0; d < stored.count; d++) {
      if (!unit->func->placement.dimensions[d].fold) continue;
      Expr extent = interval_extent(ir, window->region.storage.dims[d]);
      Stmt *fail =
          stmt_fail(ir, halide_error_code_fold_factor_too_small,
                    ir_format(ir, "fold_storage keeps too little of '%s'", unit->func->name));
      Expr too_small = make2(ir, OP_LT, make_index(ir, window->fold[d]), extent);
      stmt_append(
          ir, producers,
          stmt_if(ir, make2(ir, OP_AND, window->region.storage.used, too_small), fail, NULL));
    }
    if (has_ring(here, unit)) {
      check_runs_ahead(here, unit, &units);
      int copies = unit->func->placement.ring;
      here->copies = here->copies && here->copies < copies ? here->copies : copies;
      here->cooperative |= here->in_kernel && unit->layout->async;
    }
    if (has_ring(here, unit))
      stmt_append(ir, here->ring_producers, produce_ahead(here, unit, region));
    else
      stmt_append(ir, producers, produce(here, unit, region));
    if (window->advance) stmt_append(ir, producers, window->advance);
  }
  return producers;
}

Stmt *loop_level_close(LoopLevel *here, Stmt *body) {
  Ir *ir = here->program->ir;
  for (int i = here->allocations.count - 1; i >= 0; i--) {
    ir_push(ir, &here->allocations.items[i]->children, body);
    body = here->allocations.items[i];
  }
  if (stmt_is_empty(here->lets)) return body;
  stmt_append(ir, here->lets, body);
  return here->lets;
}

static Stmt *build_root(Program *program) {
  Ir *ir = program->ir;
  Map placed = {0};
  vec_each (entry, program->units) {
    Unit *unit = *entry;
    const Level *level = &unit->func->placement.compute;
    if (unit->func->kind == FUNC_INPUT && unit->root) unit->layout = &unit->argument;
    if (!unit->func->stages.count || level->kind == LEVEL_INLINE) continue;
    const void *key = level->kind == LEVEL_LOOP ? (const void *)level->stage : program;
    if (!map_get(&placed, key)) ir_put(ir, &placed, key, ir_new(ir, UnitList));
    UnitList *list = map_get(&placed, key);
    ir_push(ir, list, unit);
  }
  LoopLevel root = {program, .placed = &placed};
  Stmt *producers = loop_level_open(&root);
  return loop_level_close(&root, producers);
}

Stmt *build_loops(Program *program) { return with_tiny_version(program, build_root); }
