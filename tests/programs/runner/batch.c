// Writes a batch. batch_main.c is what runs it.
#include "tests/programs/runner/batch.h"

#include "compiler/files.h"
#include "tests/programs/runner/program.h"

#include <errno.h>
#include <string.h>

// The build says where the source tree is.
#ifndef SOURCE_ROOT
#define SOURCE_ROOT "."
#endif

// From the source tree, and where each goes if that is elsewhere.
static const char *const SOURCES[][2] = {
    {"compiler/runner/array.c"},
    {"compiler/runner/array.h"},
    {"compiler/tools/check/guard.c"},
    {"compiler/tools/check/guard.h"},
    {"compiler/tools/check/trial.c"},
    {"compiler/tools/check/trial.h"},
    {"compiler/tools/check/trial_data.c"},
    {"ir/support/arena.c"},
    {"ir/support/arena.h"},
    {"ir/support/text.c"},
    {"ir/support/text.h"},
    {"runtime/include/weft_runtime.h"},
    {"tests/fuzz/stages.c"},
    {"tests/programs/runner/batch_main.c", "main.c"},
    {"tests/programs/runner/batch_run.sh", "run.sh"},
};

static const char *write_runtime(Arena *arena, const char *folder, const char *target) {
  static const char TEXT[] = "pipeline runtime_carrier(n: i32) -> (out: i32[]) { out() = n }";
  Compilation *c = compile(&(Request){.path = "runtime.weft",
                                      .text = TEXT,
                                      .text_length = sizeof TEXT - 1,
                                      .targets = target,
                                      .outputs = OUTPUT_BIT(OUTPUT_OBJECT)});
  if (!c) return "out of memory";
  const Output *object = compilation_output(c, OUTPUT_OBJECT);
  const char *problem = object ? NULL : arena_format(arena, "%s", c->log);
  if (object &&
      !write_file(arena_format(arena, "%s/runtime.o", folder), object->bytes, object->length))
    problem = strerror(errno);
  compilation_destroy(c);
  return problem;
}

const char *batch_start(Arena *arena, const char *folder, const char *target) {
  make_folders_for(arena, arena_format(arena, "%s/cases/", folder));
  for (int i = 0; i < COUNT_OF(SOURCES); i++) {
    size_t length;
    const char *from = arena_format(arena, "%s/%s", SOURCE_ROOT, SOURCES[i][0]);
    const char *to = arena_format(arena, "%s/%s", folder, SOURCES[i][SOURCES[i][1] != NULL]);
    const char *text = read_file(arena, from, &length);
    if (text) make_folders_for(arena, to);
    if (!text || !write_file(to, text, length))
      return arena_format(arena, "%s: %s", text ? to : from, strerror(errno));
  }
  return write_runtime(arena, folder, target);
}

void batch_add(const char *folder, const Check *check, const Compilation *compiled, Loader *loader,
               Report *report) {
  Arena *arena = &compiled->ir->arena;
  const char *stem = arena_format(arena, "%s/cases/%s", folder, compiled->function);
  const char *unfinished = arena_format(arena, "%s.part", stem);
  Check writing = *check;
  writing.batch = fopen(unfinished, "wb");
  if (!writing.batch) {
    report_set(report, OUTCOME_INTERNAL_ERROR, "%s: %s", unfinished, strerror(errno));
    return;
  }
  check_calls(&writing, compiled, loader, report);
  const Output *object = compilation_output(compiled, OUTPUT_LOADABLE);
  bool closed = !fclose(writing.batch);
  if (report->outcome == OUTCOME_PASSED &&
      (!closed || !write_file(arena_format(arena, "%s.a", stem), object->bytes, object->length) ||
       !write_file(arena_format(arena, "%s.weft", stem), check->request.text,
                   check->request.text_length) ||
       rename(unfinished, arena_format(arena, "%s.trials", stem))))
    report_set(report, OUTCOME_INTERNAL_ERROR, "%s: %s", stem, strerror(errno));
  remove(unfinished);
}
