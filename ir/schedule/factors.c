// Splits a sum's term into two factors and a scale; see factors.h.
//
//   f32(a(k, m)) * f32(q(k, n)) * s(n)   gives   a(k, m),  f16(q(k, n))   and the scale   s(n)
#include "ir/schedule/factors.h"

#include "ir/analysis/range.h"
#include "ir/schedule/updates.h"

enum {
  MAX_WRITTEN_OUT = 256, // Bounds the work on a graph of functions that has very many paths.
  MAX_DEPTH = 8,
  LEAST_STEPS = 8, // Fewer are better unrolled.
};

bool expansion_inlines(const Expansion *x, const Func *f) {
  if (!f->stages.count || f->needs_root || f->repeat || f->reads_owner || f->kind == FUNC_OUTPUT)
    return false;
  return x->stored ? !map_get(x->stored, f) : f->placement.compute.kind == LEVEL_INLINE;
}

Expr expr_at_call(Ir *ir, Expr call, Expr e) {
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < call->count; d++)
    indices[d] = type_equal(call->args[d]->type, TYPE_I32)
                     ? call->args[d]
                     : expr_convert(ir, OP_SATURATING_CAST, TYPE_I32, call->args[d]);
  return expr_at_point(ir, call->func, e, indices);
}

static Expr defined_value(Expr call) {
  return call->func->stages.items[0]->values.items[call->element];
}

static bool is_written_out(const Expansion *x, Expr e) {
  return e->op == OP_CALL && func_is_expression(e->func) && expansion_inlines(x, e->func);
}

Expr expand_inline_calls(Expansion *x, Expr e) {
  Expr result = e->has & HAS_CALL ? map_get(&x->done, e) : e;
  if (result) return result;
  Expr *args = ir_array(x->ir, Expr, e->count);
  for (int i = 0; i < e->count; i++) args[i] = expand_inline_calls(x, e->args[i]);
  result = expr_rebuild(x->ir, e, args);
  if (is_written_out(x, e) && ++x->calls <= MAX_WRITTEN_OUT) {
    ir_push(x->ir, &x->written_out, e->func);
    result = expand_inline_calls(x, expr_at_call(x->ir, result, defined_value(e)));
  }
  ir_put(x->ir, &x->done, e, result);
  return result;
}

// ---- Narrow types

enum { FITS_I8 = 1, FITS_U8 = 2, FITS_F16 = 4, FITS_BF16 = 8 };

static unsigned types_of_range(Range r) {
  enum { F16_INTEGERS = 2048, BF16_INTEGERS = 256 };
  return (r.lo >= INT8_MIN && r.hi <= INT8_MAX ? FITS_I8 : 0) |
         (r.lo >= 0 && r.hi <= UINT8_MAX ? FITS_U8 : 0) |
         (r.lo >= -F16_INTEGERS && r.hi <= F16_INTEGERS ? FITS_F16 : 0) |
         (r.lo >= -BF16_INTEGERS && r.hi <= BF16_INTEGERS ? FITS_BF16 : 0);
}

// The narrow types that hold every value of `e`.
static unsigned exact_types(Expr e, int depth) {
  bool is_float = type_is_float(e->type);
  if (is_float && e->type.bits == 16) return e->type.code == CODE_BFLOAT ? FITS_BF16 : FITS_F16;
  unsigned known = is_float ? 0 : types_of_range(e->range);
  if (depth++ > MAX_DEPTH) return known;
  switch (e->op) {
  case OP_CONST:
    if (!is_float) return known;
    return (type_round(TYPE_F16, e->real) == e->real ? FITS_F16 : 0) |
           (type_round(TYPE_BF16, e->real) == e->real ? FITS_BF16 : 0);
  case OP_CALL:
    return func_is_expression(e->func) && e->func->kind != FUNC_EXTERN && !e->func->repeat
               ? known | exact_types(defined_value(e), depth)
               : known;
  case OP_CAST:
    if (is_float) return exact_types(e->args[0], depth) & (FITS_F16 | FITS_BF16);
    return type_is_signed(e->type) && e->type.bits > 16 && !type_is_float(e->args[0]->type)
               ? known | exact_types(e->args[0], depth)
               : known;
  case OP_SELECT: return known | (exact_types(e->args[1], depth) & exact_types(e->args[2], depth));
  case OP_MIN:
  case OP_MAX: return known | (exact_types(e->args[0], depth) & exact_types(e->args[1], depth));
  case OP_NEG:
  case OP_ABS: return is_float ? exact_types(e->args[0], depth) : known;
  default: return known;
  }
}

bool fits_f16(Expr e) { return exact_types(e, 0) & FITS_F16; }

static Expr narrowed(Ir *ir, Expr e, Type type) {
  if (e->op == OP_CAST && type_equal(e->args[0]->type, type)) return e->args[0];
  return type_equal(e->type, type) ? e : expr_convert(ir, OP_CAST, type, e);
}

static bool narrow_factors(Ir *ir, Type sum, Expr *values) {
  unsigned types[] = {exact_types(values[0], 0), exact_types(values[1], 0)};
  for (int i = 0; i < 2; i++) {
    unsigned fits = types[0] & types[1] & (FITS_F16 | FITS_BF16) ? types[0] & types[1] : types[i];
    if (type_is_float(sum))
      values[i] = narrowed(ir, values[i],
                           fits & FITS_F16    ? TYPE_F16
                           : fits & FITS_BF16 ? TYPE_BF16
                                              : TYPE_F32);
    else if (types[i] & (FITS_I8 | FITS_U8))
      values[i] = narrowed(ir, values[i], types[i] & FITS_I8 ? TYPE_I8 : TYPE_U8);
    else
      return false;
  }
  return true;
}

// ---- Products

typedef struct Splitter {
  Expansion *x;
  const Stage *stage;
  Type type;
  Expr scale;
  FuncList through;
} Splitter;

static bool moves(const Splitter *s, Expr e) {
  vec_each (over, s->stage->over)
    if (expr_uses(s->x->ir, e, over->var)) return true;
  return false;
}

// Whether a product of bytes in a narrow type never wraps.
static bool is_exact_product(Expr e) {
  if (e->op != OP_MUL || !type_is_integer(e->type)) return false;
  Range a = e->args[0]->range, b = e->args[1]->range;
  if (!(types_of_range(a) & types_of_range(b) & FITS_BF16)) return false;
  const int64_t corners[] = {a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi};
  for (int i = 0; i < COUNT_OF(corners); i++)
    if (corners[i] < type_lowest(e->type) || corners[i] > type_highest(e->type)) return false;
  return true;
}

static void scale_by(Splitter *s, Op op, Expr by) {
  Ir *ir = s->x->ir;
  s->scale = !s->scale && op == OP_MUL
                 ? by
                 : expr_op2(ir, op, s->scale ? s->scale : expr_int(ir, s->type, 1), by);
}

bool expr_has_gather(Ir *ir, Expr e) {
  ExprList nodes = {0};
  if (e) expr_collect(ir, e, HAS_CALL, &(Map){0}, &nodes);
  vec_each (node, nodes)
    for (int d = 0; (*node)->op == OP_CALL && d < (*node)->count; d++)
      if ((*node)->args[d]->has & (HAS_CALL | HAS_FLOAT)) return true;
  return false;
}

static bool has_whole_ranges(const Stage *stage) {
  return !stage->where && !stage_varying_loops(stage);
}

// A check must be made if any step counts, and only then. A masked sum does not tell whether one
// did.
static bool can_be_scale(const Splitter *s, Expr e) {
  if (moves(s, e)) return false;
  if (has_whole_ranges(s->stage)) return true;
  e = expand_inline_calls(&(Expansion){s->x->ir, s->x->stored}, e);
  return !(e->has & HAS_REQUIRE) && !expr_has_gather(s->x->ir, e);
}

// `e` without the factors that are the same in every step, which join the scale.
static Expr without_scale(Splitter *s, Expr e) {
  if (e->strict || !type_equal(e->type, s->type)) return e;
  if (e->op == OP_NEG) {
    scale_by(s, OP_MUL, expr_int(s->x->ir, s->type, -1));
    return without_scale(s, e->args[0]);
  }
  bool divides = e->op == OP_DIV && type_is_float(e->type);
  for (int side = 0; side < (divides ? 1 : e->op == OP_MUL ? 2 : 0); side++) {
    if (!can_be_scale(s, e->args[!side])) continue;
    scale_by(s, e->op, e->args[!side]);
    return without_scale(s, e->args[side]);
  }
  return e;
}

// The value of an inline call, or null.
static Expr look_through(Splitter *s, Expr e) {
  if (!is_written_out(s->x, e)) return NULL;
  Expr value = expr_at_call(s->x->ir, e, defined_value(e));
  if (expr_has_gather(s->x->ir, value)) return NULL;
  ir_push(s->x->ir, &s->through, e->func);
  return value;
}

// A product, or a call that may be of another sum.
static Expr find_product(Splitter *s, Expr e) {
  for (int depth = 0; depth < MAX_DEPTH; depth++) {
    e = without_scale(s, e);
    if (e->op == OP_CAST && is_exact_product(e->args[0])) return e->args[0];
    Expr value = look_through(s, e);
    if (!value) break;
    e = value;
  }
  return e;
}

// Functions may hide the scale of a narrow factor, as in w(k, n) = f32(q(k, n)) * s(n).
static Expr factor_of(Splitter *s, Expr e) {
  e = without_scale(s, e);
  Splitter trial = *s;
  Expr inner = e;
  for (int depth = 0; depth < MAX_DEPTH && inner && !exact_types(inner, 0); depth++)
    if ((inner = look_through(&trial, inner))) inner = without_scale(&trial, inner);
  if (!inner || !exact_types(inner, 0)) return e;
  *s = trial;
  return inner;
}

// Up to LEAST_STEPS.
static int64_t count_steps(const Stage *stage) {
  int64_t steps = 1;
  vec_each (over, stage->over) {
    if (!expr_is_const(over->begin) || !expr_is_const(over->end)) return LEAST_STEPS;
    steps = min64(steps * max64(over->end->integer - over->begin->integer, 0), LEAST_STEPS);
  }
  return steps;
}

static bool is_plain_update(const Stage *stage) {
  for (int d = 0; d < stage->func->dimensions; d++)
    if (!stage_is_pure(stage, d)) return false;
  return stage->over.count && stage->values.count == 1 && !stage->proceeds;
}

bool is_inline_reduction(const Expansion *x, const Stage *stage) {
  return stage->func->stages.count == 2 && expansion_inlines(x, stage->func) &&
         is_plain_update(stage);
}

static bool nested_factors(Splitter *s, Expr call, Factors *factors) {
  Ir *ir = s->x->ir;
  if (call->op != OP_CALL || call->func->stages.count != 2 || s->through.count || s->scale)
    return false;
  const Stage *inner = call->func->stages.items[1];
  if (!is_inline_reduction(s->x, inner) || !has_whole_ranges(inner) ||
      !has_whole_ranges(s->stage) || defined_value(call) != expr_int(ir, s->type, 0) ||
      !product_factors(s->x, inner, factors) || factors->scale)
    return false;
  for (int i = 0; i < 2; i++) factors->values[i] = expr_at_call(ir, call, factors->values[i]);
  factors->nested = inner;
  ir_push(ir, &factors->through, call->func);
  return true;
}

bool product_factors(Expansion *x, const Stage *stage, Factors *factors) {
  Type type = stage->func->types.items[0];
  if (!is_plain_update(stage) || type.bits != 32) return false;
  const Accumulation *sum = update_accumulations(x->ir, stage);
  if (!sum || sum->op != OP_ADD) return false;
  Splitter s = {x, stage, type};
  Expr product = find_product(&s, sum->operand), values[2];
  if (product->op != OP_MUL) return nested_factors(&s, product, factors);
  if (product->strict || count_steps(stage) < LEAST_STEPS) return false;
  for (int i = 0; i < 2; i++) {
    values[i] = factor_of(&s, product->args[i]);
    if (!moves(&s, values[i])) return false;
  }
  *factors = (Factors){{values[0], values[1]}, s.scale, .through = s.through};
  return narrow_factors(x->ir, type, factors->values);
}

OverList product_ranges(Expansion *x, const Stage *stage) {
  OverList all = {0};
  Factors factors;
  if (product_factors(x, stage, &factors) && factors.nested)
    all = product_ranges(x, factors.nested);
  vec_each (over, stage->over) ir_push(x->ir, &all, *over);
  return all;
}
