// Times candidates for one pipeline on the same data, and compares their results with the first's.
//
// This needs only libc and the runtime's types, so that it also runs where there is no compiler.
#ifndef WEFT_COMPILER_TOOLS_TUNE_BENCH_H
#define WEFT_COMPILER_TOOLS_TUNE_BENCH_H

#define WEFT_NO_HALIDE_HEADER
#include "runtime/include/weft_runtime.h"

enum { BENCH_DIMENSIONS = 8 };

// One argument of the C function. Its fields down to `scalar` describe it.
typedef struct BenchArgument {
  int kind; // A halide_argument_kind_t.
  struct halide_type_t type;
  int dimensions;
  int32_t extents[BENCH_DIMENSIONS];
  uint64_t scalar; // Its bytes.
  halide_dimension_t shape[BENCH_DIMENSIONS];
  halide_buffer_t buffer;
  size_t elements;
  uint8_t *expected;
} BenchArgument;

typedef struct Bench {
  BenchArgument *arguments;
  int count;
  bool is_exact; // No float is involved, so results must be the same to the bit.
  void **pointers;
  bool has_expected;
} Bench;

// Gives the time of a call in microseconds, or sets `problem` and gives -1. It takes about
// `seconds`, or less if the time is far above `to_beat`.
double bench_run(Bench *bench, int (*entry)(void **), double seconds, double to_beat,
                 const char **problem);
void bench_release(Bench *bench);
// Whether the path is free, or holds only the lines "N microseconds" of an exported runner.
bool bench_may_replace_results(const char *path);
// In seconds.
double bench_clock(void);

#endif
