// What a register tile takes on a GPU, where it is one thread's points. Counts are for a whole
// warp.
#include "compiler/autoschedule/features.h"

#include "lowering/loops/groups.h"

#include <math.h>
#include <string.h>

enum {
  MOST_REGISTERS = 200,
  MOST_POINTS = 96,
  MOST_LOADED = 300,
  LOADS_IN_FLIGHT = 48,
  BASE_REGISTERS = 26,
  STAGED_STEPS = 32,
  SHORT_CODE = 256,
  NEAR_BYTES = 16384, // Of a table that stays in the first cache.
};

typedef struct Tally {
  const Body *body;
  RegisterTile *reg_tile;
  double loaded, sums;             // Registers.
  double far;                      // Words that it loads from global memory outside any loop.
  double loop_steps, shared_steps; // Of its longest loop that loads from each kind of memory.
} Tally;

static void count(Tally *t, int feature, double amount) {
  work_count(&t->reg_tile->work, feature, amount);
}

static void count_instructions(Tally *t, int feature, double amount) {
  count(t, feature, amount / t->body->device->rates.instructions);
  t->reg_tile->instructions += amount;
}

// How many consecutive elements one thread reads for its own points. Sets `halo` to how many more
// it reads because of a stencil's offsets.
static double run_length(const Tally *t, const Access *access, double *halo) {
  double run = 1;
  *halo = 0;
  for (int d = 0; d < access->node->dimensions; d++) {
    const Index *index = &access->index[d];
    double stride = node_stride(access->node, d), along = 1;
    if (stride == 0 || index->data_dependent) continue;
    for (int i = 0; i < index->count; i++) {
      int axis = index->terms[i].axis;
      if (axis < t->body->stage->axes && axis < MAX_DIMENSIONS && t->reg_tile->size[axis] > 1)
        along = most(along, fabsf(index->terms[i].factor) * t->reg_tile->size[axis]);
    }
    double offsets = span_extent(index->offsets) - 1;
    // Constant offsets from a uniform start are a run too.
    if (!index->count || offsets < fabsf(index->terms->factor)) along += offsets, offsets = 0;
    if (along > 1) run = most(run, along * stride);
    *halo += offsets * stride;
  }
  return run;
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
  const StageNode *stage = body->stage;
  bool is_staged = body->has_staged_operands && footprint->loops & stage->ordered;
  int axis =
      is_staged ? stage->staged_axis : __builtin_ctz(footprint->loops | AXIS(MAX_DIMENSIONS));
  if (axis >= MAX_DIMENSIONS || !footprint->is_load || !(footprint->access.axes & AXIS(axis)) ||
      axis == stage->lane)
    return footprint_points(footprint, reg_tile->size, stage->axes);
  TileSize unrolled;
  for (int a = 0; a < MAX_DIMENSIONS; a++) unrolled.along[a] = reg_tile->size[a];
  unrolled.along[axis] =
      (uint8_t)least(span_extent(body->box[axis]), is_staged            ? STAGED_UNROLL
                                                   : axis < stage->axes ? SUM_UNROLL
                                                                        : REDUCTION_UNROLL);
  return footprint_points(footprint, unrolled.along, (int)most(axis + 1, body->stage->axes)) /
         unrolled.along[axis];
}

// Whether neighbouring threads take neighbouring columns, whichever rows data picks.
static bool keeps_columns(const Access *access, int lane) {
  const Node *node = access->node;
  return node->dense >= 0 && !(access->index[node->dense].data_dependent & AXIS(lane)) &&
         index_factor(&access->index[node->dense], lane) == 1;
}

static void count_transactions(Tally *t, const Access *access, double accesses, bool is_local,
                               bool is_in_long_loop) {
  const Device *gpu = t->body->device;
  const StageNode *stage = t->body->stage;
  double lanes = stage->lane < 0 ? 1 : t->reg_tile->size[stage->lane], warp = gpu->subgroups.size;
  // A run that is longer than the widest access is split in two; see interleave_lanes().
  if (lanes * t->body->narrowest > gpu->narrow_vector_bytes) lanes /= 2;
  Pattern pattern = access_pattern(access, stage->lane, warp * lanes);
  double lines =
      least(most(pattern.stride * lanes * access->node->bytes * warp / gpu->cache_line, 1), warp);
  if (pattern.rows > 1 && !(pattern.is_gathered && is_local)) {
    double rows = least(pattern.rows, warp);
    count(t,
          is_local                  ? GPU_CONFLICTS
          : access == &stage->write ? GPU_SCATTERED_STORES
                                    : GPU_SCATTERED_LINES,
          accesses * (is_local ? lanes * rows / warp : rows));
  } else if (pattern.is_gathered && !(is_local && keeps_columns(access, stage->lane))) {
    bool is_near = is_local || node_points(access->node) * access->node->bytes < NEAR_BYTES;
    count(t, is_near ? GPU_GATHERED_NEAR : GPU_GATHERED, accesses * sqrt(lanes));
  } else {
    bool is_repeated = t->body->has_staged_operands && stage->free & ~access->axes;
    count(t,
          is_local                  ? (is_repeated ? GPU_REPEATED_BANKS : GPU_BANKS)
          : access == &stage->write ? GPU_STORED_LINES
                                    : GPU_LINES,
          accesses * lines);
    if (!is_local && is_in_long_loop) count(t, GPU_LOOP_LINES, accesses * lines);
  }
}

static void count_access(Tally *t, const Access *access, Axes loops, double points,
                         double iterations, bool is_local) {
  const Device *gpu = t->body->device;
  double halo, run = run_length(t, access, &halo), bytes = access->node->bytes;
  bool is_gathered =
      t->body->stage->lane >= 0 && access_pattern(access, t->body->stage->lane, NARROW).is_gathered;
  if (is_gathered && keeps_columns(access, t->body->stage->lane)) run = 1;
  double wide =
      shifts_with_loop(access, loops) ? 1 : least(run, most(gpu->narrow_vector_bytes / bytes, 1));
  // An argument's rows must start on multiples of a wide access.
  const Node *node = access->node;
  if (node_is_argument(node) && node->dimensions > 1 && node->dense >= 0 &&
      span_extent(node->region[node->dense]) > NARROW)
    while (wide > 1 && fmod(span_extent(node->region[node->dense]), exp2(floor(log2(wide)))) != 0)
      wide = floor(wide / 2);
  // So must each thread's record of packed channels.
  int lane = t->body->stage->lane;
  double pitch = lane < 0 || is_local ? 0 : access_stride(access, lane) * t->reg_tile->size[lane];
  while (wide > 1 && isfinite(pitch) && pitch >= run && fmod(pitch, exp2(floor(log2(wide)))) != 0)
    wide = floor(wide / 2);
  double rows = points / (run + halo);
  double accesses =
      least(rows * (is_local ? ceil((run + halo) / wide) : run / wide + halo), points) *
      access->node->func->types.count;
  count_transactions(t, access, iterations * accesses, is_local,
                     iterations > MAX_UNROLLED_STEPS && !t->body->stage->is_scan);
  count_instructions(t, is_local ? GPU_SHARED_ACCESSES : GPU_GLOBAL_ACCESSES,
                     iterations * accesses);
  if (access_is_data_dependent(access)) count_instructions(t, GPU_GATHERS, iterations * accesses);
  if (bytes < 4 && wide > 1) count_instructions(t, GPU_UNPACKED, iterations * points);
  if (!is_local) count_instructions(t, GPU_ADDRESSES, rows);
  t->reg_tile->length += accesses;
}

// Returns the instructions of one of the `times`.
static double count_operations_of(Tally *t, const Operations *operations, double times) {
  for (int k = 0; k < OPERATION_KINDS; k++)
    count_instructions(t, FIRST_OPERATION_FEATURE + k, operations->count[k] * times);
  return operations_total(operations);
}

static double iterations_of(const Tally *t, Axes loops) {
  int lane = t->body->stage->lane;
  double iterations = box_volume(t->body->box, loops);
  return lane >= 0 && loops & AXIS(lane) ? iterations / t->reg_tile->size[lane] : iterations;
}

static void count_footprint(Tally *t, const Footprint *footprint) {
  const Body *body = t->body;
  double points = points_per_iteration(body, footprint, t->reg_tile);
  bool is_guarded = body->stage->ir_stage && body->stage->ir_stage->where;
  bool is_hoisted =
      !footprint->own_loops && !is_guarded && !(footprint->is_local && body->has_staged_operands);
  double iterations =
      iterations_of(t, is_hoisted ? moving_loops(body, footprint) : footprint->loops);
  // Nothing that is loaded from global memory stays in a register across a barrier.
  if (footprint->is_load && body->has_staged_operands)
    iterations = most(iterations, iterations_of(t, footprint->loops) / STAGED_STEPS);
  double words = points * most(footprint->access.node->bytes / 4.0, 0.5);
  if (footprint->is_load) {
    count_access(t, &footprint->access, footprint->loops, points, iterations, footprint->is_local);
    // Straight-line code takes its loads a few rows at a time.
    t->loaded += footprint->loops ? 2 * points : least(points, MOST_LOADED / 2.0);
    t->reg_tile->values += access_is_data_dependent(&footprint->access)
                               ? 2 * points
                               : least(points, MOST_LOADED / 2.0);
    if (footprint->edge) t->reg_tile->edge_loads += points * iterations;
    if (footprint->edge == EDGE_WRAPPED) t->reg_tile->wrapped_loads += points * iterations;
    if (footprint->edge) t->reg_tile->edge_length += points;
    double *steps = footprint->is_local ? &t->shared_steps : &t->loop_steps;
    if (iterations > 1)
      *steps = most(*steps, iterations * most(words / LOADS_IN_FLIGHT * SUM_UNROLL, 1));
    if (!footprint->is_local && iterations <= 1) t->far += words;
    return;
  }
  const Operations *operations = footprint_operations(body, footprint, t->reg_tile->size);
  double copies = points * unshared_part(footprint, t->reg_tile->size);
  t->reg_tile->length +=
      copies * count_operations_of(t, operations, copies * iterations) / most(footprint->steps, 1);
  // A point that several others use lives until the last of them.
  if (footprint->access.taps > 1 && operations_total(operations) > 0 &&
      points < footprint->access.taps * t->reg_tile->points)
    t->reg_tile->values +=
        least(points * footprint->access.node->func->types.count, MOST_LOADED / 2.0);
  if (!footprint->own_loops) return;
  double nests = footprint->nests * footprint->access.taps;
  t->reg_tile->length += LOOP_LENGTH * nests + points;
  count_instructions(t, GPU_ITERATIONS, nests * iterations * (footprint->steps + 1));
  t->sums += most(words, points) / footprint->nests;
}

static void count_atomics(Tally *t, double steps) {
  const StageNode *stage = t->body->stage;
  const Device *gpu = t->body->device;
  double warp = gpu->subgroups.size, lanes = stage->lane < 0 ? 1 : t->reg_tile->size[stage->lane];
  double atomics = t->reg_tile->points * stage->node->func->types.count;
  Pattern pattern = access_pattern(&stage->write, stage->lane, warp * lanes);
  // A warp that is wider than its lane's axis goes on along another.
  double rows = stage->lane < 0 ? 1 : warp * lanes / stage_extent(stage, stage->lane);
  double lines = most(most(pattern.rows, rows),
                      pattern.stride * lanes * stage->node->bytes * warp / gpu->cache_line);
  count(t, GPU_ATOMICS, pattern.is_gathered ? atomics * steps : 0);
  count(t, GPU_ATOMIC_LINES, atomics * steps * least(most(lines, 1), warp));
  count_instructions(t, GPU_GLOBAL_ACCESSES, atomics * steps);
  t->reg_tile->length += NARROW * atomics;
}

static void count_own_stage(Tally *t) {
  const StageNode *stage = t->body->stage;
  RegisterTile *reg_tile = t->reg_tile;
  double steps = iterations_of(t, stage->ordered), latency = t->body->device->rates.memory_latency;
  bool is_local = stage->node->place != PLACE_ROOT;
  reg_tile->length +=
      reg_tile->points *
      count_operations_of(t, stage_operations(t->body, reg_tile->size), reg_tile->points * steps);
  if (stage->ordered) count_instructions(t, GPU_ITERATIONS, steps);
  bool accumulates = stage->ordered && !(stage->write.axes & stage->ordered);
  if (stage->is_atomic)
    count_atomics(t, steps);
  else
    count_access(t, &stage->write, 0, reg_tile->points, accumulates ? 2 : steps, is_local);
  if (accumulates) t->sums += reg_tile->points * most(stage->node->bytes / 4.0, 1);
  // A scatter reads what it has just written, one step after another.
  if (stage->ordered && !accumulates && !stage->is_scan && !stage->is_atomic)
    count(t, is_local ? GPU_SHARED_WAITS : GPU_SCATTER_WAITS, steps * reg_tile->points * latency);
  // There are registers for only so many loads to be in flight.
  if (t->far > 0) count(t, GPU_WAITS, most(t->far / LOADS_IN_FLIGHT, 1) * latency);
  count(t, stage->is_scan ? GPU_SCAN_WAITS : GPU_LOOP_WAITS, t->loop_steps * latency);
  count(t, GPU_SHARED_WAITS, t->shared_steps / SUM_UNROLL * latency);
  count(t, GPU_CHAIN, reg_tile->instructions / reg_tile->points);
  count(t, GPU_BESIDE_CHAIN, reg_tile->instructions * (1 - 1 / reg_tile->points));
}

bool count_gpu_tile(const Model *model, const Body *body, RegisterTile *reg_tile) {
  const Device *gpu = body->device;
  Tally t = {body, reg_tile};
  vec_each (footprint, body->footprints) count_footprint(&t, footprint);
  vec_each (invariant, body->invariants) count_footprint(&t, invariant);
  count_own_stage(&t);
  reg_tile->values += t.sums;
  // A fit to what ptxas gives the corpus's kernels, which is typically within a third.
  reg_tile->registers = BASE_REGISTERS + 1.5 * t.sums + least(t.loaded, MOST_REGISTERS) / 5 +
                        least(reg_tile->values, 2 * MOST_REGISTERS) / 20;
  each_axis (a, body->ragged & first_axes(MAX_DIMENSIONS))
    count(&t, GPU_RAGGED,
          reg_tile->instructions / gpu->rates.instructions * log2(reg_tile->size[a]));
  count(&t, GPU_LONG_CODE,
        reg_tile->instructions / gpu->rates.instructions *
            log2(most(reg_tile->length / SHORT_CODE, 1)));
  // For choosing among a member's tiles: other warps hide most of its waiting.
  double warps = (double)gpu->processor_threads / gpu->subgroups.size;
  for (int i = FIRST_OPERATION_FEATURE; i < GPU_FEATURES; i++)
    reg_tile->cycles += model->weights.value[i] * reg_tile->work.count[i] /
                        (model->weights.table[i].resource == RESOURCE_WAITING ? warps : 1);
  reg_tile->cycles += model->weights.value[GPU_ROUNDS] / gpu->rates.instructions;
  return reg_tile->points == 1 ||
         (reg_tile->length <= model->longest && reg_tile->points <= MOST_POINTS &&
          reg_tile->registers <= MOST_REGISTERS && t.loaded < MOST_LOADED);
}

// A small matrix of sums over a long run of steps, as partial results of one are.
static void offer_all_sums(Model *model, Body *body) {
  const StageNode *stage = body->stage;
  TileSize size = single_point();
  each_axis (a, stage->free & ~AXIS(stage->lane) & first_axes(MAX_DIMENSIONS))
    if (stage_extent(stage, a) <= LONGEST_PACKED && is_fixed(stage->dynamic[a]))
      size.along[a] = (uint8_t)stage_extent(stage, a);
  offer_register_tile(model, body, &size);
}

void list_gpu_tiles(Model *model, Body *body) {
  static const uint8_t long_columns[] = {2, 4, 8, 16, 0}, columns[] = {2, 4, 8, 0};
  const StageNode *stage = body->stage;
  TileSize plain = single_point(), whole = whole_narrow_axes(stage);
  // Sums in registers may gain from two accesses' worth.
  int widest = body->device->narrow_vector_bytes / body->narrowest *
               (body->has_loops && body->narrowest == 4 ? 2 : 1);
  for (int lanes = 1; lanes <= widest && lanes <= stage_extent(stage, stage->lane); lanes *= 2) {
    plain.along[stage->lane] = whole.along[stage->lane] = (uint8_t)lanes;
    offer_unrolled(model, body, plain, lanes <= 2 ? long_columns : columns);
    if (memcmp(&whole, &plain, sizeof whole) != 0)
      offer_unrolled(model, body, whole, lanes <= 2 ? long_columns : columns);
    if (lanes == 1 && stage->ordered) offer_all_sums(model, body);
    // A few offsets of a search, say, beside the rows that share their loads.
    each_axis (a, lanes == 1 ? stage->free & ~AXIS(stage->lane) & first_axes(MAX_DIMENSIONS) : 0) {
      double extent = stage_extent(stage, a);
      if (extent <= NARROW || extent > 2 * NARROW || !is_fixed(stage->dynamic[a])) continue;
      TileSize both = whole;
      both.along[a] = (uint8_t)extent;
      offer_unrolled(model, body, both, columns);
    }
  }
}
