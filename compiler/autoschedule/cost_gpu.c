// A group's work on a GPU. It is a kernel, and its tiles are blocks. Each thread computes a
// register tile of the root's points; members go to shared memory, in as many rounds of the block's
// threads as it takes.
#include "compiler/autoschedule/features.h"

#include <math.h>

enum {
  BUSY_WARPS = 16,  // On one processor, these keep it issuing.
  SIZE_DIGITS = 33, // A knob's value holds a register tile's sizes as digits.
  EDGE_LOAD_LENGTH = 4,
  SPARE_REGISTERS = 48, // Beside a member that is kept in registers.
};

// The share of a limit on shared memory that estimates may fill, as lowering pads buffers.
static const double SHARED_MARGIN = 0.935;

static const Device *gpu_of(const Model *model) { return &model->graph->target->gpu; }

// ---- Knobs

enum {
  KNOB_REGISTER_TILE,
  KNOB_ACROSS,
  KNOB_THREADS,
  KNOB_ROW_AXIS,
  KNOB_STEP,
  KNOB_WHOLE_AXIS,
  KNOB_FIT,
  KNOB_COUNT
};

// How a block's sides differ from powers of two.
enum {
  FIT_NOTHING,
  FIT_HALO, // The root is narrower, so that its widest member has the threads across.
  FIT_IMAGE // The blocks along a short axis share it evenly.
};

// Lowering keeps a member in registers if each thread reads only the points that it computed. That
// holds if it has the root's axes, extents and register tile, and is of use if it has staged
// operands, as it could otherwise be inlined. Returns the last stage of such a member, or null.
static const Loops *accumulator_stage(const Group *group) {
  const StageNode *root = group->root.body->stage;
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Loops *last = &m->loops[m->node->stages.count - 1];
    const StageNode *stage = last->body->stage;
    if (!group_has_staged_operands(group, stage) || (root->free & ~stage->free) ||
        box_volume(stage->box, stage->free & ~root->free) > 1 || stage->lane != root->lane)
      continue;
    bool lines_up = true;
    vec_each (own, m->node->stages)
      lines_up &= own->lane == root->lane || m->node->func->kind == FUNC_REDUCTION;
    each_axis (a, root->free)
      lines_up &= stage_extent(stage, a) == stage_extent(root, a) ||
                  most(stage_extent(stage, a), stage_extent(root, a)) <= NARROW;
    if (lines_up) return last;
  }
  return NULL;
}

// The axes along which neighbouring blocks would compute the same points of some member.
static Axes repeating_axes(const Group *group) {
  const StageNode *stage = group->root.body->stage;
  Axes axes = 0;
  vec_each (footprint, group->root.body->footprints) {
    const Node *node = footprint->access.node;
    Axes moving = 0;
    for (int d = 0; d < node->dimensions; d++)
      if (!(node->impure >> d & 1)) moving |= index_axes(&footprint->access.index[d]);
    if (footprint->is_local && node->place == PLACE_TILE && !node->is_formula) axes |= ~moving;
  }
  // Some axis must be left for the blocks.
  return __builtin_popcount(stage->free) > 1 && !stage->ordered ? axes & stage->free : 0;
}

static int size_code(const StageNode *stage, const RegisterTile *reg_tile) {
  int64_t code = 0, place = 1;
  each_axis (a, stage->free) {
    code += (reg_tile->size[a] - 1) * place;
    place = (int64_t)least((double)place * SIZE_DIGITS, INT32_MAX);
  }
  return code < INT32_MAX ? (int)code : 0;
}

static TileSize size_from_code(const StageNode *stage, int code) {
  TileSize size = single_point();
  each_axis (a, stage->free) {
    size.along[a] = (uint8_t)(code % SIZE_DIGITS + 1);
    code /= SIZE_DIGITS;
  }
  return size;
}

static const RegisterTile *cheapest_tile(const Body *body) {
  const RegisterTile *best = body->reg_tiles.items[0];
  vec_each (entry, body->reg_tiles)
    if ((*entry)->points <= body->device->subgroups.size &&
        (*entry)->cycles / (*entry)->points < best->cycles / best->points)
      best = *entry;
  return best;
}

static int list_knobs(const Model *model, const Group *group, Knob *knobs) {
  const StageNode *stage = group->root.body->stage;
  if (stage->is_scheduled) return 0;
  // Its one knob puts it on the host. The steps of a `repeat` must not wait.
  if (!stage->free) {
    *knobs = (Knob){
        stage->node->runs > 1 || stage->node->func->written_in || stage->node->func->repeat ? 1 : 2,
        {false, true}};
    return 1;
  }
  const Loops *accumulator = accumulator_stage(group);
  const Body *body = accumulator ? accumulator->body : group->root.body;
  vec_each (reg_tile, body->reg_tiles)
    knob_add(&knobs[KNOB_REGISTER_TILE], size_code(stage, *reg_tile));
  knobs[KNOB_REGISTER_TILE].start = knobs[KNOB_REGISTER_TILE].values[0];
  bool has_steps = group_has_steps(group);
  knobs[KNOB_ACROSS] =
      (Knob){8, {1, 4, 8, 16, 32, 64, 128, 256}, has_steps ? 16 : 32, .is_ordered = true};
  each_axis (a, stage->free)
    if ((int)a != stage->lane && stage_extent(stage, a) > 1)
      knob_add(&knobs[KNOB_ROW_AXIS], (int)a);
  bool has_rows = knobs[KNOB_ROW_AXIS].count;
  if (!has_rows) knob_add(&knobs[KNOB_ROW_AXIS], -1);
  knobs[KNOB_ROW_AXIS].start = knobs[KNOB_ROW_AXIS].values[0];
  knobs[KNOB_THREADS] =
      (Knob){has_rows ? 5 : 1, {1, 64, 128, 256, 512}, has_rows ? 256 : 1, .is_ordered = true};
  knobs[KNOB_STEP] = (Knob){has_steps ? 4 : 1, {1, 8, 16, 32}, has_steps ? 8 : 1};
  knobs[KNOB_WHOLE_AXIS] = (Knob){1, {-1}, -1};
  each_axis (a, repeating_axes(group)) knob_add(&knobs[KNOB_WHOLE_AXIS], (int)a);
  knobs[KNOB_FIT] =
      (Knob){group->member_count && stage->lane >= 0 ? 3 : 2, {FIT_NOTHING, FIT_IMAGE, FIT_HALO}};
  if (knobs[KNOB_FIT].count > 2 && has_rows) {
    // Large register tiles with a warp across the widest member. No one knob leads there.
    knobs[KNOB_REGISTER_TILE].other_start = size_code(stage, cheapest_tile(body));
    knobs[KNOB_ACROSS].other_start = gpu_of(model)->subgroups.size;
    knobs[KNOB_THREADS].other_start = NARROW * gpu_of(model)->subgroups.size;
    knobs[KNOB_FIT].other_start = FIT_HALO;
  }
  return KNOB_COUNT;
}

// Threads for an axis: those asked for, or the least power of two that covers it.
static int threads_for_axis(int threads, const Loops *root, int axis) {
  while (threads > 1 &&
         threads * root->reg_tile->size[axis] >= 2 * sure_extent(root->body->stage, axis))
    threads /= 2;
  return threads > 1 ? threads : 1;
}

static double block_threads(const Group *group) {
  double threads = 1;
  for (int a = 0; a < MAX_DIMENSIONS; a++)
    if (!(group->untiled & AXIS(a)))
      threads *= (double)group->tile[a] / group->root.reg_tile->size[a];
  return threads / most(group->row_passes, 1);
}

// The same size for a stage whose narrow axes may have other extents.
static TileSize size_like(const StageNode *stage, const uint8_t *sizes, Axes axes) {
  TileSize size = single_point();
  each_axis (a, stage->free & axes)
    size.along[a] =
        (uint8_t)(stage_extent(stage, a) <= NARROW && sizes[a] > 1 && (int)a != stage->lane
                      ? stage_extent(stage, a)
                      : sizes[a]);
  return size;
}

// How much wider than the tile its widest member is, of those that have the same scale.
static double halo_across(Model *model, Group *group) {
  double width = group->tile[group->root.body->stage->lane], halo = 0;
  group_measure(model, group, group->tile, NULL);
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Loops *loops = &m->loops[m->node->stages.count - 1];
    double more = loops->body->stage->lane < 0
                      ? 0
                      : span_extent(loops->box[loops->body->stage->lane]) - width;
    if (more <= width / 3) halo = most(halo, more);
  }
  return halo;
}

static void set_shape(Model *model, Group *group, const int *knobs) {
  const StageNode *stage = group->root.body->stage;
  TileSize size =
      size_like(stage, size_from_code(stage, knobs[KNOB_REGISTER_TILE]).along, stage->free);
  group->root.reg_tile = register_tile_of(model, group->root.body, &size);
  for (int a = 0; a < MAX_DIMENSIONS; a++) group->tile[a] = size.along[a];
  int whole = knobs[KNOB_WHOLE_AXIS], across = 1;
  group->step = knobs[KNOB_STEP];
  group->row_axis = knobs[KNOB_ROW_AXIS] == whole ? -1 : knobs[KNOB_ROW_AXIS];
  if (stage->lane >= 0)
    group->tile[stage->lane] *= across =
        threads_for_axis(knobs[KNOB_ACROSS], &group->root, stage->lane);
  if (group->row_axis >= 0)
    group->tile[group->row_axis] *=
        threads_for_axis(knobs[KNOB_THREADS] / across, &group->root, group->row_axis);
  each_axis (a, knobs[KNOB_FIT] == FIT_IMAGE ? stage->free : 0) {
    double extent = stage_extent(stage, a), blocks = ceil(extent / group->tile[a]);
    double threads = ceil(extent / blocks / size.along[a]);
    if (blocks <= NARROW)
      group->tile[a] = (int)least(threads, most(floor(extent / size.along[a]), 1)) * size.along[a];
  }
  if (knobs[KNOB_FIT] == FIT_HALO && whole != stage->lane) {
    int lanes = size.along[stage->lane];
    group->tile[stage->lane] -=
        lanes * (int)least(ceil(halo_across(model, group) / lanes), across - 1);
  }
  if (whole < 0) return;
  double passes = ceil(least(stage_extent(stage, whole), 1e7) / group->tile[whole]);
  group->tile[whole] *= (int)passes;
  if (whole == stage->lane)
    group->row_passes = (int)passes;
  else
    group->untiled = AXIS(whole);
}

// ---- Members

// Lowering enlarges a block by up to a half, if a member then needs one round and not two.
static double grown_threads(double threads, double count) {
  return count > threads && count <= threads * 1.5 ? count : threads;
}

// The root's register tile across, and as many rows as leave one tile to each thread.
static const RegisterTile *one_round_tile(Model *model, const Group *group, const Loops *loops) {
  enum { MOST_ROWS = 16 };
  const StageNode *stage = loops->body->stage, *root = group->root.body->stage;
  int rows = group->row_axis;
  if (model->fixed || loops->body->reg_tiles.count == 1 || stage->lane < 0 || root->lane < 0 ||
      rows < 0 || rows == stage->lane || !(stage->free & AXIS(rows)))
    return NULL;
  TileSize size = single_point();
  size.along[stage->lane] = group->root.reg_tile->size[root->lane];
  size.along[rows] = (uint8_t)least(
      ceil(span_extent(loops->box[rows]) * group->root.reg_tile->size[rows] / group->tile[rows]),
      UINT8_MAX);
  if (size.along[rows] > MOST_ROWS) return NULL;
  const RegisterTile *reg_tile = register_tile_of(model, loops->body, &size);
  return reg_tile->is_usable ? reg_tile : NULL;
}

static void pick_register_tile(Model *model, const Group *group, Loops *loops) {
  double warp = gpu_of(model)->subgroups.size, best = INFINITY;
  double own = ceil(block_threads(group) / warp) * warp;
  int listed = loops->body->reg_tiles.count;
  model->effort += listed + 2;
  loops->reg_tile = loops->body->reg_tiles.items[0];
  for (int i = 0; i <= listed; i++) {
    const RegisterTile *reg_tile =
        i < listed ? loops->body->reg_tiles.items[i] : one_round_tile(model, group, loops);
    if (!reg_tile) break;
    double count = register_tiles_in(reg_tile, loops->body->stage, loops->box);
    double threads = grown_threads(own, count);
    // Idle warps cost no instructions, but the block waits for its last round.
    double warps = 2 * ceil(count / warp) + ceil(count / threads) * threads / warp;
    double cost = warps * reg_tile->cycles *
                  (1 + model->weights.value[GPU_CROWDING] * most(reg_tile->registers / 64 - 1, 0));
    if (cost < best) best = cost, loops->reg_tile = reg_tile;
  }
}

static bool is_in_registers(const Group *group, const Member *member) {
  return accumulator_stage(group) == &member->loops[member->node->stages.count - 1];
}

// Picks a member's register tiles, and rounds its box up to them.
static void fit_member(Model *model, Group *group, Member *member) {
  bool in_registers = is_in_registers(group, member);
  for (int k = member->node->stages.count - 1; k >= 0; k--) {
    Loops *loops = &member->loops[k];
    const StageNode *stage = loops->body->stage;
    Axes coordinates = stage->free & first_axes(member->node->dimensions);
    TileSize size = size_like(stage, group->root.reg_tile->size, coordinates);
    loops->padded = 0;
    if (in_registers)
      loops->reg_tile = register_tile_of(model, loops->body, &size);
    else
      pick_register_tile(model, group, loops);
    each_axis (a, coordinates) {
      double along = loops->reg_tile->size[a], tiles = span_extent(loops->box[a]) / along;
      if (tiles != floor(tiles)) loops->padded |= AXIS(a);
      loops->box[a].hi = loops->box[a].lo + ceil(tiles - 1e-6) * along - 1;
      member->box[a].hi = most(member->box[a].hi, loops->box[a].hi);
    }
  }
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

// ---- Blocks

typedef struct Block {
  Work work;
  double threads, registers, shared;
  double instructions; // Of all its warps.
  double resident;     // How many run at once on one processor.
  double cold;         // The share of blocks that run the version for partial tiles.
} Block;

static void count_instructions(Block *block, const Device *gpu, int feature, double amount) {
  work_count(&block->work, feature, amount / gpu->rates.instructions);
  block->instructions += amount;
}

// Adds a register tile's work for so many `warps`, and its latency for so many `rounds`.
static void add_warps(Block *block, const RegisterTile *reg_tile, double warps, double rounds,
                      double waits) {
  for (int i = FIRST_OPERATION_FEATURE; i < GPU_FEATURES; i++) {
    double times = i == GPU_CHAIN || i == GPU_BESIDE_CHAIN ? rounds
                   : i >= GPU_WAITS && i <= GPU_WAVES      ? waits
                                                           : warps;
    work_count(&block->work, i, reg_tile->work.count[i] * times);
  }
  block->instructions += warps * reg_tile->instructions;
  block->registers = most(block->registers, reg_tile->registers);
}

// The share of blocks that read past a boundary, and so run the general version.
static double share_at_edges(const Loops *loops) {
  double inside = 1;
  each_axis (a, loops->body->stage->free & first_axes(MAX_DIMENSIONS))
    inside *= 1 - edge_share(loops->body, (int)a, span_extent(loops->box[a]), EDGE_CLAMPED);
  return 1 - inside;
}

static bool is_padded(const Loops *loops) { return loops->padded; }

static bool clamps_member(const Loops *loops) {
  vec_each (footprint, loops->body->footprints)
    if (footprint->is_local && footprint->edge) return true;
  return false;
}

// How many copies of a stage lowering makes. Global memory has a version for edges and
// misalignment. The whole block has one if a member's box may be cut short, and a clamp needs more.
static int versions_of(const Group *group, const RegisterTile *reg_tile) {
  int more = 2 * clamps_member(&group->root);
  for (const Member *m = group->members; m < group->members + group->member_count; m++)
    more = (int)most(more, clamps_member(m->loops) ? 2 : is_padded(m->loops));
  return 1 + more + (reg_tile->work.count[GPU_GLOBAL_ACCESSES] > 0);
}

// `member` is null for the root.
static void count_loops(const Model *model, Group *group, Block *block, const Loops *loops,
                        const Member *member) {
  const Device *gpu = gpu_of(model);
  const RegisterTile *reg_tile = loops->reg_tile;
  const StageNode *stage = loops->body->stage;
  double times = member ? member->times : 1, count = register_tiles_in(reg_tile, stage, loops->box);
  double warps = times * ceil(count / gpu->subgroups.size), rounds = ceil(count / block->threads);
  bool in_registers = member && is_in_registers(group, member);
  // Its rounds have their loads in flight together, in part.
  double waits = member && member_is_prefetched(model->graph, member) ? 0 : times * sqrt(rounds);
  add_warps(block, reg_tile, warps, times * rounds, waits);
  if (times > 1 || loops->steps > 0) {
    double beside = reg_tile->work.count[GPU_BESIDE_CHAIN] * times * rounds;
    work_count(&block->work, GPU_BESIDE_CHAIN, -beside);
    work_count(&block->work, GPU_STAGED_CHAIN, beside);
  }
  count_instructions(block, gpu, GPU_ROUNDS, member && !in_registers ? warps : 0);
  count_instructions(block, gpu, GPU_ITERATIONS, warps * loops->steps);
  count_instructions(block, gpu, GPU_EDGE_LOADS,
                     warps * reg_tile->edge_loads * share_at_edges(loops));
  double issue = warps * reg_tile->instructions / gpu->rates.instructions;
  double registers = least(gpu->registers, gpu->processor_registers / block->threads) / 2;
  work_count(&block->work, GPU_PRESSURE, warps * most(reg_tile->values - registers, 0));
  work_count(&block->work, GPU_COLD_CODE, issue * block->cold);
  if (member && !in_registers) work_count(&block->work, GPU_MEMBER_CODE, issue);
  if (loops->steps > 0 && !in_registers) {
    // Sums in global memory are stored in every iteration, not just once for each staging step.
    double spills =
        warps * reg_tile->points * (member ? loops->steps : box_volume(stage->box, stage->ordered));
    count_instructions(block, gpu, GPU_SPILLS, spills);
    work_count(&block->work, member ? GPU_BANKS : GPU_STORED_LINES, 2 * spills);
  }
  if (member) work_count(&block->work, GPU_BARRIERS, times * gpu->rates.barrier_latency);
  // Near an edge each load works out its own address.
  group->length += STAGE_LENGTH + reg_tile->length * versions_of(group, reg_tile) +
                   reg_tile->edge_length * EDGE_LOAD_LENGTH;

  if (loops->body->hides_constants) group->penalty *= 2;
}

static double in_sectors(const Device *gpu, const Node *node, const Span *box, double points) {
  if (node->dense < 0) return gpu->sector;
  double row = span_extent(box[node->dense]);
  // Packed channels run on into the next pixel's.
  for (int d = 0; d < node->dimensions; d++)
    if (d != node->dense && node_stride(node, d) > 0 && node_stride(node, d) <= row)
      row = node_stride(node, d) * span_extent(box[d]);
  return points * (node->bytes + most(gpu->sector - node->bytes, 0) / row);
}

static void count_memory(Group *group, int feature, double size, double bytes) {
  const Rates *rates = &group->root.body->device->rates;
  double far = size > rates->l2 ? 1 : size / rates->l2 * size / rates->l2;
  work_count(&group->work, feature, bytes * far * rates->gigahertz / rates->memory_rate);
  work_count(&group->work, GPU_RESIDENT, bytes * (1 - far) * rates->gigahertz / rates->memory_rate);
}

// How often blocks that run too far apart to share the cache read the same bytes. Those are the
// blocks along axes other than the threads'.
static double passes_over(const Group *group, const Import *import) {
  const StageNode *stage = group->root.body->stage;
  double passes = 1;
  each_axis (a, stage->is_scheduled ? 0 : stage->free & first_axes(MAX_DIMENSIONS))
    if ((int)a != stage->lane && (int)a != group->row_axis && !(import->divided & AXIS(a)))
      passes *= ceil(stage_extent(stage, a) / group->tile[a]);
  return passes;
}

static void count_traffic(Group *group, double blocks, bool reads_far, bool writes) {
  const Device *gpu = group->root.body->device;
  const StageNode *stage = group->root.body->stage;
  double cached = 0, points = 1;
  vec_each (import, group->imports) {
    double size = node_points(import->node) * import->node->bytes;
    cached += blocks * in_sectors(gpu, import->node, import->box, import->fetched);
    if (reads_far)
      count_memory(group, GPU_READ, size,
                   least(blocks * import->points * import->node->bytes,
                         size * (size > gpu->rates.l2 ? passes_over(group, import) : 1)));
  }
  Span written[MAX_DIMENSIONS];
  for (int d = 0; d < stage->node->dimensions; d++) {
    written[d] = index_span(&stage->write.index[d], group->root.box);
    points *= least(span_extent(written[d]), span_extent(stage->node->region[d]));
  }
  double size = node_points(stage->node) * stage->node->bytes;
  double bytes = writes ? least(size, blocks * points * stage->node->bytes) : 0;
  bool is_update =
      stage->ir_stage && stage->ir_stage->index && !(stage->given && stage->ir_stage->index == 1);
  if (writes) cached += blocks * in_sectors(gpu, stage->node, written, points) * (1 + is_update);
  count_memory(group, GPU_WRITTEN, size, bytes);
  count_memory(group, GPU_READ, size, is_update ? bytes : 0);
  work_count(&group->work, GPU_CACHED, cached * gpu->rates.gigahertz / gpu->rates.l2_rate);
}

// Spreads a kernel's blocks over the device, and counts for its busiest processor.
static void count_blocks(Group *group, Block *block, bool has_barriers) {
  const Device *gpu = group->root.body->device;
  double blocks = group->tasks, warps = ceil(block->threads / gpu->subgroups.size),
         threads = warps * gpu->subgroups.size;
  double fit = least(least(gpu->processor_blocks, gpu->processor_threads / threads),
                     least(gpu->processor_registers / threads / block->registers,
                           SHARED_MARGIN * gpu->shared.processor_bytes /
                               (block->shared + gpu->shared.reserved_bytes)));
  double each = blocks < 8 * gpu->rates.processors ? ceil(blocks / gpu->rates.processors)
                                                   : blocks / gpu->rates.processors + 0.5;
  double resident = most(least(floor(fit), each), 1),
         issue = block->instructions / gpu->rates.instructions;
  block->resident = resident;
  count_instructions(block, gpu, GPU_THREADS, warps);
  double taken = least(resident * block->shared / gpu->shared.processor_bytes, 1);
  work_count(&block->work, GPU_SQUEEZED_GATHERS, block->work.count[GPU_GATHERED] * taken);
  work_count(&block->work, GPU_SQUEEZED_LINES, block->work.count[GPU_LINES] * taken);
  work_count(&block->work, GPU_WAVES, 1);
  work_count(&block->work, GPU_IDLE, has_barriers ? issue / resident : 0);
  work_count(&block->work, GPU_STARVED,
             group_has_steps(group) ? 0 : issue * log2(most(BUSY_WARPS / (resident * warps), 1)));
  work_count(&block->work, GPU_CROWDING, issue * log2(most(block->registers / 32, 1)));
  for (int i = FIRST_OPERATION_FEATURE; i < GPU_FEATURES; i++)
    work_count(&group->work, i,
               block->work.count[i] * (i >= GPU_WAITS && i <= GPU_WAVES ? each / resident : each));
  work_count(&group->work, GPU_BLOCKS, blocks);
}

static void count_launches(Group *group, int feature) {
  const Rates *rates = &group->root.body->device->rates;
  work_count(&group->work, feature, rates->launch_nanoseconds * rates->gigahertz);
}

// ---- Groups

// Past these limits a kernel still works, but keeps its values in global memory.
static void check_limits(Group *group, const Block *block, double largest) {
  enum { IN_GLOBAL_MEMORY = 20 };
  const Device *gpu = group->root.body->device;
  double registers = least(gpu->registers, gpu->processor_registers / block->threads);
  double buffer = SHARED_MARGIN * least(gpu->shared.oldest_bytes, gpu->shared.buffer_bytes);
  double all = SHARED_MARGIN * gpu->shared.usual_bytes;
  if (block->registers > registers) group->penalty *= 2 * block->registers / registers;
  if (largest > buffer) group->penalty *= IN_GLOBAL_MEMORY * largest / buffer;
  if (block->shared > all) group->penalty *= IN_GLOBAL_MEMORY * block->shared / all;
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    // The host can bound the bins of a scatter for each call, but not what a gather reads.
    bool is_bounded = m->node->impure && !vec_last(m->node->stages).is_scan;
    if (m->dynamic & (DYNAMIC_OTHER | (is_bounded ? 0 : DYNAMIC_CALL)))
      group->penalty *= IN_GLOBAL_MEMORY;
  }
}

static double threads_with_members(const Group *group, double own) {
  enum { HEAVY = 100 };
  double threads = own;
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Loops *last = &m->loops[m->node->stages.count - 1];
    if (last->reg_tile->length >= HEAVY)
      threads =
          most(threads,
               grown_threads(own, register_tiles_in(last->reg_tile, last->body->stage, last->box)));
  }
  return threads;
}

static bool is_crossed(const Loops *loops) {
  const StageNode *stage = loops->body->stage;
  return stage->lane >= 0 && stage->free & AXIS(stage->lane) &&
         access_stride(&stage->write, stage->lane) > LONGEST_PACKED;
}

// The share of the cache lines that a block writes of which it has only a part.
static double split_lines(const Group *group) {
  const StageNode *stage = group->root.body->stage;
  if (stage->lane < 0 || group->tile[stage->lane] >= stage_extent(stage, stage->lane)) return 0;
  double lines = group->tile[stage->lane] * access_stride(&stage->write, stage->lane) *
                 stage->node->bytes / group->root.body->device->cache_line;
  return lines > 0 && lines != floor(lines) ? 1 / ceil(lines) : 0;
}

static void count_risks(Group *group, const Block *block) {
  double subgroup = group->root.body->device->subgroups.size, points = group->root.reg_tile->points;
  double threads = block->threads;
  work_count(&group->work, GPU_TURNED, group_share(group, is_turned));
  work_count(&group->work, GPU_CROSSED, group_share(group, is_crossed));
  work_count(&group->work, GPU_PADDED, group_share(group, is_padded));
  work_count(&group->work, GPU_SMALL_TILES, log2(most(NARROW / points, 1)));
  work_count(&group->work, GPU_LARGE_TILES, log2(most(points / subgroup, 1)));
  work_count(&group->work, GPU_SMALL_BLOCKS, log2(most(NARROW * subgroup / threads, 1)));
  work_count(&group->work, GPU_LARGE_BLOCKS, log2(most(threads / subgroup / 8, 1)));
  work_count(&group->work, GPU_LOCKSTEP, group->member_count ? 1 / block->resident : 0);
  work_count(&group->work, GPU_SPLIT_LINES, split_lines(group));
  work_count(&group->work, GPU_WHOLE_AXES, group->untiled || group->row_passes);
  work_count(&group->work, GPU_MEMBERS, log2(1 + group->member_count));
}

static void count_kernel(Model *model, Group *group) {
  const Device *gpu = gpu_of(model);
  const StageNode *stage = group->root.body->stage;
  group_measure(model, group, group->tile, fit_member);
  double largest = 0, whole = 1;
  Block block = {.threads = block_threads(group), .shared = shared_bytes(model, group, &largest)};
  each_axis (a, stage->free) {
    double blocks = ceil(stage_extent(stage, a) / group->tile[a]);
    group->tasks *= blocks;
    // A definition's last tile shifts inwards, if the image is as large as one.
    double filled = floor(stage_extent(stage, a) / group->tile[a]);
    if (filled == 0 || (stage->ir_stage && stage->ir_stage->index))
      whole *=
          is_fixed(stage->dynamic[a]) && stage_extent(stage, a) <= NARROW ? 1 : filled / blocks;
  }
  block.cold = (1 - whole) * (group->member_count || group->root.reg_tile->points > 1);
  // If the root has less than a warp of threads, lowering sizes the block for the members instead.
  if (block.threads < gpu->subgroups.size && group->member_count)
    block.threads = 4 * gpu->subgroups.size;
  else if (group->member_count)
    block.threads = threads_with_members(group, ceil(block.threads / gpu->subgroups.size) *
                                                    gpu->subgroups.size);
  count_loops(model, group, &block, &group->root, NULL);
  // A warp that spans several short rows touches a line in each.
  double across = stage->lane < 0 || group->row_passes
                      ? gpu->subgroups.size
                      : (double)group->tile[stage->lane] / group->root.reg_tile->size[stage->lane];
  work_count(&block.work, GPU_SHORT_ROWS,
             block.work.count[GPU_GLOBAL_ACCESSES] *
                 most(least(block.threads, gpu->subgroups.size) / across - 1, 0));
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    for (int k = 0; k < m->node->stages.count; k++)
      count_loops(model, group, &block, &m->loops[k], m);
    if (is_in_registers(group, m))
      block.registers =
          most(block.registers, member_bytes(m) / 4 / block.threads + SPARE_REGISTERS);
  }
  check_limits(group, &block, largest);
  count_blocks(group, &block, group->member_count);
  count_traffic(group, group->tasks, true, true);
  count_launches(group, GPU_LAUNCH);
  Work one = group->work;
  work_add(&group->work, &one, box_volume(stage->box, stage->planes) - 1);
  count_risks(group, &block);
}

// What it touches crosses the bus, and the call waits for the device.
static void count_on_host(Model *model, Group *group) {
  const Node *node = group->root.body->stage->node;
  double bytes = 2 * node_points(node) * node->bytes;
  group_measure_whole(model, group);
  vec_each (import, group->imports)
    if (import->node != node) bytes += node_points(import->node) * import->node->bytes;
  work_count(&group->work, GPU_HOST_WAITS, 1);
  work_count(&group->work, GPU_HOST_BYTES, bytes);
  work_count(&group->work, GPU_HOST_CODE, group->root.reg_tile->instructions);
}

// The stage's loops are chosen already. Its threads share its work evenly.
static void count_scheduled(Model *model, Group *group) {
  const Device *gpu = gpu_of(model);
  const StageNode *stage = group->root.body->stage;
  Given given = stage->given ? *stage->given : (Given){0};
  bool is_fold = given.kind == GIVEN_SCAN || given.kind == GIVEN_REDUCE;
  group_measure_whole(model, group);
  count_traffic(group, 1,
                !given.is_fused || given.kind == GIVEN_SHARED_ATOMICS ||
                    stage->node->stages.count > 1,
                !given.is_fused ||
                    (stage->node->func->kind == FUNC_OUTPUT && stage->node->stages.count == 1));
  if (!given.is_fused) count_launches(group, GPU_LAUNCH);
  if (given.is_shared) count_launches(group, GPU_FOLD_LAUNCH);
  if (given.kind == GIVEN_PRODUCTS) {
    if (!given.is_fused) count_launches(group, GPU_PRODUCTS_LAUNCH);
    work_count(&group->work, GPU_PRODUCTS, products_cycles(gpu, &given) / gpu->rates.processors);
    return;
  }
  TileSize size = single_point();
  if (stage->lane >= 0) size.along[stage->lane] = (uint8_t)(given.lanes ? given.lanes : NARROW);
  const RegisterTile *reg_tile = group->root.reg_tile =
      register_tile_of(model, group->root.body, &size);
  double points = box_volume(stage->box, stage->free | stage->ordered | stage->planes);
  Block block = {.threads = given.threads > 0 ? given.threads : 8 * gpu->subgroups.size};
  group->tasks = given.tasks > 0 ? given.tasks : ceil(points / reg_tile->points / block.threads);
  double tiles = register_tiles_in(reg_tile, stage, stage->box) *
                 box_volume(stage->box, stage->planes) / group->tasks;
  add_warps(&block, reg_tile, tiles / gpu->subgroups.size, tiles / block.threads, 0);
  double together = given.points > 0 ? given.points : reg_tile->points * SUM_UNROLL;
  double steps = points / group->tasks / block.threads / together,
         warp_points = points / group->tasks / gpu->subgroups.size;
  work_count(&block.work, GPU_FOLD_WAITS,
             given.is_fused ? 0 : most(steps, 1) * gpu->rates.memory_latency);
  work_count(&block.work, GPU_FOLD_STEPS, given.is_fused ? 0 : steps * together / reg_tile->points);
  block.work.count[GPU_LOOP_LINES] = 0;
  if (is_fold)
    count_instructions(&block, gpu, GPU_FOLD_THREADS, block.threads / gpu->subgroups.size);
  if (given.kind == GIVEN_SCAN)
    count_instructions(&block, gpu, GPU_SCAN_POINTS, warp_points * stage->node->func->types.count);
  if (given.kind == GIVEN_SHARED_ATOMICS) work_count(&block.work, GPU_SHARED_ATOMICS, warp_points);
  if (given.kind == GIVEN_ATOMICS) {
    work_count(&block.work, GPU_ATOMICS, warp_points);
    work_count(&group->work, GPU_CONTENTION, points / sqrt(node_points(stage->node)));
  }
  count_blocks(group, &block, false);
  // A fold has tens of copies of its body.
  group->length += reg_tile->length * (is_fold ? 12 : 1);
}

static void count_group(Model *model, Group *group, const int *knobs) {
  const StageNode *stage = group->root.body->stage;
  group->root.reg_tile = group->root.body->reg_tiles.items[0];
  group->untiled = 0;
  group->row_passes = 0;
  group->is_on_host = !stage->is_scheduled && !stage->free && *knobs;
  if (stage->is_scheduled) {
    count_scheduled(model, group);
  } else if (group->is_on_host) {
    count_on_host(model, group);
  } else {
    const int none[KNOB_COUNT] = {[KNOB_ROW_AXIS] = -1, [KNOB_STEP] = 1, [KNOB_WHOLE_AXIS] = -1};
    set_shape(model, group, stage->free ? knobs : none);
    count_kernel(model, group);
  }
}

static const Weight weights[] = {
#define WEIGHT(name, resource, guess, fitted) {#name, RESOURCE_##resource, guess, fitted},
#include "compiler/autoschedule/weights_gpu.h"
#undef WEIGHT
};

const Machine *gpu_machine(void) {
  static const Machine machine = {.weights = weights,
                                  .weight_count = COUNT_OF(weights),
                                  .list_register_tiles = list_gpu_tiles,
                                  .count_register_tile = count_gpu_tile,
                                  .list_knobs = list_knobs,
                                  .count_group = count_group,
                                  .write_group = write_gpu_group,
                                  .code_budget = 48000,

                                  .least_shares = 12};
  return &machine;
}
