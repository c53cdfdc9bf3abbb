// Takes a request through the front end, the autoscheduler and lowering, once for each target.
#include "compiler/driver/driver.h"

#include "compiler/autoschedule/autoschedule.h"
#include "compiler/driver/emit.h"
#include "compiler/front/front.h"
#include "compiler/tools/report/report.h"
#include "ir/analysis/statements.h"
#include "ir/core/print.h"
#include "ir/support/clock.h"
#include "ir/support/spelling.h"
#include "lowering/bounds/print.h"
#include "lowering/lower.h"

#include <pthread.h>
#include <string.h>

enum { MAX_TARGETS = 32 };

#define usage_error(s, ...)                                                                        \
  ((s)->result->status = STATUS_USAGE, ir_error((s)->ir, (Pos){0}, __VA_ARGS__))

static void trace_time(Session *s, const char *name, double seconds) {
  if (s->request->trace_passes) text_format(&s->trace, "%9.2f ms  %s\n", seconds * 1e3, name);
  s->last_step_end = clock_seconds();
}

void session_step(Session *s, const char *name) {
  trace_time(s, name, clock_seconds() - s->last_step_end);
}

static void check_agreement(Session *s, const TargetRun *first, const TargetRun *run) {
  static const struct {
    Feature feature;
    const char *name;
  } shared[] = {{FEATURE_USER_CONTEXT, "user_context"},
                {FEATURE_NO_RUNTIME, "no_runtime"},
                {FEATURE_MANGLING, "c_plus_plus_name_mangling"},
                {FEATURE_ASAN, "asan"}};
  const char *differs = first->target.platform != run->target.platform ? "the platform" : NULL;
  for (int i = 0; i < COUNT_OF(shared); i++)
    if (target_has(&first->target, shared[i].feature) !=
        target_has(&run->target, shared[i].feature))
      differs = shared[i].name;
  if (differs)
    usage_error(s, "the targets `%s` and `%s` must agree about %s", first->spelling, run->spelling,
                differs);
}

static void read_targets(Session *s) {
  for (const char *at = s->request->targets ? s->request->targets : "host";; at++) {
    size_t length = strcspn(at, ",");
    TargetRun run = {arena_string(&s->ir->arena, at, length)};
    const char *problem = target_parse(&s->ir->arena, run.spelling, &run.target);
    if (problem) usage_error(s, "bad target `%.200s`: %s", run.spelling, problem);
    vec_each (earlier, s->runs) {
      if (!strcmp(earlier->spelling, run.spelling))
        usage_error(s, "the target `%s` is listed twice", run.spelling);
    }
    if (s->runs.count == MAX_TARGETS) usage_error(s, "there are more than %d targets", MAX_TARGETS);
    ir_push(s->ir, &s->runs, run);
    check_agreement(s, s->runs.items, &run);
    at += length;
    if (!*at) break;
  }
}

static FrontOptions front_options(Session *s) {
  const Request *r = s->request;
  OptionSetting *settings = ir_array(s->ir, OptionSetting, r->option_count);
  for (int i = 0; i < r->option_count; i++) {
    const char *option = r->options[i], *equals = strchr(option, '=');
    if (!equals) usage_error(s, "the option `%s` has no value", option);
    settings[i] =
        (OptionSetting){arena_string(&s->ir->arena, option, (size_t)(equals - option)), equals + 1};
  }
  return (FrontOptions){
      .path = r->path,
      .text = r->text,
      .text_length = r->text_length,
      .pipeline = r->pipeline,
      .include_folders = r->include_folders,
      .include_count = r->include_count,
      .settings = settings,
      .setting_count = r->option_count,
      .has_other_settings = r->has_other_settings,
      .schedule = r->autoschedule || r->unscheduled ? SCHEDULE_IGNORED : SCHEDULE_WRITTEN,
      .schedule_path = r->schedule_path,
      .schedule_text = r->schedule_text,
  };
}

static void note_source(Session *s, const char *path) {
  vec_each (known, s->result->sources)
    if (!strcmp(*known, path)) return;
  ir_push(s->ir, &s->result->sources, ir_format(s->ir, "%s", path));
}

static FrontResult load_checked(Session *s, const FrontOptions *options) {
  FrontResult loaded = front_load(s->ir, options);
  vec_each (path, loaded.files) note_source(s, *path);
  if (loaded.status == FRONT_BAD_COMMAND) s->result->status = STATUS_USAGE;
  if (loaded.status != FRONT_OK) diag_escape(&s->ir->diag);
  return loaded;
}

// All targets share the first one's source, as they must agree on the arguments.
static Pipeline *load_gradient(Session *s, Pipeline *forward, FrontOptions options) {
  Compilation *c = s->result;
  if (!c->gradient) {
    c->gradient = gradient_source(s->ir, forward, &s->request->gradient, options.target);
    session_step(s, "gradient");
  }
  options.path = gradient_path(s->ir, options.path);
  options.text = c->gradient->text;
  options.text_length = strlen(options.text);
  options.pipeline = c->gradient->pipeline;
  options.setting_count = 0;
  return load_checked(s, &options).pipeline;
}

static void load(Session *s, TargetRun *run) {
  FrontOptions options = front_options(s);
  options.target = &run->target;
  if (s->request->texts) {
    options.text = s->request->texts[run - s->runs.items];
    options.text_length = strlen(options.text);
  }
  FrontOptions first = options;
  if (s->request->gradient.form) first.schedule = SCHEDULE_IGNORED;
  FrontResult loaded = load_checked(s, &first);
  if (run == s->runs.items)
    vec_each (name, loaded.option_names) ir_push(s->ir, &s->result->option_names, *name);
  session_step(s, "front");
  run->pipeline =
      s->request->gradient.form ? load_gradient(s, loaded.pipeline, options) : loaded.pipeline;
}

typedef struct Watch {
  Session *session;
  Report *report;
  Text passes; // Their names.
  bool dumped;
} Watch;

static void after_pass(void *data, const char *pass, const Module *module,
                       const struct Program *program, double seconds) {
  Watch *watch = data;
  Session *s = watch->session;
  report_pass(watch->report, pass, module, program);
  const char *wanted = s->request->dump_after;
  text_format(&watch->passes, "%s, ", pass);
  if (wanted && (!strcmp(wanted, pass) || !strcmp(wanted, "all"))) {
    watch->dumped = true;
    text_format(&s->trace, "# After %s\n", pass);
    if (module->entry->body)
      print_module(s->ir, &s->trace, module);
    else
      print_program(&s->trace, program);
  }
  int size = s->request->trace_passes ? module_size(s->ir, module) : 0;
  size_t used = s->ir->arena.total >> 20;
  trace_time(s, size ? ir_format(s->ir, "%-14s %7d nodes %4zu MiB", pass, size, used) : pass,
             seconds);
}

static ReportDetail report_detail(unsigned outputs) {
  if (outputs & OUTPUT_PAGES) return REPORT_PAGE;
  unsigned listings = OUTPUT_BIT(OUTPUT_STMT) | OUTPUT_BIT(OUTPUT_CONCEPTUAL_STMT);
  return outputs & listings ? REPORT_LISTINGS : REPORT_WARNINGS;
}

static void schedule_and_lower(Session *s, TargetRun *run) {
  const Request *r = s->request;
  run->report = report_begin(s->ir, run->pipeline, report_detail(r->outputs));
  const Estimate *estimate = autoschedule(s->ir, run->pipeline, &run->target, r->variation);
  if (run == s->runs.items) s->result->estimate = estimate;
  session_step(s, "autoschedule");
  if (r->stops_when_scheduled) return;
  if (r->adjust) r->adjust(r->adjust_data, s->ir, run->pipeline);
  Watch watch = {s, run->report, {&s->ir->arena}};
  LowerOptions options = {.validate_each_pass = r->validate_each_pass,
                          .only_queries = r->only_queries,
                          .after_pass = after_pass,
                          .data = &watch};
  run->module = lower(s->ir, run->pipeline, &run->target, &options);
  report_finish(run->report);
  session_step(s, "warnings");
  if (r->dump_after && !watch.dumped)
    usage_error(s, "no pass is called `%s`; the choices are %sall", r->dump_after,
                text_string(&watch.passes));
}

static void check_function_name(Session *s, const char *name) {
  if (strstr(name, "::") && !target_has(&s->runs.items[0].target, FEATURE_MANGLING))
    usage_error(s,
                "the function's name `%s` has a namespace, which needs the target feature "
                "c_plus_plus_name_mangling",
                name);
  for (const char *at = name + (strncmp(name, "::", 2) ? 0 : 2), *end; at;
       at = end ? end + 2 : NULL) {
    end = strstr(at, "::");
    if (!is_identifier(end ? arena_string(&s->ir->arena, at, (size_t)(end - at)) : at))
      usage_error(s, "the function's name `%s` is not a C identifier", name);
  }
}

static void check_names(Session *s) {
  const Request *r = s->request;
  if (r->function) check_function_name(s, r->function);
  const char *stems[] = {r->stem, r->runtime};
  for (int i = 0; i < COUNT_OF(stems); i++)
    if (stems[i] && (!*stems[i] || strchr(stems[i], '/')))
      usage_error(s, "`%s` is not a file's name; the folder is given with -o", stems[i]);
}

static void run_steps(void *data) {
  Session *s = data;
  const Request *r = s->request;
  Compilation *c = s->result;
  read_targets(s);
  check_names(s);
  if (!r->path) {
    emit_runtime(s);
    return;
  }
  vec_each (run, s->runs) {
    load(s, run);
    if (!c->pipeline) {
      c->pipeline = run->pipeline;
      c->is_automatic = run->pipeline->wants_auto;
      c->function = ir_format(s->ir, "%s", r->function ? r->function : run->pipeline->name);
    }
    if (run == s->runs.items) emit_gradient(s);
    if (r->unscheduled || r->outputs == OUTPUT_BIT(OUTPUT_GRADIENT)) return;
    schedule_and_lower(s, run);
    if (c->module) continue;
    c->module = run->module;
    c->report = run->report;
  }
  if (r->inspect && r->outputs) r->inspect(r->inspect_data, c);
  if (r->outputs) emit_pipeline(s);
  if (r->runtime) emit_runtime(s);
}

static void *run_session(void *data) {
  Session *s = data;
  Compilation *c = s->result;
  Diagnostics *diag = &s->ir->diag;
  s->last_step_end = clock_seconds();
  if (!diag_try(diag, run_steps, s) || diag->errors) {
    if (!diag->errors) diag_report(diag, DIAG_BUG, (Pos){0}, "compiling stopped with no error");
    if (c->status == STATUS_OK) c->status = STATUS_ERROR;
    c->outputs.count = 0;
  }
  diag_render(diag, &s->trace);
  c->log = text_string(&s->trace);
  return NULL;
}

// False if no thread could be started.
static bool run_on_deep_stack(Session *session) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  // Only the pages that are used take memory.
  pthread_attr_setstacksize(&attributes, (size_t)512 << 20);
  bool started = !pthread_create(&thread, &attributes, run_session, session);
  pthread_attr_destroy(&attributes);
  if (started) pthread_join(thread, NULL);
  return started;
}

Compilation *compile(const Request *request) {
  Ir *ir = ir_create();
  if (!ir) return NULL;
  // These go in the messages' arena, which still has room when the other has run out.
  Compilation *c = arena_new(&ir->diag.arena, Compilation);
  c->ir = ir;
  Session session = {request, c, ir, {&ir->diag.arena}};
  if (run_on_deep_stack(&session)) return c;
  ir_destroy(ir);
  return NULL;
}

void compilation_destroy(Compilation *compilation) {
  if (compilation) ir_destroy(compilation->ir);
}
