// Expands one expression as it would be for each kind of machine.
#ifndef WEFT_TESTS_MATH_MACHINES_H
#define WEFT_TESTS_MATH_MACHINES_H

#include "lowering/expand/expand.h"

enum { SSE2, AVX2, AARCH64, CUDA, VULKAN, MACHINE_COUNT };

static inline const char *machine_name(int machine) {
  return (const char *[]){"sse2", "avx2", "aarch64", "cuda", "vulkan"}[machine];
}

static inline Expr expand_for(Ir *ir, int machine, Expr e) {
  static const uint64_t features[] = {[AVX2] = 1 << FEATURE_SSE41 | 1 << FEATURE_AVX2 |
                                               1 << FEATURE_FMA | 1 << FEATURE_F16C,
                                      [CUDA] = 1 << FEATURE_CUDA,
                                      [VULKAN] = 1 << FEATURE_VULKAN};
  Function entry = {.body = stmt_new(ir, STMT_BLOCK)}, f = {.body = stmt_return(ir, e)};
  Module module = {.target = {machine == AARCH64 ? ARCH_ARM_64 : ARCH_X86_64, features[machine]},
                   .entry = &entry};
  ir_push(ir, machine >= CUDA ? &module.kernels : &module.host, &f);
  expand_operations(ir, &module);
  return stmt_expr(f.body, 0);
}

#endif
