// Runs NVIDIA's assembler, for the feature cuda_cubin and for the HTML page. It is the one program
// that Weft ever runs.
#ifndef WEFT_COMPILER_DRIVER_PTXAS_H
#define WEFT_COMPILER_DRIVER_PTXAS_H

#include "backends/object/bytes.h"
#include "ir/core/context.h"

// Machine code for devices of that capability. Reports errors through `ir`.
Bytes ptxas_assemble(Ir *ir, const char *ptx, int capability);
// What it says of each kernel's registers and spills; null if it is missing or fails.
const char *ptxas_describe(Ir *ir, const char *ptx, int capability);

#endif
