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

ElfSymbolList elf_global_symbols(Ir *ir, Bytes object) {
  ElfFile file = elf_read(object);
  ElfSymbolList list = {0};
  for (int i = 1; i < file.symbol_count; i++) {
    const Elf64_Sym *s = &file.symbols[i];
    if (ELF64_ST_BIND(s->st_info) != STB_LOCAL)
      ir_push(ir, &list, {file.symbol_names + s->st_name, s->st_shndx != SHN_UNDEF});
  }
  return list;
}
