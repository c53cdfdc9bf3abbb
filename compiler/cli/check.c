// `weft check`: compiles a pipeline, calls it at awkward sizes and compares with the reference.
#include "compiler/tools/check/check.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/words.h"

#include <math.h>

static const char usage[] =
    "Usage: weft check FILE [flags] [target=TARGET] [OPTION=VALUE ...]\n"
    "\n"
    "Compiles the pipeline, calls it on seeded data at awkward sizes, and compares its outputs\n"
    "with the reference interpreter's.\n"
    "\n"
    "  --seed N, --calls N the first seed, and how many seeded calls to make\n"
    "  --call LINE         make this call instead, as in 'src=64x48 gain=2 dst=64x48'\n"
    "  --effort N          give the interpreter N times as long for each call\n"
    "  --link LIBRARY      a shared library with extern functions; may be repeated\n"
    "  --gradient NAMES    check the gradient instead, also against finite differences\n"
    "  -g, -I, -d, --of, --same, --schedule, autoscheduler=weft\n"
    "                      as when compiling\n";

enum { SEEDED_CALLS = 16, MOST_CALLS = 1000000, SECONDS_A_CALL = 120 };
enum { SMALL_CALLS = 3, SMALL_CALL_EFFORT = 10, SMALL_CALL_POINTS = 200 };
enum { STEPS_A_CALL = 40000000, MOST_EFFORT = 1000, MOST_INVALID_FOR_EACH = 7 };

static void read_command(Words *w, Check *check) {
  Strings calls = {0};
  int64_t seed = 0, seeded = -1, effort = 1;
  while (words_remain(w)) {
    const char *call;
    if (words_take_value(w, "--call", &call))
      vec_push(&w->arena, &calls, call);
    else if (!words_take_count(w, "--seed", 0, INT64_MAX, &seed) &&
             !words_take_count(w, "--calls", 0, MOST_CALLS, &seeded) &&
             !words_take_count(w, "--effort", 1, MOST_EFFORT, &effort) && !words_take_library(w) &&
             !words_take_request(w))
      words_refuse_next(w);
  }
  words_check_request(w, true);
  check->seed = (uint64_t)seed;
  check->steps = effort * STEPS_A_CALL;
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

static void print_left_out(FILE *to, Tally t) {
  if (t.rounded)
    fprintf(to, "  %lld were not compared, as rounding decides them\n", (long long)t.rounded);
  if (t.unreached)
    fprintf(to, "  %lld were not compared, for lack of time; --effort N takes N times as long\n",
            (long long)t.unreached);
}

static void print_invalid_calls(FILE *to, const Report *r) {
  if (r->refused + r->skipped)
    fprintf(to, "  %d calls were not valid; the last said: %s\n", r->refused + r->skipped,
            r->message);
}

// Rounded down, so that 100% means all.
static double percentage(Tally t) {
  double share = (double)t.compared / (double)tally_all(t), digits = share < 0.01 ? 1e4 : 10;
  return floor(100 * digits * share) / digits;
}

static const OutputTally *thin_output(const Report *r) {
  for (const OutputTally *output = r->outputs; output < r->outputs + TALLIED_OUTPUTS; output++)
    if (tally_is_sliver(output->values)) return output;
  return NULL;
}

// Nothing was found wrong, but that is no pass unless enough was compared. Says why, if not.
static bool is_conclusive(const char *name, const Report *r) {
  int invalid = r->refused + r->skipped;
  const OutputTally *thin = thin_output(r);
  if (!r->values.compared)
    fprintf(stderr, "%s: inconclusive: no value could be compared\n", name);
  else if (thin)
    fprintf(stderr, "%s: inconclusive: only %lld of the %lld values of %s were compared (%g%%)\n",
            name, (long long)thin->values.compared, (long long)tally_all(thin->values), thin->name,
            percentage(thin->values));
  else if (invalid > MOST_INVALID_FOR_EACH * r->productive)
    fprintf(stderr, "%s: inconclusive: only %d of %d calls compared any value\n", name,
            r->productive, r->compared + invalid);
  else if (r->unsure_slopes && !r->slopes)
    fprintf(stderr, "%s: inconclusive: no finite difference could be compared with the gradient\n",
            name);
  else
    return true;
  print_left_out(stderr, thin ? thin->values : r->values);
  print_invalid_calls(stderr, r);
  fputs("  give it sizes, scalars or data with --call\n", stderr);
  return false;
}

static int conclude(const char *name, const Report *r) {
  if (r->outcome != OUTCOME_PASSED) {
    fprintf(stderr, "%s: %s%s\n", name, r->outcome == OUTCOME_NO_DEVICE ? "cannot run for " : "",
            r->message);
    if (*r->call) fprintf(stderr, "  in --call '%s'\n", r->call);
    return 1;
  }
  if (!is_conclusive(name, r)) return 1;
  printf("%s: %lld of %lld values (%g%%) in %d calls agree with the reference\n", name,
         (long long)r->values.compared, (long long)tally_all(r->values), percentage(r->values),
         r->compared);
  print_left_out(stdout, r->values);
  if (r->slopes)
    printf(
        "  %d slopes agree with finite differences in f64, and %d were at a kink or not finite\n",
        r->slopes, r->unsure_slopes);
  print_invalid_calls(stdout, r);
  return 0;
}

static Report checked(const Check *check, const Compilation *compiled) {
  Report report = {0};
  double calls = 1 + check->call_count + check->seeded_calls;
  double effort = (double)check->steps / STEPS_A_CALL;
  unsigned seconds = (unsigned)fmin(SECONDS_A_CALL * calls * effort, 1e8);
  check_isolated(make_calls, &(Job){check, compiled}, seconds, &report, sizeof report);
  return report;
}

// If the interpreter is too slow for the usual calls, it gets a few small ones, and more time.
static Report checked_enough(const Check *check, const Compilation *compiled) {
  Report report = checked(check, compiled);
  const OutputTally *thin = thin_output(&report);
  if (report.outcome != OUTCOME_PASSED || !check->seeded_calls || !thin ||
      thin->values.unreached < thin->values.rounded)
    return report;
  fprintf(stderr, "%s: only %lld of %lld values were reached in %d calls, so it tries small ones\n",
          compiled->pipeline->name, (long long)report.values.compared,
          (long long)tally_all(report.values), report.compared);
  Check small = *check;
  small.call_count = 0;
  small.seeded_calls = SMALL_CALLS;
  small.steps *= SMALL_CALL_EFFORT;
  while (small.points >> small.halvings > SMALL_CALL_POINTS) small.halvings++;
  return checked(&small, compiled);
}

static int run_check(const Check *check) {
  Report report = {0};
  Compilation *compiled = check_compile(check, &report);
  fputs(compiled ? compiled->log : report.message, stderr);
  if (!compiled) return 1;
  int status = (int)compiled->status;
  if (compiled->status == STATUS_OK) {
    report = checked_enough(check, compiled);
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
  Check check = {.points = 200000, .name_stage = true};
  Words words = {argv + 1, &check.request};
  read_command(&words, &check);
  int status = words_report(&words, "weft check") ? STATUS_USAGE : run_check(&check);
  arena_release(&words.arena);
  return status;
}
