// The fixed-point operations, in 128 bits.
#include "ir/core/fixed_point.h"

// A product of two u64s needs the top bit too.
__extension__ typedef unsigned __int128 Unsigned;

static Exact shift_right(Exact a, Exact count, bool rounds) {
  if (count <= 0) return count > -64 ? a * ((Exact)1 << (int)-count) : 0;
  Exact twice = a >> (count > 128 ? 127 : (int)count - 1);
  return (twice >> 1) + (rounds && twice & 1);
}

static Exact mul_shift_right(Type type, Exact a, Exact b, Exact count, bool rounds) {
  if (type_is_signed(type)) {
    Exact value = shift_right(a * b, count, rounds);
    Exact lo = type_lowest(type), hi = type_highest(type);
    return value < lo ? lo : value > hi ? hi : value;
  }
  Unsigned value = (Unsigned)a * (Unsigned)b, highest = UINT64_MAX >> (64 - type.bits);
  if (count > 0) {
    Unsigned twice = count > 128 ? 0 : value >> ((int)count - 1);
    value = (twice >> 1) + (rounds && twice & 1);
  }
  return (Exact)(value > highest ? highest : value);
}

// The divisor is odd, so there are no ties, and the step rounds alike in both directions.
static Exact lerp(Type type, Exact a, Exact b, Exact weight) {
  Unsigned one = UINT64_MAX >> (64 - type.bits), distance = (Unsigned)(a < b ? b - a : a - b);
  Exact step = (Exact)((distance * (Unsigned)weight + one / 2) / one);
  return a < b ? a + step : a - step;
}

Exact fixed_point_value(Op op, Type type, Exact a, Exact b, Exact c) {
  switch (op) {
  case OP_HALVING_ADD:
  case OP_ROUNDING_HALVING_ADD: return shift_right(a + b, 1, op == OP_ROUNDING_HALVING_ADD);
  case OP_HALVING_SUB: return shift_right(a - b, 1, false);
  case OP_ROUNDING_SHL: return shift_right(a, -b, true);
  case OP_ROUNDING_SHR: return shift_right(a, b, true);
  case OP_INTEGER_LERP: return lerp(type, a, b, c);
  default: return mul_shift_right(type, a, b, c, op == OP_ROUNDING_MUL_SHR);
  }
}
