// Searches over strategies, such as how to split a reduction. Each changes the pipeline, so it is
// applied, rated by a search over the rest, and taken back. The best plan is then written.
#include "compiler/autoschedule/autoschedule.h"

#include "compiler/autoschedule/snapshot.h"
#include "compiler/autoschedule/write.h"

#include <math.h>
#include <string.h>

// In the units of Model.effort.
enum {
  FIRST_EFFORT = 12000000,
  LATER_EFFORT = 2500000,
  STRATEGIES_EFFORT = 30000000,
  NODE_EFFORT = 1500,
  BYTES_PER_EFFORT = 4
};
enum { MOST_REBUILT_STAGES = 2000 };
enum { MANY_FUNCTIONS = 40 }; // Past these, the budget for code grows with their root.

// The model knows less about strategies than the rules that suggest them, so another must gain
// this, or the second if the model only roughly counts its work.
static const double STRATEGY_GAIN = 0.9, UNCOUNTED_GAIN = 0.6;
// A call this quick, in nanoseconds, is not worth a long search.
static const double QUICK = 20e3;

typedef struct Attempt {
  Plan plan;
  Vec(Option) options;
  double cost;
} Attempt;

typedef struct Scheduler {
  Ir *ir;
  Pipeline *pipeline;
  const Target *target;
  const Variation *variation;
  Arena kept, scratch; // A search's own memory is large, and of no use afterwards.
  Snapshot snapshot;
  int64_t effort;
  Estimate *estimate;
} Scheduler;

// Applies the plan's strategies to the pipeline as its author left it.
static Graph *apply_strategies(Scheduler *s, const Plan *plan) {
  Ir *ir = s->ir;
  snapshot_restore(&s->snapshot);
  Rules *rules = ir_new(ir, Rules);
  Graph *graph = ir_new(ir, Graph);
  *rules = (Rules){.variation = s->variation, .plan = plan};
  *graph = (Graph){ir, s->pipeline, s->target, .rules = rules};
  rules->versions.assumes_sizes = takes_strategy(graph, NULL, "versions", true);
  rules->guesses = guess_sizes(ir, s->pipeline);
  rewrite_updates(graph);
  add_written_rules(ir, rules, s->pipeline, s->target);
  bool (*const steps[])(const Graph *,
                        Rules *) = {choose_step_orders,      precompute_invariants,
                                    choose_contractions,     fuse_dependent_reductions,
                                    fuse_sibling_reductions, choose_folds,
                                    choose_wavefronts,       choose_planes,
                                    factor_reductions,       fold_merges};
  bool is_stale = true;
  int rebuilt = 0;
  for (int i = 0; i <= COUNT_OF(steps); i++) {
    if (is_stale) {
      *graph = graph_build(ir, s->pipeline, s->target, rules);
      s->effort += (int64_t)NODE_EFFORT * graph->stage_count;
    }
    is_stale = i < COUNT_OF(steps) && steps[i](graph, rules);
    // These fuse a pair at a time, and the graph is built anew after each.
    if (is_stale &&
        (steps[i] == fuse_dependent_reductions || steps[i] == fuse_sibling_reductions) &&
        (rebuilt += graph->stage_count) < MOST_REBUILT_STAGES)
      i--;
  }
  if (!rules->versions.has_sizes) rules->options.items->offered = 1U << rules->options.items->taken;
  return graph;
}

static Model start_model(Scheduler *s, Graph *graph) {
  const double spread = 0.9;
  const Machine *machine = target_has_gpu(s->target) ? gpu_machine() : cpu_machine();
  Model model = {graph, machine, s->variation, .weights = {machine->weights, machine->weight_count},
                 .arena = &s->scratch};
  uint32_t seed = s->variation ? s->variation->weights_seed : 0;
  for (int i = 0; i < machine->weight_count; i++) {
    double draw = (double)(hash_mix(hash_mix(seed, (uint64_t)i), 0) >> 40 & 0xffff) / 0x8000 - 1;
    model.weights.value[i] =
        machine->weights[i].fitted * (seed && i != FEATURE_OVERLAP ? exp(spread * draw) : 1);
  }
  // Each function that is likely to be stored gets its share of the budget.
  int stored = 0;
  vec_each (node, graph->nodes)
    stored += !(*node)->is_pointwise && !(*node)->copy_for && (*node)->stages.count &&
              (*node)->func->kind != FUNC_REDUCTION;
  double many = most(stored / (double)MANY_FUNCTIONS, 1);
  model.code_budget = machine->code_budget * sqrt(many);
  // Among many groups, one's gain counts for less against the length that it adds.
  model.doubling_length = 4 * machine->code_budget / least(pow(many, 3), stored / 3.0 + 1);
  // Very many kernels are slow to compile as it is, and each has several versions.
  if (many > 2 && target_has_gpu(s->target)) {
    model.code_budget = machine->code_budget;
    model.doubling_length /= 4;
  }
  model.longest = model.code_budget / most(stored, machine->least_shares);
  return model;
}

static void release_scratch(Scheduler *s) {
  arena_release(&s->scratch);
  s->scratch = (Arena){.exhausted = s->ir->arena.exhausted, .owner = s->ir->arena.owner};
}

// `start` has the strategies to take, and where to start the search from.
static Attempt attempt(Scheduler *s, const Plan *start) {
  size_t before = s->ir->arena.total;
  Graph *graph = apply_strategies(s, start);
  // What the strategies look at stays in memory.
  s->effort += (int64_t)(s->ir->arena.total - before) / BYTES_PER_EFFORT;
  Model model = start_model(s, graph);
  Attempt result = {0};
  vec_each (option, graph->rules->options) {
    vec_push(&s->kept, &result.options, *option);
    plan_set(&s->kept, &result.plan, (Decision){option->name, 1, {option->taken}});
  }
  bool is_quick = pipeline_floor(graph) < QUICK / 100;
  result.cost =
      search_schedule(&model, start, (start ? LATER_EFFORT : FIRST_EFFORT) / (is_quick ? 8 : 1),
                      &s->kept, &result.plan);
  s->effort += model.effort;
  release_scratch(s);
  return result;
}

static double strategy_noise(const Scheduler *s, const Option *option, int value) {
  const double spread = 0.5;
  uint64_t name = name_hash(option->name);
  uint32_t seed = s->variation ? s->variation->seeds[name % VARIATION_SEEDS] : 0;
  double draw =
      (double)(hash_mix(hash_mix(hash_mix(seed, name), (uint64_t)value), 0) >> 40 & 0xffff) /
          0x8000 -
      1;
  return seed ? exp(spread * draw) : 1;
}

// Tries the other values of each option that `known` lacks. One value may offer new options, as
// giving up a `reduce` offers `rfactor`, and those are tried before it is judged.
static Attempt try_strategies(Scheduler *s, Attempt best, const Plan *known) {
  Attempt first = best;
  for (int i = first.options.count - 1; i >= 0; i--) {
    const Option *option = &first.options.items[i];
    if (plan_find(known, option->name) || !plan_find(&best.plan, option->name)) continue;
    each_axis (value, option->offered & ~(1U << option->taken)) {
      if (s->effort > STRATEGIES_EFFORT || best.cost < QUICK) return best;
      Plan start = plan_copy(&s->kept, &best.plan);
      plan_set(&s->kept, &start, (Decision){option->name, 1, {(int)value}});
      Attempt next = attempt(s, &start);
      if (!known) next = try_strategies(s, next, &start);
      bool is_usual = plan_find(&best.plan, option->name)->values[0] == option->usual;
      if (next.cost * strategy_noise(s, option, (int)value) < best.cost * (!is_usual ? 1
                                                                           : option->is_rough
                                                                               ? UNCOUNTED_GAIN
                                                                               : STRATEGY_GAIN))
        best = next;
    }
  }
  return best;
}

// ---- Writing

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
  if (node->copy_for) return "A copy in the order in which it is read.";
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

// Calls `visit` on each group, readers first, once it has the plan's shape.
static void each_group(Scheduler *s, Model *model,
                       void (*visit)(Scheduler *, const Model *, const Group *, double time)) {
  Group *group = arena_new(model->arena, Group);
  for (int i = model->graph->nodes.count - 1; i >= 0; i--) {
    Node *node = model->graph->nodes.items[i];
    bool is_root = node->place == PLACE_ROOT || node->place == PLACE_WRITTEN;
    if (!visit && node->stages.count && (!node->copy_for || is_root)) place(model->graph, node);
    for (int k = 0; k < node->stages.count && is_root; k++) {
      group_gather(model, group, &node->stages.items[k]);
      ShapeChoice shape = choose_shape(model, group, NULL);
      if (visit)
        visit(s, model, group, shape.time * node->runs);
      else if (node->stages.items[k].is_scheduled)
        write_given_versions(model, &node->stages.items[k]);
      else if (node->place == PLACE_ROOT)
        model->machine->write_group(model->graph, group);
    }
  }
}

static void add_estimate(Scheduler *s, const Model *model, const Group *group, double time) {
  const StageNode *stage = group->root.body->stage;
  (void)model;
  ir_push(s->ir, &s->estimate->groups,
          (GroupEstimate){stage_key(&s->ir->arena, stage), group->work, stage->node->runs, time});
  s->estimate->nanoseconds += time;
}

static void warn(Scheduler *s, const Model *model, const Group *group, double time) {
  warn_of_distance(model, group, time, s->estimate);
}

static void write_plan(Scheduler *s, const Plan *plan) {
  Model model = start_model(s, apply_strategies(s, plan));
  model.fixed = plan;
  follow_plan(&model);
  *s->estimate = (Estimate){plan_text(&s->ir->arena, plan), model.weights,
                            .floor_nanoseconds = pipeline_floor(model.graph)};
  each_group(s, &model, add_estimate);
  if (!s->variation) each_group(s, &model, warn);
  make_copies(model.graph);
  each_group(s, &model, NULL);
}

static void schedule(void *data) {
  Scheduler *s = data;
  const Variation *variation = s->variation;
  s->snapshot = snapshot_take(&s->kept, s->pipeline);
  Attempt best = {0};
  if (variation && variation->plan)
    best.plan = plan_parse(&s->kept, variation->plan);
  else
    best = attempt(s, NULL);
  if (!variation || !variation->is_random) best = try_strategies(s, best, NULL);
  write_plan(s, &best.plan);
}

const Estimate *autoschedule(Ir *ir, Pipeline *pipeline, const Target *target,
                             const Variation *variation) {
  if (!pipeline->wants_auto) return NULL;
  Arena arena = {.exhausted = ir->arena.exhausted, .owner = ir->arena.owner};
  Scheduler *s = ir_new(ir, Scheduler);
  *s = (Scheduler){ir, pipeline, target, variation, arena, arena, .estimate = ir_new(ir, Estimate)};
  bool finished = diag_try(&ir->diag, schedule, s);
  arena_release(&s->kept);
  arena_release(&s->scratch);
  if (!finished) diag_escape(&ir->diag);
  schedule_finish(ir, pipeline, target);
  return s->estimate;
}
