// The main command: `weft FILE [flags] [name=value ...]`, with the flags of Halide's generators.
#include "compiler/cli/commands.h"
#include "compiler/cli/words.h"
#include "compiler/driver/outputs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Command {
  Words words;
  Request request;
  Generator generator; // If the source is one.
  const char *folder, *depfile, *outputs, *host, *verbose, *ignored;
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
    {"gradient", NULL, OUTPUT_GRADIENT},
};

static const char halide_outputs[] =
    " c_source cpp compiler_log cpp_stub featurization "
    "function_info_header hlpipe py.c python_extension pytorch_wrapper ";

// As with Halide's generators, it is -g that asks for a pipeline beside the runtime.
static bool is_runtime_alone(const Request *r) { return r->runtime && !r->pipeline; }

static void read_output(Command *c, const char *name) {
  Text known = {&c->words.arena};
  for (int i = 0; i < COUNT_OF(output_names); i++) {
    const char *alias = output_names[i].alias;
    if (!strcmp(name, output_names[i].name) || (alias && !strcmp(name, alias))) {
      c->request.outputs |= OUTPUT_BIT(output_names[i].kind);
      return;
    }
    text_format(&known, "%s%s", i ? ", " : "", output_names[i].name);
  }
  // For a runtime alone, Halide ignores these outputs too, except those of a Python module.
  if (is_runtime_alone(&c->request) && is_listed(halide_outputs, name) &&
      !is_listed(" py.c python_extension ", name))
    return;
  words_refuse(&c->words,
               is_listed(halide_outputs, name)
                   ? "Halide's output `%s` is not supported; the outputs are %s"
                   : "`%s` is not an output; they are %s",
               name, text_string(&known));
}

static void read_outputs(Command *c) {
  for (const char *at = c->outputs;; at++) {
    size_t length = strcspn(at, ",");
    read_output(c, arena_string(&c->words.arena, at, length));
    at += length;
    if (!*at) return;
  }
}

static void read_word(Command *c) {
  Words *w = &c->words;
  const struct {
    const char *flag, **value;
  } flags[] = {
      {"-o", &c->folder},
      {"-f", &c->request.function},
      {"-n", &c->request.stem},
      {"-e", &c->outputs},
      {"-r", &c->request.runtime},
      {"-v", &c->verbose},
      {"-t", &c->ignored},
      {"-p", &c->ignored},
      {"--depfile", &c->depfile},
      {"--host", &c->host},
      {"--dump-after", &c->request.dump_after},
      {"--profile", &c->request.profile_path},
  };
  for (int i = 0; i < COUNT_OF(flags); i++)
    if (words_take_value(w, flags[i].flag, flags[i].value)) return;
  if (words_take(w, "--trace-passes"))
    c->request.trace_passes = true;
  else if (words_take(w, "--validate"))
    c->request.validate_each_pass = true;
  else if (!words_take_generator(w) && !words_take_request(w))
    words_refuse_next(w);
}

// With --host, the word `host` stands for that platform, and is still the default.
static void replace_host(Command *c) {
  const Platform *platform = platform_of_toolchain(c->host);
  if (!platform) {
    words_refuse(
        &c->words,
        "--host takes a CPU and a system that Weft makes code for, as in aarch64-android, not `%s`",
        c->host);
    return;
  }
  Text targets = {&c->words.arena};
  char *rest =
      arena_format(&c->words.arena, "%s", c->request.targets ? c->request.targets : "host");
  for (const char *target; (target = strsep(&rest, ","));) {
    bool is_host = !strcmp(target, "host") || starts_with(target, "host-");
    text_format(&targets, "%s%s%s", is_host ? platform->name : "",
                target + (is_host ? strlen("host") : 0), rest ? "," : "");
  }
  c->request.targets = text_string(&targets);
}

static void read_command(Command *c) {
  Words *w = &c->words;
  Request *r = &c->request;
  while (words_remain(w)) read_word(c);
  read_outputs(c);
  if (c->host) replace_host(c);
  if (strcmp(c->verbose, "0") && strcmp(c->verbose, "1")) words_refuse(w, "-v takes 0 or 1");
  if (r->profile_path && !(r->outputs & OUTPUT_PAGES))
    words_refuse(w, "--profile needs -e stmt_html or conceptual_stmt_html");
  if (!is_runtime_alone(r)) {
    words_check_request(w, false);
    return;
  }
  r->path = NULL;
  vec_each (setting, w->settings)
    fprintf(stderr, "weft: warning: %s has no effect on the runtime\n", *setting);
}

// Makes the request one for the generator's translations. It may have another for each target.
static bool import(Command *c) {
  Request *r = &c->request;
  c->generator = words_generator(&c->words);
  Vec(const char *) texts = {0};
  char *rest = arena_format(&c->words.arena, "%s", r->targets ? r->targets : "host");
  for (const char *target; (target = strsep(&rest, ","));) {
    vec_push(&c->words.arena, &texts, generator_import(&c->generator, target));
    if (!vec_last(texts)) return false;
  }
  r->texts = texts.items;
  r->path = arena_format(&c->words.arena, "%s (as `weft import` writes it)", r->path);
  if (!r->function) r->function = c->generator.name;
  r->pipeline = NULL;
  r->option_count = 0;
  return true;
}

static Status run(Command *c) {
  if (c->request.path && is_generator(c->request.path) && !import(c)) return STATUS_ERROR;
  Compilation *compilation = compile(&c->request);
  if (!compilation) {
    fputs("weft: error: out of memory\n", stderr);
    return STATUS_ERROR;
  }
  fputs(compilation->log, stderr);
  Status status = compilation->status;
  if (c->request.texts) {
    if (c->request.schedule_path)
      vec_push(&c->words.arena, &c->generator.sources, c->request.schedule_path);
    compilation->sources = c->generator.sources;
  }
  Text problem = {&c->words.arena};
  if (status == STATUS_OK && !outputs_save(compilation, c->folder, c->depfile, &problem)) {
    fprintf(stderr, "weft: error: %s\n", text_string(&problem));
    status = STATUS_ERROR;
  }
  if (status == STATUS_OK && !strcmp(c->verbose, "1"))
    vec_each (output, compilation->outputs) puts(output_path(&c->words.arena, c->folder, output));
  compilation_destroy(compilation);
  return status;
}

int compile_command(char **argv) {
  Command c = {.folder = ".", .outputs = "static_library,c_header,registration", .verbose = "0"};
  const char *debug = getenv("HL_DEBUG_CODEGEN");
  c.request.trace_passes = debug && strtol(debug, NULL, 10) > 0;
  c.words = (Words){argv + 1, &c.request};
  read_command(&c);
  Status status = words_report(&c.words, "weft") ? STATUS_USAGE : run(&c);
  generator_release(&c.generator);
  arena_release(&c.words.arena);
  return (int)status;
}
