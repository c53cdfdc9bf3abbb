// Loads the bundled runtime and compiled pipelines into this process.
#include "compiler/driver/loader.h"

#include "backends/llvm/jit.h"
#include "backends/object/bundled_runtime.h"
#include "ir/target/host.h"

#include <stdlib.h>

struct Loader {
  Jit *runtime;
  Jit *pipeline; // Null until one is added.
};

static const Platform *host_platform(void) {
  Host host = host_detect();
  return platform_find(host.arch, host.os);
}

Loader *loader_create(Text *problem) {
  Loader *loader = calloc(1, sizeof *loader);
  Ir *ir = ir_create();
  if (loader && ir) {
    BytesList objects = {0};
    MemberList members = bundled_runtime(ir, host_platform());
    vec_each (member, members) ir_push(ir, &objects, member->bytes);
    loader->runtime = jit_create(objects, (JitOptions){0}, problem);
  } else {
    text_add(problem, "out of memory\n");
  }
  if (ir) ir_destroy(ir);
  if (loader && loader->runtime) return loader;
  free(loader);
  return NULL;
}

ArgvFunction *loader_add(Loader *loader, const Compilation *compilation, Text *problem) {
  if (!compilation->objects.count || compilation->module->target.platform != host_platform()) {
    text_add(problem, "the pipeline was not compiled to run on this machine\n");
    return NULL;
  }
  jit_destroy(loader->pipeline);
  loader->pipeline =
      jit_create(compilation->objects, (JitOptions){.parent = loader->runtime}, problem);
  if (!loader->pipeline) return NULL;
  return (ArgvFunction *)jit_symbol(loader->pipeline, compilation->argv_symbol, problem);
}

void *loader_symbol(Loader *loader, const char *name) {
  return jit_symbol(loader->pipeline ? loader->pipeline : loader->runtime, name, NULL);
}

void loader_destroy(Loader *loader) {
  if (!loader) return;
  void (*stop_threads)(void) = (void (*)(void))loader_symbol(loader, "halide_shutdown_thread_pool");
  if (stop_threads) stop_threads();
  jit_destroy(loader->pipeline);
  jit_destroy(loader->runtime);
  free(loader);
}
