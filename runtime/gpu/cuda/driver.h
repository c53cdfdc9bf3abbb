// The part of the CUDA driver API that Weft calls, declared here so that building needs no toolkit.
// A test compares every declaration with cuda.h where that is installed.
#ifndef WEFT_RUNTIME_GPU_CUDA_DRIVER_H
#define WEFT_RUNTIME_GPU_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#ifndef CUDA_VERSION
typedef unsigned CUresult, CUdevice_attribute, CUfunction_attribute, CUjit_option, CUmemorytype,
    CUpointer_attribute, CUstreamCaptureMode, CUstreamCaptureStatus;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef uint64_t cuuint64_t;
typedef struct CUctx_st *CUcontext;
typedef struct CUevent_st *CUevent;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUmod_st *CUmodule;
typedef struct CUstream_st *CUstream;
typedef struct CUuserObject_st *CUuserObject;
typedef struct weft_cuda_node CUDA_KERNEL_NODE_PARAMS_v1;
typedef struct weft_cuda_copy CUDA_MEMCPY2D;
#endif

struct weft_cuda_node {
  CUfunction func;
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  void **kernelParams, **extra;
};

struct weft_cuda_copy {
  size_t srcXInBytes, srcY;
  CUmemorytype srcMemoryType;
  const void *srcHost;
  CUdeviceptr srcDevice;
  void *srcArray;
  size_t srcPitch, dstXInBytes, dstY;
  CUmemorytype dstMemoryType;
  void *dstHost;
  CUdeviceptr dstDevice;
  void *dstArray;
  size_t dstPitch, WidthInBytes, Height;
};

#define WEFT_CUDA_ERRORS(X)                                                                        \
  X(CUDA_ERROR_INVALID_VALUE, 1)                                                                   \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                   \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                                 \
  X(CUDA_ERROR_DEINITIALIZED, 4)                                                                   \
  X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                   \
  X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                                                             \
  X(CUDA_ERROR_NO_DEVICE, 100)                                                                     \
  X(CUDA_ERROR_INVALID_DEVICE, 101)                                                                \
  X(CUDA_ERROR_INVALID_IMAGE, 200)                                                                 \
  X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                               \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                                             \
  X(CUDA_ERROR_INVALID_PTX, 218)                                                                   \
  X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                                                        \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                                                       \
  X(CUDA_ERROR_OPERATING_SYSTEM, 304)                                                              \
  X(CUDA_ERROR_NOT_FOUND, 500)                                                                     \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                                               \
  X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)                                                       \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                                                \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                                          \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)                                                            \
  X(CUDA_ERROR_LAUNCH_FAILED, 719)                                                                 \
  X(CUDA_ERROR_SYSTEM_NOT_READY, 802)                                                              \
  X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                                        \
  X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)                                                \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                                                    \
  X(CUDA_ERROR_UNKNOWN, 999)

#define WEFT_CUDA_CONSTANTS(X)                                                                     \
  WEFT_CUDA_ERRORS(X)                                                                              \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                                                  \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                                                         \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6)                                                         \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7)                                                         \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                  \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                              \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                              \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                     \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                            \
  X(CU_JIT_MAX_REGISTERS, 0)                                                                       \
  X(CU_JIT_ERROR_LOG_BUFFER, 5)                                                                    \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                                         \
  X(CU_MEMORYTYPE_DEVICE, 2)                                                                       \
  X(CU_MEMORYTYPE_UNIFIED, 4)                                                                      \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                           \
  X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                                        \
  X(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                                                             \
  X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                                     \
  X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                                           \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                             \
  X(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                                                          \
  X(CU_GRAPH_USER_OBJECT_MOVE, 1)

enum { WEFT_CU_JIT_SPLIT_COMPILE = 34 }; // Only CUDA 13's header has it.

#ifndef CUDA_VERSION
#define WEFT_CUDA_ENUMERATOR(name, value) name = (value),
enum { WEFT_CUDA_CONSTANTS(WEFT_CUDA_ENUMERATOR) };
#endif

// By the names that the library exports. Every driver since CUDA 11.4 has these.
#define WEFT_CUDA_FUNCTIONS(X)                                                                     \
  X(cuInit, (unsigned))                                                                            \
  X(cuGetErrorName, (CUresult, const char **))                                                     \
  X(cuDriverGetVersion, (int *))                                                                   \
  X(cuDeviceGetCount, (int *))                                                                     \
  X(cuDeviceGet, (CUdevice *, int))                                                                \
  X(cuDeviceGetName, (char *, int, CUdevice))                                                      \
  X(cuDeviceGetAttribute, (int *, CUdevice_attribute, CUdevice))                                   \
  X(cuDeviceTotalMem_v2, (size_t *, CUdevice))                                                     \
  X(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))                                             \
  X(cuDevicePrimaryCtxRelease_v2, (CUdevice))                                                      \
  X(cuDevicePrimaryCtxGetState, (CUdevice, unsigned *, int *))                                     \
  X(cuCtxGetCurrent, (CUcontext *))                                                                \
  X(cuCtxGetDevice, (CUdevice *))                                                                  \
  X(cuCtxPushCurrent_v2, (CUcontext))                                                              \
  X(cuCtxPopCurrent_v2, (CUcontext *))                                                             \
  X(cuCtxSynchronize, (void))                                                                      \
  X(cuModuleLoadDataEx, (CUmodule *, const void *, unsigned, CUjit_option *, void **))             \
  X(cuModuleGetFunction, (CUfunction *, CUmodule, const char *))                                   \
  X(cuModuleUnload, (CUmodule))                                                                    \
  X(cuFuncSetAttribute, (CUfunction, CUfunction_attribute, int))                                   \
  X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                                                        \
  X(cuMemFree_v2, (CUdeviceptr))                                                                   \
  X(cuMemcpyAsync, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                                   \
  X(cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D *, CUstream))                                         \
  X(cuPointerGetAttributes, (unsigned, CUpointer_attribute *, void **, CUdeviceptr))               \
  X(cuLaunchKernel, (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
                     unsigned, CUstream, void **, void **))                                        \
  X(cuStreamSynchronize, (CUstream))                                                               \
  X(cuStreamGetCaptureInfo, (CUstream, CUstreamCaptureStatus *, cuuint64_t *))                     \
  X(cuStreamGetCaptureInfo_v2,                                                                     \
    (CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *, const CUgraphNode **, size_t *))  \
  X(cuUserObjectCreate, (CUuserObject *, void *, void (*)(void *), unsigned, unsigned))            \
  X(cuGraphRetainUserObject, (CUgraph, CUuserObject, unsigned, unsigned))                          \
  X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *))                                    \
  X(cuEventCreate, (CUevent *, unsigned))                                                          \
  X(cuEventRecord, (CUevent, CUstream))                                                            \
  X(cuEventElapsedTime, (float *, CUevent, CUevent))                                               \
  X(cuEventDestroy_v2, (CUevent))                                                                  \
  X(cuGraphCreate, (CUgraph *, unsigned))                                                          \
  X(cuGraphAddKernelNode,                                                                          \
    (CUgraphNode *, CUgraph, const CUgraphNode *, size_t, const CUDA_KERNEL_NODE_PARAMS_v1 *))     \
  X(cuGraphInstantiateWithFlags, (CUgraphExec *, CUgraph, unsigned long long))                     \
  X(cuGraphExecKernelNodeSetParams,                                                                \
    (CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS_v1 *))                                \
  X(cuGraphLaunch, (CUgraphExec, CUstream))                                                        \
  X(cuGraphExecDestroy, (CUgraphExec))                                                             \
  X(cuGraphDestroy, (CUgraph))

// Since CUDA 12. Unlike handles, these numbers are never reused.
#define WEFT_CUDA_OPTIONAL_FUNCTIONS(X)                                                            \
  X(cuCtxGetId, (CUcontext, unsigned long long *))                                                 \
  X(cuStreamGetId, (CUstream, unsigned long long *))

#define WEFT_CUDA_POINTER(name, parameters) CUresult(*name) parameters;
typedef struct weft_cuda_driver {
  WEFT_CUDA_FUNCTIONS(WEFT_CUDA_POINTER)
  WEFT_CUDA_OPTIONAL_FUNCTIONS(WEFT_CUDA_POINTER)
} weft_cuda_driver;

#endif
