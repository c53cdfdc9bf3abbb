// Turns a scheduled pipeline into a module of loops, loads and stores, for a back end.
#ifndef WEFT_LOWERING_LOWER_H
#define WEFT_LOWERING_LOWER_H

#include "ir/core/stmt.h"

struct Program; // In bounds/program.h.

typedef struct LowerOptions {
  bool validate_each_pass; // Otherwise just the result.
  bool only_queries;       // The function answers bounds queries, and computes nothing.
  // Called after each pass, if set. The entry's body is null until there are loops.
  void (*after_pass)(void *data, const char *pass, const Module *module,
                     const struct Program *program, double seconds);
  void *data;
} LowerOptions;

// `pipeline` has a finished schedule, and is left as it is. Reports errors through `ir`.
Module *lower(Ir *ir, const Pipeline *pipeline, const Target *target, const LowerOptions *options);

#endif
