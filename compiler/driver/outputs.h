// Saves a compilation's outputs, all of them or none.
#ifndef WEFT_COMPILER_DRIVER_OUTPUTS_H
#define WEFT_COMPILER_DRIVER_OUTPUTS_H

#include "compiler/driver/driver.h"

// Makes the folder if it is missing. With a `depfile` path, also writes there which sources the
// outputs came from. On failure, adds the reason to `problem` and leaves earlier files as they
// were. It never replaces a source or a hand-written file, and keeps a copy of another tool's.
bool outputs_save(const Compilation *compilation, const char *folder, const char *depfile,
                  Text *problem);

// Whether an output of that kind, which is not a schedule, may go there. Adds to `files` the copy
// that must be kept first, if any, or else the reason to `problem`.
bool output_may_replace(OutputKind kind, const char *path, NewFiles *files, Text *problem);

// The path that an output is saved under.
const char *output_path(Arena *arena, const char *folder, const Output *output);

#endif
