// Builds a generator and the plugin, and runs the one with the other.
#include "compiler/integration/halide/generator.h"
#include "ir/target/target.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

extern const char weft_plugin_text[];

static const char compile_line[] = "exec ${CXX:-c++} -std=c++17 $CXXFLAGS \"$@\"";
static const char link_line[] = "exec ${CXX:-c++} $CXXFLAGS \"$@\" $LDFLAGS -lpthread -ldl";

// The plugin must be loaded before Halide. A script need not call halide.main() itself.
static const char python_launcher[] =
    "import ctypes, os, runpy, sys\n"
    "plugin, *sys.argv = sys.argv[1:]\n"
    "if plugin: ctypes.CDLL(plugin, ctypes.RTLD_GLOBAL)\n"
    "import halide\n"
    "main, halide.main = halide.main, lambda: sys.exit(main())\n"
    "sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))\n"
    "runpy.run_path(sys.argv[0], run_name='__main__')\n"
    "main()\n";

__attribute__((format(printf, 1, 2))) static void *fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("weft: error: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  return NULL;
}

static bool has_suffix(const char *path, const char *suffixes) {
  return strrchr(path, '.') && is_listed(suffixes, strrchr(path, '.'));
}
static bool is_script(const char *path) { return has_suffix(path, " .py "); }
static bool is_cpp(const char *path) { return has_suffix(path, " .cpp .cc .cxx .C "); }

// Empty if there is no such file.
static Text contents(Arena *arena, const char *path) {
  Text text = {arena};
  file_read_old(path, &text, &(Text){arena});
  return text;
}

// Any other program is not run.
bool is_generator(const char *path) {
  static const char mark[] = "RegisterGenerator";
  if (is_script(path) || is_cpp(path)) return true;
  if (has_suffix(path, " .weft ") || access(path, X_OK)) return false;
  Arena arena = {0};
  Text file = contents(&arena, path);
  bool found = starts_with(text_string(&file), "\177ELF") &&
               memmem(file.bytes, file.length, mark, strlen(mark));
  arena_release(&arena);
  return found;
}

static const char *temporary(const Generator *g, const char *name) {
  return arena_format(g->arena, "%s/%s", g->folder, name);
}

// So that no program takes it for a flag, or looks for it elsewhere.
static const char *as_path(const Generator *g, const char *path) {
  return *path == '/' ? path : arena_format(g->arena, "./%s", path);
}

static bool save(const Generator *g, const char *name, const Text *text) {
  Text problem = {g->arena};
  return files_save(&(NewFile){temporary(g, name), text->bytes, text->length}, 1, &problem) ||
         fail("%s", text_string(&problem));
}

static bool find_halide(Generator *g) {
  if (!g->halide) {
    Arguments words = {0};
    arguments_add(g->arena, &words, "import halide; print(end=halide.install_dir())",
                  temporary(g, "halide"));
    if (!run_shell(g->arena, "exec ${PYTHON:-python3} -c \"$1\" >\"$2\" 2>/dev/null", words))
      return fail("a generator needs Halide: run `pip install halide`, or say where it is "
                  "installed with --halide FOLDER");
    Text folder = contents(g->arena, words.items[1]);
    g->halide = text_string(&folder);
  }
  char whole[PATH_MAX];
  if (access(arena_format(g->arena, "%s/include/Halide.h", g->halide), R_OK) ||
      !realpath(g->halide, whole))
    return fail("Halide is not installed in %s, which has no include/Halide.h", g->halide);
  g->halide = arena_format(g->arena, "%s", whole);
  return true;
}

static void add_halide_headers(const Generator *g, Arguments *words) {
  arguments_add(g->arena, words, "-isystem", arena_format(g->arena, "%s/include", g->halide));
}

static const char *library_folder(const Generator *g) {
  const char *wide = arena_format(g->arena, "%s/lib64", g->halide);
  return access(wide, R_OK) ? arena_format(g->arena, "%s/lib", g->halide) : wide;
}

static void add_halide_library(const Generator *g, Arguments *words) {
  const char *folder = library_folder(g);
  arguments_add(g->arena, words, "-L", folder, "-Xlinker", "-rpath", "-Xlinker", folder,
                "-lHalide");
}

// As for the Python package. Without one, the plugin lasts for this import alone.
static const char *cache_folder(const Generator *g) {
  const char *own = getenv("WEFT_CACHE_DIR"), *shared = getenv("XDG_CACHE_HOME"),
             *home = getenv("HOME");
  if (own) return *own ? as_path(g, own) : g->folder;
  if (shared && *shared) return arena_format(g->arena, "%s/weft", as_path(g, shared));
  return home ? arena_format(g->arena, "%s/.cache/weft", home) : g->folder;
}

// Named after all that it depends on.
static const char *plugin_path(const Generator *g) {
  Text key = contents(g->arena, arena_format(g->arena, "%s/include/Halide.h", g->halide));
  text_format(&key, "%s%s", g->halide, weft_plugin_text);
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < key.length; i++) hash = (hash ^ (uint8_t)key.bytes[i]) * 0x100000001b3;
  return arena_format(g->arena, "%s/halide-%016" PRIx64 ".so", cache_folder(g), hash);
}

static bool compile_plugin(const Generator *g, const char *path) {
  Text source = {g->arena};
  add_without_includes(&source, weft_plugin_text);
  const char *draft = arena_format(g->arena, "%s.part", path);
  Arguments words = {0};
  add_halide_headers(g, &words);
  arguments_add(g->arena, &words, "-w", "-shared", "-fPIC", temporary(g, "plugin.cpp"), "-o",
                draft);
  // A static Halide is already in the program that loads the plugin.
  if (!access(arena_format(g->arena, "%s/libHalide.so", library_folder(g)), R_OK))
    add_halide_library(g, &words);
  if (!save(g, "plugin.cpp", &source)) return false;
  if (!run_shell(g->arena, compile_line, words))
    return fail(
        "cannot compile the importer against %s; it needs Halide 21, and a C++17 compiler as CXX",
        g->halide);
  return !rename(draft, path) || fail("cannot write %s: %s", path, strerror(errno));
}

// Of the many imports that a parallel build starts at once, one compiles it.
static const char *find_plugin(const Generator *g) {
  const char *path = plugin_path(g);
  if (!access(path, R_OK)) return path;
  make_folders_for(g->arena, path);
  int lock = open(arena_format(g->arena, "%s.lock", path), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
  if (lock < 0) path = temporary(g, "plugin.so");
  if (lock >= 0) flock(lock, LOCK_EX);
  bool exists = !access(path, R_OK) || compile_plugin(g, path);
  if (lock >= 0) close(lock);
  return exists ? path : NULL;
}

// Reads a C compiler's rule for Make, whose target is "x".
static void add_sources(Generator *g, const char *rule) {
  Text path = {g->arena};
  for (const char *at = rule + strlen("x:"); *at; at++) {
    bool is_escaped =
        (*at == '\\' && at[1] && strchr(" \t#", at[1])) || (*at == '$' && at[1] == '$');
    if (is_escaped || (!strchr(" \n", *at) && strncmp(at, "\\\n", 2) != 0)) {
      text_append(&path, at += is_escaped, 1);
    } else if (path.length) {
      if (!is_among(g->arena, path.bytes, g->sources)) vec_push(g->arena, &g->sources, path.bytes);
      path = (Text){g->arena};
    }
  }
}

static bool build_program(Generator *g) {
  Arguments objects = {0};
  vec_each (file, g->files) {
    const char *object = temporary(g, arena_format(g->arena, "%d.o", objects.count));
    vec_push(g->arena, &objects, is_cpp(*file) ? object : as_path(g, *file));
    if (!is_cpp(*file)) continue;
    Arguments words = {0};
    vec_each (folder, g->include_folders)
      arguments_add(g->arena, &words, "-I", as_path(g, *folder));
    add_halide_headers(g, &words);
    arguments_add(g->arena, &words, "-isystem", arena_format(g->arena, "%s/share/tools", g->halide),
                  "-MMD", "-MT", "x", "-MF", temporary(g, "rule"), "-c", as_path(g, *file), "-o",
                  object);
    if (!run_shell(g->arena, compile_line, words)) return fail("cannot compile %s", *file);
    Text rule = contents(g->arena, temporary(g, "rule"));
    if (rule.length) add_sources(g, rule.bytes);
  }
  arguments_add(g->arena, &objects, "-rdynamic", "-o", g->program = temporary(g, "program"),
                "-lHalide_GenGen");
  add_halide_library(g, &objects);
  return run_shell(g->arena, link_line, objects) ||
         fail("cannot link the generator; give all of its sources");
}

static bool prepare(Generator *g) {
  vec_each (file, g->files) {
    if (access(*file, R_OK)) return fail("cannot read %s: %s", *file, strerror(errno));
    vec_push(g->arena, &g->sources, *file);
  }
  const char *root = getenv("TMPDIR"), *first = g->files.items[0];
  if (g->files.count > 1 && !is_cpp(first))
    return fail("%s is a whole generator, and takes no other source", first);
  char *folder = arena_format(g->arena, "%s/weft-XXXXXX", root && *root == '/' ? root : "/tmp");
  if (!(g->folder = mkdtemp(folder))) return fail("cannot make %s: %s", folder, strerror(errno));
  if (!is_script(first)) g->program = as_path(g, first);
  return find_halide(g) && (!is_cpp(first) || build_program(g));
}

// Without the features that Halide lacks.
static const char *halide_target(const Generator *g, const char *own) {
  static const char later_cards[] =
      " cuda_capability_89 cuda_capability_90 cuda_capability_100 cuda_capability_103 "
      "cuda_capability_110 cuda_capability_120 cuda_capability_121 ";
  char *rest = arena_format(g->arena, "%s", own ? own : "host");
  Text target = {g->arena};
  for (const char *word; (word = strsep(&rest, "-"));) {
    if (is_listed(" arm_bf16 arm_i8mm cuda_cubin cuda_tf32 no_runtime ", word) ||
        target_word_is_figure(word))
      continue;
    text_format(&target, "%s%s", target.length ? "-" : "",
                is_listed(later_cards, word) ? "cuda_capability_86" : word);
  }
  // For `host`, Halide would ask this machine's driver.
  const char *words = text_string(&target);
  bool lacks_card = strstr(words, "-cuda") && !strstr(words, "cuda_capability");
  bool lacks_version = strstr(words, "-vulkan") && !strstr(words, "-vk_v");
  return arena_format(g->arena, "%s%s%s", words, lacks_card ? "-cuda_capability_70" : "",
                      lacks_version ? "-vk_v12" : "");
}

// With a plugin, that takes over. Without one, it does what `words` say.
static bool run_generator(const Generator *g, const char *plugin, Arguments words) {
  Arguments all = {0};
  arguments_add(g->arena, &all, g->folder);
  if (g->program) arguments_add(g->arena, &all, g->program);
  if (g->program && plugin) arguments_add(g->arena, &all, "-p", plugin);
  if (!g->program)
    arguments_add(g->arena, &all, "-c", python_launcher, plugin ? plugin : "", g->files.items[0]);
  arguments_append(g->arena, &all, words.items, words.count);
  return run_shell(g->arena,
                   arena_format(g->arena, "export WEFT_IMPORT=\"$1\"; shift; exec %s \"$@\" >&2",
                                g->program ? "" : "${PYTHON:-python3}"),
                   all);
}

const char *generator_import(Generator *g, const char *target) {
  if (!g->plugin && prepare(g)) g->plugin = find_plugin(g);
  if (!g->plugin) return NULL;
  g->target = halide_target(g, target);
  Text request = {g->arena};
  text_format(&request, "-g=%s%c-f=%s%c-target=%s%c-schedules=%s%c", g->name ? g->name : "", 0,
              g->function ? g->function : "", 0, g->target, 0, g->keeps_schedules ? "1" : "", 0);
  vec_each (parameter, g->parameters) text_format(&request, "%s%c", *parameter, 0);
  if (!save(g, "request", &request)) return NULL;
  bool ran = run_generator(g, g->plugin, (Arguments){0});
  Text source = contents(g->arena, temporary(g, "source")),
       problem = contents(g->arena, temporary(g, "problem")),
       name = contents(g->arena, temporary(g, "generator"));
  if (!ran || !source.length)
    return fail("%s: %s", g->files.items[0],
                problem.length ? problem.bytes : "the generator stopped before it made a pipeline");
  g->name = text_string(&name);
  return source.bytes;
}

const char *generator_build_peer(Generator *g, Paths libraries) {
  Arguments words = {0};
  const char *library = temporary(g, "peer.so");
  arguments_add(g->arena, &words, "-g", g->name, "-f", "peer", "-e", "object", "-o", g->folder,
                "-d", g->is_differentiated ? "1" : "0",
                arena_format(g->arena, "target=%s", g->target));
  vec_each (parameter, g->parameters) {
    vec_push(g->arena, &words, *parameter);
    if (!starts_with(*parameter, "autoscheduler=")) continue;
    const char *name = strchr(*parameter, '=') + 1;
    arguments_add(g->arena, &words, "-p",
                  arena_format(g->arena, "%s/libautoschedule_%c%s.so", library_folder(g),
                               tolower(*name), name + 1));
  }
  if (!run_generator(g, NULL, words)) return fail("Halide cannot compile %s", g->name);
  // Its runtime must not be mixed with any other in the process.
  words.count = 0;
  arguments_add(g->arena, &words, "-shared", "-Wl,-Bsymbolic", temporary(g, "peer.o"), "-o",
                library);
  arguments_append(g->arena, &words, libraries.items, libraries.count);
  return run_shell(g->arena, link_line, words)
             ? library
             : fail("cannot link what Halide made of %s", g->name);
}

void generator_release(Generator *g) {
  DIR *folder = g->folder ? opendir(g->folder) : NULL;
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));) unlink(temporary(g, entry->d_name));
  closedir(folder);
  rmdir(g->folder);
}
