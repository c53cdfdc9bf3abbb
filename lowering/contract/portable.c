// A contraction on any GPU.
#include "lowering/contract/stages.h"

static const TileShape tile = {8, 16, 16};

Expr portable_parts(Code *host, const Products *p) {
  return count_parts(p, tile, make_index(host->ir, 132));
}

void contract_portably(Code *host, const Products *p, const Parts *parts) {
  Ir *ir = p->ir;
  Expr block, thread;
  Code code = code_cooperative_kernel(host, p->def->stage, count_work(p, parts, tile), 128, NULL,
                                      &block, &thread);
  Work work = work_at(&code, p, parts, tile, block);
  Expr row = make2(ir, OP_ADD, work.first_row, make_by(ir, OP_DIV, thread, 16));
  Expr column = make2(ir, OP_ADD, work.first_column, make_by(ir, OP_MOD, thread, 16));
  Spot spot =
      spot_at(&code, p, spot_at(&code, p, work.spot, GROUP_ROWS, row), GROUP_COLUMNS, column);
  Expr *sums = accumulate_point(&code, p, spot, make_by(ir, OP_MUL, work.begin, 16),
                                make_by(ir, OP_MUL, work.end, 16));
  store_sums(&code, p, parts, &work, row, column, 1, sums);
}
