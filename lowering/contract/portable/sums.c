// Deals a block's sums out to its threads or subgroups, and keeps long ones accurate.
//
// Owners take turns along each side. With two owners, and runs of two cells:
//
//   0 0 1 1 0 0 1 1
#include "lowering/contract/portable/block.h"

#include "ir/analysis/range.h"

enum { LONGEST_CELL_RUN = 4, MANY_SUMS = 64 };

Sums arrange_sums(const Products *p, const Plan *plan, bool is_inner) {
  const Device *gpu = &p->program->target->gpu;
  Sums sums = {.multiplier = is_inner ? plan->inner : plan->outer,
               .products = is_inner ? p->inner.items : p->outer.items,
               .count = is_inner ? p->inner.count : p->outer.count,
               .owners = {1, 1}};
  bool has_matrices = sums.multiplier->has_matrices;
  sums.cell = has_matrices ? gpu->matrices.side : 1;
  sums.cells[0] = plan->tile.rows / sums.cell;
  sums.cells[1] = (is_inner ? plan->tile.steps : plan->tile.columns) / sums.cell;
  // A square share loads the fewest factors.
  for (int left = plan->threads / (has_matrices ? gpu->matrices.threads : 1); left > 1; left /= 2) {
    int side = sums.cells[1] >= sums.cells[0];
    sums.owners[side] *= 2;
    sums.cells[side] /= 2;
  }
  for (int side = 0; side < 2; side++) {
    bool has_runs = !has_matrices && factor_tile(plan, sums.products, side).is_transposed;
    sums.runs[side] = has_runs ? (int)min64(sums.cells[side], LONGEST_CELL_RUN) : 1;
  }
  return sums;
}

Sums start_sums(Code *code, const Block *b, bool is_inner) {
  Ir *ir = b->ir;
  Sums sums = arrange_sums(b->p, &b->plan, is_inner);
  const Multiplier *m = sums.multiplier;
  Expr owner = m->owner(code, b);
  sums.owner[0] = make_by(ir, OP_DIV, owner, sums.owners[1]);
  sums.owner[1] = make_by(ir, OP_MOD, owner, sums.owners[1]);
  // count_parts has already cut the steps into runs that suit matrices.
  bool is_long =
      (is_inner || !m->has_matrices) &&
      group_extent(b->p, is_inner ? GROUP_DEPTH : GROUP_STEPS)->range.hi > m->longest_run;
  int cells = sums.cells[0] * sums.cells[1];
  for (int i = 0; i < sums.count; i++) {
    const Symbol *sum = sums.products[i].sum;
    sums.open[i] = allocate_registers(code, sum->name, sum->type, cells);
    m->clear(code, &sums, i, sums.open[i]);
    if (!is_long || !type_is_float(sum->type)) continue;
    sums.closed[i] =
        allocate_registers(code, ir_format(ir, "%s.closed", sum->name), sum->type, cells);
    sums.closed[i]->is_cold = !b->p->inner.count && cells * sums.count >= MANY_SUMS;
    m->clear(code, &sums, i, sums.closed[i]);
  }
  return sums;
}

Expr cell_line(Ir *ir, const Sums *sums, int side, Expr owner, Expr nth) {
  int run = sums->runs[side];
  Expr turn = make_by(ir, OP_MUL, make_by(ir, OP_DIV, nth, run), sums->owners[side]);
  Expr cell = make2(ir, OP_ADD, make_by(ir, OP_MUL, make2(ir, OP_ADD, turn, owner), run),
                    make_by(ir, OP_MOD, nth, run));
  return make_by(ir, OP_MUL, cell, sums->cell);
}

Expr own_line(Ir *ir, const Sums *sums, int side, int nth) {
  return cell_line(ir, sums, side, sums->owner[side], make_index(ir, nth));
}

void add_products(Code *code, const Block *b, const Sums *sums, Tile (*factors)[2], Expr nth,
                  const Fetches *fetches) {
  Ir *ir = b->ir;
  const Multiplier *m = sums->multiplier;
  int tiles = m->longest_run / factors[0][0].steps;
  m->multiply(code, b, sums, factors, fetches);
  for (int i = 0; i < sums->count; i++) {
    if (!sums->closed[i]) continue;
    Code last = code_if(code, make_by(ir, OP_EQ, make_by(ir, OP_MOD, nth, tiles), tiles - 1));
    m->add(&last, sums, i, sums->closed[i], sums->open[i]);
    m->clear(&last, sums, i, sums->open[i]);
  }
}

void scale_sums(Code *code, const Sums *sums, Symbol *factors) {
  for (int i = 0; i < sums->count; i++) {
    sums->multiplier->scale(code, sums, i, sums->open[i], factors);
    if (sums->closed[i]) sums->multiplier->scale(code, sums, i, sums->closed[i], factors);
  }
}

void finish_sums(Code *code, const Sums *sums) {
  for (int i = 0; i < sums->count; i++)
    if (sums->closed[i]) sums->multiplier->add(code, sums, i, sums->open[i], sums->closed[i]);
}

Tile bands_tile(const Sums *sums, int product, int bands) {
  return (Tile){sums->products[product].sum->type, bands * sums->owners[0] * sums->cell,
                sums->cells[1] * sums->owners[1] * sums->cell};
}
