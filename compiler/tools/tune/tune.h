// The tuner: measures schedules that the autoscheduler rates nearly as well as its first choice.
#ifndef WEFT_COMPILER_TOOLS_TUNE_TUNE_H
#define WEFT_COMPILER_TOOLS_TUNE_TUNE_H

#include "compiler/autoschedule/autoschedule.h"
#include "compiler/driver/driver.h"
#include "compiler/tools/tune/bench.h"

typedef struct Tuner {
  Arena arena;
  Request request;
  const char *output; // The schedule's path, or null for NAME.schedule.
  double seconds;     // The budget.
  int most;           // Candidates, or 0 for any number.
  Paths libraries;    // With extern functions, for an exported runner to link.
  // Set as it goes.
  double start;
  Target target;
  Paths sources;
  bool has_saved;
  Bench bench;
  bool is_written; // The file has a whole schedule, which is the first candidate.
  Vec(const char *) schedules;
  uint64_t draws;
} Tuner;

// These give the command's exit code, and say what went wrong.
int tune_here(Tuner *tuner);
int tune_export(Tuner *tuner, const char *folder);
int tune_import(Tuner *tuner, const char *folder);

// Compiles the pipeline as it stands, and describes its arguments. If that fails, says why and sets
// `status`.
Compilation *first_candidate(Tuner *tuner, unsigned outputs, int *status);
// Compiles a schedule that is new, near the one that `variation` gives, and updates that to match.
// Null once the budget is spent or none turns up. Its function is `candidate_N`.
Compilation *next_candidate(Tuner *tuner, unsigned outputs, Variation *variation);
// Prints the problem, and gives false.
bool tune_fail(const Text *problem);
// Whether the schedule can go where it is meant to. Ask before the work; it says why not.
bool may_save_schedule(Tuner *tuner);
// Says why if it fails.
bool save_schedule(Tuner *tuner, const char *schedule);

#endif
