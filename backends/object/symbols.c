// Reads the symbol tables of ELF and Mach-O. coff.c reads COFF's.
#include "backends/object/symbols.h"

#include "backends/object/coff.h"
#include "backends/object/elf_reader.h"

static ObjectSymbolList elf_symbols(Ir *ir, Bytes object) {
  ElfFile file = elf_read(object);
  ObjectSymbolList list = {0};
  for (int i = 1; i < file.symbol_count; i++) {
    const Elf64_Sym *s = &file.symbols[i];
    if (ELF64_ST_BIND(s->st_info) != STB_LOCAL)
      ir_push(ir, &list, {file.symbol_names + s->st_name, s->st_shndx != SHN_UNDEF});
  }
  return list;
}

static ObjectSymbolList mach_o_symbols(Ir *ir, Bytes object) {
  enum { HEADER_BYTES = 32, LC_SYMTAB = 2, N_EXT = 1, N_TYPE = 0xe };
  typedef struct Command {
    uint32_t kind, bytes, symbols, symbol_count, names;
  } Command;
  typedef struct Record {
    uint32_t name;
    uint8_t type;
    uint64_t value;
  } Record;
  const char *file = object.data;
  const Command *table = (const void *)(file + HEADER_BYTES);
  while (table->kind != LC_SYMTAB) table = (const void *)((const char *)table + table->bytes);
  const Record *first = (const void *)(file + table->symbols);
  ObjectSymbolList list = {0};
  for (const Record *r = first; r < first + table->symbol_count; r++)
    if (r->type & N_EXT) ir_push(ir, &list, {file + table->names + r->name, r->type & N_TYPE});
  return list;
}

ObjectSymbolList object_symbols(Ir *ir, ObjectFormat format, Bytes object) {
  return (format == OBJECT_ELF    ? elf_symbols
          : format == OBJECT_COFF ? coff_symbols
                                  : mach_o_symbols)(ir, object);
}
