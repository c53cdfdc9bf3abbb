// A growing run of bytes in an arena, always followed by a zero. Start one as `{arena}`.
#ifndef WEFT_IR_SUPPORT_TEXT_H
#define WEFT_IR_SUPPORT_TEXT_H

#include "ir/support/arena.h"

#include <stdbool.h>

typedef struct Text {
  Arena *arena;
  char *bytes;
  size_t length, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t length);
void text_add(Text *text, const char *string);
__attribute__((format(printf, 2, 3))) void text_format(Text *text, const char *format, ...);
const char *text_string(const Text *text);

bool starts_with(const char *text, const char *start);
// Whether `list`, which has a space before and after each of its words, holds this one.
bool is_listed(const char *list, const char *word);

#endif
