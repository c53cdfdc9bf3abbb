// `weft import`: writes a Halide generator as a Weft file, and on request compares the two.
#include "compiler/cli/commands.h"
#include "compiler/cli/run.h"
#include "compiler/integration/halide/generator.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "Usage: weft import GENERATOR... [flags] [target=TARGET] [parameter=value ...]\n"
    "\n"
    "Writes a Halide generator as a Weft file. GENERATOR is its C++ sources, the program that is\n"
    "built from those, or a Python script.\n"
    "\n"
    "  -g NAME             which generator, if there are several\n"
    "  -f FUNCTION         the pipeline's name (default: the generator's)\n"
    "  -o FOLDER           where the file goes (default: .)\n"
    "  -n STEM             its name, before .weft (default: the pipeline's)\n"
    "  -I FOLDER           where else the C++ compiler looks for headers\n"
    "  target=TARGET       what the generator is told, and what is compared (default: host)\n"
    "  --halide FOLDER     where Halide is installed (default: where Python finds it)\n"
    "  --halide-target T   another for the generator alone, such as the CPU\n"
    "  --schedules         carry over the generator's own, for a CPU and a GPU\n"
    "  --link LIBRARY      a shared library with extern functions, for --compare\n"
    "  -d 1                has --compare take the two gradients\n"
    "  --compare ...       run and time both on the same data; what follows is as for `weft "
    "bench`\n"
    "\n"
    "CXX, CXXFLAGS, LDFLAGS and PYTHON say how the generator is built and run.\n";

static const char mark[] = "# Imported from the Halide generator ";

typedef struct Command {
  Words words;
  Request request;
  Generator generator;
  const char *folder, *halide_target;
  bool compares, keeps_schedules;
} Command;

static void read_command(Command *c) {
  Words *w = &c->words;
  while (words_remain(w) && !(c->compares = words_take(w, "--compare"))) {
    if (words_take(w, "--schedules"))
      c->keeps_schedules = true;
    else if (!words_take_value(w, "-o", &c->folder) &&
             !words_take_value(w, "-f", &c->request.function) &&
             !words_take_value(w, "-n", &c->request.stem) &&
             !words_take_value(w, "--halide-target", &c->halide_target) && !words_take_library(w) &&
             !words_take_generator(w) && !words_take_request(w))
      words_refuse_next(w);
  }
  words_check_request(w, true);
  if (c->request.path && !is_generator(c->request.path))
    words_refuse(w, "%s is no C++ source, generator program or Python script", c->request.path);
  if (c->request.schedule_path)
    words_refuse(w, "--schedule is for compiling; did you mean --schedules?");
  if (c->request.gradient.form && (c->request.gradient.form != GRADIENT_HALIDE || !c->compares))
    words_refuse(w, "an import is of the forward pipeline; compile it with the gradient's flags, "
                    "or give -d 1 --compare");
  if (c->request.stem && strchr(c->request.stem, '/'))
    words_refuse(w, "`%s` is not a file's name; the folder is given with -o", c->request.stem);
}

// An earlier import may have been edited since, so it is kept.
static bool save(Command *c, const char *path, const char *source) {
  Arena *arena = &c->words.arena;
  Text old = {arena}, problem = {arena};
  NewFiles files = {0};
  bool is_free =
      spares_sources(path, c->generator.sources, &problem) && file_read_old(path, &old, &problem);
  if (is_free && old.length && strcmp(old.bytes, source) != 0) {
    is_free = starts_with(old.bytes, mark) || refuse_foreign_file(path, &problem);
    keep_a_copy(path, &old, "was an earlier import", &files);
  }
  vec_push(arena, &files, (NewFile){path, source, strlen(source)});
  if (is_free && files_save(files.items, files.count, &problem)) return true;
  fprintf(stderr, "weft: error: %s\n", text_string(&problem));
  return false;
}

// The last in the file is for a GPU, if there are two.
static const char *pipeline_in(Command *c, const char *source, bool is_last) {
  const char *name = NULL, *head = "\npipeline ";
  for (const char *at = source; (!name || is_last) && (at = strstr(at, head)); at++)
    name = at + strlen(head);
  return name ? arena_string(&c->words.arena, name, strcspn(name, "(")) : "";
}

static void *peer_symbol(void *library, const char *in_c, const char *in_cpp) {
  return dlsym(library, in_c) ? dlsym(library, in_c) : dlsym(library, in_cpp);
}

static int compare(Command *c, const Compilation *compiled) {
  const char *path = generator_build_peer(
      &c->generator, (Paths){c->words.libraries.items, c->words.libraries.count});
  void *library = path ? dlopen(path, RTLD_NOW) : NULL;
  if (path && !library) fprintf(stderr, "weft: error: cannot load Halide's build: %s\n", dlerror());
  if (!library) return STATUS_ERROR;
  const struct halide_filter_metadata_t *(*metadata)(void) =
      peer_symbol(library, "peer_metadata", "_Z13peer_metadatav");
  RunnerPeer peer = {"Halide", peer_symbol(library, "peer_argv", "_Z9peer_argvPPv"), metadata(),
                     dlsym(library, "halide_set_error_handler"),
                     !pipeline_has_floats(compiled->pipeline)};
  RunnerJob job = {true, (const char *const *)c->words.next, .sources = c->generator.sources,
                   .peer = &peer};
  while (job.words[job.word_count]) job.word_count++;
  return load_and_run(&c->words.arena, &c->request, compiled, job);
}

// A comparison finds its shapes by bounds queries, and must be told if they are wrong.
static const char *with_checks(Arena *arena, const char *target) {
  Text kept = {arena};
  char *rest = arena_format(arena, "%s", target);
  for (const char *word; (word = strsep(&rest, "-"));)
    if (!is_listed(" no_asserts no_bounds_query ", word))
      text_format(&kept, "%s%s", kept.length ? "-" : "", word);
  return text_string(&kept);
}

static int import(Command *c) {
  Arena *arena = &c->words.arena;
  Request *r = &c->request;
  c->generator = words_generator(&c->words);
  c->generator.keeps_schedules = c->keeps_schedules;
  c->generator.is_differentiated = r->gradient.form;
  const char *source =
      generator_import(&c->generator, c->halide_target ? c->halide_target : r->targets);
  if (!source) return STATUS_ERROR;
  const char *spelling = r->targets ? r->targets : "host";
  Target target;
  bool has_gpu = !target_parse(arena, spelling, &target) && target_has_gpu(&target);
  if (c->keeps_schedules) source = settle_directives(arena, source, spelling, has_gpu);
  const char *stem = r->stem ? r->stem : pipeline_in(c, source, false);
  r->path =
      arena_format(arena, "%s%s%s.weft", c->folder ? c->folder : "", c->folder ? "/" : "", stem);
  if (!save(c, r->path, source)) return STATUS_ERROR;
  puts(r->path);
  *r = (Request){r->path,
                 source,
                 strlen(source),
                 .pipeline = pipeline_in(c, source, has_gpu),
                 .targets = with_checks(arena, spelling),
                 .gradient = r->gradient,
                 .outputs = c->compares ? OUTPUT_BIT(OUTPUT_LOADABLE) : 0};
  Compilation *compiled = compile(r);
  fputs(compiled ? compiled->log : "weft: error: out of memory\n", stderr);
  int status = !compiled                          ? STATUS_ERROR
               : compiled->status || !c->compares ? (int)compiled->status
                                                  : compare(c, compiled);
  compilation_destroy(compiled);
  return status;
}

int import_command(char **argv) {
  if (asks_for_help(argv)) {
    fputs(usage, stdout);
    return 0;
  }
  Command c = {0};
  c.words = (Words){argv + 1, &c.request};
  read_command(&c);
  int status = words_report(&c.words, "weft import") ? STATUS_USAGE : import(&c);
  generator_release(&c.generator);
  arena_release(&c.words.arena);
  return status;
}
