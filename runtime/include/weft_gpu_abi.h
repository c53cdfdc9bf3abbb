// The part of weft_abi.h that is about devices.
#ifndef WEFT_GPU_ABI_H
#define WEFT_GPU_ABI_H

#include <stdint.h>

struct halide_buffer_t;

// A launch passes one 8-byte slot for each kernel parameter, with the value in the low bytes. The
// runtime fills the first ones: it splits a grid that is too large for the device, and the kernel
// adds these offsets to its block indices.
enum {
  WEFT_SLOT_BLOCK_X,
  WEFT_SLOT_BLOCK_Y,
  WEFT_SLOT_BLOCK_Z,
  // In a module with `messages`: the address of a uint32_t, where a failing thread stores 1 + a
  // message's number.
  WEFT_SLOT_STATUS,
  WEFT_SLOT_FIRST,
};

// Added to a status when the failure is a fold that is too small, rather than a `require`.
enum { WEFT_STATUS_FOLD = 1 << 24 };

enum { WEFT_SLOT_VALUE, WEFT_SLOT_READS = 1, WEFT_SLOT_WRITES = 2 };

typedef struct weft_kernel {
  const char *name;
  const void *code; // Vulkan: this kernel's SPIR-V. CUDA: null.
  uint64_t code_bytes;
  const uint8_t *slots; // For each slot, WEFT_SLOT_VALUE or what the kernel does at that address.
  int32_t slot_count;   // With the runtime's own.
  int32_t threads[3];
  int32_t shared_bytes; // CUDA: all of it is dynamic, so a launch asks for it.
  // Vulkan: bits for the optional device features that the code uses. CUDA: 0, or the lowest
  // capability on which it is launched.
  int32_t needs;
} weft_kernel;

struct weft_gpu_adapter;
const struct weft_gpu_adapter *weft_cuda_adapter(void);
const struct weft_gpu_adapter *weft_vulkan_adapter(void);

// In PTX, as in "dp4a ...; // below 61: ...": on a device below that capability, the rest of the
// comment replaces the line.
#define WEFT_PTX_BELOW "// below "

// A pipeline's device code. Constant but for `state`, which starts null and is the runtime's.
typedef struct weft_gpu_module {
  void *state;
  const struct weft_gpu_adapter *(*adapter)(void);
  const char *pipeline;
  const char *ptx; // CUDA: all kernels, ending in a zero byte.
  const void *cubin;
  uint64_t cubin_bytes;
  const weft_kernel *kernels;
  // Of each `require` in a kernel that 0.1.0 compiled. If any, every call waits for its device.
  // Later code has none, and uses weft_report_abi.h.
  const char *const *messages;
  int32_t kernel_count, message_count;
  int32_t flags;
  int32_t capability; // CUDA: the lowest that the code runs on, as in 80.
} weft_gpu_module;

// One call of a pipeline. Launches are queued, and reach the device when the host needs a result or
// at weft_gpu_end. Functions that fail leave their out-parameters zero.
typedef struct weft_gpu_call weft_gpu_call;

int weft_gpu_begin(void *user_context, weft_gpu_module *module, weft_gpu_call **call);

// Follows every successful begin, on error paths too. Submits what is queued, releases whatever the
// call still holds, and reports a failed `require`.
int weft_gpu_end(weft_gpu_call *call);

// Makes an argument current on the device, or on the host, and gives the address there of the
// element at its mins. `access` has WEFT_SLOT_READS and WEFT_SLOT_WRITES bits; writing marks that
// side dirty, and a write without a read covers the whole buffer. Called before each run of stages
// on that side. A buffer without host memory is staged, and copied back if written.
int weft_gpu_buffer_on_device(weft_gpu_call *call, struct halide_buffer_t *buffer, const char *name,
                              int32_t access, uint64_t *address);
int weft_gpu_buffer_on_host(weft_gpu_call *call, struct halide_buffer_t *buffer, const char *name,
                            int32_t access, void **address);

// Device scratch, 256-byte aligned. A returned block may be reused by any later launch.
// A name that starts with WEFT_STAYS_ZERO promises that the launches leave all of it 0, and that
// `bytes` is a positive multiple of 256. If such a block is 0 already, the lowest bit of `*address`
// is set.
#define WEFT_STAYS_ZERO "zeroed "
int weft_gpu_take(weft_gpu_call *call, int64_t bytes, const char *name, uint64_t *address);
void weft_gpu_return(weft_gpu_call *call, uint64_t address);

// Copies between scratch blocks, after all earlier launches. `host` is free again on return.
int weft_gpu_upload(weft_gpu_call *call, uint64_t device, const void *host, int64_t bytes);
int weft_gpu_download(weft_gpu_call *call, void *host, uint64_t device, int64_t bytes);

// CUDA: the next launch has this much shared memory after its kernel's own. A negative size is
// one that is too large to count.
void weft_gpu_share(weft_gpu_call *call, int64_t bytes);

// Queues a kernel. `slots` is copied. An empty grid does nothing.
int weft_gpu_launch(weft_gpu_call *call, int32_t kernel, int64_t blocks_x, int64_t blocks_y,
                    int64_t blocks_z, const uint64_t *slots);

// CUDA: the same, for a kernel with more parameters than a launch can pass. Its last slot is the
// address of the others, which this fills in, and `spilled` more slots follow that one. The
// module's last kernel stores them: after the runtime's slots it takes an address and
// WEFT_SPILL_SLOTS values.
enum { WEFT_CUDA_MAX_SLOTS = 1024, WEFT_SPILL_SLOTS = 500 };
int weft_gpu_launch_spilled(weft_gpu_call *call, int32_t kernel, int64_t blocks_x, int64_t blocks_y,
                            int64_t blocks_z, uint64_t *slots, int32_t spilled);

// CUDA: that of the call's device, as in 80.
int32_t weft_gpu_capability(const weft_gpu_call *call);
// CUDA: the capability whose kernel a contraction is to run, and the device's multiprocessors.
int32_t weft_gpu_tensor_cores(const weft_gpu_call *call);
int32_t weft_gpu_processors(const weft_gpu_call *call);
// CUDA, if that capability is 90: writes the 16 words of one of `maps`, which are aligned to 64
// bytes. `shape` has the tensor's extents, and then its strides in bytes. A box is `lines` lines of
// 128 bytes.
int weft_gpu_tensor_map(weft_gpu_call *call, uint64_t *maps, int32_t position, void *address,
                        int32_t element_bytes, int32_t rank, const uint64_t *shape, int32_t lines);

#endif
