// Collecting messages, and showing them with the source line and a caret.
#include "ir/support/diagnostics.h"

#include <stdlib.h>
#include <string.h>

// A longer line is shown as a window around the caret.
enum { WINDOW_BYTES = 160 };

void diag_report(Diagnostics *diag, Severity severity, Pos pos, const char *format, ...) {
  va_list args;
  va_start(args, format);
  const char *message = arena_vformat(&diag->arena, format, args);
  va_end(args);
  diag->errors += severity_fails(severity);
  vec_each (old, diag->list) {
    if (old->pos.source == pos.source && old->pos.offset == pos.offset &&
        !strcmp(old->message, message))
      return;
  }
  vec_push(&diag->arena, &diag->list, (Diagnostic){severity, pos, message});
}

_Noreturn void diag_escape(Diagnostics *diag) {
  if (!diag->escape) abort();
  longjmp(*diag->escape, 1);
}

bool diag_try(Diagnostics *diag, void (*work)(void *), void *data) {
  jmp_buf here;
  jmp_buf *outer = diag->escape;
  diag->escape = &here;
  if (setjmp(here)) {
    diag->escape = outer;
    return false;
  }
  work(data);
  diag->escape = outer;
  return true;
}

const Diagnostic *diag_first_error(const Diagnostics *diag) {
  vec_each (d, diag->list)
    if (severity_fails(d->severity)) return d;
  return NULL;
}

static bool ends_line(char c) { return c == '\n' || c == '\r'; }
static bool continues_character(char c) { return (c & 0xc0) == 0x80; }

static int line_start(Pos pos) {
  const char *text = pos.source->text;
  int start = pos.offset;
  while (start > 0 && !ends_line(text[start - 1])) start--;
  bool has_bom = start == 0 && pos.offset >= 3 && !memcmp(text, "\xef\xbb\xbf", 3);
  return has_bom ? 3 : start;
}

int pos_column(Pos pos) {
  int column = 1;
  for (int i = line_start(pos); i < pos.offset; i++)
    column += !continues_character(pos.source->text[i]);
  return column;
}

static void render_line(Pos pos, Text *out) {
  const char *text = pos.source->text;
  int start = line_start(pos), end = pos.offset;
  if (pos.offset - start > WINDOW_BYTES) start = pos.offset - WINDOW_BYTES / 2;
  while (start < pos.offset && continues_character(text[start])) start++;
  while ((size_t)end < pos.source->length && !ends_line(text[end]) &&
         (end - pos.offset < WINDOW_BYTES ||
          (continues_character(text[end]) && end - pos.offset < WINDOW_BYTES + 3)))
    end++;
  for (int i = start; i < end; i++) {
    bool is_control = ((unsigned char)text[i] < ' ' && text[i] != '\t') || text[i] == 0x7f;
    text_append(out, is_control ? "?" : text + i, 1);
  }
  text_add(out, "\n");
  for (int i = start; i < pos.offset; i++)
    if (!continues_character(text[i])) text_add(out, text[i] == '\t' ? "\t" : " ");
  text_add(out, "^\n");
}

void diag_render(const Diagnostics *diag, Text *out) {
  static const char *const labels[] = {"note", "warning", "error", "error", "internal error"};
  vec_each (d, diag->list) {
    if (d->pos.source)
      text_format(out, "%s:%d:%d: ", d->pos.source->path, d->pos.line, pos_column(d->pos));
    else
      text_add(out, "weft: ");
    text_format(out, "%s: %s\n", labels[d->severity], d->message);
    if (d->pos.source) render_line(d->pos, out);
    if (d->severity == DIAG_BUG) text_add(out, "This is a bug in Weft. Please report it.\n");
  }
}
