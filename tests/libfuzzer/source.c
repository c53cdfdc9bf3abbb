// A libFuzzer harness for everything before the back ends. The input is a source and, after a form
// feed, perhaps a schedule file.
//
// No text may crash it or give an internal error. What the compiler writes, it must read back: a
// schedule, a gradient's source, and a block that it adds to the schedule file.
#include "compiler/autoschedule/autoschedule.h"
#include "compiler/driver/schedule_file.h"
#include "compiler/transform/gradient.h"
#include "ir/schedule/directive.h"
#include "lowering/lower.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Trial {
  Ir *ir;
  const char *text;      // The source.
  const char *schedules; // The schedule file, or null.
  FrontOptions options;
} Trial;

static Pipeline *read_back(Trial *t, const char *what) {
  Pipeline *pipeline = front_load(t->ir, &t->options).pipeline;
  if (pipeline) return pipeline;
  if (vec_last(t->ir->diag.list).severity == DIAG_LIMIT) diag_escape(&t->ir->diag);
  ir_bug(t->ir, "%s does not read back", what);
}

static Pipeline *load_gradient(Trial *t) {
  t->options.schedule = SCHEDULE_IGNORED;
  Pipeline *forward = front_load(t->ir, &t->options).pipeline;
  if (!forward) return NULL;
  GradientRequest request = {strstr(t->text, "-d 1")       ? GRADIENT_HALIDE
                             : strstr(t->text, "#keeping") ? GRADIENT_BACKWARD
                                                           : GRADIENT_WHOLE,
                             "all"};
  const GradientSource *source = gradient_source(t->ir, forward, &request, t->options.target);
  t->options = (FrontOptions){"gradient.weft", source->text, strlen(source->text), source->pipeline,
                              .target = t->options.target};
  return read_back(t, "the gradient");
}

static void put_file(const char *path, const void *bytes, size_t length) {
  FILE *file = fopen(path, "wbe");
  if (!file || fwrite(bytes, 1, length, file) != length || fclose(file)) abort();
}

// As `weft tune` does. The file may be refused, but otherwise it must then hold the block.
static void add_to_schedule_file(Trial *t, const char *block) {
  const char *path = ir_format(t->ir, "fuzz_%d.schedule", getpid());
  put_file(path, t->schedules, strlen(t->schedules));
  Text problem = {&t->ir->arena};
  NewFiles files = {0};
  const char *found = block;
  if (schedule_file_accepts(path, t->options.target, &problem) &&
      schedule_file_add(path, block, &files, &problem)) {
    put_file(path, vec_last(files).bytes, vec_last(files).length);
    found = schedule_file_block(path, t->options.target, &problem);
  } else if (!problem.length) {
    found = NULL;
  }
  unlink(path);
  if (!found || !starts_with(block, found))
    ir_bug(t->ir, "the schedule file lacks the block that was added: %s", text_string(&problem));
}

static void load_and_lower(void *data) {
  Trial *t = data;
  const Target *target = t->options.target;
  if (t->schedules)
    add_to_schedule_file(t, target_has_gpu(target) ? "schedule gpu {\n}\n" : "schedule cpu {\n}\n");
  Pipeline *pipeline = strstr(t->text, "#gradient") || strstr(t->text, "#keeping")
                           ? load_gradient(t)
                           : front_load(t->ir, &t->options).pipeline;
  if (!pipeline) return;
  autoschedule(t->ir, pipeline, target, NULL);
  Text printed = {&t->ir->arena};
  schedule_print(t->ir, pipeline, target, &printed);
  t->options.schedule_path = "printed.schedule";
  t->options.schedule_text = text_string(&printed);
  read_back(t, "the printed schedule");
  lower(t->ir, pipeline, target, &(LowerOptions){0});
}

// Words in the input choose it, so that mutations seldom change it.
static Target choose_target(Arena *arena, const char *text) {
  const char *machine = strstr(text, "arm-64")   ? "arm-64-linux-arm_dot_prod"
                        : strstr(text, "avx512") ? "x86-64-linux-avx512_sapphirerapids"
                        : strstr(text, "lanes")  ? "x86-64-linux-avx2"
                                                 : "x86-64-linux";
  const char *device = strstr(text, "vulkan")                        ? "-vulkan"
                       : strstr(text, "cuda") || strstr(text, "gpu") ? "-cuda-cuda_capability_90"
                                                                     : "";
  Target target;
  if (target_parse(arena,
                   arena_format(arena, "%s%s%s", machine, device,
                                strstr(text, "#features strict") ? "-strict_float" : ""),
                   &target))
    abort();
  return target;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // An import would read whichever file the fuzzer happened to name.
  if (!size || memmem(data, size, "import", strlen("import"))) return -1;
  Ir *ir = ir_create();
  char *text = arena_string(&ir->arena, (const char *)data, size);
  Target target = choose_target(&ir->arena, text);
  Trial trial = {ir, text, NULL, {"fuzz.weft", text, size, .target = &target}};
  char *end = strchr(text, '\f');
  if (end) {
    *end = 0;
    trial.options.text_length = (size_t)(end - text);
    trial.options.schedule_path = "fuzz.schedule";
    trial.options.schedule_text = trial.schedules = end + 1;
  }
  diag_try(&ir->diag, load_and_lower, &trial);
  Text log = {&ir->diag.arena};
  diag_render(&ir->diag, &log);
  vec_each (d, ir->diag.list) {
    if (d->severity != DIAG_BUG) continue;
    (void)fputs(text_string(&log), stderr);
    abort();
  }
  ir_destroy(ir);
  return 0;
}
