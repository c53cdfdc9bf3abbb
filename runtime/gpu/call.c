// One call of a GPU pipeline: its scratch, its queue of launches, and its status word.
//
// Launches wait in the queue so that the adapter sees a whole call at once. Anything else that
// touches device memory submits them first. The record is recycled, so a warm call allocates
// nothing.
#include "runtime/gpu/call.h"
#include "runtime/os/libc.h"

// A long loop of launches keeps the device busy while the host queues more.
enum { MAX_QUEUED = 512 };

WEFT_INTERNAL bool weft_call_grow(weft_gpu_link *link, void **items, int *capacity, int needed,
                                  size_t item_size) {
  void *grown = realloc(*items, 2 * (size_t)needed * item_size);
  if (!grown) return weft_gpu_fail(link, "out of host memory");
  *items = grown;
  *capacity = 2 * needed;
  return true;
}

WEFT_INTERNAL int weft_call_fail(const weft_gpu_call *call, int code, const char *before,
                                 const char *name, const char *after) {
  return weft_report(call->link.user_context, code, "%s: %s%s%s: %s", call->module->pipeline,
                     before, name, after, call->link.why);
}

static bool is_profiled(const weft_gpu_call *call) {
  return call->module->flags & WEFT_FLAG_PROFILE;
}

// Runs one launch alone, so that its time and any fault are its own.
static int run_watched(weft_gpu_call *call, const weft_launch *launch) {
  weft_gpu_link *link = &call->link;
  const weft_gpu_adapter *adapter = link->adapter;
  const weft_kernel *kernel = &call->module->kernels[launch->kernel];
  if (!adapter->wait(link))
    return weft_call_fail(call, halide_error_code_device_run_failed, "work before kernel ",
                          kernel->name, " failed");
  int64_t start = weft_nanoseconds(), nanoseconds = 0;
  bool ok = adapter->time ? adapter->time(link, call->module, call->program, launch, &nanoseconds)
                          : adapter->submit(link, call->module, call->program, launch, 1) &&
                                adapter->wait(link);
  if (!ok)
    return weft_call_fail(call, halide_error_code_device_run_failed, "kernel ", kernel->name,
                          " failed");
  if (!adapter->time) nanoseconds = weft_nanoseconds() - start;
  if (is_profiled(call))
    weft_profile_time(weft_profile_find(call->module->pipeline, kernel->name, WEFT_ROW_DEVICE),
                      nanoseconds, 1);
  if (link->debug)
    weft_say(link->user_context,
             "weft:   launch %s: %ux%ux%u blocks of %dx%dx%d threads, %d shared bytes, %.1f us\n",
             kernel->name, launch->blocks[0], launch->blocks[1], launch->blocks[2],
             kernel->threads[0], kernel->threads[1], kernel->threads[2],
             kernel->shared_bytes + launch->more_shared, (double)nanoseconds / 1e3);
  return 0;
}

WEFT_INTERNAL int weft_call_submit(weft_gpu_call *call) {
  int count = call->launches.count, code = 0;
  if (!count) return 0;
  call->launches.count = call->slots.count = 0;
  call->launched = true;
  const uint64_t *slots = call->slots.items;
  for (int i = 0; i < count; i++) {
    call->launches.items[i].slots = slots;
    slots += call->module->kernels[call->launches.items[i].kernel].slot_count;
  }
  weft_gpu_link *link = &call->link;
  if ((link->debug || is_profiled(call)) && !link->capturing) {
    for (int i = 0; i < count && !code; i++) code = run_watched(call, &call->launches.items[i]);
  } else if (!link->adapter->submit(link, call->module, call->program, call->launches.items,
                                    count)) {
    code =
        weft_call_fail(call, halide_error_code_device_run_failed, "cannot launch kernels", "", "");
  }
  for (int i = 0; code && i < call->held.count; i++) call->held.items[i].stays_zero = false;
  return code;
}

WEFT_PUBLIC void weft_gpu_share(weft_gpu_call *call, int64_t bytes) {
  call->more_shared = bytes >= 0 && bytes < 1 << 30 ? (int32_t)bytes : 1 << 30;
}

WEFT_PUBLIC int weft_gpu_launch(weft_gpu_call *call, int32_t kernel, int64_t blocks_x,
                                int64_t blocks_y, int64_t blocks_z, const uint64_t *slots) {
  int32_t more_shared = call->more_shared;
  call->more_shared = 0;
  if (blocks_x <= 0 || blocks_y <= 0 || blocks_z <= 0) return 0;
  const weft_kernel *info = &call->module->kernels[kernel];
  const int64_t blocks[3] = {blocks_x, blocks_y, blocks_z}, *limit = call->link.device->max_blocks;
  bool ok = (blocks_x | blocks_y | blocks_z) <= INT32_MAX ||
            weft_gpu_fail(&call->link, "its grid has 2^31 blocks or more along one axis");
  for (int64_t at[3] = {0}; ok && at[2] < blocks_z;) {
    if (!(ok = reserve(call, launches, 1) && reserve(call, slots, info->slot_count))) break;
    weft_launch *launch = &call->launches.items[call->launches.count++];
    uint64_t *copy = &call->slots.items[call->slots.count];
    call->slots.count += info->slot_count;
    memcpy(copy, slots, info->slot_count * sizeof *slots);
    launch->kernel = kernel;
    launch->more_shared = more_shared;
    for (int d = 0; d < 3; d++) {
      launch->blocks[d] = (uint32_t)(blocks[d] - at[d] < limit[d] ? blocks[d] - at[d] : limit[d]);
      copy[WEFT_SLOT_BLOCK_X + d] = (uint64_t)at[d];
    }
    copy[WEFT_SLOT_STATUS] = call->module->message_count ? call->status : 0;
    for (int d = 0; (at[d] += limit[d]) >= blocks[d] && d < 2; d++) at[d] = 0;
    int code = call->launches.count == MAX_QUEUED || call->link.debug ? weft_call_submit(call) : 0;
    if (code) return code;
  }
  return ok ? 0
            : weft_call_fail(call, halide_error_code_device_run_failed, "cannot launch ",
                             info->name, "");
}

WEFT_PUBLIC int weft_gpu_take(weft_gpu_call *call, int64_t bytes, const char *name,
                              uint64_t *address) {
  *address = 0;
  Held *best = NULL;
  // A graph may be replayed at any time, so it always clears a block of its own.
  bool stays_zero =
      !call->link.capturing && !strncmp(name, WEFT_STAYS_ZERO, sizeof WEFT_STAYS_ZERO - 1);
  bool is_zero = stays_zero;
  for (int i = 0; i < call->held.count; i++) {
    Held *held = &call->held.items[i];
    bool fits = held->dead && held->stays_zero == stays_zero &&
                (stays_zero ? held->bytes == bytes
                            : held->bytes >= bytes && held->bytes / 2 <= bytes + 128);
    if (fits && bytes >= 0 && (!best || held->bytes < best->bytes)) best = held;
  }
  if (!best) {
    if (!reserve(call, held, 1) ||
        !(stays_zero ? weft_pool_take_zeros(&call->link, bytes, name, address, &is_zero)
                     : weft_pool_take(&call->link, &bytes, name, address)))
      return weft_call_fail(call, halide_error_code_device_malloc_failed, "cannot allocate ", name,
                            " on the device");
    best = &call->held.items[call->held.count++];
    *best = (Held){.address = *address, .bytes = bytes, .stays_zero = stays_zero};
  } else if (call->link.debug) {
    weft_say(call->link.user_context,
             "weft:   allocate %s: %" PRId64 " bytes at 0x%" PRIx64 " from a finished stage\n",
             name, best->bytes, best->address);
  }
  best->dead = false;
  if (is_profiled(call)) {
    best->row = weft_profile_find(call->module->pipeline, name, WEFT_ROW_DEVICE);
    weft_profile_memory(best->row, best->bytes);
  }
  *address = best->address | is_zero;
  return 0;
}

static void mark_dead(Held *held) {
  if (held->row && !held->dead) weft_profile_memory(held->row, -held->bytes);
  held->dead = true;
}

WEFT_PUBLIC void weft_gpu_return(weft_gpu_call *call, uint64_t address) {
  for (int i = 0; i < call->held.count; i++)
    if (call->held.items[i].address == address) mark_dead(&call->held.items[i]);
}

WEFT_PUBLIC int weft_gpu_launch_spilled(weft_gpu_call *call, int32_t kernel, int64_t blocks_x,
                                        int64_t blocks_y, int64_t blocks_z, uint64_t *slots,
                                        int32_t spilled) {
  int32_t more_shared = call->more_shared;
  call->more_shared = 0;
  uint64_t *block = &slots[call->module->kernels[kernel].slot_count - 1];
  int64_t pieces = (spilled + WEFT_SPILL_SLOTS - 1) / WEFT_SPILL_SLOTS;
  int code =
      weft_gpu_take(call, pieces * WEFT_SPILL_SLOTS * (int64_t)sizeof *slots, "parameters", block);
  if (code) return code;
  for (int at = 0; at < spilled && !code; at += WEFT_SPILL_SLOTS) {
    uint64_t piece[WEFT_SLOT_FIRST + 1 + WEFT_SPILL_SLOTS] = {[WEFT_SLOT_FIRST] =
                                                                  *block + (at * sizeof *slots)};
    int count = spilled - at < WEFT_SPILL_SLOTS ? spilled - at : WEFT_SPILL_SLOTS;
    memcpy(&piece[WEFT_SLOT_FIRST + 1], block + 1 + at, count * sizeof *slots);
    code = weft_gpu_launch(call, call->module->kernel_count - 1, 1, 1, 1, piece);
  }
  call->more_shared = code ? 0 : more_shared;
  if (!code) code = weft_gpu_launch(call, kernel, blocks_x, blocks_y, blocks_z, slots);
  weft_gpu_return(call, *block);
  return code;
}

WEFT_PUBLIC int32_t weft_gpu_capability(const weft_gpu_call *call) {
  return (call->link.device->major * 10) + call->link.device->minor;
}

WEFT_INTERNAL int weft_call_copy_failed(const weft_gpu_call *call, weft_direction direction,
                                        const char *name) {
  if (direction == WEFT_UPLOAD)
    return weft_call_fail(call, halide_error_code_copy_to_device_failed, "cannot copy ", name,
                          " to the device");
  return weft_call_fail(call, halide_error_code_copy_to_host_failed, "cannot copy ", name,
                        " to the host");
}

static int copy_bytes(weft_gpu_call *call, weft_direction direction, uint64_t source,
                      uint64_t target, int64_t bytes, const char *name) {
  int code = weft_call_submit(call);
  if (code || weft_link_copy_bytes(&call->link, direction, source, target, bytes, name))
    return code;
  return weft_call_copy_failed(call, direction, name);
}

WEFT_PUBLIC int weft_gpu_upload(weft_gpu_call *call, uint64_t device, const void *host,
                                int64_t bytes) {
  return copy_bytes(call, WEFT_UPLOAD, (uintptr_t)host, device, bytes, "a stage");
}

WEFT_PUBLIC int weft_gpu_download(weft_gpu_call *call, void *host, uint64_t device, int64_t bytes) {
  return copy_bytes(call, WEFT_DOWNLOAD, device, (uintptr_t)host, bytes, "a stage");
}

static void drop_status(weft_gpu_call *call) {
  if (call->status) weft_pool_return(&call->link, call->status);
  call->status = 0;
}

static int prepare_status(weft_gpu_call *call) {
  if (call->status || !call->module->message_count) return 0;
  uint32_t zero = 0;
  int64_t bytes = sizeof zero;
  if (!weft_pool_take(&call->link, &bytes, "the status word", &call->status))
    return weft_call_fail(call, halide_error_code_device_malloc_failed,
                          "cannot allocate its status word", "", "");
  int code =
      copy_bytes(call, WEFT_UPLOAD, (uintptr_t)&zero, call->status, sizeof zero, "the status word");
  if (code) drop_status(call);
  return code;
}

// Reads the status word unless `code` is already a failure.
static int finish_status(weft_gpu_call *call, int code) {
  const weft_gpu_module *module = call->module;
  if (!module->message_count || !call->launched) return code;
  uint32_t status = 0;
  if (!code)
    code = copy_bytes(call, WEFT_DOWNLOAD, call->status, (uintptr_t)&status, sizeof status,
                      "the status word");
  // After a failure, launches may still write the status word. They are on this stream, which need
  // not be the one that the pool knows for the word's block.
  if (code && call->open && !call->link.capturing) call->link.adapter->wait(&call->link);
  if (code || status) drop_status(call);
  if (code || !status) return code;
  code = status & WEFT_STATUS_FOLD ? halide_error_code_fold_factor_too_small
                                   : halide_error_code_requirement_failed;
  status %= WEFT_STATUS_FOLD;
  return weft_report(call->link.user_context, code, "%s: %s", module->pipeline,
                     status - 1 < (uint32_t)module->message_count ? module->messages[status - 1]
                                                                  : "a kernel failed a check");
}

WEFT_PUBLIC int weft_gpu_end(weft_gpu_call *call) {
  if (!call) return 0;
  weft_gpu_link *link = &call->link;
  int code = call->open ? weft_call_submit(call) : halide_error_code_gpu_device_error;
  call->launches.count = call->slots.count = 0;
  code = finish_status(call, weft_call_unstage(call, code));
  bool held_any = call->held.count;
  while (call->held.count) {
    Held *held = &call->held.items[--call->held.count];
    // If it was not returned, its launches may not all have been made.
    bool is_zero = held->stays_zero && held->dead && !code;
    mark_dead(held);
    (is_zero ? weft_pool_return_zeros : weft_pool_return)(link, held->address);
  }
  if (held_any && call->open && !halide_can_reuse_device_allocations(link->user_context) &&
      !weft_pool_empty(link, false) && !code)
    code = weft_call_fail(call, halide_error_code_device_free_failed, "cannot free its scratch", "",
                          "");

  weft_gpu_shared *shared = link->device->shared;
  if (call->open) link->adapter->close(link);
  weft_lock(&shared->lock);
  call->next_idle = shared->idle_calls;
  shared->idle_calls = call;
  weft_unlock(&shared->lock);
  return code;
}

static weft_gpu_call *new_call(weft_gpu_link *link) {
  weft_gpu_shared *shared = link->device->shared;
  weft_lock(&shared->lock);
  weft_gpu_call *call = shared->idle_calls;
  if (call) shared->idle_calls = call->next_idle;
  weft_unlock(&shared->lock);
  if (!call) call = calloc(1, sizeof *call);
  if (call)
    memcpy(&call->link, link, offsetof(weft_gpu_link, why) + 1);
  else
    weft_gpu_fail(link, "out of host memory");
  return call;
}

WEFT_INTERNAL void weft_gpu_free_idle_calls(weft_gpu_link *link) {
  weft_gpu_shared *shared = link->device->shared;
  weft_lock(&shared->lock);
  weft_gpu_call *call = shared->idle_calls;
  shared->idle_calls = NULL;
  weft_unlock(&shared->lock);
  for (weft_gpu_call *next = NULL; call; call = next) {
    next = call->next_idle;
    drop_status(call);
    free(call->launches.items);
    free(call->slots.items);
    free(call->held.items);
    free(call->staged.items);
    free(call);
  }
}

WEFT_PUBLIC int weft_gpu_begin(void *user_context, weft_gpu_module *module, weft_gpu_call **call) {
  *call = NULL;
  weft_gpu_link link;
  weft_link_init(&link, module->adapter(), user_context);
  link.debug = module->flags & WEFT_FLAG_DEBUG;
  if (!weft_link_open(&link, true))
    return weft_report(user_context, halide_error_code_gpu_device_error,
                       "%s: cannot open a %s device: %s", module->pipeline, link.adapter->name,
                       link.why);
  void *program = NULL;
  bool ok = !(link.capturing && module->message_count) ||
            weft_gpu_fail(&link, "the stream is being captured, and a pipeline with a `require` "
                                 "must wait for its device");
  weft_gpu_call *made = ok && weft_link_load(&link, module, &program) ? new_call(&link) : NULL;
  if (!made) {
    link.adapter->close(&link);
    return weft_report(user_context, halide_error_code_gpu_device_error,
                       "%s: cannot run with %s: %s", module->pipeline, link.adapter->name,
                       link.why);
  }
  made->module = module;
  made->program = program;
  made->open = true;
  made->launched = false;
  int code = prepare_status(made);
  if (code)
    weft_gpu_end(made);
  else
    *call = made;
  return code;
}

WEFT_PUBLIC bool weft_gpu_probe(void *user_context, weft_gpu_module *module, char *why,
                                size_t size) {
  weft_gpu_link link;
  weft_link_init(&link, module->adapter(), user_context);
  void *program = NULL;
  bool ok = weft_link_open(&link, true);
  if (ok) {
    ok = weft_link_load(&link, module, &program);
    link.adapter->close(&link);
  }
  why[0] = 0;
  if (!ok) weft_append(why, size, "%s", link.why);
  return ok;
}
