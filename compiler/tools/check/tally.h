// How much of a pipeline's outputs a check has compared, and whether that is enough to trust it.
#ifndef WEFT_COMPILER_TOOLS_CHECK_TALLY_H
#define WEFT_COMPILER_TOOLS_CHECK_TALLY_H

#include <stdbool.h>
#include <stdint.h>

// Each value is counted in one of these.
typedef struct Tally {
  int64_t compared;
  int64_t rounded;   // Rounding could make it anything, or move it by more than the largest value.
  int64_t unreached; // The interpreter ran out of steps first.
} Tally;

static inline int64_t tally_all(Tally t) { return t.compared + t.rounded + t.unreached; }

static inline Tally tally_add(Tally a, Tally b) {
  return (Tally){a.compared + b.compared, a.rounded + b.rounded, a.unreached + b.unreached};
}

// Under a tenth is too little, except that a large sample will do for what was not reached.
static inline bool tally_is_sliver(Tally t) {
  enum { LARGE_SAMPLE = 5000 };
  return 10 * t.compared < t.compared + t.rounded + (t.compared < LARGE_SAMPLE ? t.unreached : 0);
}

#endif
