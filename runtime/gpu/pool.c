// A device's memory: which blocks are ours, and which are idle and can be given out again.
//
// Work may still be running on an idle block, so only the stream that last used it gets it again:
// there, the order of the work keeps the two uses apart without a wait.
#include "runtime/gpu/shared.h"
#include "runtime/os/libc.h"

enum { ALIGNMENT = 256, MAX_IDLE_BLOCKS = 1024 };

typedef struct weft_block {
  uint64_t address, stream;
  uint64_t handle; // The `device` field of the buffer that owns it, or 0.
  int64_t bytes;
  bool idle;
  bool many_streams; // Several streams have used it, so it cannot be reused without a wait.
  bool captured;     // Scratch that a caller's graph may use at any later time.
  bool is_zero;      // Once the work that was given to its stream is done.
  int64_t *stamp;    // Not 0 once that graph is gone. May be null.
  struct weft_block *next;
} weft_block;

static bool has_lost_its_graph(const weft_block *block) {
  return block->stamp && *(volatile int64_t *)block->stamp;
}

// The stamp of a graph that lives on is left for the driver to write.
static void drop_stamp(weft_block *block) {
  if (has_lost_its_graph(block)) free(block->stamp);
  block->stamp = NULL;
}

// How many blocks begin at or before `address`.
static int rank(const weft_gpu_shared *pool, uint64_t address) {
  int low = 0, high = pool->block_count;
  while (low < high) {
    int middle = (low + high) / 2;
    if (pool->blocks[middle]->address <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static weft_block *block_around(const weft_gpu_shared *pool, uint64_t address) {
  int at = rank(pool, address);
  weft_block *block = at ? pool->blocks[at - 1] : NULL;
  return block && address - block->address < (uint64_t)block->bytes ? block : NULL;
}

static void count_use(weft_gpu_shared *pool, int64_t bytes) {
  pool->used_bytes += bytes;
  if (pool->used_bytes > pool->peak_bytes) pool->peak_bytes = pool->used_bytes;
}

static bool insert(weft_gpu_shared *pool, weft_block *block) {
  if (pool->block_count == pool->block_capacity) {
    int capacity = (2 * pool->block_capacity) + 32;
    weft_block **grown = realloc(pool->blocks, capacity * sizeof *grown);
    if (!grown) return false;
    pool->blocks = grown;
    pool->block_capacity = capacity;
  }
  int at = rank(pool, block->address);
  memmove(&pool->blocks[at + 1], &pool->blocks[at], (pool->block_count++ - at) * sizeof block);
  pool->blocks[at] = block;
  count_use(pool, block->bytes);
  return true;
}

static void make_idle(weft_gpu_shared *pool, weft_block *block) {
  count_use(pool, -block->bytes);
  block->idle = true;
  block->handle = 0;
  block->next = pool->idle;
  pool->idle = block;
}

// Frees idle blocks but for the most recently used `keep` bytes of them.
static bool trim(weft_gpu_link *link, int64_t keep, bool captured) {
  weft_gpu_shared *pool = link->device->shared;
  weft_block *doomed = NULL;
  int kept = 0;
  weft_lock(&pool->lock);
  for (weft_block **at = &pool->idle, *block = NULL; (block = *at);) {
    bool room =
        !block->many_streams && !block->captured && block->bytes <= keep && kept < MAX_IDLE_BLOCKS;
    if (room) {
      keep -= block->bytes;
      kept++;
    }
    if (room || (block->captured && !captured && !has_lost_its_graph(block))) {
      at = &block->next;
      continue;
    }
    int after = rank(pool, block->address);
    memmove(&pool->blocks[after - 1], &pool->blocks[after],
            (pool->block_count-- - after) * sizeof block);
    *at = block->next;
    block->next = doomed;
    doomed = block;
  }
  weft_unlock(&pool->lock);

  bool ok = true;
  for (weft_block *next = NULL; doomed; doomed = next) {
    next = doomed->next;
    link->sole_user = doomed->stream == link->stream && !doomed->many_streams && !doomed->captured;
    ok &= link->adapter->free(link, doomed->address);
    drop_stamp(doomed);
    free(doomed);
  }
  return ok;
}

WEFT_INTERNAL bool weft_pool_empty(weft_gpu_link *link, bool captured) {
  return link->capturing || trim(link, 0, captured);
}

// The best fit that wastes no more than half of itself. Ties go to the lowest address, so that a
// repeated call gets the same blocks and its graph needs no patching.
static weft_block *reuse(weft_gpu_shared *pool, int64_t bytes, uint64_t stream, bool zeros) {
  weft_block **best = NULL;
  for (weft_block **at = &pool->idle, *block = NULL; (block = *at); at = &block->next) {
    bool is_ours = (block->stream == stream && !block->many_streams) || has_lost_its_graph(block);
    if (!is_ours || block->is_zero != zeros) continue;
    if (block->bytes < bytes || block->bytes / (zeros ? 1 : 2) > bytes) continue;
    if (!best || block->bytes < (*best)->bytes ||
        (block->bytes == (*best)->bytes && block->address < (*best)->address))
      best = at;
  }
  if (!best) return NULL;
  weft_block *block = *best;
  *best = block->next;
  block->idle = false;
  if (has_lost_its_graph(block)) {
    drop_stamp(block);
    block->captured = block->many_streams = false;
    block->stream = stream;
  }
  count_use(pool, block->bytes);
  return block;
}

static weft_block *create(weft_gpu_link *link, int64_t bytes, int64_t keep) {
  weft_gpu_shared *pool = link->device->shared;
  uint64_t address = 0;
  if (!link->capturing && !trim(link, keep, false)) return NULL;
  if (!link->adapter->allocate(link, bytes, &address) &&
      !(weft_pool_empty(link, false) && link->adapter->allocate(link, bytes, &address)))
    return NULL;
  weft_block *block = malloc(sizeof *block);
  if (block) *block = (weft_block){.address = address, .bytes = bytes, .stream = link->stream};
  weft_lock(&pool->lock);
  bool inserted = block && insert(pool, block);
  weft_unlock(&pool->lock);
  if (inserted) return block;
  link->sole_user = true;
  link->adapter->free(link, address);
  free(block);
  weft_gpu_fail(link, "out of host memory");
  return NULL;
}

// Without a stamp, the block stays until halide_device_release.
static void keep_for_graph(weft_gpu_link *link, weft_block *block) {
  weft_graph_watcher *watch = weft_gpu_watch_graph;
  int64_t *stamp = watch ? calloc(1, sizeof *stamp) : NULL;
  if (stamp && watch(link, stamp))
    block->stamp = stamp;
  else
    free(stamp);
}

// `first` is where in the block a buffer's `device` field points, or -1 for scratch.
static weft_block *take(weft_gpu_link *link, int64_t bytes, int64_t first, bool zeros,
                        const char *name) {
  if (bytes < 0 || bytes > INT64_MAX / 4) {
    weft_gpu_fail(link, "it is too large to address");
    return NULL;
  }
  bytes = bytes ? (bytes + ALIGNMENT - 1) & -(int64_t)ALIGNMENT : ALIGNMENT;
  int64_t start = link->debug ? weft_nanoseconds() : 0;
  weft_gpu_shared *pool = link->device->shared;
  weft_lock(&pool->lock);
  weft_block *block = reuse(pool, bytes, link->stream, zeros);
  bool reused = block;
  if (!block) {
    // Sizes and streams that have gone out of use must not pile up.
    int64_t keep = link->device->memory_bytes / 16;
    if (keep < pool->peak_bytes) keep = pool->peak_bytes;
    weft_unlock(&pool->lock);
    if (!(block = create(link, bytes, keep))) return NULL;
    weft_lock(&pool->lock);
  }
  block->handle = first < 0 ? 0 : block->address + first;
  bool joins_graph = first < 0 && link->capturing && !block->captured;
  block->captured |= joins_graph;
  weft_unlock(&pool->lock);
  if (joins_graph) keep_for_graph(link, block);
  if (link->debug)
    weft_say(link->user_context,
             "weft:   allocate %s: %" PRId64 " bytes at 0x%" PRIx64 "%s, %.1f us\n", name,
             block->bytes, block->address, reused ? " from the pool" : "",
             (double)(weft_nanoseconds() - start) / 1e3);
  return block;
}

WEFT_INTERNAL bool weft_pool_take(weft_gpu_link *link, int64_t *bytes, const char *name,
                                  uint64_t *address) {
  const weft_block *block = take(link, *bytes, -1, false, name);
  if (!block) return false;
  *bytes = block->bytes;
  *address = block->address;
  return true;
}

WEFT_INTERNAL bool weft_pool_take_zeros(weft_gpu_link *link, int64_t bytes, const char *name,
                                        uint64_t *address, bool *is_zero) {
  const weft_block *block = take(link, bytes, -1, true, name);
  if (!block) return false;
  *address = block->address;
  *is_zero = block->is_zero;
  return true;
}

static void return_scratch(weft_gpu_link *link, uint64_t address, bool is_zero) {
  weft_gpu_shared *pool = link->device->shared;
  weft_lock(&pool->lock);
  weft_block *block = block_around(pool, address);
  make_idle(pool, block);
  block->is_zero = is_zero;
  weft_unlock(&pool->lock);
}

WEFT_INTERNAL void weft_pool_return(weft_gpu_link *link, uint64_t address) {
  return_scratch(link, address, false);
}

WEFT_INTERNAL void weft_pool_return_zeros(weft_gpu_link *link, uint64_t address) {
  return_scratch(link, address, true);
}

WEFT_INTERNAL bool weft_pool_take_buffer(weft_gpu_link *link, halide_buffer_t *buffer,
                                         const char *name) {
  weft_span span = weft_buffer_span(buffer);
  const weft_block *block = take(link, span.bytes, -span.begin, false, name);
  if (!block) return false;
  buffer->device = block->handle;
  buffer->device_interface = link->adapter->interface();
  return true;
}

WEFT_INTERNAL void weft_pool_return_buffer(const weft_gpu_adapter *adapter,
                                           halide_buffer_t *buffer) {
  bool found = false;
  for (weft_gpu_shared *pool = weft_link_all_devices(); pool && !found; pool = pool->next) {
    if (pool->adapter != adapter) continue;
    weft_lock(&pool->lock);
    weft_block *block = block_around(pool, buffer->device);
    found = block && block->handle == buffer->device;
    if (found) make_idle(pool, block);
    weft_unlock(&pool->lock);
  }
  if (!found && adapter->unwrap) adapter->unwrap(buffer->device);
  buffer->device = 0;
  buffer->device_interface = NULL;
}

static bool was_accepted(const weft_gpu_shared *pool, struct weft_range range) {
  for (unsigned i = 0; i < pool->accepted_count && i < WEFT_ACCEPTED_RANGES; i++)
    if (pool->accepted[i].begin <= range.begin && range.end <= pool->accepted[i].end) return true;
  return false;
}

WEFT_INTERNAL bool weft_pool_check(weft_gpu_link *link, const halide_buffer_t *buffer) {
  weft_span span = weft_buffer_span(buffer);
  if (span.bytes == 0) return true;
  struct weft_range range = {buffer->device + span.begin, buffer->device + span.begin + span.bytes};
  if (span.bytes < 0 || range.end < range.begin)
    return weft_gpu_fail(link, "its shape runs past the end of the address space");

  weft_gpu_shared *pool = link->device->shared;
  weft_lock(&pool->lock);
  weft_block *block = block_around(pool, buffer->device), ours = {0};
  if (block && !block->idle && block->stream != link->stream) block->many_streams = true;
  if (block) ours = *block;
  bool accepted = !block && was_accepted(pool, range);
  weft_unlock(&pool->lock);

  if (accepted) return true;
  if (ours.idle)
    return weft_gpu_fail(link, "its device memory, at 0x%" PRIx64 ", was freed", buffer->device);
  if (block)
    return (range.begin >= ours.address && range.end <= ours.address + ours.bytes) ||
           weft_gpu_fail(link,
                         "its device memory is too short: it needs %" PRId64 " bytes at 0x%" PRIx64
                         ", in an allocation of %" PRId64 " at 0x%" PRIx64,
                         span.bytes, range.begin, ours.bytes, ours.address);
  if (!link->adapter->accepts(link, range.begin, span.bytes)) return false;
  weft_lock(&pool->lock);
  pool->accepted[pool->accepted_count++ % WEFT_ACCEPTED_RANGES] = range;
  weft_unlock(&pool->lock);
  return true;
}

WEFT_INTERNAL void weft_pool_invalidate(const weft_gpu_adapter *adapter, uint64_t address) {
  for (weft_gpu_shared *pool = weft_link_all_devices(); pool; pool = pool->next) {
    if (pool->adapter != adapter) continue;
    weft_lock(&pool->lock);
    for (int i = 0; i < WEFT_ACCEPTED_RANGES; i++)
      if (pool->accepted[i].begin <= address && address < pool->accepted[i].end)
        pool->accepted[i] = (struct weft_range){0, 0};
    weft_unlock(&pool->lock);
  }
}
