// The kernel in which each warp multiplies by itself, with operands that it loads into registers.
// All the threads fill the ring, and a barrier separates one pass from the next.
//
//   for pass in 0..passes + stages - 1 {
//     wait for the oldest stage;  barrier
//     start to fill the stage of `pass`;  multiply that of `pass - stages + 1`
//   }
#include "lowering/contract/tensor_cores/plan.h"

enum { WORDS = 4 }; // Of an operand, for 16 lines and one slice of the sum.

typedef struct Multiplier {
  const Block *b;
  Expr stage, is_last;
  Map loaded; // For the slice at hand: the registers of each operand.
} Multiplier;

// Each of the four matrices takes its addresses from eight lanes. A row operand wants its two
// halves of lines first, and a column operand its two halves of the slice.
static Expr matrix_address(const Multiplier *m, const Tile *tile, int side, Expr first_line,
                           int slice) {
  Ir *ir = m->b->ir;
  Expr lane = m->b->lane, eighth = make_by(ir, OP_MOD, lane, 8);
  Expr halves[] = {make_by(ir, OP_MOD, make_by(ir, OP_DIV, lane, 8), 2),
                   make_by(ir, OP_DIV, lane, 16)};
  Expr lines = make2(ir, OP_ADD, make_by(ir, OP_DIV, first_line, 8), halves[side]);
  Expr summed = make_by(ir, OP_ADD, halves[!side], 2 * (int64_t)slice);
  bool is_transposed = tile->source->is_transposed;
  Expr line = make2(ir, OP_ADD, make_by(ir, OP_MUL, is_transposed ? summed : lines, 8), eighth);
  return shared_address(m->b, make2(ir, OP_ADD, tile_start(ir, tile, m->stage, m->is_last),
                                    chunk_offset(ir, tile, line, is_transposed ? lines : summed)));
}

static Expr *load_words(Code *code, Multiplier *m, const Operand *operand, int side,
                        Expr first_line, int lines, int slice) {
  Ir *ir = code->ir;
  Expr *words = map_get(&m->loaded, operand), zero = expr_int(ir, TYPE_U32, 0);
  if (words) return words;
  const Tile *tile = tile_of(m->b->plan, operand);
  int count = lines / BLOCK_ROWS * WORDS;
  Array registers = code_array(code, "fragment", &zero, 1, make_index(ir, count), MEMORY_REGISTER);
  for (int i = 0; i < count; i += WORDS) {
    Expr operands[] = {
        expr_var(ir, registers.buffers[0]), make_index(ir, i),
        matrix_address(m, tile, side,
                       make_by(ir, OP_ADD, first_line, (int64_t)i / WORDS * BLOCK_ROWS), slice)};
    code_instruction(
        code,
        (Instruction){INSTRUCTION_LOAD_MATRICES, .is_transposed = {tile->source->is_transposed}},
        operands, COUNT_OF(operands));
  }
  words = code_let_all(code, "word", flattened(ir, registers, count), count);
  ir_put(ir, &m->loaded, operand, words);
  return words;
}

static void multiply(Code *code, const Products *p, const Product *product, Symbol *sums,
                     int blocks, int columns, const Expr *a, const Expr *b) {
  Ir *ir = code->ir;
  Instruction instruction = {INSTRUCTION_WARP_MULTIPLY, .types = {instruction_type(p, product, 0),
                                                                  instruction_type(p, product, 1)}};
  for (int block = 0; block < blocks; block++) {
    for (int column = 0; column < columns; column += BLOCK_COLUMNS) {
      const Expr *x = a + (ptrdiff_t)block * WORDS, *y = b + (ptrdiff_t)column / BLOCK_COLUMNS * 2;
      Expr operands[] = {expr_var(ir, sums),
                         make_index(ir, fragment_index(columns, block, column)),
                         x[0],
                         x[1],
                         x[2],
                         x[3],
                         y[0],
                         y[1]};
      code_instruction(code, instruction, operands, COUNT_OF(operands));
    }
  }
}

static void multiply_inner(Code *code, Multiplier *m, const Fragments *f) {
  const Plan *plan = m->b->plan;
  const Products *p = plan->p;
  for (int slice = 0; slice < slices_of(p, p->inner.items, plan->depth); slice++) {
    Code own = code_scope(code);
    m->loaded = (Map){0};
    for (int k = 0; k < p->inner.count; k++) {
      const Product *product = &p->inner.items[k];
      Expr *a = load_words(&own, m, product->operands[0], 0, f->row, BLOCK_ROWS, slice);
      Expr *b = load_words(&own, m, product->operands[1], 1, make_index(code->ir, 0),
                           plan->tile.steps, slice);
      multiply(&own, p, product, f->inner[k], 1, plan->tile.steps, a, b);
    }
  }
}

// `chained` is null, or as chain_fragments gives it.
static void multiply_outer(Code *code, Multiplier *m, const Fragments *f, Expr **chained) {
  const Plan *plan = m->b->plan;
  const Products *p = plan->p;
  int slices = slices_of(p, p->outer.items, plan->tile.steps);
  for (int slice = 0; slice < slices; slice++) {
    Code own = code_scope(code);
    m->loaded = (Map){0};
    for (int k = 0; k < p->outer.count; k++) {
      const Product *product = &p->outer.items[k];
      Expr *b = load_words(&own, m, product->operands[1], 1, f->column, f->columns, slice);
      for (int piece = 0; piece < plan->pieces; piece++) {
        Expr *a = chained ? chained[k] + (ptrdiff_t)(piece * slices + slice) * WORDS
                          : load_words(&own, m, product->operands[0], 0, f->row,
                                       f->blocks * BLOCK_ROWS, slice);
        multiply(&own, p, product, f->outer[k], f->blocks, f->columns, a, b);
      }
    }
  }
}

typedef struct Position {
  Expr step_tile, number; // As for pass_at.
  Expr stage;
} Position;

static Position position_of(Code *code, const Plan *plan, const Work *work, Expr pass) {
  Ir *ir = code->ir;
  Expr stage = make_by(ir, OP_MUL, make_by(ir, OP_MOD, pass, plan->stages), plan->stage_bytes);
  Expr number = code_take_digit(code, "number", &pass, plan->passes);
  return (Position){make2(ir, OP_ADD, work->begin, pass), number,
                    make_by(ir, OP_ADD, stage, plan->ring)};
}

static void fill_stage(Code *code, const Block *b, const Loader *loaders, const Work *work,
                       Position at) {
  Pass pass = pass_at(b, work, at.step_tile, at.number);
  // Copies first, so that they are under way while the others are computed.
  for (int computed = 0; computed < 2; computed++) {
    for (int i = 0; i < b->plan->tiles.count; i++) {
      if ((loaders[i].tile->source->kind == SOURCE_COMPUTED) != computed) continue;
      Code own = code_if(code, is_in_stage(b->ir, loaders[i].tile, pass.is_last));
      fill_tile(&own, b, &loaders[i], &pass, at.stage);
    }
  }
}

static void multiply_stage(Code *code, const Block *b, const Fragments *f, const Work *work,
                           Position at) {
  Multiplier m = {b, at.stage, pass_at(b, work, at.step_tile, at.number).is_last};
  if (!b->plan->p->inner.count) {
    multiply_outer(code, &m, f, NULL);
    return;
  }
  Code first = code_if(code, make_by(b->ir, OP_EQ, at.number, 0));
  clear_inner_sums(&first, b, f);
  multiply_inner(code, &m, f);
  Code last = code_if(code, m.is_last);
  multiply_outer(&last, &m, f, chain_fragments(&last, b, f, work, at.step_tile));
}

static void wait_for_copies(Code *code, int in_flight) {
  Stmt *wait = stmt_new(code->ir, STMT_ASYNC_WAIT);
  wait->groups_in_flight = in_flight;
  code_add(code, wait);
  code_barrier(code);
}

void contract_by_warps(Code *host, const Plan *plan, const Parts *parts) {
  Ir *ir = host->ir;
  const Products *p = plan->p;
  int threads = plan->down * plan->across * WARP;
  KernelNeeds needs = {p->program->target->gpu.tensor_cores.warp_capability,
                       .min_blocks = resident_blocks(plan)};
  Expr block, thread, number, zero = make_index(ir, 0);
  Code code = code_cooperative_kernel(host, p->def->stage, count_work(p, parts, plan->tile),
                                      threads, &needs, &block, &thread);
  describe_tiles(host, "mma.sync", plan->tile, plan->stages);
  Block b = start_block(&code, plan, parts, thread);
  Work work = work_at(&code, p, parts, plan->tile, block);
  Expr warp = make_by(ir, OP_DIV, thread, WARP);
  Fragments f = start_fragments(&code, &b, warp, zero);
  Loader *loaders = ir_array(ir, Loader, plan->tiles.count);
  Pass start = resident_pass(&b, &work);
  for (int i = 0; i < plan->tiles.count; i++) {
    loaders[i] = prepare_loader(&code, &b, &plan->tiles.items[i], &work, thread, threads);
    if (loaders[i].tile->is_resident) fill_tile(&code, &b, &loaders[i], &start, zero);
  }
  Expr passes = code_let(&code, "passes",
                         make2(ir, OP_MUL, make2(ir, OP_SUB, work.end, work.begin), plan->passes));
  Code body =
      code_loop(&code, "pass", make_by(ir, OP_ADD, passes, plan->stages - 1), LOOP_SERIAL, &number);
  code_last(&code)->loop.stays_rolled = true;
  wait_for_copies(&body, plan->stages - 2);
  Code ahead = code_if(&body, make2(ir, OP_LT, number, passes));
  fill_stage(&ahead, &b, loaders, &work, position_of(&ahead, plan, &work, number));
  code_add(&body, stmt_new(ir, STMT_ASYNC_COMMIT));
  Expr ready = make_by(ir, OP_SUB, number, plan->stages - 1);
  Code behind = code_if(&body, make2(ir, OP_LE, zero, ready));
  multiply_stage(&behind, &b, &f, &work,
                 position_of(&behind, plan, &work, make_by(ir, OP_MAX, ready, 0)));
  wait_for_copies(&code, 0);
  store_fragments(&code, &b, &f, &work,
                  make_by(ir, OP_MUL, warp, (int64_t)p->outer.count * PATCH_BYTES));
}
