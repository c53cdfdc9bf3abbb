// Turns a block's sums into results. They go through shared memory a band at a time, so that each
// thread gets neighbouring columns, and the code of the results is there only once.
#include "lowering/contract/portable/block.h"

#include "ir/analysis/range.h"

static void write_band(Code *code, const Sums *sums, const Tile *tiles, Expr band) {
  Ir *ir = code->ir;
  Expr row = make_by(ir, OP_MUL, sums->owner[0], sums->cell);
  // Registers have no indices at run time.
  for (int nth = 0; nth < sums->cells[0]; nth++) {
    Code chosen = code_if(code, make_by(ir, OP_EQ, band, nth));
    for (int i = 0; i < sums->count; i++)
      sums->multiplier->write(&chosen, sums, i, sums->open[i], nth, tiles[i], row);
  }
}

// Accumulator `i`, which is a total or the top.
static Expr row_sum(const Block *b, const RowSums *rows, int i, Expr row) {
  Ir *ir = b->ir;
  Symbol *shares = rows->shares[i - b->p->outer.count];
  bool is_top = b->p->score && i == b->p->accumulators.count - 1;
  Expr sum = *read_run(ir, shares, row, 1);
  for (int first = b->plan.tile.rows; first < b->plan.threads && !is_top;
       first += b->plan.tile.rows)
    sum = make2(ir, OP_ADD, sum, *read_run(ir, shares, make_by(ir, OP_ADD, row, first), 1));
  return sum;
}

static void store_band(Code *code, const Block *b, const Sums *sums, const RowSums *rows,
                       const Tile *tiles, Expr band) {
  Ir *ir = b->ir;
  const Products *p = b->p;
  int points = tiles->lines * tiles->steps, size = p->accumulators.count;
  int count = (int)min64(min64(RESULT_RUN, points / b->plan.threads),
                         CHUNK_BYTES / type_bytes(p->result.values.items[0]->type));
  Expr round;
  Code body = code_loop(code, "round", make_index(ir, points / count / b->plan.threads),
                        LOOP_SERIAL, &round);
  Expr run = make2(ir, OP_ADD, make_by(ir, OP_MUL, round, b->plan.threads), b->thread);
  Expr line = code_let(&body, "line", make_by(ir, OP_DIV, run, tiles->steps / count));
  Expr column = make_by(
      ir, OP_MUL, code_let(&body, "run", make_by(ir, OP_MOD, run, tiles->steps / count)), count);
  Expr row = code_let(&body, "row",
                      make2(ir, OP_ADD,
                            cell_line(ir, sums, 0, make_by(ir, OP_DIV, line, sums->cell), band),
                            make_by(ir, OP_MOD, line, sums->cell)));
  Expr *values = ir_array(ir, Expr, count * size);
  for (int i = 0; i < size; i++) {
    const Expr *own =
        i < sums->count
            ? code_let_all(
                  &body, "sum",
                  read_run(ir, tiles[i].buffer, tile_index(ir, tiles[i], line, column), count),
                  count)
            : repeated(ir, (Expr[]){code_let(&body, "sum", row_sum(b, rows, i, row))}, 1, count);
    for (int e = 0; e < count; e++) values[e * size + i] = own[e];
  }
  store_sums(&body, p, b->parts, &b->work, make2(ir, OP_ADD, b->work.first_row, row),
             make2(ir, OP_ADD, b->work.first_column, column), count, values);
}

void store_block(Code *code, const Block *b, const Sums *sums, const RowSums *rows) {
  Code scope = *code;
  Tile tiles[MAX_PRODUCTS] = {0};
  Expr band;
  finish_sums(&scope, sums);
  for (int i = 0; i < sums->count; i++)
    tiles[i] = allocate_tile(&scope, "band", bands_tile(sums, i, 1), 1);
  Code body = code_loop(&scope, "band", make_index(b->ir, sums->cells[0]), LOOP_SERIAL, &band);
  write_band(&body, sums, tiles, band);
  code_shared_barrier(&body);
  store_band(&body, b, sums, rows, tiles, band);
  code_shared_barrier(&body);
}
