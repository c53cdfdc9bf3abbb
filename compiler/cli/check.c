// `weft check`: compiles a pipeline, calls it at awkward sizes and compares with the reference.
#include "compiler/check/check.h"
#include "compiler/cli/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: weft check FILE [-g PIPELINE] [-I FOLDER] [--schedule FILE] [--seed N] [--calls N]\n"
    "                  [--call 'src=64x48 gain=2 dst=64x48'] [target=TARGET] [OPTION=VALUE]\n"
    "\n"
    "Compiles the pipeline, calls it on seeded data at awkward sizes, and compares its outputs\n"
    "with the reference interpreter's. --call makes just the calls that are given.\n";

enum { SEEDED_CALLS = 16, SECONDS_A_CALL = 120 };

typedef Vec(const char *) Strings;

static bool read_count(const char *text, uint64_t most, uint64_t *count) {
  char *end;
  errno = 0;
  *count = strtoull(text, &end, 10);
  return !errno && end > text && !*end && *text != '-' && *count <= most;
}

// Null, or the argument that is wrong.
static const char *read_arguments(Arena *arena, int argc, char **argv, Check *check) {
  Request *request = &check->request;
  Strings folders = {0}, options = {0}, calls = {0};
  uint64_t seeded = UINT64_MAX;
  for (int i = 1; i < argc; i++) {
    const char *word = argv[i], *value = word[0] == '-' && i + 1 < argc ? argv[++i] : NULL;
    bool valid = true;
    if (word[0] == '-' && !value) return word;
    if (!strcmp(word, "-g"))
      request->pipeline = value;
    else if (!strcmp(word, "-I"))
      vec_push(arena, &folders, value);
    else if (!strcmp(word, "--schedule"))
      request->schedule_path = value;
    else if (!strcmp(word, "--call"))
      vec_push(arena, &calls, value);
    else if (!strcmp(word, "--seed"))
      valid = read_count(value, INT64_MAX, &check->seed);
    else if (!strcmp(word, "--calls"))
      valid = read_count(value, 1000000, &seeded);
    else if (!strncmp(word, "target=", 7) && !strchr(word, ','))
      request->targets = word + 7;
    else if (!value && strchr(word, '=') && strncmp(word, "target=", 7) != 0)
      vec_push(arena, &options, word);
    else if (!value && !request->path && !strchr(word, '='))
      request->path = word;
    else
      valid = false;
    if (!valid) return value ? arena_format(arena, "%s %s", word, value) : word;
  }
  request->include_folders = folders.items;
  request->include_count = folders.count;
  request->options = options.items;
  request->option_count = options.count;
  check->calls = calls.items;
  check->call_count = calls.count;
  check->seeded_calls = seeded != UINT64_MAX ? (int)seeded : calls.count ? 0 : SEEDED_CALLS;
  return NULL;
}

typedef struct Job {
  const Check *check;
  const Compilation *compiled;
} Job;

static void make_calls(void *data, Report *report) {
  const Job *job = data;
  Loader *loader = check_loader(report);
  if (loader) check_calls(job->check, job->compiled, loader, report);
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

int check_command(int argc, char **argv) {
  if (argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
    fputs(USAGE, stdout);
    return 0;
  }
  Arena arena = {0};
  Check check = {.points = 200000, .steps = 40000000, .name_stage = true};
  const char *wrong = read_arguments(&arena, argc, argv, &check);
  if (wrong) fprintf(stderr, "weft check: cannot use `%s`\n", wrong);
  int status = 2;
  if (wrong || !check.request.path)
    fputs(USAGE, stderr);
  else
    status = run_check(&check);
  arena_release(&arena);
  return status;
}
