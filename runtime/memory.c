// Host memory: the allocation hooks, and scratch on top of them.
//
// The default allocator keeps freed blocks, so that a warm call makes no system call and takes no
// page fault. Small blocks wait on a shelf that is mostly one thread's, where they are still in its
// cache. Large ones share a shelf, since any thread may make the next call.
#include "runtime/internal.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  ALIGNMENT = 64,
  HUGE_PAGE = 2 << 20,
  LARGE = 2 * HUGE_PAGE,
  SHELF_BITS = 7,
  SHARED_SHELF = 1 << SHELF_BITS,
  SHELF_BLOCKS = 256,
  THREAD_SHELF_BYTES = 32 << 20,
};

// Lies just before the bytes that it describes.
typedef struct Block {
  _Alignas(ALIGNMENT) struct Block *next;
  size_t capacity;
  void *mapping; // Null if the block is malloc's.
  size_t mapped_bytes;
} Block;

typedef struct Shelf {
  _Alignas(128) pthread_mutex_t lock;
  Block *blocks; // The most recently freed first.
  size_t bytes, count;
} Shelf;

static struct {
  Shelf shelves[SHARED_SHELF + 1];
  pthread_once_t once;
  _Atomic size_t limit; // Of the shared shelf. 0 until set up, and if nothing is to be kept.
  _Atomic unsigned mappings;
  _Atomic halide_malloc_t malloc_hook; // Null for the default.
  _Atomic halide_free_t free_hook;
} memory;

__attribute__((weak)) void __asan_init(void);

static void destroy(Block *block) {
  if (block->mapping)
    munmap(block->mapping, block->mapped_bytes);
  else
    free(block);
}

static void destroy_all(Block *block) {
  for (Block *next = NULL; block; block = next) {
    next = block->next;
    destroy(block);
  }
}

// A shelf that another thread was changing at the fork cannot be trusted, so it is abandoned.
static void after_fork(void) {
  for (int i = 0; i <= SHARED_SHELF; i++) {
    Shelf *shelf = &memory.shelves[i];
    if (pthread_mutex_trylock(&shelf->lock) == 0)
      pthread_mutex_unlock(&shelf->lock);
    else
      *shelf = (Shelf){.lock = PTHREAD_MUTEX_INITIALIZER};
  }
}

static void set_up(void) {
  int64_t eighth = (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 8) >> 20;
  int64_t megabytes = weft_setting("WEFT_HOST_CACHE_MB", eighth < 4096 ? eighth : 4096);
  // AddressSanitizer sees overruns and stale pointers only in blocks that come straight from it.
  if (__asan_init || megabytes <= 0) return;
  if (pthread_atfork(NULL, NULL, after_fork)) return;
  memory.limit = (size_t)(megabytes < INT32_MAX ? megabytes : INT32_MAX) << 20;
}

static void empty_shelves(void) {
  for (int i = 0; i <= SHARED_SHELF; i++) {
    Shelf *shelf = &memory.shelves[i];
    pthread_mutex_lock(&shelf->lock);
    Block *blocks = shelf->blocks;
    shelf->blocks = NULL;
    shelf->bytes = shelf->count = 0;
    pthread_mutex_unlock(&shelf->lock);
    destroy_all(blocks);
  }
}

__attribute__((destructor)) static void unload(void) {
  if (atomic_exchange(&memory.limit, 0)) empty_shelves();
}

static Shelf *shelf_for(size_t bytes) {
  return &memory.shelves[bytes >= LARGE ? SHARED_SHELF : weft_thread_hash(SHELF_BITS)];
}

// The best fit that wastes no more than half of itself.
static Block *take_from_shelf(size_t bytes) {
  Shelf *shelf = shelf_for(bytes);
  Block **best = NULL, *block = NULL;
  pthread_mutex_lock(&shelf->lock);
  for (Block **at = &shelf->blocks; *at; at = &(*at)->next) {
    size_t capacity = (*at)->capacity;
    if (capacity < bytes || capacity / 2 > bytes) continue;
    if (!best || capacity < (*best)->capacity) best = at;
    if (capacity == bytes) break;
  }
  if (best) {
    block = *best;
    *best = block->next;
    shelf->bytes -= block->capacity;
    shelf->count--;
  }
  pthread_mutex_unlock(&shelf->lock);
  return block;
}

// Returns the blocks that no longer fit, which are those unused for longest.
static Block *put_on_shelf(Block *block, size_t limit) {
  Shelf *shelf = shelf_for(block->capacity);
  Block *surplus = NULL;
  pthread_mutex_lock(&shelf->lock);
  block->next = shelf->blocks;
  shelf->blocks = block;
  shelf->bytes += block->capacity;
  if (++shelf->count > SHELF_BLOCKS || shelf->bytes > limit) {
    Block **at = &shelf->blocks;
    shelf->bytes = shelf->count = 0;
    for (; shelf->count < SHELF_BLOCKS && shelf->bytes + (*at)->capacity <= limit;
         at = &(*at)->next) {
      shelf->bytes += (*at)->capacity;
      shelf->count++;
    }
    surplus = *at;
    *at = NULL;
  }
  pthread_mutex_unlock(&shelf->lock);
  return surplus;
}

static Block *create(size_t bytes) {
  if (bytes < LARGE || !memory.limit) {
    Block *block = aligned_alloc(ALIGNMENT, sizeof *block + bytes);
    if (block) *block = (Block){.capacity = bytes};
    return block;
  }
  // Blocks that all began on a huge page would compete for the same cache sets.
  size_t stagger = (size_t)(memory.mappings++ % 16) * (4096 + (4 * ALIGNMENT));
  size_t mapped = HUGE_PAGE + stagger + sizeof(Block) + bytes;
  char *mapping = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return NULL;
  (void)madvise(mapping, mapped, MADV_HUGEPAGE);
  Block *block = (Block *)(mapping + (-(uintptr_t)mapping & (HUGE_PAGE - 1)) + stagger);
  *block = (Block){.capacity = bytes, .mapping = mapping, .mapped_bytes = mapped};
  return block;
}

WEFT_PUBLIC void *halide_default_malloc(void *user_context, size_t bytes) {
  (void)user_context;
  if (bytes > PTRDIFF_MAX / 2) return NULL;
  // Code from Halide's compiler may read a little past the end.
  bytes = (bytes + 8 + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
  if (!memory.limit) pthread_once(&memory.once, set_up);
  Block *block = memory.limit ? take_from_shelf(bytes) : NULL;
  if (!block) block = create(bytes);
  if (!block && memory.limit) {
    empty_shelves();
    block = create(bytes);
  }
  return block ? block + 1 : NULL;
}

WEFT_PUBLIC void halide_default_free(void *user_context, void *block) {
  (void)user_context;
  if (!block) return;
  Block *header = (Block *)block - 1;
  size_t limit = memory.limit;
  if (header->capacity < LARGE && limit > THREAD_SHELF_BYTES) limit = THREAD_SHELF_BYTES;
  if (header->capacity > limit)
    destroy(header);
  else
    destroy_all(put_on_shelf(header, limit));
}

WEFT_PUBLIC void *halide_malloc(void *user_context, size_t bytes) {
  halide_malloc_t hook = memory.malloc_hook;
  return (hook ? hook : halide_default_malloc)(user_context, bytes);
}

WEFT_PUBLIC void halide_free(void *user_context, void *block) {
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
