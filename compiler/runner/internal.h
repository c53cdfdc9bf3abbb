// What the steps of `run` and `bench` share. runner.c takes them in order.
#ifndef WEFT_COMPILER_RUNNER_INTERNAL_H
#define WEFT_COMPILER_RUNNER_INTERNAL_H

#include "compiler/runner/formats.h"
#include "compiler/runner/harness.h"
#include "compiler/runner/runner.h"

#include <setjmp.h>
#include <string.h>

// One of the harness's arguments, with what the command line adds to it.
typedef struct Slot {
  HarnessArg *arg;
  const struct halide_filter_argument_t *declared; // The argument's.
  bool has_value;                                  // Of a scalar.
  const char *source, *destination;                // Paths. One that is updated in place has both.
  Decoded file;                                    // The source.
} Slot;

typedef struct Runner {
  const RunnerJob *job;
  Arena arena;
  Arena files; // The inputs as they were read, until they are converted.
  jmp_buf escape;
  int status;
  Harness harness;
  Vec(Slot) slots;
  const Slot *colour_source; // The input whose colour space the outputs get, or null.
  ColourSpace colour;
  bool json;
  double seconds;    // For bench to measure for.
  double first_call; // How long that took.
  Timing timing;
} Runner;

enum { RUNNER_FAILED = 1, RUNNER_MISUSED = 2 };

__attribute__((format(printf, 3, 4))) _Noreturn void runner_fail(Runner *r, int status,
                                                                 const char *format, ...);
__attribute__((format(printf, 1, 2))) void runner_warn(const char *format, ...);
// The runtime has reported why, so this only lists the arguments.
void runner_fail_on_error(Runner *r, int code);
void runner_measure(Runner *r, Timing *timing);

static inline bool slot_is_input(const Slot *s) { return arg_is_input(s->arg); }
static inline bool slot_is_read(const Slot *s) { return arg_is_read(s->arg); }
// The first argument may be this, which is not the user's to see.
static inline bool slot_is_context(const Slot *s) {
  return !strcmp(s->declared->name, "__user_context");
}
static inline bool slot_is_output(const Slot *s) { return arg_is_output(s->arg); }
static inline bool slot_is_buffer(const Slot *s) { return arg_is_buffer(s->arg); }

// words.c
void runner_read_words(Runner *r);

// transfer.c
void runner_check_paths(Runner *r);
void runner_read_inputs(Runner *r); // Gives shapes to those that come from files.
void runner_fill_inputs(Runner *r);
void runner_save_outputs(Runner *r);

// print.c
const char *runner_declaration(Runner *r, const Slot *slot); // As in "src: u8[_, _]".
void runner_list_arguments(Runner *r, Text *text);
void runner_describe_results(Runner *r, Text *text);
// With an SI prefix, as in "12.3 ms".
const char *runner_quantity(Runner *r, double value, const char *unit);

// peer.c
void runner_check_peer(Runner *r);
bool runner_compare(Runner *r, Text *text); // Says whether the results agree.

#endif
