// What generated code calls in the runtime. Users want weft_runtime.h instead.
//
// Every `int` result is 0 or a negative error code that has already been reported through
// halide_error. Integer parameters are int32_t or int64_t alone, so that callers need no
// extension attributes.
//
// A program may link libraries of several releases, and gets each function from any one of them. So
// what a released function does never changes: new work goes in a function with a new name.
#ifndef WEFT_ABI_H
#define WEFT_ABI_H

#include "weft_gpu_abi.h"
#include "weft_traits.h"

#include <stdint.h>

struct halide_buffer_t;
struct halide_filter_metadata_t;

// ---- Entry checks. The runtime walks tables, so that a pipeline needs little code for them.

// What a pipeline does with one argument. Scalars and the user context have no bits.
enum {
  WEFT_ARGUMENT_USED = 1,   // A buffer that is read, written or measured. Others are ignored.
  WEFT_ARGUMENT_TWIN = 2,   // A later element of a tuple: shaped like the argument before it.
  WEFT_ARGUMENT_HOST = 4,   // Host code reads or writes its elements.
  WEFT_ARGUMENT_DEVICE = 8, // Kernels read or write its elements.
};

// Target features that the runtime acts on.
enum {
  WEFT_FLAG_DEBUG = 1,
  WEFT_FLAG_LARGE_BUFFERS = 2,
  WEFT_FLAG_NO_ASSERTS = 4,
  WEFT_FLAG_NO_BOUNDS_QUERY = 8,
  WEFT_FLAG_GPU = 16, // The pipeline can copy a device-dirty buffer back by itself.
  WEFT_FLAG_PROFILE = 32,
};

#define WEFT_ANY INT64_MIN

// What a call needs of one dimension of one buffer.
typedef struct weft_need {
  int64_t min, max; // Inclusive. If max < min in any dimension, nothing of the buffer is needed.
  int64_t extent;   // A declared extent, with origin 0, or WEFT_ANY.
  int64_t stride;   // A declared stride, or WEFT_ANY.
} weft_need;

enum { WEFT_BOUNDS_QUERY = 1 };

// `values` has a slot for each argument of `metadata`: a buffer's address, or a scalar's bits
// (zero-extended). Checks what must hold before shapes are read: null, type, dimensions, negative
// extents. Returns 0, an error, or WEFT_BOUNDS_QUERY.
int weft_check_arguments(void *user_context, const struct halide_filter_metadata_t *metadata,
                         const uint64_t *values, const uint8_t *uses, int32_t flags);

// Checks scalars against the ranges in `metadata`, and host addresses against their alignments. The
// code relies on the ranges, so those are checked in a bounds query and without asserts too.
int weft_check_values(void *user_context, const struct halide_filter_metadata_t *metadata,
                      const uint64_t *values, const uint8_t *uses, int32_t flags);

// For a buffer with WEFT_TRAIT_FITTED, before weft_check_buffers: first the bounds of each
// dimension in order, and then the strides. The last parameters are declared values, or WEFT_ANY.
// In a real call these check the buffer. In a bounds query they put the answer in it, and in
// `needs` for weft_check_buffers to repeat. A free stride steps over those that came before it.
int weft_fit_bounds(void *user_context, const struct halide_filter_metadata_t *metadata,
                    const uint64_t *values, const uint8_t *uses, int32_t flags, weft_need *needs,
                    int32_t argument, int32_t dimension, int64_t min, int64_t extent);
int weft_fit_stride(void *user_context, const struct halide_filter_metadata_t *metadata,
                    const uint64_t *values, const uint8_t *uses, int32_t flags, weft_need *needs,
                    int32_t argument, int32_t dimension, int64_t stride);

// `needs` has a row for each dimension of each buffer argument, unused ones too, in order. In a
// bounds query, fills in the query buffers and returns WEFT_BOUNDS_QUERY. Otherwise checks bounds,
// declared shapes, sizes, coordinates past INT32_MAX, dirty flags, null hosts and overlaps.
int weft_check_buffers(void *user_context, const struct halide_filter_metadata_t *metadata,
                       const uint64_t *values, const uint8_t *uses, int32_t flags,
                       const weft_need *needs);

// Reports "PIPELINE: message" and returns `code`.
int weft_fail(void *user_context, const struct halide_filter_metadata_t *metadata, int32_t code,
              const char *message);

// ---- Host memory and threads

// Scratch memory for the function `name`, through halide_malloc: 64-byte aligned, and readable for
// 64 bytes past its end. A negative or absurd size is an error. Reports and returns null on
// failure.
void *weft_scratch_take(void *user_context, int64_t bytes, const char *name);
void weft_scratch_return(void *user_context, void *block);

// All ones if an output of this size may still be in the cache when the call returns, and else 0.
int64_t weft_stays_cached(int64_t bytes);

// Whether this process may use AMX's tile registers. The first call asks the system for them.
int32_t weft_request_tiles(void);

// Parallel loops call halide_do_par_for, on Windows by way of weft_do_par_for.

// ---- Several targets in one library

// Instruction sets that both the CPU and the OS support. Each x86 bit stands for all that the
// target feature of that name implies.
enum {
  WEFT_CPU_SSE41 = 1 << 0,
  WEFT_CPU_AVX = 1 << 1,
  WEFT_CPU_F16C = 1 << 2,
  WEFT_CPU_FMA = 1 << 3,
  WEFT_CPU_AVX2 = 1 << 4, // With BMI1, BMI2, LZCNT and MOVBE.
  WEFT_CPU_AVX512 = 1 << 5,
  WEFT_CPU_AVX512_SKYLAKE = 1 << 6,
  WEFT_CPU_AVX512_CANNONLAKE = 1 << 7,
  WEFT_CPU_AVX512_ZEN4 = 1 << 8,
  WEFT_CPU_AVX512_SAPPHIRERAPIDS = 1 << 10,
  WEFT_CPU_AVXVNNI = 1 << 11,
  WEFT_CPU_ARM_DOT_PROD = 1 << 12,
  WEFT_CPU_ARM_FP16 = 1 << 13,
  WEFT_CPU_ARM_BF16 = 1 << 14,
  WEFT_CPU_ARM_I8MM = 1 << 15,
};
int32_t weft_cpu_features(void);

typedef struct weft_candidate {
  const char *target;
  weft_gpu_module *module; // Null if it has no kernels.
  int32_t cpu_features;
} weft_candidate;

// Constant but for `state`, which starts null and is the runtime's.
typedef struct weft_choice {
  void *state;
  const char *pipeline;
  const weft_candidate *candidates;
  int32_t count;
} weft_choice;

// The index of the first candidate whose CPU features are present and whose module loads on a
// device, decided once. The last is taken if no other is, or an error if the CPU cannot run it.
int weft_choose(void *user_context, weft_choice *choice);

// The body of `const char *NAME_target(const char **why)`: the chosen target, or null. `why` may be
// null, and receives a line for each target that was passed over.
const char *weft_chosen(weft_choice *choice, const char **why);

// ---- The profiler. Names are constant strings. Kernels and device scratch need no calls.
//
// A call:            t = now(); ...; weft_profile_call(metadata, t)
// A stage:           t = now(); ...; weft_profile_stage(metadata, "f", enclosing stage or "", t)
// A parallel loop in f:   around it, weft_profile_stage(metadata, "", "f", t)
//                     in each task,  weft_profile_stage(metadata, "f", "", t)
// Time since `t` is added to `stage` and taken from `parent`, so each is left with its own, summed
// over threads.
int64_t weft_profile_now(void);
void weft_profile_call(const struct halide_filter_metadata_t *metadata, int64_t since);
void weft_profile_stage(const struct halide_filter_metadata_t *metadata, const char *stage,
                        const char *parent, int64_t since);

// weft_scratch_take, with the bytes counted against the stage `name` until they are returned.
void *weft_profile_take(void *user_context, const struct halide_filter_metadata_t *metadata,
                        int64_t bytes, const char *name);

#endif
