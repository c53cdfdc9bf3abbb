// What the files that load kernels and record their launches share.
#ifndef WEFT_RUNTIME_GPU_VULKAN_PROGRAM_H
#define WEFT_RUNTIME_GPU_VULKAN_PROGRAM_H

#include "runtime/gpu/vulkan/device.h"

// A baseline form's pipeline, for one way of numbering its bindings.
typedef struct weft_vk_variant {
  struct weft_vk_variant *next;
  VkPipeline pipeline;
  uint32_t page_bytes;
  bool shares;
  uint8_t bindings[];
} weft_vk_variant;

typedef struct weft_vk_loaded {
  VkPipeline pipeline; // Null if it runs in its baseline form.
  weft_vk_variant *variants;
  size_t data, data_bytes; // In the program's: room for a weft_vk_loop_check, and then tables.
  bool has_run, has_loops;
} weft_vk_loaded;

typedef struct weft_vk_program {
  weft_vk_place data;
  int count;
  weft_vk_loaded kernels[];
} weft_vk_program;

// One launch, while its batch is recorded.
typedef struct weft_vk_step {
  weft_gpu_link *link;
  weft_vk_batch *batch;
  weft_vk_program *program;
  const weft_kernel *kernel;
  const weft_launch *launch;
  weft_vk_place overflow; // For the words that are not push constants.
} weft_vk_step;

enum { WEFT_VK_MOST_BINDINGS = 16 };

// What one of a baseline form's variables stands for.
typedef struct weft_vk_use {
  weft_vk_region region; // Empty if the kernel will not touch it.
  bool is_declared, is_written;
  bool is_repeat;   // An earlier use has the same bytes.
  bool is_gathered; // The kernel works on a copy, which is at `copy` in the session's `gathered`.
  uint64_t copy;
  uint32_t address; // What the kernel is given.
  int window;
} weft_vk_use;

typedef struct weft_vk_plan {
  int count, window_count;
  weft_vk_use *uses;
  uint8_t *bindings;    // For each of those, and then for each page.
  weft_vk_region spare; // For a binding that the kernel will not touch.
  int descriptor_count;
  VkDescriptorBufferInfo descriptors[WEFT_VK_MOST_BINDINGS];
  uint64_t gathered_bytes;
  bool shares;         // Some uses may have the same window.
  uint32_t page_bytes; // If not 0, the windows are pages.
} weft_vk_plan;

// ---- program.c

// Null if the kernel has none.
const weft_vk_baseline *weft_vk_baseline_of(const weft_kernel *kernel);
// Null on failure.
VkPipeline weft_vk_baseline_pipeline(const weft_vk_step *step, const weft_vk_plan *plan);

// ---- launch.c

int weft_vk_overflow_words(const weft_kernel *kernel);
// Passes slots to the next dispatch. `tag` is taken off addresses, of which `overflow` is one.
void weft_vk_push_slots(const weft_vk_step *step, VkPipelineLayout layout, const uint64_t *slots,
                        uint64_t overflow, uint64_t tag);

// ---- bindings.c

uint32_t weft_vk_binding_count(const weft_vk_session *vk);
// Free the plan's `uses` afterwards, even if this fails. The plan is good only if the session's
// `gathered` has room for it.
bool weft_vk_plan_bindings(const weft_vk_step *step, weft_vk_plan *plan);

// ---- relink.c

// Writes the module for that plan, which is no longer, and gives its size. Past that length, `out`
// has a spare word for each of the plan's bindings.
size_t weft_vk_relink(const uint32_t *module, size_t bytes, const weft_vk_plan *plan,
                      uint32_t *out);

// ---- baseline.c

// Makes the memory that the step needs. Every step of a batch needs this before any is recorded.
bool weft_vk_prepare_baseline(const weft_vk_step *step);
bool weft_vk_reserve_sets(weft_gpu_link *link, weft_vk_batch *batch, uint32_t count);
// Records the step, and a barrier after it. The caller sees to one before it.
bool weft_vk_record_baseline(const weft_vk_step *step);

#endif
