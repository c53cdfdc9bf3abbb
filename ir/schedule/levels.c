// Walks outwards through the loop nest that a schedule describes.
#include "ir/schedule/internal.h"

static void cross(Between *b, const Loop *loop) {
  b->kinds |= KIND(loop->kind);
  b->count++;
  if (loop->kind != LOOP_SERIAL && loop->kind != LOOP_UNROLLED) b->concurrent = loop;
}

// Adds a stage's loops to `b`, in every specialisation: from `from` (null for the innermost) up to
// but not including `to` (null for all the rest). False if `to` is inside `from`.
static bool cross_stage(Between *b, const Stage *stage, const char *from, const char *to) {
  const Nest *nest;
  for (int n = 0; (nest = stage_nest(stage, n)); n++) {
    int first = from ? nest_find(nest, from) : 0,
        end = to ? nest_find(nest, to) : nest->loops.count;
    if (end < first) return false;
    for (int i = first; i < end; i++) cross(b, &nest->loops.items[i]);
    if (!to && nest->single_thread) b->kinds |= IN_SINGLE_THREAD;
  }
  return true;
}

Between levels_between(Level inner, Level outer) {
  Between b = {0};
  for (; inner.kind == LEVEL_LOOP; inner = inner.stage->func->placement.compute) {
    bool arrives = outer.kind == LEVEL_LOOP && inner.stage == outer.stage;
    b.encloses = cross_stage(&b, inner.stage, inner.loop, arrives ? outer.loop : NULL);
    if (arrives) return b;
  }
  b.encloses = outer.kind == LEVEL_ROOT;
  return b;
}

bool level_encloses_stage(Level level, const Stage *stage) {
  return level.kind == LEVEL_ROOT || level.stage == stage ||
         levels_between(stage->func->placement.compute, level).encloses;
}

const char *level_name(Ir *ir, Level level) {
  if (level.kind != LEVEL_LOOP) return "the root";
  return ir_format(ir, "loop '%s' of '%s'", level.loop, stage_name(ir, level.stage));
}
