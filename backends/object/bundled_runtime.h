// The runtime's object files, which were compiled when Weft was built and are part of the compiler.
#ifndef WEFT_BACKENDS_OBJECT_BUNDLED_RUNTIME_H
#define WEFT_BACKENDS_OBJECT_BUNDLED_RUNTIME_H

#include "backends/object/archive.h"
#include "ir/target/target.h"

MemberList bundled_runtime(Ir *ir, Arch arch);
// weft_runtime.h.
Member bundled_runtime_header(void);

#endif
