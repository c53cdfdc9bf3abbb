// What the GPU logic that all adapters share keeps for each device. Adapters do not need it.
//
// A `bool` function here fails as an adapter's does: with the reason in link->why, and no report.
#ifndef WEFT_RUNTIME_GPU_SHARED_H
#define WEFT_RUNTIME_GPU_SHARED_H

#include "runtime/gpu/adapter.h"

enum { WEFT_ACCEPTED_RANGES = 64 };

typedef struct weft_gpu_shared {
  const weft_gpu_adapter *adapter;
  struct weft_gpu_shared *next; // All of them, the newest first.

  weft_mutex lock;            // Never held across a call of the driver.
  struct weft_block **blocks; // By address.
  int block_count, block_capacity;
  struct weft_block *idle; // The most recently used first.
  int64_t used_bytes, peak_bytes;
  struct weft_range {
    uint64_t begin, end;
  } accepted[WEFT_ACCEPTED_RANGES]; // Callers' memory that has passed the adapter's check.
  unsigned accepted_count;
  weft_gpu_call *idle_calls;

  weft_mutex load_lock;
  struct weft_loaded *loaded;
} weft_gpu_shared;

// ---- link.c

// Clears a link, ready to open.
void weft_link_init(weft_gpu_link *link, const weft_gpu_adapter *adapter, void *user_context);
// If this succeeds and link->device is set, adapter->close must follow.
bool weft_link_open(weft_gpu_link *link, bool create);
weft_gpu_shared *weft_link_all_devices(void);

bool weft_link_load(weft_gpu_link *link, weft_gpu_module *module, void **program);
void weft_link_unload_all(weft_gpu_link *link);

// Copies `target`'s elements, and waits if the host is involved.
bool weft_link_copy(weft_gpu_link *link, weft_direction direction, const halide_buffer_t *source,
                    const halide_buffer_t *target, const char *name);
bool weft_link_copy_bytes(weft_gpu_link *link, weft_direction direction, uint64_t source,
                          uint64_t target, int64_t bytes, const char *name);

// ---- pool.c

// `*bytes` becomes the block's whole size.
bool weft_pool_take(weft_gpu_link *link, int64_t *bytes, const char *name, uint64_t *address);
void weft_pool_return(weft_gpu_link *link, uint64_t address);
// The same for a block of exactly `bytes` that is kept for those who leave it 0.
bool weft_pool_take_zeros(weft_gpu_link *link, int64_t bytes, const char *name, uint64_t *address,
                          bool *is_zero);
void weft_pool_return_zeros(weft_gpu_link *link, uint64_t address);

// Sets, or clears, a buffer's `device` and `device_interface`. Memory that is not the pool's is
// only forgotten. Giving it back calls no driver, so it is safe in a destructor.
bool weft_pool_take_buffer(weft_gpu_link *link, halide_buffer_t *buffer, const char *name);
void weft_pool_return_buffer(const weft_gpu_adapter *adapter, halide_buffer_t *buffer);

// Whether this link's work may touch all of a buffer's device memory.
bool weft_pool_check(weft_gpu_link *link, const halide_buffer_t *buffer);
// Has the next check ask the driver again about memory at this address.
void weft_pool_invalidate(const weft_gpu_adapter *adapter, uint64_t address);

// Frees the blocks that nothing uses, and with `captured` those that only a caller's graph may.
bool weft_pool_empty(weft_gpu_link *link, bool captured);

// ---- call.c

void weft_gpu_free_idle_calls(weft_gpu_link *link);

#endif
