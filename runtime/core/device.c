// The device functions that users call. They check a buffer, keep its dirty flags, and leave the
// work to its interface's private table, which may be Weft's or Halide's.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

#include <stdatomic.h>

typedef const struct halide_device_interface_t Device;

enum {
  HOST_DIRTY = halide_buffer_flag_host_dirty,
  DEVICE_DIRTY = halide_buffer_flag_device_dirty,
};

#define UNSET INT64_MIN

static struct {
  _Atomic int64_t index;
  _Atomic bool no_reuse;
  struct halide_device_allocation_pool *_Atomic pools;
} devices = {.index = UNSET};

static int check(void *user_context, const halide_buffer_t *buffer, const char *function) {
  if (!buffer)
    return weft_report(user_context, halide_error_code_buffer_is_null, "%s: the buffer is null",
                       function);
  if (buffer->dimensions < 0 || buffer->dimensions > WEFT_MAX_DIMENSIONS ||
      (buffer->dimensions && !buffer->dim))
    return weft_report(user_context, halide_error_code_bad_dimensions,
                       "%s: the buffer needs 0 to %d dimensions, and an array of them", function,
                       WEFT_MAX_DIMENSIONS);
  if (buffer->device && !buffer->device_interface)
    return weft_report(user_context, halide_error_code_no_device_interface,
                       "%s: the buffer has device memory but no device interface", function);
  if (!buffer->device && buffer->device_interface)
    return weft_report(user_context, halide_error_code_device_interface_no_device,
                       "%s: the buffer has a device interface but no device memory", function);
  if ((buffer->flags & HOST_DIRTY) && (buffer->flags & DEVICE_DIRTY))
    return weft_report(user_context, halide_error_code_host_and_device_dirty,
                       "%s: the buffer is dirty on both the host and the device", function);
  return 0;
}

// As `check`, and also that the buffer can be used with `*device`. If that is null, it becomes
// the buffer's own.
static int check_with(void *user_context, const halide_buffer_t *buffer, Device **device,
                      const char *function) {
  int code = check(user_context, buffer, function);
  if (code) return code;
  if (!*device) *device = buffer->device_interface;
  if (!*device)
    return weft_report(user_context, halide_error_code_no_device_interface,
                       "%s: the buffer is on no device, and none was named", function);
  if (buffer->device && !weft_same_interface(buffer->device_interface, *device))
    return weft_report(user_context, halide_error_code_incompatible_device_interface,
                       "%s: the buffer is on another kind of device: copy it to the host and free "
                       "it there first",
                       function);
  return 0;
}

WEFT_INTERNAL bool weft_same_interface(Device *a, Device *b) {
  if (a == b) return true;
  // Weft keeps a tag between the two halves of a table; nobody else leaves such a gap.
  const char *tag_a = (const char *)(a + 1), *tag_b = (const char *)(b + 1);
  return (const char *)a->impl == tag_a + WEFT_TAG_BYTES &&
         (const char *)b->impl == tag_b + WEFT_TAG_BYTES && !memcmp(tag_a, "weft ", 5) &&
         !memcmp(tag_a, tag_b, WEFT_TAG_BYTES);
}

WEFT_PUBLIC int halide_device_malloc(void *user_context, halide_buffer_t *buffer, Device *device) {
  int code = check_with(user_context, buffer, &device, __func__);
  if (code || buffer->device) return code;
  return device->impl->device_malloc(user_context, buffer) ? halide_error_code_device_malloc_failed
                                                           : 0;
}

WEFT_PUBLIC int halide_device_free(void *user_context, halide_buffer_t *buffer) {
  if (!buffer) return check(user_context, buffer, __func__);
  buffer->flags &= ~(uint64_t)DEVICE_DIRTY;
  int code = check(user_context, buffer, __func__);
  if (code || !buffer->device) return code;
  return buffer->device_interface->impl->device_free(user_context, buffer)
             ? halide_error_code_device_free_failed
             : 0;
}

WEFT_PUBLIC int halide_device_and_host_malloc(void *user_context, halide_buffer_t *buffer,
                                              Device *device) {
  int code = check_with(user_context, buffer, &device, __func__);
  if (code) return code;
  return device->impl->device_and_host_malloc(user_context, buffer)
             ? halide_error_code_device_malloc_failed
             : 0;
}

WEFT_PUBLIC int halide_device_and_host_free(void *user_context, halide_buffer_t *buffer) {
  if (!buffer) return check(user_context, buffer, __func__);
  buffer->flags &= ~(uint64_t)(HOST_DIRTY | DEVICE_DIRTY);
  int code = check(user_context, buffer, __func__);
  if (code) return code;
  if (buffer->device)
    return buffer->device_interface->impl->device_and_host_free(user_context, buffer)
               ? halide_error_code_device_free_failed
               : 0;
  if (buffer->host) halide_free(user_context, buffer->host + weft_buffer_span(buffer).begin);
  buffer->host = NULL;
  return 0;
}

// A buffer that never reached a device has nothing to wait for, as after a fallback to the CPU.
WEFT_PUBLIC int halide_device_sync(void *user_context, halide_buffer_t *buffer) {
  int code = check(user_context, buffer, __func__);
  if (code || !buffer->device) return code;
  return buffer->device_interface->impl->device_sync(user_context, buffer)
             ? halide_error_code_device_sync_failed
             : 0;
}

WEFT_PUBLIC int halide_device_sync_global(void *user_context, Device *device) {
  if (!device)
    return weft_report(user_context, halide_error_code_no_device_interface,
                       "%s: the device interface is null", __func__);
  return device->impl->device_sync(user_context, NULL);
}

WEFT_PUBLIC void halide_device_release(void *user_context, Device *device) {
  if (device) (void)device->impl->device_release(user_context);
}

WEFT_PUBLIC int halide_copy_to_host(void *user_context, halide_buffer_t *buffer) {
  Device *device = NULL;
  int code = check(user_context, buffer, __func__);
  if (code || !(buffer->flags & DEVICE_DIRTY)) return code;
  if ((code = check_with(user_context, buffer, &device, __func__))) return code;
  if (!buffer->host)
    return weft_report(user_context, halide_error_code_copy_to_host_failed,
                       "%s: the buffer has no host memory", __func__);
  if (device->impl->copy_to_host(user_context, buffer))
    return halide_error_code_copy_to_host_failed;
  buffer->flags &= ~(uint64_t)DEVICE_DIRTY;
  return 0;
}

WEFT_PUBLIC int halide_copy_to_device(void *user_context, halide_buffer_t *buffer, Device *device) {
  int code = check_with(user_context, buffer, &device, __func__);
  if (code) return code;
  if (!buffer->device) {
    if ((code = halide_device_malloc(user_context, buffer, device))) return code;
    buffer->flags = (buffer->flags & ~(uint64_t)DEVICE_DIRTY) | HOST_DIRTY; // Even if it was clean.
  }
  if (!(buffer->flags & HOST_DIRTY)) return 0;
  if (buffer->host && buffer->device_interface->impl->copy_to_device(user_context, buffer))
    return halide_error_code_copy_to_device_failed;
  buffer->flags &= ~(uint64_t)HOST_DIRTY;
  return 0;
}

static bool copy_host_rows(void *context, const weft_rows *rows) {
  (void)context;
  for (int64_t row = 0; row < rows->rows; row++)
    memmove((void *)(uintptr_t)(rows->target + (row * rows->target_pitch)),
            (void *)(uintptr_t)(rows->source + (row * rows->source_pitch)), rows->bytes);
  return true;
}

// An interface's buffer_copy reads the source's device memory if that is current, else its host.
static int copy_elements(void *user_context, halide_buffer_t *source, Device *device,
                         halide_buffer_t *target) {
  bool on_host = source->host && !(source->device && (source->flags & DEVICE_DIRTY));
  if (!device && on_host)
    return !weft_each_rows(source, (uintptr_t)source->host, target, (uintptr_t)target->host,
                           copy_host_rows, NULL);
  Device *from = source->device_interface;
  if (!device) return from->impl->buffer_copy(user_context, source, NULL, target);
  if (!from || weft_same_interface(from, device))
    return device->impl->buffer_copy(user_context, source, device, target);

  // Between two kinds of device, by way of whichever has host memory.
  halide_buffer_t *way = source->host ? source : target;
  if (!way->host)
    return weft_report(user_context, halide_error_code_incompatible_device_interface,
                       "halide_buffer_copy: a copy between two kinds of device needs host memory "
                       "in one of the buffers");
  int code = way == source ? halide_copy_to_host(user_context, source)
                           : from->impl->buffer_copy(user_context, source, NULL, target);
  halide_buffer_t host_only = {
      .host = way->host, .type = way->type, .dimensions = way->dimensions, .dim = way->dim};
  return code ? code : device->impl->buffer_copy(user_context, &host_only, device, target);
}

static bool covers(const halide_buffer_t *source, const halide_buffer_t *target) {
  for (int d = 0; d < target->dimensions; d++)
    if (weft_common_part(source->dim[d], target->dim[d]).extent < target->dim[d].extent)
      return false;
  return true;
}

// Copies into a crop of the target. The side that is written will be the only current one, so the
// rest of the target must get there first.
static int copy_part(void *user_context, halide_buffer_t *source, Device *device,
                     halide_buffer_t *target) {
  int code = device ? halide_copy_to_device(user_context, target, device)
                    : halide_copy_to_host(user_context, target);
  if (code) return code;
  halide_dimension_t dim[WEFT_MAX_DIMENSIONS];
  halide_buffer_t part = {.type = target->type, .dimensions = target->dimensions, .dim = dim};
  int64_t offset = 0;
  for (int d = 0; d < target->dimensions; d++) {
    dim[d] = weft_common_part(source->dim[d], target->dim[d]);
    if (!dim[d].extent) return 0;
    offset += ((int64_t)dim[d].min - target->dim[d].min) * dim[d].stride;
  }
  if (target->host) part.host = target->host + (offset * weft_element_bytes(target));
  if (device && (code = halide_device_crop(user_context, target, &part))) return code;
  code = copy_elements(user_context, source, device, &part);
  int released = halide_device_release_crop(user_context, &part);
  return code ? code : released;
}

WEFT_PUBLIC int halide_buffer_copy(void *user_context, halide_buffer_t *source, Device *device,
                                   halide_buffer_t *target) {
  enum { FAILED = halide_error_code_device_buffer_copy_failed };
  if (source == target)
    return device ? halide_copy_to_device(user_context, target, device)
                  : halide_copy_to_host(user_context, target);
  int code = check(user_context, source, __func__);
  if (!code)
    code = device ? check_with(user_context, target, &device, __func__)
                  : check(user_context, target, __func__);
  if (code) return code;
  if (source->dimensions != target->dimensions ||
      weft_element_bytes(source) != weft_element_bytes(target))
    return weft_report(user_context, FAILED, "%s: the buffers differ in type or dimensions",
                       __func__);
  if ((!source->host && !source->device) || (!device && !target->host))
    return weft_report(user_context, halide_error_code_host_is_null,
                       "%s: a buffer has no memory to copy with", __func__);
  bool whole = covers(source, target);
  if (device && whole) code = halide_device_malloc(user_context, target, device);
  if (!code) code = (whole ? copy_elements : copy_part)(user_context, source, device, target);
  if (code) return code;
  target->flags &= ~(uint64_t)(HOST_DIRTY | DEVICE_DIRTY);
  target->flags |= device ? DEVICE_DIRTY : HOST_DIRTY;
  return 0;
}

static int check_inside(void *user_context, int code, halide_dimension_t outer,
                        halide_dimension_t inner, int d, const char *function) {
  int64_t outer_end = (int64_t)outer.min + outer.extent;
  int64_t inner_end = (int64_t)inner.min + inner.extent;
  if (inner.extent <= 0 || (inner.min >= outer.min && inner_end <= outer_end)) return 0;
  return weft_report(user_context, code,
                     "%s: %d..%" PRId64 " is outside the source's %d..%" PRId64 " in dimension %d",
                     function, inner.min, inner_end, outer.min, outer_end, d);
}

// `sliced` is the source's dimension that the view lacks, or -1.
static int check_view(void *user_context, const halide_buffer_t *source,
                      const halide_buffer_t *view, int sliced, int position, const char *function) {
  enum { FAILED = halide_error_code_device_crop_failed };
  if (!view || view->device || sliced >= source->dimensions ||
      view->dimensions != source->dimensions - (sliced >= 0))
    return weft_report(user_context, FAILED,
                       "%s: the result needs matching dimensions and no device memory of its own",
                       function);
  int code = 0;
  for (int d = 0, kept = 0; d < source->dimensions && !code; d++) {
    halide_dimension_t part = d == sliced ? (halide_dimension_t){position, 1} : view->dim[kept++];
    code = check_inside(user_context, FAILED, source->dim[d], part, d, function);
  }
  return code;
}

WEFT_PUBLIC int halide_device_crop(void *user_context, const halide_buffer_t *source,
                                   halide_buffer_t *crop) {
  int code = check(user_context, source, __func__);
  if (code || !source->device) return code;
  if ((code = check_view(user_context, source, crop, -1, 0, __func__))) return code;
  return source->device_interface->impl->device_crop(user_context, source, crop);
}

WEFT_PUBLIC int halide_device_slice(void *user_context, const halide_buffer_t *source,
                                    int dimension, int position, halide_buffer_t *slice) {
  int code = check(user_context, source, __func__);
  if (code || !source->device) return code;
  code = check_view(user_context, source, slice, dimension < 0 ? INT32_MAX : dimension, position,
                    __func__);
  if (code) return code;
  return source->device_interface->impl->device_slice(user_context, source, dimension, position,
                                                      slice);
}

WEFT_PUBLIC int halide_device_release_crop(void *user_context, halide_buffer_t *buffer) {
  if (!buffer || !buffer->device || !buffer->device_interface) return 0;
  int code = buffer->device_interface->impl->device_release_crop(user_context, buffer);
  buffer->device = 0;
  buffer->device_interface = NULL;
  return code;
}

WEFT_PUBLIC int halide_device_wrap_native(void *user_context, halide_buffer_t *buffer,
                                          uint64_t handle, Device *device) {
  int code = check_with(user_context, buffer, &device, __func__);
  if (code) return code;
  Device *before = buffer->device_interface;
  buffer->device_interface = device;
  if (!device->impl->wrap_native(user_context, buffer, handle)) return 0;
  buffer->device_interface = before;
  return halide_error_code_device_wrap_native_failed;
}

WEFT_PUBLIC int halide_device_detach_native(void *user_context, halide_buffer_t *buffer) {
  int code = check(user_context, buffer, __func__);
  if (code || !buffer->device) return code;
  return buffer->device_interface->impl->detach_native(user_context, buffer)
             ? halide_error_code_device_detach_native_failed
             : 0;
}

WEFT_PUBLIC void halide_set_gpu_device(int index) { devices.index = index; }

WEFT_PUBLIC int WEFT_HOOK(halide_get_gpu_device)(void *user_context) {
  (void)user_context;
  if (devices.index == UNSET) {
    int64_t index = weft_setting("HL_GPU_DEVICE", -1);
    if (index > INT32_MAX) index = INT32_MAX;
    // Another thread may have chosen one meanwhile.
    atomic_compare_exchange_strong(&devices.index, &(int64_t){UNSET}, index < 0 ? -1 : index);
  }
  return (int)devices.index;
}

WEFT_PUBLIC void
halide_register_device_allocation_pool(struct halide_device_allocation_pool *pool) {
  pool->next = devices.pools;
  while (!atomic_compare_exchange_weak(&devices.pools, &pool->next, pool)) continue;
}

WEFT_PUBLIC int halide_reuse_device_allocations(void *user_context, bool reuse) {
  devices.no_reuse = !reuse;
  int code = 0;
  for (struct halide_device_allocation_pool *pool = devices.pools; pool && !reuse;
       pool = pool->next) {
    int result = pool->release_unused(user_context);
    if (!code) code = result;
  }
  return code;
}

WEFT_PUBLIC bool halide_can_reuse_device_allocations(void *user_context) {
  (void)user_context;
  return !devices.no_reuse;
}
