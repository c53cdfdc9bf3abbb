// Takes back the directives that were applied to a pipeline, so that others can be tried.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_SNAPSHOT_H
#define WEFT_COMPILER_AUTOSCHEDULE_SNAPSHOT_H

#include "ir/core/pipeline.h"

typedef struct SavedBytes {
  void *place;
  const void *bytes;
  size_t size;
} SavedBytes;

typedef Vec(SavedBytes) Snapshot;

Snapshot snapshot_take(Arena *arena, Pipeline *pipeline);
// May be called any number of times.
void snapshot_restore(const Snapshot *snapshot);

#endif
