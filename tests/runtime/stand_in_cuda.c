// A libcuda.so.1 for machines without a GPU, and for faults that a real one cannot be made to have.
//
// It has two devices and runs one kernel, the `add` of chain.c, and the doctor's. Compiled kernels
// do nothing. It is strict: device addresses cannot be read by the host, cuMemFree waits for
// nothing, and misuse aborts.
#include "tests/runtime/stand_in_cuda.h"

#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DECLARE(name, parameters) CUresult name parameters;
WEFT_CUDA_FUNCTIONS(DECLARE)
WEFT_CUDA_OPTIONAL_FUNCTIONS(DECLARE)
TEST_CUDA_FUNCTIONS(DECLARE)
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define DEVICE_BIT ((CUdeviceptr)1 << 60)
enum { MAX_BLOCKS = 512, MAX_SLOTS = 8 };

struct CUctx_st {
  unsigned long long id;
  int device, retains;
  CUresult fault;
};
struct CUfunc_st {
  unsigned long long context; // Its id.
  int shared_limit;
  bool is_self_test, is_compiled;
  char name[64];
  struct CUfunc_st *next;
};
struct CUmod_st {
  unsigned long long context;
  struct CUfunc_st *functions;
};
struct CUgraphNode_st {
  struct weft_cuda_node shape;
  uint64_t slots[MAX_SLOTS];
};
struct CUuserObject_st {
  void *data;
  void (*destroy)(void *);
  int references;
};
struct CUgraph_st {
  int count, object_count;
  CUuserObject objects[8];
  struct CUgraphNode_st nodes[512];
};
struct CUstream_st {
  CUgraph capture;
  cuuint64_t capture_count;
};

StandIn stand_in = {.version = 12040, .capability = 87, .memory_limit = 1 << 30};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st primaries[2];
static unsigned long long ids;
typedef struct Block {
  CUdeviceptr address;
  size_t bytes;
  unsigned long long id, context;
  int users;     // Streams with work on it that nobody has waited for,
  CUstream user; // and the last of them.
} Block;
static Block blocks[MAX_BLOCKS];
static _Thread_local CUcontext stack[8];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;
static int captures;

static void unlock(const int *held) { pthread_mutex_unlock(&lock); }

// Calls that undo something do not fail, so whatever is left over is the runtime's leak.
#define LOCKED                                                                                     \
  __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&lock);                           \
  stand_in.calls++;                                                                                \
  if (stand_in.shut_down) return CUDA_ERROR_DEINITIALIZED
#define FALLIBLE                                                                                   \
  LOCKED;                                                                                          \
  if (stand_in.countdown-- == 1) return CUDA_ERROR_UNKNOWN
#define IN_CONTEXT                                                                                 \
  FALLIBLE;                                                                                        \
  assert(depth &&stack[depth]->id);                                                                \
  if (stack[depth]->fault) return stack[depth]->fault

// A real wait fails only if the work has ended in a fault, so a failed one counts too.
#define WAITS(condition)                                                                           \
  pthread_mutex_lock(&lock);                                                                       \
  for (int i = 0; i < stand_in.blocks; i++)                                                        \
    if (condition) blocks[i].users = 0;                                                            \
  pthread_mutex_unlock(&lock);                                                                     \
  IN_CONTEXT

static int block_of(CUdeviceptr address, size_t bytes) {
  for (int i = 0; i < stand_in.blocks; i++)
    if (address >= blocks[i].address && address + bytes <= blocks[i].address + blocks[i].bytes)
      return i;
  return -1;
}

static void *on_host(CUdeviceptr address, size_t bytes) {
  assert(!(address & DEVICE_BIT) || block_of(address, bytes) >= 0);
  return (void *)(uintptr_t)(address & ~DEVICE_BIT);
}

static void note_use(CUdeviceptr address, CUstream stream) {
  int i = block_of(address, 1);
  if (i < 0) return;
  blocks[i].users += !blocks[i].users || blocks[i].user != stream;
  blocks[i].user = stream;
}

static void remove_block(int i) {
  free(on_host(blocks[i].address, 1));
  stand_in.bytes -= (long)blocks[i].bytes;
  blocks[i] = blocks[--stand_in.blocks];
}

static void destroy_context(CUcontext context) {
  for (int i = stand_in.blocks - 1; i >= 0; i--)
    if (blocks[i].context == context->id) remove_block(i);
  context->id = 0;
}

// ---- Devices and contexts

CUresult cuInit(unsigned flags) {
  FALLIBLE;
  return stand_in.init_result;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_UNKNOWN && !stand_in.init_result ? "CUDA_ERROR_UNKNOWN" : NULL;
  return !*name;
}

CUresult cuDriverGetVersion(int *version) {
  FALLIBLE;
  *version = stand_in.version;
  return 0;
}

CUresult cuDeviceGetCount(int *count) {
  FALLIBLE;
  *count = 2;
  return 0;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  FALLIBLE;
  *device = ordinal;
  return 0;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  strncpy(name, "Stand-in", size);
  return 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  FALLIBLE;
  const int values[] = {[CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
                        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
                        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
                        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
                        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 10 + device,
                        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = stand_in.capability / 10,
                        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = stand_in.capability % 10,
                        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] =
                            stand_in.capability < 70 ? 0
                            : stand_in.shared_bytes  ? stand_in.shared_bytes
                                                     : 99 << 10};
  *value = values[attribute];
  return 0;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  FALLIBLE;
  *bytes = stand_in.memory_limit;
  return 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  FALLIBLE;
  *context = &primaries[device];
  int retains = ++(*context)->retains;
  if (!(*context)->id) **context = (struct CUctx_st){++ids, device, retains};
  stand_in.retains++;
  return 0;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  LOCKED;
  assert(primaries[device].retains > 0);
  if (!--primaries[device].retains) primaries[device].id = 0;
  stand_in.retains--;
  return 0;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  LOCKED;
  destroy_context(&primaries[device]);
  return 0;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  FALLIBLE;
  *active = primaries[device].id != 0;
  return 0;
}

// Each reuses one handle, as a real driver may.
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  LOCKED;
  static struct CUctx_st own;
  own = (struct CUctx_st){++ids, device};
  stack[++depth] = *context = &own;
  return 0;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  depth -= stack[depth] == context;
  destroy_context(context);
  return 0;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  FALLIBLE;
  *context = stack[depth];
  return 0;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  FALLIBLE;
  return (*id = context->id) ? 0 : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  IN_CONTEXT;
  *device = stack[depth]->device;
  return 0;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  FALLIBLE;
  stack[++depth] = context;
  return 0;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  assert(depth);
  *context = stack[depth--];
  return 0;
}

CUresult cuCtxSynchronize(void) {
  stand_in.context_waits++;
  WAITS(true);
  return 0;
}

// ---- Memory

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  IN_CONTEXT;
  assert(bytes && stand_in.blocks < MAX_BLOCKS);
  assert(!captures || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED);
  if (stand_in.bytes + (long)bytes > stand_in.memory_limit) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = DEVICE_BIT | (uintptr_t)memset(aligned_alloc(256, (bytes + 255) & ~255), 0x5a, bytes);
  blocks[stand_in.blocks++] = (Block){*address, bytes, ++ids, stack[depth]->id};
  stand_in.bytes += (long)bytes;
  stand_in.allocations++;
  return 0;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  LOCKED;
  int i = block_of(address, 1);
  assert(depth && i >= 0 && blocks[i].address == address && !blocks[i].users);
  remove_block(i);
  return 0;
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  memcpy(on_host(target, bytes), on_host(source, bytes), bytes);
  stand_in.copies++;
  return 0;
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream) {
  IN_CONTEXT;
  size_t bytes = copy->WidthInBytes;
  assert(copy->srcPitch >= bytes && copy->dstPitch >= bytes);
  for (size_t row = 0; row < copy->Height; row++)
    memcpy(on_host(copy->dstDevice + (row * copy->dstPitch), bytes),
           on_host(copy->srcDevice + (row * copy->srcPitch), bytes), bytes);
  stand_in.copies++;
  return 0;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
  IN_CONTEXT;
  stand_in.pointer_queries++;
  int block = block_of(address, 1);
  for (unsigned i = 0; i < count && block >= 0; i++) {
    CUdeviceptr *wide = values[i];
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) *(int *)values[i] = CU_MEMORYTYPE_DEVICE;
    if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) *wide = address;
    if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) *wide = blocks[block].address;
    if (attributes[i] == CU_POINTER_ATTRIBUTE_BUFFER_ID) *wide = blocks[block].id;
    if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) *wide = blocks[block].bytes;
  }
  return 0;
}

// ---- Modules and launches

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  IN_CONTEXT;
  if (!strcmp(image, "foreign cubin")) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  stand_in.ptx_loads += strcmp(image, "cubin") != 0;
  strncpy(stand_in.ptx, image, sizeof stand_in.ptx - 1);
  if (stand_in.on_load) stand_in.on_load(image);
  if (stand_in.load_milliseconds) usleep(stand_in.load_milliseconds * 1000);
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == CU_JIT_MAX_REGISTERS) stand_in.register_limit = (int)(intptr_t)values[i];
    if (options[i] == WEFT_CU_JIT_SPLIT_COMPILE) stand_in.jit_threads = (int)(intptr_t)values[i];
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER && stand_in.bad_ptx)
      memcpy(values[i], "line 7: syntax error", 21);
  }
  if (stand_in.bad_ptx) return CUDA_ERROR_INVALID_PTX;
  *module = malloc(sizeof **module);
  **module = (struct CUmod_st){stack[depth]->id};
  stand_in.modules++;
  return 0;
}

static CUfunction new_function(const struct CUfunc_st *like) {
  return memcpy(malloc(sizeof *like), like, sizeof *like);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  IN_CONTEXT;
  struct CUfunc_st own = {module->context, 48 << 10, .next = module->functions};
  own.is_self_test = !strcmp(name, "weft_self_test");
  own.is_compiled = !own.is_self_test && strcmp(name, "add") != 0;
  strncpy(own.name, name, sizeof own.name - 1);
  *function = module->functions = new_function(&own);
  return 0;
}

CUresult cuModuleUnload(CUmodule module) {
  LOCKED;
  for (CUfunction next; module->functions; module->functions = next) {
    next = module->functions->next;
    free(module->functions);
  }
  free(module);
  stand_in.modules--;
  return 0;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  IN_CONTEXT;
  function->shared_limit = value;
  return 0;
}

static struct CUgraphNode_st record(const struct weft_cuda_node *shape) {
  assert(shape->func->context == stack[depth]->id && shape->gridDimY < 65536 &&
         shape->gridDimZ < 65536);
  assert((int)shape->sharedMemBytes <= shape->func->shared_limit);
  struct CUgraphNode_st node = {*shape};
  for (int i = 0; !shape->func->is_compiled && i < (shape->func->is_self_test ? 6 : MAX_SLOTS); i++)
    node.slots[i] = *(uint64_t *)shape->kernelParams[i];
  return node;
}

static void run(const struct CUgraphNode_st *node, CUstream stream) {
  const uint64_t *slots = node->slots;
  const struct weft_cuda_node *shape = &node->shape;
  stand_in.last_device = stack[depth]->device;
  if (shape->func->is_compiled) {
    if (stand_in.on_launch) stand_in.on_launch(shape->func->name);
    return;
  }
  if (shape->func->is_self_test) {
    *(uint32_t *)on_host(slots[4], 4) = (uint32_t)slots[5];
    return;
  }
  uint64_t first = (slots[0] + slots[1] + slots[2]) * shape->blockDimX;
  uint64_t end =
      first + ((uint64_t)shape->gridDimX * shape->gridDimY * shape->gridDimZ * shape->blockDimX);
  if (end > (uint32_t)slots[6]) end = (uint32_t)slots[6];
  if (block_of(slots[4], end * 4) < 0 || block_of(slots[5], end * 4) < 0) {
    stack[depth]->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return;
  }
  note_use(slots[4], stream);
  note_use(slots[5], stream);
  int32_t *source = on_host(slots[4], end * 4), *target = on_host(slots[5], end * 4);
  for (uint64_t i = first; i < end; i++) {
    if (source[i] < 0 && slots[3]) *(uint32_t *)on_host(slots[3], 4) = 2;
    target[i] = source[i] + (int32_t)slots[7];
  }
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned width,
                        unsigned height, unsigned layers, unsigned shared, CUstream stream,
                        void **parameters, void **extra) {
  IN_CONTEXT;
  struct CUgraphNode_st node = record(
      &(struct weft_cuda_node){function, x, y, z, width, height, layers, shared, parameters});
  stand_in.launches++;
  if (stream && stream->capture)
    stream->capture->nodes[stream->capture->count++] = node;
  else
    run(&node, stream);
  return 0;
}

// Drivers before CUDA 12 lack this. Its limits are those of NVIDIA's documentation.
#ifdef HAS_TENSOR_MAPS
typedef CUresult EncodeTiled(void *map, int type, uint32_t rank, void *address,
                             const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                             const uint32_t *steps, int interleave, int swizzle, int promotion,
                             int fill);
EncodeTiled cuTensorMapEncodeTiled;

CUresult cuTensorMapEncodeTiled(void *map, int type, uint32_t rank, void *address,
                                const uint64_t *extents, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps, int interleave,
                                int swizzle, int promotion, int fill) {
  IN_CONTEXT;
  assert((uintptr_t)map % 64 == 0 && rank >= 1 && rank <= 5);
  assert((uintptr_t)address % 16 == 0 && block_of((uintptr_t)address, 1) >= 0);
  for (uint32_t d = 0; d < rank; d++) {
    assert(extents[d] >= 1 && extents[d] <= (uint64_t)1 << 32 && box[d] >= 1 && box[d] <= 256);
    assert(!d || (strides[d - 1] % 16 == 0 && strides[d - 1] < (uint64_t)1 << 40));
  }
  stand_in.tensor_maps++;
  return 0;
}
#endif

// ---- Streams and events

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  *stream = calloc(1, sizeof **stream);
  return 0;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
  IN_CONTEXT;
  *id = (uintptr_t)stream;
  return 0;
}

CUresult cuStreamSynchronize(CUstream stream) {
  WAITS(blocks[i].users == 1 && blocks[i].user == stream);
  assert(!stream || !stream->capture);
  stand_in.stream_waits++;
  return 0;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  captures++;
  stream->capture_count++;
  return cuGraphCreate(&stream->capture, 0);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  assert(capture_mode == 0);
  captures--;
  *graph = stream->capture;
  stream->capture = NULL;
  return 0;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id) {
  IN_CONTEXT;
  *status = stream->capture != NULL;
  *id = stream->capture_count;
  return 0;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **last, size_t *count) {
  *status = stream->capture != NULL;
  *graph = stream->capture;
  return 0;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, void (*destroy)(void *),
                            unsigned references, unsigned flags) {
  *object = malloc(sizeof **object);
  **object = (struct CUuserObject_st){data, destroy, (int)references};
  return 0;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  assert(flags == CU_GRAPH_USER_OBJECT_MOVE && graph->object_count < 8);
  graph->objects[graph->object_count++] = object;
  return 0;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CUstreamCaptureMode old = capture_mode;
  capture_mode = *mode;
  *mode = old;
  return 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  IN_CONTEXT;
  *event = (CUevent)&stand_in;
  stand_in.events++;
  return 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_CONTEXT;
  return 0;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  IN_CONTEXT;
  *milliseconds = 0.25F;
  return 0;
}

CUresult cuEventDestroy_v2(CUevent event) {
  LOCKED;
  stand_in.events--;
  return 0;
}

// ---- Graphs. An executable one is a copy, and a node's handle is its position + 1.

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  IN_CONTEXT;
  *graph = calloc(1, sizeof **graph);
  stand_in.graphs++;
  return 0;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *shape) {
  IN_CONTEXT;
  assert(graph->count ? count == 1 && (intptr_t)*after == graph->count : count == 0);
  graph->nodes[graph->count++] = record(shape);
  *node = (CUgraphNode)(intptr_t)graph->count;
  return 0;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *copy, CUgraph graph, unsigned long long flags) {
  IN_CONTEXT;
  *copy = memcpy(malloc(sizeof *graph), graph, sizeof *graph);
  for (int i = 0; i < graph->object_count; i++) graph->objects[i]->references++;
  stand_in.graphs++;
  return 0;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec copy, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *shape) {
  IN_CONTEXT;
  ((CUgraph)copy)->nodes[(intptr_t)node - 1] = record(shape);
  stand_in.patches++;
  return 0;
}

CUresult cuGraphLaunch(CUgraphExec copy, CUstream stream) {
  IN_CONTEXT;
  assert(!stream || !stream->capture);
  for (int i = 0; i < ((CUgraph)copy)->count; i++) run(&((CUgraph)copy)->nodes[i], stream);
  stand_in.graph_launches++;
  return 0;
}

CUresult cuGraphDestroy(CUgraph graph) {
  LOCKED;
  for (int i = 0; i < graph->object_count; i++) {
    CUuserObject object = graph->objects[i];
    if (--object->references) continue;
    object->destroy(object->data);
    free(object);
  }
  free(graph);
  stand_in.graphs--;
  return 0;
}

CUresult cuGraphExecDestroy(CUgraphExec copy) { return cuGraphDestroy((CUgraph)copy); }
