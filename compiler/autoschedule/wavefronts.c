// Runs a recurrence over two dimensions as a wavefront, if its coordinates give too little
// parallelism.
//
//   f(x, y) = g(f(x - 1, y), f(x, y - 1)) over x, y   ->   wavefront().tile(x, y, ...).parallel(y)
//
// Its loops are scheduled here, and the search then places only what it reads.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/wavefronts.h"

#include <math.h>

enum {
  LEAST_SIDE = 16,
  // On a CPU:
  TASKS_PER_CORE = 2,
  LEAST_TASK = 1 << 16, // Operations that repay waking a thread.
  USUAL_TASK = 1 << 15,
  LEAST_WIDTH = 64,
  MOST_WIDTH = 4096,
  // On a GPU:
  TILE_SIDE = 64,
  ENOUGH_THREADS = 1 << 16,
  ENOUGH_COALESCED_THREADS = 1 << 13,
  LAUNCHES_PER_TILE = 4, // A tile takes about as long as this many small launches.
  LIGHT_POINT = 48,      // Operations that take less time than a barrier and a load.
};

typedef struct Choice {
  const StageNode *stage;
  ScheduleBuilder builder;
  Recurrence recurrence;
  int axes[2];
  double extents[2], sizes[2];
  Axes coordinates;
  int lane; // The coordinate that is innermost in memory, or -1.
} Choice;

static double power_of_two_near(double n) { return exp2(round(log2(most(n, 1)))); }

// How many diagonals of tiles there are.
static double diagonals(const Choice *c) {
  return ceil((c->extents[COLUMNS] + c->recurrence.skew * (c->extents[ROWS] - 1)) /
              c->sizes[COLUMNS]) +
         ceil(c->extents[ROWS] / c->sizes[ROWS]) - 1;
}

static double lanes_of(const Choice *c) {
  if (c->lane < 0) return 1;
  double extent = stage_extent(c->stage, c->lane);
  return least(extent,
               target_lanes(c->builder.graph->target, c->stage->node->func->types.items[0]));
}

// Tiles are wide, as memory is fastest in long runs, but each core should have some of a diagonal.
static bool fit_cpu(Choice *c) {
  const StageNode *stage = c->stage;
  double cores = c->builder.graph->target->cpu.rates.processors;
  if (box_volume(stage->box, c->coordinates) / lanes_of(c) >= cores) return false;
  double inner = c->lane < 0 ? 1 : stage_extent(stage, c->lane);
  double width = c->extents[COLUMNS] / (TASKS_PER_CORE * cores);
  width = c->sizes[COLUMNS] = least(most(power_of_two_near(width), LEAST_WIDTH), MOST_WIDTH);
  // Low tiles make more diagonals, so that fewer of them are the short ones at the corners.
  double height = least(c->extents[ROWS] / (TASKS_PER_CORE * cores), USUAL_TASK / width / inner);
  if (c->recurrence.skew) height = least(height, width / 2 / c->recurrence.skew);
  double operations = most(operations_total(&stage->operations), 2 * NARROW);
  c->sizes[ROWS] = power_of_two_near(most(height, LEAST_TASK / operations / width / inner));
  double tiles = c->extents[COLUMNS] * c->extents[ROWS] / (c->sizes[COLUMNS] * c->sizes[ROWS]);
  return tiles / diagonals(c) >= 2;
}

// What a tile would take of shared memory. An operand is often wider than what it reads, and may
// combine several reads.
static double shared_bytes(const Choice *c) {
  const Range *reach = c->recurrence.reach;
  double operands = 0;
  vec_each (read, c->stage->reads) {
    int sides = !!(read->axes & AXIS(c->axes[COLUMNS])) + !!(read->axes & AXIS(c->axes[ROWS]));
    if (read->node != c->stage->node) operands += most(read->node->bytes, 4) * sides / 2;
  }
  double width = c->sizes[COLUMNS] + 2, height = c->sizes[ROWS];
  return operands * width * height + c->stage->node->bytes *
                                         (width + (double)(reach[COLUMNS].hi - reach[COLUMNS].lo)) *
                                         (height + (double)(reach[ROWS].hi - reach[ROWS].lo));
}

static bool fit_gpu(Choice *c) {
  const Device *gpu = &c->builder.graph->target->gpu;
  double points = box_volume(c->stage->box, c->coordinates);
  bool coalesces = c->lane >= 0 && stage_extent(c->stage, c->lane) >= gpu->subgroups.size;
  if (points >= (coalesces ? ENOUGH_COALESCED_THREADS : ENOUGH_THREADS)) return false;
  for (int side = COLUMNS; side <= ROWS; side++)
    c->sizes[side] = least(TILE_SIDE, exp2(ceil(log2(c->extents[side]))));
  while (shared_bytes(c) > gpu->shared.oldest_bytes && c->sizes[COLUMNS] * c->sizes[ROWS] > 512)
    c->sizes[c->sizes[ROWS] >= c->sizes[COLUMNS] ? ROWS : COLUMNS] /= 2;
  if (!c->stage->planes) return true;
  // The alternative is a launch for each row, which is as good once a row fills the device.
  return points * c->extents[COLUMNS] < ENOUGH_THREADS &&
         diagonals(c) * LAUNCHES_PER_TILE < c->extents[ROWS];
}

// Returns the loops inside a tile. Those over tiles keep the variables' names.
static Names split_into_tiles(Choice *c, Names *tiles) {
  Names inner = {0};
  Directive tile = {DIRECTIVE_TILE};
  builder_apply(&c->builder, (Directive){DIRECTIVE_WAVEFRONT});
  for (int side = COLUMNS; side <= ROWS; side++) {
    tile.names[side] = builder_loop(&c->builder, c->axes[side]);
    tile.names[2 + side] =
        builder_fresh_name(&c->builder, tile.names[side], side ? "_row" : "_col");
    tile.values[side] = builder_number(&c->builder, c->sizes[side]);
    names_add(tiles, tile.names[side]);
    names_add(&inner, tile.names[2 + side]);
  }
  builder_apply(&c->builder, tile);
  return inner;
}

static void write_cpu(Choice *c) {
  ScheduleBuilder *builder = &c->builder;
  Names tiles = {0}, order = {0}, tasks = {0};
  Names inner = split_into_tiles(c, &tiles);
  const char *lane = c->lane < 0 ? NULL : builder_loop(builder, c->lane);
  bool is_transposed = c->stage->node->dense == c->recurrence.dimension[ROWS];
  names_add(&order, lane);
  for (int side = COLUMNS; side <= ROWS; side++)
    names_add(&order, inner.items[is_transposed && !c->recurrence.skew ? !side : side]);
  names_join(&order, &tiles);
  names_add(&tasks, tiles.items[ROWS]);
  each_axis (a, c->coordinates) {
    if ((int)a == c->lane) continue;
    names_add(&order, builder_loop(builder, (int)a));
    names_add(&tasks, builder_loop(builder, (int)a));
  }
  builder_reorder(builder, &order);
  builder_mark(builder, DIRECTIVE_PARALLEL, &tasks);
  if (lanes_of(c) >= NARROW)
    builder_apply(builder, (Directive){DIRECTIVE_VECTORIZE, .names = {lane},
                                       .values = {builder_number(builder, lanes_of(c))}});
}

static void write_gpu(Choice *c) {
  ScheduleBuilder *builder = &c->builder;
  Names tiles = {0}, blocks = {0}, order = {0}, serial = {0};
  Names inner = split_into_tiles(c, &tiles);
  names_add(&blocks, tiles.items[ROWS]);
  // A grid has two more axes, for the longest coordinates.
  for (Axes left = c->coordinates; left;) {
    int longest = __builtin_ctz(left);
    each_axis (a, left)
      if (stage_extent(c->stage, a) > stage_extent(c->stage, longest)) longest = (int)a;
    names_add(blocks.count < 3 ? &blocks : &serial, builder_loop(builder, longest));
    left &= ~AXIS(longest);
  }
  names_join(&order, &blocks);
  names_join(&order, &serial);
  builder_reorder(builder, &order);
  // Two cells by two halve the steps, each of which waits for a barrier and a load.
  for (int side = COLUMNS; side <= ROWS && operations_total(&c->stage->operations) <= LIGHT_POINT;
       side++)
    builder_unroll(builder, inner.items[side], 2);
  builder_mark(builder, DIRECTIVE_GPU_BLOCKS, &blocks);
  builder_mark(builder, DIRECTIVE_GPU_THREADS, &(Names){{inner.items[ROWS]}, 1});
}

static bool choose_wavefront(const Graph *graph, Rules *rules, const StageNode *stage) {
  Ir *ir = graph->ir;
  const Node *node = stage->node;
  Axes both = AXIS(node->dimensions) | AXIS(node->dimensions + 1);
  if (!stage->ordered && !(stage->planes && target_has_gpu(graph->target))) return false;
  if (stage->is_scheduled || stage->varying || node->rule.follows.kind ||
      !(node->rule.allowed & 1U << PLACE_ROOT) || why_no_wavefront(ir, stage->ir_stage) ||
      (stage->ordered != both && !stage->planes))
    return false;
  Choice c = {stage, .builder = {graph, stage->ir_stage}, recurrence_of(ir, stage->ir_stage),
              .coordinates = stage->free & ~both, .lane = -1};
  if (node->dense >= 0 && c.coordinates & AXIS(node->dense)) c.lane = node->dense;
  for (int side = COLUMNS; side <= ROWS; side++) {
    c.axes[side] = node->dimensions + side;
    c.extents[side] = stage_extent(stage, c.axes[side]);
    if (c.extents[side] < LEAST_SIDE) return false;
  }
  bool on_gpu = target_has_gpu(graph->target);
  if (on_gpu ? !fit_gpu(&c) : !fit_cpu(&c)) return false;
  c.builder.reason = "Tiles on one diagonal do not depend on each other.";
  (on_gpu ? write_gpu : write_cpu)(&c);
  keep_given(ir, rules, stage->ir_stage, (Given){0});
  rule_for(ir, rules, node->func)->allowed = 1U << PLACE_ROOT;
  return true;
}

bool choose_wavefronts(const Graph *graph, Rules *rules) {
  bool any = false;
  vec_each (node, graph->nodes) {
    vec_each (stage, (*node)->stages) any |= choose_wavefront(graph, rules, stage);
  }
  return any;
}
