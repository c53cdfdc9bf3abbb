// Exact arithmetic: sums in canonical form, with products, quotients and remainders as atoms.
//
//   (4 * x + y + 9) / 4   becomes   x + (y + 1) / 4 + 2
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "ir/simplify/rules.h"
#include "ir/simplify/simplify.h"

static Expr finish(Ir *ir, const Linear *sum, int lanes) {
  return sum->failed ? NULL : linear_build(ir, sum, lanes);
}

static bool is_uniform(Expr e) { return e->op == OP_BROADCAST || expr_is_const(e); }

// Distributes a product over its constant terms: (y + 1) * stride becomes y * stride + stride, so
// that the addresses of neighbouring rows share a term.
static Expr product(Ir *ir, Expr a, Expr b) {
  int lanes = a->type.lanes;
  Linear left = linear_of(a), right = linear_of(b);
  if (left.failed || right.failed) return NULL;
  if (expr_is_const(b)) {
    if (!b->integer) return b;
    linear_scale(&left, b->integer);
    return finish(ir, &left, lanes);
  }
  if (b->op == OP_RAMP && is_uniform(a)) return product(ir, b, a);
  if (a->op == OP_RAMP && is_uniform(b)) {
    // ramp(base, s) * k becomes ramp(0, s * k) + base * k, so that the second part can combine with
    // the scalar terms of an enclosing sum.
    Expr scale = make_lane(ir, b, 0), zero = make_index(ir, 0);
    if (expr_is_int(a->args[0], 0))
      return make_ramp(ir, zero, make2(ir, OP_MUL, a->args[1], scale), lanes);
    return make2(ir, OP_ADD, make_ramp(ir, zero, make2(ir, OP_MUL, a->args[1], scale), lanes),
                 make2(ir, OP_MUL, a->args[0], scale));
  }
  int64_t left_constant = left.constant, right_constant = right.constant, factor = 1;
  left.constant = right.constant = 0;
  Expr parts[] = {linear_build(ir, &left, lanes), linear_build(ir, &right, lanes)};
  Linear sum = {0};
  linear_add(&sum, parts[0], right_constant);
  linear_add(&sum, parts[1], left_constant);
  linear_add_constant(&sum, left_constant, right_constant);
  for (int i = 0; i < 2; i++) {
    if (parts[i]->op != OP_MUL || !expr_is_const(parts[i]->args[1])) continue;
    if (__builtin_mul_overflow(factor, parts[i]->args[1]->integer, &factor)) return NULL;
    parts[i] = parts[i]->args[0];
  }
  bool swap = parts[0]->id < parts[1]->id;
  linear_add(&sum, expr_op2(ir, OP_MUL, parts[swap], parts[!swap]), factor);
  return finish(ir, &sum, lanes);
}

enum { EXTREMES_DEPTH = 3 };

static bool is_extreme(Expr e) { return e->op == OP_MIN || e->op == OP_MAX; }

// As for a tile that is shifted inwards: min(8 * y, 2 * n - 4) is a multiple of 2.
static bool is_multiple(Expr e, int64_t divisor, int depth) {
  if (is_extreme(e))
    return depth && is_multiple(e->args[0], divisor, depth - 1) &&
           is_multiple(e->args[1], divisor, depth - 1);
  Linear sum = linear_of(e);
  bool divides = !sum.failed && sum.constant % divisor == 0 && sum.stride % divisor == 0;
  for (int i = 0; i < sum.count && divides; i++) divides = sum.terms[i].factor % divisor == 0;
  return divides;
}

static Expr exact_quotient(Ir *ir, Expr e, int64_t divisor) {
  if (!is_extreme(e)) return make_by(ir, OP_DIV, e, divisor);
  return make2(ir, e->op, exact_quotient(ir, e->args[0], divisor),
               exact_quotient(ir, e->args[1], divisor));
}

// Moves the multiples of `divisor` out of `rest`, and returns them divided by it.
static Linear take_multiples(Ir *ir, Linear *rest, int64_t divisor) {
  Linear whole = {.constant = floor_div(rest->constant, divisor)};
  rest->constant = floor_mod(rest->constant, divisor);
  if (rest->stride % divisor == 0) {
    whole.stride = rest->stride / divisor;
    rest->stride = 0;
  }
  for (int i = rest->count - 1; i >= 0; i--) {
    Term term = rest->terms[i];
    if (term.factor % divisor == 0)
      linear_add(&whole, term.atom, term.factor / divisor);
    else if (is_extreme(term.atom) && is_multiple(term.atom, divisor, EXTREMES_DEPTH))
      linear_add(&whole, exact_quotient(ir, term.atom, divisor), term.factor);
    else
      continue;
    linear_remove(rest, i);
  }
  return whole;
}

// (g * a + k) / (g * c) = (a + k / g) / c. Returns g.
static int64_t cancel_common_factor(Linear *rest, int64_t divisor) {
  int64_t common = gcd64(divisor, rest->stride);
  for (int i = 0; i < rest->count; i++) common = gcd64(common, rest->terms[i].factor);
  rest->constant = floor_div(rest->constant, common);
  rest->stride /= common;
  for (int i = 0; i < rest->count; i++) rest->terms[i].factor /= common;
  return common;
}

// The atom `sum op divisor`. It is a scalar if all the lanes of `sum` are equal.
static Expr atom_of(Ir *ir, Op op, const Linear *sum, int64_t divisor, int lanes) {
  Expr operand = linear_build(ir, sum, lanes);
  if (is_uniform(operand)) operand = make_lane(ir, operand, 0);
  return expr_op2(ir, op, operand, expr_int(ir, operand->type, divisor));
}

static Expr divide(Ir *ir, Op op, Expr a, int64_t divisor) {
  int lanes = a->type.lanes;
  Linear rest = linear_of(a);
  if (rest.failed) return NULL;
  Linear whole = take_multiples(ir, &rest, divisor);
  Range quotients = range_divide(linear_range(&rest, lanes), divisor);
  if (quotients.lo == quotients.hi) {
    linear_add_constant(&whole, quotients.lo, 1);
    linear_add_constant(&rest, quotients.lo, -divisor);
    return finish(ir, op == OP_DIV ? &whole : &rest, lanes);
  }
  if (op == OP_MOD) return make_broadcast(ir, atom_of(ir, op, &rest, divisor, lanes), lanes);
  divisor /= cancel_common_factor(&rest, divisor);
  linear_add(&whole, atom_of(ir, op, &rest, divisor, lanes), 1);
  return finish(ir, &whole, lanes);
}

// a % n + a / n * n = a, which makes a fused loop dense again.
static void recombine_div_mod(Linear *sum) {
  for (int low = 0; low < sum->count; low++) {
    Term rest = sum->terms[low];
    if (rest.atom->op != OP_MOD || !expr_is_const(rest.atom->args[1])) continue;
    for (int high = 0; high < sum->count; high++) {
      Term whole = sum->terms[high];
      int64_t divisor = rest.atom->args[1]->integer;
      if (whole.atom->op != OP_DIV || whole.atom->args[0] != rest.atom->args[0] ||
          whole.atom->args[1] != rest.atom->args[1] || divisor < 1 || whole.factor % divisor ||
          whole.factor / divisor != rest.factor)
        continue;
      linear_remove(sum, low > high ? low : high);
      linear_remove(sum, low > high ? high : low);
      linear_add(sum, rest.atom->args[0], rest.factor);
      return;
    }
  }
}

Expr simplify_index(Ir *ir, const ExprNode *n) {
  Linear sum = {0};
  switch (n->op) {
  case OP_NEG: linear_add(&sum, n->args[0], -1); return finish(ir, &sum, n->type.lanes);
  case OP_ADD:
  case OP_SUB:
    linear_add(&sum, n->args[0], 1);
    linear_add(&sum, n->args[1], n->op == OP_ADD ? 1 : -1);
    recombine_div_mod(&sum);
    return finish(ir, &sum, n->type.lanes);
  case OP_MUL: return product(ir, n->args[0], n->args[1]);
  case OP_DIV:
  case OP_MOD: {
    int64_t divisor = n->args[1]->integer;
    if (!expr_is_const(n->args[1]) || !divisor || divisor < -INT32_MAX) return NULL;
    Expr result = divide(ir, n->op, n->args[0], divisor < 0 ? -divisor : divisor);
    return result && divisor < 0 && n->op == OP_DIV ? make1(ir, OP_NEG, result) : result;
  }
  default: return NULL;
  }
}
