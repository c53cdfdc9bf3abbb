// Minima, maxima and clamps of floats on x86. The language's ignore a NaN, which in general takes
// an extra test. If one operand cannot be NaN, a compare and a select are enough, and x86 has one
// instruction for those two. With a constant `k`:
//
//   max(k, max(a, b))   becomes   m = k < a ? a : k;  m < b ? b : m
//
// As `k` is not NaN, neither is `m`, and nothing in the tree needs the test.
#include "lowering/expand/expansions.h"

#include <math.h>

// A subtree this deep starts a chain of its own, so that the chains run side by side.
enum { CHAIN_DEPTH = 3 };

void count_extreme_uses(Ir *ir, Extremes *all, Expr e) {
  for (int i = 0; i < e->count; i++) {
    Expr operand = e->args[i];
    if (operand->op != OP_MIN && operand->op != OP_MAX) continue;
    Expr user = map_get(&all->user, operand);
    if (user && user != e) ir_put(ir, &all->shared, operand, e);
    ir_put(ir, &all->user, operand, e);
  }
}

static bool may_be_nan(Builder *b, Extremes *all, Expr e) {
  return span_of(b->ir, e, all->spans).nan;
}

static Expr compare_and_select(Builder *b, Op op, Expr number, Expr other) {
  return choose(b, op == OP_MIN ? less(b, other, number) : less(b, number, other), other, number);
}

static bool is_deep(Op op, Expr e, int depth) {
  if (!depth || e->op != op) return !depth;
  return is_deep(op, e->args[0], depth - 1) && is_deep(op, e->args[1], depth - 1);
}

static Expr chain(Builder *b, Extremes *all, Op op, Expr number, Expr e);

// The minimum or maximum `e`, but an infinity where it would be NaN.
static Expr as_number(Builder *b, Extremes *all, Expr e) {
  Expr result = map_get(&all->numbers, e);
  if (result) return result;
  Op op = e->op;
  Expr first = e->args[0], infinity = real(b, e, op == OP_MIN ? INFINITY : -INFINITY);
  first = first->op == op && !first->strict ? as_number(b, all, first)
                                            : compare_and_select(b, op, infinity, first);
  result = chain(b, all, op, first, e->args[1]);
  ir_put(b->ir, &all->numbers, e, result);
  return result;
}

// op(number, e), where `number` is not NaN.
static Expr chain(Builder *b, Extremes *all, Op op, Expr number, Expr e) {
  if (e->op != op || e->strict || !may_be_nan(b, all, e))
    return compare_and_select(b, op, number, e);
  if (map_get(&all->shared, e) || is_deep(op, e, CHAIN_DEPTH))
    return compare_and_select(b, op, number, as_number(b, all, e));
  return chain(b, all, op, chain(b, all, op, number, e->args[0]), e->args[1]);
}

Expr expand_extreme(Builder *b, Extremes *all, Expr e) {
  if ((e->op != OP_MIN && e->op != OP_MAX && e->op != OP_CLAMP) || !type_is_float(e->type) ||
      e->strict || machine(b)->has_min_number)
    return NULL;
  const Expr *in = e->args;
  if (e->op == OP_CLAMP) {
    if (!may_be_nan(b, all, in[1]) && !may_be_nan(b, all, in[2])) return NULL;
    return expr_op2(b->ir, OP_MIN, expr_op2(b->ir, OP_MAX, in[0], in[1]), in[2]);
  }
  for (int i = 1; i >= 0; i--)
    if (!may_be_nan(b, all, in[i])) return chain(b, all, e->op, in[i], in[!i]);
  return build(b, e->op, in, 2, true);
}
