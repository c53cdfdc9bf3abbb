// Checks a compiled pipeline against the reference interpreter. `weft check`, the program tests and
// the fuzzer are all built on this.
#ifndef WEFT_COMPILER_TOOLS_CHECK_CHECK_H
#define WEFT_COMPILER_TOOLS_CHECK_CHECK_H

#include "compiler/driver/loader.h"
#include "compiler/tools/check/budget.h"

typedef enum Outcome {
  OUTCOME_PASSED,
  OUTCOME_REJECTED,  // The source has an error, or is past a limit.
  OUTCOME_NO_DEVICE, // This machine cannot run the target.
  OUTCOME_BAD_CALL,  // A call's line is wrong, or the reference disagrees with it.
  OUTCOME_INTERNAL_ERROR,
  OUTCOME_WRONG_VALUE,
  OUTCOME_WRONG_BEHAVIOUR, // A wrong error code, a stray write or a leak.
  OUTCOME_CRASHED,
  OUTCOME_TIMED_OUT,
} Outcome;

// Any further outputs are counted with the last of these.
enum { TALLIED_OUTPUTS = 64 };

typedef struct OutputTally {
  char name[sizeof((TrialArgument *)0)->name];
  Tally values;
} OutputTally;

// It is kept up to date as the work goes on, so that it also explains a crash.
typedef struct Report {
  Outcome outcome;
  int compared, refused, skipped; // Calls.
  // Of the calls in which a checked read might fail: those that had values compared, and those that
  // failed although the reference read nothing outside.
  int exposed, doubted;
  int productive;                       // Calls in which any value was compared.
  Tally values;                         // In the calls that were compared,
  OutputTally outputs[TALLIED_OUTPUTS]; // and likewise for each output.
  int slopes, unsure_slopes; // Of a gradient: directions in which finite differences were taken.
  // The latest call needs more scratch memory than a check gives, or more stores than its budget.
  bool is_too_large, is_over_budget;
  char doing[64];
  char call[TRIAL_TEXT]; // The latest, in full.
  char message[2 * TRIAL_TEXT];
} Report;

typedef struct Check {
  Request request;
  const char *const *calls; // Lines, as call.h describes them.
  int call_count;
  int seeded_calls; // After those, this many with successive seeds.
  uint64_t seed;
  int64_t points, steps; // Limits on a seeded output, and on the reference's work for a call.
  int halvings;          // Of those points.
  double tolerance;      // See CallSettings.
  Budget budget;         // All zeros for none.
  bool name_stage;       // After a wrong value, look for the first function that has one.
  FILE *batch;           // If set, trials are written here instead of being run.
  bool small_batch;      // See trial_write.
} Check;

// A runtime with the checker's hooks. Null, with the reason in `report`, on failure.
Loader *check_loader(Report *report);
// Compiles for checking. Never null unless memory is out; unless it succeeded, `report` says why.
Compilation *check_compile(const Check *check, Report *report);
Compilation *compile_and_report(const Request *request, Report *report);
// Loads the algorithm alone, for this machine, to answer bounds queries. If `kept` is set, it gets
// the compilation, which then computes too.
ArgvFunction *check_load_algorithm(const Check *check, Loader *loader, Report *report,
                                   Compilation **kept);
// Makes the calls, until one fails.
void check_calls(const Check *check, const Compilation *compiled, Loader *loader, Report *report);

// After calls that all passed. A checked read may fail anywhere in the inferred box, but this fails
// a pipeline in which they only ever did.
void check_reads_ever_pass(Report *report);

// Runs `work` in a child process, which may crash and has `seconds` to finish. `report` is the
// start of `bytes` bytes that the child updates.
void check_isolated(void (*work)(void *data, Report *report), void *data, unsigned seconds,
                    Report *report, size_t bytes);

// In such a child, restarts its time limit. `seconds` is processor time; a much longer wall-clock
// limit catches a child that is blocked.
void check_allow_seconds(double seconds);

__attribute__((format(printf, 3, 4))) void report_set(Report *report, Outcome outcome,
                                                      const char *format, ...);

void report_doing(Report *report, const char *what);

// Adds to `report` the first function that has a wrong value in a call that failed.
void check_name_stage(const Check *check, Call *call, const Pipeline *scheduled, Loader *loader,
                      Report *report);

#endif
