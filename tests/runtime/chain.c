// See chain.h.
#include "tests/runtime/chain.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { THREADS = 32, SLOTS = WEFT_SLOT_FIRST + 4 };

static const char ptx[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry add(.param .u32 x, .param .u32 y, .param .u32 z, .param .u64 status,\n"
    "    .param .u64 source, .param .u64 target, .param .u32 count, .param .u32 step) {\n"
    "  .reg .u32 %i, %t, %v; .reg .u64 %a, %o; .reg .pred %p;\n"
    "  ld.param.u32 %i, [x]; ld.param.u32 %t, [y]; add.u32 %i, %i, %t;\n"
    "  ld.param.u32 %t, [z]; add.u32 %i, %i, %t; mov.u32 %t, %ctaid.x; add.u32 %i, %i, %t;\n"
    "  mov.u32 %t, %ctaid.y; add.u32 %i, %i, %t; mov.u32 %t, %ctaid.z; add.u32 %i, %i, %t;\n"
    "  mov.u32 %t, %tid.x; mad.lo.u32 %i, %i, 32, %t;\n"
    "  ld.param.u32 %t, [count]; setp.ge.u32 %p, %i, %t; @%p ret;\n"
    "  mul.wide.u32 %o, %i, 4; ld.param.u64 %a, [source]; add.u64 %a, %a, %o;\n"
    "  ld.global.u32 %v, [%a]; ld.param.u64 %a, [status];\n"
    "  setp.lt.s32 %p, %v, 0; setp.ne.and.u64 %p, %a, 0, %p; @%p st.global.u32 [%a], 2;\n"
    "  ld.param.u32 %t, [step]; add.u32 %v, %v, %t;\n"
    "  ld.param.u64 %a, [target]; add.u64 %a, %a, %o; st.global.u32 [%a], %v;\n"
    "  ret;\n}\n";

weft_gpu_module *chain_module(int32_t flags, bool checked) {
  static const uint8_t slots[SLOTS] = {[WEFT_SLOT_FIRST] = WEFT_SLOT_READS, WEFT_SLOT_WRITES};
  static const weft_kernel kernels[] = {{"add", NULL, 0, slots, SLOTS, {THREADS, 1, 1}, 0},
                                        {"add", NULL, 0, slots, SLOTS, {THREADS, 1, 1}, 64 << 10}};
  static const char *const messages[] = {"unused", "a sample is negative"};
  weft_gpu_module *module = malloc(sizeof *module);
  CHECK(module);
  *module = (weft_gpu_module){.adapter = weft_cuda_adapter,
                              .pipeline = "chain",
                              .ptx = ptx,
                              .kernels = kernels,
                              .messages = messages,
                              .kernel_count = 2,
                              .message_count = checked ? 2 : 0,
                              .flags = flags,
                              .capability = 50};
  return module;
}

static int run_stages(weft_gpu_call *call, Chain chain, halide_buffer_t *source,
                      halide_buffer_t *target) {
  int64_t count = target->dim[0].extent, blocks[] = {1, 1, 1};
  blocks[chain.axis] = (count + THREADS - 1) / THREADS;
  uint64_t from = 0, output = 0;
  int code = weft_gpu_buffer_on_device(call, source, "src", WEFT_SLOT_READS, &from);
  if (!code) code = weft_gpu_buffer_on_device(call, target, "dst", WEFT_SLOT_WRITES, &output);
  for (int i = 0; i < chain.length && !code; i++) {
    uint64_t to = output;
    if (i + 1 < chain.length && (code = weft_gpu_take(call, count * 4, "between", &to))) break;
    uint64_t slots[SLOTS] = {[WEFT_SLOT_FIRST] = from, to, count, (uint32_t)chain.step};
    code = weft_gpu_launch(call, chain.kernel, blocks[0], blocks[1], blocks[2], slots);
    if (i) weft_gpu_return(call, from);
    from = to;
  }
  if (code || !chain.host_stage) return code;
  void *host = NULL;
  code = weft_gpu_buffer_on_host(call, target, "dst", WEFT_SLOT_READS | WEFT_SLOT_WRITES, &host);
  for (int i = 0; i < count && !code; i++) ((int32_t *)host)[i] *= 2;
  return code;
}

int run_chain(Chain chain, halide_buffer_t *source, halide_buffer_t *target) {
  weft_gpu_call *call = NULL;
  int code = weft_gpu_begin(chain.user_context, chain.module, &call);
  if (code) return code;
  code = run_stages(call, chain, source, target);
  int ending = weft_gpu_end(call);
  return code ? code : ending;
}

halide_buffer_t *ramp(int32_t count) {
  halide_buffer_t *buffer = weft_buffer_new(halide_type_int, 32, 1, &count);
  CHECK(buffer);
  for (int i = 0; i < count; i++) ((int32_t *)buffer->host)[i] = i;
  return buffer;
}

bool is_ramp(halide_buffer_t *buffer, int offset, int scale) {
  const int32_t *values = weft_buffer_read(buffer);
  for (int i = 0; values && i < buffer->dim[0].extent; i++)
    if (values[i] != (i + offset) * scale) return false;
  return values;
}

Driver cu;

// The runtime's own dlopen then finds this library, by its soname.
void open_driver(void) {
  const char *path = getenv("CUDA_STAND_IN");
  void *library = dlopen(path ? path : "libcuda.so.1", RTLD_NOW);
  CHECK(library || !path);
  if (!library) skip();
#define FIND(name, parameters) *(void **)&cu.name = dlsym(library, #name);
  WEFT_CUDA_FUNCTIONS(FIND)
  TEST_CUDA_FUNCTIONS(FIND)
  cu.stand_in = dlsym(library, "stand_in");
  if (!path && cu.cuInit(0)) skip();
}

CUcontext enter_primary_context(void) {
  CUcontext context = NULL;
  CHECK(!cu.cuDevicePrimaryCtxRetain(&context, 0) && !cu.cuCtxPushCurrent_v2(context));
  return context;
}
