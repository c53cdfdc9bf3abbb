// Tunes on this machine. Each candidate is drawn near the best so far, and that is saved as soon as
// it is found, so stopping at any time loses nothing.
#include "compiler/driver/loader.h"
#include "compiler/tools/tune/tune.h"

#include <math.h>
#include <stdio.h>

typedef struct Contest {
  Tuner *tuner;
  Loader *loader;
  Compilation *best;
  Variation variation;
  double time; // The best one's.
  double gain; // Over the first.
} Contest;

// Microseconds, or -1 after saying why not.
static double measure(Contest *contest, const Compilation *candidate) {
  const double seconds = 0.1;
  Text message = {&contest->tuner->arena};
  ArgvFunction *entry = loader_add(contest->loader, candidate, &message);
  const char *problem = NULL;
  double time =
      entry ? bench_run(&contest->tuner->bench, entry, seconds, contest->time, &problem) : -1;
  if (time < 0)
    fprintf(stderr, "weft tune: %s: %s\n", candidate->function,
            entry ? problem : text_string(&message));
  return time;
}

// A machine's speed drifts, so one that looks better is timed again beside the best.
static bool wins(Contest *contest, const Compilation *candidate, double *time) {
  const double margin = 0.985;
  if (*time < 0 || *time > contest->time * margin) return false;
  double theirs = measure(contest, contest->best);
  *time = measure(contest, candidate);
  if (theirs < 0 || *time < 0) return false;
  contest->time = theirs;
  if (*time > theirs * margin) return false;
  contest->gain *= theirs / *time;
  contest->time = *time;
  return true;
}

static void report(const Tuner *tuner, double time, bool is_best) {
  printf("%5.0f s  candidate %d: %.1f us%s\n", bench_clock() - tuner->start,
         tuner->schedules.count - 1, time, is_best ? ", the best so far" : "");
  fflush(stdout);
}

static bool run_contest(Contest *contest) {
  Tuner *tuner = contest->tuner;
  contest->time = measure(contest, contest->best);
  if (contest->time < 0) {
    fputs("weft tune: for a target that cannot run on this machine, use --export\n", stderr);
    return false;
  }
  report(tuner, contest->time, true);
  for (bool is_best = true;;) {
    if (is_best && !save_schedule(tuner, vec_last(tuner->schedules))) return false;
    Variation variation = contest->variation;
    Compilation *candidate = next_candidate(tuner, OUTPUT_BIT(OUTPUT_LOADABLE), &variation);
    if (!candidate) break;
    double time = measure(contest, candidate);
    is_best = wins(contest, candidate, &time);
    if (time >= 0) report(tuner, time, is_best);
    compilation_destroy(is_best ? contest->best : candidate);
    if (is_best) contest->best = candidate, contest->variation = variation;
  }
  printf("%s: %.1f us, %.2fx the speed of the first of %d candidates\n", tuner->output,
         contest->time, contest->gain, tuner->schedules.count);
  return true;
}

int tune_here(Tuner *tuner) {
  int status;
  Contest contest = {tuner, .best = first_candidate(tuner, OUTPUT_BIT(OUTPUT_LOADABLE), &status),
                     .time = INFINITY, .gain = 1};
  if (!contest.best) return status;
  Text problem = {&tuner->arena};
  if (!target_runs_here(&contest.best->module->target))
    text_add(&problem, "this machine's processor cannot run the target; use --export\n");
  else
    contest.loader = loader_create(&problem);
  if (!contest.loader) fprintf(stderr, "weft tune: %s", text_string(&problem));
  status = !contest.loader || !may_save_schedule(tuner) || !run_contest(&contest);
  bench_release(&tuner->bench);
  loader_destroy(contest.loader);
  compilation_destroy(contest.best);
  return status;
}
