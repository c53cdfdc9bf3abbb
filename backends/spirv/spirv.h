// The Vulkan back end: turns one kernel into one SPIR-V module.
#ifndef WEFT_BACKENDS_SPIRV_SPIRV_H
#define WEFT_BACKENDS_SPIRV_SPIRV_H

#include "ir/core/stmt.h"

// What goes into the kernel's row of the weft_kernel table.
typedef struct SpirvKernel {
  const uint32_t *words; // `code`, which must be aligned to 4 bytes.
  int word_count;
  int module_words; // How many of those are SPIR-V. Constant tables follow.
  int32_t needs;
  int32_t shared_bytes;           // As laid out here, which may differ from the function's.
  int all_words;                  // With the other forms, which follow `word_count` words.
  const struct SpirvKernel *next; // The first of them, or null: fallbacks, upgrades, the baseline.
  bool is_baseline;
  int spilled_bytes, first_report; // As in weft_vk_baseline.
} SpirvKernel;

// The result has passed SPIRV-Tools' validator. Reports errors through `ir`. The runtime relies on
// the row's `slots` being the function's `access`.
SpirvKernel spirv_compile(Ir *ir, const Device *gpu, const Function *kernel);
// The same, for listings: each statement's mark is given as a line number.
SpirvKernel spirv_compile_with_lines(Ir *ir, const Device *gpu, const Function *kernel);

// Appends text that spirv-as reads.
void spirv_disassemble(Ir *ir, const SpirvKernel *kernel, Text *out);

#endif
