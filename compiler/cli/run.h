// What `weft import --compare` shares with `weft run` and `weft bench`.
#ifndef WEFT_COMPILER_CLI_RUN_H
#define WEFT_COMPILER_CLI_RUN_H

#include "compiler/cli/words.h"
#include "compiler/runner/runner.h"

// Gives the job the compiled pipeline and its runtime, does it, and returns the exit code.
int load_and_run(Arena *arena, const Request *request, const Compilation *compiled, RunnerJob job);

#endif
