// The default allocator of host memory.
//
// It keeps freed blocks, so that a warm call makes no system call and takes no page fault. Small
// blocks wait on a shelf that is mostly one thread's, where they are still in its cache. Large ones
// share a shelf, since any thread may make the next call.
//
// Two rules tie what is kept to recent use. A new block pushes out old ones, beyond twice the
// recent peak. And a block that nothing has used for a few epochs is freed.
#include "runtime/core/internal.h"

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
  SPARE_BYTES = 1 << 20, // What a shelf may keep, however low its peak.
  // An epoch needs both time and work, so a program that calls seldom stays warm.
  EPOCH_SECONDS = 5,
  EPOCH_TAKES = 256,
  RECENT_EPOCHS = 3,
};

// Lies just before the bytes that it describes.
typedef struct Block {
  _Alignas(ALIGNMENT) struct Block *next;
  size_t capacity;
  void *mapping; // Null if the block is malloc's.
  size_t mapped_bytes;
  struct Shelf *shelf; // Which counts it as in use. Null if nothing is kept.
  unsigned epoch;      // When it was last freed.
} Block;

typedef struct Shelf {
  _Alignas(128) pthread_mutex_t lock;
  Block *blocks; // The most recently freed first.
  size_t bytes, count;
  size_t used, peaks[RECENT_EPOCHS]; // Bytes in use: now, and at most in each epoch, latest first.
  unsigned takes, evictions;
  size_t missed;                  // Bytes that were pushed out and then asked for again.
  uint32_t evicted[SHELF_BLOCKS]; // The low bits of the sizes that were pushed out last.
} Shelf;

static struct {
  Shelf shelves[SHARED_SHELF + 1];
  pthread_once_t once;
  _Atomic size_t limit; // Of the shared shelf. 0 until set up, and if nothing is to be kept.
  _Atomic unsigned mappings;
  _Atomic unsigned epoch;
  _Atomic int64_t epoch_start;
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
  int64_t share = (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 8) >> 20;
  int64_t allowed = (weft_cgroup_memory() / 4) >> 20;
  if (allowed < share) share = allowed;
  int64_t megabytes = weft_setting("WEFT_HOST_CACHE_MB", share < 4096 ? share : 4096);
  // AddressSanitizer sees overruns and stale pointers only in blocks that come straight from it.
  if (__asan_init || megabytes <= 0) return;
  if (pthread_atfork(NULL, NULL, after_fork)) return;
  memory.limit = (size_t)(megabytes < INT32_MAX ? megabytes : INT32_MAX) << 20;
}

// Takes off a locked shelf, and returns, all but the `room` bytes that were freed last, and all
// that have lain there for `epochs`.
static Block *trim(Shelf *shelf, size_t room, unsigned epochs) {
  Block **at = &shelf->blocks;
  shelf->bytes = shelf->count = 0;
  for (; *at && shelf->count < SHELF_BLOCKS; at = &(*at)->next) {
    if (shelf->bytes + (*at)->capacity > room || memory.epoch - (*at)->epoch >= epochs) break;
    shelf->bytes += (*at)->capacity;
    shelf->count++;
  }
  Block *surplus = *at;
  *at = NULL;
  return surplus;
}

static void empty_shelves(void) {
  for (Shelf *shelf = memory.shelves; shelf <= &memory.shelves[SHARED_SHELF]; shelf++) {
    pthread_mutex_lock(&shelf->lock);
    Block *blocks = trim(shelf, 0, 0);
    pthread_mutex_unlock(&shelf->lock);
    destroy_all(blocks);
  }
}

__attribute__((destructor)) static void unload(void) {
  if (atomic_exchange(&memory.limit, 0)) empty_shelves();
}

// It visits every shelf, since a shelf's thread may have ended.
static void end_epoch_if_due(void) {
  int64_t now = weft_nanoseconds(), start = memory.epoch_start;
  if (now - start < EPOCH_SECONDS * (int64_t)1000000000 ||
      !atomic_compare_exchange_strong(&memory.epoch_start, &start, now))
    return;
  memory.epoch++;
  for (Shelf *shelf = memory.shelves; shelf <= &memory.shelves[SHARED_SHELF]; shelf++) {
    pthread_mutex_lock(&shelf->lock);
    Block *stale = trim(shelf, SIZE_MAX, RECENT_EPOCHS);
    if (stale) shelf->missed = 0;
    for (int i = RECENT_EPOCHS - 1; i > 0; i--) shelf->peaks[i] = shelf->peaks[i - 1];
    shelf->peaks[0] = shelf->used;
    pthread_mutex_unlock(&shelf->lock);
    destroy_all(stale);
  }
}

// The best fit that wastes no more than half of itself.
static Block *take_best_fit(Shelf *shelf, size_t bytes) {
  Block **best = NULL;
  for (Block **at = &shelf->blocks; *at; at = &(*at)->next) {
    size_t capacity = (*at)->capacity;
    if (capacity < bytes || capacity / 2 > bytes) continue;
    if (!best || capacity < (*best)->capacity) best = at;
    if (capacity == bytes) break;
  }
  if (!best) return NULL;
  Block *block = *best;
  *best = block->next;
  shelf->bytes -= block->capacity;
  shelf->count--;
  return block;
}

// Returns the blocks that a new one, already counted as used, pushes out. A call whose stages take
// very different sizes in turn needs more than twice its peak. It shows that by asking again for a
// size that was pushed out, and then gets up to twice as much.
static Block *make_room(Shelf *shelf, size_t bytes) {
  size_t peak = 0;
  for (int i = 0; i < RECENT_EPOCHS; i++)
    if (shelf->peaks[i] > peak) peak = shelf->peaks[i];
  for (int i = 0; i < SHELF_BLOCKS; i++) {
    if (shelf->evicted[i] != (uint32_t)bytes) continue;
    shelf->missed += bytes;
    break;
  }
  if (shelf->missed > 2 * peak) shelf->missed = 2 * peak;
  Block *surplus =
      trim(shelf, (2 * peak) + shelf->missed + SPARE_BYTES - shelf->used, RECENT_EPOCHS);
  for (const Block *block = surplus; block; block = block->next)
    shelf->evicted[shelf->evictions++ % SHELF_BLOCKS] = (uint32_t)block->capacity;
  return surplus;
}

// If it gives null, `bytes` are counted as used for the block that the caller will create.
static Block *take_from_shelf(Shelf *shelf, size_t bytes) {
  pthread_mutex_lock(&shelf->lock);
  Block *block = take_best_fit(shelf, bytes);
  shelf->used += block ? block->capacity : bytes;
  if (shelf->used > shelf->peaks[0]) shelf->peaks[0] = shelf->used;
  Block *surplus = block ? NULL : make_room(shelf, bytes);
  bool worked_enough = ++shelf->takes % EPOCH_TAKES == 0;
  pthread_mutex_unlock(&shelf->lock);
  destroy_all(surplus);
  if (worked_enough) end_epoch_if_due();
  return block;
}

// Returns the blocks that do not fit.
static Block *put_on_shelf(Block *block, size_t limit) {
  Shelf *shelf = block->shelf;
  Block *surplus = block;
  block->next = NULL;
  pthread_mutex_lock(&shelf->lock);
  // A shelf that was abandoned at a fork has forgotten its blocks.
  shelf->used -= block->capacity < shelf->used ? block->capacity : shelf->used;
  if (block->capacity <= limit) {
    block->epoch = memory.epoch;
    block->next = shelf->blocks;
    shelf->blocks = block;
    shelf->bytes += block->capacity;
    bool full = ++shelf->count > SHELF_BLOCKS || shelf->bytes > limit;
    surplus = full ? trim(shelf, limit, RECENT_EPOCHS) : NULL;
  }
  pthread_mutex_unlock(&shelf->lock);
  return surplus;
}

// An allocation that failed is no part of the peak.
static void forget_use(Shelf *shelf, size_t bytes) {
  pthread_mutex_lock(&shelf->lock);
  shelf->used -= bytes;
  shelf->peaks[0] = shelf->used;
  pthread_mutex_unlock(&shelf->lock);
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
  Shelf *shelf = NULL;
  if (memory.limit)
    shelf = &memory.shelves[bytes >= LARGE ? SHARED_SHELF : weft_thread_hash(SHELF_BITS)];
  Block *block = shelf ? take_from_shelf(shelf, bytes) : NULL;
  if (!block) block = create(bytes);
  if (!block && shelf) {
    empty_shelves();
    if (!(block = create(bytes))) forget_use(shelf, bytes);
  }
  if (!block) return NULL;
  block->shelf = shelf;
  return block + 1;
}

// A block may come from the runtime in another shared object.
static bool is_own(const Shelf *shelf) {
  return (uintptr_t)shelf - (uintptr_t)memory.shelves < sizeof memory.shelves;
}

WEFT_PUBLIC void halide_default_free(void *user_context, void *block) {
  (void)user_context;
  if (!block) return;
  Block *header = (Block *)block - 1;
  size_t limit = memory.limit;
  if (header->capacity < LARGE && limit > THREAD_SHELF_BYTES) limit = THREAD_SHELF_BYTES;
  if (limit && is_own(header->shelf))
    destroy_all(put_on_shelf(header, limit));
  else
    destroy(header);
}
