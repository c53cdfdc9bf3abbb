// Gives the costly parts of a stage that depend on few of its variables functions of their own, so
// that the search can store them. How a formula is cut into functions then matters less.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/precompute.h"

enum { LEAST_REUSE = 8, LEAST_WORK = 1 << 14 };

static bool precompute_for(const Graph *graph, Rules *rules, const StageNode *stage) {
  const Func *func = stage->node->func;
  Stage *ir_stage = stage->ir_stage;
  double points = box_volume(stage->box, first_axes(stage->axes));
  if (stage->is_scheduled || stage->node->rule.is_written || stage->node->rule.follows.kind ||
      stage->axes > MAX_DIMENSIONS || points * stage->node->runs < LEAST_WORK ||
      map_get(&rules->unbounded, func) || stage->node->rule.needs_host)
    return false;
  bool any = false;
  VariableSets sets = precomputable_sets(graph->ir, ir_stage);
  vec_each (set, sets) {
    if (box_volume(stage->box, *set) * LEAST_REUSE > points) continue;
    Directive directive = {DIRECTIVE_PRECOMPUTE};
    ScheduleBuilder builder = {graph, ir_stage,
                               "These parts are costly, and many points share them."};
    int count = 0;
    each_axis (a, *set) directive.names[count++] = builder_loop(&builder, (int)a);
    rule_for(graph->ir, rules, builder_apply(&builder, directive)->made);
    any = true;
  }
  return any;
}

bool precompute_invariants(const Graph *graph, Rules *rules) {
  bool any = false;
  vec_each (node, graph->nodes) {
    vec_each (stage, (*node)->stages)
      if (stage->ir_stage) any |= precompute_for(graph, rules, stage);
  }
  return any;
}
