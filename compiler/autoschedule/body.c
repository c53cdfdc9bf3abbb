// Follows a stage's reads through the functions that are inlined into it, as lowering will, to the
// loads that remain. Reads that differ by constant offsets become one patch, whose distinct points
// can be counted for any bundle without going through them.
#include "compiler/autoschedule/model.h"

#include <math.h>

enum { MAX_PATCHES = 300, MAX_TAPS = 1 << 20 };

Bundle bundle_of_one(void) {
  Bundle bundle = {.points = 1};
  for (int a = 0; a < MAX_DIMENSIONS; a++) bundle.size[a] = 1;
  return bundle;
}

double patch_points(const Patch *patch, const uint8_t *size, int axes) {
  const Access *access = &patch->access;
  double apart = access->taps, box = 1;
  Axes own = first_axes(axes < MAX_DIMENSIONS ? axes : MAX_DIMENSIONS);
  each_axis (a, access->axes & own) apart *= size[a];
  for (int d = 0; d < access->node->dimensions; d++) {
    const Index *index = &access->index[d];
    if (index->scrambled || index->wander.hi > index->wander.lo) return apart;
    double extent = span_extent(index->offsets);
    for (int i = 0; i < index->count; i++) {
      int axis = index->terms[i].axis;
      // Where a quotient's steps fall is not known, so its neighbours are only partly shared.
      if (AXIS(axis) & own) extent += most(fabsf(index->terms[i].factor), 0.75) * (size[axis] - 1);
    }
    box *= ceil(extent - 1e-6);
  }
  return least(apart, box);
}

double access_stride(const Access *access, int axis) {
  if (axis < 0 || !(access->axes & AXIS(axis))) return 0;
  const Node *node = access->node;
  double stride = 0;
  for (int d = 0; d < node->dimensions; d++) {
    const Index *index = &access->index[d];
    double factor = fabs(index_factor(index, axis));
    if (index->scrambled & AXIS(axis)) return INFINITY;
    if (factor == 0) continue;
    int64_t known = node->copy_for || !node->func->shape ? 0 : expected_stride(node->func, d);
    if (d != node->dense && !known) return INFINITY;
    stride += d == node->dense ? factor : factor * fabs((double)known);
  }
  return stride;
}

static void add_patch(Model *model, Body *body, const Access *access, Axes loops, bool is_load) {
  model->effort += body->patches.count / 8 + 4;
  vec_each (patch, body->patches)
    if (patch->loops == loops && patch->is_load == is_load && access_merge(&patch->access, access))
      return;
  Patch patch = {*access, loops, .is_load = is_load};
  patch.access.index =
      arena_copy(model->arena, access->index, sizeof(Index) * (size_t)access->node->dimensions);
  patch.is_local = access->node->place == PLACE_TILE || access->node->place == PLACE_STEP;
  body->has_guests |= access->node->place == PLACE_STEP;
  vec_push(model->arena, &body->patches, patch);
}

// Adds what `part` reads when its axes are `bound`, for `taps` points. `spelled` axes are unrolled.
static void add_reads(Model *model, Body *body, const Part *part, const Index *bound, double taps,
                      Axes spelled, Axes loops) {
  if (part->narrowest < body->narrowest) body->narrowest = part->narrowest;
  if (part->dot_steps) body->dot_steps = part->dot_steps;
  vec_each (read, part->reads) {
    // An accumulator stays in a register.
    if (read->node == part->node && (part != body->part || !part->node->impure)) continue;
    Index index[MAX_DIMENSIONS];
    Access access = {
        read->node, index,
        least(taps * read->taps * box_volume(part->box, spelled & read->axes), MAX_TAPS)};
    for (int d = 0; d < read->node->dimensions; d++) {
      index[d] = index_compose(&read->index[d], bound);
      access.axes |= index_axes(&index[d]);
    }
    bool is_load = read->node->place != PLACE_INLINE || read->node->order >= part->node->order;
    add_patch(model, body, &access, loops, is_load);
  }
}

static bool is_short_at_typical(const Part *part, int axis) {
  return part->loose[axis] == LOOSE_SCALAR && part_extent(part, axis) <= WORTH_SPECIALIZING;
}

static void expand(Model *model, Body *body, int at) {
  Patch patch = body->patches.items[at];
  const Node *node = patch.access.node;
  patch.access.taps = patch_points(&patch, bundle_of_one().size, 0);
  Index bound[MAX_AXES] = {0};
  for (int d = 0; d < node->dimensions; d++) bound[d] = patch.access.index[d];
  vec_each (part, node->parts) {
    Axes overs = first_axes(part->axes) & ~first_axes(node->dimensions), loops = 0;
    each_axis (a, overs) {
      bound[a] = (Index){.offsets = part->box[a], .loose = part->loose[a]};
      body->wants_typical |= is_short_at_typical(part, (int)a);
      if (node->is_short) continue;
      int axis = capped_axis(body->axes);
      body->axes = axis + 1;
      body->box[axis] = part->box[a];
      body->loose[axis] = part->loose[a];
      bound[a] = index_along(axis);
      loops |= AXIS(axis);
    }
    double steps = box_volume(part->box, overs);
    patch.operations.count += part->operations.count * steps;
    patch.operations.bytes += part->operations.bytes * steps;
    patch.size += part->operations.count * (node->is_short ? steps : 1);
    patch.own_loops |= loops;
    patch.chain = most(patch.chain, part->chain);
    add_reads(model, body, part, bound, patch.access.taps, node->is_short ? overs : 0,
              patch.loops | loops);
  }
  // At constant coordinates, it folds or is hoisted.
  if (!patch.access.axes && !patch.own_loops) patch.operations = (Operations){0}, patch.size = 0;
  body->has_loops |= patch.own_loops != 0;
  body->patches.items[at] = patch;
}

static void flatten(Model *model, Body *body) {
  Part *part = body->part;
  Index bound[MAX_AXES];
  for (int a = 0; a < part->axes; a++) {
    bound[a] = index_along(a);
    body->box[a] = part->box[a];
    body->loose[a] = part->loose[a];
    body->wants_typical |= is_short_at_typical(part, a);
  }
  add_reads(model, body, part, bound, 1, 0, part->ordered);
  // Readers first, so that all of a function's patches are merged before any is followed.
  for (int below = INT32_MAX;;) {
    int next = -1, count = body->patches.count;
    vec_each (patch, body->patches) {
      int order = patch->access.node->order;
      if (!patch->is_load && order < below && order > next) next = order;
    }
    body->is_too_large = count > MAX_PATCHES;
    if (next < 0 || body->is_too_large) return;
    for (int i = 0; i < count; i++)
      if (body->patches.items[i].access.node->order == next && !body->patches.items[i].is_load)
        expand(model, body, i);
    below = next;
  }
}

const Body *body_of(Model *model, Part *part) {
  const void *key =
      (const void *)(uintptr_t)(part->signature | 1); // NOLINT(performance-no-int-to-ptr)
  Body *body = map_get(&model->bodies, key);
  if (body) return body;
  body = arena_new(model->arena, Body);
  *body = (Body){part, part->axes, part->narrowest, .device = target_device(model->graph->target),
                 .has_loops = part->ordered != 0};
  flatten(model, body);
  model->machine->list_bundles(model, body);
  map_put(model->arena, &model->bodies, key, body);
  return body;
}

void offer_bundle(Model *model, Body *body, Bundle bundle,
                  double (*cost)(const Device *, const Bundle *), double worth_it) {
  // A plain schedule may stand in for one whose code was too large, so it has vectors alone.
  int lanes = body->part->lane < 0 ? 1 : bundle.size[body->part->lane];
  if (model->variation && model->variation->is_plain && body->bundles.count &&
      bundle.points > lanes)
    return;
  model->effort += body->patches.count + 1;
  vec_each (known, body->bundles) {
    bool is_within = true;
    for (int a = 0; a < MAX_DIMENSIONS; a++) is_within &= known->size[a] <= bundle.size[a];
    if (is_within && cost(body->device, known) * worth_it <= cost(body->device, &bundle)) return;
  }
  vec_push(model->arena, &body->bundles, bundle);
}
