// The shapes that a kernel may have: its knobs, the block that they make, and its members' register
// tiles.
#include "compiler/autoschedule/shapes_gpu.h"

#include "compiler/autoschedule/features.h"

#include <math.h>

enum { SIZE_DIGITS = 33 }; // A knob's value holds a register tile's sizes as digits.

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

int list_gpu_knobs(const Model *model, const Group *group, Knob *knobs) {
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

double block_threads(const Group *group) {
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

void set_gpu_shape(Model *model, Group *group, const int *knobs) {
  static const int none[KNOB_COUNT] = {
      [KNOB_ROW_AXIS] = -1, [KNOB_STEP] = 1, [KNOB_WHOLE_AXIS] = -1};
  if (!group->root.body->stage->free) knobs = none;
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

double grown_threads(double threads, double count) {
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

bool is_in_registers(const Group *group, const Member *member) {
  return accumulator_stage(group) == &member->loops[member->node->stages.count - 1];
}

void fit_member(Model *model, Group *group, Member *member) {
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
