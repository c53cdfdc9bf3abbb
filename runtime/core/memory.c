// Host memory: the allocation hooks, and scratch on top of them.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

#include <stdatomic.h>

enum { ALIGNMENT = 64 };

// Null for the defaults.
static struct {
  _Atomic halide_malloc_t malloc_hook;
  _Atomic halide_free_t free_hook;
} memory;

WEFT_PUBLIC void *WEFT_HOOK(halide_malloc)(void *user_context, size_t bytes) {
  halide_malloc_t hook = memory.malloc_hook;
  return (hook ? hook : halide_default_malloc)(user_context, bytes);
}

WEFT_PUBLIC void WEFT_HOOK(halide_free)(void *user_context, void *block) {
  halide_free_t hook = memory.free_hook;
  (hook ? hook : halide_default_free)(user_context, block);
}

WEFT_PUBLIC halide_malloc_t halide_set_custom_malloc(halide_malloc_t handler) {
  halide_malloc_t old = atomic_exchange(&memory.malloc_hook, handler);
  return old ? old : halide_default_malloc;
}

WEFT_PUBLIC halide_free_t halide_set_custom_free(halide_free_t handler) {
  halide_free_t old = atomic_exchange(&memory.free_hook, handler);
  return old ? old : halide_default_free;
}

// Lies just before scratch memory, which is aligned here since a user's allocator may not.
typedef struct Scratch {
  void *allocation;
  weft_profile_row *row;
  int64_t bytes;
} Scratch;

WEFT_PUBLIC void *weft_scratch_take(void *user_context, int64_t bytes, const char *name) {
  if (bytes < 0 || bytes > PTRDIFF_MAX / 4) {
    weft_report(user_context, 0, "the storage for %s is too large to address", name);
    return NULL;
  }
  char *allocation = halide_malloc(user_context, bytes + sizeof(Scratch) + (2 * ALIGNMENT));
  if (!allocation) {
    weft_report(user_context, 0, "out of memory: %s needs %" PRId64 " bytes", name, bytes);
    return NULL;
  }
  char *block = allocation + sizeof(Scratch);
  block += -(uintptr_t)block & (ALIGNMENT - 1);
  ((Scratch *)block)[-1] = (Scratch){allocation, NULL, bytes};
  return block;
}

WEFT_PUBLIC void *weft_profile_take(void *user_context,
                                    const struct halide_filter_metadata_t *metadata, int64_t bytes,
                                    const char *name) {
  Scratch *block = weft_scratch_take(user_context, bytes, name);
  if (!block) return NULL;
  block[-1].row = weft_profile_find(metadata->name, name, WEFT_ROW_HOST);
  weft_profile_memory(block[-1].row, bytes);
  return block;
}

WEFT_PUBLIC void weft_scratch_return(void *user_context, void *block) {
  if (!block) return;
  const Scratch *scratch = (Scratch *)block - 1;
  if (scratch->row) weft_profile_memory(scratch->row, -scratch->bytes);
  halide_free(user_context, scratch->allocation);
}
