// The controls of the stand-in CUDA driver, which a test finds with dlsym(library, "stand_in").
#ifndef WEFT_TESTS_RUNTIME_STAND_IN_CUDA_H
#define WEFT_TESTS_RUNTIME_STAND_IN_CUDA_H

#include "runtime/gpu/cuda/driver.h"

#include <stdbool.h>

// What the tests call besides the runtime's functions.
#define TEST_CUDA_FUNCTIONS(X)                                                                     \
  X(cuCtxCreate_v2, (CUcontext *, unsigned, CUdevice))                                             \
  X(cuCtxDestroy_v2, (CUcontext))                                                                  \
  X(cuDevicePrimaryCtxReset_v2, (CUdevice))                                                        \
  X(cuStreamCreate, (CUstream *, unsigned))                                                        \
  X(cuStreamBeginCapture_v2, (CUstream, CUstreamCaptureMode))                                      \
  X(cuStreamEndCapture, (CUstream, CUgraph *))

typedef struct StandIn {
  // Faults.
  int countdown;        // The call that takes this from 1 to 0 fails.
  CUresult init_result; // While set, the driver cannot name errors either.
  int version, capability;
  int shared_bytes; // That a block may ask for, or 0 for 99 KiB.
  int load_milliseconds;
  bool bad_ptx, shut_down;
  long memory_limit;

  // What exists now.
  int blocks, modules, graphs, events, retains;
  long bytes;

  // What has happened.
  long calls, allocations, launches, graph_launches, patches, pointer_queries, copies,
      context_waits, stream_waits;
  int register_limit, jit_threads, ptx_loads, last_device;
  char ptx[128]; // The start of the last that was loaded.
  int tensor_maps;
  void (*on_load)(const char *image);
  void (*on_launch)(const char *kernel); // For compiled kernels.
} StandIn;

#endif
