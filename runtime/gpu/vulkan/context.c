// Which Vulkan device a call uses: the one that the program's halide_vulkan_acquire_context gives,
// or else one of the runtime's own instance.
#include "runtime/gpu/interface.h"
#include "runtime/gpu/vulkan/device.h"
#include "runtime/os/libc.h"

// No driver's addresses use the top byte, but to extend their sign.
enum { TAG_SHIFT = 56 };

// Its lock guards opening, closing and each device's `links`. Nobody waits for a device's lock
// while holding it, since a device may be lent for any time.
static struct {
  weft_mutex lock;
  weft_vk_instance instance;
  weft_vk_device *_Atomic devices[WEFT_VK_MOST_DEVICES]; // Made in order, and never freed.
  int preferred; // 1 + the device to use when the caller names none, or 0 until that is known.
} state;

#define each_device(device)                                                                        \
  for (int at = 0; at < WEFT_VK_MOST_DEVICES && (device = state.devices[at]); at++)

static int release_unused(void *user_context) {
  return weft_table_release_unused(weft_vulkan_adapter(), user_context);
}

static weft_vk_device *vacant_record(weft_gpu_link *link) {
  static struct halide_device_allocation_pool pool = {release_unused};
  int count = 0;
  weft_vk_device *device = NULL;
  each_device(device) {
    if (!device->vk.handle && !device->links) return device;
    count++;
  }
  if (count == WEFT_VK_MOST_DEVICES) {
    weft_gpu_fail(link, "%d devices are open; call halide_device_release for some", count);
    return NULL;
  }
  if (!(device = calloc(1, sizeof *device))) {
    weft_gpu_fail(link, "the host is out of memory");
    return NULL;
  }
  device->tag = (uint64_t)count << TAG_SHIFT;
  if (!count) halide_register_device_allocation_pool(&pool);
  return state.devices[count] = device;
}

static bool join(weft_gpu_link *link, weft_vk_device *device) {
  device->links++;
  link->device = &device->base;
  return true;
}

static bool open_and_join(weft_gpu_link *link, const weft_vk_instance *instance, int ordinal,
                          weft_vk_context context) {
  weft_vk_device *device = vacant_record(link);
  if (!device) return false;
  device->ordinal = ordinal;
  device->context = context;
  link->device = &device->base;
  if (weft_vk_open_device(link, instance)) return join(link, device);
  link->device = NULL;
  return false;
}

// ---- The runtime's own devices

static void close_unused_instance(void) {
  const weft_vk_device *device = NULL;
  each_device(device) {
    if (device->vk.handle && device->ordinal >= 0) return;
  }
  weft_vk_close_instance(&state.instance);
  state.preferred = 0;
}

static int choose(weft_gpu_link *link) {
  int asked = link->ordinal >= 0 ? link->ordinal : halide_get_gpu_device(link->user_context);
  if (asked >= state.instance.count) {
    weft_gpu_fail(link,
                  "HL_GPU_DEVICE or halide_set_gpu_device asks for device %d, but the last is %d",
                  asked, state.instance.count - 1);
    return -1;
  }
  if (asked < 0 && !state.preferred)
    state.preferred = 1 + weft_vk_preferred_device(link, &state.instance);
  return asked < 0 ? state.preferred - 1 : asked;
}

static bool join_own(weft_gpu_link *link, bool create) {
  if (!state.instance.handle && !create) return true;
  if (!state.instance.handle && !weft_vk_open_instance(link, &state.instance)) return false;
  int ordinal = choose(link);
  if (ordinal < 0) return !create;
  weft_vk_device *device = NULL;
  each_device(device) {
    if (device->vk.handle && device->ordinal == ordinal) return join(link, device);
  }
  weft_vk_context context = {state.instance.handle, .physical = state.instance.physical[ordinal]};
  return !create || open_and_join(link, &state.instance, ordinal, context);
}

static bool open_own(weft_gpu_link *link, bool create) {
  weft_lock(&state.lock);
  bool good = join_own(link, create);
  if (!link->device) close_unused_instance();
  weft_unlock(&state.lock);
  return good;
}

static void leave(weft_vk_device *device) {
  weft_lock(&state.lock);
  device->links--;
  weft_unlock(&state.lock);
}

// These two are public, so that shared objects that interpose one another agree on the device.
WEFT_PUBLIC bool weft_vk_lend(weft_gpu_link *link, bool create) {
  if (!open_own(link, create)) return false;
  weft_vk_device *device = weft_vk_device_of(link);
  if (!device) return true;
  weft_lock_recursive(&device->lock);
  device->loans++;
  return true;
}

WEFT_PUBLIC void weft_vk_take_back(VkDevice handle) {
  weft_vk_device *device = NULL;
  each_device(device) {
    if (!weft_try_lock_recursive(&device->lock)) continue; // Another thread has it.
    bool lent = device->loans && device->context.device == handle;
    device->loans -= lent;
    weft_unlock_recursive(&device->lock);
    if (!lent) continue;
    weft_unlock_recursive(&device->lock);
    leave(device);
  }
}

// ---- The program's devices

// Beside Halide's runtime the hooks are its own, or were written for it, and give a device without
// the features that Weft needs.
static bool is_hooked(void) {
  weft_vk_acquire_hook *volatile linked = halide_vulkan_acquire_context;
  return linked && !WEFT_IS_OWN(halide_vulkan_acquire_context, weft_vk_default_acquire) &&
         !weft_is_beside_halide(WEFT_DRIVER_VULKAN);
}

static void call_release_hook(void *user_context, const weft_vk_context *c) {
  if (halide_vulkan_release_context)
    halide_vulkan_release_context(user_context, c->instance, c->device, c->queue, c->messenger);
}

static bool join_given(weft_gpu_link *link, bool create, const weft_vk_context *given) {
  if (!given->instance || !given->device || !given->physical || !given->queue)
    return !create || weft_gpu_fail(link, "a handle is null");
  weft_vk_device *device = NULL;
  each_device(device) {
    if (!device->vk.handle || device->context.device != given->device) continue;
    // Blocks are reused without a wait, which is safe only while all work goes on one queue.
    if (device->context.queue == given->queue) return join(link, device);
    return weft_gpu_fail(link, "it came with another queue before");
  }
  weft_vk_instance instance;
  return !create || (weft_vk_adopt_instance(link, &instance, given->instance) &&
                     open_and_join(link, &instance, -1, *given));
}

static bool open_given(weft_gpu_link *link, bool create) {
  struct halide_vulkan_memory_allocator *allocator = NULL;
  weft_vk_context c = {0};
  int code = halide_vulkan_acquire_context(link->user_context, &allocator, &c.instance, &c.device,
                                           &c.physical, &c.queue, &c.family, &c.messenger, create);
  if (code) return weft_gpu_fail(link, "halide_vulkan_acquire_context returned %d", code);
  weft_lock(&state.lock);
  bool good = join_given(link, create, &c);
  weft_unlock(&state.lock);
  link->own[WEFT_VK_OWN_HOOKED] = link->device;
  if (!link->device) call_release_hook(link->user_context, &c);
  if (!good)
    weft_append(link->why, sizeof link->why, " (the device from halide_vulkan_acquire_context)");
  return good;
}

// ---- Both kinds of device

WEFT_INTERNAL bool weft_vk_open(weft_gpu_link *link, bool create) {
  return link->ordinal < 0 && is_hooked() ? open_given(link, create) : open_own(link, create);
}

WEFT_INTERNAL void weft_vk_close(weft_gpu_link *link) {
  weft_vk_context context = weft_vk_device_of(link)->context;
  leave(weft_vk_device_of(link));
  if (link->own[WEFT_VK_OWN_HOOKED]) call_release_hook(link->user_context, &context);
}

WEFT_INTERNAL void weft_vk_release(weft_gpu_link *link, bool buffers_remain) {
  weft_vk_device *device = weft_vk_device_of(link);
  weft_lock_recursive(&device->lock);
  bool in_use = buffers_remain || device->wrapped || device->vk.programs;
  weft_lock(&state.lock);
  if (!in_use && device->links == 1) weft_vk_close_device(link);
  close_unused_instance();
  weft_unlock(&state.lock);
  weft_unlock_recursive(&device->lock);
}

WEFT_INTERNAL void weft_vk_unwrap(uint64_t address) {
  weft_vk_device *device = NULL;
  each_device(device) {
    weft_lock_recursive(&device->lock);
    bool found = weft_vk_remove_wrapped(device, address);
    weft_unlock_recursive(&device->lock);
    if (found) return;
  }
}

WEFT_INTERNAL bool weft_vk_enumerate(weft_gpu_link *link, char *text, size_t size,
                                     int *device_count) {
  weft_lock(&state.lock);
  bool good = state.instance.handle || weft_vk_open_instance(link, &state.instance);
  uint32_t version = state.instance.version;
  if (good)
    weft_append(text, size, "loader %u.%u.%u\n", VK_API_VERSION_MAJOR(version),
                VK_API_VERSION_MINOR(version), VK_API_VERSION_PATCH(version));
  *device_count = state.instance.count;
  weft_unlock(&state.lock);
  return good;
}
