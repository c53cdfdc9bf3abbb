// Memory between two unmapped pages, so that a stray access either faults or leaves a mark.
#ifndef WEFT_COMPILER_TOOLS_CHECK_GUARD_H
#define WEFT_COMPILER_TOOLS_CHECK_GUARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GUARD_MAX_BYTES ((size_t)1 << 32)

// A block touches the page after it, or if `low` the one before it. It and the rest of its pages
// are filled with `fill`. `alignment` is a power of two. Null if there is no memory.
uint8_t *guard_take(size_t bytes, size_t alignment, bool low, uint8_t fill);
// Frees a block, and says whether the bytes around it still held the fill.
bool guard_return(uint8_t *block);

#endif
