// Changes to the PTX that LLVM has written.
#ifndef WEFT_BACKENDS_LLVM_NVPTX_TEXT_H
#define WEFT_BACKENDS_LLVM_NVPTX_TEXT_H

#include "ir/core/stmt.h"

// Replaces the instructions that NVIDIA's assembler gets wrong, and sets the `.target`. If the text
// is not as expected, with `kernel_count` kernels, that is an internal error.
const char *nvptx_patch(Ir *ir, const Target *target, const char *ptx, int kernel_count);

// What follows the `.version`, `.target` and `.address_size` that a module starts with.
const char *nvptx_skip_header(Ir *ir, const char *ptx);

// `line`, which the runtime turns into `older` on those of the target's devices that are below
// `capability`.
const char *nvptx_or_below(Ir *ir, const Target *target, const char *line, int capability,
                           const char *older);

// nvptx_versions.c
// The module's joined PTX, with each kernel hidden from the devices that cannot compile it.
const char *nvptx_with_versions(Ir *ir, const Module *module, const char *ptx);

#endif
