// What a program that defines extern stages sees of them.
#include "tests/externs/stages.h"
#include "tests/runtime/compiled.h"

typedef halide_buffer_t Buffer;
int on_host(const void *context, Buffer *src, Buffer *dst);
int on_device(const void *context, Buffer *src, Buffer *dst);
int sorted(const void *context, Buffer *src, Buffer *dst);
int pointers(const void *context, const void *table, Buffer *dst);

enum { N = 100 };

static void a_stage_gets_host_buffers(void) {
  need_device(true);
  Buffer *dst = ramp(N);
  CHECK(!on_host(&seen, ramp(N), dst) && is_ramp(dst, 1, 2));
  CHECK(seen.queries == 1 && seen.calls == 1 && seen.user_context == &seen);
  CHECK(seen.src.host && seen.dst.host && !seen.src.device && !seen.dst.device);
  CHECK(seen.src.type.code == halide_type_int && seen.src.type.bits == 32);
}

static void a_gpu_stage_gets_device_buffers(void) {
  need_device(false);
  Buffer *dst = ramp(N);
  CHECK(!on_device(NULL, ramp(N), dst) && seen.calls == 1);
  CHECK(!seen.src.host == !IS_ON("cpu") && !seen.dst.host == !IS_ON("cpu"));
  CHECK(!seen.src.device == IS_ON("cpu") && !seen.dst.device == IS_ON("cpu"));
  CHECK(seen.src.device_interface == dst->device_interface);
  CHECK(seen.dst.device_interface == dst->device_interface);
  CHECK(cu.stand_in || is_ramp(dst, 1, 2));
}

static void a_pipelines_query_goes_through_its_stages(void) {
  Buffer *src = weft_buffer_wrap(NULL, halide_type_int, 32, 1, (int32_t[]){0}, NULL),
         *dst = ramp(4);
  dst->dim[0].min = -2;
  CHECK(!sorted(NULL, src, dst) && src->dim[0].min == 96 && src->dim[0].extent == 8);
  CHECK(dst->dim[0].min == -2 && dst->dim[0].extent == 4);
  CHECK(!on_host(NULL, src, dst) && src->dim[0].min == -2 && seen.queries == 1 && !seen.calls);
}

static void an_empty_call_asks_nothing(void) {
  CHECK(!on_host(NULL, ramp(N), ramp(0)) && !seen.queries && !seen.calls);
}

static void pointers_reach_a_function(void) {
  need_device(false);
  const int32_t table[] = {3, 4}, context[] = {5, 6};
  Buffer *dst = ramp(2);
  CHECK(!pointers(context, table, dst));
  CHECK(!memcmp(weft_buffer_read(dst), (int32_t[]){5003, 6004}, sizeof table));
}

static int fail(void *user_context, Buffer *src, Buffer *dst) {
  (void)user_context, (void)src, (void)dst;
  return -99;
}

static void a_failure_is_returned_and_the_next_call_works(void) {
  need_device(false);
  Buffer *src = ramp(N), *dst = ramp(N);
  seen.during = fail;
  CHECK(on_device(NULL, src, dst) == -99);
  CHECK(said("on_device: the extern stage device_copy returned -99"));
  seen.during = NULL;
  CHECK(!on_device(NULL, src, dst) && (cu.stand_in || is_ramp(dst, 1, 2)));
}

static int call_a_pipeline(void *user_context, Buffer *src, Buffer *dst) {
  seen.during = NULL;
  return on_device(user_context, src, dst);
}

// On a GPU, the inner one leaves its result on the device whichever side it is given.
static void a_stage_may_be_a_pipeline(void) {
  need_device(true);
  for (int i = 0; i < 2; i++) {
    Buffer *dst = ramp(N);
    seen.during = call_a_pipeline;
    CHECK(!(i ? on_device : on_host)(NULL, ramp(N), dst) && is_ramp(dst, 2, 4));
  }
}

// ---- CUDA

static void need_cuda(void) {
  if (!IS_ON("cuda")) leave_out();
  need_device(false);
}

static CUcontext given;
static bool is_locked;

static int lock(void *user_context, void **context, bool create) {
  (void)user_context, (void)create;
  CHECK(!is_locked);
  is_locked = true;
  *context = given;
  return 0;
}

static int unlock(void *user_context) {
  (void)user_context;
  CHECK(is_locked);
  is_locked = false;
  return 0;
}

static int copy_on_stream(void *stream, Buffer *src, Buffer *dst) {
  CHECK(!is_locked && (!cu.stand_in || cu.stand_in->launches % 2)); // The first kernel has gone.
  return (int)cu.cuMemcpyAsync(dst->device, src->device, sizeof(int32_t) * dst->dim[0].extent,
                               stream);
}

static void a_gpu_stage_shares_the_stream_but_not_the_lock(void) {
  need_cuda();
  CUstream stream = new_stream();
  CHECK(!cu.cuCtxGetCurrent(&given));
  halide_set_cuda_acquire_context(lock);
  halide_set_cuda_release_context(unlock);
  seen.during = copy_on_stream;
  Buffer *src = ramp(1 << 22), *dst = ramp(1 << 22);
  CHECK(!on_device(stream, src, dst));
  long waits = cu.stand_in ? cu.stand_in->stream_waits : 0;
  CHECK(!on_device(stream, src, dst) && !is_locked);
  CHECK(!cu.stand_in || cu.stand_in->stream_waits == waits);
  CHECK(!halide_copy_to_host(stream, dst) && (cu.stand_in || is_ramp(dst, 1, 2)));
}

static void a_gpu_stage_can_be_captured(void) {
  need_cuda();
  if (cu.stand_in) leave_out(); // It captures no copies.
  CUstream stream = new_stream();
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  Buffer *src = ramp(N), *dst = ramp(N);
  CHECK(!halide_copy_to_device(stream, src, halide_cuda_device_interface()));
  CHECK(!cu.cuStreamBeginCapture_v2(stream, 0) && !on_device(stream, src, dst));
  CHECK(!cu.cuStreamEndCapture(stream, &graph));
  CHECK(!cu.cuGraphInstantiateWithFlags(&executable, graph, 0));
  CHECK(!cu.cuGraphLaunch(executable, stream) && !halide_copy_to_host(stream, dst));
  CHECK(is_ramp(dst, 1, 2));
}

static int change_context(void *user_context, Buffer *src, Buffer *dst) {
  (void)user_context, (void)src, (void)dst;
  return (int)cu.cuCtxCreate_v2(&(CUcontext){0}, 0, 0);
}

static void a_stage_that_changes_the_context_is_an_error(void) {
  need_cuda();
  seen.during = change_context;
  CHECK(on_device(NULL, ramp(N), ramp(N)) == -29 && said("the context or the stream has changed"));
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(a_stage_gets_host_buffers),
      CASE(a_gpu_stage_gets_device_buffers),
      CASE(a_pipelines_query_goes_through_its_stages),
      CASE(an_empty_call_asks_nothing),
      CASE(pointers_reach_a_function),
      CASE(a_failure_is_returned_and_the_next_call_works),
      CASE(a_stage_may_be_a_pipeline),
      CASE(a_gpu_stage_shares_the_stream_but_not_the_lock),
      CASE(a_gpu_stage_can_be_captured),
      CASE(a_stage_that_changes_the_context_is_an_error),
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
