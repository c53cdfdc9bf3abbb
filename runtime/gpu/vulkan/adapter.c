// The Vulkan adapter's entry points. They own the state, take the locks, and leave the work to the
// other files here.
#include "runtime/gpu/interface.h"
#include "runtime/gpu/vulkan/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Its lock comes before a device's, and guards opening, closing and each device's `links`.
static struct {
  pthread_mutex_t lock;
  weft_vk_instance instance;
  weft_vk_device *devices[WEFT_VK_MOST_DEVICES];
  int preferred; // 1 + the device to use when the caller names none, or 0 until that is known.
} state = {PTHREAD_MUTEX_INITIALIZER};

static weft_vk_device *device_of(const weft_gpu_link *link) {
  return (weft_vk_device *)link->device;
}

static void lock(const weft_gpu_link *link) { pthread_mutex_lock(&device_of(link)->lock); }

static bool unlock(const weft_gpu_link *link, bool result) {
  pthread_mutex_unlock(&device_of(link)->lock);
  return result;
}

// ---- Opening and closing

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

static bool join_device(weft_gpu_link *link, bool create) {
  if (!state.instance.handle && !create) return true;
  if (!state.instance.handle && !weft_vk_open_instance(link, &state.instance)) return false;
  int ordinal = choose(link);
  if (ordinal < 0) return !create;
  weft_vk_device *device = state.devices[ordinal];
  if (!create && (!device || !device->vk.handle)) return true;
  if (!device) {
    device = state.devices[ordinal] = calloc(1, sizeof *device);
    if (!device) return weft_gpu_fail(link, "the host is out of memory");
    pthread_mutex_init(&device->lock, NULL);
  }
  link->device = &device->base;
  if (!device->vk.handle && !weft_vk_open_device(link, &state.instance, ordinal)) {
    link->device = NULL;
    return false;
  }
  device->links++;
  return true;
}

static bool open_link(weft_gpu_link *link, bool create) {
  pthread_mutex_lock(&state.lock);
  bool opened = join_device(link, create);
  pthread_mutex_unlock(&state.lock);
  return opened;
}

static void close_link(weft_gpu_link *link) {
  pthread_mutex_lock(&state.lock);
  device_of(link)->links--;
  pthread_mutex_unlock(&state.lock);
}

static bool wait_for_all(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  lock(link);
  bool good = weft_vk_finish_copies(link);
  uint64_t serial = vk->submitted;
  if (!good || serial <= vk->finished) return unlock(link, good);
  unlock(link, true); // Other threads may submit meanwhile.
  if (!weft_vk_await(link, serial)) return false;
  lock(link);
  if (serial > vk->finished) vk->finished = serial;
  return unlock(link, true);
}

static void release(weft_gpu_link *link, bool buffers_remain) {
  pthread_mutex_lock(&state.lock);
  if (!buffers_remain && device_of(link)->links == 1 && !weft_vk(link)->programs) {
    (void)wait_for_all(link);
    weft_vk_close_device(link);
  }
  bool used = false;
  for (int i = 0; i < WEFT_VK_MOST_DEVICES; i++)
    used |= state.devices[i] && state.devices[i]->vk.handle;
  if (!used) {
    weft_vk_close_instance(&state.instance);
    state.preferred = 0;
  }
  pthread_mutex_unlock(&state.lock);
}

// ---- Work

static bool load(weft_gpu_link *link, const weft_gpu_module *module, void **program) {
  lock(link);
  return unlock(link, weft_vk_load(link, module, program));
}

static void unload(weft_gpu_link *link, void *program) {
  lock(link);
  weft_vk_unload(link, program);
  unlock(link, true);
}

static bool allocate(weft_gpu_link *link, int64_t bytes, uint64_t *address) {
  weft_vk_place place = {0};
  lock(link);
  bool good = weft_vk_allocate(link, WEFT_VK_HEAP_DEVICE, bytes, &place);
  *address = place.address;
  return unlock(link, good);
}

static bool free_block(weft_gpu_link *link, uint64_t address) {
  lock(link);
  // Recorded barriers depend on where blocks begin and end, and so does the order of copies.
  weft_vk_forget_batches(weft_vk(link));
  bool sent = weft_vk_send_copies(link);
  return unlock(link, weft_vk_free(link, address) && sent);
}

static bool copy(weft_gpu_link *link, weft_direction direction, const weft_rows *rows) {
  lock(link);
  return unlock(link, weft_vk_copy(link, direction, rows));
}

static bool submit(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                   const weft_launch *launches, int count) {
  lock(link);
  return unlock(link, weft_vk_launch(link, module, program, launches, count, NULL));
}

static bool time_launch(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                        const weft_launch *launch, int64_t *nanoseconds) {
  lock(link);
  return unlock(link, weft_vk_launch(link, module, program, launch, 1, nanoseconds));
}

// ---- For the doctor

static bool survey(weft_gpu_link *link, char *text, size_t size, int *device_count) {
  pthread_mutex_lock(&state.lock);
  bool good = state.instance.handle || weft_vk_open_instance(link, &state.instance);
  uint32_t version = state.instance.version;
  if (good)
    weft_append(text, size, "loader %u.%u.%u\n", VK_API_VERSION_MAJOR(version),
                VK_API_VERSION_MINOR(version), VK_API_VERSION_PATCH(version));
  *device_count = state.instance.count;
  pthread_mutex_unlock(&state.lock);
  return good;
}

static void describe(weft_gpu_link *link, char *text, size_t size, char features[64]) {
  const weft_vk_session *vk = weft_vk(link);
  const VkPhysicalDeviceLimits *limits = &vk->properties.limits;
  weft_append(text, size, "%s (%s)\nVulkan %d.%d, driver %s\n", vk->properties.deviceName,
              weft_vk_device_kind(vk->properties.deviceType), link->device->major,
              link->device->minor, vk->driver);
  weft_append(text, size,
              "%" PRId64 " MiB of memory, %u KiB shared and %u threads a block, subgroups of %u\n",
              link->device->memory_bytes >> 20, limits->maxComputeSharedMemorySize >> 10,
              limits->maxComputeWorkGroupInvocations, vk->subgroup_size);
  if (vk->features != (1 << WEFT_VK_FEATURE_COUNT) - 1) {
    weft_append(text, size, "lacks what some kernels need: ");
    weft_vk_append_features(text, size, ~vk->features);
    weft_append(text, size, "\n");
  }
  if (vk->caps_loops)
    weft_append(text, size, "a call fails if one thread loops more than 65,535 times\n");
  (void)snprintf(features, 64, "vulkan");
}

WEFT_GPU_INTERFACE(table, weft_vulkan_adapter, "vulkan");

WEFT_PUBLIC const struct halide_device_interface_t *halide_vulkan_device_interface(void) {
  return &table.interface;
}

WEFT_PUBLIC const weft_gpu_adapter *weft_vulkan_adapter(void) {
  static const weft_gpu_adapter adapter = {
      .name = "Vulkan",
      .feature = "vulkan",
      .interface = halide_vulkan_device_interface,
      .open = open_link,
      .close = close_link,
      .load = load,
      .unload = unload,
      .allocate = allocate,
      .free = free_block,
      .copy = copy,
      .submit = submit,
      .time = time_launch,
      .wait = wait_for_all,
      .release = release,
      .survey = survey,
      .describe = describe,
      .self_test = &weft_vk_self_test,
  };
  return &adapter;
}
