// The steps of `run` and `bench` in order, how they fail, and the measuring.
#include "compiler/runner/internal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_SAMPLES = 5, MOST_CALLS_A_SAMPLE = 1 << 20 };

// Long enough that reading the clock and waiting for a device count for little.
static const double shortest_sample = 1e-3;

static void say(const char *kind, const char *format, va_list arguments) {
  fprintf(stderr, "weft: %s: ", kind);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
}

void runner_warn(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say("warning", format, arguments);
  va_end(arguments);
}

void runner_fail(Runner *r, int status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say("error", format, arguments);
  va_end(arguments);
  r->status = status;
  longjmp(r->escape, 1);
}

void runner_fail_call(Runner *r) {
  Text list = {&r->arena};
  runner_list_arguments(r, &list);
  fputs(text_string(&list), stderr);
  r->status = RUNNER_FAILED;
  longjmp(r->escape, 1);
}

static void on_exhausted(void *r) { runner_fail(r, RUNNER_FAILED, "out of memory"); }

static void on_runtime_error(void *user_context, const char *message) {
  (void)user_context;
  size_t length = strlen(message);
  if (length && message[length - 1] == '\n') length--;
  fprintf(stderr, "weft: error: %.*s\n", (int)length, message);
}

bool runner_has_feature(const Runner *r, const char *feature) {
  size_t length = strlen(feature);
  for (const char *at = strchr(r->job->metadata->target, '-'); at; at = strchr(at + 1, '-'))
    if (!strncmp(at + 1, feature, length) && strchr("-,", at[1 + length])) return true;
  return false;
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

// Warms caches and clocks for a tenth of the time, and finds how many calls make a sample. It goes
// by the fastest batch, since any may have been interrupted.
static int warm_up(Runner *r) {
  int calls = 1;
  double spent = 0;
  for (int long_enough = 0; long_enough < 2 || spent < r->seconds / 10;) {
    double seconds = runner_time_calls(r, calls);
    spent += seconds;
    if (seconds < shortest_sample && calls < MOST_CALLS_A_SAMPLE) {
      calls *= 2;
      long_enough = 0;
    } else {
      long_enough += seconds > 100 * shortest_sample ? 2 : 1;
    }
  }
  return calls;
}

static void measure(Runner *r) {
  Timing *t = &r->timing;
  t->calls_a_sample = warm_up(r);
  r->job->reset_profile();
  Vec(double) samples = {0};
  for (double spent = 0; samples.count < FEWEST_SAMPLES || spent < r->seconds;) {
    double seconds = runner_time_calls(r, t->calls_a_sample);
    spent += seconds;
    vec_push(&r->arena, &samples, seconds / t->calls_a_sample);
  }
  qsort(samples.items, (size_t)samples.count, sizeof *samples.items, by_value);
  t->samples = samples.count;
  t->fastest = samples.items[0];
  t->lower_quartile = quantile(samples.items, samples.count, 0.25);
  t->median = quantile(samples.items, samples.count, 0.5);
  t->upper_quartile = quantile(samples.items, samples.count, 0.75);
  t->slowest = vec_last(samples);
}

static void take_steps(Runner *r) {
  if (setjmp(r->escape)) return;
  runner_read_words(r);
  runner_check_paths(r);
  runner_read_inputs(r);
  runner_choose_shapes(r);
  runner_allocate(r);
  runner_fill_inputs(r);
  r->job->reset_profile(); // Of the queries.
  r->timing.first = runner_time_calls(r, 1);
  if (r->job->bench) measure(r);
  runner_fetch_outputs(r);
  runner_save_outputs(r);

  Text results = {&r->arena};
  runner_describe_results(r, &results);
  if (fputs(text_string(&results), stdout) < 0 || fflush(stdout))
    runner_fail(r, RUNNER_FAILED, "cannot print the results: %s", strerror(errno));
  if (runner_has_feature(r, "profile")) r->job->report_profile(NULL);
}

int runner_execute(const RunnerJob *job) {
  Runner r = {job};
  r.arena = r.files = (Arena){.exhausted = on_exhausted, .owner = &r};
  halide_error_handler_t before = job->set_error_handler(on_runtime_error);
  take_steps(&r);
  runner_leave_devices(&r);
  job->reset_profile(); // Or a linked runtime would report again at exit.
  job->set_error_handler(before);
  arena_release(&r.files);
  arena_release(&r.arena);
  return r.status;
}
