// The main command: `weft FILE [flags] [name=value ...]`, with the flags of Halide's generators.
#include "compiler/cli/commands.h"
#include "compiler/driver.h"
#include "compiler/outputs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Command {
  Arena arena;
  Request request;
  Vec(const char *) include_folders, options;
  const char *folder, *depfile, *outputs, *runtime, *verbose, *gradient, *ignored;
} Command;

static const struct {
  const char *name, *alias;
  OutputKind kind;
} output_names[] = {
    {"static_library", NULL, OUTPUT_STATIC_LIBRARY},
    {"object", "o", OUTPUT_OBJECT},
    {"c_header", "h", OUTPUT_C_HEADER},
    {"registration", NULL, OUTPUT_REGISTRATION},
    {"assembly", NULL, OUTPUT_ASSEMBLY},
    {"llvm_assembly", NULL, OUTPUT_LLVM_ASSEMBLY},
    {"bitcode", NULL, OUTPUT_BITCODE},
    {"device_code", NULL, OUTPUT_DEVICE_CODE},
    {"stmt", NULL, OUTPUT_STMT},
    {"conceptual_stmt", NULL, OUTPUT_CONCEPTUAL_STMT},
    {"loop_nest", NULL, OUTPUT_LOOP_NEST},
    {"stmt_html", "html", OUTPUT_STMT_HTML},
    {"conceptual_stmt_html", NULL, OUTPUT_CONCEPTUAL_STMT_HTML},
    {"schedule", NULL, OUTPUT_SCHEDULE},
};

static const char halide_outputs[] =
    " c_source cpp compiler_log cpp_stub featurization "
    "function_info_header hlpipe py.c python_extension pytorch_wrapper ";
// Weft has one autoscheduler, which also answers to the names of Halide's.
static const char autoschedulers[] = " weft auto Mullapudi2016 Adams2019 Li2018 Anderson2021 ";

static bool is_listed(Command *c, const char *list, const char *word) {
  return !strchr(word, ' ') && strstr(list, arena_format(&c->arena, " %s ", word));
}

// The readers give null, or what is wrong.
static const char *read_output(Command *c, const char *name) {
  Text known = {&c->arena};
  for (int i = 0; i < COUNT_OF(output_names); i++) {
    const char *alias = output_names[i].alias;
    if (!strcmp(name, output_names[i].name) || (alias && !strcmp(name, alias))) {
      c->request.outputs |= OUTPUT_BIT(output_names[i].kind);
      return NULL;
    }
    text_format(&known, "%s%s", i ? ", " : "", output_names[i].name);
  }
  return arena_format(&c->arena,
                      is_listed(c, halide_outputs, name)
                          ? "Halide's output `%s` is not supported; the outputs are %s"
                          : "`%s` is not an output; they are %s",
                      name, text_string(&known));
}

static const char *read_outputs(Command *c) {
  for (const char *at = c->outputs;; at++) {
    size_t length = strcspn(at, ",");
    const char *problem = read_output(c, arena_string(&c->arena, at, length));
    at += length;
    if (problem || !*at) return problem;
  }
}

static const char *read_setting(Command *c, const char *setting) {
  const char *value = strchr(setting, '=') + 1;
  const char *name = arena_string(&c->arena, setting, (size_t)(value - 1 - setting));
  if (!strcmp(name, "target")) {
    c->request.targets = value;
  } else if (!strcmp(name, "autoscheduler")) {
    c->request.autoschedule = true;
    if (!is_listed(c, autoschedulers, value))
      return arena_format(&c->arena, "`%s` is not an autoscheduler; use autoscheduler=weft", value);
  } else if (!strncmp(name, "autoscheduler.", strlen("autoscheduler."))) {
    fprintf(stderr, "weft: warning: %s has no effect on Weft's autoscheduler\n", name);
  } else {
    vec_push(&c->arena, &c->options, setting);
  }
  return NULL;
}

// A path may hold `=`, but an option's name holds no slash and does not end in .weft.
static bool is_setting(const char *argument) {
  size_t name = strcspn(argument, "=/"), length = strlen(argument);
  return name && argument[name] == '=' && (length < 5 || strcmp(argument + length - 5, ".weft"));
}

// Where the value of a flag goes, or null if it is not one that takes a value.
static const char **flag_value(Command *c, const char *flag) {
  const struct {
    const char *flag, **value;
  } flags[] = {
      {"-g", &c->request.pipeline},
      {"-o", &c->folder},
      {"-f", &c->request.function},
      {"-n", &c->request.stem},
      {"-e", &c->outputs},
      {"-r", &c->runtime},
      {"-v", &c->verbose},
      {"-d", &c->gradient},
      {"-t", &c->ignored},
      {"--schedule", &c->request.schedule_path},
      {"--depfile", &c->depfile},
      {"--dump-after", &c->request.dump_after},
      {"--profile", &c->request.profile_path},
  };
  for (int i = 0; i < COUNT_OF(flags); i++)
    if (!strcmp(flag, flags[i].flag)) return flags[i].value;
  if (strcmp(flag, "-I")) return NULL;
  vec_push(&c->arena, &c->include_folders, NULL);
  return &vec_last(c->include_folders);
}

// `*at` is the flag's position, and moves to its value's.
static const char *read_flag(Command *c, char **argv, int *at) {
  const char *flag = argv[*at], *joined = NULL;
  if (flag[1] == '-' && strchr(flag, '=')) {
    joined = strchr(flag, '=') + 1;
    flag = arena_string(&c->arena, flag, (size_t)(joined - 1 - flag));
  } else if (flag[1] == 'I' && flag[2]) {
    joined = flag + 2;
    flag = "-I";
  }
  const char **value = flag_value(c, flag);
  if (value) {
    *value = joined ? joined : argv[++*at];
    return *value && **value ? NULL : arena_format(&c->arena, "%s needs a value", flag);
  }
  if (!strcmp(argv[*at], "--trace-passes"))
    c->request.trace_passes = true;
  else if (!strcmp(argv[*at], "--validate"))
    c->request.validate_each_pass = true;
  else if (!strcmp(flag, "-p"))
    return "Halide's plugins (-p) are not supported, nor needed";
  else
    return arena_format(&c->arena, "unknown flag %s", argv[*at]);
  return NULL;
}

static const char *check_combination(Command *c) {
  Request *r = &c->request;
  if (strcmp(c->gradient, "0")) return "Halide's gradient pipelines (-d 1) are not supported";
  if (strcmp(c->verbose, "0") && strcmp(c->verbose, "1")) return "-v takes 0 or 1";
  if (r->autoschedule && r->schedule_path) return "give --schedule or autoscheduler=, not both";
  if (r->profile_path && !(r->outputs & OUTPUT_PAGES))
    return "--profile needs -e stmt_html or conceptual_stmt_html";
  if (!c->runtime) return r->path ? NULL : "no source file was given";
  if (r->path || c->options.count)
    return "-r makes the runtime alone, and takes no source or options";
  unsigned binaries = OUTPUT_BIT(OUTPUT_STATIC_LIBRARY) | OUTPUT_BIT(OUTPUT_OBJECT);
  if (r->outputs & ~(binaries | OUTPUT_BIT(OUTPUT_C_HEADER)))
    return "with -r, the outputs are static_library, object and c_header";
  r->stem = c->runtime;
  return NULL;
}

static const char *read_command(Command *c, int argc, char **argv) {
  Request *r = &c->request;
  const char *problem = NULL;
  for (int i = 1; i < argc && !problem; i++) {
    if (argv[i][0] == '-')
      problem = read_flag(c, argv, &i);
    else if (is_setting(argv[i]) || (r->path && strchr(argv[i], '=')))
      problem = read_setting(c, argv[i]);
    else if (!r->path)
      r->path = argv[i];
    else
      problem = arena_format(&c->arena, "two source files were given: %s and %s", r->path, argv[i]);
  }
  if (!problem) problem = read_outputs(c);
  r->include_folders = c->include_folders.items;
  r->include_count = c->include_folders.count;
  r->options = c->options.items;
  r->option_count = c->options.count;
  return problem ? problem : check_combination(c);
}

static Status run(Command *c) {
  Compilation *compilation = compile(&c->request);
  if (!compilation) {
    fputs("weft: error: out of memory\n", stderr);
    return STATUS_ERROR;
  }
  fputs(compilation->log, stderr);
  Status status = compilation->status;
  Text problem = {&c->arena};
  if (status == STATUS_OK && !outputs_save(compilation, c->folder, c->depfile, &problem)) {
    fprintf(stderr, "weft: error: %s\n", text_string(&problem));
    status = STATUS_ERROR;
  }
  if (status == STATUS_OK && !strcmp(c->verbose, "1"))
    vec_each (output, compilation->outputs) puts(output_path(&c->arena, c->folder, output));
  compilation_destroy(compilation);
  return status;
}

int compile_command(int argc, char **argv) {
  Command c = {
      .folder = ".", .outputs = "static_library,c_header", .verbose = "0", .gradient = "0"};
  const char *debug = getenv("HL_DEBUG_CODEGEN");
  c.request.trace_passes = debug && strtol(debug, NULL, 10) > 0;
  const char *problem = read_command(&c, argc, argv);
  if (problem) fprintf(stderr, "weft: error: %s\nSee `weft --help`.\n", problem);
  Status status = problem ? STATUS_USAGE : run(&c);
  arena_release(&c.arena);
  return (int)status;
}
