// The runtime's object files, which were compiled when Weft was built and are part of the compiler.
#ifndef WEFT_BACKENDS_OBJECT_BUNDLED_RUNTIME_H
#define WEFT_BACKENDS_OBJECT_BUNDLED_RUNTIME_H

#include "backends/object/archive.h"

MemberList bundled_runtime(Ir *ir, const Platform *platform);
// All of it as one LLVM module, for the platforms whose objects Weft cannot merge.
Bytes bundled_runtime_bitcode(const Platform *platform);
// weft_runtime.h.
Member bundled_runtime_header(void);

#endif
