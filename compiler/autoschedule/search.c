// Chooses each function's place and layout, and each stage's lane, by local search from the outputs
// back.
//
// A move changes those of one function, and perhaps of those that it reads. Each function then gets
// the place that it requests, if its readers' places allow that. The places cut the pipeline into
// groups, and a group that has not been seen before gets its best shape. Any effort that is left
// goes to restarts, to escape a local minimum.
#include "compiler/autoschedule/model.h"

#include <math.h>
#include <string.h>

enum {
  PASSES = 4,
  // In the units of Model.effort, which take some tens of nanoseconds. Past the first, the only
  // places that are tried are inline and root.
  EFFORT_FOR_FUSING = 24000000,
  EFFORT_AT_MOST = 36000000,
  STEEPEST = 4,
  CHEAP = 8, // A function of at most this many operations starts out inlined.
  MOST_SOURCES = 8,
  FOLLOWING_DEPTH = 8,
};

// A function whose group takes less of the time than this gets only the simplest moves.
static const double LEAST_SHARE = 0.01;

// What a move must gain of the whole, and one of lanes or layouts of the function's groups. The
// model knows the usual layouts best.
static const double LEAST_GAIN = 0.001, LAYOUT_GAIN = 0.05;
static const double NEAR_TIE = 0.02;

typedef struct Change {
  int *slot, before;
} Change;

typedef struct Search {
  Model *model;
  Group group;
  StageNode many;      // Stands for readers in more than one place.
  uint64_t *keys;      // For each root stage, a hash of its group, under which its shape is kept.
  int *members;        // For each root stage, how many members its group has.
  ShapeChoice *shapes; // For each root stage, the last that it was given.
  double *times;       // For each node, that of the groups that it is in.
  int *usual_layouts, *usual_lanes; // Of each node and each stage, before any move.
  Vec(Change) changes;              // To take back if a move does not gain.
  double usual_scratch;             // Bytes.
  double best;
  int64_t limit; // Of effort, for moves that change several functions.
} Search;

// ---- Names

const char *node_key(Arena *arena, const Node *node) {
  if (!node->copy_for) return node->name;
  return arena_format(arena, "%s>%s", node->name, stage_key(arena, node->copy_for));
}

const char *stage_key(Arena *arena, const StageNode *stage) {
  return arena_format(arena, "%s#%d", node_key(arena, stage->node),
                      (int)(stage - stage->node->stages.items));
}

const char *shape_key(Arena *arena, const StageNode *stage) {
  return arena_format(arena, "%s@", stage_key(arena, stage));
}

// ---- Groups

static bool allows(const Node *node, Place place) { return node->rule.allowed >> place & 1; }
static bool is_root(const Node *node) {
  return node->place == PLACE_ROOT || node->place == PLACE_WRITTEN;
}

static void merge_reader(Search *s, StageNode **known, StageNode *stage) {
  *known = !*known || *known == stage ? stage : &s->many;
}

static Place feasible_place(Search *s, const Node *node) {
  Place place = node->requested;
  if (place != PLACE_TILE && place != PLACE_STEP) return place;
  if (!node->root || node->root == &s->many || s->members[node->root->id] == MAX_MEMBERS)
    return allows(node, PLACE_ROOT) && !node->copy_for ? PLACE_ROOT : PLACE_INLINE;
  s->members[node->root->id]++;
  return node->reduction == &s->many ? PLACE_TILE : place;
}

static void note_readers(Search *s, Node *node, StageNode *stage) {
  StageNode *root = node->root, *reduction = node->reduction;
  if (is_root(node)) root = stage->is_scheduled || !stage->free || stage->planes ? &s->many : stage;
  if (node->place != PLACE_INLINE && node->place != PLACE_STEP)
    reduction = stage->ordered && !stage->is_scheduled && !stage->varying && !stage->within &&
                        !has_lanes_along_steps(stage)
                    ? stage
                    : &s->many;
  vec_each (read, stage->reads) {
    if (read->node->order >= node->order) continue;
    merge_reader(s, &read->node->root, root);
    merge_reader(s, &read->node->reduction, reduction);
  }
}

// The dimension to store next to a dense one that is short and constant, as with packed channels.
static int second_dimension(const Node *node) {
  if (node->dense < 0 || !node->layouts) return -1;
  // A member's storage is laid out inside its root's version.
  Dynamic dynamic = node->dynamic[node->dense];
  if ((node_is_member(node) ? !is_fixed(dynamic) : dynamic != 0) ||
      span_extent(node->region[node->dense]) > NARROW)
    return -1;
  int lane = node->stages.items->lane;
  return lane != node->dense && lane < node->dimensions ? lane : -1;
}

static void sign_node(Search *s, Node *node) {
  bool is_member = node_is_member(node);
  if (node->stages.count) node->second = second_dimension(node);
  uint64_t layout = hash_mix((uint64_t)node->dense + 1, ((uint64_t)node->second + 1) << 8);
  node->signature = node->place == PLACE_INLINE ? 2 : hash_mix(layout, node->place);
  vec_each (stage, node->stages) {
    uint64_t reads = (uint64_t)stage->id;
    vec_each (read, stage->reads)
      if (read->node->order < node->order) reads = hash_mix(reads, read->node->signature);
    if (node->place == PLACE_INLINE) {
      node->signature = hash_mix(node->signature, reads);
      continue;
    }
    stage->signature =
        hash_mix(hash_mix(hash_mix(reads, layout), (uint64_t)stage->lane + 1), is_member);
    uint64_t *key = &s->keys[(is_member && node->root ? node->root : stage)->id];
    *key = hash_mix(hash_mix(*key, stage->signature), node->place);
  }
}

static void resolve(Search *s) {
  const Graph *graph = s->model->graph;
  memset(s->members, 0, sizeof *s->members * (size_t)graph->stage_count);
  memset(s->keys, 0, sizeof *s->keys * (size_t)graph->stage_count);
  vec_each (node, graph->nodes) (*node)->root = (*node)->reduction = NULL;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Node *node = graph->nodes.items[i];
    node->place = feasible_place(s, node);
    vec_each (stage, node->stages) note_readers(s, node, stage);
  }
  vec_each (node, graph->nodes) sign_node(s, *node);
  s->model->effort += graph->stage_count;
}

static ShapeChoice *shape_of(Search *s, StageNode *root) {
  Model *model = s->model;
  ShapeChoice *shape = map_get(&model->shapes, hash_key(s->keys[root->id])),
              *last = &s->shapes[root->id];
  if (shape) return shape;
  shape = arena_new(model->arena, ShapeChoice);
  group_gather(model, &s->group, root);
  // Along a chain of like stages, the next group has had longer to find its shape.
  const StageNode *reader = root->node->root;
  const ShapeChoice *start = last->count ? last : NULL;
  if (start && s->group.member_count && reader && reader != &s->many)
    start = better_start(model, &s->group, last, &s->shapes[reader->id]);
  *shape = choose_shape(model, &s->group, start);
  map_put(model->arena, &model->shapes, hash_key(s->keys[root->id]), shape);
  return shape;
}

// Moves look only near a group's last shape, so this looks at all. Leaves the group in the best.
static const ShapeChoice *refine_shape(Search *s, StageNode *root) {
  ShapeChoice *kept = shape_of(s, root);
  group_gather(s->model, &s->group, root);
  ShapeChoice shape = choose_shape(s->model, &s->group, NULL);
  if (kept->time * kept->penalty < shape.time * shape.penalty)
    shape = choose_shape(s->model, &s->group, kept);
  *kept = shape;
  return kept;
}

// Penalises scratch that dwarfs the arguments, as it may not fit in memory for a larger image.
static double scratch_penalty(const Search *s, const Node *node) {
  return most(node_points(node) * node->bytes / s->usual_scratch, 1);
}

static double group_cost(Search *s, StageNode *root) {
  const double strength = 0.2;
  const ShapeChoice *shape = shape_of(s, root);
  return shape->time * shape->penalty * root->node->runs * scratch_penalty(s, root->node) *
         model_noise(s->model, root->node, s->keys[root->id], strength);
}

// The time, weighted by how much of the budget for code it takes.
static double objective(Search *s) {
  resolve(s);
  double time = 0, length = 0;
  vec_each (node, s->model->graph->nodes) {
    for (int k = 0; k < (*node)->stages.count && is_root(*node); k++) {
      time += group_cost(s, &(*node)->stages.items[k]);
      length += shape_of(s, &(*node)->stages.items[k])->length;
    }
  }
  double share = length / s->model->code_budget;
  // Far past the budget, even the least code is too long, and speed must still count.
  return time * (1 + share / 4 + share * least(share * share, STEEPEST));
}

// Makes the present state the one that moves start from.
static void settle(Search *s) {
  const Graph *graph = s->model->graph;
  s->best = objective(s);
  for (int i = 0; i < graph->nodes.count; i++) s->times[i] = 0;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Node *node = graph->nodes.items[i];
    for (int k = 0; k < node->stages.count && is_root(node); k++) {
      StageNode *stage = &node->stages.items[k];
      s->shapes[stage->id] = *shape_of(s, stage);
      s->times[i] += group_cost(s, stage);
    }
    vec_each (stage, node->stages) {
      vec_each (read, stage->reads) {
        double *time = &s->times[read->node->order];
        if (read->node->order < i) *time = most(*time, s->times[i]);
      }
    }
  }
}

// ---- Moves

static void change(Search *s, int *slot, int value) {
  if (*slot == value) return;
  vec_push(s->model->arena, &s->changes, (Change){slot, *slot});
  *slot = value;
}

static void take_back(Search *s, int mark) {
  for (; s->changes.count > mark; s->changes.count--)
    *vec_last(s->changes).slot = vec_last(s->changes).before;
}

static void request(Search *s, Node *node, Place place) {
  if (allows(node, place)) change(s, &node->requested, place);
}

// Keeps the changes since `mark` if they gain at least `needed`, which may be negative.
static bool keep_if_gains(Search *s, int mark, double needed) {
  if (s->changes.count == mark) return false;
  double cost = objective(s);
  if (!(cost < s->best - needed)) {
    take_back(s, mark);
    return false;
  }
  bool gains = cost < s->best * (1 - LEAST_GAIN);
  settle(s);
  return gains;
}

static bool has_choice(const Node *node) { return node->rule.allowed & (node->rule.allowed - 1); }

// Lists the functions with a choice that `node` reads, through those without one.
static int find_sources(const Node *node, Node **sources, int count) {
  vec_each (stage, node->stages) {
    vec_each (read, stage->reads) {
      Node *source = read->node;
      bool skip = source->order >= node->order || count == MOST_SOURCES;
      for (int i = 0; i < count; i++) skip |= sources[i] == source;
      if (skip) continue;
      if (has_choice(source)) sources[count++] = source;
      if (source->requested == PLACE_INLINE && source->func->kind == FUNC_REDUCTION &&
          !has_choice(source))
        count = find_sources(source, sources, count);
    }
  }
  return count;
}

static void set_layout(Search *s, Node *node, int dimension) {
  if (!(node->layouts >> dimension & 1)) return;
  change(s, &node->dense, dimension);
  vec_each (stage, node->stages) {
    int lane = usual_lane(s->model->graph->target, stage);
    if (lane >= 0 && stage->lanes & AXIS(lane)) change(s, &stage->lane, lane);
  }
}

// Lays what a stage reads out along its `axis`. With `stages_inputs`, also asks for a copy in each
// tile of what cannot be.
static void follow_axis(Search *s, const StageNode *stage, int axis, bool stages_inputs,
                        int depth) {
  vec_each (read, stage->reads) {
    Node *source = read->node;
    int d = moving_dimension(read, axis);
    if (d < 0 || source->order >= stage->node->order || !source->stages.count) continue;
    bool wraps_input = source->stages.items->reads.count == 1 && !source->stages.items->ordered &&
                       node_is_argument(source->stages.items->reads.items->node);
    if (stages_inputs && wraps_input && source->requested == PLACE_INLINE &&
        access_stride(source->stages.items->reads.items, d) > 1)
      request(s, source, PLACE_TILE);
    if (source->dense == d && source->requested != PLACE_INLINE) continue;
    set_layout(s, source, d);
    s->model->effort += 2;
    for (int k = 0; k < source->stages.count && depth && s->model->effort < s->limit; k++)
      if (source->stages.items[k].free & AXIS(d))
        follow_axis(s, &source->stages.items[k], d, stages_inputs, depth - 1);
  }
}

// The places that the search may request, in the order that it tries them. Those that fuse a
// function into another's loops come last, so that they can be left out.
static const Place PLACES[] = {PLACE_ROOT, PLACE_INLINE, PLACE_TILE, PLACE_STEP};
enum { UNFUSED_PLACES = 2 };

static bool has_effort(const Search *s) { return s->model->effort < s->limit; }

static bool move_place(Search *s, Node *node, bool with_sources) {
  Node *sources[MOST_SOURCES];
  bool gained = false;
  int count = with_sources ? find_sources(node, sources, 0) : 0;
  int places = s->model->effort < EFFORT_FOR_FUSING ? COUNT_OF(PLACES) : UNFUSED_PLACES;
  for (int i = 0; i < places; i++) {
    for (int j = -1; allows(node, PLACES[i]) && j < (count && has_effort(s) ? places : 0); j++) {
      int mark = s->changes.count;
      request(s, node, PLACES[i]);
      for (int k = 0; k < count && j >= 0; k++) request(s, sources[k], PLACES[j]);
      // A tie goes to inlining, which needs no directive.
      gained |= keep_if_gains(s, mark,
                              s->best * (PLACES[i] == PLACE_INLINE && j < 0 ? -1e-9 : LEAST_GAIN));
    }
  }
  return gained;
}

// How much else changes with a stage's lane.
typedef enum Reach { REACH_LANE, REACH_LAYOUT, REACH_SOURCES, REACH_INPUTS, REACH_COUNT } Reach;

static void set_lane(Search *s, StageNode *stage, int lane, Reach reach) {
  Node *node = stage->node;
  if (node->requested == PLACE_INLINE) request(s, node, PLACE_TILE);
  if (reach >= REACH_LAYOUT && lane < node->dimensions) set_layout(s, node, lane);
  change(s, &stage->lane, lane);
  vec_each (other, node->stages)
    if (reach >= REACH_SOURCES && other->lane == lane)
      follow_axis(s, other, lane, reach == REACH_INPUTS, FOLLOWING_DEPTH);
}

static bool move_lanes(Search *s, Node *node) {
  double needed = LAYOUT_GAIN * least(s->times[node->order], s->best);
  bool gained = false;
  vec_each (stage, node->stages) {
    // An inlined function has lanes of its own only once it is stored, which may pay if it loops.
    if (node->requested == PLACE_INLINE &&
        (!allows(node, PLACE_TILE) || (!stage->ordered && !node->copy_for)))
      continue;
    if (node->func->kind == FUNC_REDUCTION && !node->copy_for && stage == node->stages.items)
      continue;
    each_axis (a, stage->lanes) {
      for (Reach reach = 0; reach < REACH_COUNT && has_effort(s); reach++) {
        int mark = s->changes.count;
        set_lane(s, stage, (int)a, reach);
        gained |= keep_if_gains(s, mark, needed);
      }
    }
  }
  if (node->requested == PLACE_INLINE || node->dense < 0) return gained;
  each_axis (d, has_effort(s) ? node->layouts | 1U << node->dense : 0) {
    int mark = s->changes.count;
    change(s, &node->dense, (int)d);
    gained |= keep_if_gains(s, mark, needed);
    // Channels that stay packed from stage to stage need no shuffles.
    if (span_extent(node->region[d]) > NARROW) continue;
    mark = s->changes.count;
    change(s, &node->dense, (int)d);
    vec_each (stage, node->stages) follow_axis(s, stage, (int)d, false, FOLLOWING_DEPTH);
    gained |= keep_if_gains(s, mark, needed);
  }
  return gained;
}

static bool matters(const Search *s, const Node *node) {
  return s->times[node->order] > LEAST_SHARE * s->best && node->stages.count;
}

// One round of moves over all functions but `kept`.
static bool improve(Search *s, const Node *kept, bool with_lanes) {
  const Graph *graph = s->model->graph;
  bool gained = false;
  for (int i = graph->nodes.count - 1; i >= 0 && has_effort(s); i--) {
    Node *node = graph->nodes.items[i];
    if (node == kept || !matters(s, node)) continue;
    if (has_choice(node)) gained |= move_place(s, node, true);
    if (with_lanes) gained |= move_lanes(s, node);
  }
  return gained;
}

// Improves the others around a change that was forced on `node`. Keeps the result if it gains.
static void restart(Search *s, const Node *node, int mark) {
  double before = s->best;
  if (s->changes.count == mark) return;
  settle(s);
  improve(s, node, false);
  if (s->best < before * 0.98) return;
  take_back(s, mark);
  settle(s);
}

static void try_restarts(Search *s) {
  const Graph *graph = s->model->graph;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Node *node = graph->nodes.items[i];
    for (int j = 0; j < COUNT_OF(PLACES) && has_effort(s) && matters(s, node); j++) {
      int mark = s->changes.count;
      request(s, node, PLACES[j]);
      restart(s, node, mark);
    }
    StageNode *last = is_root(node) && node->stages.count ? &vec_last(node->stages) : NULL;
    each_axis (a, last && matters(s, node) ? last->lanes : 0) {
      int mark = s->changes.count;
      if (has_effort(s) && (int)a != last->lane) set_lane(s, last, (int)a, REACH_SOURCES);
      restart(s, node, mark);
    }
  }
}

// A layout that gained early in the search may gain little beside the later moves.
static void restore_layouts(Search *s) {
  const Graph *graph = s->model->graph;
  for (int i = graph->nodes.count - 1; i >= 0 && s->model->effort < EFFORT_AT_MOST; i--) {
    Node *node = graph->nodes.items[i];
    int mark = s->changes.count;
    if (node->place == PLACE_INLINE) continue;
    change(s, &node->dense, s->usual_layouts[i]);
    vec_each (stage, node->stages) change(s, &stage->lane, s->usual_lanes[stage->id]);
    if (s->changes.count == mark) continue;
    resolve(s);
    if (node_is_member(node)) refine_shape(s, node->root);
    keep_if_gains(s, mark, -LAYOUT_GAIN / 2 * least(s->times[i], s->best));
  }
}

// Whether it takes a few operations on at most one value.
static bool is_cheap(const Node *node) {
  const StageNode *stage = node->stages.items;
  return node->stages.count == 1 && operations_total(&stage->operations) <= CHEAP &&
         (!stage->reads.count || (stage->reads.count == 1 && stage->reads.items->taps == 1));
}

// The model cannot tell near ties apart, and inlining what is cheap never costs much.
static void inline_near_ties(Search *s) {
  const Graph *graph = s->model->graph;
  for (int i = graph->nodes.count - 1; i >= 0 && s->model->effort < EFFORT_AT_MOST; i--) {
    Node *node = graph->nodes.items[i];
    int mark = s->changes.count;
    if (node->place != PLACE_TILE || node->copy_for || !is_cheap(node)) continue;
    request(s, node, PLACE_INLINE);
    keep_if_gains(s, mark, -NEAR_TIE * least(s->times[i], s->best));
  }
}

// ---- Starts and results

static Place initial_request(const Node *node) {
  if (!has_choice(node)) return (Place)__builtin_ctz(node->rule.allowed);
  if (!allows(node, PLACE_INLINE)) return PLACE_ROOT;
  const StageNode *stage = node->stages.items;
  bool wraps_input =
      is_cheap(node) && (!stage->reads.count || stage->reads.items->node->func->kind == FUNC_INPUT);
  return wraps_input || node->copy_for || node->func->kind == FUNC_REDUCTION ||
                 (node->is_pointwise && node->stages.count == 1)
             ? PLACE_INLINE
             : PLACE_ROOT;
}

// A plan leaves out what is inlined. One that is only a start may also lack what is new.
static void start_node(Search *s, Node *node, const Plan *plan) {
  Arena *arena = s->model->arena;
  const Decision *decision = plan_find(plan, node_key(arena, node));
  node->requested =
      s->model->fixed && allows(node, PLACE_INLINE) ? PLACE_INLINE : initial_request(node);
  if (!decision) return;
  if (allows(node, decision->values[0])) node->requested = decision->values[0];
  if (decision->count > 1 && decision->values[1] >= 0 && node->layouts >> decision->values[1] & 1)
    set_layout(s, node, decision->values[1]);
  vec_each (stage, node->stages) {
    const Decision *loops = plan_find(plan, stage_key(arena, stage));
    if (loops && loops->values[0] >= 0 && stage->lanes & AXIS(loops->values[0]))
      stage->lane = loops->values[0];
  }
}

static Search *start_search(Model *model, const Plan *plan) {
  const Graph *graph = model->graph;
  Search *s = arena_new(model->arena, Search);
  s->model = model;
  s->keys = arena_array(model->arena, uint64_t, graph->stage_count);
  s->members = arena_array(model->arena, int, graph->stage_count);
  s->shapes = arena_array(model->arena, ShapeChoice, graph->stage_count);
  s->times = arena_array(model->arena, double, graph->nodes.count);
  model->last_footprint = arena_array(model->arena, int, graph->nodes.count);
  s->usual_layouts = arena_array(model->arena, int, graph->nodes.count);
  s->usual_lanes = arena_array(model->arena, int, graph->stage_count);
  s->usual_scratch = 64e6;
  vec_each (node, graph->nodes) {
    s->usual_layouts[(*node)->order] = (*node)->dense;
    vec_each (stage, (*node)->stages) s->usual_lanes[stage->id] = stage->lane;
    model->last_footprint[(*node)->order] = -1;
    start_node(s, *node, plan);
    if (node_is_argument(*node)) s->usual_scratch += 4 * node_points(*node) * (*node)->bytes;
  }
  resolve(s);
  return s;
}

static void record_loops(Arena *arena, Plan *plan, const Loops *loops) {
  const StageNode *stage = loops->body->stage;
  Decision decision = {stage_key(arena, stage), 1, {stage->lane}};
  for (int a = 0; a < MAX_DIMENSIONS; a++) {
    decision.values[a + 1] = loops->reg_tile->size[a];
    if (loops->reg_tile->size[a] > 1) decision.count = a + 2;
  }
  plan_set(arena, plan, decision);
}

static void record_group(Search *s, StageNode *root, Arena *arena, Plan *plan) {
  Group *group = &s->group;
  ShapeChoice shape = *refine_shape(s, root);
  if (root->is_scheduled) return;
  Decision decision = {shape_key(arena, root), shape.count};
  for (int k = 0; k < shape.count; k++) decision.values[k] = shape.knobs[k];
  plan_set(arena, plan, decision);
  record_loops(arena, plan, &group->root);
  for (const Member *m = group->members; m < group->members + group->member_count; m++)
    for (int k = 0; k < m->node->stages.count; k++) record_loops(arena, plan, &m->loops[k]);
}

static void record(Search *s, Arena *arena, Plan *plan) {
  vec_each (entry, s->model->graph->nodes) {
    Node *node = *entry;
    if (!node->stages.count) continue;
    Decision decision = {node_key(arena, node), node->layouts ? 2 : 1, {node->place, node->dense}};
    decision.is_default = node->place == PLACE_INLINE;
    plan_set(arena, plan, decision);
    for (int k = 0; k < node->stages.count && is_root(node); k++)
      record_group(s, &node->stages.items[k], arena, plan);
  }
}

// The operations of all groups, which is all that a random search asks of the model.
static double operations_of_all(Search *s) {
  double total = 0;
  objective(s);
  vec_each (node, s->model->graph->nodes) {
    for (int k = 0; k < (*node)->stages.count && is_root(*node); k++) {
      group_gather(s->model, &s->group, &(*node)->stages.items[k]);
      ShapeChoice shape = choose_shape(s->model, &s->group, NULL);
      double operations = 1;
      for (int kind = 0; kind < OPERATION_KINDS; kind++)
        operations += s->group.work.count[FIRST_OPERATION_FEATURE + kind];
      total += operations * (*node)->runs * shape.penalty * scratch_penalty(s, *node) *
               most(shape.length * 4 / s->model->code_budget, 1);
    }
  }
  return total;
}

static void draw_places(Search *s, int draw) {
  const Graph *graph = s->model->graph;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Node *node = graph->nodes.items[i];
    uint64_t bits = random_draw(s->model, hash_mix((uint64_t)draw, (uint64_t)i << 8));
    // Most copies are of no use, and most functions gain by being fused.
    if (has_choice(node) && (!node->copy_for || bits % 2))
      request(s, node,
              bits / 2 % 3   ? (Place)nth_bit(node->rule.allowed, bits >> 8)
              : bits / 6 % 2 ? PLACE_INLINE
                             : PLACE_TILE);
    StageNode *last = node->stages.count ? &vec_last(node->stages) : NULL;
    if (last && last->lanes && (bits >> 16) % 6 == 0)
      set_lane(s, last, nth_bit(last->lanes, bits >> 24), (Reach)((bits >> 32) % REACH_COUNT));
  }
}

// Of a few draws, the first that does not compute several times as much as another.
static void draw_schedule(Search *s) {
  enum { DRAWS = 8, TOO_MUCH = 3 };
  double operations[DRAWS], fewest = INFINITY;
  for (int draw = 0; draw < DRAWS; draw++) {
    draw_places(s, draw);
    fewest = least(fewest, operations[draw] = operations_of_all(s));
    take_back(s, 0);
  }
  int draw = 0;
  while (draw < DRAWS - 1 && operations[draw] > TOO_MUCH * fewest) draw++;
  draw_places(s, draw);
}

static void descend(Search *s, bool is_first) {
  const Graph *graph = s->model->graph;
  settle(s);
  for (int i = graph->nodes.count - 1; i >= 0 && is_first && s->model->effort < EFFORT_AT_MOST; i--)
    if (has_choice(graph->nodes.items[i])) move_place(s, graph->nodes.items[i], false);
  for (int pass = 0; pass < PASSES && improve(s, NULL, true); pass++) {
  }
  if (is_first) try_restarts(s);
  if (is_first) improve(s, NULL, true);
  restore_layouts(s);
  inline_near_ties(s);
}

double search_schedule(Model *model, const Plan *start, int64_t effort, Arena *arena, Plan *plan) {
  Search *s = start_search(model, start);
  s->limit = model->effort + effort;
  s->changes.count = 0;
  if (model->variation && model->variation->is_random)
    draw_schedule(s);
  else
    descend(s, !start);
  objective(s);
  record(s, arena, plan);
  return objective(s);
}

void follow_plan(Model *model) { start_search(model, model->fixed); }
