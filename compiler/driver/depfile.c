// Writes depfiles.
//
// Make and Ninja read the same file, but agree on how to escape only a few characters. A source
// whose path has any other special character is listed as a symbolic link beside the depfile, which
// both follow.
#include "compiler/driver/depfile.h"

#include <string.h>

static bool suits_both(const char *path) {
  // Make would see a home folder, or a member of an archive.
  if (*path == '~' || path[strlen(path) - 1] == ')') return false;
  for (const char *c = path; *c; c++)
    if ((unsigned char)*c < ' ' || strchr("\"%&'*;<=>?[\\^`|\x7f", *c)) return false;
  return true;
}

// An output's path may have no spelling that suits both. It then gets Make's, and at worst Ninja
// finds no such file and rebuilds.
static void add_name(Text *text, const char *path, bool is_target) {
  for (const char *c = path; *c; c++) {
    if (*c == ' ' || *c == '\t')
      for (const char *before = c; before > path && before[-1] == '\\'; before--)
        text_add(text, "\\");
    if (strchr(" \t#:", *c) || *c == (is_target ? '%' : '|')) text_add(text, "\\");
    if (*c == '$') text_add(text, "$");
    // Make parses these two before it expands a line, so a function call hides them.
    if (*c == '=' || *c == ';')
      text_format(text, "$(strip %s)", *c == '=' ? "=" : "\\;");
    else
      text_append(text, c, 1);
  }
}

static bool has_line_end(Paths paths) {
  vec_each (path, paths)
    if (strpbrk(*path, "\r\n")) return true;
  return false;
}

static void write_rules(Text *rules, Paths targets, Paths sources) {
  vec_each (target, targets) {
    if (rules->length) text_add(rules, " ");
    add_name(rules, *target, true);
  }
  text_add(rules, ":");
  vec_each (source, sources) {
    text_add(rules, " ");
    add_name(rules, *source, false);
  }
  text_add(rules, "\n");
  // Empty rules, so that Make carries on when an import is deleted.
  for (int i = 1; i < sources.count; i++) {
    add_name(rules, sources.items[i], true);
    text_add(rules, ":\n");
  }
}

static bool names_an_output(Arena *arena, const char *targets, const char *end) {
  static const char endings[] =
      " .a .o .h .cpp .s .ll .bc .device_code .stmt .loop_nest .html .schedule ";
  for (const char *dot = targets; (dot = memchr(dot, '.', (size_t)(end - dot))); dot++)
    if (is_listed(endings, arena_string(arena, dot, strcspn(dot, " :")))) return true;
  return targets == end;
}

// Whether it is a depfile from any tool, perhaps reworked by the build: a rule for outputs, and
// then only empty rules.
static bool looks_like_rules(Arena *arena, const char *text) {
  const char *end = strchr(text, '\n'), *colon = strchr(text, ':');
  while (end && end > text && end[-1] == '\\') end = strchr(end + 1, '\n');
  while (colon && colon > text && colon[-1] == '\\') colon = strchr(colon + 1, ':');
  if (!end || !colon || colon > end || !names_an_output(arena, text, colon)) return false;
  for (const char *line = end + 1; *line; line = end + 1) {
    end = strchr(line, '\n');
    if (!end || (end > line && end[-1] != ':')) return false;
  }
  return true;
}

bool depfile_add(const char *path, Paths targets, Paths sources, NewFiles *files, Text *problem) {
  Arena *arena = problem->arena;
  Text old = {arena}, rules = {arena};
  if (!file_read_old(path, &old, problem)) return false;
  if (old.length && !looks_like_rules(arena, old.bytes)) return refuse_foreign_file(path, problem);

  Paths names = {0};
  vec_each (source, sources) {
    const char *link = arena_format(arena, "%s.weft-%d", path, names.count);
    bool is_linked = !suits_both(*source);
    vec_push(arena, &names, is_linked ? link : *source);
    if (!is_linked) continue;
    // A relative path in a depfile starts from the folder of whatever reads it.
    const char *to = **source == '/' ? *source : arena_format(arena, "/proc/self/cwd/%s", *source);
    vec_push(arena, files, {link, .link_to = to});
  }
  if (has_line_end(targets) || has_line_end(names)) {
    text_format(problem, "cannot write %s: a path in it holds a line end", path);
    return false;
  }
  write_rules(&rules, targets, names);
  vec_push(arena, files, {path, rules.bytes, rules.length});
  return true;
}
