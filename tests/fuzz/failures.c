// Shrinks a case that fails, each try in a process of its own.
#include "tests/fuzz/fuzzer.h"

#include "tests/fuzz/shrink.h"
#include "tests/programs/runner/program.h"

#include <string.h>

typedef struct Failure {
  const Fuzzer *fuzzer;
  Report report;
  const char *candidate;
  time_t deadline;
} Failure;

static void check_candidate(void *data, Report *report) {
  const Failure *failure = data;
  Arena arena = {0};
  check_text(failure->fuzzer, &arena, failure->candidate, 0, false, report);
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

static const char *reduced(Failure failure, Arena *arena, const char *text, Report *report) {
  failure.report = *report;
  failure.deadline = time(NULL) + failure.fuzzer->shrink_seconds;
  const char *single = with_one_call(arena, text, report->call);
  if (still_fails(&failure, single)) text = single;
  text = shrink(arena, text, still_fails, &failure);
  *report = failure.report;
  return text;
}

void save_failure(const Fuzzer *fuzzer, const Progress *progress) {
  Arena arena = {0};
  Report report = progress->report;
  Fuzzer direct = *fuzzer;
  if (!*report.call) direct.batch = NULL;
  Failure failure = {&direct};
  const char *text =
      progress->is_drawn ? with_drawn_schedule(fuzzer, &arena, progress) : progress->text;
  if (!direct.batch && report.outcome != OUTCOME_TIMED_OUT)
    text = reduced(failure, &arena, text, &report);
  const char *path = arena_format(&arena, "%s/fuzz_%lld.weft", fuzzer->out, progress->next);
  printf("FAILED seed %lld: %s\n  in %s\n  %s %s\n", progress->next, report.message,
         *report.call ? report.call : "no call",
         write_file(path, text, strlen(text)) ? "saved as" : "could not save", path);
  fflush(stdout);
  arena_release(&arena);
}

int reduce_file(const Fuzzer *fuzzer, Arena *arena) {
  const char *text = read_file(arena, fuzzer->reduce, NULL);
  Failure failure = {fuzzer};
  Report report = text ? check_apart(&failure, text) : (Report){0};
  if (report.outcome < OUTCOME_BAD_CALL && report.outcome != OUTCOME_REJECTED) {
    fprintf(stderr, "%s %s\n", fuzzer->reduce, text ? "does not fail" : "cannot be read");
    return 1;
  }
  fputs(reduced(failure, arena, text, &report), stdout);
  fprintf(stderr, "%s\n", report.message);
  return 0;
}

typedef struct Sizing {
  Report report;
  const Fuzzer *fuzzer;
  const Progress *progress;
  int size;
} Sizing;

static void find_size(void *data, Report *report) {
  (void)data;
  Sizing *sizing = (Sizing *)report;
  sizing->size = lowered_size(sizing->fuzzer, sizing->progress);
}

bool is_too_long_to_compile(const Fuzzer *fuzzer, const Progress *progress) {
  enum { VERY_MUCH = 40000 }; // The median is about 3,000.
  Sizing sizing = {.fuzzer = fuzzer, .progress = progress};
  check_isolated(find_size, NULL, seconds_a_case(fuzzer), &sizing.report, sizeof sizing);
  return sizing.size > VERY_MUCH;
}
