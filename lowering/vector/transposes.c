// Loads a square of columns as its rows, and transposes it in registers. A column's items are
// single elements, or short runs of them that move together.
#include "lowering/vector/transposes.h"

#include "ir/analysis/linear.h"
#include "lowering/loops/vectorize.h"

enum { MAX_SIDE = 16, BLOCK_BYTES = 16 }; // Shuffles are cheap within a block of BLOCK_BYTES.

Column column_of(Ir *ir, const Expr *indices, int lanes) {
  int length = 1;
  while (length < lanes && indices[length] == make_by(ir, OP_ADD, indices[0], length)) length++;
  if (length == lanes || lanes % length) return (Column){0};
  Column c = {indices[0], make2(ir, OP_SUB, indices[length], indices[0]), lanes / length, length};
  for (int i = length; i < lanes; i++) {
    Expr step = i % length ? make_index(ir, 1) : c.stride;
    if (make2(ir, OP_SUB, indices[i], indices[i - (i % length ? 1 : length)]) != step)
      return (Column){0};
  }
  return c;
}

static bool is_power_of_two(int n) { return n && !(n & (n - 1)); }

bool is_transposable(Column column, Type type) {
  return is_power_of_two(column.count) && column.count <= MAX_SIDE &&
         is_power_of_two(column.length) && column.length * type_bytes(type) <= BLOCK_BYTES;
}

static Expr run_index(Ir *ir, Column column, int run, int64_t offset, int lanes) {
  Expr first = make2(ir, OP_ADD, column.first, make_by(ir, OP_MUL, column.stride, run));
  return make_ramp(ir, make_by(ir, OP_ADD, first, offset), make_index(ir, 1), lanes);
}

// Shuffles whole items of two rows.
static Expr shuffle_items(Ir *ir, const Expr *pair, Column c, const int *items) {
  int lanes = c.count * c.length, *picks = ir_array(ir, int, lanes);
  for (int i = 0; i < lanes; i++) picks[i] = items[i / c.length] * c.length + i % c.length;
  return make_shuffle(ir, pair, 2, picks, lanes);
}

// Each step pairs the rows that are `size` apart. From a block's size up, it swaps their
// off-diagonal squares. Below that it interleaves within each block, which is one instruction.
Expr load_transposed(Ir *ir, Expr load, Column c, int position) {
  int n = c.count, items[MAX_SIDE], block = BLOCK_BYTES / (c.length * type_bytes(load->type));
  if (block > n) block = n;
  Expr rows[MAX_SIDE];
  for (int i = 0; i < n; i++)
    rows[i] = expr_load(ir, load->type, load->symbol,
                        run_index(ir, c, i, (int64_t)-position * c.length, load->type.lanes),
                        load->args[1]);
  for (int size = n / 2; size; size /= 2) {
    for (int i = 0; i < n; i++) {
      if (i & size) continue;
      Expr pair[] = {rows[i], rows[i + size]};
      for (int half = 0; half < 2; half++) {
        for (int k = 0; k < n; k++)
          items[k] = size >= block ? (k & size ? n + k - size : k) + half * size
                                   : k % 2 * n + k / block * block + (half * block + k % block) / 2;
        rows[i + half * size] = shuffle_items(ir, pair, c, items);
      }
    }
  }
  return rows[position];
}

Stmt *store_by_runs(Ir *ir, const Stmt *store, Column c) {
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  Expr value = read_once(ir, all, "value", stmt_expr(store, STORE_VALUE));
  int *picks = ir_array(ir, int, c.count *c.length);
  for (int i = 0; i < c.count * c.length; i++) picks[i] = i;
  for (int run = 0; run < c.count; run++) {
    Stmt *part = stmt_copy(ir, store);
    part->exprs.items[STORE_INDEX] = run_index(ir, c, run, 0, c.length);
    part->exprs.items[STORE_VALUE] =
        make_shuffle(ir, &value, 1, picks + (ptrdiff_t)run * c.length, c.length);
    stmt_append(ir, all, part);
  }
  return all;
}
