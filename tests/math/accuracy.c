// Measures errors against the C library's long double functions.
#include "tests/math/accuracy.h"

#include "ir/analysis/range.h"
#include "tests/math/evaluate.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

static long double exact_rsqrt(long double x) { return 1 / sqrtl(x); }

const MathFunction math_functions[MATH_FUNCTION_COUNT] = {
    {OP_SQRT, .exact1 = sqrtl, .lo = 0, .hi = 4},
    {OP_RSQRT, .exact1 = exact_rsqrt, .lo = 0, .hi = 4},
    {OP_EXP, .exact1 = expl, .lo = -750, .hi = 750},
    {OP_EXP2, .exact1 = exp2l, .lo = -1100, .hi = 1100},
    {OP_LOG, .exact1 = logl, .lo = 0, .hi = 3},
    {OP_LOG2, .exact1 = log2l, .lo = 0, .hi = 3},
    {OP_POW, .exact2 = powl, .lo = 0, .hi = 3},
    {OP_SIN, .exact1 = sinl, .lo = -1e4, .hi = 1e4},
    {OP_COS, .exact1 = cosl, .lo = -1e4, .hi = 1e4},
    {OP_TAN, .exact1 = tanl, .lo = -1e4, .hi = 1e4},
    {OP_ASIN, .exact1 = asinl, .lo = -1, .hi = 1},
    {OP_ACOS, .exact1 = acosl, .lo = -1, .hi = 1},
    {OP_ATAN, .exact1 = atanl, .lo = -4, .hi = 4},
    {OP_ATAN2, .exact2 = atan2l, .lo = -4, .hi = 4},
    {OP_SINH, .exact1 = sinhl, .lo = -720, .hi = 720},
    {OP_COSH, .exact1 = coshl, .lo = -720, .hi = 720},
    {OP_TANH, .exact1 = tanhl, .lo = -20, .hi = 20},
    {OP_ERF, .exact1 = erfl, .lo = -6.5, .hi = 6.5},
    {OP_FAST_EXP, .exact1 = expl, .lo = -750, .hi = 750},
    {OP_FAST_LOG, .exact1 = logl, .lo = 0, .hi = 3},
    {OP_FAST_POW, .exact2 = powl, .lo = 0, .hi = 3},
    {OP_FAST_SIN, .exact1 = sinl, .lo = -1e4, .hi = 1e4},
    {OP_FAST_COS, .exact1 = cosl, .lo = -1e4, .hi = 1e4},
    {OP_FAST_TANH, .exact1 = tanhl, .lo = -20, .hi = 20},
    {OP_POW, .exact2 = powl, .lo = 0, .hi = 3, .power = 2.96875},
};

static long double fraction(uint64_t *state) { return (long double)next_random(state) / 0x1p64L; }

static bool is_periodic(const MathFunction *f) { return f->hi == 1e4; }

static long double draw(const MathFunction *f, Type type, uint64_t *state) {
  long double anywhere = f->lo + (f->hi - f->lo) * fraction(state);
  switch (next_random(state) % 5) {
  case 0: return value_of_bits(type, edge_value(state, type, RANGE_ALL));
  case 1: return anywhere;
  case 2: return is_periodic(f) ? rintl(anywhere / M_PI_2l) * M_PI_2l : anywhere / 7;
  case 3:
    return (f->lo < 0 ? 0 : 1) + ldexpl(fraction(state) - 0.5L, -(int)(next_random(state) % 30));
  default: return f->lo < 0 ? 4 * fraction(state) - 2 : 0.6L + fraction(state);
  }
}

// Of any size up to the largest, and often just past where the short reduction ends.
static long double large_angle(Type type, int number, uint64_t *state) {
  // The f32 and the f64 that lie nearest to a multiple of pi / 2.
  if (number % 64 == 0) return type.bits == 32 ? 0x1.f37c8ap+95L : 0x1.6ac5b262ca1ffp+849L;
  int exponents = number % 2 ? 16 : type.bits == 32 ? 115 : 1011;
  return ldexpl(2 * fraction(state) - 1, 13 + (int)(next_random(state) % (unsigned)exponents));
}

void draw_arguments(const MathFunction *f, Type type, int number, uint64_t arguments[2]) {
  static const double special[] = {0,       0.5,        1,          2,        3,
                                   M_PI_2,  0x1p24 - 1, 0x1p53 - 1, FLT_MAX,  DBL_MAX,
                                   FLT_MIN, 0x1p-149,   0x1p-1074,  INFINITY, NAN};
  enum { SIGNED = 2 * COUNT_OF(special) };
  uint64_t state = (uint64_t)number;
  long double x = draw(f, type, &state), y = draw(f, type, &state);
  if (number < SIGNED * SIGNED) {
    x = special[number % SIGNED / 2] * (number % 2 ? -1 : 1);
    y = special[number / SIGNED / 2] * (number / SIGNED % 2 ? -1 : 1);
  } else if (f->op == OP_POW && number % 4) {
    // Results from the lowest to the highest, where the logarithm's error counts most.
    y = (2 * fraction(&state) - 1) * (type.bits == 32 ? 150 : 1075) / log2l(fabsl(x));
    if (number % 4 == 1) y = rintl(y);
    if (number % 8 == 1) x = -x;
  } else if (is_periodic(f) && number % 3 == 0) {
    x = large_angle(type, number / 3, &state);
  } else if (f->op == OP_FAST_POW) {
    y = 32 * fraction(&state) - 16;
  }
  arguments[0] = bits_of_value(type, x);
  arguments[1] = bits_of_value(type, f->power != 0 ? f->power : y);
}

// As docs/reference/math.md states them.
static bool in_fast_domain(const MathFunction *f, long double x, long double y, long double exact) {
  bool normal = x >= FLT_MIN && x <= FLT_MAX;
  switch (f->op) {
  case OP_FAST_EXP: return x <= 88;
  case OP_FAST_LOG: return normal;
  case OP_FAST_POW:
    return (normal || (x == 0 && (y == 0 || y >= 1e-20))) && fabsl(y) <= 16 && exact <= 1e38;
  case OP_FAST_TANH: return !isnan(x);
  default: return fabsl(x) <= 1e4;
  }
}

static double error_in_ulp(const MathFunction *f, Type type, long double x, long double exact,
                           long double got) {
  if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
  if (exact == 0 || isinf(exact))
    return got == exact && !signbit(got) == !signbit(exact) ? 0 : INFINITY;
  // Infinity stands where the next power of two would.
  int digits = type.bits == 32 ? 24 : 53, top = type.bits == 32 ? 127 : 1023;
  long double beyond = ldexpl(1, top + 1);
  exact = fminl(fmaxl(exact, -beyond), beyond);
  got = fminl(fmaxl(got, -beyond), beyond);
  long double ulp = ldexpl(1, (int)max64(min64(ilogbl(exact), top), 1 - top) + 1 - digits);
  // Near their zeros, other than 0 itself, sine and cosine have an absolute bound, which here is
  // much tighter than the language's.
  if (f->op != OP_TAN && is_periodic(f) && fabsl(x) > 1)
    ulp = fmaxl(ulp, type.bits == 32 ? 0x1p-30L : 0x1p-80L);
  return (double)(fabsl(got - exact) / ulp);
}

void judge(const MathFunction *f, Type type, const uint64_t arguments[2], uint64_t result,
           bool flushes, Errors *errors) {
  long double x = value_of_bits(type, arguments[0]),
              y = f->exact2 ? value_of_bits(type, arguments[1]) : 1;
  long double exact = f->exact2 ? f->exact2(x, y) : f->exact1(x), got = value_of_bits(type, result);
  long double lowest = type.bits == 32 ? FLT_MIN : DBL_MIN;
  if (flushes && ((x != 0 && fabsl(x) < lowest) || (y != 0 && fabsl(y) < lowest))) return;
  if (flushes && fabsl(exact) < 2 * lowest && fabsl(got) < 2 * lowest) return;
  double error;
  if (!is_fast(f))
    error = error_in_ulp(f, type, x, exact, got);
  else if (!in_fast_domain(f, x, y, exact))
    return;
  else
    error = isnan(got) ? INFINITY : (double)(fabsl(got - exact) / fmaxl(fabsl(exact), 1));
  if (error > errors->worst) *errors = (Errors){error, x, y, got};
}

bool report_errors(const MathFunction *f, int number, const char *label, const Errors *errors) {
  bool good = errors->worst <= (is_fast(f) ? 1e-4 : f->op == OP_POW ? 16 : 4);
  printf("%s %d - %s%s %s: %.3g%s\n", good ? "ok" : "not ok", number, op_info(f->op)->spelling,
         f->power != 0 ? "(constant)" : "", label, errors->worst, is_fast(f) ? "" : " ULP");
  if (!good) printf("# (%.17Lg, %.17Lg) gave %.17Lg\n", errors->x, errors->y, errors->result);
  return good;
}
