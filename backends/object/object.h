// The little that Weft does with 64-bit ELF objects. They come from LLVM, so they are trusted, and
// start at an address that is a multiple of 8.
#ifndef WEFT_BACKENDS_OBJECT_OBJECT_H
#define WEFT_BACKENDS_OBJECT_OBJECT_H

#include "backends/object/bytes.h"
#include "ir/core/context.h"

#include <stdint.h>

typedef struct ElfSymbol {
  const char *name;
  bool defined;
} ElfSymbol;

typedef Vec(ElfSymbol) ElfSymbolList;

// The symbols that are not local.
ElfSymbolList elf_global_symbols(Ir *ir, Bytes object);

// Links objects into one, as `ld -r` does. A hidden symbol that is defined by one of the first
// `own` objects becomes local. Those that the rest define become weak, so that a program may link
// several objects that each hold the runtime.
Bytes elf_merge(Ir *ir, BytesList objects, int own);

#endif
