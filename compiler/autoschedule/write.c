// What writing directives for a CPU and for a GPU have in common.
#include "compiler/autoschedule/write.h"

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
  directive.reason = builder->reason;
  builder->reason = NULL;
  return directive_apply(graph->ir, graph->pipeline, graph->target, &directive);
}

Expr builder_number(const ScheduleBuilder *builder, double value) {
  return expr_int(builder->graph->ir, TYPE_I32, (int64_t)least(most(value, 1), 1 << 30));
}

const char *builder_loop(const ScheduleBuilder *builder, int axis) {
  const Stage *stage = builder->stage;
  int over = axis - stage->func->dimensions;
  const Symbol *var = over < 0 ? stage->func->coordinates[axis] : stage->over.items[over].var;
  vec_each (loop, stage->nest.loops)
    if (loop->var == var) return loop_name(loop);
  return NULL;
}

static bool is_taken(const Func *func, const Stage *only, const char *name) {
  vec_each (stage, func->stages) {
    vec_each (loop, (*stage)->nest.loops)
      if (*stage == only && !strcmp(loop_name(loop), name)) return true;
  }
  // A factored loop becomes a dimension.
  for (int d = 0; d < func->dimensions; d++)
    if (!strcmp(func->coordinates[d]->name, name)) return true;
  return false;
}

const char *builder_fresh_name(const ScheduleBuilder *builder, const char *stem,
                               const char *ending) {
  const char *name = ir_format(builder->graph->ir, "%.100s%s", stem, ending);
  while (is_taken(builder->stage->func, builder->stage, name))
    name = ir_format(builder->graph->ir, "%s_", name);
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

void builder_mark(ScheduleBuilder *builder, DirectiveKind kind, const Names *loops) {
  if (kind == DIRECTIVE_GPU_BLOCKS || kind == DIRECTIVE_GPU_THREADS) {
    if (loops->count) builder_apply(builder, with_names(kind, loops));
    return;
  }
  for (int i = 0; i < loops->count; i++)
    builder_apply(builder, (Directive){kind, .names = {loops->items[i]}});
}

void builder_reorder(ScheduleBuilder *builder, const Names *order) {
  bool same = true;
  // The loops that it leaves out are the innermost.
  const Loop *loops =
      builder->stage->nest.loops.items + builder->stage->nest.loops.count - order->count;
  for (int i = 0; i < order->count; i++) same &= !strcmp(order->items[i], loop_name(&loops[i]));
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
                         Names *vector, Names *unrolled) {
  const StageNode *stage = loops->body->stage;
  each_axis (a, stage->free) {
    if (loops->reg_tile.size[a] == 1) continue;
    names_add((int)a == stage->lane ? vector : unrolled,
              builder_split(builder, names[a], "i", loops->reg_tile.size[a],
                            loops->padded & AXIS(a) ? TAIL_ROUND_UP : TAIL_AUTO));
  }
}

void split_steps(ScheduleBuilder *builder, const Group *group, const Loops *loops,
                 const char *const *names, Names *inner, Names *outer) {
  const StageNode *stage = loops->body->stage;
  bool has_staged_operands = group_has_staged_operands(group, stage);
  if (has_staged_operands && group->step > 1)
    names_add(inner,
              builder_split(builder, names[step_axis(stage)], "i",
                            least(group->step, stage_extent(stage, step_axis(stage))), TAIL_AUTO));
  each_axis (a, stage->ordered & ~stage->varying)
    names_add(has_staged_operands ? outer : inner, names[a]);
}

const char *member_reason(const Graph *graph, const Member *member) {
  const Node *node = member->node;
  if (node->is_transposed)
    return "Transposed in shared memory, so that both sides of the transpose go along rows.";
  if (node->copy_for) return "A compact copy, as many points read the same values.";
  if (node->place == PLACE_STEP)
    return ir_format(graph->ir, "Each step of %s computes what it needs.",
                     stage_name(graph->ir, node->reduction->ir_stage));
  if (member->slides) return "Slides a few rows ahead of its readers, and so stays in the cache.";
  return "Computed in each tile, which saves a trip through memory.";
}

// A GPU gathers 2 or 4 adjacent channels for the price of one. Returns a dimension to store
// innermost for that, or -1.
static int packed_dimension(const Graph *graph, const Node *node) {
  enum { WIDEST = 16 };
  for (int d = 0; d < node->dimensions && node->is_gathered && target_has_gpu(graph->target); d++) {
    double extent = span_extent(node->region[d]);
    bool is_fixed = node->region[d].lo == 0 && !(node->impure >> d & 1);
    if (d != node->dense && is_fixed && (extent == 2 || extent == 4) &&
        extent * node->bytes <= WIDEST)
      return d;
  }
  return -1;
}

void write_layout(const Graph *graph, const Node *node) {
  Func *func = node->func;
  int packed = node->rule.is_written ? -1 : packed_dimension(graph, node);
  // A `next` shares the layout of its `previous`, and C expects the first stride to be 1.
  if (func->needs_root && func->kind != FUNC_PREVIOUS) return;
  if (node->dense < 0 || func->shape || func->placement.is_order_fixed ||
      (packed < 0 && func->placement.storage_order[0] == node->dense))
    return;
  Names order = {0};
  if (packed >= 0) names_add(&order, func->coordinates[packed]->name);
  names_add(&order, func->coordinates[node->dense]->name);
  for (int d = 0; d < node->dimensions; d++)
    if (d != packed && d != node->dense) names_add(&order, func->coordinates[d]->name);
  builder_apply(&(ScheduleBuilder){graph, func->stages.items[0]},
                with_names(DIRECTIVE_REORDER_STORAGE, &order));
}

static bool sizes_loops(Ir *ir, const Func *func, const Symbol *scalar) {
  vec_each (stage, func->stages) {
    vec_each (over, (*stage)->over)
      if (expr_uses(ir, over->begin, scalar) || expr_uses(ir, over->end, scalar)) return true;
    vec_each (use, (*stage)->uses) {
      for (int d = 0; d < use->call->count; d++)
        if (!(use->call->args[d]->has & HAS_CALL) && expr_uses(ir, use->call->args[d], scalar))
          return true;
    }
  }
  return false;
}

static Expr both(Ir *ir, Expr maybe, Expr e) { return maybe ? expr_op2(ir, OP_AND, maybe, e) : e; }

static bool sizes_body(Ir *ir, const Body *body, const Symbol *scalar) {
  vec_each (footprint, body->footprints)
    if (!footprint->is_load && sizes_loops(ir, footprint->access.node->func, scalar)) return true;
  return sizes_loops(ir, body->stage->node->func, scalar);
}

// Adds that an argument's channels are packed, if the model counted on that and it is not declared.
static Expr with_packing(Ir *ir, Expr condition, const Node *node, Map *seen) {
  const Func *func = node->func;
  if (node->copy_for || !func->shape || func->dimensions < 2 || func->shape[1].fixed_stride ||
      !expected_stride(func, 1) || map_get(seen, func))
    return condition;
  ir_put(ir, seen, func, func);
  return both(ir, condition,
              expr_op2(ir, OP_EQ, expr_var(ir, func->shape[1].stride),
                       expr_int(ir, TYPE_I32, expected_stride(func, 1))));
}

void write_specialization(ScheduleBuilder *builder, const Group *group) {
  Ir *ir = builder->graph->ir;
  Vec(const Body *) bodies = {0};
  bool pays = false;
  ir_push(ir, &bodies, group->root.body);
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    pays |=
        target_has_gpu(builder->graph->target) && (m->dynamic & ~DYNAMIC_CALL) == DYNAMIC_SCALAR;
    for (int k = 0; k < m->node->stages.count; k++) ir_push(ir, &bodies, m->loops[k].body);
  }
  vec_each (body, bodies) pays |= (*body)->wants_typical;
  Expr condition = NULL;
  vec_each (argument, builder->graph->pipeline->arguments) {
    if (!pays || !argument->estimate || !type_is_integer(argument->scalar->type)) continue;
    bool matters = false;
    vec_each (body, bodies) matters = matters || sizes_body(ir, *body, argument->scalar);
    if (!matters) continue;
    condition = both(ir, condition,
                     expr_op2(ir, OP_EQ, expr_var(ir, argument->scalar), argument->estimate));
  }
  builder->reason = condition ? "At the typical values, loops and tiles have constant sizes."
                              : "Where channels are packed, whole vectors load and store them.";
  Map seen = {0};
  vec_each (body, bodies) {
    const StageNode *stage = (*body)->stage;
    if (stage->lane < 0 || stage->is_scheduled) continue;
    if (access_stride(&stage->write, stage->lane) > 1)
      condition = with_packing(ir, condition, stage->node, &seen);
    vec_each (footprint, (*body)->footprints)
      if (footprint->is_load && access_stride(&footprint->access, stage->lane) > 1)
        condition = with_packing(ir, condition, footprint->access.node, &seen);
  }
  if (!condition) builder->reason = NULL;
  if (!condition) return;
  builder_apply(builder, (Directive){DIRECTIVE_SPECIALIZE, .values = {condition}});
}
