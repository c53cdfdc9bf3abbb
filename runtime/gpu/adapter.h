// What a GPU API must provide. The rest is shared: dirty flags, staging, crops, the pool of blocks,
// the launch queue, grid splitting, the status word, error reports, `debug` and profiling.
//
// Device memory is named by 64-bit addresses, and arithmetic on them is valid inside a block. A
// buffer's `device` field is the address of the element at its mins.
//
// Rules for an adapter:
// - A function that fails says why with weft_gpu_fail, reports nothing itself, and leaks nothing.
// - Many threads call it at once, each with its own link.
// - Work on one stream takes effect in the order it was given, across calls.
// - It calls no driver from an exit handler or a destructor.
#ifndef WEFT_RUNTIME_GPU_ADAPTER_H
#define WEFT_RUNTIME_GPU_ADAPTER_H

#include "runtime/core/internal.h"

typedef struct weft_gpu_adapter weft_gpu_adapter;

// One opened device, as the first member of the adapter's own record. That starts zeroed and is
// never freed: after `release`, `open` fills in the same record again.
typedef struct weft_gpu_device {
  int64_t max_blocks[3]; // Larger grids are split.
  int64_t memory_bytes;
  int major, minor; // What compute_capability answers.
  bool emulated;    // It runs on the CPU, so the doctor does not recommend it.
  struct weft_gpu_shared *_Atomic shared; // Not the adapter's.
} weft_gpu_device;

// One thread's use of a device, from `open` to `close`.
typedef struct weft_gpu_link {
  const weft_gpu_adapter *adapter;
  void *user_context;
  int ordinal; // -1, or the doctor's choice of one device, which overrides every other.
  bool debug;

  // Zero until `open` sets them.
  weft_gpu_device *device;
  uint64_t stream; // The one that this link's work goes on. May be 0 if there is only one.
  bool capturing;  // Work is recorded for the caller to replay, so its scratch must live on.
  bool sole_user;  // During `free`: no other stream has used the block.
  void *own[3];    // For the adapter.

  char why[WEFT_MESSAGE_BYTES - 256];
} weft_gpu_link;

// Sets link->why, and returns false.
WEFT_PRINTF(2) bool weft_gpu_fail(weft_gpu_link *link, const char *format, ...);

// Set by an adapter that has captures. It has `*stamp` change from 0 once the graph that is being
// captured, and all that were made from it, are finished and destroyed. It is no member of the
// table, as that may be an older release's.
typedef bool weft_graph_watcher(weft_gpu_link *link, int64_t *stamp);
WEFT_INTERNAL_DATA weft_graph_watcher *_Atomic weft_gpu_watch_graph = NULL;

// A grid within the device's limits, with all of its slots filled in. The status slot is 0 in a
// module without messages.
typedef struct weft_launch {
  int32_t kernel;
  uint32_t blocks[3];
  const uint64_t *slots;
  int32_t more_shared; // Bytes after the kernel's own.
} weft_launch;

typedef enum weft_direction { WEFT_UPLOAD, WEFT_DOWNLOAD, WEFT_ON_DEVICE } weft_direction;

struct weft_gpu_adapter {
  const char *name;    // "CUDA"
  const char *feature; // "cuda"

  // The table that this adapter's buffers point to. See WEFT_GPU_INTERFACE.
  const struct halide_device_interface_t *(*interface)(void);

  // On first use, loads the driver and opens the device; after a failure a later call tries again.
  // It runs on every call, so it must be quick. Without `create` nothing new is opened, and
  // link->device may stay null. `close` follows only if it is set.
  bool (*open)(weft_gpu_link *link, bool create);
  void (*close)(weft_gpu_link *link);

  // Prepares a module's kernels: once for each device, and never two at once. Fails, saying what is
  // missing, if the device cannot run them. A program is not null, and must not point into the
  // module, which may be unmapped before `unload`. That is called after a `wait`.
  bool (*load)(weft_gpu_link *link, const weft_gpu_module *module, void **program);
  void (*unload)(weft_gpu_link *link, void *program);

  // Blocks are 256-byte aligned. They are pooled, so these are not on the warm path. Work that was
  // submitted may still be using a block that is freed.
  bool (*allocate)(weft_gpu_link *link, int64_t bytes, uint64_t *address);
  bool (*free)(weft_gpu_link *link, uint64_t address);

  // Whether kernels may use these bytes, which `allocate` did not give.
  bool (*accepts)(weft_gpu_link *link, uint64_t address, int64_t bytes);

  // Both or neither, for an API whose native handles are not addresses. `wrap` gives the `device`
  // field for elements that start `offset` bytes into a handle's memory. `unwrap` takes that field
  // back, ignores any other address, and calls no driver.
  bool (*wrap)(weft_gpu_link *link, uint64_t handle, uint64_t offset, weft_span span,
               uint64_t *address);
  void (*unwrap)(uint64_t address);

  // Host memory is at its address cast to uint64_t. A `wait` follows the last piece of each upload
  // or download, and the host memory stays valid until then.
  bool (*copy)(weft_gpu_link *link, weft_direction direction, const weft_rows *rows);
  // Optional. Follows the last piece of a copy within the device, and starts any that are held
  // back.
  bool (*flush)(weft_gpu_link *link);

  // Starts launches, to take effect in order: usually all of one call's. Does not wait.
  bool (*submit)(weft_gpu_link *link, const weft_gpu_module *module, void *program,
                 const weft_launch *launches, int count);

  // Optional. Runs one launch to its end, timed by the device's clock.
  bool (*time)(weft_gpu_link *link, const weft_gpu_module *module, void *program,
               const weft_launch *launch, int64_t *nanoseconds);

  // Waits for all work on the link's stream.
  bool (*wait)(weft_gpu_link *link);

  // Optional. Ends halide_device_release, after a wait, every unload and the freeing of every block
  // that no buffer owns. If `buffers_remain`, their memory must stay valid. `close` follows.
  void (*release)(weft_gpu_link *link, bool buffers_remain);

  // For the doctor. `enumerate` needs no open link: it loads the driver, appends a line about it to
  // `text`, and counts devices. `describe` appends lines about an open device (its name on the
  // first, limits after) and writes the target features to use for it, as in "vulkan".
  bool (*enumerate)(weft_gpu_link *link, char *text, size_t size, int *device_count);
  void (*describe)(weft_gpu_link *link, char *text, size_t size, char features[64]);

  // Its one kernel stores the low 32 bits of slot WEFT_SLOT_FIRST + 1 at the address in slot
  // WEFT_SLOT_FIRST.
  weft_gpu_module *self_test;
};

#endif
