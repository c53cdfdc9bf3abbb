// The strategies that make updates simpler: `gather` and `merge_updates`. They come before the
// rules, as a function whose points stand alone has more places open to it.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/updates.h"

// Whether the scatter's loops would have to run in order.
static bool is_serial(Ir *ir, const Stage *stage) {
  vec_each (over, stage->over) {
    for (int d = 0; d < stage->func->dimensions; d++)
      if (expr_uses(ir, stage->left[d], over->var) && !update_separates(ir, stage, over->var))
        return true;
  }
  return false;
}

// Names the longest variable of each index, so that the loops which stay are the short ones.
static Directive gather_directive(const Graph *graph, const Stage *stage) {
  Estimator e = {graph->ir, graph->pipeline, &graph->rules->guesses};
  Directive directive = {DIRECTIVE_GATHER};
  int count = 0;
  for (int d = 0; d < stage->func->dimensions; d++) {
    const Over *longest = NULL;
    int variables = 0;
    vec_each (over, stage->over) {
      if (!expr_uses(graph->ir, stage->left[d], over->var)) continue;
      variables++;
      if (!longest ||
          span_extent(estimate_over(&e, over)) >= span_extent(estimate_over(&e, longest)))
        longest = over;
    }
    if (variables > 1) directive.names[count++] = longest->var->name;
  }
  return directive;
}

static bool is_left_to_search(const Pipeline *pipeline, const Func *func) {
  vec_each (other, pipeline->funcs)
    if ((*other)->placement.mentioned &&
        (*other == func || ((*other)->owner && (*other)->owner->func == func)))
      return false;
  return true;
}

static void gather_scatters(const Graph *graph, const Func *func) {
  vec_each (entry, func->stages) {
    Stage *stage = *entry;
    if (why_not_gathered(graph->ir, graph->pipeline, stage) ||
        !is_left_to_search(graph->pipeline, func) ||
        !takes_strategy(graph, stage, "gather", is_serial(graph->ir, stage)))
      continue;
    ScheduleBuilder builder = {graph, stage, "Each point can fetch the terms that land on it."};
    builder_apply(&builder, gather_directive(graph, stage));
  }
}

void rewrite_updates(const Graph *graph) {
  // A gather adds a function to the list.
  FuncList funcs = {0};
  vec_each (func, graph->pipeline->funcs)
    if (!func_is_pointwise(*func)) ir_push(graph->ir, &funcs, *func);
  vec_each (entry, funcs) {
    Func *func = *entry;
    gather_scatters(graph, func);
    if (why_updates_stay(graph->ir, graph->pipeline, func) ||
        !takes_strategy(graph, func->stages.items[0], "merge", true))
      continue;
    ScheduleBuilder builder = {graph, func->stages.items[0],
                               "Its updates write fixed points, so one pass can find them all."};
    builder_apply(&builder, (Directive){DIRECTIVE_MERGE_UPDATES});
  }
}
