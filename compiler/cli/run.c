// `weft run` and `weft bench`: compile a pipeline, load it, and hand it to compiler/runner.
#include "compiler/cli/run.h"

#include "compiler/cli/commands.h"
#include "compiler/driver/loader.h"

#include <stdio.h>
#include <string.h>

static const char run_summary[] = "Compiles a pipeline, and runs it once.";
static const char bench_summary[] = "Compiles a pipeline, and times it.";
static const char compiler_help[] =
    "  --link LIBRARY      a shared library with extern functions; may be repeated\n"
    "  -g, -I, --schedule, target=, autoscheduler=weft, OPTION=VALUE\n"
    "                      as when compiling\n"
    "  --                  what follows is not for the compiler, even if it is named `target`\n";

typedef struct Command {
  Words words;
  Request request; // Only the file can tell which of its `options` are arguments.
  Strings for_runner;
} Command;

static void read_command(Command *c) {
  Words *w = &c->words;
  while (words_remain(w) && !words_take(w, "--")) {
    const char *seconds;
    if (words_take_value(w, "--seconds", &seconds)) {
      vec_push(&w->arena, &c->for_runner, "--seconds");
      vec_push(&w->arena, &c->for_runner, seconds);
    } else if (!words_take_library(w) && !words_take_request(w)) {
      vec_push(&w->arena, &c->for_runner, *w->next++);
    }
  }
  while (words_remain(w)) vec_push(&w->arena, &c->for_runner, *w->next++);
  words_check_request(w, false);
}

static bool sets_an_option(const Compilation *compiled, const char *setting) {
  vec_each (name, compiled->option_names)
    if (!strncmp(setting, *name, strlen(*name)) && setting[strlen(*name)] == '=') return true;
  return false;
}

static RunnerJob job_for(Command *c, const Compilation *compiled, bool bench) {
  RunnerJob job = {bench};
  Strings words = {0}, names = {0};
  vec_each (setting, c->words.settings)
    if (!sets_an_option(compiled, *setting)) vec_push(&c->words.arena, &words, *setting);
  vec_each (word, c->for_runner) vec_push(&c->words.arena, &words, *word);
  vec_each (name, compiled->option_names) vec_push(&c->words.arena, &names, *name);
  vec_push(&c->words.arena, &names, "target");
  job.sources = compiled->sources;
  job.words = words.items;
  job.word_count = words.count;
  job.other_names = names.items;
  job.other_name_count = names.count;
  return job;
}

static int hand_over(const Compilation *compiled, Loader *loader, RunnerJob job) {
  const struct halide_filter_metadata_t *(*metadata)(void) =
      loader_symbol(loader, compiled->metadata_symbol);
  job.metadata = metadata();
  job.set_error_handler = loader_symbol(loader, "halide_set_error_handler");
  job.set_print = loader_symbol(loader, "halide_set_custom_print");
  job.thread_count = loader_symbol(loader, "halide_get_num_threads");
  job.report_profile = loader_symbol(loader, "halide_profiler_report");
  job.reset_profile = loader_symbol(loader, "halide_profiler_reset");
  return runner_execute(&job);
}

int load_and_run(Arena *arena, const Request *request, const Compilation *compiled, RunnerJob job) {
  const Target *target = &compiled->module->target;
  // With several targets the runtime chooses, and checks this itself.
  bool has_several = request->targets && strchr(request->targets, ',');
  if (!has_several && !target_runs_here(target)) {
    fprintf(stderr, "weft: error: this machine cannot run %s; `weft doctor` says what it can\n",
            target->name);
    return STATUS_ERROR;
  }
  if (target_has(target, FEATURE_ASAN)) {
    fputs("weft: error: code with the feature asan runs only in a program that is linked with "
          "-fsanitize=address, such as one made with libweft_runner.a\n",
          stderr);
    return STATUS_USAGE;
  }
  Text problem = {arena};
  Loader *loader = loader_create(&problem);
  job.call = loader ? loader_add(loader, compiled, &problem) : NULL;
  if (!job.call)
    fprintf(stderr, "weft: error: cannot load the pipeline: %s", text_string(&problem));
  int status = job.call ? hand_over(compiled, loader, job) : STATUS_ERROR;
  loader_destroy(loader);
  return status;
}

static int compile_and_run(Command *c, bool bench) {
  Compilation *compiled = compile(&c->request);
  fputs(compiled ? compiled->log : "weft: error: out of memory\n", stderr);
  if (!compiled) return STATUS_ERROR;
  int status = compiled->status ? (int)compiled->status
                                : load_and_run(&c->words.arena, &c->request, compiled,
                                               job_for(c, compiled, bench));
  compilation_destroy(compiled);
  return status;
}

static int start(char **argv, bool bench) {
  if (asks_for_help(argv)) {
    printf("Usage: weft %s FILE [NAME=VALUE ...] [flags]\n\n%s\n\n%s%s", argv[0],
           bench ? bench_summary : run_summary, runner_help, compiler_help);
    return 0;
  }
  Command c = {.request = {.outputs = OUTPUT_BIT(OUTPUT_LOADABLE), .has_other_settings = true}};
  c.words = (Words){argv + 1, &c.request};
  read_command(&c);
  bool wrong = words_report(&c.words, bench ? "weft bench" : "weft run");
  int status = wrong ? STATUS_USAGE : compile_and_run(&c, bench);
  arena_release(&c.words.arena);
  return status;
}

int run_command(char **argv) { return start(argv, false); }

int bench_command(char **argv) { return start(argv, true); }
