// Chooses each function's place by local search, from the outputs back.
//
// A move changes the wish of one function, and perhaps of those that it reads. Wishes become places
// as far as readers allow, the places cut the pipeline into groups, and each group that has not
// been seen before gets its best shape by turning one knob at a time. Effort that is left goes to
// jumps out of the local best.
#include "compiler/autoschedule/model.h"

#include <math.h>
#include <string.h>

enum {
  PASSES = 3,
  // In the units of Model.effort, which take some tens of nanoseconds. Past the first, the search
  // tries single moves only, and past the second it settles for inlining or not.
  EFFORT_FOR_PAIRS = 12000000,
  EFFORT_FOR_FUSING = 80000000,
  EFFORT_AT_MOST = 120000000,
  CHEAP = 8, // Operations that are inlined to begin with.
};

typedef struct Verdict {
  double time;
  int knobs[MAX_KNOBS];
} Verdict;

typedef struct Search {
  Model *model;
  Group group;
  Part many;      // Stands for readers in more than one place.
  uint64_t *keys; // Of each root part's group.
  int *members;
  Place *saved, *before; // Wishes to go back to, after a move and after a jump.
  Node **sources;
  double usual_scratch; // Bytes.
} Search;

static bool allows(const Node *node, Place place) { return node->rule.allowed >> place & 1; }

static void meet(Search *s, Part **known, Part *part) {
  *known = !*known || *known == part ? part : &s->many;
}

static Place grant(Search *s, const Node *node) {
  Place place = node->wish;
  if (place != PLACE_TILE && place != PLACE_STEP) return place;
  if (!node->root || node->root == &s->many || s->members[node->root->id] == MAX_MEMBERS)
    return allows(node, PLACE_ROOT) ? PLACE_ROOT : PLACE_INLINE;
  s->members[node->root->id]++;
  return node->stepper == &s->many ? PLACE_TILE : place;
}

static void tell_producers(Search *s, Node *node, Part *part) {
  Part *root = node->root, *stepper = node->stepper;
  if (node->place == PLACE_ROOT || node->place == PLACE_WRITTEN)
    root = part->is_shaped || !part->free || part->planes ? &s->many : part;
  if (node->place != PLACE_INLINE && node->place != PLACE_STEP)
    stepper = part->ordered && !part->is_shaped ? part : &s->many;
  vec_each (read, part->reads) {
    if (read->node->order >= node->order) continue;
    meet(s, &read->node->root, root);
    meet(s, &read->node->stepper, stepper);
  }
}

static void resolve(Search *s) {
  const Graph *graph = s->model->graph;
  memset(s->members, 0, sizeof *s->members * (size_t)graph->part_count);
  memset(s->keys, 0, sizeof *s->keys * (size_t)graph->part_count);
  vec_each (node, graph->nodes) (*node)->root = (*node)->stepper = NULL;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Node *node = graph->nodes.items[i];
    node->place = grant(s, node);
    vec_each (part, node->parts) tell_producers(s, node, part);
  }
  vec_each (entry, graph->nodes) {
    Node *node = *entry;
    bool is_member = node->place == PLACE_TILE || node->place == PLACE_STEP;
    node->signature = node->place == PLACE_INLINE ? 2 : node->place == PLACE_STEP ? 3 : is_member;
    vec_each (part, node->parts) {
      // What a scatter's steps cost depends on where its bins are.
      part->signature =
          mix(is_member && node->impure && part->ordered && !part->sweeps, (uint64_t)part->id << 1);
      vec_each (read, part->reads)
        if (read->node->order < node->order)
          part->signature = mix(part->signature, read->node->signature);
      if (node->place == PLACE_INLINE) node->signature = mix(node->signature, part->signature);
      uint64_t *key = &s->keys[(is_member && node->root ? node->root : part)->id];
      *key = mix(mix(*key, part->signature), node->place);
    }
  }
  s->model->effort += graph->part_count / 2;
}

// A factor near 1, or exactly that unless the model is being varied.
static double blur(const Model *model, const Part *root, uint64_t what, double strength) {
  if (!model->variation) return 1;
  uint32_t seed =
      model->variation->seeds[root->node->order * VARIATION_SEEDS / model->graph->nodes.count];
  if (!seed) return 1;
  uint64_t hash = mix(mix(mix(seed, (uint64_t)root->id), what), 0);
  return exp(strength * (0.5 + seed % 4 * 0.5) * ((double)(hash >> 40 & 0xffff) / 0x8000 - 1));
}

static double try_knobs(Model *model, Group *group, const int *knobs, int count) {
  const double strength = 0.15;
  double time = model->machine->time(model, group, knobs);
  for (int k = 0; k < count && model->variation; k++)
    time *=
        blur(model, group->root.body->part, mix((uint64_t)k, (uint64_t)knobs[k] << 8), strength);
  return isnan(time) ? INFINITY : time;
}

static Verdict best_shape(Model *model, Group *group) {
  Verdict best = {0};
  int settings[MAX_KNOBS];
  int count = model->machine->knobs(model, group, settings, best.knobs);
  best.time = try_knobs(model, group, best.knobs, count);
  for (int turn = 0, unchanged = 0; unchanged < count && turn < 3 * count; turn++) {
    int k = turn % count, start = best.knobs[k];
    Verdict next = best;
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

void shape_group(Model *model, Group *group, Part *root) {
  group_gather(model, group, root);
  best_shape(model, group);
}

static double time_of_group(Search *s, Part *root) {
  const double strength = 0.2;
  Model *model = s->model;
  uint64_t hash = s->keys[root->id] | 1;
  const void *key = (const void *)(uintptr_t)hash; // NOLINT(performance-no-int-to-ptr)
  double *time = map_get(&model->verdicts, key);
  if (time) return *time;
  time = arena_new(model->arena, double);
  group_gather(model, &s->group, root);
  *time = least(best_shape(model, &s->group).time, 1e60) * blur(model, root, hash, strength);
  map_put(model->arena, &model->verdicts, key, time);
  return *time;
}

// Scratch that dwarfs the arguments may not fit the machine at all when the image is larger.
static double weight_of_size(const Search *s, const Node *node) {
  return most(node_points(node) * node->bytes / s->usual_scratch, 1);
}

static double total_time(Search *s) {
  resolve(s);
  double total = 0;
  vec_each (node, s->model->graph->nodes) {
    if ((*node)->place != PLACE_ROOT && (*node)->place != PLACE_WRITTEN) continue;
    vec_each (part, (*node)->parts) total += time_of_group(s, part) * weight_of_size(s, *node);
  }
  return total;
}

static bool has_choice(const Node *node) { return node->rule.allowed & (node->rule.allowed - 1); }

// Lists the functions with a choice that `node` reads, through those without one.
static int find_sources(Search *s, const Node *node, int count) {
  enum { MOST = 8 };
  vec_each (part, node->parts) {
    vec_each (read, part->reads) {
      Node *source = read->node;
      bool skip = source->order >= node->order || count == MOST;
      for (int i = 0; i < count; i++) skip |= s->sources[i] == source;
      if (skip) continue;
      if (has_choice(source))
        s->sources[count++] = source;
      else if (source->wish == PLACE_INLINE && source->func->kind == FUNC_REDUCTION)
        count = find_sources(s, source, count);
    }
  }
  return count;
}

// Keeps the move if it gains. `theirs` is for the sources, of which there may be none.
static bool try_move(Search *s, Node *node, Place wish, int sources, Place theirs, double *best) {
  Place before = node->wish;
  bool differs = !sources && wish != before;
  node->wish = wish;
  for (int i = 0; i < sources; i++) {
    s->saved[i] = s->sources[i]->wish;
    if (allows(s->sources[i], theirs)) s->sources[i]->wish = theirs;
    differs |= s->sources[i]->wish != s->saved[i];
  }
  double time = differs ? total_time(s) : INFINITY;
  // A tie goes to inlining, which takes the least to say.
  if (time < *best * (wish == PLACE_INLINE && !sources ? 1 + 1e-9 : 1 - 1e-6)) {
    *best = time;
    return true;
  }
  node->wish = before;
  for (int i = 0; i < sources; i++) s->sources[i]->wish = s->saved[i];
  return false;
}

static bool improve(Search *s, Node *node, bool in_pairs, double *best) {
  const Model *model = s->model;
  bool gained = false;
  int sources = in_pairs ? find_sources(s, node, 0) : 0;
  Place last = model->effort < EFFORT_FOR_FUSING ? PLACE_STEP : PLACE_INLINE;
  for (Place wish = PLACE_ROOT; wish <= last; wish++) {
    if (!allows(node, wish)) continue;
    gained |= try_move(s, node, wish, 0, wish, best);
    for (Place theirs = PLACE_ROOT; sources && theirs <= last; theirs++)
      if (model->effort < EFFORT_FOR_PAIRS)
        gained |= try_move(s, node, wish, sources, theirs, best);
  }
  return gained;
}

// Forces a wish on `node`, and lets the others settle around it. Keeps the result if it gains.
static void jump(Search *s, Node *node, Place wish, double *best) {
  const Graph *graph = s->model->graph;
  for (int i = 0; i < graph->nodes.count; i++) s->before[i] = graph->nodes.items[i]->wish;
  node->wish = wish;
  double time = total_time(s);
  for (int i = graph->nodes.count - 1; i >= 0 && s->model->effort < EFFORT_FOR_PAIRS; i--)
    if (graph->nodes.items[i] != node && has_choice(graph->nodes.items[i]))
      improve(s, graph->nodes.items[i], true, &time);
  if (time < *best * 0.98)
    *best = time;
  else
    for (int i = 0; i < graph->nodes.count; i++) graph->nodes.items[i]->wish = s->before[i];
}

static void try_jumps(Search *s, double *best) {
  const Graph *graph = s->model->graph;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Node *node = graph->nodes.items[i];
    for (Place wish = PLACE_ROOT; wish <= PLACE_STEP && s->model->effort < EFFORT_FOR_PAIRS; wish++)
      if (wish != node->wish && allows(node, wish)) jump(s, node, wish, best);
  }
}

static Place first_wish(const Node *node) {
  if (!has_choice(node)) return (Place)__builtin_ctz(node->rule.allowed);
  if (!allows(node, PLACE_INLINE)) return PLACE_ROOT;
  const Part *part = node->parts.items;
  bool is_cheap =
      node->parts.count == 1 && part->reads.count <= 1 && part->operations.count <= CHEAP;
  vec_each (read, part->reads) is_cheap &= read->taps == 1 && read->node->func->kind == FUNC_INPUT;
  return is_cheap || node->copy_for || node->func->kind == FUNC_REDUCTION ? PLACE_INLINE
                                                                          : PLACE_ROOT;
}

void search_places(Model *model) {
  const Graph *graph = model->graph;
  Search *s = arena_new(model->arena, Search);
  s->model = model;
  s->keys = arena_array(model->arena, uint64_t, graph->part_count);
  s->members = arena_array(model->arena, int, graph->part_count);
  s->saved = arena_array(model->arena, Place, graph->nodes.count);
  s->before = arena_array(model->arena, Place, graph->nodes.count);
  s->sources = arena_array(model->arena, Node *, graph->nodes.count);
  s->usual_scratch = 64e6;
  vec_each (node, graph->nodes) {
    (*node)->wish = first_wish(*node);
    if ((*node)->func->shape && !(*node)->copy_for)
      s->usual_scratch += 4 * node_points(*node) * (*node)->bytes;
  }
  double best = total_time(s);
  bool gained = true;
  for (int pass = 0; pass < 2 || (gained && pass <= PASSES); pass++) {
    gained = false;
    int64_t limit = pass ? EFFORT_FOR_PAIRS : EFFORT_AT_MOST;
    for (int i = graph->nodes.count - 1; i >= 0 && model->effort < limit; i--)
      if (has_choice(graph->nodes.items[i]))
        gained |= improve(s, graph->nodes.items[i], pass > 0, &best);
  }
  if (model->machine->has_traps) try_jumps(s, &best);
  resolve(s);
}
