// Makes the `object` output, which is one file, from the objects that a static library keeps apart.
#ifndef WEFT_BACKENDS_OBJECT_ELF_MERGE_H
#define WEFT_BACKENDS_OBJECT_ELF_MERGE_H

#include "backends/object/bytes.h"
#include "ir/core/context.h"

// Joins objects, as `ld -r` does. The first `pipeline_count` are the pipeline's, and their hidden
// symbols become local. The rest are the runtime's, and their symbols become weak, so that a
// program may link several objects that each hold the runtime.
Bytes elf_merge(Ir *ir, BytesList objects, int pipeline_count);

#endif
