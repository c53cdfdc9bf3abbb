// Compares a gradient with finite differences of its forward pipeline. The reference interpreter
// evaluates both, with every float widened to f64.
#ifndef WEFT_COMPILER_TOOLS_CHECK_DIFFERENCES_H
#define WEFT_COMPILER_TOOLS_CHECK_DIFFERENCES_H

#include "compiler/tools/check/check.h"

typedef struct PlannedCall {
  const char *line;
  uint64_t inexcusable; // Errors that fail it even if it is seeded.
} PlannedCall;

typedef Vec(PlannedCall) PlannedCalls;

// Does so for those of the calls that are the forward pipeline's. Returns the calls to make of the
// gradient, which is unscheduled: the others, the seeded ones, and one at each forward call's
// shapes.
PlannedCalls take_differences(const Check *check, const Compilation *gradient, PlannedCalls calls,
                              Loader *loader, Report *report);
// For the backward half of a pair, whose own calls take kept values at random.
void take_pair_differences(const Check *check, PlannedCalls calls, Loader *loader, Report *report);

#endif
