// Reads typical values and near-affine forms off expressions.
#include "compiler/autoschedule/index.h"

#include "compiler/autoschedule/versions.h"
#include "ir/analysis/range.h"

#include <math.h>
#include <string.h>

enum {
  USUAL_INTEGER = 16,
  LONGEST_PERIOD = 4096,
};

#define SPAN_ALL ((Span){-INFINITY, INFINITY})

static double stated_extent(Estimator *e, const Shape *shape) {
  if (shape->estimate) return (double)shape->estimate;
  return shape->fixed_extent ? most(estimate_span(e, shape->fixed_extent).hi, 1) : 0;
}

const Guess *extent_guess(Estimator *e, const Func *buffer, int dimension) {
  const Shape *shape = &buffer->shape[dimension];
  return stated_extent(e, shape) > 0 ? NULL : map_get(e->guesses, shape->extent);
}

double estimate_extent(Estimator *e, const Func *buffer, int dimension) {
  const Guess *guess = extent_guess(e, buffer, dimension);
  return guess ? guess->value
               : least(most(stated_extent(e, &buffer->shape[dimension]), 1), INT32_MAX);
}

static Span point(double value) { return (Span){value, value}; }

typedef struct OverFacts {
  const Over *over;
  int axis;
} OverFacts;

void estimate_enter(Estimator *e, const Stage *stage) {
  for (int i = 0; i < stage->over.count; i++) {
    OverFacts *facts = ir_new(e->ir, OverFacts);
    *facts = (OverFacts){&stage->over.items[i], capped_axis(stage->func->dimensions + i)};
    ir_put(e->ir, &e->overs, facts->over->var, facts);
  }
  // Two stages may share a variable and give it different axes.
  e->indices = e->facts = (Map){0};
}

Span estimate_over(Estimator *e, const Over *over) {
  double begin = most(estimate_span(e, over->begin).lo, INT32_MIN);
  double end = least(estimate_span(e, over->end).hi, INT32_MAX);
  return (Span){begin, most(begin, end - 1)};
}

static Span span_of_symbol(Estimator *e, const Symbol *s) {
  const OverFacts *facts = map_get(&e->overs, s);
  if (facts) return estimate_over(e, facts->over);
  Expr typical = s->role == ROLE_SCALAR ? typical_scalar_value(e->pipeline, s) : NULL;
  if (typical) return estimate_span(e, typical);
  switch (s->role) {
  case ROLE_SCALAR: {
    const Guess *guess = map_get(e->guesses, s);
    return point(guess ? guess->value : type_is_integer(s->type) ? USUAL_INTEGER : 1);
  }
  case ROLE_MIN: return point(0);
  case ROLE_STRIDE: return point(1);
  case ROLE_EXTENT: return point(estimate_extent(e, s->func, s->dimension));
  default: return SPAN_ALL;
  }
}

static Span product(Span a, Span b) {
  double ends[] = {a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi};
  Span result = {INFINITY, -INFINITY};
  for (int i = 0; i < COUNT_OF(ends); i++)
    result = span_union(result, point(isnan(ends[i]) ? 0 : ends[i]));
  return result;
}

static Span span_of_operation(Estimator *e, Expr x) {
  Span a = estimate_span(e, x->args[0]), b = x->count > 1 ? estimate_span(e, x->args[1]) : a;
  Span c = x->count > 2 ? estimate_span(e, x->args[2]) : b;
  switch (x->op) {
  case OP_ADD: return (Span){a.lo + b.lo, a.hi + b.hi};
  case OP_SUB: return (Span){a.lo - b.hi, a.hi - b.lo};
  case OP_NEG: return (Span){-a.hi, -a.lo};
  case OP_MUL: return product(a, b);
  case OP_DIV: return b.lo > 0 || b.hi < 0 ? product(a, (Span){1 / b.hi, 1 / b.lo}) : SPAN_ALL;
  case OP_MOD: return (Span){0, most(fabs(b.lo), fabs(b.hi)) - 1};
  case OP_SHL: return product(a, (Span){exp2(b.lo), exp2(b.hi)});
  case OP_SHR: return product(a, (Span){exp2(-b.hi), exp2(-b.lo)});
  case OP_MIN: return (Span){least(a.lo, b.lo), least(a.hi, b.hi)};
  case OP_MAX: return (Span){most(a.lo, b.lo), most(a.hi, b.hi)};
  case OP_CLAMP: return (Span){least(most(a.lo, b.lo), c.lo), least(most(a.hi, b.hi), c.hi)};
  case OP_SELECT: return span_union(b, c);
  case OP_PRINT:
  case OP_REQUIRE: return b;
  case OP_ABS: return (Span){most(most(a.lo, -a.hi), 0), most(-a.lo, a.hi)};
  case OP_CAST:
  case OP_SATURATING_CAST:
  case OP_LIKELY:
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC: return a;
  case OP_REPEAT_EDGE:
  case OP_REPEAT_IMAGE:
  case OP_MIRROR_IMAGE:
  case OP_MIRROR_INTERIOR: return (Span){b.lo, b.hi + c.hi - 1};
  default: return x->has & (HAS_CALL | HAS_COORDINATE) ? SPAN_ALL : point(USUAL_INTEGER);
  }
}

// The variable whose value a call gives, if it takes a position from an argmin or an argmax.
static const Over *position_of_best(Expr call) {
  if (call->func->kind != FUNC_REDUCTION) return NULL;
  const Stage *update = call->func->stages.items[1];
  Expr value = update->values.items[call->element];
  if (value->op == OP_SELECT) value = value->args[1];
  vec_each (over, update->over)
    if (value->op == OP_VAR && value->symbol == over->var && !over_varies(over)) return over;
  return NULL;
}

Span estimate_span(Estimator *e, Expr x) {
  if (x->op == OP_CONST) return point(type_is_float(x->type) ? x->real : (double)x->integer);
  const Span *known = map_get(&e->spans, x);
  if (known) return *known;
  Span s = SPAN_ALL;
  if (x->op == OP_VAR)
    s = span_of_symbol(e, x->symbol);
  else if (x->op != OP_CALL && x->op != OP_EXTERN)
    s = span_of_operation(e, x);
  else if (x->op == OP_CALL && x->func->kind == FUNC_COUNTER)
    s = estimate_over(e, &(Over){.begin = x->func->repeat->begin, .end = x->func->repeat->end});
  else if (x->op == OP_CALL && position_of_best(x))
    s = estimate_over(e, position_of_best(x));
  else if (x->op == OP_CALL && func_is_expression(x->func))
    s = estimate_span(e, x->func->stages.items[0]->values.items[x->element]);
  if (!(s.lo <= s.hi)) s = SPAN_ALL;
  if (!type_is_float(x->type)) {
    // The reciprocal of a divisor is a little off.
    const double nudge = 1e-6, lo = (double)x->range.lo, hi = (double)x->range.hi;
    s = (Span){least(most(floor(s.lo + nudge), lo), hi), most(least(floor(s.hi + nudge), hi), lo)};
  }
  ir_put(e->ir, &e->spans, x, arena_copy(&e->ir->arena, &s, sizeof s));
  return s;
}

typedef struct Facts {
  Axes axes;
  Dynamic dynamic;
} Facts;

static Facts facts_of(Estimator *e, Expr x) {
  const Facts *known = map_get(&e->facts, x);
  if (known) return *known;
  Facts facts = {0};
  if (x->op == OP_VAR) {
    const OverFacts *over = map_get(&e->overs, x->symbol);
    if (over || x->symbol->role == ROLE_COORDINATE)
      facts.axes = AXIS(over ? over->axis : x->symbol->dimension);
    else
      facts.dynamic = symbol_flags(e, x->symbol);
  }
  for (int i = 0; i < x->count; i++) {
    Facts inner = facts_of(e, x->args[i]);
    facts = (Facts){facts.axes | inner.axes, facts.dynamic | inner.dynamic};
  }
  ir_put(e->ir, &e->facts, x, arena_copy(&e->ir->arena, &facts, sizeof facts));
  return facts;
}

Axes axes_in(Estimator *e, Expr x) { return facts_of(e, x).axes; }
Dynamic dynamic_flags(Estimator *e, Expr x) { return facts_of(e, x).dynamic; }

// `own` is a function that may read itself, or null.
static bool are_formulas(Estimator *e, ExprList nodes, const Func *own) {
  vec_each (node, nodes) {
    Expr x = *node;
    if (x->op == OP_EXTERN || (x->op == OP_VAR && !(x->has & HAS_COORDINATE)) ||
        (x->op == OP_CALL && x->func != own && !func_is_formula(e, x->func)))
      return false;
  }
  return true;
}

static bool is_formula(Estimator *e, Expr x) {
  return are_formulas(e, expr_nodes(e->ir, x, 0), NULL);
}

bool func_is_formula(Estimator *e, const Func *func) {
  const void *known = map_get(&e->formulas, func);
  if (known) return known == func;
  bool answer = (func->kind == FUNC_PLAIN || func->kind == FUNC_REDUCTION) && !func->reads_owner &&
                func_is_pointwise(func);
  vec_each (stage, func->stages) {
    vec_each (over, (*stage)->over)
      answer &= expr_is_const(over->begin) && expr_is_const(over->end);
    answer = answer && are_formulas(e, stage_nodes(e->ir, *stage, 0), func);
  }
  ir_put(e->ir, &e->formulas, func, answer ? (const void *)func : e);
  return answer;
}

int common_period(int a, int b) {
  if (!a || !b) return a + b;
  int64_t both = (int64_t)a / gcd64(a, b) * b;
  return both <= LONGEST_PERIOD ? (int)both : a;
}

Index index_along(int axis) { return (Index){.count = 1, .terms = {{.axis = axis, .factor = 1}}}; }

Axes index_axes(const Index *index) {
  Axes axes = index->data_dependent | index->periodic;
  for (int i = 0; i < index->count; i++) axes |= AXIS(index->terms[i].axis);
  return axes;
}

double index_factor(const Index *index, int axis) {
  for (int i = 0; i < index->count; i++)
    if (index->terms[i].axis == axis) return index->terms[i].factor;
  return 0;
}

static Span add_scaled(Span sum, Span s, double factor) {
  if (factor < 0) s = (Span){s.hi, s.lo};
  return (Span){sum.lo + s.lo * factor, sum.hi + s.hi * factor};
}

static void add_data(Index *index, Axes axes, int grain) {
  if (!axes) return;
  if (!index->data_dependent || grain < index->grain) index->grain = grain;
  index->data_dependent |= axes;
}

static void index_add(Index *sum, const Index *x, double factor) {
  factor = most(least(factor, INT32_MAX), INT32_MIN);
  for (int i = 0; i < x->count; i++) {
    int at = 0;
    while (at < sum->count && sum->terms[at].axis != x->terms[i].axis) at++;
    if (at == MAX_INDEX_TERMS) {
      add_data(sum, AXIS(x->terms[i].axis), 1);
      continue;
    }
    if (at == sum->count) sum->terms[sum->count++].axis = x->terms[i].axis;
    double total = sum->terms[at].factor + x->terms[i].factor * factor;
    sum->terms[at].factor = (float)most(least(total, INT32_MAX), INT32_MIN);
  }
  sum->offsets = add_scaled(sum->offsets, x->offsets, factor);
  sum->data_range = add_scaled(sum->data_range, x->data_range, factor);
  add_data(sum, x->data_dependent, x->grain);
  sum->has_data |= x->has_data;
  sum->has_input |= x->has_input;
  sum->periodic |= x->periodic;
  sum->period = common_period(sum->period, x->period);
  sum->dynamic |= x->dynamic;
  sum->scales |= x->scales;
}

// Notes that the index takes `inner` apart by multiples of `n`.
static void add_period(Index *index, const Index *inner, double n) {
  index->periodic |= inner->periodic;
  index->period = common_period(index->period, inner->period);
  for (int i = 0; i < inner->count; i++) {
    double factor = fabsf(inner->terms[i].factor);
    double period = factor >= 1 ? n / (double)gcd64((int64_t)n, (int64_t)factor) : n / factor;
    if (!(period > 1 && period <= LONGEST_PERIOD)) continue;
    // Remainders that move in uneven jumps are too many to take apart.
    if (period * factor > n && period > LONGEST_PACKED)
      add_data(index, AXIS(inner->terms[i].axis), 1);
    index->periodic |= AXIS(inner->terms[i].axis);
    index->period = common_period(index->period, (int)lround(period));
  }
}

static bool is_uniform(Expr x) { return !(x->has & (HAS_CALL | HAS_COORDINATE)); }

// How many neighbouring points share a value of `index`.
static int index_grain(const Index *index) {
  double grain = index->data_dependent ? index->grain : LONGEST_PERIOD;
  for (int i = 0; i < index->count; i++) grain = least(grain, 1 / fabsf(index->terms[i].factor));
  return index->periodic && !index->count ? 1 : (int)most(round(grain), 1);
}

// Likewise of an expression that is not affine.
static int grain_of(Estimator *e, Expr x) {
  int grain = LONGEST_PERIOD;
  for (int i = 0; i < x->count; i++) {
    Index operand = index_of(e, x->args[i]);
    grain = (int)least(grain, index_grain(&operand));
  }
  return grain;
}

static Index irregular(Estimator *e, Expr x) {
  Span s = estimate_span(e, x);
  bool is_tight = !type_is_float(x->type) && range_within(x->range, -UINT16_MAX, UINT16_MAX) &&
                  (double)(x->range.hi - x->range.lo) <= span_extent(s);
  // A guessed scalar must not make a lookup table seem small, so assume the index's whole range.
  if (!type_is_float(x->type) && (x->has & HAS_CALL) && (dynamic_flags(e, x) & DYNAMIC_GUESSED))
    s = (Span){(double)x->range.lo, (double)x->range.hi};
  bool is_known = span_extent(s) < UNBOUNDED_RANGE;
  if (!is_known) s = (Span){0, UNBOUNDED_RANGE};
  return (Index){.data_range = s,
                 .data_dependent = axes_in(e, x),
                 .grain = grain_of(e, x),
                 .has_data = x->has & HAS_CALL,
                 .has_input = x->has & HAS_CALL && !is_formula(e, x),
                 .dynamic = is_tight                        ? 0
                            : is_known && x->has & HAS_CALL ? DYNAMIC_CALL
                                                            : DYNAMIC_OTHER};
}

static Index scaled(Estimator *e, Expr x, Expr by, double factor) {
  Index result = {0}, inner = index_of(e, x);
  index_add(&result, &inner, isnan(factor) ? 1 : factor);
  Dynamic flags = dynamic_flags(e, by);
  result.dynamic |= flags;
  result.scales |= flags;
  if (!is_fixed(flags) || (!expr_is_const(by) && type_is_float(x->type)))
    add_data(&result, index_axes(&result), 1);
  else if (fabs(factor) < 1 && factor != 0 && !type_is_float(x->type))
    add_period(&result, &inner, round(1 / fabs(factor)));
  return result;
}

// `x` depends on the remainder of `inner` by `n`, which `by` decides. If it `keeps` the quotient,
// it stays within `n` of `inner`.
static Index repeating(Estimator *e, Expr x, Expr inner, Expr by, double n, bool keeps) {
  Index operand = index_of(e, inner), result = keeps ? operand : (Index){0};
  Dynamic flags = dynamic_flags(e, by);
  if (!(n >= 1 && n <= LONGEST_PERIOD) || operand.data_dependent || operand.has_data ||
      !is_fixed(flags) || type_is_float(x->type))
    return irregular(e, x);
  result.data_range =
      keeps ? add_scaled(result.data_range, (Span){1 - n, n - 1}, 1) : estimate_span(e, x);
  result.dynamic |= flags;
  result.scales |= flags | operand.scales;
  add_period(&result, &operand, n);
  return result;
}

static double power_of_two_over(double n) { return exp2(ceil(log2(most(n, 0) + 1))); }

// `x` clamps or rounds `inner`. That is ignored, as it matters only at the edges, unless it is the
// only thing that bounds the index.
static Index limited(Estimator *e, Expr x, Expr inner) {
  Index result = index_of(e, inner);
  if (!result.count || span_extent(result.data_range) >= span_extent(estimate_span(e, x)))
    return irregular(e, x);
  if (op_is_periodic_boundary(x->op)) result.dynamic |= DYNAMIC_OTHER;
  return result;
}

// An index such as start(x) + t, where `start` is nearly affine in its coordinates, keeps that
// form. It still counts as data-dependent, as each lane looks its own value up.
static Index through_call(Estimator *e, Expr call) {
  if (!func_is_expression(call->func)) return irregular(e, call);
  Index inner = index_of(e, call->func->stages.items[0]->values.items[call->element]);
  if (!inner.count) return irregular(e, call);
  Index bound[MAX_DIMENSIONS];
  for (int d = 0; d < call->count; d++) bound[d] = index_of(e, call->args[d]);
  Index result = index_compose(&inner, bound);
  add_data(&result, index_axes(&result), grain_of(e, call));
  result.dynamic |= DYNAMIC_OTHER;
  return result;
}

// The axis of a range that varies counts from the range's start.
static Index index_of_variable(Estimator *e, Expr x) {
  const OverFacts *facts = map_get(&e->overs, x->symbol);
  if (!facts) return index_along(__builtin_ctz(axes_in(e, x) | AXIS(MAX_AXES - 1)));
  Index result = index_along(facts->axis);
  if (!over_varies(facts->over)) return result;
  Index start = index_of(e, facts->over->begin);
  index_add(&result, &start, 1);
  return result;
}

static Index index_of_node(Estimator *e, Expr x) {
  if (is_uniform(x)) {
    double value = estimate_span(e, x).lo;
    return (Index){.offsets = point(fabs(value) < INT32_MAX ? value : 0),
                   .dynamic = dynamic_flags(e, x)};
  }
  if (x->op == OP_VAR) return index_of_variable(e, x);
  if (!x->count) return irregular(e, x);
  if (x->op == OP_CALL) return through_call(e, x);
  Expr a = x->args[0], b = x->args[x->count > 1];
  double by = is_uniform(b) ? estimate_span(e, b).lo : NAN;
  Index result = {0}, operand;
  switch (x->op) {
  case OP_ADD:
  case OP_SUB: result = index_of(e, a); // Fall through.
  case OP_NEG:
    operand = index_of(e, b);
    index_add(&result, &operand, x->op == OP_ADD ? 1 : -1);
    return result;
  case OP_MUL:
    if (is_uniform(a)) return scaled(e, b, a, estimate_span(e, a).lo);
    return isnan(by) ? irregular(e, x) : scaled(e, a, b, by);
  case OP_DIV: return isnan(by) || by == 0 ? irregular(e, x) : scaled(e, a, b, 1 / by);
  case OP_SHL:
  case OP_SHR:
    return isnan(by) ? irregular(e, x) : scaled(e, a, b, exp2(x->op == OP_SHL ? by : -by));
  case OP_MOD: return repeating(e, x, a, b, by, false);
  case OP_AND:
  case OP_XOR:
  case OP_OR:
    if (isnan(by)) return irregular(e, x);
    return repeating(e, x, a, b, power_of_two_over(by < 0 ? -by - 1 : by),
                     (x->op == OP_AND) == (by < 0));
  case OP_MIN:
  case OP_MAX:
    return is_uniform(a) || is_uniform(b) ? limited(e, x, is_uniform(a) ? b : a) : irregular(e, x);
  case OP_CAST:
    result = limited(e, x, a);
    if (!type_is_float(a->type) || !result.count) return result;
    add_data(&result, index_axes(&result), 1);
    result.dynamic |= DYNAMIC_OTHER;
    return result;
  case OP_CLAMP:
  case OP_LIKELY:
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC:
  case OP_REPEAT_EDGE:
  case OP_REPEAT_IMAGE:
  case OP_MIRROR_IMAGE:
  case OP_MIRROR_INTERIOR: return limited(e, x, a);
  default: return irregular(e, x);
  }
}

Index index_of(Estimator *e, Expr x) {
  const Index *known = map_get(&e->indices, x);
  if (known) return *known;
  Index index = index_of_node(e, x);
  ir_put(e->ir, &e->indices, x, arena_copy(&e->ir->arena, &index, sizeof index));
  return index;
}

Span estimate_domain(Estimator *e, const Func *func, int dimension) {
  if (func->shape) return (Span){0, estimate_extent(e, func, dimension) - 1};
  Expr x = expr_var(e->ir, func->coordinates[dimension]);
  for (int k = 0; k < func->stages.count; k++) {
    vec_each (use, func->stages.items[k]->uses) {
      for (int d = 0; d < use->call->count && use->call->func != func; d++) {
        Expr index = use->call->args[d];
        if (op_is_boundary(index->op) && index->args[0] == x) return estimate_span(e, index);
        while (index->op == OP_ADD || index->op == OP_SUB) index = index->args[0];
        if (index == x) return estimate_domain(e, use->call->func, d);
      }
    }
  }
  return SPAN_ALL;
}

Index index_compose(const Index *index, const Index *bound) {
  Index result = {.offsets = index->offsets,
                  .data_range = index->data_range,
                  .has_data = index->has_data,
                  .has_input = index->has_input,
                  .dynamic = index->dynamic,
                  .scales = index->scales};
  for (int i = 0; i < index->count; i++)
    index_add(&result, &bound[index->terms[i].axis], index->terms[i].factor);
  each_axis (a, index->data_dependent)
    add_data(&result, index_axes(&bound[a]),
             (int)least(index->grain * index_grain(&bound[a]), LONGEST_PERIOD));
  each_axis (a, index->periodic) {
    add_period(&result, &bound[a], index->period);
    add_data(&result, bound[a].data_dependent, bound[a].grain);
  }
  return result;
}

Span index_span(const Index *index, const Span *box) {
  Span s = {index->offsets.lo + index->data_range.lo, index->offsets.hi + index->data_range.hi};
  for (int i = 0; i < index->count; i++)
    s = add_scaled(s, box[index->terms[i].axis], index->terms[i].factor);
  return s.lo >= -1e12 && s.hi <= 1e12 ? s : (Span){0, 1e12};
}

bool index_parallel(const Index *a, const Index *b) {
  if (a->count != b->count || a->data_dependent != b->data_dependent || a->periodic != b->periodic)
    return false;
  for (int i = 0; i < a->count; i++)
    if (index_factor(b, a->terms[i].axis) != a->terms[i].factor) return false;
  return true;
}
