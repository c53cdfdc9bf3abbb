// What the files for AArch64 share.
#ifndef WEFT_BACKENDS_LLVM_AARCH64_H
#define WEFT_BACKENDS_LLVM_AARCH64_H

#include "backends/llvm/translate.h"

enum { NEON_BITS = 128, NEON_HALF_BITS = 64 };

// aarch64.c. Applies llvm.aarch64.neon.NAME as call_by_registers does. `result` is the type of the
// lanes that it gives, and `width` how many it takes at once.
Value call_neon(const Unit *u, const char *name, Type result, int width, Value a, Value b);
// Likewise, for one whose name has its operand's type too. `result` is the whole vector's.
Value convert_by_neon(const Unit *u, const char *name, Type result, int width, Value a);
// How many lanes of `type` to take at once: a register, or half of one if that holds them all.
int neon_width(Type type);

// Those that take an expression give null if LLVM is to choose the instructions for it.

// aarch64_widths.c
Value aarch64_narrow(Translator *t, Expr e);
Value aarch64_widen(Translator *t, Expr e);
Value aarch64_multiply(Translator *t, Expr e);
// A vector of `from`, saturated to `to`. Only a single halving may drop the sign.
Value aarch64_saturate(const Unit *u, Value value, Type from, Type to);

// aarch64_lanes.c
// The same bits, as integers of that width.
Value as_lanes_of(const Unit *u, Value vector, int bits);
Value aarch64_splat(const Unit *u, Value scalar, int lanes);
Value aarch64_shuffle(Translator *t, Expr e);
Value aarch64_permute(Translator *t, Expr e);
Value aarch64_pairwise(Translator *t, Expr e);
Value aarch64_paired_sums(Translator *t, Expr e);
Value aarch64_reduce(Translator *t, Expr e);

// aarch64_dots.c
Value aarch64_dot_products(Translator *t, Expr e);
// One register of those. `factors` has the types of the lanes of `a` and `b`.
Value aarch64_dot(const Unit *u, const Type *factors, Value sum, Value a, Value b);

#endif
