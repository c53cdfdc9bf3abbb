// Stands between the runtime and the Vulkan loader, to inject faults and to pass for other devices.
// A program that uses it is linked with --wrap=dlsym.
#ifndef WEFT_TESTS_VULKAN_SHIM_H
#define WEFT_TESTS_VULKAN_SHIM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct Shim {
  int countdown; // The call that takes this from 1 to 0 fails, and leaves rubbish as its result.
  bool fails_submits, forbids_calls;

  // What the device seems to be.
  uint32_t version;    // If not 0, the loader's.
  bool twice;          // It is listed two times,
  bool same_addresses; // and each of those puts buffers at the same addresses, which no kernel can
                       // use.
  bool behind_others;  // An integrated GPU and a discrete one are listed after it.
  bool special_memory; // Its first memory type is one that needs a feature.
  bool lacks_int64, lacks_float64, lacks_buffer_float_add, lacks_shared_float_add, lacks_subgroups;
  uint32_t most_groups, most_allocations;
  uint64_t largest_buffer;
  // If `matrix_threads` is not 0, it has cooperative matrices of one shape, in subgroups of that
  // size. A module that uses them is counted, and fails.
  uint32_t matrix_threads, matrix_shape[3], shared_bytes;
  int32_t matrix_types[2]; // Of the factors and of the sums.
  bool has_fast_dot_products;
  // If not 0, the dispatches after the first are single blocks of so many, and run last to first.
  uint32_t reversed_blocks;

  // What exists now, and what has happened.
  int instances, devices, allocations;
  int submits, dispatches, barriers, waits, fences, sets;
  int buffer_float_adds, shared_float_adds, subgroup_adds; // Instructions in all modules.
  int matrix_modules, dot_products;
  bool asked_for_portability, enabled_matrices;
} Shim;
extern Shim shim;

// The handles of the two devices that `behind_others` adds.
enum { SHIM_INTEGRATED = 1, SHIM_DISCRETE = 2 };

#endif
