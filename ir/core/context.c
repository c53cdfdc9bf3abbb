// Starting and ending a compilation.
#include "ir/core/context.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

enum { MEMORY_LIMIT_MIB = 768 };

static void out_of_memory(void *owner) {
  Ir *ir = owner;
  if (errno == ENOMEM) ir_limit(ir, (Pos){0}, "out of memory");
  ir_limit(ir, (Pos){0}, "the pipeline is too large to compile: it needs more than %zu MiB",
           ir->arena.total >> 20);
}

Ir *ir_create(void) {
  Ir *ir = calloc(1, sizeof *ir);
  if (!ir) return NULL;
  ir->arena =
      (Arena){.limit = (size_t)MEMORY_LIMIT_MIB << 20, .exhausted = out_of_memory, .owner = ir};
  // Reporting that memory has run out needs memory too, so the first messages use a fixed buffer.
  ir->diag.arena =
      (Arena){.next = ir->first_messages, .end = ir->first_messages + sizeof ir->first_messages};
  return ir;
}

void ir_destroy(Ir *ir) {
  if (!ir) return;
  arena_release(&ir->arena);
  arena_release(&ir->diag.arena);
  free(ir);
}

struct Visit {
  const void *what;
  unsigned walk; // A slot of an earlier walk is free.
};

void ir_start_walk(Ir *ir) {
  ir->walk.number++;
  ir->walk.count = 0;
}

static struct Visit *find_visit(const Ir *ir, const void *what) {
  unsigned mask = ir->walk.capacity - 1;
  unsigned at = (unsigned)(((uint64_t)(uintptr_t)what * 0x9e3779b97f4a7c15U) >> 36) & mask;
  while (ir->walk.slots[at].walk == ir->walk.number && ir->walk.slots[at].what != what)
    at = (at + 1) & mask;
  return &ir->walk.slots[at];
}

bool ir_first_visit(Ir *ir, const void *what) {
  if (2 * ir->walk.count >= ir->walk.capacity) {
    const struct Visit *old = ir->walk.slots;
    unsigned before = ir->walk.capacity, capacity = before ? 2 * before : 256;
    ir->walk.slots = ir_array(ir, struct Visit, capacity);
    ir->walk.capacity = capacity;
    for (unsigned i = 0; i < before; i++)
      if (old[i].walk == ir->walk.number) *find_visit(ir, old[i].what) = old[i];
  }
  struct Visit *slot = find_visit(ir, what);
  if (slot->walk == ir->walk.number) return false;
  *slot = (struct Visit){what, ir->walk.number};
  ir->walk.count++;
  return true;
}
