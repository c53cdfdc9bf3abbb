// Which dimension of a function is dense in memory, and which axis of a stage has its vectors or
// threads: where the search starts, and what else it may try.
#include "compiler/autoschedule/graph.h"

#include "ir/schedule/updates.h"

#include <math.h>

enum { WIDE = 8 };

int moving_dimension(const Access *access, int axis) {
  int found = -1;
  for (int d = access->node->dimensions - 1; d >= 0; d--)
    if (index_axes(&access->index[d]) & AXIS(axis)) found = d;
  return found;
}

// The first of `axes` that is wide, or else the longest.
static int widest(const Span *box, Axes axes) {
  int best = -1;
  each_axis (a, axes) {
    if (span_extent(box[a]) >= WIDE) return (int)a;
    if (best < 0 || span_extent(box[a]) > span_extent(box[best])) best = (int)a;
  }
  return best;
}

// -1 if the search may choose.
static int fixed_layout(const Rules *rules, const Node *node) {
  const Func *func = node->func;
  if (node->copy_for) return -1;
  const Symbol *asked = map_get(&rules->dense, func);
  if (asked) return asked->dimension;
  for (int d = 0; func->shape && d < func->dimensions; d++)
    if (func->shape[d].fixed_stride && expr_is_int(func->shape[d].fixed_stride, 1)) return d;
  if (func->placement.is_order_fixed) return func->placement.storage_order[0];
  bool follows_previous = func->kind == FUNC_PREVIOUS || func->kind == FUNC_NEXT;
  if (func->shape || (func->needs_root && !follows_previous)) return 0;
  if (node->rule.is_written) return func->placement.storage_order[0];
  // The two buffers of a `repeat` must agree.
  return follows_previous ? widest(node->region, first_axes(node->dimensions)) : -1;
}

int usual_lane(const Target *target, const StageNode *stage) {
  if (stage->given && stage->given->lanes) return stage->given->lane;
  if (stage->axes > MAX_DIMENSIONS) return -1;
  int dense = stage->node->dense;
  // A GPU's threads go along the rows that they copy from global memory.
  const Node *original = stage->node->copy_for ? stage->reads.items->node : NULL;
  if (original && target_has_gpu(target) && original->func->kind == FUNC_INPUT)
    dense = original->dense;
  int lane =
      dense < 0 ? -1 : widest(stage->box, index_axes(&stage->write.index[dense]) & stage->free);
  // Vectors along a compaction would be stored one lane at a time, each under a branch.
  if (!target_has_gpu(target) && !stage->ordered && access_is_data_dependent(&stage->write) &&
      lane >= 0)
    return lane;
  return lane < 0 || stage_extent(stage, lane) <= NARROW ? widest(stage->box, stage->free) : lane;
}

// Whether a CPU's vectors can lie along its steps, and be summed across their lanes.
static bool may_sum_lanes(Ir *ir, const StageNode *stage) {
  const Node *node = stage->node;
  if (!stage->ir_stage || stage->varying || stage->write.axes & stage->ordered ||
      access_is_data_dependent(&stage->write) || node->func->reads_owner)
    return false;
  vec_each (read, stage->reads)
    if (read->node->func->reads_owner) return false;
  return stage->ordered && update_accumulations(ir, stage->ir_stage);
}

static void list_lanes(Ir *ir, const Target *target, StageNode *stage) {
  if (stage->is_scheduled || stage->axes > MAX_DIMENSIONS) return;
  bool sums_lanes = !target_has_gpu(target) && may_sum_lanes(ir, stage);
  each_axis (a, stage->free | (sums_lanes ? stage->ordered : 0))
    if (stage_extent(stage, a) >= NARROW &&
        !(stage->ordered & AXIS(a) && stage->dynamic[a] & DYNAMIC_CHANNELS))
      stage->lanes |= AXIS(a);
  if (stage->lane >= 0) stage->lanes |= AXIS(stage->lane);
}

void start_layout(Estimator *e, const Rules *rules, const Target *target, Node *node) {
  int fixed = node->dimensions ? fixed_layout(rules, node) : -1;
  if (fixed >= 0)
    node->dense = fixed;
  else if (node->impure & 1) // If an update scatters along dimension 0, its bins stay together.
    node->dense = 0;
  else if (node->dense < 0 || span_extent(node->region[node->dense]) < WIDE)
    node->dense = widest(node->region, first_axes(node->dimensions));
  for (int d = 0; d < node->dimensions && fixed < 0; d++)
    if (span_extent(node->region[d]) > 1 || d == node->dense) node->layouts |= 1U << d;
  node->second = node->packable = -1;
  if (node_is_argument(node)) {
    node->packable = packable_dimension(e, node->func);
    for (int d = 0; d < node->dimensions; d++)
      node->strides[d] = fabs((double)expected_stride(e, node->func, d, &node->stride_facts[d]));
  }
  vec_each (stage, node->stages) {
    stage->lane = usual_lane(target, stage);
    list_lanes(e->ir, target, stage);
  }
}
