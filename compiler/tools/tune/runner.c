// The program that `weft tune --export` leaves for another machine. It times each candidate that is
// linked into it, and writes results.txt beside itself for `weft tune --import`.
//
// It is no part of the compiler, which carries it as text and adds the definitions of these two.
#include "compiler/tools/tune/bench.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

extern Bench bench;
extern int (*const candidates[])(void **); // Up to a null.

int main(int argc, char **argv) {
  const double seconds_each = 0.05;
  if (argc != 1) return fprintf(stderr, "usage: %s\n", argv[0]), 2;
  char path[4096];
  const char *slash = strrchr(argv[0], '/');
  snprintf(path, sizeof path, "%.*sresults.txt", slash ? (int)(slash + 1 - argv[0]) : 0, argv[0]);
  if (!bench_may_replace_results(path))
    return fprintf(stderr, "%s is not from an earlier run, so move it first\n", path), 1;
  FILE *results = fopen(path, "w");
  if (!results) return perror(path), 1;
  double best = INFINITY;
  // The first is what the others are checked against.
  for (int i = 0; candidates[i] && (!i || bench.has_expected); i++) {
    const char *problem;
    double time = bench_run(&bench, candidates[i], seconds_each, best, &problem);
    if (problem) {
      printf("candidate %d: %s\n", i, problem);
      continue;
    }
    printf("candidate %d: %.1f us%s\n", i, time, time < best ? ", the best so far" : "");
    if (time < best) best = time;
    // Each line is kept at once, in case the job is cut short.
    fprintf(results, "%d %.3f\n", i, time);
    fflush(NULL);
  }
  bench_release(&bench);
  return fclose(results) || isinf(best);
}
