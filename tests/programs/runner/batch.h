// Writes a batch: a folder of compiled pipelines and their trials, whose run.sh needs only `cc`.
#ifndef WEFT_TESTS_PROGRAMS_RUNNER_BATCH_H
#define WEFT_TESTS_PROGRAMS_RUNNER_BATCH_H

#include "compiler/tools/check/check.h"

// Makes the folder, with the runtime for `target` and the runner's sources. Null, or what failed.
const char *batch_start(Arena *arena, const char *folder, const char *target);
// Adds a pipeline, under the name of its function.
void batch_add(const char *folder, const Check *check, const Compilation *compiled, Loader *loader,
               Report *report);

#endif
