// Makes buffers of the typical sizes, calls a candidate on them, and checks and times it.
#include "compiler/tools/tune/bench.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool bench_may_replace_results(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) return errno == ENOENT || errno == ENOTDIR;
  char line[100], again[100];
  bool matches = true;
  for (bool is_first = true; matches && fgets(line, sizeof line, file); is_first = false) {
    char *rest;
    long number = strtol(line, &rest, 10);
    snprintf(again, sizeof again, "%ld %.3f", is_first ? 0 : number, strtod(rest, NULL));
    // A job that was cut short may leave half a line.
    matches = !strncmp(line, again, strcspn(line, "\r\n")) &&
              (strcspn(line, "\r\n") == strlen(again) || feof(file));
  }
  fclose(file);
  return matches;
}

// Made-up data that is used as an index may fail a checked read, and is then made smaller.
static void find_indices(Bench *bench) {
  Harness *h = &bench->harness;
  if (!(h->dimension_traits & WEFT_TRAIT_CHECKED)) return;
  halide_error_handler_t handler = bench->set_error_handler(harness_say_nothing);
  int64_t limit = 0;
  for (double seconds; harness_narrow_indices(h, harness_time_calls(h, 1, &seconds), &limit);) {
  }
  bench->set_error_handler(handler);
}

static const char *prepare(Bench *bench, int (*entry)(void **)) {
  Arena *arena = &bench->arena;
  Harness *h = &bench->harness;
  // A candidate's own metadata is unloaded with it.
  struct halide_filter_metadata_t *metadata = arena_new(arena, struct halide_filter_metadata_t);
  struct halide_filter_argument_t *declared =
      arena_array(arena, struct halide_filter_argument_t, bench->count);
  for (int i = 0; i < bench->count; i++) {
    const BenchArgument *a = &bench->arguments[i];
    declared[i] = a->declared;
    if (a->traits.alignment) declared[i].scalar_def = (const void *)&a->traits;
  }
  *metadata = (struct halide_filter_metadata_t){
      .version = 1, .num_arguments = bench->count, .arguments = declared, .target = bench->target};
  *h = harness_create(arena, metadata, entry);
  for (int i = 0; i < bench->count; i++) {
    HarnessArg *a = &h->args.items[i];
    a->scalar.u.u64 = bench->arguments[i].scalar;
    a->typical = bench->arguments[i].typical;
    a->is_made_up = arg_is_read(a);
    for (int d = 0; d < ARRAY_DIMENSIONS; d++) a->dim[d].extent = bench->arguments[i].extents[d];
  }
  halide_error_handler_t handler = bench->set_error_handler(harness_say_nothing);
  harness_fit_inputs(h);
  bench->set_error_handler(handler);
  HarnessArg *too_large;
  if (harness_lay_out(h, &too_large))
    return too_large ? "the typical sizes are too large"
                     : "the typical sizes and values are refused";
  harness_allocate(h, arena);
  for (int i = 0; i < bench->count; i++) {
    Array array = arg_array(&h->args.items[i]), *expected = &bench->arguments[i].expected;
    if (arg_is_read(&h->args.items[i])) array_fill_with_picture(&array);
    if (!arg_is_output(&h->args.items[i])) continue;
    *expected = array;
    array_allocate(arena, expected);
  }
  harness_keep_contents(h, arena);
  find_indices(bench);
  return NULL;
}

static const char *check_results(Bench *bench) {
  Harness *h = &bench->harness;
  // What the last candidate wrote must not pass for this one's work.
  if (harness_reset(h)) return "the device failed";
  if (harness_call(h) || harness_wait(h)) return "the call failed";
  if (harness_fetch_outputs(h)) return "the device failed";
  for (int i = 0; i < bench->count; i++) {
    if (!arg_is_output(&h->args.items[i])) continue;
    Array ours = arg_array(&h->args.items[i]), *expected = &bench->arguments[i].expected;
    ByteRange range = array_bytes(&ours);
    if (!bench->has_expected)
      memcpy(expected->data - range.before, ours.data - range.before, range.bytes);
    Difference difference = array_difference(&ours, expected);
    if (difference.unequal && (bench->is_exact || !difference.is_rounding))
      return "its result differs from the first candidate's";
  }
  bench->has_expected = true;
  return NULL;
}

static void exit_without_memory(void *owner) {
  (void)owner;
  fputs("weft tune: out of memory\n", stderr);
  exit(1);
}

const char *bench_check(Bench *bench, int (*entry)(void **)) {
  bench->arena.exhausted = exit_without_memory;
  bench->harness.entry = entry;
  const char *problem = bench->harness.metadata ? NULL : prepare(bench, entry);
  return problem ? problem : check_results(bench);
}

double bench_time(Bench *bench, int (*entry)(void **), double seconds, double to_beat) {
  TimingPlan plan = {seconds, .fewest_samples = 3, .most_samples = 200,
                     .give_up_above = 3e-6 * to_beat};
  Timing timing;
  bench->harness.entry = entry;
  // Other work on the machine only ever adds time.
  return harness_measure(&bench->harness, &bench->arena, plan, &timing)
             ? -1
             : 1e6 * timing.lower_quartile;
}

double bench_run(Bench *bench, int (*entry)(void **), double seconds, double to_beat,
                 const char **problem) {
  *problem = bench_check(bench, entry);
  double time = *problem ? -1 : bench_time(bench, entry, seconds, to_beat);
  if (time < 0 && !*problem) *problem = "the call failed";
  return time;
}

void bench_release(Bench *bench) {
  harness_free_device_memory(&bench->harness);
  arena_release(&bench->arena);
}
