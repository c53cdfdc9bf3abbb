// Makes a seed's case, rids it of the directives that the compiler refuses, and checks it.
#include "tests/fuzz/fuzzer.h"

#include "compiler/autoschedule/autoschedule.h"
#include "ir/analysis/statements.h"
#include "ir/schedule/directive.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/screen.h"
#include "tests/fuzz/shrink.h"
#include "tests/programs/runner/batch.h"
#include "tests/programs/runner/program.h"

#include <string.h>

enum { MAX_REPAIRS = 60, SCRATCH_BYTES = 256 << 20 };

// Lavapipe can take most of a minute to compile a large kernel.
unsigned seconds_a_case(const Fuzzer *fuzzer) {
  return target_has(&fuzzer->target, FEATURE_VULKAN)            ? 120
         : fuzzer->gradients || target_has_gpu(&fuzzer->target) ? 60
                                                                : 15;
}

// One GPU thread, or an emulated one, is much slower than a core.
static Budget budget_for(const Fuzzer *fuzzer) {
  if (fuzzer->contractions) return (Budget){1e8, 5, SCRATCH_BYTES};
  bool is_slow = target_has_gpu(&fuzzer->target) || !target_runs_here(&fuzzer->target);
  return (Budget){2e5, is_slow ? 5 : 2, SCRATCH_BYTES};
}

// The first for the function of that name, or 0.
static int line_of_directive(Arena *arena, const char *text, const char *name, int length) {
  const char *directive = strstr(text, arena_format(arena, "\n    %.*s.", length, name));
  if (!directive) return 0;
  int line = 2;
  for (; text < directive; text++) line += *text == '\n';
  return line;
}

// The error's own line, or that of the directive that caused it.
static int line_to_blame(Arena *arena, const char *text, const Diagnostic *error) {
  const char *from = strstr(error->message, "the schedule gives it storage")
                         ? error->message
                         : strstr(error->message, ", which needs '");
  const char *name = from ? strstr(from, " '") : NULL;
  if (!name) return error->pos.line;
  name += 2;
  int line = line_of_directive(arena, text, name, (int)strcspn(name, "'"));
  return line ? line : error->pos.line;
}

int check_text(const Fuzzer *fuzzer, Arena *arena, const char *text, long long seed, bool is_drawn,
               Report *report) {
  Program program = program_read(arena, "case.weft", text, fuzzer->target_name);
  program.check.steps = fuzzer->contractions ? 1000000 : 250000;
  program.check.points = fuzzer->contractions ? 6000 : 1200;
  program.check.request.unoptimized = fuzzer->quick;
  program.check.budget = budget_for(fuzzer);
  if (fuzzer->screen) {
    program.check.budget.declines = fuzzer->screen->most_stores > 0;
    program.check.request.inspect = screen_case;
    program.check.request.inspect_data = fuzzer->screen;
  }
  program.check.small_batch = true;
  Variation drawn = {{(uint32_t)seed}, .is_random = true};
  if (is_drawn) program.check.request.variation = &drawn;
  if (fuzzer->batch) program.check.request.function = arena_format(arena, "case_%lld", seed);
  *report = (Report){0};
  Compilation *c = check_compile(&program.check, report);
  if (!c) return 0;
  const Diagnostic *error = diag_first_error(&c->ir->diag);
  int line = error ? line_to_blame(arena, text, error) : 0;
  if (error && report->outcome == OUTCOME_REJECTED) // Without the warnings.
    report_set(report, OUTCOME_REJECTED, "line %d: %s\n", error->pos.line, error->message);
  // Inlining that checked reads or a `repeat` require can multiply a case's code past any limit.
  if (error && error->severity == DIAG_LIMIT && !error->pos.line) {
    report_set(report, OUTCOME_INTERNAL_ERROR, "%s", error->message);
    report->is_too_large = true;
  }
  if (error && fuzzer->screen && fuzzer->screen->is_hopeless)
    report_set(report, OUTCOME_TIMED_OUT, "it would take too long");
  // The source that the compiler writes must be valid.
  if (error && error->pos.source && strstr(error->pos.source->path, "its gradient"))
    report->outcome = OUTCOME_INTERNAL_ERROR;
  if (c->status == STATUS_OK && fuzzer->batch)
    batch_add(fuzzer->batch, &program.check, c, fuzzer->loader, report);
  else if (c->status == STATUS_OK)
    check_calls(&program.check, c, fuzzer->loader, report);
  // The checker compiles it again, with no schedule.
  if (c->status == STATUS_OK && report->outcome == OUTCOME_REJECTED)
    report->outcome = OUTCOME_INTERNAL_ERROR;
  compilation_destroy(c);
  return line;
}

int lowered_size(const Fuzzer *fuzzer, const Progress *progress) {
  Arena arena = {0};
  Request request =
      program_read(&arena, "case.weft", progress->text, fuzzer->target_name).check.request;
  Variation drawn = {{(uint32_t)progress->next}, .is_random = true};
  if (progress->is_drawn) request.variation = &drawn;
  Compilation *c = compile(&request);
  int size = c && c->module ? module_size(c->ir, c->module) : 0;
  compilation_destroy(c);
  arena_release(&arena);
  return size;
}

const char *with_drawn_schedule(const Fuzzer *fuzzer, Arena *arena, const Progress *progress) {
  const char *text = progress->text, *end = strstr(text, "}\n#sweep");
  const char *old = strstr(text, "  schedule ");
  Request request = program_read(arena, "case.weft", text, fuzzer->target_name).check.request;
  Variation drawn = {{(uint32_t)progress->next}, .is_random = true};
  request.variation = &drawn;
  request.stops_when_scheduled = true;
  Compilation *c = compile(&request);
  if (c && c->status == STATUS_OK && end && !request.gradient.form) {
    Text whole = {arena};
    text_append(&whole, text, (size_t)((old ? old : end) - text));
    schedule_print(c->ir, c->pipeline, &fuzzer->target, &whole);
    text_add(&whole, end);
    text = text_string(&whole);
  }
  compilation_destroy(c);
  return text;
}

static bool is_directive(const char *text, int line) {
  while (--line > 0 && (text = strchr(text, '\n'))) text++;
  return text && !strncmp(text, "    ", 4);
}

// Without its `contract`, a chain that is inlined would be too slow to run.
static const char *left_to_autoscheduler(Arena *arena, const char *text) {
  const char *end = strstr(text, "pu {\n");
  return end ? arena_format(arena, "%.*spu auto%s", (int)(end - text), text, end + strlen("pu"))
             : text;
}

static const char *case_text(const Fuzzer *fuzzer, Arena *arena, uint64_t seed) {
  return (fuzzer->contractions ? generate_contraction
          : fuzzer->gradients  ? generate_gradient
                               : generate_case)(arena, seed, &fuzzer->target, fuzzer->automatic);
}

// The line that first places the function whose storage was too large, or 0.
static int line_of_storage(Arena *arena, const char *text, const Report *report) {
  const char *name = strstr(report->message, "storage for ");
  if (!name) name = strstr(report->message, "out of memory: ");
  if (!report->is_too_large || !name) return 0;
  name = strchr(strchr(name, ' ') + 1, ' ') + 1;
  if (starts_with(name, "memory: ")) name += strlen("memory: ");
  return line_of_directive(arena, text, name, (int)strcspn(name, " "));
}

// The case with the first function that is inlined or computed in a loop at the root instead, or
// null if it has none.
static const char *with_less_recomputed(Arena *arena, const char *text) {
  const char *at = strstr(text, ".compute_at("), *inlined = strstr(text, ".compute_inline(");
  if (!at || (inlined && inlined < at)) at = inlined;
  return at ? arena_format(arena, "%.*s.compute_root()%s", (int)(at - text), text, strchr(at, '\n'))
            : NULL;
}

// A directive is dropped if the compiler refuses it, or if it stores a function over more points
// than a check has memory for. One that recomputes too much for any call to end gives way to
// `compute_root`. Failing those, its data is narrowed. So the rest of the case still counts.
// False if it has so much code that another should take its place.
static bool check_case(const Fuzzer *fuzzer, Arena *arena, uint64_t seed, Progress *progress) {
  Report *report = &progress->report;
  const char *text = case_text(fuzzer, arena, seed);
  // Half the automatic schedules are drawn at random, to reach what the model seldom chooses.
  progress->is_drawn = fuzzer->automatic && progress->next % 2;
  bool is_plain = !fuzzer->contractions && !fuzzer->gradients, may_narrow = is_plain;
  for (int repairs = 0;; repairs++, progress->repairs++) {
    snprintf(progress->text, sizeof progress->text, "%s", text);
    const char *cheaper = repairs < MAX_REPAIRS ? with_less_recomputed(arena, text) : NULL;
    Screen screen = {seed, .thins = is_plain};
    if ((cheaper || progress->is_drawn || may_narrow) && !fuzzer->contractions)
      screen.most_stores = HOPELESS_SHARE * budget_for(fuzzer).stores;
    Fuzzer settings = *fuzzer;
    settings.screen = &screen;
    int line = check_text(&settings, arena, text, progress->next, progress->is_drawn, report);
    if (screen.is_large) return false;
    if (report->outcome == OUTCOME_TIMED_OUT && (cheaper || progress->is_drawn)) {
      if (!progress->is_drawn) text = cheaper;
      progress->is_drawn = false;
      continue;
    }
    if (report->outcome != OUTCOME_REJECTED) line = line_of_storage(arena, text, report);
    // A schedule that is drawn at random has no lines, so the model's takes its place.
    if (report->is_too_large && !line && progress->is_drawn) {
      progress->is_drawn = false;
      continue;
    }
    if (may_narrow && (report->outcome == OUTCOME_TIMED_OUT ||
                       (report->is_too_large && !line && *report->call))) {
      text = generate_narrow_case(arena, seed, &fuzzer->target, fuzzer->automatic);
      may_narrow = false;
      progress->narrowed++;
      continue;
    }
    if (report->outcome != OUTCOME_REJECTED && !line) return true;
    bool repairable = line && is_directive(text, line) && repairs < MAX_REPAIRS;
    if (fuzzer->verbose)
      printf("seed %lld %s: %s", progress->next, repairable ? "repaired" : "rejected",
             report->message);
    if (!repairable) return true;
    text = without_line(arena, text, line);
    if (fuzzer->contractions) text = left_to_autoscheduler(arena, text);
  }
}

void check_seed(const Fuzzer *fuzzer, Progress *progress) {
  Arena arena = {0};
  Report *report = &progress->report;
  for (uint64_t seed = (uint64_t)progress->next; !check_case(fuzzer, &arena, seed, progress);) {
    seed = trial_hash(seed, 1);
    progress->replaced++;
  }
  const char *text = progress->text;
  if (fuzzer->verbose && report->outcome == OUTCOME_PASSED && report->refused + report->skipped)
    printf("seed %lld refused%s: %s\n", progress->next,
           report->doubted ? ", though the reference read nothing outside" : "", report->message);
  if (fuzzer->print) printf("# seed %lld\n%s", progress->next, text);
  if (fuzzer->lesser && needs_64_bits(text, report)) {
    *report = (Report){0};
    progress->left_out++;
  } else {
    progress->passed += report->outcome == OUTCOME_PASSED;
  }
  progress->rejected += report->outcome == OUTCOME_REJECTED;
  progress->compared += report->compared;
  progress->exposed += report->exposed;
  progress->refused += report->refused + report->skipped;
  progress->values += tally_all(report->values);
  progress->unsure += report->values.rounded + report->values.unreached;
  progress->slopes += report->slopes;
  progress->unsure_slopes += report->unsure_slopes;
  arena_release(&arena);
}

// ---- Coverage

typedef struct Coverage {
  bool ops[OP_COUNT], directives[DIRECTIVE_COUNT];
} Coverage;

static void note_operations(Coverage *seen, Expr e) {
  if (!e) return;
  seen->ops[e->op] = true;
  for (int i = 0; i < e->count; i++) note_operations(seen, e->args[i]);
}

// Request.adjust
static void note_pipeline(void *data, Ir *ir, Pipeline *pipeline) {
  Coverage *seen = data;
  vec_each (directive, pipeline->directives)
    if ((*directive)->pos.line) seen->directives[(*directive)->kind] = true;
  vec_each (func, pipeline->funcs) {
    vec_each (stage, (*func)->stages) {
      vec_each (value, (*stage)->values) note_operations(seen, *value);
    }
  }
  ir_error(ir, (Pos){0}, "there is no need to lower it");
}

static void note_case(Coverage *seen, Fuzzer fuzzer, const char *target, long long seed) {
  Arena arena = {0};
  target_parse(&arena, target, &fuzzer.target);
  const char *text = case_text(&fuzzer, &arena, (uint64_t)seed);
  for (int repairs = 0, line = 1; line && repairs < MAX_REPAIRS; repairs++) {
    Request request = program_read(&arena, "case.weft", text, target).check.request;
    request.adjust = note_pipeline;
    request.adjust_data = seen;
    Compilation *c = compile(&request);
    line = c ? diag_first_error(&c->ir->diag)->pos.line : 0;
    compilation_destroy(c);
    if (line && !is_directive(text, line)) break;
    if (line) text = without_line(&arena, text, line);
  }
  arena_release(&arena);
}

int check_coverage(const Fuzzer *fuzzer) {
  Coverage seen = {0};
  for (long long seed = fuzzer->seed; seed < fuzzer->seed + fuzzer->cases; seed++) {
    Fuzzer mode = {.contractions = seed % 20 == 0};
    note_case(&seen, mode, seed % 3 ? "host" : "host-cuda", seed);
  }
  int missing = 0;
  for (Op op = 0; op < OP_COUNT; op++)
    if (op_info(op)->where & IN_SOURCE && !seen.ops[op] && ++missing)
      printf("no case has the operation %s\n", op_info(op)->spelling);
  for (DirectiveKind kind = 0; kind < DIRECTIVE_COUNT; kind++)
    if (!seen.directives[kind] && ++missing)
      printf("no case has the directive %s\n", directive_name(kind));
  return missing > 0;
}
