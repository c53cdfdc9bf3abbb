// Where a body's loads and stores lie in memory, and how many a register tile needs.
#include "compiler/autoschedule/model.h"

#include <math.h>

double node_stride(const Node *node, int dimension) {
  if (dimension == node->dense) return 1;
  if (node_is_argument(node)) return node->strides[dimension];
  return dimension == node->second ? span_extent(node->region[node->dense]) : 0;
}

// How many values a remainder along the axis takes among so many aligned points.
static double remainders(const Index *index, int axis, double points) {
  if (!(index->periodic & AXIS(axis))) return 1;
  return least(span_extent(index->data_range), points);
}

Pattern access_pattern(const Access *access, int axis, double points) {
  Pattern pattern = {.rows = 1};
  if (axis < 0 || !(access->axes & AXIS(axis))) return pattern;
  for (int d = 0; d < access->node->dimensions; d++) {
    const Index *index = &access->index[d];
    if (!(index_axes(index) & AXIS(axis))) continue;
    pattern.is_gathered |=
        index->data_dependent & AXIS(axis) && (index->grain < points || index->grain % (int)points);
    double factor = fabs(index_factor(index, axis)), stride = node_stride(access->node, d);
    double values = most(factor * points, remainders(index, axis, points));
    bool repeats = index->periodic & AXIS(axis);
    if (values <= 1 && (!repeats || index->period % (int)points == 0)) continue;
    pattern.is_shuffled |= repeats && (factor != 0 || index->period < points);
    if (stride > 0)
      pattern.stride += stride * values / points;
    else
      pattern.rows = most(pattern.rows, least(ceil(values), points));
    // Out of step with its period, each remainder needs a load of its own.
    if (repeats && index->period % (int)points && (int)points % index->period)
      pattern.rows = most(pattern.rows, least(index->period, points));
  }
  return pattern;
}

double access_stride(const Access *access, int axis) {
  if (axis < 0 || !(access->axes & AXIS(axis))) return 0;
  double stride = 0;
  for (int d = 0; d < access->node->dimensions; d++) {
    const Index *index = &access->index[d];
    double factor = fabs(index_factor(index, axis));
    if (index->data_dependent & AXIS(axis)) return INFINITY;
    if (factor == 0 && index->periodic & AXIS(axis)) factor = 1;
    if (factor == 0) continue;
    if (node_stride(access->node, d) == 0) return INFINITY;
    stride += factor * node_stride(access->node, d);
  }
  return stride;
}

static double distinct_points(const Footprint *footprint, const uint8_t *size, int axes) {
  const Access *access = &footprint->access;
  double with_repeats = access->taps, box = 1, offsets = 1;
  bool has_table = false;
  Axes own = first_axes(axes < MAX_DIMENSIONS ? axes : MAX_DIMENSIONS);
  each_axis (a, access->axes & own) with_repeats *= size[a];
  if (with_repeats == 1) return footprint->nests;
  for (int d = 0; d < access->node->dimensions; d++) {
    const Index *index = &access->index[d];
    if (index->data_dependent || index->has_input) return with_repeats * footprint->nests;
    has_table |= index->has_data;
    offsets *= span_extent(index->offsets);
    double extent = span_extent(index->offsets),
           remainder = index->periodic ? access->taps : INFINITY;
    for (int i = 0; i < index->count; i++) {
      int axis = index->terms[i].axis;
      double factor = fabsf(index->terms[i].factor), points = AXIS(axis) & own ? size[axis] : 1;
      // Unless a tile covers whole periods, x / 4 and (x + 1) / 4 are different points.
      if (index->periodic & AXIS(axis) && factor < 1 && factor > 0 &&
          fmod(points, round(1 / factor)) != 0)
        extent = (extent - 1) / factor + points;
      else
        extent += floor(factor * (points - 1) + 1e-3);
    }
    each_axis (a, index->periodic & own) remainder *= size[a];
    // Shifts from a table, such as the heights of a disc, differ little from tap to tap.
    double range = least(span_extent(index->data_range), index->has_data ? sqrt(extent) : INFINITY);
    box *= ceil(extent + least(range, remainder) - 1 - 1e-6);
  }
  if (has_table) box *= most(access->taps / offsets, 1);
  return least(with_repeats, box) * footprint->nests;
}

double footprint_points(const Footprint *footprint, const uint8_t *size, int axes) {
  double points = distinct_points(footprint, size, axes);
  // Unrolled copies each run its loops, even where those find the same value.
  Axes own = first_axes(axes < MAX_DIMENSIONS ? axes : MAX_DIMENSIONS);
  each_axis (a, footprint->own_loops ? own & ~footprint->access.axes : 0) points *= size[a];
  return points;
}

Axes moving_loops(const Body *body, const Footprint *footprint) {
  int deepest = -1;
  Axes loops = 0;
  each_axis (a, footprint->loops & footprint->access.axes)
    if (body->depth[a] > deepest) deepest = body->depth[a];
  each_axis (a, footprint->loops)
    if (body->depth[a] <= deepest) loops |= AXIS(a);
  return loops;
}
