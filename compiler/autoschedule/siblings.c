// Joins reductions that go over the same values, such as a sum and a sum of squares, so that one
// pass finds them all.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/siblings.h"

enum { LEAST_WORK = 1 << 14, NEARBY = 12 };

static bool is_free(Rules *rules, const Node *node) {
  if (node->copy_for || node->stages.count != 2 || node->is_short || node->rule.is_written ||
      node->rule.follows.kind || !(node->rule.allowed & 1U << PLACE_ROOT) ||
      map_get(&rules->unbounded, node->func))
    return false;
  const StageNode *update = &vec_last(node->stages);
  return !update->is_scheduled &&
         box_volume(update->box, update->free | update->ordered) >= LEAST_WORK;
}

bool fuse_sibling_reductions(const Graph *graph, Rules *rules) {
  Node *const *nodes = graph->nodes.items;
  for (int i = 0; i < graph->nodes.count; i++) {
    for (int j = i - 1; j >= 0 && j >= i - NEARBY && is_free(rules, nodes[i]); j--) {
      Stage *later = nodes[i]->func->stages.items[1];
      if (!is_free(rules, nodes[j])) continue;
      Stage *earlier = nodes[j]->func->stages.items[1];
      if (!are_siblings(graph->ir, graph->pipeline, later, earlier) ||
          !takes_strategy(graph, later, "join", true))
        continue;
      ScheduleBuilder builder = {graph, later, "One pass over the same values finds both."};
      rule_for(graph->ir, rules,
               builder_apply(&builder, (Directive){DIRECTIVE_FUSE_WITH, .other = earlier})->made);
      return true;
    }
  }
  return false;
}
