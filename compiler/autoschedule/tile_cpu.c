// What a register tile takes on a CPU: vectors along the lane, perhaps several, and copies of those
// along other axes.
#include "compiler/autoschedule/tile_cpu.h"

#include <math.h>

enum { POINTER_REGISTERS = 9 };
enum { WORKING_REGISTERS = 3 }; // For the operands of a loop's sums.

static double iterations_of(const Tally *t, Axes loops) {
  if (!moves_with_lanes(t, loops)) return box_volume(t->body->box, loops);
  return box_volume(t->body->box, loops & ~AXIS(t->lane)) *
         ceil(span_extent(t->body->box[t->lane]) / t->lanes);
}

// Returns the instructions of one of the `times`.
static double count_operations_of(Tally *t, const Operations *operations, bool is_vector,
                                  double times) {
  double all = 0;
  for (int k = 0; k < OPERATION_KINDS; k++) {
    double n = operations->count[k];
    if (is_vector) n = most(n, operations->bytes[k] * t->lanes / t->width);
    bool is_plain = k != OPERATION_DIVIDE && k != OPERATION_MATH;
    count(t, !is_vector && is_plain ? CPU_SCALAR : FIRST_OPERATION_FEATURE + k, n * times);
    all += n;
  }
  return all;
}

// The bytes of cache that a load takes over all its loops. Sets `fresh` to the share of those that
// the next register tile in the row does not use.
static double cache_bytes(const Tally *t, const Footprint *footprint, double *fresh) {
  const Access *access = &footprint->access;
  const Node *node = access->node;
  const Body *body = t->body;
  // A scan goes on to other rows with each step.
  Axes loops = footprint->loops & ~(body->stage->is_scan ? body->stage->ordered : 0);
  double bytes = node->bytes, rows = 1;
  *fresh = 0;
  for (int d = 0; d < node->dimensions; d++) {
    const Index *index = &access->index[d];
    double extent = span_extent(index->offsets), advance = 0;
    for (int i = 0; i < index->count; i++) {
      int a = index->terms[i].axis;
      bool is_loop = loops & AXIS(a);
      double points = is_loop              ? span_extent(body->box[a])
                      : a < MAX_DIMENSIONS ? t->reg_tile->size[a]
                                           : 1;
      extent += least(fabsf(index->terms[i].factor), extent) * (points - 1);
      if (a == t->lane && !is_loop) advance = fabsf(index->terms[i].factor) * points;
    }
    if (index->data_dependent) extent *= iterations_of(t, loops & index->data_dependent);
    extent = least(extent, span_extent(node->region[d]));
    *fresh = most(*fresh, least(advance / extent, 1));
    *(node_stride(node, d) > 0 ? &bytes : &rows) *= extent;
  }
  return rows * most(bytes, body->device->cache_line);
}

static void count_load(Tally *t, const Footprint *footprint, double points, double iterations) {
  const Body *body = t->body;
  const Access *access = &footprint->access;
  RegisterTile *reg_tile = t->reg_tile;
  // A dot product's operand is either shuffled into pairs or fours or, if it is the same in all
  // lanes, loaded for several steps at once and broadcast.
  bool is_uniform = !moves_with_lanes(t, access->axes);
  double steps = footprint->loops && !has_lanes_along_steps(body->stage) ? body->dot_steps : 0;
  if (steps > 0)
    count(t, CPU_SHUFFLES,
          points * iterations * (is_uniform ? 1 / steps / steps : vectors_of(t, 2)));
  t->has_nests = footprint->nests > 1;
  reg_tile->length +=
      count_cpu_access(t, access, body->stage->is_scan ? 0 : footprint->loops, points,
                       iterations / (steps > 0 && is_uniform ? steps : 1), footprint->edge);
  t->has_nests = false;
  double rows = footprint->loops && !footprint->is_local;
  each_axis (a, access->axes & body->stage->free & first_axes(MAX_DIMENSIONS))
    if (isinf(access_stride(access, (int)a))) rows *= t->unrolled.along[a];
  t->pointers += rows;
  double fresh, bytes = cache_bytes(t, footprint, &fresh);
  if (!body->has_staged_operands || !footprint->is_local) {
    reg_tile->bytes += bytes;
    reg_tile->fresh_bytes += bytes * fresh;
  }
  if (!footprint->is_local && fresh > 0 &&
      node_points(access->node) * access->node->bytes > body->device->rates.l2)
    t->streams += bytes / most(t->lanes * access->node->bytes, body->device->cache_line) * fresh;
}

static void count_loop(Tally *t, double entries, double steps, double chain, double sums) {
  count(t, CPU_ITERATIONS, entries * (steps / most(t->body->dot_steps, 1) + 4));
  t->chain += entries * steps * t->body->device->rates.add_latency * chain;
  if (sums <= t->sums) return;
  t->sums = sums;
  t->sum_steps = entries * steps;
}

static void count_footprint(Tally *t, const Footprint *footprint) {
  const Body *body = t->body;
  const Access *access = &footprint->access;
  double points = footprint_points(footprint, t->unrolled.along, body->stage->axes);
  Axes loops = footprint->own_loops ? footprint->loops : moving_loops(body, footprint);
  // What does not fit in registers is loaded again in each iteration.
  bool is_cheap = !moves_with_lanes(t, access->axes) || access_stride(access, t->lane) == 1;
  if (footprint->is_load && is_cheap &&
      points * vectors_of(t, access->node->bytes) > body->device->registers / 2.0)
    loops = footprint->loops;
  if (body->stage->ir_stage && body->stage->ir_stage->where)
    loops |= footprint->loops & body->stage->ordered & ~body->stage->picked;
  double iterations = iterations_of(t, loops);
  bool is_vector = moves_with_lanes(t, access->axes);
  const Operations *operations =
      footprint->is_load ? NULL : footprint_operations(body, footprint, t->unrolled.along);
  if (t->lane >= 0 && !(access->axes & AXIS(t->lane)) && !loops && !footprint->own_loops) {
    // It is hoisted out of the row, though only so many values stay in registers.
    double instructions = points * (operations ? operations_total(operations) : 1);
    t->reg_tile->row_instructions += instructions;
    t->reg_tile->length += instructions;
    if (footprint->is_load)
      count(t, CPU_SCALAR_LOADS, points * overflow(points, body->device->registers / 2.0));
    return;
  }
  if (footprint->is_load) {
    count_load(t, footprint, points, iterations);
    return;
  }
  double part = unshared_part(footprint, t->unrolled.along);
  double each = part * count_operations_of(t, operations, is_vector, part * points * iterations);
  double vectors = points * (is_vector ? vectors_of(t, access->node->bytes) : 1);
  t->reg_tile->length += points * each / most(footprint->steps, 1);
  if (!footprint->own_loops) {
    if (each > 0) t->live = most(t->live, vectors);
    return;
  }
  double nests = footprint->nests * access->taps;
  t->reg_tile->length += LOOP_LENGTH * nests + points;
  count_loop(t, iterations * nests, footprint->steps, footprint->chain, vectors / nests);
  if (footprint->has_data_guard) count(t, CPU_BRANCHES, points * iterations * footprint->steps);
}

static void count_own_stage(Tally *t) {
  const StageNode *stage = t->body->stage;
  RegisterTile *reg_tile = t->reg_tile;
  double copies = reg_tile->points / t->lanes, steps = iterations_of(t, stage->ordered);
  reg_tile->length += copies * count_operations_of(t, stage_operations(t->body, t->unrolled.along),
                                                   t->lanes > 1, copies * steps);
  if (stage->has_data_guard) count(t, CPU_BRANCHES, copies * steps);
  bool accumulates = stage->ordered && !(stage->write.axes & stage->ordered);
  reg_tile->length +=
      count_cpu_access(t, &stage->write, 0, copies, accumulates ? 2 : steps, EDGE_NONE);
  if (accumulates) {
    count_loop(t, 1, steps, stage->chain, copies * vectors_of(t, stage->node->bytes));
    if (moves_with_lanes(t, stage->ordered))
      count(t, CPU_SHUFFLES, copies * (2 * log2(t->lanes) + vectors_of(t, stage->node->bytes)));
    return;
  }
  count(t, CPU_ITERATIONS, steps);
  if (!stage->ordered) return;
  // Each step loads what an earlier one stored.
  double chain = steps * t->body->device->rates.add_latency * (1 + stage->chain);
  bool goes_by_rows = stage->is_scan && t->lanes > 1 && access_stride(&stage->write, t->lane) == 1;
  if (stage->is_scan) *(goes_by_rows ? &reg_tile->chain : &t->chain) += chain;
}

// With its short steps unrolled, the choices that they make fold, and their loops go.
static void unroll_short_steps(Tally *t) {
  enum { LONGEST = 600 };
  const StageNode *stage = t->body->stage;
  RegisterTile *reg_tile = t->reg_tile;
  double copies = box_volume(stage->box, stage->short_steps);
  if (reg_tile->length * copies > LONGEST || t->body->has_staged_operands || t->body->dot_steps ||
      has_lanes_along_steps(stage) || stage->is_scan || stage->is_scheduled)
    return;
  reg_tile->unrolled_steps = stage->short_steps;
  reg_tile->length *= copies;
  count(t, CPU_ITERATIONS, iterations_of(t, stage->ordered) * (1 / copies - 1));
}

static double share_at_edges(const Tally *t) {
  double inside = 1;
  each_axis (a, t->body->stage->free & first_axes(MAX_DIMENSIONS))
    inside *= 1 - edge_share(t->body, (int)a, t->reg_tile->size[a],
                             (int)a == t->lane ? EDGE_CLAMPED : EDGE_GUARDED);
  if (has_lanes_along_steps(t->body->stage))
    inside *= 1 - edge_share(t->body, t->lane, t->lanes, EDGE_CLAMPED);
  return 1 - inside;
}

static void count_hazards(Tally *t) {
  const Body *body = t->body;
  const Device *cpu = body->device;
  RegisterTile *reg_tile = t->reg_tile;
  Work *work = &reg_tile->work;
  double instructions = reg_tile->instructions;
  // Short loops overlap in the processor's pipeline.
  work_count(work, CPU_STALLS,
             most(t->chain - instructions / cpu->rates.instructions, 0) *
                 (body->stage->is_scan ? 1 : overflow(instructions, cpu->rates.window)));
  each_axis (a, body->ragged & first_axes(MAX_DIMENSIONS))
    work_count(work, CPU_RAGGED, instructions * log2(reg_tile->size[a]) / NARROW);
  work_count(work, CPU_SPILLED_SUMS,
             most(t->sums + WORKING_REGISTERS - cpu->registers, 0) * t->sum_steps);
  work_count(work, CPU_SPILLED_POINTERS, most(t->pointers - POINTER_REGISTERS, 0) * t->sum_steps);
  work_count(work, CPU_SPILLED_VALUES, overflow(t->live, cpu->registers) * instructions);
  work_count(work, CPU_LONG_CODE, overflow(reg_tile->length, cpu->rates.decoded) * instructions);
  work_count(work, CPU_EDGE_CODE, t->edge * instructions);
  reg_tile->tail_lanes =
      work->count[CPU_GATHERED] + work->count[CPU_GATHERED_NARROW] + work->count[CPU_SCATTERED];
  // There a sum is stored in each step.
  if (t->lanes > 1 && access_stride(&body->stage->write, t->lane) > 1)
    reg_tile->tail_lanes += 2 * reg_tile->points * iterations_of(t, body->stage->ordered);
  if (!body->stage->ordered || body->stage->is_scan) t->streams += reg_tile->points / t->lanes;
  work_count(work, CPU_STREAMS,
             most(t->streams - cpu->rates.prefetched_rows, 0) * vectors_of(t, 4));
}

bool count_cpu_tile(const Model *model, const Body *body, RegisterTile *reg_tile) {
  int lane = body->stage->lane;
  int packed = reg_tile->packed_axis = packed_axis(body, reg_tile->size);
  Tally t = {body,
             reg_tile,
             lane,
             .lanes = 1,
             .width = body->device->narrow_vector_bytes,
             .channels = packed < 0 ? 1 : reg_tile->size[packed]};
  for (int a = 0; a < MAX_DIMENSIONS; a++) {
    bool is_vector = (a == lane || a == packed) && reg_tile->size[a] > 1;
    t.unrolled.along[a] = is_vector ? 1 : reg_tile->size[a];
    t.vector_axes |= is_vector ? AXIS(a) : 0;
    t.lanes *= is_vector ? reg_tile->size[a] : 1;
  }
  t.edge = share_at_edges(&t);
  vec_each (footprint, body->footprints) count_footprint(&t, footprint);
  vec_each (invariant, body->invariants) count_footprint(&t, invariant);
  count_own_stage(&t);
  unroll_short_steps(&t);
  count_hazards(&t);
  reg_tile->cycles =
      work_cycles(&model->weights, &reg_tile->work) * (1 + reg_tile->length / model->code_budget);
  // Copies along narrow axes share so much that they get more room.
  double vectors = reg_tile->points / least(t.lanes, t.width / body->narrowest);
  return vectors <= 1 || reg_tile->length <= model->longest * (vectors <= NARROW ? 2 : 1);
}

static bool has_transposed_load(const Body *body) {
  vec_each (footprint, body->footprints)
    if (footprint->is_load && !access_is_data_dependent(&footprint->access) &&
        access_stride(&footprint->access, body->stage->lane) > MAX_STRIDE)
      return true;
  return false;
}

static void offer_lanes(Model *model, Body *body, int lanes) {
  static const uint8_t for_loops[] = {2, 3, 4, 5, 6, 8, 12, 16, 0}, plain[] = {2, 4, 8, 0},
                       for_squares[] = {2, 4, 8, 16, 0};
  const StageNode *stage = body->stage;
  const uint8_t *factors = body->has_loops             ? for_loops
                           : has_transposed_load(body) ? for_squares
                                                       : plain;
  TileSize sizes[] = {single_point(), whole_narrow_axes(stage)};
  // A definition that is shorter than its vector cannot shift inwards, and would be all tail.
  double extent = stage_extent(stage, stage->lane);
  if (lanes > UINT8_MAX ||
      (stage->ir_stage && stage->ir_stage->index ? lanes >= 2 * extent : lanes > extent))
    return;
  if (stage->dynamic[stage->lane] & DYNAMIC_FEW && lanes > sure_extent(stage, stage->lane) &&
      lanes * body->narrowest > body->device->narrow_vector_bytes)
    return;
  for (int i = 0; i < COUNT_OF(sizes); i++) {
    bool is_new = !i;
    for (int a = 0; a < MAX_DIMENSIONS; a++) is_new |= sizes[i].along[a] > 1;
    sizes[i].along[stage->lane] = (uint8_t)lanes;
    if (is_new) offer_unrolled(model, body, sizes[i], factors);
  }
}

void list_cpu_tiles(Model *model, Body *body) {
  const StageNode *stage = body->stage;
  TileSize whole = whole_narrow_axes(stage);
  offer_register_tile(model, body, &whole);
  int width = body->device->narrow_vector_bytes, fullest = width / body->narrowest;
  int lanes = (int)least(fullest, width / 4.0), period = body->period[stage->lane];
  while (lanes > 2 && (lanes > stage_extent(stage, stage->lane) / (lanes > NARROW ? 2 : 1)))
    lanes /= 2;
  // A shorter vector may be transposed, or share a quotient.
  if (has_transposed_load(body) || (period > NARROW && period < lanes))
    lanes = (int)most(lanes / 2.0, 2);
  // Packed channels fill a vector with fewer pixels, and a square of those can be transposed.
  whole.along[stage->lane] = 2;
  if (packed_axis(body, whole.along) >= 0)
    lanes = (int)most(least(lanes, fullest / (double)NARROW), 2);
  for (; lanes < fullest; lanes *= 2) offer_lanes(model, body, lanes);
  for (int vectors = 1; vectors <= NARROW; vectors++)
    if (vectors == 1 || (body->has_loops && (vectors != 3 || !has_lanes_along_steps(stage))) ||
        (period && fullest % period && vectors * fullest % period == 0))
      offer_lanes(model, body, vectors * fullest);
}
