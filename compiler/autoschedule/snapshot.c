// Copies every part of a pipeline that a directive may change in place.
#include "compiler/autoschedule/snapshot.h"

#include "ir/schedule/combiner.h"

#include <string.h>

static void save(Arena *arena, Snapshot *snapshot, void *place, size_t size) {
  if (size) vec_push(arena, snapshot, (SavedBytes){place, arena_copy(arena, place, size), size});
}

#define save_items(vec)                                                                            \
  save(arena, snapshot, (void *)(vec).items, sizeof *(vec).items *(size_t)(vec).count)

// A directive replaces a nest's lists by copies before it changes them.
static void save_stage(Arena *arena, Snapshot *snapshot, Stage *stage) {
  save(arena, snapshot, stage, sizeof *stage);
  save_items(stage->values);
  save_items(stage->over);
  save_items(stage->uses);
  save_items(stage->specializations);
  if (stage->combiner) save_items(stage->combiner->terms);
}

static void save_func(Arena *arena, Snapshot *snapshot, Func *func) {
  size_t dimensions = (size_t)func->dimensions;
  save(arena, snapshot, func, sizeof *func);
  save(arena, snapshot, func->placement.dimensions, sizeof(DimensionPlan) * dimensions);
  save(arena, snapshot, func->placement.storage_order, sizeof(int) * dimensions);
  save_items(func->stages);
  vec_each (stage, func->stages) save_stage(arena, snapshot, *stage);
}

Snapshot snapshot_take(Arena *arena, Pipeline *pipeline) {
  Snapshot *snapshot = &(Snapshot){0};
  save(arena, snapshot, pipeline, sizeof *pipeline);
  save_items(pipeline->funcs);
  vec_each (func, pipeline->funcs) save_func(arena, snapshot, *func);
  return *snapshot;
}

void snapshot_restore(const Snapshot *snapshot) {
  vec_each (saved, *snapshot) memcpy(saved->place, saved->bytes, saved->size);
}
