// Multiplies tiles with cooperative matrices: each subgroup has a grid of matrices of sums.
//
//   for each 16 steps { load 4 matrices of a and 4 of b; sums[4][4] += a * b }
//
// Which thread holds which element is the driver's secret. So whatever depends on a row or a column
// goes through shared memory.
#include "lowering/contract/portable/block.h"

static Instruction instruction_for(const Sums *sums, int product, InstructionKind kind) {
  const Operand *const *operands = sums->products[product].operands;
  return (Instruction){kind, MATRIX_OF_SUMS, {operands[0]->value->type, operands[1]->value->type}};
}

static Expr owner(Code *code, const Block *b) {
  Stmt *s = stmt_new(b->ir, STMT_INSTRUCTION);
  s->instruction.kind = INSTRUCTION_SUBGROUP_INDEX;
  Expr index = code_bind(code, s, "subgroup", TYPE_I32);
  s->symbol->range = (Range){0, b->plan.threads / b->gpu->matrices.threads - 1};
  return make_cast(b->ir, TYPE_INDEX, index);
}

// A load or a store.
static void move(Code *code, Instruction instruction, Symbol *matrices, int nth, Symbol *shared,
                 Expr index, int stride) {
  Ir *ir = code->ir;
  Expr operands[] = {expr_var(ir, matrices), make_index(ir, nth), expr_var(ir, shared), index,
                     make_index(ir, stride)};
  code_instruction(code, instruction, operands, COUNT_OF(operands));
}

static void combine(Code *code, Instruction instruction, Symbol *to, int i, Symbol *with, int j) {
  Ir *ir = code->ir;
  Expr operands[] = {expr_var(ir, to), make_index(ir, i), expr_var(ir, with), make_index(ir, j)};
  code_instruction(code, instruction, operands, COUNT_OF(operands));
}

static void clear(Code *code, const Sums *sums, int product, Symbol *cells) {
  for (int i = 0; i < sums->cells[0] * sums->cells[1]; i++)
    code_instruction(code, instruction_for(sums, product, INSTRUCTION_MATRIX_CLEAR),
                     (Expr[]){expr_var(code->ir, cells), make_index(code->ir, i)}, 2);
}

static void add(Code *code, const Sums *sums, int product, Symbol *to, Symbol *from) {
  for (int i = 0; i < sums->cells[0] * sums->cells[1]; i++)
    combine(code, instruction_for(sums, product, INSTRUCTION_MATRIX_ADD), to, i, from, i);
}

// With a stride of 0 between columns, each element of a matrix is its row's factor.
static void scale(Code *code, const Sums *sums, int product, Symbol *cells, Symbol *factors) {
  Code scope = *code;
  Symbol *spread = allocate_registers(&scope, "factors", TYPE_F32, 1);
  Instruction load = instruction_for(sums, product, INSTRUCTION_MATRIX_LOAD);
  load.is_transposed[0] = true;
  for (int i = 0; i < sums->cells[0]; i++) {
    move(&scope, load, spread, 0, factors, own_line(code->ir, sums, 0, i), 0);
    for (int j = 0; j < sums->cells[1]; j++)
      combine(&scope, instruction_for(sums, product, INSTRUCTION_MATRIX_SCALE), cells,
              i * sums->cells[1] + j, spread, 0);
  }
}

static void write(Code *code, const Sums *sums, int product, Symbol *cells, int band, Tile to,
                  Expr row) {
  Ir *ir = code->ir;
  for (int j = 0; j < sums->cells[1]; j++)
    move(code, instruction_for(sums, product, INSTRUCTION_MATRIX_STORE), cells,
         band * sums->cells[1] + j, to.buffer, tile_index(ir, to, row, own_line(ir, sums, 1, j)),
         tile_stride(to));
}

static Symbol *load_factors(Code *code, const Sums *sums, int product, int side, Tile tile,
                            int step) {
  Ir *ir = code->ir;
  Symbol *matrices = allocate_registers(code, side ? "b" : "a", tile.type, sums->cells[side]);
  Instruction load = instruction_for(sums, product, INSTRUCTION_MATRIX_LOAD);
  load.count = side;
  load.is_transposed[0] = tile.is_transposed;
  for (int i = 0; i < sums->cells[side]; i++)
    move(code, load, matrices, i, tile.buffer,
         tile_index(ir, tile, own_line(ir, sums, side, i), make_index(ir, step)),
         tile_stride(tile));
  return matrices;
}

static void multiply(Code *code, const Block *b, const Sums *sums, Tile (*factors)[2],
                     const Fetches *fetches) {
  Ir *ir = b->ir;
  int steps = device_matrix_steps(b->gpu, factors[0][0].type), columns = sums->cells[1];
  for (int step = 0; step < factors[0][0].steps; step += steps) {
    Code scope = *code;
    Symbol *loaded[2] = {0};
    for (int n = 0; n < sums->count; n++) {
      for (int side = 0; side < 2; side++)
        if (!n || factors[n][side].buffer != factors[n - 1][side].buffer)
          loaded[side] = load_factors(&scope, sums, n, side, factors[n][side], step);
      Code slice = fetches && !n
                       ? fetch_share(&scope, b, fetches, step / steps, factors[0][0].steps / steps)
                       : scope;
      for (int i = 0; i < sums->cells[0] * columns; i++) {
        Expr operands[] = {expr_var(ir, sums->open[n]), make_index(ir, i),
                           expr_var(ir, loaded[0]),     make_index(ir, i / columns),
                           expr_var(ir, loaded[1]),     make_index(ir, i % columns)};
        code_instruction(&slice, instruction_for(sums, n, INSTRUCTION_MATRIX_MULTIPLY), operands,
                         COUNT_OF(operands));
      }
    }
  }
}

const Multiplier matrix_multiplier = {.has_matrices = true,
                                      .most_sums = 128,
                                      .longest_run = 8192,
                                      .owner = owner,
                                      .clear = clear,
                                      .add = add,
                                      .scale = scale,
                                      .write = write,
                                      .multiply = multiply};
