// Builds the autoscheduler's view of a pipeline, from the outputs back, so that each function's
// typical region is known before its stages are read.
#include "compiler/autoschedule/graph.h"

#include "ir/schedule/followers.h"
#include "ir/schedule/updates.h"

#include <math.h>

// How long a loop is taken to be if data decides that, and at most if a `while` does.
enum { USUAL_ROW = 16, NEGLIGIBLE_ROW = 256, USUAL_WHILE = 256 };
enum { WORTH_LAUNCHING = 64, WORTH_WAKING = 1 << 16, FEW_STEPS = 9 };

typedef struct GraphBuilder {
  Graph *graph;
  const Rules *rules;
  Estimator e;
  Node *nodes; // By function id.
} GraphBuilder;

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
    index->data_range = span_union(index->data_range, access->index[d].data_range);
    index->dynamic |= access->index[d].dynamic;
    index->scales |= access->index[d].scales;
    index->has_data |= access->index[d].has_data;
    index->has_input |= access->index[d].has_input;
    index->period = common_period(index->period, access->index[d].period);
  }
  into->taps += access->taps;
  return true;
}

bool access_is_data_dependent(const Access *access) {
  for (int d = 0; d < access->node->dimensions; d++)
    if (access->index[d].data_dependent) return true;
  return false;
}

// Whether no schedule stores all that an index may reach of a function.
static bool is_never_stored_whole(const GraphBuilder *b, const Func *func) {
  return func->shape || func->needs_root || !func_is_pointwise(func) ||
         map_get(&b->rules->unbounded, func);
}

static Access access_at(GraphBuilder *b, Node *node, const Expr *indices) {
  Access access = {.node = node, .index = ir_array(b->e.ir, Index, node->dimensions), .taps = 1};
  for (int d = 0; d < node->dimensions; d++) {
    access.index[d] = indices ? index_of(&b->e, indices[d]) : index_along(d);
    access.axes |= index_axes(&access.index[d]);
    Span *data = &access.index[d].data_range;
    if (span_extent(*data) < UNBOUNDED_RANGE || !is_never_stored_whole(b, node->func)) continue;
    Span domain = estimate_domain(&b->e, node->func, d);
    if (span_extent(domain) < span_extent(*data))
      *data = access.index[d].count ? (Span){-span_extent(domain) / 8, span_extent(domain) / 8}
                                    : domain;
  }
  return access;
}

static bool is_own_point(const Index *index) {
  return index->count == 1 && index->terms->factor == 1 && !index->data_dependent &&
         !index->periodic && index->offsets.lo == 0 && index->offsets.hi == 0;
}

static void add_need(const Access *access, const StageNode *reader) {
  Node *node = access->node;
  bool is_input = node->func->kind == FUNC_INPUT && !node->copy_for;
  // A copy starts out inlined, so its reader's pattern is what counts.
  node->is_pointwise &= access->axes == first_axes(reader->axes) &&
                        (!reader->node || !reader->node->copy_for || reader->node->is_pointwise);
  for (int d = 0; d < node->dimensions && !is_input; d++) {
    const Index *index = &access->index[d];
    Span s = index_span(index, reader->box);
    s = (Span){floor(s.lo), floor(s.hi)};
    node->region[d] = node->is_live ? span_union(node->region[d], s) : s;
    node->dynamic[d] |= index->dynamic;
    for (int i = 0; i < index->count; i++)
      node->dynamic[d] |= reader->dynamic[index->terms[i].axis];
    node->is_pointwise &= is_own_point(index);
  }
  // Whatever the order of its dimensions, it starts out stored as its last reader goes through it.
  if (node->dense < 0 && reader->lane >= 0) node->dense = moving_dimension(access, reader->lane);

  node->is_live = true;
}

// In an update that writes each plane from earlier ones, the points of one plane are independent.
static void free_within_planes(GraphBuilder *b, StageNode *stage) {
  const Stage *ir_stage = stage->ir_stage;
  int last = ir_stage->over.count - 1, first = stage->node->dimensions;
  if (last < 1 || first + last >= MAX_DIMENSIONS || !(stage->ordered & AXIS(first + last)) ||
      !(stage->node->rule.allowed & 1U << PLACE_ROOT))
    return;
  Axes others = stage->ordered & ~AXIS(first + last);
  each_axis (a, others)
    if (!update_separates_within(b->e.ir, ir_stage, ir_stage->over.items[(int)a - first].var,
                                 ir_stage->over.items[last].var))
      return;
  double points = box_volume(stage->box, others);
  bool on_gpu = target_has_gpu(b->graph->target);
  // A CPU that has its vectors along a coordinate needs none of these.
  if (points < WORTH_LAUNCHING || (!on_gpu && stage->free & 1 && stage_extent(stage, 0) > NARROW))
    return;
  stage->free |= others;
  if (!on_gpu && box_volume(stage->box, stage->free) < WORTH_WAKING) {
    stage->within = others;
    stage->ordered = AXIS(first + last);
    return;
  }
  stage->ordered = 0;
  stage->planes = AXIS(first + last);
  stage->node->rule.allowed = 1U << PLACE_ROOT;
}

static void keep_within_region(Access *access) {
  for (int d = 0; d < access->node->dimensions; d++) {
    Index *index = &access->index[d];
    Span region = access->node->region[d];
    if (span_extent(index->data_range) > span_extent(region)) index->data_range = region;
  }
}

// Each point's window starts somewhere else.
static void start_by_data(const StageNode *stage, Access *access) {
  if (stage_varying_loops(stage->ir_stage) || !(access->axes & stage->varying)) return;
  for (int d = 0; d < access->node->dimensions; d++)
    if (index_axes(&access->index[d]) & stage->varying)
      access->index[d].data_dependent |= stage->ragged, access->index[d].grain = 1;
  access->axes |= stage->ragged;
}

// A function with storage is computed for the longest loop that data could ask for, however short
// the usual one is.
static void cover_longest_loops(Estimator *e, const StageNode *stage, Access *access) {
  const Stage *ir_stage = stage->ir_stage;
  if (!access->node->func->stages.count || access->node->rule.allowed == 1U << PLACE_INLINE) return;
  for (int i = 0; i < ir_stage->over.count; i++) {
    const Over *over = &ir_stage->over.items[i];
    if (!over_varies(over) || !((over->begin->has | over->end->has) & HAS_CALL)) continue;
    double longest = estimate_span(e, expr_op2(e->ir, OP_SUB, over->end, over->begin)).hi;
    int axis = capped_axis(stage->node->dimensions + i);
    for (int d = 0; d < access->node->dimensions && longest > NEGLIGIBLE_ROW; d++)
      if (index_axes(&access->index[d]) >> axis & 1) access->index[d].data_range.hi += longest;
  }
}

// Which ends of a loop a condition moves from point to point: 1 for its start, and 2 for its end.
static int narrowed_ends(Ir *ir, const Stage *stage, int position, Expr test) {
  if (test->op == OP_AND)
    return narrowed_ends(ir, stage, position, test->args[0]) |
           narrowed_ends(ir, stage, position, test->args[1]);
  for (int side = 0; side < 2 && (test->op == OP_LT || test->op == OP_LE || test->op == OP_EQ);
       side++) {
    Expr other = test->args[!side];
    bool moves = test->args[side] == expr_var(ir, stage->over.items[position].var) &&
                 other->has & HAS_COORDINATE;
    for (int i = 0; i <= position; i++)
      moves = moves && !expr_uses(ir, other, stage->over.items[i].var);
    if (moves) return test->op == OP_EQ ? 3 : 2 - side;
  }
  return 0;
}

// Whether the `where` keeps a long loop to a window, which lowering finds if the loop is left
// alone.
static bool is_window(Estimator *e, const Stage *stage, int position) {
  const Over *over = &stage->over.items[position];
  return stage->where && span_extent(estimate_over(e, over)) > MAX_UNNARROWED &&
         narrowed_ends(e->ir, stage, position, stage->where) == 3;
}

static Span typical_range(Estimator *e, const StageNode *stage, int position) {
  const Over *over = &stage->ir_stage->over.items[position];
  Span whole = estimate_over(e, over);
  if (over_varies(over)) {
    Expr length = expr_op2(e->ir, OP_SUB, over->end, over->begin);
    Index index = index_of(e, length);
    double longest = index_span(&index, stage->box).hi;
    whole = (Span){0, most(length->has & HAS_CALL ? least(longest, USUAL_ROW) : longest, 1) - 1};
  } else if (is_window(e, stage->ir_stage, position)) {
    whole.hi = whole.lo + USUAL_ROW - 1;
  }
  // A sum over what may be channels is taken to be that short.
  if (dynamic_flags(e, over->end) & DYNAMIC_CHANNELS)
    whole.hi = least(whole.hi, whole.lo + NARROW - 1);
  if (stage->ir_stage->proceeds) whole.hi = least(whole.hi, whole.lo + USUAL_WHILE - 1);
  return whole;
}

static void read_loops(GraphBuilder *b, StageNode *stage) {
  const Stage *ir_stage = stage->ir_stage;
  int varying = stage_varying_loops(ir_stage);
  for (int i = varying; i < ir_stage->over.count; i++)
    if (is_window(&b->e, ir_stage, i)) varying = i + 1;
  stage->is_atomic = ir_stage->nest.atomic && !map_get(&b->rules->scheduled, ir_stage);
  int picked = update_picked_loop(b->e.ir, ir_stage);
  stage->axes = capped_axis(stage->node->dimensions + ir_stage->over.count - 1) + 1;
  // A range may use the variables outside it.
  for (int i = ir_stage->over.count - 1; i >= 0; i--) {
    const Over *over = &ir_stage->over.items[i];
    int axis = capped_axis(stage->node->dimensions + i);
    stage->box[axis] = typical_range(&b->e, stage, i);
    stage->dynamic[axis] = dynamic_flags(&b->e, over->begin) | dynamic_flags(&b->e, over->end);
    if (i == picked && i >= varying) stage->picked = AXIS(axis);
    if (i < varying) stage->dynamic[axis] |= DYNAMIC_OTHER;
    if (i < varying) stage->varying |= AXIS(axis);
    Expr decider = over_varies(over)               ? over->end
                   : is_window(&b->e, ir_stage, i) ? ir_stage->where
                                                   : NULL;
    if (!decider && i < varying) decider = ir_stage->proceeds;
    if (decider && decider->has & HAS_CALL) stage->ragged |= axes_in(&b->e, decider) & ~AXIS(axis);
    bool is_free =
        i >= varying && (stage->is_atomic || update_separates(b->e.ir, ir_stage, over->var));
    *(is_free ? &stage->free : &stage->ordered) |= AXIS(axis);
  }
}

static Axes short_steps(const StageNode *stage) {
  double most_steps = stage->node->is_short ? MAX_UNROLLED_STEPS : FEW_STEPS;
  Axes axes = 0;
  each_axis (a, stage->varying ? 0 : stage->ordered) {
    if (stage->dynamic[a] || box_volume(stage->box, axes | AXIS(a)) > most_steps) break;
    axes |= AXIS(a);
  }
  return axes;
}

// The first, unless the steps of a window may be reordered so that a GPU thread's rows share more.
static int staged_axis(const Graph *graph, const StageNode *stage) {
  const Stage *update = stage->ir_stage;
  int first = step_axis(stage);
  if (!target_has_gpu(graph->target) || __builtin_popcount(stage->ordered) != 2 || stage->varying ||
      (stage->node->is_short && stage->node->func->kind == FUNC_REDUCTION) || stage->node->impure ||
      stage->node->rule.is_written || map_get(&graph->rules->scheduled, update) ||
      !update_accumulations(graph->ir, update))
    return first;
  bool reads_functions = false;
  vec_each (use, update->uses)
    reads_functions |= use->call->func != update->func && use->call->func->kind == FUNC_PLAIN &&
                       !use->call->func->is_boundary;
  return reads_functions && takes_strategy(graph, update, "second", true)
             ? nth_bit(stage->ordered, 1)
             : first;
}

static void read_stage(GraphBuilder *b, StageNode *stage) {
  Ir *ir = b->e.ir;
  Node *node = stage->node;
  const Stage *ir_stage = stage->ir_stage;
  estimate_enter(&b->e, ir_stage);
  for (int d = 0; d < node->dimensions; d++) {
    stage->box[d] = node->region[d];
    stage->dynamic[d] = node->dynamic[d];
    if (stage_is_pure(ir_stage, d))
      stage->free |= AXIS(d);
    else
      node->impure |= 1U << d;
  }
  read_loops(b, stage);
  if (!stage->varying) free_within_planes(b, stage);
  stage->short_steps = short_steps(stage);
  stage->staged_axis = staged_axis(b->graph, stage);
  vec_each (loop, ir_stage->nest.loops)
    if (stage->ordered &&
        loop->var == ir_stage->over.items[stage->staged_axis - node->dimensions].var)
      stage->step_name = loop_name(loop);
  stage->write = access_at(b, node, ir_stage->left);
  bool drops = map_get(&b->rules->unbounded, ir_stage);
  if (drops) keep_within_region(&stage->write);
  for (int d = 0; d < node->dimensions; d++)
    stage->is_scan |= (index_axes(&stage->write.index[d]) & ~stage->write.index[d].data_dependent &
                       stage->ordered) != 0;
  stage->is_scan &= !access_is_data_dependent(&stage->write);
  ExprList calls = stage_calls(ir, ir_stage);
  vec_each (call, calls) {
    Access access = access_at(b, &b->nodes[(*call)->func->id], (*call)->args);
    if (drops && access.node == node) keep_within_region(&access);
    start_by_data(stage, &access);
    if (access.node != node) cover_longest_loops(&b->e, stage, &access);
    access.taps = 1.0 / (*call)->func->types.count;
    bool merged = false;
    vec_each (known, stage->reads) merged = merged || access_merge(known, &access);
    if (!merged) ir_push(ir, &stage->reads, access);
  }
  vec_each (read, stage->reads) read->taps = ceil(read->taps - 1e-6);
  stage->given = map_get(&b->rules->given, ir_stage);
  // A stage with too many loops to split them all is left as it is.
  stage->is_scheduled = map_get(&b->rules->scheduled, ir_stage) ||
                        ir_stage->over.count + node->dimensions > MAX_DIMENSIONS;
  count_operations(&b->e, stage, b->graph->target);
}

static void read_copy(GraphBuilder *b, Node *copy, Node *original) {
  StageNode stage = {copy, .axes = copy->dimensions, .free = first_axes(copy->dimensions),
                     .narrowest = copy->bytes, .write = access_at(b, copy, NULL)};
  for (int d = 0; d < copy->dimensions; d++) {
    stage.box[d] = copy->region[d];
    stage.dynamic[d] = copy->dynamic[d];
  }
  ir_push(b->e.ir, &stage.reads, access_at(b, original, NULL));
  ir_push(b->e.ir, &copy->stages, stage);
  start_layout(&b->e, b->rules, b->graph->target, copy);
  add_need(stage.reads.items, copy->stages.items);
}

// How many steps its updates have, at least in the version for typical values; or infinity.
static double fixed_steps(Estimator *e, const Func *func) {
  double steps = 0;
  for (int k = 1; k < func->stages.count; k++) {
    double own = 1;
    if (stage_varying_loops(func->stages.items[k]) ||
        update_picked_loop(e->ir, func->stages.items[k]) >= 0)
      return INFINITY;
    vec_each (over, func->stages.items[k]->over) own *= span_extent(estimate_over(e, over));
    steps += own;
  }
  if (steps > MAX_UNROLLED_STEPS) return INFINITY;
  vec_each (stage, func->stages) {
    vec_each (over, (*stage)->over)
      if (!is_fixed(dynamic_flags(e, over->begin) | dynamic_flags(e, over->end))) return INFINITY;
  }
  return steps;
}

// Each step of a `repeat` computes all that it carries.
static void need_steps(GraphBuilder *b, const Repeat *repeat) {
  if (repeat->until) b->nodes[repeat->until->id].is_live = true;
  vec_each (carried, repeat->carried) {
    if (!carried->next) continue;
    StageNode step = {.lane = -1};
    for (int d = 0; d < carried->next->dimensions; d++) {
      Over range = {.begin = carried->begin[d], .end = carried->end[d]};
      step.box[d] = estimate_over(&b->e, &range);
      step.dynamic[d] = dynamic_flags(&b->e, range.begin) | dynamic_flags(&b->e, range.end);
    }
    const Func *both[] = {carried->previous, carried->next};
    for (int i = 0; i < COUNT_OF(both); i++) {
      if (i && carried->slice) {
        step.box[carried->sliced].hi = step.box[carried->sliced].lo;
        step.dynamic[carried->sliced] = 0;
      }
      Access all = access_at(b, &b->nodes[both[i]->id], NULL);
      add_need(&all, &step);
    }
  }
}

// Whether a CPU's vector of steps would be a dense load of each operand, and there are two.
static bool is_dot_of_rows(const Graph *graph, const StageNode *stage) {
  int rows = 0, axis = step_axis(stage);
  if (target_has_gpu(graph->target) || !stage->ordered ||
      stage_extent(stage, axis) < LONGEST_PACKED)
    return false;
  vec_each (read, stage->reads) {
    if (read->node == stage->node) continue;
    if (read->node->is_formula || moving_dimension(read, axis) != 0) return false;
    rows++;
  }
  return rows > 1;
}

static void read_func(GraphBuilder *b, Node *node) {
  if (node->func->kind == FUNC_INPUT && (node->is_live || node->copies.count))
    start_layout(&b->e, b->rules, b->graph->target, node);
  vec_each (copy, node->copies) read_copy(b, *copy, node);
  if (!node->is_live || node->func->kind == FUNC_INPUT) return;
  if (node->func->kind == FUNC_FINAL) need_steps(b, node->func->repeat);
  vec_each (ir_stage, node->func->stages)
    ir_push(b->e.ir, &node->stages, (StageNode){node, *ir_stage, .lane = -1});
  vec_each (stage, node->stages) read_stage(b, stage);
  // Updates may reach beyond what readers need, and the definition then covers that too.
  vec_each (stage, node->stages) {
    if (!stage->ir_stage->index || map_get(&b->rules->unbounded, stage->ir_stage)) continue;
    add_need(&stage->write, stage);
    vec_each (read, stage->reads)
      if (read->node == node) add_need(read, stage);
  }
  for (int d = 0; d < node->dimensions && node->stages.count; d++) {
    node->stages.items[0].box[d] = node->region[d];
    node->stages.items[0].dynamic[d] = node->dynamic[d];
  }
  start_layout(&b->e, b->rules, b->graph->target, node);
  vec_each (stage, node->stages) {
    offer_copies(b->e.ir, b->rules, stage);
    vec_each (read, stage->reads)
      if (read->node != node) add_need(read, stage);
  }
  // A short sum gains by loops of its own only if its vectors could lie along them.
  if (node->func->kind == FUNC_REDUCTION && node->is_short &&
      !is_dot_of_rows(b->graph, &vec_last(node->stages)) && node->rule.allowed & 1U << PLACE_INLINE)
    node->rule.allowed = 1U << PLACE_INLINE;
}

static void start_node(GraphBuilder *b, Func *func) {
  Node *node = &b->nodes[func->id];
  double steps = fixed_steps(&b->e, func);
  bool is_short = isfinite(steps) && is_worth_unrolling(b->e.ir, func, (int64_t)steps);
  *node = (Node){func,
                 func->name,
                 .dimensions = func->dimensions,
                 .dense = -1,
                 .is_live = func->kind == FUNC_OUTPUT,
                 .is_pointwise = true,
                 .is_short = is_short,
                 .is_unrolled = is_short || (isfinite(steps) && target_has_gpu(b->graph->target)),
                 .is_formula = func_is_formula(&b->e, func),
                 .rule = *(const Rule *)map_get(&b->rules->places, func)};
  vec_each (type, func->types) node->bytes += type_bytes(*type);
  for (int d = 0; func->shape && d < func->dimensions; d++) {
    node->region[d] = (Span){0, estimate_extent(&b->e, func, d) - 1};
    if (func->kind == FUNC_OUTPUT) node->dynamic[d] = dimension_flags(&b->e, func, d);
  }
}

static double steps_of(GraphBuilder *b, const Repeat *repeat) {
  if (!repeat) return 1;
  Span steps = estimate_over(&b->e, &(Over){.begin = repeat->begin, .end = repeat->end});
  return least(span_extent(steps), USUAL_WHILE) * steps_of(b, repeat->outer);
}

// Whatever reads a `repeat`'s counter or its carried values is computed in each step.
static void count_runs(GraphBuilder *b, Node *node) {
  const Func *func = node->func;
  node->runs = 1;
  vec_each (stage, node->stages) {
    vec_each (read, stage->reads) node->runs = most(node->runs, read->node->runs);
  }
  if (func->repeat && !node->copy_for)
    node->runs = steps_of(b, func->kind == FUNC_FINAL ? func->repeat->outer : func->repeat);
}

static void add_node(Graph *graph, Node *node) {
  node->order = graph->nodes.count;
  vec_each (stage, node->stages) stage->id = graph->stage_count++;
  ir_push(graph->ir, &graph->nodes, node);
}

Graph graph_build(Ir *ir, Pipeline *pipeline, const Target *target, Rules *rules) {
  Graph graph = {ir, pipeline, target, .rules = rules};
  GraphBuilder b = {&graph,
                    rules,
                    {ir, pipeline, &rules->guesses, &rules->versions},
                    ir_array(ir, Node, pipeline->func_ids)};
  vec_each (func, pipeline->funcs) start_node(&b, *func);
  for (int i = pipeline->funcs.count - 1; i >= 0; i--)
    read_func(&b, &b.nodes[pipeline->funcs.items[i]->id]);
  vec_each (func, pipeline->funcs) {
    Node *node = &b.nodes[(*func)->id];
    if (node->is_live) add_node(&graph, node);
    vec_each (copy, node->copies) add_node(&graph, *copy);
  }
  vec_each (node, graph.nodes) count_runs(&b, *node);
  return graph;
}
