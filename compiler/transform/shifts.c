// A softmax subtracts a maximum that makes no difference to its result:
//
//   total = sum(exp(x - top));   loss = log(total) + top
//
// The gradient through `top` is then zero, but would take a pass to find where the maximum is. This
// file proves it zero, by following what adding c to one point of the function does to each value.
#include "compiler/transform/adjoint.h"

#include <math.h>

typedef enum Effect { EFFECT_NONE, EFFECT_ADDS, EFFECT_SCALES, EFFECT_UNKNOWN } Effect;

// The value gains rate * c, or is multiplied by the exponential of that.
typedef struct Response {
  Effect effect;
  double rate;
  Expr point; // The call whose c that is.
} Response;

static const Response UNKNOWN = {EFFECT_UNKNOWN};

typedef struct Tracer {
  Differentiator *g;
  const Func *shifted;
  Map responses; // By Expr. A function's are those of its own_calls.
} Tracer;

static Response scaled(Response r, double factor) {
  r.rate *= factor;
  return r;
}

static Response converted(Response r, Effect from, Effect to, double factor) {
  if (!r.effect) return r;
  return r.effect == from ? (Response){to, r.rate * factor, r.point} : UNKNOWN;
}

// For an operation that adds the rates of that effect.
static Response combined(Response a, Response b, Effect effect) {
  a = converted(a, effect, effect, 1);
  b = converted(b, effect, effect, 1);
  if (!a.effect || !b.effect) return a.effect ? a : b;
  if (a.effect != b.effect || a.point != b.point) return UNKNOWN;
  a.rate += b.rate;
  return a.rate == 0 && a.effect == effect ? (Response){EFFECT_NONE} : a;
}

// For an operation that keeps a response which its operands share.
static Response shared(Response a, Expr first, Response b, Expr second) {
  for (int i = 0; i < 2; i++) {
    Response r = i ? a : b;
    Expr other = i ? second : first;
    if (expr_is_const(other) && type_is_float(other->type) &&
        (r.effect == EFFECT_SCALES ? other->real == 0 : isinf(other->real)))
      return r;
  }
  return a.effect == b.effect && a.rate == b.rate && a.point == b.point ? a : UNKNOWN;
}

static Response response_of(Tracer *t, Expr e);

static Response of_call(Tracer *t, Expr call) {
  Ir *ir = t->g->ir;
  if (call->func == t->shifted) return (Response){EFFECT_ADDS, 1, call};
  const Response *known = map_get(&t->responses, own_call(ir, call->func, call->element));
  if (!known || !known->point) return known ? *known : (Response){EFFECT_NONE};
  Map at = coordinates_at(ir, call->func, call->args);
  return (Response){known->effect, known->rate, with_values(ir, known->point, &at)};
}

static Response of_node(Tracer *t, Expr e) {
  int moved = 0;
  for (int i = 0; i < e->count; i++) moved += response_of(t, e->args[i]).effect != EFFECT_NONE;
  if (e->op == OP_CALL) return moved ? UNKNOWN : of_call(t, e);
  if (!moved || !type_is_float(e->type)) return moved ? UNKNOWN : (Response){EFFECT_NONE};
  Expr first = e->args[0], last = e->args[e->count - 1];
  Response a = response_of(t, first), b = response_of(t, last);
  bool scales = a.effect == EFFECT_SCALES || b.effect == EFFECT_SCALES;
  switch (e->op) {
  case OP_CAST: return a;
  case OP_NEG: return scales ? a : scaled(a, -1);
  case OP_ADD:
  case OP_SUB:
    return scales ? shared(a, first, b, last)
                  : combined(a, scaled(b, e->op == OP_SUB ? -1 : 1), EFFECT_ADDS);
  case OP_MUL:
  case OP_DIV:
    if (!scales && expr_is_const(last))
      return scaled(a, e->op == OP_MUL ? last->real : 1 / last->real);
    if (!scales && expr_is_const(first) && e->op == OP_MUL) return scaled(b, first->real);
    return combined(a, scaled(b, e->op == OP_DIV ? -1 : 1), EFFECT_SCALES);
  case OP_EXP:
  case OP_FAST_EXP: return converted(a, EFFECT_ADDS, EFFECT_SCALES, 1);
  case OP_EXP2: return converted(a, EFFECT_ADDS, EFFECT_SCALES, M_LN2);
  case OP_LOG:
  case OP_FAST_LOG: return converted(a, EFFECT_SCALES, EFFECT_ADDS, 1);
  case OP_LOG2: return converted(a, EFFECT_SCALES, EFFECT_ADDS, 1 / M_LN2);
  case OP_SELECT:
    return a.effect ? UNKNOWN : shared(response_of(t, e->args[1]), e->args[1], b, last);
  default: return UNKNOWN;
  }
}

static Response response_of(Tracer *t, Expr e) {
  if (!(e->has & HAS_CALL)) return (Response){EFFECT_NONE};
  const Response *known =
      e->op == OP_CALL && e->func == t->shifted ? NULL : map_get(&t->responses, e);
  if (known) return *known;
  Response r = of_node(t, e);
  ir_put(t->g->ir, &t->responses, e, arena_copy(&t->g->ir->arena, &r, sizeof r));
  return r;
}

static bool is_unmoved(Tracer *t, const Stage *stage) {
  ExprList all = stage_exprs(t->g->ir, stage);
  vec_each (e, all)
    if (response_of(t, *e).effect) return false;
  return true;
}

// A sum keeps a scale that is the same in all its terms.
static Response of_function(Tracer *t, Func *f, int element) {
  Ir *ir = t->g->ir;
  if (f->stages.count == 1 && !f->repeat)
    return response_of(t, f->stages.items[0]->values.items[element]);
  if (f->kind != FUNC_REDUCTION || f->reads_owner) {
    vec_each (stage, f->stages)
      if (!is_unmoved(t, *stage)) return UNKNOWN;
    return (Response){EFFECT_NONE};
  }
  Reduction sum = read_reduction(ir, f, f->stages.items[0]->left);
  Response r = response_of(t, sum.term);
  sum.loops.values.count = 0;
  if (!is_unmoved(t, &sum.loops) || (r.effect && (r.effect != EFFECT_SCALES || sum.op != OP_ADD)))
    return UNKNOWN;
  vec_each (over, sum.loops.over)
    if (r.point && expr_uses(ir, r.point, over->var)) return UNKNOWN;
  return r;
}

bool shifts_cancel(Differentiator *g, const Func *f) {
  Tracer t = {g, f};
  bool is_after = false;
  vec_each (entry, g->funcs) {
    Func *reader = *entry;
    for (int i = 0; is_after && reader->stages.count && i < reader->types.count; i++) {
      Response r = of_function(&t, reader, i);
      if (r.effect == EFFECT_UNKNOWN || (r.effect && reader->shape)) return false;
      ir_put(g->ir, &t.responses, own_call(g->ir, reader, i),
             arena_copy(&g->ir->arena, &r, sizeof r));
    }
    is_after |= reader == f;
  }
  return is_after;
}
