// Reads source files as editors save them, and names the cause when one is not Weft text at all.
#include "compiler/front/reader.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool try_or_recover(Reader *reader, void (*work)(void *), void *data) {
  Diagnostics *diag = &reader->ir->diag;
  int before = diag->list.count;
  if (diag_try(diag, work, data)) return true;
  for (int i = before; i < diag->list.count; i++) {
    Severity severity = diag->list.items[i].severity;
    reader->stopped |= severity == DIAG_LIMIT || severity == DIAG_BUG;
  }
  if (!reader->stopped && diag->errors - reader->first_error >= MAX_ERRORS) {
    diag_report(diag, DIAG_NOTE, (Pos){0}, "stopping after %d errors", MAX_ERRORS);
    reader->stopped = true;
  }
  if (reader->stopped) diag_escape(diag);
  return false;
}

static bool has_mark(const char *bytes, size_t length, const char *prefix, size_t count) {
  return length >= count && !memcmp(bytes, prefix, count);
}

// What the bytes are, if not UTF-8 text.
static const char *other_encoding(const char *bytes, size_t length) {
  if (has_mark(bytes, length, "\xff\xfe\0\0", 4) || has_mark(bytes, length, "\0\0\xfe\xff", 4))
    return "saved as UTF-32";
  if (has_mark(bytes, length, "\xff\xfe", 2) || has_mark(bytes, length, "\xfe\xff", 2) ||
      (length >= 4 && !bytes[0] == !bytes[2] && !bytes[1] == !bytes[3] && !bytes[0] != !bytes[1]))
    return "saved as UTF-16";
  if (has_mark(bytes, length, "{\\rtf", 5)) return "rich text (RTF)";
  return length && memchr(bytes, 0, length) ? "binary data (it has zero bytes)" : NULL;
}

const Source *source_from(Reader *reader, const char *path, const char *bytes, size_t length) {
  Ir *ir = reader->ir;
  Source *source = ir_new(ir, Source);
  *source = (Source){ir_format(ir, "%s", path), ""};
  Pos start = {source, 0, 1};
  reader->bytes += length;
  if (reader->bytes > MAX_SOURCE_BYTES)
    ir_limit(ir, start, "the source is larger than the limit of %d MiB", MAX_SOURCE_BYTES >> 20);
  const char *encoding = other_encoding(bytes, length);
  if (encoding) ir_error(ir, start, "this file is %s; save it as plain UTF-8 text", encoding);

  char *text = arena_alloc(&ir->arena, length + 1);
  if (length && bytes[length - 1] == '\x1a') length--; // The end-of-file mark of DOS tools.
  for (size_t i = has_mark(bytes, length, "\xef\xbb\xbf", 3) ? 3 : 0; i < length; i++) {
    if (bytes[i] != '\r')
      text[source->length++] = bytes[i];
    else if (i + 1 == length || bytes[i + 1] != '\n')
      text[source->length++] = '\n';
  }
  source->text = text;
  return source;
}

typedef struct Reading {
  Ir *ir;
  FILE *file;
  Text bytes;
} Reading;

// A pipe has no size to ask for, and a device may have no end.
static void read_to_limit(void *data) {
  Reading *r = data;
  char chunk[8192];
  while (r->bytes.length <= MAX_SOURCE_BYTES && !feof(r->file) && !ferror(r->file))
    text_append(&r->bytes, chunk, fread(chunk, 1, sizeof chunk, r->file));
}

const Source *source_read(Reader *reader, const char *path) {
  Ir *ir = reader->ir;
  Reading r = {ir, fopen(path, "rbe"), {&ir->arena}};
  if (!r.file) return NULL;
  bool had_memory = diag_try(&ir->diag, read_to_limit, &r);
  int error = ferror(r.file) ? errno : 0;
  (void)fclose(r.file);
  if (!had_memory) diag_escape(&ir->diag);
  errno = error;
  return error ? NULL : source_from(reader, path, text_string(&r.bytes), r.bytes.length);
}

// Looks at how lines begin, where none of these could be Weft. Only asked after an error.
static const char *other_language(const Source *source) {
  static const struct {
    const char *start, *language;
  } signs[] = {
      {"#include <", "C++"},
      {"#include \"", "C++"},
      {"using namespace ", "C++"},
      {"Halide::", "C++"},
      {"Func ", "C++"},
      {"Var ", "C++"},
      {"RDom ", "C++"},
      {"Expr ", "C++"},
      {"ImageParam ", "C++"},
      {"Input<", "C++"},
      {"Output<", "C++"},
      {"Buffer<", "C++"},
      {"void generate(", "C++"},
      {"import halide", "Python"},
      {"@hl.", "Python"},
  };
  for (const char *line = source->text; *line; line += strcspn(line, "\n")) {
    line += strspn(line, " \t\n");
    for (int i = 0; i < COUNT_OF(signs); i++)
      if (!strncmp(line, signs[i].start, strlen(signs[i].start))) return signs[i].language;
  }
  return NULL;
}

void report_syntax(Reader *reader, Pos pos, const char *message) {
  Ir *ir = reader->ir;
  const char *language = other_language(pos.source);
  if (language) {
    reader->stopped = true;
    ir_error(ir, pos,
             "this looks like Halide's %s, which Weft does not read; a Weft file declares no "
             "Func or Var, and looks like 'pipeline name(src: u8[x, y]) -> (dst: u8[x, y]) "
             "{ dst(x, y) = src(x, y) }'",
             language);
  }
  diag_report(&ir->diag, DIAG_ERROR, pos, "%s", message);
  if (ir->diag.errors - reader->first_error >= MAX_ERRORS) diag_escape(&ir->diag);
}
