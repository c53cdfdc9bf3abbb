// Writes the three dialects of `ar`, each with an index of symbols and with no dates or owners.
//
//   GNU's        "!<arch>\n"  "/": the index                         "//": the names  the members
//   Microsoft's  "!<arch>\n"  "/": the same  "/": a sorted index     "//": the names  the members
//   Apple's      "!<arch>\n"  "__.SYMDEF": the index     the members, each starting with its name
#include "backends/object/archive.h"

#include "backends/object/symbols.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_BYTES = 60, APPLE_ALIGNMENT = 8 };

static const char magic[] = "!<arch>\n";

typedef struct Entry {
  const char *symbol;
  int member;
} Entry;

typedef struct Archive {
  Ir *ir;
  ObjectFormat format;
  Text members, names;
  Vec(size_t) places; // How far each member is from the first.
  Vec(Entry) index;
} Archive;

static void add_header(Text *out, const char *name, size_t bytes) {
  text_format(out, "%-16s%-12d%-6d%-6d%-8d%-10zu`\n", name, 0, 0, 0, 644, bytes);
}

static void add_member(Text *out, const char *name, Bytes bytes) {
  add_header(out, name, bytes.length);
  text_append(out, bytes.data, bytes.length);
  if (bytes.length % 2) text_add(out, "\n");
}

static void add_padded(Text *out, const void *data, size_t length, size_t padded) {
  text_append(out, data, length);
  text_append(out, (char[APPLE_ALIGNMENT]){0}, padded - length);
}

// Its linker maps objects where they lie, so both the name and the object are padded.
static void add_apple_member(Text *out, const char *name, Bytes bytes) {
  size_t name_bytes = strlen(name) + (-(HEADER_BYTES + strlen(name)) % APPLE_ALIGNMENT);
  size_t object_bytes = bytes.length + (-bytes.length % APPLE_ALIGNMENT);
  add_header(out, arena_format(out->arena, "#1/%zu", name_bytes), name_bytes + object_bytes);
  add_padded(out, name, strlen(name), name_bytes);
  add_padded(out, bytes.data, bytes.length, object_bytes);
}

static void add_object(Archive *a, const Member *member) {
  ObjectSymbolList symbols = object_symbols(a->ir, a->format, member->bytes);
  vec_each (symbol, symbols)
    if (symbol->defined) ir_push(a->ir, &a->index, {symbol->name, a->places.count});
  ir_push(a->ir, &a->places, a->members.length);
  // A name ends at a slash or a line end, so it cannot hold one.
  const char *name = ir_format(a->ir, "%.*s%s", (int)strcspn(member->name, "/\n"), member->name,
                               a->format == OBJECT_COFF ? ".obj" : ".o");
  if (a->format == OBJECT_MACH_O) {
    add_apple_member(&a->members, name, member->bytes);
    return;
  }
  add_member(&a->members, ir_format(a->ir, "/%zu", a->names.length), member->bytes);
  text_append(&a->names, name, strlen(name) + (a->format == OBJECT_COFF));
  if (a->format == OBJECT_ELF) text_add(&a->names, "/\n");
}

static void add_big_endian(Text *out, size_t value) {
  text_append(out, &(uint32_t){__builtin_bswap32((uint32_t)value)}, sizeof(uint32_t));
}

static void add_little_endian(Text *out, size_t value) {
  text_append(out, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static void add_symbol_names(Text *out, const Entry *entries, int count) {
  for (int i = 0; i < count; i++)
    text_append(out, entries[i].symbol, strlen(entries[i].symbol) + 1);
}

// In these three, `first` is where the first object is in the archive.
static Bytes gnu_index(const Archive *a, size_t first) {
  Text out = {&a->ir->arena};
  add_big_endian(&out, (size_t)a->index.count);
  vec_each (entry, a->index) add_big_endian(&out, first + a->places.items[entry->member]);
  add_symbol_names(&out, a->index.items, a->index.count);
  return bytes_of_text(&out);
}

static int by_symbol(const void *a, const void *b) {
  const Entry *x = a, *y = b;
  int order = strcmp(x->symbol, y->symbol);
  return order ? order : x->member - y->member;
}

static Bytes sorted_index(const Archive *a, size_t first) {
  if (a->places.count > UINT16_MAX)
    ir_limit(a->ir, (Pos){0}, "the library would have more than %d members", UINT16_MAX);
  Entry *sorted = arena_copy(&a->ir->arena, a->index.items, sizeof(Entry) * (size_t)a->index.count);
  qsort(sorted, (size_t)a->index.count, sizeof *sorted, by_symbol);
  // It is searched by halving, so a constant that several members define is listed once.
  int count = 0;
  for (int i = 0; i < a->index.count; i++)
    if (!count || strcmp(sorted[i].symbol, sorted[count - 1].symbol) != 0)
      sorted[count++] = sorted[i];
  Text out = {&a->ir->arena};
  add_little_endian(&out, (size_t)a->places.count);
  vec_each (place, a->places) add_little_endian(&out, first + *place);
  add_little_endian(&out, (size_t)count);
  for (int i = 0; i < count; i++)
    text_append(&out, &(uint16_t){(uint16_t)(sorted[i].member + 1)}, sizeof(uint16_t));
  add_symbol_names(&out, sorted, count);
  return bytes_of_text(&out);
}

static Bytes apple_index(const Archive *a, size_t first) {
  Text out = {&a->ir->arena};
  add_little_endian(&out, 2 * sizeof(uint32_t) * (size_t)a->index.count);
  size_t name_bytes = 0;
  vec_each (entry, a->index) {
    add_little_endian(&out, name_bytes);
    add_little_endian(&out, first + a->places.items[entry->member]);
    name_bytes += strlen(entry->symbol) + 1;
  }
  add_little_endian(&out, name_bytes + (-name_bytes % APPLE_ALIGNMENT)); // With its padding.
  add_symbol_names(&out, a->index.items, a->index.count);
  return bytes_of_text(&out);
}

// All that comes before the first object. Its length does not depend on `first`.
static Text preamble(const Archive *a, size_t first) {
  Text out = {&a->ir->arena};
  text_add(&out, magic);
  if (a->format == OBJECT_MACH_O) {
    add_apple_member(&out, "__.SYMDEF", apple_index(a, first));
    return out;
  }
  add_member(&out, "/", gnu_index(a, first));
  if (a->format == OBJECT_COFF) add_member(&out, "/", sorted_index(a, first));
  add_member(&out, "//", bytes_of_text(&a->names));
  return out;
}

Bytes archive_write(Ir *ir, ObjectFormat format, MemberList members) {
  Archive a = {ir, format, {&ir->arena}, {&ir->arena}};
  vec_each (member, members) add_object(&a, member);
  size_t first = preamble(&a, 0).length;
  if (first + a.members.length > UINT32_MAX)
    ir_limit(ir, (Pos){0}, "the library would be larger than 4 GiB");
  Text out = preamble(&a, first);
  text_append(&out, text_string(&a.members), a.members.length);
  return bytes_of_text(&out);
}
