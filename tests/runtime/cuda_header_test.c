// Compiles only if the runtime's and the stand-in's declarations agree with the toolkit's cuda.h.
#define __CUDA_API_VERSION_INTERNAL // Declares each function by the name that the library exports.
#if __has_include(<cuda.h>)         // The linter reads this file on machines without it too.
#include <cuda.h>

#include "tests/runtime/stand_in_cuda.h"

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
WEFT_CUDA_CONSTANTS(SAME_VALUE)

#define SAME_TYPE(name, parameters)                                                                \
  _Static_assert(_Generic(&(name), CUresult(*) parameters: 1, default: 0), #name);
WEFT_CUDA_FUNCTIONS(SAME_TYPE)
WEFT_CUDA_OPTIONAL_FUNCTIONS(SAME_TYPE)
TEST_CUDA_FUNCTIONS(SAME_TYPE)

#define SAME_FIELD(ours, theirs, field)                                                            \
  _Static_assert(sizeof(struct ours) == sizeof(theirs) &&                                          \
                     offsetof(struct ours, field) == offsetof(theirs, field),                      \
                 #field)
#define NODE(field) SAME_FIELD(weft_cuda_node, CUDA_KERNEL_NODE_PARAMS_v1, field)
#define COPY(field) SAME_FIELD(weft_cuda_copy, CUDA_MEMCPY2D, field)
NODE(gridDimX);
NODE(blockDimX);
NODE(sharedMemBytes);
NODE(kernelParams);
COPY(srcMemoryType);
COPY(srcDevice);
COPY(srcPitch);
COPY(dstMemoryType);
COPY(dstDevice);
COPY(dstPitch);
COPY(WidthInBytes);
COPY(Height);

_Static_assert(sizeof(CUresult) == sizeof(unsigned) && sizeof(CUdevice) == sizeof(int) &&
                   sizeof(CUdeviceptr) == sizeof(long long) &&
                   sizeof(cuuint64_t) == sizeof(uint64_t),
               "scalar types");
#endif

int main(void) { return 0; }
