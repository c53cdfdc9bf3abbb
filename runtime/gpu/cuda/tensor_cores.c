// What a contraction asks of its CUDA device: which kernel to run, and maps for tensor copies.
#include "runtime/gpu/call.h"
#include "runtime/gpu/cuda/cuda.h"

enum { HOPPER = 90, MAP_WORDS = 16, MAX_RANK = 5, PANEL_BYTES = 128 };
// Values of the driver's CUtensorMap enums.
enum { TYPE_UINT8 = 0, TYPE_UINT16 = 1, TYPE_TFLOAT32 = 11 };
enum { INTERLEAVE_NONE = 0, SWIZZLE_128B = 3, L2_PROMOTION_128B = 2, FILL_ZEROS = 0 };

typedef CUresult EncodeTiled(void *map, int type, uint32_t rank, void *address,
                             const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                             const uint32_t *steps, int interleave, int swizzle, int promotion,
                             int fill);

// Threads that race to find these all find the same.
static EncodeTiled *_Atomic encode_tiled;
static _Atomic int64_t newest_allowed;
static _Atomic bool started;

// From the library that the rest of the runtime has opened. Every release has cuInit first.
static void start(void) {
  void *library = weft_library_at((void *)weft_cuda.cuInit, NULL, 0);
  if (library) encode_tiled = (EncodeTiled *)weft_find_symbol(library, "cuTensorMapEncodeTiled");
  newest_allowed = weft_setting("WEFT_CUDA_TENSOR_CORES", INT32_MAX);
  started = true;
}

WEFT_PUBLIC int32_t weft_gpu_tensor_cores(const weft_gpu_call *call) {
  if (!started) start();
  int32_t capability = weft_gpu_capability(call);
  if (capability > newest_allowed) capability = (int32_t)newest_allowed;
  return capability == HOPPER && !encode_tiled ? HOPPER - 1 : capability;
}

WEFT_PUBLIC int32_t weft_gpu_processors(const weft_gpu_call *call) {
  return ((const weft_cuda_context *)call->link.device)->multiprocessors;
}

WEFT_PUBLIC int weft_gpu_tensor_map(weft_gpu_call *call, uint64_t *maps, int32_t position,
                                    void *address, int32_t element_bytes, int32_t rank,
                                    const uint64_t *shape, int32_t lines) {
  const uint32_t box[MAX_RANK] = {PANEL_BYTES / element_bytes, lines, 1, 1, 1},
                 steps[MAX_RANK] = {1, 1, 1, 1, 1};
  // The copy itself rounds an f32 to TF32.
  int type = element_bytes == 1 ? TYPE_UINT8 : element_bytes == 2 ? TYPE_UINT16 : TYPE_TFLOAT32;
  CUresult result = encode_tiled(maps + ((ptrdiff_t)position * MAP_WORDS), type, rank, address,
                                 shape, shape + rank + 1, box, steps, INTERLEAVE_NONE, SWIZZLE_128B,
                                 L2_PROMOTION_128B, FILL_ZEROS);
  if (weft_cuda_check(&call->link, "cuTensorMapEncodeTiled", result)) return 0;
  return weft_call_fail(call, halide_error_code_gpu_device_error, "cannot describe an operand", "",
                        " for tensor copies");
}
