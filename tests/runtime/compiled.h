// For tests that call compiled pipelines, and are built once for each of the host, CUDA and Vulkan.
#ifndef WEFT_TESTS_RUNTIME_COMPILED_H
#define WEFT_TESTS_RUNTIME_COMPILED_H

#include "tests/runtime/chain.h"

#include <string.h>

#ifndef API
#define API "cpu"
#endif
#define IS_ON(api) (!strcmp(API, api))

// Skips the case if there is no device. The stand-in driver counts compiled kernels and runs none,
// so it serves only a case that `looks_at_results` does not.
static inline void need_device(bool looks_at_results) {
  if (IS_ON("cuda")) open_driver();
  if (cu.stand_in && looks_at_results) leave_out();
  if (IS_ON("vulkan") && halide_device_malloc(NULL, ramp(1), halide_vulkan_device_interface()))
    skip();
}

static inline int stream_in_context(void *user_context, void *context, void **stream) {
  (void)context;
  *stream = user_context;
  return 0;
}

// A CUDA stream, which calls use when it is their user context.
static inline CUstream new_stream(void) {
  CUstream stream = NULL;
  enter_primary_context();
  halide_set_cuda_get_stream(stream_in_context);
  CHECK(!cu.cuStreamCreate(&stream, 1));
  return stream;
}

#endif
