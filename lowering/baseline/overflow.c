// Moves the shared buffers of a baseline form to global memory, if they end past the shared memory
// that every device has. They keep their offsets, in a slice that the runtime gives each block.
//
//   allocate shared f[8192]   becomes   allocate shared f[8192] spilled
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"

typedef struct Spiller {
  Ir *ir;
  int room;
  Function *function;
} Spiller;

static Stmt *mark_allocations(void *data, Stmt *s) {
  const Spiller *spiller = data;
  s = stmt_map_children(spiller->ir, s, mark_allocations, data);
  if (!is_shared_allocation(s)) return s;
  int64_t end = s->allocate.shared_offset + stmt_expr(s, 0)->integer * 4;
  if (end <= spiller->room) return s;
  s = stmt_copy(spiller->ir, s);
  s->allocate.is_spilled = true;
  spiller->function->spilled_bytes = (int)max64(spiller->function->spilled_bytes, end);
  return s;
}

static Stmt *widen_barriers(void *ir, Stmt *s) {
  return s->kind == STMT_BARRIER ? stmt_new(ir, STMT_BARRIER)
                                 : stmt_map_children(ir, s, widen_barriers, ir);
}

void spill_overflow(Ir *ir, const Device *gpu, Function *f) {
  f->body = mark_allocations(&(Spiller){ir, gpu->baseline.shared_bytes, f}, f->body);
  if (f->spilled_bytes) f->body = widen_barriers(ir, f->body);
}
