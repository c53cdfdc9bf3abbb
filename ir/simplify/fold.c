// The language's arithmetic on constants.
#include "ir/simplify/fold.h"

#include "ir/core/fixed_point.h"

#include <math.h>

static bool is_less(Type t, int64_t a, int64_t b) {
  return type_is_signed(t) ? a < b : (uint64_t)a < (uint64_t)b;
}

// Wide enough for any sum or difference of two values.
__extension__ typedef __int128 Wide;

static Wide widen(Expr e) {
  return type_is_signed(e->type) ? (Wide)e->integer : (uint64_t)e->integer;
}

static int64_t saturate(Type t, Wide value) {
  Wide lowest = type_lowest(t), highest = type_is_signed(t) ? -lowest - 1 : ((Wide)1 << t.bits) - 1;
  return (int64_t)(value < lowest ? lowest : value > highest ? highest : value);
}

static int64_t shift_left(Wide value, Wide count) {
  if (count >= 0) return count >= 64 ? 0 : (int64_t)((uint64_t)value << (int)count);
  return (int64_t)(value >> (count <= -64 ? 64 : (int)-count));
}

static Wide euclidean_remainder(Wide a, Wide b) {
  Wide rest = a % b;
  return rest < 0 ? rest + (b < 0 ? -b : b) : rest;
}

static Expr fold_integers(Ir *ir, const ExprNode *n) {
  Type t = n->args[0]->type;
  Wide a = widen(n->args[0]), b = n->count > 1 ? widen(n->args[1]) : 0, r;
  uint64_t bits = (uint64_t)a & (UINT64_MAX >> (64 - t.bits));
  switch (n->op) {
  case OP_ADD: r = a + b; break;
  case OP_SUB: r = a - b; break;
  case OP_MUL: r = (uint64_t)a * (uint64_t)b; break;
  case OP_DIV: r = b ? (a - euclidean_remainder(a, b)) / b : 0; break;
  case OP_MOD: r = b ? euclidean_remainder(a, b) : 0; break;
  case OP_QUOT: r = b ? a / b : 0; break;
  case OP_REM: r = b ? a % b : 0; break;
  case OP_NEG: r = -a; break;
  case OP_MIN: r = a < b ? a : b; break;
  case OP_MAX: r = a > b ? a : b; break;
  case OP_CLAMP:
    r = a > b ? a : b;
    if (is_less(t, n->args[2]->integer, (int64_t)r)) r = widen(n->args[2]);
    break;
  case OP_ABS: r = a < 0 ? -a : a; break;
  case OP_ABSD: r = a < b ? b - a : a - b; break;
  case OP_SATURATING_ADD: r = saturate(t, a + b); break;
  case OP_SATURATING_SUB: r = saturate(t, a - b); break;
  case OP_AND: r = a & b; break;
  case OP_OR: r = a | b; break;
  case OP_XOR: r = a ^ b; break;
  case OP_NOT: r = ~a; break;
  case OP_SHL:
  case OP_SHIFT_LEFT: r = shift_left(a, b); break;
  case OP_SHR:
  case OP_SHIFT_RIGHT: r = shift_left(a, -b); break;
  case OP_POPCOUNT: r = __builtin_popcountll(bits); break;
  case OP_CLZ: r = bits ? __builtin_clzll(bits) - (64 - t.bits) : t.bits; break;
  case OP_CTZ: r = bits ? __builtin_ctzll(bits) : t.bits; break;
  case OP_EQ: r = a == b; break;
  case OP_NE: r = a != b; break;
  case OP_LT: r = a < b; break;
  case OP_LE: r = a <= b; break;
  default:
    if (!op_is_fixed_point(n->op)) return NULL;
    r = fixed_point_value(n->op, t, a, b, widen(n->args[n->count - 1]));
  }
  return expr_int(ir, n->type, (int64_t)r);
}

static Expr fold_floats(Ir *ir, const ExprNode *n) {
  Type t = n->args[0]->type;
  double a = n->args[0]->real, b = n->count > 1 ? n->args[1]->real : 0, r;
  double c = n->count > 2 ? n->args[2]->real : 0;
  switch (n->op) {
  case OP_ADD: r = a + b; break;
  case OP_SUB: r = a - b; break;
  case OP_MUL: r = a * b; break;
  case OP_DIV: r = a / b; break;
  case OP_MOD: r = a - type_round(t, b * floor(type_round(t, a / b))); break;
  case OP_NEG: r = -a; break;
  case OP_MIN: r = fmin(a, b); break;
  case OP_MAX: r = fmax(a, b); break;
  case OP_CLAMP: r = fmin(fmax(a, b), c); break;
  case OP_ABS: r = fabs(a); break;
  case OP_ABSD: r = fabs(a - b); break;
  case OP_FLOOR: r = floor(a); break;
  case OP_CEIL: r = ceil(a); break;
  case OP_ROUND: r = nearbyint(a); break;
  case OP_TRUNC: r = trunc(a); break;
  case OP_SQRT: r = sqrt(a); break;
  case OP_FMA: r = t.bits == 32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c); break;
  case OP_LERP: r = type_round(t, a * type_round(t, 1 - c)) + type_round(t, b * c); break;
  case OP_RSQRT: r = 1 / sqrt(a); break;
  case OP_EXP:
  case OP_FAST_EXP: r = exp(a); break;
  case OP_EXP2: r = exp2(a); break;
  case OP_LOG:
  case OP_FAST_LOG: r = log(a); break;
  case OP_LOG2: r = log2(a); break;
  case OP_POW:
  case OP_FAST_POW: r = pow(a, b); break;
  case OP_SIN:
  case OP_FAST_SIN: r = sin(a); break;
  case OP_COS:
  case OP_FAST_COS: r = cos(a); break;
  case OP_TAN: r = tan(a); break;
  case OP_ASIN: r = asin(a); break;
  case OP_ACOS: r = acos(a); break;
  case OP_ATAN: r = atan(a); break;
  case OP_ATAN2: r = atan2(a, b); break;
  case OP_SINH: r = sinh(a); break;
  case OP_COSH: r = cosh(a); break;
  case OP_TANH:
  case OP_FAST_TANH: r = tanh(a); break;
  case OP_ERF: r = erf(a); break;
  case OP_IS_NAN: r = isnan(a) != 0; break;
  case OP_IS_INF: r = isinf(a) != 0; break;
  case OP_IS_FINITE: r = isfinite(a) != 0; break;
  case OP_EQ: r = a == b; break;
  case OP_NE: r = a != b; break;
  case OP_LT: r = a < b; break;
  case OP_LE: r = a <= b; break;
  default: return NULL;
  }
  return type_is_bool(n->type) ? expr_int(ir, n->type, r != 0) : expr_real(ir, n->type, r);
}

// Rounds to odd on the way to a double, so that rounding again to a narrower type is right.
static double to_real(Type to, Wide value) {
  double real = (double)value;
  if (to.bits == 64 || (Wide)real == value) return real;
  return (double)((value & ~(Wide)0xfff) | ((value & 0xfff) ? 0x800 : 0));
}

static Expr fold_cast(Ir *ir, Type to, Expr a, bool saturating) {
  bool from_float = type_is_float(a->type);
  if (type_is_bool(to)) return expr_int(ir, to, from_float ? a->real != 0 : a->integer != 0);
  if (type_is_float(to)) {
    if (saturating) return NULL;
    return expr_real(ir, to, from_float ? a->real : to_real(to, widen(a)));
  }
  if (!from_float) return expr_int(ir, to, saturating ? saturate(to, widen(a)) : a->integer);
  double real = isnan(a->real) ? 0 : fmax(fmin(a->real, 1e20), -1e20);
  return expr_int(ir, to, saturate(to, (Wide)real));
}

static Expr fold_reinterpret(Ir *ir, Type to, Expr a) {
  union {
    int64_t i64;
    double f64;
    int32_t i32;
    float f32;
  } bits = {a->integer};
  bool from_float = type_is_float(a->type);
  if (!from_float && !type_is_float(to)) return expr_int(ir, to, a->integer);
  if (to.bits < 32) return NULL;
  if (from_float && to.bits == 32) bits.f32 = (float)a->real;
  if (!type_is_float(to)) return expr_int(ir, to, to.bits == 32 ? bits.i32 : bits.i64);
  // A NaN's payload would not survive the trip through a double.
  double real = to.bits == 32 ? bits.f32 : bits.f64;
  return isnan(real) ? NULL : expr_real(ir, to, real);
}

Expr fold_constants(Ir *ir, const ExprNode *node) {
  if (!node->count || op_info(node->op)->rule == RULE_OWN) return NULL;
  for (int i = 0; i < node->count; i++)
    if (!expr_is_const(node->args[i])) return NULL;
  Expr a = node->args[0];
  switch (node->op) {
  case OP_CAST:
  case OP_CONVERT: return fold_cast(ir, node->type, a, false);
  case OP_SATURATING_NARROW:
  case OP_SATURATING_CAST: return fold_cast(ir, node->type, a, true);
  case OP_REINTERPRET: return fold_reinterpret(ir, node->type, a);
  case OP_LIKELY: return type_is_bool(a->type) ? a : NULL;
  case OP_SELECT:
  case OP_RARE_SELECT: return node->args[a->integer ? 1 : 2];
  case OP_MUX:
    return node
        ->args[widen(a) < 0 || widen(a) >= node->count - 1 ? node->count - 1 : a->integer + 1];
  default: return type_is_float(a->type) ? fold_floats(ir, node) : fold_integers(ir, node);
  }
}
