// Offers staged copies. Each starts out inlined, which is the same as having none, and the search
// may give it a place and a layout.
#include "compiler/autoschedule/graph.h"

enum { WORTH_STAGING = 8 };

// Whether a reduction reads the same values for many points, as a matrix product does.
static bool is_reused(const StageNode *stage, const Access *read) {
  return (read->axes & stage->ordered) && (read->axes & stage->free) &&
         box_volume(stage->box, stage->free & ~read->axes) >= WORTH_STAGING;
}

// Whether it shrinks a function that a later stage reads too, as in a pyramid. That function cannot
// be in the tiles of both, but it can be inlined into a copy that is in these.
static bool shrinks_shared_function(const StageNode *stage, const Access *read) {
  const Func *func = read->node->func;
  bool shrinks = false;
  for (int d = 0; d < read->node->dimensions; d++)
    each_axis (a, stage->free) shrinks |= index_factor(&read->index[d], (int)a) > 1;
  return shrinks && (read->taps > 2 || read->axes & stage->ordered) && read->node->is_live &&
         func->kind == FUNC_PLAIN && func_is_expression(func) && !func->is_boundary &&
         !access_is_data_dependent(read);
}

// Whether some lane that the stage might take crosses the rows of an input.
static bool may_cross_rows(const StageNode *stage, const Access *read) {
  if (read->node->func->kind != FUNC_INPUT || access_is_data_dependent(read)) return false;
  Axes along_rows = read->node->dimensions ? index_axes(&read->index[0]) : 0;
  Axes lanes = stage->ordered ? stage->lanes : stage->lane < 0 ? 0 : AXIS(stage->lane);
  return lanes & read->axes & ~along_rows && box_volume(stage->box, along_rows) > NARROW;
}

// A copy for a definition also takes the original's place in the function's updates.
static bool updates_may_read(const StageNode *stage, const Node *source) {
  for (int k = 1; k < stage->node->stages.count && !stage->ir_stage->index; k++) {
    vec_each (read, stage->node->stages.items[k].reads)
      if (read->node == source || read->node->func->kind == FUNC_REDUCTION) return true;
  }
  return false;
}

static bool may_be_copied(const Rules *rules, const StageNode *stage, const Node *source) {
  const Func *func = source->func;
  return source != stage->node && !source->copy_for && !source->rule.follows.kind &&
         source->rule.allowed != 1U << PLACE_WRITTEN && !updates_may_read(stage, source) &&
         !map_get(&rules->unbounded, func) && func->kind != FUNC_COUNTER;
}

static void offer_copy(Ir *ir, StageNode *stage, Node *original) {
  Node *copy = ir_new(ir, Node);
  *copy = (Node){.func = original->func,
                 .name = original->name,
                 .copy_for = stage,
                 .dimensions = original->dimensions,
                 .bytes = original->bytes,
                 .dense = -1,
                 .rule = {1U << PLACE_INLINE | 1U << PLACE_TILE | 1U << PLACE_STEP}};
  if (original->func->kind == FUNC_INPUT && !original->func->twin)
    copy->rule.allowed |= 1U << PLACE_ROOT;
  vec_each (read, stage->reads)
    if (read->node == original) read->node = copy;
  ir_push(ir, &original->copies, copy);
}

void offer_copies(Ir *ir, const Rules *rules, StageNode *stage) {
  const Func *func = stage->node->func;
  // These read whole buffers, or at a fixed moment.
  bool keeps_originals = !stage->ir_stage->index && (func->kind == FUNC_FINAL || func->twin);
  if (stage->is_scheduled || func->reads_owner || stage->varying || keeps_originals ||
      map_get(&rules->unbounded, func))
    return;
  // A copy would also take the place of the original in the stage's inline reductions.
  vec_each (read, stage->reads)
    if (read->node != stage->node && read->node->func->kind == FUNC_REDUCTION) return;
  vec_each (read, stage->reads) {
    bool is_wanted = (is_reused(stage, read) && !stage->node->is_short) ||
                     may_cross_rows(stage, read) || shrinks_shared_function(stage, read);
    if (is_wanted && may_be_copied(rules, stage, read->node)) offer_copy(ir, stage, read->node);
  }
}
