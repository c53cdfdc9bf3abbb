// Finds the sections and symbols of an ELF object.
#include "backends/object/elf_reader.h"

ElfFile elf_read(Bytes object) {
  ElfFile file = {.bytes = object.data, .header = object.data};
  file.sections = (const void *)(file.bytes + file.header->e_shoff);
  for (int i = 0; i < file.header->e_shnum; i++) {
    const Elf64_Shdr *s = &file.sections[i];
    if (s->sh_type != SHT_SYMTAB) continue;
    file.symbols = (const void *)(file.bytes + s->sh_offset);
    file.symbol_count = (int)(s->sh_size / sizeof(Elf64_Sym));
    file.symbol_names = file.bytes + file.sections[s->sh_link].sh_offset;
  }
  return file;
}
