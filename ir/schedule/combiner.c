// Joins and applies summaries; combiner.h has the terms.
#include "ir/schedule/combiner.h"

#include "ir/simplify/simplify.h"

#include <float.h>
#include <math.h>

typedef struct Algebra {
  Ir *ir;
  bool strict;
} Algebra;

void combiner_add(Ir *ir, Combiner *c, Part part, const Expr *terms, const Expr *identity) {
  part.first = c->terms.count;
  for (int i = 0; i < part.count; i++) {
    ir_push(ir, &c->terms, terms[i]);
    ir_push(ir, &c->identity, identity[i]);
  }
  ir_push(ir, &c->parts, part);
}

const Combiner *operation_combiner(Ir *ir, Op op, Type type) {
  Combiner *c = ir_new(ir, Combiner);
  *c = (Combiner){.commutes = true, .dimension = -1};
  Part part = {PART_LINEAR, op, .count = 1};
  Expr identity = accumulation_identity(ir, op, type);
  ir_push(ir, &c->slots, (Slot){0, 1, type});
  ir_push(ir, &part.slots, 0);
  combiner_add(ir, c, part, &identity, &identity);
  return c;
}

// ---- Arithmetic

static Expr binary(Algebra a, Op op, Expr x, Expr y) {
  return make_op(a.ir, op, (Expr[]){x, y}, 2, a.strict && type_is_float(x->type));
}

static Expr number_like(Ir *ir, Expr e, int value) {
  return expr_int(ir, type_scalar(e->type), value);
}

static Expr cast_like(Ir *ir, Expr e, Expr like) {
  return make_cast(ir, type_scalar(like->type), e);
}

static bool is_number(Expr e, int value) {
  return expr_is_const(e) && (type_is_float(e->type) ? e->real == value : e->integer == value);
}

static Expr choose(Ir *ir, Expr condition, Expr then, Expr otherwise) {
  return make3(ir, OP_SELECT, condition, then, otherwise);
}

// An odd one out is the running total. It is joined last, so that the rest need not wait for it.
static int first_half(int count) { return count % 2 ? 1 : count / 2; }

static Expr tree(Algebra a, Op op, const Expr *terms, int count) {
  if (count == 1) return terms[0];
  int half = first_half(count);
  return binary(a, op, tree(a, op, terms, half), tree(a, op, terms + half, count - half));
}

// The extreme of a running total and several terms. Each of those meets a value that cannot be NaN,
// which on x86 takes one instruction instead of four.
static Expr extreme_of(Algebra a, Op op, const Expr *terms, int count) {
  if (count < 3) return tree(a, op, terms, count);
  Expr best = accumulation_identity(a.ir, op, type_scalar(terms[0]->type));
  for (int i = 1; i < count; i++) best = binary(a, op, best, terms[i]);
  return binary(a, op, best, terms[0]);
}

// ---- PART_LINEAR

static int factor_at(const Part *p, int row, int column) {
  return (1 + row) * p->slots.count + column;
}

static int flag_at(const Part *p, int row, int column) {
  return factor_at(p, row + p->has_factors * p->slots.count, column);
}

// op(row of A times `column`, start), in the type of `column`. `start` may be null.
static Expr row_times(Algebra a, const Part *p, const Expr *m, int row, const Expr *column,
                      Expr start) {
  Ir *ir = a.ir;
  Expr sum = start ? cast_like(ir, start, column[0]) : NULL, zero = number_like(ir, column[0], 0);
  // The latest value goes last, so that the others need not wait for it.
  for (int k = p->slots.count - 1; k >= 0; k--) {
    Expr term = column[k], factor = p->has_factors ? m[factor_at(p, row, k)] : NULL;
    // A zero that stands for no term at all must not make NaN of an infinity.
    if (factor && p->slots.count > 1 && (is_number(factor, 0) || (!start && is_number(term, 0))))
      continue;
    if (factor && !is_number(factor, 1))
      term = binary(a, OP_MUL, cast_like(ir, factor, term), term);
    if (sum && p->op != OP_SELECT) term = binary(a, p->op, term, sum);
    sum = p->has_flags ? choose(ir, m[flag_at(p, row, k)], term, sum ? sum : zero) : term;
  }
  return sum ? sum : zero;
}

static void join_linear(Algebra a, const Part *p, const Expr *x, const Expr *y, Expr *result) {
  Ir *ir = a.ir;
  int size = p->slots.count;
  for (int row = 0; row < size; row++) {
    result[row] = row_times(a, p, y, row, x, y[row]);
    for (int column = 0; column < size; column++) {
      Expr factors[MAX_PART_SLOTS], flag = expr_bool(ir, false);
      for (int k = 0; k < size && p->has_flags; k++)
        flag = make2(ir, OP_OR, flag,
                     make2(ir, OP_AND, y[flag_at(p, row, k)], x[flag_at(p, k, column)]));
      if (p->has_flags) result[flag_at(p, row, column)] = flag;
      if (!p->has_factors) continue;
      for (int k = 0; k < size; k++) factors[k] = x[factor_at(p, k, column)];
      result[factor_at(p, row, column)] = row_times(a, p, y, row, factors, NULL);
    }
  }
}

static Expr trusts_linear(Ir *ir, const Part *p, const Expr *m, const Expr *before,
                          const Expr *after) {
  Expr all_nan = expr_bool(ir, true), trusted = all_nan;
  vec_each (slot, p->slots)
    all_nan = make2(ir, OP_AND, all_nan, make1(ir, OP_IS_NAN, before[*slot]));
  for (int row = 0; row < p->slots.count; row++) {
    int slot = p->slots.items[row];
    Expr explained = all_nan, reads_state = expr_bool(ir, !p->has_flags);
    if (p->slots.count == 1)
      explained = make2(
          ir, OP_OR, explained,
          make2(ir, OP_AND, make1(ir, OP_IS_INF, before[slot]), make1(ir, OP_IS_INF, after[slot])));
    for (int k = 0; k < p->slots.count && p->has_flags; k++)
      reads_state = make2(ir, OP_OR, reads_state, m[flag_at(p, row, k)]);
    trusted = make2(ir, OP_AND, trusted,
                    make2(ir, OP_OR, make1(ir, OP_IS_FINITE, after[slot]),
                          make2(ir, OP_AND, reads_state, explained)));
  }
  return trusted;
}

static bool linear_rounds(const Combiner *c, const Part *p) {
  return p->kind == PART_LINEAR && type_is_float(c->identity.items[p->first]->type) &&
         (p->op == OP_ADD || p->op == OP_MUL);
}

// ---- PART_BEST

static void join_best(Ir *ir, const Part *p, const Expr *x, const Expr *y, Expr *result) {
  int valid = p->slots.count, key = p->best.key;
  Expr wins_tie = expr_bool(ir, false);
  for (int i = valid + 1; i < p->count; i++)
    wins_tie = choose(ir, make2(ir, OP_EQ, y[i], x[i]), wins_tie, make2(ir, OP_LT, y[i], x[i]));
  Expr better =
      p->best.is_argmin ? make2(ir, OP_LT, y[key], x[key]) : make2(ir, OP_LT, x[key], y[key]);
  better = make2(ir, OP_OR, better, make2(ir, OP_AND, make2(ir, OP_EQ, x[key], y[key]), wins_tie));
  Expr wins = make2(ir, OP_AND, y[valid], make2(ir, OP_OR, make1(ir, OP_NOT, x[valid]), better));
  for (int i = 0; i < p->count; i++) result[i] = choose(ir, wins, y[i], x[i]);
}

static void apply_best(Ir *ir, const Part *p, const Expr *m, const Expr *state, Expr *result) {
  const ArgReduction *best = &p->best;
  Expr low = best->is_argmin ? m[best->key] : state[best->key];
  Expr high = best->is_argmin ? state[best->key] : m[best->key];
  Expr wins = make2(ir, OP_LT, low, high);
  if (best->found >= 0) wins = choose(ir, state[best->found], wins, make2(ir, OP_LE, low, high));
  wins = make2(ir, OP_AND, m[p->slots.count], wins);
  for (int i = 0; i < p->slots.count; i++) result[i] = choose(ir, wins, m[i], state[i]);
}

// ---- PART_EXPONENTIALS

// A difference from a top or a centre is small and nearly exact, unless it is rearranged.
static Expr difference(Ir *ir, Expr x, Expr y) { return binary((Algebra){ir, true}, OP_SUB, x, y); }

Expr exponential_repair(Ir *ir, const Part *part, Expr from, Expr to) {
  Expr power = difference(ir, from, to);
  if (part->scale != 1)
    power = make2(ir, OP_MUL, power, expr_real(ir, type_scalar(power->type), part->scale));
  return make1(ir, part->op, power);
}

// The top is kept finite, so that infinite terms never meet inf - inf.
static void join_exponentials(Algebra a, const Part *p, const Expr *const *all, int count,
                              Expr *result) {
  Ir *ir = a.ir;
  Expr *terms = ir_array(ir, Expr, count);
  for (int i = 0; i < count; i++) terms[i] = all[i][0];
  Type type = type_scalar(terms[0]->type);
  double most = type.bits == 32 ? FLT_MAX : DBL_MAX;
  result[0] = make3(ir, OP_CLAMP, extreme_of(a, OP_MAX, terms, count), expr_real(ir, type, -most),
                    expr_real(ir, type, most));
  for (int i = 0; i < count; i++)
    terms[i] = binary(a, OP_MUL, all[i][1], exponential_repair(ir, p, all[i][0], result[0]));
  result[1] = tree(a, OP_ADD, terms, count);
}

// ---- PART_SQUARES and PART_MOMENTS

enum { COUNT, CENTRE, SUM, SQUARES, SQUARES_SIZE };

void recentre_squares(Ir *ir, const Expr *summary, Expr centre, Expr *result) {
  Expr shift = difference(ir, summary[CENTRE], centre), zero = number_like(ir, centre, 0);
  // With no terms there is nothing to move, even to a centre that is NaN.
  shift = choose(ir, make2(ir, OP_LT, zero, summary[COUNT]), shift, zero);
  Expr moved = make2(ir, OP_MUL, summary[COUNT], shift), sum = summary[SUM];
  bool is_single = is_number(sum, 0);
  result[COUNT] = summary[COUNT];
  result[CENTRE] = centre;
  result[SUM] = is_single ? moved : make2(ir, OP_ADD, sum, moved);
  Expr gain = make2(ir, OP_MUL, shift, is_single ? moved : make2(ir, OP_ADD, sum, result[SUM]));
  result[SQUARES] =
      is_number(summary[SQUARES], 0) ? gain : make2(ir, OP_ADD, summary[SQUARES], gain);
}

static void add_about(Algebra a, const Expr *const *all, int count, Expr centre, Expr *result) {
  Expr *columns[SQUARES_SIZE], moved[SQUARES_SIZE];
  for (int k = 0; k < SQUARES_SIZE; k++) columns[k] = ir_array(a.ir, Expr, count);
  for (int i = 0; i < count; i++) {
    recentre_squares(a.ir, all[i], centre, moved);
    for (int k = 0; k < SQUARES_SIZE; k++) columns[k][i] = moved[k];
  }
  for (int k = 0; k < SQUARES_SIZE; k++)
    result[k] = k == CENTRE ? centre : tree(a, OP_ADD, columns[k], count);
}

static Expr mean_offset(Algebra a, const Expr *m) {
  return binary(a, OP_DIV, m[SUM], make2(a.ir, OP_MAX, m[COUNT], number_like(a.ir, m[COUNT], 1)));
}

// The algebra holds for any centre. One near the mean keeps the sums from cancelling.
static void join_squares(Algebra a, const Expr *const *all, int count, Expr *result) {
  Ir *ir = a.ir;
  Expr guess = all[count - 1][CENTRE];
  for (int i = count - 2; i >= 0; i--)
    guess = choose(ir, make2(ir, OP_LT, number_like(ir, guess, 0), all[i][COUNT]), all[i][CENTRE],
                   guess);
  add_about(a, all, count, guess, result);
  add_about(a, all, count, binary((Algebra){ir, true}, OP_ADD, guess, mean_offset(a, result)),
            result);
}

// The count is another part's to update.
static void apply_moments(Algebra a, const Part *p, const Expr *m, const Expr *state,
                          Expr *result) {
  Ir *ir = a.ir;
  bool has_squares = p->slots.count > 2;
  Expr zero = number_like(ir, state[1], 0), both[SQUARES_SIZE];
  Expr before[] = {cast_like(ir, state[0], zero), state[1], zero, has_squares ? state[2] : zero};
  join_squares(a, (const Expr *[]){before, m}, 2, both);
  Expr offset = mean_offset(a, both), has_terms = make2(ir, OP_LT, zero, m[COUNT]);
  result[1] = choose(ir, has_terms, binary(a, OP_ADD, both[CENTRE], offset), state[1]);
  if (has_squares)
    result[2] =
        choose(ir, has_terms,
               binary(a, OP_SUB, both[SQUARES], binary(a, OP_MUL, both[SUM], offset)), state[2]);
}

// ---- Whole combiners

// Halves are joined first, which rounds less than a chain, and leaves more to do at once.
static void join_part(Algebra a, const Part *p, const Expr *const *all, int count, Expr *result) {
  if (count == 1) {
    for (int i = 0; i < p->count; i++) result[i] = all[0][i];
  } else if (p->kind == PART_EXPONENTIALS) {
    join_exponentials(a, p, all, count, result);
  } else if (p->kind == PART_SQUARES || p->kind == PART_MOMENTS) {
    join_squares(a, all, count, result);
  } else {
    // But one step's matrix is mostly zeros, and so is cheaper to multiply by.
    int half = p->kind == PART_LINEAR && p->slots.count > 1 ? count - 1 : first_half(count);
    Expr *x = ir_array(a.ir, Expr, p->count), *y = ir_array(a.ir, Expr, p->count);
    join_part(a, p, all, half, x);
    join_part(a, p, all + half, count - half, y);
    if (p->kind == PART_BEST)
      join_best(a.ir, p, x, y, result);
    else
      join_linear(a, p, x, y, result);
  }
}

Expr *combiner_join_all(Ir *ir, const Combiner *c, const Expr *const *summaries, int count) {
  Expr *result = ir_array(ir, Expr, c->identity.count), *terms = ir_array(ir, Expr, count);
  const Expr **own = ir_array(ir, const Expr *, count);
  vec_each (p, c->parts) {
    for (int i = 0; i < count; i++) own[i] = summaries[i] + p->first;
    Expr identity = c->identity.items[p->first];
    if (p->kind == PART_LINEAR && p->count == 1 && type_is_float(identity->type) &&
        isinf(identity->real)) {
      for (int i = 0; i < count; i++) terms[i] = own[i][0];
      result[p->first] = extreme_of((Algebra){ir}, p->op, terms, count);
    } else {
      join_part((Algebra){ir}, p, own, count, result + p->first);
    }
  }
  return result;
}

Expr *combiner_join(Ir *ir, const Combiner *c, const Expr *earlier, const Expr *later) {
  return combiner_join_all(ir, c, (const Expr *[]){earlier, later}, 2);
}

Expr *combiner_apply(Ir *ir, const Combiner *c, const Expr *summary, const Expr *state,
                     bool strict) {
  Algebra a = {ir, strict};
  Expr *result = ir_array(ir, Expr, c->slots.count);
  vec_each (p, c->parts) {
    const Expr *m = summary + p->first;
    Expr *before = ir_array(ir, Expr, p->slots.count), *after = ir_array(ir, Expr, p->slots.count);
    for (int i = 0; i < p->slots.count; i++) before[i] = state[p->slots.items[i]];
    if (p->kind == PART_LINEAR)
      for (int i = 0; i < p->slots.count; i++) after[i] = row_times(a, p, m, i, before, m[i]);
    else if (p->kind == PART_BEST)
      apply_best(ir, p, m, before, after);
    else if (p->kind == PART_MOMENTS)
      apply_moments(a, p, m, before, after);
    else
      join_part(a, p, (const Expr *[]){before, m}, 2, after);
    for (int i = 0; i < p->slots.count; i++)
      if (after[i]) result[p->slots.items[i]] = after[i];
  }
  return result;
}

// The terms of a plain sum or product may be taken in any order.
static bool may_overflow(const Combiner *c, const Part *p) {
  return linear_rounds(c, p) && (c->dimension >= 0 || p->count > 1);
}

Expr combiner_trusts(Ir *ir, const Combiner *c, const Expr *summary, const Expr *before,
                     const Expr *after) {
  Expr trusted = expr_bool(ir, true);
  vec_each (p, c->parts)
    if (may_overflow(c, p))
      trusted = make2(ir, OP_AND, trusted, trusts_linear(ir, p, summary + p->first, before, after));
  return trusted;
}

bool combiner_may_overflow(const Combiner *c) {
  vec_each (p, c->parts)
    if (may_overflow(c, p)) return true;
  return false;
}

bool combiner_rounds(const Combiner *c) {
  vec_each (p, c->parts)
    if (p->kind == PART_LINEAR ? linear_rounds(c, p) : p->kind != PART_BEST) return true;
  return false;
}

static bool is_widened(const Combiner *c, const Part *p) {
  return may_overflow(c, p) && (p->has_factors || p->op == OP_MUL) &&
         type_equal(c->identity.items[p->first]->type, TYPE_F32);
}

bool combiner_is_widened(const Combiner *c) {
  vec_each (p, c->parts)
    if (is_widened(c, p)) return true;
  return false;
}

bool combiner_needs_f64(const Combiner *c) {
  vec_each (p, c->parts)
    if (is_widened(c, p) && p->slots.count > 1) return true;
  return false;
}

Expr *combiner_widen(Ir *ir, const Combiner *c, const Expr *values, Widening what) {
  int count = what == WIDEN_STATE ? c->slots.count : c->identity.count;
  Expr *wide = arena_copy(&ir->arena, values, sizeof(Expr) * (size_t)count);
  vec_each (p, c->parts) {
    if (!is_widened(c, p)) continue;
    int size = p->slots.count;
    bool is_all = what == WIDEN_STATE || p->op == OP_MUL || (what == WIDEN_SUMMARY && size > 1);
    int end = what == WIDEN_STATE || !p->has_factors ? size : factor_at(p, size, 0);
    for (int i = is_all ? 0 : size; i < end; i++) {
      int at = what == WIDEN_STATE ? p->slots.items[i] : p->first + i;
      wide[at] = make_cast(ir, TYPE_F64, values[at]);
    }
  }
  return wide;
}

static Expr in_f64(Ir *ir, Expr e, int depth, bool *adds) {
  bool is_sum = e->op == OP_ADD || e->op == OP_SUB;
  if (!depth || e->strict || (!is_sum && e->op != OP_NEG && e->op != OP_MUL && e->op != OP_SELECT))
    return expr_convert(ir, OP_CAST, TYPE_F64, e);
  Expr args[3] = {e->args[0]};
  for (int i = e->op == OP_SELECT; i < e->count; i++)
    args[i] = in_f64(ir, e->args[i], depth - 1, adds);
  *adds |= is_sum;
  return expr_op(ir, e->op, args, e->count, false);
}

Expr widened_term(Ir *ir, const Combiner *c, int term) {
  enum { DEEPEST = 6 };
  Expr e = c->terms.items[term];
  vec_each (p, c->parts) {
    int at = term - p->first;
    if (!is_widened(c, p) || !p->has_factors || at < p->slots.count ||
        at >= factor_at(p, p->slots.count, 0))
      continue;
    bool adds = false;
    Expr wide = in_f64(ir, e, DEEPEST, &adds);
    if (adds) return wide;
  }
  return e;
}
