// The meaning of float arithmetic, and a bound on what contraction and reassociation do to it.
//
// Outside strict_float an operation is still exact if its operands are, and are so coarse that no
// order of evaluation needs to round. Sums of small whole numbers therefore compare exactly.
#include "backends/reference/value.h"

#include <float.h>
#include <math.h>

// Twice the largest relative difference between a rounding here and one in compiled code.
static double rounding_error(Type type) { return type.bits == 32 ? 0x1p-22 : 0x1p-51; }
// GPUs may flush what is smaller to zero.
static double least_normal(Type type) { return type.bits == 32 ? FLT_MIN : DBL_MIN; }
// Above this, or below its reciprocal, a reassociated product may overflow or underflow.
static double safe_magnitude(Type type) { return type.bits == 32 ? 1e25 : 1e200; }

static Value unbounded(Value v) {
  v.error = INFINITY;
  return v;
}

static bool needs_no_rounding(Type type, double magnitude, int grain) {
  if (magnitude == 0) return true;
  return isfinite(magnitude) && grain > -100 &&
         ilogb(magnitude) - grain < (type.bits == 32 ? 24 : 53);
}

// Gives the result `v` of an operation on `a` and `b` its error.
static Value with_error(Type type, Value v, Value a, Value b, double error, bool strict) {
  bool exact = !a.error && !b.error;
  v.loose |= !strict || a.loose || b.loose;
  if (strict && exact) return v;
  if (!isfinite(a.real) || !isfinite(b.real)) {
    bool nan = (isnan(a.real) && !a.error) || (isnan(b.real) && !b.error);
    // Reassociation may cancel a term with itself, as in `(3 - v) + v`, whatever its value.
    if (!strict && !isfinite(a.real) && !isfinite(b.real)) return unbounded(v);
    return nan || (exact && !isnan(v.real)) ? v : unbounded(v);
  }
  v.error = error;
  if (!(v.magnitude + error < safe_magnitude(type))) return unbounded(v);
  if (error) v.error += least_normal(type);
  return v;
}

static Value add(Type type, Value a, Value b, bool strict) {
  Value v = value_real(type, type.bits == 32 ? (float)a.real + (float)b.real : a.real + b.real);
  if (strict)
    return with_error(type, v, a, b, a.error + b.error + rounding_error(type) * fabs(v.real),
                      strict);
  v.magnitude = a.magnitude + b.magnitude;
  v.terms = a.terms + b.terms;
  v.grain = a.grain < b.grain ? a.grain : b.grain;
  double error = a.error + b.error;
  if (error || !needs_no_rounding(type, v.magnitude, v.grain)) {
    // After reassociation, each term of one side may be rounded against all of the other side.
    error += rounding_error(type) * (a.terms * b.magnitude + b.terms * a.magnitude);
    // A sum that uses one value many times is not a sum of that many terms.
    if (v.terms > 1 << 16) v.terms = 1 << 16;
  }
  return with_error(type, v, a, b, error, strict);
}

static Value negate(Value a) {
  a.real = -a.real;
  return a;
}

// This many steps of `add` allow for a little over the 1e-4 that the language promises.
enum { ROUNDED_STEPS = 512 };

Value sum_step(Value sum, Value term, bool subtracts) {
  if (subtracts) term = negate(term);
  Value v = add(TYPE_F32, sum, term, false);
  v.fault = sum.fault ? sum.fault : term.fault;
  if (!v.error || isinf(v.error)) return v;
  double exact = sum.real + sum.residue + term.real;
  v.real = (float)exact;
  v.residue = (float)(exact - v.real);
  v.steps = sum.steps + (sum.steps < ROUNDED_STEPS);
  if (sum.steps < ROUNDED_STEPS) return v;
  v.error = sum.error + term.error + least_normal(TYPE_F32) +
            rounding_error(TYPE_F32) * ROUNDED_STEPS * term.terms * term.magnitude;
  v.terms = ROUNDED_STEPS;
  return v;
}

// A repair is a difference, an exponential and a product, so it rounds like three more additions.
Value after_repair(Type type, Value sum, Value term) {
  if (!isfinite(sum.real)) return sum;
  double repaired = sum.steps < ROUNDED_STEPS ? sum.magnitude : ROUNDED_STEPS * term.magnitude;
  sum.error += 3 * rounding_error(type) * repaired;
  return sum;
}

Value rounded_under_another_top(Type type, Value term) {
  if (!isfinite(term.real)) return term;
  term.error += type.code == CODE_BFLOAT ? 0x1p-7 * fabs(term.real) + FLT_MIN
                                         : 0x1p-10 * fabs(term.real) + 0x1p-24;
  return term;
}

Value with_chained_weight(Value product, Value a, Value b) {
  if (isnan(product.real) && (a.real == 0 || b.real == 0)) product.error = INFINITY;
  if (isfinite(product.real)) product.error += 0x1p-38 * (fabs(a.real) + fabs(b.real));
  return product;
}

Value with_tf32_factors(Value product) {
  if (isfinite(product.real)) product.error += 0x1p-9 * fabs(product.real);
  return product;
}

static bool is_tiny(Type type, Value a) {
  return a.real != 0 && fabs(a.real) * safe_magnitude(type) < 1;
}

static Value multiply(Type type, Value a, Value b, bool strict) {
  Value v = value_real(type, type.bits == 32 ? (float)a.real * (float)b.real : a.real * b.real);
  double error = fabs(a.real) * b.error + fabs(b.real) * a.error + a.error * b.error;
  double magnitude = a.magnitude * b.magnitude;
  int grain = a.grain + b.grain;
  if (a.error || b.error || !needs_no_rounding(type, magnitude, grain)) {
    error += rounding_error(type) * magnitude + least_normal(type);
  } else if (!strict && magnitude != 0) {
    v.magnitude = magnitude;
    v.grain = (int16_t)(grain < 2000 ? grain : 2000);
  }
  if (!strict && (is_tiny(type, a) || is_tiny(type, b)))
    error += least_normal(type) * (fabs(a.real) + fabs(b.real));
  if (!strict && v.real == 0) {
    double growth = a.growth + b.growth + log2(fmax(fmax(fabs(a.real), fabs(b.real)), 1));
    // One factor alone cannot overflow.
    if ((a.growth || b.growth) && !(growth < log2(safe_magnitude(type)))) return unbounded(v);
    v.growth = (int16_t)ceil(fmin(growth, 2000));
  }
  return with_error(type, v, a, b, error, strict);
}

static Value divide(Type type, Value a, Value b, bool strict) {
  Value v = value_real(type, type.bits == 32 ? (float)a.real / (float)b.real : a.real / b.real);
  double size = fabs(b.real);
  if (size == 0 && (b.loose || !strict) && !isnan(v.real)) return unbounded(v);
  if (strict && !a.error && !b.error) return with_error(type, v, a, b, 0, strict);
  // A tiny or huge divisor still gives a bound if it is exact and finite.
  bool is_extreme = is_tiny(type, b) || size > safe_magnitude(type);
  if (size <= 2 * b.error || (is_extreme && (b.error || isinf(size)))) return unbounded(v);
  // A subnormal dividend may be flushed, but no machine does so when the divisor is tiny too.
  double flushed = a.real != 0 && size >= 0x1p25 * least_normal(type) ? least_normal(type) : 0;
  double error = (a.error + fabs(v.real) * b.error) / (size - b.error) +
                 2 * rounding_error(type) * (a.magnitude / size) + flushed / size;
  return with_error(type, v, a, b, error, strict);
}

static Value to_integral(Op op, Type type, double real) {
  return value_real(type, op == OP_FLOOR   ? floor(real)
                          : op == OP_CEIL  ? ceil(real)
                          : op == OP_TRUNC ? trunc(real)
                                           : rint(real));
}

static Value round_off(Op op, Type type, Value a, bool strict) {
  Value v = to_integral(op, type, a.real);
  v.loose |= a.loose || !strict;
  if (isinf(a.error)) return unbounded(v);
  double error = a.error + (!strict && is_tiny(type, a) ? least_normal(type) : 0);
  if (!error) return v;
  v = value_either(type, v, to_integral(op, type, a.real - error));
  return value_either(type, v, to_integral(op, type, a.real + error));
}

static Value min_or_max(Op op, Type type, Value a, Value b, bool strict) {
  bool first = isnan(b.real) || (op == OP_MIN ? a.real <= b.real : a.real >= b.real);
  Value v = first ? a : b, other = first ? b : a;
  if (isinf(other.error)) return unbounded(v);
  if (isnan(other.real)) return v;
  v.loose |= a.real == b.real && (other.loose || a.integer != b.integer);
  if (fabs(a.real - b.real) <= a.error + b.error) v.error = fmax(a.error, b.error);
  if (!strict && is_tiny(type, v)) v.error += least_normal(type);
  return v;
}

static Value fused(Type type, const Value *args, bool strict) {
  Value a = args[0], b = args[1], c = args[2];
  Value v = value_real(type, type.bits == 32 ? fmaf((float)a.real, (float)b.real, (float)c.real)
                                             : fma(a.real, b.real, c.real));
  v.loose |= a.loose || b.loose || c.loose;
  if (strict && !a.error && !b.error && !c.error) return v;
  return value_either(type, add(type, multiply(type, a, b, false), c, false), v);
}

static Value classify(Op op, Value a) {
  bool holds = op == OP_IS_NAN ? isnan(a.real) : op == OP_IS_INF ? isinf(a.real) : isfinite(a.real);
  return (Value){.integer = holds, .error = isinf(a.error) != 0};
}

static Value absolute(Value a) {
  a.real = fabs(a.real);
  return a;
}

Value float_apply(Op op, Type type, const Value *args, bool strict) {
  Value a = args[0];
  switch (op) {
  case OP_ADD: return add(type, a, args[1], strict);
  case OP_SUB: return add(type, a, negate(args[1]), strict);
  case OP_MUL: return multiply(type, a, args[1], strict);
  case OP_DIV: return divide(type, a, args[1], strict);
  case OP_MOD: {
    Value times = round_off(OP_FLOOR, type, divide(type, a, args[1], strict), strict);
    return add(type, a, negate(multiply(type, args[1], times, strict)), strict);
  }
  case OP_NEG: a.loose |= !strict; return negate(a);
  case OP_ABS: return absolute(a);
  case OP_ABSD: return absolute(add(type, a, negate(args[1]), strict));
  case OP_MIN:
  case OP_MAX: return min_or_max(op, type, a, args[1], strict);
  case OP_CLAMP: {
    if (isnan(a.real) && !a.error) {
      // With the ends crossed, "NaN gives lo" and min(max(v, lo), hi) disagree.
      return value_either(type, args[1], min_or_max(OP_MIN, type, args[1], args[2], strict));
    }
    return min_or_max(OP_MIN, type, min_or_max(OP_MAX, type, a, args[1], strict), args[2], strict);
  }
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC: return round_off(op, type, a, strict);
  case OP_FMA: return fused(type, args, strict);
  case OP_LERP: {
    Value rest = add(type, value_real(type, 1), negate(args[2]), strict);
    Value v = add(type, multiply(type, a, rest, strict), multiply(type, args[1], args[2], strict),
                  strict);
    // It may be rearranged as a + t * (b - a), which treats infinities differently.
    return strict || isfinite(v.real) ? v : unbounded(v);
  }
  case OP_IS_NAN:
  case OP_IS_INF:
  case OP_IS_FINITE: return classify(op, a);
  default: return math_apply(op, type, args, strict);
  }
}
