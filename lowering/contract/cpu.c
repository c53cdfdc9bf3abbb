// A contraction on a CPU.
#include "lowering/contract/stages.h"

void contract_on_cpu(Code *code, const Products *p) {
  Expr batch, row, column;
  Code a = code_loop(code, "batch", group_extent(p, GROUP_BATCH), LOOP_SERIAL, &batch);
  Code b = code_loop(&a, "row", group_extent(p, GROUP_ROWS), LOOP_SERIAL, &row);
  Code c = code_loop(&b, "column", group_extent(p, GROUP_COLUMNS), LOOP_SERIAL, &column);
  Spot spot = spot_at(&c, p, (Spot){0}, GROUP_BATCH, batch);
  spot = spot_at(&c, p, spot_at(&c, p, spot, GROUP_ROWS, row), GROUP_COLUMNS, column);
  Expr *sums = accumulate_point(&c, p, spot, make_index(p->ir, 0), group_extent(p, GROUP_STEPS));
  repair_sums(&c, p, &spot, 1, sums);
  store_result(&c, p, spot, sums);
}
