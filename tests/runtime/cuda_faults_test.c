// What only the stand-in driver can show: injected faults, and exactly what the driver is asked.
#include "tests/runtime/chain.h"

#include "runtime/gpu/adapter.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 100 };
static halide_buffer_t *src, *dst;
static weft_gpu_module *plain;
static StandIn *driver;

// The linker sends the runtime's own allocations here.
static int allocation_countdown, host_allocations;

static bool allocation_fails(void) {
  host_allocations++;
  return allocation_countdown-- == 1;
}

#define WRAP(name, parameters, arguments)                                                          \
  void *__real_##name parameters;                                                                  \
  void *__wrap_##name parameters { return allocation_fails() ? NULL : __real_##name arguments; }
WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))
WRAP(weft_aligned_take, (size_t alignment, size_t bytes), (alignment, bytes))

static void set_up(void) {
  open_driver();
  CHECK(driver = cu.stand_in);
  src = ramp(N);
  dst = ramp(N);
  plain = chain_module(0, false);
}

static int call(void) {
  forget_said();
  return run_chain((Chain){plain, 3, 1}, src, dst);
}

static void a_missing_driver_is_explained(void) {
  if (dlopen("libcuda.so.1", RTLD_NOW)) skip();
  plain = chain_module(0, false);
  CHECK(call() == -29 && said("chain: cannot open a CUDA device") && said("no NVIDIA driver"));
  weft_candidate candidates[] = {{"host-cuda", plain}, {"host"}};
  weft_choice choice = {NULL, "chain", candidates, 2};
  const char *why = NULL;
  forget_said();
  CHECK(!strcmp(weft_chosen(&choice, &why), "host") && strstr(why, "host-cuda: dlopen failed"));
  halide_device_release(NULL, halide_cuda_device_interface());
  CHECK(said_nothing());
  set_up();
  CHECK(!call() && is_ramp(dst, 3, 1));
}

static void a_failed_start_is_explained_and_retried(void) {
  set_up();
  static const struct {
    CUresult result;
    const char *name, *cause;
  } failures[] = {
      {34, "cuInit returned 34 (CUDA_ERROR_STUB_LIBRARY)", "stub library"},
      {100, "cuInit returned 100 (CUDA_ERROR_NO_DEVICE)", "no visible device"},
      {803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "too old"},
      {4242, "cuInit returned 4242", "cannot name"},
  };
  for (int i = 0; i < COUNT(failures); i++) {
    driver->init_result = failures[i].result;
    CHECK(call() == -29 && said(failures[i].name) && said(failures[i].cause));
    CHECK(said("/libstand_in_cuda.so"));
  }
  driver->init_result = 0;
  driver->version = 10020;
  CHECK(call() == -29 && said("CUDA 10.2") && said("too old"));
  driver->version = 12000;
  CHECK(!call() && is_ramp(dst, 3, 1));
}

static void loading_explains_itself(void) {
  set_up();
  plain->capability = 90;
  CHECK(call() == -29 && said("cuda_capability_90, and the device has only 87"));
  plain->capability = 80;
  driver->bad_ptx = true;
  CHECK(call() == -29 && said("CUDA_ERROR_INVALID_PTX") && said("line 7: syntax error"));
  driver->bad_ptx = false;
  driver->load_milliseconds = 1000;
  setenv("WEFT_DRIVER_WARN_MS", "50", 1);
  setenv("HL_CUDA_JIT_MAX_REGISTERS", "40", 1);
  CHECK(!call() && said("cuModuleLoadDataEx for chain has not returned after 0.05 s"));
  CHECK(said("cuda_cubin") && driver->register_limit == 40 && !driver->jit_threads);
}

static void a_new_driver_compiles_on_several_threads(void) {
  set_up();
  driver->version = 13000;
  CHECK(!call() && driver->jit_threads > 1 && !driver->register_limit);
}

static void machine_code_is_preferred_where_it_fits(void) {
  set_up();
  plain->cubin = "cubin";
  CHECK(!call() && driver->ptx_loads == 0);
  plain = chain_module(0, false);
  plain->cubin = "foreign cubin";
  CHECK(!call() && driver->ptx_loads == 1 && said_nothing());
}

static void each_device_gets_its_own_lines_of_ptx(void) {
  set_up();
  // The second needs more shared memory than old devices have, and says that it is not for them.
  weft_kernel kernels[] = {plain->kernels[0], plain->kernels[1]};
  kernels[1].needs = 70;
  plain->kernels = kernels;
  plain->ptx = "a // below 70: b // below 61: c\nd;\ne // below 61: f\n";
  static const struct {
    int capability;
    const char *ptx;
  } devices[] = {
      {120, "a // below 70: b // below 61: c\nd;\ne // below 61: f\n"},
      {61, "               b // below 61: c\nd;\ne // below 61: f\n"},
      {52, "                              c\nd;\n               f\n"},
  };
  for (int i = 0; i < COUNT(devices); i++) {
    driver->capability = devices[i].capability;
    weft_gpu_call *begun = NULL;
    CHECK(!weft_gpu_begin(NULL, plain, &begun) && !strcmp(driver->ptx, devices[i].ptx));
    CHECK(weft_gpu_capability(begun) == devices[i].capability && !weft_gpu_end(begun));
    halide_device_release(NULL, halide_cuda_device_interface());
  }
}

static void the_doctor_knows_blackwell(void) {
  set_up();
  driver->capability = 120;
  weft_doctor(NULL, NULL);
  CHECK(said("target=host-cuda-cuda_capability_120"));
}

enum { SPILLED = WEFT_SPILL_SLOTS + 30 };
static int launches_seen;

// Stands in for the device: the spill kernel comes twice, and then the kernel itself.
static bool check_spills(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                         const weft_launch *launches, int count) {
  (void)link, (void)module, (void)program;
  CHECK((launches_seen = count) == 3 && launches[2].kernel == 0 && launches[2].blocks[0] == 9);
  CHECK(launches[2].slots[WEFT_SLOT_FIRST] == 77 && launches[2].more_shared == 128);
  for (int i = 0; i < SPILLED; i++) {
    const weft_launch *spill = &launches[i / WEFT_SPILL_SLOTS];
    const uint64_t *slots = spill->slots + WEFT_SLOT_FIRST;
    CHECK(spill->kernel == 1 && !spill->more_shared &&
          slots[1 + (i % WEFT_SPILL_SLOTS)] == 1000U + i);
    CHECK(slots[0] + (8 * (i % WEFT_SPILL_SLOTS)) ==
          launches[2].slots[WEFT_SLOT_FIRST + 1] + (8 * i));
  }
  return true;
}

static const weft_gpu_adapter *spill_checker(void) {
  static weft_gpu_adapter adapter;
  adapter = *weft_cuda_adapter();
  adapter.submit = check_spills;
  return &adapter;
}

static void spilled_parameters_are_stored_by_earlier_launches(void) {
  set_up();
  plain->adapter = spill_checker;
  plain->kernels = (weft_kernel[]){{"wide", .slot_count = WEFT_SLOT_FIRST + 2},
                                   {"spill", .slot_count = WEFT_SLOT_FIRST + 1 + WEFT_SPILL_SLOTS}};
  uint64_t slots[WEFT_SLOT_FIRST + 2 + SPILLED] = {[WEFT_SLOT_FIRST] = 77};
  for (int i = 0; i < SPILLED; i++) slots[WEFT_SLOT_FIRST + 2 + i] = 1000 + i;
  weft_gpu_call *begun = NULL;
  CHECK(!weft_gpu_begin(NULL, plain, &begun));
  weft_gpu_share(begun, 128);
  CHECK(!weft_gpu_launch_spilled(begun, 0, 9, 1, 1, slots, SPILLED) && !weft_gpu_end(begun));
  CHECK(launches_seen == 3 && driver->bytes >= 2 * WEFT_SPILL_SLOTS * 8 && !driver->copies);
}

static void the_device_can_be_chosen(void) {
  setenv("HL_GPU_DEVICE", "5", 1);
  set_up();
  CHECK(call() == -29 && said("device 5 was chosen") && said("only 2"));
  for (int index = 0; index >= -1; index--) {
    halide_set_gpu_device(index);
    CHECK(!run_chain((Chain){plain, 1}, ramp(N), ramp(N)) && driver->last_device == -index);
  }
}

static void a_warm_call_is_one_graph_launch(void) {
  set_up();
  Chain chain = {plain, 50, 1};
  halide_buffer_t *other = ramp(N);
  CHECK(!run_chain(chain, src, dst) && !run_chain(chain, src, other));
  CHECK(driver->blocks == 5); // Three arguments, and two blocks that the stages pass between them.
  StandIn before = *driver;
  host_allocations = 0;
  CHECK(!run_chain(chain, src, other) && driver->patches == 0);
  CHECK(!run_chain(chain, src, dst) && driver->patches == 1);
  CHECK(driver->graph_launches == before.graph_launches + 2 && driver->launches == before.launches);
  CHECK(driver->allocations == before.allocations && driver->copies == before.copies);
  CHECK(host_allocations == 0 && is_ramp(dst, 50, 1));
}

static void a_million_calls_leave_memory_flat(void) {
  set_up();
  halide_buffer_t *from = ramp(2), *to = ramp(2);
  long blocks = 0;
  for (int i = 0; i < 1000000; i++) {
    if (i == 100) host_allocations = 0, blocks = driver->allocations;
    CHECK(!run_chain((Chain){plain, 1 + (i % 3), i}, from, to));
    if (i % 2) CHECK(!halide_device_free(NULL, to));
  }
  CHECK(host_allocations == 0 && driver->allocations == blocks);
}

static void idle_memory_gives_way(void) {
  set_up();
  driver->memory_limit = 16 << 20;
  for (int count = 1000; count < 1 << 20; count += count / 4) {
    halide_buffer_t *from = ramp(count), *to = ramp(count);
    CHECK(!run_chain((Chain){plain, 3, 1}, from, to) && is_ramp(to, 3, 1));
    weft_buffer_free(from);
    weft_buffer_free(to);
  }
  CHECK(said_nothing());
  CHECK(run_chain((Chain){plain, 1}, src, ramp(5 << 20)) == -16);
  CHECK(said("cannot allocate dst") && said("cuMemAlloc of 20971520 bytes"));
  CHECK(!call() && !halide_reuse_device_allocations(NULL, false) && driver->blocks == 2);
  CHECK(!call() && !halide_device_free(NULL, dst) && driver->blocks == 1);
}

static int scratch_blocks;

static void *counted_malloc(void *user_context, size_t bytes) {
  (void)user_context;
  void *block = malloc(bytes);
  scratch_blocks += block != NULL;
  return block;
}

static void counted_free(void *user_context, void *block) {
  (void)user_context;
  scratch_blocks--;
  free(block);
}

// Goes through most of the runtime, and stops at the first error. Results must be right or refused.
static int tour(weft_gpu_module *const *modules, halide_buffer_t *bare) {
  int code = bare->device ? 0 : halide_device_malloc(NULL, bare, halide_cuda_device_interface());
  for (int i = 0; i < 5 && !code; i++) {
    code = run_chain((Chain){modules[i / 3], 3, i, .kernel = 1, .host_stage = i == 4}, src, bare);
    if (!code) code = halide_buffer_copy(NULL, bare, NULL, dst);
    CHECK(code || is_ramp(dst, 3 * i, 1 + (i == 4)));
  }
  return code;
}

// Exits with 2 if there was no such step to fail.
static void fail_step(bool in_driver, int step) {
  set_up();
  halide_set_custom_malloc(counted_malloc);
  halide_set_custom_free(counted_free);
  weft_gpu_module *modules[] = {chain_module(0, true), chain_module(WEFT_FLAG_PROFILE, false)};
  halide_buffer_t *bare = weft_buffer_wrap(NULL, halide_type_int, 32, 1, (int32_t[]){N}, NULL);
  int *countdown = in_driver ? &driver->countdown : &allocation_countdown;
  *countdown = step;
  int code = tour(modules, bare);
  if (*countdown > 0) _exit(2);
  CHECK(code <= 0 && said("Error: ") == (code < 0));
  CHECK(tour(modules, bare) == 0);
  weft_buffer_free(src);
  weft_buffer_free(bare);
  halide_device_release(NULL, halide_cuda_device_interface());
  CUcontext current = NULL;
  CHECK(!cu.cuCtxGetCurrent(&current) && !current && !scratch_blocks);
  CHECK(!driver->blocks && !driver->modules && !driver->graphs && !driver->events);
  CHECK(!driver->retains);
  _exit(0);
}

static int fail_each_step(bool in_driver) {
  for (int step = 1;; step++) {
    pid_t child = fork();
    if (child == 0) fail_step(in_driver, step);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) == 2) return step - 1;
    weft_say(NULL, "(step %d)", step);
    CHECK(WEXITSTATUS(status) == 0);
    forget_said();
  }
}

static void each_driver_call_fails_in_turn(void) { CHECK(fail_each_step(true) > 100); }
static void each_allocation_fails_in_turn(void) { CHECK(fail_each_step(false) > 15); }

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(a_missing_driver_is_explained),
      CASE(a_failed_start_is_explained_and_retried),
      CASE(loading_explains_itself),
      CASE(a_new_driver_compiles_on_several_threads),
      CASE(machine_code_is_preferred_where_it_fits),
      CASE(the_device_can_be_chosen),
      CASE(a_warm_call_is_one_graph_launch),
      CASE(a_million_calls_leave_memory_flat),
      CASE(idle_memory_gives_way),
      CASE(each_driver_call_fails_in_turn),
      CASE(each_allocation_fails_in_turn),
      CASE(each_device_gets_its_own_lines_of_ptx),
      CASE(the_doctor_knows_blackwell),
      CASE(spilled_parameters_are_stored_by_earlier_launches),
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
