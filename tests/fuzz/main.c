// The fuzzer: checks random pipelines with random schedules against the reference interpreter.
#include "compiler/autoschedule/autoschedule.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/shrink.h"
#include "tests/fuzz/work.h"
#include "tests/programs/runner/batch.h"
#include "tests/programs/runner/program.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char USAGE[] =
    "usage: fuzz [target=TARGET] [--seed N] [--cases N] [--seconds N] [--failures N]\n"
    "            [--out FOLDER] [--shrink SECONDS] [--batch FOLDER] [--print] [--verbose]\n"
    "            [--quick] [--auto] [--contractions] [--gradients] [--lesser]\n"
    "       fuzz [target=TARGET] --reduce FILE\n";

enum { CASES_A_PROCESS = 50, MAX_REPAIRS = 60, MAX_TEXT = 1 << 16 };

typedef struct Fuzzer {
  const char *target_name, *out, *batch, *reduce;
  long long seed, cases, seconds, failures, shrink_seconds;
  bool print, verbose, quick, automatic, contractions, gradients, lesser;
  Target target;
  Loader *loader;
  time_t deadline;
} Fuzzer;

// What a child process has done so far.
typedef struct Progress {
  Report report;
  long long next; // The seed in hand, or the first that was not tried.
  long long passed, rejected, left_out, repairs, compared, exposed, refused, values, unsure, slopes,
      unsure_slopes;
  char text[MAX_TEXT];
} Progress;

// Lavapipe can take most of a minute to compile a large kernel.
static unsigned seconds_a_case(const Fuzzer *fuzzer) {
  return target_has(&fuzzer->target, FEATURE_VULKAN) ? 120 : 30;
}

static bool is_failure(Outcome outcome) { return outcome >= OUTCOME_BAD_CALL; }

// The error's own line, or that of the directive that caused it.
static int line_to_blame(Arena *arena, const char *text, const Diagnostic *error) {
  const char *from = strstr(error->message, "the schedule gives it storage")
                         ? error->message
                         : strstr(error->message, ", which needs '");
  const char *name = from ? strstr(from, " '") : NULL;
  if (!name) return error->pos.line;
  name += 2;
  const char *directive =
      strstr(text, arena_format(arena, "\n    %.*s.", (int)strcspn(name, "'"), name));
  if (!directive) return error->pos.line;
  int line = 2;
  for (; text < directive; text++) line += *text == '\n';
  return line;
}

// Returns the line to blame, if the program is rejected.
static int check_text(const Fuzzer *fuzzer, Arena *arena, const char *text, long long seed,
                      Report *report) {
  Program program = program_read(arena, "case.weft", text, fuzzer->target_name);
  program.check.steps = 1000000;
  program.check.points = fuzzer->contractions ? 6000 : 1200;
  program.check.request.unoptimized = fuzzer->quick;
  program.check.run_seconds = target_has_gpu(&fuzzer->target) ? 2 : fuzzer->contractions ? 1 : 0.2;
  program.check.small_batch = true;
  // Half the automatic schedules are drawn at random, to reach what the model seldom chooses.
  Variation drawn = {{(uint32_t)seed}, .is_random = true};
  if (fuzzer->automatic && seed % 2) program.check.request.variation = &drawn;
  if (fuzzer->batch) program.check.request.function = arena_format(arena, "case_%lld", seed);
  *report = (Report){0};
  Compilation *c = check_compile(&program.check, report);
  if (!c) return 0;
  const Diagnostic *error = diag_first_error(&c->ir->diag);
  int line = error ? line_to_blame(arena, text, error) : 0;
  if (error && report->outcome == OUTCOME_REJECTED) // Without the warnings.
    report_set(report, OUTCOME_REJECTED, "line %d: %s\n", error->pos.line, error->message);
  // The source that the compiler writes must be valid.
  if (error && error->pos.source && strstr(error->pos.source->path, "its gradient"))
    report->outcome = OUTCOME_INTERNAL_ERROR;
  if (c->status == STATUS_OK && fuzzer->batch)
    batch_add(fuzzer->batch, &program.check, c, fuzzer->loader, report);
  else if (c->status == STATUS_OK)
    check_calls(&program.check, c, fuzzer->loader, report);
  compilation_destroy(c);
  return line;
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

// A directive that the compiler refuses is dropped, so that the rest of the case still counts.
static void check_seed(const Fuzzer *fuzzer, Progress *progress) {
  Arena arena = {0};
  Report *report = &progress->report;
  const char *text = (fuzzer->contractions ? generate_contraction
                      : fuzzer->gradients  ? generate_gradient
                                           : generate_case)(&arena, (uint64_t)progress->next,
                                                           &fuzzer->target, fuzzer->automatic);
  for (int repairs = 0;; repairs++, progress->repairs++) {
    snprintf(progress->text, sizeof progress->text, "%s", text);
    int line = check_text(fuzzer, &arena, text, progress->next, report);
    if (report->outcome != OUTCOME_REJECTED) break;
    bool repairable = line && is_directive(text, line) && repairs < MAX_REPAIRS;
    if (fuzzer->verbose)
      printf("seed %lld %s: %s", progress->next, repairable ? "repaired" : "rejected",
             report->message);
    if (!repairable) break;
    text = without_line(&arena, text, line);
    if (fuzzer->contractions) text = left_to_autoscheduler(&arena, text);
  }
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
  progress->values += report->values;
  progress->unsure += report->unsure;
  progress->slopes += report->slopes;
  progress->unsure_slopes += report->unsure_slopes;
  arena_release(&arena);
}

static bool has_more(const Fuzzer *fuzzer, const Progress *progress) {
  return progress->next - fuzzer->seed < fuzzer->cases && time(NULL) < fuzzer->deadline;
}

// Starting LLVM and a device costs more than a case, so a process takes several.
static void check_seeds(void *data, Report *report) {
  Progress *progress = (Progress *)report;
  for (int i = 0; i < CASES_A_PROCESS && has_more(data, progress); i++, progress->next++) {
    check_allow_seconds(seconds_a_case(data));
    check_seed(data, progress);
    if (report->outcome > OUTCOME_REJECTED) return;
  }
}

// ---- Failures

typedef struct Failure {
  const Fuzzer *fuzzer;
  Report report;
  const char *candidate;
  time_t deadline;
} Failure;

static void check_candidate(void *data, Report *report) {
  const Failure *failure = data;
  Arena arena = {0};
  check_text(failure->fuzzer, &arena, failure->candidate, 0, report);
}

static Report check_apart(Failure *failure, const char *text) {
  Report report = {0};
  failure->candidate = text;
  check_isolated(check_candidate, failure, seconds_a_case(failure->fuzzer), &report, sizeof report);
  return report;
}

// Whether two messages start alike, but for their numbers.
static bool start_alike(const char *a, const char *b) {
  for (int i = 0; i < 48 && (*a || *b); i++, a++, b++) {
    a += strspn(a, "0123456789");
    b += strspn(b, "0123456789");
    if (*a != *b || !*a) return *a == *b;
  }
  return true;
}

static bool still_fails(void *data, const char *text) {
  Failure *failure = data;
  if (time(NULL) >= failure->deadline) return false;
  Report report = check_apart(failure, text);
  if (report.outcome != failure->report.outcome) return false;
  if (report.outcome != OUTCOME_WRONG_VALUE &&
      !start_alike(report.message, failure->report.message))
    return false;
  failure->report = report;
  return true;
}

// The case with just the call that failed. Its inputs are left to be sized by the bounds query.
static const char *with_one_call(Arena *arena, const char *text, const char *call) {
  const char *calls = strstr(text, "\n#:");
  if (!*call || !calls) return text;
  Text result = {arena};
  text_format(&result, "%.*s\n#:", (int)(calls - text), text);
  for (; *call; call += strspn(call, " ")) {
    size_t length = strcspn(call, " ");
    if (strncmp(call, "in", 2) != 0) text_format(&result, " %.*s", (int)length, call);
    call += length;
  }
  text_add(&result, "\n");
  return text_string(&result);
}

static const char *reduced(const Fuzzer *fuzzer, Arena *arena, const char *text, Report *report) {
  Failure failure = {fuzzer, *report, .deadline = time(NULL) + fuzzer->shrink_seconds};
  const char *single = with_one_call(arena, text, report->call);
  if (still_fails(&failure, single)) text = single;
  text = shrink(arena, text, still_fails, &failure);
  *report = failure.report;
  return text;
}

static void save_failure(const Fuzzer *fuzzer, const Progress *progress) {
  Arena arena = {0};
  Report report = progress->report;
  Fuzzer direct = *fuzzer;
  if (!*report.call) direct.batch = NULL;
  const char *text = direct.batch || report.outcome == OUTCOME_TIMED_OUT
                         ? progress->text
                         : reduced(&direct, &arena, progress->text, &report);
  const char *path = arena_format(&arena, "%s/fuzz_%lld.weft", fuzzer->out, progress->next);
  printf("FAILED seed %lld: %s\n  %s %s\n", progress->next, report.message,
         write_file(path, text, strlen(text)) ? "saved as" : "could not save", path);
  fflush(stdout);
  arena_release(&arena);
}

static int reduce_file(Fuzzer *fuzzer, Arena *arena) {
  const char *text = read_file(arena, fuzzer->reduce, NULL);
  Report report = text ? check_apart(&(Failure){fuzzer}, text) : (Report){0};
  if (!is_failure(report.outcome) && report.outcome != OUTCOME_REJECTED) {
    fprintf(stderr, "%s %s\n", fuzzer->reduce, text ? "does not fail" : "cannot be read");
    return 1;
  }
  fputs(reduced(fuzzer, arena, text, &report), stdout);
  fprintf(stderr, "%s\n", report.message);
  return 0;
}

// Without `~` an output has about a million points, so this is a million for each.
static bool recomputes_hugely(const Fuzzer *fuzzer, const char *text) {
  Arena arena = {0};
  Request request = program_read(&arena, "case.weft", text, fuzzer->target_name).check.request;
  bool is_huge = estimate_points(request) > 1e12;
  arena_release(&arena);
  return is_huge;
}

// A schedule may recompute so much that only small calls end in time, or none, or store a whole
// cube for the sake of its diagonal, which is more than the 4 GiB that a check gives.
static bool is_too_costly(const Fuzzer *fuzzer, const Progress *progress) {
  const Report *report = &progress->report;
  bool is_large = report->was_too_large;
  // The compiler's own choices must fit the device, but a schedule may ask for more than it has.
  is_large |= strstr(report->message, "(maxComputeSharedMemorySize)") &&
              strstr(progress->text, "store_in(shared)");
  is_large |= fuzzer->lesser && strstr(report->message, "(maxStorageBufferRange)");
  if (report->outcome != OUTCOME_TIMED_OUT || strcmp(report->doing, "running") != 0)
    return is_large;
  if (report->compared) return true;
  // Its first call was not a small one, so it gets one of a single point.
  Arena arena = {0};
  Report small = check_apart(&(Failure){fuzzer}, with_one_call(&arena, progress->text, "~3"));
  arena_release(&arena);
  return small.outcome == OUTCOME_PASSED ||
         (small.outcome == OUTCOME_TIMED_OUT && recomputes_hugely(fuzzer, progress->text));
}

static int fuzz(Fuzzer *fuzzer, Arena *arena) {
  Progress *p = arena_new(arena, Progress);
  time_t start = time(NULL);
  long long failed = 0, slow = 0;
  fuzzer->deadline = start + fuzzer->seconds;
  for (p->next = fuzzer->seed; has_more(fuzzer, p) && failed < fuzzer->failures;) {
    p->report = (Report){0};
    check_isolated(check_seeds, fuzzer, seconds_a_case(fuzzer), &p->report, sizeof *p);
    if (p->report.outcome == OUTCOME_NO_DEVICE) {
      printf("skipped: %s\n", p->report.message);
      return 77;
    }
    if (!is_failure(p->report.outcome)) continue;
    if (is_too_costly(fuzzer, p)) {
      if (fuzzer->verbose) printf("seed %lld too costly: %s\n", p->next, p->report.call);
      slow++;
    } else {
      save_failure(fuzzer, p);
      failed++;
    }
    p->next++;
  }
  printf("%s, seeds %lld to %lld, %lld s: %lld %s, %lld failed, %lld rejected, %lld too costly\n"
         "  %lld illegal directives dropped; %lld calls compared (%lld with checked reads) and "
         "%lld refused; %.1f%% of %lld values unsure\n",
         fuzzer->target.name, fuzzer->seed, p->next - 1, (long long)(time(NULL) - start), p->passed,
         fuzzer->batch ? "written" : "passed", failed, p->rejected, slow, p->repairs, p->compared,
         p->exposed, p->refused, 100.0 * (double)p->unsure / (double)(p->values + !p->values),
         p->values);
  if (fuzzer->lesser) printf("  %lld left out for a 64-bit type\n", p->left_out);
  if (fuzzer->gradients)
    printf("  %lld slopes agree with finite differences, and %lld were unsure\n", p->slopes,
           p->unsure_slopes);
  // A run in which many cases do not compile, or do not finish, has tested little.
  return failed || p->passed <= p->rejected || p->passed < 4 * slow || p->slopes < p->unsure_slopes;
}

static bool read_arguments(Fuzzer *f, int argc, char **argv) {
  assert(f);
  const struct {
    const char *name;
    long long *number;
    const char **text;
    bool *flag;
  } options[] = {
      {"--seed", &f->seed},
      {"--cases", &f->cases},
      {"--seconds", &f->seconds},
      {"--failures", &f->failures},
      {"--shrink", &f->shrink_seconds},
      {"--out", .text = &f->out},
      {"--batch", .text = &f->batch},
      {"--reduce", .text = &f->reduce},
      {"--quick", .flag = &f->quick},
      {"--auto", .flag = &f->automatic},
      {"--contractions", .flag = &f->contractions},
      {"--gradients", .flag = &f->gradients},
      {"--lesser", .flag = &f->lesser},
      {"--print", .flag = &f->print},
      {"--verbose", .flag = &f->verbose},
  };
  for (int i = 1; i < argc; i++) {
    int k = 0;
    while (k < COUNT_OF(options) && strcmp(argv[i], options[k].name) != 0) k++;
    if (!strncmp(argv[i], "target=", 7))
      f->target_name = argv[i] + 7;
    else if (k < COUNT_OF(options) && options[k].flag)
      *options[k].flag = true;
    else if (k == COUNT_OF(options) || i + 1 == argc ||
             (options[k].number && !isdigit((unsigned char)*argv[i + 1])))
      return false;
    else if (options[k].number)
      *options[k].number = strtoll(argv[++i], NULL, 10);
    else if (options[k].text)
      *options[k].text = argv[++i];
  }
  return true;
}

int main(int argc, char **argv) {
  Arena arena = {0};
  Fuzzer fuzzer = {
      "host", ".", .cases = 1000, .seconds = INT32_MAX, .failures = 5, .shrink_seconds = 60};
  if (!read_arguments(&fuzzer, argc, argv)) {
    fputs(USAGE, stderr);
    return 2;
  }
  setvbuf(stdout, NULL, _IOLBF, 0); // A child that crashes has still said what it did.
  setenv("WEFT_STREAM_MB", "0", 0); // Otherwise no case is large enough for non-temporal stores.
  Report report = {0};
  const char *problem = target_parse(&arena, fuzzer.target_name, &fuzzer.target);
  if (!problem && !(fuzzer.loader = check_loader(&report))) problem = report.message;
  if (!problem && fuzzer.batch) problem = batch_start(&arena, fuzzer.batch, fuzzer.target_name);
  if (problem) fprintf(stderr, "fuzz: %s\n", problem);
  int status = problem ? 2 : fuzzer.reduce ? reduce_file(&fuzzer, &arena) : fuzz(&fuzzer, &arena);
  loader_destroy(fuzzer.loader);
  arena_release(&arena);
  return status;
}
