// Brings a GPU pipeline's buffers to the side that needs them, as their dirty flags say.
#include "runtime/gpu/call.h"
#include "runtime/gpu/interface.h"
#include "runtime/os/libc.h"

enum {
  HOST_DIRTY = halide_buffer_flag_host_dirty,
  DEVICE_DIRTY = halide_buffer_flag_device_dirty,
};

// Calls in several threads may share an input, and only one of them should move it.
static weft_mutex *lock_of(const halide_buffer_t *buffer) {
  enum { LOCK_BITS = 6 };
  static weft_mutex locks[1 << LOCK_BITS];
  return &locks[weft_hash((uintptr_t)buffer, LOCK_BITS)];
}

// Makes one side of a buffer current if `access` reads it, and then sets the flags for that access.
static int prepare_side(weft_gpu_call *call, halide_buffer_t *buffer, const char *name,
                        weft_direction direction, int32_t access) {
  uint64_t here = direction == WEFT_UPLOAD ? DEVICE_DIRTY : HOST_DIRTY;
  uint64_t there = here ^ (HOST_DIRTY | DEVICE_DIRTY);
  if ((buffer->flags & there) && (access & WEFT_SLOT_READS) && buffer->host) {
    int code = weft_call_submit(call);
    if (code) return code;
    if (!weft_link_copy(&call->link, direction, buffer, buffer, name))
      return weft_call_copy_failed(call, direction, name);
  }
  if (access && (buffer->flags & there)) buffer->flags &= ~there;
  if (access & WEFT_SLOT_WRITES) buffer->flags |= here;
  return 0;
}

static int check_device_memory(weft_gpu_call *call, const halide_buffer_t *buffer,
                               const char *name) {
  const weft_gpu_adapter *adapter = call->link.adapter;
  if (!buffer->device_interface)
    return weft_report(call->link.user_context, halide_error_code_no_device_interface,
                       "%s: %s has device memory but no device interface", call->module->pipeline,
                       name);
  if (!weft_same_interface(buffer->device_interface, adapter->interface()))
    return weft_report(call->link.user_context, halide_error_code_incompatible_device_interface,
                       "%s: %s is on a device of another runtime or API than this pipeline's %s: "
                       "call halide_copy_to_host and halide_device_free first",
                       call->module->pipeline, name, adapter->name);
  bool aligned = !(buffer->device & (weft_element_bytes(buffer) - 1)) ||
                 weft_gpu_fail(&call->link, "0x%" PRIx64 " is not a multiple of its element's size",
                               buffer->device);
  if (aligned && weft_pool_check(&call->link, buffer)) return 0;
  return weft_call_fail(call, halide_error_code_gpu_device_error, "cannot use ", name, "");
}

// Halide's runtime was linked first, so its table will free this buffer and must allocate it. It
// acquires the context itself, and a user's hook may take a lock for that, so we hold neither the
// context nor the buffer's lock meanwhile.
static int allocate_with_halide(weft_gpu_call *call, halide_buffer_t *buffer, const char *name) {
  static weft_mutex one_at_a_time;
  weft_gpu_link *link = &call->link;
  weft_gpu_device *device = link->device;
  weft_unlock(lock_of(buffer));
  link->adapter->close(link);
  halide_buffer_t made = {
      .type = buffer->type, .dimensions = buffer->dimensions, .dim = buffer->dim};
  weft_lock(&one_at_a_time);
  int code = buffer->device
                 ? 0
                 : halide_device_malloc(link->user_context, &made, link->adapter->interface());
  if (made.device) {
    weft_lock(lock_of(buffer));
    buffer->device = made.device;
    buffer->device_interface = made.device_interface;
    weft_unlock(lock_of(buffer));
  }
  weft_unlock(&one_at_a_time);
  memset(link->own, 0, sizeof link->own);
  call->open = weft_link_open(link, true);
  link->device = device;
  weft_lock(lock_of(buffer));
  if (!call->open)
    return weft_call_fail(call, halide_error_code_gpu_device_error, "lost its device", "", "");
  return code ? code : check_device_memory(call, buffer, name);
}

static int allocate(weft_gpu_call *call, halide_buffer_t *buffer, const char *name) {
  // New device memory holds nothing, whatever the flags said.
  buffer->flags = (buffer->flags & ~(uint64_t)DEVICE_DIRTY) | HOST_DIRTY;
  if (call->link.adapter->interface()->impl->use_module != weft_table_nothing)
    return allocate_with_halide(call, buffer, name);
  if (weft_pool_take_buffer(&call->link, buffer, name)) return 0;
  return weft_call_fail(call, halide_error_code_device_malloc_failed, "cannot allocate ", name,
                        " on the device");
}

static Staged *find_staged(const weft_gpu_call *call, const halide_buffer_t *buffer) {
  for (int i = 0; i < call->staged.count; i++)
    if (call->staged.items[i].argument == buffer) return &call->staged.items[i];
  return NULL;
}

static int on_device(weft_gpu_call *call, halide_buffer_t *buffer, const char *name, int32_t access,
                     uint64_t *address) {
  *address = 0;
  if (weft_buffer_span(buffer).bytes == 0) return 0;
  int code =
      buffer->device ? check_device_memory(call, buffer, name) : allocate(call, buffer, name);
  Staged *staged = find_staged(call, buffer);
  if (!code && staged) code = prepare_side(call, &staged->copy, name, WEFT_UPLOAD, access);
  if (!code) code = prepare_side(call, buffer, name, WEFT_UPLOAD, access);
  if (!code) *address = buffer->device;
  return code;
}

static int stage(weft_gpu_call *call, halide_buffer_t *buffer, const char *name) {
  if (!reserve(call, staged, 1))
    return weft_call_fail(call, halide_error_code_out_of_memory, "cannot stage ", name, "");
  weft_span span = weft_buffer_span(buffer);
  uint8_t *allocation = weft_scratch_take(call->link.user_context, span.bytes, name);
  if (!allocation) return halide_error_code_out_of_memory;
  Staged *staged = &call->staged.items[call->staged.count++];
  *staged = (Staged){buffer, *buffer, allocation, name};
  staged->copy.host = allocation - span.begin;
  staged->copy.flags = DEVICE_DIRTY;
  if (call->link.debug)
    weft_say(call->link.user_context,
             "weft:   %s has no host memory, so a host stage uses a staging copy\n", name);
  return 0;
}

static int on_host(weft_gpu_call *call, halide_buffer_t *buffer, const char *name, int32_t access,
                   void **address) {
  *address = NULL;
  int code = 0;
  if (buffer->device && weft_buffer_span(buffer).bytes) {
    if (!buffer->host || (buffer->flags & DEVICE_DIRTY))
      code = check_device_memory(call, buffer, name);
    if (!code && !buffer->host && !find_staged(call, buffer)) code = stage(call, buffer, name);
    if (code) return code;
    if (!buffer->host) {
      if (access & WEFT_SLOT_WRITES)
        buffer->flags = (buffer->flags & ~(uint64_t)HOST_DIRTY) | DEVICE_DIRTY;
      buffer = &find_staged(call, buffer)->copy;
    }
  } else if (buffer->flags & DEVICE_DIRTY) {
    buffer->flags &= ~(uint64_t)DEVICE_DIRTY;
  }
  code = prepare_side(call, buffer, name, WEFT_DOWNLOAD, access);
  if (!code) *address = buffer->host;
  return code;
}

WEFT_PUBLIC int weft_gpu_buffer_on_device(weft_gpu_call *call, halide_buffer_t *buffer,
                                          const char *name, int32_t access, uint64_t *address) {
  weft_lock(lock_of(buffer));
  int code = on_device(call, buffer, name, access, address);
  weft_unlock(lock_of(buffer));
  return code;
}

WEFT_PUBLIC int weft_gpu_buffer_on_host(weft_gpu_call *call, halide_buffer_t *buffer,
                                        const char *name, int32_t access, void **address) {
  weft_lock(lock_of(buffer));
  int code = on_host(call, buffer, name, access, address);
  weft_unlock(lock_of(buffer));
  return code;
}

WEFT_INTERNAL int weft_call_unstage(weft_gpu_call *call, int code) {
  const weft_gpu_link *link = &call->link;
  while (call->staged.count) {
    Staged *staged = &call->staged.items[--call->staged.count];
    if (!code) code = prepare_side(call, &staged->copy, staged->name, WEFT_UPLOAD, WEFT_SLOT_READS);
    weft_scratch_return(link->user_context, staged->allocation);
  }
  return code;
}
