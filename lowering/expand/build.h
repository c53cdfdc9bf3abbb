// The vocabulary that expansions are written in: one short function for each machine operation.
//
// These build what they are told, apart from folding constants, and mark every float operation
// strict. An operand may be a scalar beside a vector, so work on uniform values stays scalar.
#ifndef WEFT_LOWERING_EXPAND_BUILD_H
#define WEFT_LOWERING_EXPAND_BUILD_H

#include "ir/core/expr.h"
#include "ir/target/target.h"

typedef struct Builder {
  Ir *ir;
  const Device *device;
  bool strict; // Of the operation that is being expanded.
} Builder;

static inline const Arithmetic *machine(const Builder *b) { return &b->device->arithmetic; }
static inline bool on_gpu(const Builder *b) { return b->device->is_gpu; }

Expr build(Builder *b, Op op, const Expr *args, int count, bool strict);
// `type` takes the operand's lanes.
Expr build_convert(Builder *b, Op op, Type type, Expr x);
// `spread` broadcasts a scalar to `lanes` lanes. `unspread` gives the scalar behind a broadcast or
// a constant, and leaves any other vector as it is.
Expr spread(Builder *b, Expr x, int lanes);
Expr unspread(Builder *b, Expr x);

#define BUILD_1(name, op)                                                                          \
  static inline Expr name(Builder *b, Expr x) { return build(b, op, &x, 1, true); }
#define BUILD_2(name, op)                                                                          \
  static inline Expr name(Builder *b, Expr x, Expr y) {                                            \
    return build(b, op, (Expr[]){x, y}, 2, true);                                                  \
  }
#define BUILD_3(name, op)                                                                          \
  static inline Expr name(Builder *b, Expr x, Expr y, Expr z) {                                    \
    return build(b, op, (Expr[]){x, y, z}, 3, true);                                               \
  }

BUILD_1(negate, OP_NEG)
BUILD_1(absolute, OP_ABS)
BUILD_1(invert, OP_NOT)
BUILD_1(square_root, OP_SQRT)
BUILD_2(add, OP_ADD)
BUILD_2(sub, OP_SUB)
BUILD_2(mul, OP_MUL)
BUILD_2(divide, OP_DIV)
BUILD_2(lesser, OP_MIN)
BUILD_2(greater, OP_MAX)
BUILD_2(bit_and, OP_AND)
BUILD_2(bit_or, OP_OR)
BUILD_2(bit_xor, OP_XOR)
BUILD_2(equal, OP_EQ)
BUILD_2(unequal, OP_NE)
BUILD_2(less, OP_LT)
BUILD_2(at_most, OP_LE)
BUILD_2(shift_left, OP_SHIFT_LEFT)
BUILD_2(shift_right, OP_SHIFT_RIGHT)
BUILD_3(choose, OP_SELECT)
BUILD_3(fused, OP_FMA)

// As choose, where `condition` seldom holds and `rare` is long.
Expr choose_rarely(Builder *b, Expr condition, Expr rare, Expr usual);

// For operands that are not NaN. A strict clamp would then give the same result, in more
// instructions.
static inline Expr clamp(Builder *b, Expr x, Expr lo, Expr hi) {
  return build(b, OP_CLAMP, (Expr[]){x, lo, hi}, 3, false);
}

// Scalar constants of the type of `like`.
static inline Expr integer(Builder *b, Expr like, int64_t value) {
  return expr_int(b->ir, type_scalar(like->type), value);
}
static inline Expr real(Builder *b, Expr like, double value) {
  return expr_real(b->ir, type_scalar(like->type), value);
}

static inline Expr shl(Builder *b, Expr x, int count) {
  return count ? shift_left(b, x, integer(b, x, count)) : x;
}
static inline Expr shr(Builder *b, Expr x, int count) {
  return count ? shift_right(b, x, integer(b, x, count)) : x;
}
static inline Expr mask(Builder *b, Expr x, int64_t bits) {
  return bit_and(b, x, integer(b, x, bits));
}
static inline Expr cast(Builder *b, Type type, Expr x) {
  return build_convert(b, OP_CAST, type, x);
}
static inline Expr reinterpret(Builder *b, Type type, Expr x) {
  return build_convert(b, OP_REINTERPRET, type, x);
}
static inline Expr as_unsigned(Builder *b, Expr x) {
  return cast(b, TYPE(CODE_UINT, x->type.bits), x);
}

// The layout of f32 or f64.
static inline int mantissa_bits(Expr x) { return x->type.bits == 32 ? 23 : 52; }
static inline int exponent_bias(Expr x) { return x->type.bits == 32 ? 127 : 1023; }
// A float's bits as a signed integer, and back.
static inline Expr bits_of(Builder *b, Expr x) {
  return reinterpret(b, TYPE(CODE_INT, x->type.bits), x);
}
static inline Expr float_of(Builder *b, Expr bits) {
  return reinterpret(b, TYPE(CODE_FLOAT, bits->type.bits), bits);
}

// The bits of `x` with all but the sign cleared.
Expr sign_bit(Builder *b, Expr x);
// Negates `x` where `sign`, a result of sign_bit, is set.
Expr flip_sign(Builder *b, Expr x, Expr sign);
// copysign, for an `x` that is not negative.
Expr with_sign_of(Builder *b, Expr x, Expr from);
// Whether tests for NaN and infinity must look at the bits of `x`, not compare it as a float.
bool classifies_by_bits(const Builder *b, Expr x);
Expr is_nan(Builder *b, Expr x);

#endif
