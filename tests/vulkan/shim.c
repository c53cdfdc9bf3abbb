// See shim.h.
#include "tests/vulkan/shim.h"

#include "backends/spirv/extensions.h"
#include "runtime/gpu/vulkan/extensions.h"
#include "tests/runtime/harness.h"

#include <spirv/unified1/spirv.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

Shim shim;

static bool fails(void *result, size_t bytes) {
  CHECK(!shim.forbids_calls);
  if (shim.countdown-- != 1) return false;
  if (result) memset(result, 0x5a, bytes);
  return true;
}

#define MAY_FAIL(result)                                                                           \
  if (fails(result, sizeof(void *))) return VK_ERROR_OUT_OF_HOST_MEMORY
typedef const VkAllocationCallbacks *Callbacks;

// ---- Cooperative matrices, which the real driver is not told of

static const char matrix_extension[] = "VK_KHR_cooperative_matrix";

static void *unlink_matrix_features(const void *chain) {
  for (VkBaseOutStructure *s = (void *)chain; shim.matrix_threads && s->pNext; s = s->pNext) {
    VkBaseOutStructure *found = s->pNext;
    if (found->sType != WEFT_VK_TYPE_MATRIX_FEATURES) continue;
    s->pNext = found->pNext;
    return found;
  }
  return NULL;
}

static VkResult GetPhysicalDeviceCooperativeMatrixPropertiesKHR(VkPhysicalDevice physical,
                                                                uint32_t *count,
                                                                weft_vk_matrix_shape *all) {
  (void)physical;
  const uint32_t *shape = shim.matrix_shape;
  const int32_t *types = shim.matrix_types;
  *count = shape[0] != 0;
  *all = (weft_vk_matrix_shape){
      all->sType,        .MSize = shape[0],      .NSize = shape[1],
      .KSize = shape[2], .AType = types[0],      .BType = types[0],
      .CType = types[1], .ResultType = types[1], .scope = WEFT_VK_SCOPE_SUBGROUP};
  return VK_SUCCESS;
}

static void imitate_upgrades(VkBaseOutStructure *s) {
  if (s->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)
    ((VkPhysicalDeviceShaderIntegerDotProductProperties *)s)
        ->integerDotProduct4x8BitPackedSignedAccelerated = shim.has_fast_dot_products;
  if (s->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES) return;
  VkPhysicalDeviceSubgroupSizeControlProperties *sizes = (void *)s;
  sizes->minSubgroupSize = sizes->maxSubgroupSize = shim.matrix_threads;
  sizes->requiredSubgroupSizeStages = VK_SHADER_STAGE_COMPUTE_BIT;
}

// ---- Instances and physical devices

static VkResult EnumerateInstanceVersion(uint32_t *version) {
  *version = shim.version;
  return shim.version ? VK_SUCCESS : vkEnumerateInstanceVersion(version);
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, Callbacks c, VkInstance *made) {
  MAY_FAIL(made);
  CHECK(!shim.version || info->pApplicationInfo->apiVersion <= shim.version);
  shim.asked_for_portability = info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  VkResult result = vkCreateInstance(info, c, made);
  shim.instances += !result;
  return result;
}

static void DestroyInstance(VkInstance instance, Callbacks c) {
  CHECK(!shim.forbids_calls && shim.instances--);
  vkDestroyInstance(instance, c);
}

static VkResult EnumeratePhysicalDevices(VkInstance instance, uint32_t *count,
                                         VkPhysicalDevice *all) {
  MAY_FAIL(all);
  *count = 1;
  CHECK(vkEnumeratePhysicalDevices(instance, count, all) >= 0);
  if (shim.twice) all[(*count)++] = all[0];
  for (uintptr_t other = SHIM_INTEGRATED; shim.behind_others && other <= SHIM_DISCRETE; other++)
    all[(*count)++] = (VkPhysicalDevice)other;
  return VK_SUCCESS;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *all) {
  MAY_FAIL(NULL);
  VkResult result = vkEnumerateDeviceExtensionProperties(physical, layer, count, all);
  if (shim.matrix_threads && all)
    memcpy(all[*count].extensionName, matrix_extension, sizeof matrix_extension);
  *count += shim.matrix_threads != 0;
  return result;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *p) {
  if ((uintptr_t)physical <= SHIM_DISCRETE) {
    *p = (VkPhysicalDeviceProperties){VK_API_VERSION_1_2,
                                      .deviceType = (uintptr_t)physical == SHIM_DISCRETE
                                                        ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                                        : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU};
    return;
  }
  vkGetPhysicalDeviceProperties(physical, p);
  if (shim.behind_others) p->deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU;
  if (shim.shared_bytes) p->limits.maxComputeSharedMemorySize = shim.shared_bytes;
  if (shim.most_groups) p->limits.maxComputeWorkGroupCount[0] = shim.most_groups;
  if (shim.most_allocations) p->limits.maxMemoryAllocationCount = shim.most_allocations;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice physical,
                                         VkPhysicalDeviceProperties2 *p) {
  vkGetPhysicalDeviceProperties2(physical, p);
  for (VkBaseOutStructure *s = p->pNext; s; s = s->pNext) {
    if (shim.lacks_subgroups && s->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
      ((VkPhysicalDeviceVulkan11Properties *)s)->subgroupSupportedOperations =
          VK_SUBGROUP_FEATURE_BASIC_BIT;
    if (shim.matrix_threads) imitate_upgrades(s);
    if (shim.largest_buffer &&
        s->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES)
      ((VkPhysicalDeviceMaintenance4Properties *)s)->maxBufferSize = shim.largest_buffer;
  }
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *f) {
  weft_vk_matrix_features *matrices = unlink_matrix_features(f);
  if (matrices) matrices->cooperativeMatrix = VK_TRUE;
  vkGetPhysicalDeviceFeatures2(physical, f);
  if (shim.lacks_float64) f->features.shaderFloat64 = VK_FALSE;
  if (shim.lacks_int64) f->features.shaderInt64 = VK_FALSE;
  for (VkBaseOutStructure *s = f->pNext; s; s = s->pNext) {
    if (s->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT) continue;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT *floats = (void *)s;
    floats->shaderBufferFloat32AtomicAdd &= !shim.lacks_buffer_float_add;
    floats->shaderSharedFloat32AtomicAdd &= !shim.lacks_shared_float_add;
  }
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, Callbacks c,
                             VkDevice *made) {
  MAY_FAIL(made);
  shim.devices++;
  enum { MOST_EXTENSIONS = 16 };
  const char *names[MOST_EXTENSIONS];
  VkDeviceCreateInfo real = *info;
  const weft_vk_matrix_features *matrices = unlink_matrix_features(&real);
  real.ppEnabledExtensionNames = names;
  real.enabledExtensionCount = 0;
  for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
    const char *name = info->ppEnabledExtensionNames[i];
    if (matrices && !strcmp(name, matrix_extension))
      shim.enabled_matrices = matrices->cooperativeMatrix;
    else
      names[real.enabledExtensionCount++] = name;
  }
  return vkCreateDevice(physical, &real, c, made);
}

static void DestroyDevice(VkDevice device, Callbacks c) {
  CHECK(!shim.forbids_calls && shim.devices--);
  vkDestroyDevice(device, c);
}

// ---- Memory. The special type takes number 0, and moves the real ones up.

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice physical,
                                              VkPhysicalDeviceMemoryProperties *p) {
  vkGetPhysicalDeviceMemoryProperties(physical, p);
  if (!shim.special_memory) return;
  memmove(p->memoryTypes + 1, p->memoryTypes, p->memoryTypeCount++ * sizeof *p->memoryTypes);
  p->memoryTypes[0].propertyFlags = 0xf | VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD;
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *r) {
  vkGetBufferMemoryRequirements(device, buffer, r);
  if (shim.special_memory) r->memoryTypeBits = r->memoryTypeBits << 1 | 1;
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, Callbacks c,
                               VkDeviceMemory *made) {
  MAY_FAIL(made);
  VkMemoryAllocateInfo real = *info;
  CHECK(!shim.special_memory || real.memoryTypeIndex--);
  shim.allocations++;
  return vkAllocateMemory(device, &real, c, made);
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, Callbacks c) {
  CHECK(!shim.forbids_calls);
  shim.allocations -= memory != NULL;
  vkFreeMemory(device, memory, c);
}

static VkDeviceAddress GetBufferDeviceAddress(VkDevice device, const VkBufferDeviceAddressInfo *i) {
  static VkDevice first;
  static uint64_t counts[2];
  if (!first) first = device;
  return shim.same_addresses ? ++counts[device != first] << 32
                             : vkGetBufferDeviceAddress(device, i);
}

static VkResult BindBufferMemory(VkDevice device, VkBuffer b, VkDeviceMemory m, VkDeviceSize at) {
  MAY_FAIL(NULL);
  return vkBindBufferMemory(device, b, m, at);
}

static VkResult MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize at,
                          VkDeviceSize bytes, VkMemoryMapFlags flags, void **host) {
  MAY_FAIL(host);
  return vkMapMemory(device, memory, at, bytes, flags, host);
}

// ---- Other objects

#define OBJECTS(X)                                                                                 \
  X(Buffer)                                                                                        \
  X(Semaphore)                                                                                     \
  X(CommandPool) X(PipelineLayout) X(QueryPool) X(Fence) X(DescriptorSetLayout) X(DescriptorPool)
#define CREATE(Object)                                                                             \
  static VkResult Create##Object(VkDevice device, const Vk##Object##CreateInfo *info, Callbacks c, \
                                 Vk##Object *made) {                                               \
    MAY_FAIL(made);                                                                                \
    return vkCreate##Object(device, info, c, made);                                                \
  }
OBJECTS(CREATE)

// Counts the instructions that need a feature. Atomics on buffers are in inline helpers.
static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   Callbacks c, VkShaderModule *made) {
  MAY_FAIL(made);
  enum { HEADER_WORDS = 5 };
  const uint32_t *end = info->pCode + (info->codeSize / 4);
  bool in_helper = false;
  for (const uint32_t *at = info->pCode + HEADER_WORDS; at < end; at += *at >> SpvWordCountShift) {
    SpvOp op = *at & SpvOpCodeMask;
    if (op == SpvOpFunction) in_helper = at[3] & SpvFunctionControlInlineMask;
    if (op == SpvOpAtomicFAddEXT)
      ++*(in_helper ? &shim.buffer_float_adds : &shim.shared_float_adds);
    shim.subgroup_adds += op == SpvOpGroupNonUniformFAdd;
    shim.dot_products += op == SpvOpSDot;
    if (op != SPV_OP_TYPE_MATRIX || !shim.matrix_threads) continue;
    shim.matrix_modules++;
    return VK_ERROR_UNKNOWN;
  }
  return vkCreateShaderModule(device, info, c, made);
}

// These two must leave null handles when they fail.
static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *info, Callbacks c,
                                       VkPipeline *made) {
  *made = NULL;
  MAY_FAIL(NULL);
  return vkCreateComputePipelines(device, cache, count, info, c, made);
}

static VkResult AllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                       VkCommandBuffer *made) {
  *made = NULL;
  MAY_FAIL(NULL);
  return vkAllocateCommandBuffers(device, info, made);
}

static VkResult AllocateDescriptorSets(VkDevice device, const VkDescriptorSetAllocateInfo *info,
                                       VkDescriptorSet *made) {
  MAY_FAIL(made);
  shim.sets++;
  return vkAllocateDescriptorSets(device, info, made);
}

// ---- Work

static VkResult BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
  MAY_FAIL(NULL);
  return vkBeginCommandBuffer(commands, info);
}

static VkResult EndCommandBuffer(VkCommandBuffer commands) {
  MAY_FAIL(NULL);
  return vkEndCommandBuffer(commands);
}

static void CmdPushConstants(VkCommandBuffer commands, VkPipelineLayout layout,
                             VkShaderStageFlags stages, uint32_t at, uint32_t bytes,
                             const void *values) {
  uint32_t words[32];
  CHECK(bytes <= sizeof words);
  memcpy(words, values, bytes);
  // The first word is the number of the dispatch's first block.
  if (shim.reversed_blocks && shim.dispatches) words[0] = shim.reversed_blocks - 1 - words[0];
  vkCmdPushConstants(commands, layout, stages, at, bytes, words);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  CHECK(!shim.most_groups || x <= shim.most_groups);
  shim.dispatches++;
  vkCmdDispatch(commands, x, y, z);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                               VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t count,
                               const VkMemoryBarrier *all, uint32_t buffer_count,
                               const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                               const VkImageMemoryBarrier *images) {
  shim.barriers++;
  vkCmdPipelineBarrier(commands, from, to, flags, count, all, buffer_count, buffers, image_count,
                       images);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                            VkFence fence) {
  MAY_FAIL(NULL);
  shim.submits++;
  shim.fences += fence != NULL;
  return shim.fails_submits ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                            : vkQueueSubmit(queue, count, info, fence);
}

static VkResult WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
  MAY_FAIL(NULL);
  shim.waits++;
  return vkWaitSemaphores(device, info, timeout);
}

static VkResult GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
  MAY_FAIL(value);
  return vkGetSemaphoreCounterValue(device, semaphore, value);
}

static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout) {
  MAY_FAIL(NULL);
  return vkWaitForFences(device, count, fences, all, timeout);
}

static VkResult GetFenceStatus(VkDevice device, VkFence fence) {
  MAY_FAIL(NULL);
  return vkGetFenceStatus(device, fence);
}

static VkResult ResetFences(VkDevice device, uint32_t count, const VkFence *fences) {
  MAY_FAIL(NULL);
  return vkResetFences(device, count, fences);
}

// ---- Finding them

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name);

static PFN_vkVoidFunction replacement(const char *name) {
#define X(function)                                                                                \
  if (!strcmp(name, "vk" #function)) return (PFN_vkVoidFunction)(function);
#define CREATOR(Object) X(Create##Object)
  // clang-format off
  OBJECTS(CREATOR) X(CreateShaderModule)
  X(CreateInstance) X(DestroyInstance) X(EnumeratePhysicalDevices) X(GetDeviceProcAddr)
  X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceProperties)
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) X(CreateDevice) X(DestroyDevice)
  X(GetPhysicalDeviceMemoryProperties) X(GetBufferMemoryRequirements) X(AllocateMemory)
  X(FreeMemory) X(GetBufferDeviceAddress) X(BindBufferMemory) X(MapMemory)
  X(CreateComputePipelines) X(AllocateCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer)
  X(CmdPushConstants) X(EnumerateInstanceVersion) X(AllocateDescriptorSets) X(WaitForFences)
  X(GetFenceStatus) X(ResetFences)
  if (shim.matrix_threads) X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)
  X(CmdDispatch) X(CmdPipelineBarrier) X(QueueSubmit) X(WaitSemaphores) X(GetSemaphoreCounterValue)
  return NULL;
  // clang-format on
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
  return replacement(name) ? replacement(name) : vkGetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char *name) {
  return replacement(name) ? replacement(name) : vkGetInstanceProcAddr(instance, name);
}

void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name) {
  return strcmp(name, "vkGetInstanceProcAddr") ? __real_dlsym(library, name) : GetInstanceProcAddr;
}
