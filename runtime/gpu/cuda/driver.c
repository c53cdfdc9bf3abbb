// Opens the CUDA driver on first use, and explains its failures.
#include "runtime/gpu/cuda/cuda.h"
#include "runtime/os/libc.h"

#include <stdatomic.h>

WEFT_INTERNAL_DATA weft_cuda_driver weft_cuda = {0};

static struct {
  weft_mutex lock;
  _Atomic bool started;
  void *library; // Never closed: the driver has threads and exit handlers of its own.
  char path[512];
} driver;

static const char *error_name(CUresult result) {
  const char *name = NULL;
  // A stub library, or one that failed to start, cannot name even its own errors.
  if (weft_cuda.cuGetErrorName && !weft_cuda.cuGetErrorName(result, &name) && name) return name;
#define NAME(error, value)                                                                         \
  if (result == (value)) return #error;
  WEFT_CUDA_ERRORS(NAME)
  return "a code that the driver cannot name";
}

static const char *likely_cause(CUresult result) {
  switch (result) {
  case CUDA_ERROR_OUT_OF_MEMORY: return "The device is out of memory: nvidia-smi shows who has it";
  case CUDA_ERROR_NOT_INITIALIZED:
    return "CUDA cannot be used in the child of a process that had already used it";
  case CUDA_ERROR_DEINITIALIZED: return "The process is exiting, and the driver has shut down";
  case CUDA_ERROR_STUB_LIBRARY:
    return "That is the CUDA toolkit's stub library, which is only for linking: take its `stubs` "
           "folder off LD_LIBRARY_PATH and the run path";
  case CUDA_ERROR_DEVICE_UNAVAILABLE: return "Another process has the device in exclusive mode";
  case CUDA_ERROR_NO_DEVICE:
    return "There is no visible device: check CUDA_VISIBLE_DEVICES, and that a container was "
           "given the GPU (docker run --gpus all)";
  case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    return "The driver's libnvidia-ptxjitcompiler is missing: install it, or build with the "
           "feature cuda_cubin";
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return "The driver is too old for this code: update it, or build for a lower cuda_capability";
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
  case CUDA_ERROR_LAUNCH_FAILED:
    return "A kernel in this context faulted, and the context stays unusable. The feature `debug` "
           "shows which kernel";
  case CUDA_ERROR_LAUNCH_TIMEOUT: return "A kernel ran for longer than the display allows";
  case CUDA_ERROR_SYSTEM_NOT_READY:
    return "A driver service, such as nvidia-fabricmanager, is not running";
  case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
  case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
    return "The library does not match the kernel's driver, which may be too old: reboot after an "
           "upgrade, and check that a container does not bring its own libcuda";
  case CUDA_ERROR_OPERATING_SYSTEM:
  case CUDA_ERROR_UNKNOWN:
    return "Check that nvidia-smi works here, and that /dev/nvidiactl and /dev/nvidia-uvm exist "
           "and can be opened";
  default: return NULL;
  }
}

WEFT_INTERNAL bool weft_cuda_fail(weft_gpu_link *link, const char *call, CUresult result) {
  weft_gpu_fail(link, "%s returned %d (%s)", call, (int)result, error_name(result));
  if (!driver.started) weft_append(link->why, sizeof link->why, " in %s", driver.path);
  const char *cause = likely_cause(result);
  if (cause) weft_append(link->why, sizeof link->why, ". %s", cause);
  return false;
}

static void *keep_watch(void *argument) {
  weft_cuda_watch *watch = argument;
  int64_t milliseconds = weft_setting("WEFT_DRIVER_WARN_MS", 10000);
  if (milliseconds <= 0 || milliseconds > INT32_MAX) return NULL;
  int64_t end = weft_nanoseconds() + (milliseconds * 1000000);
  for (int64_t now = 0; !watch->done && (now = weft_nanoseconds()) < end;)
    weft_sleep_while(&watch->done, false, end - now);
  if (!watch->done)
    weft_say(watch->user_context, "weft: %s for %s has not returned after %g s. %s.\n", watch->call,
             watch->subject, (double)milliseconds / 1e3, watch->advice);
  return NULL;
}

WEFT_INTERNAL void weft_cuda_watch_begin(weft_cuda_watch *watch, void *user_context,
                                         const char *call, const char *subject,
                                         const char *advice) {
  *watch = (weft_cuda_watch){user_context, call, subject, advice};
  watch->started = weft_start_thread(&watch->thread, keep_watch, watch);
}

WEFT_INTERNAL void weft_cuda_watch_end(weft_cuda_watch *watch) {
  watch->done = true;
  weft_wake(&watch->done, 1);
  if (watch->started) weft_join_thread(watch->thread);
}

static bool open_library(weft_gpu_link *link) {
  if (!driver.library) {
    *link->why = 0;
    driver.library = weft_open_driver(WEFT_DRIVER_CUDA, link->why, sizeof link->why);
    if (!driver.library) return false;
    weft_library_at(weft_find_symbol(driver.library, "cuInit"), driver.path, sizeof driver.path);
    if (!*driver.path) weft_append(driver.path, sizeof driver.path, "the driver's library");
  }

  const char *missing = NULL;
#define FIND(name, parameters) *(void **)&weft_cuda.name = weft_find_symbol(driver.library, #name);
#define NEED(name, parameters)                                                                     \
  FIND(name, parameters)                                                                           \
  if (!weft_cuda.name && !missing) missing = #name;
  WEFT_CUDA_FUNCTIONS(NEED)
  WEFT_CUDA_OPTIONAL_FUNCTIONS(FIND)
  return !missing || weft_gpu_fail(link,
                                   "%s has no %s. The driver is too old: Weft needs version 470 "
                                   "(CUDA 11.4) or later",
                                   driver.path, missing);
}

static bool initialise(weft_gpu_link *link) {
  weft_cuda_watch watch;
  weft_cuda_watch_begin(&watch, link->user_context, "cuInit", driver.path,
                        "Check that nvidia-smi answers; nvidia-persistenced makes a start quicker");
  bool ok = WEFT_CUDA(link, cuInit, 0);
  weft_cuda_watch_end(&watch);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (!ok && visible)
    weft_append(link->why, sizeof link->why, ". CUDA_VISIBLE_DEVICES is \"%s\"", visible);
  int version = 0;
  if (!ok || !WEFT_CUDA(link, cuDriverGetVersion, &version)) return false;
  return version >= 11040 ||
         weft_gpu_fail(link,
                       "%s supports CUDA %d.%d. The driver is too old: Weft needs version 470 "
                       "(CUDA 11.4) or later",
                       driver.path, version / 1000, version % 1000 / 10);
}

WEFT_INTERNAL bool weft_cuda_started(void) { return driver.started; }

WEFT_INTERNAL bool weft_cuda_start(weft_gpu_link *link) {
  if (driver.started) return true;
  weft_lock(&driver.lock);
  bool ok = driver.started || (open_library(link) && initialise(link));
  driver.started = ok;
  weft_unlock(&driver.lock);
  return ok;
}

WEFT_INTERNAL bool weft_cuda_enumerate(weft_gpu_link *link, char *text, size_t size,
                                       int *device_count) {
  int version = 0;
  if (!weft_cuda_start(link) || !WEFT_CUDA(link, cuDriverGetVersion, &version) ||
      !WEFT_CUDA(link, cuDeviceGetCount, device_count))
    return false;
  weft_append(text, size, "%s, for CUDA %d.%d\n", driver.path, version / 1000, version % 1000 / 10);
  return true;
}
