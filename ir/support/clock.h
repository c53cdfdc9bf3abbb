// For timing passes and calls.
#ifndef WEFT_IR_SUPPORT_CLOCK_H
#define WEFT_IR_SUPPORT_CLOCK_H

#include <time.h>

// Since some moment in the past.
static inline double clock_seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

#endif
