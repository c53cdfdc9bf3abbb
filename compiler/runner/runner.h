// `weft run` and `weft bench`: run or time a compiled pipeline on files.
//
// They are built on the harness, which the other tools share; see harness.h. Nothing in this folder
// needs the compiler, so it is also a library to link with a generated archive, and weft_runner.h
// is that library's header. The manual has users compile *.c here, so it has no subfolders.
#ifndef WEFT_COMPILER_RUNNER_RUNNER_H
#define WEFT_COMPILER_RUNNER_RUNNER_H

#include "compiler/files.h"
#include "runtime/include/weft_runtime.h"

// Another compiler's build of the same pipeline, with a runtime of its own.
typedef struct RunnerPeer {
  const char *name;
  int (*call)(void **arguments);
  const struct halide_filter_metadata_t *metadata;
  halide_error_handler_t (*set_error_handler)(halide_error_handler_t handler);
  bool is_exact; // No float is involved, so the results must be the same to the bit.
} RunnerPeer;

typedef struct RunnerJob {
  bool bench;
  const char *const *words; // NAME=VALUE for the pipeline's arguments, and the runner's flags.
  int word_count;
  const char *const *other_names; // That a misspelt NAME may have been meant as.
  int other_name_count;
  Paths sources;          // Which no output may replace.
  const RunnerPeer *peer; // If set, bench compares the two.

  int (*call)(void **arguments);
  const struct halide_filter_metadata_t *metadata;
  // From the copy of the runtime that the pipeline uses.
  halide_error_handler_t (*set_error_handler)(halide_error_handler_t handler);
  halide_print_t (*set_print)(halide_print_t handler);
  int (*thread_count)(void);
  void (*report_profile)(void *user_context);
  void (*reset_profile)(void);
} RunnerJob;

// Prints results and errors, and returns the exit code.
int runner_execute(const RunnerJob *job);

// The lines of `--help` about `words`.
extern const char runner_help[];

#endif
