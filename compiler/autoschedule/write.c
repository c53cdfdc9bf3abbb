// What writing directives for a CPU and for a GPU have in common.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/followers.h"

#include <string.h>

void names_add(Names *names, const char *name) {
  if (name && names->count < MAX_LOOPS) names->items[names->count++] = name;
}

void names_join(Names *names, const Names *more) {
  for (int i = 0; i < more->count; i++) names_add(names, more->items[i]);
}

const Directive *builder_apply(ScheduleBuilder *builder, Directive directive) {
  const Graph *graph = builder->graph;
  if (directive_is_for_stage(directive.kind))
    directive.stage = builder->stage;
  else
    directive.func = builder->stage->func;
  directive.within = builder->version;
  directive.reason = builder->reason;
  builder->reason = NULL;
  return directive_apply(graph->ir, graph->pipeline, graph->target, &directive);
}

Expr builder_number(const ScheduleBuilder *builder, double value) {
  return expr_int(builder->graph->ir, TYPE_I32, (int64_t)least(most(value, 1), 1 << 30));
}

static const Nest *nest_of(const ScheduleBuilder *builder) {
  vec_each (version, builder->stage->specializations)
    if (builder->version && version->condition == builder->version->values[0])
      return &version->nest;
  return &builder->stage->nest;
}

const char *builder_loop(const ScheduleBuilder *builder, int axis) {
  const Stage *stage = builder->stage;
  int over = axis - stage->func->dimensions;
  const Symbol *var = over < 0 ? stage->func->coordinates[axis] : stage->over.items[over].var;
  vec_each (loop, nest_of(builder)->loops)
    if (loop->var == var) return loop_name(loop);
  return NULL;
}

static bool is_taken(const ScheduleBuilder *builder, const char *name) {
  const Func *func = builder->stage->func;
  vec_each (loop, nest_of(builder)->loops)
    if (!strcmp(loop_name(loop), name)) return true;
  // A factored loop becomes a dimension.
  for (int d = 0; d < func->dimensions; d++)
    if (!strcmp(func->coordinates[d]->name, name)) return true;
  return false;
}

const char *builder_fresh_name(const ScheduleBuilder *builder, const char *stem,
                               const char *ending) {
  const char *name = ir_format(builder->graph->ir, "%.100s%s", stem, ending);
  while (is_taken(builder, name)) name = ir_format(builder->graph->ir, "%s_", name);
  return name;
}

const char *builder_split(ScheduleBuilder *builder, const char *loop, const char *ending,
                          double factor, Tail tail) {
  const char *inner = builder_fresh_name(builder, loop, ending);
  builder_apply(builder, (Directive){DIRECTIVE_SPLIT, .names = {loop, loop, inner},
                                     .values = {builder_number(builder, factor)}, .tail = tail});
  return inner;
}

// compute_at(f, x) means the last stage of f that has a loop x. So a definition that is followed
// by updates needs loop names that they lack.
static bool is_followed_by_updates(const Stage *stage) {
  return !stage->index && stage->func->stages.count > 1;
}

const char *builder_split_outer(ScheduleBuilder *builder, const char *loop, double factor,
                                Tail tail) {
  const char *outer =
      builder_fresh_name(builder, loop, is_followed_by_updates(builder->stage) ? "o_first" : "o");
  builder_apply(builder, (Directive){DIRECTIVE_SPLIT, .names = {loop, outer, loop},
                                     .values = {builder_number(builder, factor)}, .tail = tail});
  return outer;
}

static Directive with_names(DirectiveKind kind, const Names *names) {
  Directive directive = {kind};
  for (int i = 0; i < names->count; i++) directive.names[i] = names->items[i];
  return directive;
}

void builder_unroll(ScheduleBuilder *builder, const char *loop, double factor) {
  builder_apply(builder, (Directive){DIRECTIVE_UNROLL, .names = {loop},
                                     .values = {builder_number(builder, factor)}});
}

void builder_mark(ScheduleBuilder *builder, DirectiveKind kind, const Names *loops) {
  if (kind == DIRECTIVE_GPU_BLOCKS || kind == DIRECTIVE_GPU_THREADS) {
    if (loops->count) builder_apply(builder, with_names(kind, loops));
    return;
  }
  for (int i = 0; i < loops->count; i++)
    builder_apply(builder, (Directive){kind, .names = {loops->items[i]}});
}

void builder_reorder(ScheduleBuilder *builder, const Names *order) {
  const Nest *nest = nest_of(builder);
  bool same = true;
  // The loops that it leaves out are the innermost.
  int first = nest->loops.count - order->count;
  for (int i = 0; i < order->count; i++)
    same &= !strcmp(order->items[i], loop_name(&nest->loops.items[first + i]));
  if (!same) builder_apply(builder, with_names(DIRECTIVE_REORDER, order));
}

void builder_fuse(ScheduleBuilder *builder, Names *loops, int first) {
  if (loops->count <= first + 1) return;
  const char *both =
      builder_fresh_name(builder, "tile", is_followed_by_updates(builder->stage) ? "_first" : "");
  for (int i = first + 1; i < loops->count; i++) {
    builder_apply(builder, (Directive){DIRECTIVE_FUSE,
                                       .names = {loops->items[first], loops->items[i], both}});
    loops->items[first] = both;
  }
  loops->count = first + 1;
}

Stage *stage_to_write(const StageNode *stage) {
  const Func *func = stage->node->func;
  Stage *ir_stage = func->stages.items[stage - stage->node->stages.items];
  // The stage that starts an inline reduction follows the loops of its update.
  return stage->is_scheduled || (func->kind == FUNC_REDUCTION && !ir_stage->index) ? NULL
                                                                                   : ir_stage;
}

void split_register_tile(ScheduleBuilder *builder, const Loops *loops, const char *const *names,
                         bool splits_lane, Names *vector, Names *unrolled) {
  const StageNode *stage = loops->body->stage;
  each_axis (a, (stage->free | stage->ordered) & first_axes(MAX_DIMENSIONS)) {
    if (loops->reg_tile->size[a] == 1 || ((int)a == stage->lane && !splits_lane)) continue;
    names_add((int)a == stage->lane ? vector : unrolled,
              builder_split(builder, names[a], "i", loops->reg_tile->size[a],
                            loops->padded & AXIS(a) ? TAIL_ROUND_UP : TAIL_AUTO));
  }
}

void split_steps(ScheduleBuilder *builder, const Group *group, const Loops *loops,
                 const char *const *names, Names *inner, Names *outer) {
  const StageNode *stage = loops->body->stage;
  bool has_staged_operands = group_has_staged_operands(group, stage);
  if (has_staged_operands && group->step > 1)
    names_add(inner, builder_split(builder, names[stage->staged_axis], "i",
                                   least(group->step, stage_extent(stage, stage->staged_axis)),
                                   TAIL_AUTO));
  if (has_staged_operands) names_add(outer, names[stage->staged_axis]);
  each_axis (a, stage->ordered & ~stage->varying)
    if (!has_staged_operands || (int)a != stage->staged_axis)
      names_add(has_staged_operands ? outer : inner, names[a]);
}

const char *member_reason(const Graph *graph, const Member *member) {
  const Node *node = member->node;
  if (node->copy_for && node->stages.items->reads.items->node->dense != node->dense)
    return "Transposed, so that both sides of the transpose go along rows.";
  if (node->copy_for) return "A compact copy, as many points read the same values.";
  if (node->place == PLACE_STEP)
    return ir_format(graph->ir, "Each step of %s computes what it needs.",
                     stage_name(graph->ir, node->reduction->ir_stage));
  if (member->slides) return "Slides a few rows ahead of its readers, and so stays in the cache.";
  return "Computed in each tile, which saves a trip through memory.";
}

void write_layout(const Graph *graph, const Node *node) {
  Func *func = node->func;
  // A `next` shares the layout of its `previous`, and C expects the first stride to be 1.
  if (func->needs_root && func->kind != FUNC_PREVIOUS) return;
  if (node->dense < 0 || func->shape || func->placement.is_order_fixed) return;
  const int *now = func->placement.storage_order;
  if (now[0] == node->dense && (node->second < 0 || now[1] == node->second)) return;
  Names order = {0};
  names_add(&order, func->coordinates[node->dense]->name);
  if (node->second >= 0) names_add(&order, func->coordinates[node->second]->name);
  for (int d = 0; d < node->dimensions; d++)
    if (d != node->second && d != node->dense) names_add(&order, func->coordinates[d]->name);
  builder_apply(&(ScheduleBuilder){graph, func->stages.items[0]},
                with_names(DIRECTIVE_REORDER_STORAGE, &order));
}

void write_alignment(ScheduleBuilder *builder, const Loops *loops) {
  const StageNode *stage = loops->body->stage;
  const Func *func = stage->node->func;
  if (func->needs_root || func->twin || stage->node->rule.is_written) return;
  each_axis (a, first_axes(func->dimensions) & ~stage->node->impure) {
    int multiple = alignment_for(loops->body, (int)a, loops->reg_tile->size[a]);
    const DimensionPlan *plan = &func->placement.dimensions[a];
    if (multiple <= most(plan->align_bounds, 1) || plan->bound_extent) continue;
    builder->reason = "Its remainders along this dimension are then constants.";
    builder_apply(builder,
                  (Directive){DIRECTIVE_ALIGN_BOUNDS, .names = {func->coordinates[a]->name},
                              .values = {builder_number(builder, multiple)}});
  }
}

// Besides what its body gains by, the extents of short axes that its register tile covers.
static Dynamic facts_for(const Loops *loops) {
  const Body *body = loops->body;
  const Node *node = body->stage->node;
  Dynamic wanted = body->wanted | (node->second >= 0 ? node->dynamic[node->dense] : 0);
  // See tiny_calls.c.
  bool is_tiny =
      node->func->kind == FUNC_OUTPUT && node_points(node) <= TINY_POINTS && !body->device->is_gpu;
  each_axis (a, body->stage->free & first_axes(MAX_DIMENSIONS))
    if (is_fixed(body->dynamic[a]) &&
        (is_tiny || (loops->reg_tile->size[a] > 1 &&
                     span_extent(body->box[a]) < 2 * loops->reg_tile->size[a])))
      wanted |= body->dynamic[a];
  return wanted;
}

static void specialize_for(ScheduleBuilder *builder, Dynamic wanted) {
  const Graph *graph = builder->graph;
  Expr conditions[MAX_VERSIONS];
  int count = version_conditions(graph->ir, &graph->rules->versions, wanted, conditions);
  if (count)
    builder->reason = "For the likely sizes and strides, which make loops and accesses regular.";
  for (int i = 0; i < count; i++)
    builder_apply(builder, (Directive){DIRECTIVE_SPECIALIZE, .values = {conditions[i]}});
}

static Dynamic facts_of_group(const Graph *graph, const Group *group) {
  Dynamic wanted = facts_for(&group->root);
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    // Shared memory must have a known size.
    if (target_has_gpu(graph->target) && !(m->dynamic & DYNAMIC_OTHER)) wanted |= m->dynamic;
    for (int k = 0; k < m->node->stages.count; k++) wanted |= facts_for(&m->loops[k]);
  }
  return wanted;
}

void write_versions(ScheduleBuilder *builder, const Group *group) {
  write_packed_versions(builder, group);
  specialize_for(builder, facts_of_group(builder->graph, group));
}

ScheduleBuilder in_typical_version(ScheduleBuilder *builder, const Group *group,
                                   const Loops *loops) {
  const Graph *graph = builder->graph;
  Expr conditions[MAX_VERSIONS];
  if (loops == &group->root || !loops->body->has_typical_loops ||
      builder->stage->specializations.count ||
      !version_conditions(graph->ir, &graph->rules->versions, facts_of_group(graph, group),
                          conditions))
    return *builder;
  builder->reason = "With other sizes its sums are loops, and copies of those would be long.";
  const Directive *version =
      builder_apply(builder, (Directive){DIRECTIVE_SPECIALIZE, .values = {conditions[0]}});
  return (ScheduleBuilder){graph, builder->stage, .version = version};
}

void write_given_versions(Model *model, StageNode *stage) {
  const Graph *graph = model->graph;
  const Given *given = stage->given;
  // A GPU's products test their operands' layouts for themselves.
  if (!given || given->is_fused || given->kind == GIVEN_LOOPS || stage->node->rule.is_written ||
      (given->kind == GIVEN_PRODUCTS && target_has_gpu(graph->target)))
    return;
  Dynamic wanted = 0;
  vec_each (node, graph->nodes) {
    vec_each (other, (*node)->stages) {
      bool is_inside = other->given && other->given->is_fused && (*node)->place == PLACE_ROOT &&
                       (*node == stage->node || leader_of((*node)->func) == stage->node->func);
      if (other == stage || is_inside) wanted |= body_of(model, other)->wanted;
    }
  }
  specialize_for(&(ScheduleBuilder){graph, stage->ir_stage}, wanted);
}
