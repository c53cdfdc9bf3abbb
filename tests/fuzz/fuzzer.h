// What the parts of the fuzzer share.
#ifndef WEFT_TESTS_FUZZ_FUZZER_H
#define WEFT_TESTS_FUZZ_FUZZER_H

#include "compiler/tools/check/check.h"

#include <time.h>

enum { MAX_TEXT = 1 << 16 };

typedef struct Fuzzer {
  const char *target_name, *out, *batch, *reduce;
  long long seed, cases, seconds, failures, shrink_seconds;
  bool print, verbose, quick, automatic, contractions, gradients, lesser, coverage;
  struct Screen *screen; // If the case has a cheaper form to try, or another may take its place.
  Target target;
  Loader *loader;
  time_t deadline;
} Fuzzer;

// What a child process has done so far.
typedef struct Progress {
  Report report;
  long long next; // The seed in hand, or the first that was not tried.
  bool is_drawn;  // Its automatic schedule is a random one.
  long long passed, rejected, left_out, repairs, narrowed, replaced, compared, exposed, refused,
      values, unsure, slopes, unsure_slopes;
  char text[MAX_TEXT];
} Progress;

// case.c
unsigned seconds_a_case(const Fuzzer *fuzzer);
// Returns the line to blame, if the program is rejected.
int check_text(const Fuzzer *fuzzer, Arena *arena, const char *text, long long seed, bool is_drawn,
               Report *report);
void check_seed(const Fuzzer *fuzzer, Progress *progress);
// Of its statements and expressions after lowering, or 0.
int lowered_size(const Fuzzer *fuzzer, const Progress *progress);
// The case in hand, with its schedule written out.
const char *with_drawn_schedule(const Fuzzer *fuzzer, Arena *arena, const Progress *progress);
// Fails unless the cases use every operation and directive. It runs none of them.
int check_coverage(const Fuzzer *fuzzer);

// failures.c
// Shrinks the case that has just failed, and saves it.
void save_failure(const Fuzzer *fuzzer, const Progress *progress);
// Whether the case in hand lowers in time, but to very much code.
bool is_too_long_to_compile(const Fuzzer *fuzzer, const Progress *progress);
int reduce_file(const Fuzzer *fuzzer, Arena *arena);

#endif
