// A CPU's micro-kernels, which multiply a strip of packed rows by a panel of packed columns.
//
//   for each word { b = the panel's vectors;  for each row r { sums[r] += broadcast(a[r]) * b } }
//
// Vector kernels start from 0, and add to the tile's sums at their end, which keeps a long sum
// accurate. AMX rounds just once for each 32 steps, and so can start from the tile's sums.
#include "lowering/contract/cpu/plan.h"

enum { TILE_SIDE = 16, CACHE_LINE = 64 };

// ---- Choosing one

static Type other_signedness(Type byte) { return type_is_signed(byte) ? TYPE_U8 : TYPE_I8; }

static void choose_for_vectors(const Device *device, MicroKernel *k) {
  Type a = k->factors[0], b = k->factors[1];
  bool is_bf16 = type_equal(a, TYPE_BF16) && type_equal(b, TYPE_BF16);
  unsigned factors = !type_is_float(k->sum) ? FACTORS_BYTES : is_bf16 ? FACTORS_BF16 : 0;
  k->engine = ENGINE_WORDS;
  if (device->cpu_matrices.square_factors & factors) {
    k->engine = ENGINE_SQUARES;
  } else if (device->cpu_matrices.word_factors & factors || device_dot_product(device, 4, a, b)) {
    return;
  } else if (factors == FACTORS_BYTES && device_dot_product(device, 4, other_signedness(a), b)) {
    k->flips = true;
  } else if (factors == FACTORS_BYTES && device_dot_product(device, 2, TYPE_I16, TYPE_I16)) {
    k->factors[0] = k->factors[1] = TYPE_I16;
  } else {
    k->engine = ENGINE_MULTIPLY_ADD;
    k->factors[0] = k->factors[1] = k->sum;
  }
}

static MicroKernel vector_kernel(const Device *device, Type sum, const Type *factors) {
  MicroKernel k = {.sum = sum, .factors = {factors[0], factors[1]}};
  choose_for_vectors(device, &k);
  k.word = k.engine == ENGINE_SQUARES ? TYPE_U64 : TYPE_U32;
  k.terms = k.word.bits / k.factors[0].bits;
  k.lanes = (type_is_float(sum) ? device->float_vector_bytes : device->narrow_vector_bytes) / 4;
  // Three quarters of the registers hold sums.
  int vectors = device->registers > 16 && k.lanes == 4 ? 4 : 2;
  k.columns = vectors * k.lanes;
  k.rows = device->registers * 3 / 4 / vectors;
  k.last_rows = k.rows > 8 ? 4 : 2;
  if (k.rows < 8 && (k.flips || k.engine == ENGINE_SQUARES)) k.rows = 4;
  k.unrolled = 128 / k.word.bits;
  k.square = k.engine == ENGINE_SQUARES ? 4 : k.columns < 16 ? k.columns : 16;
  return k;
}

MicroKernel choose_micro_kernel(const Plan *plan, const Product *product) {
  const Device *device = plan->device;
  Type factors[] = {product->operands[0]->value->type, product->operands[1]->value->type};
  MicroKernel k = vector_kernel(device, product->sum->type, factors);
  unsigned taken = type_is_float(k.sum) ? FACTORS_BF16 : FACTORS_BYTES;
  if (k.engine != ENGINE_WORDS || !(device->cpu_matrices.tile_factors & taken)) {
    if (typical_size(plan->p, product->operands[1]->lines) <= k.square) k.columns = k.square;
    return k;
  }
  // The layout stays that of the vector kernel, which is used if the system refuses the tiles.
  k.engine = ENGINE_TILES;
  k.flips = false;
  k.rows = 2 * TILE_SIDE;
  k.last_rows = k.unrolled = TILE_SIDE;
  return k;
}

// ---- One strip and one panel

// What a kernel fetches for later ones: so many words in each iteration.
typedef struct Fetch {
  Symbol *buffer;
  Expr first;
  int words;
} Fetch;

typedef struct Call {
  const Multiplication *m;
  const MicroKernel *k;
  int rows;
  Symbol *buffers[2];
  Expr first[2], first_sum; // Indices in those, and in the tile's sums.
  Expr iterations, adds;
  Fetch fetches[2];
} Call;

static Code each_iteration(Code *code, const Call *c, Expr *word) {
  Ir *ir = code->ir;
  Expr iteration;
  Code body = code_loop(code, "words", c->iterations, LOOP_SERIAL, &iteration);
  for (const Fetch *f = c->fetches; f < c->fetches + 2; f++) {
    for (int at = 0; at < f->words; at += CACHE_LINE / type_bytes(c->k->word)) {
      Expr index = offset_by(ir, make_by(ir, OP_ADD, f->first, at), iteration, f->words);
      prefetch_to_l2(&body, f->buffer, index);
    }
  }
  *word = make_by(ir, OP_MUL, iteration, c->k->unrolled);
  return body;
}

static Expr row_index(Ir *ir, const Call *c, int row, Expr word) {
  return make_by(ir, OP_ADD, make2(ir, OP_ADD, c->first[0], word),
                 (int64_t)row * c->m->packed[0]->pitch);
}

static Expr column_index(Ir *ir, const Call *c, int column, Expr word) {
  return make_by(ir, OP_ADD, offset_by(ir, c->first[1], word, c->k->columns), column);
}

static Expr sum_index(Ir *ir, const Call *c, int row, int column) {
  return make_by(ir, OP_ADD, c->first_sum, (int64_t)row * c->m->pitch + column);
}

// The instructions take mixed bytes with the unsigned ones first.
static bool is_swapped(const MicroKernel *k) {
  return k->factors[0].bits == 8 && type_is_signed(k->factors[0]) != k->flips &&
         !type_is_signed(k->factors[1]);
}

static Expr multiply_add(Code *code, const MicroKernel *k, Expr sum, Expr a, Expr b) {
  Ir *ir = code->ir;
  if (k->engine == ENGINE_MULTIPLY_ADD) {
    a = make_convert(ir, OP_REINTERPRET, k->sum, a);
    b = make_convert(ir, OP_REINTERPRET, k->sum, b);
    return code_let(code, "sum", make2(ir, OP_ADD, sum, make2(ir, OP_MUL, a, b)));
  }
  int first = is_swapped(k);
  Type types[] = {k->flips ? other_signedness(k->factors[0]) : k->factors[0], k->factors[1]};
  Expr words[] = {a, b};
  Stmt *s = stmt_new(ir, STMT_INSTRUCTION);
  s->instruction = (Instruction){k->engine == ENGINE_SQUARES ? INSTRUCTION_SQUARE_PRODUCTS
                                                             : INSTRUCTION_WORD_PRODUCTS,
                                 .types = {types[first], types[!first]}};
  const Expr operands[] = {sum, words[first], words[!first]};
  for (int i = 0; i < COUNT_OF(operands); i++) ir_push(ir, &s->exprs, operands[i]);
  return code_bind(code, s, "sum", sum->type);
}

static Symbol *cleared_registers(Code *code, const MicroKernel *k, int count) {
  Ir *ir = code->ir;
  Expr zero = expr_int(ir, type_with_lanes(k->sum, k->lanes), 0);
  Symbol *held = *code_array(code, "sums", &zero, 1, make_index(ir, (int64_t)count * k->lanes),
                             MEMORY_REGISTER)
                      .buffers;
  for (int i = 0; i < count; i++)
    store_lanes(code, held, make_index(ir, (int64_t)i * k->lanes), zero);
  return held;
}

static Expr held_sum(Ir *ir, const MicroKernel *k, Symbol *held, int number) {
  return load_lanes(ir, held, make_index(ir, (int64_t)number * k->lanes), k->lanes);
}

static void add_to_register(Code *code, const MicroKernel *k, Symbol *held, int number, Expr a,
                            Expr b) {
  store_lanes(code, held, make_index(code->ir, (int64_t)number * k->lanes),
              multiply_add(code, k, held_sum(code->ir, k, held, number), a, b));
}

// `sums` has the vectors of each row in turn.
static void write_back(Code *code, const Call *c, const Expr *sums) {
  Ir *ir = code->ir;
  int lanes = c->k->lanes, vectors = c->k->columns / lanes;
  Code replace, add = code_if_else(code, c->adds, &replace);
  for (int i = 0; i < c->rows * vectors; i++) {
    Expr index = sum_index(ir, c, i / vectors, i % vectors * lanes);
    store_lanes(&add, c->m->sums, index,
                make2(ir, OP_ADD, load_lanes(ir, c->m->sums, index, lanes), sums[i]));
    store_lanes(&replace, c->m->sums, index, sums[i]);
  }
}

static void multiply_vectors(Code *code, const Call *c) {
  Ir *ir = code->ir;
  const MicroKernel *k = c->k;
  int vectors = k->columns / k->lanes, count = c->rows * vectors;
  Symbol *held = cleared_registers(code, k, count + k->flips * vectors);
  Expr first, top_bits = expr_int(ir, TYPE_U32, 0x80808080), *sums = ir_array(ir, Expr, count);
  Expr *b = ir_array(ir, Expr, vectors);
  Code body = each_iteration(code, c, &first);
  for (int w = 0; w < k->unrolled; w++) {
    Expr word = make_by(ir, OP_ADD, first, w);
    for (int v = 0; v < vectors; v++)
      b[v] = code_let(
          &body, "b",
          load_lanes(ir, c->buffers[1], column_index(ir, c, v * k->lanes, word), k->lanes));
    for (int r = 0; r < c->rows + k->flips; r++) {
      Expr a = r < c->rows ? expr_load(ir, k->word, c->buffers[0], row_index(ir, c, r, word),
                                       expr_bool(ir, true))
                           : top_bits;
      // Bytes that were packed for AMX are not flipped yet.
      if (r < c->rows && k->flips != c->m->kernel.flips) a = make2(ir, OP_XOR, a, top_bits);
      a = code_let(&body, "a", make_broadcast(ir, a, k->lanes));
      for (int v = 0; v < vectors; v++) add_to_register(&body, k, held, r * vectors + v, a, b[v]);
    }
  }
  for (int i = 0; i < count; i++) {
    sums[i] = held_sum(ir, k, held, i);
    if (k->flips) sums[i] = make2(ir, OP_SUB, sums[i], held_sum(ir, k, held, count + i % vectors));
  }
  write_back(code, c, sums);
}

// Each register holds the sums of two rows and two columns.
static void multiply_squares(Code *code, const Call *c) {
  Ir *ir = code->ir;
  const MicroKernel *k = c->k;
  int across = k->columns / 2, down = c->rows / 2, vectors = k->columns / k->lanes;
  Symbol *held = cleared_registers(code, k, down * across);
  Expr first, *rows = ir_array(ir, Expr, c->rows), *sums = ir_array(ir, Expr, c->rows * vectors);
  Code body = each_iteration(code, c, &first);
  for (int r = 0; r < c->rows; r++)
    rows[r] = code_let(&body, "a", load_lanes(ir, c->buffers[0], row_index(ir, c, r, first), 2));
  for (int w = 0; w < 2; w++) {
    for (int x = 0; x < across; x++) {
      Expr index = column_index(ir, c, 2 * x, make_by(ir, OP_ADD, first, w));
      Expr b = code_let(&body, "b", load_lanes(ir, c->buffers[1], index, 2));
      for (int r = 0; r < c->rows; r += 2)
        add_to_register(&body, k, held, r / 2 * across + x,
                        make_shuffle(ir, rows + r, 2, (int[]){w, 2 + w}, 2), b);
    }
  }
  int row_step = is_swapped(k) ? 1 : 2, column_step = 3 - row_step;
  for (int i = 0; i < c->rows * vectors; i++) {
    int row = i / vectors, left = row / 2 * across + i % vectors * 2, at = row % 2 * row_step;
    sums[i] =
        make_shuffle(ir, (Expr[]){held_sum(ir, k, held, left), held_sum(ir, k, held, left + 1)}, 2,
                     (int[]){at, at + column_step, 4 + at, 4 + at + column_step}, 4);
  }
  write_back(code, c, sums);
}

static void move_tile(Code *code, InstructionKind kind, int tile, Symbol *buffer, Expr index,
                      int pitch) {
  Ir *ir = code->ir;
  Expr operands[] = {expr_int(ir, TYPE_I32, tile), expr_var(ir, buffer), index,
                     expr_int(ir, TYPE_I32, (int64_t)pitch * type_bytes(buffer->element))};
  code_instruction(code, (Instruction){kind}, operands, COUNT_OF(operands));
}

static void move_sum_tiles(Code *code, const Call *c, InstructionKind kind) {
  for (int i = 0; i < 2 * c->rows / TILE_SIDE; i++)
    move_tile(code, kind, i, c->m->sums,
              sum_index(code->ir, c, i / 2 * TILE_SIDE, i % 2 * TILE_SIDE), c->m->pitch);
}

// Four tile registers hold sums, two hold rows and two hold columns.
static void multiply_tiles(Code *code, const Call *c) {
  enum { FIRST_ROWS = 4, FIRST_COLUMNS = 6 };
  Ir *ir = code->ir;
  int count = 2 * c->rows / TILE_SIDE;
  Code clear, load = code_if_else(code, c->adds, &clear);
  move_sum_tiles(&load, c, INSTRUCTION_TILE_LOAD);
  for (int i = 0; i < count; i++)
    code_instruction(&clear, (Instruction){INSTRUCTION_TILE_ZERO},
                     (Expr[]){expr_int(ir, TYPE_I32, i)}, 1);
  Expr word;
  Code body = each_iteration(code, c, &word);
  for (int i = 0; i < count; i++) {
    int y = i / 2, x = i % 2;
    if (!x)
      move_tile(&body, INSTRUCTION_TILE_LOAD, FIRST_ROWS + y, c->buffers[0],
                row_index(ir, c, y * TILE_SIDE, word), c->m->packed[0]->pitch);
    if (!y)
      move_tile(&body, INSTRUCTION_TILE_STREAM, FIRST_COLUMNS + x, c->buffers[1],
                column_index(ir, c, x * TILE_SIDE, word), c->k->columns);
    Expr tiles[] = {expr_int(ir, TYPE_I32, i), expr_int(ir, TYPE_I32, FIRST_ROWS + y),
                    expr_int(ir, TYPE_I32, FIRST_COLUMNS + x)};
    code_instruction(
        &body,
        (Instruction){INSTRUCTION_TILE_MULTIPLY, .types = {c->k->factors[0], c->k->factors[1]}},
        tiles, COUNT_OF(tiles));
  }
  move_sum_tiles(code, c, INSTRUCTION_TILE_STORE);
}

// ---- A block

typedef struct BlockProduct {
  const Plan *plan;
  const Tile *tile;
  const Panels *panels;
  Call call;
} BlockProduct;

// Shared operands come from far caches. So the kernels of a strip fetch the next strip between
// them, and those of a block fetch the next block's columns.
static void plan_fetches(const BlockProduct *b, Call *c, Expr strip, Expr panel, Expr is_last) {
  Ir *ir = b->plan->ir;
  const MicroKernel *k = c->k;
  const Packed *rows = c->m->packed[0], *columns = c->m->packed[1];
  if (b->panels[0].ahead) {
    int panels = b->plan->most[columns->operand->lines] / k->columns;
    int words = (k->rows * k->unrolled + panels - 1) / panels;
    Expr next = make3(ir, OP_SELECT, is_last, b->panels[0].ahead,
                      make_by(ir, OP_ADD, c->first[0], (int64_t)k->rows * rows->pitch));
    c->fetches[0] = (Fetch){
        c->buffers[0], offset_by(ir, next, make2(ir, OP_MUL, panel, c->iterations), words), words};
  }
  if (b->panels[1].ahead) {
    int strips = (int)max64(b->plan->most[GROUP_ROWS] / k->rows, 1);
    int words = (k->columns * k->unrolled + strips - 1) / strips;
    Expr next = make2(ir, OP_ADD, b->panels[1].ahead, c->first[1]);
    c->fetches[1] = (Fetch){
        c->buffers[1], offset_by(ir, next, make2(ir, OP_MUL, strip, c->iterations), words), words};
  }
}

static void multiply_strips(Code *code, const BlockProduct *b, int rows, Expr first_row,
                            Expr strips) {
  Ir *ir = code->ir;
  Call c = b->call;
  const Packed *columns = c.m->packed[1];
  Expr strip, panel;
  Code outer = code_loop(code, "strip", strips, LOOP_SERIAL, &strip);
  Code body = code_loop(&outer, "panel",
                        count_of(ir, b->tile->count[columns->operand->lines], c.k->columns),
                        LOOP_SERIAL, &panel);
  Expr row = offset_by(ir, first_row, strip, rows);
  c.rows = rows;
  c.first[0] = make_by(ir, OP_MUL, row, c.m->packed[0]->pitch);
  c.first[1] = make_by(ir, OP_MUL, panel, columns->pitch);
  c.first_sum = offset_by(ir, make_by(ir, OP_MUL, panel, c.k->columns), row, c.m->pitch);
  if (rows == c.k->rows)
    plan_fetches(b, &c, strip, panel, make2(ir, OP_EQ, make_by(ir, OP_ADD, strip, 1), strips));
  (c.k->engine == ENGINE_TILES     ? multiply_tiles
   : c.k->engine == ENGINE_SQUARES ? multiply_squares
                                   : multiply_vectors)(&body, &c);
}

static void multiply_with(Code *code, BlockProduct b, const MicroKernel *k) {
  Ir *ir = code->ir;
  Expr steps = b.tile->count[b.call.m->packed[1]->operand->summed];
  Expr rows = rounded_up(ir, b.tile->count[GROUP_ROWS], k->last_rows);
  b.call.k = k;
  b.call.iterations =
      code_let(code, "iterations", count_of(ir, steps, (int64_t)k->unrolled * k->terms));
  Expr strips = code_let(code, "strips", make_by(ir, OP_DIV, rows, k->rows));
  Expr whole = make_by(ir, OP_MUL, strips, k->rows);
  multiply_strips(code, &b, k->rows, make_index(ir, 0), strips);
  multiply_strips(code, &b, k->last_rows, whole,
                  make_by(ir, OP_DIV, make2(ir, OP_SUB, rows, whole), k->last_rows));
}

void multiply_block(Code *code, const Plan *plan, const Multiplication *m, const Tile *tile,
                    const Panels *panels, Expr adds) {
  BlockProduct b = {
      plan, tile, panels, {m, .buffers = {panels[0].buffer, panels[1].buffer}, .adds = adds}};
  if (m->kernel.engine != ENGINE_TILES) {
    multiply_with(code, b, &m->kernel);
    return;
  }
  MicroKernel vectors = vector_kernel(plan->device, m->kernel.sum, m->kernel.factors);
  Code without, with = code_if_else(code, plan->has_tiles, &without);
  multiply_with(&with, b, &m->kernel);
  multiply_with(&without, b, &vectors);
}
