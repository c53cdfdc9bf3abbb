// Loads kernels and launches them. A call's launches are one batch, with a barrier only where one
// touches a block that an earlier one conflicts on, and a call that repeats submits that batch
// again.
#include "runtime/gpu/vulkan/device.h"
#include "runtime/os/libc.h"

typedef struct Program {
  // On a device that caps loops, a weft_vk_loop_check for each kernel. Then the kernels' tables.
  weft_vk_place data;
  int count;
  struct {
    VkPipeline pipeline;
    bool has_run, has_loops;
  } kernels[];
} Program;

// ---- Loading

static int32_t missing_features(const weft_vk_session *vk, const weft_kernel *kernel) {
  return kernel->needs & ~vk->features & ((1 << WEFT_VK_FEATURE_COUNT) - 1);
}

static weft_kernel next_form(weft_kernel kernel) {
  const weft_vk_fallback *next = (const void *)((const char *)kernel.code + kernel.code_bytes);
  kernel.code = next + 1;
  kernel.code_bytes = next->code_bytes;
  kernel.shared_bytes = next->shared_bytes;
  kernel.needs = next->needs;
  return kernel;
}

// The first upgrade that the device can run. Without one, the first other form whose features it
// has, or else the last.
static weft_kernel choose_form(weft_gpu_link *link, weft_kernel kernel) {
  const weft_vk_session *vk = weft_vk(link);
  weft_kernel chosen = kernel;
  while (kernel.needs >> WEFT_VK_FALLBACK & 1) {
    kernel = next_form(kernel);
    if (missing_features(vk, &chosen)) chosen = kernel;
  }
  while (kernel.needs >> WEFT_VK_UPGRADE & 1) {
    kernel = next_form(kernel);
    if (!missing_features(vk, &kernel) &&
        (uint32_t)kernel.shared_bytes <= vk->properties.limits.maxComputeSharedMemorySize)
      return kernel;
  }
  return chosen;
}

static bool can_run(weft_gpu_link *link, const weft_kernel *kernel) {
  const weft_vk_session *vk = weft_vk(link);
  const VkPhysicalDeviceLimits *limits = &vk->properties.limits;
  const char *device = vk->properties.deviceName;
  int32_t missing = missing_features(vk, kernel);
  if (missing) {
    char names[512] = "";
    weft_vk_append_features(names, sizeof names, missing);
    return weft_gpu_fail(link, "the kernel %s needs %s, which %s lacks", kernel->name, names,
                         device);
  }
  if ((uint32_t)kernel->shared_bytes > limits->maxComputeSharedMemorySize)
    return weft_gpu_fail(link,
                         "the kernel %s needs %d bytes of shared memory, and %s has %u "
                         "(maxComputeSharedMemorySize); schedule smaller tiles",
                         kernel->name, kernel->shared_bytes, device,
                         limits->maxComputeSharedMemorySize);
  const int32_t *threads = kernel->threads;
  const uint32_t *most = limits->maxComputeWorkGroupSize;
  if ((uint32_t)(threads[0] * threads[1] * threads[2]) > limits->maxComputeWorkGroupInvocations ||
      (uint32_t)threads[0] > most[0] || (uint32_t)threads[1] > most[1] ||
      (uint32_t)threads[2] > most[2])
    return weft_gpu_fail(link,
                         "the kernel %s has blocks of %dx%dx%d threads, and %s allows %u in all "
                         "(maxComputeWorkGroupInvocations) and %ux%ux%u (maxComputeWorkGroupSize)",
                         kernel->name, threads[0], threads[1], threads[2], device,
                         limits->maxComputeWorkGroupInvocations, most[0], most[1], most[2]);
  return true;
}

// The constant tables that follow a kernel's module.
static size_t table_bytes(const weft_kernel *kernel) {
  if (!(kernel->needs >> WEFT_VK_TABLES & 1)) return 0;
  return 4 * (size_t)((const uint32_t *)kernel->code)[(kernel->code_bytes / 4) - 1];
}

static size_t module_bytes(const weft_kernel *kernel) {
  return kernel->code_bytes - (table_bytes(kernel) ? table_bytes(kernel) + 4 : 0);
}

static bool create_pipeline(weft_gpu_link *link, const weft_kernel *kernel,
                            const uint64_t addresses[WEFT_VK_ADDRESS_COUNT], VkPipeline *pipeline) {
  const weft_vk_session *vk = weft_vk(link);
  VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = module_bytes(kernel), .pCode = kernel->code};
  VkShaderModule module = NULL;
  VkResult result = vk->CreateShaderModule(vk->handle, &code, NULL, &module);
  if (result >= 0) {
    enum { HALVES = 2 * WEFT_VK_ADDRESS_COUNT };
    VkSpecializationMapEntry entries[HALVES];
    for (uint32_t i = 0; i < HALVES; i++) entries[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
    VkSpecializationInfo constants = {HALVES, entries, sizeof(uint32_t) * HALVES, addresses};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, module, "main", &constants},
        .layout = vk->layout};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = WEFT_VK_MATRIX_THREADS};
    if (kernel->needs & WEFT_VK_ANY_MATRICES) {
      info.stage.pNext = &size;
      info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    result = vk->CreateComputePipelines(vk->handle, NULL, 1, &info, NULL, pipeline);
    vk->DestroyShaderModule(vk->handle, module, NULL);
  }
  char what[256] = "";
  weft_append(what, sizeof what, "compiling the kernel %s", kernel->name);
  return weft_vk_check(link, what, result);
}

static weft_vk_loop_check *check_of(const Program *program, int kernel) {
  return (weft_vk_loop_check *)program->data.host + kernel;
}

static bool fill_program(weft_gpu_link *link, const weft_gpu_module *module, Program *program) {
  bool checked = weft_vk(link)->caps_loops;
  size_t used =
      checked ? ((sizeof(weft_vk_loop_check) * module->kernel_count) + 15) & ~(size_t)15 : 0;
  size_t bytes = used;
  for (int i = 0; i < module->kernel_count; i++) {
    weft_kernel kernel = choose_form(link, module->kernels[i]);
    bytes += table_bytes(&kernel);
  }
  if (bytes && !weft_vk_allocate(link, WEFT_VK_HEAP_PARAMETERS, (int64_t)bytes, &program->data))
    return false;

  uint64_t data = program->data.address - weft_vk_device_of(link)->tag;
  for (; program->count < module->kernel_count; program->count++) {
    int i = program->count;
    const weft_kernel form = choose_form(link, module->kernels[i]), *kernel = &form;
    program->kernels[i].has_loops = kernel->needs >> WEFT_VK_LOOPS & 1;
    uint64_t addresses[WEFT_VK_ADDRESS_COUNT] = {0};
    if (checked) addresses[WEFT_VK_ADDRESS_CHECK] = data + (sizeof(weft_vk_loop_check) * i);
    if (checked) *check_of(program, i) = (weft_vk_loop_check){.laps = 2};
    if (table_bytes(kernel)) {
      addresses[WEFT_VK_ADDRESS_TABLES] = data + used;
      memcpy(program->data.host + used, (const char *)kernel->code + module_bytes(kernel),
             table_bytes(kernel));
      used += table_bytes(kernel);
    }
    if (!create_pipeline(link, kernel, addresses, &program->kernels[i].pipeline)) return false;
  }
  return true;
}

WEFT_INTERNAL bool weft_vk_load(weft_gpu_link *link, const weft_gpu_module *module,
                                void **program) {
  for (int i = 0; i < module->kernel_count; i++) {
    weft_kernel kernel = choose_form(link, module->kernels[i]);
    if (!can_run(link, &kernel)) return false;
  }
  Program *made = calloc(1, sizeof *made + (sizeof *made->kernels * (size_t)module->kernel_count));
  if (!made) return weft_gpu_fail(link, "the host is out of memory");
  weft_vk(link)->programs++;
  if (!fill_program(link, module, made)) {
    weft_vk_unload(link, made);
    return false;
  }
  *program = made;
  return true;
}

WEFT_INTERNAL void weft_vk_unload(weft_gpu_link *link, void *program) {
  weft_vk_session *vk = weft_vk(link);
  Program *old = program;
  vk->programs--;
  (void)weft_vk_finish(link, vk->submitted); // The wait before this one may have failed.
  weft_vk_forget_batches(vk);
  for (int i = 0; i < old->count; i++)
    vk->DestroyPipeline(vk->handle, old->kernels[i].pipeline, NULL);
  weft_vk_free(link, old->data.address);
  free(old);
}

// ---- Recognising a call that repeats

typedef struct Call {
  const weft_gpu_module *module;
  Program *program;
  const weft_launch *launches;
  int count;
  size_t key_words;
  bool checks_loops, timed;
} Call;

enum { LAUNCH_WORDS = 2 };

static const weft_kernel *kernel_of(const Call *call, int launch) {
  return &call->module->kernels[call->launches[launch].kernel];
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

static int overflow_words(const weft_kernel *kernel) {
  int words = 0;
  for (int slot = 0; slot < kernel->slot_count; slot++)
    words += weft_vk_slot_words(kernel->needs, slot, kernel->slots[slot]);
  return words > WEFT_VK_PUSH_WORDS ? words - WEFT_VK_DIRECT_WORDS : 0;
}

// Passes slots as push constants. Those that do not fit go to `spare`, which is moved past them.
static void push_slots(const weft_vk_device *device, const weft_vk_batch *batch,
                       const weft_kernel *kernel, const uint64_t *slots, weft_vk_place *spare) {
  const weft_vk_session *vk = &device->vk;
  uint32_t words[WEFT_VK_PUSH_WORDS] = {0};
  int direct = WEFT_VK_PUSH_WORDS, count = 0;
  if (overflow_words(kernel)) {
    direct = WEFT_VK_DIRECT_WORDS;
    memcpy(words + direct, &(uint64_t){spare->address - device->tag}, sizeof(uint64_t));
  }
  for (int slot = 0; slot < kernel->slot_count; slot++) {
    bool is_address =
        slot < WEFT_SLOT_FIRST ? slot == WEFT_SLOT_STATUS : kernel->slots[slot] != WEFT_SLOT_VALUE;
    uint64_t rest = is_address && slots[slot] ? slots[slot] - device->tag : slots[slot];
    for (int i = weft_vk_slot_words(kernel->needs, slot, kernel->slots[slot]); i > 0; i--) {
      uint32_t word = (uint32_t)rest;
      rest >>= 32;
      if (count < direct) {
        words[count++] = word;
      } else {
        memcpy(spare->host, &word, sizeof word);
        spare->host += sizeof word;
        spare->address += sizeof word;
      }
    }
  }
  vk->CmdPushConstants(batch->commands, vk->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof words,
                       words);
}

static bool reserve_parameters(weft_gpu_link *link, weft_vk_batch *batch, const Call *call) {
  int64_t bytes = 0;
  for (int i = 0; i < call->count; i++) bytes += (int64_t)4 * overflow_words(kernel_of(call, i));
  if ((uint64_t)bytes <= batch->parameters.room) return true;
  uint64_t old = batch->parameters.address;
  return weft_vk_allocate(link, WEFT_VK_HEAP_PARAMETERS, bytes, &batch->parameters) &&
         weft_vk_free(link, old);
}

static weft_vk_batch *record(weft_gpu_link *link, const Call *call) {
  const weft_vk_session *vk = weft_vk(link);
  weft_vk_batch *batch = weft_vk_begin(link);
  if (!batch || !reserve_parameters(link, batch, call)) return NULL;
  VkCommandBuffer commands = batch->commands;
  if (call->timed) {
    vk->CmdResetQueryPool(commands, vk->timestamps, 0, 2);
    vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, vk->timestamps, 0);
  }
  weft_vk_place spare = batch->parameters;
  Uses uses = {0};
  for (int i = 0; i < call->count; i++) {
    const weft_launch *launch = &call->launches[i];
    if (!order_launch(link, batch, &uses, kernel_of(call, i), launch->slots)) return NULL;
    if (!i || launch[-1].kernel != launch->kernel)
      vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                          call->program->kernels[launch->kernel].pipeline);
    push_slots(weft_vk_device_of(link), batch, kernel_of(call, i), launch->slots, &spare);
    vk->CmdDispatch(commands, launch->blocks[0], launch->blocks[1], launch->blocks[2]);
  }
  if (call->timed)
    vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, vk->timestamps, 1);
  // The program may have mapped a buffer that it wrapped.
  if (call->checks_loops || weft_vk_device_of(link)->wrapped)
    weft_vk_barrier(vk, batch, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT);
  if (!weft_vk_end(link, batch)) return NULL;
  if (!call->timed) set_key(batch, call);
  return batch;
}

// ---- Launching

static bool loops_ended(weft_gpu_link *link, const Call *call) {
  const char *first = NULL;
  for (int i = 0; i < call->count; i++) {
    weft_vk_loop_check *check = check_of(call->program, call->launches[i].kernel);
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

WEFT_INTERNAL bool weft_vk_launch(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                                  const weft_launch *launches, int count, int64_t *nanoseconds) {
  weft_vk_session *vk = weft_vk(link);
  Call call = {module, program, launches, count, 1, .timed = nanoseconds && vk->timestamp_bits};
  bool is_new = false;
  for (int i = 0; i < count; i++) {
    is_new |= !call.program->kernels[launches[i].kernel].has_run;
    call.program->kernels[launches[i].kernel].has_run = true;
    call.key_words += LAUNCH_WORDS + (size_t)kernel_of(&call, i)->slot_count;
    call.checks_loops |= vk->caps_loops && call.program->kernels[launches[i].kernel].has_loops;
  }
  if (!weft_vk_send_copies(link) || !weft_vk_poll(link)) return false;
  if (call.timed && !create_timestamps(link)) return false;
  weft_vk_batch *batch = call.timed ? NULL : find_batch(vk, &call);
  if (!batch) batch = record(link, &call);
  int64_t start = nanoseconds ? weft_nanoseconds() : 0;
  if (!batch || !weft_vk_send(link, batch)) return false;

  // A CPU's driver compiles a kernel on a thread of its own when it first runs, and crashes if the
  // program exits meanwhile.
  bool compiles = is_new && vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  if ((nanoseconds || call.checks_loops || compiles) && !weft_vk_finish(link, batch->serial))
    return false;
  if (nanoseconds) *nanoseconds = weft_nanoseconds() - start;
  return (!call.checks_loops || loops_ended(link, &call)) &&
         (!nanoseconds || !call.timed || read_timestamps(link, nanoseconds));
}
