// Shrinking knows nothing of the language but its brackets. Most of what it tries does not compile,
// which is found out quickly.
#include "tests/fuzz/shrink.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct Shrinker {
  Arena *arena;
  const char *text;
  StillFails *still_fails;
  void *data;
} Shrinker;

static bool try_text(Shrinker *s, const char *text) {
  if (!strcmp(text, s->text) || !s->still_fails(s->data, text)) return false;
  s->text = text;
  return true;
}

static bool try_replacing(Shrinker *s, size_t from, size_t to, const char *with, size_t length) {
  return try_text(
      s, arena_format(s->arena, "%.*s%.*s%s", (int)from, s->text, (int)length, with, s->text + to));
}

static const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return line + (*line != 0);
}

static const char *line_at(const char *text, int number) {
  while (--number > 0) text = next_line(text);
  return text;
}

const char *without_line(Arena *arena, const char *text, int number) {
  const char *start = line_at(text, number), *end = start;
  int depth = 0;
  do {
    for (const char *next = next_line(end); end < next; end++)
      depth += (*end == '{') - (*end == '}');
  } while (depth > 0 && *end);
  return arena_format(arena, "%.*s%s", (int)(start - text), text, end);
}

static int count_lines(const char *text) {
  int count = 0;
  for (; *text; text = next_line(text)) count++;
  return count;
}

static bool is_word(char c) { return isalnum((unsigned char)c) || c == '_'; }

// Drops an argument, along with its value in the call.
static const char *without_argument(Arena *arena, const char *text, int number) {
  const char *name = line_at(text, number);
  name += strspn(name, " ");
  size_t length = strcspn(name, ":\n");
  text = without_line(arena, text, number);
  const char *call = strstr(text, "\n#:");
  const char *at = call && name[length] == ':'
                       ? strstr(call, arena_format(arena, " %.*s=", (int)length, name))
                       : NULL;
  return at ? arena_format(arena, "%.*s%s", (int)(at - text), text, at + 1 + strcspn(at + 1, " \n"))
            : text;
}

// Drops every line that starts with the same name as this one: a function and its directives.
static const char *without_name(Arena *arena, const char *text, int number) {
  const char *name = line_at(text, number);
  name += strspn(name, " ");
  size_t length = 0;
  while (is_word(name[length])) length++;
  for (int line = count_lines(text); length && line > 0; line--) {
    const char *start = line_at(text, line);
    start += strspn(start, " ");
    if (!strncmp(start, name, length) && !is_word(start[length]))
      text = without_line(arena, text, line);
  }
  return text;
}

static void drop_lines(Shrinker *s) {
  for (int line = count_lines(s->text); line > 0; line--) {
    const char *start = line_at(s->text, line);
    if (!*start || !strncmp(start, "#:", 2) || !strncmp(start, "#sweep", 6) ||
        !strncmp(start, "  schedule", 10))
      continue;
    if (!try_text(s, without_argument(s->arena, s->text, line)))
      try_text(s, without_name(s->arena, s->text, line));
  }
}

static size_t closing(const char *text, size_t open) {
  for (int depth = 0; text[open]; open++) {
    depth += (text[open] == '(' || text[open] == '[') - (text[open] == ')' || text[open] == ']');
    if (!depth) break;
  }
  return open;
}

// The length of the comma or spaced operator at `text`, or 0.
static size_t separator(const char *text) {
  if (!strncmp(text, ", ", 2)) return 2;
  if (!strncmp(text, " over ", 6) || !strncmp(text, " where ", 7))
    return 2 + strcspn(text + 1, " ");
  size_t length = *text == ' ' ? strspn(text + 1, "+-*/%&|^<>=!") : 0;
  return length && text[length + 1] == ' ' ? length + 2 : 0;
}

// Replaces `name(a, b + c)` by one of its parts, or drops a part from it.
static bool simplify_group(Shrinker *s, size_t open) {
  const char *text = s->text;
  size_t start = open, close = closing(text, open), end = close + 1;
  if (!text[close] || memchr(text + open, '\n', close - open)) return false;
  while (start && is_word(text[start - 1])) start--;
  bool directive = start && text[start - 1] == '.',
       left_side = start >= 3 && text[start - 3] == '\n';
  if (text[end] == '.' && isdigit((unsigned char)text[end + 1])) end += 2;
  bool cast = open - start >= 2 && open - start <= 4 && strchr("iufb", text[start]) &&
              isdigit((unsigned char)text[open - 1]);
  if (!directive && !left_side && close - open > 2) {
    if (try_replacing(s, start, end, "1", 1) || try_replacing(s, start, end, "x", 1)) return true;
    if (cast && try_replacing(s, open + 1, close, "x", 1)) return true;
  }
  for (size_t from = open + 1, before = open + 1, at = from; at <= close; at++) {
    if (text[at] == '(' || text[at] == '[') at = closing(text, at) + 1;
    size_t gap = at < close ? separator(text + at) : 0;
    if (!gap && at < close) continue;
    if (!directive && !left_side && try_replacing(s, start, end, text + from, at - from))
      return true;
    if (before < from && try_replacing(s, before, at, "", 0)) return true;
    if (before == from && gap && try_replacing(s, from, at + gap, "", 0)) return true;
    before = at;
    from = at + gap;
    at = from - (gap != 0);
  }
  return false;
}

static void simplify_expressions(Shrinker *s) {
  for (size_t at = 0; s->text[at]; at++) {
    const char *here = s->text + at;
    if (!strncmp(here, " where ", 7)) try_replacing(s, at, at + strcspn(here, "\n"), "", 0);
    if (!strncmp(here, " stride ", 8)) try_replacing(s, at, at + strcspn(here, ",]"), "", 0);
    if (*here == '@') try_replacing(s, at, at + strcspn(here, " \n"), "", 0);
    if (s->text[at] != '(' || !simplify_group(s, at)) continue;
    // Goes back to before the name, where the replacement starts.
    do at--;
    while (at >= strlen(s->text) || is_word(s->text[at]));
  }
}

static void shrink_call(Shrinker *s) {
  const char *call = strstr(s->text, "\n#:");
  for (size_t at = call ? (size_t)(call - s->text) : strlen(s->text);
       s->text[at] && s->text[at] != '~'; at++) {
    if (!isdigit((unsigned char)s->text[at]) || !strchr("=x", s->text[at - 1])) continue;
    for (bool smaller = true; smaller;) {
      char *end;
      long number = strtol(s->text + at, &end, 10);
      const long choices[] = {1, number / 2, number * 3 / 4};
      size_t to = (size_t)(end - s->text);
      smaller = false;
      for (int i = 0; i < COUNT_OF(choices) && !smaller && number > 1; i++) {
        const char *digits = arena_format(s->arena, "%ld", choices[i]);
        smaller = try_replacing(s, at, to, digits, strlen(digits));
      }
    }
  }
}

const char *shrink(Arena *arena, const char *text, StillFails *still_fails, void *data) {
  Shrinker s = {arena, text, still_fails, data};
  for (const char *before = NULL; before != s.text;) {
    before = s.text;
    drop_lines(&s);
    simplify_expressions(&s);
  }
  shrink_call(&s);
  return s.text;
}
