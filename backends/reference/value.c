// Values of the reference interpreter: their bits, conversions and comparisons.
#include "backends/reference/value.h"

#include <math.h>
#include <string.h>

// The two 16-bit formats differ only in where the fraction ends.
static int fraction_bits(Type type) { return type.code == CODE_BFLOAT ? 7 : 10; }
static int exponent_bias(Type type) { return type.code == CODE_BFLOAT ? 127 : 15; }

// These two are several times faster than ldexp and ilogb.
static double power_of_two(int exponent) {
  return (Value){.integer = (int64_t)(exponent + 1023) << 52}.real;
}
static int exponent_of(double real) {
  return (int)((Value){.real = real}.integer >> 52 & 0x7ff) - 1023;
}

double round_to_16_bits(Type type, long double number) {
  if (!isfinite(number) || number == 0) return (double)number;
  int bias = exponent_bias(type), exponent = exponent_of((double)number);
  int unit = (exponent < 1 - bias ? 1 - bias : exponent) - fraction_bits(type);
  long double rounded = rintl(number * power_of_two(-unit)) * power_of_two(unit);
  return (double)(fabsl(rounded) >= power_of_two(bias + 1) ? copysignl(INFINITY, number) : rounded);
}

Value value_from_bits(Type type, uint64_t bits) {
  if (!type_is_float(type)) {
    int spare = 64 - type.bits;
    bits <<= spare;
    return (Value){.integer =
                       type_is_signed(type) ? (int64_t)bits >> spare : (int64_t)(bits >> spare)};
  }
  if (type.bits == 64) return value_real(type, (Value){.integer = (int64_t)bits}.real);
  if (type.bits == 32) {
    uint32_t word = (uint32_t)bits;
    float real;
    memcpy(&real, &word, sizeof real);
    return value_real(type, real);
  }
  int width = fraction_bits(type), bias = exponent_bias(type);
  int exponent = (int)(bits & 0x7fff) >> width, fraction = (int)bits & ((1 << width) - 1);
  double size = exponent == 2 * bias + 1 ? (fraction ? NAN : INFINITY)
                : exponent ? (fraction + (1 << width)) * power_of_two(exponent - bias - width)
                           : fraction * power_of_two(1 - bias - width);
  return value_real(type, bits & 0x8000 ? -size : size);
}

uint64_t value_bits(Type type, Value value) {
  if (!type_is_float(type) || type.bits == 64)
    return (uint64_t)value.integer & (UINT64_MAX >> (64 - type.bits));
  if (type.bits == 32) {
    float real = (float)value.real;
    uint32_t word;
    memcpy(&word, &real, sizeof word);
    return word;
  }
  int width = fraction_bits(type), bias = exponent_bias(type);
  uint64_t sign = signbit(value.real) ? 0x8000 : 0, top = (uint64_t)(2 * bias + 1) << width;
  double size = fabs(value.real);
  if (!isfinite(size)) return sign | top | (uint64_t)(isnan(size) != 0) << (width - 1);
  int exponent = size == 0 || ilogb(size) < 1 - bias ? 1 - bias : ilogb(size);
  // The leading one of a normal number carries into the exponent.
  return sign |
         (((uint64_t)(exponent + bias - 1) << width) + (uint64_t)ldexp(size, width - exponent));
}

long double value_number(Type type, Value value) {
  if (type_is_float(type)) return value.real;
  return type_is_signed(type) ? (long double)value.integer : (long double)(uint64_t)value.integer;
}

Value value_either(Type type, Value nominal, Value other) {
  long double a = value_number(type, nominal), b = value_number(type, other);
  double apart = a == b || (isnan(a) && isnan(b)) ? 0 : (double)fabsl(a - b);
  nominal.error = isnan(apart) ? INFINITY : fmax(nominal.error, apart + other.error);
  nominal.loose |= other.loose || nominal.integer != other.integer;
  return nominal;
}

static long double lowest(Type type) {
  return type_is_signed(type) ? -power_of_two(type.bits - 1) : 0;
}
static long double highest(Type type) {
  return power_of_two(type.bits - type_is_signed(type)) - 1.0L;
}

// A conversion that keeps order: any but one that wraps.
static Value convert_in_order(Type to, long double number, bool saturate) {
  if (type_is_float(to)) {
    Value v = value_real(to, number);
    if (saturate && isinf(v.real)) v = value_from_bits(to, value_bits(to, v) - 1);
    return v;
  }
  if (isnan(number)) return (Value){0};
  number = number < lowest(to) ? lowest(to) : number > highest(to) ? highest(to) : number;
  return (Value){.integer = number < 0 ? (int64_t)number : (int64_t)(uint64_t)number};
}

static Value convert(Type to, Type from, Value a, bool saturate) {
  long double number = value_number(from, a);
  if (type_is_bool(to))
    return (Value){.integer = number != 0, .error = a.error && !(fabsl(number) > a.error)};
  if (!type_is_float(to) && !type_is_float(from) && !saturate) {
    Value v = value_from_bits(to, (uint64_t)a.integer);
    if (a.error) {
      long double low = fmaxl(number - a.error, lowest(from));
      long double high = fminl(number + a.error, highest(from));
      v.error = low >= lowest(to) && high <= highest(to) ? a.error : INFINITY;
    }
    return v;
  }
  Value v = convert_in_order(to, number, saturate);
  v.loose |= a.loose;
  if (isinf(a.error)) {
    v.error = INFINITY;
  } else if (a.error) {
    v = value_either(to, v, convert_in_order(to, number - a.error, saturate));
    v = value_either(to, v, convert_in_order(to, number + a.error, saturate));
  }
  // Whether an infinity saturates to the largest finite float is not specified.
  if (saturate && type_is_float(to) && isinf(number)) v.error = INFINITY;
  return v;
}

static Value reinterpret(Type to, Type from, Value a) {
  Value v = value_from_bits(to, value_bits(from, a));
  if (a.error || (type_is_float(from) && a.loose && (a.real == 0 || isnan(a.real))))
    v.error = INFINITY;
  return v;
}

static Value compare(Op op, Type type, Value left, Value right) {
  long double a = value_number(type, left), b = value_number(type, right);
  double error = left.error + right.error;
  bool holds = op == OP_EQ ? a == b : op == OP_NE ? a != b : op == OP_LT ? a < b : a <= b;
  return (Value){.integer = holds, .error = error && !(fabsl(a - b) > error)};
}

static Value apply(Expr node, const Value *args, bool strict) {
  Type from = node->args[0]->type;
  switch (node->op) {
  case OP_CAST:
    if (type_is_integer(node->type) && !type_is_float(from) && !args[0].error)
      return value_from_bits(node->type, (uint64_t)args[0].integer);
    return convert(node->type, from, args[0], false);
  case OP_SATURATING_CAST: return convert(node->type, from, args[0], true);
  case OP_REINTERPRET: return reinterpret(node->type, from, args[0]);
  case OP_EQ:
  case OP_NE:
  case OP_LT:
  case OP_LE: return compare(node->op, from, args[0], args[1]);
  default:
    return type_is_float(from) ? float_apply(node->op, from, args, strict)
                               : integer_apply(node, args);
  }
}

Value value_apply(Expr node, const Value *args, bool strict) {
  Value v = apply(node, args, strict);
  v.fault = 0;
  for (int i = node->count - 1; i >= 0; i--)
    if (args[i].fault) v.fault = args[i].fault;
  return v;
}
