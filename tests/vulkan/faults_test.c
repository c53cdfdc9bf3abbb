// What only a shim can show: injected faults, other devices' limits, and what the driver is asked.
#include "tests/vulkan/caller.h"
#include "tests/vulkan/shim.h"

#include "runtime/gpu/vulkan/device.h"

#include <stdlib.h>
#include <string.h>

static int call(int gain) {
  halide_buffer_t *src = ramp(), *dst = ramp();
  int code = fan(NULL, src, gain, dst);
  CHECK(code || is_fanned(weft_buffer_read(dst), gain));
  weft_buffer_free(src);
  weft_buffer_free(dst);
  return code;
}

// ---- Faults

static int allocation_countdown;

#define WRAP(name, parameters, arguments)                                                          \
  void *__real_##name parameters;                                                                  \
  void *__wrap_##name parameters {                                                                 \
    return allocation_countdown-- == 1 ? NULL : __real_##name arguments;                           \
  }
WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))

// Goes through most of the adapter, and stops at the first error. Results must be right or refused.
static int tour(halide_buffer_t *src, halide_buffer_t *between, halide_buffer_t *dst, int gain) {
  int code = fan(NULL, src, gain, between);
  if (!code) code = halide_buffer_copy(NULL, between, halide_vulkan_device_interface(), dst);
  if (!code) code = halide_copy_to_host(NULL, dst);
  CHECK(code || is_fanned((int32_t *)dst->host, gain));
  if (!code) code = checked_fan(NULL, src, gain + 1, dst);
  return code ? code : halide_reuse_device_allocations(NULL, false);
}

static int fail_each_step(int *countdown) {
  halide_buffer_t *all[] = {ramp(), ramp(), ramp()};
  setenv("HL_VK_ALLOC_CONFIG", "0:1", 1);
  for (int step = 1;; step++) {
    weft_say(NULL, "(step %d)", step);
    *countdown = step;
    int code = tour(all[0], all[1], all[2], step);
    bool reached = *countdown <= 0;
    *countdown = 0;
    CHECK(code <= 0 && said("Error: ") == (code < 0));
    if (code) CHECK(!tour(all[0], all[1], all[2], -step));
    for (int i = 0; i < COUNT(all); i++) CHECK(!halide_device_free(NULL, all[i]));
    release_device(NULL);
    CHECK(!shim.instances && !shim.devices && !shim.allocations);
    halide_reuse_device_allocations(NULL, true);
    forget_said();
    if (!reached) return step - 1;
  }
}

static void each_driver_call_fails_in_turn(void) { CHECK(fail_each_step(&shim.countdown) > 50); }
static void each_allocation_fails_in_turn(void) {
  CHECK(fail_each_step(&allocation_countdown) > 10);
}
static void both_fail_in_turn_on_vulkan_1_1(void) {
  shim.version = VK_API_VERSION_1_1;
  each_driver_call_fails_in_turn();
  each_allocation_fails_in_turn();
}

static void a_copy_that_another_thread_loses_is_an_error(void) {
  const weft_gpu_adapter *adapter = weft_vulkan_adapter();
  weft_gpu_link mine = {adapter, .ordinal = -1}, other = mine;
  uint64_t block = 0, word = 0;
  CHECK(adapter->open(&mine, true) && adapter->open(&other, true));
  CHECK(adapter->allocate(&mine, sizeof word, &block));
  weft_rows down = {block, (uintptr_t)&word, sizeof word, 1};
  CHECK(adapter->copy(&mine, WEFT_DOWNLOAD, &down));
  shim.fails_submits = true;
  CHECK(!adapter->wait(&other));
  shim.fails_submits = false;
  CHECK(!adapter->wait(&mine));
  CHECK(adapter->copy(&mine, WEFT_DOWNLOAD, &down) && adapter->wait(&mine));
}

// ---- Other devices

static void a_discrete_gpu_comes_first(void) {
  shim.behind_others = true;
  weft_gpu_link link = {0};
  weft_vk_instance instance = {0};
  CHECK(weft_vk_open_instance(&link, &instance) && shim.asked_for_portability);
  CHECK((uintptr_t)instance.physical[0] == SHIM_DISCRETE &&
        (uintptr_t)instance.physical[1] == SHIM_INTEGRATED);
  setenv("HL_VK_DEVICE_TYPE", "cpu", 1);
  CHECK(weft_vk_preferred_device(&link, &instance) == 2);
}

static void a_failure_to_open_is_explained_and_retried(void) {
  setenv("HL_GPU_DEVICE", "1", 1);
  CHECK(call(1) == -29 && said("asks for device 1, but the last is 0"));
  halide_set_gpu_device(0);
  setenv("HL_VK_EXTENSIONS", "VK_KHR_abacus", 1);
  CHECK(call(1) == -29 && said("HL_VK_EXTENSIONS"));
  unsetenv("HL_VK_EXTENSIONS");
  shim.version = VK_API_VERSION_1_0;
  CHECK(call(1) == -29 && said("loader is older than 1.1") && !shim.instances);
  shim.version = VK_API_VERSION_1_1;
  CHECK(!call(1) && shim.fences);
}

static void two_devices_may_use_the_same_addresses(void) {
  shim.twice = shim.same_addresses = true;
  halide_buffer_t *buffers[] = {ramp(), ramp()};
  for (int i = 0; i < 2; i++) {
    halide_set_gpu_device(i);
    CHECK(!halide_copy_to_device(NULL, buffers[i], halide_vulkan_device_interface()));
  }
  buffers[0]->flags = buffers[1]->flags = halide_buffer_flag_device_dirty;
  CHECK(halide_copy_to_host(NULL, buffers[0]) == -14 && said("another device"));
  weft_buffer_free(buffers[0]);
  ((int32_t *)buffers[1]->host)[7] = 0;
  CHECK(!halide_copy_to_host(NULL, buffers[1]) && ((int32_t *)buffers[1]->host)[7] == 7);
}

static void limits_are_kept(void) {
  shim = (Shim){.special_memory = true, .most_groups = 3, .most_allocations = 4};
  shim.largest_buffer = 8 << 20;
  CHECK(!call(2) && shim.dispatches == 3 * 3);
  const struct halide_device_interface_t *vulkan = halide_vulkan_device_interface();
  halide_buffer_t large = *bare();
  large.dim[0].extent = 3 << 20;
  CHECK(halide_device_malloc(NULL, &large, vulkan) == -16 && said("maxBufferSize"));
  large.dim[0].extent = 3 << 19;
  while (!halide_device_malloc(NULL, &(halide_buffer_t){.type = large.type, 1, large.dim}, vulkan))
    CHECK(shim.allocations <= 4);
  CHECK(said("maxMemoryAllocationCount"));
}

int tally(const void *user_context, halide_buffer_t *src, halide_buffer_t *bins);
int total(const void *user_context, halide_buffer_t *src, halide_buffer_t *dst);

// The sums are of small whole numbers, and so exact in any order.
static void check_sums(void) {
  enum { SAMPLES = 5000, BINS = 16 };
  halide_buffer_t *src = weft_buffer_new(halide_type_int, 32, 1, (int32_t[]){SAMPLES});
  halide_buffer_t *bins = weft_buffer_new(halide_type_float, 32, 1, (int32_t[]){BINS});
  float wanted[BINS] = {0}, all = 0;
  for (int i = 0; i < SAMPLES; i++) {
    int sample = ((int32_t *)src->host)[i] = i * i % 101;
    wanted[sample % BINS] += (float)(sample % 3);
    all += (float)sample;
  }
  CHECK(!tally(NULL, src, bins));
  for (int b = 0; b < BINS; b++) CHECK(((const float *)weft_buffer_read(bins))[b] == wanted[b]);
  CHECK(!total(NULL, src, bins) && *(const float *)weft_buffer_read(bins) == all);
  weft_buffer_free(src);
  weft_buffer_free(bins);
  release_device(NULL);
}

static void atomics_use_just_the_features_that_the_device_has(void) {
  check_sums();
  Shim best = shim;
  if (!best.buffer_float_adds || !best.shared_float_adds || !best.subgroup_adds) skip();
  for (int lacks = 1; lacks < 8; lacks++) {
    shim = (Shim){.lacks_buffer_float_add = lacks & 1,
                  .lacks_shared_float_add = lacks & 2,
                  .lacks_subgroups = lacks & 4};
    check_sums();
    CHECK(shim.buffer_float_adds == (lacks & 1 ? 0 : best.buffer_float_adds));
    CHECK(shim.shared_float_adds == (lacks & 2 ? 0 : best.shared_float_adds));
    CHECK(shim.subgroup_adds == (lacks & 4 ? 0 : best.subgroup_adds));
  }
}

int running(const void *user_context, halide_buffer_t *src, float keep, halide_buffer_t *dst);
int whole(const void *user_context, halide_buffer_t *src, halide_buffer_t *dst);

enum { BLOCKS = 35, STEPS = 32 * BLOCKS };

// Their sums round, and so depend on how they are grouped.
static halide_buffer_t *reciprocals(void) {
  halide_buffer_t *buffer = weft_buffer_new(halide_type_float, 32, 1, (int32_t[]){STEPS});
  for (int i = 0; i < STEPS; i++) ((float *)buffer->host)[i] = 1.0F / (float)(i + 1);
  return buffer;
}

static bool is_their_sum(float sum) { return sum > 7.5986F && sum < 7.5988F; }

// Each block ends before the next starts, so one that only waited would wait for ever.
static void blocks_may_run_in_any_order(void) {
  halide_buffer_t *src = reciprocals(), *sum = weft_buffer_new(halide_type_float, 32, 0, NULL);
  halide_buffer_t *usual = reciprocals(), *reversed = reciprocals();
  shim.most_groups = 1;
  CHECK(!running(NULL, src, 1, usual) &&
        is_their_sum(((const float *)weft_buffer_read(usual))[STEPS - 1]));
  shim = (Shim){.reversed_blocks = BLOCKS};
  CHECK(!running(NULL, src, 1, reversed) && shim.dispatches == 1 + BLOCKS);
  const unsigned char *bits = weft_buffer_read(reversed);
  CHECK(!memcmp(bits, weft_buffer_read(usual), STEPS * sizeof(float)));
  shim = (Shim){.reversed_blocks = BLOCKS};
  CHECK(!whole(NULL, src, sum) && is_their_sum(*(const float *)weft_buffer_read(sum)));
}

static void a_recurrence_is_serial_without_f64(void) {
  halide_buffer_t *src = reciprocals(), *dst = reciprocals();
  shim.lacks_float64 = true;
  CHECK(!running(NULL, src, 1, dst));
  const float *sums = weft_buffer_read(dst), *terms = weft_buffer_read(src);
  for (int i = 1; i < STEPS; i++) CHECK(sums[i] == sums[i - 1] + terms[i]);
  CHECK(is_their_sum(sums[STEPS - 1]));
}

// ---- What the driver is asked

static void a_warm_reduction_is_one_kernel(void) {
  halide_buffer_t *src = reciprocals();
  for (int call = 0; call < 5; call++) {
    halide_buffer_t *sum = weft_buffer_new(halide_type_float, 32, 0, NULL);
    // After a failure, its count of blocks is cleared again.
    shim = (Shim){.fails_submits = call == 2};
    CHECK((whole(NULL, src, sum) != 0) == shim.fails_submits);
    if (shim.fails_submits) continue;
    CHECK(shim.dispatches == (call % 3 ? 1 : 2));
    CHECK(is_their_sum(*(const float *)weft_buffer_read(sum)));
  }
  CHECK(said("cannot launch kernels"));
}

static void a_warm_call_is_one_submission(void) {
  halide_buffer_t *src = ramp(), *dst = ramp();
  CHECK(!fan(NULL, src, 1, dst) && !halide_device_sync(NULL, dst));
  shim = (Shim){0};
  CHECK(!fan(NULL, src, 2, dst) && shim.submits == 1 && shim.dispatches == 3 && !shim.waits);
  CHECK(shim.barriers == 2); // After earlier calls, and before the last kernel.
  CHECK(is_fanned(weft_buffer_read(dst), 2));
  shim = (Shim){0};
  CHECK(!fan(NULL, src, 2, dst) && shim.submits == 1 && !shim.dispatches && !shim.allocations);
  CHECK(is_fanned(weft_buffer_read(dst), 2));
}

static void a_warm_call_is_not_recorded_again_without_int64(void) {
  shim.lacks_int64 = true;
  CHECK(!call(2) && shim.sets == 3 && !shim.fences);
  shim = (Shim){0};
  CHECK(!call(2) && !shim.sets && !shim.dispatches && !shim.allocations);
}

// Launches a kernel that stores its step, with fresh scratch for each.
static void loop(halide_buffer_t *dst, int steps) {
  weft_gpu_call *gpu = NULL;
  uint64_t output = 0, scratch = 0;
  CHECK(!weft_gpu_begin(NULL, &weft_vk_self_test, &gpu));
  CHECK(!weft_gpu_buffer_on_device(gpu, dst, "dst", WEFT_SLOT_WRITES, &output));
  for (int step = 1; step <= steps; step++) {
    CHECK(!weft_gpu_take(gpu, 1 << 16, "scratch", &scratch));
    uint64_t slots[] = {[WEFT_SLOT_FIRST] = step < steps ? scratch : output, step};
    CHECK(!weft_gpu_launch(gpu, 0, 1, 1, 1, slots));
    weft_gpu_return(gpu, scratch);
  }
  CHECK(!weft_gpu_end(gpu));
}

// It waits only to reuse a command buffer, once all of them are on the queue.
static void a_long_loop_takes_no_more_memory(void) {
  enum { QUEUED = 512 * WEFT_VK_BATCHES };
  halide_buffer_t *dst = ramp();
  loop(dst, 10);
  CHECK(*(const int32_t *)weft_buffer_read(dst) == 10);
  shim = (Shim){0};
  loop(dst, QUEUED);
  CHECK(shim.submits == WEFT_VK_BATCHES && !shim.waits);
  loop(dst, 2 * QUEUED);
  CHECK(shim.waits <= 2 * WEFT_VK_BATCHES && !shim.allocations);
  CHECK(*(const int32_t *)weft_buffer_read(dst) == 2 * QUEUED);
}

static void idle_memory_can_be_given_back(void) {
  CHECK(!call(1));
  int before = shim.allocations;
  CHECK(!halide_reuse_device_allocations(NULL, false) && shim.allocations == before - 1);
}

static void nothing_is_called_at_exit(void) {
  halide_buffer_t *src = ramp(), *dst = ramp();
  CHECK(!fan(NULL, src, 1, dst));
  shim.forbids_calls = true;
  weft_buffer_free(src); // As a static destructor would.
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(each_driver_call_fails_in_turn),
      CASE(each_allocation_fails_in_turn),
      CASE(both_fail_in_turn_on_vulkan_1_1),
      CASE(a_copy_that_another_thread_loses_is_an_error),
      CASE(a_discrete_gpu_comes_first),
      CASE(a_failure_to_open_is_explained_and_retried),
      CASE(two_devices_may_use_the_same_addresses),
      CASE(limits_are_kept),
      CASE(atomics_use_just_the_features_that_the_device_has),
      CASE(blocks_may_run_in_any_order),
      CASE(a_recurrence_is_serial_without_f64),
      CASE(a_warm_reduction_is_one_kernel),
      CASE(a_warm_call_is_one_submission),
      CASE(a_warm_call_is_not_recorded_again_without_int64),
      CASE(a_long_loop_takes_no_more_memory),
      CASE(idle_memory_can_be_given_back),
      CASE(nothing_is_called_at_exit),
  };
  return has_device() ? run_cases(cases, COUNT(cases), argc, argv) : 77;
}
