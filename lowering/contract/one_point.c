// Accumulates one point of a contraction, a step at a time.
#include "lowering/contract/stages.h"

static Expr times(Ir *ir, const Product *product, Expr a, Expr b) {
  return make2(ir, OP_MUL, make_cast(ir, product->sum->type, a),
               make_cast(ir, product->sum->type, b));
}

Expr *accumulate_point(Code *code, const Products *p, Spot spot, Expr begin, Expr end) {
  Ir *ir = p->ir;
  int size = p->accumulators.count;
  Expr *first = ir_array(ir, Expr, size), step, depth, inner[MAX_PRODUCTS];
  for (int i = 0; i < size; i++) first[i] = expr_int(ir, p->accumulators.items[i]->type, 0);
  if (p->score) first[size - 1] = p->first_top;
  Array held = code_variables(code, "sum", first, size, 1);
  Code body = code_loop(code, "step", make2(ir, OP_SUB, end, begin), LOOP_SERIAL, &step);
  spot = spot_at(&body, p, spot, GROUP_STEPS, make2(ir, OP_ADD, begin, step));
  for (int i = 0; i < p->inner.count; i++) {
    const Product *product = &p->inner.items[i];
    Array sum = code_variables(&body, "inner", (Expr[]){expr_int(ir, product->sum->type, 0)}, 1, 1);
    Code deep = code_loop(&body, "depth", group_extent(p, GROUP_DEPTH), LOOP_SERIAL, &depth);
    Spot here = spot_at(&deep, p, spot, GROUP_DEPTH, depth);
    Expr a = operand_at(&deep, p, product->operands[0], here),
         b = operand_at(&deep, p, product->operands[1], here);
    array_set(&deep, sum, 0,
              (Expr[]){make2(ir, OP_ADD, *array_get(ir, sum, 0), times(ir, product, a, b))});
    inner[i] = *array_get(ir, sum, 0);
  }
  Link link = {spot, inner};
  Expr *sums = array_get(ir, held, 0);
  if (p->score) {
    Expr score = chained_at(&body, p, p->score, link),
         top = make2(ir, OP_MAX, sums[size - 1], score);
    for (int i = 0; i < size - 1; i++)
      sums[i] = make2(ir, OP_MUL, sums[i], weight_of(p, sums[size - 1], top));
    sums[size - 1] = top;
    link.weight = weight_of(p, score, top);
  }
  for (int i = 0; i < p->outer.count; i++) {
    const Product *product = &p->outer.items[i];
    const Operand *rows = product->operands[0];
    Expr a = rows->is_chained ? chained_at(&body, p, rows->value, link)
                              : operand_at(&body, p, rows, spot);
    Expr b = operand_at(&body, p, product->operands[1], spot);
    sums[i] = make2(ir, OP_ADD, sums[i], times(ir, product, a, b));
  }
  for (int i = 0; i < p->totals.count; i++)
    sums[p->outer.count + i] =
        make2(ir, OP_ADD, sums[p->outer.count + i], chained_at(&body, p, p->totals.items[i], link));
  array_set(&body, held, 0, sums);
  return code_let_all(code, "sum", array_get(ir, held, 0), size);
}
