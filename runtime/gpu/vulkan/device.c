// Opens a device with every feature that a kernel might ask for, and closes it again.
#include "runtime/gpu/vulkan/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

WEFT_INTERNAL void weft_vk_append_features(char *text, size_t size, int32_t needs) {
  static const char *const names[] = {
#define X(name, spelling) spelling,
      WEFT_VK_FEATURES(X)
#undef X
  };
  const char *separator = "";
  for (int need = 0; need < WEFT_VK_FEATURE_COUNT; need++) {
    if (!(needs >> need & 1)) continue;
    weft_append(text, size, "%s%s", separator, names[need]);
    separator = ", ";
  }
}

// ---- What a device has

typedef struct Features {
  VkPhysicalDeviceFeatures2 v10;
  VkPhysicalDeviceVulkan11Features v11;
  VkPhysicalDeviceVulkan12Features v12;
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT floats;
} Features;

typedef struct Extensions {
  const char *names[2];
  uint32_t count;
  bool float_atomics;
} Extensions;

static void chain(Features *f, const Extensions *extensions) {
  f->v10.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  f->v10.pNext = &f->v11;
  f->v11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES;
  f->v11.pNext = &f->v12;
  f->v12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
  f->v12.pNext = extensions->float_atomics ? &f->floats : NULL;
  f->floats.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT;
}

static Extensions find_extensions(const weft_vk_instance *instance, VkPhysicalDevice physical) {
  // A device that lists the second must be opened with it.
  static const char *const wanted[] = {VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME,
                                       "VK_KHR_portability_subset"};
  Extensions found = {0};
  uint32_t count = 0;
  instance->EnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
  VkExtensionProperties *all = calloc(count + 1, sizeof *all);
  if (!all || instance->EnumerateDeviceExtensionProperties(physical, NULL, &count, all) < 0)
    count = 0;
  for (int w = 0; w < 2; w++) {
    uint32_t i = 0;
    while (i < count && strcmp(all[i].extensionName, wanted[w]) != 0) i++;
    if (i < count) found.names[found.count++] = wanted[w];
  }
  found.float_atomics = found.names[0] == wanted[0];
  free(all);
  return found;
}

// Only those that kernels use: others, such as robustBufferAccess, cost time.
static Features select_features(weft_vk_session *vk, const Features *have) {
  Features use = {0};
#define TAKE(need, field) vk->features |= (int32_t)(use.field = have->field) << WEFT_VK_##need
  TAKE(INT8, v12.shaderInt8);
  TAKE(INT16, v10.features.shaderInt16);
  TAKE(FLOAT64, v10.features.shaderFloat64);
  TAKE(STORAGE8, v12.storageBuffer8BitAccess);
  TAKE(STORAGE16, v11.storageBuffer16BitAccess);
  TAKE(BUFFER_ATOMIC64, v12.shaderBufferInt64Atomics);
  TAKE(SHARED_ATOMIC64, v12.shaderSharedInt64Atomics);
  TAKE(BUFFER_FLOAT_ADD, floats.shaderBufferFloat32AtomicAdd);
  TAKE(SHARED_FLOAT_ADD, floats.shaderSharedFloat32AtomicAdd);
  TAKE(SUBGROUP_TYPES, v12.shaderSubgroupExtendedTypes);
#undef TAKE
  use.v10.features.shaderInt64 = use.v12.bufferDeviceAddress = use.v12.timelineSemaphore = VK_TRUE;
  return use;
}

static const char *essential_lack(const Features *have) {
  if (!have->v12.bufferDeviceAddress) return "bufferDeviceAddress";
  if (!have->v12.timelineSemaphore) return "timelineSemaphore";
  return have->v10.features.shaderInt64 ? NULL : "shaderInt64";
}

static void read_properties(weft_gpu_link *link, const weft_vk_instance *instance,
                            VkPhysicalDevice physical) {
  weft_vk_session *vk = weft_vk(link);
  VkPhysicalDeviceVulkan12Properties v12 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                            &v12};
  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  instance->GetPhysicalDeviceProperties2(physical, &all);
  instance->GetPhysicalDeviceMemoryProperties(physical, &vk->memory);

  VkSubgroupFeatureFlags operations =
      VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
  bool subgroups = (v11.subgroupSupportedOperations & operations) == operations &&
                   (v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT);
  vk->features |= subgroups << WEFT_VK_SUBGROUPS;
  vk->features |= (int32_t)v12.shaderSignedZeroInfNanPreserveFloat32 << WEFT_VK_NAN32;
  vk->features |= (int32_t)v12.shaderSignedZeroInfNanPreserveFloat64 << WEFT_VK_NAN64;
  vk->caps_loops = v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  vk->largest_allocation = v11.maxMemoryAllocationSize;
  vk->subgroup_size = v11.subgroupSize;
  (void)snprintf(vk->driver, sizeof vk->driver, "%s %s", v12.driverName, v12.driverInfo);

  weft_gpu_device *base = link->device;
  for (int axis = 0; axis < 3; axis++)
    base->max_blocks[axis] = vk->properties.limits.maxComputeWorkGroupCount[axis];
  base->major = (int)VK_API_VERSION_MAJOR(vk->properties.apiVersion);
  base->minor = (int)VK_API_VERSION_MINOR(vk->properties.apiVersion);
  base->emulated = vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  for (uint32_t i = 0; i < vk->memory.memoryHeapCount; i++) {
    VkMemoryHeap heap = vk->memory.memoryHeaps[i];
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) && (int64_t)heap.size > base->memory_bytes)
      base->memory_bytes = (int64_t)heap.size;
  }
}

static int find_queue_family(weft_vk_session *vk, const weft_vk_instance *instance,
                             VkPhysicalDevice physical) {
  VkQueueFamilyProperties families[16];
  uint32_t count = sizeof families / sizeof *families;
  instance->GetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
  // One without graphics answers sooner, and does not wait behind a desktop's drawing.
  int best = -1;
  for (int i = 0; i < (int)count; i++) {
    if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
    if (best < 0 || (families[best].queueFlags & ~families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT))
      best = i;
  }
  if (best >= 0) vk->timestamp_bits = families[best].timestampValidBits;
  return best;
}

// ---- Opening and closing

static bool create_objects(weft_gpu_link *link, uint32_t family) {
  weft_vk_session *vk = weft_vk(link);
  vk->GetDeviceQueue(vk->handle, family, 0, &vk->queue);
  VkSemaphoreTypeCreateInfo timeline = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                        .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline};
  VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                  .queueFamilyIndex = family};
  VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * WEFT_VK_PUSH_WORDS};
  VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .pushConstantRangeCount = 1, .pPushConstantRanges = &range};
  return weft_vk_check(link, "vkCreateSemaphore",
                       vk->CreateSemaphore(vk->handle, &semaphore, NULL, &vk->timeline)) &&
         weft_vk_check(link, "vkCreateCommandPool",
                       vk->CreateCommandPool(vk->handle, &pool, NULL, &vk->commands)) &&
         weft_vk_check(link, "vkCreatePipelineLayout",
                       vk->CreatePipelineLayout(vk->handle, &layout, NULL, &vk->layout));
}

static bool create_device(weft_gpu_link *link, const weft_vk_instance *instance,
                          VkPhysicalDevice physical) {
  weft_vk_session *vk = weft_vk(link);
  instance->GetPhysicalDeviceProperties(physical, &vk->properties);
  const char *name = vk->properties.deviceName;
  if (vk->properties.apiVersion < VK_API_VERSION_1_2)
    return weft_gpu_fail(link, "%s has Vulkan 1.%u, and Weft needs 1.2; update its driver", name,
                         VK_API_VERSION_MINOR(vk->properties.apiVersion));
  Extensions extensions = find_extensions(instance, physical);
  Features have = {0};
  chain(&have, &extensions);
  instance->GetPhysicalDeviceFeatures2(physical, &have.v10);
  int family = find_queue_family(vk, instance, physical);
  const char *lack = family < 0 ? "a compute queue" : essential_lack(&have);
  if (lack) return weft_gpu_fail(link, "%s lacks %s, which every kernel needs", name, lack);
  read_properties(link, instance, physical);
  weft_vk_configure_memory(vk);

  Features use = select_features(vk, &have);
  chain(&use, &extensions);
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = (uint32_t)family, .queueCount = 1,
                                   .pQueuePriorities = (float[]){1}};
  VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             &use.v10,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = extensions.count,
                             .ppEnabledExtensionNames = extensions.names};
  VkDevice handle = NULL;
  if (!weft_vk_check(link, "vkCreateDevice",
                     instance->CreateDevice(physical, &info, NULL, &handle)))
    return false;
  vk->handle = handle;
#define X(name) vk->name = (PFN_vk##name)instance->GetDeviceProcAddr(handle, "vk" #name);
  WEFT_VK_DEVICE_FUNCTIONS(X)
#undef X
  return create_objects(link, (uint32_t)family);
}

WEFT_INTERNAL bool weft_vk_open_device(weft_gpu_link *link, const weft_vk_instance *instance,
                                       int ordinal) {
  if (!create_device(link, instance, instance->physical[ordinal])) {
    weft_vk_close_device(link);
    return false;
  }
  if (link->debug)
    weft_say(link->user_context, "Vulkan: opened device %d, %s\n", ordinal,
             weft_vk(link)->properties.deviceName);
  return true;
}

WEFT_INTERNAL void weft_vk_close_device(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  if (vk->handle) {
    vk->DestroyCommandPool(vk->handle, vk->commands, NULL);
    weft_vk_free_all(vk);
    vk->DestroyQueryPool(vk->handle, vk->timestamps, NULL);
    vk->DestroyPipelineLayout(vk->handle, vk->layout, NULL);
    vk->DestroySemaphore(vk->handle, vk->timeline, NULL);
    vk->DestroyDevice(vk->handle, NULL);
  }
  for (int i = 0; i < WEFT_VK_BATCHES; i++) free(vk->batches[i].key);
  memset(vk, 0, sizeof *vk);
}
