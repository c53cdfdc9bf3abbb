// Interval arithmetic on floats, to find what cannot saturate, be NaN or be a large angle.
#include "lowering/expand/expansions.h"

#include <math.h>

#define ANYTHING ((Span){-INFINITY, INFINITY, true})

static double size_of(Span a) { return fmax(fabs(a.lo), fabs(a.hi)); }

// Allows for the rounding of values up to `size`, however a back end regroups them.
static Span loosen(Span a, double size) {
  if (a.nan || !(size < 1e30)) return ANYTHING;
  double slack = size * 0x1p-18 + 1e-30;
  return (Span){a.lo - slack, a.hi + slack};
}

static Span sum(Span a, Span b) {
  return loosen((Span){a.lo + b.lo, a.hi + b.hi, a.nan || b.nan}, size_of(a) + size_of(b));
}

static Span product(Span a, Span b) {
  double p = a.lo * b.lo, q = a.lo * b.hi, r = a.hi * b.lo, s = a.hi * b.hi;
  Span all = {fmin(fmin(p, q), fmin(r, s)), fmax(fmax(p, q), fmax(r, s)), a.nan || b.nan};
  return loosen(all, size_of(a) * size_of(b));
}

static Span negated(Span a) { return (Span){-a.hi, -a.lo, a.nan}; }

static Span either(Span a, Span b) {
  return (Span){fmin(a.lo, b.lo), fmax(a.hi, b.hi), a.nan || b.nan};
}

// A minimum ignores a NaN, so if one operand may be NaN, the result may be any value of the other.
static Span least(Span a, Span b) {
  Span span = {fmin(a.lo, b.lo), fmin(a.hi, b.hi), a.nan && b.nan};
  if (a.nan) span.hi = fmax(span.hi, b.hi);
  if (b.nan) span.hi = fmax(span.hi, a.hi);
  return span;
}

static Span most(Span a, Span b) { return negated(least(negated(a), negated(b))); }

static Span of_cast(Ir *ir, Expr e, Map *memo) {
  Expr from = e->args[0];
  if (e->type.bits == 16) return ANYTHING;
  if (!type_is_float(from->type)) {
    Span a = {(double)from->range.lo,
              from->range.hi == INT64_MAX ? 0x1p64 : (double)from->range.hi};
    return loosen(a, size_of(a));
  }
  Span a = span_of(ir, from, memo);
  return loosen(a, size_of(a));
}

static Span of_operation(Ir *ir, Expr e, Map *memo) {
  Span in[3] = {ANYTHING, ANYTHING, ANYTHING};
  for (int i = 0; i < e->count && i < 3; i++)
    if (type_is_float(e->args[i]->type)) in[i] = span_of(ir, e->args[i], memo);
  Span a = in[0], b = in[1], c = in[2];
  switch (e->op) {
  case OP_BROADCAST: return a;
  case OP_NEG: return negated(a);
  case OP_ABS: return (Span){0, size_of(a), a.nan};
  case OP_ADD: return sum(a, b);
  case OP_SUB: return sum(a, negated(b));
  case OP_MUL: return product(a, b);
  case OP_FMA: return sum(product(a, b), c);
  case OP_DIV:
    return b.lo > 0 || b.hi < 0 ? product(a, (Span){1 / b.hi, 1 / b.lo, b.nan}) : ANYTHING;
  case OP_MIN: return least(a, b);
  case OP_MAX: return most(a, b);
  case OP_CLAMP: return least(most(a, b), c);
  case OP_LOAD: return (Span){-INFINITY, INFINITY, !e->symbol->holds_no_nan};
  case OP_SELECT: return either(b, c);
  case OP_FLOOR: return (Span){floor(a.lo), floor(a.hi), a.nan};
  case OP_CEIL: return (Span){ceil(a.lo), ceil(a.hi), a.nan};
  case OP_ROUND: return (Span){nearbyint(a.lo), nearbyint(a.hi), a.nan};
  case OP_TRUNC: return (Span){trunc(a.lo), trunc(a.hi), a.nan};
  default: return ANYTHING;
  }
}

Span span_of(Ir *ir, Expr e, Map *memo) {
  if (expr_is_const(e)) return isnan(e->real) ? ANYTHING : (Span){e->real, e->real};
  Span *span = map_get(memo, e);
  if (span) return *span;
  span = ir_new(ir, Span);
  *span = e->op == OP_CAST ? of_cast(ir, e, memo) : of_operation(ir, e, memo);
  ir_put(ir, memo, e, span);
  return *span;
}
