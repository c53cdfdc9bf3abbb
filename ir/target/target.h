// The machine to compile for, and Halide's grammar for naming it.
#ifndef WEFT_IR_TARGET_TARGET_H
#define WEFT_IR_TARGET_TARGET_H

#include "ir/core/type.h"
#include "ir/support/arena.h"
#include "ir/target/device.h"
#include "ir/target/platform.h"

// The CUDA capabilities that bring an instruction which PTX for older devices must do without.
enum { CUDA_F64_ADD = 60, CUDA_DOT_PRODUCTS = 61 };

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
  FEATURE_ARM_BF16,
  FEATURE_ARM_I8MM,
  FEATURE_CUDA,
  FEATURE_CUDA_CUBIN,
  FEATURE_CUDA_TF32,
  FEATURE_VULKAN,
  FEATURE_STRICT_FLOAT,
  FEATURE_USER_CONTEXT,
  FEATURE_MANGLING,
  FEATURE_NO_RUNTIME,
  FEATURE_NO_ASSERTS,
  FEATURE_NO_BOUNDS_QUERY,
  FEATURE_LARGE_BUFFERS,
  FEATURE_DEBUG,
  FEATURE_PROFILE,
  FEATURE_ASAN,
  FEATURE_COUNT
} Feature;

// Figures that a target may give for its devices, as in `cores_8`.
typedef enum Figure {
  FIGURE_CORES,
  FIGURE_L1_KIB,
  FIGURE_L2_KIB,
  FIGURE_L3_MIB,
  FIGURE_GPU_PROCESSORS,
  FIGURE_GPU_L2_MIB,
  FIGURE_GPU_GBPS,
  FIGURE_GPU_F64_RATIO,
  FIGURE_COUNT
} Figure;

typedef struct Target {
  Arch arch;
  Os os;
  const Platform *platform;
  uint64_t features;   // A bit for each, implied ones included.
  int cuda_capability; // With CUDA, as in 80.
  // The oldest that must work: less than `cuda_capability` if the target names none.
  int cuda_oldest;
  const char *name;          // In canonical form.
  const char *tune;          // The CPU to order instructions for, as in "znver3", or null.
  int figures[FIGURE_COUNT]; // 0 where it gives none.
  Device cpu;
  Device gpu; // All zeros if there is none.
} Target;

static inline bool target_has(const Target *t, Feature f) { return t->features >> f & 1; }
static inline bool target_has_gpu(const Target *t) { return t->gpu.is_gpu; }
// The device that a schedule for this target is made for.
static inline const Device *target_device(const Target *t) {
  return target_has_gpu(t) ? &t->gpu : &t->cpu;
}

// Reads one target. Returns null, or what is wrong with it.
const char *target_parse(Arena *arena, const char *text, Target *target);
// Whether a part of a target gives a Figure.
bool target_word_is_figure(const char *word);
// The same architecture and system, with no GPU and none of its features but `kept`.
Target target_baseline(const Target *target, uint64_t kept);
// How many values of `type` fill a vector of target_device.
int target_lanes(const Target *target, Type type);
// Whether this machine's processor can run its host code.
bool target_runs_here(const Target *target);
// The WEFT_FLAG bits for the runtime.
int target_runtime_flags(const Target *target);

#endif
