// A GPU pipeline written by hand as the compiler would write it, so that the runtime can be tested
// alone: `length` launches, each of which adds `step` to a 1-dimensional i32 buffer.
#ifndef WEFT_TESTS_RUNTIME_CHAIN_H
#define WEFT_TESTS_RUNTIME_CHAIN_H

#include "tests/runtime/harness.h"
#include "tests/runtime/stand_in_cuda.h"

typedef struct Chain {
  weft_gpu_module *module;
  int length, step;
  int axis;        // Of the grid.
  int kernel;      // 1 asks for 64 KiB of shared memory.
  bool host_stage; // Afterwards the host doubles the output.
  void *user_context;
} Chain;

// A fresh module. With `checked`, a negative input fails a `require`.
weft_gpu_module *chain_module(int32_t flags, bool checked);
int run_chain(Chain chain, halide_buffer_t *source, halide_buffer_t *target);

// A buffer in which element i is i. It is not flagged dirty.
halide_buffer_t *ramp(int32_t count);
// Whether element i is (i + offset) * scale.
bool is_ramp(halide_buffer_t *buffer, int offset, int scale);

// The driver, for a test's own use.
typedef struct Driver {
  WEFT_CUDA_FUNCTIONS(WEFT_CUDA_POINTER)
  TEST_CUDA_FUNCTIONS(WEFT_CUDA_POINTER)
  StandIn *stand_in; // Null for a real one.
} Driver;
extern Driver cu;

// Opens the driver that $CUDA_STAND_IN names. Without that, opens the real one or skips the case.
void open_driver(void);
CUcontext enter_primary_context(void);

#endif
