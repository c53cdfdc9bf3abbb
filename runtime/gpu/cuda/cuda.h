// What the CUDA adapter's files share.
#ifndef WEFT_RUNTIME_GPU_CUDA_CUDA_H
#define WEFT_RUNTIME_GPU_CUDA_CUDA_H

#include "runtime/gpu/adapter.h"
#include "runtime/gpu/cuda/driver.h"

// ---- driver.c

// Usable once weft_cuda_start has succeeded.
// Only its definition is hidden, so that other members reach it through the GOT from any distance.
extern weft_cuda_driver weft_cuda;

bool weft_cuda_start(weft_gpu_link *link);
bool weft_cuda_started(void);
bool weft_cuda_enumerate(weft_gpu_link *link, char *text, size_t size, int *device_count);

// Puts the call, its result and the likely cause in link->why, and returns false.
bool weft_cuda_fail(weft_gpu_link *link, const char *call, CUresult result);

static inline bool weft_cuda_check(weft_gpu_link *link, const char *call, CUresult result) {
  return !result || weft_cuda_fail(link, call, result);
}
#define WEFT_CUDA(link, name, ...) weft_cuda_check(link, #name, weft_cuda.name(__VA_ARGS__))

// Between these two, a watchdog thread prints a warning if the driver's call takes too long.
typedef struct weft_cuda_watch {
  void *user_context;
  const char *call, *subject, *advice;
  weft_thread thread;
  bool started;
  _Atomic int done;
} weft_cuda_watch;
void weft_cuda_watch_begin(weft_cuda_watch *watch, void *user_context, const char *call,
                           const char *subject, const char *advice);
void weft_cuda_watch_end(weft_cuda_watch *watch);

// ---- context.c

// A context. Its `device` comes first, so that a link's points to it.
typedef struct weft_cuda_context {
  weft_gpu_device device;
  _Atomic uint64_t id; // 0 if the record is vacant.
  CUdevice handle;
  int shared_bytes, max_threads, multiprocessors;
  struct weft_cuda_context *next;
  // Before CUDA 12, `id` comes from the context's handle, which a reset keeps and a new context may
  // reuse. Allocations' numbers are never reused, so a one-byte allocation that keeps its number
  // shows that it is the same context.
  CUdeviceptr sentinel;
  unsigned long long sentinel_id;
} weft_cuda_context;

static inline CUstream weft_cuda_stream(const weft_gpu_link *link) { return link->own[0]; }

int halide_cuda_acquire_context(void *user_context, void **context, bool create);
int halide_cuda_release_context(void *user_context);
int halide_cuda_get_stream(void *user_context, void *context, void **stream);

bool weft_cuda_open(weft_gpu_link *link, bool create);
void weft_cuda_close(weft_gpu_link *link);
void weft_cuda_release(weft_gpu_link *link, bool buffers_remain);

// ---- launch.c

bool weft_cuda_load(weft_gpu_link *link, const weft_gpu_module *module, void **program);
void weft_cuda_unload(weft_gpu_link *link, void *program);
bool weft_cuda_submit(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                      const weft_launch *launches, int count);
bool weft_cuda_time(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                    const weft_launch *launch, int64_t *nanoseconds);

#endif
