// What a test can learn from the stage `copy` of stages.c.
#ifndef WEFT_TESTS_EXTERNS_STAGES_H
#define WEFT_TESTS_EXTERNS_STAGES_H

#define WEFT_NO_HALIDE_HEADER
#include "runtime/include/weft_runtime.h"

typedef struct Seen {
  int queries, calls;
  void *user_context;
  halide_buffer_t src, dst; // Of the last call. Their `dim` is gone.
  // If set, it does the work.
  int (*during)(void *user_context, halide_buffer_t *src, halide_buffer_t *dst);
} Seen;

extern Seen seen;

#endif
