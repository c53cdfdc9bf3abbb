// Follows a stage's reads through the functions that are inlined into it, as lowering will, to the
// loads that remain. Reads that differ by constant offsets become one footprint, whose distinct
// points can be counted for any register tile without enumerating them.
#include "compiler/autoschedule/model.h"

#include <math.h>

enum { MAX_FOOTPRINTS = 300, MAX_TAPS = 1 << 20 };

RegisterTile single_point_tile(void) {
  RegisterTile reg_tile = {.points = 1};
  for (int a = 0; a < MAX_DIMENSIONS; a++) reg_tile.size[a] = 1;
  return reg_tile;
}

double footprint_points(const Footprint *footprint, const uint8_t *size, int axes) {
  const Access *access = &footprint->access;
  double with_repeats = access->taps, box = 1;
  Axes own = first_axes(axes < MAX_DIMENSIONS ? axes : MAX_DIMENSIONS);
  each_axis (a, access->axes & own) with_repeats *= size[a];
  for (int d = 0; d < access->node->dimensions; d++) {
    const Index *index = &access->index[d];
    if (index->data_dependent || index->data_range.hi > index->data_range.lo) return with_repeats;
    double extent = span_extent(index->offsets);
    for (int i = 0; i < index->count; i++) {
      int axis = index->terms[i].axis;
      // Neighbours share f(x / 2) only if their parity is known, so count on little sharing.
      if (AXIS(axis) & own) extent += most(fabsf(index->terms[i].factor), 0.75) * (size[axis] - 1);
    }
    box *= ceil(extent - 1e-6);
  }
  return least(with_repeats, box);
}

double access_stride(const Access *access, int axis) {
  if (axis < 0 || !(access->axes & AXIS(axis))) return 0;
  const Node *node = access->node;
  double stride = 0;
  for (int d = 0; d < node->dimensions; d++) {
    const Index *index = &access->index[d];
    double factor = fabs(index_factor(index, axis));
    if (index->data_dependent & AXIS(axis)) return INFINITY;
    if (factor == 0) continue;
    int64_t known = node->copy_for || !node->func->shape ? 0 : expected_stride(node->func, d);
    if (d != node->dense && !known) return INFINITY;
    stride += d == node->dense ? factor : factor * fabs((double)known);
  }
  return stride;
}

static void add_footprint(Model *model, Body *body, const Access *access, Axes loops,
                          bool is_load) {
  model->effort += body->footprints.count / 8 + 4;
  vec_each (footprint, body->footprints)
    if (footprint->loops == loops && footprint->is_load == is_load &&
        access_merge(&footprint->access, access))
      return;
  Footprint footprint = {*access, loops, .is_load = is_load};
  footprint.access.index =
      arena_copy(model->arena, access->index, sizeof(Index) * (size_t)access->node->dimensions);
  footprint.is_local = access->node->place == PLACE_TILE || access->node->place == PLACE_STEP;
  body->has_staged_operands |= access->node->place == PLACE_STEP;
  vec_push(model->arena, &body->footprints, footprint);
}

// Adds what `stage` reads for `taps` points, with each of its axes replaced by an index in `bound`.
static void add_reads(Model *model, Body *body, const StageNode *stage, const Index *bound,
                      double taps, Axes unrolled, Axes loops) {
  if (stage->narrowest < body->narrowest) body->narrowest = stage->narrowest;
  if (stage->dot_steps) body->dot_steps = stage->dot_steps;
  each_axis (a, stage->ragged) body->ragged |= index_axes(&bound[a]);
  vec_each (read, stage->reads) {
    // An accumulator stays in a register.
    if (read->node == stage->node && (stage != body->stage || !stage->node->impure)) continue;
    Index index[MAX_DIMENSIONS];
    Access access = {
        read->node, index,
        least(taps * read->taps * box_volume(stage->box, unrolled & read->axes), MAX_TAPS)};
    for (int d = 0; d < read->node->dimensions; d++) {
      index[d] = index_compose(&read->index[d], bound);
      access.axes |= index_axes(&index[d]);
    }
    bool is_load = read->node->place != PLACE_INLINE || read->node->order >= stage->node->order;
    add_footprint(model, body, &access, loops, is_load);
  }
}

static bool is_short_at_typical(const StageNode *stage, int axis) {
  return stage->dynamic[axis] == DYNAMIC_SCALAR && stage_extent(stage, axis) <= WORTH_SPECIALIZING;
}

static void expand(Model *model, Body *body, int at) {
  Footprint footprint = body->footprints.items[at];
  const Node *node = footprint.access.node;
  footprint.access.taps = footprint_points(&footprint, single_point_tile().size, 0);
  Index bound[MAX_AXES] = {0};
  for (int d = 0; d < node->dimensions; d++) bound[d] = footprint.access.index[d];
  vec_each (stage, node->stages) {
    Axes overs = first_axes(stage->axes) & ~first_axes(node->dimensions), loops = 0;
    each_axis (a, overs) {
      bound[a] = (Index){.offsets = stage->box[a], .dynamic = stage->dynamic[a]};
      body->wants_typical |= is_short_at_typical(stage, (int)a);
      if (node->is_short) continue;
      int axis = capped_axis(body->axes);
      body->axes = axis + 1;
      body->box[axis] = stage->box[a];
      body->dynamic[axis] = stage->dynamic[a];
      bound[a] = index_along(axis);
      loops |= AXIS(axis);
    }
    double steps = box_volume(stage->box, overs);
    footprint.operations.count += stage->operations.count * steps;
    footprint.operations.bytes += stage->operations.bytes * steps;
    footprint.size += stage->operations.count * (node->is_short ? steps : 1);
    footprint.own_loops |= loops;
    footprint.chain = most(footprint.chain, stage->chain);
    add_reads(model, body, stage, bound, footprint.access.taps, node->is_short ? overs : 0,
              footprint.loops | loops);
  }
  // At constant coordinates, it folds or is hoisted.
  if (!footprint.access.axes && !footprint.own_loops)
    footprint.operations = (Operations){0}, footprint.size = 0;
  body->has_loops |= footprint.own_loops != 0;
  body->footprints.items[at] = footprint;
}

static void flatten(Model *model, Body *body) {
  StageNode *stage = body->stage;
  Index bound[MAX_AXES];
  for (int a = 0; a < stage->axes; a++) {
    bound[a] = index_along(a);
    body->box[a] = stage->box[a];
    body->dynamic[a] = stage->dynamic[a];
    body->wants_typical |= is_short_at_typical(stage, a);
  }
  add_reads(model, body, stage, bound, 1, 0, stage->ordered);
  // Readers first, so that all of a function's footprints are merged before any is followed.
  for (int below = INT32_MAX;;) {
    int next = -1, count = body->footprints.count;
    vec_each (footprint, body->footprints) {
      int order = footprint->access.node->order;
      if (!footprint->is_load && order < below && order > next) next = order;
    }
    body->is_too_large = count > MAX_FOOTPRINTS;
    if (next < 0 || body->is_too_large) return;
    for (int i = 0; i < count; i++)
      if (body->footprints.items[i].access.node->order == next &&
          !body->footprints.items[i].is_load)
        expand(model, body, i);
    below = next;
  }
}

const Body *body_of(Model *model, StageNode *stage) {
  const void *key =
      (const void *)(uintptr_t)(stage->signature | 1); // NOLINT(performance-no-int-to-ptr)
  Body *body = map_get(&model->bodies, key);
  if (body) return body;
  body = arena_new(model->arena, Body);
  *body = (Body){stage, stage->axes, stage->narrowest,
                 .device = target_device(model->graph->target), .has_loops = stage->ordered != 0};
  flatten(model, body);
  model->machine->list_register_tiles(model, body);
  map_put(model->arena, &model->bodies, key, body);
  return body;
}

void offer_register_tile(Model *model, Body *body, RegisterTile reg_tile,
                         double (*cost)(const Device *, const RegisterTile *), double worth_it) {
  // A plain schedule may stand in for one whose code was too large, so it has vectors alone.
  int lanes = body->stage->lane < 0 ? 1 : reg_tile.size[body->stage->lane];
  if (model->variation && model->variation->is_plain && body->reg_tiles.count &&
      reg_tile.points > lanes)
    return;
  model->effort += body->footprints.count + 1;
  vec_each (known, body->reg_tiles) {
    bool is_within = true;
    for (int a = 0; a < MAX_DIMENSIONS; a++) is_within &= known->size[a] <= reg_tile.size[a];
    if (is_within && cost(body->device, known) * worth_it <= cost(body->device, &reg_tile)) return;
  }
  vec_push(model->arena, &body->reg_tiles, reg_tile);
}

double fold_size_penalty(const Body *body) {
  enum { LONGEST = 100, UNROLLED = 32 }; // LLVM unrolls short loops.
  if (!body->stage->is_in_fold) return 1;
  double size = 0;
  vec_each (footprint, body->footprints)
    size += footprint->access.taps * (footprint->is_load ? 1 : footprint->size) *
            least(box_volume(body->box, footprint->loops | footprint->own_loops) /
                      box_volume(body->box, footprint->loops & body->stage->ordered),
                  UNROLLED);
  return most(size / LONGEST * size / LONGEST, 1);
}
