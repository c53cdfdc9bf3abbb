// The machine to compile for, and Halide's grammar for naming it.
#ifndef WEFT_IR_TARGET_TARGET_H
#define WEFT_IR_TARGET_TARGET_H

#include "ir/core/type.h"
#include "ir/support/arena.h"

typedef enum Arch { ARCH_X86_64, ARCH_ARM_64 } Arch;

// Those that the compiler acts on.
typedef enum Feature {
  FEATURE_SSE41,
  FEATURE_AVX,
  FEATURE_F16C,
  FEATURE_FMA,
  FEATURE_AVX2,
  FEATURE_AVXVNNI,
  FEATURE_AVX512,
  FEATURE_AVX512_SKYLAKE,
  FEATURE_AVX512_CANNONLAKE,
  FEATURE_AVX512_ZEN4,
  FEATURE_AVX512_SAPPHIRERAPIDS,
  FEATURE_ARM_DOT_PROD,
  FEATURE_ARM_FP16,
  FEATURE_CUDA,
  FEATURE_CUDA_CUBIN,
  FEATURE_VULKAN,
  FEATURE_STRICT_FLOAT,
  FEATURE_USER_CONTEXT,
  FEATURE_NO_RUNTIME,
  FEATURE_NO_ASSERTS,
  FEATURE_NO_BOUNDS_QUERY,
  FEATURE_LARGE_BUFFERS,
  FEATURE_DEBUG,
  FEATURE_PROFILE,
  FEATURE_ASAN,
  FEATURE_COUNT
} Feature;

typedef struct Target {
  Arch arch;
  uint64_t features;   // A bit for each, implied ones included.
  int cuda_capability; // With CUDA, as in 80.
  int cuda_oldest;     // The oldest that must work. Below the other, if no capability was named.
  const char *name;    // In canonical form.
  const char *tune;    // The CPU to order instructions for, as in "znver3", or null.
} Target;

static inline bool target_has(const Target *t, Feature f) { return t->features >> f & 1; }
static inline bool target_has_gpu(const Target *t) {
  return target_has(t, FEATURE_CUDA) || target_has(t, FEATURE_VULKAN);
}

// Reads one target. Returns null, or what is wrong with it.
const char *target_parse(Arena *arena, const char *text, Target *target);
// How many values of `type` fill one of the CPU's vectors, or on a GPU target 16 bytes.
int target_lanes(const Target *target, Type type);
// Whether this machine's processor can run its host code.
bool target_runs_here(const Target *target);
// The WEFT_FLAG bits for the runtime.
int target_runtime_flags(const Target *target);

#endif
