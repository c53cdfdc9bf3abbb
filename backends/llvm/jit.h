// Links object files into this process.
#ifndef WEFT_BACKENDS_LLVM_JIT_H
#define WEFT_BACKENDS_LLVM_JIT_H

#include "backends/object/bytes.h"

#include <stdbool.h>

typedef struct Jit Jit;

// On failure, these two add the reason to `problem`. Objects are copied, and may call the C
// library. `lasting` stays until the end.
Jit *jit_create(Bytes lasting, Text *problem);
// Unloads the object that was added before, if there is one.
bool jit_replace(Jit *jit, Bytes object, Text *problem);

// Links on first use. Null on failure, with the reason added to `problem` unless that is null.
void *jit_symbol(Jit *jit, const char *name, Text *problem);
void jit_destroy(Jit *jit);

#endif
