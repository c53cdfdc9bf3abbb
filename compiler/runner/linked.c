// The way into the runner for a program that links a generated archive, and so has its runtime.
#include "compiler/runner/runner.h"
#include "compiler/runner/weft_runner.h"

#include <stdio.h>
#include <string.h>

int weft_runner_main(int argc, char **argv, int (*call)(void **),
                     const struct halide_filter_metadata_t *metadata) {
  bool wants_help = false;
  for (int i = 1; i < argc; i++) wants_help |= !strcmp(argv[i], "--help") || !strcmp(argv[i], "-h");
  if (wants_help || argc < 2 || (strcmp(argv[1], "run") && strcmp(argv[1], "bench"))) {
    fprintf(wants_help ? stdout : stderr,
            "Usage: %s run|bench [NAME=VALUE ...] [flags]\n\nRuns or times the pipeline %s.\n\n%s",
            argc ? argv[0] : "PROGRAM", metadata->name, runner_help);
    return wants_help ? 0 : 2;
  }
  RunnerJob job = {.bench = !strcmp(argv[1], "bench"),
                   .words = (const char *const *)argv + 2,
                   .word_count = argc - 2,
                   .call = call,
                   .metadata = metadata,
                   .set_error_handler = halide_set_error_handler,
                   .set_print = halide_set_custom_print,
                   .thread_count = halide_get_num_threads,
                   .report_profile = halide_profiler_report,
                   .reset_profile = halide_profiler_reset};
  return runner_execute(&job);
}
