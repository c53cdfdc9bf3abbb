// Chooses each function's place by local search, from the outputs back.
//
// A move changes the requested place of one function, and perhaps of those that it reads. Each
// function then gets the place that it requests, if its readers' places allow that. The places cut
// the pipeline into groups, and a group that has not been seen before gets its best shape by
// coordinate descent over its knobs. Any effort that is left goes to restarts, to escape a local
// minimum.
#include "compiler/autoschedule/model.h"

#include <math.h>
#include <string.h>

enum {
  PASSES = 3,
  // In the units of Model.effort, which take some tens of nanoseconds. Past the first, a move
  // changes only one function. Past the second, the only choices are inline and root.
  EFFORT_FOR_JOINT_MOVES = 12000000,
  EFFORT_FOR_FUSING = 80000000,
  EFFORT_AT_MOST = 120000000,
  CHEAP = 8, // A function of at most this many operations starts out inlined.
};

typedef struct ShapeChoice {
  double time;
  int knobs[MAX_KNOBS];
} ShapeChoice;

typedef struct Search {
  Model *model;
  Group group;
  StageNode many; // Stands for readers in more than one place.
  uint64_t *keys; // For each root stage, a hash of its group, under which its time is cached.
  int *members;   // For each root stage, how many members its group has.
  Place *saved, *before; // The requests to restore if a move, or a restart, does not gain.
  Node **sources;
  double usual_scratch; // Bytes.
} Search;

static bool allows(const Node *node, Place place) { return node->rule.allowed >> place & 1; }

static void merge_reader(Search *s, StageNode **known, StageNode *stage) {
  *known = !*known || *known == stage ? stage : &s->many;
}

static Place feasible_place(Search *s, const Node *node) {
  Place place = node->requested;
  if (place != PLACE_TILE && place != PLACE_STEP) return place;
  if (!node->root || node->root == &s->many || s->members[node->root->id] == MAX_MEMBERS)
    return allows(node, PLACE_ROOT) ? PLACE_ROOT : PLACE_INLINE;
  s->members[node->root->id]++;
  return node->reduction == &s->many ? PLACE_TILE : place;
}

static void note_readers(Search *s, Node *node, StageNode *stage) {
  StageNode *root = node->root, *reduction = node->reduction;
  if (node->place == PLACE_ROOT || node->place == PLACE_WRITTEN)
    root = stage->is_scheduled || !stage->free || stage->planes ? &s->many : stage;
  if (node->place != PLACE_INLINE && node->place != PLACE_STEP)
    reduction = stage->ordered && !stage->is_scheduled && !stage->varying ? stage : &s->many;
  vec_each (read, stage->reads) {
    if (read->node->order >= node->order) continue;
    merge_reader(s, &read->node->root, root);
    merge_reader(s, &read->node->reduction, reduction);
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
  vec_each (entry, graph->nodes) {
    Node *node = *entry;
    bool is_member = node->place == PLACE_TILE || node->place == PLACE_STEP;
    node->signature = node->place == PLACE_INLINE ? 2 : node->place == PLACE_STEP ? 3 : is_member;
    vec_each (stage, node->stages) {
      // What a scatter's steps cost depends on where its bins are.
      stage->signature = mix(is_member && node->impure && stage->ordered && !stage->is_scan,
                             (uint64_t)stage->id << 1);
      vec_each (read, stage->reads)
        if (read->node->order < node->order)
          stage->signature = mix(stage->signature, read->node->signature);
      if (node->place == PLACE_INLINE) node->signature = mix(node->signature, stage->signature);
      uint64_t *key = &s->keys[(is_member && node->root ? node->root : stage)->id];
      *key = mix(mix(*key, stage->signature), node->place);
    }
  }
  s->model->effort += graph->stage_count / 2;
}

// A factor near 1, or exactly that unless the model is being varied.
static double noise(const Model *model, const StageNode *root, uint64_t what, double strength) {
  uint32_t seed = variation_seed(model->variation, model->graph, root->node);
  if (!seed) return 1;
  uint64_t hash = mix(mix(mix(seed, (uint64_t)root->id), what), 0);
  return exp(strength * (0.5 + seed % 4 * 0.5) * ((double)(hash >> 40 & 0xffff) / 0x8000 - 1));
}

static double try_knobs(Model *model, Group *group, const int *knobs, int count) {
  const double strength = 0.15;
  double time = model->machine->time(model, group, knobs);
  for (int k = 0; k < count && model->variation; k++)
    time *=
        noise(model, group->root.body->stage, mix((uint64_t)k, (uint64_t)knobs[k] << 8), strength);
  return isnan(time) ? INFINITY : time;
}

static ShapeChoice best_shape(Model *model, Group *group) {
  ShapeChoice best = {0};
  int settings[MAX_KNOBS];
  int count = model->machine->knobs(model, group, settings, best.knobs);
  best.time = try_knobs(model, group, best.knobs, count);
  for (int attempt = 0, unchanged = 0; unchanged < count && attempt < 3 * count; attempt++) {
    int k = attempt % count, start = best.knobs[k];
    ShapeChoice next = best;
    for (next.knobs[k] = 0; next.knobs[k] < settings[k]; next.knobs[k]++) {
      if (next.knobs[k] == start) continue;
      next.time = try_knobs(model, group, next.knobs, count);
      if (next.time < best.time * 0.998) best = next;
    }
    unchanged = best.knobs[k] == start ? unchanged + 1 : 1;
  }
  best.time = group->time = model->machine->time(model, group, best.knobs);
  return best;
}

void shape_group(Model *model, Group *group, StageNode *root) {
  group_gather(model, group, root);
  best_shape(model, group);
}

static double time_of_group(Search *s, StageNode *root) {
  const double strength = 0.2;
  Model *model = s->model;
  uint64_t hash = s->keys[root->id] | 1;
  const void *key = (const void *)(uintptr_t)hash; // NOLINT(performance-no-int-to-ptr)
  double *time = map_get(&model->group_times, key);
  if (time) return *time;
  time = arena_new(model->arena, double);
  group_gather(model, &s->group, root);
  *time = least(best_shape(model, &s->group).time, 1e60) * noise(model, root, hash, strength);
  map_put(model->arena, &model->group_times, key, time);
  return *time;
}

// Penalises scratch that dwarfs the arguments, as it may not fit in memory for a larger image.
static double scratch_penalty(const Search *s, const Node *node) {
  return most(node_points(node) * node->bytes / s->usual_scratch, 1);
}

static double total_time(Search *s) {
  resolve(s);
  double total = 0;
  vec_each (node, s->model->graph->nodes) {
    if ((*node)->place != PLACE_ROOT && (*node)->place != PLACE_WRITTEN) continue;
    vec_each (stage, (*node)->stages) total += time_of_group(s, stage) * scratch_penalty(s, *node);
  }
  return total;
}

static bool has_choice(const Node *node) { return node->rule.allowed & (node->rule.allowed - 1); }

// Lists the functions with a choice that `node` reads, through those without one.
static int find_sources(Search *s, const Node *node, int count) {
  enum { MOST = 8 };
  vec_each (stage, node->stages) {
    vec_each (read, stage->reads) {
      Node *source = read->node;
      bool skip = source->order >= node->order || count == MOST;
      for (int i = 0; i < count; i++) skip |= s->sources[i] == source;
      if (skip) continue;
      if (has_choice(source))
        s->sources[count++] = source;
      else if (source->requested == PLACE_INLINE && source->func->kind == FUNC_REDUCTION)
        count = find_sources(s, source, count);
    }
  }
  return count;
}

// Requests a place for `node`, and the place `theirs` for the first `sources` of s->sources. Keeps
// the move if it gains.
static bool try_move(Search *s, Node *node, Place requested, int sources, Place theirs,
                     double *best) {
  Place before = node->requested;
  bool differs = !sources && requested != before;
  node->requested = requested;
  for (int i = 0; i < sources; i++) {
    s->saved[i] = s->sources[i]->requested;
    if (allows(s->sources[i], theirs)) s->sources[i]->requested = theirs;
    differs |= s->sources[i]->requested != s->saved[i];
  }
  double time = differs ? total_time(s) : INFINITY;
  // A tie goes to inlining, which needs no directive.
  if (time < *best * (requested == PLACE_INLINE && !sources ? 1 + 1e-9 : 1 - 1e-6)) {
    *best = time;
    return true;
  }
  node->requested = before;
  for (int i = 0; i < sources; i++) s->sources[i]->requested = s->saved[i];
  return false;
}

// The places that the search may request, in the order that it tries them. Those that fuse a
// function into another's loops come last, so that they can be left out.
static const Place PLACES[] = {PLACE_ROOT, PLACE_INLINE, PLACE_TILE, PLACE_STEP};
enum { UNFUSED_PLACES = 2 };

static bool improve(Search *s, Node *node, bool with_sources, double *best) {
  const Model *model = s->model;
  bool gained = false;
  int sources = with_sources ? find_sources(s, node, 0) : 0;
  int places = model->effort < EFFORT_FOR_FUSING ? COUNT_OF(PLACES) : UNFUSED_PLACES;
  for (int i = 0; i < places; i++) {
    Place requested = PLACES[i];
    if (!allows(node, requested)) continue;
    gained |= try_move(s, node, requested, 0, requested, best);
    for (int j = 0; sources && j < places; j++)
      if (model->effort < EFFORT_FOR_JOINT_MOVES)
        gained |= try_move(s, node, requested, sources, PLACES[j], best);
  }
  return gained;
}

// Forces a place on `node`, and improves the others around it. Keeps the result if it gains.
static void restart(Search *s, Node *node, Place requested, double *best) {
  const Graph *graph = s->model->graph;
  for (int i = 0; i < graph->nodes.count; i++) s->before[i] = graph->nodes.items[i]->requested;
  node->requested = requested;
  double time = total_time(s);
  for (int i = graph->nodes.count - 1; i >= 0 && s->model->effort < EFFORT_FOR_JOINT_MOVES; i--)
    if (graph->nodes.items[i] != node && has_choice(graph->nodes.items[i]))
      improve(s, graph->nodes.items[i], true, &time);
  if (time < *best * 0.98)
    *best = time;
  else
    for (int i = 0; i < graph->nodes.count; i++) graph->nodes.items[i]->requested = s->before[i];
}

static void try_restarts(Search *s, double *best) {
  const Graph *graph = s->model->graph;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Node *node = graph->nodes.items[i];
    for (int j = 0; j < COUNT_OF(PLACES) && s->model->effort < EFFORT_FOR_JOINT_MOVES; j++)
      if (PLACES[j] != node->requested && allows(node, PLACES[j]))
        restart(s, node, PLACES[j], best);
  }
}

static Place initial_request(const Node *node) {
  if (!has_choice(node)) return (Place)__builtin_ctz(node->rule.allowed);
  if (!allows(node, PLACE_INLINE)) return PLACE_ROOT;
  const StageNode *stage = node->stages.items;
  bool is_cheap =
      node->stages.count == 1 && stage->reads.count <= 1 && stage->operations.count <= CHEAP;
  vec_each (read, stage->reads) is_cheap &= read->taps == 1 && read->node->func->kind == FUNC_INPUT;
  return is_cheap || node->copy_for || node->func->kind == FUNC_REDUCTION ? PLACE_INLINE
                                                                          : PLACE_ROOT;
}

void search_places(Model *model) {
  const Graph *graph = model->graph;
  Search *s = arena_new(model->arena, Search);
  s->model = model;
  s->keys = arena_array(model->arena, uint64_t, graph->stage_count);
  s->members = arena_array(model->arena, int, graph->stage_count);
  s->saved = arena_array(model->arena, Place, graph->nodes.count);
  s->before = arena_array(model->arena, Place, graph->nodes.count);
  s->sources = arena_array(model->arena, Node *, graph->nodes.count);
  s->usual_scratch = 64e6;
  vec_each (node, graph->nodes) {
    (*node)->requested = initial_request(*node);
    if ((*node)->func->shape && !(*node)->copy_for)
      s->usual_scratch += 4 * node_points(*node) * (*node)->bytes;
  }
  double best = total_time(s);
  bool gained = true;
  for (int pass = 0; pass < 2 || (gained && pass <= PASSES); pass++) {
    gained = false;
    int64_t limit = pass ? EFFORT_FOR_JOINT_MOVES : EFFORT_AT_MOST;
    for (int i = graph->nodes.count - 1; i >= 0 && model->effort < limit; i--)
      if (has_choice(graph->nodes.items[i]))
        gained |= improve(s, graph->nodes.items[i], pass > 0, &best);
  }
  if (model->machine->has_local_minima) try_restarts(s, &best);
  resolve(s);
}
