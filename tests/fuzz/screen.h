// Turns a costly case away once it is lowered, before LLVM or the interpreter spends time on it.
#ifndef WEFT_TESTS_FUZZ_SCREEN_H
#define WEFT_TESTS_FUZZ_SCREEN_H

#include "compiler/driver/driver.h"

typedef struct Screen {
  uint64_t seed;
  double most_stores; // In a small call, or 0 for any number.
  bool thins;         // Most cases with much code are turned away.
  // Why this one was.
  bool is_hopeless, is_large;
} Screen;

// Request.inspect, for a Screen.
void screen_case(void *data, const Compilation *lowered);

#endif
