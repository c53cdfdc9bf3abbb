// Tunes on another machine: writes candidates and a program that times them, and reads its results.
//
//   FOLDER/run                   needs only libc, and the device's driver
//   FOLDER/candidate_N.schedule
//   FOLDER/results.txt           written by `run`: a line "N microseconds" for each that works
#include "compiler/driver/outputs.h"
#include "compiler/driver/schedule_file.h"
#include "compiler/programs.h"
#include "compiler/tools/tune/tune.h"
#include "ir/support/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_CANDIDATES = 40 };

extern const char weft_runner_text[];

// These identify files that an earlier export wrote: the first line of the runner's source, and a
// string in its executable.
static const char source_mark[] = "#define WEFT_NO_HALIDE_HEADER\n";
static const char program_mark[] = "candidate %d: %.1f us";

static const char *runner_source(Tuner *tuner) {
  Text text = {&tuner->arena};
  text_add(&text, source_mark);
  add_without_includes(&text, weft_runner_text);
  const Bench *bench = &tuner->bench;
  text_add(&text, "static BenchArgument arguments[] = {\n");
  for (const BenchArgument *a = bench->arguments; a < bench->arguments + bench->count; a++) {
    struct halide_filter_argument_t declared = a->declared;
    text_format(&text, "  {{\"%s\", %d, %d, {%d, %d, 1}}, {", declared.name, declared.kind,
                declared.dimensions, declared.type.code, declared.type.bits);
    for (int d = 0; d < ARRAY_DIMENSIONS; d++) text_format(&text, "%d, ", a->extents[d]);
    text_format(&text, "}, %" PRIu64 "U, %uU, {%d, %d, {", a->scalar, a->typical, a->traits.flags,
                a->traits.alignment);
    for (const weft_dimension_traits *t = a->traits.dim; t < a->traits.dim + ARRAY_DIMENSIONS; t++)
      text_format(&text, "{%d, %d, %d, %d}, ", t->flags, t->min_multiple, t->extent_multiple,
                  t->stride_multiple);
    text_add(&text, "}}},\n");
  }
  text_format(&text, "};\nBench bench = {arguments, %d, \"%s\", %d, halide_set_error_handler};\n",
              bench->count, bench->target, bench->is_exact);
  for (int i = 0; i < tuner->schedules.count; i++)
    text_format(&text, "int candidate_%d_argv(void **);\n", i);
  text_add(&text, "int (*const candidates[])(void **) = {");
  for (int i = 0; i < tuner->schedules.count; i++) text_format(&text, "candidate_%d_argv, ", i);
  text_add(&text, "NULL};\n");
  return text_string(&text);
}

static bool link_runner(Tuner *tuner, const char *folder, Paths *files) {
  Arena *arena = &tuner->arena;
  const char *source = runner_source(tuner), *compiler = getenv("CC");
  vec_push(arena, files, arena_format(arena, "%s/run.c", folder));
  Text problem = {arena};
  if (!files_save(&(NewFile){vec_last(*files), source, strlen(source)}, 1, &problem))
    return tune_fail(&problem);
  // A linker that is killed leaves half a program, which the next export would not know as Weft's.
  const char *program = arena_format(arena, "%s/run", folder);
  const char *draft = unused_path(arena, arena_format(arena, "%s/.weft-%d", folder, getpid()));
  Arguments words = {0};
  arguments_add(arena, &words, "-O2", "-o", draft);
  // The first candidate's archive has the runtime, so it goes last.
  for (int i = files->count - 1; i >= 0; i--) vec_push(arena, &words, files->items[i]);
  vec_each (library, tuner->libraries) vec_push(arena, &words, *library);
  int status = !run_shell(arena, "exec ${CC:-cc} \"$@\" -lpthread -ldl -lm", words);
  if (status)
    fprintf(stderr,
            "weft tune: `%s` could not link the runner; set CC to a C compiler for the target\n",
            compiler ? compiler : "cc");
  else if ((status = rename(draft, program)))
    fprintf(stderr, "weft tune: cannot write %s: %s\n", program, strerror(errno));
  unlink(draft);
  return !status;
}

static bool save_candidate(Tuner *tuner, const Compilation *c, const char *folder, Paths *files) {
  Text problem = {&tuner->arena};
  if (!outputs_save(c, folder, NULL, &problem)) return tune_fail(&problem);
  vec_each (output, c->outputs)
    if (output->kind != OUTPUT_SCHEDULE)
      vec_push(&tuner->arena, files, output_path(&tuner->arena, folder, output));
  printf("%5.0f s  candidate %d\n", clock_seconds() - tuner->start, tuner->schedules.count - 1);
  return true;
}

static bool may_replace(Tuner *tuner, const char *path, const char *mark, Text *problem) {
  Text old = {&tuner->arena};
  return spares_sources(path, tuner->sources, problem) && file_read_old(path, &old, problem) &&
         (!old.length || memmem(old.bytes, old.length, mark, strlen(mark)) ||
          refuse_foreign_file(path, problem));
}

static bool may_replace_candidate(Tuner *tuner, const char *folder, int number, Text *problem) {
  Arena *arena = &tuner->arena;
  const char *stem = arena_format(arena, "%s/candidate_%d", folder, number);
  return output_may_replace(number ? OUTPUT_LOADABLE : OUTPUT_STATIC_LIBRARY,
                            arena_format(arena, "%s%s", stem, number ? ".loadable.a" : ".a"),
                            &(NewFiles){0}, problem) &&
         schedule_file_accepts(arena_format(arena, "%s.schedule", stem), &tuner->target, problem);
}

// Looks at every file that the export may write, so that no work is done before a refusal. Earlier
// results would be taken for those of these candidates, so it deletes them.
static bool prepare_folder(Tuner *tuner, const char *folder) {
  Arena *arena = &tuner->arena;
  Text problem = {arena};
  const char *results = arena_format(arena, "%s/results.txt", folder);
  bool is_free =
      may_replace(tuner, arena_format(arena, "%s/run", folder), program_mark, &problem) &&
      may_replace(tuner, arena_format(arena, "%s/run.c", folder), source_mark, &problem);
  for (int i = 0; is_free && i < tuner->most; i++)
    is_free = may_replace_candidate(tuner, folder, i, &problem);
  if (!is_free) return tune_fail(&problem);
  make_folders_for(arena, results);
  if (!spares_sources(results, tuner->sources, &problem) ||
      !(bench_may_replace_results(results) || refuse_foreign_file(results, &problem)))
    return tune_fail(&problem);
  unlink(results);
  return true;
}

static bool is_for_linux(const Tuner *tuner) {
  if (tuner->target.os == OS_LINUX) return true;
  fprintf(stderr,
          "weft tune: --export makes a program for Linux, not for %s; a schedule that is tuned "
          "there works on any system\n",
          tuner->target.platform->name);
  return false;
}

int tune_export(Tuner *tuner, const char *folder) {
  if (!tuner->most) tuner->most = DEFAULT_CANDIDATES;
  if (*folder == '-' || *folder == '@') folder = arena_format(&tuner->arena, "./%s", folder);
  int status;
  Paths files = {0};
  Compilation *c = first_candidate(tuner, OUTPUT_BIT(OUTPUT_STATIC_LIBRARY), &status);
  if (!c) return status;
  bool saved = is_for_linux(tuner) && prepare_folder(tuner, folder);
  while (c) {
    saved = saved && save_candidate(tuner, c, folder, &files);
    compilation_destroy(c);
    c = saved ? next_candidate(tuner, OUTPUT_BIT(OUTPUT_LOADABLE), &(Variation){0}) : NULL;
  }
  saved = saved && link_runner(tuner, folder, &files);
  vec_each (path, files) unlink(*path);
  if (saved) printf("Run %s/run where the device is, and give the folder to --import.\n", folder);
  return !saved;
}

// The fastest candidate's number, or -1.
static long read_results(const char *path, double *best, double *first) {
  FILE *file = fopen(path, "r");
  if (!file)
    fprintf(stderr, "weft tune: cannot read %s: %s; it is written by the `run` beside it\n", path,
            strerror(errno));
  long winner = -1;
  char line[100];
  while (file && fgets(line, sizeof line, file)) {
    char *rest, *end;
    long number = strtol(line, &rest, 10);
    double time = strtod(rest, &end);
    // A job that was cut short may leave half a line.
    if (rest == line || (*end != '\n' && *end != '\r') || number < 0 || !(time > 0)) continue;
    if (winner < 0) *first = time;
    if (winner < 0 || time < *best) winner = number, *best = time;
  }
  if (file && winner < 0) fprintf(stderr, "weft tune: %s has no results\n", path);
  if (file) fclose(file);
  return winner;
}

int tune_import(Tuner *tuner, const char *folder) {
  Arena *arena = &tuner->arena;
  double best = 0, first = 0;
  long winner = read_results(arena_format(arena, "%s/results.txt", folder), &best, &first);
  if (winner < 0) return 1;
  // Compiling with it shows that it is for this pipeline and target.
  tuner->request.schedule_path = arena_format(arena, "%s/candidate_%ld.schedule", folder, winner);
  tuner->request.autoschedule = false;
  int status;
  Compilation *c = first_candidate(tuner, 0, &status);
  if (!c) return status;
  compilation_destroy(c);
  Text problem = {arena};
  const char *block = schedule_file_block(tuner->request.schedule_path, &tuner->target, &problem);
  if (!block) return !tune_fail(&problem);
  if (!may_save_schedule(tuner) || !save_schedule(tuner, block)) return 1;
  printf("%s: %.1f us, %.2fx the speed of the first candidate\n", tuner->output, best,
         first / best);
  return 0;
}
