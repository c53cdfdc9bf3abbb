// Divides a contraction into tiles for a CPU's cores, and its sums into blocks for their caches.
//
// The largest tile is fixed when the code is compiled. A call makes it smaller if there would be
// too few for its threads. Blocks and parts depend on the sizes alone, so results do not vary with
// the number of threads.
#include "lowering/contract/cpu/plan.h"

enum {
  LEAST_RUN = 4,
  // A sum is shared until there are so many tasks, each with a small tile and a long part.
  WANTED_TASKS = 64,
  SMALL_SIDE = 64,
  LEAST_PART_STEPS = 1024,
  TASKS_PER_THREAD = 4,
  EFFICIENT_AREA = 128 * 128,
  LEAST_TASK_WORDS = 1 << 16, // Products of words, that repay handing a task to another thread.
  MOST_HALVINGS = 8,
};

Code each_task(Code *code, const Plan *plan, const char *purpose, Expr count, Expr *task) {
  Code body = code_loop(code, "task", count, LOOP_PARALLEL, task);
  if (body.block == code->block) return body;
  code_last(code)->stage = plan->p->def->stage;
  code_last(code)->loop.is_independent = true;
  code_last(code)->loop.purpose = purpose;
  return body;
}

Expr take_digit(Code *code, const char *name, Expr *index, Expr count) {
  Ir *ir = code->ir;
  Expr rest = code_let(code, "rest", whole_quotient(ir, *index, count));
  Expr digit = make2(ir, OP_SUB, *index, make2(ir, OP_MUL, rest, count));
  *index = rest;
  return code_let(code, name, make_by(ir, OP_MAX, digit, 0));
}

// An f32 is rounded once more for each block, and by AMX for each 32 steps. With these limits, that
// and a kernel's own roundings are within what the language promises for long sums.
int accurate_blocks(const Plan *plan, ModeGroup summed) {
  enum { MOST_BLOCKS = 512, MOST_STEPS = 1 << 15 };
  return (int)min64(MOST_BLOCKS, MOST_STEPS / plan->most[summed]);
}

// ---- When the code is compiled

static void need_multiple(Plan *plan, ModeGroup group, int power_of_two) {
  if (plan->unit[group] < power_of_two) plan->unit[group] = power_of_two;
}

static Packed *add_packed(Plan *plan, const Operand *o, const MicroKernel *k, bool is_rows) {
  Ir *ir = plan->ir;
  vec_each (known, plan->packed) {
    const MicroKernel *other = (*known)->kernel;
    if ((*known)->operand == o && other->engine == k->engine && other->flips == k->flips &&
        type_equal(other->factors[!is_rows], k->factors[!is_rows]))
      return *known;
  }
  Packed *packed = ir_new(ir, Packed);
  const char *name =
      ir_format(ir, "%s.%s", plan->p->def->stage->func->name, is_rows ? "rows" : "columns");
  *packed = (Packed){o, k, is_rows, .local = symbol_buffer(ir, name, k->word, MEMORY_HEAP)};
  ir_push(ir, &plan->packed, packed);
  need_multiple(plan, o->lines, is_rows ? ROW_UNIT : k->columns);
  need_multiple(plan, o->summed, k->square * k->terms);
  return packed;
}

static Multiplication *add_multiplication(Plan *plan, const Product *product) {
  Ir *ir = plan->ir;
  Multiplication *m = ir_new(ir, Multiplication);
  m->kernel = choose_micro_kernel(plan, product);
  for (int side = 0; side < 2; side++)
    m->packed[side] = add_packed(plan, product->operands[side], &m->kernel, !side);
  m->sums = symbol_buffer(ir, ir_format(ir, "%s.sums", product->sum->name), product->sum->type,
                          MEMORY_HEAP);
  if (m->kernel.columns < plan->lanes) plan->lanes = m->kernel.columns;
  return m;
}

static bool is_read_in_vectors(const Products *p, ModeGroup group) {
  vec_each (o, p->operands)
    if ((*o)->dense == group) return true;
  return group == GROUP_COLUMNS || (group == GROUP_STEPS && p->inner.count);
}

// The longest run for which the innermost mode needs little padding, or 1.
static int choose_run(const Plan *plan, ModeGroup group) {
  ModeList modes = plan->p->groups[group];
  if (modes.count < 2) return plan->unit[group];
  int64_t typical = modes.items->typical;
  for (int run = plan->unit[group]; run >= LEAST_RUN && is_read_in_vectors(plan->p, group);
       run /= 2)
    if (round_up64(typical, run) * (run > LEAST_RUN ? 8 : 3) <= typical * (run > LEAST_RUN ? 9 : 4))
      return run;
  return 1;
}

// About `wanted`, but such that a typical extent is divided evenly.
static void choose_extent(Plan *plan, ModeGroup group, int wanted, int asked) {
  int unit = plan->unit[group];
  if (asked && asked < wanted) wanted = asked;
  wanted = (int)max64(wanted / unit, 1) * unit;
  int64_t typical = typical_size(plan->p, group), count = round_up64(typical, wanted) / wanted;
  plan->most[group] = (int)round_up64(round_up64(typical, count) / count, unit);
}

// Those of a row that keep a strip in the L1 cache.
static int block_steps(MultiplicationList products) {
  enum { ROW_BYTES = 1024 };
  int64_t steps = ROW_BYTES * 8;
  vec_each (m, products) steps = min64(steps, ROW_BYTES / type_bytes((*m)->kernel.factors[0]));
  return (int)steps;
}

// AMX is so fast that packing and traffic between caches need larger tiles to pay for them.
static int tile_scale(const Plan *plan) {
  return plan->outer.items[0]->kernel.engine == ENGINE_TILES ? 2 : 1;
}

static void choose_largest_tile(Plan *plan) {
  enum { CHAIN_ROWS = 192, CHAIN_STEPS = 256, CHAIN_COLUMNS = 256 };
  const Products *p = plan->p;
  if (plan->inner.count) {
    choose_extent(plan, GROUP_ROWS, CHAIN_ROWS, p->asked.rows);
    choose_extent(plan, GROUP_COLUMNS, CHAIN_COLUMNS, p->asked.columns);
    choose_extent(plan, GROUP_STEPS, CHAIN_STEPS * tile_scale(plan), p->asked.steps);
    choose_extent(plan, GROUP_DEPTH, block_steps(plan->inner), 0);
    return;
  }
  // The sums and a block's columns take about half of the L2 cache. CPUs with 512-bit vectors have
  // larger ones.
  int columns = plan->device->float_vector_bytes < 64 ? 128 : 256, rows = 256 * tile_scale(plan);
  // Rows that each task packs for itself are in that cache too.
  if (!is_stored_whole(p, p->outer.items->operands[0])) rows /= 2;
  choose_extent(plan, GROUP_ROWS, rows, p->asked.rows);
  choose_extent(plan, GROUP_COLUMNS, columns / plan->outer.count, p->asked.columns);
  choose_extent(plan, GROUP_STEPS, block_steps(plan->outer), p->asked.steps);
}

static void lay_out(Plan *plan) {
  Ir *ir = plan->ir;
  const Products *p = plan->p;
  vec_each (entry, plan->packed) {
    Packed *packed = *entry;
    int words = plan->most[packed->operand->summed] / packed->kernel->terms;
    packed->pitch = words * (packed->is_rows ? 1 : packed->kernel->columns) + LINE_WORDS;
  }
  vec_each (m, plan->outer) (*m)->pitch = plan->most[GROUP_COLUMNS] + LINE_WORDS;
  vec_each (m, plan->inner) (*m)->pitch = plan->most[GROUP_STEPS] + LINE_WORDS;
  int count = p->accumulators.count - p->outer.count;
  plan->row_sums = (Array){count, ir_array(ir, Symbol *, count)};
  for (int i = 0; i < count; i++) {
    const Symbol *sum = p->accumulators.items[p->outer.count + i];
    plan->row_sums.buffers[i] = symbol_buffer(ir, sum->name, sum->type, MEMORY_STACK);
  }
}

// ---- In a call

static Expr ask_runtime(Code *code, const char *name, const char *callee) {
  return code_bind(code, stmt_call(code->ir, NULL, callee, NULL, 0), name, TYPE_I32);
}

static Expr pieces(Ir *ir, Expr length, Expr each) {
  return make_by(ir, OP_ADD,
                 whole_quotient(ir, make_by(ir, OP_MAX, make_by(ir, OP_SUB, length, 1), 0), each),
                 1);
}

static void choose_parts(Code *code, Plan *plan) {
  Ir *ir = plan->ir;
  int block = plan->most[GROUP_STEPS];
  Expr steps = plan->extent[GROUP_STEPS], tiles = plan->extent[GROUP_BATCH];
  for (ModeGroup g = GROUP_ROWS; g <= GROUP_COLUMNS; g++)
    tiles = make2(ir, OP_MUL, tiles,
                  count_of(ir, plan->extent[g],
                           g == GROUP_COLUMNS && plan->inner.count ? plan->most[g] : SMALL_SIDE));
  Expr wanted = make2(ir, OP_MIN, whole_quotient(ir, make_index(ir, WANTED_TASKS), tiles),
                      make_by(ir, OP_DIV, steps, LEAST_PART_STEPS));
  Expr blocks = count_of(ir, steps, block), each = pieces(ir, blocks, wanted);
  bool rounds = plan->row_sums.count;
  vec_each (m, plan->outer) rounds |= type_is_float((*m)->kernel.sum);
  if (rounds) each = make_by(ir, OP_MIN, each, accurate_blocks(plan, GROUP_STEPS));
  each = code_let(code, "part_blocks", each);
  bool is_short = steps->range.hi < 2 * LEAST_PART_STEPS;
  plan->parts = is_short ? make_index(ir, 1) : code_let(code, "parts", pieces(ir, blocks, each));
  plan->part_steps = make_by(ir, OP_MUL, each, block);
}

// The side of each of `count` equal tiles.
static Expr even_side(const Plan *plan, ModeGroup group, Expr count) {
  return rounded_up(plan->ir, pieces(plan->ir, plan->extent[group], count), plan->unit[group]);
}

// A large tile is halved until threads have a few each, to even out their speeds. A small one is
// halved only if a fifth of their time would be idle.
static Expr wants_more_tasks(const Plan *plan, Expr tasks, Expr area) {
  Ir *ir = plan->ir;
  int64_t scale = (int64_t)tile_scale(plan) * tile_scale(plan);
  Expr steps = make2(ir, OP_MIN, plan->part_steps, plan->extent[GROUP_STEPS]);
  Expr least = make_index(ir, 2 * scale * LEAST_TASK_WORDS * plan->outer.items[0]->kernel.terms);
  Expr slots = make2(ir, OP_MUL, pieces(ir, tasks, plan->threads), plan->threads);
  Expr is_idle = make2(ir, OP_LT, make_by(ir, OP_MUL, tasks, 5), make_by(ir, OP_MUL, slots, 4));
  Expr are_few =
      make2(ir, OP_LT, tasks,
            make_by(ir, OP_MUL, make_by(ir, OP_SUB, plan->threads, 1), TASKS_PER_THREAD));
  Expr is_large = make2(ir, OP_LT, make_index(ir, scale * EFFICIENT_AREA), area);
  return make2(ir, OP_AND, make2(ir, OP_LE, least, make2(ir, OP_MUL, area, steps)),
               make2(ir, OP_OR, is_idle, make2(ir, OP_AND, is_large, are_few)));
}

// Halves the longer side of the tile for as long as that helps.
static void choose_sides(Code *code, Plan *plan) {
  Ir *ir = plan->ir;
  Expr tiles[2], sides[2], turn;
  for (int i = 0; i < 2; i++)
    tiles[i] = make_cast(ir, TYPE_I32,
                         count_of(ir, plan->extent[GROUP_ROWS + i], plan->most[GROUP_ROWS + i]));
  Array counts = code_variables(code, "tiles", tiles, 2, 1);
  Code body = code_loop(code, "halving", make_index(ir, MOST_HALVINGS), LOOP_SERIAL, &turn);
  Expr tasks = make2(ir, OP_MUL, plan->extent[GROUP_BATCH], plan->parts), can_halve[2];
  for (int i = 0; i < 2; i++) {
    tiles[i] = code_let(&body, "tiles", array_get(ir, counts, 0)[i]);
    tasks = make2(ir, OP_MUL, tasks, make_cast(ir, TYPE_INDEX, tiles[i]));
    sides[i] = code_let(&body, "side",
                        even_side(plan, GROUP_ROWS + i, make_cast(ir, TYPE_INDEX, tiles[i])));
    can_halve[i] = make2(ir, OP_LT, make_index(ir, plan->unit[GROUP_ROWS + i]), sides[i]);
  }
  Code halve = code_if(&body, wants_more_tasks(plan, tasks, make2(ir, OP_MUL, sides[0], sides[1])));
  // Each tile of a chain's columns would compute the inner products again.
  Expr by_columns = plan->inner.count
                        ? expr_bool(ir, false)
                        : make2(ir, OP_AND, can_halve[1], make2(ir, OP_LE, sides[0], sides[1]));
  Expr halves[] = {make2(ir, OP_AND, can_halve[0], make1(ir, OP_NOT, by_columns)), by_columns};
  for (int i = 0; i < 2; i++)
    tiles[i] = make3(ir, OP_SELECT, halves[i], make_by(ir, OP_MUL, tiles[i], 2), tiles[i]);
  array_set(&halve, counts, 0, tiles);
  for (ModeGroup g = GROUP_ROWS; g <= GROUP_COLUMNS; g++) {
    Expr count = make_cast(ir, TYPE_INDEX, array_get(ir, counts, 0)[g - GROUP_ROWS]);
    plan->side[g] =
        code_let(code, "side", make_by(ir, OP_MIN, even_side(plan, g, count), plan->most[g]));
    plan->tiles[g] = code_let(code, "tiles", pieces(ir, plan->extent[g], plan->side[g]));
  }
}

Plan *plan_on_cpu(Code *code, const Products *products) {
  Ir *ir = products->ir;
  Products *p = arena_copy(&ir->arena, products, sizeof *p);
  Plan *plan = ir_new(ir, Plan);
  *plan = (Plan){p, ir, &p->program->target->cpu};
  plan->lanes = device_lanes(plan->device, TYPE_F32);
  vec_each (product, p->outer) ir_push(ir, &plan->outer, add_multiplication(plan, product));
  vec_each (product, p->inner) ir_push(ir, &plan->inner, add_multiplication(plan, product));
  for (ModeGroup g = 0; g < GROUP_COUNT; g++) {
    if (plan->unit[g]) pad_group(p, g, plan->run[g] = choose_run(plan, g));
    plan->extent[g] =
        code_let(code, "extent", make_by(ir, OP_MAX, group_extent(p, g), g < GROUP_STEPS));
  }
  choose_largest_tile(plan);
  lay_out(plan);
  plan->threads = make_cast(ir, TYPE_INDEX, ask_runtime(code, "threads", "halide_get_num_threads"));
  choose_parts(code, plan);
  choose_sides(code, plan);
  vec_each (packed, plan->packed)
    if ((*packed)->kernel->engine == ENGINE_TILES && !plan->has_tiles)
      plan->has_tiles = make_by(ir, OP_NE, ask_runtime(code, "has_tiles", "weft_request_tiles"), 0);
  return plan;
}
