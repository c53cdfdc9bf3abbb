// What the steps of the runner share. runner.c takes them in order.
#ifndef WEFT_COMPILER_RUNNER_INTERNAL_H
#define WEFT_COMPILER_RUNNER_INTERNAL_H

#include "compiler/runner/formats.h"
#include "compiler/runner/runner.h"

#include <setjmp.h>

// One of the C function's arguments.
typedef struct Slot {
  const struct halide_filter_argument_t *declared;
  struct Slot *leader; // The first element of its tuple, whose shape it has; or itself.

  // From the command line.
  bool has_value;
  struct halide_scalar_value_t value;
  const char *path;
  Array asked; // Its first few extents, and perhaps their origins.
  bool has_origin;

  Decoded file; // Of an input.
  Array array;  // Gets its shape, and later its strides and memory.
  halide_buffer_t buffer;
  halide_dimension_t dim[ARRAY_DIMENSIONS];
} Slot;

// In seconds a call.
typedef struct Timing {
  double first, fastest, lower_quartile, median, upper_quartile, slowest;
  int samples, calls_a_sample;
} Timing;

typedef struct Runner {
  const RunnerJob *job;
  Arena arena;
  Arena files; // The inputs as they were read, until they are converted.
  jmp_buf escape;
  int status;
  Vec(Slot) slots;
  void **arguments;
  const Slot *colour_source; // The input whose colour space the outputs get, or null.
  ColourSpace colour;
  bool json;
  double seconds;
  Timing timing;
} Runner;

enum { RUNNER_FAILED = 1, RUNNER_MISUSED = 2 };

__attribute__((format(printf, 3, 4))) _Noreturn void runner_fail(Runner *r, int status,
                                                                 const char *format, ...);
__attribute__((format(printf, 1, 2))) void runner_warn(const char *format, ...);
// After the runtime has reported why: lists the arguments, and fails.
_Noreturn void runner_fail_call(Runner *r);
bool runner_has_feature(const Runner *r, const char *feature);

static inline bool slot_is_input(const Slot *s) {
  return s->declared->kind == halide_argument_kind_input_buffer;
}
static inline bool slot_is_output(const Slot *s) {
  return s->declared->kind == halide_argument_kind_output_buffer;
}
static inline bool slot_is_buffer(const Slot *s) { return slot_is_input(s) || slot_is_output(s); }
// The extent after `~` or a constant one after `=`, or else 0.
static inline int32_t slot_typical(const Slot *s, int d) {
  const int64_t *const *estimates = s->declared->buffer_estimates;
  return estimates && estimates[2 * d + 1] ? (int32_t)*estimates[2 * d + 1] : 0;
}

// words.c
void runner_read_words(Runner *r);

// transfer.c
void runner_check_paths(Runner *r);
void runner_read_inputs(Runner *r); // Gives shapes to those that come from files.
void runner_fill_inputs(Runner *r);
void runner_save_outputs(Runner *r);

// call.c
// Asks what the slots' shapes need. The answer is in the `dim` of `only`, or if that is null, of
// every buffer. False if the pipeline refuses.
bool runner_query(Runner *r, const Slot *only);
// Queries, and counts the positions along the dimensions of inputs that are needed but missing.
// `counts` says which inputs matter. INT64_MAX if the pipeline refuses.
int64_t runner_shortfall(Runner *r, bool (*counts)(const Slot *));
void runner_allocate(Runner *r);
double runner_time_calls(Runner *r, int calls); // In seconds, until the device has finished.
void runner_fetch_outputs(Runner *r);
void runner_leave_devices(Runner *r);

// sizes.c
void runner_choose_shapes(Runner *r);

// print.c
const char *runner_declaration(Runner *r, const Slot *slot); // As in "src: u8[_, _]".
void runner_list_arguments(Runner *r, Text *text);
void runner_describe_results(Runner *r, Text *text);

#endif
