// Records the launch of a kernel's baseline form: its descriptors, the copies of what is gathered,
// and as many dispatches as its spilled shared memory takes.
#include "runtime/gpu/vulkan/program.h"
#include "runtime/os/libc.h"

// For all the blocks of one dispatch.
enum { SPILLED_BYTES = 4 << 20 };

// ---- Before recording

static bool create_layouts(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  if (vk->baseline_layout) return true;
  VkDescriptorSetLayoutBinding bindings[WEFT_VK_MOST_BINDINGS];
  for (uint32_t i = 0; i < WEFT_VK_MOST_BINDINGS; i++)
    bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                         .bindingCount = weft_vk_binding_count(vk), bindings};
  return (vk->set_layout || WEFT_VK_CREATE(link, DescriptorSetLayout, &set, &vk->set_layout)) &&
         weft_vk_create_layout(link, &vk->set_layout, &vk->baseline_layout);
}

// All launches share these blocks, as barriers keep them apart.
static bool make_room(weft_gpu_link *link, weft_vk_place *place, uint64_t bytes) {
  if (bytes <= place->room) return true;
  uint64_t old = place->address;
  *place = (weft_vk_place){0};
  weft_vk_forget_batches(weft_vk(link));
  return weft_vk_free(link, old) &&
         weft_vk_allocate(link, WEFT_VK_HEAP_DEVICE, (int64_t)bytes, place);
}

WEFT_INTERNAL bool weft_vk_prepare_baseline(const weft_vk_step *step) {
  weft_vk_session *vk = weft_vk(step->link);
  bool spills = weft_vk_baseline_of(step->kernel)->spilled_bytes;
  weft_vk_plan plan = {0};
  bool good = create_layouts(step->link) &&
              make_room(step->link, &vk->spilled, spills ? SPILLED_BYTES : 0) &&
              weft_vk_plan_bindings(step, &plan) &&
              make_room(step->link, &vk->gathered, plan.gathered_bytes);
  free(plan.uses);
  return good;
}

WEFT_INTERNAL bool weft_vk_reserve_sets(weft_gpu_link *link, weft_vk_batch *batch, uint32_t count) {
  const weft_vk_session *vk = weft_vk(link);
  if (count <= batch->most_sets)
    return weft_vk_check(link, "vkResetDescriptorPool",
                         vk->ResetDescriptorPool(vk->handle, batch->descriptors, 0));
  vk->DestroyDescriptorPool(vk->handle, batch->descriptors, NULL);
  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                               count * weft_vk_binding_count(vk)};
  VkDescriptorPoolCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                     .maxSets = count, 1, &size};
  bool good = WEFT_VK_CREATE(link, DescriptorPool, &info, &batch->descriptors);
  batch->most_sets = good ? count : 0;
  return good;
}

// ---- Recording

static bool bind(const weft_vk_step *step, const weft_vk_plan *plan) {
  const weft_vk_session *vk = weft_vk(step->link);
  VkPipeline pipeline = weft_vk_baseline_pipeline(step, plan);
  VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                      step->batch->descriptors, 1, &vk->set_layout};
  VkDescriptorSet set = NULL;
  if (!pipeline || !weft_vk_check(step->link, "vkAllocateDescriptorSets",
                                  vk->AllocateDescriptorSets(vk->handle, &info, &set)))
    return false;
  // Some drivers read even the descriptors that a kernel does not use.
  VkWriteDescriptorSet writes[WEFT_VK_MOST_BINDINGS];
  for (int i = 0; i < WEFT_VK_MOST_BINDINGS; i++)
    writes[i] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = set,
                                       .dstBinding = (uint32_t)i,
                                       .descriptorCount = 1,
                                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       .pBufferInfo =
                                           &plan->descriptors[i < plan->descriptor_count ? i : 0]};
  vk->UpdateDescriptorSets(vk->handle, weft_vk_binding_count(vk), writes, 0, NULL);
  VkCommandBuffer commands = step->batch->commands;
  vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  vk->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, vk->baseline_layout, 0, 1,
                            &set, 0, NULL);
  return true;
}

static void copy_gathered(const weft_vk_step *step, const weft_vk_plan *plan, bool back) {
  const weft_vk_session *vk = weft_vk(step->link);
  if (!plan->gathered_bytes) return;
  for (const weft_vk_use *use = plan->uses; use < plan->uses + plan->count; use++) {
    if (!use->is_gathered || use->is_repeat || (back && !use->is_written)) continue;
    VkBuffer buffers[] = {use->region.buffer, vk->gathered.buffer};
    uint64_t offsets[] = {use->region.begin, use->copy};
    VkBufferCopy copy = {offsets[back], offsets[!back], use->region.end - use->region.begin};
    vk->CmdCopyBuffer(step->batch->commands, buffers[back], buffers[!back], 1, &copy);
  }
  weft_vk_full_barrier(vk, step->batch);
}

// `slots` is a copy of the launch's.
static void dispatch(const weft_vk_step *step, const weft_vk_plan *plan, uint64_t *slots) {
  const weft_vk_session *vk = weft_vk(step->link);
  const weft_vk_use *uses = plan->uses, *next = uses + WEFT_VK_BINDING_FIRST;
  slots[WEFT_SLOT_STATUS] =
      uses[WEFT_VK_BINDING_DATA].address | (uint64_t)uses[WEFT_VK_BINDING_SPILLED].address << 32;
  for (int slot = WEFT_SLOT_FIRST; slot < step->kernel->slot_count; slot++)
    if (step->kernel->slots[slot] != WEFT_SLOT_VALUE) slots[slot] = next++->address;

  const uint32_t *blocks = step->launch->blocks;
  uint32_t each = weft_vk_baseline_of(step->kernel)->spilled_bytes, most[3], part[3];
  for (uint32_t d = 0, room = each ? SPILLED_BYTES / each : 0; d < 3; room /= most[d++])
    most[d] = each && room < blocks[d] ? room : blocks[d];
  for (uint32_t at[3] = {0}; at[2] < blocks[2];) {
    for (int d = 0; d < 3; d++) {
      part[d] = blocks[d] - at[d] < most[d] ? blocks[d] - at[d] : most[d];
      slots[WEFT_SLOT_BLOCK_X + d] = step->launch->slots[WEFT_SLOT_BLOCK_X + d] + at[d];
    }
    weft_vk_push_slots(step, vk->baseline_layout, slots, uses[WEFT_VK_BINDING_OVERFLOW].address, 0);
    vk->CmdDispatch(step->batch->commands, part[0], part[1], part[2]);
    weft_vk_full_barrier(vk, step->batch);
    for (int d = 0; (at[d] += most[d]) >= blocks[d] && d < 2; d++) at[d] = 0;
  }
}

WEFT_INTERNAL bool weft_vk_record_baseline(const weft_vk_step *step) {
  size_t bytes = sizeof(uint64_t) * (size_t)step->kernel->slot_count;
  uint64_t *slots = malloc(bytes);
  if (!slots) return weft_gpu_fail(step->link, "the host is out of memory");
  weft_vk_plan plan;
  bool good = weft_vk_plan_bindings(step, &plan) && bind(step, &plan);
  if (good) {
    copy_gathered(step, &plan, false);
    dispatch(step, &plan, memcpy(slots, step->launch->slots, bytes));
    copy_gathered(step, &plan, true);
  }
  free(plan.uses);
  free(slots);
  return good;
}
