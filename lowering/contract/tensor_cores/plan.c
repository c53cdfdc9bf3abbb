// Chooses the tile of a tensor-core kernel, and lays out its shared memory.
//
// Each candidate is timed roughly for the typical sizes: a pass takes as long as its products or
// its loads, whichever is slower, and the blocks run in waves.
#include "lowering/contract/tensor_cores/plan.h"

#include "ir/analysis/range.h"

#include <math.h>

enum {
  MOST_DEPTH_BYTES = 512, // Of a pass.
  MOST_STAGES = 6,
  MOST_GROUPS = 3,
  MOST_WARPS = 8,
  // Of a multiprocessor, in a cycle:
  PRODUCT_BYTES = 4096, // Rows times columns times the bytes of steps that it multiplies,
  LOADED_BYTES = 44,    // and bytes from the cache.
  SCORES = 14,          // Elements of a chained operand that it makes.
  RESULTS = 12,
  COMPUTED_ELEMENTS = 12,
  PRODUCER_BYTES = 28, // That the threads of one group start to copy.
  BLOCK_CYCLES = 1500, // To fill and drain the ring.
  CHAIN_CYCLES = 600,  // Of waiting, in each pass from one product to the next.
  JOIN_CYCLES = 5000,
  PART_CYCLES = 250, // That the join waits for each part.
  BUSY_WARPS = 8,    // Fewer leave a multiprocessor idle.
};

static bool is_f32(Type t) { return type_equal(t, TYPE_F32); }

// Weights are at most 1, so a sum of a few 16-bit numbers holds each to the precision of an f32.
static bool is_split(const Products *p, const Product *product) {
  Expr e = product->operands[0]->value;
  while (e->op == OP_SELECT && e->args[2] == expr_int(p->ir, e->type, 0)) e = e->args[1];
  return p->weight && e == expr_var(p->ir, p->weight) &&
         product->operands[1]->value->type.bits == 16;
}

Type instruction_type(const Products *p, const Product *product, int side) {
  Type a = product->operands[0]->value->type, b = product->operands[1]->value->type;
  if (is_split(p, product)) return b;
  if (a.bits == 8) return product->operands[0]->is_chained ? (Type){0} : side ? b : a;
  if (type_equal(a, b) && !is_f32(a)) return a;
  bool may_shorten = p->program->target->gpu.tensor_cores.takes_tf32 && !p->inner.count;
  return may_shorten && (is_f32(a) || is_f32(b)) ? TYPE_F32 : (Type){0};
}

int slices_of(const Products *p, const Product *product, int summed) {
  return summed * type_bytes(instruction_type(p, product, 1)) / SLICE_BYTES;
}

const Tile *tile_of(const Plan *plan, const Operand *operand) {
  vec_each (tile, plan->tiles)
    if (tile->source->operand == operand) return tile;
  ir_bug(plan->p->ir, "an operand has no tile");
}

static int side_of(const Plan *plan, ModeGroup group) {
  return group == GROUP_ROWS      ? plan->tile.rows
         : group == GROUP_COLUMNS ? plan->tile.columns
         : group == GROUP_STEPS   ? plan->tile.steps
                                  : plan->depth;
}

// ---- Shared memory

static Tile *add_tile(Plan *plan, const TileSource *s) {
  const Operand *o = s->operand;
  Tile tile = {s, side_of(plan, line_group(s)), side_of(plan, chunk_group(s)),
               .is_resident = o->summed == GROUP_DEPTH && o->lines == GROUP_ROWS, .map = -1};
  tile.bytes =
      (int)round_up64((int64_t)tile.length * type_bytes(s->type), PANEL_BYTES) * tile.lines;
  if (plan->by_groups && takes_tensor_copies(plan->p, s, side_of(plan, o->summed)))
    tile.map = plan->maps++;
  ir_push(plan->p->ir, &plan->tiles, tile);
  return &vec_last(plan->tiles);
}

// A stage starts with the tiles of every pass. Those of the last and of the others share the rest.
static bool place_tiles(Plan *plan, const TileSource *sources, int count) {
  bool has_earlier = !expr_is_int(plan->passes, 1);
  int common = 0;
  for (int i = 0; i < count; i++) {
    Tile *tile = add_tile(plan, &sources[i]);
    // One group cannot compute operands as fast as the others multiply them.
    if (plan->by_groups && sources[i].kind == SOURCE_COMPUTED && !tile->is_resident) return false;
    if (sources[i].operand->lines != GROUP_STEPS) continue;
    tile->offset = common;
    common += tile->bytes;
  }
  int last = common, earlier = common;
  vec_each (tile, plan->tiles) {
    if (tile->source->operand->lines == GROUP_STEPS) continue;
    int *end = tile->is_resident ? &earlier : &last;
    tile->offset = *end;
    *end += tile->bytes;
    tile->home = plan->ring;
    if (tile->is_resident) plan->ring += tile->bytes;
  }
  plan->stage_bytes = has_earlier && earlier > last ? earlier : last;
  return true;
}

static bool lay_out(Plan *plan, const TileSource *sources, int count) {
  const Products *p = plan->p;
  const SharedMemory *shared = &p->program->target->gpu.shared;
  if (!place_tiles(plan, sources, count)) return false;
  int warps = plan->down * plan->across * (plan->by_groups ? GROUP_THREADS / WARP : 1);
  int patches = warps * p->outer.count * PATCH_BYTES;
  // Groups store one tile while the ring fills for the next. Warps are done with the ring by then.
  int room = plan->by_groups ? shared->max_bytes - shared->reserved_bytes - patches - BARRIER_BYTES
                             : p->program->target->gpu.tensor_cores.shared_bytes;
  bool is_computed = false;
  vec_each (tile, plan->tiles) is_computed |= tile->source->kind == SOURCE_COMPUTED;
  int usual = plan->by_groups ? MOST_STAGES : p->inner.count || is_computed ? 2 : 3;
  plan->stages = (int)min64((room - plan->ring) / plan->stage_bytes,
                            p->asked.stages ? max64(p->asked.stages, 2) : usual);
  int end = plan->ring + plan->stages * plan->stage_bytes;
  plan->patches = plan->by_groups ? end : 0;
  plan->barriers = (int)max64(end, plan->patches + patches);
  plan->shared_bytes = plan->barriers + (plan->by_groups ? BARRIER_BYTES : 0);
  return plan->stages >= 2;
}

// ---- Candidates

// Divides the tile among warps or groups. False if a thread would run out of registers.
static bool divide(Plan *plan) {
  const Products *p = plan->p;
  TileShape tile = plan->tile;
  int unit = plan->by_groups ? GROUP_BLOCK_ROWS : BLOCK_ROWS, blocks = tile.rows / unit;
  if (tile.rows % unit) return false;
  plan->down = p->inner.count
                   ? blocks
                   : (int)min64(blocks, plan->by_groups || tile.rows <= tile.columns ? 2 : 4);
  plan->across = p->inner.count || plan->by_groups
                     ? 1
                     : (int)min64(MOST_WARPS / plan->down, tile.columns / PATCH_COLUMNS);
  if (blocks % plan->down || plan->down > (plan->by_groups ? MOST_GROUPS : MOST_WARPS) ||
      tile.columns % (plan->across * PATCH_COLUMNS))
    return false;
  plan->registers = blocks / plan->down * tile.columns / plan->across / 2 * p->outer.count;
  if (!p->inner.count)
    return plan->registers <= (plan->by_groups ? 128 : 64) ||
           (tile.rows == unit && tile.columns == 64);
  plan->registers +=
      tile.steps / 2 * p->inner.count + tile.steps / 4 * plan->pieces * p->outer.count;
  return plan->registers <= (plan->by_groups && plan->down == MOST_GROUPS ? 128 : 192);
}

int resident_blocks(const Plan *plan) {
  enum { SPARE_REGISTERS = 64, MOST_BLOCKS = 6 };
  const Device *gpu = &plan->p->program->target->gpu;
  if (plan->by_groups) return 1;
  int threads = plan->down * plan->across * WARP, registers = plan->registers + SPARE_REGISTERS;
  // The loads of a computed tile are in flight together.
  vec_each (tile, plan->tiles)
    if (tile->source->kind == SOURCE_COMPUTED && !tile->is_resident)
      registers += tile->lines * tile->length / threads / 2;
  int by_memory = gpu->shared.processor_bytes / (plan->shared_bytes + gpu->shared.reserved_bytes);
  return (int)max64(
      min64(min64(gpu->processor_registers / (threads * registers), by_memory), MOST_BLOCKS), 1);
}

static double tiles_in(const Products *p, ModeGroup group, int side) {
  return ceil((double)typical_size(p, group) / side);
}

static double pass_cycles(const Plan *plan) {
  const Products *p = plan->p;
  TileShape tile = plan->tile;
  double multiplied = 0, loaded = 0, filling = 0;
  vec_each (product, p->outer)
    multiplied += (double)tile.columns * tile.steps * type_bytes(instruction_type(p, product, 1)) *
                  plan->pieces;
  double passes = tiles_in(p, GROUP_DEPTH, plan->depth ? plan->depth : 1);
  vec_each (product, p->inner)
    multiplied += passes * tile.steps * plan->depth * type_bytes(instruction_type(p, product, 1));
  vec_each (t, plan->tiles) {
    const Operand *o = t->source->operand;
    double used = fmin((double)typical_size(p, o->lines) / side_of(plan, o->lines), 1);
    if (t->is_resident) continue;
    loaded += t->bytes * used;
    if (t->source->kind == SOURCE_COMPUTED)
      filling += (double)t->lines * t->length / COMPUTED_ELEMENTS;
    else if (t->map < 0 && plan->by_groups)
      filling += (double)t->bytes / PRODUCER_BYTES;
  }
  double cycles = multiplied * tile.rows / PRODUCT_BYTES;
  // While one group makes weights, the others multiply.
  if (p->inner.count)
    cycles = (cycles + (double)tile.rows * tile.steps / SCORES + CHAIN_CYCLES) /
             (plan->by_groups ? sqrt(plan->down) : 1);
  // Warps fill their own tiles, and wait for those loads unless another block runs meanwhile.
  if (!plan->by_groups)
    cycles =
        (cycles + filling) * (1 + 1.0 / resident_blocks(plan)) *
        sqrt(fmax((double)BUSY_WARPS / (plan->down * plan->across * resident_blocks(plan)), 1));
  double feeding = fmax(loaded / LOADED_BYTES, filling);
  return fmax(cycles, feeding) + 0.1 * fmin(cycles, feeding);
}

static double cycles_of(const Plan *plan) {
  const Products *p = plan->p;
  TileShape tile = plan->tile;
  double processors = p->program->target->gpu.rates.processors,
         batches = (double)typical_size(p, GROUP_BATCH);
  double tiles =
      batches * tiles_in(p, GROUP_ROWS, tile.rows) * tiles_in(p, GROUP_COLUMNS, tile.columns);
  double parts = (double)typical_index(
      p->program, count_parts(p, tile, make_index(p->ir, (int64_t)processors)), INT32_MAX);
  double results =
      fmin((double)typical_size(p, GROUP_ROWS), tile.rows) * tile.columns * p->outer.count;
  double block = ceil(tiles_in(p, GROUP_STEPS, tile.steps) / parts) * pass_cycles(plan) +
                 (double)BLOCK_CYCLES / resident_blocks(plan) + results / RESULTS;
  double waves = tiles * parts / processors;
  // Blocks of warps share a multiprocessor, and blocks under a mask end at different times.
  waves = plan->by_groups && !has_uneven_rows(p) ? ceil(waves) : fmax(waves + 0.3, 1);
  return waves * block +
         (parts > 1
              ? JOIN_CYCLES + parts * (PART_CYCLES + tiles * results / RESULTS / processors * 3)
              : 0);
}

// One pass takes the typical depth, unless that leaves too little room for stages.
static void choose_depth(Plan *plan, bool is_shallow) {
  const Products *p = plan->p;
  Ir *ir = p->ir;
  int bytes = type_bytes(instruction_type(p, p->inner.items, 0));
  int64_t most = (is_shallow ? PANEL_BYTES : MOST_DEPTH_BYTES) / bytes;
  plan->depth = (int)round_up64(min64(typical_size(p, GROUP_DEPTH), most), SLICE_BYTES / bytes);
  Expr passes = divide_rounding_up(ir, group_extent(p, GROUP_DEPTH), make_index(ir, plan->depth));
  plan->passes = make_by(ir, OP_MAX, passes, 1);
}

// How far a side is from the one that the schedule asks for, which outweighs any cost.
static double distance(int side, int asked) { return asked ? fabs(log2((double)side / asked)) : 0; }

static void consider(Plan plan, const TileSource *sources, int count, Plan *best, double *least) {
  const Products *p = plan.p;
  if (!divide(&plan) || !lay_out(&plan, sources, count)) return;
  double off = distance(plan.tile.rows, p->asked.rows) +
               distance(plan.tile.columns, p->asked.columns) +
               distance(plan.tile.steps, p->asked.steps);
  double cost = log2(cycles_of(&plan)) + 100 * off;
  if (cost >= *least) return;
  *least = cost;
  *best = plan;
}

bool plan_kernel(const Products *p, const TileSource *sources, int count, bool by_groups,
                 Plan *plan) {
  static const int rows[] = {16, 32, 64, 128, 192, 256}, columns[] = {32, 64, 96, 128, 192, 256};
  Plan like = {p, by_groups, .passes = make_index(p->ir, 1), .pieces = 1};
  vec_each (product, p->outer) {
    Type type = instruction_type(p, product, 1);
    if (is_split(p, product)) like.pieces = type.code == CODE_BFLOAT ? 3 : 2;
    // Groups multiply signed by unsigned bytes only under much later drivers.
    if (by_groups && !type_equal(type, instruction_type(p, product, 0))) return false;
  }
  vec_each (product, p->inner)
    if (by_groups && !type_equal(instruction_type(p, product, 1), instruction_type(p, product, 0)))
      return false;
  int panel = PANEL_BYTES / type_bytes(instruction_type(p, p->outer.items, 1));
  double least = INFINITY;
  for (int is_shallow = 0; is_shallow < 2 && least == INFINITY; is_shallow++) {
    if (p->inner.count) choose_depth(&like, is_shallow);
    for (int steps = p->inner.count && !by_groups ? panel / 2 : panel;
         steps <= (p->inner.count || p->asked.steps ? 2 : 1) * panel; steps *= 2) {
      for (int i = 0; i < COUNT_OF(rows) * COUNT_OF(columns); i++) {
        like.tile = (TileShape){rows[i / COUNT_OF(columns)], columns[i % COUNT_OF(columns)], steps};
        consider(like, sources, count, plan, &least);
      }
    }
  }
  return least < INFINITY;
}
