// What a device has, and which of that kernels use.
#include "runtime/gpu/vulkan/device.h"
#include "runtime/os/libc.h"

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

typedef enum Extension {
  FLOAT_ATOMICS,
  PORTABILITY,
  DOT_PRODUCTS,
  SUBGROUP_SIZES,
  MATRICES,
  BF16,
  MAINTENANCE_4,
  EXTENSION_COUNT
} Extension;

static const char *const extension_names[EXTENSION_COUNT] = {
    VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME,
    "VK_KHR_portability_subset",
    VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME,
    VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME,
    "VK_KHR_cooperative_matrix",
    "VK_KHR_shader_bfloat16",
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
      has[e] |= !strcmp(all[i].extensionName, extension_names[e]) &&
                (e == PORTABILITY || !weft_vk(link)->is_1_1);
  free(all);
  return weft_vk_check(link, "vkEnumerateDeviceExtensionProperties", result);
}

// ---- Features

#define PHYSICAL(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

// Puts a struct just after another in their chain.
static void insert(void *after, void *added, VkStructureType type) {
  VkBaseOutStructure first, head = {type};
  memcpy(&first, after, sizeof first);
  head.pNext = first.pNext;
  first.pNext = added;
  memcpy(added, &head, sizeof head);
  memcpy(after, &first, sizeof first);
}

static void chain(const weft_vk_session *vk, weft_vk_features *f, const bool has[EXTENSION_COUNT]) {
  f->v10.sType = PHYSICAL(FEATURES_2);
  if (vk->is_1_1) return;
  insert(&f->v10, &f->v11, PHYSICAL(VULKAN_1_1_FEATURES));
  insert(&f->v11, &f->v12, PHYSICAL(VULKAN_1_2_FEATURES));
  if (has[FLOAT_ATOMICS]) insert(&f->v12, &f->floats, PHYSICAL(SHADER_ATOMIC_FLOAT_FEATURES_EXT));
  if (has[DOT_PRODUCTS]) insert(&f->v12, &f->dots, PHYSICAL(SHADER_INTEGER_DOT_PRODUCT_FEATURES));
  if (has[SUBGROUP_SIZES]) insert(&f->v12, &f->sizes, PHYSICAL(SUBGROUP_SIZE_CONTROL_FEATURES));
  if (has[MATRICES]) insert(&f->v12, &f->matrices, WEFT_VK_TYPE_MATRIX_FEATURES);
  if (has[BF16]) insert(&f->v12, &f->bf16, WEFT_VK_TYPE_BF16_FEATURES);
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
    WHOLE(SHADER_INTEGER_DOT_PRODUCT_FEATURES, dots);
    WHOLE(SUBGROUP_SIZE_CONTROL_FEATURES, sizes);
    if (s->sType == WEFT_VK_TYPE_MATRIX_FEATURES) memcpy(&f->matrices, s, sizeof f->matrices);
    if (s->sType == WEFT_VK_TYPE_BF16_FEATURES) memcpy(&f->bf16, s, sizeof f->bf16);
    FIELD(VULKAN_1_3, Vulkan13, dots, shaderIntegerDotProduct);
    FIELD(VULKAN_1_3, Vulkan13, sizes, subgroupSizeControl);
    FIELD(VULKAN_1_3, Vulkan13, sizes, computeFullSubgroups);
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

// Only those that kernels use: others, such as robustBufferAccess, cost time.
static void select_features(weft_vk_session *vk, const weft_vk_features *have,
                            weft_vk_features *use) {
#define TAKE(need, field) vk->features |= (int32_t)(use->field = have->field) << WEFT_VK_##need
  TAKE(INT64, v10.features.shaderInt64);
  TAKE(ADDRESSES, v12.bufferDeviceAddress);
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
  vk->has_timelines = use->v12.timelineSemaphore = have->v12.timelineSemaphore;
}

// ---- Features that only make kernels faster

static int32_t need_of_shape(const weft_vk_matrix_shape *shape) {
  static const struct {
    int32_t factor, sum;
    uint32_t bytes;
    weft_vk_need need;
  } kinds[] = {{WEFT_VK_COMPONENT_F16, WEFT_VK_COMPONENT_F32, 2, WEFT_VK_MATRICES_F16},
               {WEFT_VK_COMPONENT_BF16, WEFT_VK_COMPONENT_F32, 2, WEFT_VK_MATRICES_BF16},
               {WEFT_VK_COMPONENT_I8, WEFT_VK_COMPONENT_I32, 1, WEFT_VK_MATRICES_I8},
               {WEFT_VK_COMPONENT_U8, WEFT_VK_COMPONENT_U32, 1, WEFT_VK_MATRICES_U8}};
  if (shape->MSize != WEFT_VK_MATRIX_SIDE || shape->NSize != WEFT_VK_MATRIX_SIDE ||
      shape->scope != WEFT_VK_SCOPE_SUBGROUP || shape->saturatingAccumulation ||
      shape->AType != shape->BType || shape->CType != shape->ResultType)
    return 0;
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
    if (shape->AType == kinds[i].factor && shape->CType == kinds[i].sum &&
        shape->KSize * kinds[i].bytes == WEFT_VK_MATRIX_STEP_BYTES)
      return 1 << kinds[i].need;
  return 0;
}

// A bit for each kind of matrix that the device multiplies in the shape that kernels have.
static int32_t find_matrices(weft_gpu_link *link, const weft_vk_instance *instance) {
  enum { MOST_SHAPES = 128 };
  weft_vk_list_shapes list = (weft_vk_list_shapes)weft_vk_find_function(
      link, instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  weft_vk_matrix_shape shapes[MOST_SHAPES];
  uint32_t count = MOST_SHAPES;
  for (uint32_t i = 0; i < count; i++)
    shapes[i] = (weft_vk_matrix_shape){WEFT_VK_TYPE_MATRIX_SHAPE};
  if (!list || list(weft_vk_device_of(link)->context.physical, &count, shapes) < 0) return 0;
  int32_t found = 0;
  for (uint32_t i = 0; i < count; i++) found |= need_of_shape(&shapes[i]);
  return found;
}

static bool can_fix_subgroups(const VkPhysicalDeviceSubgroupSizeControlProperties *sizes,
                              const weft_vk_features *have) {
  return have->sizes.subgroupSizeControl && have->sizes.computeFullSubgroups &&
         sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
         sizes->minSubgroupSize <= WEFT_VK_MATRIX_THREADS &&
         WEFT_VK_MATRIX_THREADS <= sizes->maxSubgroupSize;
}

// Clears `has` for the extensions that turn out to be of no use.
static void select_upgrades(weft_gpu_link *link, const weft_vk_instance *instance,
                            bool has[EXTENSION_COUNT], const weft_vk_features *have,
                            weft_vk_features *use) {
  VkPhysicalDeviceProperties2 all = {PHYSICAL(PROPERTIES_2)};
  VkPhysicalDeviceShaderIntegerDotProductProperties dots = {0};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes = {0};
  if (has[DOT_PRODUCTS]) insert(&all, &dots, PHYSICAL(SHADER_INTEGER_DOT_PRODUCT_PROPERTIES));
  if (has[SUBGROUP_SIZES]) insert(&all, &sizes, PHYSICAL(SUBGROUP_SIZE_CONTROL_PROPERTIES));
  instance->GetPhysicalDeviceProperties2(weft_vk_device_of(link)->context.physical, &all);
  has[DOT_PRODUCTS] =
      have->dots.shaderIntegerDotProduct && dots.integerDotProduct4x8BitPackedSignedAccelerated;
  use->dots.shaderIntegerDotProduct = has[DOT_PRODUCTS];

  bool can_multiply = has[MATRICES] && have->matrices.cooperativeMatrix &&
                      have->v12.vulkanMemoryModel && have->v12.vulkanMemoryModelDeviceScope &&
                      can_fix_subgroups(&sizes, have);
  int32_t found = can_multiply ? find_matrices(link, instance) : 0;
  if (!have->v12.shaderFloat16) found &= ~(1 << WEFT_VK_MATRICES_F16);
  if (!have->bf16.shaderBFloat16Type || !have->bf16.shaderBFloat16CooperativeMatrix)
    found &= ~(1 << WEFT_VK_MATRICES_BF16);
  has[MATRICES] = has[SUBGROUP_SIZES] = found;
  has[BF16] = found >> WEFT_VK_MATRICES_BF16 & 1;
  use->matrices.cooperativeMatrix = use->sizes.subgroupSizeControl = has[MATRICES];
  use->sizes.computeFullSubgroups = has[MATRICES];
  use->v12.vulkanMemoryModel = use->v12.vulkanMemoryModelDeviceScope = has[MATRICES];
  use->v12.shaderFloat16 |= found >> WEFT_VK_MATRICES_F16 & 1;
  use->bf16.shaderBFloat16Type = use->bf16.shaderBFloat16CooperativeMatrix = has[BF16];
  weft_vk(link)->features |= found | has[DOT_PRODUCTS] << WEFT_VK_DOT_PRODUCTS;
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
  VkPhysicalDeviceMaintenance3Properties old_memory = {PHYSICAL(MAINTENANCE_3_PROPERTIES)};
  VkPhysicalDeviceSubgroupProperties old_subgroups = {PHYSICAL(SUBGROUP_PROPERTIES), &old_memory};
  if (vk->is_1_1) all.pNext = &old_subgroups;
  instance->GetPhysicalDeviceProperties2(physical, &all);
  if (vk->is_1_1) {
    v11.maxMemoryAllocationSize = old_memory.maxMemoryAllocationSize;
    v11.subgroupSize = old_subgroups.subgroupSize;
    (void)snprintf(v12.driverName, sizeof v12.driverName, "version");
    (void)snprintf(v12.driverInfo, sizeof v12.driverInfo, "0x%x", vk->properties.driverVersion);
  }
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
  vk->caps_loops =
      v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE || vk->properties.vendorID == VK_VENDOR_ID_MESA;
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
    chain(vk, &have, has);
    instance->GetPhysicalDeviceFeatures2(weft_vk_device_of(link)->context.physical, &have.v10);
  }
  // Enabling the first forbids atomics across the device, unless the second is enabled too.
  if (created && have.v12.vulkanMemoryModel && !have.v12.vulkanMemoryModelDeviceScope)
    return weft_gpu_fail(link,
                         "%s was created without vulkanMemoryModelDeviceScope, which Weft needs",
                         vk->properties.deviceName);
  // A program may have enabled later features there as extensions, whose functions have other
  // names.
  if (vk->is_1_1) have = (weft_vk_features){have.v10};
  read_properties(link, instance, has[MAINTENANCE_4]);
  vk->features |= !has[PORTABILITY] << WEFT_VK_LONE_FENCES;

  *use = (weft_vk_features){0};
  select_features(vk, &have, use);
  // A program that does not say what it enabled is unlikely to have enabled these.
  if (created || !weft_vk_device_of(link)->context.device)
    select_upgrades(link, instance, has, &have, use);
  chain(vk, use, has);
  // A device that lists PORTABILITY must be opened with it.
  for (int e = 0; e < MAINTENANCE_4; e++)
    if (has[e]) use->extensions[use->extension_count++] = extension_names[e];
  return true;
}
