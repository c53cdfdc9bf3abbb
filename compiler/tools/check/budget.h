// Keeps seeded calls small enough to end soon, whatever the schedule.
#ifndef WEFT_COMPILER_TOOLS_CHECK_BUDGET_H
#define WEFT_COMPILER_TOOLS_CHECK_BUDGET_H

#include "compiler/driver/driver.h"
#include "compiler/tools/check/call.h"

enum { HOPELESS_SHARE = 10 }; // Of the budget, which is far over it.

// A random schedule may recompute or store so much that only small calls end in time.
typedef struct Budget {
  double stores;          // A seeded call shrinks until it is estimated to make no more,
  double seconds;         // and if it cannot, it gets this long to run.
  uint32_t scratch_bytes; // In one block.
  // A call that is far over is not made, and times out unless an earlier one was compared.
  bool declines;
} Budget;

// Over 1 if the call is estimated to store too much.
double share_of_budget(Budget budget, const Call *call, const Compilation *compiled);
// As call_complete, but for the largest call within the budget, if there is one.
const char *complete_within(Budget budget, CallSettings settings, Arena *arena, const char *line,
                            const Compilation *compiled);

#endif
