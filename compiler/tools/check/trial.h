// A trial: one call of a compiled pipeline, with what it should give.
//
// This part of the checker needs only the runtime and array.c, so that trials can be saved and run
// on a machine that has the device but not the compiler.
#ifndef WEFT_COMPILER_TOOLS_CHECK_TRIAL_H
#define WEFT_COMPILER_TOOLS_CHECK_TRIAL_H

#include "compiler/runner/array.h"

#include <stdio.h>

enum { TRIAL_DIMENSIONS = ARRAY_DIMENSIONS, TRIAL_TEXT = 2048 };

// How far an element may be from the expected one. Other values mean 2^(slack - SLACK_ONE).
enum {
  SLACK_NONE,      // The same bits, or both NaN.
  SLACK_ZERO_SIGN, // Also zeros of either sign.
  SLACK_ONE = 1100,
  SLACK_ANY = 4000,
};

// One argument of the C function.
typedef struct TrialArgument {
  char name[96];
  int32_t kind; // A halide_argument_kind_t.
  struct halide_type_t type;
  int32_t dimensions;
  int32_t min[TRIAL_DIMENSIONS], extent[TRIAL_DIMENSIONS], stride[TRIAL_DIMENSIONS];
  int32_t free_from; // The strides of this dimension and later ones are varied from run to run.
  int32_t stride_multiple[TRIAL_DIMENSIONS], alignment; // As declared, or 0.
  bool is_in_place;
  bool is_short;  // It has checked reads, and lacks part of what a bounds query answers.
  uint64_t seed;  // If not 0, its contents are what trial_fill makes.
  uint32_t limit; // If not 0, integers among those are below this, and floats below 1.
  // If not 0, the hash of an output's exact elements, which are then left out of `data`.
  uint64_t digest;
  // A scalar, an input or the expected output: no gaps, and the first dimension innermost.
  uint8_t *data;
  uint16_t *slack; // For each element of an output.
  uint8_t *before; // Likewise, what an output that is updated in place starts with.
} TrialArgument;

// What a buffer holds when the call starts, or null if that is nothing.
static inline uint8_t *trial_contents(const TrialArgument *a) {
  return a->kind == halide_argument_kind_output_buffer ? a->before : a->data;
}
static inline bool trial_is_read(const TrialArgument *a) {
  return a->kind == halide_argument_kind_input_buffer || a->is_in_place;
}

// The coordinates of an element of `data`.
static inline void trial_point(const TrialArgument *a, size_t index, int32_t *point) {
  for (int d = 0; d < a->dimensions; d++) {
    point[d] = (int32_t)(a->min[d] + (int64_t)(index % (size_t)a->extent[d]));
    index /= (size_t)a->extent[d];
  }
}

typedef struct Trial {
  char call[TRIAL_TEXT]; // As a `#:` line would give it.
  char note[256];        // Appended to the message of any failure.
  bool must_fail;
  char words[256];        // What the error must say, or its code, separated by spaces.
  uint64_t excused;       // The error codes that are acceptable, as trial_excuse bits.
  bool may_read_outside;  // So is the failure of a checked read.
  uint32_t scratch_bytes; // If not 0, a larger block is refused.
  float seconds;          // If not 0, it may well be too costly, and gets this long.
  int32_t count;
  TrialArgument *arguments;
} Trial;

static inline uint64_t trial_excuse(int code) { return (uint64_t)1 << -code; }

typedef enum TrialResult {
  TRIAL_PASSED,
  TRIAL_OUTSIDE,   // A checked read failed, as it may.
  TRIAL_REFUSED,   // With an error that was expected or excused.
  TRIAL_WRONG,     // An output has a wrong value.
  TRIAL_TOO_LARGE, // It failed for want of more scratch memory than a trial gives.
  TRIAL_FAILED,
} TrialResult;

// The runtime's setters, however they were linked.
typedef struct TrialRuntime {
  __typeof__(halide_set_error_handler) *set_error_handler;
  __typeof__(halide_set_custom_malloc) *set_malloc;
  __typeof__(halide_set_custom_free) *set_free;
  __typeof__(halide_set_custom_do_par_for) *set_do_par_for;
  halide_do_par_for_t default_do_par_for;
} TrialRuntime;

size_t trial_elements(const TrialArgument *argument);
static inline size_t trial_element_bytes(const TrialArgument *a) { return (a->type.bits + 7U) / 8; }
Number trial_number(Element type, uint64_t bits);
uint64_t trial_element(const TrialArgument *argument, const uint8_t *data, size_t index);
// Whether element `index` of an output may have these bits.
bool trial_accepts(const TrialArgument *output, size_t index, uint64_t bits);
// Writes "name(3, -1)" for element `index`.
void trial_name_element(const TrialArgument *argument, size_t index, char *text, size_t size);
// Fills a buffer's contents from its seed. Each element depends on its coordinates, not on the
// shape.
void trial_fill(TrialArgument *input);
uint64_t trial_hash(uint64_t a, uint64_t b);
// The hash of those elements of `data` that must be exact.
uint64_t trial_digest(const TrialArgument *output, const uint8_t *data);

// `small` leaves out the exact elements of outputs, so a failure cannot name its coordinate.
bool trial_write(const Trial *trial, bool small, FILE *file);
// False at the end of the file. trial_free releases what this allocates.
bool trial_read(Trial *trial, FILE *file);
void trial_free(Trial *trial);

// Routes the runtime's errors, scratch memory and parallel loops through the checker.
void trial_hook(const TrialRuntime *runtime);
// Whether the device works. If not, `message` says why.
bool trial_has_device(const struct halide_device_interface_t *device, char message[TRIAL_TEXT]);
// Calls `entry` in several layouts, against guard pages, so a faulty pipeline may crash.
TrialResult trial_run(const Trial *trial, int (*entry)(void **), char message[TRIAL_TEXT]);

#endif
