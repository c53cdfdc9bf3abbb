// A Vulkan layer that passes the device off as a lesser one. It goes under the validation layer,
// which then holds the runtime to that device's features and limits.
//
// WEFT_TEST_DEVICE has some of the words in `traits`, and perhaps "subgroup=N".
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PHYSICAL(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

enum {
  OLD = 1,      // Vulkan 1.1, with no optional feature, extension or subgroup operation.
  SMALL = 2,    // The least limits that Vulkan allows, which are Android's baseline too.
  PORTABLE = 4, // It lists VK_KHR_portability_subset.
  NO_INT64 = 8,
  NO_NARROW = 16, // No numbers of 8 or 16 bits.
  NO_TIMELINE = 32,
};
static const char *const traits[] = {"1.1",      "small",     "portable",
                                     "no_int64", "no_narrow", "no_timeline"};

static const char *description(void) {
  const char *words = getenv("WEFT_TEST_DEVICE");
  return words ? words : "";
}

static int is(int wanted) {
  int found = 0;
  for (size_t i = 0; i < COUNT(traits); i++) found |= strstr(description(), traits[i]) ? 1 << i : 0;
  return found & wanted;
}

// The layers below. They are the same for every instance.
static PFN_vkGetInstanceProcAddr find;
static PFN_vkGetDeviceProcAddr find_on_device;
static VkInstance last_instance;

// clang-format off
#define QUERIES(X)                                                                                 \
  X(GetPhysicalDeviceFeatures) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceProperties)        \
  X(GetPhysicalDeviceProperties2) X(EnumerateDeviceExtensionProperties)
#define X(name) PFN_vk##name name;
static struct { QUERIES(X) } next;
#undef X
// clang-format on

// validated.py fails a test that prints this.
static VkResult refuse(const char *what) {
  (void)fprintf(stderr, "Validation by the test device: it has no %s\n", what);
  return VK_ERROR_FEATURE_NOT_PRESENT;
}

// ---- Features

static void hide_core(VkPhysicalDeviceFeatures *f) {
  if (is(OLD)) *f = (VkPhysicalDeviceFeatures){.robustBufferAccess = f->robustBufferAccess};
  if (is(NO_INT64)) f->shaderInt64 = VK_FALSE;
  if (is(NO_NARROW)) f->shaderInt16 = VK_FALSE;
}

typedef union Features {
  VkBaseOutStructure head;
  VkPhysicalDeviceFeatures2 v10;
  VkPhysicalDeviceVulkan11Features v11;
  VkPhysicalDeviceVulkan12Features v12;
} Features;

// Gives the struct's size, or 0 for a struct that this leaves alone.
static size_t hide(Features *f, VkStructureType type) {
  if (type == PHYSICAL(FEATURES_2)) {
    hide_core(&f->v10.features);
    return sizeof f->v10;
  }
  if (is(OLD)) refuse("features in that struct");
  if (type == PHYSICAL(VULKAN_1_1_FEATURES)) {
    if (is(NO_NARROW)) f->v11.storageBuffer16BitAccess = VK_FALSE;
    return sizeof f->v11;
  }
  if (type != PHYSICAL(VULKAN_1_2_FEATURES)) return 0;
  if (is(NO_NARROW)) f->v12.shaderInt8 = f->v12.storageBuffer8BitAccess = f->v12.shaderFloat16 = 0;
  if (is(NO_INT64)) f->v12.shaderBufferInt64Atomics = f->v12.shaderSharedInt64Atomics = VK_FALSE;
  if (is(NO_TIMELINE)) f->v12.timelineSemaphore = VK_FALSE;
  return sizeof f->v12;
}

static void GetPhysicalDeviceFeatures(VkPhysicalDevice physical, VkPhysicalDeviceFeatures *f) {
  next.GetPhysicalDeviceFeatures(physical, f);
  hide_core(f);
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *f) {
  next.GetPhysicalDeviceFeatures2(physical, f);
  for (Features *s = (Features *)f; s; s = (Features *)s->head.pNext) hide(s, s->head.sType);
}

static VkResult check_enabled(const VkDeviceCreateInfo *info) {
  if (info->pEnabledFeatures) {
    VkPhysicalDeviceFeatures allowed = *info->pEnabledFeatures;
    hide_core(&allowed);
    if (memcmp(&allowed, info->pEnabledFeatures, sizeof allowed) != 0)
      return refuse("such feature");
  }
  for (const VkBaseInStructure *s = info->pNext; s; s = s->pNext) {
    if (s->sType == VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO) continue;
    Features allowed = {0};
    size_t bytes = hide(&allowed, s->sType);
    hide(memcpy(&allowed, s, bytes), s->sType);
    if (memcmp((const char *)&allowed, s, bytes) != 0) return refuse("such feature");
  }
  return VK_SUCCESS;
}

// ---- Limits

static void lower(VkPhysicalDeviceProperties *p) {
  if (is(OLD)) p->apiVersion = VK_API_VERSION_1_1;
  if (!is(SMALL)) return;
  VkPhysicalDeviceLimits *limits = &p->limits;
  limits->maxPerStageDescriptorStorageBuffers = limits->maxBoundDescriptorSets = 4;
  limits->maxDescriptorSetStorageBuffers = 24;
  limits->maxStorageBufferRange = 1 << 27;
  limits->minStorageBufferOffsetAlignment = 256;
  limits->maxPushConstantsSize = 128;
  limits->maxMemoryAllocationCount = 4096;
  limits->maxComputeSharedMemorySize = 16 << 10;
  limits->maxComputeWorkGroupInvocations = 128;
  for (int axis = 0; axis < 3; axis++) {
    limits->maxComputeWorkGroupSize[axis] = axis < 2 ? 128 : 64;
    limits->maxComputeWorkGroupCount[axis] = 65535;
  }
}

static void describe_subgroups(uint32_t *size, VkSubgroupFeatureFlags *operations) {
  const char *asked = strstr(description(), "subgroup=");
  if (asked) *size = (uint32_t)strtol(strchr(asked, '=') + 1, NULL, 10);
  if (is(OLD)) *operations = VK_SUBGROUP_FEATURE_BASIC_BIT;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *p) {
  next.GetPhysicalDeviceProperties(physical, p);
  lower(p);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice physical,
                                         VkPhysicalDeviceProperties2 *p) {
  next.GetPhysicalDeviceProperties2(physical, p);
  lower(&p->properties);
  for (VkBaseOutStructure *s = p->pNext; s; s = s->pNext) {
    VkPhysicalDeviceSubgroupProperties *subgroups = (void *)s;
    VkPhysicalDeviceVulkan11Properties *v11 = (void *)s;
    bool is_v11 = s->sType == PHYSICAL(VULKAN_1_1_PROPERTIES);
    if (s->sType == PHYSICAL(SUBGROUP_PROPERTIES))
      describe_subgroups(&subgroups->subgroupSize, &subgroups->supportedOperations);
    if (is_v11) describe_subgroups(&v11->subgroupSize, &v11->subgroupSupportedOperations);
    if (is(OLD) && (is_v11 || s->sType == PHYSICAL(VULKAN_1_2_PROPERTIES)))
      refuse("properties of Vulkan 1.2");
  }
}

// ---- Extensions

static const VkExtensionProperties subset = {"VK_KHR_portability_subset", 1};

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *all) {
  enum { MOST = 512 };
  VkExtensionProperties *listed = calloc(MOST + 1, sizeof *listed);
  uint32_t found = is(OLD) || layer ? 0 : MOST;
  if (!listed) return VK_ERROR_OUT_OF_HOST_MEMORY;
  if (found) next.EnumerateDeviceExtensionProperties(physical, NULL, &found, listed);
  if (is(PORTABLE) && !layer) listed[found++] = subset;
  if (!all || found < *count) *count = found;
  if (all) memcpy(all, listed, *count * sizeof *all);
  free(listed);
  return *count < found ? VK_INCOMPLETE : VK_SUCCESS;
}

// ---- The chain of layers

// The struct of that type through which the loader says what comes next.
static void *link_of(const void *chain, VkStructureType type) {
  const VkLayerInstanceCreateInfo *s = chain;
  while (s->sType != type || s->function != VK_LAYER_LINK_INFO) s = s->pNext;
  return (void *)s;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *c,
                               VkInstance *made) {
  VkLayerInstanceCreateInfo *link =
      link_of(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
  find = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  VkResult result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(info, c, made);
  if (result) return result;
  last_instance = *made;
#define X(name) next.name = (PFN_vk##name)find(*made, "vk" #name);
  QUERIES(X)
#undef X
  return result;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *c, VkDevice *made) {
  VkLayerDeviceCreateInfo *link = link_of(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  find_on_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  if (check_enabled(info)) return VK_ERROR_FEATURE_NOT_PRESENT;
  enum { MOST = 32 };
  const char *names[MOST];
  VkDeviceCreateInfo real = *info;
  real.ppEnabledExtensionNames = names;
  real.enabledExtensionCount = 0;
  for (uint32_t i = 0; i < info->enabledExtensionCount && i < MOST; i++)
    if (strcmp(info->ppEnabledExtensionNames[i], subset.extensionName) != 0)
      names[real.enabledExtensionCount++] = info->ppEnabledExtensionNames[i];
  if (is(PORTABLE) && real.enabledExtensionCount == info->enabledExtensionCount)
    return refuse("use without VK_KHR_portability_subset");
  if (is(OLD) && real.enabledExtensionCount) return refuse(names[0]);
  return ((PFN_vkCreateDevice)find(last_instance, "vkCreateDevice"))(physical, &real, c, made);
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
  static const char *const later[] = {"vkGetBufferDeviceAddress", "vkGetSemaphoreCounterValue",
                                      "vkWaitSemaphores"};
  for (size_t i = 0; i < COUNT(later); i++)
    if (!strcmp(name, later[i]) && is(OLD)) return NULL;
  return strcmp(name, "vkGetDeviceProcAddr") ? find_on_device(device, name)
                                             : (PFN_vkVoidFunction)GetDeviceProcAddr;
}

static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char *name) {
#define X(function)                                                                                \
  if (!strcmp(name, "vk" #function)) return (PFN_vkVoidFunction)(function);
  // clang-format off
  QUERIES(X) X(CreateInstance) X(CreateDevice) X(GetInstanceProcAddr) X(GetDeviceProcAddr)
  return find ? find(instance, name) : NULL;
  // clang-format on
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct) {
  pVersionStruct->loaderLayerInterfaceVersion = 2;
  pVersionStruct->pfnGetInstanceProcAddr = GetInstanceProcAddr;
  pVersionStruct->pfnGetDeviceProcAddr = GetDeviceProcAddr;
  return VK_SUCCESS;
}
