// A group's work on a GPU. It is a kernel, and its tiles are blocks. Each thread computes a
// register tile of the root's points; members go to shared memory, in as many rounds of the block's
// threads as it takes.
#include "compiler/autoschedule/features.h"
#include "compiler/autoschedule/shapes_gpu.h"

#include "lowering/gpu/kernel.h"

#include <math.h>

enum {
  BUSY_WARPS = 16, // On one processor, these keep it issuing.
  EDGE_LOAD_LENGTH = 4,
};

// The share of a limit on shared memory that estimates may fill, as lowering pads buffers.
static const double SHARED_MARGIN = 0.935;

// The most that is live at once. Sets `largest` to the most that one member takes.
static double shared_bytes(const Model *model, const Group *group, double *largest) {
  double peak = 0, bytes[MAX_MEMBERS];
  for (int i = 0; i < group->member_count; i++) {
    const Member *member = &group->members[i];
    bytes[i] = is_in_registers(group, member)
                   ? 0
                   : member_bytes(member) * (1 + member_is_prefetched(model->graph, member));
    // See dynamic_shared.c.
    const SharedMemory *shared = &gpu_of(model)->shared;
    if (member->dynamic & DYNAMIC_CALL && !shared->is_sized_at_launch && bytes[i] > 0)
      bytes[i] = bytes[i] <= SHARED_MARGIN * shared->buffer_bytes ? shared->buffer_bytes
                                                                  : shared->usual_bytes + bytes[i];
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
  int versions;        // Of its code.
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

// How many copies of a block lowering makes. It has another if a member's box may be cut short, and
// a clamp needs more.
static int versions_of(const Group *group) {
  int more = 2 * clamps_member(&group->root);
  for (const Member *m = group->members; m < group->members + group->member_count; m++)
    more = (int)most(more, clamps_member(m->loops) ? 2 : is_padded(m->loops));
  return 1 + more;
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
    work_count(&block->work, GPU_STEP_WAITS, member ? reg_tile->work.count[GPU_WAITS] * waits : 0);
  }
  count_instructions(block, gpu, GPU_ROUNDS, member && !in_registers ? warps : 0);
  count_instructions(block, gpu, GPU_ITERATIONS, warps * loops->steps);
  if (stage->lane >= 0 && loops->steps == 0) {
    double across = ceil(span_extent(loops->box[stage->lane]) / reg_tile->size[stage->lane]);
    double more_rows = warps * most(least(count, gpu->subgroups.size) / across - 1, 0);
    work_count(&block->work, GPU_SHORT_MEMBER_ROWS,
               member ? more_rows * reg_tile->work.count[GPU_GLOBAL_ACCESSES] : 0);
    work_count(&block->work, GPU_SHORT_SHARED_ROWS, more_rows * reg_tile->work.count[GPU_BANKS]);
  }
  count_instructions(block, gpu, GPU_EDGE_LOADS,
                     warps * reg_tile->edge_loads * share_at_edges(loops));
  count_instructions(block, gpu, GPU_WRAPPED_LOADS,
                     warps * reg_tile->wrapped_loads * share_at_edges(loops));
  double issue = warps * reg_tile->instructions / gpu->rates.instructions;
  double registers = least(gpu->registers, gpu->processor_registers / block->threads) / 2;
  work_count(&block->work, GPU_PRESSURE, warps * most(reg_tile->values - registers, 0));
  work_count(&block->work, GPU_UNEVEN, issue * (1 - count / (rounds * block->threads)));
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
  // Global memory has a version for edges, in which each load works out its own address.
  int versions = block->versions + (reg_tile->work.count[GPU_GLOBAL_ACCESSES] > 0);
  group->length +=
      STAGE_LENGTH + reg_tile->length * versions + reg_tile->edge_length * EDGE_LOAD_LENGTH;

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

// The bytes of a box that are next to each other in memory.
static double run_bytes(const Node *node, const Span *box) {
  double run = node->bytes;
  for (int i = -1; i < node->dimensions && node->dense >= 0; i++) {
    int d = i < 0 ? node->dense : i;
    if (i == node->dense) continue;
    run *= least(span_extent(box[d]), span_extent(node->region[d]));
    if (span_extent(box[d]) < span_extent(node->region[d])) break;
  }
  return run;
}

// Memory is slow to serve pieces of a cache line, even if another block takes the rest.
static void count_short_runs(Group *group, const Node *node, const Span *box, double bytes) {
  const Device *gpu = group->root.body->device;
  double run = most(run_bytes(node, box), gpu->sector / 2.0);
  work_count(&group->work, GPU_SHORT_RUNS,
             bytes * most(gpu->cache_line / run - 1, 0) * gpu->rates.gigahertz /
                 gpu->rates.memory_rate);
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
    count_short_runs(group, import->node, import->box,
                     least(blocks * import->points * import->node->bytes, size));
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
  count_short_runs(group, stage->node, written, bytes);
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
  double buffer = SHARED_MARGIN * gpu->shared.oldest_bytes;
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

static void count_contention(Group *group) {
  const StageNode *stage = group->root.body->stage;
  work_count(&group->work, GPU_CONTENTION,
             box_volume(stage->box, stage->free | stage->ordered) / sqrt(node_points(stage->node)));
}

static void count_kernel(Model *model, Group *group) {
  const Device *gpu = gpu_of(model);
  const StageNode *stage = group->root.body->stage;
  group_measure(model, group, group->tile, fit_member);
  double largest = 0, whole = 1, sums = 0;
  Block block = {.threads = block_threads(group),
                 .shared = shared_bytes(model, group, &largest),
                 .versions = versions_of(group)};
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
    if (is_in_registers(group, m)) sums = member_bytes(m) / 4 / block.threads;
  }
  // The assembler is told to keep a large tile of sums to these; see launches.c.
  if (sums > 0)
    block.registers = most(sums >= MIN_REGISTER_TILE ? 0 : block.registers, sums + SPARE_REGISTERS);
  check_limits(group, &block, largest);
  count_blocks(group, &block, group->member_count);
  count_traffic(group, group->tasks, true, true);
  if (stage->is_atomic) count_contention(group);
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

static void count_fold(Block *block, const Device *gpu, const Given *given,
                       const RegisterTile *reg_tile) {
  enum { SHORT_CODE = 256 };
  double issue = block->instructions / gpu->rates.instructions,
         copies = given->points / reg_tile->points;
  work_count(&block->work, GPU_FOLD_CODE, issue);
  work_count(&block->work, GPU_FOLD_LONG_CODE,
             issue * log2(most(reg_tile->length * copies / SHORT_CODE, 1)));
  work_count(&block->work, GPU_FOLD_TAILS, issue * given->partial);
  work_count(&block->work, GPU_FOLD_GATHERS, block->work.count[GPU_GATHERED]);
  count_instructions(block, gpu, GPU_FOLD_THREADS, block->threads / gpu->subgroups.size);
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
  if (is_fold) count_fold(&block, gpu, &given, reg_tile);
  if (given.is_fused && given.kind == GIVEN_LOOPS)
    work_count(&block.work, GPU_FOLD_CODE, block.instructions / gpu->rates.instructions);
  if (given.kind == GIVEN_SCAN)
    count_instructions(&block, gpu, GPU_SCAN_POINTS, warp_points * stage->node->func->types.count);
  if (given.kind == GIVEN_SHARED_ATOMICS) work_count(&block.work, GPU_SHARED_ATOMICS, warp_points);
  if (stage->ir_stage->nest.atomic && !given.is_fused) {
    work_count(&block.work, GPU_ATOMIC_LINES, warp_points);
    count_contention(group);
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
    set_gpu_shape(model, group, knobs);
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
                                  .list_knobs = list_gpu_knobs,
                                  .count_group = count_group,
                                  .write_group = write_gpu_group,
                                  .code_budget = 48000,

                                  .least_shares = 8};
  return &machine;
}
