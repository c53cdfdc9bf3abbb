// What the tests that use Vulkan themselves, around compiled pipelines, have in common.
#ifndef WEFT_TESTS_VULKAN_CALLER_H
#define WEFT_TESTS_VULKAN_CALLER_H

#include "tests/runtime/harness.h"

#include <vulkan/vulkan_core.h>

enum { N = 100 };

int fan(const void *user_context, halide_buffer_t *src, int32_t gain, halide_buffer_t *dst);
// The same, profiled, and failing on a negative input.
int checked_fan(const void *user_context, halide_buffer_t *src, int32_t gain, halide_buffer_t *dst);

// As Halide's header declares them.
struct halide_vulkan_memory_allocator;
int halide_vulkan_acquire_context(void *user_context,
                                  struct halide_vulkan_memory_allocator **allocator,
                                  VkInstance *instance, VkDevice *device,
                                  VkPhysicalDevice *physical, VkQueue *queue, uint32_t *family,
                                  VkDebugUtilsMessengerEXT *messenger, bool create);
int halide_vulkan_release_context(void *user_context, VkInstance instance, VkDevice device,
                                  VkQueue queue, VkDebugUtilsMessengerEXT messenger);

// Whether there is a device. It asks in a child, so that cases still meet a fresh driver.
bool has_device(void);
void release_device(void *user_context);

// N elements, of which element i is i.
halide_buffer_t *ramp(void);
// N elements and no memory.
halide_buffer_t *bare(void);
// Whether these N are what `fan` makes of a ramp.
bool is_fanned(const int32_t *values, int gain);

// A VkBuffer of the caller's, in which element i starts as i.
typedef struct Mapped {
  VkDevice device;
  VkBuffer buffer;
  VkDeviceMemory memory;
  int32_t *values;
} Mapped;
Mapped mapped_new(VkPhysicalDevice physical, VkDevice device, int count, bool addresses);
void mapped_free(Mapped mapped);

#endif
