// Builds the autoscheduler's view of a pipeline, from the outputs back, so that each function's
// typical region is known before its stages are read.
#include "compiler/autoschedule/graph.h"

#include "ir/schedule/updates.h"

#include <math.h>

enum { WIDE = 8, WORTH_STAGING = 32, WORTH_LAUNCHING = 64 };

typedef struct Builder {
  Graph *graph;
  const Rules *rules;
  Estimator e;
  Node *nodes; // By function id.
} Builder;

double box_volume(const Span *box, Axes axes) {
  double volume = 1;
  each_axis (a, axes) volume *= span_extent(box[a]);
  return least(volume, 1e30);
}

bool access_merge(Access *into, const Access *access) {
  if (into->node != access->node) return false;
  for (int d = 0; d < into->node->dimensions; d++)
    if (!index_parallel(&into->index[d], &access->index[d])) return false;
  for (int d = 0; d < into->node->dimensions; d++) {
    Index *index = &into->index[d];
    index->offsets = span_union(index->offsets, access->index[d].offsets);
    index->wander = span_union(index->wander, access->index[d].wander);
    index->loose |= access->index[d].loose;
  }
  into->taps += access->taps;
  return true;
}

bool access_is_scrambled(const Access *access) {
  for (int d = 0; d < access->node->dimensions; d++)
    if (access->index[d].scrambled) return true;
  return false;
}

static Access access_at(Builder *b, Node *node, const Expr *indices) {
  Access access = {node, ir_array(b->e.ir, Index, node->dimensions), 1};
  for (int d = 0; d < node->dimensions; d++) {
    access.index[d] = indices ? index_of(&b->e, indices[d]) : index_along(d);
    access.axes |= index_axes(&access.index[d]);
  }
  return access;
}

static void need(const Access *access, const Span *box) {
  Node *node = access->node;
  bool is_input = node->func->kind == FUNC_INPUT && !node->copy_for;
  for (int d = 0; d < node->dimensions && !is_input; d++) {
    Span s = index_span(&access->index[d], box);
    s = (Span){floor(s.lo), floor(s.hi)};
    node->whole[d] = node->is_live ? span_union(node->whole[d], s) : s;
  }
  node->is_gathered |= access_is_scrambled(access);
  node->is_live = true;
}

// An update that writes each plane from earlier ones can be one kernel for each plane.
static void free_within_planes(Builder *b, Part *part) {
  const Stage *stage = part->stage;
  int last = stage->over.count - 1, first = part->node->dimensions;
  if (last < 1 || first + last >= MAX_DIMENSIONS || !(part->ordered & AXIS(first + last)) ||
      !(part->node->rule.allowed & 1U << PLACE_ROOT))
    return;
  Axes others = part->ordered & ~AXIS(first + last);
  each_axis (a, others)
    if (!update_separates_within(b->e.ir, stage, stage->over.items[(int)a - first].var,
                                 stage->over.items[last].var))
      return;
  if (box_volume(part->box, others) < WORTH_LAUNCHING) return;
  part->free |= others;
  part->ordered = 0;
  part->planes = AXIS(first + last);
  part->node->rule.allowed = 1U << PLACE_ROOT;
}

static void read_stage(Builder *b, Part *part) {
  Ir *ir = b->e.ir;
  Node *node = part->node;
  const Stage *stage = part->stage;
  estimate_enter(&b->e, stage);
  part->axes = node->dimensions;
  for (int d = 0; d < node->dimensions; d++) {
    part->box[d] = node->whole[d];
    if (stage_is_pure(stage, d))
      part->free |= AXIS(d);
    else
      node->impure |= 1U << d;
  }
  vec_each (over, stage->over) {
    int axis = capped_axis(part->axes);
    part->axes = axis + 1;
    part->box[axis] = estimate_over(&b->e, over);
    part->loose[axis] = looseness(&b->e, over->begin) | looseness(&b->e, over->end);
    *(update_separates(ir, stage, over->var) ? &part->free : &part->ordered) |= AXIS(axis);
  }
  if (target_has_gpu(b->graph->target)) free_within_planes(b, part);
  vec_each (loop, stage->nest.loops)
    if (part->ordered && loop->var == stage->over.items[step_axis(part) - node->dimensions].var)
      part->step_name = loop_name(loop);
  part->write = access_at(b, node, stage->left);
  for (int d = 0; d < node->dimensions; d++)
    part->sweeps |=
        (index_axes(&part->write.index[d]) & ~part->write.index[d].scrambled & part->ordered) != 0;
  ExprList calls = stage_calls(ir, stage);
  vec_each (call, calls) {
    Access access = access_at(b, &b->nodes[(*call)->func->id], (*call)->args);
    access.taps = 1.0 / (*call)->func->types.count;
    bool merged = false;
    vec_each (known, part->reads) merged = merged || access_merge(known, &access);
    if (!merged) ir_push(ir, &part->reads, access);
  }
  vec_each (read, part->reads) read->taps = ceil(read->taps - 1e-6);
  // One with too many loops to split them all is left as it is.
  part->is_shaped =
      map_get(&b->rules->shaped, stage) || stage->over.count + node->dimensions > MAX_DIMENSIONS;
  count_operations(&b->e, part, b->graph->target);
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

int64_t expected_stride(const Func *buffer, int dimension) {
  const Shape *shape = buffer->shape;
  Expr fixed = shape[dimension].fixed_stride, channels = shape->fixed_extent;
  if (fixed) return expr_is_const(fixed) ? fixed->integer : 0;
  if (dimension != 1 || !shape->fixed_stride || !expr_is_int(shape->fixed_stride, 1)) return 0;
  int64_t count = channels && expr_is_const(channels) ? channels->integer : shape->estimate;
  return count >= 2 && count <= NARROW ? count : 0;
}

static int dense_dimension(const Builder *b, const Node *node) {
  const Func *func = node->func;
  const Symbol *asked = map_get(&b->rules->dense, func);
  if (asked) return asked->dimension;
  for (int d = 0; func->shape && d < func->dimensions; d++)
    if (func->shape[d].fixed_stride && expr_is_int(func->shape[d].fixed_stride, 1)) return d;
  if (!func->dimensions) return -1;
  if (func->shape) return 0;
  if (node->rule.is_written) return func->placement.storage_order[0];
  // A scatter's own dimensions stay where they are, so that its bins stay together.
  return node->impure & 1 ? 0 : widest(node->whole, first_axes(node->dimensions));
}

static void choose_lane(Part *part) {
  int dense = part->node->dense;
  Axes along = dense < 0 ? 0 : index_axes(&part->write.index[dense]) & part->free;
  part->lane = -1;
  if (part->axes > MAX_DIMENSIONS) return;
  part->lane = widest(part->box, along);
  if (part->lane < 0 || part_extent(part, part->lane) <= NARROW)
    part->lane = widest(part->box, part->free);
}

// Whether a long reduction reads the same values for many points, as a matrix product does.
static bool is_reused(const Part *part, const Access *read) {
  const Func *func = read->node->func;
  return read->node != part->node && !read->node->copy_for && func->kind != FUNC_REDUCTION &&
         (read->axes & part->ordered) && (read->axes & part->free) &&
         box_volume(part->box, part->free & ~read->axes) >= WORTH_STAGING &&
         box_volume(part->box, part->ordered) >= WORTH_STAGING;
}

// Whether a GPU's neighbouring threads would each read another row.
static bool is_turned(const Part *part, const Access *read) {
  if (read->node == part->node || read->node->copy_for ||
      read->node->func->kind == FUNC_REDUCTION || !read->node->dimensions || part->lane < 0 ||
      !(read->axes & AXIS(part->lane)))
    return false;
  Axes along = index_axes(&read->index[0]);
  return !read->index[0].scrambled && !(along & AXIS(part->lane)) &&
         box_volume(part->box, along & part->free) >= WORTH_STAGING;
}

static Node *offer_copy(Builder *b, Part *part, const Access *first, bool turned) {
  Ir *ir = b->e.ir;
  Node *original = first->node, *copy = ir_new(ir, Node);
  *copy = (Node){original->func,
                 part,
                 .dimensions = original->dimensions,
                 .bytes = original->bytes,
                 .is_turned = turned,
                 .dense = -1,
                 .rule = {1U << PLACE_INLINE | 1U << PLACE_TILE | 1U << PLACE_STEP}};
  for (int d = 0; d < copy->dimensions && part->lane >= 0 && !turned; d++)
    if (index_factor(&first->index[d], part->lane) != 0) copy->dense = d;
  vec_each (read, part->reads)
    if (read->node == original) read->node = copy;
  ir_push(ir, &original->copies, copy);
  return copy;
}

// A short sum along the rows of an argument would have a CPU transpose them for every point that
// reads them. Gives the dimension to store a copy along instead, or -1.
static int across_rows(const Part *part, const Access *read) {
  const Func *func = read->node->func;
  if (func->kind != FUNC_INPUT || read->node->copy_for || func->dimensions < 2 ||
      index_axes(&read->index[0]) & part->free || !(index_axes(&read->index[0]) & part->ordered) ||
      box_volume(part->box, part->free & ~read->axes) < WIDE)
    return -1;
  return box_volume(part->box, index_axes(&read->index[1]) & part->free) >= WIDE ? 1 : -1;
}

// A copy for a definition also takes the original's place in the function's updates.
static bool updates_may_read(const Part *part, const Node *source) {
  for (int k = 1; k < part->node->parts.count && !part->stage->index; k++) {
    vec_each (read, part->node->parts.items[k].reads)
      if (read->node == source || read->node->func->kind == FUNC_REDUCTION) return true;
  }
  return false;
}

static void offer_copies(Builder *b, Part *part) {
  bool is_short = part->node->is_short && part->ordered, on_gpu = target_has_gpu(b->graph->target);
  if (part->is_shaped || part->node->func->reads_owner || (is_short && on_gpu)) return;
  // A copy would also take the place of the original in the stage's inline reductions.
  vec_each (read, part->reads)
    if (read->node != part->node && read->node->func->kind == FUNC_REDUCTION) return;
  vec_each (read, part->reads) {
    if (read->node->rule.follows.kind || read->node->rule.allowed == 1U << PLACE_WRITTEN ||
        updates_may_read(part, read->node))
      continue;
    int across = is_short ? across_rows(part, read) : -1;
    if (across >= 0)
      offer_copy(b, part, read, false)->dense = across;
    else if (!is_short && is_reused(part, read))
      offer_copy(b, part, read, false);
    else if (on_gpu && is_turned(part, read))
      offer_copy(b, part, read, true);
  }
}

static void read_copy(Builder *b, Node *copy, Node *original) {
  Part part = {copy, .axes = copy->dimensions, .free = first_axes(copy->dimensions),
               .narrowest = copy->bytes, .write = access_at(b, copy, NULL)};
  for (int d = 0; d < copy->dimensions; d++) part.box[d] = copy->whole[d];
  ir_push(b->e.ir, &part.reads, access_at(b, original, NULL));
  ir_push(b->e.ir, &copy->parts, part);
  need(part.reads.items, part.box);
}

// A reduction that scalars size is spelled out too, in a version for their typical values.
static bool is_short(Estimator *e, const Func *func) {
  double steps = 0;
  unsigned loose = 0;
  for (int k = 1; k < func->stages.count; k++) {
    double own = 1;
    vec_each (over, func->stages.items[k]->over) {
      if (!expr_is_const(over->begin) || !expr_is_const(over->end))
        loose |= looseness(e, over->begin) | looseness(e, over->end);
      own *= span_extent(estimate_over(e, over));
    }
    steps += own;
  }
  if (loose)
    return loose == LOOSE_SCALAR && func->kind == FUNC_REDUCTION && steps <= WORTH_SPECIALIZING;
  // A contraction is worth tiles of its own, also where lowering could spell it out.
  return is_worth_spelling(e->ir, func, (int64_t)least(steps, INT32_MAX));
}

static void read_func(Builder *b, Node *node) {
  vec_each (copy, node->copies) read_copy(b, *copy, node);
  if (!node->is_live) return;
  vec_each (stage, node->func->stages) ir_push(b->e.ir, &node->parts, (Part){node, *stage});
  vec_each (part, node->parts) read_stage(b, part);
  // Updates may reach beyond what readers need, and the definition then covers that too.
  vec_each (part, node->parts) {
    if (!part->stage->index) continue;
    need(&part->write, part->box);
    vec_each (read, part->reads)
      if (read->node == node) need(read, part->box);
  }
  for (int d = 0; d < node->dimensions && node->parts.count; d++)
    node->parts.items[0].box[d] = node->whole[d];
  node->dense = dense_dimension(b, node);
  vec_each (part, node->parts) {
    choose_lane(part);
    offer_copies(b, part);
    vec_each (read, part->reads)
      if (read->node != node) need(read, part->box);
  }
  vec_each (copy, node->copies) {
    if ((*copy)->dense < 0) (*copy)->dense = node->dense;
    choose_lane((*copy)->parts.items);
  }
  // There is nothing to gain from storing a short sum apart from the function that holds it.
  if (node->func->kind == FUNC_REDUCTION && node->is_short &&
      node->rule.allowed & 1U << PLACE_INLINE)
    node->rule.allowed = 1U << PLACE_INLINE;
}

static void start_node(Builder *b, Func *func) {
  Node *node = &b->nodes[func->id];
  *node = (Node){func, .dimensions = func->dimensions, .is_live = func->kind == FUNC_OUTPUT,
                 .is_short = is_short(&b->e, func),
                 .rule = *(const Rule *)map_get(&b->rules->places, func)};
  vec_each (type, func->types) node->bytes += type_bytes(*type);
  for (int d = 0; func->shape && d < func->dimensions; d++)
    node->whole[d] = (Span){0, estimate_extent(&b->e, func, d) - 1};
}

static void enlist(Graph *graph, Node *node) {
  node->order = graph->nodes.count;
  vec_each (part, node->parts) part->id = graph->part_count++;
  ir_push(graph->ir, &graph->nodes, node);
}

Graph graph_build(Ir *ir, Pipeline *pipeline, const Target *target, const Rules *rules) {
  Graph graph = {ir, pipeline, target};
  Builder b = {&graph, rules, {ir, pipeline}, ir_array(ir, Node, pipeline->func_ids)};
  vec_each (func, pipeline->funcs) start_node(&b, *func);
  for (int i = pipeline->funcs.count - 1; i >= 0; i--)
    read_func(&b, &b.nodes[pipeline->funcs.items[i]->id]);
  vec_each (func, pipeline->funcs) {
    Node *node = &b.nodes[(*func)->id];
    if (node->is_live) enlist(&graph, node);
    vec_each (copy, node->copies) enlist(&graph, *copy);
  }
  return graph;
}
