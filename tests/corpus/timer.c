// Checks and times the candidates in libraries of corpus.py, at their typical sizes.
//
//   timer SECONDS
//
// It reads a library's path, prints "ready" once it has checked all of its candidates, and waits
// for a line before it times them, so that several timers can get ready at once. It then prints
// each one's microseconds, or what is wrong with it, and reads the next path. Opening a GPU takes
// longer than all that.
#include "compiler/tools/tune/bench.h"
#include "ir/support/default_extent.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CANDIDATES = 256, ROUNDS = 3 };
static const double WARMING_SECONDS = 0.03;

typedef int Entry(void **);
typedef const struct halide_filter_metadata_t *Metadata(void);

static BenchArgument typical_argument(const struct halide_filter_argument_t *declared,
                                      const HarnessArg *known) {
  BenchArgument a = {*declared, .traits = known->traits};
  int64_t typical[ARRAY_DIMENSIONS];
  for (int d = 0; d < declared->dimensions; d++) {
    typical[d] = arg_typical(known, d);
    a.extents[d] =
        typical[d] ? (int32_t)typical[d] : default_extent(typical, declared->dimensions, d);
    a.typical |= (unsigned)(typical[d] != 0) << d;
  }
  const struct halide_scalar_value_t *value =
      declared->scalar_estimate ? declared->scalar_estimate : declared->scalar_def;
  if (!arg_is_buffer(known) && value) a.scalar = value->u.u64;
  return a;
}

// A vector with no `~` beside an image with none is likely to be one of its sides.
static void shorten_vectors(Bench *bench) {
  int32_t side = 0;
  for (BenchArgument *a = bench->arguments; a < bench->arguments + bench->count; a++)
    if (a->declared.dimensions > 1 && !(a->typical & 1)) side = a->extents[0];
  for (BenchArgument *a = bench->arguments; side && a < bench->arguments + bench->count; a++)
    if (a->declared.dimensions == 1 && !a->typical) a->extents[0] = side;
}

static Bench describe(Arena *arena, void *library, Entry *first) {
  Metadata *metadata_of;
  *(void **)&metadata_of = dlsym(library, "candidate_0_metadata");
  const struct halide_filter_metadata_t *metadata = metadata_of();
  Harness harness = harness_create(arena, metadata, first);
  Bench bench = {arena_array(arena, BenchArgument, metadata->num_arguments),
                 metadata->num_arguments, metadata->target};
  for (int i = 0; i < bench.count; i++)
    bench.arguments[i] = typical_argument(&metadata->arguments[i], &harness.args.items[i]);
  shorten_vectors(&bench);
  *(void **)&bench.set_error_handler = dlsym(library, "halide_set_error_handler");
  return bench;
}

static int time_library(const char *path, double seconds) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
  Arena arena = {0};
  Entry *entries[MOST_CANDIDATES];
  const char *problems[MOST_CANDIDATES];
  int count = 0;
  while (count < MOST_CANDIDATES &&
         (*(void **)&entries[count] =
              dlsym(library, arena_format(&arena, "candidate_%d_argv", count))))
    count++;
  if (!count) return fprintf(stderr, "%s has no candidates\n", path), 1;
  Bench bench = describe(&arena, library, entries[0]);
  for (int i = 0; i < count; i++)
    problems[i] = i && problems[0] ? "the first failed" : bench_check(&bench, entries[i]);
  puts("ready");
  fflush(stdout);
  getchar();
  // Several rounds, as other work on the machine comes and goes, and cores take a while to wake.
  double times[MOST_CANDIDATES], best = INFINITY;
  if (!problems[0]) bench_time(&bench, entries[0], WARMING_SECONDS, INFINITY);
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < count; i++) {
      if (problems[i] || (round && times[i] > 3 * best && times[i] > 1e6 * seconds)) continue;
      double time = bench_time(&bench, entries[i], seconds, best);
      if (time < 0) problems[i] = "the call failed";
      times[i] = round ? fmin(times[i], time) : time;
      if (time > 0) best = fmin(best, time);
    }
  }
  for (int i = 0; i < count; i++)
    if (problems[i])
      puts(problems[i]);
    else
      printf("%.4g\n", times[i]);
  // A driver allows only so many Vulkan devices.
  const struct halide_device_interface_t *device =
      problems[0] ? NULL : vec_last(bench.harness.args).buffer.device_interface;
  bench_release(&bench);
  if (device && strstr(bench.target, "vulkan")) device->device_release(NULL, device);
  arena_release(&arena);
  return fflush(stdout);
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: timer SECONDS\n"), 2;
  int status = 0;
  for (char path[4096]; !status && fgets(path, sizeof path, stdin);) {
    path[strcspn(path, "\n")] = 0;
    status = time_library(path, strtod(argv[1], NULL) / ROUNDS);
  }
  return status;
}
