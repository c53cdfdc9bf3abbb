// Loads a pipeline's kernels and launches them.
//
// When a sequence of several launches repeats on the same stream, it becomes a graph, which
// the driver starts in one step. From then on only the nodes whose grid or parameters have changed
// are patched. Graphs are only a cache: if one cannot be had, the launches go one by one.
#include "runtime/gpu/cuda/cuda.h"
#include "runtime/include/weft_ptx.h" // And through it, libc.h.

enum { MAX_SLOTS = WEFT_CUDA_MAX_SLOTS, MAX_GRAPHS = 64, MIN_GRAPH_LAUNCHES = 2, JIT_THREADS = 8 };

typedef struct Node {
  CUgraphNode handle;
  weft_launch launch; // What the executable graph now holds.
} Node;

typedef struct Graph {
  uint64_t stream, hash; // Of the kernels' order.
  uint64_t last_use;
  bool busy; // A thread has it, and only that thread may touch the fields below.
  CUgraph graph;
  CUgraphExec executable;
  int count;
  Node *nodes; // Their slots follow them.
} Graph;

typedef struct Program {
  CUmodule module;
  int min_graph_launches;
  weft_mutex lock;
  uint64_t uses;
  Graph graphs[MAX_GRAPHS];
  CUfunction functions[];
} Program;

static bool load_code(weft_gpu_link *link, const weft_gpu_module *module, int capability,
                      CUmodule *loaded) {
  // Machine code suits one kind of device. On any other, the PTX serves.
  if (module->cubin && !weft_cuda.cuModuleLoadDataEx(loaded, module->cubin, 0, NULL, NULL))
    return true;
  size_t bytes = strlen(module->ptx) + 1;
  char *ptx = malloc(bytes), log[1024] = "";
  if (!ptx) return weft_gpu_fail(link, "out of host memory");
  weft_adapt_ptx(memcpy(ptx, module->ptx, bytes), capability);
  CUjit_option options[4] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[4] = {log, (void *)(sizeof log - 1)};
  int count = 2, version = 0;
  int64_t registers = weft_setting("HL_CUDA_JIT_MAX_REGISTERS", 0);
  if (registers > 0) {
    options[count] = CU_JIT_MAX_REGISTERS;
    values[count++] = (void *)(uintptr_t)registers;
  }
  // From CUDA 13 on, the driver can compile several kernels at once.
  if (!weft_cuda.cuDriverGetVersion(&version) && version >= 13000) {
    options[count] = WEFT_CU_JIT_SPLIT_COMPILE;
    values[count++] = (void *)(uintptr_t)JIT_THREADS;
  }
  bool ok = WEFT_CUDA(link, cuModuleLoadDataEx, loaded, ptx, count, options, values);
  free(ptx);
  if (ok) return true;
  if (*log) weft_append(link->why, sizeof link->why, ". The driver's log:\n%s", log);
  *loaded = NULL;
  return false;
}

static bool find_kernel(weft_gpu_link *link, const weft_kernel *kernel, CUmodule module,
                        CUfunction *function) {
  const weft_cuda_context *context = (weft_cuda_context *)link->device;
  if (kernel->slot_count > MAX_SLOTS)
    return weft_gpu_fail(link, "kernel %s has %d parameters, and the limit is %d", kernel->name,
                         kernel->slot_count, MAX_SLOTS);
  if (kernel->shared_bytes > context->shared_bytes)
    return weft_gpu_fail(link, "kernel %s needs %d bytes of shared memory, and the device has %d",
                         kernel->name, kernel->shared_bytes, context->shared_bytes);
  return WEFT_CUDA(link, cuModuleGetFunction, function, module, kernel->name) &&
         WEFT_CUDA(link, cuFuncSetAttribute, *function,
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, context->shared_bytes);
}

WEFT_INTERNAL bool weft_cuda_load(weft_gpu_link *link, const weft_gpu_module *module,
                                  void **program) {
  int capability = (link->device->major * 10) + link->device->minor;
  if (capability < module->capability)
    return weft_gpu_fail(link, "it was built for cuda_capability_%d, and the device has only %d",
                         module->capability, capability);
  Program *made = calloc(1, sizeof *made + (module->kernel_count * sizeof(CUfunction)));
  if (!made) return weft_gpu_fail(link, "out of host memory");
  weft_cuda_watch watch;
  weft_cuda_watch_begin(&watch, link->user_context, "cuModuleLoadDataEx", module->pipeline,
                        "The driver's PTX compiler may be stuck. Build with the feature "
                        "cuda_cubin, which needs no such step, or try CUDA_CACHE_DISABLE=1, as a "
                        "locked or remote cache folder can cause this");
  bool ok = !module->kernel_count || load_code(link, module, capability, &made->module);
  for (int i = 0; ok && i < module->kernel_count; i++)
    ok = capability < module->kernels[i].needs ||
         find_kernel(link, &module->kernels[i], made->module, &made->functions[i]);
  weft_cuda_watch_end(&watch);
  if (!ok) {
    if (made->module) weft_cuda.cuModuleUnload(made->module);
    free(made);
    return false;
  }
  made->min_graph_launches = weft_setting("WEFT_CUDA_GRAPHS", 1) ? MIN_GRAPH_LAUNCHES : INT32_MAX;
  *program = made;
  return true;
}

static void clear_graph(Graph *graph) {
  if (graph->executable) weft_cuda.cuGraphExecDestroy(graph->executable);
  if (graph->graph) weft_cuda.cuGraphDestroy(graph->graph);
  free(graph->nodes);
  graph->executable = NULL;
  graph->graph = NULL;
  graph->nodes = NULL;
}

WEFT_INTERNAL void weft_cuda_unload(weft_gpu_link *link, void *program) {
  (void)link;
  Program *loaded = program;
  weft_cuda.cuCtxSynchronize(); // Other streams may be running its kernels.
  for (int i = 0; i < MAX_GRAPHS; i++) clear_graph(&loaded->graphs[i]);
  if (loaded->module) weft_cuda.cuModuleUnload(loaded->module);
  free(loaded);
}

// The driver knows each parameter's size, and reads that many of a slot's low bytes.
static CUDA_KERNEL_NODE_PARAMS_v1 describe(const weft_gpu_module *module, const Program *program,
                                           const weft_launch *launch, void **pointers) {
  const weft_kernel *kernel = &module->kernels[launch->kernel];
  for (int i = 0; i < kernel->slot_count; i++) pointers[i] = (void *)&launch->slots[i];
  return (CUDA_KERNEL_NODE_PARAMS_v1){program->functions[launch->kernel],
                                      launch->blocks[0],
                                      launch->blocks[1],
                                      launch->blocks[2],
                                      kernel->threads[0],
                                      kernel->threads[1],
                                      kernel->threads[2],
                                      kernel->shared_bytes + launch->more_shared,
                                      pointers,
                                      NULL};
}

static bool launch_one(weft_gpu_link *link, const weft_gpu_module *module, const Program *program,
                       const weft_launch *launch) {
  void *pointers[MAX_SLOTS];
  CUDA_KERNEL_NODE_PARAMS_v1 p = describe(module, program, launch, pointers);
  int limit = ((weft_cuda_context *)link->device)->shared_bytes;
  if (p.sharedMemBytes > (unsigned)limit)
    return weft_gpu_fail(
        link, "kernel %s needs %u bytes of shared memory for this call, and the device has %d",
        module->kernels[launch->kernel].name, p.sharedMemBytes, limit);
  if (WEFT_CUDA(link, cuLaunchKernel, p.func, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX,
                p.blockDimY, p.blockDimZ, p.sharedMemBytes, weft_cuda_stream(link), pointers, NULL))
    return true;
  weft_append(link->why, sizeof link->why, " (at kernel %s)", module->kernels[launch->kernel].name);
  return false;
}

static size_t slot_bytes(const weft_gpu_module *module, const weft_launch *launch) {
  return module->kernels[launch->kernel].slot_count * sizeof(uint64_t);
}

static bool build_graph(Graph *graph, const weft_gpu_module *module, const Program *program,
                        const weft_launch *launches, int count) {
  size_t bytes = count * sizeof(Node);
  for (int i = 0; i < count; i++) bytes += slot_bytes(module, &launches[i]);
  graph->count = count;
  if (!(graph->nodes = malloc(bytes)) || weft_cuda.cuGraphCreate(&graph->graph, 0)) return false;
  char *slots = (char *)(graph->nodes + count);
  for (int i = 0; i < count; i++) {
    Node *node = &graph->nodes[i];
    node->launch = launches[i];
    node->launch.slots = memcpy(slots, launches[i].slots, slot_bytes(module, &launches[i]));
    slots += slot_bytes(module, &launches[i]);
    void *pointers[MAX_SLOTS];
    CUDA_KERNEL_NODE_PARAMS_v1 parameters = describe(module, program, &launches[i], pointers);
    if (weft_cuda.cuGraphAddKernelNode(&node->handle, graph->graph, i ? &node[-1].handle : NULL,
                                       i > 0, &parameters))
      return false;
  }
  return !weft_cuda.cuGraphInstantiateWithFlags(&graph->executable, graph->graph, 0);
}

static bool patch_graph(Graph *graph, const weft_gpu_module *module, const Program *program,
                        const weft_launch *launches, int count) {
  if (graph->count != count) return false;
  for (int i = 0; i < count; i++) {
    weft_launch *held = &graph->nodes[i].launch;
    size_t bytes = slot_bytes(module, held);
    if (held->kernel != launches[i].kernel || held->more_shared != launches[i].more_shared)
      return false;
    if (!memcmp(held->blocks, launches[i].blocks, sizeof held->blocks) &&
        !memcmp(held->slots, launches[i].slots, bytes))
      continue;
    void *pointers[MAX_SLOTS];
    CUDA_KERNEL_NODE_PARAMS_v1 parameters = describe(module, program, &launches[i], pointers);
    if (weft_cuda.cuGraphExecKernelNodeSetParams(graph->executable, graph->nodes[i].handle,
                                                 &parameters))
      return false;
    memcpy(held->blocks, launches[i].blocks, sizeof held->blocks);
    memcpy((void *)held->slots, launches[i].slots, bytes);
  }
  return true;
}

// The entry for these launches, or else the stalest one. Null if another thread has it.
static Graph *claim_graph(Program *program, uint64_t stream, uint64_t hash, bool *seen) {
  Graph *found = NULL;
  *seen = false;
  weft_lock(&program->lock);
  for (int i = 0; i < MAX_GRAPHS && !*seen; i++) {
    Graph *graph = &program->graphs[i];
    *seen = graph->last_use && graph->stream == stream && graph->hash == hash;
    if (*seen || !found || graph->last_use < found->last_use) found = graph;
  }
  if (found->busy) {
    found = NULL;
  } else {
    found->busy = true;
    found->stream = stream;
    found->hash = hash;
    found->last_use = ++program->uses;
  }
  weft_unlock(&program->lock);
  return found;
}

// False if nothing was launched. Otherwise `*result` is the driver's.
static bool replay(weft_gpu_link *link, const weft_gpu_module *module, Program *program,
                   const weft_launch *launches, int count, CUresult *result) {
  uint64_t hash = (uint64_t)count;
  for (int i = 0; i < count; i++) hash = (hash ^ (uint64_t)launches[i].kernel) * 0x100000001B3U;
  bool seen = false;
  Graph *graph = claim_graph(program, link->stream, hash, &seen);
  if (!graph) return false;
  bool ready = seen && (graph->executable ? patch_graph : build_graph)(graph, module, program,
                                                                       launches, count);
  if (ready)
    *result = weft_cuda.cuGraphLaunch(graph->executable, weft_cuda_stream(link));
  else
    clear_graph(graph);
  weft_lock(&program->lock);
  graph->busy = false;
  weft_unlock(&program->lock);
  return ready;
}

WEFT_INTERNAL bool weft_cuda_submit(weft_gpu_link *link, const weft_gpu_module *module,
                                    void *program, const weft_launch *launches, int count) {
  CUresult result = 0;
  if (count >= ((Program *)program)->min_graph_launches && !link->capturing &&
      replay(link, module, program, launches, count, &result))
    return weft_cuda_check(link, "cuGraphLaunch", result);
  for (int i = 0; i < count; i++)
    if (!launch_one(link, module, program, &launches[i])) return false;
  return true;
}

WEFT_INTERNAL bool weft_cuda_time(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                                  const weft_launch *launch, int64_t *nanoseconds) {
  CUstream stream = weft_cuda_stream(link);
  CUevent start = NULL, end = NULL;
  float milliseconds = 0;
  bool ok =
      WEFT_CUDA(link, cuEventCreate, &start, 0) && WEFT_CUDA(link, cuEventCreate, &end, 0) &&
      WEFT_CUDA(link, cuEventRecord, start, stream) && launch_one(link, module, program, launch) &&
      WEFT_CUDA(link, cuEventRecord, end, stream) && WEFT_CUDA(link, cuStreamSynchronize, stream) &&
      WEFT_CUDA(link, cuEventElapsedTime, &milliseconds, start, end);
  if (start) weft_cuda.cuEventDestroy_v2(start);
  if (end) weft_cuda.cuEventDestroy_v2(end);
  *nanoseconds = (int64_t)(milliseconds * 1e6);
  return ok;
}
