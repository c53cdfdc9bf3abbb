// Which CUDA context and stream a call uses, and the hooks through which a program decides that.
//
// By default it is the caller's current context, else a device's primary one, and the null stream.
// Whatever was current before a call is current after it.
#include "runtime/gpu/cuda/cuda.h"
#include "runtime/gpu/interface.h"
#include "runtime/os/libc.h"

#include <stdatomic.h>

enum { MAX_DEVICES = 64, LEAST_SHARED_BYTES = 48 << 10 };

// The `id` of a record whose context was destroyed, and with it the record's memory and modules.
#define LOST UINT64_MAX

// What closing a link must undo.
enum { ACQUIRED = 1, PUSHED = 2, RELAXED = 4, RELEASE_PRIMARY = 8 };

static struct {
  _Atomic halide_cuda_acquire_context_t acquire_hook; // Null for the default.
  _Atomic halide_cuda_release_context_t release_hook;
  _Atomic halide_cuda_get_stream_t stream_hook;
  _Atomic int best_device; // Its number + 1, once known.
  _Atomic CUcontext primaries[MAX_DEVICES];
  weft_cuda_context *_Atomic contexts;
  weft_mutex lock; // Guards changes to the two above.
} cuda;

// The one with the most multiprocessors.
static bool find_best_device(weft_gpu_link *link) {
  int count = 0, best = 0, most = 0;
  if (!WEFT_CUDA(link, cuDeviceGetCount, &count)) return false;
  if (!count) return weft_cuda_fail(link, "cuDeviceGetCount", CUDA_ERROR_NO_DEVICE);
  for (int i = 0; i < count; i++) {
    CUdevice device = 0;
    int size = 0;
    if (!WEFT_CUDA(link, cuDeviceGet, &device, i) ||
        !WEFT_CUDA(link, cuDeviceGetAttribute, &size, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                   device))
      return false;
    if (size <= most) continue;
    most = size;
    best = i;
  }
  cuda.best_device = best + 1;
  return true;
}

// The program may have reset the device since its primary context was retained.
static CUcontext live_primary(int ordinal) {
  CUcontext context = ordinal < MAX_DEVICES ? cuda.primaries[ordinal] : NULL;
  if (!context) return NULL;
  unsigned long long id = 0;
  if (weft_cuda.cuCtxGetId) return weft_cuda.cuCtxGetId(context, &id) ? NULL : context;
  CUdevice device = 0;
  unsigned flags = 0;
  int active = 0;
  bool known = !weft_cuda.cuDeviceGet(&device, ordinal) &&
               !weft_cuda.cuDevicePrimaryCtxGetState(device, &flags, &active);
  return known && active ? context : NULL;
}

static bool retain_primary(weft_gpu_link *link, int ordinal, CUcontext *context) {
  if ((*context = live_primary(ordinal))) return true;
  int count = 0;
  CUdevice device = 0;
  if (!WEFT_CUDA(link, cuDeviceGetCount, &count)) return false;
  if (ordinal >= count || ordinal >= MAX_DEVICES)
    return weft_gpu_fail(link,
                         "device %d was chosen, by HL_GPU_DEVICE or halide_set_gpu_device, but "
                         "only %d can be seen, numbered from 0",
                         ordinal, count);
  if (!WEFT_CUDA(link, cuDeviceGet, &device, ordinal) ||
      !WEFT_CUDA(link, cuDevicePrimaryCtxRetain, context, device))
    return false;
  if (cuda.primaries[ordinal]) weft_cuda.cuDevicePrimaryCtxRelease_v2(device);
  cuda.primaries[ordinal] = *context;
  return true;
}

static bool default_context(weft_gpu_link *link, bool create, CUcontext *context) {
  *context = NULL;
  if (!create && !weft_cuda_started()) return true;
  if (!weft_cuda_start(link)) return false;
  int ordinal = link->ordinal;
  if (ordinal < 0) {
    CUresult result = weft_cuda.cuCtxGetCurrent(context);
    if (result) return !create || weft_cuda_fail(link, "cuCtxGetCurrent", result);
    if (*context) return true;
    ordinal = halide_get_gpu_device(link->user_context);
  }
  if (ordinal < 0 && !cuda.best_device && create && !find_best_device(link)) return false;
  if (ordinal < 0) ordinal = cuda.best_device - 1;
  if (ordinal < 0 || (*context = live_primary(ordinal)) || !create) return true;
  weft_lock(&cuda.lock);
  bool ok = retain_primary(link, ordinal, context);
  weft_unlock(&cuda.lock);
  return ok;
}

static int default_acquire(void *user_context, void **context, bool create) {
  weft_gpu_link link = {.user_context = user_context, .ordinal = -1};
  CUcontext found = NULL;
  bool ok = default_context(&link, create, &found);
  *context = found;
  if (ok) return 0;
  return weft_report(user_context, halide_error_code_gpu_device_error,
                     "CUDA: cannot open a device: %s", link.why);
}

static int default_release(void *user_context) {
  (void)user_context;
  return 0;
}

static int default_stream(void *user_context, void *context, void **stream) {
  (void)user_context;
  (void)context;
  *stream = NULL;
  return 0;
}

WEFT_PUBLIC WEFT_WATCHED int WEFT_HOOK(halide_cuda_acquire_context)(void *user_context,
                                                                    void **context, bool create) {
  halide_cuda_acquire_context_t hook = cuda.acquire_hook;
  return (hook ? hook : default_acquire)(user_context, context, create);
}

#ifdef __ELF__
static __typeof__(halide_cuda_acquire_context) own_acquire
    __attribute__((alias("halide_cuda_acquire_context")));
#endif

WEFT_PUBLIC int WEFT_HOOK(halide_cuda_release_context)(void *user_context) {
  halide_cuda_release_context_t hook = cuda.release_hook;
  return (hook ? hook : default_release)(user_context);
}

WEFT_PUBLIC int WEFT_HOOK(halide_cuda_get_stream)(void *user_context, void *context,
                                                  void **stream) {
  halide_cuda_get_stream_t hook = cuda.stream_hook;
  return (hook ? hook : default_stream)(user_context, context, stream);
}

WEFT_PUBLIC halide_cuda_acquire_context_t
halide_set_cuda_acquire_context(halide_cuda_acquire_context_t hook) {
  halide_cuda_acquire_context_t old = atomic_exchange(&cuda.acquire_hook, hook);
  return old ? old : default_acquire;
}

WEFT_PUBLIC halide_cuda_release_context_t
halide_set_cuda_release_context(halide_cuda_release_context_t hook) {
  halide_cuda_release_context_t old = atomic_exchange(&cuda.release_hook, hook);
  return old ? old : default_release;
}

WEFT_PUBLIC halide_cuda_get_stream_t halide_set_cuda_get_stream(halide_cuda_get_stream_t hook) {
  halide_cuda_get_stream_t old = atomic_exchange(&cuda.stream_hook, hook);
  return old ? old : default_stream;
}

static void must_undo(weft_gpu_link *link, uintptr_t steps) {
  link->own[1] = (void *)((uintptr_t)link->own[1] | steps);
}

static bool acquire(weft_gpu_link *link, bool create, CUcontext *context) {
  // The default is called directly, since then a failure is explained once, and a probe is silent.
  halide_cuda_acquire_context_t hook = cuda.acquire_hook;
  bool is_own = WEFT_IS_OWN(halide_cuda_acquire_context, own_acquire);
  if (link->ordinal >= 0 || (is_own && (!hook || hook == default_acquire))) {
    if (!default_context(link, create, context)) return false;
    if (link->ordinal < 0) must_undo(link, ACQUIRED);
    return true;
  }
  if (create && !weft_cuda_start(link)) return false;
  void *given = NULL;
  int code = halide_cuda_acquire_context(link->user_context, &given, create);
  if (code) return weft_gpu_fail(link, "halide_cuda_acquire_context returned %d", code);
  must_undo(link, ACQUIRED);
  *context = weft_cuda_started() ? given : NULL;
  return given || !create || weft_gpu_fail(link, "halide_cuda_acquire_context gave no context");
}

static bool measure_device(weft_gpu_link *link, weft_cuda_context *record) {
  int grid[3] = {0};
  size_t bytes = 0;
  const struct {
    int *value;
    CUdevice_attribute attribute;
  } questions[] = {
      {&grid[0], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X},
      {&grid[1], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y},
      {&grid[2], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z},
      {&record->device.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {&record->device.minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {&record->shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
      {&record->max_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
      {&record->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
  };
  if (!WEFT_CUDA(link, cuCtxGetDevice, &record->handle) ||
      !WEFT_CUDA(link, cuDeviceTotalMem_v2, &bytes, record->handle))
    return false;
  for (size_t i = 0; i < sizeof questions / sizeof *questions; i++)
    if (!WEFT_CUDA(link, cuDeviceGetAttribute, questions[i].value, questions[i].attribute,
                   record->handle))
      return false;
  for (int d = 0; d < 3; d++) record->device.max_blocks[d] = grid[d];
  // A device with no opt-in shared memory beyond the default may answer 0.
  if (record->shared_bytes < LEAST_SHARED_BYTES) record->shared_bytes = LEAST_SHARED_BYTES;
  record->device.memory_bytes = (int64_t)bytes;
  return true;
}

static weft_cuda_context *find_record(uint64_t id) {
  weft_cuda_context *record = cuda.contexts;
  while (record && record->id != id) record = record->next;
  return record;
}

// 0 if nothing is allocated there.
static bool find_allocation_id(weft_gpu_link *link, CUdeviceptr address, unsigned long long *id) {
  *id = 0;
  return WEFT_CUDA(link, cuPointerGetAttributes, 1,
                   &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_BUFFER_ID}, &(void *){id}, address);
}

static bool add_sentinel(weft_gpu_link *link, weft_cuda_context *record) {
  if (!WEFT_CUDA(link, cuMemAlloc_v2, &record->sentinel, 1)) return false;
  if (find_allocation_id(link, record->sentinel, &record->sentinel_id)) return true;
  weft_cuda.cuMemFree_v2(record->sentinel);
  return false;
}

// Clears `*record` if it is of an earlier context with the same handle.
static bool check_sentinel(weft_gpu_link *link, weft_cuda_context **record) {
  unsigned long long id = 0;
  if (!find_allocation_id(link, (*record)->sentinel, &id)) return false;
  if (id == (*record)->sentinel_id) return true;
  (*record)->id = LOST;
  *record = NULL;
  return true;
}

static int release_unused(void *user_context) {
  return weft_table_release_unused(weft_cuda_adapter(), user_context);
}

static weft_cuda_context *add_record(weft_gpu_link *link, uint64_t id) {
  static struct halide_device_allocation_pool pool = {release_unused};
  weft_cuda_context *record = find_record(id);
  if (record) return record;
  if (!(record = find_record(0))) {
    if (!(record = calloc(1, sizeof *record))) {
      weft_gpu_fail(link, "out of host memory");
      return NULL;
    }
    if (!cuda.contexts) halide_register_device_allocation_pool(&pool);
    record->next = cuda.contexts;
    cuda.contexts = record;
  }
  if (!measure_device(link, record) || (!weft_cuda.cuCtxGetId && !add_sentinel(link, record)))
    return NULL;
  record->id = id;
  return record;
}

// If the graph does not take the object, nothing releases it, so the stamp is never written.
static bool watch_graph(weft_gpu_link *link, int64_t *stamp) {
  CUstreamCaptureStatus status = 0;
  CUgraph graph = NULL;
  CUuserObject object = NULL;
  return WEFT_CUDA(link, cuStreamGetCaptureInfo_v2, weft_cuda_stream(link), &status, NULL, &graph,
                   NULL, NULL) &&
         WEFT_CUDA(link, cuUserObjectCreate, &object, stamp, weft_find_stamper(), 1,
                   CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) &&
         WEFT_CUDA(link, cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
}

static bool find_stream(weft_gpu_link *link, CUcontext context) {
  int code =
      link->ordinal < 0 ? halide_cuda_get_stream(link->user_context, context, &link->own[0]) : 0;
  if (code) return weft_gpu_fail(link, "halide_cuda_get_stream returned %d", code);
  CUstream stream = weft_cuda_stream(link);
  if (!stream) return true;

  CUstreamCaptureStatus status = 0;
  cuuint64_t capture = 0;
  if (!WEFT_CUDA(link, cuStreamGetCaptureInfo, stream, &status, &capture)) return false;
  link->capturing = status != 0;
  // The handle 2, CU_STREAM_PER_THREAD, is a different stream in each thread.
  unsigned long long id = (uintptr_t)stream == 2 ? weft_thread_id() : (uintptr_t)stream;
  if (!link->capturing) {
    if (weft_cuda.cuStreamGetId && !WEFT_CUDA(link, cuStreamGetId, stream, &id)) return false;
    link->stream = id + 1;
    return true;
  }
  weft_gpu_watch_graph = watch_graph;
  // A capture counts as a stream of its own, since its graph may later run on any stream.
  link->stream = (((capture + 1) * 0x9E3779B97F4A7C15U) ^ id) | ((uint64_t)1 << 63);
  // Loading and allocating are harmless to the capture, but the usual mode forbids them.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (!WEFT_CUDA(link, cuThreadExchangeStreamCaptureMode, &mode)) return false;
  link->own[2] = (void *)(uintptr_t)mode;
  must_undo(link, RELAXED);
  return true;
}

static bool enter(weft_gpu_link *link, CUcontext context, bool create) {
  CUcontext current = NULL;
  CUresult result = weft_cuda.cuCtxGetCurrent(&current);
  if (result == CUDA_ERROR_DEINITIALIZED && !create) return true; // Nothing is left to free.
  if (result) return weft_cuda_fail(link, "cuCtxGetCurrent", result);
  if (current != context) {
    if (!WEFT_CUDA(link, cuCtxPushCurrent_v2, context)) return false;
    must_undo(link, PUSHED);
  }
  unsigned long long id = (uintptr_t)context;
  if (weft_cuda.cuCtxGetId && !WEFT_CUDA(link, cuCtxGetId, context, &id)) return false;
  // First, since a new record may allocate, which a capture must be told to allow.
  if (!find_stream(link, context)) return false;
  weft_cuda_context *record = find_record(id + 1);
  if (record && !weft_cuda.cuCtxGetId && !check_sentinel(link, &record)) return false;
  if (!record) {
    weft_lock(&cuda.lock);
    record = add_record(link, id + 1);
    weft_unlock(&cuda.lock);
  }
  if (!record) return false;
  link->device = &record->device;
  return true;
}

WEFT_INTERNAL bool weft_cuda_open(weft_gpu_link *link, bool create) {
  CUcontext context = NULL;
  link->device = NULL;
  bool ok = acquire(link, create, &context) && (!context || enter(link, context, create));
  if (!link->device) weft_cuda_close(link);
  return ok;
}

WEFT_INTERNAL void weft_cuda_release(weft_gpu_link *link, bool buffers_remain) {
  // Halide would go on using the modules that it has loaded in the context.
  if (buffers_remain || weft_is_beside_halide(WEFT_DRIVER_CUDA)) return;
  if (!weft_cuda.cuCtxGetId) weft_cuda.cuMemFree_v2(((weft_cuda_context *)link->device)->sentinel);
  must_undo(link, RELEASE_PRIMARY);
}

static void release_primary(weft_cuda_context *record, CUcontext context) {
  weft_lock(&cuda.lock);
  for (int i = 0; i < MAX_DEVICES; i++) {
    if (!context || cuda.primaries[i] != context) continue;
    cuda.primaries[i] = NULL;
    weft_cuda.cuDevicePrimaryCtxRelease_v2(record->handle);
  }
  record->id = 0;
  weft_unlock(&cuda.lock);
}

WEFT_INTERNAL void weft_cuda_close(weft_gpu_link *link) {
  uintptr_t steps = (uintptr_t)link->own[1];
  CUstreamCaptureMode mode = (CUstreamCaptureMode)(uintptr_t)link->own[2];
  CUcontext popped = NULL;
  if (steps & RELAXED) weft_cuda.cuThreadExchangeStreamCaptureMode(&mode);
  if (steps & PUSHED) weft_cuda.cuCtxPopCurrent_v2(&popped);
  if (steps & RELEASE_PRIMARY) release_primary((weft_cuda_context *)link->device, popped);
  if (steps & ACQUIRED) halide_cuda_release_context(link->user_context);
}
