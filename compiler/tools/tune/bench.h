// Times candidates for one pipeline on the same data, and compares their results with the first's.
//
// It needs only the harness, so that it also runs where there is no compiler.
#ifndef WEFT_COMPILER_TOOLS_TUNE_BENCH_H
#define WEFT_COMPILER_TOOLS_TUNE_BENCH_H

#include "compiler/runner/harness.h"

// One argument of the C function.
typedef struct BenchArgument {
  struct halide_filter_argument_t declared;
  int32_t extents[ARRAY_DIMENSIONS]; // An input is then resized to what the outputs need.
  uint64_t scalar;                   // Its bytes.
  unsigned typical;                  // A bit for each extent that the source gives.
  weft_traits traits;                // Zeros for none.
  Array expected;                    // Of an output: a copy of the first candidate's.
} BenchArgument;

typedef struct Bench {
  BenchArgument *arguments;
  int count;
  const char *target;
  bool is_exact; // No float is involved, so results must be the same to the bit.
  halide_error_handler_t (*set_error_handler)(halide_error_handler_t handler); // The runtime's.
  // Set as it goes.
  Arena arena;
  Harness harness;
  bool has_expected;
} Bench;

// Calls a candidate once. Null if it works, and agrees with the first; or else what is wrong.
const char *bench_check(Bench *bench, int (*entry)(void **));
// After that, gives the time of a call in microseconds, or -1. It takes about `seconds`, or less if
// the time is far above `to_beat`.
double bench_time(Bench *bench, int (*entry)(void **), double seconds, double to_beat);
// Does both. If either fails, sets `problem` and gives -1.
double bench_run(Bench *bench, int (*entry)(void **), double seconds, double to_beat,
                 const char **problem);
void bench_release(Bench *bench);
// Whether the path is free, or holds only the lines "N microseconds" of an exported runner.
bool bench_may_replace_results(const char *path);

#endif
