// Regroups a sum of widened integers for AArch64's instructions that add several terms at once.
//
//   u16(f[2 * x]) + ... + u16(f[2 * x + 1])   paired_sums(the dense load) + ...
//   i32(a) * j + ... + i32(d) * m             dot_products(0, interleave(a..d), interleave(j..m))
#include "lowering/expand/expansions.h"

// MOST_TERMS bounds the work that is repeated if part of the sum has other users.
enum { MOST_TERMS = 128 };

typedef struct Sum {
  Builder *b;
  Narrowing *memo;
  Expr terms[MOST_TERMS]; // One that has joined a group is null.
  int count;
} Sum;

// There are `later` terms still to come. A part that has narrower lanes of its own stays whole.
static void add_terms(Sum *sum, Expr e, int later) {
  if (e->op != OP_ADD || sum->count + later + 2 > MOST_TERMS ||
      narrow_lanes(sum->b, sum->memo, e)) {
    sum->terms[sum->count++] = e;
    return;
  }
  add_terms(sum, e->args[0], later + 1);
  add_terms(sum, e->args[1], later);
}

// The vector whose even or odd lanes `term` widens, or null.
static Expr widened_half(Expr term, int parity) {
  if (!term || term->op != OP_CAST || !type_is_integer(term->args[0]->type) ||
      term->args[0]->type.bits >= term->type.bits)
    return NULL;
  return expr_deinterleaved(term->args[0], 2, parity);
}

static Expr take_pairs(Sum *sum, Type type) {
  Expr total = NULL;
  for (int i = 0; i < sum->count; i++) {
    Expr source = widened_half(sum->terms[i], 0);
    for (int j = 0; source && j < sum->count; j++) {
      if (widened_half(sum->terms[j], 1) != source) continue;
      Expr pairs = cast(sum->b, type, expr_paired_sums(sum->b->ir, source));
      total = total ? add(sum->b, total, pairs) : pairs;
      sum->terms[i] = sum->terms[j] = source = NULL;
    }
  }
  return total;
}

static Expr interleave(Builder *b, const Expr *rows) {
  Expr source = expr_deinterleaved(rows[0], MAX_DOT_TERMS, 0);
  for (int k = 1; k < MAX_DOT_TERMS; k++)
    if (expr_deinterleaved(rows[k], MAX_DOT_TERMS, k) != source) source = NULL;
  if (source) return source;
  bool is_uniform = true;
  Expr scalars[MAX_DOT_TERMS];
  for (int k = 0; k < MAX_DOT_TERMS; k++) {
    scalars[k] = unspread(b, rows[k]);
    is_uniform &= scalars[k]->type.lanes == 1;
  }
  int lanes = rows[0]->type.lanes, *picks = ir_array(b->ir, int, (size_t)lanes *MAX_DOT_TERMS);
  for (int i = 0; i < lanes * MAX_DOT_TERMS; i++)
    picks[i] = is_uniform ? i % MAX_DOT_TERMS : i % MAX_DOT_TERMS * lanes + i / MAX_DOT_TERMS;
  return expr_shuffle(b->ir, is_uniform ? scalars : rows, MAX_DOT_TERMS, picks,
                      lanes * MAX_DOT_TERMS);
}

// Whether `term` is a product that the instruction takes. If so, gives its factors.
static bool factors_for(const Sum *sum, const DotProduct *dot, Expr term, Expr *x, Expr *y) {
  for (int first = 0; term && term->op == OP_MUL && first < 2; first++) {
    *x = narrow_exactly(sum->b, sum->memo, term->args[first], dot->factors[0]);
    *y = narrow_exactly(sum->b, sum->memo, term->args[!first], dot->factors[1]);
    if (*x && *y) return true;
  }
  return false;
}

// Adds to `total` each four products that the instruction takes.
static Expr take_products(Sum *sum, const DotProduct *dot, Type type, Expr total) {
  Builder *b = sum->b;
  Expr x[MAX_DOT_TERMS], y[MAX_DOT_TERMS];
  int places[MAX_DOT_TERMS], found = 0;
  for (int i = 0; i < sum->count; i++) {
    if (factors_for(sum, dot, sum->terms[i], &x[found], &y[found])) places[found++] = i;
    if (found < MAX_DOT_TERMS) continue;
    while (found) sum->terms[places[--found]] = NULL;
    Expr args[] = {total ? total : expr_int(b->ir, type, 0), interleave(b, x), interleave(b, y)};
    total = expr_intern(b->ir, &(ExprNode){OP_DOT_PRODUCTS, type, .count = 3, .args = args});
  }
  return total;
}

Expr group_terms(Builder *b, Narrowing *memo, Expr e) {
  if (!machine(b)->has_paired_sums || e->op != OP_ADD || !type_is_integer(e->type) ||
      e->type.lanes % 4)
    return NULL;
  Sum *sum = &(Sum){b, memo};
  add_terms(sum, e, 0);
  Expr total = take_pairs(sum, e->type);
  for (int i = 0; i < MAX_DOT_PRODUCTS && e->type.bits == 32; i++)
    if (b->device->dot_products[i].terms == MAX_DOT_TERMS)
      total = take_products(sum, &b->device->dot_products[i], e->type, total);
  for (int i = 0; total && i < sum->count; i++)
    if (sum->terms[i]) total = add(b, total, sum->terms[i]);
  return total;
}
