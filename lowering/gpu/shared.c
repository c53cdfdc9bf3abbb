// Places shared buffers of fixed size in the block's shared memory. Those whose lifetimes do not
// overlap share bytes, so a chain of stages needs room for two.
//
//   A(f); B(f, g); C(g, h)   with 1 KiB each   gives   f at 0, g at 1024, h at 0
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"

typedef struct Placer {
  Kernel *k;
  int *bytes, limit; // Of the whole block.
  int base;          // What enclosing allocations take.
} Placer;

static int bytes_of(const Stmt *allocation) {
  if (allocation->symbol->memory != MEMORY_SHARED || !stmt_has_fixed_size(allocation)) return 0;
  int64_t bytes = stmt_expr(allocation, 0)->integer * type_bytes(allocation->symbol->element);
  return (int)min64((bytes + SHARED_ALIGNMENT - 1) / SHARED_ALIGNMENT * SHARED_ALIGNMENT,
                    INT32_MAX / 4);
}

// The lowest offset at which `buffer` is clear of those before it in the list.
static int first_fit(const Lifetime *list, const Lifetime *buffer, int offset) {
  for (int i = 0; list + i < buffer; i++) {
    const Lifetime *other = &list[i];
    int start = other->allocation->allocate.shared_offset,
        end = start + bytes_of(other->allocation);
    if (other->last >= buffer->first && buffer->last >= other->first && start < end &&
        offset < end && start < offset + bytes_of(buffer->allocation)) {
      offset = end;
      i = -1;
    }
  }
  return offset;
}

static Stmt *visit(void *data, Stmt *s) {
  const Placer *p = data;
  Ir *ir = p->k->ir;
  if (s->kind != STMT_ALLOCATE) return stmt_map_children(ir, s, visit, data);
  Lifetimes all = lifetimes_of(ir, s);
  vec_each (buffer, all.buffers) {
    buffer->allocation = stmt_copy(ir, buffer->allocation);
    // No pass adds barriers around a cooperative kernel's own buffers, so they last for their
    // scope.
    if (!buffer->allocation->symbol->func)
      *buffer = (Lifetime){buffer->allocation, 0, all.steps.count - 1};
    if (!bytes_of(buffer->allocation)) continue;
    buffer->allocation->allocate.shared_offset = first_fit(all.buffers.items, buffer, p->base);
    *p->bytes = (int)max64(*p->bytes, buffer->allocation->allocate.shared_offset +
                                          bytes_of(buffer->allocation));
    if (*p->bytes > p->limit)
      ir_error(
          ir, buffer->allocation->symbol->func->placement.compute.pos,
          "with '%s', a block of '%s' needs more than %d KiB of shared memory; use smaller tiles",
          buffer->allocation->symbol->name, stage_name(ir, p->k->function->stage), p->limit >> 10);
  }
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < all.steps.count; i++) {
    Placer inner = *p;
    vec_each (buffer, all.buffers) {
      if (buffer->first <= i && i <= buffer->last && bytes_of(buffer->allocation))
        inner.base = (int)max64(inner.base, buffer->allocation->allocate.shared_offset +
                                                bytes_of(buffer->allocation));
    }
    stmt_append(ir, body, visit(&inner, all.steps.items[i]));
  }
  for (int i = all.buffers.count - 1; i >= 0; i--)
    body = stmt_with_body(ir, all.buffers.items[i].allocation, body);
  return body;
}

int shared_bytes_of(Kernel *k, Stmt *body) {
  int bytes = 0;
  visit(&(Placer){k, &bytes, INT32_MAX}, body);
  return bytes;
}

Stmt *place_shared(Kernel *k, Stmt *body) {
  return visit(&(Placer){k, &k->function->shared_bytes, k->gpu->shared.max_bytes}, body);
}
