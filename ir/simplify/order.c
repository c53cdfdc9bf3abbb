// Comparisons, minima, maxima and clamps of integers, where the order can be proved.
//
// Operands are dropped but never rearranged. Each therefore keeps the value that the entry checks
// saw, and still fits when a kernel computes it in 32 bits.
#include "ir/analysis/prove.h"
#include "ir/simplify/rules.h"
#include "ir/simplify/simplify.h"

static Expr plain(Expr e) { return e->op == OP_LIKELY ? e->args[0] : e; }

static Expr comparison(Ir *ir, const ExprNode *n) {
  Expr a = n->args[0], b = n->args[1];
  if (n->op == OP_LT || n->op == OP_LE) {
    bool strictly = n->op == OP_LT;
    if (proves_at_most(a, b, -strictly)) return expr_int(ir, n->type, 1);
    return proves_at_most(b, a, -!strictly) ? expr_int(ir, n->type, 0) : NULL;
  }
  if (proves_at_most(a, b, -1) || proves_at_most(b, a, -1))
    return expr_int(ir, n->type, n->op == OP_NE);
  return NULL;
}

static bool always_wins(Op op, Expr a, Expr b) {
  return op == OP_MIN ? proves_at_most(a, b, 0) : proves_at_most(b, a, 0);
}

static Expr extremum(Ir *ir, Op op, Expr a, Expr b) {
  if (always_wins(op, a, b)) return plain(a);
  if (always_wins(op, b, a)) return plain(b);
  // In min(min(p, q), r), drop p or q if r is never greater. This keeps unions of regions short.
  for (int side = 0; side < 2; side++) {
    Expr nested = side ? b : a, other = side ? a : b;
    for (int i = 0; i < 2 && nested->op == op && type_is_index(a->type); i++)
      if (nested->args[i]->op != OP_LIKELY && always_wins(op, other, nested->args[i]))
        return make2(ir, op, nested->args[!i], other);
  }
  // min(clamp(a, lo, hi), clamp(b, lo, hi)) = clamp(min(a, b), lo, hi), and likewise max.
  if (a->op == OP_CLAMP && b->op == OP_CLAMP && a->args[1] == b->args[1] &&
      a->args[2] == b->args[2] && type_is_index(a->type)) {
    Expr inner = make2(ir, op, plain(a->args[0]), plain(b->args[0]));
    if (a->args[0]->op == OP_LIKELY) inner = make1(ir, OP_LIKELY, inner);
    return make3(ir, OP_CLAMP, inner, a->args[1], a->args[2]);
  }
  return NULL;
}

static Expr clamp(Ir *ir, Expr value, Expr lo, Expr hi) {
  if (proves_at_most(lo, value, 0)) return make2(ir, OP_MIN, value, hi);
  if (proves_at_most(value, lo, 0)) return make2(ir, OP_MIN, lo, hi);
  if (proves_at_most(hi, value, 0) || proves_at_most(hi, lo, 0)) return hi;
  if (proves_at_most(value, hi, 0) && proves_at_most(lo, hi, 0))
    return make2(ir, OP_MAX, value, lo);
  // clamp(clamp(x, a, b), lo, hi) = clamp(x, clamp(a, lo, hi), clamp(b, lo, hi)), whose new ends
  // are usually loop invariant.
  Expr inner = plain(value);
  if (inner->op == OP_CLAMP && inner->args[0]->op != OP_LIKELY && value == inner)
    return make3(ir, OP_CLAMP, inner->args[0], make3(ir, OP_CLAMP, inner->args[1], lo, hi),
                 make3(ir, OP_CLAMP, inner->args[2], lo, hi));
  return NULL;
}

Expr simplify_order(Ir *ir, const ExprNode *n) {
  if (!n->count || !type_is_integer(n->args[0]->type)) return NULL;
  switch (n->op) {
  case OP_EQ:
  case OP_NE:
  case OP_LT:
  case OP_LE: return comparison(ir, n);
  case OP_MIN:
  case OP_MAX: return extremum(ir, n->op, n->args[0], n->args[1]);
  case OP_CLAMP: return clamp(ir, n->args[0], n->args[1], n->args[2]);
  default: return NULL;
  }
}
