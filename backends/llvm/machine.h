// What differs between x86-64, AArch64 and NVPTX, for the shared translation to ask.
#ifndef WEFT_BACKENDS_LLVM_MACHINE_H
#define WEFT_BACKENDS_LLVM_MACHINE_H

#include "backends/llvm/unit.h"

struct Translator;

typedef struct Machine {
  // Gives LLVM's names for the CPU and its features.
  void (*name_processor)(const Unit *u, const char **processor, Text *features);
  // Optional: adds attributes to a function that is being defined.
  void (*prepare_function)(const Unit *u, Value function);
  // Optional: converts floats to the integer type `to`, saturating, with 0 for NaN.
  Value (*float_to_int)(const Unit *u, Value value, Type from, Type to);
  // Optional: translates `e` if it is an instruction that only this machine has, or else gives
  // null.
  Value (*own_instruction)(struct Translator *t, Expr e);
  // Optional: whether the machine has fast instructions for these, on vectors of `type`.
  bool (*has_masked_access)(const Unit *u, Type type);
  bool (*has_gather)(const Unit *u, Type type, bool is_masked, bool is_cold);
} Machine;

extern const Machine x86_machine, aarch64_machine, nvptx_machine;

// expr.c. Applies an intrinsic that takes exactly `width` lanes to the vector `a`, and to a vector
// or a scalar `b` if that is not null. `overload` is null unless the intrinsic has several types.
Value call_by_registers(const Unit *u, const char *name, LLVMTypeRef overload, int width, Value a,
                        Value b);

#endif
