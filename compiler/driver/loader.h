// Runs compiled pipelines in this process, with no C toolchain and no files.
#ifndef WEFT_COMPILER_DRIVER_LOADER_H
#define WEFT_COMPILER_DRIVER_LOADER_H

#include "compiler/driver/driver.h"

// Holds one copy of the runtime, which its pipelines share, and one pipeline at a time.
typedef struct Loader Loader;
typedef int ArgvFunction(void **arguments);

// On failure, these two return null and add the reason to `problem`.
Loader *loader_create(Text *problem);
// Loads the OUTPUT_LOADABLE of a compilation for this machine's architecture, in place of the one
// before, and gives its NAME_argv. The compilation may then be destroyed.
ArgvFunction *loader_add(Loader *loader, const Compilation *compilation, Text *problem);

// The address of a function of the runtime ("halide_set_error_handler") or of the pipeline, or
// null.
void *loader_symbol(Loader *loader, const char *name);

// Stops the runtime's threads and frees the loader. Buffers must have left their devices by then.
void loader_destroy(Loader *loader);

#endif
