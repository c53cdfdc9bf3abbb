// What the linker knows a pipeline's functions as in C++.
#ifndef WEFT_BACKENDS_INTERFACE_MANGLE_H
#define WEFT_BACKENDS_INTERFACE_MANGLE_H

#include "backends/interface/signature.h"

// In each, `has_const_context` says whether a user context is a `const void *` or a `void *`.

// For GCC and Clang. An int64_t is a `long` on Linux and Android, and elsewhere a `long long`.
const char *mangle_itanium(Ir *ir, const Signature *signature, PublicFunction which,
                           bool has_const_context, bool int64_is_long);
const char *mangle_microsoft(Ir *ir, const Signature *signature, PublicFunction which,
                             bool has_const_context);

#endif
