// Interval arithmetic on expressions. A narrower input never gives a wider result, which is why
// the regions of a tile lie inside those of the whole image.
#include "ir/analysis/interval.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "ir/simplify/simplify.h"

#define UNKNOWN ((Interval){NULL, NULL})

static Type end_type(Type t) {
  if (type_is_float(t)) return t.bits == 16 ? TYPE_F32 : t;
  return type_is_index(t) ? t : TYPE_I64;
}

static Expr strip_likely(Expr e) { return e && e->op == OP_LIKELY ? e->args[0] : e; }

static Expr apply(Ir *ir, Op op, Expr a, Expr b) {
  return a && b ? make_op(ir, op, (Expr[]){a, b}, 2, true) : NULL;
}

static Expr apply1(Ir *ir, Op op, Expr a) { return a ? make_op(ir, op, &a, 1, true) : NULL; }

static Expr cast_end(Ir *ir, Type type, Expr a, bool takes_any_float) {
  ExprNode cast = {OP_CAST,    type,      .strict = true, .takes_any_float = takes_any_float,
                   .count = 1, .args = &a};
  return a ? simplify_node(ir, &cast) : NULL;
}

static Expr convert(Ir *ir, Type type, Expr a) { return cast_end(ir, type, a, false); }

// The minimum or maximum of those that are known.
static Expr tighter(Ir *ir, Op op, Expr a, Expr b) {
  return a && b ? apply(ir, op, a, b) : strip_likely(a ? a : b);
}

Interval interval_point(Ir *ir, Expr e) {
  Expr end = convert(ir, end_type(e->type), e);
  return (Interval){end, end};
}

Interval interval_union(Ir *ir, Interval a, Interval b) {
  return (Interval){apply(ir, OP_MIN, a.lo, b.lo), apply(ir, OP_MAX, a.hi, b.hi)};
}

Interval interval_intersect(Ir *ir, Interval a, Interval b) {
  return (Interval){tighter(ir, OP_MAX, a.lo, b.lo), tighter(ir, OP_MIN, a.hi, b.hi)};
}

Interval interval_select(Ir *ir, Expr condition, Interval a, Interval b) {
  return (Interval){a.lo && b.lo ? make3(ir, OP_SELECT, condition, a.lo, b.lo) : NULL,
                    a.hi && b.hi ? make3(ir, OP_SELECT, condition, a.hi, b.hi) : NULL};
}

Expr interval_is_within(Ir *ir, Interval a, Expr lo, Expr hi) {
  return make2(ir, OP_AND, make2(ir, OP_LE, lo, a.lo), make2(ir, OP_LE, a.hi, hi));
}

Expr interval_extent(Ir *ir, Interval a) {
  return make_by(ir, OP_ADD, make2(ir, OP_SUB, a.hi, a.lo), 1);
}

static void remember(Ir *ir, Map *map, Expr e, Interval interval) {
  ir_put(ir, map, e, arena_copy(&ir->arena, &interval, sizeof interval));
}

// Symbols share bits, and bounds must not depend on which do, so the bits can only rule it out.
static bool varies(Scope *scope, Expr e) {
  if (!(e->symbols & scope->varying)) return false;
  if (!e->count) return map_get(&scope->known, e) != NULL;
  Expr known = map_get(&scope->varies, e);
  if (known) return expr_is_true(known);
  bool any = false;
  for (int i = 0; i < e->count && !any; i++) any = varies(scope, e->args[i]);
  ir_put(scope->ir, &scope->varies, e, expr_bool(scope->ir, any));
  return any;
}

static Interval limited(Scope *scope, Expr e, Interval interval) {
  const Interval *limit = map_get(&scope->limits, e);
  return limit ? interval_intersect(scope->ir, interval, *limit) : interval;
}

void scope_bind(Scope *scope, Symbol *var, Interval interval) {
  scope->varying |= symbol_bit(var);
  remember(scope->ir, &scope->known, expr_var(scope->ir, var), interval);
}

void scope_limit(Scope *scope, Expr e, Interval limit) {
  const Interval *known = map_get(&scope->known, e);
  remember(scope->ir, &scope->limits, e, limited(scope, e, limit));
  if (known) remember(scope->ir, &scope->known, e, interval_intersect(scope->ir, *known, limit));
}

void scope_assume(Scope *scope, Expr comparison) {
  Ir *ir = scope->ir;
  Expr excess = make2(ir, OP_SUB, comparison->args[0], comparison->args[1]);
  if (comparison->op == OP_NE) return;
  ir_push(ir, &scope->sums, make_by(ir, OP_ADD, excess, comparison->op == OP_LT));
  if (comparison->op == OP_EQ) ir_push(ir, &scope->sums, make1(ir, OP_NEG, excess));
}

// The multiple of `fact` whose terms with variables are all in `sum`, or 0.
static int64_t multiple_within(const Linear *sum, const Linear *fact) {
  int64_t multiple = 0;
  for (const Term *term = fact->terms; term < fact->terms + fact->count; term++) {
    if (!(term->atom->has & HAS_COORDINATE)) continue;
    int64_t factor = 0;
    for (int i = 0; i < sum->count; i++)
      if (sum->terms[i].atom == term->atom) factor = sum->terms[i].factor;
    if (!factor || factor % term->factor || (multiple && multiple != factor / term->factor))
      return 0;
    multiple = factor / term->factor;
  }
  return sum->failed || fact->failed ? 0 : multiple;
}

static Interval within_sums(Scope *scope, Expr e, Interval found) {
  Ir *ir = scope->ir;
  if (!scope->without_sums || !type_is_index(e->type) || !varies(scope, e)) return found;
  Linear sum = linear_of(e);
  vec_each (excess, scope->sums) {
    Linear fact = linear_of(*excess);
    int64_t multiple = multiple_within(&sum, &fact);
    if (!multiple) continue;
    Interval rest = interval_of(scope->without_sums,
                                make2(ir, OP_SUB, e, make_by(ir, OP_MUL, *excess, multiple)));
    found = interval_intersect(
        ir, found, multiple > 0 ? (Interval){NULL, rest.hi} : (Interval){rest.lo, NULL});
  }
  return found;
}

static bool never_negative(Expr e) {
  if (!e) return false;
  return type_is_float(e->type) ? expr_is_const(e) && e->real >= 0 : e->range.lo >= 0;
}

static bool always_positive(Expr e) {
  return never_negative(e) && (type_is_float(e->type) ? e->real > 0 : e->range.lo > 0);
}

static Interval negated(Ir *ir, Interval a) {
  return (Interval){apply1(ir, OP_NEG, a.hi), apply1(ir, OP_NEG, a.lo)};
}

static Interval corners(Ir *ir, Op op, Interval a, Interval b) {
  if (b.lo && b.lo == b.hi && never_negative(b.lo))
    return (Interval){apply(ir, op, a.lo, b.lo), apply(ir, op, a.hi, b.lo)};
  if (b.lo && b.lo == b.hi && expr_is_const(b.lo))
    return (Interval){apply(ir, op, a.hi, b.lo), apply(ir, op, a.lo, b.lo)};
  if (!interval_is_bounded(a) || !interval_is_bounded(b)) return UNKNOWN;
  Expr first = apply(ir, op, a.lo, b.lo);
  Interval all = {first, first};
  for (int i = 1; i < 4; i++) {
    Expr corner = apply(ir, op, i & 1 ? a.hi : a.lo, i & 2 ? b.hi : b.lo);
    all = interval_union(ir, all, (Interval){corner, corner});
  }
  return all;
}

static Interval magnitude(Ir *ir, Interval a, Type type) {
  Interval minus = negated(ir, a);
  Expr lo = tighter(ir, OP_MAX, tighter(ir, OP_MAX, a.lo, minus.lo), expr_int(ir, type, 0));
  return (Interval){lo, apply(ir, OP_MAX, a.hi, minus.hi)};
}

static Interval quotient(Ir *ir, Interval a, Interval b, Type type) {
  if ((b.lo && b.lo == b.hi) || always_positive(b.lo)) return corners(ir, OP_DIV, a, b);
  if (!interval_is_bounded(a)) return UNKNOWN;
  Expr zero = expr_int(ir, type, 0), top = magnitude(ir, a, type).hi;
  // A float divided by something near zero has no bound, and is caught as not finite.
  if (type_is_float(type)) top = expr_real(ir, type, __builtin_inf());
  Interval any = {apply1(ir, OP_NEG, top), top};
  if (!interval_is_bounded(b)) return type_is_float(type) ? UNKNOWN : any;
  Expr one_sign = make2(ir, OP_OR, apply(ir, OP_LT, zero, b.lo), apply(ir, OP_LT, b.hi, zero));
  return interval_select(ir, one_sign, corners(ir, OP_DIV, a, b), any);
}

static Interval constants(Ir *ir, Type type, double lo, double hi) {
  return (Interval){expr_real(ir, type, lo), expr_real(ir, type, hi)};
}

// An approximation need not be monotone, so the ends are widened by its error.
static Interval with_slack(Ir *ir, Interval a, Type type, double error) {
  Expr ends[] = {a.lo, a.hi};
  for (int i = 0; i < 2; i++) {
    Expr size = apply(ir, OP_ADD, apply1(ir, OP_ABS, ends[i]), expr_real(ir, type, 1));
    ends[i] = apply(ir, i ? OP_ADD : OP_SUB, ends[i],
                    apply(ir, OP_MUL, size, expr_real(ir, type, error)));
  }
  return (Interval){ends[0], ends[1]};
}

// Bounds an approximation of an increasing function.
static Interval approximate(Ir *ir, Op op, Interval a, Type type) {
  return with_slack(ir, (Interval){apply1(ir, op, a.lo), apply1(ir, op, a.hi)}, type,
                    op_is_fast_approximation(op) ? 3e-4 : 2e-6);
}

// A power of a base that is not negative is monotonic in each operand, so its extremes are at the
// corners. Any other base gives infinite ends.
static Interval power(Ir *ir, Op op, Interval base, Interval exponent, Type type) {
  if (!interval_is_bounded(base) || !interval_is_bounded(exponent)) return UNKNOWN;
  Interval all = UNKNOWN;
  // An even power is that of the base's magnitude.
  if (op == OP_POW && exponent.lo == exponent.hi && expr_is_const(exponent.lo) &&
      exponent.lo->real > 0 && __builtin_fmod(exponent.lo->real, 2) == 0) {
    Expr below = apply1(ir, OP_NEG, base.hi), above = apply1(ir, OP_NEG, base.lo);
    base = (Interval){apply(ir, OP_MAX, apply(ir, OP_MAX, base.lo, below), expr_real(ir, type, 0)),
                      apply(ir, OP_MAX, base.hi, above)};
  }
  for (int i = 0; i < 4; i++) {
    Expr corner = apply(ir, op, i & 1 ? base.hi : base.lo, i & 2 ? exponent.hi : exponent.lo);
    all = i ? interval_union(ir, all, (Interval){corner, corner}) : (Interval){corner, corner};
  }
  Expr zero = expr_real(ir, type, 0), is_monotonic = apply(ir, OP_LE, zero, base.lo);
  if (expr_is_false(is_monotonic)) return UNKNOWN;
  all = with_slack(ir, all, type, op_is_fast_approximation(op) ? 3e-3 : 2e-6);
  all.lo = apply(ir, OP_MAX, all.lo, zero);
  return interval_select(ir, is_monotonic, all,
                         constants(ir, type, -__builtin_inf(), __builtin_inf()));
}

static void add_ends(Ir *ir, ExprList *ends, Interval a) {
  if (a.lo) ir_push(ir, ends, a.lo);
  if (a.hi) ir_push(ir, ends, a.hi);
}

// Adds to `ends` what must be finite for `e` not to be NaN. Finite bounds of `e` are not enough if
// an operand leaves an operation's domain, as in sqrt(-1) or 0 * inf. An index that depends on data
// is clamped, and needs nothing.
static void rule_out_nan(Scope *scope, Expr e, Map *seen, ExprList *ends) {
  Ir *ir = scope->ir;
  if (!type_is_float(e->type) || e->op == OP_CALL || e->op == OP_LOAD || map_get(seen, e)) return;
  ir_put(ir, seen, e, e);
  for (int i = 0; i < e->count; i++) rule_out_nan(scope, e->args[i], seen, ends);
  Interval whole = interval_of(scope, e);
  if (!e->count || e->has & HAS_CALL || (whole.lo && whole.lo == whole.hi)) return;
  Interval a = interval_of(scope, e->args[0]);
  if (e->op == OP_SQRT || e->op == OP_ASIN || e->op == OP_ACOS)
    add_ends(ir, ends, (Interval){apply1(ir, e->op, a.lo), apply1(ir, e->op, a.hi)});
  if (e->op == OP_MOD) add_ends(ir, ends, quotient(ir, a, interval_of(scope, e->args[1]), e->type));
  if (e->op != OP_MUL && e->op != OP_DIV && e->op != OP_LERP && e->op != OP_FMA) return;
  // Scaling by an ordinary constant makes no NaN, even of an infinity.
  if (e->count == 2 && expr_is_const(e->args[1]) && __builtin_isnormal(e->args[1]->real)) return;
  for (int i = 0; i < e->count; i++) add_ends(ir, ends, interval_of(scope, e->args[i]));
}

static Interval float_function(Scope *scope, Expr e, const Interval *in) {
  Ir *ir = scope->ir;
  Interval a = in[0];
  switch (e->op) {
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC: return (Interval){apply1(ir, e->op, a.lo), apply1(ir, e->op, a.hi)};
  case OP_SQRT:
    return (Interval){apply1(ir, e->op, tighter(ir, OP_MAX, a.lo, expr_real(ir, e->type, 0))),
                      apply1(ir, e->op, a.hi)};
  case OP_EXP:
  case OP_EXP2:
  case OP_LOG:
  case OP_LOG2:
  case OP_SINH:
  case OP_FAST_EXP:
  case OP_FAST_LOG: return approximate(ir, e->op, a, e->type);
  case OP_POW:
  case OP_FAST_POW: return power(ir, e->op, a, in[1], e->type);
  case OP_SIN:
  case OP_COS:
  case OP_TANH:
  case OP_ERF: return constants(ir, e->type, -1, 1);
  case OP_FAST_SIN:
  case OP_FAST_COS:
  case OP_FAST_TANH: return constants(ir, e->type, -1.0001, 1.0001);
  case OP_ASIN:
  case OP_ATAN: return constants(ir, e->type, -1.570797, 1.570797);
  case OP_ACOS: return constants(ir, e->type, 0, 3.141594);
  case OP_ATAN2: return constants(ir, e->type, -3.141594, 3.141594);
  case OP_LERP: {
    Expr rest = apply(ir, OP_SUB, expr_real(ir, e->type, 1), e->args[2]);
    return interval_of(scope, apply(ir, OP_ADD, apply(ir, OP_MUL, e->args[0], rest),
                                    apply(ir, OP_MUL, e->args[1], e->args[2])));
  }
  case OP_FMA: {
    Expr rounded = apply(ir, OP_ADD, apply(ir, OP_MUL, e->args[0], e->args[1]), e->args[2]);
    Interval near = interval_of(scope, rounded);
    Expr one = expr_real(ir, e->type, 1e-3);
    return (Interval){apply(ir, OP_SUB, near.lo, one), apply(ir, OP_ADD, near.hi, one)};
  }
  default: return UNKNOWN;
  }
}

static Interval bits(Ir *ir, Expr e, Interval a, Interval b) {
  if (expr_is_const(e->args[1]) && (e->args[1]->integer < 0) == (e->op == OP_AND) &&
      type_is_signed(e->type)) {
    // Only the low bits change.
    int64_t changed = e->op == OP_AND ? ~e->args[1]->integer : e->args[1]->integer;
    int64_t low = changed ? (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)changed)) : 0;
    Expr down = apply(ir, OP_AND, a.lo, expr_int(ir, TYPE_I64, ~low));
    Expr up = apply(ir, OP_OR, a.hi, expr_int(ir, TYPE_I64, low));
    return (Interval){e->op == OP_OR ? a.lo : down, e->op == OP_AND ? a.hi : up};
  }
  if (!interval_is_bounded(b)) return UNKNOWN;
  Interval whole = {expr_int(ir, TYPE_I64, type_lowest(e->type)),
                    expr_int(ir, TYPE_I64, type_highest(e->type))};
  Expr zero = expr_int(ir, TYPE_I64, 0);
  Expr b_is_natural = apply(ir, OP_LE, zero, b.lo);
  // Where the constant range is useful already, it is simpler too.
  bool uses_a = interval_is_bounded(a) && e->type.bits <= 32 &&
                !range_within(e->range, INT16_MIN, UINT16_MAX);
  if (e->op == OP_AND) {
    if (uses_a)
      whole = interval_select(ir, apply(ir, OP_LE, zero, a.lo), (Interval){zero, a.hi}, whole);
    return interval_select(ir, b_is_natural, (Interval){zero, b.hi}, whole);
  }
  if (!uses_a) return UNKNOWN;
  // Only the bits up to b's highest change.
  Expr unused = make1(ir, OP_CLZ, apply(ir, OP_MAX, b.hi, zero));
  Expr low = make2(ir, OP_SHR, expr_int(ir, TYPE_I64, INT64_MAX), make_by(ir, OP_SUB, unused, 1));
  Interval changed = {e->op == OP_OR ? a.lo : apply(ir, OP_AND, a.lo, make1(ir, OP_NOT, low)),
                      apply(ir, OP_OR, a.hi, low)};
  return interval_select(ir, b_is_natural, changed, whole);
}

static Interval shifted(Ir *ir, Expr e, Interval a, Interval count) {
  if (!interval_is_bounded(count) || e->type.bits > 32) return UNKNOWN;
  // Larger counts give the same as these: all bits shifted out, or an overflow.
  Expr lo = expr_int(ir, TYPE_I64, e->op == OP_SHL ? -32 : -31);
  Expr hi = expr_int(ir, TYPE_I64, e->op == OP_SHL ? 31 : 32);
  Interval cut = {make3(ir, OP_CLAMP, count.lo, lo, hi), make3(ir, OP_CLAMP, count.hi, lo, hi)};
  Interval r = cut.lo == cut.hi
                   ? (Interval){apply(ir, e->op, a.lo, cut.lo), apply(ir, e->op, a.hi, cut.lo)}
                   : corners(ir, e->op, a, cut);
  // A longer shift to the left gives 0, although one by 31 may fit, as -1 << 31 does.
  Expr zero = expr_int(ir, TYPE_I64, 0);
  Expr drops_all =
      e->op == OP_SHL ? make2(ir, OP_LT, hi, count.hi) : make2(ir, OP_LT, count.lo, lo);
  return interval_select(ir, drops_all, interval_union(ir, r, (Interval){zero, zero}), r);
}

// `x` mirrored in `edge`, and kept between that and the `other` edge. It is clamped before it is
// mirrored, because kernels and vectors work in 32 bits, and the reflection of a distant `x` would
// overflow.
static Expr reflected(Ir *ir, Expr x, Expr edge, Expr other, bool is_last) {
  Op inwards = is_last ? OP_MIN : OP_MAX, outwards = is_last ? OP_MAX : OP_MIN;
  Expr twice = apply(ir, OP_ADD, edge, edge), end = make_index(ir, is_last ? INT32_MAX : INT32_MIN);
  Expr furthest = apply(ir, inwards, apply(ir, OP_SUB, twice, other), end);
  return apply(ir, OP_SUB, twice, apply(ir, inwards, apply(ir, outwards, x, edge), furthest));
}

static Interval boundary(Ir *ir, Op op, const Interval *in) {
  Expr last = apply(ir, OP_SUB, apply(ir, OP_ADD, in[1].lo, in[2].lo), make_index(ir, 1));
  Interval whole = {in[1].lo, last};
  if (!interval_is_bounded(in[0])) return whole;
  if (op != OP_REPEAT_IMAGE) {
    // A mirror reads as far in from an edge as the index goes past it. The interval then reaches
    // that edge, so that a buffer cropped to it gives the same values.
    Expr from_last = reflected(ir, in[0].hi, last, whole.lo, true);
    Expr from_first = reflected(ir, in[0].lo, whole.lo, last, false);
    return (Interval){apply(ir, OP_MAX, whole.lo, apply(ir, OP_MIN, in[0].lo, from_last)),
                      apply(ir, OP_MIN, last, apply(ir, OP_MAX, in[0].hi, from_first))};
  }
  Expr inside =
      make2(ir, OP_AND, make2(ir, OP_LE, whole.lo, in[0].lo), make2(ir, OP_LE, in[0].hi, whole.hi));
  return interval_select(ir, inside, in[0], whole);
}

Expr all_finite(Ir *ir, ExprList floats) {
  Expr all = expr_bool(ir, true);
  vec_each (e, floats) {
    bool is_from_integer =
        (*e)->op == OP_CAST && (*e)->type.bits >= 32 && !type_is_float((*e)->args[0]->type);
    if (!is_from_integer) all = make2(ir, OP_AND, all, make1(ir, OP_IS_FINITE, *e));
  }
  return all;
}

static Interval cast(Scope *scope, Expr e, Interval a) {
  Ir *ir = scope->ir;
  Type from = e->args[0]->type;
  if (type_is_bool(e->type)) return UNKNOWN;
  if (type_is_float(from) && !type_is_float(e->type)) {
    if (e->type.bits == 64 && !type_is_signed(e->type)) return UNKNOWN;

    // A narrow result type gives usable bounds even if the float is infinite or NaN, and so may an
    // enclosing clamp. The bounds of loaded data are often far wider than its values, so they are
    // not required to be finite either.
    bool is_limited = e->type.bits <= 16 || e->takes_any_float;
    bool may_be_any = is_limited || e->has & HAS_CALL;
    ExprList ends = {0};
    add_ends(ir, &ends, a);
    Expr finite = all_finite(ir, ends);
    if (expr_is_false(finite)) return UNKNOWN;
    if (is_limited) {
      rule_out_nan(scope, e->args[0], &(Map){0}, &ends);
      finite = all_finite(ir, ends);
    } else if (scope->finite) {
      if (!may_be_any) add_ends(ir, scope->finite, a);
      rule_out_nan(scope, e->args[0], &(Map){0}, scope->finite);
    }
    // These ends may themselves be bounded later, over outer loops. Those bounds must allow for
    // infinity and NaN too, so the casts carry the flag.
    a = (Interval){cast_end(ir, e->type, a.lo, may_be_any),
                   cast_end(ir, e->type, a.hi, may_be_any)};
    if (may_be_any)
      a = interval_select(ir, finite, a,
                          (Interval){expr_int(ir, e->type, type_lowest(e->type)),
                                     expr_int(ir, e->type, type_highest(e->type))});
  } else if (e->op == OP_CAST && type_is_float(e->type)) {
    a = (Interval){convert(ir, e->type, a.lo), convert(ir, e->type, a.hi)};
  } else if (e->op == OP_SATURATING_CAST) {
    if (type_is_float(e->type)) return UNKNOWN;
    Expr lo = expr_int(ir, TYPE_I64, type_lowest(e->type));
    Expr hi = expr_int(ir, TYPE_I64, type_highest(e->type));
    a = (Interval){a.lo ? make3(ir, OP_CLAMP, a.lo, lo, hi) : NULL,
                   a.hi ? make3(ir, OP_CLAMP, a.hi, lo, hi) : NULL};
  }
  return (Interval){convert(ir, end_type(e->type), a.lo), convert(ir, end_type(e->type), a.hi)};
}

// A sum or difference of i64 values that may wrap, and does not depend on data.
static bool is_wide_sum(Expr e) {
  return type_equal(e->type, TYPE_I64) && (e->op == OP_ADD || e->op == OP_SUB) &&
         !(e->has & HAS_CALL) && !range_fits(range_unwrapped(e), e->type);
}

// Each of these operations is monotonic in each operand, unless it wraps.
static Interval fixed_point(Ir *ir, Expr e, const Interval *in) {
  if (!range_fits(range_unwrapped(e), e->type)) return UNKNOWN;
  for (int i = 0; i < e->count; i++)
    if (!interval_is_bounded(in[i])) return UNKNOWN;
  Interval all = UNKNOWN;
  for (int corner = 0; corner < 1 << e->count; corner++) {
    Expr args[3];
    for (int i = 0; i < e->count; i++) {
      // An end may be looser than the operand's constant range, outside which the result may wrap.
      Range r = e->args[i]->range;
      Expr end = make3(ir, OP_CLAMP, corner >> i & 1 ? in[i].hi : in[i].lo,
                       expr_int(ir, TYPE_I64, r.lo), expr_int(ir, TYPE_I64, r.hi));
      args[i] = convert(ir, e->args[i]->type, end);
    }
    Interval point = interval_point(ir, remake(ir, e, args));
    all = corner ? interval_union(ir, all, point) : point;
  }
  return all;
}

// As if integers did not wrap.
static Interval unwrapped(Scope *scope, Expr e, const Interval *in) {
  Ir *ir = scope->ir;
  Type type = end_type(e->type);
  Interval a = in[0], b = in[e->count > 1];
  if (op_is_fixed_point(e->op)) return fixed_point(ir, e, in);
  switch (e->op) {
  case OP_CAST:
  case OP_SATURATING_CAST: return cast(scope, e, a);
  case OP_ADD:
  case OP_SUB: {
    Op op = !is_wide_sum(e) ? e->op : e->op == OP_ADD ? OP_SATURATING_ADD : OP_SATURATING_SUB;
    if (e->op == OP_SUB) b = (Interval){b.hi, b.lo};
    return (Interval){apply(ir, op, a.lo, b.lo), apply(ir, op, a.hi, b.hi)};
  }
  case OP_NEG: return negated(ir, a);
  case OP_NOT: {
    if (type_is_bool(e->type)) return UNKNOWN;
    Expr ones = expr_int(ir, type, type_is_signed(e->type) ? -1 : type_highest(e->type));
    return (Interval){apply(ir, OP_SUB, ones, a.hi), apply(ir, OP_SUB, ones, a.lo)};
  }
  case OP_MUL:
    if (e->args[0] == e->args[1]) {
      a = magnitude(ir, a, type);
      return (Interval){apply(ir, OP_MUL, a.lo, a.lo), apply(ir, OP_MUL, a.hi, a.hi)};
    }
    return a.lo && a.lo == a.hi ? corners(ir, OP_MUL, b, a) : corners(ir, OP_MUL, a, b);
  case OP_DIV: return quotient(ir, a, b, type);
  case OP_MOD: {
    Expr zero = expr_int(ir, type, 0);
    if (type_is_float(type)) return interval_union(ir, b, (Interval){zero, zero});
    Expr top = apply(ir, OP_SUB, magnitude(ir, b, type).hi, expr_int(ir, type, 1));
    return (Interval){zero, apply(ir, OP_MAX, top, zero)};
  }
  case OP_MIN: return (Interval){apply(ir, OP_MIN, a.lo, b.lo), tighter(ir, OP_MIN, a.hi, b.hi)};
  case OP_MAX: return (Interval){tighter(ir, OP_MAX, a.lo, b.lo), apply(ir, OP_MAX, a.hi, b.hi)};
  case OP_CLAMP:
    return (Interval){
        a.lo && b.lo && in[2].lo ? make_op(ir, OP_CLAMP, (Expr[]){a.lo, b.lo, in[2].lo}, 3, true)
                                 : apply(ir, OP_MIN, tighter(ir, OP_MAX, a.lo, b.lo), in[2].lo),
        a.hi && b.hi && in[2].hi ? make_op(ir, OP_CLAMP, (Expr[]){a.hi, b.hi, in[2].hi}, 3, true)
                                 : tighter(ir, OP_MIN, apply(ir, OP_MAX, a.hi, b.hi), in[2].hi)};
  case OP_ABS: return magnitude(ir, a, type);
  case OP_ABSD:
    return magnitude(ir, (Interval){apply(ir, OP_SUB, a.lo, b.hi), apply(ir, OP_SUB, a.hi, b.lo)},
                     type);
  case OP_AND:
  case OP_OR:
  case OP_XOR: return type_is_bool(e->type) ? UNKNOWN : bits(ir, e, a, b);
  case OP_SHL:
  case OP_SHR: return shifted(ir, e, a, b);
  case OP_LIKELY:
    return type_is_bool(e->type) ? a : (Interval){apply1(ir, e->op, a.lo), apply1(ir, e->op, a.hi)};
  case OP_REPEAT_IMAGE:
  case OP_MIRROR_IMAGE:
  case OP_MIRROR_INTERIOR: return boundary(ir, e->op, in);
  default: return type_is_float(e->type) ? float_function(scope, e, in) : UNKNOWN;
  }
}

static bool may_wrap(Expr e) {
  if (type_is_float(e->type) || type_is_index(e->type)) return false;
  switch (e->op) {
  case OP_CAST: return !type_is_float(e->args[0]->type) && !range_fits(range_unwrapped(e), e->type);
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_NEG:
  case OP_ABS:
  case OP_DIV:
  case OP_SHL:
  case OP_SHR: return !range_fits(range_unwrapped(e), e->type);
  default: return false;
  }
}

// `exact` if it fits the type of `e`. Otherwise the value may wrap, and so be any of that type.
static Interval wrapped(Ir *ir, Expr e, Interval exact) {
  // The ends of such a sum saturate.
  if (is_wide_sum(e) && interval_is_bounded(exact)) {
    Interval whole = {expr_int(ir, TYPE_I64, INT64_MIN), expr_int(ir, TYPE_I64, INT64_MAX)};
    Expr fits = make2(ir, OP_AND, make2(ir, OP_LT, whole.lo, exact.lo),
                      make2(ir, OP_LT, exact.hi, whole.hi));
    return interval_select(ir, fits, exact, whole);
  }
  bool ends_overflow =
      e->type.bits == 64 || (e->op == OP_MUL && e->type.code == CODE_UINT && e->type.bits == 32);
  if (!interval_is_bounded(exact) || ends_overflow) return UNKNOWN;
  Interval whole = {expr_int(ir, TYPE_I64, type_lowest(e->type)),
                    expr_int(ir, TYPE_I64, type_highest(e->type))};
  Expr fits =
      make2(ir, OP_AND, make2(ir, OP_LE, whole.lo, exact.lo), make2(ir, OP_LE, exact.hi, whole.hi));
  return interval_select(ir, fits, exact, whole);
}

// A condition under which `condition` holds everywhere in the scope. It knows only the forms that
// this file generates (comparisons of integers, is_finite and conjunctions), and is false for
// others.
static Expr holds_throughout(Scope *scope, Expr condition) {
  Ir *ir = scope->ir;
  const Expr *args = condition->args;
  if (condition->op == OP_AND)
    return make2(ir, OP_AND, holds_throughout(scope, args[0]), holds_throughout(scope, args[1]));
  Expr holds = NULL;
  if ((condition->op == OP_LE || condition->op == OP_LT) && type_is_integer(args[0]->type))
    holds =
        apply(ir, condition->op, interval_of(scope, args[0]).hi, interval_of(scope, args[1]).lo);
  if (condition->op == OP_IS_FINITE) {
    Interval a = interval_of(scope, args[0]);
    holds = apply(ir, OP_AND, apply1(ir, OP_IS_FINITE, a.lo), apply1(ir, OP_IS_FINITE, a.hi));
  }
  return holds ? holds : expr_bool(ir, false);
}

static bool is_end_of_type(Expr e) {
  return expr_is_int(e, INT32_MIN) || expr_is_int(e, INT32_MAX) || expr_is_int(e, UINT32_MAX) ||
         expr_is_int(e, INT64_MIN) || expr_is_int(e, INT64_MAX);
}

static Interval of_choice(Scope *scope, Expr e) {
  Ir *ir = scope->ir;
  Interval all = interval_of(scope, e->args[1]);
  if (e->op == OP_SELECT) {
    Interval condition = interval_of(scope, e->args[0]);
    if (condition.lo && condition.lo == condition.hi)
      return interval_select(ir, make_cast(ir, TYPE_BOOL, condition.lo), all,
                             interval_of(scope, e->args[2]));
  }
  Interval first = all;
  for (int i = 2; i < e->count; i++) all = interval_union(ir, all, interval_of(scope, e->args[i]));
  // This file's results are themselves bounded later, over outer loops. They contain `select(fits,
  // end, type's limit)`, and where `fits` holds throughout, the limit can be left out.
  if (e->op == OP_SELECT && type_is_integer(e->type) && is_end_of_type(e->args[2]))
    return interval_select(ir, holds_throughout(scope, e->args[0]), first, all);
  return all;
}

static Interval of_node(Scope *scope, Expr e) {
  Ir *ir = scope->ir;
  if (e->op == OP_CALL && scope->call) return scope->call(scope, e);
  if (e->op == OP_PRINT) return interval_of(scope, e->args[1]);
  if (e->op == OP_CALL || e->op == OP_LOAD || e->op == OP_EXTERN || e->op == OP_INSIDE)
    return UNKNOWN;
  if (op_info(e->op)->rule == RULE_CHOICE) return of_choice(scope, e);
  Interval in[3] = {{0}};
  Expr values[3];
  bool all_points = true;
  for (int i = 0; i < e->count; i++) {
    in[i] = interval_of(scope, e->args[i]);
    all_points = all_points && in[i].lo && in[i].lo == in[i].hi;
  }
  if (!all_points) {
    Interval exact = unwrapped(scope, e, in);
    return may_wrap(e) ? wrapped(ir, e, exact) : exact;
  }
  for (int i = 0; i < e->count; i++) values[i] = convert(ir, e->args[i]->type, in[i].lo);
  ExprNode shape = *e;
  shape.args = values;
  shape.strict = true;
  return interval_point(ir, simplify_node(ir, &shape));
}

// Fills unknown ends from the node's constant range. For loaded data, the full range of a 32-bit
// type still counts as unknown, as no function could be stored over that.
static Interval with_range(Ir *ir, Expr e, Interval found) {
  if (type_is_float(e->type)) return found;
  int64_t reach = (int64_t)INT32_MAX + !(e->has & (HAS_CALL | HAS_LOAD));
  if (!found.lo && e->range.lo >= -reach) found.lo = expr_int(ir, end_type(e->type), e->range.lo);
  if (!found.hi && e->range.hi < reach) found.hi = expr_int(ir, end_type(e->type), e->range.hi);
  return found;
}

Interval interval_of(Scope *scope, Expr e) {
  if (scope->sums.count && !scope->without_sums) {
    Scope plain = *scope;
    plain.sums = (ExprList){0};
    plain.varies = (Map){0};
    plain.known = map_copy(&scope->ir->arena, &scope->known);
    scope->without_sums = arena_copy(&scope->ir->arena, &plain, sizeof plain);
  }
  const Interval *known = map_get(&scope->known, e);
  if (known && !e->count) return within_sums(scope, e, with_range(scope->ir, e, *known));
  if (known) return with_range(scope->ir, e, *known);
  // The ends of a u64 might not be i64s.
  if (e->type.code == CODE_UINT && e->range.hi == INT64_MAX) return UNKNOWN;
  bool fixed =
      !(e->has & (HAS_CALL | HAS_LOAD | HAS_REQUIRE | HAS_INSIDE | HAS_FLOAT)) && !varies(scope, e);
  Interval found = fixed || !e->count ? interval_point(scope->ir, e) : of_node(scope, e);
  found = within_sums(scope, e, limited(scope, e, with_range(scope->ir, e, found)));
  if (e->count) remember(scope->ir, &scope->known, e, found);
  return found;
}
