// A small evaluator of its own, because folding through the simplifier would fill the arena with
// constants and has no way to say "not known".
#include "compiler/tools/report/typical.h"

#include "compiler/autoschedule/index.h"

#include <math.h>
#include <string.h>

typedef struct CachedValue {
  double value;
  unsigned epoch;
} CachedValue;

typedef struct Binding {
  double value;
  Expr definition;
} Binding;

static void bind(Typical *t, const Symbol *symbol, Binding binding) {
  Binding *slot = map_get(&t->bindings, symbol);
  if (!slot) ir_put(t->ir, &t->bindings, symbol, slot = ir_new(t->ir, Binding));
  *slot = binding;
  t->epoch++;
}

void typical_set(Typical *t, const Symbol *symbol, double value) {
  bind(t, symbol, (Binding){value});
}

void typical_define(Typical *t, const Symbol *symbol, Expr value) {
  bind(t, symbol, (Binding){0, value});
}

static double of_symbol(Typical *t, const Symbol *symbol) {
  const Binding *binding = map_get(&t->bindings, symbol);
  if (!binding) return NAN;
  return binding->definition ? typical_value(t, binding->definition) : binding->value;
}

static double quotient(double a, double b) {
  return b == 0 ? 0 : b > 0 ? floor(a / b) : ceil(a / b);
}

static double of_logic(Typical *t, Expr e) {
  double a = typical_value(t, e->args[0]), b = typical_value(t, e->args[1]);
  if (!type_is_bool(e->type) && !(fabs(a) < 0x1p53 && fabs(b) < 0x1p53)) return NAN;
  if (!type_is_bool(e->type))
    return (double)(e->op == OP_OR ? (int64_t)a | (int64_t)b : (int64_t)a & (int64_t)b);
  double decisive = e->op == OP_OR;
  return a == decisive || b == decisive ? decisive : isnan(a + b) ? NAN : !decisive;
}

static double of_operation(Expr e, double a, double b, double c) {
  bool is_float = type_is_float(e->type);
  switch (e->op) {
  case OP_LIKELY: return a;
  case OP_CAST: return is_float ? a : type_is_bool(e->type) ? a != 0 : trunc(a);
  case OP_SATURATING_CAST: return is_float ? a : trunc(a);
  case OP_SATURATING_ADD:
  case OP_ADD: return a + b;
  case OP_SATURATING_SUB:
  case OP_SUB: return a - b;
  case OP_MUL: return a * b;
  case OP_DIV: return is_float ? a / b : quotient(a, b);
  case OP_MOD: return b == 0 ? 0 : a - b * quotient(a, b);
  case OP_NEG: return -a;
  case OP_ABS: return fabs(a);
  case OP_MIN: return fmin(a, b);
  case OP_MAX: return fmax(a, b);
  case OP_CLAMP: return fmin(fmax(a, b), c);
  case OP_SHL: return floor(a * exp2(b));
  case OP_SHR: return floor(a * exp2(-b));
  case OP_FLOOR: return floor(a);
  case OP_CEIL: return ceil(a);
  case OP_ROUND: return nearbyint(a);
  case OP_TRUNC: return trunc(a);
  case OP_SQRT: return sqrt(a);
  case OP_POW:
  case OP_FAST_POW: return pow(a, b);
  case OP_EXP:
  case OP_FAST_EXP: return exp(a);
  case OP_EXP2: return exp2(a);
  case OP_LOG:
  case OP_FAST_LOG: return log(a);
  case OP_LOG2: return log2(a);
  case OP_CLZ: return a < 0 ? 0 : e->type.bits - (a < 1 ? 0 : ilogb(a) + 1);
  case OP_NOT: return type_is_bool(e->type) ? a == 0 : type_is_signed(e->type) ? -1 - a : NAN;
  case OP_IS_FINITE: return isfinite(a);
  case OP_EQ: return a == b;
  case OP_NE: return a != b;
  case OP_LT: return a < b;
  case OP_LE: return a <= b;
  // The typical point is an interior one.
  case OP_REPEAT_EDGE:
  case OP_REPEAT_IMAGE:
  case OP_MIRROR_IMAGE:
  case OP_MIRROR_INTERIOR: return a;
  default: return NAN;
  }
}

static double of_node(Typical *t, Expr e) {
  if (e->op == OP_VAR || e->op == OP_LOAD) return of_symbol(t, e->symbol);
  if (e->op == OP_CALL || e->count > 3) return NAN;
  if (e->op == OP_AND || e->op == OP_OR) return of_logic(t, e);
  double args[3] = {0};
  for (int i = 0; i < e->count; i++) {
    args[i] = typical_value(t, e->args[i]);
    if (isnan(args[i])) return NAN;
    if (e->op == OP_SELECT) return typical_value(t, e->args[args[0] != 0 ? 1 : 2]);
  }
  return of_operation(e, args[0], args[1], args[2]);
}

double typical_value(Typical *t, Expr e) {
  if (!e) return NAN;
  if (expr_is_const(e)) return type_is_float(e->type) ? e->real : (double)e->integer;
  if (e->id >= t->nodes) return NAN;
  CachedValue *known = &t->memo[e->id];
  if (known->epoch != t->epoch) *known = (CachedValue){of_node(t, e), t->epoch};
  return known->value;
}

double typical_extent(Typical *t, Interval x) {
  double extent = typical_value(t, x.hi) - typical_value(t, x.lo) + 1;
  return extent < 0 ? 0 : extent;
}

double typical_volume(Typical *t, Box box) {
  double volume = typical_value(t, box.used) != 0;
  for (int d = 0; d < box.count && volume != 0; d++) volume *= typical_extent(t, box.dims[d]);
  return volume;
}

// Of a part of a shape that is a variable, or a multiple of one.
static void set_exact(Typical *t, Expr exact, double value) {
  if (exact && exact->op == OP_VAR) typical_set(t, exact->symbol, value);
  if (exact && exact->op == OP_MUL && exact->args[0]->op == OP_VAR &&
      expr_is_const(exact->args[1]) && !map_get(&t->bindings, exact->args[0]->symbol))
    typical_set(t, exact->args[0]->symbol, ceil(value / (double)exact->args[1]->integer));
}

// Sets a part of a shape, and the variable that lowering has made of it.
static void set_shape(Typical *t, const Program *program, const Symbol *symbol, double value) {
  typical_set(t, symbol, value);
  set_exact(t, map_get(&program->exact, symbol), value);
}

static void note_assumed(Typical *t, const char *name, double extent) {
  const char *entry = arena_format(&t->ir->arena, "%.0f (%s)", extent, name);
  if (!strstr(text_string(&t->assumed), entry))
    text_format(&t->assumed, "%s%s", t->assumed.length ? ", " : "", entry);
}

// Buffers start at 0 and are dense, unless they say otherwise. `given` may be null.
static void set_buffer(Typical *t, const Program *program, const Func *f, const Map *guesses,
                       const GivenArgument *given) {
  const Unit *unit = unit_of(program, f);
  double dense = 1;
  for (int d = 0; d < f->dimensions; d++) {
    const Shape *shape = &f->shape[d];
    double min = given ? given->min[d] : shape->fixed_min ? typical_value(t, shape->fixed_min) : 0;
    double extent = given ? given->extent[d] : typical_value(t, shape->fixed_extent);
    if (isnan(extent)) {
      extent = estimate_extent(&(Estimator){program->ir, program->pipeline, guesses}, f, d);
      if (!shape->estimate) note_assumed(t, f->coordinates[d]->name, extent);
    }
    set_shape(t, program, shape->min, min);
    set_shape(t, program, shape->extent, extent);
  }
  for (int d = 0; d < f->dimensions; d++) {
    const Shape *shape = &f->shape[d];
    double extent = of_symbol(t, shape->extent);
    double stride = shape->fixed_stride ? typical_value(t, shape->fixed_stride) : dense;
    set_shape(t, program, shape->stride, stride);
    for (int i = 0; unit && unit->argument.strides && i < f->types.count; i++)
      set_exact(t, unit->argument.strides[i][d], stride);
    dense = fmax(dense, fabs(stride) * extent);
  }
}

Typical *typical_unbound(Ir *ir) {
  Typical *t = ir_new(ir, Typical);
  *t = (Typical){.ir = ir,
                 .memo = ir_array(ir, CachedValue, ir->interned_count),
                 .nodes = ir->interned_count,
                 .epoch = 1,
                 .assumed = {&ir->arena}};
  return t;
}

Typical *typical_new(const Program *program) { return typical_of_call(program, NULL); }

Typical *typical_of_call(const Program *program, const GivenArgument *arguments) {
  Ir *ir = program->ir;
  Typical *t = typical_unbound(ir);
  Map guesses = guess_sizes(ir, program->pipeline);
  typical_set(t, program->is_query->symbol, 0);
  for (int i = 0; i < program->pipeline->arguments.count; i++) {
    const Argument *argument = declared_argument(program->pipeline, i);
    const GivenArgument *given =
        arguments ? &arguments[argument - program->pipeline->arguments.items] : NULL;
    if (argument->buffer)
      set_buffer(t, program, argument->buffer, &guesses, given);
    else
      set_shape(t, program, argument->scalar,
                given ? given->scalar : typical_value(t, argument->estimate));
  }
  vec_each (let, program->region_lets->children)
    if ((*let)->kind == STMT_LET)
      typical_set(t, (*let)->symbol, typical_value(t, stmt_expr(*let, 0)));
  return t;
}
