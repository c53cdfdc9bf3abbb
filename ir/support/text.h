// A growing run of bytes in an arena, always followed by a zero. Start one as `{arena}`.
#ifndef WEFT_IR_SUPPORT_TEXT_H
#define WEFT_IR_SUPPORT_TEXT_H

#include "ir/support/arena.h"

typedef struct Text {
  Arena *arena;
  char *bytes;
  size_t length, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t length);
void text_add(Text *text, const char *string);
__attribute__((format(printf, 2, 3))) void text_format(Text *text, const char *format, ...);
const char *text_string(const Text *text);

#endif
