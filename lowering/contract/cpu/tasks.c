// A contraction on a CPU, in the manner of BLIS.
//
//   in parallel, pack the operands that many tiles read
//   in parallel, for each tile {
//     for each block of steps {
//       pack the block's other operands
//       for each strip of rows, for each panel of columns: the micro-kernel
//     }
//     store the results
//   }
//
// A tile's sums and a block's columns stay in the L2 cache, and a strip in L1. In a chain, a
// block's row operands come from the inner products, which are computed in the same way.
//
// If several tasks share each sum, they save their parts, and a second round of tasks joins them.
#include "lowering/contract/cpu/plan.h"

#include "lowering/contract/stages.h"

static void allocate_sums(Code *code, const Plan *plan, MultiplicationList products) {
  vec_each (m, products)
    code_allocate(code, (*m)->sums,
                  make_index(plan->ir, (int64_t)plan->most[GROUP_ROWS] * (*m)->pitch));
}

static void allocate_blocks(Code *code, const Plan *plan) {
  Ir *ir = plan->ir;
  allocate_sums(code, plan, plan->inner);
  vec_each (packed, plan->packed)
    code_allocate(
        code, (*packed)->local,
        packed_words(plan, *packed, make_index(ir, plan->most[(*packed)->operand->lines])));
}

// Neighbouring tasks, which one thread takes in turn, have the same rows.
static Tile tile_of_task(Code *code, const Plan *plan, Expr *task) {
  Ir *ir = plan->ir;
  Tile tile = {0};
  for (ModeGroup g = GROUP_COLUMNS; g >= GROUP_ROWS; g--) {
    Expr first = make2(ir, OP_MUL, take_digit(code, "tile", task, plan->tiles[g]), plan->side[g]);
    tile.first[g] = code_let(code, "first", first);
    Expr left = make2(ir, OP_MIN, make2(ir, OP_SUB, plan->extent[g], tile.first[g]), plan->side[g]);
    tile.count[g] = code_let(code, "count", make_by(ir, OP_MAX, left, 1));
  }
  tile.batch = take_digit(code, "batch", task, plan->extent[GROUP_BATCH]);
  tile.spot = spot_at(code, plan->p, tile.spot, GROUP_BATCH, tile.batch);
  tile.spot.exists[GROUP_BATCH] = expr_bool(ir, true);
  return tile;
}

// Loops over a group's blocks. `begin` is the start of one.
static Code each_block(Code *code, const Plan *plan, Tile *tile, ModeGroup group, Expr begin,
                       Expr blocks, Expr end, Expr *block) {
  Ir *ir = plan->ir;
  int most = plan->most[group];
  Code body = code_loop(code, "block", blocks, LOOP_SERIAL, block);
  tile->first[group] = code_let(&body, "first", offset_by(ir, begin, *block, most));
  tile->count[group] = code_let(&body, "count",
                                make3(ir, OP_CLAMP, make2(ir, OP_SUB, end, tile->first[group]),
                                      make_index(ir, 0), make_index(ir, most)));
  return body;
}

// Block 0 replaces the sums. `rows_are_stale` is false if the task's buffers still hold the row
// operands.
static void multiply_all(Code *code, const Plan *plan, MultiplicationList products,
                         const Tile *tile, Expr block, Expr rows_are_stale) {
  Ir *ir = plan->ir;
  Map found = {0};
  vec_each (m, products) {
    Panels panels[2];
    for (int side = 0; side < 2; side++) {
      const Packed *packed = (*m)->packed[side];
      if (!map_get(&found, packed)) {
        Panels own =
            find_panels(code, plan, packed, tile, side ? expr_bool(ir, true) : rows_are_stale);
        ir_put(ir, &found, packed, arena_copy(&ir->arena, &own, sizeof own));
      }
      panels[side] = *(const Panels *)map_get(&found, packed);
    }
    multiply_block(code, plan, *m, tile, panels, make_by(ir, OP_NE, block, 0));
  }
}

// Room for the inner products in f64, if their depth is too great for an f32 to stay accurate.
static Array allocate_inner_totals(Code *code, const Plan *plan, Expr is_deep) {
  Ir *ir = plan->ir;
  Expr like[MAX_PRODUCTS];
  for (int i = 0; i < plan->inner.count; i++) {
    Type sum = plan->inner.items[i]->kernel.sum;
    like[i] = expr_int(ir, type_is_float(sum) ? TYPE_F64 : sum, 0);
  }
  Expr length = make_index(ir, (int64_t)plan->most[GROUP_ROWS] * plan->inner.items[0]->pitch);
  return code_array(code, "inner_totals", like, plan->inner.count,
                    make3(ir, OP_SELECT, is_deep, length, make_index(ir, 0)), MEMORY_HEAP);
}

static void multiply_inner(Code *code, const Plan *plan, Tile tile, Expr is_first) {
  Ir *ir = plan->ir;
  int run = accurate_blocks(plan, GROUP_DEPTH);
  Expr depth = plan->extent[GROUP_DEPTH], block;
  Expr blocks = make_by(ir, OP_MAX, count_of(ir, depth, plan->most[GROUP_DEPTH]), 1);
  Expr is_deep = make2(ir, OP_LT, make_index(ir, run), blocks);
  Array totals = allocate_inner_totals(code, plan, is_deep);
  Code body = each_block(code, plan, &tile, GROUP_DEPTH, make_index(ir, 0), blocks, depth, &block);
  multiply_all(&body, plan, plan->inner, &tile, make_by(ir, OP_MOD, block, run),
               make2(ir, OP_OR, is_first, make_by(ir, OP_NE, blocks, 1)));
  Expr done = make_by(ir, OP_ADD, block, 1);
  Expr ends_run = make2(ir, OP_OR, make2(ir, OP_EQ, done, blocks),
                        make_by(ir, OP_EQ, make_by(ir, OP_MOD, done, run), 0));
  Code carry = code_rarely(&body, make2(ir, OP_AND, is_deep, ends_run), NULL);
  carry_inner_sums(&carry, plan, &tile, totals, make2(ir, OP_LE, make_index(ir, run), block));
}

static void use_tiles(Code *code, const Plan *plan, InstructionKind kind) {
  if (!plan->has_tiles) return;
  Code with = code_if(code, plan->has_tiles);
  code_instruction(&with, (Instruction){kind}, NULL, 0);
}

static void accumulate_part(Code *code, const Plan *plan, Tile tile, Expr part) {
  Ir *ir = plan->ir;
  int most = plan->most[GROUP_STEPS];
  StepRange range =
      step_range(code, plan->p, tile.spot, tile.first[GROUP_ROWS], plan->most[GROUP_ROWS]);
  Expr start = make2(ir, OP_MUL, part, plan->part_steps), block;
  Expr begin = make_by(ir, OP_MUL, make_by(ir, OP_DIV, range.begin, most), most);
  begin = code_let(code, "begin", make2(ir, OP_MAX, begin, start));
  Expr end = code_let(code, "end",
                      make2(ir, OP_MIN, range.end, make2(ir, OP_ADD, start, plan->part_steps)));
  Expr blocks = code_let(code, "blocks", count_of(ir, make2(ir, OP_SUB, end, begin), most));
  start_tile_sums(code, plan, &tile, make_by(ir, OP_LE, blocks, 0));
  allocate_blocks(code, plan);
  use_tiles(code, plan, INSTRUCTION_TILES_CONFIGURE);
  // A checked read may end the task early.
  Code work = code_around(code, stmt_new(ir, STMT_FINALLY));
  Code cleanup = {ir, stmt_new(ir, STMT_BLOCK), code->level};
  ir_push(ir, &code_last(code)->children, cleanup.block);
  use_tiles(&cleanup, plan, INSTRUCTION_TILES_RELEASE);

  Code body = each_block(&work, plan, &tile, GROUP_STEPS, begin, blocks, end, &block);
  if (plan->inner.count) {
    Expr is_first = make_by(ir, OP_EQ, block, 0);
    multiply_inner(&body, plan, tile, is_first);
    link_block(&body, plan, &tile, range, is_first);
  }
  multiply_all(&body, plan, plan->outer, &tile, block, expr_bool(ir, true));
}

static const char *describe_tasks(const Plan *plan) {
  static const char *const engines[] = {[ENGINE_MULTIPLY_ADD] = "multiply-add",
                                        [ENGINE_WORDS] = "dot products",
                                        [ENGINE_SQUARES] = "mmla",
                                        [ENGINE_TILES] = "AMX"};
  return ir_format(plan->ir, "%s: contract(%d, %d, %d)",
                   engines[plan->outer.items[0]->kernel.engine], plan->most[GROUP_COLUMNS],
                   plan->most[GROUP_ROWS], plan->most[GROUP_STEPS]);
}

void contract_on_cpu(Code *code, const Products *p) {
  Ir *ir = p->ir;
  Plan *plan = plan_on_cpu(code, p);
  pack_shared_operands(code, plan);
  Array saved = allocate_part_sums(code, plan);
  Expr round, task;
  Code rounds = code_loop(code, "round", make_by(ir, OP_MIN, plan->parts, 2), LOOP_SERIAL, &round);
  Expr multiplies = make_by(ir, OP_EQ, round, 0);
  Expr tiles =
      make2(ir, OP_MUL, make2(ir, OP_MUL, plan->tiles[GROUP_ROWS], plan->tiles[GROUP_COLUMNS]),
            plan->extent[GROUP_BATCH]);
  Expr parts = make3(ir, OP_SELECT, multiplies, plan->parts, make_index(ir, 1));
  Code body =
           each_task(&rounds, plan, describe_tasks(plan), make2(ir, OP_MUL, tiles, parts), &task),
       join, save;
  Tile tile = tile_of_task(&body, plan, &task);
  allocate_sums(&body, plan, plan->outer);
  for (int i = 0; i < plan->row_sums.count; i++)
    code_allocate(&body, plan->row_sums.buffers[i], make_index(ir, plan->most[GROUP_ROWS]));

  Code multiply = code_if_else(&body, multiplies, &join);
  accumulate_part(&multiply, plan, tile, task);
  join_saved_parts(&join, plan, &tile, saved);
  Code store = code_if_else(
      &body, make2(ir, OP_EQ, make_by(ir, OP_ADD, round, 1), make_by(ir, OP_MIN, plan->parts, 2)),
      &save);
  store_tile_results(&store, plan, &tile);
  save_part(&save, plan, &tile, saved, task);
}
