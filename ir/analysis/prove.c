// Bounds a sum by case analysis: opens its deepest min, max, select or division (see linear.h), and
// bounds the sums that result.
#include "ir/analysis/prove.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"

// Each choice doubles the work, so a search stops opening atoms after this many steps.
enum { PROOF_FUEL = 96, BOUND_FUEL = 4000, LOOSE = 1 << 16 };

typedef struct Search {
  int fuel, lanes;
} Search;

// Opening an atom only helps if its inside can cancel with another term.
static int choose_term(const Linear *sum) {
  int best = -1, best_score = 0;
  for (int i = 0; i < sum->count; i++) {
    Term term = sum->terms[i];
    uint64_t others = 0;
    for (int j = 0; j < sum->count; j++) others |= j == i ? 0 : sum->terms[j].atom->symbols;
    // A rounded extent is a quotient whose own terms cancel.
    bool is_loose = term.atom->op == OP_DIV && term.factor > 0 && term.atom->range.hi > LOOSE;
    if (!linear_can_open(term.atom) ||
        (!(others & term.atom->symbols) && term.atom->op != OP_LIKELY && !is_loose))
      continue;
    // Open first the atoms for which every operand must be bounded, such as max(a, b). Each of
    // those cases may then pick a different operand of a min.
    bool last = term.atom->op != OP_DIV && term.atom->op != OP_LIKELY &&
                linear_either_bounds(term.atom->op, term.factor);
    int score = term.atom->depth + (last ? 1 : 4);
    if (score > best_score) best = i, best_score = score;
  }
  return best;
}

static int64_t search(Search *s, const Linear *sum, int64_t enough);

static int64_t search_with(Search *s, const Linear *rest, Expr e, int64_t factor, int64_t enough) {
  Linear sum = *rest;
  linear_add(&sum, e, factor);
  return search(s, &sum, enough);
}

// Combines a bound for one operand with that for `other`.
static int64_t search_pair(Search *s, const Linear *rest, Op op, int64_t first, Expr other,
                           int64_t factor, int64_t enough) {
  bool either = linear_either_bounds(op, factor);
  if (either ? first <= enough : first == INT64_MAX) return first;
  int64_t second = search_with(s, rest, other, factor, enough);
  return either ? min64(first, second) : max64(first, second);
}

// Lowers a bound to a value that the sum can take: 10 * (a / 10) + 9 is at most 79 if a is 75.
static int64_t attainable(Linear sum, int64_t bound) {
  int64_t step = sum.stride, above;
  for (int i = 0; i < sum.count; i++) step = gcd64(step, sum.terms[i].factor);
  if (step < 2 || bound == INT64_MAX || __builtin_sub_overflow(bound, sum.constant, &above) ||
      above < 0)
    return bound;
  return bound - above % step;
}

static int64_t search_quotient(Search *s, Linear *sum, int position, int64_t enough) {
  int64_t scale = linear_open_quotient(sum, position);
  int64_t bound = search(s, sum, range_mul(range_point(enough), range_point(scale)).lo);
  return bound == INT64_MAX ? bound : floor_div(bound, scale);
}

// An upper bound. Stops improving it once it is `enough` or lower.
static int64_t search(Search *s, const Linear *sum, int64_t enough) {
  int64_t plain = linear_range(sum, s->lanes).hi;
  if (sum->failed || plain <= enough || s->fuel-- <= 0) return plain;
  int chosen = choose_term(sum);
  if (chosen < 0) return plain;
  Term term = sum->terms[chosen];
  Op op = term.atom->op;
  const Expr *args = term.atom->args + (op == OP_SELECT);
  Linear rest = *sum;
  if (op == OP_DIV)
    return min64(plain, attainable(*sum, search_quotient(s, &rest, chosen, enough)));
  linear_remove(&rest, chosen);

  int64_t bound = search_with(s, &rest, args[0], term.factor, enough);
  if (op == OP_CLAMP) {
    bound = search_pair(s, &rest, OP_MAX, bound, args[1], term.factor, enough);
    bound = search_pair(s, &rest, OP_MIN, bound, args[2], term.factor, enough);
  } else if (op != OP_LIKELY) {
    bound = search_pair(s, &rest, op, bound, args[1], term.factor, enough);
  }
  return min64(plain, bound);
}

// clamp(a, lo, hi) - clamp(b, lo, hi) <= max(a - b, 0), which opening both would take nine cases
// to find. It is the extent of anything read through a boundary condition.
static int64_t search_clamps(Search *s, const Linear *sum) {
  for (int i = 0; i < sum->count; i++) {
    for (int j = 0; j < sum->count; j++) {
      Term a = sum->terms[i], b = sum->terms[j];
      if (a.atom->op != OP_CLAMP || b.atom->op != OP_CLAMP || a.factor <= 0 ||
          b.factor != -a.factor || a.atom->args[1] != b.atom->args[1] ||
          a.atom->args[2] != b.atom->args[2])
        continue;
      Linear rest = *sum;
      linear_add(&rest, a.atom, -a.factor);
      linear_add(&rest, b.atom, a.factor);
      int64_t equal = search_clamps(s, &rest);
      linear_add(&rest, a.atom->args[0], a.factor);
      linear_add(&rest, b.atom->args[0], b.factor);
      return max64(equal, search_clamps(s, &rest));
    }
  }
  return search(s, sum, INT64_MIN);
}

int64_t upper_bound(Ir *ir, Expr e) {
  if (!type_is_index(e->type) || !e->count) return e->range.hi;
  int64_t *known = map_get(&ir->bounded, e);
  if (!known) {
    Linear sum = linear_of(e);
    known = ir_new(ir, int64_t);
    *known = min64(e->range.hi, search_clamps(&(Search){BOUND_FUEL, e->type.lanes}, &sum));
    ir_put(ir, &ir->bounded, e, known);
  }
  return *known;
}

int64_t lower_bound(Ir *ir, Expr e) {
  if (!type_is_index(e->type) || !e->count) return e->range.lo;
  int64_t negated = upper_bound(ir, expr_op1(ir, OP_NEG, e));
  return negated == INT64_MAX ? INT64_MIN : -negated;
}

bool proves_at_most(Expr a, Expr b, int64_t slack) {
  if (a->range.hi != INT64_MAX && b->range.lo != INT64_MIN &&
      a->range.hi <= range_add(b->range, range_point(slack)).lo)
    return true;
  if (!type_is_index(a->type)) return a == b && slack >= 0;
  Linear sum = linear_of(a);
  linear_add(&sum, b, -1);
  int lanes = a->type.lanes > b->type.lanes ? a->type.lanes : b->type.lanes;
  return search(&(Search){PROOF_FUEL, lanes}, &sum, slack) <= slack;
}

static int64_t alignment_within(Expr e, int64_t limit, int depth) {
  if (e->op == OP_CONST) return gcd64(e->integer, limit);
  if (limit == 1 || !depth) return 1;
  int first = e->op == OP_SELECT;
  switch (e->op) {
  case OP_MUL: {
    int64_t right = alignment_within(e->args[1], limit, depth - 1);
    return right * alignment_within(e->args[0], limit / right, depth - 1);
  }
  case OP_ADD:
  case OP_SUB:
  case OP_NEG:
  case OP_MIN:
  case OP_MAX:
  case OP_CLAMP:
  case OP_MOD:
  case OP_LIKELY:
  case OP_SELECT:
    // A long sum is a chain down its first operands, so that direction does not use up `depth`.
    for (int i = first; i < e->count; i++)
      limit =
          alignment_within(e->args[i], limit, depth - (i || (e->op != OP_ADD && e->op != OP_SUB)));
    return limit;
  default: return 1;
  }
}

int64_t known_alignment(Expr e, int64_t limit) { return alignment_within(e, limit, 10); }
