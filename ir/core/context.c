// Starting and ending a compilation.
#include "ir/core/context.h"

#include <errno.h>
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
