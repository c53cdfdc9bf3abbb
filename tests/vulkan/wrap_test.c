// A program that borrows the runtime's device, and wraps VkBuffers that it makes there.
#include "tests/vulkan/caller.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue;

static void acquire(bool create) {
  struct halide_vulkan_memory_allocator *allocator = NULL;
  VkDebugUtilsMessengerEXT messenger = NULL;
  uint32_t family = 0;
  CHECK(!halide_vulkan_acquire_context(NULL, &allocator, &instance, &device, &physical, &queue,
                                       &family, &messenger, create));
}

static void release(void) {
  CHECK(!halide_vulkan_release_context(NULL, instance, device, queue, 0));
}

static Mapped make(int count) {
  acquire(true);
  release();
  return mapped_new(physical, device, count,
                    vkGetDeviceProcAddr(device, "vkGetBufferDeviceAddress"));
}

static bool is_open(void) {
  acquire(false);
  release();
  return device;
}

static _Atomic bool finished;

static void *call(void *src) {
  halide_buffer_t *dst = ramp();
  CHECK(!fan(NULL, src, 2, dst) && is_fanned(weft_buffer_read(dst), 2));
  weft_buffer_free(dst);
  finished = true;
  return NULL;
}

static void the_queue_is_the_borrowers_alone(void) {
  CHECK(!is_open());
  halide_buffer_t *src = ramp();
  call(src);
  finished = false;
  acquire(false);
  pthread_t thread;
  CHECK(queue && !pthread_create(&thread, NULL, call, src));
  usleep(200000);
  CHECK(!vkQueueWaitIdle(queue) && !finished);
  release();
  CHECK(!pthread_join(thread, NULL) && finished);
  weft_buffer_free(src);
  release_device(NULL);
  CHECK(!is_open() && said_nothing());
}

static void kernels_and_copies_use_wrapped_buffers(void) {
  const struct halide_device_interface_t *vulkan = halide_vulkan_device_interface();
  Mapped in = make(N), out = make(3 * N);
  halide_buffer_t *src = bare(), *dst = bare(), *second = bare(), *own = ramp();
  CHECK(!halide_device_wrap_native(NULL, src, (uintptr_t)in.buffer, vulkan));
  CHECK(!halide_vulkan_wrap_vk_buffer(NULL, dst, (uintptr_t)out.buffer));
  CHECK(!weft_vulkan_wrap_at(NULL, second, (uintptr_t)out.buffer, (N + 1) * sizeof(int32_t)));
  CHECK(!fan(NULL, src, 3, dst) && !halide_device_sync(NULL, dst) && is_fanned(out.values, 3));
  CHECK(!halide_buffer_copy(NULL, dst, NULL, own) && is_fanned(weft_buffer_read(own), 3));
  CHECK(halide_vulkan_get_vk_buffer(NULL, second) == (uintptr_t)out.buffer);
  CHECK(weft_vulkan_get_offset(NULL, second) == (N + 1) * sizeof(int32_t));

  // The program may wait for the queue by itself, so nothing is held back.
  CHECK(!halide_buffer_copy(NULL, dst, vulkan, second) && !vkQueueWaitIdle(queue));
  CHECK(is_fanned(out.values + N + 1, 3) && out.values[N] == N);

  // Neither a crop's release nor another wrapper's ends a wrap, and the device outlives a release.
  halide_buffer_t crop = {.type = dst->type, .dimensions = 1, .dim = dst->dim};
  CHECK(!halide_device_crop(NULL, dst, &crop) && !halide_device_release_crop(NULL, &crop));
  CHECK(!halide_vulkan_detach_vk_buffer(NULL, second) && !second->device);
  release_device(NULL);
  CHECK(!fan(NULL, src, 4, dst) && !halide_device_sync(NULL, dst) && is_fanned(out.values, 4));

  CHECK(!halide_device_detach_native(NULL, src) && !halide_device_free(NULL, dst));
  mapped_free(in);
  mapped_free(out);
  release_device(NULL);
  CHECK(!is_open() && said_nothing());
}

static void a_negative_stride_starts_at_the_far_end(void) {
  Mapped in = make(N);
  halide_buffer_t *backwards = bare(), *copy = ramp();
  backwards->dim[0].stride = -1;
  CHECK(!halide_vulkan_wrap_vk_buffer(NULL, backwards, (uintptr_t)in.buffer));
  CHECK(!halide_buffer_copy(NULL, backwards, NULL, copy) &&
        !weft_vulkan_get_offset(NULL, backwards));
  CHECK(((int32_t *)copy->host)[0] == N - 1 && ((int32_t *)copy->host)[N - 1] == 0);
}

static void the_runtimes_memory_can_be_read_in_place(void) {
  Mapped out = make(N);
  halide_buffer_t *src = ramp(), *dst = ramp();
  CHECK(!halide_vulkan_get_vk_buffer(NULL, dst) && !fan(NULL, src, 5, dst));
  VkBuffer buffer = (VkBuffer)halide_vulkan_get_vk_buffer(NULL, dst);
  VkBufferCopy region = {weft_vulkan_get_offset(NULL, dst), 0, N * sizeof(int32_t)};

  uint32_t family = 0;
  CHECK(!halide_vulkan_acquire_context(NULL, NULL, NULL, NULL, NULL, NULL, &family, NULL, false));
  VkCommandPool pool = NULL;
  VkCommandBuffer commands = NULL;
  VkCommandPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL, 0, family};
  CHECK(!vkCreateCommandPool(device, &pool_info, NULL, &pool));
  VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, pool, 0,
                                     1};
  VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  CHECK(!vkAllocateCommandBuffers(device, &one, &commands));
  CHECK(!vkBeginCommandBuffer(commands, &begin));
  VkMemoryBarrier all = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_MEMORY_WRITE_BIT,
                         VK_ACCESS_MEMORY_READ_BIT};
  VkPipelineStageFlags every = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  vkCmdPipelineBarrier(commands, every, every, 0, 1, &all, 0, NULL, 0, NULL);
  vkCmdCopyBuffer(commands, buffer, out.buffer, 1, &region);
  vkCmdPipelineBarrier(commands, every, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &all, 0, NULL, 0, NULL);
  VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                         .pCommandBuffers = &commands};
  CHECK(!vkEndCommandBuffer(commands) && !vkQueueSubmit(queue, 1, &submit, NULL));
  CHECK(!vkQueueWaitIdle(queue) && is_fanned(out.values, 5));
  release();

  CHECK(halide_vulkan_wrap_vk_buffer(NULL, bare(), (uintptr_t)buffer) == -32);
  CHECK(said("the runtime's own"));
}

static void bad_wraps_are_refused(void) {
  Mapped in = make(N + 1), small = make(1);
  halide_buffer_t *src = bare(), *dst = ramp(), *wide = bare();
  wide->dim[0].extent = 1 << 20;
  CHECK(halide_vulkan_wrap_vk_buffer(NULL, src, 0) == -32);
  CHECK(halide_vulkan_wrap_vk_buffer(NULL, &(halide_buffer_t){.dimensions = 1}, 1) == -32);
  CHECK(halide_vulkan_wrap_vk_buffer(NULL, wide, (uintptr_t)small.buffer) == -32);
  CHECK(said("too short") && !wide->device && !wide->device_interface);
  CHECK(weft_vulkan_wrap_at(NULL, src, (uintptr_t)in.buffer, UINT64_MAX) == -32);

  CHECK(!weft_vulkan_wrap_at(NULL, src, (uintptr_t)in.buffer, 2) && fan(NULL, src, 1, dst) == -29);
  CHECK(said("cannot use src") && said("not a multiple") && !halide_device_free(NULL, src));

  CHECK(!halide_vulkan_wrap_vk_buffer(NULL, src, (uintptr_t)in.buffer));
  for (int i = 0; i < 3; i++) CHECK(!fan(NULL, src, 1, dst) && is_fanned(weft_buffer_read(dst), 1));
  halide_buffer_t stale = *src;
  CHECK(!halide_vulkan_detach_vk_buffer(NULL, src));
  mapped_free(in);
  CHECK(fan(NULL, &stale, 1, dst) < 0 && said("was freed"));
}

static void parts_of_one_vk_buffer_may_not_overlap(void) {
  Mapped both = make(2 * N);
  halide_buffer_t *src = bare(), *dst = bare();
  CHECK(!halide_vulkan_wrap_vk_buffer(NULL, src, (uintptr_t)both.buffer));
  CHECK(!weft_vulkan_wrap_at(NULL, dst, (uintptr_t)both.buffer, (N - 1) * sizeof(int32_t)));
  CHECK(fan(NULL, src, 3, dst) == -8 && said("output dst overlaps src in device memory"));
  CHECK(!halide_vulkan_detach_vk_buffer(NULL, dst));
  CHECK(!weft_vulkan_wrap_at(NULL, dst, (uintptr_t)both.buffer, N * sizeof(int32_t)));
  CHECK(!fan(NULL, src, 3, dst) && !halide_device_sync(NULL, dst) && is_fanned(both.values + N, 3));
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(the_queue_is_the_borrowers_alone),
      CASE(kernels_and_copies_use_wrapped_buffers),
      CASE(a_negative_stride_starts_at_the_far_end),
      CASE(the_runtimes_memory_can_be_read_in_place),
      CASE(bad_wraps_are_refused),
      CASE(parts_of_one_vk_buffer_may_not_overlap),
  };
  return has_device() ? run_cases(cases, COUNT(cases), argc, argv) : 77;
}
