// See caller.h.
#include "tests/vulkan/caller.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef _WIN32
// Whoever starts Wine has looked for one.
bool has_device(void) { return true; }
#else
bool has_device(void) {
  pid_t child = fork();
  if (child == 0) {
    VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    VkInstance instance = NULL;
    uint32_t count = 0;
    _exit(vkCreateInstance(&info, NULL, &instance) ||
          vkEnumeratePhysicalDevices(instance, &count, NULL) || !count);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status) printf("1..0 # SKIP no Vulkan device\n");
  return !status;
}
#endif

void release_device(void *user_context) {
  halide_device_release(user_context, halide_vulkan_device_interface());
}

halide_buffer_t *ramp(void) {
  halide_buffer_t *buffer = weft_buffer_new(halide_type_int, 32, 1, (int32_t[]){N});
  for (int i = 0; i < N; i++) ((int32_t *)buffer->host)[i] = i;
  return buffer;
}

halide_buffer_t *bare(void) {
  return weft_buffer_wrap(NULL, halide_type_int, 32, 1, (int32_t[]){N}, NULL);
}

bool is_fanned(const int32_t *values, int gain) {
  for (int i = 0; i < N; i++)
    if (!values || values[i] != (i * gain) + i + 1) return false;
  return true;
}

Mapped mapped_new(VkPhysicalDevice physical, VkDevice device, int count, bool addresses) {
  Mapped m = {device};
  VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = count * sizeof(int32_t),
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (addresses) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  CHECK(!vkCreateBuffer(device, &info, NULL, &m.buffer));
  VkMemoryRequirements needs;
  VkPhysicalDeviceMemoryProperties memory;
  vkGetBufferMemoryRequirements(device, m.buffer, &needs);
  vkGetPhysicalDeviceMemoryProperties(physical, &memory);
  uint32_t type = 0;
  while (!(needs.memoryTypeBits >> type & 1) ||
         !(memory.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
    type++;
  VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                     .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo wanted = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, addresses ? &flags : NULL,
                                 needs.size, type};
  CHECK(!vkAllocateMemory(device, &wanted, NULL, &m.memory));
  CHECK(!vkBindBufferMemory(device, m.buffer, m.memory, 0));
  CHECK(!vkMapMemory(device, m.memory, 0, VK_WHOLE_SIZE, 0, (void **)&m.values));
  for (int i = 0; i < count; i++) m.values[i] = i;
  return m;
}

void mapped_free(Mapped mapped) {
  vkDestroyBuffer(mapped.device, mapped.buffer, NULL);
  vkFreeMemory(mapped.device, mapped.memory, NULL);
}
