// Runs the front end on files of small programs that hold their own expectations, and prints TAP.
//
//   #--- name          begins a case
//   #target cuda       a feature to add to the target (any number)
//   #set n=3           an option from the command line
//   ... #error text    this line has an error whose message holds the text; likewise #warning
//   #usage text        the command line is wrong
//   #gives 1 2 3       the first output's elements at 0, 1, ... along its first dimension
//   #prints text       the printed schedule holds the text; `#omits text` that it does not
//
// Every message must be expected. A case without errors must also print a schedule that reads back
// to the same loops, and give the same values with its directives as without.
#include "backends/reference/reference.h"
#include "compiler/autoschedule/autoschedule.h"
#include "compiler/front/front.h"
#include "ir/core/print.h"
#include "ir/schedule/directive.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXTENT = 7, SCALAR = 11 };

typedef struct Case {
  Ir *ir;
  const char *text;
  Target target;
  FrontOptions options;
  Pipeline *pipeline;
  const char *failure;
} Case;

// The rest of the line after the next `mark`, or null. Moves `at` past it.
static const char *next_mark(Case *c, const char **at, const char *mark) {
  const char *found = strstr(*at, mark);
  if (!found) return NULL;
  *at = found + strlen(mark);
  const char *end = *at + strcspn(*at, "\n"), *more = strstr(*at, " #");
  return arena_string(&c->ir->arena, *at, (size_t)((more && more < end ? more : end) - *at));
}

static int line_at(const Case *c, const char *at) {
  int line = 1;
  for (const char *p = c->text; p < at; p++) line += *p == '\n';
  return line;
}

static void read_settings(Case *c, const char *path) {
  Text target = {&c->ir->arena};
  Vec(OptionSetting) settings = {0};
  const char *text, *at = c->text;
  text_add(&target, "x86-64-linux-avx2");
  while ((text = next_mark(c, &at, "#target "))) text_format(&target, "-%s", text);
  c->failure = target_parse(&c->ir->arena, text_string(&target), &c->target);
  for (at = c->text; (text = next_mark(c, &at, "#set "));) {
    size_t length = strcspn(text, "=");
    ir_push(c->ir, &settings,
            (OptionSetting){arena_string(&c->ir->arena, text, length), text + length + 1});
  }
  c->options = (FrontOptions){path,
                              c->text,
                              strlen(c->text),
                              .settings = settings.items,
                              .setting_count = settings.count,
                              .target = &c->target};
}

// Returns how many there are.
static int expect_messages(Case *c, const char *mark, bool is_error, bool has_line) {
  int count = 0;
  const char *text;
  for (const char *at = c->text; (text = next_mark(c, &at, mark)); count++) {
    bool found = false;
    vec_each (d, c->ir->diag.list)
      found |= d->severity != DIAG_NOTE && d->severity != DIAG_BUG &&
               severity_fails(d->severity) == is_error && strstr(d->message, text) &&
               d->pos.line == (has_line ? line_at(c, at) : 0);
    if (!found) c->failure = ir_format(c->ir, "line %d lacks %s%s", line_at(c, at), mark, text);
  }
  return count;
}

static void describe_nest(Ir *ir, Text *out, const Nest *nest) {
  vec_each (s, nest->splits)
    text_format(out, "(%s %s %s %s %d)", s->whole->name, s->outer->name, s->inner->name,
                s->fuse ? "fuse" : print_expr(ir, s->factor), s->tail);
  vec_each (loop, nest->loops) text_format(out, " %s:%d", loop_name(loop), loop->kind);
  text_format(out, " %d %d\n", nest->atomic, nest->single_thread);
}

static const char *describe_schedule(Ir *ir, const Pipeline *pipeline) {
  Text out = {&ir->arena};
  vec_each (func, pipeline->funcs) {
    const Placement *p = &(*func)->placement;
    const Level levels[] = {p->compute, p->store, p->hoist};
    text_format(&out, "%s %d %d", (*func)->name, p->memory, p->ring);
    for (int i = 0; i < COUNT_OF(levels); i++)
      text_format(&out, " %d %s %s", levels[i].kind,
                  levels[i].stage ? stage_name(ir, levels[i].stage) : "",
                  levels[i].stage ? levels[i].loop : "");
    for (int d = 0; d < (*func)->dimensions; d++)
      text_format(&out, " %d %d %d %d", p->storage_order[d], p->dimensions[d].fold,
                  p->dimensions[d].align_bounds, p->dimensions[d].align_storage);
    vec_each (stage, (*func)->stages) {
      describe_nest(ir, &out, &(*stage)->nest);
      vec_each (s, (*stage)->specializations) {
        text_add(&out, print_expr(ir, s->condition));
        describe_nest(ir, &out, &s->nest);
      }
    }
  }
  return text_string(&out);
}

static void check_printed(Case *c) {
  Text printed = {&c->ir->arena};
  schedule_print(c->ir, c->pipeline, &c->target, &printed);
  FrontOptions options = c->options;
  options.schedule_text = text_string(&printed);
  const Pipeline *again = front_load(c->ir, &options).pipeline;
  bool same =
      again && !strcmp(describe_schedule(c->ir, again), describe_schedule(c->ir, c->pipeline));
  const char *text;
  for (const char *at = c->text; (text = next_mark(c, &at, "#prints "));)
    same &= strstr(options.schedule_text, text) != NULL;
  for (const char *at = c->text; (text = next_mark(c, &at, "#omits "));)
    same &= strstr(options.schedule_text, text) == NULL;
  if (!same)
    c->failure = ir_format(c->ir, "the printed schedule is wrong:\n%s", options.schedule_text);
}

// Every buffer has EXTENT points each way and every integer scalar is SCALAR. Null if the pipeline
// has an input buffer.
static const Binding *bind_arguments(Case *c, const Func **output) {
  static const int32_t zeros[8] = {0}, ones[8] = {1, 1, 1, 1, 1, 1, 1, 1};
  static const int32_t extents[8] = {EXTENT, EXTENT, EXTENT, EXTENT,
                                     EXTENT, EXTENT, EXTENT, EXTENT};
  static const int64_t scalar = SCALAR;
  Vec(Binding) bindings = {0};
  *output = NULL;
  vec_each (argument, c->pipeline->arguments) {
    const Func *buffer = argument->buffer;
    if (buffer && buffer->kind == FUNC_INPUT) return NULL;
    if (!*output) *output = buffer;
    for (int i = 0; i < (buffer ? buffer->types.count : 1); i++)
      ir_push(c->ir, &bindings, (Binding){&scalar, zeros, extents, ones});
  }
  return bindings.items;
}

// The first output along its first dimension, as text.
static const char *values_of(Case *c) {
  const Func *output;
  const Binding *bindings = bind_arguments(c, &output);
  Text out = {&c->ir->arena};
  if (!bindings) return "";
  Reference *reference = reference_open(c->pipeline, bindings, (ReferenceOptions){10000000});
  Value *elements = ir_array(c->ir, Value, output->types.count);
  for (int32_t x = 0; x < (output->dimensions ? EXTENT : 1); x++) {
    if (!reference_at(reference, output, (int32_t[8]){x}, elements)) c->failure = "out of steps";
    for (int i = 0; i < output->types.count; i++) {
      if (type_is_float(output->types.items[i]))
        text_format(&out, "%.7g ", elements[i].real);
      else
        text_format(&out, "%lld ", (long long)elements[i].integer);
    }
  }
  reference_close(reference);
  return text_string(&out);
}

static void check_values(Case *c) {
  const char *scheduled = values_of(c), *at = c->text;
  c->options.schedule = SCHEDULE_IGNORED;
  c->pipeline = front_load(c->ir, &c->options).pipeline;
  const char *plain = values_of(c), *wanted = next_mark(c, &at, "#gives ");
  if (strcmp(scheduled, plain) != 0)
    c->failure = ir_format(c->ir, "the schedule turns %sinto %s", plain, scheduled);
  if (wanted && strncmp(plain, ir_format(c->ir, "%s ", wanted), strlen(wanted) + 1) != 0)
    c->failure = ir_format(c->ir, "it gives %s", plain);
}

static void finish(void *data) {
  Case *c = data;
  autoschedule(c->ir, c->pipeline, &c->target, NULL);
}

static void run_case(Case *c) {
  FrontResult result = front_load(c->ir, &c->options);
  c->pipeline = result.pipeline;
  if (c->pipeline && !diag_try(&c->ir->diag, finish, c)) c->pipeline = NULL;
  int usage = expect_messages(c, "#usage ", true, false);
  int errors = expect_messages(c, "#error ", true, true) + usage;
  int unexpected = -errors - expect_messages(c, "#warning ", false, true);
  vec_each (d, c->ir->diag.list) unexpected += d->severity != DIAG_NOTE;
  if (unexpected > 0) c->failure = "there are other messages than expected";
  if ((result.status == FRONT_BAD_COMMAND) != (usage > 0) || !c->pipeline != (errors > 0))
    c->failure = "the outcome is wrong";
  if (c->failure || !c->pipeline) return;
  check_printed(c);
  check_values(c);
}

static void report(Case *c, int number) {
  printf("%sok %d - %.*s\n", c->failure ? "not " : "", number, (int)strcspn(c->text + 5, "\n"),
         c->text + 5);
  if (!c->failure) return;
  Text log = {&c->ir->arena};
  diag_render(&c->ir->diag, &log);
  (void)fflush(stdout);
  (void)fprintf(stderr, "%s\n%s", c->failure, text_string(&log));
}

int main(int argc, char **argv) {
  int number = 0;
  for (int i = 1; i < argc; i++) {
    char *all = NULL;
    size_t capacity = 0;
    FILE *file = fopen(argv[i], "rb");
    if (!file || getdelim(&all, &capacity, 0, file) < 0) abort();
    (void)fclose(file);
    for (const char *at = strstr(all, "#--- "), *next; at; at = next) {
      next = strstr(at + 1, "#--- ");
      Case c = {ir_create()};
      c.text = arena_string(&c.ir->arena, at, next ? (size_t)(next - at) : strlen(at));
      read_settings(&c, argv[i]);
      if (!c.failure) run_case(&c);
      report(&c, ++number);
      ir_destroy(c.ir);
    }
    free(all);
  }
  printf("1..%d\n", number);
  return 0;
}
