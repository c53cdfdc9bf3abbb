// Likely values for the extents and scalars that have no `~`, from how the pipeline uses them.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_GUESSES_H
#define WEFT_COMPILER_AUTOSCHEDULE_GUESSES_H

#include "ir/core/pipeline.h"

typedef struct Guess {
  double value;
  int other;      // A second likely value, or 0.
  bool is_likely; // It is likely enough to be exact that a version may count on it.
} Guess;

// From the symbols of those extents, and of some of the scalars, to their Guess.
Map guess_sizes(Ir *ir, const Pipeline *pipeline);
bool is_named_like_channels(const Func *func, int dimension);

#endif
