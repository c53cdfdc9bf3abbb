// Writes the GNU `ar` format, with its symbol index and with no dates or owners.
//
//   "!<arch>\n"  "/": the index  "//": the members' names  the members
#include "backends/object/archive.h"

#include "backends/object/elf_reader.h"

#include <string.h>

enum { HEADER_BYTES = 60 };

static const char magic[] = "!<arch>\n";

static size_t stored_bytes(size_t length) { return HEADER_BYTES + length + length % 2; }

static void add_member(Text *out, const char *name, Bytes bytes) {
  text_format(out, "%-16s%-12d%-6d%-6d%-8d%-10zu`\n", name, 0, 0, 0, 644, bytes.length);
  text_append(out, bytes.data, bytes.length);
  if (bytes.length % 2) text_add(out, "\n");
}

static void add_big_endian(Text *out, size_t value) {
  uint8_t bytes[] = {(uint8_t)(value >> 24), (uint8_t)(value >> 16), (uint8_t)(value >> 8),
                     (uint8_t)value};
  text_append(out, bytes, sizeof bytes);
}

Bytes archive_write(Ir *ir, MemberList members) {
  Text names = {&ir->arena}, symbols = {&ir->arena};
  size_t *name_offsets = ir_array(ir, size_t, members.count);
  Vec(size_t) places = {0}; // For each symbol, how far its member is from the first.
  size_t place = 0;
  for (int i = 0; i < members.count; i++) {
    const Member *member = &members.items[i];
    name_offsets[i] = names.length;
    // A name ends at a slash or a line end, so it cannot hold one.
    text_format(&names, "%.*s/\n", (int)strcspn(member->name, "/\n"), member->name);
    ElfSymbolList globals = elf_global_symbols(ir, member->bytes);
    vec_each (symbol, globals) {
      if (!symbol->defined) continue;
      text_append(&symbols, symbol->name, strlen(symbol->name) + 1);
      ir_push(ir, &places, place);
    }
    place += stored_bytes(member->bytes.length);
  }

  size_t index_bytes = 4 + 4 * (size_t)places.count + symbols.length;
  size_t first = strlen(magic) + stored_bytes(index_bytes) + stored_bytes(names.length);
  if (first + place > UINT32_MAX) ir_limit(ir, (Pos){0}, "the library would be larger than 4 GiB");
  Text index = {&ir->arena};
  add_big_endian(&index, (size_t)places.count);
  vec_each (at, places) add_big_endian(&index, first + *at);
  text_append(&index, text_string(&symbols), symbols.length);

  Text out = {&ir->arena};
  text_add(&out, magic);
  add_member(&out, "/", bytes_of_text(&index));
  add_member(&out, "//", bytes_of_text(&names));
  for (int i = 0; i < members.count; i++)
    add_member(&out, ir_format(ir, "/%zu", name_offsets[i]), members.items[i].bytes);
  return bytes_of_text(&out);
}
