// Time on a CPU. A group's tiles are tasks for the cores. Inside one, members are computed whole or
// slide a few rows ahead of the root, and every stage runs in bundles: a vector, perhaps unrolled.
#include "compiler/autoschedule/model.h"

#include <math.h>

// The model's own weights, in cycles unless they say. The device's figures are in
// ir/target/device.c.
static const struct {
  double wake, task,
      call;            // To wake the thread pool, to start a task, and to start a stage's loops.
  double row;          // Bytes that starting a new row in memory is worth.
  double accumulating; // The share of the registers that sums may take.
  double longest;      // Instructions that one bundle may be.
} weights = {
    .wake = 6000, .task = 150, .call = 70, .row = 320, .accumulating = 0.65, .longest = 1500};

static const Device *cpu_of(const Model *model) { return &model->graph->target->cpu; }
static int vector_bytes(const Model *model) { return cpu_of(model)->narrow_vector_bytes; }

typedef struct Tally {
  const Body *body;
  const Bundle *bundle;
  double lanes, width; // Of the bundle's vector, and the bytes of a register.
  double operations, loads, stalls, size, accumulators, chain, live, streams;
} Tally;

static double vector_operations(const Tally *t, Operations ops, Axes axes) {
  int lane = t->body->part->lane;
  if (lane < 0 || !(axes & AXIS(lane))) return ops.count;
  return most(ops.count, ops.bytes * t->lanes / t->width);
}

// Whether unrolled neighbours complete the rows that a vector crosses, so that it is a transpose.
static bool is_transposed(const Tally *t, const Access *access) {
  const Part *part = t->body->part;
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS))
    if ((int)a != part->lane && t->bundle->size[a] >= t->lanes &&
        access_stride(access, (int)a) == 1)
      return true;
  return false;
}

// Reads at several offsets along a row cannot all be aligned.
static bool is_shifted(const Access *access) {
  return access->node->dense >= 0 && span_extent(access->index[access->node->dense].offsets) > 1;
}

// How many neighbours in memory a bundle takes for each of its lanes.
static double neighbours(const Tally *t, const Access *access) {
  const Part *part = t->body->part;
  if (access->node->dense < 0) return 1;
  const Index *index = &access->index[access->node->dense];
  double count = span_extent(index->offsets);
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS) & ~AXIS(part->lane))
    if (index_factor(index, (int)a) == 1) count += t->bundle->size[a] - 1;
  return count;
}

static void tally_access(Tally *t, const Access *access, double count) {
  double stride = t->lanes > 1 ? access_stride(access, t->body->part->lane) : 0;
  double vectors = stride == 0 ? 1 : most(t->lanes * access->node->bytes / t->width, 1);
  bool is_store = access == &t->body->part->write;
  bool fills_gaps = stride > 1 && neighbours(t, access) >= stride;
  if (t->lanes == 1) t->operations += 0.5 * count;
  if (stride == 0 || stride == 1) {
    t->loads += count * vectors * (stride == 0 ? 1 : is_shifted(access) ? 1.6 : 1.1);
  } else if (stride <= 8 && (!is_store || fills_gaps)) {
    t->loads += count * vectors * (fills_gaps ? 1.1 : most(stride * 0.75, 1));
    t->operations += count * vectors * most(stride * (fills_gaps ? 0.75 : 1), 1.5);
  } else if (is_transposed(t, access)) {
    t->loads += count * vectors;
    t->operations += count * vectors * 4;
  } else {
    // One load can take a few neighbours.
    double run = is_store ? 1 : least(neighbours(t, access), 4);
    t->loads += count / run * t->lanes * 1.3;
    t->operations += count / run * t->lanes * (run > 1 ? 2.5 : 2);
    t->size += t->lanes * 2;
  }
}

static void tally_patch(Tally *t, const Patch *patch, const uint8_t *unrolled) {
  const Device *cpu = t->body->device;
  const Body *body = t->body;
  const Access *access = &patch->access;
  double points = patch_points(patch, unrolled, body->part->axes);
  double turns = box_volume(body->box, patch->loops);
  t->size +=
      points *
      (patch->is_load
           ? 1
           : vector_operations(t, (Operations){patch->size, patch->size * access->node->bytes},
                               access->axes));
  if (!patch->is_load) {
    t->operations += points * turns * vector_operations(t, patch->operations, access->axes);
    double vectors =
        points * vector_operations(t, (Operations){1, access->node->bytes}, access->axes);
    if (!patch->own_loops) {
      t->live = most(t->live, vectors);
      return;
    }
    t->accumulators = most(t->accumulators, vectors);
    double steps = turns * box_volume(body->box, patch->own_loops);
    t->chain += steps * cpu->rates.add_latency * patch->chain;
    t->operations += steps / most(body->dot_steps, 1) + 4 * turns;
    return;
  }
  // The factors of dot products are interleaved, or one load takes several for all lanes.
  bool is_uniform = t->lanes == 1 || !(access->axes & AXIS(body->part->lane));
  double steps = patch->loops ? body->dot_steps : 0;
  if (steps > 0)
    t->operations +=
        points * turns * (is_uniform ? 2 / steps / steps : most(t->lanes * 4 / t->width, 1));
  tally_access(t, access, points * turns / (steps > 0 && is_uniform ? steps : 1));
  if (!patch->is_local && !patch->loops && access->node->dense >= 0 && t->lanes > 1 &&
      access_stride(access, body->part->lane) > 0 && !is_transposed(t, access) &&
      node_points(access->node) * access->node->bytes > cpu->rates.l2)
    t->streams += points / ceil(span_extent(access->index[access->node->dense].offsets));
  // A loop that takes a little of each of many long rows defeats the caches.
  int loop = patch->loops ? __builtin_ctz(patch->loops) : -1;
  if (loop >= 0 && !patch->is_local && !body->part->sweeps && span_extent(body->box[loop]) > 32 &&
      isinf(access_stride(access, loop)) &&
      node_points(access->node) * access->node->bytes > cpu->rates.l2 / 2)
    t->stalls += turns * 2;
}

static bool price(const Model *model, const Body *body, Bundle *bundle) {
  const Device *cpu = cpu_of(model);
  const Part *part = body->part;
  Bundle unrolled = *bundle;
  Tally t = {body, bundle, part->lane < 0 ? 1 : bundle->size[part->lane], vector_bytes(model)};
  if (t.lanes > 1) unrolled.size[part->lane] = 1;
  bundle->points = 1;
  for (int a = 0; a < MAX_DIMENSIONS; a++) bundle->points *= bundle->size[a];
  double copies = bundle->points / t.lanes, steps = box_volume(part->box, part->ordered);
  vec_each (patch, body->patches) tally_patch(&t, patch, unrolled.size);
  t.size += copies * vector_operations(&t, part->operations, part->free);
  t.operations += (copies * vector_operations(&t, part->operations, part->free) + 1) * steps;
  bool accumulates = part->ordered && !(part->write.axes & part->ordered);
  tally_access(&t, &part->write, copies * (accumulates ? 3 : 1.5 * steps));
  if (accumulates) {
    t.accumulators += copies * most(t.lanes * part->node->bytes / t.width, 1);
    t.chain += steps * cpu->rates.add_latency * part->chain;
  }
  double busy = t.operations / cpu->rates.instructions, loading = t.loads / cpu->rates.loads;
  double cycles = most(most(busy, loading) + 0.5 * least(busy, loading), t.chain) + t.stalls;
  if (t.accumulators > cpu->registers * weights.accumulating) cycles *= 1.8;
  cycles += most(t.streams + copies - cpu->rates.prefetched_rows, 0) * 1.5 *
            most(t.lanes * 4 / t.width, 1);
  if (t.live > cpu->registers) cycles *= 1 + 0.12 * log2(t.live / cpu->registers);
  // Long code also takes long to compile.
  bundle->cycles = cycles * (1 + t.size / weights.longest / 8) * (body->is_too_large ? 1e6 : 1);
  return t.size <= weights.longest || copies == 1;
}

static double point_cost(const Device *cpu, const Bundle *bundle) {
  (void)cpu;
  return bundle->cycles / bundle->points;
}

static void try_bundle(Model *model, Body *body, Bundle bundle) {
  const double worth_it = 0.94;
  if (price(model, body, &bundle)) offer_bundle(model, body, bundle, point_cost, worth_it);
}

static bool crosses_rows(const Body *body) {
  vec_each (patch, body->patches)
    if (patch->is_load && isinf(access_stride(&patch->access, body->part->lane))) return true;
  return false;
}

static void try_unrolling(Model *model, Body *body, Bundle bundle) {
  static const uint8_t factors[] = {2, 3, 4, 5, 6, 8, 12, 16};
  const Part *part = body->part;
  try_bundle(model, body, bundle);
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS) & ~AXIS(part->lane)) {
    for (int i = 0; i < COUNT_OF(factors) && part_extent(part, a) > NARROW; i++) {
      bool is_square = factors[i] == bundle.size[part->lane] && crosses_rows(body);
      if (factors[i] > part_extent(part, a)) break;
      if (!body->has_loops && !is_square && factors[i] != 2 && factors[i] != 4 && factors[i] != 8)
        continue;
      Bundle unrolled = bundle;
      unrolled.size[a] = factors[i];
      try_bundle(model, body, unrolled);
    }
  }
}

static void list_bundles(Model *model, Body *body) {
  const Part *part = body->part;
  try_bundle(model, body, bundle_of_one());
  if (part->lane < 0 || part->is_shaped) return;
  Bundle plain = bundle_of_one(), whole = plain;
  bool has_narrow = false;
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS) & ~AXIS(part->lane)) {
    if (part_extent(part, a) > NARROW || part_extent(part, a) < 2 || whole.points > NARROW)
      continue;
    whole.points *= whole.size[a] = (uint8_t)part_extent(part, a);
    has_narrow = true;
  }
  if (has_narrow) try_bundle(model, body, whole);
  int fullest = vector_bytes(model) / body->narrowest, words = vector_bytes(model) / 4;
  int smallest = part_extent(part, part->lane) < words ? 2 : fullest < words ? fullest : words;
  for (int lanes = smallest; lanes <= UINT8_MAX; lanes += lanes < fullest ? lanes : fullest) {
    if (lanes > fullest * (body->has_loops ? 4 : 1) || lanes >= 2 * part_extent(part, part->lane))
      break;
    plain.size[part->lane] = whole.size[part->lane] = (uint8_t)lanes;
    try_unrolling(model, body, plain);
    if (has_narrow) try_unrolling(model, body, whole);
  }
}

// Picks a bundle for a box, and gives the cycles that it takes. `rows` limits it along `row_axis`.
static double run_loops(Model *model, Loops *loops, const Span *box, int row_axis, int rows) {
  const Device *cpu = cpu_of(model);
  const Part *part = loops->body->part;
  double best = INFINITY;
  model->effort += loops->body->bundles.count / 2;
  loops->bundle = loops->body->bundles.items[0];
  vec_each (bundle, loops->body->bundles) {
    if (row_axis >= 0 && bundle->size[row_axis] > rows) continue;
    double count = bundles_in(bundle, part, box);
    double cycles =
        count * (bundle->cycles +
                 loops->steps * (2 + bundle->points * part->node->bytes / vector_bytes(model)));
    each_axis (a, part->free & first_axes(MAX_DIMENSIONS))
      if (bundle->size[a] > span_extent(box[a])) cycles *= (int)a == part->lane ? 1.5 : 3;
    double along =
        part->lane < 0 ? 1 : ceil(span_extent(box[part->lane]) / bundle->size[part->lane]);
    // Each row has its set-up, and a scan's next row waits for this one.
    cycles += count / along *
              (part->sweeps ? box_volume(part->box, part->ordered) * 2 * cpu->rates.add_latency
                            : 14 * most(loops->steps, 1));
    if (cycles < best) best = cycles, loops->bundle = *bundle;
  }
  return best + weights.call;
}

enum { KNOB_SLIDING, KNOB_STEP, KNOB_TILE };

static const int step_sizes[] = {1, 16, 256};
static const int lane_tiles[] = {1, 8, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 4096, 16384};
static const int other_tiles[] = {1, 2, 4, 8, 16, 32, 64, 120, 256};

// The lane first. Any beyond the knobs are outside the tile.
static int tiled_axes(const Part *part, int *axes) {
  int count = 0;
  if (part->lane >= 0) axes[count++] = part->lane;
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS))
    if ((int)a != part->lane && count < MAX_KNOBS - KNOB_TILE) axes[count++] = (int)a;
  return count;
}

// The last setting, which is the first that is not shorter than the axis, is all of it.
static int tile_size(const Part *part, int axis, int setting) {
  const int *sizes = axis == part->lane ? lane_tiles : other_tiles;
  int count = axis == part->lane ? COUNT_OF(lane_tiles) : COUNT_OF(other_tiles);
  double extent = least(ceil(part_extent(part, axis)), INT32_MAX);
  if (setting >= count || (extent <= NARROW && setting)) return (int)extent;
  return (int)least(sizes[setting], extent);
}

static int knobs(const Model *model, const Group *group, int *settings, int *start) {
  (void)model;
  const Part *part = group->root.body->part;
  int axes[MAX_KNOBS], count = part->is_shaped ? 0 : tiled_axes(part, axes), wide = 0;
  bool has_steps = false;
  for (int i = 0; i < group->member_count; i++)
    has_steps |= group->members[i].node->place == PLACE_STEP;
  // A level in a definition is found by its loop's name, which an update may have too.
  bool may_slide = group->member_count && part->node->parts.count == 1;
  settings[KNOB_SLIDING] = may_slide ? 5 : 1;
  settings[KNOB_STEP] = has_steps ? COUNT_OF(step_sizes) : 1;
  start[KNOB_SLIDING] = may_slide;
  start[KNOB_STEP] = 0;
  for (int i = 0; i < count; i++) {
    double extent = least(ceil(part_extent(part, axes[i])), INT32_MAX);
    int last = 0;
    while (tile_size(part, axes[i], last) < extent) last++;
    settings[KNOB_TILE + i] = last + 1;
    int usual = !i ? 8 : extent <= NARROW ? 1 : wide++ ? 0 : 5;
    start[KNOB_TILE + i] = usual < last ? usual : last;
  }
  return KNOB_TILE + count;
}

static double imported_bytes(const Import *import, double points) {
  const Node *node = import->node;
  double row = node->dense < 0 ? 1 : span_extent(import->box[node->dense]);
  if (node->dense < 0 || row >= span_extent(node->whole[node->dense])) return points * node->bytes;
  return points * (node->bytes + weights.row / row);
}

static double arrival_cycles(const Device *cpu, const Node *node, double bytes) {
  double size = node_points(node) * node->bytes;
  return bytes / (size < cpu->rates.l2   ? 2 * cpu->rates.l2_rate
                  : size < cpu->rates.l3 ? cpu->rates.l3_rate
                                         : cpu->rates.memory_rate);
}

// Cycles that the imports take to arrive. Adds their size to `bytes`.
static double import_cycles(const Device *cpu, const Group *group, double *bytes) {
  double cycles = 0;
  vec_each (import, group->imports) {
    cycles += arrival_cycles(cpu, import->node, imported_bytes(import, import->points));
    cycles += (import->fetched - import->points) * import->node->bytes / cpu->rates.l2_rate;
    *bytes += import->points * import->node->bytes;
  }
  return cycles;
}

// What one turn of a tile's outermost loop needs.
typedef struct Row {
  Span boxes[MAX_MEMBERS][MAX_DIMENSIONS];
  double count, imported, import_cycles; // Of the root stage's own imports.
} Row;

static void measure_row(Model *model, Group *group, Row *row) {
  int extents[MAX_DIMENSIONS];
  for (int a = 0; a < MAX_DIMENSIONS; a++)
    extents[a] = a == group->row_axis ? group->rows : group->tile[a];
  group_measure(model, group, extents, NULL);
  row->count = ceil((double)group->tile[group->row_axis] / group->rows);
  vec_each (import, group->imports) {
    row->import_cycles += arrival_cycles(group->root.body->device, import->node,
                                         imported_bytes(import, import->direct));
    row->imported += import->direct * import->node->bytes;
  }
  for (int i = 0; i < group->member_count; i++)
    for (int d = 0; d < group->members[i].node->dimensions; d++)
      row->boxes[i][d] = group->members[i].box[d];
}

// The dimension that a member can slide along, or -1.
static int sliding_dimension(const Group *group, const Member *member, const Span *in_row) {
  const Node *node = member->node;
  int found = -1;
  if (node->place != PLACE_TILE) return -1;
  for (int d = 0; d < node->dimensions; d++) {
    if (span_extent(in_row[d]) == span_extent(member->box[d])) continue;
    if (found >= 0) return -1;
    found = d;
  }
  for (const Member *reader = group->members; reader < member && found >= 0; reader++) {
    for (int k = 0; k < reader->node->parts.count && !reader->slides; k++)
      vec_each (patch, reader->loops[k].body->patches)
        if (patch->access.node == node) return -1;
  }
  vec_each (part, node->parts)
    if (group_has_guests(group, part)) return -1;
  return found == node->dense || group->root.steps > 0 ? -1 : found;
}

// Adds the bytes that it keeps at once to `kept`, and those that it writes to `written`.
static double member_cycles(Model *model, Group *group, Member *member, const Row *row,
                            bool may_slide, double *kept, double *written) {
  const Span *in_row = row->boxes[member - group->members];
  int along = may_slide ? sliding_dimension(group, member, in_row) : -1;
  double bytes = member_bytes(member), cycles = 0;
  member->slides = along >= 0;
  for (int k = 0; k < member->node->parts.count; k++) {
    Loops *loops = &member->loops[k];
    double calls = member->times;
    if (member->slides) {
      double all = span_extent(member->box[along]);
      double each = most(round((all - span_extent(in_row[along])) / most(row->count - 1, 1)), 1);
      loops->box[along].hi = loops->box[along].lo + each - 1;
      calls = all / each;
    }
    cycles += calls * run_loops(model, loops, loops->box, -1, 0);
  }
  // Of two schedules that are rated alike, the plainer is the safer.
  cycles *= 1.05;
  *written += bytes * member->times * member->node->parts.count;
  *kept += member->slides
               ? 1.3 * bytes * span_extent(in_row[along]) / span_extent(member->box[along])
               : bytes;
  return cycles;
}

static void set_shape(Group *group, const int *knobs) {
  const Part *part = group->root.body->part;
  int axes[MAX_KNOBS], count = part->is_shaped ? 0 : tiled_axes(part, axes);
  group->step = step_sizes[knobs[KNOB_STEP]];
  group->row_axis = -1;
  for (int a = 0; a < MAX_DIMENSIONS; a++) group->tile[a] = 1;
  for (int i = 0; i < count; i++) {
    group->tile[axes[i]] = tile_size(part, axes[i], knobs[KNOB_TILE + i]);
    if (i && group->tile[axes[i]] > NARROW) group->row_axis = axes[i];
  }
}

// 0 for what fits, and rising smoothly to 1.
static double overflow(double bytes, double room) { return most(1 - room / most(bytes, 1), 0); }

static double tile_cycles(Model *model, Group *group, int sliding) {
  const Device *cpu = cpu_of(model);
  const Part *part = group->root.body->part;
  bool may_slide = sliding && group->row_axis >= 0;
  Span box[MAX_AXES];
  for (int a = 0; a < part->axes; a++) box[a] = (Span){1, a < MAX_DIMENSIONS ? group->tile[a] : 1};
  group->root.steps = group_has_guests(group, part)
                          ? box_volume(part->box, part->ordered) /
                                least(group->step, part_extent(part, step_axis(part)))
                          : 0;
  double compute =
      run_loops(model, &group->root, box, may_slide ? group->row_axis : -1, 1 << sliding >> 1);
  Row row;
  row.count = 1;
  row.imported = row.import_cycles = 0;
  if (group->row_axis >= 0) {
    group->rows = group->root.bundle.size[group->row_axis];
    measure_row(model, group, &row);
  }
  group_measure(model, group, group->tile, NULL);
  double imported = 0, kept = 0, written = 0, memory = import_cycles(cpu, group, &imported);
  if (group->row_axis < 0) row.imported = imported, row.import_cycles = memory;
  for (int i = 0; i < group->member_count; i++)
    compute += member_cycles(model, group, &group->members[i], &row, may_slide, &kept, &written);
  // What one row after another reads again stays in a cache, if it fits.
  double busy = kept + (group->root.steps > 0 ? imported : row.imported);
  memory += overflow(busy, cpu->rates.l2) *
            (most(row.import_cycles * row.count - memory, 0) + 2 * written / cpu->rates.l3_rate);
  memory += overflow(busy, cpu->rates.l3 / 4) * 2 * written / cpu->rates.memory_rate;
  compute += overflow(busy, cpu->rates.l1) * (row.imported * row.count + 2 * written) /
             cpu->rates.l2_rate / 2;
  Import output = {part->node};
  double points = 1;
  for (int d = 0; d < part->node->dimensions; d++) {
    output.box[d] = index_span(&part->write.index[d], group->root.box);
    points *= span_extent(output.box[d]);
  }
  memory += 1.5 * arrival_cycles(cpu, part->node, imported_bytes(&output, points));
  return most(compute, memory) + 0.6 * least(compute, memory) + weights.task;
}

// Along an axis of the root, which members with sums are taken to share.
static double largest_bundle(const Group *group, int axis) {
  double size = group->root.bundle.size[axis];
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Loops *last = &m->loops[m->node->parts.count - 1];
    if (last->body->has_loops) size = most(size, last->bundle.size[axis]);
  }
  return size;
}

static double group_time(Model *model, Group *group, const int *knobs) {
  const Device *cpu = cpu_of(model);
  const Part *part = group->root.body->part;
  set_shape(group, knobs);
  if (part->is_shaped)
    return group->root.body->bundles.items->cycles * box_volume(part->box, part->free) /
           cpu->rates.processors / cpu->rates.gigahertz;
  double each = tile_cycles(model, group, knobs[KNOB_SLIDING]), tiles = 1;
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS)) {
    double whole = floor(part_extent(part, a) / group->tile[a]),
           rest = part_extent(part, a) - whole * group->tile[a];
    double size = largest_bundle(group, (int)a);
    // A last tile that is shorter than a bundle runs the slow, guarded code.
    tiles *=
        whole + (rest > 0 && rest < size ? 4 * size : ceil(rest / size) * size) / group->tile[a];
  }
  double shared = weights.wake + each * most(tiles / cpu->rates.processors + 0.4, 1);
  group->is_parallel = shared < each * tiles;
  return least(shared, each * tiles) / cpu->rates.gigahertz;
}

const Machine *cpu_machine(void) {
  static const Machine machine = {list_bundles, knobs, group_time, write_cpu_group};
  return &machine;
}
