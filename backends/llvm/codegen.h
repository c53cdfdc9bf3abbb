// Machine code for x86-64, AArch64 and CUDA, through LLVM. This and jit.h are all that the rest of
// Weft sees of it.
#ifndef WEFT_BACKENDS_LLVM_CODEGEN_H
#define WEFT_BACKENDS_LLVM_CODEGEN_H

#include "backends/interface/signature.h"
#include "backends/object/bytes.h"
#include "backends/spirv/spirv.h"

// The pipeline as lowered for one of its targets.
typedef struct Variant {
  const Module *module;
  const char *ptx; // With CUDA kernels; codegen_functions sets it.
  // The caller sets these before codegen_interface:
  Bytes cubin;              // Optional.
  const SpirvKernel *spirv; // With Vulkan, one for each kernel.
} Variant;

// The host code that one job compiled. It becomes a member of the static library.
typedef struct Part {
  const Variant *variant; // Null for the interface.
  Bytes object, bitcode;
} Part;

typedef struct Codegen {
  Ir *ir;
  Signature signature;
  Vec(Variant) variants; // With several, a call goes to the first that the machine can run.
  bool wants_objects, wants_listings, unoptimized;
  bool wants_one_module; // For codegen_one_object.
  bool wants_lines;      // Listings and PTX give each statement's mark as a line number.
  Vec(Part) parts;       // Symbols that they share are hidden, and named `FUNCTION.something`.
} Codegen;

// Compiles each variant's functions and kernels, on as many threads as there are cores. The result
// does not depend on that number.
void codegen_functions(Codegen *codegen);
// Adds what callers link against, the metadata, and the tables that hold the device code.
void codegen_interface(Codegen *codegen);

typedef enum Listing { LISTING_ASSEMBLY, LISTING_LLVM_ASSEMBLY, LISTING_BITCODE } Listing;

// One variant's host code, with the interface if it is the only variant.
Bytes codegen_listing(Codegen *codegen, const Variant *variant, Listing listing);

// Compiles all the parts, and the runtime's bitcode unless that is empty, as one object file.
Bytes codegen_one_object(Codegen *codegen, const Target *target, Bytes runtime);

// As in "19.1.4".
const char *codegen_llvm_version(void);

#endif
