// Flags, their values, and the words that describe a compilation.
#include "compiler/cli/words.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool asks_for_help(char **argv) {
  for (; *argv; argv++)
    if (!strcmp(*argv, "--help") || !strcmp(*argv, "-h")) return true;
  return false;
}

void words_refuse(Words *w, const char *format, ...) {
  va_list args;
  va_start(args, format);
  if (!w->problem) w->problem = arena_vformat(&w->arena, format, args);
  va_end(args);
}

// What follows the prefix, or null if the word does not start with it.
static const char *after(const char *word, const char *prefix) {
  return starts_with(word, prefix) ? word + strlen(prefix) : NULL;
}

bool words_take(Words *w, const char *flag) {
  if (strcmp(*w->next, flag) != 0) return false;
  w->next++;
  return true;
}

bool words_take_value(Words *w, const char *flag, const char **value) {
  const char *rest = after(*w->next, flag);
  if (!rest || (*rest && (flag[1] == '-' ? *rest != '=' : flag[1] != 'I'))) return false;
  w->next++;
  *value = *rest ? rest + (flag[1] == '-') : *w->next ? *w->next++ : "";
  if (!**value) words_refuse(w, "%s needs a value", flag);
  return true;
}

bool words_take_count(Words *w, const char *flag, int64_t least, int64_t most, int64_t *count) {
  const char *text;
  if (!words_take_value(w, flag, &text)) return false;
  char *end;
  errno = 0;
  *count = strtoll(text, &end, 10);
  if (errno || *end || *count < least || *count > most)
    words_refuse(w, "%s takes a whole number from %" PRId64 " to %" PRId64 ", not `%s`", flag,
                 least, most, text);
  return true;
}

bool words_take_library(Words *w) {
  const char *path;
  if (!words_take_value(w, "--link", &path)) return false;
  // Any other name without a slash is for the system to find.
  if (!strchr(path, '/') && !access(path, F_OK)) path = arena_format(&w->arena, "./%s", path);
  vec_push(&w->arena, &w->libraries, path);
  if (*path && !dlopen(path, RTLD_NOW | RTLD_GLOBAL)) words_refuse(w, "cannot link %s", dlerror());
  return true;
}

// Weft has one autoscheduler, which also answers to the names of Halide's.
static const char autoschedulers[] = " weft auto Mullapudi2016 Adams2019 Li2018 Anderson2021 ";

static void read_setting(Words *w, const char *setting) {
  Request *r = w->request;
  const char *value = strchr(setting, '=') + 1;
  if (after(setting, "autoscheduler=") || after(setting, "autoscheduler."))
    vec_push(&w->arena, &w->autoscheduling, setting);
  if (after(setting, "target=")) {
    r->targets = value;
  } else if (after(setting, "autoscheduler=")) {
    r->autoschedule = true;
    if (!is_listed(autoschedulers, value))
      words_refuse(w, "`%s` is not an autoscheduler; use autoscheduler=weft", value);
  } else if (after(setting, "autoscheduler.")) {
    fprintf(stderr, "weft: warning: %.*s has no effect on Weft's autoscheduler\n",
            (int)(value - 1 - setting), setting);
  } else {
    vec_push(&w->arena, &w->settings, setting);
    r->options = w->settings.items;
    r->option_count = w->settings.count;
  }
}

// The source's path may hold `=`, but a name holds no slash.
static bool is_setting(const Request *r, const char *word) {
  size_t name = strcspn(word, "=/"), length = strlen(word);
  bool names_a_source = length >= 5 && !strcmp(word + length - 5, ".weft");
  return name && word[name] == '=' && (r->path || !names_a_source);
}

static bool take_gradient(Words *w) {
  GradientRequest *g = &w->request->gradient;
  return words_take_value(w, "-d", &w->halide_gradient) ||
         words_take_value(w, "--gradient", &g->inputs) ||
         words_take_value(w, "--of", &g->outputs) || words_take_value(w, "--same", &g->same) ||
         words_take_value(w, "--pass", &w->pass);
}

static void choose_gradient_form(Words *w) {
  GradientRequest *g = &w->request->gradient;
  bool is_halide = w->halide_gradient && !strcmp(w->halide_gradient, "1");
  if (w->halide_gradient && !is_halide && strcmp(w->halide_gradient, "0") != 0)
    words_refuse(w, "-d takes 0 or 1");
  if (w->pass && !is_listed(" forward backward ", w->pass))
    words_refuse(w, "--pass takes forward or backward, not `%s`", w->pass);
  if (is_halide && g->inputs) words_refuse(w, "give -d 1 or --gradient, not both");
  if (!g->inputs && (g->outputs || w->pass || (g->same && !is_halide)))
    words_refuse(w, "--of, --same and --pass need --gradient");
  g->form = is_halide         ? GRADIENT_HALIDE
            : !g->inputs      ? GRADIENT_NONE
            : !w->pass        ? GRADIENT_WHOLE
            : *w->pass == 'f' ? GRADIENT_FORWARD
                              : GRADIENT_BACKWARD;
  if (w->request->outputs & OUTPUT_BIT(OUTPUT_GRADIENT) && !g->form)
    words_refuse(w, "-e gradient needs --gradient or -d 1");
}

bool words_take_request(Words *w) {
  Request *r = w->request;
  const char *word = *w->next, *folder;
  if (words_take_value(w, "-I", &folder)) {
    vec_push(&w->arena, &w->folders, folder);
    r->include_folders = w->folders.items;
    r->include_count = w->folders.count;
    return true;
  }
  if (*word == '-')
    return words_take_value(w, "-g", &r->pipeline) ||
           words_take_value(w, "--schedule", &r->schedule_path) || take_gradient(w);
  if (is_setting(r, word))
    read_setting(w, word);
  else if (!r->path)
    r->path = word;
  else
    return false;
  w->next++;
  return true;
}

bool words_take_generator(Words *w) {
  const Request *r = w->request;
  if (words_take_value(w, "--halide", &w->halide)) return true;
  if (!r->path || **w->next == '-' || is_setting(r, *w->next) || !is_generator(r->path))
    return false;
  vec_push(&w->arena, &w->more_sources, *w->next++);
  return true;
}

Generator words_generator(Words *w) {
  const Request *r = w->request;
  Generator g = {&w->arena, .include_folders = {w->folders.items, w->folders.count},
                 .name = r->pipeline, .function = r->function, .halide = w->halide};
  vec_push(&w->arena, &g.files, r->path);
  vec_each (path, w->more_sources) vec_push(&w->arena, &g.files, *path);
  arguments_append(&w->arena, &g.parameters, w->settings.items, w->settings.count);
  arguments_append(&w->arena, &g.parameters, w->autoscheduling.items, w->autoscheduling.count);
  return g;
}

void words_refuse_next(Words *w) {
  if (**w->next == '-')
    words_refuse(w, "unknown flag %s", *w->next);
  else
    words_refuse(w, "two source files were given: %s and %s", w->request->path, *w->next);
}

void words_check_request(Words *w, bool one_target) {
  const Request *r = w->request;
  if (!r->path) words_refuse(w, "no source file was given");
  choose_gradient_form(w);
  if (r->autoschedule && r->schedule_path)
    words_refuse(w, "give --schedule or autoscheduler=, not both");
  if (one_target && r->targets && strchr(r->targets, ','))
    words_refuse(w, "this command takes one target, not target=%s", r->targets);
}

bool words_report(const Words *w, const char *command) {
  if (w->problem) fprintf(stderr, "weft: error: %s\nSee `%s --help`.\n", w->problem, command);
  return w->problem;
}
