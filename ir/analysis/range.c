// Interval arithmetic on constants.
#include "ir/analysis/range.h"

#include "ir/core/fixed_point.h"

#include <math.h>

static bool is_missing(int64_t end) { return end == INT64_MIN || end == INT64_MAX; }

int64_t gcd64(int64_t a, int64_t b) {
  uint64_t x = a < 0 ? -(uint64_t)a : (uint64_t)a, y = b < 0 ? -(uint64_t)b : (uint64_t)b;
  while (y) {
    uint64_t rest = x % y;
    x = y;
    y = rest;
  }
  return x > INT64_MAX ? (int64_t)(x / 2) : (int64_t)x;
}

static int64_t add_ends(int64_t a, int64_t b, int64_t missing) {
  int64_t sum;
  return is_missing(a) || is_missing(b) || __builtin_add_overflow(a, b, &sum) ? missing : sum;
}

static int64_t multiply_ends(int64_t a, int64_t b) {
  int64_t product;
  if (!a || !b) return 0;
  if (is_missing(a) || is_missing(b) || __builtin_mul_overflow(a, b, &product))
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  return product;
}

Range range_add(Range a, Range b) {
  return (Range){add_ends(a.lo, b.lo, INT64_MIN), add_ends(a.hi, b.hi, INT64_MAX)};
}

Range range_mul(Range a, Range b) {
  int64_t p = multiply_ends(a.lo, b.lo), q = multiply_ends(a.lo, b.hi);
  int64_t r = multiply_ends(a.hi, b.lo), s = multiply_ends(a.hi, b.hi);
  return (Range){min64(min64(min64(p, q), min64(r, s)), INT64_MAX - 1),
                 max64(max64(max64(p, q), max64(r, s)), INT64_MIN + 1)};
}

Range range_divide(Range a, int64_t positive) {
  return (Range){a.lo == INT64_MIN ? a.lo : floor_div(a.lo, positive),
                 a.hi == INT64_MAX ? a.hi : floor_div(a.hi, positive)};
}

Range range_union(Range a, Range b) { return (Range){min64(a.lo, b.lo), max64(a.hi, b.hi)}; }
Range range_intersect(Range a, Range b) { return (Range){max64(a.lo, b.lo), min64(a.hi, b.hi)}; }

static Range negate(Range a) { return range_mul(a, range_point(-1)); }
static Range lesser(Range a, Range b) { return (Range){min64(a.lo, b.lo), min64(a.hi, b.hi)}; }
static Range greater(Range a, Range b) { return (Range){max64(a.lo, b.lo), max64(a.hi, b.hi)}; }
static int64_t magnitude(Range a) { return max64(a.hi, negate(a).hi); }
static bool is_point(Range a) { return a.lo == a.hi && range_is_bounded(a); }

Range range_of_type(Type type) {
  if (type_is_float(type) || type.code == CODE_HANDLE) return RANGE_ALL;
  return (Range){type_lowest(type), type_highest(type)};
}

static Range quotient(Range a, Range b) {
  if (b.lo > 0)
    return range_union(range_divide(a, b.lo),
                       b.hi == INT64_MAX
                           ? range_intersect(range_union(a, range_point(0)), (Range){-1, 0})
                           : range_divide(a, b.hi));
  if (a.lo >= 0 && b.lo >= 0) return (Range){0, a.hi};
  return (Range){negate(range_point(magnitude(a))).lo, magnitude(a)};
}

static Range remainder_of(Range a, Range b) {
  if (is_point(b) && b.lo > 0 && range_is_bounded(a) &&
      floor_div(a.lo, b.lo) == floor_div(a.hi, b.lo))
    return (Range){floor_mod(a.lo, b.lo), floor_mod(a.hi, b.lo)};
  int64_t top = magnitude(b) == INT64_MAX ? INT64_MAX : max64(magnitude(b) - 1, 0);
  return (Range){0, a.lo >= 0 ? min64(a.hi, top) : top};
}

static int64_t fill_low_bits(int64_t value) {
  return value ? (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)value)) : 0;
}

static Range powers_of_two(Range counts) {
  return (Range){(int64_t)1 << (counts.lo & 63), (int64_t)1 << (counts.hi & 63)};
}

// Only a clamp bounds a float whatever the rounding, NaN included.
static Range converted(Expr e) {
  if (!type_is_float(e->type)) return e->range;
  if (e->op != OP_CLAMP || !expr_is_const(e->args[1]) || !expr_is_const(e->args[2]))
    return RANGE_ALL;
  double lo = e->args[1]->real, hi = e->args[2]->real;
  if (!(fabs(lo) < 1e15 && fabs(hi) < 1e15 && lo <= hi)) return RANGE_ALL;
  return (Range){(int64_t)lo, (int64_t)hi};
}

static Range saturate(Range a, Type type) {
  Range r = lesser(greater(a, range_point(type_lowest(type))), range_point(type_highest(type)));
  return range_is_bounded(r) ? r : RANGE_ALL;
}

static Exact end_of(Expr e, bool high) {
  bool is_open = high && e->type.code == CODE_UINT && e->range.hi == INT64_MAX;
  return is_open ? (Exact)UINT64_MAX : high ? e->range.hi : e->range.lo;
}

// Each of these operations is monotonic in each operand, so its extremes are at the corners.
static Range fixed_point(const ExprNode *node) {
  const Expr *args = node->args;
  if ((node->op == OP_ROUNDING_SHL && args[1]->range.hi > 63) ||
      (node->op == OP_ROUNDING_SHR && args[1]->range.lo < -63))
    return RANGE_ALL;
  Range all = {INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 1 << node->count; corner++) {
    Exact value =
        fixed_point_value(node->op, node->type, end_of(args[0], corner & 1),
                          end_of(args[1], corner & 2), end_of(args[node->count - 1], corner & 4));
    if (value != (int64_t)value) return RANGE_ALL;
    all = range_union(all, range_point((int64_t)value));
  }
  return all;
}

Range range_unwrapped(const ExprNode *node) {
  Range a = node->count > 0 ? node->args[0]->range : RANGE_ALL;
  Range b = node->count > 1 ? node->args[1]->range : RANGE_ALL;
  switch (node->op) {
  case OP_CONST:
    return node->integer < 0 && !type_is_signed(node->type) ? RANGE_ALL
                                                            : range_point(node->integer);
  case OP_VAR: return node->symbol->range;
  case OP_CAST:
    if (type_is_bool(node->type)) return RANGE_ALL;
    return type_is_float(node->args[0]->type) ? saturate(converted(node->args[0]), node->type) : a;
  case OP_CONVERT: return converted(node->args[0]);
  case OP_SATURATING_NARROW:
  case OP_SATURATING_CAST:
    return type_is_bool(node->type) ? RANGE_ALL : saturate(converted(node->args[0]), node->type);
  case OP_ADD: return range_add(a, b);
  case OP_PAIRED_SUMS: return range_add(a, a);
  case OP_SUB: return range_add(a, negate(b));
  case OP_MUL: return range_mul(a, b);
  case OP_MULTIPLY_HIGH:
    return node->type.bits == 16 ? range_divide(range_mul(a, b), 1 << 16) : RANGE_ALL;
  case OP_NEG: return negate(a);
  case OP_SATURATING_ADD: return saturate(range_add(a, b), node->type);
  case OP_SATURATING_SUB: return saturate(range_add(a, negate(b)), node->type);
  case OP_DIV: return quotient(a, b);
  case OP_MOD: return remainder_of(a, b);
  case OP_QUOT: return a.lo >= 0 && b.lo >= 0 ? quotient(a, b) : RANGE_ALL;
  case OP_REM: return a.lo >= 0 ? remainder_of(a, b) : RANGE_ALL;
  case OP_MIN: return lesser(a, b);
  case OP_MAX: return greater(a, b);
  case OP_CLAMP: return lesser(greater(a, b), node->args[2]->range);
  case OP_ABS: return (Range){max64(max64(a.lo, negate(a).lo), 0), magnitude(a)};
  case OP_ABSD: return (Range){0, magnitude(range_add(a, negate(b)))};
  case OP_AND:
    if (a.lo < 0 && b.lo < 0) return RANGE_ALL;
    return (Range){0, min64(a.lo < 0 ? INT64_MAX : a.hi, b.lo < 0 ? INT64_MAX : b.hi)};
  case OP_OR:
  case OP_XOR:
    return a.lo >= 0 && b.lo >= 0 ? (Range){0, fill_low_bits(max64(a.hi, b.hi))} : RANGE_ALL;
  case OP_SHL:
    // A negative count moves the value towards zero.
    if (b.lo < 0 && b.hi <= 62)
      return range_union(range_mul(a, powers_of_two((Range){0, max64(b.hi, 0)})), range_point(0));
    // fallthrough
  case OP_SHIFT_LEFT: return range_within(b, 0, 62) ? range_mul(a, powers_of_two(b)) : RANGE_ALL;
  case OP_SHR:
  case OP_SHIFT_RIGHT:
    if (!range_within(b, 0, 62)) return b.lo >= 0 ? range_union(a, range_point(0)) : RANGE_ALL;
    if (b.lo > 0 && a.lo >= 0 && a.hi == INT64_MAX) return (Range){0, INT64_MAX >> (b.lo - 1)};
    return quotient(a, powers_of_two(b));
  case OP_POPCOUNT:
  case OP_CLZ:
  case OP_CTZ: return (Range){0, node->type.bits};
  case OP_LIKELY:
  case OP_BROADCAST: return a;
  case OP_PRINT:
  case OP_REQUIRE: return b;
  case OP_RAMP: return range_add(a, range_mul(b, (Range){0, node->type.lanes - 1}));
  case OP_SELECT:
  case OP_RARE_SELECT:
  case OP_MUX:
  case OP_SHUFFLE: {
    Range all = node->args[node->count - 1]->range;
    for (int i = node->op != OP_SHUFFLE; i < node->count; i++)
      all = range_union(all, node->args[i]->range);
    return all;
  }
  default: return op_is_fixed_point(node->op) ? fixed_point(node) : RANGE_ALL;
  }
}

// Whether the result is never larger than an operand, so that an unbounded end does not mean that
// it may have wrapped.
static bool cannot_wrap(Op op) {
  return op == OP_VAR || op == OP_MIN || op == OP_MAX || op == OP_CLAMP || op == OP_SELECT ||
         op == OP_BROADCAST || op == OP_MOD || op == OP_AND || op == OP_SHIFT_RIGHT;
}

Range range_of_node(const ExprNode *node) {
  Type type = node->type;
  if (!type_is_integer(type) && !type_is_bool(type)) return RANGE_ALL;
  Range r = range_unwrapped(node), whole = range_of_type(type);
  if (type_is_index(type) || range_fits(r, type)) return r;
  return cannot_wrap(node->op) ? range_intersect(r, whole) : whole;
}
