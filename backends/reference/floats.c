// The meaning of float arithmetic, and a bound on what contraction and reassociation do to it.
//
// Outside strict_float an operation is still exact if its operands are, and are so coarse that no
// order of evaluation needs to round. Sums of small whole numbers therefore compare exactly.
#include "backends/reference/value.h"

#include <float.h>
#include <math.h>

// The most that one rounding here and one in compiled code can differ by, relatively, doubled.
static double rounding(Type type) { return type.bits == 32 ? 0x1p-22 : 0x1p-51; }
// GPUs may flush what is smaller to zero.
static double least(Type type) { return type.bits == 32 ? FLT_MIN : DBL_MIN; }
// Outside 1 / roomy .. roomy, a product in another order may overflow or underflow.
static double roomy(Type type) { return type.bits == 32 ? 1e25 : 1e200; }

static Value unsure(Value v) {
  v.error = INFINITY;
  return v;
}

static bool needs_no_rounding(Type type, double magnitude, int grain) {
  if (magnitude == 0) return true;
  return isfinite(magnitude) && grain > -100 &&
         ilogb(magnitude) - grain < (type.bits == 32 ? 24 : 53);
}

// Gives the result `v` of an operation on `a` and `b` its error.
static Value settle(Type type, Value v, Value a, Value b, double error, bool strict) {
  bool exact = !a.error && !b.error;
  v.loose |= !strict || a.loose || b.loose;
  if (strict && exact) return v;
  if (!isfinite(a.real) || !isfinite(b.real)) {
    bool nan = (isnan(a.real) && !a.error) || (isnan(b.real) && !b.error);
    // Reassociation may cancel a term with itself, as in `(3 - v) + v`, whatever its value.
    if (!strict && !isfinite(a.real) && !isfinite(b.real)) return unsure(v);
    return nan || (exact && !isnan(v.real)) ? v : unsure(v);
  }
  v.error = error;
  if (!(v.magnitude + error < roomy(type))) return unsure(v);
  if (error) v.error += least(type);
  return v;
}

static Value add(Type type, Value a, Value b, bool strict) {
  Value v = value_real(type, type.bits == 32 ? (float)a.real + (float)b.real : a.real + b.real);
  if (strict)
    return settle(type, v, a, b, a.error + b.error + rounding(type) * fabs(v.real), strict);
  v.magnitude = a.magnitude + b.magnitude;
  v.terms = a.terms + b.terms;
  v.grain = a.grain < b.grain ? a.grain : b.grain;
  double error = a.error + b.error;
  if (error || !needs_no_rounding(type, v.magnitude, v.grain)) {
    // Each term may be the one that is added to the whole of the other side.
    error += rounding(type) * (a.terms * b.magnitude + b.terms * a.magnitude);
    // A sum that uses one value many times is not a sum of that many terms.
    if (v.terms > 1 << 16) v.terms = 1 << 16;
  }
  return settle(type, v, a, b, error, strict);
}

static Value negate(Value a) {
  a.real = -a.real;
  return a;
}

Value sum_step(Value sum, Value term, bool subtracts) {
  // This many steps of `add` allow for a little over the 1e-4 that the language promises.
  enum { ROUNDED_STEPS = 512 };
  if (subtracts) term = negate(term);
  Value v = add(TYPE_F32, sum, term, false);
  v.fault = sum.fault ? sum.fault : term.fault;
  if (!v.error || isinf(v.error)) return v;
  double exact = sum.real + sum.residue + term.real;
  v.real = (float)exact;
  v.residue = (float)(exact - v.real);
  v.steps = sum.steps + (sum.steps < ROUNDED_STEPS);
  if (sum.steps < ROUNDED_STEPS) return v;
  v.error = sum.error + term.error + least(TYPE_F32) +
            rounding(TYPE_F32) * ROUNDED_STEPS * term.terms * term.magnitude;
  v.terms = ROUNDED_STEPS;
  return v;
}

static bool is_tiny(Type type, Value a) { return a.real != 0 && fabs(a.real) * roomy(type) < 1; }

static Value multiply(Type type, Value a, Value b, bool strict) {
  Value v = value_real(type, type.bits == 32 ? (float)a.real * (float)b.real : a.real * b.real);
  double error = fabs(a.real) * b.error + fabs(b.real) * a.error + a.error * b.error;
  double magnitude = a.magnitude * b.magnitude;
  int grain = a.grain + b.grain;
  if (a.error || b.error || !needs_no_rounding(type, magnitude, grain)) {
    error += rounding(type) * magnitude + least(type);
  } else if (!strict && magnitude != 0) {
    v.magnitude = magnitude;
    v.grain = (int16_t)(grain < 2000 ? grain : 2000);
  }
  if (!strict && (is_tiny(type, a) || is_tiny(type, b)))
    error += least(type) * (fabs(a.real) + fabs(b.real));
  if (!strict && v.real == 0) {
    double growth = a.growth + b.growth + log2(fmax(fmax(fabs(a.real), fabs(b.real)), 1));
    // One factor alone cannot overflow.
    if ((a.growth || b.growth) && !(growth < log2(roomy(type)))) return unsure(v);
    v.growth = (int16_t)ceil(fmin(growth, 2000));
  }
  return settle(type, v, a, b, error, strict);
}

static Value divide(Type type, Value a, Value b, bool strict) {
  Value v = value_real(type, type.bits == 32 ? (float)a.real / (float)b.real : a.real / b.real);
  double size = fabs(b.real);
  if (size == 0 && (b.loose || !strict) && !isnan(v.real)) return unsure(v);
  if (strict && !a.error && !b.error) return settle(type, v, a, b, 0, strict);
  // A divisor of any size will do if it is a plain number, and not the result of arithmetic.
  bool is_extreme = is_tiny(type, b) || size > roomy(type);
  if (size <= 2 * b.error || (is_extreme && (b.error || isinf(size)))) return unsure(v);
  // Beside a divisor this small, no machine flushes the dividend.
  double flushed = a.real != 0 && size >= 0x1p25 * least(type) ? least(type) : 0;
  double error = (a.error + fabs(v.real) * b.error) / (size - b.error) +
                 2 * rounding(type) * (a.magnitude / size) + flushed / size;
  return settle(type, v, a, b, error, strict);
}

static Value whole(Op op, Type type, double real) {
  return value_real(type, op == OP_FLOOR   ? floor(real)
                          : op == OP_CEIL  ? ceil(real)
                          : op == OP_TRUNC ? trunc(real)
                                           : rint(real));
}

static Value round_off(Op op, Type type, Value a, bool strict) {
  Value v = whole(op, type, a.real);
  v.loose |= a.loose || !strict;
  if (isinf(a.error)) return unsure(v);
  double error = a.error + (!strict && is_tiny(type, a) ? least(type) : 0);
  if (!error) return v;
  v = value_either(type, v, whole(op, type, a.real - error));
  return value_either(type, v, whole(op, type, a.real + error));
}

static Value extreme(Op op, Type type, Value a, Value b, bool strict) {
  bool first = isnan(b.real) || (op == OP_MIN ? a.real <= b.real : a.real >= b.real);
  Value v = first ? a : b, other = first ? b : a;
  if (isinf(other.error)) return unsure(v);
  if (isnan(other.real)) return v;
  v.loose |= a.real == b.real && (other.loose || a.integer != b.integer);
  if (fabs(a.real - b.real) <= a.error + b.error) v.error = fmax(a.error, b.error);
  if (!strict && is_tiny(type, v)) v.error += least(type);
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
  case OP_MAX: return extreme(op, type, a, args[1], strict);
  case OP_CLAMP: {
    if (isnan(a.real) && !a.error) {
      // With the ends crossed, "NaN gives lo" and min(max(v, lo), hi) disagree.
      return value_either(type, args[1], extreme(OP_MIN, type, args[1], args[2], strict));
    }
    return extreme(OP_MIN, type, extreme(OP_MAX, type, a, args[1], strict), args[2], strict);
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
    return strict || isfinite(v.real) ? v : unsure(v);
  }
  case OP_IS_NAN:
  case OP_IS_INF:
  case OP_IS_FINITE: return classify(op, a);
  default: return math_apply(op, type, args, strict);
  }
}
