// Chooses which `over` variable of a sum is innermost. Dot products and staged operands go along
// that one, so `over i in 0..3, j in 0..3, c in w.c` is better as `over c in w.c, i in 0..3, j in
// 0..3`.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/updates.h"

enum { LEAST_STEPS = 16, LEAST_WORK = 1 << 14 };

static int longest_step(const StageNode *stage) {
  int longest = step_axis(stage);
  each_axis (a, stage->ordered)
    if (stage_extent(stage, a) > stage_extent(stage, longest)) longest = (int)a;
  return longest;
}

// Whether some operand is dense along the axis.
static bool runs_along(const StageNode *stage, int axis) {
  vec_each (read, stage->reads)
    if (read->node->dense >= 0 && moving_dimension(read, axis) == read->node->dense) return true;
  return false;
}

static bool is_free(const Graph *graph, const StageNode *stage) {
  return stage->ir_stage && !stage->is_scheduled && !stage->node->rule.is_written &&
         !stage->node->impure && !stage->node->is_short && !stage->node->func->reads_owner &&
         box_volume(stage->box, stage->free | stage->ordered) >= LEAST_WORK &&
         !why_steps_stay(graph->ir, graph->pipeline, stage->ir_stage);
}

bool choose_step_orders(const Graph *graph, Rules *rules) {
  (void)rules;
  bool any = false;
  vec_each (node, graph->nodes) {
    vec_each (stage, (*node)->stages) {
      if (!stage->ordered || stage_extent(stage, step_axis(stage)) >= 2 * NARROW) continue;
      int longest = longest_step(stage);

      if (stage_extent(stage, longest) < LEAST_STEPS || !is_free(graph, stage) ||
          !takes_strategy(graph, stage->ir_stage, "order", runs_along(stage, longest)))
        continue;
      ScheduleBuilder builder = {graph, stage->ir_stage, "Its longest loop goes innermost."};
      builder_apply(&builder, (Directive){DIRECTIVE_REORDER_STEPS,
                                          .names = {builder_loop(&builder, longest)}});
      any = true;
    }
  }
  return any;
}
