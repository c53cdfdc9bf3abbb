// The program's own VkBuffers, for as long as a halide_buffer_t wraps each.
#include "runtime/gpu/vulkan/device.h"
#include "runtime/os/libc.h"

typedef struct weft_vk_wrapped {
  struct weft_vk_wrapped *next; // The newest first.
  VkBuffer buffer;
  uint64_t address, bytes;
  uint64_t begin, end; // What that buffer covers of them.
  uint64_t field;      // The `device` of the buffer that wraps it.
} Wrapped;

WEFT_INTERNAL bool weft_vk_wrap(weft_gpu_link *link, VkBuffer buffer, uint64_t offset,
                                weft_span span, uint64_t *address) {
  weft_vk_device *device = weft_vk_device_of(link);
  if (weft_vk_owns(&device->vk, buffer))
    return weft_gpu_fail(link, "that VkBuffer is the runtime's own; use halide_device_crop");
  // The nearest thing to a buffer's size that Vulkan tells. It may be rounded up.
  VkMemoryRequirements needs;
  device->vk.GetBufferMemoryRequirements(device->vk.handle, buffer, &needs);
  if (offset >= needs.size || (uint64_t)span.bytes > needs.size - offset)
    return weft_gpu_fail(link,
                         "the VkBuffer is too short: it needs %" PRId64 " bytes at offset %" PRIu64
                         ", and has %" PRIu64,
                         span.bytes, offset, needs.size);
  const Wrapped *same = device->wrapped;
  while (same && same->buffer != buffer) same = same->next;
  bool is_known = same && !weft_vk_has_addresses(&device->vk);
  uint64_t start = is_known ? same->address : weft_vk_address(link, buffer);
  Wrapped *made = malloc(sizeof *made);
  if (!made) return weft_gpu_fail(link, "the host is out of memory");
  *address = start + offset - span.begin;
  *made =
      (Wrapped){device->wrapped, buffer, start, needs.size, offset, offset + span.bytes, *address};
  device->wrapped = made;
  return true;
}

WEFT_INTERNAL bool weft_vk_remove_wrapped(weft_vk_device *device, uint64_t address) {
  Wrapped **at = &device->wrapped;
  while (*at && (*at)->field != address) at = &(*at)->next;
  Wrapped *old = *at;
  if (!old) return false;
  *at = old->next;
  free(old);
  // Recording a call is what finds out whether its addresses are still good.
  weft_vk_forget_batches(&device->vk);
  return true;
}

WEFT_INTERNAL bool weft_vk_find_wrapped(const weft_vk_device *device, uint64_t address,
                                        int64_t bytes, weft_vk_place *place) {
  for (const Wrapped *w = device->wrapped; w; w = w->next) {
    uint64_t offset = address - w->address;
    if (offset >= w->bytes || (uint64_t)bytes > w->bytes - offset) continue;
    *place = (weft_vk_place){address, w->address, w->bytes - offset, w->buffer, offset};
    return true;
  }
  return false;
}

// The VkBuffer's own size is not known, and may be more than a binding can take.
WEFT_INTERNAL void weft_vk_trim_wrapped(const weft_vk_device *device, weft_vk_region *region) {
  region->begin = region->at;
  region->end = region->at + 1;
  for (const Wrapped *w = device->wrapped; w; w = w->next) {
    if (w->buffer != region->buffer || region->at < w->begin || region->at >= w->end) continue;
    if (w->begin < region->begin) region->begin = w->begin;
    if (w->end > region->end) region->end = w->end;
  }
  region->begin &= -(uint64_t)4;
  region->end = (region->end + 3) & -(uint64_t)4;
}

WEFT_INTERNAL void weft_vk_grow_wrapped(weft_vk_device *device, const weft_vk_place *place,
                                        int64_t bytes) {
  uint64_t begin = place->offset, end = begin + (uint64_t)bytes;
  Wrapped *grows = NULL;
  for (Wrapped *w = device->wrapped; w; w = w->next) {
    if (w->buffer != place->buffer) continue;
    if (w->begin <= begin && end <= w->end) return;
    if (!grows || (w->begin < end && begin < w->end)) grows = w;
  }
  if (!grows) return;
  if (begin < grows->begin) grows->begin = begin;
  if (end > grows->end) grows->end = end;
  weft_vk_forget_batches(&device->vk);
}
