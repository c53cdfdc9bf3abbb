// Runs the autoscheduler's steps, which its header lists.
#include "compiler/autoschedule/autoschedule.h"

#include "compiler/autoschedule/write.h"

static void make_copies(const Graph *graph) {
  vec_each (entry, graph->nodes) {
    Node *node = *entry;
    if (!node->copy_for || node->place == PLACE_INLINE) continue;
    Directive directive = {DIRECTIVE_IN, .func = node->func, .other = node->copy_for->ir_stage};
    node->func = directive_apply(graph->ir, graph->pipeline, graph->target, &directive)->made;
  }
}

static const char *root_reason(const Node *node) {
  if (node->rule.is_written) return NULL;
  if (!node->root || !node->root->node)
    return "Kept whole, as its readers are in several loop nests.";
  return "Kept whole, which costs less than computing it again where it is read.";
}

static void place(const Graph *graph, const Node *node) {
  ScheduleBuilder builder = {graph, node->func->stages.items[0]};
  Level follows = node->rule.follows;
  if (node->rule.is_placed) return;
  if (node->place == PLACE_ROOT) {
    builder.reason = root_reason(node);
    builder_apply(&builder, (Directive){DIRECTIVE_COMPUTE_ROOT});
    write_layout(graph, node);
  } else if (node->place == PLACE_WRITTEN) {
    builder.reason = "What it reads is computed there.";
    // If this is illegal, the error points at the author's directive that forced it.
    builder_apply(&builder, (Directive){DIRECTIVE_COMPUTE_AT, follows.pos, .other = follows.stage,
                                        .names = {follows.loop}});
  } else if (node->place == PLACE_INLINE && node->func->kind == FUNC_PLAIN &&
             node->stages.count > 1) {
    builder.reason = "Its sums stay in registers.";
    builder_apply(&builder, (Directive){DIRECTIVE_COMPUTE_INLINE});
  }
}

// After inlining, more reads may turn out to be data-dependent.
static void note_gathers(const Body *body) {
  vec_each (footprint, body->footprints)
    footprint->access.node->is_gathered |= access_is_data_dependent(&footprint->access);
}

static void schedule(void *data) {
  Model *model = data;
  const Graph *graph = model->graph;
  search_places(model);
  make_copies(graph);
  Group *group = arena_new(model->arena, Group);
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Node *node = graph->nodes.items[i];
    if (node->stages.count && !node->copy_for) place(graph, node);
    for (int k = 0; k < node->stages.count && node->place == PLACE_ROOT; k++) {
      shape_group(model, group, &node->stages.items[k]);
      note_gathers(group->root.body);
      for (const Member *m = group->members; m < group->members + group->member_count; m++)
        for (int j = 0; j < m->node->stages.count; j++) note_gathers(m->loops[j].body);
      model->machine->write_group(graph, group);
    }
  }
}

void autoschedule(Ir *ir, Pipeline *pipeline, const Target *target, const Variation *variation) {
  if (!pipeline->wants_auto) return;
  Rules rules = rules_from_written(ir, pipeline, target);
  Graph graph = graph_build(ir, pipeline, target, &rules);
  graph.variation = variation;
  if (choose_contractions(&graph, &rules)) graph = graph_build(ir, pipeline, target, &rules);
  if (variation && variation->is_plain) {
    vec_each (node, graph.nodes) (*node)->rule.allowed &= ~(1U << PLACE_TILE | 1U << PLACE_STEP);
  } else {
    while (fuse_dependent_reductions(&graph, &rules))
      graph = graph_build(ir, pipeline, target, &rules);
    bool (*const rewrites[])(const Graph *, Rules *) = {choose_folds, choose_wavefronts,
                                                        factor_reductions};
    graph.variation = variation;
    for (int i = 0; i < COUNT_OF(rewrites); i++)
      if (rewrites[i](&graph, &rules)) graph = graph_build(ir, pipeline, target, &rules);
  }
  // The search's own memory is large, and of no use afterwards.
  Arena *arena = ir_new(ir, Arena);
  *arena = (Arena){.exhausted = ir->arena.exhausted, .owner = ir->arena.owner};
  Model model = {&graph, target_has_gpu(target) ? gpu_machine() : cpu_machine(), variation, arena};
  bool finished = diag_try(&ir->diag, schedule, &model);
  arena_release(arena);
  if (!finished) diag_escape(&ir->diag);
  schedule_finish(ir, pipeline, target);
}
