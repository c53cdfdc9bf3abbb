// The Vulkan functions that programs call.
//
// They are an archive member of their own, which is linked only if the program names one. Halide's
// Vulkan pipelines can use none of these definitions, and otherwise keep their own.
#include "runtime/gpu/interface.h"
#include "runtime/gpu/shared.h"
#include "runtime/gpu/vulkan/device.h"

WEFT_PUBLIC const struct halide_device_interface_t *halide_vulkan_device_interface(void) {
  return weft_vulkan_adapter()->interface();
}

// ---- The context

WEFT_PUBLIC WEFT_WATCHED int WEFT_HOOK(halide_vulkan_acquire_context)(
    void *user_context, struct halide_vulkan_memory_allocator **allocator, VkInstance *instance,
    VkDevice *device, VkPhysicalDevice *physical, VkQueue *queue, uint32_t *family,
    VkDebugUtilsMessengerEXT *messenger, bool create) {
  if (weft_is_beside_halide(WEFT_DRIVER_VULKAN))
    return weft_report(user_context, halide_error_code_gpu_device_error,
                       "Vulkan: Weft's halide_vulkan_ functions have replaced those that Halide's "
                       "pipelines need; put Halide's archive first on the link line");
  weft_gpu_link link;
  weft_link_init(&link, weft_vulkan_adapter(), user_context);
  if (!weft_vk_lend(&link, create))
    return weft_report(user_context, halide_error_code_gpu_device_error,
                       "Vulkan: cannot open a device: %s", link.why);
  weft_vk_context context = link.device ? weft_vk_device_of(&link)->context : (weft_vk_context){0};
  if (allocator) *allocator = NULL;
  if (instance) *instance = context.instance;
  if (device) *device = context.device;
  if (physical) *physical = context.physical;
  if (queue) *queue = context.queue;
  if (family) *family = context.family;
  if (messenger) *messenger = NULL;
  return 0;
}

#ifdef __ELF__
WEFT_PUBLIC weft_vk_acquire_hook weft_vk_default_acquire
    __attribute__((alias("halide_vulkan_acquire_context")));
#else
WEFT_PUBLIC const VkDeviceCreateInfo *WEFT_HOOK(weft_vulkan_device_info)(void *user_context,
                                                                         VkDevice device) {
  (void)user_context, (void)device;
  return NULL;
}
#endif

WEFT_PUBLIC int WEFT_HOOK(halide_vulkan_release_context)(void *user_context, VkInstance instance,
                                                         VkDevice device, VkQueue queue,
                                                         VkDebugUtilsMessengerEXT messenger) {
  (void)user_context, (void)instance, (void)queue, (void)messenger;
  weft_vk_take_back(device);
  return 0;
}

// ---- Buffers

WEFT_PUBLIC int weft_vulkan_wrap_at(void *user_context, halide_buffer_t *buffer, uint64_t vk_buffer,
                                    uint64_t offset) {
  return weft_table_wrap(weft_vulkan_adapter(), user_context, buffer, vk_buffer, offset);
}

WEFT_PUBLIC int halide_vulkan_wrap_vk_buffer(void *user_context, halide_buffer_t *buffer,
                                             uint64_t vk_buffer) {
  return weft_vulkan_wrap_at(user_context, buffer, vk_buffer, 0);
}

WEFT_PUBLIC int halide_vulkan_detach_vk_buffer(void *user_context, halide_buffer_t *buffer) {
  return halide_device_detach_native(user_context, buffer);
}

// Of a buffer's lowest element, or all zero.
static weft_vk_place place_of(void *user_context, const halide_buffer_t *buffer) {
  weft_vk_place place = {0};
  weft_gpu_link link;
  weft_link_init(&link, weft_vulkan_adapter(), user_context);
  if (!buffer || !buffer->device_interface ||
      !weft_same_interface(buffer->device_interface, link.adapter->interface()) ||
      !weft_link_open(&link, false) || !link.device)
    return place;
  weft_lock_recursive(&weft_vk_device_of(&link)->lock);
  weft_vk_find(&link, buffer->device + weft_buffer_span(buffer).begin, 0, &place);
  weft_unlock_recursive(&weft_vk_device_of(&link)->lock);
  link.adapter->close(&link);
  return place;
}

WEFT_PUBLIC uintptr_t halide_vulkan_get_vk_buffer(void *user_context, halide_buffer_t *buffer) {
  return (uintptr_t)place_of(user_context, buffer).buffer;
}

WEFT_PUBLIC uint64_t weft_vulkan_get_offset(void *user_context, halide_buffer_t *buffer) {
  return place_of(user_context, buffer).offset;
}
