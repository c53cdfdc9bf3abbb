// The values that each type holds.
#include "ir/core/type.h"

#include <math.h>

int64_t type_lowest(Type t) { return type_is_signed(t) ? -type_highest(t) - 1 : 0; }

int64_t type_highest(Type t) {
  int bits = type_is_signed(t) ? t.bits - 1 : t.bits;
  return bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
}

int64_t type_wrap(Type t, int64_t value) {
  if (t.bits == 64) return value;
  int spare = 64 - t.bits;
  uint64_t high = (uint64_t)value << spare;
  return type_is_signed(t) ? (int64_t)high >> spare : (int64_t)(high >> spare);
}

double type_round(Type t, double value) {
  if (t.bits == 64 || !isfinite(value) || value == 0) return value;
  int digits = t.bits == 32 ? 24 : t.code == CODE_BFLOAT ? 8 : 11;
  int top = t.bits == 16 && t.code == CODE_FLOAT ? 15 : 127;
  int exponent = ilogb(value) < 1 - top ? 1 - top : ilogb(value);
  double rounded = ldexp(nearbyint(ldexp(value, digits - 1 - exponent)), exponent + 1 - digits);
  return fabs(rounded) >= ldexp(1, top + 1) ? copysign(INFINITY, value) : rounded;
}

const char *type_name(Type t) {
  static const char *const names[][4] = {
      {"i8", "i16", "i32", "i64"}, {"u8", "u16", "u32", "u64"}, {"f8", "f16", "f32", "f64"}};
  switch (t.code) {
  case CODE_HANDLE: return "pointer";
  case CODE_BFLOAT: return "bf16";
  case CODE_BOOL: return "bool";
  case CODE_INDEX: return "index";
  default: return names[t.code][(t.bits > 8) + (t.bits > 16) + (t.bits > 32)];
  }
}
