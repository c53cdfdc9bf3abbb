// Reads the symbol tables of ELF, Mach-O and COFF.
#include "backends/object/symbols.h"

#include "backends/object/elf_reader.h"

#include <string.h>

static void add_elf_symbols(Ir *ir, Bytes object, ObjectSymbolList *list) {
  ElfFile file = elf_read(object);
  for (int i = 1; i < file.symbol_count; i++) {
    const Elf64_Sym *s = &file.symbols[i];
    if (ELF64_ST_BIND(s->st_info) != STB_LOCAL)
      ir_push(ir, list, {file.symbol_names + s->st_name, s->st_shndx != SHN_UNDEF});
  }
}

// A little-endian word at any address.
static uint32_t word_at(const char *at) {
  uint32_t word = 0;
  memcpy(&word, at, sizeof word);
  return word;
}

static void add_mach_o_symbols(Ir *ir, Bytes object, ObjectSymbolList *list) {
  enum { HEADER_BYTES = 32, LC_SYMTAB = 2, SYMBOL_BYTES = 16, N_EXT = 1, N_TYPE = 0xe };
  typedef struct Command {
    uint32_t kind, bytes, symbols, symbol_count, names;
  } Command;
  const char *file = object.data;
  const Command *table = (const void *)(file + HEADER_BYTES);
  while (table->kind != LC_SYMTAB) table = (const void *)((const char *)table + table->bytes);
  for (size_t i = 0; i < table->symbol_count; i++) {
    const char *symbol = file + table->symbols + i * SYMBOL_BYTES, type = symbol[4];
    if (type & N_EXT) ir_push(ir, list, {file + table->names + word_at(symbol), type & N_TYPE});
  }
}

static void add_coff_symbols(Ir *ir, Bytes object, ObjectSymbolList *list) {
  enum { TABLE_AT = 8, COUNT_AT = 12, SHORT_NAME_BYTES = 8, EXTERNAL = 2, WEAK_EXTERNAL = 105 };
  typedef struct __attribute__((packed)) Record {
    char name[SHORT_NAME_BYTES]; // Or four zeros, and where a longer one is after the table.
    uint32_t value;
    int16_t section, type;
    uint8_t storage, more_records;
  } Record;
  const char *file = object.data;
  const Record *first = (const void *)(file + word_at(file + TABLE_AT));
  const Record *end = first + word_at(file + COUNT_AT);
  for (const Record *r = first; r < end; r += 1 + r->more_records) {
    if (r->storage != EXTERNAL && r->storage != WEAK_EXTERNAL) continue;
    const char *name = *r->name
                           ? arena_string(&ir->arena, r->name, strnlen(r->name, SHORT_NAME_BYTES))
                           : (const char *)end + word_at(r->name + 4);
    ir_push(ir, list, {name, r->section > 0});
  }
}

ObjectSymbolList object_symbols(Ir *ir, ObjectFormat format, Bytes object) {
  ObjectSymbolList list = {0};
  switch (format) {
  case OBJECT_ELF: add_elf_symbols(ir, object, &list); break;
  case OBJECT_MACH_O: add_mach_o_symbols(ir, object, &list); break;
  case OBJECT_COFF: add_coff_symbols(ir, object, &list); break;
  }
  return list;
}
