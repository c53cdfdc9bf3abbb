// Batches of commands: taking one, submitting it, and waiting for it.
#include "runtime/gpu/vulkan/device.h"

// Waking from the driver's own wait takes longer than a small pipeline runs.
enum { SPIN_NANOSECONDS = 5000000 };

// ---- Fences. Each also stands for all that was submitted before it.

// A batch keeps its serial at least until that is finished.
static VkFence fence_of(const weft_vk_session *vk, uint64_t serial) {
  const weft_vk_batch *batch = vk->batches;
  while (batch->serial != serial) batch++;
  return batch->fence;
}

static bool await_fence(weft_gpu_link *link, VkFence fence) {
  const weft_vk_session *vk = weft_vk(link);
  return weft_vk_check(link, "vkWaitForFences",
                       vk->WaitForFences(vk->handle, 1, &fence, VK_TRUE, UINT64_MAX));
}

static bool poll_fences(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  for (; vk->finished < vk->submitted; vk->finished++) {
    VkResult result = vk->GetFenceStatus(vk->handle, fence_of(vk, vk->finished + 1));
    if (result != VK_SUCCESS) return weft_vk_check(link, "vkGetFenceStatus", result);
  }
  return true;
}

// The batch is finished, though perhaps only a later one's fence has said so.
static bool clear_fence(weft_gpu_link *link, weft_vk_batch *batch) {
  const weft_vk_session *vk = weft_vk(link);
  VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  if (!batch->fence) return WEFT_VK_CREATE(link, Fence, &info, &batch->fence);
  if (batch->serial && !await_fence(link, batch->fence)) return false;
  batch->serial = 0;
  return weft_vk_check(link, "vkResetFences", vk->ResetFences(vk->handle, 1, &batch->fence));
}

// ---- Batches

WEFT_INTERNAL bool weft_vk_await(weft_gpu_link *link, uint64_t serial) {
  const weft_vk_session *vk = weft_vk(link);
  if (!vk->timeline) return await_fence(link, fence_of(vk, serial));
  if (vk->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU) {
    int64_t end = weft_nanoseconds() + SPIN_NANOSECONDS;
    do {
      uint64_t reached = 0;
      if (vk->GetSemaphoreCounterValue(vk->handle, vk->timeline, &reached) < 0) break;
      if (reached == UINT64_MAX) break; // What some drivers give for a lost device.
      if (reached >= serial) return true;
    } while (weft_nanoseconds() < end);
  }
  VkSemaphoreWaitInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1,
                              .pSemaphores = &vk->timeline, .pValues = &serial};
  return weft_vk_check(link, "vkWaitSemaphores", vk->WaitSemaphores(vk->handle, &info, UINT64_MAX));
}

WEFT_INTERNAL bool weft_vk_finish(weft_gpu_link *link, uint64_t serial) {
  weft_vk_session *vk = weft_vk(link);
  if (serial <= vk->finished) return true;
  if (!weft_vk_await(link, serial)) return false;
  vk->finished = serial;
  return true;
}

WEFT_INTERNAL bool weft_vk_poll(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  if (!vk->timeline) return poll_fences(link);
  uint64_t reached = vk->finished;
  if (reached < vk->submitted &&
      !weft_vk_check(link, "vkGetSemaphoreCounterValue",
                     vk->GetSemaphoreCounterValue(vk->handle, vk->timeline, &reached)))
    return false;
  if (reached <= vk->submitted) vk->finished = reached;
  return true;
}

static VkAccessFlags accesses(VkPipelineStageFlags stages, bool reads) {
  VkAccessFlags flags = 0;
  if (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT)
    flags |= VK_ACCESS_SHADER_WRITE_BIT | (reads ? VK_ACCESS_SHADER_READ_BIT : 0);
  if (stages & VK_PIPELINE_STAGE_TRANSFER_BIT)
    flags |= VK_ACCESS_TRANSFER_WRITE_BIT | (reads ? VK_ACCESS_TRANSFER_READ_BIT : 0);
  if (stages & VK_PIPELINE_STAGE_HOST_BIT) flags |= VK_ACCESS_HOST_READ_BIT;
  return flags;
}

WEFT_INTERNAL void weft_vk_barrier(const weft_vk_session *vk, const weft_vk_batch *batch,
                                   VkPipelineStageFlags from, VkPipelineStageFlags to) {
  VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, accesses(from, false),
                             accesses(to, true)};
  vk->CmdPipelineBarrier(batch->commands, from, to, 0, 1, &barrier, 0, NULL, 0, NULL);
}

WEFT_INTERNAL void weft_vk_full_barrier(const weft_vk_session *vk, const weft_vk_batch *batch) {
  VkPipelineStageFlags all = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  weft_vk_barrier(vk, batch, all, all);
}

// One that is idle and holds nothing worth keeping, or else the one submitted longest ago.
static weft_vk_batch *spare_batch(weft_vk_session *vk) {
  weft_vk_batch *oldest = vk->batches;
  for (weft_vk_batch *batch = vk->batches; batch < vk->batches + WEFT_VK_BATCHES; batch++) {
    if (!batch->key_words && batch->serial <= vk->finished) return batch;
    if (batch->serial < oldest->serial) oldest = batch;
  }
  return oldest;
}

static VkResult prepare(const weft_vk_session *vk, weft_vk_batch *batch) {
  if (batch->commands) return vk->ResetCommandBuffer(batch->commands, 0);
  VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                      vk->commands, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  return vk->AllocateCommandBuffers(vk->handle, &info, &batch->commands);
}

WEFT_INTERNAL weft_vk_batch *weft_vk_begin(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  weft_vk_batch *batch = spare_batch(vk);
  batch->key_words = 0;
  VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  if (!weft_vk_finish(link, batch->serial) ||
      !weft_vk_check(link, "preparing a command buffer", prepare(vk, batch)) ||
      !weft_vk_check(link, "vkBeginCommandBuffer", vk->BeginCommandBuffer(batch->commands, &info)))
    return NULL;
  weft_vk_full_barrier(vk, batch);
  return batch;
}

WEFT_INTERNAL bool weft_vk_end(weft_gpu_link *link, weft_vk_batch *batch) {
  return weft_vk_check(link, "vkEndCommandBuffer",
                       weft_vk(link)->EndCommandBuffer(batch->commands));
}

WEFT_INTERNAL bool weft_vk_send(weft_gpu_link *link, weft_vk_batch *batch) {
  weft_vk_session *vk = weft_vk(link);
  uint64_t serial = vk->submitted + 1;
  VkTimelineSemaphoreSubmitInfo timeline = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .signalSemaphoreValueCount = 1,
                                            .pSignalSemaphoreValues = &serial};
  VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &timeline,
                       .commandBufferCount = 1,       .pCommandBuffers = &batch->commands,
                       .signalSemaphoreCount = 1,     .pSignalSemaphores = &vk->timeline};
  VkQueue queue = weft_vk_device_of(link)->context.queue;
  if (!vk->timeline) {
    if (!clear_fence(link, batch)) return false;
    info.pNext = NULL;
    info.signalSemaphoreCount = 0;
  }
  if (!weft_vk_check(link, "vkQueueSubmit", vk->QueueSubmit(queue, 1, &info, batch->fence)))
    return false;
  batch->serial = vk->submitted = serial;
  return true;
}

WEFT_INTERNAL void weft_vk_forget_batches(weft_vk_session *vk) {
  for (int i = 0; i < WEFT_VK_BATCHES; i++) vk->batches[i].key_words = 0;
}
