// Expands one expression as it would be for each kind of machine.
#ifndef WEFT_TESTS_MATH_MACHINES_H
#define WEFT_TESTS_MATH_MACHINES_H

#include "lowering/passes.h"

enum { SSE2, AVX2, AARCH64, CUDA, VULKAN, MACHINE_COUNT };

static inline const char *machine_name(int machine) {
  return (const char *[]){"sse2", "avx2", "aarch64", "cuda", "vulkan"}[machine];
}

static inline Expr expand_for(Ir *ir, int machine, Expr e) {
  static const char *const targets[] = {"x86-64-linux", "x86-64-linux-avx2", "arm-64-linux",
                                        "x86-64-linux-cuda", "x86-64-linux-vulkan"};
  Function entry = {.body = stmt_new(ir, STMT_BLOCK)}, f = {.body = stmt_return(ir, e)};
  Module module = {.entry = &entry};
  target_parse(&ir->arena, targets[machine], &module.target);
  ir_push(ir, machine >= CUDA ? &module.kernels : &module.host, &f);
  expand_operations(ir, &module);
  // The version that needs no optional feature.
  return stmt_expr(f.body->kind == STMT_IF_FEATURE ? stmt_else(f.body) : f.body, 0);
}

#endif
