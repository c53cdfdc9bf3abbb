// Shrinks the text of a failing case, while it keeps failing.
#ifndef WEFT_TESTS_FUZZ_SHRINK_H
#define WEFT_TESTS_FUZZ_SHRINK_H

#include "ir/support/arena.h"

#include <stdbool.h>

typedef bool StillFails(void *data, const char *text);
const char *shrink(Arena *arena, const char *text, StillFails *still_fails, void *data);

// `text` without its line `number`, counted from 1, and without the block that this opens.
const char *without_line(Arena *arena, const char *text, int number);

#endif
