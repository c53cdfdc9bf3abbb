// A program that gives the runtime its own devices: the one that the user context points to.
#include "runtime/include/weft_vulkan_abi.h"
#include "tests/vulkan/caller.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct Gpu {
  VkInstance instance;
  VkPhysicalDevice physical;
  VkDevice device;
  VkQueue queue;
  uint32_t family;
  int code;
  bool tells; // Whether the runtime may see `info`.
  VkDeviceCreateInfo info;
  VkPhysicalDeviceFeatures v10;
  VkPhysicalDeviceBufferDeviceAddressFeatures addresses;
  VkPhysicalDeviceTimelineSemaphoreFeatures timeline;
} Gpu;

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

int halide_vulkan_acquire_context(void *user_context,
                                  struct halide_vulkan_memory_allocator **allocator,
                                  VkInstance *instance, VkDevice *device,
                                  VkPhysicalDevice *physical, VkQueue *queue, uint32_t *family,
                                  VkDebugUtilsMessengerEXT *messenger, bool create) {
  (void)create;
  const Gpu *gpu = user_context;
  if (gpu->code) return gpu->code;
  *allocator = NULL;
  *instance = gpu->instance;
  *device = gpu->device;
  *physical = gpu->physical;
  *queue = gpu->queue;
  *family = gpu->family;
  *messenger = NULL;
  CHECK(!pthread_mutex_lock(&lock));
  return 0;
}

int halide_vulkan_release_context(void *user_context, VkInstance instance, VkDevice device,
                                  VkQueue queue, VkDebugUtilsMessengerEXT messenger) {
  const Gpu *gpu = user_context;
  CHECK(instance == gpu->instance && device == gpu->device && queue == gpu->queue && !messenger);
  CHECK(!pthread_mutex_unlock(&lock));
  return 0;
}

const VkDeviceCreateInfo *weft_vulkan_device_info(void *user_context, VkDevice device);
const VkDeviceCreateInfo *weft_vulkan_device_info(void *user_context, VkDevice device) {
  Gpu *gpu = user_context;
  CHECK(device == gpu->device);
  return gpu->tells ? &gpu->info : NULL;
}

static Gpu *create(uint32_t version, bool addresses) {
  Gpu *gpu = calloc(1, sizeof *gpu);
  const char *layer = getenv("HL_VK_LAYERS");
  VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = version};
  VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application, .enabledLayerCount = layer != NULL,
                               .ppEnabledLayerNames = &layer};
  CHECK(gpu && !vkCreateInstance(&info, NULL, &gpu->instance));
  CHECK(vkEnumeratePhysicalDevices(gpu->instance, &(uint32_t){1}, &gpu->physical) >= 0);

  static const float priority = 1;
  static const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                                .queueCount = 1, .pQueuePriorities = &priority};
  gpu->v10.shaderInt64 = version >= VK_API_VERSION_1_2;
  gpu->addresses = (VkPhysicalDeviceBufferDeviceAddressFeatures){
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES, NULL, addresses};
  gpu->timeline = (VkPhysicalDeviceTimelineSemaphoreFeatures){
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, &gpu->addresses, VK_TRUE};
  gpu->info = (VkDeviceCreateInfo){
      VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, version >= VK_API_VERSION_1_2 ? &gpu->timeline : NULL,
      .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue, .pEnabledFeatures = &gpu->v10};
  CHECK(!vkCreateDevice(gpu->physical, &gpu->info, NULL, &gpu->device));
  vkGetDeviceQueue(gpu->device, 0, 0, &gpu->queue);
  return gpu;
}

// The validation layer speaks if the runtime has left anything, or has destroyed the device itself.
static void destroy(Gpu *gpu) {
  release_device(gpu);
  vkDestroyDevice(gpu->device, NULL);
  vkDestroyInstance(gpu->instance, NULL);
  free(gpu);
  CHECK(!pthread_mutex_trylock(&lock) && !pthread_mutex_unlock(&lock));
}

static int call(Gpu *gpu, int gain) {
  halide_buffer_t *src = ramp(), *dst = ramp();
  int code = fan(gpu, src, gain, dst);
  CHECK(code || (!halide_copy_to_host(gpu, dst) && is_fanned((int32_t *)dst->host, gain)));
  weft_buffer_free(src);
  weft_buffer_free(dst);
  return code;
}

static void pipelines_run_on_the_programs_device(void) {
  for (int round = 0; round < 4; round++) {
    bool addresses = round < 2;
    Gpu *gpu = create(round < 3 ? VK_API_VERSION_1_2 : VK_API_VERSION_1_1, addresses);
    // A driver may offer newer functions than were asked for, and so hide the instance's version.
    gpu->tells =
        round == 3 ? vkGetDeviceProcAddr(gpu->device, "vkWaitSemaphores") != NULL : round > 0;
    Mapped out = mapped_new(gpu->physical, gpu->device, N, addresses);
    halide_buffer_t *src = ramp(), *dst = bare();
    CHECK(!halide_vulkan_wrap_vk_buffer(gpu, dst, (uintptr_t)out.buffer));
    CHECK(!fan(gpu, src, 3, dst) && !vkQueueWaitIdle(gpu->queue) && is_fanned(out.values, 3));
    weft_buffer_free(src);
    weft_buffer_free(dst);
    mapped_free(out);
    release_device(gpu);
    CHECK(!call(gpu, 4));
    destroy(gpu);
  }
  CHECK(said_nothing());
}

static void two_devices_keep_their_buffers_apart(void) {
  Gpu *first = create(VK_API_VERSION_1_2, true), *second = create(VK_API_VERSION_1_2, true);
  for (int gain = 0; gain < 4; gain++) CHECK(!call(gain % 2 ? second : first, gain));
  halide_buffer_t *src = ramp(), *dst = ramp();
  ((int32_t *)src->host)[3] = -1;
  CHECK(checked_fan(second, src, 1, dst) == -27 && said("negative sample"));
  CHECK(!halide_device_free(second, src) && !halide_device_free(second, dst));
  CHECK(!halide_copy_to_device(first, src, halide_vulkan_device_interface()));
  CHECK(fan(second, src, 1, ramp()) == -29 && said("cannot use src") && said("another device"));
  weft_buffer_free(src);
  destroy(first);
  CHECK(!call(second, 7));
  destroy(second);
}

static void what_a_device_lacks_is_named(void) {
  Gpu *gpu = create(VK_API_VERSION_1_0, false);
  // A driver may offer newer functions than were asked for, and then nothing is lacking.
  if (!vkGetDeviceProcAddr(gpu->device, "vkTrimCommandPool"))
    CHECK(call(gpu, 1) == -29 && said("apiVersion 1.1") && said("halide_vulkan_acquire_context"));
  destroy(gpu);

  gpu = create(VK_API_VERSION_1_2, false);
  gpu->tells = true;
  gpu->family = 31;
  CHECK(call(gpu, 1) == -29 && said("queue family 31"));
  gpu->family = 0;
  // As from release 0.1.0, with no baseline form.
  weft_kernel kernel = {"old"};
  weft_gpu_module module = {NULL, weft_vulkan_adapter, "p", .kernels = &kernel, .kernel_count = 1};
  weft_gpu_call *begun = NULL;
  CHECK(weft_gpu_begin(gpu, &module, &begun) == -29 && said("old needs bufferDeviceAddress"));
  destroy(gpu);

  gpu = create(VK_API_VERSION_1_2, true);
  gpu->tells = true;
  kernel = (weft_kernel){"bytes", .needs = 1 << WEFT_VK_INT8};
  CHECK(weft_gpu_begin(gpu, &module, &begun) == -29 && said("bytes needs shaderInt8"));
  destroy(gpu);
}

static void a_bad_hook_is_an_error(void) {
  CHECK(call(&(Gpu){.code = 7}, 1) == -29 && said("halide_vulkan_acquire_context returned 7"));
  CHECK(call(&(Gpu){0}, 1) == -29 && said("a handle is null"));
  Gpu *gpu = create(VK_API_VERSION_1_2, true), other = *gpu;
  other.queue = (VkQueue)&other;
  CHECK(!call(gpu, 1) && call(&other, 1) == -29 && said("another queue"));
  destroy(gpu);
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(pipelines_run_on_the_programs_device),
      CASE(two_devices_keep_their_buffers_apart),
      CASE(what_a_device_lacks_is_named),
      CASE(a_bad_hook_is_an_error),
  };
  return has_device() ? run_cases(cases, COUNT(cases), argc, argv) : 77;
}
