// Links object files into this process, for the commands that run pipelines and for Python.
#ifndef WEFT_BACKENDS_LLVM_JIT_H
#define WEFT_BACKENDS_LLVM_JIT_H

#include "backends/object/bytes.h"

#include <stdbool.h>

// A set of objects that share one name space. One thread at a time may use it and its parent.
typedef struct Jit Jit;

typedef struct JitOptions {
  Jit *parent;       // Asked for what the objects leave undefined, before the C library. Optional.
  bool is_permanent; // It will never be destroyed, so its code may register handlers for fork().
} JitOptions;

// Copies the objects. Null on failure, with the reason added to `problem`.
Jit *jit_create(BytesList objects, JitOptions options, Text *problem);

// Finds a symbol here or in the parent, and links the objects that it needs. Null on failure, with
// the reason added to `problem` unless that is null. Once an object has failed to link, all lookups
// fail.
void *jit_symbol(Jit *jit, const char *name, Text *problem);

// Unloads the code. Takes null too.
void jit_destroy(Jit *jit);

#endif
