// Adds a fallback kernel that keeps its buffers in global memory, if the target's oldest devices
// lack the shared memory that a kernel needs.
//
//   launch f   becomes   if weft_gpu_capability() < 70 { launch f_spilled } else { launch f }
#include "lowering/gpu/kernel.h"

Stmt *ask_if_device_is_old(const Kernel *k, Expr *is_old) {
  Ir *ir = k->ir;
  Symbol *capability = symbol_new(ir, "capability", TYPE_I32, ROLE_VALUE);
  *is_old = make_by(ir, OP_LT, expr_var(ir, capability), k->gpu->shared.usual_min_capability);
  return stmt_call(ir, capability, "weft_gpu_capability", &k->launch->exprs.items[LAUNCH_CALL], 1);
}

static bool can_spill(const Stmt *allocation) {
  return stmt_has_fixed_size(allocation) || allocation->allocate.may_spill;
}

Stmt *serve_old_devices(Kernel *k, Stmt *body) {
  const SharedMemory *shared = &k->gpu->shared;
  if (k->function->needs.capability >= shared->usual_min_capability ||
      k->function->shared_bytes <= shared->oldest_bytes)
    return body;
  Kernel fallback = add_fallback_kernel(k, body, can_spill);
  fallback.function->shared_bytes = 0;
  k->function->needs.capability = shared->usual_min_capability;
  Expr is_old = NULL;
  Stmt *query = ask_if_device_is_old(k, &is_old);
  k->host = stmt_pair(k->ir, query, stmt_if(k->ir, is_old, fallback.host, k->host));
  return body;
}
