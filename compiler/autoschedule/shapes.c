// Chooses a group's shape, by coordinate descent over its knobs.
#include "compiler/autoschedule/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Of two shapes that are rated alike, the one in hand is kept.
static const double LEAST_GAIN = 0.998;
static const double TOO_LARGE = 1000; // Times the time, and the budget for code.

void knob_add(Knob *knob, int value) {
  if (knob->count < MAX_SETTINGS) knob->values[knob->count++] = value;
}

uint64_t random_draw(const Model *model, uint64_t what) {
  return hash_mix(hash_mix(hash_mix(model->variation->seeds[0], what), 0), 0) >> 16;
}

double model_noise(const Model *model, const Node *node, uint64_t what, double strength) {
  uint32_t seed = variation_seed(model->graph, node);
  if (!seed) return 1;
  uint64_t hash = hash_mix(hash_mix(hash_mix(seed, (uint64_t)node->order), what), 0);
  return exp(strength * (0.5 + seed % 4 * 0.5) * ((double)(hash >> 40 & 0xffff) / 0x8000 - 1));
}

static bool has_too_large_body(const Group *group) {
  for (const Member *m = group->members; m < group->members + group->member_count; m++)
    for (int k = 0; k < m->node->stages.count; k++)
      if (m->loops[k].body->is_too_large) return true;
  return group->root.body->is_too_large;
}

static void count_shape(Model *model, Group *group, ShapeChoice *shape) {
  group->work = (Work){0};
  group->tasks = group->penalty = 1;
  group->length = 0;
  model->effort += 30;
  model->machine->count_group(model, group, shape->knobs);
  double time =
      work_cycles(&model->weights, &group->work) / group->root.body->device->rates.gigahertz;
  // Only part of such a body was counted.
  if (has_too_large_body(group)) {
    group->penalty *= TOO_LARGE;
    group->length += TOO_LARGE * model->code_budget;
  }
  shape->time = isnan(time) ? 1e60 : least(time, 1e60);
  shape->length = group->length;
  shape->penalty = least(group->penalty, 1e30);
}

static double try_shape(Model *model, Group *group, ShapeChoice *shape) {
  const double strength = 0.15;
  count_shape(model, group, shape);
  double cost = shape->time * shape->penalty * (1 + shape->length / model->doubling_length);
  for (int k = 0; k < shape->count && model->variation; k++)
    cost *= model_noise(model, group->root.body->stage->node,
                        hash_mix((uint64_t)k, (uint64_t)shape->knobs[k] << 8), strength);
  return cost;
}

// The position of the value, or else of the nearest in an ordered list, or else of the usual one.
static int position_of(const Knob *knob, int value) {
  int nearest = 0;
  for (int i = 0; i < knob->count; i++)
    if (llabs((long long)knob->values[i] - value) < llabs((long long)knob->values[nearest] - value))
      nearest = i;
  bool is_found = knob->is_ordered || knob->values[nearest] == value || value == knob->start;
  return is_found ? nearest : position_of(knob, knob->start);
}

// Tries a knob's other values, or if `is_local` walks along them while that gains.
static bool turn_knob(Model *model, Group *group, const Knob *knob, int k, bool is_local,
                      ShapeChoice *best, double *cost) {
  int start = position_of(knob, best->knobs[k]);
  for (int step = -1; step <= 1; step += 2) {
    for (int i = start + step, misses = 0; i >= 0 && i < knob->count; i += step) {
      ShapeChoice next = *best;
      next.knobs[k] = knob->values[i];
      double next_cost = try_shape(model, group, &next);
      if (next_cost < *cost * LEAST_GAIN)
        *best = next, *cost = next_cost, misses = 0;
      else if (is_local && knob->is_ordered && (++misses > 1 || next_cost > *cost * 1.1))
        break;
    }
  }
  return best->knobs[k] != knob->values[start];
}

// Twice as much of one ordered knob for half as much of another, as in a tile of the same area.
static bool trade_knobs(Model *model, Group *group, const Knob *knobs, ShapeChoice *best,
                        double *cost) {
  bool gained = false;
  for (int a = 0; a < best->count; a++) {
    for (int b = 0; b < best->count; b++) {
      if (a == b || !knobs[a].is_ordered || !knobs[b].is_ordered) continue;
      ShapeChoice next = *best;
      next.knobs[a] =
          knobs[a].values[position_of(&knobs[a], (int)least(2.0 * best->knobs[a], INT32_MAX))];
      next.knobs[b] = knobs[b].values[position_of(&knobs[b], best->knobs[b] / 2)];
      if (next.knobs[a] == best->knobs[a] || next.knobs[b] == best->knobs[b]) continue;
      double next_cost = try_shape(model, group, &next);
      if (next_cost < *cost * LEAST_GAIN) *best = next, *cost = next_cost, gained = true;
    }
  }
  return gained;
}

// Any shape within the device's limits that has work for its processors, in pieces that are not
// tiny.
static void draw_shape(Model *model, Group *group, const Knob *knobs, ShapeChoice *shape) {
  enum { DRAWS = 40, LEAST_PIECE = 64 };
  const StageNode *stage = group->root.body->stage;
  const Device *device = group->root.body->device;
  double points = box_volume(stage->box, stage->free | stage->ordered);
  for (int draw = 0; draw < DRAWS; draw++) {
    for (int k = 0; k < shape->count; k++)
      shape->knobs[k] =
          knobs[k].values[random_draw(model, hash_mix(hash_mix(stage->signature, (uint64_t)draw),
                                                      (uint64_t)k)) %
                          (uint64_t)knobs[k].count];
    count_shape(model, group, shape);
    if (shape->penalty == 1 && (device->is_gpu ? !group->is_on_host : group->is_parallel) &&
        group->tasks >= device->rates.processors &&
        points / group->tasks >= LEAST_PIECE * (device->is_gpu ? 1 : 16))
      return;
  }
  for (int k = 0; k < shape->count; k++) shape->knobs[k] = knobs[k].start;
}

// Improves a shape, unless it starts out costing more than `hopeless`. Returns its cost.
static double descend(Model *model, Group *group, const Knob *knobs, bool is_local, double hopeless,
                      ShapeChoice *best) {
  double cost = try_shape(model, group, best);
  for (int attempt = 0, unchanged = 0;
       cost <= hopeless && unchanged < best->count && attempt < 4 * best->count; attempt++) {
    int k = attempt % best->count;
    unchanged = turn_knob(model, group, &knobs[k], k, is_local, best, &cost) ? 1 : unchanged + 1;
    if (unchanged == best->count && !is_local && trade_knobs(model, group, knobs, best, &cost))
      unchanged = 0;
  }
  return cost;
}

// The nearest to `start` that the knobs allow, or their usual values.
static ShapeChoice shape_near(const Knob *knobs, int count, const ShapeChoice *start) {
  ShapeChoice shape = {.count = count};
  for (int k = 0; k < count; k++) {
    int wanted = start && start->count == count ? start->knobs[k] : knobs[k].start;
    shape.knobs[k] = knobs[k].values[position_of(&knobs[k], wanted)];
  }
  return shape;
}

const ShapeChoice *better_start(Model *model, Group *group, const ShapeChoice *a,
                                const ShapeChoice *b) {
  if (a->count != b->count || !memcmp(a->knobs, b->knobs, sizeof a->knobs)) return a;
  Knob knobs[MAX_KNOBS] = {0};
  int count = model->machine->list_knobs(model, group, knobs);
  ShapeChoice first = shape_near(knobs, count, a), second = shape_near(knobs, count, b);
  return try_shape(model, group, &second) < try_shape(model, group, &first) ? b : a;
}

ShapeChoice choose_shape(Model *model, Group *group, const ShapeChoice *start) {
  Knob knobs[MAX_KNOBS] = {0};
  ShapeChoice best = shape_near(knobs, model->machine->list_knobs(model, group, knobs), start);
  const Decision *planned =
      model->fixed ? plan_find(model->fixed, shape_key(model->arena, group->root.body->stage))
                   : NULL;
  for (int k = 0; planned && planned->count == best.count && k < best.count; k++)
    best.knobs[k] = planned->values[k];
  if (model->variation && model->variation->is_random && !planned) {
    draw_shape(model, group, knobs, &best);
  } else if (!planned && best.count) {
    ShapeChoice other = best;
    for (int k = 0; k < best.count; k++)
      if (knobs[k].other_start) other.knobs[k] = knobs[k].other_start;
    bool has_other = memcmp(other.knobs, best.knobs, sizeof best.knobs) != 0;
    double cost = descend(model, group, knobs, start, INFINITY, &best);
    if (has_other &&
        descend(model, group, knobs, start, start ? 1.1 * cost : INFINITY, &other) < cost)
      best = other;
  }
  count_shape(model, group, &best);
  return best;
}
