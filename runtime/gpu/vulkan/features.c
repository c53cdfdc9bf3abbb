// What a device has, and which of that kernels use.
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

// ---- Extensions

typedef enum Extension { FLOAT_ATOMICS, PORTABILITY, MAINTENANCE_4, EXTENSION_COUNT } Extension;

static const char *const extension_names[EXTENSION_COUNT] = {
    VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, "VK_KHR_portability_subset",
    VK_KHR_MAINTENANCE_4_EXTENSION_NAME};

static bool find_extensions(weft_gpu_link *link, const weft_vk_instance *instance,
                            bool has[EXTENSION_COUNT]) {
  VkPhysicalDevice physical = weft_vk_device_of(link)->context.physical;
  uint32_t count = 0;
  VkExtensionProperties *all = NULL;
  VkResult result = instance->EnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
  if (result >= 0) {
    all = calloc(count + 1, sizeof *all);
    result = all ? instance->EnumerateDeviceExtensionProperties(physical, NULL, &count, all)
                 : VK_ERROR_OUT_OF_HOST_MEMORY;
  }
  for (uint32_t i = 0; result >= 0 && i < count; i++)
    for (int e = 0; e < EXTENSION_COUNT; e++)
      has[e] |= !strcmp(all[i].extensionName, extension_names[e]);
  free(all);
  return weft_vk_check(link, "vkEnumerateDeviceExtensionProperties", result);
}

// ---- Features

#define PHYSICAL(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

static void chain(weft_vk_features *f, bool float_atomics) {
  f->v10.sType = PHYSICAL(FEATURES_2);
  f->v10.pNext = &f->v11;
  f->v11.sType = PHYSICAL(VULKAN_1_1_FEATURES);
  f->v11.pNext = &f->v12;
  f->v12.sType = PHYSICAL(VULKAN_1_2_FEATURES);
  f->v12.pNext = float_atomics ? &f->floats : NULL;
  f->floats.sType = PHYSICAL(SHADER_ATOMIC_FLOAT_FEATURES_EXT);
}

// Most features can be enabled by either of two structs.
static void read_enabled(const VkDeviceCreateInfo *created, weft_vk_features *f) {
  if (created->pEnabledFeatures) f->v10.features = *created->pEnabledFeatures;
  for (const VkBaseInStructure *s = created->pNext; s; s = s->pNext) {
#define WHOLE(type, member)                                                                        \
  if (s->sType == PHYSICAL(type)) memcpy(&f->member, s, sizeof f->member)
#define FIELD(type, Struct, member, field)                                                         \
  if (s->sType == PHYSICAL(type##_FEATURES))                                                       \
  f->member.field = ((const VkPhysicalDevice##Struct##Features *)s)->field
    WHOLE(FEATURES_2, v10);
    WHOLE(VULKAN_1_1_FEATURES, v11);
    WHOLE(VULKAN_1_2_FEATURES, v12);
    WHOLE(SHADER_ATOMIC_FLOAT_FEATURES_EXT, floats);
    FIELD(16BIT_STORAGE, 16BitStorage, v11, storageBuffer16BitAccess);
    FIELD(8BIT_STORAGE, 8BitStorage, v12, storageBuffer8BitAccess);
    FIELD(BUFFER_DEVICE_ADDRESS, BufferDeviceAddress, v12, bufferDeviceAddress);
    FIELD(SHADER_ATOMIC_INT64, ShaderAtomicInt64, v12, shaderBufferInt64Atomics);
    FIELD(SHADER_ATOMIC_INT64, ShaderAtomicInt64, v12, shaderSharedInt64Atomics);
    FIELD(SHADER_FLOAT16_INT8, ShaderFloat16Int8, v12, shaderInt8);
    FIELD(SHADER_FLOAT16_INT8, ShaderFloat16Int8, v12, shaderFloat16);
    FIELD(SHADER_SUBGROUP_EXTENDED_TYPES, ShaderSubgroupExtendedTypes, v12,
          shaderSubgroupExtendedTypes);
    FIELD(TIMELINE_SEMAPHORE, TimelineSemaphore, v12, timelineSemaphore);
    FIELD(VULKAN_MEMORY_MODEL, VulkanMemoryModel, v12, vulkanMemoryModel);
    FIELD(VULKAN_MEMORY_MODEL, VulkanMemoryModel, v12, vulkanMemoryModelDeviceScope);
#undef WHOLE
#undef FIELD
  }
}

static const char *essential_lack(const weft_vk_features *have, bool enabled) {
  if (!have->v12.bufferDeviceAddress) return "bufferDeviceAddress";
  if (!have->v12.timelineSemaphore) return "timelineSemaphore";
  // Enabling the first forbids atomics across the device, unless the second is enabled too.
  if (enabled && have->v12.vulkanMemoryModel && !have->v12.vulkanMemoryModelDeviceScope)
    return "vulkanMemoryModelDeviceScope";
  return have->v10.features.shaderInt64 ? NULL : "shaderInt64";
}

// Only those that kernels use: others, such as robustBufferAccess, cost time.
static void select_features(weft_vk_session *vk, const weft_vk_features *have,
                            weft_vk_features *use) {
#define TAKE(need, field) vk->features |= (int32_t)(use->field = have->field) << WEFT_VK_##need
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
  // Its properties have been looked at already.
  use->v12.shaderFloat16 = have->v12.shaderFloat16 && vk->features >> WEFT_VK_FLOAT16 & 1;
  if (!use->v12.shaderFloat16) vk->features &= ~(1 << WEFT_VK_FLOAT16);
  use->v10.features.shaderInt64 = VK_TRUE;
  use->v12.bufferDeviceAddress = use->v12.timelineSemaphore = VK_TRUE;
}

// ---- Limits

static void read_properties(weft_gpu_link *link, const weft_vk_instance *instance,
                            bool limits_buffers) {
  weft_vk_session *vk = weft_vk(link);
  VkPhysicalDevice physical = weft_vk_device_of(link)->context.physical;
  VkPhysicalDeviceMaintenance4Properties buffers = {PHYSICAL(MAINTENANCE_4_PROPERTIES),
                                                    .maxBufferSize = UINT64_MAX};
  VkPhysicalDeviceVulkan12Properties v12 = {PHYSICAL(VULKAN_1_2_PROPERTIES),
                                            limits_buffers ? &buffers : NULL};
  VkPhysicalDeviceVulkan11Properties v11 = {PHYSICAL(VULKAN_1_1_PROPERTIES), &v12};
  VkPhysicalDeviceProperties2 all = {PHYSICAL(PROPERTIES_2), &v11};
  instance->GetPhysicalDeviceProperties2(physical, &all);
  instance->GetPhysicalDeviceMemoryProperties(physical, &vk->memory);

  VkSubgroupFeatureFlags operations =
      VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
  bool subgroups = (v11.subgroupSupportedOperations & operations) == operations &&
                   (v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT);
  vk->features |= subgroups << WEFT_VK_SUBGROUPS;
  // Vulkan does not say which threads make up a subgroup, so this takes a driver that is known to
  // fill them in order.
  bool shuffles = v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT &&
                  v11.subgroupSize == 32 && v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY;
  vk->features |= shuffles << WEFT_VK_SHUFFLES;
  vk->features |= (int32_t)v12.shaderSignedZeroInfNanPreserveFloat32 << WEFT_VK_NAN32;
  vk->features |= (int32_t)v12.shaderSignedZeroInfNanPreserveFloat64 << WEFT_VK_NAN64;
  bool has_exact_halves =
      v12.shaderSignedZeroInfNanPreserveFloat16 && v12.shaderDenormPreserveFloat16 &&
      v12.shaderRoundingModeRTEFloat16 &&
      v12.denormBehaviorIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL &&
      v12.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
  vk->features |= has_exact_halves << WEFT_VK_FLOAT16;
  vk->caps_loops = v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  vk->largest_allocation = v11.maxMemoryAllocationSize;
  if (buffers.maxBufferSize < vk->largest_allocation)
    vk->largest_allocation = buffers.maxBufferSize;
  vk->subgroup_size = v11.subgroupSize;
  (void)snprintf(vk->driver, sizeof vk->driver, "%s %s", v12.driverName, v12.driverInfo);

  weft_gpu_device *base = link->device;
  for (int axis = 0; axis < 3; axis++)
    base->max_blocks[axis] = vk->properties.limits.maxComputeWorkGroupCount[axis];
  base->major = (int)VK_API_VERSION_MAJOR(vk->properties.apiVersion);
  base->minor = (int)VK_API_VERSION_MINOR(vk->properties.apiVersion);
  base->emulated = vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  base->memory_bytes = 0;
  for (uint32_t i = 0; i < vk->memory.memoryHeapCount; i++) {
    VkMemoryHeap heap = vk->memory.memoryHeaps[i];
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) && (int64_t)heap.size > base->memory_bytes)
      base->memory_bytes = (int64_t)heap.size;
  }
}

WEFT_INTERNAL bool weft_vk_examine(weft_gpu_link *link, const weft_vk_instance *instance,
                                   const VkDeviceCreateInfo *created, weft_vk_features *use) {
  weft_vk_session *vk = weft_vk(link);
  bool has[EXTENSION_COUNT] = {0};
  if (!find_extensions(link, instance, has)) return false;
  weft_vk_features have = {0};
  if (created) {
    read_enabled(created, &have);
  } else {
    chain(&have, has[FLOAT_ATOMICS]);
    instance->GetPhysicalDeviceFeatures2(weft_vk_device_of(link)->context.physical, &have.v10);
  }
  const char *lack = essential_lack(&have, created);
  if (lack)
    return weft_gpu_fail(link, "%s %s %s, which Weft needs", vk->properties.deviceName,
                         created ? "was created without" : "lacks", lack);
  read_properties(link, instance, has[MAINTENANCE_4]);

  *use = (weft_vk_features){0};
  select_features(vk, &have, use);
  chain(use, has[FLOAT_ATOMICS]);
  // A device that lists the second must be opened with it.
  for (int e = FLOAT_ATOMICS; e <= PORTABILITY; e++)
    if (has[e]) use->extensions[use->extension_count++] = extension_names[e];
  return true;
}
