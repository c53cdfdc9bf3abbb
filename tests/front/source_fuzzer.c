// A libFuzzer harness for everything before the back ends. No text may crash it or give an internal
// error, and a schedule that it accepts must print as one that it accepts too.
// docs/internals/testing.md says how to run it.
#include "compiler/autoschedule/autoschedule.h"
#include "compiler/front/front.h"
#include "ir/schedule/directive.h"
#include "lowering/lower.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Trial {
  Ir *ir;
  FrontOptions options;
} Trial;

static void load_and_lower(void *data) {
  Trial *t = data;
  Pipeline *pipeline = front_load(t->ir, &t->options).pipeline;
  if (!pipeline) return;
  autoschedule(t->ir, pipeline, t->options.target, NULL);
  Text printed = {&t->ir->arena};
  schedule_print(t->ir, pipeline, t->options.target, &printed);
  t->options.schedule_text = text_string(&printed);
  if (!front_load(t->ir, &t->options).pipeline && vec_last(t->ir->diag.list).severity != DIAG_LIMIT)
    ir_bug(t->ir, "the printed schedule does not read back");
  lower(t->ir, pipeline, t->options.target, &(LowerOptions){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // An import would read whichever file the fuzzer happened to name.
  if (!size || memmem(data, size, "import", 6)) return -1;
  Ir *ir = ir_create();
  Target target;
  target_parse(&ir->arena,
               arena_format(&ir->arena, "x86-64-linux%s%s",
                            memmem(data, size, "cuda", 4) ? "-cuda" : "",
                            memmem(data, size, "strict", 6) ? "-strict_float" : ""),
               &target);
  diag_try(&ir->diag, load_and_lower,
           &(Trial){ir, {"fuzz.weft", (const char *)data, size, .target = &target}});
  Text log = {&ir->arena};
  diag_render(&ir->diag, &log);
  vec_each (d, ir->diag.list) {
    if (d->severity != DIAG_BUG) continue;
    (void)fputs(text_string(&log), stderr);
    abort();
  }
  ir_destroy(ir);
  return 0;
}
