// Creates a device, or takes the program's, and makes and destroys the objects that all work needs.
#include "runtime/gpu/vulkan/device.h"
#include "runtime/os/libc.h"

enum { MOST_FAMILIES = 32 };

// Chooses a family for the runtime's own device, and checks the one of the program's.
static bool find_queue_family(weft_gpu_link *link, const weft_vk_instance *instance) {
  weft_vk_context *context = &weft_vk_device_of(link)->context;
  VkQueueFamilyProperties families[MOST_FAMILIES];
  uint32_t count = MOST_FAMILIES;
  instance->GetPhysicalDeviceQueueFamilyProperties(context->physical, &count, families);
  // One without graphics answers sooner, and does not wait behind a desktop's drawing.
  int best = -1;
  for (int i = 0; i < (int)count; i++) {
    if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
    if (context->device && (uint32_t)i != context->family) continue;
    if (best < 0 || (families[best].queueFlags & ~families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT))
      best = i;
  }
  const char *name = weft_vk(link)->properties.deviceName;
  if (best < 0 && context->device)
    return weft_gpu_fail(link, "queue family %u of %s cannot compute", context->family, name);
  if (best < 0) return weft_gpu_fail(link, "%s lacks a compute queue", name);
  context->family = (uint32_t)best;
  weft_vk(link)->timestamp_bits = families[best].timestampValidBits;
  return true;
}

static void find_functions(weft_vk_session *vk, const weft_vk_instance *instance, VkDevice handle) {
#define X(name) vk->name = (PFN_vk##name)instance->GetDeviceProcAddr(handle, "vk" #name);
  WEFT_VK_DEVICE_FUNCTIONS(X)
#undef X
}

static bool create_device(weft_gpu_link *link, const weft_vk_instance *instance) {
  weft_vk_session *vk = weft_vk(link);
  weft_vk_context *context = &weft_vk_device_of(link)->context;
  vk->is_1_1 |= instance->version < VK_API_VERSION_1_2;
  weft_vk_features use;
  if (!weft_vk_examine(link, instance, NULL, &use)) return false;
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = context->family, .queueCount = 1,
                                   .pQueuePriorities = (float[]){1}};
  VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             &use.v10,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = use.extension_count,
                             .ppEnabledExtensionNames = use.extensions};
  if (!weft_vk_check(link, "vkCreateDevice",
                     instance->CreateDevice(context->physical, &info, NULL, &context->device)))
    return false;
  find_functions(vk, instance, context->device);
  vk->GetDeviceQueue(context->device, context->family, 0, &context->queue);
  return true;
}

// Vulkan cannot say which features a device was created with, so only the program can.
static bool adopt_device(weft_gpu_link *link, const weft_vk_instance *instance) {
  VkDevice handle = weft_vk_device_of(link)->context.device;
  weft_vk_session *vk = weft_vk(link);
  // Nor can it say its instance's version, but that shows in which functions there are.
  if (!instance->GetDeviceProcAddr(handle, "vkTrimCommandPool"))
    return weft_gpu_fail(
        link, "it has no vkTrimCommandPool; create its instance with apiVersion 1.1 or later");
  find_functions(vk, instance, handle);
  vk->is_1_1 |= !vk->WaitSemaphores;
  const VkDeviceCreateInfo *created =
      weft_vulkan_device_info ? weft_vulkan_device_info(link->user_context, handle) : NULL;
  weft_vk_features use;
  return weft_vk_examine(link, instance, created, &use);
}

WEFT_INTERNAL bool weft_vk_create_layout(weft_gpu_link *link, const VkDescriptorSetLayout *set,
                                         VkPipelineLayout *layout) {
  VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * WEFT_VK_PUSH_WORDS};
  VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                     .setLayoutCount = set != NULL, set, 1, &range};
  return WEFT_VK_CREATE(link, PipelineLayout, &info, layout);
}

static bool create_objects(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  VkSemaphoreTypeCreateInfo timeline = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                        .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline};
  VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                  .queueFamilyIndex = weft_vk_device_of(link)->context.family};
  return (!vk->has_timelines || WEFT_VK_CREATE(link, Semaphore, &semaphore, &vk->timeline)) &&
         WEFT_VK_CREATE(link, CommandPool, &pool, &vk->commands) &&
         weft_vk_create_layout(link, NULL, &vk->layout);
}

static bool open_device(weft_gpu_link *link, const weft_vk_instance *instance) {
  weft_vk_session *vk = weft_vk(link);
  const weft_vk_context *context = &weft_vk_device_of(link)->context;
  instance->GetPhysicalDeviceProperties(context->physical, &vk->properties);
  if (vk->properties.apiVersion < VK_API_VERSION_1_1)
    return weft_gpu_fail(link, "%s has Vulkan 1.0, and Weft needs 1.1; update its driver",
                         vk->properties.deviceName);
  vk->is_1_1 = vk->properties.apiVersion < VK_API_VERSION_1_2;
  if (!find_queue_family(link, instance) ||
      !(context->device ? adopt_device : create_device)(link, instance))
    return false;
  vk->handle = context->device;
  weft_vk_configure_memory(vk);
  return create_objects(link);
}

WEFT_INTERNAL bool weft_vk_open_device(weft_gpu_link *link, const weft_vk_instance *instance) {
  if (!open_device(link, instance)) {
    weft_vk_close_device(link);
    return false;
  }
  if (link->debug)
    weft_say(link->user_context, "weft:   open %s\n", weft_vk(link)->properties.deviceName);
  return true;
}

WEFT_INTERNAL void weft_vk_close_device(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  if (vk->handle) {
    (void)weft_vk_finish(link, vk->submitted); // A lost device fails this, and runs nothing more.
    vk->DestroyCommandPool(vk->handle, vk->commands, NULL);
    for (const weft_vk_batch *batch = vk->batches; batch < vk->batches + WEFT_VK_BATCHES; batch++) {
      vk->DestroyFence(vk->handle, batch->fence, NULL);
      vk->DestroyDescriptorPool(vk->handle, batch->descriptors, NULL);
    }
    weft_vk_free_all(vk);
    vk->DestroyPipelineLayout(vk->handle, vk->baseline_layout, NULL);
    vk->DestroyDescriptorSetLayout(vk->handle, vk->set_layout, NULL);
    vk->DestroyQueryPool(vk->handle, vk->timestamps, NULL);
    vk->DestroyPipelineLayout(vk->handle, vk->layout, NULL);
    vk->DestroySemaphore(vk->handle, vk->timeline, NULL);
    if (weft_vk_device_of(link)->ordinal >= 0) vk->DestroyDevice(vk->handle, NULL);
  }
  for (int i = 0; i < WEFT_VK_BATCHES; i++) free(vk->batches[i].key);
  memset(vk, 0, sizeof *vk);
}
