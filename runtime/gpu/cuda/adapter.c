// The CUDA adapter's table, its memory functions, and the CUDA functions that users call.
#include "runtime/gpu/cuda/cuda.h"
#include "runtime/gpu/interface.h"
#include "runtime/os/libc.h"

static bool allocate(weft_gpu_link *link, int64_t bytes, uint64_t *address) {
  CUdeviceptr pointer = 0;
  CUresult result = weft_cuda.cuMemAlloc_v2(&pointer, (size_t)bytes);
  *address = pointer;
  if (!result) return true;
  char call[64];
  (void)snprintf(call, sizeof call, "cuMemAlloc of %" PRId64 " bytes", bytes);
  return weft_cuda_fail(link, call, result);
}

// cuMemFree need not wait for work that is using the block. Another stream's handle may be gone by
// now, so its work is waited for through the context.
static bool free_block(weft_gpu_link *link, uint64_t address) {
  CUresult waited = 0;
  if (!link->capturing) // During a capture, only blocks that were never used are freed.
    waited = link->sole_user ? weft_cuda.cuStreamSynchronize(weft_cuda_stream(link))
                             : weft_cuda.cuCtxSynchronize();
  CUresult freed = weft_cuda.cuMemFree_v2(address);
  return freed == CUDA_ERROR_DEINITIALIZED ||
         (weft_cuda_check(link, "the wait before cuMemFree", waited) &&
          weft_cuda_check(link, "cuMemFree", freed));
}

static bool accepts(weft_gpu_link *link, uint64_t address, int64_t bytes) {
  CUmemorytype type = 0;
  CUdeviceptr mapped = 0, start = 0;
  size_t size = 0;
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void *values[] = {&type, &mapped, &start, &size};
  if (!WEFT_CUDA(link, cuPointerGetAttributes, 4, attributes, values, address)) return false;
  // Memory that a graph under capture allocates does not exist until the graph runs.
  if (!type)
    return link->capturing ||
           weft_gpu_fail(link,
                         "0x%" PRIx64 " is not device memory: it is a host pointer, or was freed",
                         address);
  if (!mapped)
    return weft_gpu_fail(link, "0x%" PRIx64 " is memory of another device or context", address);
  if (!size || address + bytes <= start + size) return true;
  return weft_gpu_fail(link,
                       "its device memory is too short: it needs %" PRId64 " bytes at 0x%" PRIx64
                       ", and the allocation ends after %" PRIu64,
                       bytes, address, (uint64_t)(start + size - address));
}

// Host and device share one address space, so the driver can tell the direction.
static bool copy(weft_gpu_link *link, weft_direction direction, const weft_rows *rows) {
  (void)direction;
  CUstream stream = weft_cuda_stream(link);
  if (rows->rows > 1 && (rows->source_pitch | rows->target_pitch) <= INT32_MAX) {
    CUDA_MEMCPY2D plan = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = rows->source,
                          .srcPitch = rows->source_pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = rows->target,
                          .dstPitch = rows->target_pitch,
                          .WidthInBytes = rows->bytes,
                          .Height = rows->rows};
    // The driver may refuse a pitch, or a last row that is shorter than the pitch.
    CUresult result = weft_cuda.cuMemcpy2DAsync_v2(&plan, stream);
    if (result != CUDA_ERROR_INVALID_VALUE) return weft_cuda_check(link, "cuMemcpy2DAsync", result);
  }
  for (int64_t row = 0; row < rows->rows; row++)
    if (!WEFT_CUDA(link, cuMemcpyAsync, rows->target + (row * rows->target_pitch),
                   rows->source + (row * rows->source_pitch), rows->bytes, stream))
      return false;
  return true;
}

static bool wait_for_stream(weft_gpu_link *link) {
  if (link->capturing) return weft_gpu_fail(link, "the stream is being captured");
  return WEFT_CUDA(link, cuStreamSynchronize, weft_cuda_stream(link));
}

static void describe(weft_gpu_link *link, char *text, size_t size, char features[64]) {
  const weft_cuda_context *context = (weft_cuda_context *)link->device;
  const weft_gpu_device *device = link->device;
  char name[128] = "(no name)";
  weft_cuda.cuDeviceGetName(name, sizeof name, context->handle);
  weft_append(text, size,
              "%s\ncompute capability %d.%d, %d multiprocessors, %" PRId64 " MiB\n"
              "a block: %d threads and %d KiB of shared memory; a grid: %" PRId64 " x %" PRId64
              " x %" PRId64 "\n",
              name, device->major, device->minor, context->multiprocessors,
              device->memory_bytes >> 20, context->max_threads, context->shared_bytes >> 10,
              device->max_blocks[0], device->max_blocks[1], device->max_blocks[2]);
  static const int known[] = {121, 120, 110, 103, 100, 90, 89, 86, 80, 75, 70, 61, 50, 0};
  int i = 0;
  while (known[i] > (device->major * 10) + device->minor) i++;
  (void)snprintf(features, 64, "cuda");
  if (known[i]) weft_append(features, 64, "-cuda_capability_%d", known[i]);
}

static const uint8_t self_test_slots[WEFT_SLOT_FIRST + 2] = {[WEFT_SLOT_FIRST] = WEFT_SLOT_WRITES};
static const weft_kernel self_test_kernel = {.name = "weft_self_test",
                                             .slots = self_test_slots,
                                             .slot_count = WEFT_SLOT_FIRST + 2,
                                             .threads = {1, 1, 1}};
static weft_gpu_module self_test = {
    .adapter = weft_cuda_adapter,
    .pipeline = "the test kernel",
    .ptx = ".version 6.0\n.target sm_35\n.address_size 64\n"
           ".visible .entry weft_self_test(.param .u32 x, .param .u32 y, .param .u32 z,\n"
           "    .param .u64 status, .param .u64 target, .param .u32 value) {\n"
           "  .reg .u64 %address;\n"
           "  .reg .u32 %word;\n"
           "  ld.param.u64 %address, [target];\n"
           "  ld.param.u32 %word, [value];\n"
           "  st.u32 [%address], %word;\n"
           "  ret;\n"
           "}\n",
    .kernels = &self_test_kernel,
    .kernel_count = 1,
    .capability = 35,
};

static const weft_gpu_adapter adapter = {
    .name = "CUDA",
    .feature = "cuda",
    .interface = halide_cuda_device_interface,
    .open = weft_cuda_open,
    .close = weft_cuda_close,
    .load = weft_cuda_load,
    .unload = weft_cuda_unload,
    .allocate = allocate,
    .free = free_block,
    .accepts = accepts,
    .copy = copy,
    .submit = weft_cuda_submit,
    .time = weft_cuda_time,
    .wait = wait_for_stream,
    .release = weft_cuda_release,
    .enumerate = weft_cuda_enumerate,
    .describe = describe,
    .self_test = &self_test,
};

WEFT_PUBLIC const weft_gpu_adapter *weft_cuda_adapter(void) { return &adapter; }

WEFT_GPU_INTERFACE(table, weft_cuda_adapter, "cuda");

WEFT_PUBLIC const struct halide_device_interface_t *halide_cuda_device_interface(void) {
  return &table.interface;
}

WEFT_PUBLIC int halide_cuda_wrap_device_ptr(void *user_context, halide_buffer_t *buffer,
                                            uint64_t pointer) {
  return weft_table_wrap(weft_cuda_adapter(), user_context, buffer, pointer, 0);
}

WEFT_PUBLIC int halide_cuda_detach_device_ptr(void *user_context, halide_buffer_t *buffer) {
  return halide_device_detach_native(user_context, buffer);
}

WEFT_PUBLIC uintptr_t halide_cuda_get_device_ptr(void *user_context, halide_buffer_t *buffer) {
  (void)user_context;
  bool ours = buffer && buffer->device_interface &&
              weft_same_interface(buffer->device_interface, halide_cuda_device_interface());
  return ours ? buffer->device : 0;
}

WEFT_PUBLIC int halide_cuda_release_unused_device_allocations(void *user_context) {
  return weft_table_release_unused(weft_cuda_adapter(), user_context);
}
