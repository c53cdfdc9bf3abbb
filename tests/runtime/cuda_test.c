// The GPU runtime on CUDA. These cases run on the stand-in driver, and again on a real GPU.
#include "tests/runtime/chain.h"

#include "runtime/gpu/cuda/cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { N = 1000 };
static halide_buffer_t *src, *dst;
static weft_gpu_module *plain;

static void set_up(void) {
  open_driver();
  src = ramp(N);
  dst = ramp(N);
  plain = chain_module(0, false);
}

static halide_buffer_t *wrapped(CUdeviceptr pointer, int32_t count) {
  halide_buffer_t *buffer = weft_buffer_wrap(NULL, halide_type_int, 32, 1, &count, NULL);
  CHECK(!halide_cuda_wrap_device_ptr(NULL, buffer, pointer));
  return buffer;
}

static void dirty_flags_decide_the_copies(void) {
  set_up();
  Chain chain = {plain, 1, 5};
  CHECK(!run_chain(chain, src, dst)); // Never flagged, but this is its first use.
  CHECK(src->flags == 0 && dst->flags == halide_buffer_flag_device_dirty && is_ramp(dst, 5, 1));
  memset(src->host, 0, N * sizeof(int32_t));
  CHECK(!run_chain(chain, src, dst) && is_ramp(dst, 5, 1));
  weft_buffer_write(src);
  CHECK(!run_chain(chain, src, dst) && ((const int32_t *)weft_buffer_read(dst))[N - 1] == 5);
  halide_buffer_t *empty = ramp(0);
  CHECK(!run_chain(chain, src, empty) && !empty->device);
  CUcontext current = NULL;
  CHECK(!cu.cuCtxGetCurrent(&current) && !current && said_nothing());
}

static void graphs_follow_buffers_scalars_and_sizes(void) {
  set_up();
  for (int round = 0; round < 40; round++) {
    int count = round % 5 ? N : 77 + round, length = round % 7 ? 9 : 600;
    halide_buffer_t *from = ramp(count), *to = ramp(count);
    CHECK(!run_chain((Chain){plain, length, round / 2, .kernel = round > 30}, from, to));
    CHECK(is_ramp(to, length * (round / 2), 1));
    if (round % 2) weft_buffer_free(from);
    weft_buffer_free(to);
  }
}

static void tall_grids_are_split(void) {
  set_up();
  halide_buffer_t *from = ramp((65535 * 32 * 2) + 5), *to = ramp(from->dim[0].extent);
  for (int axis = 0; axis < 3; axis++)
    CHECK(!run_chain((Chain){plain, 1, axis + 1, axis}, from, to) && is_ramp(to, axis + 1, 1));
}

static void a_failed_check_is_reported_and_the_next_call_works(void) {
  set_up();
  Chain chain = {chain_module(0, true), 3, 1};
  for (int round = 0; round < 3; round++) {
    CHECK(!run_chain(chain, src, dst) && is_ramp(dst, 3, 1) && said_nothing());
    ((int32_t *)weft_buffer_write(src))[N - 1] = -9;
    CHECK(run_chain(chain, src, dst) == -27 && said("chain: a sample is negative"));
    ((int32_t *)weft_buffer_write(src))[N - 1] = N - 1;
    forget_said();
  }
}

static void bad_pointers_are_refused_by_name(void) {
  set_up();
  enter_primary_context();
  Chain chain = {plain, 1, 5};
  CUdeviceptr pointer = 0;
  CHECK(run_chain(chain, wrapped((uintptr_t)src->host, N), dst) == -29);
  CHECK(said("chain: cannot use src") && said("not device memory"));
  CHECK(!cu.cuMemAlloc_v2(&pointer, N * sizeof(int32_t)));
  CHECK(run_chain(chain, src, wrapped(pointer + 4, N)) == -29 &&
        said("dst: its device memory is too short"));
  CHECK(run_chain(chain, wrapped(pointer + 2, N / 2), ramp(N / 2)) == -29 &&
        said("not a multiple"));
  halide_buffer_t *good = wrapped(pointer, N);
  CHECK(!run_chain(chain, src, good));
  long queries = cu.stand_in ? cu.stand_in->pointer_queries : 0;
  CHECK(!run_chain(chain, good, dst) && is_ramp(dst, 10, 1));
  CHECK(!cu.stand_in || cu.stand_in->pointer_queries == queries);

  CHECK(!halide_cuda_detach_device_ptr(NULL, good) && !cu.cuMemFree_v2(pointer));
  CHECK(run_chain(chain, wrapped(pointer, N), dst) == -29);
  halide_buffer_t stale = *src;
  CHECK(!halide_device_free(NULL, src) && run_chain(chain, &stale, dst) == -29 &&
        said("was freed"));
}

static void managed_pinned_and_pooled_memory_are_accepted(void) {
  set_up();
  if (cu.stand_in) leave_out();
  enter_primary_context();
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  const char *names[] = {"cuMemAllocManaged", "cuMemHostAlloc", "cuMemAllocAsync"};
  for (int i = 0; i < COUNT(names); i++) {
    CUresult (*allocate)(CUdeviceptr *, size_t, uintptr_t) = dlsym(library, names[i]);
    CUdeviceptr pointer = 0;
    CHECK(!allocate(&pointer, 2 * N * sizeof(int32_t), i == 0));
    halide_buffer_t *between = wrapped(pointer + 64, N);
    CHECK(!run_chain((Chain){plain, 1, i}, src, between));
    CHECK(!run_chain((Chain){plain, 1, 1}, between, dst) && is_ramp(dst, i + 1, 1));
  }
}

static void a_host_stage_needs_no_host_memory(void) {
  set_up();
  halide_buffer_t *bare = weft_buffer_wrap(NULL, halide_type_int, 32, 1, (int32_t[]){N}, NULL);
  CHECK(!halide_device_malloc(NULL, bare, halide_cuda_device_interface()));
  Chain chain = {chain_module(WEFT_FLAG_DEBUG, false), 3, 1, .host_stage = true};
  CHECK(!run_chain(chain, src, bare) && bare->flags == halide_buffer_flag_device_dirty);
  CHECK(said("dst has no host memory") && said("copy dst to the device: 4000 bytes"));
  CHECK(said("allocate between: 4096 bytes at 0x") && said("launch add: 32x1x1 blocks"));
  CHECK(!halide_buffer_copy(NULL, bare, NULL, dst) && is_ramp(dst, 3, 2));
  CHECK(!run_chain(chain, src, dst) && dst->flags == halide_buffer_flag_host_dirty);
  CHECK(is_ramp(dst, 3, 2));
}

static void *freed;

static void note_free(void *user_context, void *block) {
  (void)user_context;
  freed = block;
}

static void crops_slices_and_strides_leave_their_neighbours(void) {
  set_up();
  const struct halide_device_interface_t *cuda = halide_cuda_device_interface();
  int32_t memory[7][13], *last_row = memory[6];
  for (int i = 0; i < 7 * 13; i++) memory[i / 13][i % 13] = i;
  halide_buffer_t *image =
      weft_buffer_wrap(last_row, halide_type_int, 32, 2, (int32_t[]){10, 7}, (int32_t[]){1, -13});
  CHECK(!cuda->copy_to_device(NULL, image, cuda));

  halide_buffer_t row = {.type = image->type, .dimensions = 1, .dim = image->dim};
  CHECK(!cuda->device_slice(NULL, image, 1, 2, &row));
  CHECK(!run_chain((Chain){plain, 1, 500}, src, &row) && !cuda->device_release_crop(NULL, &row));
  CHECK(cuda->device_slice(NULL, image, 1, 7, &row) == -41);

  halide_dimension_t window[] = {{2, 3, 1}, {1, 4, -13}};
  halide_buffer_t crop = {.type = image->type, .dimensions = 2, .dim = window};
  halide_buffer_t *transposed = weft_buffer_wrap((int32_t[12]){0}, halide_type_int, 32, 2,
                                                 (int32_t[]){3, 4}, (int32_t[]){4, 1});
  transposed->dim[0].min = 2;
  transposed->dim[1].min = 1;
  CHECK(!cuda->device_crop(NULL, image, &crop) &&
        !cuda->buffer_copy(NULL, &crop, cuda, transposed));
  const int32_t *values = weft_buffer_read(transposed);
  CHECK(values[0] == (5 * 13) + 2 && values[1] == 502 && values[11] == (2 * 13) + 4);

  memset(memory, 0xff, sizeof memory);
  image->flags = halide_buffer_flag_device_dirty;
  CHECK(!cuda->copy_to_host(NULL, image));
  for (int y = 0; y < 7; y++)
    for (int x = 0; x < 13; x++)
      CHECK(memory[y][x] == (x >= 10 ? -1 : y == 4 ? 500 + x : (y * 13) + x));

  halide_buffer_t *both = weft_buffer_wrap(NULL, halide_type_int, 32, 1, (int32_t[]){N}, NULL);
  CHECK(!cuda->device_and_host_malloc(NULL, both, cuda));
  CHECK(!run_chain((Chain){plain, 1, 4}, src, both) && is_ramp(both, 4, 1));
  CHECK(!cuda->device_and_host_free(NULL, both) && !both->host && !both->device);
  both->dim[0].stride = -1;
  CHECK(!cuda->device_and_host_malloc(NULL, both, cuda) && !cuda->device_free(NULL, both));
  void *allocation = both->host - ((N - 1) * sizeof(int32_t));
  halide_set_custom_free(note_free);
  CHECK(!cuda->device_and_host_free(NULL, both) && freed == allocation);
}

// The rest of the target survives, whichever side had it and whichever is written.
static void a_copy_fills_only_the_common_part(void) {
  set_up();
  const struct halide_device_interface_t *cuda = halide_cuda_device_interface();
  for (int round = 0; round < 16; round++) {
    bool from_device = round & 1, to_device = round & 2, was_on_device = round & 4;
    halide_buffer_t *source = ramp(N), *target = ramp(N);
    if (from_device) CHECK(!run_chain((Chain){plain, 1, 7}, src, source));
    if (was_on_device) CHECK(!run_chain((Chain){plain, 1, 5000}, src, target));
    int shift = source->dim[0].min = round & 8 ? 300 : -300;
    CHECK(!halide_buffer_copy(NULL, source, to_device ? cuda : NULL, target));
    const int32_t *values = weft_buffer_read(target);
    for (int i = 0; i < N; i++)
      CHECK(values[i] == (i >= shift && i < N + shift ? i - shift + (7 * from_device)
                                                      : i + (5000 * was_on_device)));
  }
  // Halide's halide_buffer_copy passes the buffers to the private table as they are.
  halide_buffer_t *part = ramp(10);
  part->dim[0].min = N - 5;
  CHECK(!halide_copy_to_device(NULL, dst, cuda) && !cuda->impl->buffer_copy(NULL, part, cuda, dst));
  dst->flags = halide_buffer_flag_device_dirty;
  const int32_t *values = weft_buffer_read(dst);
  CHECK(values[0] == 0 && values[N - 6] == N - 6 && values[N - 1] == 4);
}

static void the_tables_other_entries_work(void) {
  set_up();
  const struct halide_device_interface_t *cuda = halide_cuda_device_interface();
  int major = 0, minor = 0;
  CHECK(!cuda->compute_capability(NULL, &major, &minor) && major >= 5);
  CHECK(!run_chain((Chain){plain, 3, 1}, src, dst) && !halide_device_sync_global(NULL, cuda));
  halide_buffer_t *alias = weft_buffer_wrap(NULL, halide_type_int, 32, 1, (int32_t[]){N}, NULL);
  CHECK(!cuda->wrap_native(NULL, alias, dst->device, cuda));
  CHECK(cuda->wrap_native(NULL, alias, dst->device, cuda) == -32);
  CHECK(halide_cuda_get_device_ptr(NULL, alias) == dst->device && !cuda->device_sync(NULL, alias));
  CHECK(!cuda->buffer_copy(NULL, alias, NULL, src) && is_ramp(src, 3, 1));
  CHECK(!cuda->detach_native(NULL, alias) && !alias->device && is_ramp(dst, 3, 1));
  CHECK(!halide_cuda_release_unused_device_allocations(NULL));
  CHECK(!cu.stand_in || cu.stand_in->blocks == 2);
}

static void the_callers_context_is_used_and_may_be_replaced(void) {
  set_up();
  for (int round = 0; round < 3; round++) {
    CUcontext own = NULL, current = NULL;
    CHECK(!cu.cuCtxCreate_v2(&own, 0, 0));
    CHECK(!run_chain((Chain){plain, 3, round}, src, dst) && is_ramp(dst, 3 * round, 1));
    CHECK(!cu.cuCtxGetCurrent(&current) && current == own);
    CHECK(!cu.stand_in || (cu.stand_in->retains == 0 && cu.stand_in->modules == round + 1));
    CHECK(!halide_device_free(NULL, src) && !halide_device_free(NULL, dst));
    CHECK(!cu.cuCtxDestroy_v2(own));
  }
}

// Hides the functions that came with CUDA 12.
static void pass_for_cuda_11(void) {
  CHECK(weft_cuda_start(&(weft_gpu_link){0}));
  weft_cuda.cuCtxGetId = NULL;
  weft_cuda.cuStreamGetId = NULL;
}

static void a_reset_is_noticed(void) {
  set_up();
  halide_set_gpu_device(0);
  for (int round = 0; round < 4; round++) {
    for (int i = 0; i < 3; i++)
      CHECK(!run_chain((Chain){plain, 3, round}, src, dst) && is_ramp(dst, 3 * round, 1));
    CHECK(!cu.stand_in || cu.stand_in->modules == round + 1);
    CHECK(!halide_device_free(NULL, src) && !halide_device_free(NULL, dst));
    CHECK(!cu.cuDevicePrimaryCtxReset_v2(0));
    // Someone else may be the one to bring it back.
    if (round == 1) CHECK(!cu.cuDevicePrimaryCtxRetain(&(CUcontext){0}, 0));
  }
  CHECK(!run_chain((Chain){plain, 3, 1}, src, dst) && !halide_device_free(NULL, src));
  CHECK(!halide_device_free(NULL, dst));
  halide_device_release(NULL, halide_cuda_device_interface());
  CHECK(said_nothing() && (!cu.stand_in || !cu.stand_in->blocks));
}

static void a_reset_is_noticed_before_cuda_12(void) {
  open_driver();
  pass_for_cuda_11();
  a_reset_is_noticed();
}

static void a_replaced_context_is_noticed_before_cuda_12(void) {
  open_driver();
  pass_for_cuda_11();
  the_callers_context_is_used_and_may_be_replaced();
}

static CUcontext hooked_context;
static pthread_mutex_t hook_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static int acquire(void *user_context, void **context, bool create) {
  (void)user_context;
  (void)create;
  *context = hooked_context;
  return pthread_mutex_lock(&hook_lock);
}

static int release(void *user_context) {
  (void)user_context;
  CHECK(!pthread_mutex_unlock(&hook_lock));
  return 0;
}

static void context_hooks_are_paired(void) {
  set_up();
  CHECK(!cu.cuCtxCreate_v2(&hooked_context, 0, 0) && !cu.cuCtxPopCurrent_v2(&hooked_context));
  CUcontext before = enter_primary_context(), after = NULL;
  halide_set_cuda_acquire_context(acquire);
  halide_set_cuda_release_context(release);
  CHECK(!run_chain((Chain){plain, 3, 1, .host_stage = true}, src, dst) && is_ramp(dst, 3, 2));
  halide_device_release(NULL, halide_cuda_device_interface());
  CHECK(!cu.cuCtxGetCurrent(&after) && after == before && !pthread_mutex_trylock(&hook_lock));
  CHECK(run_chain((Chain){plain, 1}, src, dst) == -29 && said("acquire_context returned"));
}

static int stream_of(void *user_context, void *context, void **stream) {
  (void)context;
  *stream = user_context;
  return 0;
}

static weft_gpu_module *checked;

// Half of the threads have their own streams, and half share the null one.
static void *call_often(void *argument) {
  int index = (int)(intptr_t)argument;
  CUstream stream = NULL;
  enter_primary_context();
  if (index % 2 || getenv("OWN_STREAMS")) CHECK(!cu.cuStreamCreate(&stream, 1));
  halide_buffer_t *own = ramp(N); // All race to be the first use of `src`.
  CHECK(!run_chain((Chain){plain, 1, index, .user_context = stream}, src, own));
  CHECK(!halide_copy_to_host(stream, own) && is_ramp(own, index, 1));
  for (int round = 0; round < 50; round++) {
    halide_buffer_t *from = ramp(N + index), *to = ramp(N + index);
    Chain chain = {round % 3 ? plain : checked, 1 + (round % 4), index + round,
                   .user_context = stream};
    CHECK(!run_chain(chain, from, to) && !halide_copy_to_host(stream, to));
    CHECK(is_ramp(to, chain.length * chain.step, 1));
    weft_buffer_free(from);
    weft_buffer_free(to);
  }
  return NULL;
}

static void sixteen_threads_call_at_once(void) {
  set_up();
  checked = chain_module(0, true);
  halide_set_cuda_get_stream(stream_of);
  in_threads(16, call_often);
  setenv("OWN_STREAMS", "1", 1);
  in_threads(16, call_often);
}

// The stand-in aborts if a block is freed under work that nobody has waited for.
static void memory_is_freed_only_after_its_work(void) {
  set_up();
  enter_primary_context();
  halide_set_cuda_get_stream(stream_of);
  CUstream stream = NULL;
  CHECK(!cu.cuStreamCreate(&stream, 1));
  for (int from_elsewhere = 0; from_elsewhere < 2; from_elsewhere++) {
    CHECK(!run_chain((Chain){plain, 400, 1 + from_elsewhere, .user_context = stream}, src, dst));
    CHECK(!halide_cuda_release_unused_device_allocations(from_elsewhere ? NULL : stream));
    CHECK(!cu.stand_in ||
          (cu.stand_in->blocks == 2 && !cu.stand_in->context_waits == !from_elsewhere));
    CHECK(!halide_copy_to_host(stream, dst) && is_ramp(dst, 400 * (1 + from_elsewhere), 1));
  }
}

static void a_caller_can_capture_a_call(void) {
  set_up();
  enter_primary_context();
  halide_set_cuda_get_stream(stream_of);
  CUstream stream = NULL;
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  CHECK(!cu.cuStreamCreate(&stream, 1));
  CHECK(!halide_copy_to_device(stream, src, halide_cuda_device_interface()));
  Chain chain = {plain, 5, 2, .user_context = stream};
  CHECK(!cu.cuStreamBeginCapture_v2(stream, 0));
  CHECK(run_chain(chain, ramp(N), dst) == -15 && said("being captured"));
  CHECK(!run_chain(chain, src, dst) && !cu.cuStreamEndCapture(stream, &graph));
  // The graph's scratch must outlast an emptied pool.
  CHECK(!halide_reuse_device_allocations(stream, false));
  CHECK(!cu.cuGraphInstantiateWithFlags(&executable, graph, 0));
  CHECK(!cu.cuGraphLaunch(executable, stream) && !halide_copy_to_host(stream, dst));
  CHECK(is_ramp(dst, 10, 1));
}

static CUgraphExec captured(Chain chain) {
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  CHECK(!cu.cuStreamBeginCapture_v2(chain.user_context, 0) && !run_chain(chain, src, dst));
  CHECK(!cu.cuStreamEndCapture(chain.user_context, &graph));
  CHECK(!cu.cuGraphInstantiateWithFlags(&executable, graph, 0) && !cu.cuGraphDestroy(graph));
  return executable;
}

static void a_graph_keeps_its_scratch_just_while_it_lives(void) {
  set_up();
  enter_primary_context();
  halide_set_cuda_get_stream(stream_of);
  CUstream stream = NULL;
  CHECK(!cu.cuStreamCreate(&stream, 1));
  CHECK(!halide_copy_to_device(stream, src, halide_cuda_device_interface()));
  Chain chain = {chain_module(WEFT_FLAG_DEBUG, false), 5, 2, .user_context = stream};
  CUgraphExec first = captured(chain), second = captured(chain);
  CHECK(!said("from the pool"));
  CHECK(!cu.cuGraphLaunch(second, stream) && !cu.cuGraphExecDestroy(second));
  // The driver says so from a thread of its own, a little later.
  for (int tries = 0; !said("from the pool"); tries++) {
    CHECK(tries < 1000 && !cu.cuStreamSynchronize(stream));
    forget_said();
    CHECK(!cu.cuGraphExecDestroy(captured(chain)));
  }
  CHECK(!halide_reuse_device_allocations(stream, false));
  CHECK(!cu.stand_in || cu.stand_in->blocks == 4); // The buffers, and the first graph's scratch.
  CHECK(!cu.cuGraphLaunch(first, stream) && !halide_copy_to_host(stream, dst));
  CHECK(is_ramp(dst, 10, 1));
}

static void a_long_loop_takes_no_more_memory_and_no_wait(void) {
  set_up();
  CHECK(!run_chain((Chain){plain, 2000, 1}, src, dst) && is_ramp(dst, 2000, 1));
  int64_t resident = resident_bytes();
  StandIn before = cu.stand_in ? *cu.stand_in : (StandIn){0};
  CHECK(!run_chain((Chain){plain, 100000, 1}, src, dst));
  CHECK(!cu.stand_in ||
        (cu.stand_in->allocations == before.allocations && cu.stand_in->graphs == before.graphs &&
         cu.stand_in->stream_waits == before.stream_waits &&
         cu.stand_in->context_waits == before.context_waits));
  CHECK(is_ramp(dst, 100000, 1) && resident_bytes() < resident + (4 << 20));
}

static void release_keeps_buffers_and_the_next_call_works(void) {
  set_up();
  for (int round = 0; round < 4; round++) {
    for (int i = 0; i < 3; i++) CHECK(!run_chain((Chain){plain, 4, round}, src, dst));
    halide_device_release(NULL, halide_cuda_device_interface());
    CHECK(is_ramp(dst, 4 * round, 1));
    if (round != 1) continue;
    CHECK(!halide_device_free(NULL, src) && !halide_device_free(NULL, dst));
    halide_device_release(NULL, halide_cuda_device_interface());
  }
  CHECK(said_nothing());
}

static void free_late(void) {
  forget_said();
  halide_reuse_device_allocations(NULL, false);
  weft_buffer_free(src);
  halide_device_release(NULL, halide_cuda_device_interface());
  CHECK(said_nothing());
}

static void buffers_may_outlive_the_driver(void) {
  CHECK(!atexit(free_late)); // Before the driver's own handlers, so it runs after them.
  set_up();
  CHECK(!run_chain((Chain){plain, 3, 1}, src, dst));
  if (cu.stand_in) cu.stand_in->shut_down = true;
}

static void debug_pins_a_fault_on_its_kernel(void) {
  set_up();
  weft_gpu_call *call = NULL;
  uint64_t slots[] = {[WEFT_SLOT_FIRST] = 16, 16, 1, 1};
  CHECK(!weft_gpu_begin(NULL, chain_module(WEFT_FLAG_DEBUG, false), &call));
  CHECK(weft_gpu_launch(call, 0, 1, 1, 1, slots) == -23 && !weft_gpu_end(call));
  CHECK(said("chain: kernel add failed") && said("700 (CUDA_ERROR_ILLEGAL_ADDRESS)"));
}

static void kernels_and_scratch_are_profiled(void) {
  set_up();
  CHECK(!run_chain((Chain){chain_module(WEFT_FLAG_PROFILE, false), 5, 1}, src, dst));
  halide_profiler_report(NULL);
  CHECK(is_ramp(dst, 5, 1) && said("add      device") && said("peak scratch 8192 bytes"));
}

static void the_doctor_runs_a_kernel(void) {
  set_up();
  weft_doctor(NULL, NULL);
  CHECK(said("a test kernel ran; its target is host-cuda") && said("target=host-cuda-cuda_capa"));
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(dirty_flags_decide_the_copies),
      CASE(graphs_follow_buffers_scalars_and_sizes),
      CASE(tall_grids_are_split),
      CASE(a_failed_check_is_reported_and_the_next_call_works),
      CASE(bad_pointers_are_refused_by_name),
      CASE(managed_pinned_and_pooled_memory_are_accepted),
      CASE(a_host_stage_needs_no_host_memory),
      CASE(crops_slices_and_strides_leave_their_neighbours),
      CASE(a_copy_fills_only_the_common_part),
      CASE(the_tables_other_entries_work),
      CASE(the_callers_context_is_used_and_may_be_replaced),
      CASE(a_reset_is_noticed),
      CASE(a_reset_is_noticed_before_cuda_12),
      CASE(a_replaced_context_is_noticed_before_cuda_12),
      CASE(context_hooks_are_paired),
      CASE(memory_is_freed_only_after_its_work),
      CASE(sixteen_threads_call_at_once),
      CASE(a_caller_can_capture_a_call),
      CASE(a_graph_keeps_its_scratch_just_while_it_lives),
      CASE(a_long_loop_takes_no_more_memory_and_no_wait),
      CASE(release_keeps_buffers_and_the_next_call_works),
      CASE(buffers_may_outlive_the_driver),
      CASE(debug_pins_a_fault_on_its_kernel),
      CASE(kernels_and_scratch_are_profiled),
      CASE(the_doctor_runs_a_kernel),
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
