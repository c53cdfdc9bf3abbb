// Runs test programs for one target, and reports in TAP.
//
//   run_programs [--auto] [--batch FOLDER] [--with REGEX] [--every N] [--part K/N] [--lesser]
//                [target=TARGET] PATH...
//
// --auto ignores their schedules. --batch writes their calls out, instead of making them. --with
// takes only the programs whose text matches, and --every only each Nth of those. --part divides
// them among N runs, of which this is number K, from 0. --lesser leaves out those that name a
// 64-bit type which the device lacks.
#include "runtime/include/weft_ptx.h"
#include "tests/programs/runner/batch.h"
#include "tests/programs/runner/program.h"

#include <ctype.h>
#include <glob.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
enum { SECONDS = 1200 };
#else
enum { SECONDS = 120 };
#endif

enum { PROGRAMS_A_PROCESS = 30 };

typedef struct Run {
  Arena *arena;
  const char *target, *batch, *wanted;
  bool automatic, lesser;
  Loader *loader;
  Vec(Program) programs;
  int every, seen, part, parts, dealt;
} Run;

// What a child process has done so far.
typedef struct Progress {
  Report report;
  int next, count, failed;
} Progress;

static void check_complaint(const Complaint *complaint, const Compilation *c, Report *report) {
  Arena *arena = &c->ir->arena;
  char *words = arena_format(arena, "%s", complaint->line_and_words);
  long line = strtol(words, &words, 10);
  Text said = {arena};
  bool placed = false;
  vec_each (d, c->ir->diag.list) {
    Severity severity = d->severity == DIAG_LIMIT ? DIAG_ERROR : d->severity;
    placed |= severity == complaint->severity && d->pos.line == line;
    text_format(&said, "%s\n", d->message);
  }
  char *rest;
  for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
    placed = placed && strstr(text_string(&said), word);
  if (!placed)
    report_set(report, OUTCOME_WRONG_BEHAVIOUR, "expected %s at line %s, but got:\n%s",
               complaint->severity == DIAG_ERROR ? "an error" : "a warning",
               complaint->line_and_words, c->log);
}

// -1 for a bad pattern.
static int matches(const char *pattern, const char *text) {
  regex_t regex;
  if (regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB | REG_NEWLINE)) return -1;
  int found = !regexec(&regex, text, 0, NULL, 0);
  regfree(&regex);
  return found;
}

static void check_pattern(const Pattern *pattern, const Compilation *c, Report *report) {
  const Output *output = compilation_output(c, pattern->output);
  int found =
      output ? matches(pattern->regex, arena_string(&c->ir->arena, output->bytes, output->length))
             : -1;
  if (found < 0) {
    report_set(report, OUTCOME_BAD_CALL, "`%s` is not a pattern for this target", pattern->regex);
    return;
  }
  if (found != pattern->wanted)
    report_set(report, OUTCOME_WRONG_BEHAVIOUR, "%s %s `%s`", output->name, found ? "has" : "lacks",
               pattern->regex);
}

// Passes the PTX through NVIDIA's assembler, where that is installed. An H100 gets every kernel.
static void check_ptx(const Compilation *c, Report *report) {
  const Output *ptx = compilation_output(c, OUTPUT_DEVICE_CODE);
  if (!ptx || !c->module->kernels.count) return;
  char *text = arena_string(&c->ir->arena, ptx->bytes, strnlen(ptx->bytes, ptx->length));
  weft_adapt_ptx(text, 90);
  char path[] = "/tmp/weft-XXXXXX.ptx", log[2048] = "";
  int file = mkstemps(path, 4);
  if (file < 0 || close(file) || !write_file(path, text, strlen(text))) {
    report_set(report, OUTCOME_INTERNAL_ERROR, "cannot write %s", path);
    return;
  }
  // Without optimisation it has much to say of asynchronous products, which is no fault.
  const char *command = ir_format(
      c->ir, "! command -v ptxas >/dev/null || ptxas -arch=sm_90a -O0 -o /dev/null %s 2>&1", path);
  FILE *output = popen(command, "r"); // NOLINT(cert-env33-c)
  for (char line[256]; output && fgets(line, sizeof line, output);)
    if (!strstr(line, "ptxas info"))
      snprintf(log + strlen(log), sizeof log - strlen(log), "%s", line);
  if (!output || pclose(output))
    report_set(report, OUTCOME_WRONG_BEHAVIOUR, "ptxas refuses its PTX: %s", log);
  unlink(path);
}

static void test_compiled(const Run *run, Program *program, Compilation *c, Report *report) {
  if (report->outcome == OUTCOME_REJECTED && program->rejects)
    report_set(report, OUTCOME_PASSED, " ");
  if (report->outcome != OUTCOME_PASSED) return;
  if (!run->automatic)
    vec_each (complaint, program->complaints) check_complaint(complaint, c, report);
  if (program->rejects) return;
  if (!run->automatic)
    vec_each (pattern, program->patterns) check_pattern(pattern, c, report);
  if (strstr(run->target, "cuda")) check_ptx(c, report);
  if (report->outcome != OUTCOME_PASSED) return;
  if (run->batch)
    batch_add(run->batch, &program->check, c, run->loader, report);
  else
    check_calls(&program->check, c, run->loader, report);
  check_reads_ever_pass(report);
  bool only_errors = !report->compared && program->check.call_count > 0 &&
                     strstr(program->check.calls[0], "-> error");
  if (report->outcome == OUTCOME_PASSED && !report->values.compared && !only_errors)
    report_set(report, OUTCOME_BAD_CALL, "no call compared any value");
}

static void test_program(const Run *run, Program *program, Report *report) {
  *report = (Report){0};
  if (program->problem) {
    report_set(report, OUTCOME_BAD_CALL, "%s", program->problem);
    return;
  }
  if (strstr(run->target, "cuda")) program->check.request.outputs |= OUTPUT_BIT(OUTPUT_DEVICE_CODE);
  Compilation *c = check_compile(&program->check, report);
  test_compiled(run, program, c, report);
  compilation_destroy(c);
}

static const char *function_name(Arena *arena, const char *path) {
  char *name = arena_format(arena, "%s", path);
  char *last = strrchr(name, '/'), *start = name;
  for (char *c = name; *c; c++) {
    if (*c == '/' && c != last) start = c + 1;
    if (!isalnum((unsigned char)*c)) *c = '_';
  }
  return arena_format(arena, "test_%s", start);
}

static void print_comment(const char *text) {
  while (*text) {
    size_t length = strcspn(text, "\n");
    printf("#   %.*s\n", (int)length, text);
    text += length + (text[length] != 0);
  }
}

// Without its schedule, a program need not fail where that would.
static void drop_failing_calls(Arena *arena, Check *check) {
  Vec(const char *) kept = {0};
  for (int i = 0; i < check->call_count; i++)
    if (!strstr(check->calls[i], "-> error")) vec_push(arena, &kept, check->calls[i]);
  check->calls = kept.items;
  check->call_count = kept.count;
}

static void add_file(Run *run, const char *path) {
  const char *text = read_file(run->arena, path, NULL);
  Program program =
      program_read(run->arena, arena_format(run->arena, "%s", path), text ? text : "", run->target);
  bool library = text && !strstr(text, "pipeline") && !program.rejects;
  if (library || !program.applies || (program.rejects && run->automatic)) return;
  if (text && run->wanted && !matches(run->wanted, text)) return;
  if (run->every && run->seen++ % run->every) return;
  if (run->parts && run->dealt++ % run->parts != run->part) return;
  if (run->automatic) drop_failing_calls(run->arena, &program.check);
  program.check.name_stage = true;
  program.check.request.autoschedule = run->automatic;
  if (run->batch) program.check.request.function = function_name(run->arena, path);
  if (!text) program.problem = "it cannot be read";
  vec_push(run->arena, &run->programs, program);
}

// Prints the result of the program in hand, and moves on to the next.
static void finish_program(const Run *run, Progress *p) {
  const Request *request = &run->programs.items[p->next++].check.request;
  const Report *report = &p->report;
  if (report->outcome == OUTCOME_PASSED) {
    printf("ok %d - %s\n", ++p->count, request->path);
  } else if (run->lesser && needs_64_bits(request->text, report)) {
    printf("# %s is left out, as it uses a 64-bit type\n", request->path);
  } else if (report->outcome == OUTCOME_NO_DEVICE) {
    printf("ok %d - %s # SKIP compiled, but not run: %.*s\n", ++p->count, request->path,
           (int)strcspn(report->message, "\n"), report->message);
  } else {
    p->failed++;
    printf("not ok %d - %s\n", ++p->count, request->path);
    print_comment(report->call);
    print_comment(report->message);
  }
  fflush(stdout);
  p->report = (Report){0};
}

// Opening a device takes longer than most programs, so a process takes several, until one fails.
static void test_programs(void *data, Report *report) {
  const Run *run = data;
  Progress *p = (Progress *)report;
  for (int i = 0; i < PROGRAMS_A_PROCESS && p->next < run->programs.count; i++) {
    check_allow_seconds(SECONDS);
    test_program(run, &run->programs.items[p->next], report);
    if (report->outcome != OUTCOME_PASSED && report->outcome != OUTCOME_NO_DEVICE) return;
    finish_program(run, p);
  }
}

static void add_path(Run *run, const char *path) {
  size_t length = strlen(path);
  if (length > 5 && !strcmp(path + length - 5, ".weft")) {
    add_file(run, path);
    return;
  }
  glob_t found = {0};
  glob(arena_format(run->arena, "%s/*.weft", path), 0, NULL, &found);
  glob(arena_format(run->arena, "%s/*/*.weft", path), GLOB_APPEND, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) add_file(run, found.gl_pathv[i]);
  globfree(&found);
}

static void read_part(Run *run, const char *fraction) {
  char *slash;
  run->part = (int)strtol(fraction, &slash, 10);
  run->parts = (int)strtol(slash + 1, NULL, 10);
}

int main(int argc, char **argv) {
  Arena arena = {0};
  Run run = {&arena, "host"};
  int first = 1;
  for (; first < argc; first++) {
    if (!strcmp(argv[first], "--auto"))
      run.automatic = true;
    else if (!strcmp(argv[first], "--batch") && first + 1 < argc)
      run.batch = argv[++first];
    else if (!strcmp(argv[first], "--with") && first + 1 < argc)
      run.wanted = argv[++first];
    else if (!strcmp(argv[first], "--every") && first + 1 < argc)
      run.every = (int)strtol(argv[++first], NULL, 10);
    else if (!strcmp(argv[first], "--part") && first + 1 < argc && strchr(argv[first + 1], '/'))
      read_part(&run, argv[++first]);
    else if (!strcmp(argv[first], "--lesser"))
      run.lesser = true;
    else if (!strncmp(argv[first], "target=", 7))
      run.target = argv[first] + 7;
    else
      break;
  }
  Report report = {0};
  run.loader = check_loader(&report);
  const char *problem = !run.loader ? report.message
                        : run.batch ? batch_start(&arena, run.batch, run.target)
                                    : NULL;
  for (int i = first; i < argc && !problem; i++) add_path(&run, argv[i]);
  if (!problem && !run.programs.count)
    problem =
        "usage: run_programs [--auto] [--batch FOLDER] [--with REGEX] [--every N] [--part K/N] "
        "[--lesser] [target=TARGET] PATH...";
  Progress p = {0};
  while (!problem && p.next < run.programs.count) {
    check_isolated(test_programs, &run, SECONDS, &p.report, sizeof p);
    if (p.report.outcome != OUTCOME_PASSED) finish_program(&run, &p);
  }
  if (problem)
    fprintf(stderr, "%s\n", problem);
  else
    printf("1..%d\n", p.count);
  loader_destroy(run.loader);
  arena_release(&arena);
  return problem ? 2 : p.failed != 0;
}
