// What writing directives for a CPU and for a GPU have in common.
#include "compiler/autoschedule/write.h"

#include <string.h>

void names_add(Names *names, const char *name) {
  if (name && names->count < MAX_LOOPS) names->items[names->count++] = name;
}

void names_join(Names *names, const Names *more) {
  for (int i = 0; i < more->count; i++) names_add(names, more->items[i]);
}

const Directive *pen_apply(Pen *pen, Directive directive) {
  const Graph *graph = pen->graph;
  if (directive.kind <= DIRECTIVE_RFACTOR)
    directive.stage = pen->stage;
  else
    directive.func = pen->stage->func;
  directive.reason = pen->reason;
  pen->reason = NULL;
  return directive_apply(graph->ir, graph->pipeline, graph->target, &directive);
}

Expr pen_number(const Pen *pen, double value) {
  return expr_int(pen->graph->ir, TYPE_I32, (int64_t)least(most(value, 1), 1 << 30));
}

const char *pen_loop(const Pen *pen, int axis) {
  const Stage *stage = pen->stage;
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

const char *pen_fresh(const Pen *pen, const char *stem, const char *ending) {
  const char *name = ir_format(pen->graph->ir, "%.100s%s", stem, ending);
  while (is_taken(pen->stage->func, pen->stage, name))
    name = ir_format(pen->graph->ir, "%s_", name);
  return name;
}

const char *pen_split(Pen *pen, const char *loop, const char *ending, double factor, Tail tail) {
  const char *inner = pen_fresh(pen, loop, ending);
  pen_apply(pen, (Directive){DIRECTIVE_SPLIT, .names = {loop, loop, inner},
                             .values = {pen_number(pen, factor)}, .tail = tail});
  return inner;
}

// A level in a definition means the function's last stage that has a loop of that name.
static bool is_followed(const Stage *stage) {
  return !stage->index && stage->func->stages.count > 1;
}

const char *pen_split_off(Pen *pen, const char *loop, double factor, Tail tail) {
  const char *outer = pen_fresh(pen, loop, is_followed(pen->stage) ? "o_first" : "o");
  pen_apply(pen, (Directive){DIRECTIVE_SPLIT, .names = {loop, outer, loop},
                             .values = {pen_number(pen, factor)}, .tail = tail});
  return outer;
}

static Directive with_names(DirectiveKind kind, const Names *names) {
  Directive directive = {kind};
  for (int i = 0; i < names->count; i++) directive.names[i] = names->items[i];
  return directive;
}

void pen_mark(Pen *pen, DirectiveKind kind, const Names *loops) {
  if (kind == DIRECTIVE_GPU_BLOCKS || kind == DIRECTIVE_GPU_THREADS) {
    if (loops->count) pen_apply(pen, with_names(kind, loops));
    return;
  }
  for (int i = 0; i < loops->count; i++)
    pen_apply(pen, (Directive){kind, .names = {loops->items[i]}});
}

void pen_reorder(Pen *pen, const Names *order) {
  bool same = true;
  for (int i = 0; i < order->count; i++)
    same &= !strcmp(order->items[i], loop_name(&pen->stage->nest.loops.items[i]));
  if (!same) pen_apply(pen, with_names(DIRECTIVE_REORDER, order));
}

void pen_fuse(Pen *pen, Names *loops, int first) {
  if (loops->count <= first + 1) return;
  const char *both = pen_fresh(pen, "tile", is_followed(pen->stage) ? "_first" : "");
  for (int i = first + 1; i < loops->count; i++) {
    pen_apply(pen,
              (Directive){DIRECTIVE_FUSE, .names = {loops->items[first], loops->items[i], both}});
    loops->items[first] = both;
  }
  loops->count = first + 1;
}

Stage *stage_to_write(const Part *part) {
  const Func *func = part->node->func;
  Stage *stage = func->stages.items[part - part->node->parts.items];
  // The stage that starts an inline reduction follows the loops of its update.
  return part->is_shaped || (func->kind == FUNC_REDUCTION && !stage->index) ? NULL : stage;
}

void split_bundle(Pen *pen, const Loops *loops, const char *const *names, Names *vector,
                  Names *unrolled) {
  const Part *part = loops->body->part;
  each_axis (a, part->free) {
    if (loops->bundle.size[a] == 1) continue;
    names_add((int)a == part->lane ? vector : unrolled,
              pen_split(pen, names[a], "i", loops->bundle.size[a],
                        loops->padded & AXIS(a) ? TAIL_ROUND_UP : TAIL_AUTO));
  }
}

void split_steps(Pen *pen, const Group *group, const Loops *loops, const char *const *names,
                 Names *inner, Names *outer) {
  const Part *part = loops->body->part;
  bool has_guests = group_has_guests(group, part);
  if (has_guests && group->step > 1)
    names_add(inner, pen_split(pen, names[step_axis(part)], "i",
                               least(group->step, part_extent(part, step_axis(part))), TAIL_AUTO));
  each_axis (a, part->ordered) names_add(has_guests ? outer : inner, names[a]);
}

const char *member_reason(const Graph *graph, const Member *member) {
  const Node *node = member->node;
  if (node->is_turned)
    return "Turned in shared memory, so that both sides of the transpose go along rows.";
  if (node->copy_for) return "A compact copy, as many points read the same values.";
  if (node->place == PLACE_STEP)
    return ir_format(graph->ir, "Each step of %s computes what it needs.",
                     stage_name(graph->ir, node->stepper->stage));
  if (member->slides) return "Slides a few rows ahead of its readers, and so stays in the cache.";
  return "Computed in each tile, which saves a trip through memory.";
}

// A GPU gathers a few neighbouring channels for the price of one. Gives their dimension, or -1.
static int packed_dimension(const Graph *graph, const Node *node) {
  enum { WIDEST = 16 };
  for (int d = 0; d < node->dimensions && node->is_gathered && target_has_gpu(graph->target); d++) {
    double extent = span_extent(node->whole[d]);
    bool is_fixed = node->whole[d].lo == 0 && !(node->impure >> d & 1);
    if (d != node->dense && is_fixed && (extent == 2 || extent == 4) &&
        extent * node->bytes <= WIDEST)
      return d;
  }
  return -1;
}

void write_layout(const Graph *graph, const Node *node) {
  Func *func = node->func;
  int packed = node->rule.is_written ? -1 : packed_dimension(graph, node);
  if (node->dense < 0 || func->shape ||
      (packed < 0 && func->placement.storage_order[0] == node->dense))
    return;
  Names order = {0};
  if (packed >= 0) names_add(&order, func->coordinates[packed]->name);
  names_add(&order, func->coordinates[node->dense]->name);
  for (int d = 0; d < node->dimensions; d++)
    if (d != packed && d != node->dense) names_add(&order, func->coordinates[d]->name);
  pen_apply(&(Pen){graph, func->stages.items[0]}, with_names(DIRECTIVE_REORDER_STORAGE, &order));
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
  vec_each (patch, body->patches)
    if (!patch->is_load && sizes_loops(ir, patch->access.node->func, scalar)) return true;
  return sizes_loops(ir, body->part->node->func, scalar);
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

void write_specialization(Pen *pen, const Group *group) {
  Ir *ir = pen->graph->ir;
  Vec(const Body *) bodies = {0};
  bool pays = false;
  ir_push(ir, &bodies, group->root.body);
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    pays |= target_has_gpu(pen->graph->target) && (m->loose & ~LOOSE_CALL) == LOOSE_SCALAR;
    for (int k = 0; k < m->node->parts.count; k++) ir_push(ir, &bodies, m->loops[k].body);
  }
  vec_each (body, bodies) pays |= (*body)->wants_typical;
  Expr condition = NULL;
  vec_each (argument, pen->graph->pipeline->arguments) {
    if (!pays || !argument->estimate || !type_is_integer(argument->scalar->type)) continue;
    bool matters = false;
    vec_each (body, bodies) matters = matters || sizes_body(ir, *body, argument->scalar);
    if (!matters) continue;
    condition = both(ir, condition,
                     expr_op2(ir, OP_EQ, expr_var(ir, argument->scalar), argument->estimate));
  }
  pen->reason = condition ? "At the typical values, loops and tiles have constant sizes."
                          : "Where channels are packed, whole vectors load and store them.";
  Map seen = {0};
  vec_each (body, bodies) {
    const Part *part = (*body)->part;
    if (part->lane < 0 || part->is_shaped) continue;
    if (access_stride(&part->write, part->lane) > 1)
      condition = with_packing(ir, condition, part->node, &seen);
    vec_each (patch, (*body)->patches)
      if (patch->is_load && access_stride(&patch->access, part->lane) > 1)
        condition = with_packing(ir, condition, patch->access.node, &seen);
  }
  if (!condition) pen->reason = NULL;
  if (!condition) return;
  pen_apply(pen, (Directive){DIRECTIVE_SPECIALIZE, .values = {condition}});
}
