// Time on a CPU. A group's tiles are tasks for the cores. Inside one, members are computed whole or
// slide a few rows ahead of the root, and every stage runs in register tiles: vectors, perhaps
// unrolled.
#include "compiler/autoschedule/model.h"

#include <math.h>

// The model's own weights, in cycles unless they say. The device's figures are in
// ir/target/device.c.
static const struct {
  double wake, task,
      call;            // To wake the thread pool, to start a task, and to start a stage's loops.
  double row;          // Bytes that starting a new row in memory is worth.
  double accumulating; // The share of the registers that sums may take.
  double longest;      // Instructions that one register tile may be.
  double ragged; // The factor by which loops are slower if they wait for the longest of several.
} weights = {.wake = 6000,
             .task = 150,
             .call = 70,
             .row = 320,
             .accumulating = 0.65,
             .longest = 1500,
             .ragged = 2};

static const Device *cpu_of(const Model *model) { return &model->graph->target->cpu; }
static int vector_bytes(const Model *model) { return cpu_of(model)->narrow_vector_bytes; }

typedef struct Tally {
  const Body *body;
  const RegisterTile *reg_tile;
  double lanes, width; // Of the register tile's vector, and the bytes of a register.
  double operations, loads, stalls, size, accumulators, chain, live, streams;
} Tally;

static double vector_operations(const Tally *t, Operations ops, Axes axes) {
  int lane = t->body->stage->lane;
  if (lane < 0 || !(axes & AXIS(lane))) return ops.count;
  return most(ops.count, ops.bytes * t->lanes / t->width);
}

// Whether the register tile is at least square, with the access contiguous along an unrolled axis.
// Dense loads and a transpose then replace a gather.
static bool is_transposed(const Tally *t, const Access *access) {
  const StageNode *stage = t->body->stage;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
    if ((int)a != stage->lane && t->reg_tile->size[a] >= t->lanes &&
        access_stride(access, (int)a) == 1)
      return true;
  return false;
}

// Reads at several offsets along a row cannot all be aligned.
static bool is_shifted(const Access *access) {
  return access->node->dense >= 0 && span_extent(access->index[access->node->dense].offsets) > 1;
}

// How many neighbours in memory a register tile takes for each of its lanes.
static double neighbours(const Tally *t, const Access *access) {
  const StageNode *stage = t->body->stage;
  if (access->node->dense < 0) return 1;
  const Index *index = &access->index[access->node->dense];
  double count = span_extent(index->offsets);
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS) & ~AXIS(stage->lane))
    if (index_factor(index, (int)a) == 1) count += t->reg_tile->size[a] - 1;
  return count;
}

static void tally_access(Tally *t, const Access *access, double count) {
  double stride = t->lanes > 1 ? access_stride(access, t->body->stage->lane) : 0;
  double vectors = stride == 0 ? 1 : most(t->lanes * access->node->bytes / t->width, 1);
  bool is_store = access == &t->body->stage->write;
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

static void tally_footprint(Tally *t, const Footprint *footprint, const uint8_t *unrolled) {
  const Device *cpu = t->body->device;
  const Body *body = t->body;
  const Access *access = &footprint->access;
  double points = footprint_points(footprint, unrolled, body->stage->axes);
  double iterations = box_volume(body->box, footprint->loops);
  t->size +=
      points * (footprint->is_load
                    ? 1
                    : vector_operations(
                          t, (Operations){footprint->size, footprint->size * access->node->bytes},
                          access->axes));
  if (!footprint->is_load) {
    t->operations +=
        points * iterations * vector_operations(t, footprint->operations, access->axes);
    double vectors =
        points * vector_operations(t, (Operations){1, access->node->bytes}, access->axes);
    if (!footprint->own_loops) {
      t->live = most(t->live, vectors);
      return;
    }
    t->accumulators = most(t->accumulators, vectors);
    double steps = iterations * box_volume(body->box, footprint->own_loops);
    t->chain += steps * cpu->rates.add_latency * footprint->chain;
    t->operations += steps / most(body->dot_steps, 1) + 4 * iterations;
    return;
  }
  // A dot product's operand is either shuffled into pairs or fours or, if it is the same in all
  // lanes, loaded for several steps at once and broadcast.
  bool is_uniform = t->lanes == 1 || !(access->axes & AXIS(body->stage->lane));
  double steps = footprint->loops ? body->dot_steps : 0;
  if (steps > 0)
    t->operations +=
        points * iterations * (is_uniform ? 2 / steps / steps : most(t->lanes * 4 / t->width, 1));
  tally_access(t, access, points * iterations / (steps > 0 && is_uniform ? steps : 1));
  if (!footprint->is_local && !footprint->loops && access->node->dense >= 0 && t->lanes > 1 &&
      access_stride(access, body->stage->lane) > 0 && !is_transposed(t, access) &&
      node_points(access->node) * access->node->bytes > cpu->rates.l2)
    t->streams += points / ceil(span_extent(access->index[access->node->dense].offsets));
  // A loop that takes a little of each of many long rows defeats the caches.
  int loop = footprint->loops ? __builtin_ctz(footprint->loops) : -1;
  if (loop >= 0 && !footprint->is_local && !body->stage->is_scan &&
      span_extent(body->box[loop]) > 32 && isinf(access_stride(access, loop)) &&
      node_points(access->node) * access->node->bytes > cpu->rates.l2 / 2)
    t->stalls += iterations * 2;
}

static bool estimate_cost(const Model *model, const Body *body, RegisterTile *reg_tile) {
  const Device *cpu = cpu_of(model);
  const StageNode *stage = body->stage;
  RegisterTile unrolled = *reg_tile;
  Tally t = {body, reg_tile, stage->lane < 0 ? 1 : reg_tile->size[stage->lane],
             vector_bytes(model)};
  if (t.lanes > 1) unrolled.size[stage->lane] = 1;
  reg_tile->points = 1;
  for (int a = 0; a < MAX_DIMENSIONS; a++) reg_tile->points *= reg_tile->size[a];
  double copies = reg_tile->points / t.lanes, steps = box_volume(stage->box, stage->ordered);
  vec_each (footprint, body->footprints) tally_footprint(&t, footprint, unrolled.size);
  t.size += copies * vector_operations(&t, stage->operations, stage->free);
  t.operations += (copies * vector_operations(&t, stage->operations, stage->free) + 1) * steps;
  bool accumulates = stage->ordered && !(stage->write.axes & stage->ordered);
  tally_access(&t, &stage->write, copies * (accumulates ? 3 : 1.5 * steps));
  if (accumulates) {
    t.accumulators += copies * most(t.lanes * stage->node->bytes / t.width, 1);
    t.chain += steps * cpu->rates.add_latency * stage->chain;
  }
  double busy = t.operations / cpu->rates.instructions, loading = t.loads / cpu->rates.loads;
  // Short rows of a sparse array overlap in the processor's pipeline.
  double cycles =
      most(most(busy, loading) + 0.5 * least(busy, loading), body->ragged ? 0 : t.chain) + t.stalls;
  each_axis (a, body->ragged & first_axes(MAX_DIMENSIONS))
    if (reg_tile->size[a] > 1) cycles *= weights.ragged;
  if (t.accumulators > cpu->registers * weights.accumulating) cycles *= 1.8;
  cycles += most(t.streams + copies - cpu->rates.prefetched_rows, 0) * 1.5 *
            most(t.lanes * 4 / t.width, 1);
  if (t.live > cpu->registers) cycles *= 1 + 0.12 * log2(t.live / cpu->registers);
  // Long code also takes long to compile.
  reg_tile->cycles = cycles * (1 + t.size / weights.longest / 8) * (body->is_too_large ? 1e6 : 1);
  return t.size <= weights.longest || copies == 1;
}

static double point_cost(const Device *cpu, const RegisterTile *reg_tile) {
  (void)cpu;
  return reg_tile->cycles / reg_tile->points;
}

static void try_register_tile(Model *model, Body *body, RegisterTile reg_tile) {
  const double worth_it = 0.94;
  if (estimate_cost(model, body, &reg_tile))
    offer_register_tile(model, body, reg_tile, point_cost, worth_it);
}

static bool has_strided_load(const Body *body) {
  vec_each (footprint, body->footprints)
    if (footprint->is_load && isinf(access_stride(&footprint->access, body->stage->lane)))
      return true;
  return false;
}

static void try_unrolling(Model *model, Body *body, RegisterTile reg_tile) {
  static const uint8_t factors[] = {2, 3, 4, 5, 6, 8, 12, 16};
  const StageNode *stage = body->stage;
  try_register_tile(model, body, reg_tile);
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS) & ~AXIS(stage->lane)) {
    for (int i = 0; i < COUNT_OF(factors) && stage_extent(stage, a) > NARROW; i++) {
      bool is_square = factors[i] == reg_tile.size[stage->lane] && has_strided_load(body);
      if (factors[i] > stage_extent(stage, a)) break;
      if (!body->has_loops && !is_square && factors[i] != 2 && factors[i] != 4 && factors[i] != 8)
        continue;
      RegisterTile unrolled = reg_tile;
      unrolled.size[a] = factors[i];
      try_register_tile(model, body, unrolled);
    }
  }
}

static void list_register_tiles(Model *model, Body *body) {
  const StageNode *stage = body->stage;
  try_register_tile(model, body, single_point_tile());
  if (stage->lane < 0 || stage->is_scheduled) return;
  RegisterTile plain = single_point_tile(), whole = plain;
  bool has_narrow = false;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS) & ~AXIS(stage->lane)) {
    if (stage_extent(stage, a) > NARROW || stage_extent(stage, a) < 2 || whole.points > NARROW)
      continue;
    whole.points *= whole.size[a] = (uint8_t)stage_extent(stage, a);
    has_narrow = true;
  }
  if (has_narrow) try_register_tile(model, body, whole);
  int fullest = vector_bytes(model) / body->narrowest, words = vector_bytes(model) / 4;
  int smallest = stage_extent(stage, stage->lane) < words ? 2 : fullest < words ? fullest : words;
  for (int lanes = smallest; lanes <= UINT8_MAX; lanes += lanes < fullest ? lanes : fullest) {
    if (lanes > fullest * (body->has_loops ? 4 : 1) ||
        lanes >= 2 * stage_extent(stage, stage->lane))
      break;
    plain.size[stage->lane] = whole.size[stage->lane] = (uint8_t)lanes;
    try_unrolling(model, body, plain);
    if (has_narrow) try_unrolling(model, body, whole);
  }
}

// Picks a register tile for a box, and gives the cycles that it takes. `rows` limits it along
// `row_axis`.
static double run_loops(Model *model, Loops *loops, const Span *box, int row_axis, int rows) {
  const Device *cpu = cpu_of(model);
  const StageNode *stage = loops->body->stage;
  double best = INFINITY;
  model->effort += loops->body->reg_tiles.count / 2;
  loops->reg_tile = loops->body->reg_tiles.items[0];
  vec_each (reg_tile, loops->body->reg_tiles) {
    if (row_axis >= 0 && reg_tile->size[row_axis] > rows) continue;
    double count = register_tiles_in(reg_tile, stage, box);
    double cycles =
        count * (reg_tile->cycles +
                 loops->steps * (2 + reg_tile->points * stage->node->bytes / vector_bytes(model)));
    each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
      if (reg_tile->size[a] > span_extent(box[a])) cycles *= (int)a == stage->lane ? 1.5 : 3;
    double along =
        stage->lane < 0 ? 1 : ceil(span_extent(box[stage->lane]) / reg_tile->size[stage->lane]);
    // Each row has its set-up, and a scan's next row waits for this one.
    cycles += count / along *
              (stage->is_scan ? box_volume(stage->box, stage->ordered) * 2 * cpu->rates.add_latency
                              : 14 * most(loops->steps, 1));
    if (cycles < best) best = cycles, loops->reg_tile = *reg_tile;
  }
  return best + weights.call;
}

enum { KNOB_SLIDING, KNOB_STEP, KNOB_TILE };

static const int step_sizes[] = {1, 16, 256};
static const int lane_tiles[] = {1, 8, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 4096, 16384};
static const int other_tiles[] = {1, 2, 4, 8, 16, 32, 64, 120, 256};

// Lists the axes that have a knob for their tile size, the lane axis first. Any others get size 1.
static int tiled_axes(const StageNode *stage, int *axes) {
  int count = 0;
  if (stage->lane >= 0) axes[count++] = stage->lane;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
    if ((int)a != stage->lane && count < MAX_KNOBS - KNOB_TILE) axes[count++] = (int)a;
  return count;
}

// The tile's size along an axis, for a setting of its knob. The last setting is the whole axis.
static int tile_size(const StageNode *stage, int axis, int setting) {
  const int *sizes = axis == stage->lane ? lane_tiles : other_tiles;
  int count = axis == stage->lane ? COUNT_OF(lane_tiles) : COUNT_OF(other_tiles);
  double extent = least(ceil(stage_extent(stage, axis)), INT32_MAX);
  if (setting >= count || (extent <= NARROW && setting)) return (int)extent;
  return (int)least(sizes[setting], extent);
}

static int knobs(const Model *model, const Group *group, int *settings, int *start) {
  (void)model;
  const StageNode *stage = group->root.body->stage;
  int axes[MAX_KNOBS], count = stage->is_scheduled ? 0 : tiled_axes(stage, axes), wide = 0;
  bool has_steps = false;
  for (int i = 0; i < group->member_count; i++)
    has_steps |= group->members[i].node->place == PLACE_STEP;
  // Members slide only in a function with no updates. compute_at(f, y) means the last stage of f
  // with a loop y, so it could not name the definition's loop.
  bool may_slide = group->member_count && stage->node->stages.count == 1;
  settings[KNOB_SLIDING] = may_slide ? 5 : 1;
  settings[KNOB_STEP] = has_steps ? COUNT_OF(step_sizes) : 1;
  start[KNOB_SLIDING] = may_slide;
  start[KNOB_STEP] = 0;
  for (int i = 0; i < count; i++) {
    double extent = least(ceil(stage_extent(stage, axes[i])), INT32_MAX);
    int last = 0;
    while (tile_size(stage, axes[i], last) < extent) last++;
    settings[KNOB_TILE + i] = last + 1;
    int usual = !i ? 8 : extent <= NARROW ? 1 : wide++ ? 0 : 5;
    start[KNOB_TILE + i] = usual < last ? usual : last;
  }
  return KNOB_TILE + count;
}

static double imported_bytes(const Import *import, double points) {
  const Node *node = import->node;
  double row = node->dense < 0 ? 1 : span_extent(import->box[node->dense]);
  if (node->dense < 0 || row >= span_extent(node->region[node->dense])) return points * node->bytes;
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

// What one iteration of a tile's outermost loop needs.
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
    for (int k = 0; k < reader->node->stages.count && !reader->slides; k++)
      vec_each (footprint, reader->loops[k].body->footprints)
        if (footprint->access.node == node) return -1;
  }
  vec_each (stage, node->stages)
    if (group_has_staged_operands(group, stage)) return -1;
  return found == node->dense || group->root.steps > 0 ? -1 : found;
}

// Adds the bytes that it keeps at once to `kept`, and those that it writes to `written`.
static double member_cycles(Model *model, Group *group, Member *member, const Row *row,
                            bool may_slide, double *kept, double *written) {
  const Span *in_row = row->boxes[member - group->members];
  int along = may_slide ? sliding_dimension(group, member, in_row) : -1;
  double bytes = member_bytes(member), cycles = 0;
  member->slides = along >= 0;
  for (int k = 0; k < member->node->stages.count; k++) {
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
  *written += bytes * member->times * member->node->stages.count;
  *kept += member->slides
               ? 1.3 * bytes * span_extent(in_row[along]) / span_extent(member->box[along])
               : bytes;
  return cycles;
}

static void set_shape(Group *group, const int *knobs) {
  const StageNode *stage = group->root.body->stage;
  int axes[MAX_KNOBS], count = stage->is_scheduled ? 0 : tiled_axes(stage, axes);
  group->step = step_sizes[knobs[KNOB_STEP]];
  group->row_axis = -1;
  for (int a = 0; a < MAX_DIMENSIONS; a++) group->tile[a] = 1;
  for (int i = 0; i < count; i++) {
    group->tile[axes[i]] = tile_size(stage, axes[i], knobs[KNOB_TILE + i]);
    if (i && group->tile[axes[i]] > NARROW) group->row_axis = axes[i];
  }
}

// 0 for what fits, and rising smoothly to 1.
static double overflow(double bytes, double room) { return most(1 - room / most(bytes, 1), 0); }

static double tile_cycles(Model *model, Group *group, int sliding) {
  const Device *cpu = cpu_of(model);
  const StageNode *stage = group->root.body->stage;
  bool may_slide = sliding && group->row_axis >= 0;
  Span box[MAX_AXES];
  for (int a = 0; a < stage->axes; a++) box[a] = (Span){1, a < MAX_DIMENSIONS ? group->tile[a] : 1};
  group->root.steps = group_has_staged_operands(group, stage)
                          ? box_volume(stage->box, stage->ordered) /
                                least(group->step, stage_extent(stage, step_axis(stage)))
                          : 0;
  double compute =
      run_loops(model, &group->root, box, may_slide ? group->row_axis : -1, 1 << sliding >> 1);
  Row row;
  row.count = 1;
  row.imported = row.import_cycles = 0;
  if (group->row_axis >= 0) {
    group->rows = group->root.reg_tile.size[group->row_axis];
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
  Import output = {stage->node};
  double points = 1;
  for (int d = 0; d < stage->node->dimensions; d++) {
    output.box[d] = index_span(&stage->write.index[d], group->root.box);
    points *= span_extent(output.box[d]);
  }
  // A tile of a compaction writes only its own share of the points that data might pick.
  if (!stage->ordered && access_is_data_dependent(&stage->write))
    points = least(points, box_volume(box, stage->free));
  memory += 1.5 * arrival_cycles(cpu, stage->node, imported_bytes(&output, points));
  return most(compute, memory) + 0.6 * least(compute, memory) + weights.task;
}

// The largest register tile along an axis, of the root or of a member that has a reduction. Such a
// member is assumed to have the same axes as the root.
static double largest_register_tile(const Group *group, int axis) {
  double size = group->root.reg_tile.size[axis];
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Loops *last = &m->loops[m->node->stages.count - 1];
    if (last->body->has_loops) size = most(size, last->reg_tile.size[axis]);
  }
  return size;
}

// A fold's loops are chosen already. They are in vectors, and pass over what they read once.
static double fold_cycles(Model *model, Group *group) {
  const StageNode *stage = group->root.body->stage;
  int extents[MAX_DIMENSIONS];
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
    extents[a] = (int)least(stage_extent(stage, a), INT32_MAX);
  group_measure(model, group, extents, NULL);
  double memory = import_cycles(cpu_of(model), group, &(double){0});
  double compute = group->root.body->reg_tiles.items->cycles * box_volume(stage->box, stage->free) /
                   device_lanes(cpu_of(model), TYPE_F32);
  compute *= fold_size_penalty(group->root.body);
  return most(compute, memory) + 0.6 * least(compute, memory);
}

static double group_time(Model *model, Group *group, const int *knobs) {
  const Device *cpu = cpu_of(model);
  const StageNode *stage = group->root.body->stage;
  set_shape(group, knobs);
  if (stage->is_in_fold)
    return fold_cycles(model, group) / cpu->rates.processors / cpu->rates.gigahertz;
  if (stage->is_scheduled)
    return group->root.body->reg_tiles.items->cycles * box_volume(stage->box, stage->free) /
           cpu->rates.processors / cpu->rates.gigahertz;
  double each = tile_cycles(model, group, knobs[KNOB_SLIDING]), tiles = 1;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS)) {
    double whole = floor(stage_extent(stage, a) / group->tile[a]),
           rest = stage_extent(stage, a) - whole * group->tile[a];
    double size = largest_register_tile(group, (int)a);
    // A last tile that is shorter than a register tile runs the slow, guarded code.
    tiles *=
        whole + (rest > 0 && rest < size ? 4 * size : ceil(rest / size) * size) / group->tile[a];
  }
  double shared = weights.wake + each * most(tiles / cpu->rates.processors + 0.4, 1);
  group->is_parallel = shared < each * tiles;
  return least(shared, each * tiles) / cpu->rates.gigahertz;
}

const Machine *cpu_machine(void) {
  static const Machine machine = {.list_register_tiles = list_register_tiles,
                                  .knobs = knobs,
                                  .time = group_time,
                                  .write_group = write_cpu_group};
  return &machine;
}
