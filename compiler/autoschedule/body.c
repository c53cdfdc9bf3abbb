// Follows a stage's reads through the functions that are inlined into it, as lowering will, to the
// loads that remain. Reads that differ by constant offsets become one footprint, whose distinct
// points can be counted for any register tile without enumerating them.
#include "compiler/autoschedule/model.h"

#include "ir/analysis/range.h"

#include <math.h>

enum { MOST_OF_ONE_FUNCTION = 64, MAX_TAPS = 1 << 20 };

// One stage's part in a body.
typedef struct Instance {
  const StageNode *stage;
  Index bound[MAX_AXES]; // What each of its axes is, in terms of the body's.
  double taps;           // How many of its points one of the body's takes.
  Axes unrolled;         // Its own axes that are.
  Axes loops;            // The body's, around its reads,
  double nests;          // and how many copies of them there are.
  Edge edge;
} Instance;

static void note_period(Body *body, const Index *index) {
  each_axis (a, index->periodic & first_axes(MAX_DIMENSIONS))
    body->period[a] = common_period(body->period[a], index->period);
  each_axis (a, index->grain > 1 ? index->data_dependent & first_axes(MAX_DIMENSIONS) : 0)
    body->period[a] = common_period(body->period[a], index->grain);
}

static void add_footprint(Model *model, Body *body, Footprint footprint) {
  const Node *node = footprint.access.node;
  int *last = &model->last_footprint[node->order], others = 0;
  model->effort += 4;
  for (int at = *last; at >= 0; at = body->footprints.items[at].next, others++) {
    Footprint *known = &body->footprints.items[at];
    if (known->loops != footprint.loops || known->is_load != footprint.is_load ||
        !access_merge(&known->access, &footprint.access))
      continue;
    if (footprint.edge > known->edge) known->edge = footprint.edge;
    return;
  }
  body->is_too_large |= others > MOST_OF_ONE_FUNCTION;
  footprint.access.index =
      arena_copy(model->arena, footprint.access.index, sizeof(Index) * (size_t)node->dimensions);
  footprint.is_local = node_is_member(node);
  footprint.next = *last;
  *last = body->footprints.count;
  body->has_staged_operands |= node->place == PLACE_STEP;
  vec_push(model->arena, &body->footprints, footprint);
}

// Widens the body's margins to where the limit is passed. False if it never is.
static bool add_margins(Body *body, const Limit *limit, const Index *bound) {
  Index index = index_compose(&limit->index, bound);
  Span reach = index_span(&index, body->box);
  double below = limit->inside.lo - reach.lo, above = reach.hi - limit->inside.hi;
  for (int i = 0; i < index.count && !index.data_dependent; i++) {
    int a = index.terms[i].axis;
    double factor = index.terms[i].factor;
    if (a >= MAX_DIMENSIONS || most(below, above) <= 0 || factor == 0) continue;
    body->margin[a].before =
        most(body->margin[a].before, (factor > 0 ? below : above) / fabs(factor));
    body->margin[a].after =
        most(body->margin[a].after, (factor > 0 ? above : below) / fabs(factor));
    if (limit->edge > body->margin[a].edge) body->margin[a].edge = limit->edge;
  }
  return index.data_dependent || most(below, above) > 0;
}

static void add_invariants(Model *model, Body *body, const Instance *in) {
  const StageNode *stage = in->stage;
  vec_each (invariant, stage->invariants) {
    Footprint part = {{stage->node, .taps = in->taps}, in->loops, in->nests};
    each_axis (a, invariant->axes) part.access.axes |= index_axes(&in->bound[a]);
    if (!part.access.axes) continue;
    part.access.index = arena_array(model->arena, Index, stage->node->dimensions);
    each_axis (d, invariant->axes & first_axes(stage->node->dimensions))
      part.access.index[d] = in->bound[d];
    operations_add(&part.operations, &invariant->operations,
                   box_volume(stage->box, in->unrolled & invariant->axes));
    part.folded = part.operations;
    vec_push(model->arena, &body->invariants, part);
  }
}

static void add_reads(Model *model, Body *body, const Instance *in) {
  const StageNode *stage = in->stage;
  add_invariants(model, body, in);
  if (stage->narrowest < body->narrowest) body->narrowest = stage->narrowest;
  body->prints |= stage->prints;
  if (stage->dot_steps && !in->unrolled) body->dot_steps = stage->dot_steps;
  each_axis (a, stage->ragged) body->ragged |= index_axes(&in->bound[a]);
  Edge edge = in->edge;
  vec_each (limit, stage->limits)
    if (add_margins(body, limit, in->bound) && limit->edge > edge) edge = limit->edge;
  if (stage->remainders.periodic) {
    Index remainders = index_compose(&stage->remainders, in->bound);
    note_period(body, &remainders);
  }
  vec_each (read, stage->reads) {
    // An accumulator stays in a register.
    if (read->node == stage->node &&
        (stage != body->stage || !stage->node->impure || stage->is_atomic))
      continue;
    Index index[MAX_DIMENSIONS];
    double taps = in->taps * read->taps * box_volume(stage->box, in->unrolled & read->axes);
    Access access = {read->node, index, least(taps, MAX_TAPS)};
    for (int d = 0; d < read->node->dimensions; d++) {
      index[d] = index_compose(&read->index[d], in->bound);
      access.axes |= index_axes(&index[d]);
      body->wanted |= index[d].scales;
      note_period(body, &index[d]);
    }
    body->hides_constants |= read->node->is_formula && read->node->is_unrolled &&
                             read->node->place != PLACE_INLINE && !access.axes &&
                             type_is_integer(read->node->func->types.items[0]);
    bool is_load = read->node->place != PLACE_INLINE || read->node->order >= stage->node->order;
    add_footprint(model, body, (Footprint){access, in->loops, in->nests, edge, is_load});
  }
}

static void want_short_loop(Body *body, const StageNode *stage, int axis) {
  if (is_fixed(stage->dynamic[axis]) &&
      (stage->node->is_unrolled || stage_extent(stage, axis) <= LONGEST_PACKED))
    body->wanted |= stage->dynamic[axis];
}

// Gives the body an axis for each loop of an inlined update, and returns those.
static Axes add_loops(Body *body, Instance *in, Axes overs) {
  const StageNode *stage = in->stage;
  Axes loops = 0;
  each_axis (a, overs) {
    int axis = capped_axis(body->axes);
    body->axes = axis + 1;
    body->box[axis] = stage->box[a];
    body->dynamic[axis] = stage->dynamic[a];
    body->depth[axis] = (uint8_t)(__builtin_popcount(in->loops) + stage->axes - 1 - (int)a);
    in->bound[a] = index_along(axis);
    loops |= AXIS(axis);
  }
  return loops;
}

static void expand(Model *model, Body *body, int at) {
  Footprint footprint = body->footprints.items[at];
  const Node *node = footprint.access.node;
  Instance in;
  if (node->is_formula && node->is_unrolled && !footprint.access.axes) return;
  footprint.access.taps = footprint_points(&footprint, single_point().along, 0) / footprint.nests;
  in.edge = footprint.edge;
  for (int d = 0; d < node->dimensions; d++) in.bound[d] = footprint.access.index[d];
  vec_each (stage, node->stages) {
    Axes overs = first_axes(stage->axes) & ~first_axes(node->dimensions);
    // A point of a plane takes one step, if the planes around it are unrolled.
    if (overs && node->impure) {
      operations_add(&footprint.operations, &stage->operations, 2);
      footprint.folded = footprint.operations;
      break;
    }
    in.stage = stage;
    in.unrolled = node->is_unrolled ? overs : 0;
    in.loops = footprint.loops;
    each_axis (a, overs) {
      in.bound[a] = (Index){.offsets = stage->box[a], .dynamic = stage->dynamic[a]};
      want_short_loop(body, stage, (int)a);
      body->has_typical_loops |=
          node->is_unrolled && stage->dynamic[a] && stage_extent(stage, a) > NARROW;
    }
    Axes loops = node->is_unrolled ? 0 : add_loops(body, &in, overs);
    double steps = box_volume(stage->box, overs);
    operations_add(&footprint.operations, &stage->operations, steps);
    operations_add(&footprint.folded, &stage->folded, steps);
    each_axis (a, stage->selectors) footprint.selectors |= index_axes(&in.bound[a]);
    footprint.steps += loops ? steps : 0;
    const Index *along = &in.bound[stage->window.axis];
    if (stage->window.height > 1 && along->count == 1 && along->terms->factor == 1 &&
        along->terms->axis < MAX_DIMENSIONS) {
      footprint.window = stage;
      footprint.window_axis = along->terms->axis;
    }
    footprint.own_loops |= loops;
    footprint.chain = most(footprint.chain, stage->chain);
    footprint.has_data_guard |= stage->has_data_guard;
    in.loops |= loops;
    // Each call has loops of its own.
    in.taps = loops ? 1 : footprint.access.taps;
    in.nests = least(footprint.nests * (loops ? footprint.access.taps : 1), MAX_TAPS);
    add_reads(model, body, &in);
  }
  body->has_loops |= footprint.own_loops != 0;
  body->footprints.items[at] = footprint;
}

// The strides that make an access dense, or part of a dense one.
static void want_strides(Body *body, const Access *access) {
  const Node *node = access->node;
  int lane = body->stage->lane;
  for (int d = 0; d < node->dimensions && lane >= 0 && node_is_argument(node); d++)
    if (node->strides[d] > 0 && (d == node->dense || index_axes(&access->index[d]) & AXIS(lane)))
      body->wanted |= node->stride_facts[d];
}

static void flatten(Model *model, Body *body) {
  const StageNode *stage = body->stage;
  Instance in = {stage, .taps = 1, .loops = stage->ordered, .nests = 1};
  for (int a = 0; a < stage->axes; a++) {
    in.bound[a] = index_along(a);
    body->box[a] = stage->box[a];
    body->dynamic[a] = stage->dynamic[a];
    body->depth[a] = (uint8_t)__builtin_popcount(stage->ordered >> a >> 1);
    if (stage->ordered & AXIS(a)) want_short_loop(body, stage, a);
  }
  add_reads(model, body, &in);
  // Readers first, so that all of a function's footprints are merged before any is followed.
  for (int order = stage->node->order - 1, left = body->footprints.count; order >= 0 && left;
       order--) {
    for (int at = model->last_footprint[order]; at >= 0; at = body->footprints.items[at].next) {
      int before = body->footprints.count;
      if (!body->footprints.items[at].is_load && !body->is_too_large) expand(model, body, at);
      left += body->footprints.count - before - 1;
    }
  }
  want_strides(body, &stage->write);
  vec_each (footprint, body->footprints) {
    model->last_footprint[footprint->access.node->order] = -1;
    if (footprint->is_load) want_strides(body, &footprint->access);
  }
}

Body *body_of(Model *model, StageNode *stage) {
  Body *body = map_get(&model->bodies, hash_key(stage->signature));
  if (body) return body;
  body = arena_new(model->arena, Body);
  *body = (Body){stage, stage->axes, stage->narrowest,
                 .device = target_device(model->graph->target), .has_loops = stage->ordered != 0};
  // The list grows in memory that all bodies share, and only then is copied.
  body->footprints = model->footprints;
  flatten(model, body);
  model->footprints = (Footprints){body->footprints.items, 0, body->footprints.capacity};
  body->footprints.capacity = body->footprints.count;
  body->footprints.items = arena_copy(model->arena, body->footprints.items,
                                      sizeof(Footprint) * (size_t)body->footprints.count);
  list_register_tiles(model, body);
  map_put(model->arena, &model->bodies, hash_key(stage->signature), body);
  return body;
}

static bool are_constant(const Body *body, Axes axes, const uint8_t *unrolled) {
  // A choice that changes only from step to step becomes a branch.
  if (!has_lanes_along_steps(body->stage)) axes &= ~body->stage->ordered;
  if (axes & ~(body->stage->free & first_axes(MAX_DIMENSIONS))) return false;
  each_axis (a, axes) {
    bool is_whole = unrolled[a] >= span_extent(body->box[a]) && is_fixed(body->dynamic[a]);
    if (!is_whole && (!body->period[a] || unrolled[a] % body->period[a])) return false;
  }
  return true;
}

const Operations *footprint_operations(const Body *body, const Footprint *footprint,
                                       const uint8_t *unrolled) {
  return are_constant(body, footprint->selectors, unrolled) ? &footprint->folded
                                                            : &footprint->operations;
}

double unshared_part(const Footprint *footprint, const uint8_t *unrolled) {
  if (!footprint->window) return 1;
  double width = footprint->window->window.width, height = footprint->window->window.height;
  double points = unrolled[footprint->window_axis];
  return least((points + height - 1) / (points * height) + 1 / width, 1);
}

const Operations *stage_operations(const Body *body, const uint8_t *unrolled) {
  const StageNode *stage = body->stage;
  return are_constant(body, stage->selectors, unrolled) ? &stage->folded : &stage->operations;
}

double edge_share(const Body *body, int axis, double size, Edge mildest) {
  if (body->margin[axis].edge < mildest) return 0;
  double tiles = ceil(most(body->margin[axis].before, 0) / size) +
                 ceil(most(body->margin[axis].after, 0) / size);
  return least(tiles / ceil(span_extent(body->box[axis]) / size), 1);
}

int alignment_for(const Body *body, int axis, int size) {
  return body->period[axis] ? (int)gcd64(body->period[axis], size) : 1;
}
