// Tunes on this machine. Each candidate is drawn near the best so far, and that is saved as soon as
// it is found, so stopping at any time loses nothing.
#include "compiler/driver/loader.h"
#include "compiler/tools/tune/tune.h"
#include "ir/support/clock.h"

#include <math.h>
#include <stdio.h>

typedef struct Search {
  Tuner *tuner;
  Loader *loader;
  Compilation *best;
  Variation variation;
  double time; // The best one's.
  double gain; // Over the first.
} Search;

// Microseconds, or -1 after saying why not.
static double measure(Search *search, const Compilation *candidate) {
  const double seconds = 0.1;
  Text message = {&search->tuner->arena};
  ArgvFunction *entry = loader_add(search->loader, candidate, &message);
  const char *problem = NULL;
  double time =
      entry ? bench_run(&search->tuner->bench, entry, seconds, search->time, &problem) : -1;
  if (time < 0)
    fprintf(stderr, "weft tune: %s: %s\n", candidate->function,
            entry ? problem : text_string(&message));
  return time;
}

// A machine's speed drifts, so one that looks better is timed again beside the best.
static bool wins(Search *search, const Compilation *candidate, double *time) {
  const double margin = 0.985;
  if (*time < 0 || *time > search->time * margin) return false;
  double theirs = measure(search, search->best);
  *time = measure(search, candidate);
  if (theirs < 0 || *time < 0) return false;
  search->time = theirs;
  if (*time > theirs * margin) return false;
  search->gain *= theirs / *time;
  search->time = *time;
  return true;
}

static void report(const Tuner *tuner, double time, bool is_best) {
  printf("%5.0f s  candidate %d: %.1f us%s\n", clock_seconds() - tuner->start,
         tuner->schedules.count - 1, time, is_best ? ", the best so far" : "");
  fflush(stdout);
}

static bool run_search(Search *search) {
  Tuner *tuner = search->tuner;
  search->time = measure(search, search->best);
  if (search->time < 0) {
    fputs("weft tune: for a target that cannot run on this machine, use --export\n", stderr);
    return false;
  }
  report(tuner, search->time, true);
  for (bool is_best = true;;) {
    if (is_best && !save_schedule(tuner, vec_last(tuner->schedules))) return false;
    Variation variation = search->variation;
    Compilation *candidate = next_candidate(tuner, OUTPUT_BIT(OUTPUT_LOADABLE), &variation);
    if (!candidate) break;
    double time = measure(search, candidate);
    is_best = wins(search, candidate, &time);
    if (time >= 0) report(tuner, time, is_best);
    compilation_destroy(is_best ? search->best : candidate);
    if (is_best) search->best = candidate, search->variation = variation;
  }
  printf("%s: %.1f us, %.2fx the speed of the first of %d candidates\n", tuner->output,
         search->time, search->gain, tuner->schedules.count);
  return true;
}

int tune_here(Tuner *tuner) {
  int status;
  Search search = {tuner, .best = first_candidate(tuner, OUTPUT_BIT(OUTPUT_LOADABLE), &status),
                   .time = INFINITY, .gain = 1};
  if (!search.best) return status;
  Text problem = {&tuner->arena};
  if (!target_runs_here(&search.best->module->target))
    text_add(&problem, "this machine cannot run the target; use --export\n");
  else
    search.loader = loader_create(&problem);
  if (!search.loader) fprintf(stderr, "weft tune: %s", text_string(&problem));
  if (search.loader)
    tuner->bench.set_error_handler = loader_symbol(search.loader, "halide_set_error_handler");
  status = !search.loader || !may_save_schedule(tuner) || !run_search(&search);
  bench_release(&tuner->bench);
  loader_destroy(search.loader);
  compilation_destroy(search.best);
  return status;
}
