// A block's loop over the steps of plain products. The next tiles are on their way to registers
// while it multiplies these:
//
//   for t { fetch t; multiply t - 1; barrier; store t; barrier }
//
// With two copies of each tile, the first barrier is not needed.
#include "lowering/contract/portable/block.h"

static bool spreads_fetches(const Block *b, const Sums *sums, const Feeds *feeds) {
  for (int i = 0; i < feeds->count; i++)
    if (feeds->items[i].source->kind == SOURCE_COMPUTED || !feeds->items[i].source->is_box)
      return false;
  return sums->multiplier->has_matrices && sums->count == 1 && b->plan.stages == 1;
}

// Round 0 has nothing to multiply.
static void do_round(Code *code, const Block *b, const Sums *sums, Feeds *feeds, Expr round) {
  Ir *ir = b->ir;
  int stages = b->plan.stages;
  aim_feeds(code, b, feeds, GROUP_STEPS,
            make_by(ir, OP_MUL, make2(ir, OP_ADD, b->work.begin, round), b->plan.tile.steps));
  Expr is_later = make2(ir, OP_LT, make_index(ir, 0), round);
  bool spreads = expr_is_true(is_later) && spreads_fetches(b, sums, feeds);
  Fetches fetches = spreads ? delay_fetches(code, b, feeds, round) : (Fetches){0};
  for (int i = 0; i < feeds->count && !spreads; i++) fetch_tile(code, b, &feeds->items[i]);
  Code later = code_if(code, is_later);
  Tile factors[MAX_PRODUCTS][2];
  find_factors(ir, feeds, sums->count, make_by(ir, OP_MOD, make_by(ir, OP_ADD, round, 1), stages),
               factors);
  add_products(&later, b, sums, factors, round, spreads ? &fetches : NULL);
  if (stages == 1) code_shared_barrier(&later);
  for (int i = 0; i < feeds->count; i++)
    store_tile(code, b, &feeds->items[i], make_by(ir, OP_MOD, round, stages));
  code_shared_barrier(code);
}

// Matrices are faster without the test for round 0. But a computed operand has too much code to
// repeat, and with two copies only that test keeps a driver from delaying the loads.
static bool peels_first_round(const Block *b, const Feeds *feeds) {
  for (int i = 0; i < feeds->count; i++)
    if (feeds->items[i].source->kind == SOURCE_COMPUTED) return false;
  return b->plan.stages == 1;
}

static void add_all_steps(Code scope, const Block *b, const Sums *sums) {
  Ir *ir = b->ir;
  Feeds feeds = list_feeds(&b->plan, sums->products, sums->count);
  allocate_feeds(&scope, b, &feeds);
  aim_feeds(&scope, b, &feeds, GROUP_ROWS, b->work.first_row);
  aim_feeds(&scope, b, &feeds, GROUP_COLUMNS, b->work.first_column);
  int peeled = peels_first_round(b, &feeds);
  if (peeled) do_round(&scope, b, sums, &feeds, make_index(ir, 0));
  Expr tiles = make2(ir, OP_SUB, b->work.end, b->work.begin), round;
  Code body = code_loop(&scope, "tile", make_by(ir, OP_ADD, tiles, !peeled), LOOP_SERIAL, &round);
  do_round(&body, b, sums, &feeds, make_by(ir, OP_ADD, round, peeled));
}

void compute_product(Code *code, const Block *b) {
  Sums sums = start_sums(code, b, false);
  add_all_steps(*code, b, &sums);
  store_block(code, b, &sums, NULL);
}
