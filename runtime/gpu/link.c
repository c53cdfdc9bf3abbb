// Opening a device, loading modules on it once, and copying: the steps that pipeline calls and the
// device interface have in common.
#include "runtime/gpu/shared.h"
#include "runtime/os/libc.h"

#include <stdarg.h>
#include <stdatomic.h>

// A module on a device. It is in a list of each, and outlives both the program and the module.
typedef struct weft_loaded {
  weft_gpu_shared *device;
  void *_Atomic program;
  struct weft_loaded *next_of_module, *next_of_device;
} weft_loaded;

static weft_gpu_shared *_Atomic all_devices;

WEFT_INTERNAL bool weft_gpu_fail(weft_gpu_link *link, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(link->why, sizeof link->why, format, arguments);
  va_end(arguments);
  return false;
}

WEFT_INTERNAL weft_gpu_shared *weft_link_all_devices(void) { return all_devices; }

WEFT_INTERNAL void weft_link_init(weft_gpu_link *link, const weft_gpu_adapter *adapter,
                                  void *user_context) {
  memset(link, 0, offsetof(weft_gpu_link, why) + 1);
  link->adapter = adapter;
  link->user_context = user_context;
  link->ordinal = -1;
}

WEFT_INTERNAL bool weft_link_open(weft_gpu_link *link, bool create) {
  if (!link->adapter->open(link, create)) return false;
  if (!link->device || link->device->shared) return true;
  weft_gpu_shared *shared = calloc(1, sizeof *shared), *none = NULL;
  if (!shared) {
    link->adapter->close(link);
    return weft_gpu_fail(link, "out of host memory");
  }
  shared->adapter = link->adapter;
  if (!atomic_compare_exchange_strong(&link->device->shared, &none, shared)) {
    free(shared);
    return true;
  }
  shared->next = all_devices;
  while (!atomic_compare_exchange_weak(&all_devices, &shared->next, shared)) continue;
  return true;
}

static weft_loaded *find_loaded(weft_gpu_module *module, const weft_gpu_shared *device) {
  weft_loaded *loaded = __atomic_load_n(&module->state, __ATOMIC_ACQUIRE);
  while (loaded && loaded->device != device) loaded = loaded->next_of_module;
  return loaded;
}

static weft_loaded *add_loaded(weft_gpu_module *module, weft_gpu_shared *device) {
  weft_loaded *loaded = calloc(1, sizeof *loaded);
  if (!loaded) return NULL;
  loaded->device = device;
  loaded->next_of_device = device->loaded;
  device->loaded = loaded;
  void *head = __atomic_load_n(&module->state, __ATOMIC_ACQUIRE);
  do loaded->next_of_module = head;
  while (!__atomic_compare_exchange_n(&module->state, &head, loaded, true, __ATOMIC_ACQ_REL,
                                      __ATOMIC_ACQUIRE));
  return loaded;
}

static double microseconds_since(int64_t start) {
  return (double)(weft_nanoseconds() - start) / 1e3;
}

WEFT_INTERNAL bool weft_link_load(weft_gpu_link *link, weft_gpu_module *module, void **program) {
  weft_gpu_shared *device = link->device->shared;
  weft_loaded *loaded = find_loaded(module, device);
  if (loaded && (*program = loaded->program)) return true;

  int64_t start = weft_nanoseconds();
  weft_lock(&device->load_lock);
  loaded = find_loaded(module, device);
  if (!loaded) loaded = add_loaded(module, device);
  bool ok = loaded || weft_gpu_fail(link, "out of host memory");
  if (loaded && !(*program = loaded->program)) {
    ok = link->adapter->load(link, module, program);
    if (ok) loaded->program = *program;
  }
  weft_unlock(&device->load_lock);
  if (ok && link->debug)
    weft_say(link->user_context, "weft:   load %d kernels with %s: %.1f us\n", module->kernel_count,
             link->adapter->name, microseconds_since(start));
  return ok;
}

WEFT_INTERNAL void weft_link_unload_all(weft_gpu_link *link) {
  weft_gpu_shared *device = link->device->shared;
  weft_lock(&device->load_lock);
  for (weft_loaded *loaded = device->loaded; loaded; loaded = loaded->next_of_device) {
    void *program = atomic_exchange(&loaded->program, NULL);
    if (program) link->adapter->unload(link, program);
  }
  weft_unlock(&device->load_lock);
}

typedef struct Copy {
  weft_gpu_link *link;
  weft_direction direction;
  int64_t start, bytes;
} Copy;

static bool copy_rows(void *context, const weft_rows *rows) {
  Copy *copy = context;
  if (copy->link->capturing && copy->direction != WEFT_ON_DEVICE)
    return weft_gpu_fail(copy->link,
                         "the stream is being captured, and a graph cannot wait for the host. Put "
                         "buffers on the device first, and capture only pipelines that have no "
                         "host stage and no `require`");
  if (!copy->link->adapter->copy(copy->link, copy->direction, rows)) return false;
  copy->bytes += rows->bytes * rows->rows;
  return true;
}

static bool finish_copy(const Copy *copy, bool ok, const char *name) {
  weft_gpu_link *link = copy->link;
  if (!copy->bytes) return ok;
  if (copy->direction == WEFT_ON_DEVICE)
    return (!link->adapter->flush || link->adapter->flush(link)) && ok;
  // Even after a failure, the pieces that started must be done with the host's memory.
  if (!link->adapter->wait(link) || !ok) return false;
  if (link->debug)
    weft_say(link->user_context, "weft:   copy %s to the %s: %" PRId64 " bytes, %.1f us\n", name,
             copy->direction == WEFT_UPLOAD ? "device" : "host", copy->bytes,
             microseconds_since(copy->start));
  return true;
}

WEFT_INTERNAL bool weft_link_copy(weft_gpu_link *link, weft_direction direction,
                                  const halide_buffer_t *source, const halide_buffer_t *target,
                                  const char *name) {
  Copy copy = {link, direction, link->debug ? weft_nanoseconds() : 0, 0};
  uint64_t from = direction == WEFT_UPLOAD ? (uintptr_t)source->host : source->device;
  uint64_t to = direction == WEFT_DOWNLOAD ? (uintptr_t)target->host : target->device;
  return finish_copy(&copy, weft_each_rows(source, from, target, to, copy_rows, &copy), name);
}

WEFT_INTERNAL bool weft_link_copy_bytes(weft_gpu_link *link, weft_direction direction,
                                        uint64_t source, uint64_t target, int64_t bytes,
                                        const char *name) {
  Copy copy = {link, direction, link->debug ? weft_nanoseconds() : 0, 0};
  weft_rows rows = {source, target, bytes, 1, 0, 0};
  return finish_copy(&copy, bytes <= 0 || copy_rows(&copy, &rows), name);
}
