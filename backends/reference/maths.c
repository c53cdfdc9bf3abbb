// The math functions: libm's long double result, and the error that the language allows around it.
#include "backends/reference/value.h"

#include <float.h>
#include <math.h>

static long double rsqrtl(long double x) { return 1 / sqrtl(x); }

typedef struct MathFunction {
  long double (*one)(long double);
  long double (*two)(long double, long double);
  double ulps; // Or 0 for a `fast_` form.
  // Nothing is promised for a first operand outside these, unless they are equal.
  double from, to;
} MathFunction;

static const MathFunction FUNCTIONS[OP_COUNT] = {
    [OP_SQRT] = {.one = sqrtl, .ulps = 4},
    [OP_RSQRT] = {.one = rsqrtl, .ulps = 4},
    [OP_EXP] = {.one = expl, .ulps = 4},
    [OP_EXP2] = {.one = exp2l, .ulps = 4},
    [OP_LOG] = {.one = logl, .ulps = 4},
    [OP_LOG2] = {.one = log2l, .ulps = 4},
    [OP_POW] = {.two = powl, .ulps = 16},
    [OP_SIN] = {.one = sinl, .ulps = 4},
    [OP_COS] = {.one = cosl, .ulps = 4},
    [OP_TAN] = {.one = tanl, .ulps = 4},
    [OP_ASIN] = {.one = asinl, .ulps = 4},
    [OP_ACOS] = {.one = acosl, .ulps = 4},
    [OP_ATAN] = {.one = atanl, .ulps = 4},
    [OP_ATAN2] = {.two = atan2l, .ulps = 4},
    [OP_SINH] = {.one = sinhl, .ulps = 4},
    [OP_COSH] = {.one = coshl, .ulps = 4},
    [OP_TANH] = {.one = tanhl, .ulps = 4},
    [OP_ERF] = {.one = erfl, .ulps = 4},
    [OP_FAST_EXP] = {.one = expl, .from = -1e30, .to = 80},
    [OP_FAST_LOG] = {.one = logl, .from = 1e-30, .to = 1e30},
    [OP_FAST_POW] = {.two = powl, .from = 1e-30, .to = 1e30},
    [OP_FAST_SIN] = {.one = sinl, .from = -100, .to = 100},
    [OP_FAST_COS] = {.one = cosl, .from = -100, .to = 100},
    [OP_FAST_TANH] = {.one = tanhl, .from = -1e30, .to = 1e30},
};

static Value exactly(const MathFunction *f, Type type, long double a, long double b) {
  return value_real(type, f->one ? f->one(a) : f->two(a, b));
}

static bool may_be_either_sign(Value a) {
  return a.error ? fabs(a.real) <= a.error : a.real == 0 && a.loose;
}

// Whether the function may be discontinuous or not monotone within its operands' error bounds, so
// that evaluating it at their ends does not bound it.
static bool corners_do_not_bound(Op op, Value a, Value b) {
  switch (op) {
  case OP_RSQRT: return may_be_either_sign(a);
  case OP_TAN: return fabs(cos(a.real)) <= 2 * a.error;
  case OP_ATAN2: return may_be_either_sign(a) && !(b.real > b.error);
  case OP_POW: return (may_be_either_sign(a) && !(b.real > b.error)) || (a.real < 0 && b.error);
  case OP_FAST_POW: return !(fabs(b.real) <= 16 && fabs(b.real * log(a.real)) <= 20);
  default: return false;
  }
}

Value math_apply(Op op, Type type, const Value *args, bool strict) {
  const MathFunction *f = &FUNCTIONS[op];
  Value a = args[0], b = f->two ? args[1] : (Value){0};
  double least = type.bits == 32 ? FLT_MIN : DBL_MIN;
  if (op == OP_SQRT && strict && !a.error) {
    Value root = value_real(type, type.bits == 32 ? sqrtf((float)a.real) : sqrt(a.real));
    root.loose |= a.loose;
    return root;
  }
  if (!strict && a.real != 0 && fabs(a.real) < least) a.error += least;
  Value v = exactly(f, type, a.real, b.real);
  bool outside = f->from < f->to && !(a.real - a.error >= f->from && a.real + a.error <= f->to);
  if (outside || isinf(a.error + b.error) || corners_do_not_bound(op, a, b)) {
    v.error = INFINITY;
    return v;
  }
  for (int corner = 0; corner < (f->two ? 4 : 2) && a.error + b.error > 0; corner++) {
    long double x = (long double)a.real + (corner & 1 ? a.error : -a.error);
    long double y = (long double)b.real + (corner & 2 ? b.error : -b.error);
    v = value_either(type, v, exactly(f, type, x, y));
  }
  v.loose = true;
  if (!isfinite(v.real)) return v;
  bool is_sin_or_cos = f->one == sinl || f->one == cosl;
  if (is_sin_or_cos) v.error = a.error;
  double size = fabs(v.real) + v.error, ulp = type.bits == 32 ? FLT_EPSILON : DBL_EPSILON;
  v.error += f->ulps ? (f->ulps + 1) * ulp * size + least : 1.01e-4 * fmax(size, 1);
  if (is_sin_or_cos || op == OP_TAN) v.error += 2 * ulp;
  if (size > (type.bits == 32 ? FLT_MAX : DBL_MAX) / 2) v.error = INFINITY;
  return v;
}
