// Multiplies tiles with no matrix instructions: each thread has a register tile of sums.
//
//   for each 4 steps { load 8x4 of a and 4x8 of b; sums[8][8] += a * b }
//
// That loop stays rolled, which keeps the kernel quick to compile.
#include "lowering/contract/portable/block.h"

// How many steps an iteration takes: a vector of f32, or one of bytes if they go four at a time.
enum { STEPS_AT_ONCE = 4, DOT_TERMS = 4, DOTTED_STEPS_AT_ONCE = 16 };

static Expr owner(Code *code, const Block *b) {
  (void)code;
  return b->thread;
}

static void clear(Code *code, const Sums *sums, int product, Symbol *cells) {
  Expr zero = expr_int(code->ir, sums->products[product].sum->type, 0);
  for (int i = 0; i < sums->cells[0] * sums->cells[1]; i++) buffer_set(code, cells, i, zero);
}

static void add(Code *code, const Sums *sums, int product, Symbol *to, Symbol *from) {
  (void)product;
  Ir *ir = code->ir;
  for (int i = 0; i < sums->cells[0] * sums->cells[1]; i++)
    buffer_set(code, to, i, make2(ir, OP_ADD, buffer_get(ir, to, i), buffer_get(ir, from, i)));
}

static void scale(Code *code, const Sums *sums, int product, Symbol *cells, Symbol *factors) {
  (void)product;
  Ir *ir = code->ir;
  for (int i = 0; i < sums->cells[0] * sums->cells[1]; i++) {
    Expr factor = *read_run(ir, factors, own_line(ir, sums, 0, i / sums->cells[1]), 1);
    buffer_set(code, cells, i, make2(ir, OP_MUL, buffer_get(ir, cells, i), factor));
  }
}

static void write(Code *code, const Sums *sums, int product, Symbol *cells, int band, Tile to,
                  Expr row) {
  (void)product;
  Ir *ir = code->ir;
  Expr values[CHUNK_BYTES];
  for (int j = 0; j < sums->cells[1]; j += sums->runs[1]) {
    for (int i = 0; i < sums->runs[1]; i++)
      values[i] = buffer_get(ir, cells, band * sums->cells[1] + j + i);
    write_run(code, to.buffer, tile_index(ir, to, row, own_line(ir, sums, 1, j)), values,
              sums->runs[1]);
  }
}

// A thread's factors in `count` steps, line by line.
static Expr *read_factors(Ir *ir, const Sums *sums, int side, Tile tile, Expr first, int count) {
  Expr *values = ir_array(ir, Expr, sums->cells[side] * count);
  int lines = tile.is_transposed ? sums->runs[side] : 1, steps = tile.is_transposed ? 1 : count;
  for (int i = 0; i < sums->cells[side]; i += lines) {
    for (int k = 0; k < count; k += steps) {
      Expr index = tile_index(ir, tile, own_line(ir, sums, side, i), make_by(ir, OP_ADD, first, k));
      const Expr *run = read_run(ir, tile.buffer, index, lines * steps);
      for (int e = 0; e < lines * steps; e++)
        values[(i + e % lines) * count + k + e / lines] = run[e];
    }
  }
  return values;
}

static Expr add_terms(Ir *ir, Expr sum, const Expr *a, const Expr *b, int terms) {
  if (terms == 1)
    return make2(ir, OP_ADD, sum,
                 make2(ir, OP_MUL, make_cast(ir, sum->type, *a), make_cast(ir, sum->type, *b)));
  Expr args[] = {sum, vector_of(ir, a, terms), vector_of(ir, b, terms)};
  return expr_intern(ir, &(ExprNode){OP_DOT_PRODUCTS, sum->type, .count = 3, .args = args});
}

static void multiply_by(Code *code, const Sums *sums, Tile (*factors)[2], int terms) {
  Ir *ir = code->ir;
  int count = terms > 1 ? DOTTED_STEPS_AT_ONCE : STEPS_AT_ONCE, columns = sums->cells[1];
  Expr group;
  Code body =
      code_loop(code, "steps", make_index(ir, factors[0][0].steps / count), LOOP_SERIAL, &group);
  Expr first = make_by(ir, OP_MUL, group, count);
  for (int n = 0; n < sums->count; n++) {
    const Expr *a = read_factors(ir, sums, 0, factors[n][0], first, count),
               *b = read_factors(ir, sums, 1, factors[n][1], first, count);
    for (int k = 0; k < count; k += terms) {
      for (int i = 0; i < sums->cells[0] * columns; i++) {
        int row = i / columns * count, column = i % columns * count;
        buffer_set(
            &body, sums->open[n], i,
            add_terms(ir, buffer_get(ir, sums->open[n], i), a + row + k, b + column + k, terms));
      }
    }
  }
}

static void multiply(Code *code, const Block *b, const Sums *sums, Tile (*factors)[2],
                     const Fetches *fetches) {
  (void)fetches;
  Support dots = b->gpu->features[DEVICE_DOT_PRODUCTS];
  for (int i = 0; i < sums->count; i++)
    if (type_is_float(sums->products[i].sum->type)) dots = SUPPORT_NONE;
  if (dots != SUPPORT_SOME) {
    multiply_by(code, sums, factors, dots == SUPPORT_ALL ? DOT_TERMS : 1);
    return;
  }
  Code without, with = code_if_feature(code, DEVICE_DOT_PRODUCTS, &without);
  multiply_by(&with, sums, factors, DOT_TERMS);
  multiply_by(&without, sums, factors, 1);
}

// Each step may add an error of 2^-24, and the language allows 1e-4 in all.
const Multiplier scalar_multiplier = {.most_sums = 64,
                                      .longest_run = 1024,
                                      .owner = owner,
                                      .clear = clear,
                                      .add = add,
                                      .scale = scale,
                                      .write = write,
                                      .multiply = multiply};
