// What a warp does with the sums in its registers: turns inner ones into the next product's
// operand, and stores the outer ones.
#include "lowering/contract/tensor_cores/plan.h"

enum {
  QUAD = 4, // The threads that share a row.
  // Weights are multiplied by this before they are split into f16s, to keep the small ones normal.
  SPLIT_SCALE = 1 << 14,
  MOST_UNROLLED_NODES = 24, // Of a result that is stored for several runs at once.
};

static Symbol *allocate_sums(Code *code, const Product *product, int count) {
  return code_buffer(code, product->sum->name, product->sum->type, count, MEMORY_REGISTER);
}

static void clear(Code *code, Symbol *registers, int count) {
  for (int i = 0; i < count; i++)
    buffer_set(code, registers, i, expr_int(code->ir, registers->element, 0));
}

static int outer_count(const Fragments *f) { return fragment_index(f->columns, f->blocks, 0); }
static int inner_count(const Block *b) { return fragment_index(b->plan->tile.steps, 1, 0); }

Fragments start_fragments(Code *code, const Block *b, Expr unit, Expr warp_in_unit) {
  Ir *ir = b->ir;
  const Plan *plan = b->plan;
  const Products *p = plan->p;
  int rows = plan->tile.rows / plan->down;
  Fragments f = {.columns = plan->tile.columns / plan->across,
                 .block_rows = plan->by_groups ? GROUP_BLOCK_ROWS : BLOCK_ROWS};
  f.blocks = rows / f.block_rows;
  f.row = make2(ir, OP_ADD, make_by(ir, OP_MUL, make_by(ir, OP_DIV, unit, plan->across), rows),
                make_by(ir, OP_MUL, warp_in_unit, BLOCK_ROWS));
  f.column = make_by(ir, OP_MUL, make_by(ir, OP_MOD, unit, plan->across), f.columns);
  for (int k = 0; k < p->outer.count; k++) {
    f.outer[k] = allocate_sums(code, &p->outer.items[k], outer_count(&f));
    clear(code, f.outer[k], outer_count(&f));
  }
  for (int k = 0; k < p->inner.count; k++)
    f.inner[k] = allocate_sums(code, &p->inner.items[k], inner_count(b));
  f.rows = code_variables(code, "row", first_sums(p) + p->outer.count,
                          p->accumulators.count - p->outer.count, 2);
  return f;
}

void clear_inner_sums(Code *code, const Block *b, const Fragments *f) {
  for (int k = 0; k < b->plan->p->inner.count; k++) clear(code, f->inner[k], inner_count(b));
}

static Expr across_quad(Code *code, Op op, Expr value) {
  for (int mask = 1; mask < QUAD; mask *= 2) {
    Stmt *s = stmt_new(code->ir, STMT_SUBGROUP);
    s->subgroup = (SubgroupPayload){SUBGROUP_SHUFFLE_XOR, .lane_mask = mask};
    ir_push(code->ir, &s->exprs, value = code_let(code, "own", value));
    value = make2(code->ir, op, value, code_bind(code, s, "other", value->type));
  }
  return code_let(code, "shared", value);
}

// ---- Chains

typedef struct Chain {
  const Block *b;
  const Fragments *f;
  Spot rows[2];
  Expr first_step, is_full;
  Expr *weights; // For each of the inner sums, if there is a score.
} Chain;

static int row_of(int index) { return index / 2 % 2; }

static Expr chained_value(Code *code, const Chain *c, Expr e, int index, bool is_full) {
  Ir *ir = code->ir;
  const Products *p = c->b->plan->p;
  Expr sums[MAX_PRODUCTS],
      step = make_by(ir, OP_ADD, c->first_step, index / 4 * BLOCK_COLUMNS + index % 2);
  for (int k = 0; k < p->inner.count; k++) sums[k] = buffer_get(ir, c->f->inner[k], index);
  Spot spot = spot_at(code, p, c->rows[row_of(index)], GROUP_STEPS, step);
  return chained_at(code, p, e, (Link){spot, sums, c->weights ? c->weights[index] : NULL, is_full});
}

// An f32 that rounds to the same 16 bits as `e` has.
static Expr unrounded(Ir *ir, Expr e) {
  if (e->op == OP_CAST && type_equal(e->args[0]->type, TYPE_F32)) return e->args[0];
  if (e->op != OP_SELECT || type_equal(e->type, TYPE_F32)) return make_cast(ir, TYPE_F32, e);
  return make3(ir, OP_SELECT, e->args[0], unrounded(ir, e->args[1]), unrounded(ir, e->args[2]));
}

// `e` at each of a thread's places, as an f32. Full tiles have a version without the masks.
static Expr *chained_values(Code *code, const Chain *c, Expr e) {
  Ir *ir = code->ir;
  int count = inner_count(c->b);
  Expr *values = ir_array(ir, Expr, count), zero = expr_int(ir, TYPE_F32, 0);
  if (!depends_on_masks(c->b->plan->p, e)) {
    for (int i = 0; i < count; i++) values[i] = unrounded(ir, chained_value(code, c, e, i, false));
    return values;
  }
  Array array = code_array(code, "chained", &zero, 1, make_index(ir, count), MEMORY_REGISTER);
  Code arms[2];
  arms[true] = code_if_else(code, c->is_full, &arms[false]);
  for (int is_full = 0; is_full < 2; is_full++)
    for (int i = 0; i < count; i++)
      buffer_set(&arms[is_full], array.buffers[0], i,
                 unrounded(ir, chained_value(&arms[is_full], c, e, i, is_full)));
  for (int i = 0; i < count; i++)
    values[i] = code_let(code, "chained", buffer_get(ir, array.buffers[0], i));
  return values;
}

// A weight too small for an f32's exponent is lost beside the top's own, which is 1.
static Expr fast_weight(Code *code, const Products *p, Expr score, Expr top) {
  Expr weight = weight_of(p, score, top);
  return weight->op == OP_EXP2
             ? code_value(code, (Instruction){INSTRUCTION_FLUSHED_EXP2}, weight->args, 1, TYPE_F32)
             : weight;
}

// Combines in a tree, so that the operations overlap.
static Expr over_row(Ir *ir, Op op, const Expr *values, int count, int row) {
  enum { CHAINS = 4 };
  Expr chains[CHAINS] = {0};
  for (int i = 0, n = 0; i < count; i++) {
    if (row_of(i) != row) continue;
    Expr *chain = &chains[n++ % CHAINS];
    *chain = *chain ? expr_op2(ir, op, *chain, values[i]) : values[i];
  }
  return expr_op2(ir, op, expr_op2(ir, op, chains[0], chains[1]),
                  expr_op2(ir, op, chains[2], chains[3]));
}

static void raise_tops(Code *code, Chain *c) {
  Ir *ir = code->ir;
  const Products *p = c->b->plan->p;
  const Fragments *f = c->f;
  int count = inner_count(c->b);
  Expr *scores = chained_values(code, c, p->score), tops[2], repairs[2];
  for (int row = 0; row < 2; row++) {
    Expr *own = array_get(ir, f->rows, row), old = own[p->totals.count];
    tops[row] =
        across_quad(code, OP_MAX, make2(ir, OP_MAX, old, over_row(ir, OP_MAX, scores, count, row)));
    repairs[row] = fast_weight(code, p, old, tops[row]);
    for (int i = 0; i < p->totals.count; i++) own[i] = make2(ir, OP_MUL, own[i], repairs[row]);
    own[p->totals.count] = tops[row];
    array_set(code, f->rows, row, own);
  }
  c->weights = ir_array(ir, Expr, count);
  for (int i = 0; i < count; i++) c->weights[i] = fast_weight(code, p, scores[i], tops[row_of(i)]);
  for (int k = 0; k < p->outer.count; k++)
    for (int i = 0; i < outer_count(f); i++)
      buffer_set(code, f->outer[k], i,
                 make2(ir, OP_MUL, buffer_get(ir, f->outer[k], i), repairs[row_of(i)]));
}

static bool is_scaled(const Plan *plan) { return plan->pieces == 2; }

// Two neighbouring sums are a word of the next product's operand, just where that wants them.
static Expr *operand_words(Code *code, const Chain *c, const Product *product) {
  Ir *ir = code->ir;
  const Plan *plan = c->b->plan;
  Type type = instruction_type(plan->p, product, 0);
  int count = inner_count(c->b) / 2;
  Expr *values = chained_values(code, c, product->operands[0]->value),
       *words = ir_array(ir, Expr, count * plan->pieces);
  for (int i = 0; i < count; i++) {
    Expr *pair = values + 2 * (ptrdiff_t)i;
    for (int e = 0; e < 2 && is_scaled(plan); e++)
      pair[e] = make_by(ir, OP_MUL, pair[e], SPLIT_SCALE);
    for (int piece = 0; piece < plan->pieces; piece++) {
      Expr word = words[piece * count + i] =
          code_value(code, (Instruction){INSTRUCTION_PACK, .types = {type}}, pair, 2, TYPE_U32);
      for (int e = 0; e < 2; e++) {
        Expr bits = make_cast(ir, TYPE_U16, make_by(ir, OP_SHR, word, 16 * (int64_t)e));
        pair[e] = make2(ir, OP_SUB, pair[e],
                        make_cast(ir, TYPE_F32, make_convert(ir, OP_REINTERPRET, type, bits)));
      }
    }
  }
  return words;
}

static Expr row_in_tile(const Block *b, const Fragments *f, Expr block, Expr row) {
  Ir *ir = b->ir;
  Expr within = make2(ir, OP_ADD, make_by(ir, OP_DIV, b->lane, QUAD),
                      make_by(ir, OP_MUL, row, BLOCK_ROWS / 2));
  return make2(ir, OP_ADD, make2(ir, OP_ADD, f->row, make_by(ir, OP_MUL, block, f->block_rows)),
               within);
}

Expr **chain_fragments(Code *code, const Block *b, const Fragments *f, const Work *work,
                       Expr step_tile) {
  Ir *ir = b->ir;
  const Products *p = b->plan->p;
  Chain c = {b, f,
             .first_step = make2(ir, OP_ADD, make_by(ir, OP_MUL, step_tile, b->plan->tile.steps),
                                 make_by(ir, OP_MUL, make_by(ir, OP_MOD, b->lane, QUAD), 2)),
             .is_full = is_full_tile(ir, work, step_tile)};
  for (int row = 0; row < 2; row++)
    c.rows[row] = spot_at(code, p, work->spot, GROUP_ROWS,
                          make2(ir, OP_ADD, work->first_row,
                                row_in_tile(b, f, make_index(ir, 0), make_index(ir, row))));
  if (p->score) raise_tops(code, &c);
  for (int i = 0; i < p->totals.count; i++) {
    Expr *terms = chained_values(code, &c, p->totals.items[i]);
    for (int row = 0; row < 2; row++)
      buffer_set(code, f->rows.buffers[i], row,
                 make2(ir, OP_ADD, buffer_get(ir, f->rows.buffers[i], row),
                       over_row(ir, OP_ADD, terms, inner_count(b), row)));
  }
  Expr **words = ir_array(ir, Expr *, p->outer.count);
  for (int k = 0; k < p->outer.count; k++) {
    for (int earlier = 0; earlier < k; earlier++)
      if (p->outer.items[earlier].operands[0] == p->outer.items[k].operands[0])
        words[k] = words[earlier];
    if (!words[k]) words[k] = operand_words(code, &c, &p->outer.items[k]);
  }
  return words;
}

// ---- Results
//
// The sums pass through a patch of shared memory, from which a thread takes runs of neighbouring
// columns. So the stores are wide, and one loop computes the results of all the registers.

typedef struct Patch {
  const Block *b;
  const Fragments *f;
  Expr start; // In words.
  int run;    // The columns that a thread stores at once.
} Patch;

// The chunks of a row are permuted so that neither the stores nor the loads share a bank.
static Expr patch_index(const Patch *patch, int product, Expr row, Expr column) {
  Ir *ir = patch->b->ir;
  Expr g = make_by(ir, OP_DIV, patch->b->lane, QUAD), bits = make_cast(ir, TYPE_I32, g);
  Expr odd = make_by(ir, OP_MUL, make_by(ir, OP_AND, bits, 1), patch->run == RESULT_RUN ? 3 : 4);
  Expr key =
      make2(ir, OP_OR, odd,
            make_by(ir, OP_MUL, make_by(ir, OP_AND, bits, 2), patch->run == RESULT_RUN ? 2 : 1));
  Expr chunk =
      make_cast(ir, TYPE_INDEX,
                make2(ir, OP_XOR, make_cast(ir, TYPE_I32, make_by(ir, OP_DIV, column, 4)), key));
  Expr line = make_by(ir, OP_ADD, make2(ir, OP_ADD, g, make_by(ir, OP_MUL, row, BLOCK_ROWS / 2)),
                      (int64_t)product * BLOCK_ROWS);
  return make2(ir, OP_ADD,
               make2(ir, OP_ADD, patch->start, make_by(ir, OP_MUL, line, PATCH_COLUMNS)),
               make2(ir, OP_ADD, make_by(ir, OP_MUL, chunk, 4), make_by(ir, OP_MOD, column, 4)));
}

// Registers have no run-time index, so a tree of branches picks those of the piece.
static void fill_patch(Code *code, const Patch *patch, Expr piece, int begin, int end) {
  Ir *ir = code->ir;
  if (end - begin > 1) {
    Code later, earlier = code_if_else(code, make_by(ir, OP_LT, piece, (begin + end) / 2), &later);
    fill_patch(&earlier, patch, piece, begin, (begin + end) / 2);
    fill_patch(&later, patch, piece, (begin + end) / 2, end);
    return;
  }
  Expr own = make_by(ir, OP_MUL, make_by(ir, OP_MOD, patch->b->lane, QUAD), 2);
  int first = fragment_index(PATCH_COLUMNS, begin, 0);
  for (int k = 0; k < patch->b->plan->p->outer.count; k++) {
    for (int i = 0; i < fragment_index(PATCH_COLUMNS, 1, 0); i += 2) {
      Expr pair[] = {buffer_get(ir, patch->f->outer[k], first + i),
                     buffer_get(ir, patch->f->outer[k], first + i + 1)};
      Expr column = make_by(ir, OP_ADD, own, (int64_t)i / 4 * BLOCK_COLUMNS);
      code_store_chunk(code, patch->b->shared,
                       patch_index(patch, k, make_index(ir, row_of(i)), column), pair, 2);
    }
  }
}

static Expr *read_run(Code *code, const Patch *patch, Expr row, Expr column,
                      Expr *const *row_sums) {
  Ir *ir = code->ir;
  const Plan *plan = patch->b->plan;
  const Products *p = plan->p;
  int size = p->accumulators.count;
  Expr *sums = ir_array(ir, Expr, patch->run * size);
  for (int i = 0; i < size; i++) {
    for (int e = 0; e < patch->run; e++) {
      Expr *sum = &sums[e * size + i];
      if (i >= p->outer.count) {
        *sum = make3(ir, OP_SELECT, make_by(ir, OP_EQ, row, 0), row_sums[0][i - p->outer.count],
                     row_sums[1][i - p->outer.count]);
        continue;
      }
      Expr index = patch_index(patch, i, row, make_by(ir, OP_ADD, column, (int64_t)e / 4 * 4));
      ExprNode load =
          *expr_load(ir, type_with_lanes(p->accumulators.items[i]->type, 4), patch->b->shared,
                     make_ramp(ir, index, make_index(ir, 1), 4), expr_bool(ir, true));
      load.alignment = CHUNK_BYTES;
      *sum = code_let(code, "sum", make_lane(ir, expr_intern(ir, &load), e % 4));
      if (is_scaled(plan))
        *sum = make2(ir, OP_MUL, *sum, expr_real(ir, TYPE_F32, 1.0 / SPLIT_SCALE));
    }
  }
  return sums;
}

static bool has_small_result(const Products *p) {
  Map seen = {0};
  ExprList nodes = {0};
  vec_each (value, p->result.values)
    expr_collect(p->ir, *value, HAS_FLOAT | HAS_CALL, &seen, &nodes);
  return nodes.count <= MOST_UNROLLED_NODES && !p->leaks_nan;
}

void store_fragments(Code *code, const Block *b, const Fragments *f, const Work *work, Expr start) {
  Ir *ir = b->ir;
  const Products *p = b->plan->p;
  Expr *row_sums[2], piece;
  for (int row = 0; row < 2; row++) {
    row_sums[row] = code_let_all(code, "row", array_get(ir, f->rows, row), f->rows.count);
    for (int i = 0; i < p->totals.count; i++)
      row_sums[row][i] = across_quad(code, OP_ADD, row_sums[row][i]);
  }
  Patch patch = {b, f, make_by(ir, OP_DIV, start, 4),
                 p->def->unit->func->types.items[0].bits > 16 ? RESULT_RUN / 2 : RESULT_RUN};
  int across = f->columns / PATCH_COLUMNS, runs = PATCH_COLUMNS / QUAD / patch.run;
  Code each =
      code_loop(code, "piece", make_index(ir, (int64_t)f->blocks * across), LOOP_SERIAL, &piece);
  Expr block = make_by(ir, OP_DIV, piece, across);
  Expr first_row = make2(ir, OP_ADD, work->first_row,
                         make2(ir, OP_ADD, f->row, make_by(ir, OP_MUL, block, f->block_rows)));
  Expr first_column = make2(ir, OP_ADD, make2(ir, OP_ADD, work->first_column, f->column),
                            make_by(ir, OP_MUL, make_by(ir, OP_MOD, piece, across), PATCH_COLUMNS));
  Code body =
      code_if(&each, make2(ir, OP_AND, make2(ir, OP_LT, first_row, group_extent(p, GROUP_ROWS)),
                           make2(ir, OP_LT, first_column, group_extent(p, GROUP_COLUMNS))));
  code_instruction(&body, (Instruction){INSTRUCTION_WARP_BARRIER}, NULL, 0);
  fill_patch(&body, &patch, piece, 0, f->blocks * across);
  code_instruction(&body, (Instruction){INSTRUCTION_WARP_BARRIER}, NULL, 0);
  // Two runs at a time, or one, in a loop over the rest.
  int together = has_small_result(p) ? 2 : 1;
  Expr round, rows[2], columns[2], *sums[2];
  Code inner = code_loop(&body, "run", make_index(ir, 2 * runs / together), LOOP_SERIAL, &round);
  for (int i = 0; i < together; i++) {
    Expr number = make_by(ir, OP_ADD, make_by(ir, OP_MUL, round, together), i);
    Expr position = make2(ir, OP_ADD, make_by(ir, OP_MUL, make_by(ir, OP_DIV, number, 2), QUAD),
                          make_by(ir, OP_MOD, b->lane, QUAD));
    rows[i] = make_by(ir, OP_MOD, number, 2);
    columns[i] = make_by(ir, OP_MUL, position, patch.run);
    sums[i] = read_run(&inner, &patch, rows[i], columns[i], row_sums);
  }
  for (int i = 0; i < together; i++)
    store_sums(&inner, p, b->parts, work,
               make2(ir, OP_ADD, work->first_row, row_in_tile(b, f, block, rows[i])),
               make2(ir, OP_ADD, first_column, columns[i]), patch.run, sums[i]);
}
