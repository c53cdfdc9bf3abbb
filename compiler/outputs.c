// Turns a compilation's outputs, and the rules for Make about them, into files.
#include "compiler/outputs.h"

#include "compiler/files.h"

#include <stdio.h>
#include <string.h>

const char *output_path(Arena *arena, const char *folder, const Output *output) {
  if (!strcmp(folder, ".")) return output->name;
  bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
  return arena_format(arena, "%s%s%s", folder, has_slash ? "" : "/", output->name);
}

// As GCC writes names, which both Make and Ninja read. No form holds a line end.
static bool add_escaped(Text *text, const char *path) {
  for (const char *c = path; *c; c++) {
    if (*c == '\n' || *c == '\r') return false;
    if (*c == ' ' || *c == '\t')
      for (const char *before = c; before > path && before[-1] == '\\'; before--)
        text_add(text, "\\");
    if (strchr(" \t#:", *c)) text_add(text, "\\");
    if (*c == '$') text_add(text, "$");
    text_append(text, c, 1);
  }
  return true;
}

static bool write_rules(const Compilation *c, const char *folder, Text *rules) {
  bool fits = true;
  // Ninja wants the first target to be its rule's first output, so the order is a documented one.
  for (OutputKind kind = 0; kind < OUTPUT_COUNT; kind++) {
    // Every pipeline writes this one, so no build lists it as one pipeline's output.
    if (kind == OUTPUT_RUNTIME_HEADER) continue;
    vec_each (output, c->outputs) {
      if (output->kind != kind) continue;
      if (rules->length) text_add(rules, " ");
      fits &= add_escaped(rules, output_path(rules->arena, folder, output));
    }
  }
  text_add(rules, ":");
  vec_each (source, c->sources) {
    text_add(rules, " ");
    fits &= add_escaped(rules, *source);
  }
  text_add(rules, "\n");
  // Empty rules, so that Make carries on when an import is deleted.
  for (int i = 1; i < c->sources.count; i++) {
    add_escaped(rules, c->sources.items[i]);
    text_add(rules, ":\n");
  }
  return fits;
}

static bool is_a_source(const Compilation *c, const char *path) {
  vec_each (source, c->sources)
    if (is_same_file(*source, path)) return true;
  return false;
}

// Rewriting the header that all pipelines share would make a build recompile all their callers.
static bool is_saved_already(Arena *arena, const NewFile *f) {
  FILE *stream = fopen(f->path, "rbe");
  if (!stream) return false;
  char *old = arena_alloc(arena, f->length + 1);
  bool same =
      fread(old, 1, f->length + 1, stream) == f->length && !memcmp(old, f->bytes, f->length);
  fclose(stream);
  return same;
}

bool outputs_save(const Compilation *c, const char *folder, const char *depfile, Text *problem) {
  Arena *arena = problem->arena;
  Vec(NewFile) files = {0};
  vec_each (output, c->outputs) {
    NewFile f = {output_path(arena, folder, output), output->bytes, output->length};
    bool may_stay = output->kind == OUTPUT_RUNTIME_HEADER || is_a_source(c, f.path);
    if (!may_stay || !is_saved_already(arena, &f)) vec_push(arena, &files, f);
  }
  if (depfile) {
    Text rules = {arena};
    if (!write_rules(c, folder, &rules)) {
      text_format(problem, "cannot write %s: a path in it holds a line end", depfile);
      return false;
    }
    vec_push(arena, &files, {depfile, text_string(&rules), rules.length});
  }
  vec_each (f, files) {
    if (!is_a_source(c, f->path)) continue;
    text_format(problem, "cannot write %s: it is one of the sources", f->path);
    return false;
  }

  return files_save(files.items, files.count, problem);
}
