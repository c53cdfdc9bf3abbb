// The fuzzer: checks random pipelines with random schedules against the reference interpreter.
#include "tests/fuzz/fuzzer.h"
#include "tests/programs/runner/batch.h"

#include <assert.h>
#include <ctype.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: fuzz [target=TARGET] [--seed N] [--cases N] [--seconds N] [--failures N]\n"
    "            [--out FOLDER] [--shrink SECONDS] [--batch FOLDER] [--print] [--verbose]\n"
    "            [--quick] [--auto] [--contractions] [--gradients] [--lesser]\n"
    "       fuzz [target=TARGET] [--cases N] --coverage\n"
    "       fuzz [target=TARGET] --reduce FILE\n";

enum { CASES_A_PROCESS = 100, KEPT_BYTES = 32 << 20 };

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

static void check_one_seed(void *data, Report *report) { check_seed(data, (Progress *)report); }

// Whether the case in hand passes, given longer.
static bool is_just_slow(const Fuzzer *fuzzer, const Progress *progress) {
  enum { PATIENCE = 10 };
  Progress again = {.next = progress->next};
  check_isolated(check_one_seed, (void *)fuzzer, PATIENCE * seconds_a_case(fuzzer), &again.report,
                 sizeof again);
  return again.passed;
}

// A schedule may recompute so much that even a call of one point is slow, store a whole cube for
// the sake of its diagonal, or unroll and inline more code than LLVM compiles in time. Any other
// case that never ends is a failure.
static bool is_too_costly(const Fuzzer *fuzzer, const Progress *progress) {
  const Report *report = &progress->report;
  if (report->outcome == OUTCOME_TIMED_OUT) {
    bool is_running = !strcmp(report->doing, "running");
    // A GPU's driver compiles in the first call.
    bool may_be_compiling = !is_running || target_has_gpu(&fuzzer->target);
    return (is_running && report->is_over_budget) ||
           (may_be_compiling && is_too_long_to_compile(fuzzer, progress)) ||
           is_just_slow(fuzzer, progress);
  }
  // The compiler's own choices must fit the device, but a schedule may ask for more than it has.
  return report->is_too_large ||
         (strstr(report->message, "(maxComputeSharedMemorySize)") &&
          strstr(progress->text, "store_in(shared)")) ||
         (fuzzer->lesser && strstr(report->message, "(maxStorageBufferRange)"));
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
    if (p->report.outcome < OUTCOME_BAD_CALL) continue;
    if (is_too_costly(fuzzer, p)) {
      if (fuzzer->verbose)
        printf("seed %lld too costly: %s: %s\n", p->next, p->report.call, p->report.message);
      if (fuzzer->print) printf("# seed %lld\n%s", p->next, p->text);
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
  if (p->narrowed + p->replaced)
    printf("  %lld drawn again with narrower data, and %lld for less code\n", p->narrowed,
           p->replaced);
  if (fuzzer->lesser) printf("  %lld left out for a 64-bit type\n", p->left_out);
  if (fuzzer->gradients)
    printf("  %lld slopes agree with finite differences, and %lld were unsure\n", p->slopes,
           p->unsure_slopes);
  // A run in which many cases do not compile, or do not finish, has tested little.
  return failed || p->passed <= p->rejected || p->passed < 10 * slow ||
         p->slopes < p->unsure_slopes;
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
      {"--coverage", .flag = &f->coverage},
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
  // Otherwise each case takes its memory from the system anew.
  mallopt(M_MMAP_THRESHOLD, KEPT_BYTES);
  mallopt(M_TOP_PAD, KEPT_BYTES);
  Report report = {0};
  const char *problem = target_parse(&arena, fuzzer.target_name, &fuzzer.target);
  if (!problem && !(fuzzer.loader = check_loader(&report))) problem = report.message;
  if (!problem && fuzzer.batch) problem = batch_start(&arena, fuzzer.batch, fuzzer.target_name);
  if (problem) fprintf(stderr, "fuzz: %s\n", problem);
  int status = problem           ? 2
               : fuzzer.reduce   ? reduce_file(&fuzzer, &arena)
               : fuzzer.coverage ? check_coverage(&fuzzer)
                                 : fuzz(&fuzzer, &arena);
  loader_destroy(fuzzer.loader);
  arena_release(&arena);
  return status;
}
