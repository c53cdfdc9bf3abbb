// Times calls: warms up, takes samples, and gives their quartiles.
#include "compiler/runner/harness.h"

#include "ir/support/clock.h"

#include <stdlib.h>

enum { MOST_CALLS_A_SAMPLE = 1 << 20, MOST_SINGLE_CALLS = 1 << 20 };

static int time_in_a_row(Harness *h, int calls, double *seconds) {
  int code = 0;
  double start = clock_seconds();
  for (int i = 0; i < calls && !code; i++) code = harness_call(h);
  if (!code) code = harness_wait(h);
  *seconds += clock_seconds() - start;
  return code;
}

int harness_time_calls(Harness *h, int calls, double *seconds) {
  *seconds = 0;
  if (!h->updates_in_place) return time_in_a_row(h, calls, seconds);
  int code = 0;
  for (int i = 0; i < calls && !code; i++) {
    code = harness_restore(h);
    if (!code) code = time_in_a_row(h, 1, seconds);
  }
  return code;
}

// Adds all the time that it takes to `spent`, as restoring a buffer may take longer than the calls.
static int take_sample(Harness *h, int calls, double *seconds, double *spent) {
  double start = clock_seconds();
  int code = harness_time_calls(h, calls, seconds);
  *spent += clock_seconds() - start;
  return code;
}

// Warms caches and clocks, and finds how many calls make a sample. A batch may be long only because
// it was interrupted, so it takes two long ones in a row, or a very long one.
static int warm_up(Harness *h, TimingPlan plan, int *calls) {
  *calls = 1;
  double spent = 0, seconds;
  for (int long_enough = 0; long_enough < 2 || spent < plan.seconds / 10;) {
    int code = take_sample(h, *calls, &seconds, &spent);
    if (code) return code;
    if (seconds < plan.shortest_sample && *calls < MOST_CALLS_A_SAMPLE) {
      *calls *= 2;
      long_enough = 0;
    } else {
      long_enough += seconds > 100 * plan.shortest_sample ? 2 : 1;
    }
  }
  return 0;
}

static int by_value(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static double quantile(const double *sorted, int count, double share) {
  double at = share * (count - 1);
  int below = (int)at, above = below + 1 < count ? below + 1 : below;
  return sorted[below] + (at - below) * (sorted[above] - sorted[below]);
}

int harness_measure(Harness *h, Arena *arena, TimingPlan plan, Timing *timing) {
  if (h->updates_in_place) {
    plan.shortest_sample = 0;
    if (!plan.most_samples) plan.most_samples = MOST_SINGLE_CALLS;
  }
  int calls, code = warm_up(h, plan, &calls);
  if (code) return code;
  if (plan.after_warm_up) plan.after_warm_up();
  Vec(double) samples = {0};
  double spent = 0, seconds;
  // Other work on the machine only adds time, so one quick sample is reason to go on.
  bool is_hopeless = plan.give_up_above > 0;
  do {
    code = take_sample(h, calls, &seconds, &spent);
    if (code) return code;
    vec_push(arena, &samples, seconds / calls);
    is_hopeless &= seconds / calls > plan.give_up_above;
    if (samples.count == plan.most_samples || (is_hopeless && spent > plan.seconds / 10)) break;
  } while (samples.count < plan.fewest_samples || spent < plan.seconds);
  qsort(samples.items, (size_t)samples.count, sizeof *samples.items, by_value);
  *timing = (Timing){.fastest = samples.items[0],
                     .lower_quartile = quantile(samples.items, samples.count, 0.25),
                     .median = quantile(samples.items, samples.count, 0.5),
                     .upper_quartile = quantile(samples.items, samples.count, 0.75),
                     .slowest = vec_last(samples),
                     .samples = samples.count,
                     .calls_a_sample = calls};
  return 0;
}
