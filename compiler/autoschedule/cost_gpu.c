// Time on a GPU. A group is a kernel and its tiles are blocks. Each thread computes a register tile
// of the root's points; members go to shared memory, in as many rounds of the block's threads as it
// takes.
#include "compiler/autoschedule/model.h"

#include "lowering/loops/groups.h"

#include <math.h>

// The model's own weights. The device's figures are in ir/target/device.c.
static const struct {
  double member_overhead; // How much more a member costs than its instructions say.
  double block_start;     // Cycles between one block's start and the next one's.
  double longest;         // Instructions that one register tile may be.
  double shared_margin;   // The share of a shared-memory budget that estimates may fill.
} weights = {.member_overhead = 1.5, .block_start = 1.3, .longest = 2500, .shared_margin = 0.935};

enum { MOST_REGISTERS = 200, MOST_POINTS = 96, LOADS_IN_FLIGHT = 48 };

static const Device *gpu_of(const Model *model) { return &model->graph->target->gpu; }

static double shared_limit(const Device *gpu) {
  return weights.shared_margin * least(gpu->shared.oldest_bytes, gpu->shared.buffer_bytes);
}

typedef struct Tally {
  const Body *body;
  RegisterTile *reg_tile;
  double size, loaded, accumulators;
} Tally;

// How many consecutive elements one thread reads for its own points. Sets `halo` to how many more
// it reads because of a stencil's offsets.
static double run_length(const Tally *t, const Access *access, double *halo) {
  *halo = 0;
  if (access->node->dense < 0) return 1;
  const Index *index = &access->index[access->node->dense];
  double run = 1;
  if (index->data_dependent) return 1;
  for (int i = 0; i < index->count; i++) {
    int axis = index->terms[i].axis;
    if (axis < t->body->stage->axes && axis < MAX_DIMENSIONS && t->reg_tile->size[axis] > 1)
      run = most(run, fabsf(index->terms[i].factor) * t->reg_tile->size[axis]);
  }
  *halo = most(span_extent(index->offsets) - 1, 0);
  return run;
}

// Whether this is a scatter in which each thread has its own bins, interleaved in memory with those
// of the neighbouring threads.
static bool is_own_bin(const StageNode *stage, const Access *access) {
  const Node *node = access->node;
  return node == stage->node && stage->ordered && !stage->is_scan && stage->lane >= 0 &&
         node->dense >= 0 && access_is_data_dependent(access) &&
         index_factor(&access->index[node->dense], stage->lane) == 1;
}

// Whether one of `loops` shifts the access along memory, as d does in src(x + d). A thread's
// elements are then misaligned in most iterations.
static bool shifts_with_loop(const Access *access, Axes loops) {
  return access->node->dense >= 0 && index_axes(&access->index[access->node->dense]) & loops &&
         index_axes(&access->index[access->node->dense]) & ~loops;
}

// How many distinct points a register tile needs in one iteration, on average. Several iterations
// are unrolled together, and share their loads.
static double points_per_iteration(const Body *body, const Footprint *footprint,
                                   const RegisterTile *reg_tile) {
  int axis = __builtin_ctz(footprint->loops | AXIS(MAX_DIMENSIONS));
  if (axis == MAX_DIMENSIONS || !footprint->is_load || !(footprint->access.axes & AXIS(axis)) ||
      (axis < body->stage->axes && body->has_staged_operands))
    return footprint_points(footprint, reg_tile->size, body->stage->axes);
  RegisterTile unrolled = *reg_tile;
  unrolled.size[axis] = (uint8_t)least(span_extent(body->box[axis]),
                                       axis < body->stage->axes ? SUM_UNROLL : REDUCTION_UNROLL);
  return footprint_points(footprint, unrolled.size, (int)most(axis + 1, body->stage->axes)) /
         unrolled.size[axis];
}

static void tally_access(Tally *t, const Access *access, Axes loops, double points,
                         double iterations, bool is_local) {
  const Device *gpu = t->body->device;
  const StageNode *stage = t->body->stage;
  bool is_bin = is_own_bin(stage, access);
  double halo = 0, run = is_bin ? 1 : run_length(t, access, &halo), bytes = access->node->bytes;
  double wide =
      shifts_with_loop(access, loops) ? 1 : least(run, most(gpu->narrow_vector_bytes / bytes, 1));
  double rows = points / (run + halo);
  double count = least(rows * (is_local ? ceil((run + halo) / wide) : run / wide + halo), points);
  double lanes = stage->lane < 0 ? 1 : t->reg_tile->size[stage->lane];
  // A run that is longer than the widest access is split in two; see interleave_lanes().
  if (lanes * t->body->narrowest > gpu->narrow_vector_bytes) lanes /= 2;
  double stride = access_stride(access, stage->lane),
         each = least(most(stride * lanes * bytes * gpu->subgroups.size / gpu->cache_line, 1),
                      gpu->subgroups.size);
  // Such bins have a bank each in shared memory, but elsewhere every store goes to L2.
  if (is_bin) each = is_local ? lanes : 10;
  // Data tends to pick neighbours, and a tile's rows are short. Otherwise each thread has a line of
  // its own, most of which is wasted.
  if (isinf(stride) && !is_bin)
    each = access_is_data_dependent(access)
               ? (node_points(access->node) * bytes < 4096 ? 2 : 3 + lanes)
           : is_local ? (access->node->is_transposed ? 2 * lanes : 8)
                      : 2 * gpu->subgroups.size;
  // What a long loop reads from global memory often misses L1.
  if (!is_local && iterations > MAX_UNROLLED_STEPS && !stage->is_scan) each *= 2.5;
  t->reg_tile->transactions += iterations * count * each;
  t->reg_tile->cycles += iterations * (count * (is_local ? 1 : 1.3) +
                                       (access_is_data_dependent(access) ? 2 * count : 0) +
                                       (bytes < 4 && wide > 1 ? points : 0));
  if (!is_local) t->reg_tile->cycles += rows * 2;
  t->size += count;
}

static bool estimate_cost(const Body *body, RegisterTile *reg_tile) {
  const StageNode *stage = body->stage;
  Tally t = {body, reg_tile};
  reg_tile->points = 1;
  for (int a = 0; a < MAX_DIMENSIONS; a++) reg_tile->points *= reg_tile->size[a];
  double steps = box_volume(stage->box, stage->ordered), far = 0;
  reg_tile->cycles =
      (reg_tile->points * stage->operations.count + (stage->ordered ? 2 : 0)) * steps + 12;
  reg_tile->transactions = reg_tile->waits = 0;
  t.size = reg_tile->points * stage->operations.count;
  vec_each (footprint, body->footprints) {
    double points = points_per_iteration(body, footprint, reg_tile),
           iterations = box_volume(body->box, footprint->loops);
    if (footprint->is_load) {
      // What is the same in every iteration is loaded before the first.
      if (!(footprint->access.axes & footprint->loops) && !body->has_staged_operands)
        iterations = 1;
      tally_access(&t, &footprint->access, footprint->loops, points, iterations,
                   footprint->is_local);
      t.loaded += points * (footprint->loops ? 2 : 1);
      if (!footprint->is_local)
        far += points * most(footprint->access.node->bytes / 4.0, 0.5) *
               (iterations > 1 && !stage->is_scan ? 2 * iterations : 1);
      // Several iterations of a loop have their loads in flight together.
      double waits = most(iterations / (stage->is_scan ? 32 : 4), 1);
      reg_tile->waits = most(reg_tile->waits, footprint->is_local ? waits / 32 : waits);
      continue;
    }
    reg_tile->cycles += points * iterations * footprint->operations.count;
    t.size += points * footprint->size;
    if (!footprint->own_loops) continue;
    reg_tile->cycles += iterations * (2 * box_volume(body->box, footprint->own_loops) + 2);
    t.accumulators += points * most(footprint->access.node->bytes / 4.0, 1);
  }
  bool accumulates = stage->ordered && !(stage->write.axes & stage->ordered);
  tally_access(&t, &stage->write, 0, reg_tile->points, accumulates ? 2 : steps,
               stage->node->place != PLACE_ROOT);
  if (accumulates) t.accumulators += reg_tile->points * most(stage->node->bytes / 4.0, 1);
  // A scatter reads what it has just written, one step after another.
  if (stage->ordered && !accumulates && !stage->is_scan)
    reg_tile->waits += steps * (stage->lane < 0 ? 1 : reg_tile->size[stage->lane]) *
                       (stage->node->place == PLACE_ROOT ? 0.7 : 0.06);
  // There are registers for only so many loads to be in flight.
  reg_tile->waits = most(reg_tile->waits, far / LOADS_IN_FLIGHT);
  reg_tile->registers = 24 + t.accumulators + least(t.loaded * 0.55, 100);
  reg_tile->length = t.size;
  if (body->is_too_large) reg_tile->cycles *= 1e6;
  return reg_tile->points == 1 || (t.size <= weights.longest && reg_tile->points <= MOST_POINTS &&
                                   reg_tile->registers <= MOST_REGISTERS && t.loaded < 300);
}

static double point_cost(const Device *gpu, const RegisterTile *reg_tile) {
  return (reg_tile->cycles / gpu->rates.instructions + reg_tile->transactions +
          10 * reg_tile->waits) /
         reg_tile->points;
}

static void try_register_tile(Model *model, Body *body, RegisterTile reg_tile) {
  // A few rows that save little still make for taller tiles, with less halo.
  const double worth_it =
      reg_tile.size[body->stage->lane < 0 ? 0 : body->stage->lane] == 1 ? 0.998 : 0.95;
  if (estimate_cost(body, &reg_tile))
    offer_register_tile(model, body, reg_tile, point_cost, worth_it);
}

static void try_unrolling(Model *model, Body *body, RegisterTile reg_tile) {
  const StageNode *stage = body->stage;
  try_register_tile(model, body, reg_tile);
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS) & ~AXIS(stage->lane)) {
    for (int factor = 2; factor <= (reg_tile.size[stage->lane] <= 2 ? 16 : 8) &&
                         stage_extent(stage, a) > NARROW && factor <= stage_extent(stage, a);
         factor *= 2) {
      RegisterTile unrolled = reg_tile;
      unrolled.size[a] = (uint8_t)factor;
      try_register_tile(model, body, unrolled);
    }
  }
}

static void list_register_tiles(Model *model, Body *body) {
  const StageNode *stage = body->stage;
  try_register_tile(model, body, single_point_tile());
  if (stage->lane < 0 || stage->is_scheduled) return;
  RegisterTile plain = single_point_tile(), whole = plain;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS) & ~AXIS(stage->lane))
    if (stage_extent(stage, a) <= NARROW && whole.points <= NARROW)
      whole.points *= whole.size[a] = (uint8_t)stage_extent(stage, a);
  // A contraction gains from two accesses' worth, unless its neighbours share what they read.
  bool takes_two = body->has_loops && body->narrowest == 4;
  vec_each (footprint, body->footprints)
    takes_two &= !shifts_with_loop(&footprint->access, footprint->loops);
  int widest = body->device->narrow_vector_bytes / body->narrowest * (1 + takes_two);
  for (int lanes = 1; lanes <= widest && lanes <= stage_extent(stage, stage->lane); lanes *= 2) {
    plain.size[stage->lane] = whole.size[stage->lane] = (uint8_t)lanes;
    try_unrolling(model, body, plain);
    if (whole.points > 1) try_unrolling(model, body, whole);
  }
}

enum {
  KNOB_REGISTER_TILE,
  KNOB_ACROSS,
  KNOB_THREADS,
  KNOB_ROW_AXIS,
  KNOB_STEP,
  KNOB_WHOLE_ROWS,
  KNOB_COUNT
};

static const int across_sizes[] = {1, 4, 8, 16, 32, 64, 128, 256};
static const int thread_counts[] = {1, 64, 128, 256, 512};
static const int step_sizes[] = {1, 8, 16, 32};

// Finds the member that accumulates in registers, like `acc` in a matrix product with
// c(i, j) = acc(i, j). It is a reduction with staged operands and the same free axes and extents as
// the root. If the root uses the same register tile, each thread reads only the sums that it
// computed, so they need no shared memory. Null if there is no such member.
static const Loops *accumulator_stage(const Group *group) {
  const StageNode *root = group->root.body->stage;
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Loops *last = &m->loops[m->node->stages.count - 1];
    const StageNode *stage = last->body->stage;
    if (!group_has_staged_operands(group, stage) || (root->free & ~stage->free) ||
        box_volume(stage->box, stage->free & ~root->free) > 1 || stage->lane != root->lane)
      continue;
    bool lines_up = true;
    each_axis (a, root->free)
      lines_up &= stage_extent(stage, a) == stage_extent(root, a) ||
                  most(stage_extent(stage, a), stage_extent(root, a)) <= NARROW;
    if (lines_up) return last;
  }
  return NULL;
}

// A scatter revisits its bins at every step, so they are worth keeping in shared memory even if
// their size varies from call to call.
static bool is_scatter(const Node *node) {
  vec_each (stage, node->stages)
    if (stage->is_scan) return false;
  return node->impure;
}

// The axes along which the body reads a scatter's bins. Every tile computes all the bins, so tiling
// these axes would only repeat that work.
static Axes axes_along_bins(const Body *body) {
  const StageNode *stage = body->stage;
  Axes axes = 0;
  vec_each (footprint, body->footprints) {
    const Node *node = footprint->access.node;
    for (int d = 0; footprint->is_local && is_scatter(node) && d < node->dimensions; d++)
      if (node->impure >> d & 1 && !footprint->access.index[d].data_dependent)
        axes |= index_axes(&footprint->access.index[d]);
  }
  return stage->lane < 0 ? 0 : axes & stage->free & first_axes(MAX_DIMENSIONS) & ~AXIS(stage->lane);
}

static int row_axes(const Body *body, int *axes) {
  const StageNode *stage = body->stage;
  int count = 0;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS) & ~axes_along_bins(body))
    if ((int)a != stage->lane && stage_extent(stage, a) > 1) axes[count++] = (int)a;
  return count;
}

// Whether the members are the same all along a row, like the sum in a softmax. A block should then
// cover whole rows, as a second block in a row would compute the members again.
static bool may_cover_whole_rows(const Group *group) {
  const StageNode *stage = group->root.body->stage;
  int axes[MAX_DIMENSIONS];
  Axes moved = 0;
  vec_each (footprint, group->root.body->footprints)
    if (footprint->is_local) moved |= footprint->access.axes & stage->free;
  return moved && stage->lane >= 0 && !(moved & AXIS(stage->lane)) && !stage->ordered &&
         row_axes(group->root.body, axes);
}

static int knobs(const Model *model, const Group *group, int *settings, int *start) {
  (void)model;
  const StageNode *stage = group->root.body->stage;
  const Loops *accumulator = accumulator_stage(group);
  const Body *body = accumulator ? accumulator->body : group->root.body;
  int axes[MAX_DIMENSIONS], rows = row_axes(group->root.body, axes);
  bool has_steps = false;
  for (int i = 0; i < group->member_count; i++)
    has_steps |= group->members[i].node->place == PLACE_STEP;
  settings[KNOB_REGISTER_TILE] = body->reg_tiles.count;
  settings[KNOB_ACROSS] = COUNT_OF(across_sizes);
  settings[KNOB_THREADS] = rows ? COUNT_OF(thread_counts) : 1;
  settings[KNOB_ROW_AXIS] = rows ? rows : 1;
  settings[KNOB_STEP] = has_steps ? COUNT_OF(step_sizes) : 1;
  settings[KNOB_WHOLE_ROWS] = 1 + may_cover_whole_rows(group);
  start[KNOB_REGISTER_TILE] = start[KNOB_ROW_AXIS] = start[KNOB_WHOLE_ROWS] = 0;
  start[KNOB_ACROSS] = has_steps ? 3 : 4;
  start[KNOB_THREADS] = rows ? 3 : 0;
  start[KNOB_STEP] =
      has_steps && box_volume(body->stage->box, body->stage->ordered) > 4 * MAX_UNROLLED_STEPS;
  return stage->is_scheduled || !stage->free ? 0 : KNOB_COUNT;
}

// Threads for an axis: those asked for, or the least power of two that covers it.
static int threads_for_axis(int threads, const StageNode *stage, const RegisterTile *reg_tile,
                            int axis) {
  while (threads > 1 && threads * reg_tile->size[axis] >= 2 * stage_extent(stage, axis))
    threads /= 2;
  return threads > 1 ? threads : 1;
}

static double block_threads(const Group *group) {
  double threads = 1;
  for (int a = 0; a < MAX_DIMENSIONS; a++)
    if (!(group->untiled & AXIS(a)))
      threads *= (double)group->tile[a] / group->root.reg_tile.size[a];
  return threads / most(group->row_passes, 1);
}

static void set_shape(Group *group, const int *knobs) {
  const StageNode *stage = group->root.body->stage;
  const Loops *accumulator = accumulator_stage(group);
  RegisterTile *reg_tile = &group->root.reg_tile;
  *reg_tile = (accumulator ? accumulator->body : group->root.body)
                  ->reg_tiles.items[knobs[KNOB_REGISTER_TILE]];
  if (accumulator) {
    each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
      if (stage_extent(stage, a) <= NARROW && reg_tile->size[a] > 1)
        reg_tile->size[a] = (uint8_t)stage_extent(stage, a);
    estimate_cost(group->root.body, reg_tile);
  }
  for (int a = 0; a < MAX_DIMENSIONS; a++) group->tile[a] = reg_tile->size[a];
  group->untiled = axes_along_bins(group->root.body);
  each_axis (a, group->untiled)
    group->tile[a] = (int)least(ceil(stage_extent(stage, a)), INT32_MAX);
  int axes[MAX_DIMENSIONS], across = 1;
  group->step = step_sizes[knobs[KNOB_STEP]];
  group->row_axis = row_axes(group->root.body, axes) ? axes[knobs[KNOB_ROW_AXIS]] : -1;
  if (stage->lane >= 0)
    group->tile[stage->lane] *= across =
        threads_for_axis(across_sizes[knobs[KNOB_ACROSS]], stage, reg_tile, stage->lane);
  group->row_passes = 0;
  if (knobs[KNOB_WHOLE_ROWS]) {
    group->row_passes =
        (int)ceil(least(stage_extent(stage, stage->lane), 1e9) / group->tile[stage->lane]);
    group->tile[stage->lane] *= group->row_passes;
  }
  if (group->row_axis >= 0)
    group->tile[group->row_axis] *= threads_for_axis(thread_counts[knobs[KNOB_THREADS]] / across,
                                                     stage, reg_tile, group->row_axis);
}

static void pick_register_tile(Model *model, const Group *group, Loops *loops) {
  const Device *gpu = gpu_of(model);
  double threads = most(block_threads(group), gpu->subgroups.size), best = INFINITY;
  model->effort += loops->body->reg_tiles.count / 2;
  loops->reg_tile = loops->body->reg_tiles.items[0];
  vec_each (reg_tile, loops->body->reg_tiles) {
    double count = register_tiles_in(reg_tile, loops->body->stage, loops->box);
    // Idle warps cost no instructions, but the block waits for its last round.
    double warps = ceil(count / gpu->subgroups.size) +
                   0.5 * ceil(count / threads) * threads / gpu->subgroups.size;
    double cost = warps * point_cost(gpu, reg_tile) * reg_tile->points *
                  (1 + most(reg_tile->registers - 64, 0) / 400);
    if (cost < best) best = cost, loops->reg_tile = *reg_tile;
  }
}

// Picks a member's register tiles, and rounds its box up to them.
static void fit_member(Model *model, Group *group, Member *member) {
  const Loops *accumulator = accumulator_stage(group);
  int last = member->node->stages.count - 1;
  bool is_accumulator = accumulator == &member->loops[last];
  for (int k = last; k >= 0; k--) {
    Loops *loops = &member->loops[k];
    const StageNode *stage = loops->body->stage;
    loops->padded = 0;
    if (is_accumulator) {
      loops->reg_tile = single_point_tile();
      each_axis (a, stage->free & first_axes(member->node->dimensions)) {
        int size = group->root.reg_tile.size[a];
        loops->reg_tile.size[a] =
            (uint8_t)(stage_extent(stage, a) <= NARROW && size > 1 ? stage_extent(stage, a) : size);
      }
      estimate_cost(loops->body, &loops->reg_tile);
    } else {
      pick_register_tile(model, group, loops);
    }
    each_axis (a, stage->free & first_axes(member->node->dimensions)) {
      double size = loops->reg_tile.size[a];
      if (fmod(span_extent(loops->box[a]), size) > 0) loops->padded |= AXIS(a);
      loops->box[a].hi =
          loops->box[a].lo + ceil(span_extent(loops->box[a]) / size - 1e-6) * size - 1;
      member->box[a].hi = most(member->box[a].hi, loops->box[a].hi);
    }
  }
}

typedef struct Block {
  double threads, instructions, transactions, latency, registers;
} Block;

static void run_loops(Block *block, const Loops *loops, double times, bool in_registers,
                      bool is_hidden) {
  const Device *gpu = loops->body->device;
  const RegisterTile *reg_tile = &loops->reg_tile;
  double count = register_tiles_in(reg_tile, loops->body->stage, loops->box),
         warps = ceil(count / gpu->subgroups.size);
  const StageNode *stage = loops->body->stage;
  double rounds = ceil(count / block->threads),
         spills = in_registers ? 0 : 2 * loops->steps * reg_tile->points;
  // Sums in global memory are stored in every iteration, not just once for each staging step.
  if (stage->node->place == PLACE_ROOT && loops->steps > 0)
    spills = 2 * box_volume(stage->box, stage->ordered) * reg_tile->points;
  // A member's indices need divisions, its edges need guards, and its last round leaves warps
  // waiting.
  if (stage->node->place != PLACE_ROOT && !in_registers && !stage->node->copy_for)
    warps *= weights.member_overhead;
  block->instructions += times * warps * (reg_tile->cycles + spills + 4 * loops->steps);
  block->transactions += times * warps * (reg_tile->transactions + spills);
  double waits =
      is_hidden ? 0 : most(reg_tile->waits, spills > 0 ? loops->steps / 2 : 0) * sqrt(rounds);
  block->latency += times * (rounds * reg_tile->cycles * 1.5 + waits * gpu->rates.memory_latency +
                             gpu->rates.barrier_latency * (1 + loops->steps));
  block->registers = most(block->registers, reg_tile->registers);
}

static bool is_in_registers(const Group *group, const Member *member) {
  return accumulator_stage(group) == &member->loops[member->node->stages.count - 1];
}

// The most that is live at once. Sets `largest` to the most that one member takes.
static double shared_bytes(const Model *model, const Group *group, double *largest) {
  double peak = 0, bytes[MAX_MEMBERS];
  for (int i = 0; i < group->member_count; i++) {
    const Member *member = &group->members[i];
    bytes[i] = is_in_registers(group, member)
                   ? 0
                   : member_bytes(member) * (1 + member_is_prefetched(model->graph, member));
    *largest = most(*largest, bytes[i]);
  }
  for (int i = 0; i < group->member_count; i++) {
    double live = 0;
    for (int j = 0; j < group->member_count; j++) {
      const Member *other = &group->members[j];
      bool is_stepped = other->times > 1 || group->members[i].times > 1;
      if (is_stepped || (j >= i && other->last_reader >= group->members[i].node->order))
        live += bytes[j];
    }
    peak = most(peak, live);
  }
  return peak;
}

static double in_sectors(const Device *gpu, const Node *node, const Span *box, double points) {
  if (node->dense < 0) return gpu->sector;
  double row = span_extent(box[node->dense]);
  // Packed channels run on into the next pixel's.
  if (node->func->shape && node->dimensions > 1 && expected_stride(node->func, !node->dense) > 0 &&
      (double)expected_stride(node->func, !node->dense) <= row)
    row *= span_extent(box[!node->dense]);
  return points * (node->bytes + (gpu->sector - node->bytes) * 0.75 / row);
}

static double memory_time(const Device *gpu, const Group *group, double blocks) {
  const StageNode *stage = group->root.body->stage;
  // Blocks that differ along the slowest axes run too far apart to share what is in the cache.
  double passes = 1, cached = 0, far = 0, points = 1;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
    if ((int)a != stage->lane && (int)a != group->row_axis)
      passes *= ceil(stage_extent(stage, a) / group->tile[a]);
  vec_each (import, group->imports) {
    double size = node_points(import->node) * import->node->bytes;
    cached += blocks * in_sectors(gpu, import->node, import->box, import->fetched);
    far += least(blocks * import->points * import->node->bytes,
                 size > gpu->rates.l2 ? size * passes : size / 4);
  }
  Span written[MAX_DIMENSIONS];
  for (int d = 0; d < stage->node->dimensions; d++)
    points *= span_extent(written[d] = index_span(&stage->write.index[d], group->root.box));
  double size = node_points(stage->node) * stage->node->bytes,
         touches = stage->ir_stage && stage->ir_stage->index ? 2 : 1;
  cached += blocks * in_sectors(gpu, stage->node, written, points) * touches;
  far += least(size, blocks * points * stage->node->bytes) * touches *
         (size > gpu->rates.l2 ? 1 : 0.25);
  return most(cached / gpu->rates.l2_rate, far / gpu->rates.memory_rate) +
         0.1 * cached / gpu->rates.l2_rate;
}

// A stage with nothing to run in parallel may be better off on the host, though what it touches
// then crosses the bus and the call waits for the device.
static double time_on_host(const Group *group) {
  const double waits = 40e3, bus_rate = 8, instructions_a_nanosecond = 4;
  const Node *node = group->root.body->stage->node;
  double bytes = 2 * node_points(node) * node->bytes;
  vec_each (import, group->imports)
    if (import->node != node) bytes += node_points(import->node) * import->node->bytes;
  return waits + bytes / bus_rate + group->root.reg_tile.cycles / instructions_a_nanosecond;
}

static double group_time(Model *model, Group *group, const int *knobs) {
  const Device *gpu = gpu_of(model);
  const StageNode *stage = group->root.body->stage;
  set_shape(group, knobs);
  if (stage->is_scheduled)
    return fold_size_penalty(group->root.body) * group->root.reg_tile.cycles /
           gpu->rates.instructions * box_volume(stage->box, stage->free) / gpu->subgroups.size /
           gpu->rates.processors / gpu->rates.gigahertz;
  group_measure(model, group, group->tile, fit_member);
  Block block = {block_threads(group)};
  double blocks = 1, penalty = 1, largest = 0, shared = shared_bytes(model, group, &largest);
  each_axis (a, stage->free)
    blocks *= ceil(stage_extent(stage, a) / (a < MAX_DIMENSIONS ? group->tile[a] : 1));
  // If the root has less than a warp of threads, lowering sizes the block for the members instead.
  if (block.threads < gpu->subgroups.size && group->member_count)
    block.threads = 4 * gpu->subgroups.size;
  run_loops(&block, &group->root, 1, false, false);
  double kept = 0;
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    bool in_registers = is_in_registers(group, m);
    for (int k = 0; k < m->node->stages.count; k++)
      run_loops(&block, &m->loops[k], m->times, in_registers,
                member_is_prefetched(model->graph, m));
    if (in_registers) kept = member_bytes(m) / 4 / block.threads;
    // With no bound on its size that the host can find, it would be in global memory after all.
    if (m->dynamic & (DYNAMIC_OTHER | (is_scatter(m->node) ? 0 : DYNAMIC_CALL))) penalty *= 20;
  }
  block.registers = most(block.registers, kept + 48);
  double allowed = least(gpu->registers, gpu->processor_registers / block.threads);
  // Where the image is smaller than a tile, all blocks run the slow edge code, with its clamps.
  each_axis (a, group->untiled ? stage->free & first_axes(MAX_DIMENSIONS) : 0)
    if (group->tile[a] > ceil(stage_extent(stage, a))) penalty *= 1.3;
  if (block.registers > allowed) penalty *= 2 * block.registers / allowed;
  if (largest > shared_limit(gpu)) penalty *= 20 * largest / shared_limit(gpu);
  if (shared > 1.3 * shared_limit(gpu)) penalty *= 10 * shared / shared_limit(gpu);
  double threads = ceil(block.threads / gpu->subgroups.size) * gpu->subgroups.size;
  double resident = least(least(gpu->processor_blocks, gpu->processor_threads / threads),
                          least(gpu->processor_registers / threads / block.registers,
                                weights.shared_margin * gpu->shared.processor_bytes /
                                    (shared + gpu->shared.reserved_bytes)));
  double blocks_per_processor = blocks < 8 * gpu->rates.processors
                                    ? ceil(blocks / gpu->rates.processors)
                                    : blocks / gpu->rates.processors + 0.5;
  double issue = blocks_per_processor * (block.instructions + 20 * threads / gpu->subgroups.size) /
                 gpu->rates.instructions,
         moving = blocks_per_processor * block.transactions;
  double waiting = most(blocks_per_processor / most(floor(resident), 1), 1) * (block.latency + 200);
  double memory = memory_time(gpu, group, blocks) * gpu->rates.gigahertz;
  double starting = blocks * weights.block_start;
  double cycles = sqrt(issue * issue + moving * moving + waiting * waiting + memory * memory +
                       starting * starting);
  // While a block waits at a barrier, only others can keep the processor busy.
  if (group->member_count)
    cycles *= 1 + 0.3 / most(least(floor(resident), blocks_per_processor), 1);
  // More registers mean fewer resident warps, which hide short pipeline stalls less well.
  cycles *= 1 + 0.1 * log2(most(block.registers / 32, 1));
  double time = (gpu->rates.launch_nanoseconds + cycles / gpu->rates.gigahertz) * penalty *
                box_volume(stage->box, stage->planes);
  // The steps of a `repeat` must not wait.
  bool is_in_step = stage->node->func->written_in || stage->node->func->repeat;
  group->is_on_host = !stage->free && !is_in_step && time_on_host(group) < time;
  return group->is_on_host ? time_on_host(group) : time;
}

const Machine *gpu_machine(void) {
  static const Machine machine = {.list_register_tiles = list_register_tiles,
                                  .knobs = knobs,
                                  .time = group_time,
                                  .write_group = write_gpu_group,
                                  .has_local_minima = true};
  return &machine;
}
