// Reads 64-bit ELF objects. They come from LLVM, so they are trusted, and start at an address that
// is a multiple of 8.
#ifndef WEFT_BACKENDS_OBJECT_ELF_READER_H
#define WEFT_BACKENDS_OBJECT_ELF_READER_H

#include "backends/object/bytes.h"

#include <elf.h>

typedef struct ElfFile {
  const char *bytes;
  const Elf64_Ehdr *header;
  const Elf64_Shdr *sections;
  const Elf64_Sym *symbols;
  const char *symbol_names;
  int symbol_count;
} ElfFile;

ElfFile elf_read(Bytes object);

#endif
