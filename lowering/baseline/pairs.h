// Arithmetic on 64-bit integers that are held as two words.
#ifndef WEFT_LOWERING_BASELINE_PAIRS_H
#define WEFT_LOWERING_BASELINE_PAIRS_H

#include "lowering/expand/build.h"

// A value of 64 bits as two u32s. Any other value has just `low`.
typedef struct Words {
  Expr low, high;
} Words;

static inline Expr word_constant(Builder *b, int64_t value) {
  return expr_int(b->ir, TYPE_U32, value);
}

// A machine operation on operands of `type`, which is i64 or u64.
Words pair_operation(Builder *b, Op op, Type type, const Words *in);
// From a bool, an i32, a u32 or an f32 that fits.
Words pair_from(Builder *b, Type to, Expr x);
// To a bool, an i32, a u32 or an f32.
Expr pair_to(Builder *b, Type to, Type from, Words x);

#endif
