// `weft check`: compiles a pipeline, calls it at awkward sizes and compares with the reference.
#include "compiler/tools/check/check.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/words.h"

static const char usage[] =
    "Usage: weft check FILE [flags] [target=TARGET] [OPTION=VALUE ...]\n"
    "\n"
    "Compiles the pipeline, calls it on seeded data at awkward sizes, and compares its outputs\n"
    "with the reference interpreter's.\n"
    "\n"
    "  --seed N, --calls N the first seed, and how many seeded calls to make\n"
    "  --call LINE         make this call instead, as in 'src=64x48 gain=2 dst=64x48'\n"
    "  --link LIBRARY      a shared library with extern functions; may be repeated\n"
    "  --gradient NAMES    check the gradient instead, also against finite differences\n"
    "  -g, -I, -d, --of, --same, --schedule, autoscheduler=weft\n"
    "                      as when compiling\n";

enum { SEEDED_CALLS = 16, MOST_CALLS = 1000000, SECONDS_A_CALL = 120 };

static void read_command(Words *w, Check *check) {
  Strings calls = {0};
  int64_t seed = 0, seeded = -1;
  while (words_remain(w)) {
    const char *call;
    if (words_take_value(w, "--call", &call))
      vec_push(&w->arena, &calls, call);
    else if (!words_take_count(w, "--seed", 0, INT64_MAX, &seed) &&
             !words_take_count(w, "--calls", 0, MOST_CALLS, &seeded) && !words_take_library(w) &&
             !words_take_request(w))
      words_refuse_next(w);
  }
  words_check_request(w, true);
  check->seed = (uint64_t)seed;
  check->calls = calls.items;
  check->call_count = calls.count;
  check->seeded_calls = seeded >= 0 ? (int)seeded : calls.count ? 0 : SEEDED_CALLS;
}

typedef struct Job {
  const Check *check;
  const Compilation *compiled;
} Job;

static void make_calls(void *data, Report *report) {
  const Job *job = data;
  Loader *loader = check_loader(report);
  if (loader) check_calls(job->check, job->compiled, loader, report);
  check_reads_ever_pass(report);
}

static int conclude(const char *name, const Report *r) {
  if (r->outcome != OUTCOME_PASSED) {
    fprintf(stderr, "%s: %s%s\n", name, r->outcome == OUTCOME_NO_DEVICE ? "cannot run for " : "",
            r->message);
    if (*r->call) fprintf(stderr, "  in --call '%s'\n", r->call);
    return 1;
  }
  if (r->values == r->unsure) {
    fprintf(stderr, "%s: no value could be compared%s%s\n  give it sizes and scalars with --call\n",
            name, *r->message ? "; the last call said: " : "", r->message);
    return 1;
  }
  printf("%s: %lld values in %d calls agree with the reference\n", name,
         (long long)(r->values - r->unsure), r->compared);
  if (r->unsure)
    printf("  %lld more were not compared: rounding decides them, or they take too long\n",
           (long long)r->unsure);
  if (r->unsure_slopes && !r->slopes) {
    fprintf(stderr, "%s: no finite difference could be compared with the gradient\n", name);
    return 1;
  }
  if (r->slopes)
    printf(
        "  %d slopes agree with finite differences in f64, and %d were at a kink or not finite\n",
        r->slopes, r->unsure_slopes);
  if (r->refused + r->skipped)
    printf("  %d calls were not valid; the last said: %s\n", r->refused + r->skipped, r->message);
  return 0;
}

static int run_check(const Check *check) {
  Report report = {0};
  Compilation *compiled = check_compile(check, &report);
  fputs(compiled ? compiled->log : report.message, stderr);
  if (!compiled) return 1;
  int status = (int)compiled->status;
  if (compiled->status == STATUS_OK) {
    unsigned seconds = SECONDS_A_CALL * (unsigned)(1 + check->call_count + check->seeded_calls);
    check_isolated(make_calls, &(Job){check, compiled}, seconds, &report, sizeof report);
    status = conclude(compiled->pipeline->name, &report);
  }
  compilation_destroy(compiled);
  return status;
}

int check_command(char **argv) {
  if (asks_for_help(argv)) {
    fputs(usage, stdout);
    return 0;
  }
  Check check = {.points = 200000, .steps = 40000000, .name_stage = true};
  Words words = {argv + 1, &check.request};
  read_command(&words, &check);
  int status = words_report(&words, "weft check") ? STATUS_USAGE : run_check(&check);
  arena_release(&words.arena);
  return status;
}
