// Compiles a pipeline, prepares each call and runs it, in a process that may crash.
#include "compiler/tools/check/check.h"

#include "compiler/tools/check/allowances.h"
#include "compiler/tools/check/differences.h"
#include "ir/schedule/directive.h"
#include "lowering/bounds/unbounded.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WALL_CLOCK_FACTOR = 10, HOPEFUL_CALLS = 4 };

void report_set(Report *report, Outcome outcome, const char *format, ...) {
  va_list args;
  va_start(args, format);
  report->outcome = outcome;
  vsnprintf(report->message, sizeof report->message, format, args);
  va_end(args);
}

void report_doing(Report *report, const char *what) {
  snprintf(report->doing, sizeof report->doing, "%s", what);
}

#define RUNTIME(loader, name) ((__typeof__(name) *)loader_symbol(loader, #name))

Loader *check_loader(Report *report) {
  Arena arena = {0};
  Text problem = {&arena};
  Loader *loader = loader_create(&problem);
  if (loader)
    trial_hook(&(TrialRuntime){.set_error_handler = RUNTIME(loader, halide_set_error_handler),
                               .set_malloc = RUNTIME(loader, halide_set_custom_malloc),
                               .set_free = RUNTIME(loader, halide_set_custom_free),
                               .set_do_par_for = RUNTIME(loader, halide_set_custom_do_par_for),
                               .default_do_par_for = RUNTIME(loader, halide_default_do_par_for)});
  else
    report_set(report, OUTCOME_INTERNAL_ERROR, "%s", text_string(&problem));
  arena_release(&arena);
  return loader;
}

Compilation *compile_and_report(const Request *request, Report *report) {
  Compilation *c = compile(request);
  if (!c) {
    report_set(report, OUTCOME_INTERNAL_ERROR, "out of memory");
  } else if (c->status != STATUS_OK) {
    report_set(report, OUTCOME_REJECTED, "%s", c->log);
    vec_each (said, c->ir->diag.list)
      if (said->severity == DIAG_BUG) report->outcome = OUTCOME_INTERNAL_ERROR;
  }
  return c;
}

Compilation *check_compile(const Check *check, Report *report) {
  Request request = check->request;
  request.outputs |= OUTPUT_BIT(OUTPUT_LOADABLE);
  request.validate_each_pass = true;
  report_doing(report, "compiling");
  report->call[0] = 0;
  return compile_and_report(&request, report);
}

static bool can_run(const Target *target, Loader *loader, Report *report) {
  char why[TRIAL_TEXT] = "this machine cannot run it";
  bool works = target_runs_here(target);
  report_doing(report, "opening the device");
  if (works && target_has(target, FEATURE_CUDA))
    works = trial_has_device(RUNTIME(loader, halide_cuda_device_interface)(), why);
  else if (works && target_has(target, FEATURE_VULKAN))
    works = trial_has_device(RUNTIME(loader, halide_vulkan_device_interface)(), why);
  if (!works) report_set(report, OUTCOME_NO_DEVICE, "%s: %s", target->name, why);
  return works;
}

static ArgvFunction *load(Loader *loader, const Compilation *compiled, Report *report) {
  Text problem = {&compiled->ir->arena};
  report_doing(report, "loading");
  ArgvFunction *entry = loader_add(loader, compiled, &problem);
  if (!entry) report_set(report, OUTCOME_INTERNAL_ERROR, "%s", text_string(&problem));
  return entry;
}

// Request.adjust: computes every function at the root if it can be, which is quick to compile.
static void place_at_root(void *data, Ir *ir, Pipeline *pipeline) {
  (void)data;
  vec_each (func, pipeline->funcs)
    if ((*func)->kind == FUNC_PLAIN) (*func)->placement.compute.kind = LEVEL_UNSET;
  Map inlined = find_unbounded(ir, pipeline);
  vec_each (func, pipeline->funcs) {
    Placement *p = &(*func)->placement;
    if ((*func)->kind == FUNC_PLAIN)
      p->compute = p->store = p->hoist =
          (Level){map_get(&inlined, *func) ? LEVEL_INLINE : LEVEL_ROOT};
  }
}

ArgvFunction *check_load_algorithm(const Check *check, Loader *loader, Report *report,
                                   Compilation **kept) {
  Check plain = *check;
  Request *r = &plain.request;
  r->targets = r->targets && strstr(r->targets, "strict_float") ? "host-strict_float" : "host";
  r->outputs = 0;
  r->inspect = NULL;
  r->autoschedule = false;
  r->unoptimized = true;
  r->only_queries = !kept;
  r->schedule_path = "(no schedule)";
  r->schedule_text = "schedule cpu { }";
  r->adjust = place_at_root;
  Compilation *c = check_compile(&plain, report);
  // An index may have bounds only because the schedule stores a function, and then that must do.
  if (c && report->outcome == OUTCOME_REJECTED && !kept) {
    compilation_destroy(c);
    report_set(report, OUTCOME_PASSED, "%s", "");
    *r = check->request;
    const char *device = r->targets ? r->targets : "";
    r->targets = strstr(device, "cuda")     ? "host-cuda"
                 : strstr(device, "vulkan") ? "host-vulkan"
                                            : "host";
    r->outputs = 0;
    r->inspect = NULL;
    r->unoptimized = r->only_queries = true;
    c = check_compile(&plain, report);
  }
  ArgvFunction *entry = c && c->status == STATUS_OK ? load(loader, c, report) : NULL;
  if (kept)
    *kept = c;
  else
    compilation_destroy(c);
  return entry;
}

// Whether a directive adds functions or widens regions, and so could break the promise that a
// schedule needs no more of an input than its algorithm does.
static bool may_change_needs(const Pipeline *scheduled) {
  vec_each (entry, scheduled->directives) {
    DirectiveKind kind = (*entry)->kind;
    if (kind == DIRECTIVE_RFACTOR || directive_makes_copy(kind) || kind == DIRECTIVE_BOUND ||
        kind == DIRECTIVE_ALIGN_BOUNDS || kind == DIRECTIVE_FUSE_WITH ||
        kind == DIRECTIVE_COMPUTE_WITH)
      return true;
  }
  return false;
}

static void count_passed(Report *report, const Call *call) {
  report->compared++;
  report->productive += call->tally.compared > 0;
  report->exposed += call->is_exposed && call->tally.compared;
  report->values = tally_add(report->values, call->tally);
  OutputTally *output = report->outputs;
  for (int i = 0; i < call->trial.count; i++) {
    const TrialArgument *a = &call->trial.arguments[i];
    if (a->kind != halide_argument_kind_output_buffer) continue;
    memcpy(output->name, a->name, sizeof output->name);
    output->values = tally_add(output->values, call->slots[i].tally);
    output += output + 1 < report->outputs + TALLIED_OUTPUTS;
  }
}

static void run_call(const Check *check, Call *call, const Compilation *compiled, Loader *loader,
                     Report *report) {
  char message[TRIAL_TEXT];
  TrialResult result = call->trial.must_fail ? TRIAL_REFUSED : TRIAL_PASSED;
  report_doing(report, "running");
  if (!check->batch) {
    struct itimerval left;
    getitimer(ITIMER_PROF, &left);
    if (report->is_over_budget) check_allow_seconds(call->trial.seconds);
    result = trial_run(&call->trial, call->settings->query, message);
    if (report->is_over_budget) check_allow_seconds((double)left.it_value.tv_sec + 1);
  } else if (!trial_write(&call->trial, check->small_batch, check->batch)) {
    report_set(report, OUTCOME_INTERNAL_ERROR, "cannot write the batch: %s", strerror(errno));
    return;
  }
  if (result == TRIAL_PASSED) {
    count_passed(report, call);
  } else if (result <= TRIAL_REFUSED) {
    report->refused++;
    report->doubted += result == TRIAL_OUTSIDE && !call->reads_outside;
    if (!check->batch) report_set(report, OUTCOME_PASSED, "%s", message);
  } else {
    report_set(report, result == TRIAL_WRONG ? OUTCOME_WRONG_VALUE : OUTCOME_WRONG_BEHAVIOUR, "%s",
               message);
    report->is_too_large = result == TRIAL_TOO_LARGE;
    if (result == TRIAL_WRONG && check->name_stage)
      check_name_stage(check, call, compiled->pipeline, loader, report);
  }
}

// The errors in `inexcusable` fail the call even if it is seeded.
static void make_call(const Check *check, const CallSettings *settings, const char *line,
                      uint64_t inexcusable, const Compilation *compiled, Loader *loader,
                      Report *report) {
  Arena arena = {0};
  Call call;
  report_doing(report, "preparing");
  snprintf(report->call, sizeof report->call, "%s", line);
  call_complete(&call, &arena, settings, line);
  double share = share_of_budget(check->budget, &call, compiled);
  bool is_declined = check->budget.declines && share > HOPELESS_SHARE;
  if (!call.problem && !call.impossible && !is_declined) call_expect(&call);
  call.trial.excused &= ~inexcusable;
  call.trial.scratch_bytes = check->budget.scratch_bytes;
  report->is_over_budget = share > 1;
  if (report->is_over_budget) call.trial.seconds = (float)check->budget.seconds;
  if (call.problem || (call.impossible && !call.seeded)) {
    report_set(report, OUTCOME_BAD_CALL, "%s", call.problem ? call.problem : call.impossible);
  } else if (call.impossible) {
    report->skipped++;
    report_set(report, OUTCOME_PASSED, "%s", call.impossible);
  } else if (is_declined) {
    report->skipped++;
    report_set(report, report->compared ? OUTCOME_PASSED : OUTCOME_TIMED_OUT,
               "it would take too long");
  } else {
    run_call(check, &call, compiled, loader, report);
  }
  if (call.reference) reference_close(call.reference);
  arena_release(&arena);
}

// Some directives state a fact about the call, which is checked when it is made.
static uint64_t schedule_errors(const Pipeline *scheduled) {
  uint64_t codes = 0;
  vec_each (entry, scheduled->directives) {
    const Directive *d = *entry;
    if (d->kind == DIRECTIVE_BOUND)
      codes |= trial_excuse(halide_error_code_explicit_bounds_too_small);
    if (d->kind == DIRECTIVE_FOLD_STORAGE)
      codes |= trial_excuse(halide_error_code_bad_fold) |
               trial_excuse(halide_error_code_fold_factor_too_small);
    for (int i = 0; i < COUNT_OF(d->values) && directive_splits(d->kind); i++)
      if (d->values[i] && !expr_is_const(d->values[i]))
        codes |= trial_excuse(halide_error_code_split_factor_not_positive);
  }
  return codes;
}

void check_calls(const Check *check, const Compilation *compiled, Loader *loader, Report *report) {
  const Target *target = &compiled->module->target;
  if (!check->batch && !can_run(target, loader, report)) return;
  Request request = check->request;
  request.unscheduled = true;
  request.outputs = 0;
  Compilation *unscheduled = compile_and_report(&request, report);
  if (!unscheduled) return;
  CallSettings settings = {
      .pipeline = unscheduled->pipeline,
      .lowered = compiled->module->pipeline,
      .points = check->points,
      .halvings = check->halvings,
      .reference = {check->steps, .never_strict = target_has(target, FEATURE_VULKAN)},
      .tolerance = check->tolerance,
      // Storage for each of a kernel's threads soon adds up to more than a device can address.
      .excused = schedule_errors(compiled->pipeline) |
                 trial_excuse(halide_error_code_device_malloc_failed),
  };
  bool queries_separately = !target_runs_here(target) || may_change_needs(compiled->pipeline);
  Arena *arena = &unscheduled->ir->arena;
  PlannedCalls calls = {0};
  for (int i = 0; i < check->call_count + check->seeded_calls; i++) {
    unsigned long long seed = check->seed + (unsigned)(i - check->call_count);
    vec_push(arena, &calls,
             {i < check->call_count ? check->calls[i] : arena_format(arena, "~%llu", seed)});
  }
  GradientForm form = request.gradient.form;
  if (unscheduled->status == STATUS_OK && form == GRADIENT_BACKWARD)
    take_pair_differences(check, calls, loader, report);
  else if (unscheduled->status == STATUS_OK && form && form != GRADIENT_FORWARD)
    calls = take_differences(check, unscheduled, calls, loader, report);
  if (report->outcome == OUTCOME_PASSED)
    settings.query = queries_separately ? check_load_algorithm(check, loader, report, NULL)
                                        : load(loader, compiled, report);
  allow_for_schedule(unscheduled->ir, compiled->pipeline, target, &settings.reference);
  const char **lines = arena_array(arena, const char *, calls.count);
  report_doing(report, "making a bounds query");
  for (int i = 0; i < calls.count && report->outcome == OUTCOME_PASSED; i++) {
    snprintf(report->call, sizeof report->call, "%s", calls.items[i].line);
    lines[i] = complete_within(check->budget, settings, arena, calls.items[i].line, compiled);
  }
  if (queries_separately && target_runs_here(target) && report->outcome == OUTCOME_PASSED)
    settings.query = load(loader, compiled, report);
  for (int i = 0; i < calls.count && report->outcome == OUTCOME_PASSED; i++) {
    make_call(check, &settings, lines[i], calls.items[i].inexcusable, compiled, loader, report);
    // If no value has been within reach so far, the other calls can do little but run.
    if (i == HOPEFUL_CALLS && i >= check->call_count && !report->values.compared &&
        report->values.unreached)
      settings.reference.steps /= 16;
  }
  compilation_destroy(unscheduled);
}

void check_reads_ever_pass(Report *report) {
  if (report->outcome != OUTCOME_PASSED || report->exposed || report->doubted < 2) return;
  char last[sizeof report->message];
  memcpy(last, report->message, sizeof last);
  report->call[0] = 0;
  report_set(report, OUTCOME_WRONG_BEHAVIOUR,
             "no call with checked reads passed, although in %d of them the reference read nothing "
             "outside an input; the last call said: %s",
             report->doubted, last);
}

void check_allow_seconds(double seconds) {
  long micro = (long)(seconds * 1e6);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {micro / 1000000, micro % 1000000}}, NULL);
  alarm(WALL_CLOCK_FACTOR * (unsigned)(seconds + 2));
}

void check_isolated(void (*work)(void *data, Report *report), void *data, unsigned seconds,
                    Report *report, size_t bytes) {
  Report *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) {
    report_set(report, OUTCOME_INTERNAL_ERROR, "out of memory");
    return;
  }
  memcpy(shared, report, bytes);
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    check_allow_seconds(seconds);
    work(data, shared);
    fflush(NULL);
    _exit(0);
  }
  int status = 0, error = errno;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  memcpy(report, shared, bytes);
  munmap(shared, bytes);
  if (child < 0)
    report_set(report, OUTCOME_INTERNAL_ERROR, "cannot start a process: %s", strerror(error));
  else if (!status ||
           // The child died only while looking for the stage.
           report->outcome == OUTCOME_WRONG_VALUE)
    return;
  else if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGALRM || WTERMSIG(status) == SIGPROF))
    report_set(report, OUTCOME_TIMED_OUT, "it took too long while %s", report->doing);
  else
    report_set(report, OUTCOME_CRASHED, "crashed while %s: %s", report->doing,
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
}
