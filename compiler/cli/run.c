// `weft run` and `weft bench`: compile a pipeline, load it, and hand it to compiler/runner.
#include "compiler/cli/commands.h"
#include "compiler/loader.h"
#include "compiler/runner/runner.h"

#include <stdio.h>
#include <string.h>

static const char run_summary[] = "Compiles a pipeline, and runs it once.";
static const char bench_summary[] = "Compiles a pipeline, and times it.";
static const char compiler_help[] =
    "  -g, -I, --schedule, target=, autoscheduler=weft, OPTION=VALUE\n"
    "                      as when compiling\n"
    "  --                  what follows is not for the compiler, even if it is named `target`\n";

typedef Vec(const char *) Strings;

typedef struct Command {
  Arena arena;
  Request request;
  Strings folders;
  Strings settings; // Each is for an option or an argument, and only the file can tell which.
  Strings words;    // For the runner.
} Command;

static const char **flag_value(Command *c, const char *flag) {
  if (!strcmp(flag, "-g")) return &c->request.pipeline;
  if (!strcmp(flag, "--schedule")) return &c->request.schedule_path;
  if (strcmp(flag, "-I")) return NULL;
  vec_push(&c->arena, &c->folders, NULL);
  return &vec_last(c->folders);
}

// What follows the prefix, or null if the word does not start with it.
static const char *after(const char *word, const char *prefix) {
  return strncmp(word, prefix, strlen(prefix)) ? NULL : word + strlen(prefix);
}

// A path may hold `=`, but a name holds no slash.
static bool is_setting(const char *word) { return word[strcspn(word, "=/")] == '='; }

static void read_word(Command *c, const char *word) {
  Request *r = &c->request;
  if (after(word, "target="))
    r->targets = after(word, "target=");
  else if (!strcmp(word, "autoscheduler=weft"))
    r->autoschedule = true;
  else if (after(word, "--schedule="))
    r->schedule_path = after(word, "--schedule=");
  else if (after(word, "-I"))
    vec_push(&c->arena, &c->folders, after(word, "-I"));
  else if (*word != '-' && is_setting(word))
    vec_push(&c->arena, &c->settings, word);
  else if (*word != '-' && !r->path)
    r->path = word;
  else
    vec_push(&c->arena, &c->words, word);
}

// Null, or what is wrong.
static const char *read_command(Command *c, int argc, char **argv) {
  Request *r = &c->request;
  bool only_for_runner = false;
  for (int i = 1; i < argc; i++) {
    const char *word = argv[i], **value;
    if (only_for_runner) {
      vec_push(&c->arena, &c->words, word);
    } else if (!strcmp(word, "--")) {
      only_for_runner = true;
    } else if (!strcmp(word, "--seconds") && i + 1 < argc) {
      vec_push(&c->arena, &c->words, word);
      vec_push(&c->arena, &c->words, argv[++i]);
    } else if ((value = flag_value(c, word))) {
      *value = argv[++i];
      if (!*value) return arena_format(&c->arena, "%s needs a value", word);
    } else {
      read_word(c, word);
    }
  }
  r->include_folders = c->folders.items;
  r->include_count = c->folders.count;
  r->options = c->settings.items;
  r->option_count = c->settings.count;
  if (r->autoschedule && r->schedule_path) return "give --schedule or autoscheduler=, not both";
  return r->path ? NULL : "no source file was given";
}

static bool sets_an_option(const Compilation *compiled, const char *setting) {
  vec_each (name, compiled->option_names)
    if (after(setting, *name) && *after(setting, *name) == '=') return true;
  return false;
}

// With several targets the runtime chooses, and checks this itself.
static bool suits_this_cpu(Command *c, const Target *target) {
  Target host;
  if (target_parse(&c->arena, "host", &host)) return true;
  if (c->request.targets && strchr(c->request.targets, ',')) return true;
  uint64_t cpu_features = (UINT64_C(1) << FEATURE_CUDA) - 1;
  return target->arch == host.arch && !(target->features & ~host.features & cpu_features);
}

static int hand_over(Command *c, const Compilation *compiled, Loader *loader, RunnerJob job) {
  Strings words = {0}, names = {0};
  vec_each (setting, c->settings)
    if (!sets_an_option(compiled, *setting)) vec_push(&c->arena, &words, *setting);
  vec_each (word, c->words) vec_push(&c->arena, &words, *word);
  vec_each (name, compiled->option_names) vec_push(&c->arena, &names, *name);
  vec_push(&c->arena, &names, "target");
  job.words = words.items;
  job.word_count = words.count;
  job.other_names = names.items;
  job.other_name_count = names.count;

  const struct halide_filter_metadata_t *(*metadata)(void) =
      loader_symbol(loader, arena_format(&c->arena, "%s_metadata", compiled->function));
  job.metadata = metadata();
  job.set_error_handler = loader_symbol(loader, "halide_set_error_handler");
  job.set_print = loader_symbol(loader, "halide_set_custom_print");
  job.thread_count = loader_symbol(loader, "halide_get_num_threads");
  job.report_profile = loader_symbol(loader, "halide_profiler_report");
  job.reset_profile = loader_symbol(loader, "halide_profiler_reset");
  return runner_execute(&job);
}

static int load_and_run(Command *c, const Compilation *compiled, bool bench) {
  const Target *target = &compiled->module->target;
  if (!suits_this_cpu(c, target)) {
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
  Text problem = {&c->arena};
  Loader *loader = loader_create(&problem);
  ArgvFunction *call = loader ? loader_add(loader, compiled, &problem) : NULL;
  if (!call) fprintf(stderr, "weft: error: cannot load the pipeline: %s", text_string(&problem));
  int status = call ? hand_over(c, compiled, loader, (RunnerJob){.bench = bench, .call = call})
                    : STATUS_ERROR;
  loader_destroy(loader);
  return status;
}

static int compile_and_run(Command *c, bool bench) {
  Compilation *compiled = compile(&c->request);
  fputs(compiled ? compiled->log : "weft: error: out of memory\n", stderr);
  if (!compiled) return STATUS_ERROR;
  int status = compiled->status ? (int)compiled->status : load_and_run(c, compiled, bench);
  compilation_destroy(compiled);
  return status;
}

static int start(int argc, char **argv, bool bench) {
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i], "--help") && strcmp(argv[i], "-h")) continue;
    printf("Usage: weft %s FILE [NAME=VALUE ...] [flags]\n\n%s\n\n%s%s", argv[0],
           bench ? bench_summary : run_summary, runner_help, compiler_help);
    return 0;
  }
  Command c = {.request = {.outputs = OUTPUT_BIT(OUTPUT_LOADABLE), .has_other_settings = true}};
  const char *problem = read_command(&c, argc, argv);
  if (problem) fprintf(stderr, "weft: error: %s\nSee `weft %s --help`.\n", problem, argv[0]);
  int status = problem ? STATUS_USAGE : compile_and_run(&c, bench);
  arena_release(&c.arena);
  return status;
}

int run_command(int argc, char **argv) { return start(argc, argv, false); }

int bench_command(int argc, char **argv) { return start(argc, argv, true); }
