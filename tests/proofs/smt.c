// The language's integer arithmetic in bit vectors, written from its description.
#include "tests/proofs/smt.h"

#include "ir/analysis/range.h"
#include "ir/core/print.h"

#include <stdio.h>
#include <stdlib.h>

enum { WIDEST_UNKNOWN = 16 }; // A wider variable would take the solver too long.

typedef struct Number {
  Z3_ast bits;
  int width;
} Number;

typedef struct Meaning {
  Number value;
  Z3_ast is_defined;
} Meaning;

typedef Z3_ast Binary(Z3_context, Z3_ast, Z3_ast);

static int larger(int a, int b) { return a > b ? a : b; }

static int width_for(int64_t value) { return 64 - __builtin_clrsbll(value); }

static Number resized(Prover *p, Number a, int width) {
  if (width == a.width) return a;
  return (Number){width > a.width ? Z3_mk_sign_ext(p->z3, (unsigned)(width - a.width), a.bits)
                                  : Z3_mk_extract(p->z3, (unsigned)width - 1, 0, a.bits),
                  width};
}

static Number as_unsigned(Prover *p, Number a) {
  return (Number){Z3_mk_zero_ext(p->z3, 1, a.bits), a.width + 1};
}

static Number constant(Prover *p, int64_t value) {
  int width = width_for(value);
  uint64_t bits = (uint64_t)value & UINT64_MAX >> (64 - width);
  return (Number){Z3_mk_unsigned_int64(p->z3, bits, Z3_mk_bv_sort(p->z3, (unsigned)width)), width};
}

static Number apply(Prover *p, Binary *op, Number a, Number b, int width) {
  return (Number){op(p->z3, resized(p, a, width).bits, resized(p, b, width).bits), width};
}

static Number bitwise(Prover *p, Binary *op, Number a, Number b) {
  return apply(p, op, a, b, larger(a.width, b.width));
}

static Number add(Prover *p, Number a, Number b) {
  return apply(p, Z3_mk_bvadd, a, b, larger(a.width, b.width) + 1);
}

static Number subtract(Prover *p, Number a, Number b) {
  return apply(p, Z3_mk_bvsub, a, b, larger(a.width, b.width) + 1);
}

static Number multiply(Prover *p, Number a, Number b) {
  return apply(p, Z3_mk_bvmul, a, b, a.width + b.width);
}

static Z3_ast less(Prover *p, Number a, Number b) { return bitwise(p, Z3_mk_bvslt, a, b).bits; }
static Z3_ast at_most(Prover *p, Number a, Number b) { return bitwise(p, Z3_mk_bvsle, a, b).bits; }
static Z3_ast equal(Prover *p, Number a, Number b) { return bitwise(p, Z3_mk_eq, a, b).bits; }
static Z3_ast is_zero(Prover *p, Number a) { return equal(p, a, constant(p, 0)); }
static Z3_ast is_negative(Prover *p, Number a) { return less(p, a, constant(p, 0)); }

static Number choose(Prover *p, Z3_ast condition, Number a, Number b) {
  int width = larger(a.width, b.width);
  return (Number){Z3_mk_ite(p->z3, condition, resized(p, a, width).bits, resized(p, b, width).bits),
                  width};
}

static Number truth(Prover *p, Z3_ast holds) {
  return choose(p, holds, constant(p, 1), constant(p, 0));
}

static Number negate(Prover *p, Number a) { return subtract(p, constant(p, 0), a); }
static Number least(Prover *p, Number a, Number b) { return choose(p, less(p, a, b), a, b); }
static Number most(Prover *p, Number a, Number b) { return choose(p, less(p, a, b), b, a); }
static Number absolute(Prover *p, Number a) { return most(p, a, negate(p, a)); }
static Number plus(Prover *p, Number a, int64_t b) { return add(p, a, constant(p, b)); }

static Number wrapped(Prover *p, Type type, Number a) {
  if (type_is_index(type) || (type_is_signed(type) && a.width <= type.bits)) return a;
  a = resized(p, a, type.bits);
  return type_is_signed(type) ? a : as_unsigned(p, a);
}

static Number highest(Prover *p, Type type) {
  return type_is_signed(type) ? constant(p, type_highest(type)) : wrapped(p, type, constant(p, -1));
}

static Number saturated(Prover *p, Type type, Number a) {
  if (type_is_signed(type) && a.width <= type.bits) return a;
  return least(p, most(p, a, constant(p, type_lowest(type))), highest(p, type));
}

typedef struct Division {
  Number quotient, remainder;
} Division;

// Of sizes, a bit at a time. Z3's own would be as wide as the dividend in every step.
static Division long_division(Prover *p, Number a, Number b) {
  Number rest = constant(p, 0), whole = {constant(p, 0).bits, 1};
  for (int i = a.width - 2; i >= 0; i--) {
    Z3_ast bit = Z3_mk_extract(p->z3, (unsigned)i, (unsigned)i, a.bits);
    rest = (Number){Z3_mk_concat(p->z3, rest.bits, bit), rest.width + 1};
    Z3_ast fits = at_most(p, b, rest);
    rest = resized(p, choose(p, fits, subtract(p, rest, b), rest), b.width);
    whole = (Number){Z3_mk_concat(p->z3, whole.bits, resized(p, truth(p, fits), 1).bits),
                     whole.width + 1};
  }
  return (Division){whole, rest};
}

static Division unless_by_zero(Prover *p, Number b, Number quotient, Number remainder) {
  return (Division){choose(p, is_zero(p, b), constant(p, 0), quotient),
                    choose(p, is_zero(p, b), constant(p, 0), remainder)};
}

static Number with_sign_of(Prover *p, Number a, Number sign) {
  return choose(p, is_negative(p, sign), negate(p, a), a);
}

static Division truncating(Prover *p, Number a, Number b) {
  Division sizes = long_division(p, absolute(p, a), absolute(p, b));
  return unless_by_zero(p, b, with_sign_of(p, with_sign_of(p, sizes.quotient, a), b),
                        with_sign_of(p, sizes.remainder, a));
}

static Number inverted(Prover *p, Number a) {
  return (Number){Z3_mk_bvnot(p->z3, a.bits), a.width};
}

// A negative `a` is -1 - n, whose quotient by a positive number is -1 less that of n.
static Division euclidean(Prover *p, Number a, Number b) {
  Z3_ast is_below = is_negative(p, a);
  Number size = absolute(p, b);
  Division d = long_division(p, choose(p, is_below, inverted(p, a), a), size);
  Number rest = choose(p, is_below, add(p, size, inverted(p, d.remainder)), d.remainder);
  Number whole = choose(p, is_below, inverted(p, d.quotient), d.quotient);
  return unless_by_zero(p, b, with_sign_of(p, whole, b), resized(p, rest, b.width));
}

static Number modulo(Prover *p, Number a, Number b) { return euclidean(p, a, b).remainder; }
static Number quotient(Prover *p, Number a, Number b) { return euclidean(p, a, b).quotient; }

// The count is not negative.
static Number shift_right(Prover *p, Number a, Number count) {
  return resized(p, bitwise(p, Z3_mk_bvashr, a, count), a.width);
}

static Number rounding_shift_right(Prover *p, Number a, Number count) {
  Number twice = shift_right(p, a, plus(p, count, -1));
  return choose(p, is_zero(p, count), a, shift_right(p, plus(p, twice, 1), constant(p, 1)));
}

// Right in the low bits of `type`. A negative count shifts the other way.
static Number shift_left(Prover *p, Type type, Number a, Number count, bool rounds) {
  int reach =
      count.width > 7 || 1 << (count.width - 1) > type.bits ? type.bits : 1 << (count.width - 1);
  Number left = apply(p, Z3_mk_bvshl, a, count, larger(a.width + reach, count.width));
  left = choose(p, less(p, count, constant(p, type.bits)), left, constant(p, 0));
  Number right = (rounds ? rounding_shift_right : shift_right)(p, a, negate(p, count));
  return choose(p, is_negative(p, count), right, left);
}

static Number count_bits(Prover *p, Op op, Type type, Number a) {
  a = resized(p, a, type.bits);
  Number count = constant(p, op == OP_POPCOUNT ? 0 : type.bits);
  for (int i = 0; i < type.bits; i++) {
    unsigned at = (unsigned)(op == OP_CTZ ? type.bits - 1 - i : i);
    Number bit = as_unsigned(p, (Number){Z3_mk_extract(p->z3, at, at, a.bits), 1});
    count = op == OP_POPCOUNT ? resized(p, add(p, count, bit), width_for(type.bits))
                              : choose(p, is_zero(p, bit), count, constant(p, type.bits - 1 - i));
  }
  return count;
}

// (a * (one - weight) + b * weight) / one, to the nearest.
static Number integer_lerp(Prover *p, Type type, Number a, Number b, Number weight) {
  Number one = highest(p, TYPE(CODE_UINT, type.bits));
  Number sum = add(p, multiply(p, a, subtract(p, one, weight)), multiply(p, b, weight));
  return quotient(p, add(p, sum, shift_right(p, one, constant(p, 1))), one);
}

static Number boundary(Prover *p, Op op, Number x, Number min, Number extent) {
  Number i = subtract(p, x, min), last = plus(p, extent, -1);
  Number period = op == OP_REPEAT_IMAGE   ? extent
                  : op == OP_MIRROR_IMAGE ? add(p, extent, extent)
                                          : add(p, last, last);
  Number forth = modulo(p, i, period);
  Number back = plus(p, subtract(p, period, forth), -(op == OP_MIRROR_IMAGE));
  return add(p, min,
             op == OP_REPEAT_EDGE    ? least(p, most(p, i, constant(p, 0)), last)
             : op == OP_REPEAT_IMAGE ? forth
                                     : least(p, forth, back));
}

static Number unknown(Prover *p, const char *name, int width) {
  Z3_sort sort = Z3_mk_bv_sort(p->z3, (unsigned)width);
  return (Number){Z3_mk_const(p->z3, Z3_mk_string_symbol(p->z3, name), sort), width};
}

// Its two top bits and two lowest are free, and those between are all alike. So it is near 0, near
// an end of its type, or halfway there.
static Number near_edges(Prover *p, const char *name, int width) {
  Z3_ast free = unknown(p, name, 5).bits;
  Z3_ast middle = Z3_mk_repeat(p->z3, (unsigned)width - 4, Z3_mk_extract(p->z3, 2, 2, free));
  Z3_ast low = Z3_mk_concat(p->z3, middle, Z3_mk_extract(p->z3, 1, 0, free));
  return (Number){Z3_mk_concat(p->z3, Z3_mk_extract(p->z3, 4, 3, free), low), width};
}

static Meaning meaning_of(Prover *p, Expr e);

static Number mux(Prover *p, Expr e, Number choice) {
  Number value = meaning_of(p, e->args[e->count - 1]).value;
  for (int i = 0; i < e->count - 2; i++)
    value = choose(p, equal(p, choice, constant(p, i)), meaning_of(p, e->args[i + 1]).value, value);
  return value;
}

// Before it wraps.
static Number exact_value(Prover *p, Expr e, Number a, Number b, Number c) {
  Type type = e->args[0]->type;
  Number one = constant(p, 1);
  switch (e->op) {
  case OP_CAST: return type_is_bool(e->type) ? truth(p, Z3_mk_not(p->z3, is_zero(p, a))) : a;
  case OP_REINTERPRET:
  case OP_LIKELY:
  case OP_BROADCAST: return a;
  case OP_RAMP: return add(p, a, multiply(p, b, as_unsigned(p, unknown(p, "lane", 2))));
  case OP_SATURATING_CAST: return saturated(p, e->type, a);
  case OP_ADD: return add(p, a, b);
  case OP_SUB: return subtract(p, a, b);
  case OP_MUL: return multiply(p, a, b);
  case OP_DIV: return quotient(p, a, b);
  case OP_MOD: return modulo(p, a, b);
  case OP_QUOT: return truncating(p, a, b).quotient;
  case OP_REM: return truncating(p, a, b).remainder;
  case OP_NEG: return negate(p, a);
  case OP_MIN: return least(p, a, b);
  case OP_MAX: return most(p, a, b);
  case OP_CLAMP: return least(p, most(p, a, b), c);
  case OP_ABS: return absolute(p, a);
  case OP_ABSD: return absolute(p, subtract(p, a, b));
  case OP_SATURATING_ADD: return saturated(p, type, add(p, a, b));
  case OP_SATURATING_SUB: return saturated(p, type, subtract(p, a, b));
  case OP_AND: return bitwise(p, Z3_mk_bvand, a, b);
  case OP_OR: return bitwise(p, Z3_mk_bvor, a, b);
  case OP_XOR: return bitwise(p, Z3_mk_bvxor, a, b);
  case OP_NOT: return inverted(p, a);
  case OP_SHL:
  case OP_SHIFT_LEFT: return shift_left(p, type, a, b, false);
  case OP_SHR:
  case OP_SHIFT_RIGHT: return shift_left(p, type, a, negate(p, b), false);
  case OP_ROUNDING_SHL: return shift_left(p, type, a, b, true);
  case OP_ROUNDING_SHR: return shift_left(p, type, a, negate(p, b), true);
  case OP_HALVING_ADD: return shift_right(p, add(p, a, b), one);
  case OP_HALVING_SUB: return shift_right(p, subtract(p, a, b), one);
  case OP_ROUNDING_HALVING_ADD: return rounding_shift_right(p, add(p, a, b), one);
  case OP_MUL_SHR: return saturated(p, type, shift_right(p, multiply(p, a, b), c));
  case OP_ROUNDING_MUL_SHR:
    return saturated(p, type, rounding_shift_right(p, multiply(p, a, b), c));
  case OP_INTEGER_LERP: return integer_lerp(p, type, a, b, c);
  case OP_POPCOUNT:
  case OP_CLZ:
  case OP_CTZ: return count_bits(p, e->op, type, a);
  case OP_EQ: return truth(p, equal(p, a, b));
  case OP_NE: return truth(p, Z3_mk_not(p->z3, equal(p, a, b)));
  case OP_LT: return truth(p, less(p, a, b));
  case OP_LE: return truth(p, at_most(p, a, b));
  case OP_SELECT:
  case OP_RARE_SELECT: return choose(p, is_zero(p, a), c, b);
  case OP_MUX: return mux(p, e, a);
  case OP_REPEAT_EDGE:
  case OP_REPEAT_IMAGE:
  case OP_MIRROR_IMAGE:
  case OP_MIRROR_INTERIOR: return boundary(p, e->op, a, b, c);
  default: printf("Bail out! `%s` has no meaning in smt.c\n", op_info(e->op)->spelling); exit(1);
  }
}

static Z3_ast precondition(Prover *p, Expr e, Number exact, Number b, Number c) {
  if (op_is_boundary(e->op)) return less(p, constant(p, 0), c);
  if (e->op == OP_SHIFT_LEFT || e->op == OP_SHIFT_RIGHT)
    return both(p, at_most(p, constant(p, 0), b), less(p, b, constant(p, e->type.bits)));
  if (e->op != OP_QUOT && e->op != OP_REM) return NULL;
  return both(p, Z3_mk_not(p->z3, is_zero(p, b)), equal(p, exact, wrapped(p, e->type, exact)));
}

static Meaning meaning_of(Prover *p, Expr e) {
  const Meaning *known = map_get(&p->meanings, e);
  if (known) return *known;
  Meaning m = {0};
  Number in[3] = {{0}};
  for (int i = 0; i < e->count; i++) {
    Meaning operand = meaning_of(p, e->args[i]);
    if (i < COUNT_OF(in)) in[i] = operand.value;
    m.is_defined = both(p, m.is_defined, operand.is_defined);
  }
  Number exact = e->count ? exact_value(p, e, in[0], in[1], in[2]) : constant(p, e->integer);
  m.is_defined = both(p, m.is_defined, precondition(p, e, exact, in[1], in[2]));
  m.value = e->count || e->integer < 0 ? wrapped(p, e->type, exact) : exact;
  ir_put(p->ir, &p->meanings, e, arena_copy(&p->ir->arena, &m, sizeof m));
  return m;
}

static Z3_ast within(Prover *p, Number a, Range range) {
  return both(p, range.lo == INT64_MIN ? NULL : at_most(p, constant(p, range.lo), a),
              range.hi == INT64_MAX ? NULL : at_most(p, a, constant(p, range.hi)));
}

Expr variable(Prover *p, const char *name, Type type, Range range) {
  Symbol *symbol = symbol_new(p->ir, name, type, ROLE_COORDINATE);
  symbol->range = range;
  Expr e = expr_var(p->ir, symbol);
  int width = larger(width_for(range.lo), width_for(range.hi));
  if (!range_is_bounded(range) && type_is_index(type))
    width = larger(p->index_bits, larger(range.lo == INT64_MIN ? 0 : width_for(range.lo) + 1,
                                         range.hi == INT64_MAX ? 0 : width_for(range.hi) + 1));
  else if (range.hi == INT64_MAX && !type_is_signed(type))
    width = 65;
  else if (type.bits < 8)
    width = type.bits + !type_is_signed(type);
  // Variables of one name and width are one unknown, so many claims share their terms.
  name = ir_format(p->ir, "%s%d", name, width);
  Number value = width > WIDEST_UNKNOWN ? near_edges(p, name, width) : unknown(p, name, width);
  Meaning m = {value, within(p, value, range)};
  ir_put(p->ir, &p->meanings, e, arena_copy(&p->ir->arena, &m, sizeof m));
  return e;
}

// ---- Formulas, in which null is true

Z3_ast both(Prover *p, Z3_ast a, Z3_ast b) {
  if (!a || !b || a == b) return a ? a : b;
  return Z3_mk_and(p->z3, 2, (Z3_ast[]){a, b});
}

Z3_ast implies(Prover *p, Z3_ast a, Z3_ast b) { return a && b ? Z3_mk_implies(p->z3, a, b) : b; }

Z3_ast is_equal(Prover *p, Expr a, Expr b) {
  return equal(p, meaning_of(p, a).value, meaning_of(p, b).value);
}

Z3_ast is_at_most(Prover *p, Expr a, Expr b) {
  return a && b ? at_most(p, meaning_of(p, a).value, meaning_of(p, b).value) : NULL;
}

Z3_ast is_in_range(Prover *p, Expr e, Range range) {
  return within(p, meaning_of(p, e).value, range);
}

Z3_ast is_defined(Prover *p, Expr e) { return e ? meaning_of(p, e).is_defined : NULL; }

// ---- Proofs

static long long value_in(Prover *p, Z3_model model, Expr e) {
  Z3_ast value = NULL;
  uint64_t bits = 0;
  Z3_model_eval(p->z3, model, resized(p, meaning_of(p, e).value, 64).bits, true, &value);
  Z3_get_numeral_uint64(p->z3, value, &bits);
  return (long long)bits;
}

static void explain(Prover *p, Z3_model model, const Claim *c) {
  Map seen = {0};
  ExprList nodes = {0};
  printf("# not so: %s\n", c->what);
  for (int i = 0; i < COUNT_OF(c->about); i++) {
    Expr e = c->about[i];
    if (!e) continue;
    printf("#   %s is the %s %lld, with the range %lld..%lld\n", print_expr(p->ir, e),
           type_name(e->type), value_in(p, model, e), (long long)e->range.lo,
           (long long)e->range.hi);
    expr_collect(p->ir, e, 0, &seen, &nodes);
  }
  vec_each (node, nodes) {
    Expr e = *node;
    if (e->op == OP_VAR)
      printf("#   if %s = %lld, of %lld..%lld\n", e->symbol->name, value_in(p, model, e),
             (long long)e->range.lo, (long long)e->range.hi);
  }
}

// Looks for values that break any of the claims.
static void prove_waiting(Prover *p) {
  enum { MOST_EXPLAINED = 3 };
  if (!p->claims.count) return;
  Z3_ast *all = ir_array(p->ir, Z3_ast, p->claims.count);
  for (int i = 0; i < p->claims.count; i++) all[i] = p->claims.items[i].holds;
  Z3_solver_reset(p->z3, p->solver);
  Z3_solver_assert(p->z3, p->solver,
                   Z3_mk_not(p->z3, Z3_mk_and(p->z3, (unsigned)p->claims.count, all)));
  Z3_lbool is_broken = Z3_solver_check(p->z3, p->solver);
  if (is_broken == Z3_L_FALSE) p->proved += p->claims.count;
  if (is_broken == Z3_L_UNDEF) printf("# undecided: %s\n", p->claims.items[0].what);
  if (is_broken != Z3_L_FALSE && ++p->failed <= MOST_EXPLAINED && is_broken == Z3_L_TRUE) {
    Z3_model model = Z3_solver_get_model(p->z3, p->solver);
    Z3_model_inc_ref(p->z3, model);
    vec_each (c, p->claims) {
      Z3_ast holds = NULL;
      Z3_model_eval(p->z3, model, c->holds, true, &holds);
      if (Z3_get_bool_value(p->z3, holds) == Z3_L_TRUE) continue;
      explain(p, model, c);
      break;
    }
    Z3_model_dec_ref(p->z3, model);
  }
  p->claims.count = 0;
}

void claim(Prover *p, Claim claim) {
  if (claim.holds) ir_push(p->ir, &p->claims, claim);
  if (p->claims.count >= p->batch) prove_waiting(p);
}

Prover *prover_new(int index_bits, int batch) {
  Ir *ir = ir_create();
  Z3_config config = Z3_mk_config();
  Z3_context z3 = Z3_mk_context(config);
  Z3_del_config(config);
  // The default solver takes longer to start than most of these queries take.
  Z3_tactic steps = NULL;
  const char *const names[] = {"simplify", "bit-blast", "sat"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    Z3_tactic next = Z3_mk_tactic(z3, names[i]);
    Z3_tactic_inc_ref(z3, next);
    steps = steps ? Z3_tactic_and_then(z3, steps, next) : next;
    Z3_tactic_inc_ref(z3, steps);
  }
  Prover *p = ir_new(ir, Prover);
  *p = (Prover){ir, z3, Z3_mk_solver_from_tactic(z3, steps), index_bits, batch};
  Z3_solver_inc_ref(z3, p->solver);
  return p;
}

bool prover_finish(Prover *p, const char *name) {
  prove_waiting(p);
  bool is_good = !p->failed && p->proved;
  printf("%s - %s: %ld claims\n", is_good ? "ok" : "not ok", name, p->proved);
  fflush(stdout);
  Z3_solver_dec_ref(p->z3, p->solver);
  Z3_del_context(p->z3);
  ir_destroy(p->ir);
  return is_good;
}
