// Launches kernels. A call's launches are one batch, with a barrier only where one
// touches a block that an earlier one conflicts on, and a call that repeats submits that batch
// again.
#include "runtime/gpu/vulkan/program.h"
#include "runtime/os/libc.h"

// ---- Recognising a call that repeats

typedef struct Call {
  const weft_gpu_module *module;
  weft_vk_program *program;
  const weft_launch *launches;
  int count;
  size_t key_words;
  uint32_t baselines; // How many launches are of baseline forms.
  bool checks_loops, timed;
} Call;

enum { LAUNCH_WORDS = 2 };

static const weft_kernel *kernel_of(const Call *call, int launch) {
  return &call->module->kernels[call->launches[launch].kernel];
}

static weft_vk_loaded *loaded_of(const Call *call, int launch) {
  return &call->program->kernels[call->launches[launch].kernel];
}

// A key is the program's address, and then for each launch these words and its slots.
static void launch_words(const weft_launch *launch, uint64_t words[LAUNCH_WORDS]) {
  words[0] = (uint64_t)launch->kernel << 32 | launch->blocks[0];
  words[1] = (uint64_t)launch->blocks[1] << 32 | launch->blocks[2];
}

static bool has_key(const weft_vk_batch *batch, const Call *call) {
  if (batch->key_words != call->key_words || batch->key[0] != (uintptr_t)call->program)
    return false;
  const uint64_t *at = batch->key + 1;
  for (int i = 0; i < call->count; i++) {
    uint64_t words[LAUNCH_WORDS];
    launch_words(&call->launches[i], words);
    size_t slots = (size_t)kernel_of(call, i)->slot_count;
    if (memcmp(at, words, sizeof words) != 0 ||
        memcmp(at + LAUNCH_WORDS, call->launches[i].slots, slots * sizeof *at) != 0)
      return false;
    at += LAUNCH_WORDS + slots;
  }
  return true;
}

// Without the memory for it, the batch is just not reused.
static void set_key(weft_vk_batch *batch, const Call *call) {
  if (batch->key_capacity < call->key_words) {
    uint64_t *key = realloc(batch->key, call->key_words * sizeof *key);
    if (!key) return;
    batch->key = key;
    batch->key_capacity = call->key_words;
  }
  batch->key_words = call->key_words;
  uint64_t *at = batch->key;
  *at++ = (uintptr_t)call->program;
  for (int i = 0; i < call->count; i++) {
    size_t slots = (size_t)kernel_of(call, i)->slot_count;
    launch_words(&call->launches[i], at);
    memcpy(at + LAUNCH_WORDS, call->launches[i].slots, slots * sizeof *at);
    at += LAUNCH_WORDS + slots;
  }
}

// An idle batch that was recorded for the same call. A batch that is running cannot be submitted,
// so a call that repeats without a wait ends up with several.
static weft_vk_batch *find_batch(weft_vk_session *vk, const Call *call) {
  for (weft_vk_batch *batch = vk->batches; batch < vk->batches + WEFT_VK_BATCHES; batch++)
    if (batch->serial <= vk->finished && has_key(batch, call)) return batch;
  return NULL;
}

// ---- Barriers

enum { MOST_USES = 128 };

// The blocks that launches have used since the last barrier.
typedef struct Uses {
  int count;
  bool full; // Some were left out.
  uint64_t blocks[MOST_USES];
  uint8_t access[MOST_USES];
} Uses;

static bool conflicts(const Uses *uses, uint64_t block, int access) {
  for (int i = 0; i < uses->count; i++)
    if (uses->blocks[i] == block && ((uses->access[i] | access) & WEFT_SLOT_WRITES)) return true;
  return uses->full;
}

static void add_use(Uses *uses, uint64_t block, uint8_t access) {
  uses->full |= uses->count == MOST_USES;
  if (uses->full) return;
  uses->blocks[uses->count] = block;
  uses->access[uses->count++] = access;
}

static bool order_launch(weft_gpu_link *link, const weft_vk_batch *batch, Uses *earlier,
                         const weft_kernel *kernel, const uint64_t *slots) {
  Uses own = {0};
  bool waits = false;
  for (int slot = WEFT_SLOT_FIRST; slot < kernel->slot_count; slot++) {
    weft_vk_place place;
    if (kernel->slots[slot] == WEFT_SLOT_VALUE || !slots[slot]) continue;
    if (!weft_vk_find(link, slots[slot], 0, &place)) return false;
    waits |= conflicts(earlier, place.block, kernel->slots[slot]);
    add_use(&own, place.block, kernel->slots[slot]);
  }
  if (waits) {
    weft_vk_barrier(weft_vk(link), batch, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
    *earlier = own;
    return true;
  }
  for (int i = 0; i < own.count; i++) add_use(earlier, own.blocks[i], own.access[i]);
  earlier->full |= own.full;
  return true;
}

// ---- Recording

WEFT_INTERNAL int weft_vk_overflow_words(const weft_kernel *kernel) {
  int words = 0;
  for (int slot = 0; slot < kernel->slot_count; slot++)
    words += weft_vk_slot_words(kernel->needs, slot, kernel->slots[slot]);
  return words > WEFT_VK_PUSH_WORDS ? words - WEFT_VK_DIRECT_WORDS : 0;
}

WEFT_INTERNAL void weft_vk_push_slots(const weft_vk_step *step, VkPipelineLayout layout,
                                      const uint64_t *slots, uint64_t overflow, uint64_t tag) {
  const weft_kernel *kernel = step->kernel;
  char *spare = step->overflow.host;
  uint32_t words[WEFT_VK_PUSH_WORDS] = {0};
  int direct = WEFT_VK_PUSH_WORDS, count = 0;
  if (step->overflow.room) {
    direct = WEFT_VK_DIRECT_WORDS;
    memcpy(words + direct, &(uint64_t){overflow - tag}, sizeof(uint64_t));
  }
  for (int slot = 0; slot < kernel->slot_count; slot++) {
    bool is_address =
        slot < WEFT_SLOT_FIRST ? slot == WEFT_SLOT_STATUS : kernel->slots[slot] != WEFT_SLOT_VALUE;
    uint64_t rest = is_address && slots[slot] ? slots[slot] - tag : slots[slot];
    for (int i = weft_vk_slot_words(kernel->needs, slot, kernel->slots[slot]); i > 0; i--) {
      uint32_t word = (uint32_t)rest;
      rest >>= 32;
      if (count < direct) {
        words[count++] = word;
      } else {
        memcpy(spare, &word, sizeof word);
        spare += sizeof word;
      }
    }
  }
  weft_vk(step->link)
      ->CmdPushConstants(step->batch->commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         sizeof words, words);
}

static bool reserve_parameters(weft_gpu_link *link, weft_vk_batch *batch, const Call *call) {
  int64_t bytes = 0;
  for (int i = 0; i < call->count; i++)
    bytes += (int64_t)4 * weft_vk_overflow_words(kernel_of(call, i));
  if ((uint64_t)bytes <= batch->parameters.room) return true;
  uint64_t old = batch->parameters.address;
  return weft_vk_allocate(link, WEFT_VK_HEAP_PARAMETERS, bytes, &batch->parameters) &&
         weft_vk_free(link, old);
}

// Moves on to the next launch, or from a step without one to the first. False after the last.
static bool advance(weft_vk_step *step, const Call *call) {
  step->launch = step->launch ? step->launch + 1 : call->launches;
  if (step->launch == call->launches + call->count) return false;
  weft_vk_place *at = &step->overflow;
  at->address += at->room;
  at->offset += at->room;
  if (at->room) at->host += at->room;
  step->kernel = &call->module->kernels[step->launch->kernel];
  at->room = (uint64_t)4 * weft_vk_overflow_words(step->kernel);
  return true;
}

static weft_vk_step before_first(weft_gpu_link *link, weft_vk_batch *batch, const Call *call) {
  weft_vk_step step = {link, batch, call->program, .overflow = batch->parameters};
  step.overflow.room = 0;
  return step;
}

static VkPipeline pipeline_of(const weft_vk_step *step) {
  return step->program->kernels[step->launch->kernel].pipeline;
}

static bool prepare_baselines(weft_vk_step step, const Call *call) {
  while (advance(&step, call))
    if (!pipeline_of(&step) && !weft_vk_prepare_baseline(&step)) return false;
  return weft_vk_reserve_sets(step.link, step.batch, call->baselines);
}

static bool record_launches(weft_vk_step step, const Call *call) {
  const weft_vk_device *device = weft_vk_device_of(step.link);
  const weft_vk_session *vk = &device->vk;
  VkCommandBuffer commands = step.batch->commands;
  Uses uses = {0};
  while (advance(&step, call)) {
    const weft_launch *launch = step.launch;
    if (!pipeline_of(&step)) {
      // Its bindings may take in other launches' memory, so it runs alone.
      if (uses.count) weft_vk_full_barrier(vk, step.batch);
      uses = (Uses){0};
      if (!weft_vk_record_baseline(&step)) return false;
      continue;
    }
    if (!order_launch(step.link, step.batch, &uses, step.kernel, launch->slots)) return false;
    if (launch == call->launches || launch[-1].kernel != launch->kernel)
      vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_of(&step));
    weft_vk_push_slots(&step, vk->layout, launch->slots, step.overflow.address, device->tag);
    vk->CmdDispatch(commands, launch->blocks[0], launch->blocks[1], launch->blocks[2]);
  }
  return true;
}

static weft_vk_batch *record(weft_gpu_link *link, const Call *call) {
  const weft_vk_session *vk = weft_vk(link);
  weft_vk_batch *batch = weft_vk_begin(link);
  if (!batch || !reserve_parameters(link, batch, call)) return NULL;
  weft_vk_step start = before_first(link, batch, call);
  if (call->baselines && !prepare_baselines(start, call)) return NULL;
  VkCommandBuffer commands = batch->commands;
  if (call->timed) {
    vk->CmdResetQueryPool(commands, vk->timestamps, 0, 2);
    vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, vk->timestamps, 0);
  }
  if (!record_launches(start, call)) return NULL;
  if (call->timed)
    vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, vk->timestamps, 1);
  // The program may have mapped a buffer that it wrapped.
  if (call->checks_loops || weft_vk_device_of(link)->wrapped)
    weft_vk_barrier(vk, batch,
                    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT |
                        (call->baselines ? VK_PIPELINE_STAGE_TRANSFER_BIT : 0),
                    VK_PIPELINE_STAGE_HOST_BIT);
  if (!weft_vk_end(link, batch)) return NULL;
  if (!call->timed) set_key(batch, call);
  return batch;
}

// ---- Launching

static bool loops_ended(weft_gpu_link *link, const Call *call) {
  const char *first = NULL;
  for (int i = 0; i < call->count; i++) {
    weft_vk_loop_check *check =
        (weft_vk_loop_check *)(call->program->data.host + loaded_of(call, i)->data);
    if (check->cut_short && !first) first = kernel_of(call, i)->name;
    check->cut_short = 0;
  }
  return !first ||
         weft_gpu_fail(
             link,
             "%s stops a thread's loops after 65,535 iterations in all, and the kernel %s "
             "needs more; spread its work over more threads, or use another device",
             weft_vk(link)->properties.deviceName, first);
}

static bool create_timestamps(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2};
  return vk->timestamps || WEFT_VK_CREATE(link, QueryPool, &info, &vk->timestamps);
}

static bool read_timestamps(weft_gpu_link *link, int64_t *nanoseconds) {
  const weft_vk_session *vk = weft_vk(link);
  uint64_t ticks[2] = {0};
  VkResult result =
      vk->GetQueryPoolResults(vk->handle, vk->timestamps, 0, 2, sizeof ticks, ticks, sizeof *ticks,
                              VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
  uint64_t elapsed = ticks[1] - ticks[0];
  if (vk->timestamp_bits < 64) elapsed &= ((uint64_t)1 << vk->timestamp_bits) - 1;
  *nanoseconds = (int64_t)((double)elapsed * vk->properties.limits.timestampPeriod);
  return weft_vk_check(link, "vkGetQueryPoolResults", result);
}

// A CPU's driver compiles a kernel on a thread of its own when it first runs, and crashes if the
// program exits meanwhile.
static bool runs_new_code(const Call *call) {
  bool is_new = false;
  for (int i = 0; i < call->count; i++) {
    is_new |= !loaded_of(call, i)->has_run;
    loaded_of(call, i)->has_run = true;
  }
  return is_new;
}

WEFT_INTERNAL bool weft_vk_launch(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                                  const weft_launch *launches, int count, int64_t *nanoseconds) {
  weft_vk_session *vk = weft_vk(link);
  Call call = {module, program, launches, count, 1, .timed = nanoseconds && vk->timestamp_bits};
  for (int i = 0; i < count; i++) {
    call.key_words += LAUNCH_WORDS + (size_t)kernel_of(&call, i)->slot_count;
    call.checks_loops |= vk->caps_loops && loaded_of(&call, i)->has_loops;
    call.baselines += !loaded_of(&call, i)->pipeline;
  }
  if (!weft_vk_send_copies(link) || !weft_vk_poll(link)) return false;
  if (call.timed && !create_timestamps(link)) return false;
  weft_vk_batch *batch = call.timed ? NULL : find_batch(vk, &call);
  if (!batch) batch = record(link, &call);
  int64_t start = nanoseconds ? weft_nanoseconds() : 0;
  if (!batch || !weft_vk_send(link, batch)) return false;

  bool compiles = vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU && runs_new_code(&call);
  if ((nanoseconds || call.checks_loops || compiles) && !weft_vk_finish(link, batch->serial))
    return false;
  if (nanoseconds) *nanoseconds = weft_nanoseconds() - start;
  return (!call.checks_loops || loops_ended(link, &call)) &&
         (!nanoseconds || !call.timed || read_timestamps(link, nanoseconds));
}
