// Compares a gradient with finite differences of its forward pipeline. The reference interpreter
// evaluates both, with every float widened to f64.
#ifndef WEFT_COMPILER_TOOLS_CHECK_DIFFERENCES_H
#define WEFT_COMPILER_TOOLS_CHECK_DIFFERENCES_H

#include "compiler/tools/check/check.h"

typedef struct Differences {
  const Compilation *gradient;  // Unscheduled.
  Pipeline *forward, *backward; // Widened. Null if that cannot be done.
  int64_t steps;                // For each evaluation.
} Differences;

// Both compilations are unscheduled. What it makes belongs to the gradient's.
Differences differences_open(const Compilation *forward, const Compilation *gradient, int64_t steps);

// A line for the call of the gradient that goes with this call of the forward pipeline.
const char *gradient_line(const Differences *d, const Call *forward);

// At the shapes, scalars and integers of a forward call that has its data. Floats are drawn anew.
void compare_differences(const Differences *d, const Call *forward, Report *report);

#endif
