// The meaning of each operation on integers and bools, worked out in 128 bits and then wrapped.
#include "backends/reference/value.h"

#include <math.h>

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 Size;

static Wide widen(Type type, Value v) {
  return type_is_signed(type) ? (Wide)v.integer : (Wide)(uint64_t)v.integer;
}
static Wide smaller(Wide a, Wide b) { return a < b ? a : b; }
static Wide larger(Wide a, Wide b) { return a > b ? a : b; }
static Wide absolute(Wide a) { return a < 0 ? -a : a; }
static Wide lowest(Type type) { return type_is_signed(type) ? -((Wide)1 << (type.bits - 1)) : 0; }
static Wide highest(Type type) { return ((Wide)1 << (type.bits - type_is_signed(type))) - 1; }
static Wide saturate(Type type, Wide a) { return smaller(larger(a, lowest(type)), highest(type)); }

static Wide modulo(Wide a, Wide b) {
  if (b == 0) return 0;
  Wide rest = a % b;
  return rest < 0 ? rest + absolute(b) : rest;
}

static Wide shift_left(Type type, Wide a, Wide count) {
  if (count >= type.bits) return 0;
  if (count >= 0) return (uint64_t)a << (int)count;
  return a >> (int)smaller(-count, 127);
}

// Halves round up.
static Wide rounding_shift_left(Type type, Wide a, Wide count) {
  if (count >= 0) return shift_left(type, a, count);
  int places = (int)smaller(-count, 100);
  return (a + ((Wide)1 << (places - 1))) >> places;
}

// A product of two u64s needs all 128 bits, so this works on its size.
static Wide scaled_product(Type type, Wide a, Wide b, Wide count, bool rounds) {
  if (count > 128) return a && b && (a < 0) != (b < 0) && !rounds ? -1 : 0;
  Size size = (Size)absolute(a) * (Size)absolute(b);
  Size whole = count < 128 ? size >> (int)count : 0;
  Size rest = count < 128 ? size - (whole << (int)count) : size;
  Size half = count ? (Size)1 << (int)(count - 1) : 1;
  bool is_negative = (a < 0) != (b < 0);
  whole += is_negative ? rest > (rounds ? half : 0) : rounds && rest >= half;
  Wide limited = whole >> 65 ? (Wide)1 << 65 : (Wide)whole;
  return saturate(type, is_negative ? -limited : limited);
}

static Wide integer_lerp(Type type, Wide a, Wide b, Wide weight) {
  Wide low = lowest(type);
  Size one = (Size)(highest(type) - low);
  Size sum = (Size)(a - low) * (one - (Size)weight) + (Size)(b - low) * (Size)weight;
  return low + (Wide)((sum + one / 2) / one);
}

static Wide boundary(Op op, Wide x, Wide min, Wide extent) {
  Wide i = x - min, last = extent - 1;
  if (last <= 0) return min;
  switch (op) {
  case OP_REPEAT_EDGE: return min + smaller(larger(i, 0), last);
  case OP_REPEAT_IMAGE: return min + modulo(i, extent);
  case OP_MIRROR_IMAGE:
    i = modulo(i, 2 * extent);
    return min + (i < extent ? i : 2 * extent - 1 - i);
  default: return min + last - absolute(modulo(i, 2 * last) - last);
  }
}

// The result before it wraps; only its low 64 bits are right for products and left shifts.
static Wide unwrapped(Op op, Type type, Wide a, Wide b, Wide c) {
  uint64_t bits = (uint64_t)a & (UINT64_MAX >> (64 - type.bits));
  switch (op) {
  case OP_ADD: return a + b;
  case OP_SUB: return a - b;
  case OP_MUL: return (Wide)(int64_t)a * (int64_t)b;
  case OP_DIV: return b ? (a - modulo(a, b)) / b : 0;
  case OP_MOD: return modulo(a, b);
  case OP_NEG: return -a;
  case OP_MIN: return smaller(a, b);
  case OP_MAX: return larger(a, b);
  case OP_CLAMP: return smaller(larger(a, b), c);
  case OP_ABS: return absolute(a);
  case OP_ABSD: return absolute(a - b);
  case OP_SATURATING_ADD: return saturate(type, a + b);
  case OP_SATURATING_SUB: return saturate(type, a - b);
  case OP_AND: return a & b;
  case OP_OR: return a | b;
  case OP_XOR: return a ^ b;
  case OP_NOT: return ~a;
  case OP_SHL: return shift_left(type, a, b);
  case OP_SHR: return shift_left(type, a, -b);
  case OP_HALVING_ADD: return (a + b) >> 1;
  case OP_HALVING_SUB: return (a - b) >> 1;
  case OP_ROUNDING_HALVING_ADD: return (a + b + 1) >> 1;
  case OP_ROUNDING_SHL: return rounding_shift_left(type, a, b);
  case OP_ROUNDING_SHR: return rounding_shift_left(type, a, -b);
  case OP_MUL_SHR:
  case OP_ROUNDING_MUL_SHR: return scaled_product(type, a, b, c, op == OP_ROUNDING_MUL_SHR);
  case OP_INTEGER_LERP: return integer_lerp(type, a, b, c);
  case OP_POPCOUNT: return __builtin_popcountll(bits);
  case OP_CLZ: return bits ? __builtin_clzll(bits) - (64 - type.bits) : type.bits;
  case OP_CTZ: return bits ? __builtin_ctzll(bits) : type.bits;
  default: return boundary(op, a, b, c);
  }
}

// How far the result can move when its operands are uncertain, as they are after a float that lies
// near a whole number was truncated.
static double propagated_error(Expr node, const Value *args, Wide a, Wide b) {
  Type type = node->type;
  if (type_is_bool(type)) {
    for (int i = 0; i < node->count; i++)
      if (!args[i].error && node->op == (args[i].integer ? OP_OR : OP_AND)) return 0;
    return 1;
  }
  long double centre, error;
  switch (node->op) {
  case OP_ADD:
  case OP_SUB:
    centre = (long double)(node->op == OP_ADD ? a + b : a - b);
    error = args[0].error + args[1].error;
    break;
  case OP_MUL:
    centre = (long double)a * (long double)b;
    error =
        ((long double)absolute(a) + args[0].error) * ((long double)absolute(b) + args[1].error) -
        fabsl(centre);
    if (fabsl(centre) > 0x1p60) return INFINITY;
    break;
  case OP_INTEGER_LERP: return fmax(args[0].error, args[1].error) + args[2].error;
  case OP_HALVING_ADD:
  case OP_ROUNDING_HALVING_ADD:
  case OP_MIN:
  case OP_MAX: return fmax(args[0].error, args[1].error);
  case OP_CLAMP: return fmax(args[0].error, fmax(args[1].error, args[2].error));
  case OP_REPEAT_EDGE: return args[1].error || args[2].error ? INFINITY : args[0].error;
  default: return INFINITY;
  }
  bool fits =
      centre - error >= (long double)lowest(type) && centre + error <= (long double)highest(type);
  return fits ? (double)error : INFINITY;
}

Value integer_apply(Expr node, const Value *args) {
  Wide operands[3] = {0};
  bool uncertain = false;
  for (int i = 0; i < node->count; i++) {
    operands[i] = widen(node->args[i]->type, args[i]);
    uncertain |= args[i].error != 0;
  }
  Wide result = unwrapped(node->op, node->args[0]->type, operands[0], operands[1], operands[2]);
  Value v = value_from_bits(node->type, (uint64_t)result);
  if (uncertain) v.error = propagated_error(node, args, operands[0], operands[1]);
  return v;
}
