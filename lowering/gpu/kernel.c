// Runs a pass on each kernel.
#include "lowering/gpu/kernel.h"

typedef struct Runner {
  Ir *ir;
  Module *module;
  KernelPass *pass;
} Runner;

static Stmt *visit(void *data, Stmt *s) {
  const Runner *r = data;
  if (!is_launch(s)) return stmt_map_children(r->ir, s, visit, data);
  Kernel k = {r->ir, r->module, &r->module->target.gpu, s->function, .launch = s, .host = s};
  s->function->body = r->pass(&k, s->function->body);
  return k.host;
}

void run_on_kernels(Ir *ir, Module *module, KernelPass *pass) {
  if (module->kernels.count)
    module->entry->body = visit(&(Runner){ir, module, pass}, module->entry->body);
}

Kernel add_kernel_like(const Kernel *k) {
  Ir *ir = k->ir;
  Function *f = module_add_function(ir, k->module, FUNCTION_KERNEL, k->function->stage);
  Function named = *f;
  *f = *k->function;
  f->name = named.name;
  f->index = named.index;
  Stmt *launch = stmt_copy(ir, k->launch);
  launch->function = f;
  return (Kernel){ir, k->module, k->gpu, f, .launch = launch, .host = launch};
}
