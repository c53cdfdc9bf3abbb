// Time on a GPU. A group is a kernel and its tiles are blocks. Each thread computes a bundle of the
// root's points; members go to shared memory, in as many rounds of the block's threads as it takes.
#include "compiler/autoschedule/model.h"

#include <math.h>

// The model's own weights. The device's figures are in ir/target/device.c.
static const struct {
  double member_overhead; // How much more a member costs than its instructions say.
  double block_start;     // Cycles between one block's start and the next one's.
  double longest;         // Instructions that one bundle may be.
  double shared_margin;   // The share of a shared-memory budget that estimates may fill.
} weights = {.member_overhead = 1.5, .block_start = 1.3, .longest = 2500, .shared_margin = 0.935};

enum { MOST_REGISTERS = 200, MOST_POINTS = 96, LOADS_IN_FLIGHT = 48 };

static const Device *gpu_of(const Model *model) { return &model->graph->target->gpu; }

static double shared_limit(const Device *gpu) {
  return weights.shared_margin * least(gpu->shared.portable, gpu->shared.per_buffer);
}

typedef struct Tally {
  const Body *body;
  Bundle *bundle;
  double size, loaded, accumulators;
} Tally;

// How many elements in a row of memory one thread takes of an access, and how many of those are
// beyond its own aligned stretch.
static double run_length(const Tally *t, const Access *access, double *halo) {
  *halo = 0;
  if (access->node->dense < 0) return 1;
  const Index *index = &access->index[access->node->dense];
  double run = 1;
  if (index->scrambled) return 1;
  for (int i = 0; i < index->count; i++) {
    int axis = index->terms[i].axis;
    if (axis < t->body->part->axes && axis < MAX_DIMENSIONS && t->bundle->size[axis] > 1)
      run = most(run, fabsf(index->terms[i].factor) * t->bundle->size[axis]);
  }
  *halo = most(span_extent(index->offsets) - 1, 0);
  return run;
}

// Whether each thread goes to bins of its own, which lie side by side with its neighbours'.
static bool is_own_bin(const Part *part, const Access *access) {
  const Node *node = access->node;
  return node == part->node && part->ordered && !part->sweeps && part->lane >= 0 &&
         node->dense >= 0 && access_is_scrambled(access) &&
         index_factor(&access->index[node->dense], part->lane) == 1;
}

// Whether a loop moves it along memory, so that a thread's stretch is aligned in few turns.
static bool creeps(const Access *access, Axes loops) {
  return access->node->dense >= 0 && index_axes(&access->index[access->node->dense]) & loops &&
         index_axes(&access->index[access->node->dense]) & ~loops;
}

// How many distinct points a bundle needs in one turn. Turns are taken several at a time.
static double points_a_turn(const Body *body, const Patch *patch, const Bundle *bundle) {
  int axis = __builtin_ctz(patch->loops | AXIS(MAX_DIMENSIONS));
  if (axis == MAX_DIMENSIONS || !patch->is_load || !(patch->access.axes & AXIS(axis)) ||
      (axis < body->part->axes && body->has_guests))
    return patch_points(patch, bundle->size, body->part->axes);
  Bundle turns = *bundle;
  turns.size[axis] = (uint8_t)least(span_extent(body->box[axis]),
                                    axis < body->part->axes ? SUM_UNROLL : STEPS_A_TURN);
  return patch_points(patch, turns.size, (int)most(axis + 1, body->part->axes)) / turns.size[axis];
}

static void tally_access(Tally *t, const Access *access, Axes loops, double points, double turns,
                         bool is_local) {
  const Device *gpu = t->body->device;
  const Part *part = t->body->part;
  bool is_bin = is_own_bin(part, access);
  double halo = 0, run = is_bin ? 1 : run_length(t, access, &halo), bytes = access->node->bytes;
  double wide = creeps(access, loops) ? 1 : least(run, most(gpu->narrow_vector_bytes / bytes, 1));
  double rows = points / (run + halo);
  double count = least(rows * (is_local ? ceil((run + halo) / wide) : run / wide + halo), points);
  double lanes = part->lane < 0 ? 1 : t->bundle->size[part->lane];
  // A thread's longer stretches are dealt out in pieces.
  if (lanes * t->body->narrowest > gpu->narrow_vector_bytes) lanes /= 2;
  double stride = access_stride(access, part->lane),
         each = least(most(stride * lanes * bytes * gpu->subgroups.size / gpu->cache_line, 1),
                      gpu->subgroups.size);
  // Such bins have a bank each in shared memory, but elsewhere every store goes to the second
  // cache.
  if (is_bin) each = is_local ? lanes : 10;
  // Data tends to pick neighbours, and a tile's rows are short. Otherwise each thread has a line of
  // its own, most of which is wasted.
  if (isinf(stride) && !is_bin)
    each = access_is_scrambled(access) ? (node_points(access->node) * bytes < 4096 ? 2 : 3 + lanes)
           : is_local                  ? (access->node->is_turned ? 2 * lanes : 8)
                                       : 2 * gpu->subgroups.size;
  // What a long loop reads from global memory often misses the first cache.
  if (!is_local && turns > MAX_SPELLED_STEPS && !part->sweeps) each *= 2.5;
  t->bundle->transactions += turns * count * each;
  t->bundle->cycles +=
      turns * (count * (is_local ? 1 : 1.3) + (access_is_scrambled(access) ? 2 * count : 0) +
               (bytes < 4 && wide > 1 ? points : 0));
  if (!is_local) t->bundle->cycles += rows * 2;
  t->size += count;
}

static bool price(const Body *body, Bundle *bundle) {
  const Part *part = body->part;
  Tally t = {body, bundle};
  bundle->points = 1;
  for (int a = 0; a < MAX_DIMENSIONS; a++) bundle->points *= bundle->size[a];
  double steps = box_volume(part->box, part->ordered), far = 0;
  bundle->cycles = (bundle->points * part->operations.count + (part->ordered ? 2 : 0)) * steps + 12;
  bundle->transactions = bundle->waits = 0;
  t.size = bundle->points * part->operations.count;
  vec_each (patch, body->patches) {
    double points = points_a_turn(body, patch, bundle), turns = box_volume(body->box, patch->loops);
    if (patch->is_load) {
      // What is the same in every turn is loaded before the first.
      if (!(patch->access.axes & patch->loops) && !body->has_guests) turns = 1;
      tally_access(&t, &patch->access, patch->loops, points, turns, patch->is_local);
      t.loaded += points * (patch->loops ? 2 : 1);
      if (!patch->is_local)
        far += points * most(patch->access.node->bytes / 4.0, 0.5) *
               (turns > 1 && !part->sweeps ? 2 * turns : 1);
      // Some turns of a loop have their loads in flight together.
      double waits = most(turns / (part->sweeps ? 32 : 4), 1);
      bundle->waits = most(bundle->waits, patch->is_local ? waits / 32 : waits);
      continue;
    }
    bundle->cycles += points * turns * patch->operations.count;
    t.size += points * patch->size;
    if (!patch->own_loops) continue;
    bundle->cycles += turns * (2 * box_volume(body->box, patch->own_loops) + 2);
    t.accumulators += points * most(patch->access.node->bytes / 4.0, 1);
  }
  bool accumulates = part->ordered && !(part->write.axes & part->ordered);
  tally_access(&t, &part->write, 0, bundle->points, accumulates ? 2 : steps,
               part->node->place != PLACE_ROOT);
  if (accumulates) t.accumulators += bundle->points * most(part->node->bytes / 4.0, 1);
  // A scatter reads what it has just written, one step after another.
  if (part->ordered && !accumulates && !part->sweeps)
    bundle->waits += steps * (part->lane < 0 ? 1 : bundle->size[part->lane]) *
                     (part->node->place == PLACE_ROOT ? 0.7 : 0.06);
  // There are registers for only so many loads to be in flight.
  bundle->waits = most(bundle->waits, far / LOADS_IN_FLIGHT);
  bundle->registers = 24 + t.accumulators + least(t.loaded * 0.55, 100);
  bundle->length = t.size;
  if (body->is_too_large) bundle->cycles *= 1e6;
  return bundle->points == 1 || (t.size <= weights.longest && bundle->points <= MOST_POINTS &&
                                 bundle->registers <= MOST_REGISTERS && t.loaded < 300);
}

static double point_cost(const Device *gpu, const Bundle *bundle) {
  return (bundle->cycles / gpu->rates.instructions + bundle->transactions + 10 * bundle->waits) /
         bundle->points;
}

static void try_bundle(Model *model, Body *body, Bundle bundle) {
  // A few rows that save little still make for taller tiles, with less halo.
  const double worth_it =
      bundle.size[body->part->lane < 0 ? 0 : body->part->lane] == 1 ? 0.998 : 0.95;
  if (price(body, &bundle)) offer_bundle(model, body, bundle, point_cost, worth_it);
}

static void try_unrolling(Model *model, Body *body, Bundle bundle) {
  const Part *part = body->part;
  try_bundle(model, body, bundle);
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS) & ~AXIS(part->lane)) {
    for (int factor = 2; factor <= (bundle.size[part->lane] <= 2 ? 16 : 8) &&
                         part_extent(part, a) > NARROW && factor <= part_extent(part, a);
         factor *= 2) {
      Bundle unrolled = bundle;
      unrolled.size[a] = (uint8_t)factor;
      try_bundle(model, body, unrolled);
    }
  }
}

static void list_bundles(Model *model, Body *body) {
  const Part *part = body->part;
  try_bundle(model, body, bundle_of_one());
  if (part->lane < 0 || part->is_shaped) return;
  Bundle plain = bundle_of_one(), whole = plain;
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS) & ~AXIS(part->lane))
    if (part_extent(part, a) <= NARROW && whole.points <= NARROW)
      whole.points *= whole.size[a] = (uint8_t)part_extent(part, a);
  // A contraction gains from two accesses' worth, unless its neighbours share what they read.
  bool takes_two = body->has_loops && body->narrowest == 4;
  vec_each (patch, body->patches) takes_two &= !creeps(&patch->access, patch->loops);
  int widest = body->device->narrow_vector_bytes / body->narrowest * (1 + takes_two);
  for (int lanes = 1; lanes <= widest && lanes <= part_extent(part, part->lane); lanes *= 2) {
    plain.size[part->lane] = whole.size[part->lane] = (uint8_t)lanes;
    try_unrolling(model, body, plain);
    if (whole.points > 1) try_unrolling(model, body, whole);
  }
}

enum { KNOB_BUNDLE, KNOB_ACROSS, KNOB_THREADS, KNOB_ROW_AXIS, KNOB_STEP, KNOB_SWEEP, KNOB_COUNT };

static const int across_sizes[] = {1, 4, 8, 16, 32, 64, 128, 256};
static const int thread_counts[] = {1, 64, 128, 256, 512};
static const int step_sizes[] = {1, 8, 16, 32};

// A reduction with guests keeps its sums in registers if each thread of the root reads its own. The
// root then takes its bundle from that. Null if there is none that lines up.
static const Loops *pacemaker(const Group *group) {
  const Part *root = group->root.body->part;
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Loops *last = &m->loops[m->node->parts.count - 1];
    const Part *part = last->body->part;
    if (!group_has_guests(group, part) || (root->free & ~part->free) ||
        box_volume(part->box, part->free & ~root->free) > 1 || part->lane != root->lane)
      continue;
    bool lines_up = true;
    each_axis (a, root->free)
      lines_up &= part_extent(part, a) == part_extent(root, a) ||
                  most(part_extent(part, a), part_extent(root, a)) <= NARROW;
    if (lines_up) return last;
  }
  return NULL;
}

// Shared memory is worth sizing at each call for bins, which a thread goes back to at every step.
static bool is_scatter(const Node *node) {
  vec_each (part, node->parts)
    if (part->sweeps) return false;
  return node->impure;
}

// A tile has all of a scatter's bins, so a second tile along them would only fill them again.
static Axes axes_along_bins(const Body *body) {
  const Part *part = body->part;
  Axes axes = 0;
  vec_each (patch, body->patches) {
    const Node *node = patch->access.node;
    for (int d = 0; patch->is_local && is_scatter(node) && d < node->dimensions; d++)
      if (node->impure >> d & 1 && !patch->access.index[d].scrambled)
        axes |= index_axes(&patch->access.index[d]);
  }
  return part->lane < 0 ? 0 : axes & part->free & first_axes(MAX_DIMENSIONS) & ~AXIS(part->lane);
}

static int row_axes(const Body *body, int *axes) {
  const Part *part = body->part;
  int count = 0;
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS) & ~axes_along_bins(body))
    if ((int)a != part->lane && part_extent(part, a) > 1) axes[count++] = (int)a;
  return count;
}

// Whether its members belong to a row as a whole, as its sum does. A second block along the row
// would compute them again.
static bool may_sweep(const Group *group) {
  const Part *part = group->root.body->part;
  int axes[MAX_DIMENSIONS];
  Axes moved = 0;
  vec_each (patch, group->root.body->patches)
    if (patch->is_local) moved |= patch->access.axes & part->free;
  return moved && part->lane >= 0 && !(moved & AXIS(part->lane)) && !part->ordered &&
         row_axes(group->root.body, axes);
}

static int knobs(const Model *model, const Group *group, int *settings, int *start) {
  (void)model;
  const Part *part = group->root.body->part;
  const Loops *lead = pacemaker(group);
  const Body *body = lead ? lead->body : group->root.body;
  int axes[MAX_DIMENSIONS], rows = row_axes(group->root.body, axes);
  bool has_steps = false;
  for (int i = 0; i < group->member_count; i++)
    has_steps |= group->members[i].node->place == PLACE_STEP;
  settings[KNOB_BUNDLE] = body->bundles.count;
  settings[KNOB_ACROSS] = COUNT_OF(across_sizes);
  settings[KNOB_THREADS] = rows ? COUNT_OF(thread_counts) : 1;
  settings[KNOB_ROW_AXIS] = rows ? rows : 1;
  settings[KNOB_STEP] = has_steps ? COUNT_OF(step_sizes) : 1;
  settings[KNOB_SWEEP] = 1 + may_sweep(group);
  start[KNOB_BUNDLE] = start[KNOB_ROW_AXIS] = start[KNOB_SWEEP] = 0;
  start[KNOB_ACROSS] = has_steps ? 3 : 4;
  start[KNOB_THREADS] = rows ? 3 : 0;
  start[KNOB_STEP] =
      has_steps && box_volume(body->part->box, body->part->ordered) > 4 * MAX_SPELLED_STEPS;
  return part->is_shaped || !part->free ? 0 : KNOB_COUNT;
}

// Threads for an axis: those asked for, or the least power of two that covers it.
static int fitting(int threads, const Part *part, const Bundle *bundle, int axis) {
  while (threads > 1 && threads * bundle->size[axis] >= 2 * part_extent(part, axis)) threads /= 2;
  return threads > 1 ? threads : 1;
}

static double block_threads(const Group *group) {
  double threads = 1;
  for (int a = 0; a < MAX_DIMENSIONS; a++)
    if (!(group->uncut & AXIS(a))) threads *= (double)group->tile[a] / group->root.bundle.size[a];
  return threads / most(group->sweeps, 1);
}

static void set_shape(Group *group, const int *knobs) {
  const Part *part = group->root.body->part;
  const Loops *lead = pacemaker(group);
  Bundle *bundle = &group->root.bundle;
  *bundle = (lead ? lead->body : group->root.body)->bundles.items[knobs[KNOB_BUNDLE]];
  if (lead) {
    each_axis (a, part->free & first_axes(MAX_DIMENSIONS))
      if (part_extent(part, a) <= NARROW && bundle->size[a] > 1)
        bundle->size[a] = (uint8_t)part_extent(part, a);
    price(group->root.body, bundle);
  }
  for (int a = 0; a < MAX_DIMENSIONS; a++) group->tile[a] = bundle->size[a];
  group->uncut = axes_along_bins(group->root.body);
  each_axis (a, group->uncut) group->tile[a] = (int)least(ceil(part_extent(part, a)), INT32_MAX);
  int axes[MAX_DIMENSIONS], across = 1;
  group->step = step_sizes[knobs[KNOB_STEP]];
  group->row_axis = row_axes(group->root.body, axes) ? axes[knobs[KNOB_ROW_AXIS]] : -1;
  if (part->lane >= 0)
    group->tile[part->lane] *= across =
        fitting(across_sizes[knobs[KNOB_ACROSS]], part, bundle, part->lane);
  group->sweeps = 0;
  if (knobs[KNOB_SWEEP]) {
    group->sweeps = (int)ceil(least(part_extent(part, part->lane), 1e9) / group->tile[part->lane]);
    group->tile[part->lane] *= group->sweeps;
  }
  if (group->row_axis >= 0)
    group->tile[group->row_axis] *=
        fitting(thread_counts[knobs[KNOB_THREADS]] / across, part, bundle, group->row_axis);
}

static void pick_bundle(Model *model, const Group *group, Loops *loops) {
  const Device *gpu = gpu_of(model);
  double threads = most(block_threads(group), gpu->subgroups.size), best = INFINITY;
  model->effort += loops->body->bundles.count / 2;
  loops->bundle = loops->body->bundles.items[0];
  vec_each (bundle, loops->body->bundles) {
    double count = bundles_in(bundle, loops->body->part, loops->box);
    // Idle warps cost no instructions, but the block waits for its last round.
    double warps = ceil(count / gpu->subgroups.size) +
                   0.5 * ceil(count / threads) * threads / gpu->subgroups.size;
    double cost = warps * point_cost(gpu, bundle) * bundle->points *
                  (1 + most(bundle->registers - 64, 0) / 400);
    if (cost < best) best = cost, loops->bundle = *bundle;
  }
}

// Picks a member's bundles, and rounds its box up to them.
static void settle(Model *model, Group *group, Member *member) {
  const Loops *lead = pacemaker(group);
  int last = member->node->parts.count - 1;
  bool is_lead = lead == &member->loops[last];
  for (int k = last; k >= 0; k--) {
    Loops *loops = &member->loops[k];
    const Part *part = loops->body->part;
    loops->padded = 0;
    if (is_lead) {
      loops->bundle = bundle_of_one();
      each_axis (a, part->free & first_axes(member->node->dimensions)) {
        int size = group->root.bundle.size[a];
        loops->bundle.size[a] =
            (uint8_t)(part_extent(part, a) <= NARROW && size > 1 ? part_extent(part, a) : size);
      }
      price(loops->body, &loops->bundle);
    } else {
      pick_bundle(model, group, loops);
    }
    each_axis (a, part->free & first_axes(member->node->dimensions)) {
      double size = loops->bundle.size[a];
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
  const Bundle *bundle = &loops->bundle;
  double count = bundles_in(bundle, loops->body->part, loops->box),
         warps = ceil(count / gpu->subgroups.size);
  const Part *part = loops->body->part;
  double rounds = ceil(count / block->threads),
         spills = in_registers ? 0 : 2 * loops->steps * bundle->points;
  // Sums in global memory are stored at every turn, and not just at every step.
  if (part->node->place == PLACE_ROOT && loops->steps > 0)
    spills = 2 * box_volume(part->box, part->ordered) * bundle->points;
  // Its index takes divisions, its edges guards, and its last round leaves warps waiting.
  if (part->node->place != PLACE_ROOT && !in_registers && !part->node->copy_for)
    warps *= weights.member_overhead;
  block->instructions += times * warps * (bundle->cycles + spills + 4 * loops->steps);
  block->transactions += times * warps * (bundle->transactions + spills);
  double waits =
      is_hidden ? 0 : most(bundle->waits, spills > 0 ? loops->steps / 2 : 0) * sqrt(rounds);
  block->latency += times * (rounds * bundle->cycles * 1.5 + waits * gpu->rates.memory_latency +
                             gpu->rates.barrier_latency * (1 + loops->steps));
  block->registers = most(block->registers, bundle->registers);
}

static bool is_in_registers(const Group *group, const Member *member) {
  return pacemaker(group) == &member->loops[member->node->parts.count - 1];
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
  const Part *part = group->root.body->part;
  // Blocks that differ along the slowest axes run too far apart to share what is in the cache.
  double passes = 1, cached = 0, far = 0, points = 1;
  each_axis (a, part->free & first_axes(MAX_DIMENSIONS))
    if ((int)a != part->lane && (int)a != group->row_axis)
      passes *= ceil(part_extent(part, a) / group->tile[a]);
  vec_each (import, group->imports) {
    double size = node_points(import->node) * import->node->bytes;
    cached += blocks * in_sectors(gpu, import->node, import->box, import->fetched);
    far += least(blocks * import->points * import->node->bytes,
                 size > gpu->rates.l2 ? size * passes : size / 4);
  }
  Span written[MAX_DIMENSIONS];
  for (int d = 0; d < part->node->dimensions; d++)
    points *= span_extent(written[d] = index_span(&part->write.index[d], group->root.box));
  double size = node_points(part->node) * part->node->bytes,
         touches = part->stage && part->stage->index ? 2 : 1;
  cached += blocks * in_sectors(gpu, part->node, written, points) * touches;
  far += least(size, blocks * points * part->node->bytes) * touches *
         (size > gpu->rates.l2 ? 1 : 0.25);
  return most(cached / gpu->rates.l2_rate, far / gpu->rates.memory_rate) +
         0.1 * cached / gpu->rates.l2_rate;
}

// A stage with nothing to run in parallel may be better off on the host, though what it touches
// then crosses the bus and the call waits for the device.
static double time_on_host(const Group *group) {
  const double waits = 40e3, bus_rate = 8, instructions_a_nanosecond = 4;
  const Node *node = group->root.body->part->node;
  double bytes = 2 * node_points(node) * node->bytes;
  vec_each (import, group->imports)
    if (import->node != node) bytes += node_points(import->node) * import->node->bytes;
  return waits + bytes / bus_rate + group->root.bundle.cycles / instructions_a_nanosecond;
}

static double group_time(Model *model, Group *group, const int *knobs) {
  const Device *gpu = gpu_of(model);
  const Part *part = group->root.body->part;
  set_shape(group, knobs);
  if (part->is_shaped)
    return group->root.bundle.cycles / gpu->rates.instructions * box_volume(part->box, part->free) /
           gpu->subgroups.size / gpu->rates.processors / gpu->rates.gigahertz;
  group_measure(model, group, group->tile, settle);
  Block block = {block_threads(group)};
  double blocks = 1, penalty = 1, largest = 0, shared = shared_bytes(model, group, &largest);
  each_axis (a, part->free)
    blocks *= ceil(part_extent(part, a) / (a < MAX_DIMENSIONS ? group->tile[a] : 1));
  // Lowering gives a block with less than a warp of its own the threads that its members want.
  if (block.threads < gpu->subgroups.size && group->member_count)
    block.threads = 4 * gpu->subgroups.size;
  run_loops(&block, &group->root, 1, false, false);
  double kept = 0;
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    bool in_registers = is_in_registers(group, m);
    for (int k = 0; k < m->node->parts.count; k++)
      run_loops(&block, &m->loops[k], m->times, in_registers,
                member_is_prefetched(model->graph, m));
    if (in_registers) kept = member_bytes(m) / 4 / block.threads;
    // With no bound on its size that the host can find, it would be in global memory after all.
    if (m->loose & (LOOSE_OTHER | (is_scatter(m->node) ? 0 : LOOSE_CALL))) penalty *= 20;
  }
  block.registers = most(block.registers, kept + 48);
  double allowed = least(gpu->registers, gpu->processor_registers / block.threads);
  // Where the image is smaller than a tile, all blocks take the general body, with its clamps.
  each_axis (a, group->uncut ? part->free & first_axes(MAX_DIMENSIONS) : 0)
    if (group->tile[a] > ceil(part_extent(part, a))) penalty *= 1.3;
  if (block.registers > allowed) penalty *= 2 * block.registers / allowed;
  if (largest > shared_limit(gpu)) penalty *= 20 * largest / shared_limit(gpu);
  if (shared > 1.3 * shared_limit(gpu)) penalty *= 10 * shared / shared_limit(gpu);
  double threads = ceil(block.threads / gpu->subgroups.size) * gpu->subgroups.size;
  double resident = least(least(gpu->processor_blocks, gpu->processor_threads / threads),
                          least(gpu->processor_registers / threads / block.registers,
                                gpu->shared.per_processor / (shared + gpu->shared.reserved)));
  double turns = blocks < 8 * gpu->rates.processors ? ceil(blocks / gpu->rates.processors)
                                                    : blocks / gpu->rates.processors + 0.5;
  double issue = turns * (block.instructions + 20 * threads / gpu->subgroups.size) /
                 gpu->rates.instructions,
         moving = turns * block.transactions;
  double waiting = most(turns / most(floor(resident), 1), 1) * (block.latency + 200);
  double memory = memory_time(gpu, group, blocks) * gpu->rates.gigahertz;
  double starting = blocks * weights.block_start;
  double cycles = sqrt(issue * issue + moving * moving + waiting * waiting + memory * memory +
                       starting * starting);
  // While a block waits at a barrier, only others can keep the processor busy.
  if (group->member_count) cycles *= 1 + 0.3 / most(least(floor(resident), turns), 1);
  // Few warps, as many registers leave, hide the assembler's short stalls less well.
  cycles *= 1 + 0.1 * log2(most(block.registers / 32, 1));
  double time = (gpu->rates.launch_nanoseconds + cycles / gpu->rates.gigahertz) * penalty *
                box_volume(part->box, part->planes);
  group->is_on_host = !part->free && time_on_host(group) < time;
  return group->is_on_host ? time_on_host(group) : time;
}

const Machine *gpu_machine(void) {
  static const Machine machine = {list_bundles, knobs, group_time, write_gpu_group, true};
  return &machine;
}
