// The default allocator of host memory.
//
// It keeps freed blocks, so that a warm call makes no system call and takes no page fault. Small
// blocks go on a free list that is mostly one thread's, so they are still in its cache. Large ones
// share a list, since any thread may make the next call.
//
// Two rules tie what is kept to recent use. A new block evicts old ones once the total is over
// twice the recent peak. And a block that nothing has used for a few epochs is freed.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

#include <stdatomic.h>

enum {
  ALIGNMENT = 64,
  HUGE_PAGE = 2 << 20,
  LARGE = 2 * HUGE_PAGE,
  LIST_BITS = 7,
  SHARED_LIST = 1 << LIST_BITS,
  LIST_BLOCKS = 256,
  THREAD_LIST_BYTES = 32 << 20,
  SPARE_BYTES = 1 << 20, // What a list may keep, however low its peak.
  // An epoch needs both time and work, so a program that calls seldom stays warm.
  EPOCH_SECONDS = 5,
  EPOCH_TAKES = 256,
  RECENT_EPOCHS = 3,
};

// Lies just before the bytes that it describes.
typedef struct Block {
  _Alignas(ALIGNMENT) struct Block *next;
  size_t capacity;
  void *mapping; // Null if the block is from the C library.
  size_t mapped_bytes;
  struct FreeList *list; // The one whose `used` counts it. Null if nothing is kept.
  unsigned epoch;        // When it was last freed.
} Block;

typedef struct FreeList {
  _Alignas(128) weft_mutex lock;
  Block *blocks; // The most recently freed first.
  size_t bytes, count;
  size_t used, peaks[RECENT_EPOCHS]; // Bytes in use: now, and at most in each epoch, latest first.
  unsigned takes, evictions;
  size_t missed;                 // Bytes that were evicted and then asked for again.
  uint32_t evicted[LIST_BLOCKS]; // The low bits of the sizes that were evicted last.
} FreeList;

static struct {
  FreeList lists[SHARED_LIST + 1];
  _Atomic bool is_set_up;
  _Atomic size_t limit; // Of the shared list. 0 until set up, and if nothing is to be kept.
  _Atomic unsigned mappings;
  _Atomic unsigned epoch;
  _Atomic int64_t epoch_start;
} memory;

static void destroy(Block *block) {
  if (block->mapping)
    weft_unmap(block->mapping, block->mapped_bytes);
  else
    weft_aligned_return(block);
}

static void destroy_all(Block *block) {
  for (Block *next = NULL; block; block = next) {
    next = block->next;
    destroy(block);
  }
}

// A list that another thread was changing at the fork cannot be trusted, so it is abandoned.
static void after_fork(void) {
  for (int i = 0; i <= SHARED_LIST; i++) {
    FreeList *list = &memory.lists[i];
    if (weft_try_lock(&list->lock))
      weft_unlock(&list->lock);
    else
      *list = (FreeList){0};
  }
}

static void set_up(void) {
  int64_t share = (weft_physical_memory() / 8) >> 20;
  int64_t allowed = (weft_allowed_memory() / 4) >> 20;
  if (allowed < share) share = allowed;
  int64_t megabytes = weft_setting("WEFT_HOST_CACHE_MB", share < 4096 ? share : 4096);
  // AddressSanitizer sees overruns and stale pointers only in blocks that come straight from it.
  if (weft_find_sanitizers().address || megabytes <= 0) return;
  if (!weft_on_fork(after_fork)) return;
  memory.limit = (size_t)(megabytes < INT32_MAX ? megabytes : INT32_MAX) << 20;
}

// Shortens a locked list to the `room` bytes that were freed last, less any that have been idle for
// `epochs`. Returns the blocks that it removed.
static Block *trim(FreeList *list, size_t room, unsigned epochs) {
  Block **at = &list->blocks;
  list->bytes = list->count = 0;
  for (; *at && list->count < LIST_BLOCKS; at = &(*at)->next) {
    if (list->bytes + (*at)->capacity > room || memory.epoch - (*at)->epoch >= epochs) break;
    list->bytes += (*at)->capacity;
    list->count++;
  }
  Block *surplus = *at;
  *at = NULL;
  return surplus;
}

static void empty_lists(void) {
  for (FreeList *list = memory.lists; list <= &memory.lists[SHARED_LIST]; list++) {
    weft_lock(&list->lock);
    Block *blocks = trim(list, 0, 0);
    weft_unlock(&list->lock);
    destroy_all(blocks);
  }
}

__attribute__((destructor)) static void unload(void) {
  if (atomic_exchange(&memory.limit, 0)) empty_lists();
}

// It visits every list, since a list's thread may have ended.
static void end_epoch_if_due(void) {
  int64_t now = weft_nanoseconds(), start = memory.epoch_start;
  if (now - start < EPOCH_SECONDS * (int64_t)1000000000 ||
      !atomic_compare_exchange_strong(&memory.epoch_start, &start, now))
    return;
  memory.epoch++;
  for (FreeList *list = memory.lists; list <= &memory.lists[SHARED_LIST]; list++) {
    weft_lock(&list->lock);
    Block *stale = trim(list, SIZE_MAX, RECENT_EPOCHS);
    if (stale) list->missed = 0;
    for (int i = RECENT_EPOCHS - 1; i > 0; i--) list->peaks[i] = list->peaks[i - 1];
    list->peaks[0] = list->used;
    weft_unlock(&list->lock);
    destroy_all(stale);
  }
}

// The best fit that wastes no more than half of itself.
static Block *take_best_fit(FreeList *list, size_t bytes) {
  Block **best = NULL;
  for (Block **at = &list->blocks; *at; at = &(*at)->next) {
    size_t capacity = (*at)->capacity;
    if (capacity < bytes || capacity / 2 > bytes) continue;
    if (!best || capacity < (*best)->capacity) best = at;
    if (capacity == bytes) break;
  }
  if (!best) return NULL;
  Block *block = *best;
  *best = block->next;
  list->bytes -= block->capacity;
  list->count--;
  return block;
}

// Returns the blocks that a new one, already counted as used, evicts. A call whose stages take very
// different sizes needs more than twice its peak. So asking again for a size that was evicted
// raises the allowance, up to four times the peak.
static Block *make_room(FreeList *list, size_t bytes) {
  size_t peak = 0;
  for (int i = 0; i < RECENT_EPOCHS; i++)
    if (list->peaks[i] > peak) peak = list->peaks[i];
  for (int i = 0; i < LIST_BLOCKS; i++) {
    if (list->evicted[i] != (uint32_t)bytes) continue;
    list->missed += bytes;
    break;
  }
  if (list->missed > 2 * peak) list->missed = 2 * peak;
  Block *surplus = trim(list, (2 * peak) + list->missed + SPARE_BYTES - list->used, RECENT_EPOCHS);
  for (const Block *block = surplus; block; block = block->next)
    list->evicted[list->evictions++ % LIST_BLOCKS] = (uint32_t)block->capacity;
  return surplus;
}

// If it gives null, `bytes` are counted as used for the block that the caller will create.
static Block *take_from_list(FreeList *list, size_t bytes) {
  weft_lock(&list->lock);
  Block *block = take_best_fit(list, bytes);
  list->used += block ? block->capacity : bytes;
  if (list->used > list->peaks[0]) list->peaks[0] = list->used;
  Block *surplus = block ? NULL : make_room(list, bytes);
  bool worked_enough = ++list->takes % EPOCH_TAKES == 0;
  weft_unlock(&list->lock);
  destroy_all(surplus);
  if (worked_enough) end_epoch_if_due();
  return block;
}

// Returns the blocks that do not fit.
static Block *put_on_list(Block *block, size_t limit) {
  FreeList *list = block->list;
  Block *surplus = block;
  block->next = NULL;
  weft_lock(&list->lock);
  // A list that was abandoned at a fork has forgotten its blocks.
  list->used -= block->capacity < list->used ? block->capacity : list->used;
  if (block->capacity <= limit) {
    block->epoch = memory.epoch;
    block->next = list->blocks;
    list->blocks = block;
    list->bytes += block->capacity;
    bool full = ++list->count > LIST_BLOCKS || list->bytes > limit;
    surplus = full ? trim(list, limit, RECENT_EPOCHS) : NULL;
  }
  weft_unlock(&list->lock);
  return surplus;
}

// An allocation that failed is no part of the peak.
static void forget_use(FreeList *list, size_t bytes) {
  weft_lock(&list->lock);
  list->used -= bytes;
  list->peaks[0] = list->used;
  weft_unlock(&list->lock);
}

static Block *create(size_t bytes) {
  if (bytes < LARGE || !memory.limit) {
    Block *block = weft_aligned_take(ALIGNMENT, sizeof *block + bytes);
    if (block) *block = (Block){.capacity = bytes};
    return block;
  }
  // Blocks that all began on a huge page would compete for the same cache sets.
  size_t stagger = (size_t)(memory.mappings++ % 16) * (4096 + (4 * ALIGNMENT));
  size_t mapped = HUGE_PAGE + stagger + sizeof(Block) + bytes;
  char *mapping = weft_map(mapped);
  if (!mapping) return NULL;
  Block *block = (Block *)(mapping + (-(uintptr_t)mapping & (HUGE_PAGE - 1)) + stagger);
  *block = (Block){.capacity = bytes, .mapping = mapping, .mapped_bytes = mapped};
  return block;
}

WEFT_PUBLIC void *halide_default_malloc(void *user_context, size_t bytes) {
  (void)user_context;
  if (bytes > PTRDIFF_MAX / 2) return NULL;
  // Code from Halide's compiler may read a little past the end.
  bytes = (bytes + 8 + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
  // Other threads do not wait for this: their first blocks are just not kept.
  if (!memory.is_set_up && !atomic_exchange(&memory.is_set_up, true)) set_up();
  FreeList *list = NULL;
  if (memory.limit)
    list = &memory.lists[bytes >= LARGE ? SHARED_LIST : weft_thread_hash(LIST_BITS)];
  Block *block = list ? take_from_list(list, bytes) : NULL;
  if (!block) block = create(bytes);
  if (!block && list) {
    empty_lists();
    if (!(block = create(bytes))) forget_use(list, bytes);
  }
  if (!block) return NULL;
  block->list = list;
  return block + 1;
}

// A block may come from the runtime in another shared object.
static bool is_own(const FreeList *list) {
  return (uintptr_t)list - (uintptr_t)memory.lists < sizeof memory.lists;
}

WEFT_PUBLIC void halide_default_free(void *user_context, void *block) {
  (void)user_context;
  if (!block) return;
  Block *header = (Block *)block - 1;
  size_t limit = memory.limit;
  if (header->capacity < LARGE && limit > THREAD_LIST_BYTES) limit = THREAD_LIST_BYTES;
  if (limit && is_own(header->list))
    destroy_all(put_on_list(header, limit));
  else
    destroy(header);
}
