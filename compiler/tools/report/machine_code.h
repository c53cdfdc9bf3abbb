// A module's assembly, PTX or SPIR-V, with the statement that each line came from.
#ifndef WEFT_COMPILER_TOOLS_REPORT_MACHINE_CODE_H
#define WEFT_COMPILER_TOOLS_REPORT_MACHINE_CODE_H

#include "ir/core/print.h"

// What ptxas says of a kernel. A figure that its log lacks is NaN.
typedef struct KernelUsage {
  double registers, spilled_bytes, stack_bytes;
} KernelUsage;

// Lines have the mark of their statement, or 0.
typedef struct MachineCode {
  PrintedLines host, device;
  KernelUsage *usage; // One for each kernel; null if ptxas did not run, or failed.
  int capability;     // The compute capability that ptxas compiled for.
} MachineCode;

// `function` is the C function's name.
const MachineCode *machine_code_of(Ir *ir, const Module *module, const char *function);

#endif
