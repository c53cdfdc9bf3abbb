// A stencil's rows are combined first, each as a balanced tree, with any common integer factor
// taken out:
//
//   2 * a + 4 * b + 3 * c + 6 * d   becomes   2 * (a + 2 * b) + 3 * (c + 2 * d)
//
// Equal parts are one node, so points that are computed together share them: a separable stencil
// costs its width plus its height, and a window of n costs about 2 log n.
#include "lowering/nest/sums.h"

#include "ir/analysis/range.h"

static bool is_product(Expr e) { return e->op == OP_MUL; }

static int64_t factor_of(Expr e) {
  return is_product(e) && expr_is_const(e->args[1]) && e->args[1]->integer != INT64_MIN
             ? e->args[1]->integer
             : 1;
}

static Expr tree(Ir *ir, Op op, const Expr *terms, int count) {
  if (count == 1) return terms[0];
  int half = 1;
  while (2 * half < count) half *= 2;
  return make2(ir, op, tree(ir, op, terms, half), tree(ir, op, terms + half, count - half));
}

static Expr combine_row(Ir *ir, Op op, const Expr *terms, int count) {
  ExprList kept = {0};
  int64_t common = 0;
  bool has_products = false;
  for (int i = 0; i < count; i++) {
    if (!terms[i] || (op == OP_ADD && expr_is_int(terms[i], 0))) continue;
    ir_push(ir, &kept, terms[i]);
    has_products |= op == OP_ADD && is_product(terms[i]);
    if (op == OP_ADD && type_is_integer(terms[i]->type))
      common = gcd64(common, factor_of(terms[i]));
  }
  if (!kept.count) return NULL;
  if (!has_products) return tree(ir, op, kept.items, kept.count);
  // Products go in a chain, in which each fuses with its addition.
  if (common > 1 && factor_of(kept.items[0]) < 0) common = -common;
  Expr sum = NULL;
  vec_each (term, kept) {
    Expr e = common > 1 || common < 0
                 ? make_by(ir, OP_MUL, (*term)->args[0], factor_of(*term) / common)
                 : *term;
    sum = sum ? make2(ir, op, sum, e) : e;
  }
  return common ? make_by(ir, OP_MUL, sum, common) : sum;
}

// A product of floats by a constant is a weight that differs from row to row, so nothing is shared.
static bool is_weighted(Expr e) {
  return e && type_is_float(e->type) && is_product(e) &&
         (!(e->args[0]->has & HAS_CALL) || !(e->args[1]->has & HAS_CALL));
}

Expr combine_terms(Ir *ir, Op op, const Expr *terms, int count, int row) {
  for (int i = 0; i < count; i++)
    if (op == OP_ADD && is_weighted(terms[i])) row = count;
  if (row >= count) return combine_row(ir, op, terms, count);
  Expr *rows = ir_array(ir, Expr, count / row);
  for (int i = 0; i < count / row; i++)
    rows[i] = combine_row(ir, op, terms + (ptrdiff_t)i * row, row);
  return combine_row(ir, op, rows, count / row);
}

// Whether the stage does arithmetic on its `over` variables. Once those are constants, neighbouring
// points may share terms, or weights may fold.
static bool gains_by_unrolling(Ir *ir, const Stage *stage) {
  Map seen = {0};
  ExprList nodes = {0};
  vec_each (value, stage->values) expr_collect(ir, *value, HAS_COORDINATE, &seen, &nodes);
  vec_each (node, nodes) {
    Expr e = *node;
    for (int i = 0; i < e->count; i++) {
      vec_each (over, stage->over)
        if (e->op != OP_CALL && e->args[i] == expr_var(ir, over->var)) return true;
    }
  }
  return stage->where != NULL;
}

bool is_worth_unrolling(Ir *ir, const Func *f, int64_t steps) {
  enum { ALWAYS = 16 };
  if (steps <= ALWAYS || steps > MAX_UNROLLED_STEPS) return steps <= ALWAYS;
  for (int k = 1; k < f->stages.count; k++)
    if (gains_by_unrolling(ir, f->stages.items[k])) return true;
  return false;
}
