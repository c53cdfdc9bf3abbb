// Reading index expressions as sums of terms, and writing them back.
#include "ir/analysis/linear.h"

#include "ir/analysis/range.h"

#include <string.h>

// Keeps well clear of the values that stand for a missing bound.
#define LARGEST ((int64_t)1 << 62)

static int64_t multiply_add(Linear *sum, int64_t a, int64_t b, int64_t c) {
  int64_t result;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) ||
      result >= LARGEST || result <= -LARGEST) {
    sum->failed = true;
    return 0;
  }
  return result;
}

static bool comes_before(Expr a, Expr b) {
  return a->level != b->level ? a->level < b->level : a->id < b->id;
}

void linear_remove(Linear *sum, int position) {
  sum->count--;
  memmove(sum->terms + position, sum->terms + position + 1,
          sizeof(Term) * (size_t)(sum->count - position));
}

static void add_term(Linear *sum, Expr atom, int64_t factor) {
  int at = sum->count;
  while (at > 0 && !comes_before(sum->terms[at - 1].atom, atom)) at--;
  if (at < sum->count && sum->terms[at].atom == atom) {
    sum->terms[at].factor = multiply_add(sum, factor, 1, sum->terms[at].factor);
    if (!sum->terms[at].factor) linear_remove(sum, at);
  } else if (sum->count == MAX_TERMS) {
    sum->failed = true;
  } else {
    memmove(sum->terms + at + 1, sum->terms + at, sizeof(Term) * (size_t)(sum->count++ - at));
    sum->terms[at] = (Term){atom, factor};
  }
}

void linear_add_constant(Linear *sum, int64_t value, int64_t factor) {
  sum->constant = multiply_add(sum, value, factor, sum->constant);
}

void linear_add(Linear *sum, Expr e, int64_t factor) {
  if (!factor || sum->failed) return;
  if (e->op == OP_CONST) {
    linear_add_constant(sum, e->integer, factor);
  } else if (e->op == OP_ADD || e->op == OP_SUB) {
    linear_add(sum, e->args[0], factor);
    linear_add(sum, e->args[1], e->op == OP_ADD ? factor : -factor);
  } else if (e->op == OP_NEG || e->op == OP_BROADCAST) {
    linear_add(sum, e->args[0], e->op == OP_NEG ? -factor : factor);
  } else if (e->op == OP_MUL && expr_is_const(e->args[1])) {
    linear_add(sum, e->args[0], multiply_add(sum, factor, e->args[1]->integer, 0));
  } else if (e->op == OP_RAMP && expr_is_const(e->args[1])) {
    linear_add(sum, e->args[0], factor);
    sum->stride = multiply_add(sum, factor, e->args[1]->integer, sum->stride);
  } else {
    add_term(sum, e, factor);
  }
}

Linear linear_of(Expr e) {
  Linear sum;
  sum.count = 0;
  sum.failed = false;
  sum.constant = sum.stride = 0;
  linear_add(&sum, e, 1);
  return sum;
}

void linear_scale(Linear *sum, int64_t factor) {
  sum->constant = multiply_add(sum, sum->constant, factor, 0);
  sum->stride = multiply_add(sum, sum->stride, factor, 0);
  for (int i = 0; i < sum->count; i++)
    sum->terms[i].factor = multiply_add(sum, sum->terms[i].factor, factor, 0);
}

// The sum of the scalar terms or of the vector ones; null if there are none.
static Expr build_terms(Ir *ir, const Linear *sum, bool vectors) {
  Expr total = NULL;
  for (int i = 0; i < sum->count; i++) {
    Expr term = sum->terms[i].atom;
    if ((term->type.lanes > 1) != vectors) continue;
    bool subtract = total && sum->terms[i].factor < 0;
    int64_t factor = subtract ? -sum->terms[i].factor : sum->terms[i].factor;
    if (factor == -1)
      term = expr_op1(ir, OP_NEG, term);
    else if (factor != 1)
      term = expr_op2(ir, OP_MUL, term, expr_int(ir, term->type, factor));
    total = total ? expr_op2(ir, subtract ? OP_SUB : OP_ADD, total, term) : term;
  }
  return total;
}

Expr linear_build(Ir *ir, const Linear *sum, int lanes) {
  Expr base = build_terms(ir, sum, false), constant = expr_int(ir, TYPE_INDEX, sum->constant);
  base = !base ? constant : sum->constant ? expr_op2(ir, OP_ADD, base, constant) : base;
  if (lanes == 1) return base;

  Type type = type_with_lanes(TYPE_INDEX, lanes);
  Expr operands[] = {base, expr_int(ir, TYPE_INDEX, sum->stride)};
  Expr affine = !sum->stride && expr_is_const(base)
                    ? expr_int(ir, type, base->integer)
                    : expr_intern(ir, &(ExprNode){sum->stride ? OP_RAMP : OP_BROADCAST, type,
                                                  .count = sum->stride ? 2 : 1, .args = operands});
  Expr rest = build_terms(ir, sum, true);
  return !rest ? affine : expr_is_int(affine, 0) ? rest : expr_op2(ir, OP_ADD, rest, affine);
}

Range linear_range(const Linear *sum, int lanes) {
  if (sum->failed) return RANGE_ALL;
  Range r = range_add(range_point(sum->constant),
                      range_mul(range_point(sum->stride), (Range){0, lanes - 1}));
  for (int i = 0; i < sum->count; i++)
    r = range_add(r, range_mul(sum->terms[i].atom->range, range_point(sum->terms[i].factor)));
  return r;
}

bool linear_can_open(Expr atom) {
  switch (atom->op) {
  case OP_LIKELY:
  case OP_MIN:
  case OP_MAX:
  case OP_CLAMP:
  case OP_SELECT: return true;
  case OP_DIV: return expr_is_const(atom->args[1]) && atom->args[1]->integer > 0;
  default: return false;
  }
}

bool linear_either_bounds(Op op, int64_t factor) {
  return op != OP_SELECT && (op == OP_MIN) == (factor > 0);
}

// a - (c - 1) <= c * (a / c) <= a.
int64_t linear_open_quotient(Linear *sum, int position) {
  Term term = sum->terms[position];
  int64_t divisor = term.atom->args[1]->integer, common = gcd64(divisor, term.factor);
  int64_t scale = divisor / common, factor = term.factor / common;
  linear_remove(sum, position);
  linear_scale(sum, scale);
  if (factor < 0) linear_add_constant(sum, divisor - 1, -factor);
  linear_add(sum, term.atom->args[0], factor);
  return scale;
}

bool constant_difference(Expr a, Expr b, int64_t *difference) {
  Linear sum = linear_of(a);
  linear_add(&sum, b, -1);
  *difference = sum.constant;
  return !sum.failed && !sum.count && !sum.stride;
}

Expr split_constant(Ir *ir, Expr e, int64_t *constant) {
  Linear sum = linear_of(e);
  *constant = sum.failed ? 0 : sum.constant;
  if (!*constant) return e;
  sum.constant = 0;
  return linear_build(ir, &sum, e->type.lanes);
}
