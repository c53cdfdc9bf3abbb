// `gather`: turns a scatter whose indices can be inverted into an update of every point, which
// fetches the terms that land there.
//
//   f(2 * r + k) += g(r) * w(k) over k in 0..4, r in 0..n
//
// becomes
//
//   terms(k, r) = select(0 <= k && k < 4 && 0 <= r && r < n, g(r) * w(k), 0)
//   f(x) += terms(x % 2 + 2 * k, x / 2 - k) over k in 0..2
//
// An update that is no sum or the like must write no point twice.
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "ir/schedule/forms.h"
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_FACTOR = 1 << 20 };

// An `over` variable, or its quotient or remainder by a constant.
typedef struct Digit {
  Over over;
  int position;      // Of its variable.
  bool is_remainder; // Nothing else checks its range.
  Expr value;        // In terms of the point and the loops that stay. Null until it is known.
} Digit;

// An index on the left: the sum of `rest` and of each digit times its factor.
typedef struct Equation {
  int64_t factors[2 * MAX_DIMENSIONS];
  Expr rest;
} Equation;

typedef struct Inversion {
  Ir *ir;
  const Stage *stage;
  const Directive *directive;    // Or null.
  int64_t bases[MAX_DIMENSIONS]; // For each variable: what the indices divide it by, or 0.
  int first_digit[MAX_DIMENSIONS];
  bool leads[MAX_DIMENSIONS]; // It has the largest factor in some index.
  Digit digits[2 * MAX_DIMENSIONS];
  int count;
  Over loops[2 * MAX_DIMENSIONS]; // For each digit. Most have no variable.
  Expr condition;                 // That a term lands on the point, if its variables are in range.
} Inversion;

static Expr number(Ir *ir, int64_t n) { return expr_int(ir, TYPE_I32, n); }

// a + factor * b, with no operation that does nothing.
static Expr plus(Ir *ir, Expr a, int64_t factor, Expr b) {
  if (expr_is_const(b) && range_fits((Range){factor * b->integer, factor * b->integer}, TYPE_I32)) {
    b = number(ir, factor * b->integer);
    factor = 1;
    if (expr_is_const(a)) return number(ir, a->integer + b->integer);
  }
  if (!factor || expr_is_int(b, 0)) return a;
  if (llabs(factor) > 1) b = expr_op2(ir, OP_MUL, b, number(ir, llabs(factor)));
  return factor > 0 && expr_is_int(a, 0) ? b : expr_op2(ir, factor > 0 ? OP_ADD : OP_SUB, a, b);
}

static Expr divided(Ir *ir, Op op, Expr a, int64_t by) {
  if (by == 1) return op == OP_DIV ? a : number(ir, 0);
  return expr_op2(ir, op, a, number(ir, by));
}

static Expr both(Ir *ir, Expr a, Expr b) {
  return a && !expr_is_true(a) ? expr_op2(ir, OP_AND, a, b) : b;
}

// -1 unless it is constant.
static int64_t extent_of(const Over *over) {
  if (!expr_is_const(over->begin) || !expr_is_const(over->end)) return -1;
  return max64(over->end->integer - over->begin->integer, 0);
}

// ---- Reading the indices

static int position_of(const Stage *stage, Expr e) {
  for (int i = 0; i < stage->over.count && e->op == OP_VAR; i++)
    if (stage->over.items[i].var == e->symbol) return i;
  return -1;
}

// The position of the variable in `r / 4` or `r % 4`, or -1.
static int divided_variable(const Stage *stage, Expr e) {
  if ((e->op != OP_DIV && e->op != OP_MOD) || !range_within(e->args[1]->range, 1, LARGEST_FACTOR) ||
      !expr_is_const(e->args[1]))
    return -1;
  int position = position_of(stage, e->args[0]);
  return position >= 0 && expr_is_int(stage->over.items[position].begin, 0) ? position : -1;
}

static void add_digit(Inversion *v, Over over, int position, bool is_remainder) {
  v->digits[v->count++] =
      (Digit){over, position, is_remainder, extent_of(&over) == 1 ? over.begin : NULL};
}

// How many multiples of `base` it takes to cover a range.
static Expr multiples_in(Ir *ir, const Over *over, int64_t base) {
  if (extent_of(over) >= 0) return number(ir, (extent_of(over) + base - 1) / base);
  Expr last = plus(ir, plus(ir, over->end, -1, over->begin), -1, number(ir, 1));
  return plus(ir, divided(ir, OP_DIV, last, base), 1, number(ir, 1));
}

static Over new_loop(Ir *ir, const Over *like, Expr end) {
  return (Over){symbol_new(ir, like->var->name, TYPE_I32, ROLE_REDUCTION), number(ir, 0), end,
                .pos = like->pos};
}

static void list_digits(Inversion *v) {
  Ir *ir = v->ir;
  const Stage *stage = v->stage;
  for (int d = 0; d < stage->func->dimensions; d++) {
    ExprList nodes = expr_nodes(ir, stage->left[d], HAS_COORDINATE);
    vec_each (node, nodes)
      if (divided_variable(stage, *node) >= 0)
        v->bases[divided_variable(stage, *node)] = (*node)->args[1]->integer;
  }
  for (int i = 0; i < stage->over.count; i++) {
    const Over *over = &stage->over.items[i];
    v->first_digit[i] = v->count;
    if (!v->bases[i]) {
      add_digit(v, *over, i, false);
      continue;
    }
    add_digit(v, new_loop(ir, over, number(ir, v->bases[i])), i, true);
    add_digit(v, new_loop(ir, over, multiples_in(ir, over, v->bases[i])), i, false);
  }
}

// Adds `factor * e` to the equation. False if that is not linear in the digits.
static bool read_index(const Inversion *v, Equation *q, Expr e, int64_t factor) {
  const Stage *stage = v->stage;
  bool has_variable = false;
  vec_each (over, stage->over) has_variable |= expr_uses(v->ir, e, over->var);
  if (llabs(factor) > LARGEST_FACTOR || e->has & (HAS_CALL | HAS_REQUIRE) ||
      !type_equal(e->type, TYPE_I32) || e->depth > MAX_TERMS)
    return false;
  int whole = position_of(stage, e), part = divided_variable(stage, e);
  if (!has_variable) {
    q->rest = plus(v->ir, q->rest, factor, e);
  } else if (whole >= 0) {
    q->factors[v->first_digit[whole]] += factor;
    if (v->bases[whole]) q->factors[v->first_digit[whole] + 1] += factor * v->bases[whole];
  } else if (part >= 0 && e->args[1]->integer == v->bases[part]) {
    q->factors[v->first_digit[part] + (e->op == OP_DIV)] += factor;
  } else if (e->op == OP_ADD || e->op == OP_SUB) {
    return read_index(v, q, e->args[0], factor) &&
           read_index(v, q, e->args[1], e->op == OP_ADD ? factor : -factor);
  } else if (e->op == OP_MUL && (expr_is_const(e->args[0]) || expr_is_const(e->args[1]))) {
    int side = expr_is_const(e->args[1]);
    return read_index(v, q, e->args[!side], factor * e->args[side]->integer);
  } else {
    return e->op == OP_NEG && read_index(v, q, e->args[0], -factor);
  }
  return true;
}

// ---- Solving them

static bool is_unknown(const Inversion *v, const Equation *q, int i) {
  return q->factors[i] && !v->digits[i].value;
}

static int unknowns(const Inversion *v, const Equation *q) {
  int count = 0;
  for (int i = 0; i < v->count; i++) count += is_unknown(v, q, i);
  return count;
}

static bool is_named(const Inversion *v, const Digit *digit) {
  for (int i = 0; v->directive && i < name_count(v->directive); i++)
    if (!strcmp(v->directive->names[i], digit->over.var->name)) return true;
  return false;
}

// The unknown with the largest factor, or -1. A tie goes to one that is named, or the outermost.
static int leading_digit(const Inversion *v, const Equation *q) {
  int best = -1;
  for (int i = 0; i < v->count; i++) {
    if (!is_unknown(v, q, i)) continue;
    int64_t lead = best < 0 ? 1 : llabs(q->factors[i]) - llabs(q->factors[best]);
    if (lead > 0 || (!lead && !is_named(v, &v->digits[best]))) best = i;
  }
  return best;
}

static void keep_as_loop(Inversion *v, int i) {
  v->loops[i] = v->digits[i].over;
  v->digits[i].value = expr_var(v->ir, v->loops[i].var);
}

static void solve_for(Inversion *v, Equation *q, int i, Expr multiple) {
  Ir *ir = v->ir;
  Digit *digit = &v->digits[i];
  digit->value = plus(ir, number(ir, 0), q->factors[i] > 0 ? 1 : -1, multiple);
  q->factors[i] = 0;
  if (!digit->is_remainder || range_within(digit->value->range, 0, extent_of(&digit->over) - 1))
    return;
  v->condition = both(ir, v->condition, expr_op2(ir, OP_LE, digit->over.begin, digit->value));
  v->condition = both(ir, v->condition, expr_op2(ir, OP_LT, digit->value, digit->over.end));
}

// Takes the digits whose values are known off `sum`.
static Expr without_known(const Inversion *v, Equation *q, Expr sum) {
  for (int i = 0; i < v->count; i++) {
    if (!v->digits[i].value) continue;
    sum = plus(v->ir, sum, -q->factors[i], v->digits[i].value);
    q->factors[i] = 0;
  }
  return sum;
}

// The least value of the unknowns' terms, other than the `leading` one's. Sets `span` to how far
// above that they reach.
static Expr least_of_others(const Inversion *v, const Equation *q, int leading, int64_t *span) {
  Expr least = number(v->ir, 0);
  *span = 0;
  for (int i = 0; i < v->count; i++) {
    const Over *over = &v->digits[i].over;
    if (i == leading || !is_unknown(v, q, i)) continue;
    least = plus(v->ir, least, q->factors[i],
                 q->factors[i] > 0 ? over->begin : plus(v->ir, over->end, -1, number(v->ir, 1)));
    int64_t extent = extent_of(over) < 0 ? INT32_MAX : min64(extent_of(over), INT32_MAX);
    *span += min64(llabs(q->factors[i]), INT32_MAX) * (extent - 1);
    *span = min64(*span, INT32_MAX);
  }
  return least;
}

// The windows of the leading digit overlap. If one digit has steps of 1, a new loop takes just
// those of its values that leave a multiple of the leading factor. Any others stay as loops.
static Expr take_windows_apart(Inversion *v, Equation *q, int leading, Expr sum) {
  Ir *ir = v->ir;
  int64_t factor = llabs(q->factors[leading]), span;
  int unit = -1;
  for (int i = 0; i < v->count; i++) {
    if (i == leading || !is_unknown(v, q, i)) continue;
    if (unit < 0 && factor > 1 && llabs(q->factors[i]) == 1)
      unit = i;
    else
      keep_as_loop(v, i);
  }
  sum = without_known(v, q, sum);
  if (unit < 0) return sum;
  const Over *over = &v->digits[unit].over;
  Expr least = least_of_others(v, q, leading, &span), above = plus(ir, sum, -1, least);
  v->loops[unit] = new_loop(ir, over, multiples_in(ir, over, factor));
  Expr step = expr_var(ir, v->loops[unit].var);
  solve_for(v, q, unit,
            plus(ir, plus(ir, least, 1, divided(ir, OP_MOD, above, factor)), factor, step));
  solve_for(v, q, leading, plus(ir, divided(ir, OP_DIV, above, factor), -1, step));
  return number(ir, 0);
}

static void solve(Inversion *v, Equation *q, Expr coordinate) {
  Ir *ir = v->ir;
  Expr sum = without_known(v, q, plus(ir, coordinate, -1, q->rest));
  int leading = leading_digit(v, q);
  if (leading >= 0) v->leads[v->digits[leading].position] = true;
  for (; leading >= 0; leading = leading_digit(v, q)) {
    int64_t factor = llabs(q->factors[leading]), span;
    Expr least = least_of_others(v, q, leading, &span), above = plus(ir, sum, -1, least);
    if (span >= factor) {
      sum = take_windows_apart(v, q, leading, sum);
      continue;
    }
    solve_for(v, q, leading, divided(ir, OP_DIV, above, factor));
    sum = plus(ir, least, 1, divided(ir, OP_MOD, above, factor));
  }
  if (!expr_is_int(sum, 0))
    v->condition = both(ir, v->condition, expr_op2(ir, OP_EQ, sum, number(ir, 0)));
}

static bool invert(Inversion *v) {
  const Func *f = v->stage->func;
  Equation *equations = ir_array(v->ir, Equation, f->dimensions);
  list_digits(v);
  for (int d = 0; d < f->dimensions; d++) {
    if (stage_is_pure(v->stage, d)) continue;
    equations[d].rest = number(v->ir, 0);
    if (!read_index(v, &equations[d], v->stage->left[d], 1)) return false;
    for (int i = 0; i < v->count; i++)
      if (llabs(equations[d].factors[i]) > LARGEST_FACTOR) return false;
  }
  // The simplest first, so that f(r + k, k) needs no loop.
  for (;;) {
    int next = -1;
    for (int d = 0; d < f->dimensions; d++)
      if (equations[d].rest &&
          (next < 0 || unknowns(v, &equations[d]) < unknowns(v, &equations[next])))
        next = d;
    if (next < 0) break;
    solve(v, &equations[next], expr_var(v->ir, f->coordinates[next]));
    equations[next].rest = NULL;
  }
  for (int i = 0; i < v->count; i++)
    if (!v->digits[i].value) keep_as_loop(v, i);
  return true;
}

static const char *why_not_inverted(Inversion *v, const Pipeline *pipeline) {
  Ir *ir = v->ir;
  const Stage *stage = v->stage;
  const Func *f = stage->func;
  int pure = 0;
  for (int d = 0; d < f->dimensions; d++) pure += stage_is_pure(stage, d);
  if (pure == f->dimensions || !stage->over.count) return "it is no scatter over a range";
  if ((f->kind != FUNC_PLAIN && f->kind != FUNC_OUTPUT) || f->twin || f->repeat)
    return "it does not update an ordinary function or output";
  if (stage->where || stage_varying_loops(stage))
    return "it has a condition or a range that varies";
  if (pure + stage->over.count > MAX_DIMENSIONS) return "it has too many variables";
  vec_each (entry, pipeline->directives) {
    const Directive *d = *entry;
    if ((d->stage == stage && directive_is_for_stage(d->kind)) || d->made == f ||
        (d->other && (d->other->func == f || d->other->func->owner == stage)))
      return "this must come before other directives that name it";
  }
  if (!invert(v)) return "an index on the left is not a sum of constant multiples of its variables";
  if (update_accumulations(ir, stage)) return NULL;
  Matcher m = start_matching(ir, stage, ALL_ELEMENTS);
  vec_each (value, stage->values)
    if (matcher_reads(&m, *value)) return why_not_associative(ir, stage);
  for (int i = 0; i < v->count; i++)
    if (v->loops[i].var) return "it may write a point twice";
  return NULL;
}

const char *why_not_gathered(Ir *ir, const Pipeline *pipeline, const Stage *stage) {
  return why_not_inverted(&(Inversion){ir, stage}, pipeline);
}

// ---- Rewriting

// The variables that the terms depend on, in the order of the dimensions that they move along.
static int list_variables(const Inversion *v, Symbol **variables) {
  const Stage *stage = v->stage;
  int count = 0;
  bool is_listed[MAX_DIMENSIONS] = {0};
  for (int d = 0; d <= stage->func->dimensions; d++) {
    bool is_rest = d == stage->func->dimensions, is_used = false;
    for (int i = 0; i < stage->over.count; i++) {
      Symbol *var = stage->over.items[i].var;
      if (is_listed[i] || !(is_rest || expr_uses(v->ir, stage->left[d], var))) continue;
      is_listed[i] = true;
      variables[count++] = var;
    }
    if (is_rest || !stage_is_pure(stage, d)) continue;
    vec_each (value, stage->values) is_used |= expr_uses(v->ir, *value, stage->left[d]->symbol);
    if (is_used) variables[count++] = stage->func->coordinates[d];
  }
  return count;
}

static Expr value_of(const Inversion *v, Symbol *variable) {
  int position = position_of(v->stage, expr_var(v->ir, variable));
  if (position < 0) return expr_var(v->ir, variable);
  const Digit *digits = &v->digits[v->first_digit[position]];
  return v->bases[position] ? plus(v->ir, digits[0].value, v->bases[position], digits[1].value)
                            : digits->value;
}

// That the variables are in their ranges. The leading variable of an
// index is outside only near an edge.
static Expr in_ranges(const Inversion *v, bool at_point) {
  Ir *ir = v->ir;
  Expr all = expr_bool(ir, true);
  for (int i = 0; i < v->stage->over.count; i++) {
    const Over *over = &v->stage->over.items[i];
    Expr value = value_of(v, over->var), var = at_point ? value : expr_var(ir, over->var);
    Expr tests[] = {expr_op2(ir, OP_LE, over->begin, var), expr_op2(ir, OP_LT, var, over->end)};
    for (int k = 0; k < COUNT_OF(tests) && value != expr_var(ir, over->var); k++)
      all = both(ir, all, v->leads[i] ? expr_op1(ir, OP_LIKELY, tests[k]) : tests[k]);
  }
  return all;
}

static Expr no_term(Ir *ir, const Stage *stage, const Accumulation *sums, int element) {
  Type type = stage->func->types.items[element];
  return sums ? neutral_operand(ir, stage, sums[element].op, type) : expr_int(ir, type, 0);
}

static Func *make_terms(const Inversion *v, Pipeline *pipeline, Symbol **variables, int count,
                        const Accumulation *sums) {
  Ir *ir = v->ir;
  const Stage *stage = v->stage;
  const char *names[MAX_DIMENSIONS];
  for (int i = 0; i < count; i++)
    vec_each (loop, stage->nest.loops)
      if (loop->var == variables[i]) names[i] = loop_name(loop);
  Func *terms = func_new(ir, pipeline, result_name(ir, pipeline, v->directive, "terms"), FUNC_PLAIN,
                         stage->pos, names, count);
  terms->written_in = stage->func->written_in;
  Stage *definition = func_add_stage(ir, terms, stage->pos);
  Expr inside = in_ranges(v, false);
  for (int i = 0; i < stage->values.count; i++)
    ir_push(ir, &definition->values,
            expr_op3(ir, OP_SELECT, inside, sums ? sums[i].operand : stage->values.items[i],
                     no_term(ir, stage, sums, i)));
  vec_each (value, definition->values) ir_push(ir, &terms->types, (*value)->type);
  vec_each (use, stage->uses) ir_push(ir, &definition->uses, *use);
  Map renamed = {0};
  for (int i = 0; i < count; i++)
    ir_put(ir, &renamed, expr_var(ir, variables[i]), definition->left[i]);
  stage_replace(ir, definition, &renamed);
  list_uses(ir, definition, stage->pos);
  stage_init_nest(ir, definition);
  vec_each (func, pipeline->funcs)
    if ((*func)->owner == stage) (*func)->owner = definition;
  insert_func(ir, pipeline, terms, stage->func, false);
  return terms;
}

Func *apply_gather(Ir *ir, Pipeline *pipeline, const Directive *d) {
  Stage *stage = d->stage;
  Func *f = stage->func;
  Inversion *v = arena_copy(&ir->arena, &(Inversion){ir, stage, d}, sizeof *v);
  const char *why = why_not_inverted(v, pipeline);
  if (why) ir_error(ir, d->pos, "'%s' cannot become a gather: %s", stage_name(ir, stage), why);
  for (int i = 0; i < name_count(d); i++)
    if (nest_expect(ir, stage, &stage->nest, d->names[i], d->pos) >= stage->over.count)
      ir_error(ir, d->pos, "'%s' is not an 'over' variable", d->names[i]);
  const Accumulation *sums = update_accumulations(ir, stage);
  Symbol *variables[MAX_DIMENSIONS];
  Expr point[MAX_DIMENSIONS];
  int count = list_variables(v, variables);
  for (int i = 0; i < count; i++) point[i] = value_of(v, variables[i]);
  Func *terms = make_terms(v, pipeline, variables, count, sums);

  for (int i = 0; i < f->dimensions; i++) stage->left[i] = expr_var(ir, f->coordinates[i]);
  Expr lands = sums ? v->condition : both(ir, v->condition, in_ranges(v, true));
  for (int i = 0; i < f->types.count; i++) {
    Expr old = expr_call(ir, f, i, stage->left), term = expr_call(ir, terms, i, point);
    if (lands)
      term = expr_op3(ir, OP_SELECT, lands, term, sums ? no_term(ir, stage, sums, i) : old);
    stage->values.items[i] = sums ? expr_op2(ir, sums[i].op, old, term) : term;
  }
  stage->over.items = NULL;
  stage->over.count = stage->over.capacity = 0;
  for (int i = 0; i < v->count; i++)
    if (v->loops[i].var) ir_push(ir, &stage->over, v->loops[i]);
  list_uses(ir, stage, stage->pos);
  stage_renew_nest(ir, stage);
  return terms;
}
