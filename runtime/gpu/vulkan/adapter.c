// The Vulkan adapter's table. Its functions take a device's lock, and leave the work to the other
// files here.
#include "runtime/gpu/interface.h"
#include "runtime/gpu/vulkan/program.h"
#include "runtime/os/libc.h"

static void lock(const weft_gpu_link *link) { weft_lock_recursive(&weft_vk_device_of(link)->lock); }

static bool unlock(const weft_gpu_link *link, bool result) {
  weft_unlock_recursive(&weft_vk_device_of(link)->lock);
  return result;
}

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

static bool accepts(weft_gpu_link *link, uint64_t address, int64_t bytes) {
  weft_vk_place place;
  lock(link);
  bool found = weft_vk_find(link, address, bytes, &place);
  if (found) weft_vk_grow_wrapped(weft_vk_device_of(link), &place, bytes);
  return unlock(link, found);
}

static bool wrap(weft_gpu_link *link, uint64_t handle, uint64_t offset, weft_span span,
                 uint64_t *address) {
  lock(link);
  return unlock(link, weft_vk_wrap(link, (VkBuffer)handle, offset, span, address));
}

static bool copy(weft_gpu_link *link, weft_direction direction, const weft_rows *rows) {
  void **losses = &link->own[WEFT_VK_OWN_LOSSES];
  lock(link);
  if (!*losses) *losses = (void *)(1 + weft_vk(link)->losses);
  bool good = weft_vk_copy(link, direction, rows);
  if (!good) *losses = NULL;
  return unlock(link, good);
}

// Copies of all links share a batch, so another link may be the one that fails to send these.
static bool end_copies(weft_gpu_link *link, bool good) {
  uintptr_t before = (uintptr_t)link->own[WEFT_VK_OWN_LOSSES];
  link->own[WEFT_VK_OWN_LOSSES] = NULL;
  return good && (!before || before == 1 + weft_vk(link)->losses ||
                  weft_gpu_fail(link, "the driver failed while another thread was submitting it"));
}

static bool flush(weft_gpu_link *link) {
  lock(link);
  return unlock(link, end_copies(link, weft_vk_send_copies(link)));
}

static bool wait_for_all(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  lock(link);
  bool good = end_copies(link, weft_vk_finish_copies(link));
  uint64_t serial = vk->submitted;
  if (!good || serial <= vk->finished) return unlock(link, good);
  // Another thread could reset a fence while this one waits for it.
  if (!vk->timeline) return unlock(link, weft_vk_finish(link, serial));
  unlock(link, true); // Other threads may submit meanwhile.
  if (!weft_vk_await(link, serial)) return false;
  lock(link);
  if (serial > vk->finished) vk->finished = serial;
  return unlock(link, true);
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
  if (vk->features & WEFT_VK_UPGRADE_FEATURES) {
    weft_append(text, size, "matrix products use: ");
    weft_vk_append_features(text, size, vk->features & WEFT_VK_UPGRADE_FEATURES);
    weft_append(text, size, "\n");
  }
  if (~vk->features & WEFT_VK_IMPLIED_FEATURES)
    weft_append(text, size, "all kernels run in their baseline form, with %u bindings of %u MiB\n",
                weft_vk_binding_count(vk), limits->maxStorageBufferRange >> 20);
  int32_t enough = vk->features | WEFT_VK_UPGRADE_FEATURES;
  if (enough != (1 << WEFT_VK_FEATURE_COUNT) - 1) {
    weft_append(text, size, "lacks what some kernels need: ");
    weft_vk_append_features(text, size, ~enough);
    weft_append(text, size, "\n");
  }
  if (vk->caps_loops)
    weft_append(text, size, "a call fails if one thread loops more than 65,535 times\n");
  (void)snprintf(features, 64, "vulkan");
}

WEFT_GPU_INTERFACE(table, weft_vulkan_adapter, "vulkan");

// Not halide_vulkan_device_interface, which may be Halide's.
static const struct halide_device_interface_t *interface(void) { return &table.interface; }

WEFT_PUBLIC const weft_gpu_adapter *weft_vulkan_adapter(void) {
  static const weft_gpu_adapter adapter = {
      .name = "Vulkan",
      .feature = "vulkan",
      .interface = interface,
      .open = weft_vk_open,
      .close = weft_vk_close,
      .load = load,
      .unload = unload,
      .allocate = allocate,
      .free = free_block,
      .accepts = accepts,
      .wrap = wrap,
      .unwrap = weft_vk_unwrap,
      .copy = copy,
      .flush = flush,
      .submit = submit,
      .time = time_launch,
      .wait = wait_for_all,
      .release = weft_vk_release,
      .enumerate = weft_vk_enumerate,
      .describe = describe,
      .self_test = &weft_vk_self_test,
  };
  return &adapter;
}
