// See coff.h.
#include "backends/object/coff.h"

#include <stdint.h>
#include <string.h>

enum { SHORT_NAME_BYTES = 8, ABSOLUTE = -1, EXTERNAL = 2, STATIC = 3, WEAK_EXTERNAL = 105 };

typedef struct Header {
  uint16_t machine, section_count;
  uint32_t time, table, record_count;
} Header;

typedef struct __attribute__((packed)) Record {
  union {
    char name[SHORT_NAME_BYTES];
    struct {
      uint32_t zero, long_name; // Where it is, after the table.
    };
  };
  uint32_t value;
  int16_t section, type;
  uint8_t storage, more_records;
} Record;

static Record *first_record(const Header *file) { return (Record *)((char *)file + file->table); }

#define each_record(r, file)                                                                       \
  for (Record *r = first_record(file); r < first_record(file) + (file)->record_count;              \
       r += 1 + r->more_records)

ObjectSymbolList coff_symbols(Ir *ir, Bytes object) {
  const Header *file = object.data;
  const char *long_names = (const char *)(first_record(file) + file->record_count);
  ObjectSymbolList list = {0};
  each_record (r, file) {
    if (r->storage != EXTERNAL && r->storage != WEAK_EXTERNAL) continue;
    const char *name = r->zero
                           ? arena_string(&ir->arena, r->name, strnlen(r->name, SHORT_NAME_BYTES))
                           : long_names + r->long_name;
    ir_push(ir, &list, {name, r->section > 0});
  }
  return list;
}

Bytes coff_without_fltused(Ir *ir, Bytes object) {
  Header *file = arena_copy(&ir->arena, object.data, object.length);
  each_record (r, file) {
    if (memcmp(r->name, "_fltused", SHORT_NAME_BYTES) != 0) continue;
    r->section = ABSOLUTE;
    r->storage = STATIC;
  }
  return (Bytes){file, object.length};
}
