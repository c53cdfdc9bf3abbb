// Finds the known name that is nearest to a misspelt one.
#ifndef WEFT_IR_SUPPORT_SPELLING_H
#define WEFT_IR_SUPPORT_SPELLING_H

#include "ir/support/arena.h"

#include <stdbool.h>

// Start one as `{wrong}`.
typedef struct Spelling {
  const char *wrong;
  const char *best; // Null while nothing is near enough.
  int distance;
} Spelling;

// Of equally near names, the first wins.
void spelling_offer(Spelling *spelling, const char *name);
// "; did you mean 'x'?", or "".
const char *spelling_hint(Arena *arena, const Spelling *spelling);

// Whether C would take it as a name.
bool is_identifier(const char *name);

#endif
