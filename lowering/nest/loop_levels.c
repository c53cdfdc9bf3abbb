// Builds the loop nest from the outside in, and at each site computes what is placed there.
//
//   g.compute_at(f, y)   gives   for f.y { allocate g { produce g { ... }  for f.x { ... } } }
#include "lowering/nest/loop_level.h"
#include "runtime/include/weft_runtime.h"

#include <string.h>

static int loop_named(const Nest *nest, const char *name) {
  for (int i = 0; i < nest->loops.count; i++)
    if (!strcmp(loop_name(&nest->loops.items[i]), name)) return i;
  return nest->loops.count;
}

static bool is_level(const Site *site, const Level *level) {
  if (!site->owner) return level->kind != LEVEL_LOOP;
  return level->kind == LEVEL_LOOP && level->stage == site->owner->stage &&
         loop_named(site->nest, level->loop) == site->loop;
}

Site *site_at(Site *site, const Level *level) {
  while (site->outer && !is_level(site, level)) site = site->outer;
  return site;
}

static bool is_inside(void *data, const Unit *unit, bool *is_here) {
  const Site *site = data;
  const Level *level = &unit->func->placement.compute;
  *is_here = is_level(site, level);
  if (!unit->func->stages.count) return false;
  if (level->kind == LEVEL_INLINE) return true;
  while (level->kind == LEVEL_LOOP && level->stage != site->owner->stage)
    level = &level->stage->func->placement.compute;
  return level->kind == LEVEL_LOOP && loop_named(site->nest, level->loop) <= site->loop;
}

bool threads_share_storage(const Site *outer, const Stage *stage, const Nest *nest) {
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

static Inference *infer_at(Site *site, Map fixed) {
  Inference *inference = ir_new(site->program->ir, Inference);
  *inference = (Inference){site->program, is_inside, site, fixed};
  if (fixed.count) inference->unfixed = site->regions->regions;
  infer_from_stage(inference, site->owner, site->points);
  return inference;
}

const Region *site_region(Site *site, const Unit *unit) {
  if (!site->owner) return unit->root;
  if (!site->regions) site->regions = infer_at(site, (Map){0});
  return map_get(&site->regions->regions, unit);
}

static Stmt *produce(Site *site, const Unit *unit, const Region *region) {
  Ir *ir = site->program->ir;
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  for (int k = 0; k < unit->func->stages.count; k++)
    stmt_append(ir, all,
                stage_loops(site, &unit->definitions[k], region->loops[k], region->computed[k],
                            region->storage));
  return all;
}

static bool has_ring(const Site *site, const Unit *unit) {
  return unit->func->placement.ring > 1 && site->var;
}

// What is stored at the site for the sake of a ring's producer runs ahead with it.
static Stmt *produce_ahead(Site *site, const Unit *unit, const Region *region) {
  Stmt *lets = site->lets;
  StmtList allocations = site->allocations;
  site->lets = stmt_new(site->program->ir, STMT_BLOCK);
  site->allocations = (StmtList){0};
  Stmt *s = site_close(site, produce(site, unit, region));
  site->lets = lets;
  site->allocations = allocations;
  return s;
}

static void check_runs_ahead(Site *site, const Unit *unit, const UnitList *here) {
  Inference reads = {site->program, is_inside, site};
  for (int k = 0; k < unit->func->stages.count; k++) {
    const Definition *def = &unit->definitions[k];
    infer_from_stage(&reads, def,
                     stage_points(site->program->ir, def, site_region(site, unit)->computed[k]));
    reads.wanted = (Map){0};
  }
  vec_each (other, *here) {
    if (map_get(&reads.regions, *other))
      ir_error(site->program->ir, unit->func->placement.ring_pos,
               "ring_buffer computes '%s' turns ahead, but it reads '%s', which is computed in the "
               "same loop; inline that, or compute it inside '%s' or further out",
               unit->func->name, (*other)->func->name, unit->func->name);
  }
}

static Stmt *produce_output(Site *site, Unit *unit) {
  Ir *ir = site->program->ir;
  bool is_private = !output_fits_buffer(unit);
  unit->layout =
      is_private ? allocate(site, site, unit, unit->root->storage, NULL) : &unit->argument;
  Stmt *s = produce(site, unit, unit->root);
  return is_private ? stmt_pair(ir, s, copy_output(site, unit)) : s;
}

Stmt *site_open(Site *site) {
  Ir *ir = site->program->ir;
  site->lets = stmt_new(ir, STMT_BLOCK);
  site->ahead = stmt_new(ir, STMT_BLOCK);
  Stmt *producers = stmt_new(ir, STMT_BLOCK);
  const UnitList *placed =
      map_get(site->placed, site->owner ? (const void *)site->owner->stage : site->program);
  UnitList here = {0};
  for (int i = 0; placed && i < placed->count; i++) {
    Unit *unit = placed->items[i];
    if (!is_level(site, &unit->func->placement.compute)) continue;
    unit->layout = NULL;
    if (site_region(site, unit)) ir_push(ir, &here, unit);
  }

  // What does not slide needs only enough for the new part of what does.
  Window *windows = ir_array(ir, Window, here.count);
  Map fixed = {0};
  for (int i = 0; i < here.count; i++) {
    windows[i] = slide(site, here.items[i], site_region(site, here.items[i]));
    if (windows[i].advance || has_ring(site, here.items[i]))
      ir_put(ir, &fixed, here.items[i], &windows[i].region);
  }
  const Inference *actual = fixed.count ? infer_at(site, fixed) : NULL;

  for (int i = 0; i < here.count; i++) {
    Unit *unit = here.items[i];
    const Window *window = &windows[i];
    const Region *region =
        actual && !map_get(&fixed, unit) ? map_get(&actual->regions, unit) : &window->region;
    if (!region) continue;
    if (unit->func->kind == FUNC_OUTPUT) {
      stmt_append(ir, producers, produce_output(site, unit));
      continue;
    }
    Site *origin = window->advance ? site_at(site, &unit->func->placement.store) : site;
    Box stored = origin == site ? region->storage : site_region(origin, unit)->storage;
    unit->layout = allocate(site, origin, unit, stored, window->fold);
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
    if (has_ring(site, unit)) {
      check_runs_ahead(site, unit, &here);
      int copies = unit->func->placement.ring;
      site->copies = site->copies && site->copies < copies ? site->copies : copies;
      site->cooperative |= site->in_kernel && unit->layout->async;
    }
    if (has_ring(site, unit))
      stmt_append(ir, site->ahead, produce_ahead(site, unit, region));
    else
      stmt_append(ir, producers, produce(site, unit, region));
    if (window->advance) stmt_append(ir, producers, window->advance);
  }
  return producers;
}

Stmt *site_close(Site *site, Stmt *body) {
  Ir *ir = site->program->ir;
  for (int i = site->allocations.count - 1; i >= 0; i--) {
    ir_push(ir, &site->allocations.items[i]->children, body);
    body = site->allocations.items[i];
  }
  if (stmt_is_empty(site->lets)) return body;
  stmt_append(ir, site->lets, body);
  return site->lets;
}

Stmt *build_loops(Program *program) {
  Ir *ir = program->ir;
  Map placed = {0};
  vec_each (entry, program->units) {
    Unit *unit = *entry;
    const Level *level = &unit->func->placement.compute;
    if (unit->func->kind == FUNC_INPUT && unit->root) unit->layout = &unit->argument;
    if (unit->func->kind == FUNC_INPUT || level->kind == LEVEL_INLINE) continue;
    const void *key = level->kind == LEVEL_LOOP ? (const void *)level->stage : program;
    if (!map_get(&placed, key)) ir_put(ir, &placed, key, ir_new(ir, UnitList));
    UnitList *list = map_get(&placed, key);
    ir_push(ir, list, unit);
  }
  Site root = {program, .placed = &placed};
  Stmt *producers = site_open(&root);
  return site_close(&root, producers);
}
