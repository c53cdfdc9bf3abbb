// Sums of 16-bit products in 32-bit lanes, which x86 takes two at a time.
//
//   i32(a) * j + i32(b) * k      paired_products(interleave(a, b), interleave(j, k))
//
// x86 interleaves within each 16 bytes of a register, which leaves the lanes out of order. They
// stay so while the sum builds up, and are put back once at its end.
#include "lowering/expand/expansions.h"

// MOST_TERMS bounds the work that is repeated if part of the sum has other users.
enum { MOST_TERMS = 64, GROUP = 8 };

typedef struct Product {
  Expr factors[2]; // Of type i16, and scalar where they are uniform.
} Product;

typedef struct Sum {
  Builder *b;
  Narrowing *memo;
  Product products[MOST_TERMS];
  int count, multiplies, visited;
  Expr rest; // The other terms, or null.
} Sum;

static bool add_product(Sum *sum, Expr e, bool negated) {
  Builder *b = sum->b;
  bool multiplies = e->op == OP_MUL;
  Expr x = multiplies ? e->args[0] : e, y = multiplies ? e->args[1] : integer(b, e, 1);
  if (unspread(b, e) != e || (negated && unspread(b, y)->type.lanes > 1)) return false;
  if (negated) y = negate(b, unspread(b, y));
  x = narrow_exactly(b, sum->memo, x, TYPE_I16);
  y = narrow_exactly(b, sum->memo, spread(b, y, e->type.lanes), TYPE_I16);
  if (!x || !y) return false;
  sum->products[sum->count++] = (Product){{unspread(b, x), unspread(b, y)}};
  sum->multiplies += multiplies;
  return true;
}

static void add_terms(Sum *sum, Expr e, bool negated) {
  Builder *b = sum->b;
  if (sum->visited++ < 2 * MOST_TERMS && sum->count < MOST_TERMS) {
    if (add_product(sum, e, negated)) return;
    if ((e->op == OP_ADD || e->op == OP_SUB) && !narrow_lanes(b, sum->memo, e)) {
      add_terms(sum, e->args[1], negated != (e->op == OP_SUB));
      add_terms(sum, e->args[0], negated);
      return;
    }
  }
  if (sum->rest)
    sum->rest = negated ? sub(b, sum->rest, e) : add(b, sum->rest, e);
  else
    sum->rest = negated ? negate(b, e) : e;
}

// Which lane of the sum is held by lane `lane` of register `part`. An even register has the lower
// half of each group of GROUP lanes and the next has the upper halves, as punpcklwd and punpckhwd
// leave them.
static int source_lane(int part, int lane, int width) {
  return part / 2 * 2 * width + lane / (GROUP / 2) * GROUP + part % 2 * (GROUP / 2) +
         lane % (GROUP / 2);
}

static Expr interleave(Builder *b, Expr x, Expr y, int part, int width) {
  int *picks = ir_array(b->ir, int, 2 * width);
  for (int i = 0; i < 2 * width; i++) {
    int lane = (i % 2 ? y : x)->type.lanes > 1 ? source_lane(part, i / 2, width) : 0;
    picks[i] = lane + (i % 2 ? x->type.lanes : 0);
  }
  return expr_shuffle(b->ir, (Expr[]){x, y}, 2, picks, 2 * width);
}

static Expr sum_of_part(const Sum *sum, int part, int width) {
  Builder *b = sum->b;
  Expr total = NULL, zero = expr_int(b->ir, TYPE_I16, 0);
  for (int i = 0; i < sum->count; i += 2) {
    Product p = sum->products[i];
    Product q = i + 1 < sum->count ? sum->products[i + 1] : (Product){{p.factors[0], zero}};
    Expr args[2];
    for (int k = 0; k < 2; k++) args[k] = interleave(b, p.factors[k], q.factors[k], part, width);
    Expr pair = expr_intern(b->ir, &(ExprNode){OP_PAIRED_PRODUCTS, type_with_lanes(TYPE_I32, width),
                                               .count = 2, .args = args});
    total = total ? add(b, total, pair) : pair;
  }
  return total;
}

Expr pair_products(Builder *b, Narrowing *memo, Expr e) {
  int lanes = e->type.lanes, width = b->device->narrow_vector_bytes / 4;
  if (!machine(b)->has_paired_products || (e->op != OP_ADD && e->op != OP_SUB) ||
      !type_is_integer(e->type) || e->type.bits != 32 || lanes % (2 * width))
    return NULL;
  Sum *sum = &(Sum){b, memo};
  add_terms(sum, e, false);
  if (sum->count < 2 || 2 * sum->multiplies < sum->count) return NULL;

  Expr *parts = ir_array(b->ir, Expr, lanes / width);
  int *picks = ir_array(b->ir, int, lanes);
  for (int i = 0; i < lanes; i++) {
    if (i % width == 0) parts[i / width] = sum_of_part(sum, i / width, width);
    picks[source_lane(i / width, i % width, width)] = i;
  }
  Expr total = cast(b, e->type, expr_shuffle(b->ir, parts, lanes / width, picks, lanes));
  return sum->rest ? add(b, sum->rest, total) : total;
}
