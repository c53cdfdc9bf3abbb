// The private half of a device interface, for any adapter. See interface.h.
//
// These are public symbols, as the functions in call.c are, so that when shared objects interpose
// one another's runtimes the two sets still come from one copy and agree about the pool.
#include "runtime/gpu/interface.h"
#include "runtime/gpu/shared.h"

static int report(const weft_gpu_link *link, int code, const char *action) {
  return weft_report(link->user_context, code, "%s: cannot %s: %s", link->adapter->name, action,
                     link->why);
}

static int open_link(weft_gpu_link *link, weft_adapter_ref adapter, void *user_context,
                     bool create) {
  weft_link_init(link, adapter, user_context);
  if (weft_link_open(link, create)) return 0;
  return report(link, halide_error_code_gpu_device_error, "open a device");
}

static int close_link(weft_gpu_link *link, bool ok, int code, const char *action) {
  link->adapter->close(link);
  return ok ? 0 : report(link, code, action);
}

WEFT_PUBLIC void weft_table_nothing(void) {}

WEFT_PUBLIC int weft_table_malloc(weft_adapter_ref adapter, void *user_context,
                                  halide_buffer_t *buffer) {
  if (buffer->device) return 0;
  weft_gpu_link link;
  int code = open_link(&link, adapter, user_context, true);
  if (code) return code;
  return close_link(&link, weft_pool_take_buffer(&link, buffer, "a buffer"),
                    halide_error_code_device_malloc_failed, "allocate a buffer");
}

WEFT_PUBLIC int weft_table_release_unused(weft_adapter_ref adapter, void *user_context) {
  weft_gpu_link link;
  int code = open_link(&link, adapter, user_context, false);
  if (code || !link.device) return code;
  return close_link(&link, weft_pool_empty(&link, false), halide_error_code_device_free_failed,
                    "free memory");
}

WEFT_PUBLIC int weft_table_free(weft_adapter_ref adapter, void *user_context,
                                halide_buffer_t *buffer) {
  weft_pool_return_buffer(adapter, buffer);
  if (halide_can_reuse_device_allocations(user_context)) return 0;
  return weft_table_release_unused(adapter, user_context);
}

WEFT_PUBLIC int weft_table_malloc_both(weft_adapter_ref adapter, void *user_context,
                                       halide_buffer_t *buffer) {
  weft_span span = weft_buffer_span(buffer);
  uint8_t *host = span.bytes < 0 ? NULL : halide_malloc(user_context, (size_t)span.bytes);
  if (!host)
    return weft_report(user_context, halide_error_code_out_of_memory,
                       "%s: cannot allocate a buffer: out of host memory", adapter->name);
  int code = weft_table_malloc(adapter, user_context, buffer);
  if (code)
    halide_free(user_context, host);
  else
    buffer->host = host - span.begin;
  return code;
}

WEFT_PUBLIC int weft_table_free_both(weft_adapter_ref adapter, void *user_context,
                                     halide_buffer_t *buffer) {
  if (buffer->host) halide_free(user_context, buffer->host + weft_buffer_span(buffer).begin);
  buffer->host = NULL;
  return weft_table_free(adapter, user_context, buffer);
}

WEFT_PUBLIC int weft_table_sync(weft_adapter_ref adapter, void *user_context,
                                halide_buffer_t *buffer) {
  (void)buffer;
  weft_gpu_link link;
  int code = open_link(&link, adapter, user_context, true);
  if (code) return code;
  return close_link(&link, adapter->wait(&link), halide_error_code_device_sync_failed,
                    "wait for the device");
}

static int copy(weft_adapter_ref adapter, void *user_context, weft_direction direction,
                const halide_buffer_t *source, const halide_buffer_t *target, int failure) {
  weft_gpu_link link;
  int code = open_link(&link, adapter, user_context, true);
  if (code) return code;
  bool ok = (direction == WEFT_UPLOAD || weft_pool_check(&link, source)) &&
            (direction == WEFT_DOWNLOAD || weft_pool_check(&link, target)) &&
            weft_link_copy(&link, direction, source, target, "a buffer");
  return close_link(&link, ok, failure,
                    direction == WEFT_DOWNLOAD ? "copy a buffer to the host"
                                               : "copy a buffer to the device");
}

WEFT_PUBLIC int weft_table_to_host(weft_adapter_ref adapter, void *user_context,
                                   halide_buffer_t *buffer) {
  return copy(adapter, user_context, WEFT_DOWNLOAD, buffer, buffer,
              halide_error_code_copy_to_host_failed);
}

WEFT_PUBLIC int weft_table_to_device(weft_adapter_ref adapter, void *user_context,
                                     halide_buffer_t *buffer) {
  return copy(adapter, user_context, WEFT_UPLOAD, buffer, buffer,
              halide_error_code_copy_to_device_failed);
}

WEFT_PUBLIC int weft_table_copy(weft_adapter_ref adapter, void *user_context,
                                halide_buffer_t *source,
                                const struct halide_device_interface_t *device,
                                halide_buffer_t *target) {
  bool stale = source->host && (source->flags & halide_buffer_flag_host_dirty);
  bool from_device = source->device && !stale;
  if (from_device && !weft_same_interface(source->device_interface, adapter->interface())) {
    // Halide's halide_buffer_copy takes this code as a request to go by way of the host.
    if (!source->host || (source->flags & halide_buffer_flag_device_dirty))
      return halide_error_code_incompatible_device_interface;
    from_device = false;
  }
  if (!device && !from_device) return halide_error_code_incompatible_device_interface;
  weft_direction direction = WEFT_DOWNLOAD;
  if (device) direction = from_device ? WEFT_ON_DEVICE : WEFT_UPLOAD;
  return copy(adapter, user_context, direction, source, target,
              halide_error_code_device_buffer_copy_failed);
}

WEFT_PUBLIC int weft_table_release(weft_adapter_ref adapter, void *user_context) {
  weft_gpu_link link;
  int code = open_link(&link, adapter, user_context, false);
  if (code || !link.device) return code;
  bool ok = adapter->wait(&link);
  weft_gpu_free_idle_calls(&link);
  weft_link_unload_all(&link);
  ok &= weft_pool_empty(&link, true);
  weft_gpu_shared *shared = link.device->shared;
  weft_lock(&shared->lock);
  bool buffers_remain = shared->block_count > 0;
  shared->accepted_count = 0;
  shared->peak_bytes = shared->used_bytes;
  weft_unlock(&shared->lock);
  if (adapter->release) adapter->release(&link, buffers_remain);
  return close_link(&link, ok, halide_error_code_gpu_device_error, "release the device cleanly");
}

WEFT_PUBLIC int weft_table_capability(weft_adapter_ref adapter, void *user_context, int *major,
                                      int *minor) {
  // Callers use this to ask whether there is a device, so the lack of one is no error.
  weft_gpu_link link;
  weft_link_init(&link, adapter, user_context);
  *major = *minor = 0;
  if (!weft_link_open(&link, true)) return 0;
  *major = link.device->major;
  *minor = link.device->minor;
  adapter->close(&link);
  return 0;
}

WEFT_PUBLIC int weft_table_wrap(weft_adapter_ref adapter, void *user_context,
                                halide_buffer_t *buffer, uint64_t handle, uint64_t offset) {
  enum { FAILED = halide_error_code_device_wrap_native_failed };
  if (!buffer || buffer->device || !handle)
    return weft_report(user_context, FAILED,
                       "%s: wrapping needs a handle, and a buffer with no device memory yet",
                       adapter->name);
  uint64_t address = handle + offset;
  if (adapter->wrap) {
    if (buffer->dimensions > 0 && !buffer->dim)
      return weft_report(user_context, FAILED, "%s: the buffer has a null `dim` array",
                         adapter->name);
    weft_gpu_link link;
    int code = open_link(&link, adapter, user_context, true);
    if (code) return code;
    bool ok = adapter->wrap(&link, handle, offset, weft_buffer_span(buffer), &address);
    if ((code = close_link(&link, ok, FAILED, "wrap a buffer"))) return code;
  }
  weft_pool_invalidate(adapter, address);
  buffer->device = address;
  buffer->device_interface = adapter->interface();
  return 0;
}

WEFT_PUBLIC int weft_table_detach(weft_adapter_ref adapter, void *user_context,
                                  halide_buffer_t *buffer) {
  if (adapter->unwrap) adapter->unwrap(buffer->device);
  return weft_table_release_crop(user_context, buffer);
}

WEFT_PUBLIC int weft_table_release_crop(void *user_context, halide_buffer_t *buffer) {
  (void)user_context;
  buffer->device = 0;
  buffer->device_interface = NULL;
  return 0;
}

WEFT_PUBLIC int weft_table_crop(void *user_context, const halide_buffer_t *source,
                                halide_buffer_t *crop) {
  (void)user_context;
  int64_t offset = 0;
  for (int d = 0; d < source->dimensions; d++)
    offset += ((int64_t)crop->dim[d].min - source->dim[d].min) * source->dim[d].stride;
  crop->device = source->device + (offset * weft_element_bytes(source));
  crop->device_interface = source->device_interface;
  crop->flags = (crop->flags & ~(uint64_t)halide_buffer_flag_device_dirty) |
                (source->flags & halide_buffer_flag_device_dirty);
  return 0;
}

WEFT_PUBLIC int weft_table_slice(void *user_context, const halide_buffer_t *source, int dimension,
                                 int position, halide_buffer_t *slice) {
  halide_dimension_t dim[WEFT_MAX_DIMENSIONS];
  if (source->dimensions > WEFT_MAX_DIMENSIONS) return halide_error_code_device_crop_failed;
  for (int d = 0, kept = 0; d < source->dimensions; d++)
    dim[d] = d == dimension ? (halide_dimension_t){position, 1} : slice->dim[kept++];
  halide_buffer_t crop = {.flags = slice->flags, .dim = dim};
  weft_table_crop(user_context, source, &crop);
  slice->device = crop.device;
  slice->device_interface = crop.device_interface;
  slice->flags = crop.flags;
  return 0;
}
