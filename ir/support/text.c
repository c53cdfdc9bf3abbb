// Building strings and binary files.
#include "ir/support/text.h"

#include <stdio.h>
#include <string.h>

static char *reserve(Text *text, size_t more) {
  if (text->length + more >= text->capacity) {
    text->capacity = 2 * text->length + more + 64;
    char *grown = arena_alloc(text->arena, text->capacity);
    text->bytes = text->length ? memcpy(grown, text->bytes, text->length) : grown;
  }
  return text->bytes + text->length;
}

void text_append(Text *text, const void *bytes, size_t length) {
  if (!length) return;
  memcpy(reserve(text, length), bytes, length);
  text->length += length;
  text->bytes[text->length] = 0;
}

void text_add(Text *text, const char *string) { text_append(text, string, strlen(string)); }

void text_format(Text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int length = vsnprintf(NULL, 0, format, args);
  va_end(args);
  if (length <= 0) return;
  va_start(args, format);
  vsnprintf(reserve(text, (size_t)length), (size_t)length + 1, format, args);
  va_end(args);
  text->length += (size_t)length;
}

const char *text_string(const Text *text) { return text->bytes ? text->bytes : ""; }

bool starts_with(const char *text, const char *start) {
  return !strncmp(text, start, strlen(start));
}

bool is_listed(const char *list, const char *word) {
  size_t length = strlen(word);
  if (!length || strchr(word, ' ')) return false;
  for (const char *at = strstr(list, word); at; at = strstr(at + 1, word))
    if (at[-1] == ' ' && at[length] == ' ') return true;
  return false;
}
