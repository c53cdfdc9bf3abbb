// What lowering makes of a vector's load or store on a CPU. The kinds are those of "Vector accesses
// on a CPU" in docs/reference/scheduling.md.
#include "compiler/autoschedule/tile_cpu.h"

#include "ir/analysis/range.h"

#include <math.h>

enum { CACHE_WAYS = 8 };
enum { LONGEST_RUN = 4 }; // Of neighbours that one lane's load can take.

// One access, and how often it is made.
typedef struct Accesses {
  const Access *access;
  Pattern pattern; // Along the lane axis.
  double times;
  double vectors; // Registers that each fills.
  double pixels;  // Points along the lane axis.
  bool is_store, is_packed;
  Edge edge;
} Accesses;

// Whether the points along `axis` are next to each other.
static bool is_packed_along(const Access *access, int axis) {
  return axis >= 0 && access_stride(access, axis) == 1;
}

int packed_axis(const Body *body, const uint8_t *size) {
  const StageNode *stage = body->stage;
  int axis = stage->node->dense;
  if (axis < 0 || stage->lane < 0 || axis == stage->lane || !(stage->free & AXIS(axis)) ||
      size[stage->lane] == 1 || size[axis] == 1 || size[axis] > NARROW ||
      has_lanes_along_steps(stage) || stage->selectors & AXIS(axis) || body->ragged ||
      !is_packed_along(&stage->write, axis) ||
      access_stride(&stage->write, stage->lane) != size[axis])
    return -1;
  // What all channels share would be computed again for each, and planes would need shuffles.
  vec_each (footprint, body->footprints) {
    const Access *access = &footprint->access;
    bool has_channels = access->axes & AXIS(axis);
    if (!(access->axes & AXIS(stage->lane))) continue;
    if (footprint->is_load
            ? has_channels && (!is_packed_along(access, axis) || access_is_data_dependent(access))
            : (!has_channels && operations_total(&footprint->operations) > NARROW) ||
                  footprint->selectors & AXIS(axis))
      return -1;
  }
  double shared = 0;
  vec_each (invariant, body->invariants)
    if (invariant->access.axes & AXIS(stage->lane) && !(invariant->access.axes & AXIS(axis)))
      shared += operations_total(&invariant->operations);
  return shared > NARROW ? -1 : axis;
}

// How many neighbours in memory a register tile takes for each of its lanes.
static double neighbours(const Tally *t, const Access *access) {
  const StageNode *stage = t->body->stage;
  double count = 1;
  for (int d = 0; d < access->node->dimensions; d++) {
    const Index *index = &access->index[d];
    if (node_stride(access->node, d) == 0) continue;
    double along = (t->has_nests ? 1 : span_extent(index->offsets)) +
                   (index->periodic & ~t->vector_axes ? span_extent(index->data_range) - 1 : 0);
    each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
      if (index_factor(index, (int)a) == 1) along += t->unrolled.along[a] - 1;
    count *= least(along, span_extent(access->node->region[d]));
  }
  return count;
}

// Dense accesses and shuffles. Each of these three returns the length of one's code, or 0 if the
// access is not of its kind.
static double count_regular(Tally *t, const Accesses *a, double run) {
  const Node *node = a->access->node;
  Pattern pattern = a->pattern;
  double stride = pattern.stride / t->channels;
  bool fills_gaps = t->channels > 1 && !a->is_packed ? stride <= 1 : run >= stride;
  if (pattern.is_gathered || pattern.rows > least(MAX_STRIDE, a->pixels / 2) ||
      stride > (fills_gaps ? MAX_RECORD : MAX_STRIDE) ||
      (a->is_store && (!fills_gaps || pattern.rows > 1)))
    return 0;
  bool is_dense = stride == 1 && !pattern.is_shuffled && pattern.rows == 1 &&
                  (t->channels == 1 || a->is_packed);
  bool is_shifted = false, is_shifted_by_data = false;
  for (int d = 0; d < node->dimensions; d++) {
    const Index *index = &a->access->index[d];
    is_shifted |= is_dense && index_factor(index, t->lane) != 0 &&
                  (span_extent(index->offsets) > 1 || index->count > 1 || index->has_data);
    is_shifted_by_data |= index_factor(index, t->lane) != 0 && index->has_input;
  }
  double accesses = a->vectors * pattern.rows * (fills_gaps ? 1 : stride);
  double shuffles = is_dense ? 0 : a->vectors * most(pattern.rows, stride - 1);
  count(t,
        a->is_store  ? CPU_STORES
        : is_shifted ? CPU_SHIFTED_LOADS
                     : CPU_LOADS,
        a->times * accesses);
  count(t, node->bytes == node->func->types.count ? CPU_BYTE_SHUFFLES : CPU_SHUFFLES,
        a->times * shuffles);
  // Nothing foresees a row that data picks.
  if (!a->is_store && !node_is_member(node) && access_is_data_dependent(a->access))
    work_count(&t->reg_tile->work, CPU_PICKED_ROWS,
               a->times * accesses *
                   overflow(node_points(node) * node->bytes, t->body->device->rates.l2));
  if (a->edge && !a->is_store)
    work_count(&t->reg_tile->work,
               is_dense && t->channels == 1 && a->edge != EDGE_WRAPPED ? CPU_EDGE_LOADS
                                                                       : CPU_EDGE_PERMUTES,
               (is_shifted_by_data ? 1 : t->edge) * a->times * a->vectors * most(stride, 1));
  return accesses + shuffles;
}

// A square of dense loads is transposed.
static double count_transposed(Tally *t, const Accesses *a, double run) {
  if (a->pattern.is_gathered || a->is_store || run < a->pixels || a->pixels > LONGEST_PACKED)
    return 0;
  count(t, CPU_LOADS, a->times * a->vectors);
  count(t, CPU_SHUFFLES, a->times * a->vectors * log2(a->pixels));
  work_count(&t->reg_tile->work, CPU_EDGE_LANES, a->edge ? t->edge * a->times * t->lanes : 0);
  return a->vectors * (1 + log2(a->pixels));
}

// A small table, or a short stretch of a row, is loaded whole and permuted.
static double count_permuted(Tally *t, const Accesses *a) {
  const Node *node = a->access->node;
  LaneMoves moves = device_lane_moves(t->body->device, node->func->types.items[0]);
  if (a->is_store || !moves.permuted || t->lanes < NARROW) return 0;
  bool is_fixed_table = !node_is_argument(node) || node->dimensions == 1;
  double reach = 0;
  for (int d = 0; d < node->dimensions; d++) {
    const Index *index = &a->access->index[d];
    is_fixed_table &=
        node_is_argument(node) ? node->func->shape[d].fixed_extent != NULL : !node->dynamic[d];
    if (!(index_axes(index) & t->vector_axes)) continue;
    double factor = fabs(index_factor(index, t->lane)), stride = node_stride(node, d);
    reach += factor == 0 || stride == 0
                 ? INFINITY
                 : stride * (factor * a->pixels + span_extent(index->data_range));
  }
  double parts = ceil(node_points(node) / moves.permuted), elements = node->func->types.count;
  if (is_fixed_table && node_points(node) <= moves.parts * least(moves.permuted, t->lanes)) {
    double permutes = elements * ceil(t->lanes / moves.permuted) * parts;
    count(t, CPU_TABLE_PARTS, a->times * permutes);
    return permutes;
  }
  parts = ceil(reach / moves.permuted);
  if (!moves.masked || !a->pattern.is_gathered || parts > moves.parts / 2.0) return 0;
  count(t, CPU_WINDOWS, a->times * elements * (parts + NARROW));
  return elements * LONGEST_PACKED;
}

// What data may pick among.
static double gathered_bytes(const Access *access) {
  double points = 1;
  for (int d = 0; d < access->node->dimensions; d++)
    points *=
        least(span_extent(access->node->region[d]),
              span_extent(access->index[d].data_range) + span_extent(access->index[d].offsets));
  return points * access->node->bytes;
}

static double count_each_lane(Tally *t, const Accesses *a, double run) {
  const Node *node = a->access->node;
  int elements = node->func->types.count;
  double shared = a->is_store ? 1 : run >= LONGEST_RUN ? LONGEST_RUN : run >= 2 ? 2 : 1;
  double lanes = (a->is_packed ? a->pixels : t->lanes) / shared;
  count(t,
        a->is_store                  ? CPU_SCATTERED
        : node->bytes < 4 * elements ? CPU_GATHERED_NARROW
                                     : CPU_GATHERED,
        a->times * lanes * elements);
  count(t, CPU_SHUFFLES, a->times * a->vectors * log2(shared));
  Work *work = &t->reg_tile->work;
  if (access_is_data_dependent(a->access)) {
    work_count(work, CPU_GATHERED_MASKED, a->edge == EDGE_GUARDED ? a->times * lanes : 0);
    work_count(work, CPU_MISSES,
               a->times * lanes * overflow(gathered_bytes(a->access), t->body->device->rates.l1));
  } else if (a->edge) {
    work_count(work, CPU_EDGE_LANES, t->edge * a->times * t->lanes);
  }
  if (!node_is_member(node) && a->pattern.rows > 1)
    work_count(work, CPU_ROW_LANES, a->times * lanes);
  return 2 * lanes;
}

// How many of the rows that it takes at once share a set of the first cache.
static double rows_in_one_set(const Tally *t, const Access *access, Axes loops) {
  enum { SETS_BYTES = 4096 };
  const Node *node = access->node;
  if (node_is_member(node) || node->dense < 0) return 1;
  double rows = 1, stride = span_extent(node->region[node->dense]) * node->bytes;
  for (int d = 0; d < node->dimensions; d++) {
    if (d == node->dense) continue;
    const Index *index = &access->index[d];
    double extent = span_extent(index->offsets);
    for (int i = 0; i < index->count; i++) {
      int a = index->terms[i].axis;
      extent += (loops & AXIS(a)      ? span_extent(t->body->box[a])
                 : a < MAX_DIMENSIONS ? t->reg_tile->size[a]
                                      : 1) -
                1;
    }
    rows *=
        most(extent * (double)gcd64((int64_t)fmod(stride, SETS_BYTES), SETS_BYTES) / SETS_BYTES, 1);
    stride *= span_extent(node->region[d]);
  }
  return rows;
}

double count_cpu_access(Tally *t, const Access *access, Axes loops, double each, double iterations,
                        Edge edge) {
  const Node *node = access->node;
  Accesses a = {access,
                .times = each * iterations,
                .vectors = most(vectors_of(t, node->bytes), node->func->types.count),
                .pixels = t->lanes / t->channels,
                .is_store = access == &t->body->stage->write,
                .is_packed = is_packed_along(access, t->reg_tile->packed_axis),
                .edge = edge};
  a.pattern = access_pattern(access, t->vector_axes ? t->lane : -1, a.pixels);
  if (!a.pattern.is_gathered && a.pattern.stride == 0 && a.pattern.rows == 1) {
    count(t, a.is_store ? CPU_STORES : CPU_SCALAR_LOADS, a.times);
    count(t, t->channels > 1 ? CPU_SHUFFLES : CPU_SCALAR,
          t->lanes == 1 || a.is_packed ? a.times : 0);
    return each;
  }
  double aliased = overflow(rows_in_one_set(t, access, loops), CACHE_WAYS);
  work_count(&t->reg_tile->work, CPU_ALIASED,
             aliased * a.times *
                 (neighbours(t, access) >= a.pixels ? a.vectors : most(a.vectors, a.pattern.rows)));
  double run = neighbours(t, access), length = count_regular(t, &a, run);
  if (length == 0) length = count_transposed(t, &a, run);
  if (length == 0) length = count_permuted(t, &a);
  return each * (length > 0 ? length : count_each_lane(t, &a, run));
}
