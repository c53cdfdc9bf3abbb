// What the files of the Vulkan adapter share.
//
// Each device has one queue, and one timeline semaphore that counts the batches it has finished; or
// if it has no such thing, a fence for each batch.
// Functions that take a link need its device's lock to be held, unless they say otherwise.
//
// Two devices may well use the same addresses, and the rest of the runtime knows memory by its
// address alone. So all addresses here have their device's `tag` added, but for those that a kernel
// is given. On a device without addresses, the runtime makes them up.
#ifndef WEFT_RUNTIME_GPU_VULKAN_DEVICE_H
#define WEFT_RUNTIME_GPU_VULKAN_DEVICE_H

#include "runtime/gpu/adapter.h"
#include "runtime/include/weft_vulkan_abi.h"

#define VK_NO_PROTOTYPES
#include "runtime/gpu/vulkan/extensions.h"

// clang-format off
#define WEFT_VK_INSTANCE_FUNCTIONS(X)                                                              \
  X(DestroyInstance) X(EnumeratePhysicalDevices) X(GetPhysicalDeviceProperties)                    \
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2)                                    \
  X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties)                   \
  X(EnumerateDeviceExtensionProperties) X(CreateDevice) X(GetDeviceProcAddr)

#define WEFT_VK_DEVICE_FUNCTIONS(X)                                                                \
  X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit)                                                \
  X(CreateSemaphore) X(DestroySemaphore)                                                           \
  X(CreateFence) X(DestroyFence) X(ResetFences) X(WaitForFences) X(GetFenceStatus)                 \
  X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements)                                  \
  X(AllocateMemory) X(FreeMemory) X(BindBufferMemory) X(MapMemory)                                 \
  X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)        \
  X(CreatePipelineLayout) X(DestroyPipelineLayout)                                                 \
  X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers)                             \
  X(ResetCommandBuffer) X(BeginCommandBuffer) X(EndCommandBuffer)                                  \
  X(CmdBindPipeline) X(CmdPushConstants) X(CmdDispatch) X(CmdPipelineBarrier) X(CmdCopyBuffer)     \
  X(CreateQueryPool) X(DestroyQueryPool) X(CmdResetQueryPool) X(CmdWriteTimestamp)                 \
  X(GetQueryPoolResults)                                                                           \
  X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreateDescriptorPool)               \
  X(DestroyDescriptorPool) X(ResetDescriptorPool) X(AllocateDescriptorSets)                        \
  X(UpdateDescriptorSets) X(CmdBindDescriptorSets)                                                 \
  X(WaitSemaphores) X(GetSemaphoreCounterValue) X(GetBufferDeviceAddress) /* Null before 1.2. */
// clang-format on

#define WEFT_VK_MEMBER(name) PFN_vk##name name;

enum { WEFT_VK_MOST_DEVICES = 32, WEFT_VK_BATCHES = 32, WEFT_VK_MOST_DOWNLOADS = 256 };

typedef struct weft_vk_instance {
  VkInstance handle;
  WEFT_VK_INSTANCE_FUNCTIONS(WEFT_VK_MEMBER)
  uint32_t version;
  int count;
  VkPhysicalDevice physical[WEFT_VK_MOST_DEVICES]; // The most promising first.
} weft_vk_instance;

// What halide_vulkan_acquire_context gives.
typedef struct weft_vk_context {
  VkInstance instance;
  VkDevice device;
  VkPhysicalDevice physical;
  VkQueue queue;
  uint32_t family;
  VkDebugUtilsMessengerEXT messenger;
} weft_vk_context;

// What a device is to be created with.
typedef struct weft_vk_features {
  VkPhysicalDeviceFeatures2 v10; // The others are chained to it.
  VkPhysicalDeviceVulkan11Features v11;
  VkPhysicalDeviceVulkan12Features v12;
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT floats;
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots;
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes;
  weft_vk_matrix_features matrices;
  weft_vk_bf16_features bf16;
  const char *extensions[8];
  uint32_t extension_count;
} weft_vk_features;

typedef enum weft_vk_heap {
  WEFT_VK_HEAP_DEVICE,
  WEFT_VK_HEAP_PARAMETERS, // The host writes a little, and every thread of a kernel reads it.
  WEFT_VK_HEAP_STAGING,
} weft_vk_heap;

// A place in a block of device memory.
typedef struct weft_vk_place {
  uint64_t address;
  uint64_t block; // Where that starts.
  uint64_t room;  // From here to its end.
  VkBuffer buffer;
  VkDeviceSize offset;
  char *host; // Null in the device's own heap.
} weft_vk_place;

// Some bytes of a VkBuffer, in whole words, and a place among them.
typedef struct weft_vk_region {
  VkBuffer buffer;
  uint64_t begin, end, at;
} weft_vk_region;

// A command buffer, kept with a description of what it does so that it can be submitted again.
typedef struct weft_vk_batch {
  VkCommandBuffer commands;
  uint64_t serial; // Of its last submission.
  uint64_t *key;
  size_t key_words, key_capacity; // Without a key it is not reused.
  weft_vk_place parameters;
  VkFence fence;
  VkDescriptorPool descriptors;
  uint32_t most_sets; // That those have room for.
} weft_vk_batch;

// One of two staging buffers: the host works on one while the device works on the other.
typedef struct weft_vk_staging {
  weft_vk_place place;
  int64_t used;
  uint64_t serial;
  int download_count;
  weft_rows downloads[WEFT_VK_MOST_DOWNLOADS]; // From here, once `serial` is reached.
} weft_vk_staging;

// All that halide_device_release destroys.
typedef struct weft_vk_session {
  VkDevice handle;
  WEFT_VK_DEVICE_FUNCTIONS(WEFT_VK_MEMBER)
  VkSemaphore timeline; // Null if batches have fences.
  VkCommandPool commands;
  VkPipelineLayout layout;
  VkQueryPool timestamps;
  // For baseline forms, made when one first needs them:
  VkDescriptorSetLayout set_layout;
  VkPipelineLayout baseline_layout;
  weft_vk_place spilled, gathered;

  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceMemoryProperties memory;
  char driver[2 * VK_MAX_DRIVER_NAME_SIZE];
  uint64_t largest_allocation;
  uint32_t subgroup_size, timestamp_bits;
  int32_t features; // A bit for each weft_vk_need that it meets.
  bool caps_loops, has_timelines;
  bool is_1_1; // The device or its instance is no later than that.

  struct weft_vk_chunk *chunks;
  uint32_t chunk_count, last_made_up;
  uint64_t held, most_held, chunk_bytes;

  int programs;
  uint64_t submitted, finished;
  weft_vk_batch batches[WEFT_VK_BATCHES];

  weft_vk_batch *copying; // Still being recorded, or null.
  weft_direction last_direction;
  uintptr_t losses; // How often a failure has dropped copies, which may have been any link's.
  int current_staging;
  weft_vk_staging staging[2];
} weft_vk_session;

typedef struct weft_vk_device {
  weft_gpu_device base;
  weft_recursive_mutex lock; // A hook may pass on a device that it was lent.
  int links;
  int loans;   // How often the lock's holder has acquired it without releasing it.
  int ordinal; // In the runtime's instance, or -1 for a device of the program's.
  uint64_t tag;
  weft_vk_context context;
  struct weft_vk_wrapped *wrapped;
  weft_vk_session vk;
} weft_vk_device;

// What is in a link's `own`.
enum {
  WEFT_VK_OWN_HOOKED, // Not null if the program's hook gave the device.
  WEFT_VK_OWN_LOSSES, // While it has copies under way, 1 + `losses` as it was before them.
};

static inline weft_vk_device *weft_vk_device_of(const weft_gpu_link *link) {
  return (weft_vk_device *)link->device;
}

static inline weft_vk_session *weft_vk(const weft_gpu_link *link) {
  return &weft_vk_device_of(link)->vk;
}

static inline bool weft_vk_has_addresses(const weft_vk_session *vk) {
  return vk->features >> WEFT_VK_ADDRESSES & 1;
}

// A command that fails leaves its result undefined.
#define WEFT_VK_CREATE(link, Object, info, result)                                                 \
  (weft_vk_check(link, "vkCreate" #Object,                                                         \
                 weft_vk(link)->Create##Object(weft_vk(link)->handle, info, NULL, result)) ||      \
   (*(result) = NULL, false))

// ---- exports.c, which a program may replace or leave out

struct halide_vulkan_memory_allocator;
typedef int weft_vk_acquire_hook(void *user_context,
                                 struct halide_vulkan_memory_allocator **allocator,
                                 VkInstance *instance, VkDevice *device, VkPhysicalDevice *physical,
                                 VkQueue *queue, uint32_t *family,
                                 VkDebugUtilsMessengerEXT *messenger, bool create);
WEFT_IF_LINKED weft_vk_acquire_hook halide_vulkan_acquire_context, weft_vk_default_acquire;
WEFT_IF_LINKED int halide_vulkan_release_context(void *user_context, VkInstance instance,
                                                 VkDevice device, VkQueue queue,
                                                 VkDebugUtilsMessengerEXT messenger);

// How the program created a device that its hook gives, or null.
WEFT_IF_LINKED const VkDeviceCreateInfo *weft_vulkan_device_info(void *user_context,
                                                                 VkDevice device);

// ---- context.c. These take the locks that they need.

bool weft_vk_open(weft_gpu_link *link, bool create);
void weft_vk_close(weft_gpu_link *link);
void weft_vk_release(weft_gpu_link *link, bool buffers_remain);
void weft_vk_unwrap(uint64_t address);
bool weft_vk_enumerate(weft_gpu_link *link, char *text, size_t size, int *device_count);
// Opens the runtime's own device and keeps it for this thread, until it is taken back.
bool weft_vk_lend(weft_gpu_link *link, bool create);
void weft_vk_take_back(VkDevice handle);

// ---- instance.c

// Whether `result` is a success. If not, says that `what` failed, and why.
bool weft_vk_check(weft_gpu_link *link, const char *what, VkResult result);
bool weft_vk_open_instance(weft_gpu_link *link, weft_vk_instance *instance);
// Finds the functions of an instance that is the program's.
bool weft_vk_adopt_instance(weft_gpu_link *link, weft_vk_instance *instance, VkInstance handle);
// One that an extension adds, or null.
PFN_vkVoidFunction weft_vk_find_function(weft_gpu_link *link, const weft_vk_instance *instance,
                                         const char *name);
void weft_vk_close_instance(weft_vk_instance *instance);
// The best device of the type that HL_VK_DEVICE_TYPE asks for, or -1 on failure.
int weft_vk_preferred_device(weft_gpu_link *link, const weft_vk_instance *instance);
const char *weft_vk_device_kind(VkPhysicalDeviceType type);

// ---- device.c. No other link may have the device.

// Completes the device's `context`, which names either a physical device or the program's device.
bool weft_vk_open_device(weft_gpu_link *link, const weft_vk_instance *instance);
void weft_vk_close_device(weft_gpu_link *link);
// `set` may be null. This one is for any link.
bool weft_vk_create_layout(weft_gpu_link *link, const VkDescriptorSetLayout *set,
                           VkPipelineLayout *layout);

// ---- features.c

// Notes the device's limits and features, or fails if kernels cannot run on it. With
// `created`, it has only those that were enabled there.
bool weft_vk_examine(weft_gpu_link *link, const weft_vk_instance *instance,
                     const VkDeviceCreateInfo *created, weft_vk_features *use);
// Appends Vulkan's names for the features that have a bit in `needs`.
void weft_vk_append_features(char *text, size_t size, int32_t needs);

// ---- memory.c

void weft_vk_configure_memory(weft_vk_session *vk);
bool weft_vk_allocate(weft_gpu_link *link, weft_vk_heap heap, int64_t bytes, weft_vk_place *place);
// Zero is no block. Memory goes back to the driver when nothing in it is left, after a wait.
bool weft_vk_free(weft_gpu_link *link, uint64_t address);
// Fails if no block or wrapped buffer has all of these bytes.
bool weft_vk_find(weft_gpu_link *link, uint64_t address, int64_t bytes, weft_vk_place *place);
void weft_vk_free_all(weft_vk_session *vk);
bool weft_vk_owns(const weft_vk_session *vk, VkBuffer buffer);
uint64_t weft_vk_address(const weft_gpu_link *link, VkBuffer buffer);
// All that a kernel may reach from `address`.
bool weft_vk_find_region(weft_gpu_link *link, uint64_t address, weft_vk_region *region);

// ---- wrapped.c

bool weft_vk_wrap(weft_gpu_link *link, VkBuffer buffer, uint64_t offset, weft_span span,
                  uint64_t *address);
// These two give false, and no reason, if there is no such buffer.
bool weft_vk_remove_wrapped(weft_vk_device *device, uint64_t address);
bool weft_vk_find_wrapped(const weft_vk_device *device, uint64_t address, int64_t bytes,
                          weft_vk_place *place);
// Narrows the region of a wrapped VkBuffer to the buffers that wrap the place `at`.
void weft_vk_trim_wrapped(const weft_vk_device *device, weft_vk_region *region);
// Notes that a buffer has these bytes, which may be more than it had when it was wrapped.
void weft_vk_grow_wrapped(weft_vk_device *device, const weft_vk_place *place, int64_t bytes);

// ---- queue.c

// Waits until the batch with that serial has finished. With a timeline, this needs no lock.
bool weft_vk_await(weft_gpu_link *link, uint64_t serial);
// Waits as weft_vk_await does, and updates `finished`.
bool weft_vk_finish(weft_gpu_link *link, uint64_t serial);
// Updates `finished` without waiting.
bool weft_vk_poll(weft_gpu_link *link);
// Starts recording a batch that follows all earlier ones. Null on failure.
weft_vk_batch *weft_vk_begin(weft_gpu_link *link);
bool weft_vk_end(weft_gpu_link *link, weft_vk_batch *batch);
bool weft_vk_send(weft_gpu_link *link, weft_vk_batch *batch);
// Makes what `from` wrote visible to `to`.
void weft_vk_barrier(const weft_vk_session *vk, const weft_vk_batch *batch,
                     VkPipelineStageFlags from, VkPipelineStageFlags to);
// Between any kernels and copies.
void weft_vk_full_barrier(const weft_vk_session *vk, const weft_vk_batch *batch);
void weft_vk_forget_batches(weft_vk_session *vk);

// ---- copy.c

bool weft_vk_copy(weft_gpu_link *link, weft_direction direction, const weft_rows *rows);
// Submits the copies that have been recorded.
bool weft_vk_send_copies(weft_gpu_link *link);
// Submits them too, waits, and completes the downloads.
bool weft_vk_finish_copies(weft_gpu_link *link);

// ---- program.c

bool weft_vk_load(weft_gpu_link *link, const weft_gpu_module *module, void **program);
void weft_vk_unload(weft_gpu_link *link, void *program);

// ---- launch.c

// With `nanoseconds`, waits for the launches and times them.
bool weft_vk_launch(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                    const weft_launch *launches, int count, int64_t *nanoseconds);

// ---- self_test.c

extern weft_gpu_module weft_vk_self_test;

#endif
