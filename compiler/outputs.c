// Saves outputs. Each is written beside its final name, and all are renamed once all are complete.
#include "compiler/outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct File {
  const char *path;
  const void *bytes;
  size_t length;
  const char *draft; // Once that exists.
} File;

bool write_all(int file, const void *bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    ssize_t written = write(file, (const char *)bytes + done, length - done);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += (size_t)written;
  }
  return true;
}

const char *output_path(Arena *arena, const char *folder, const Output *output) {
  if (!strcmp(folder, ".")) return output->name;
  bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
  return arena_format(arena, "%s%s%s", folder, has_slash ? "" : "/", output->name);
}

// Failures show when the file is created.
static void make_folders_for(Arena *arena, const char *path) {
  for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
    mkdir(arena_string(arena, path, (size_t)(slash - path)), 0777);
}

static bool write_draft(Arena *arena, File *f) {
  // Renaming would fail on a folder, too late, and would replace a device or a pipe.
  struct stat status;
  if (stat(f->path, &status)) {
    if (errno != ENOENT) return false;
  } else if (!S_ISREG(status.st_mode)) {
    errno = S_ISDIR(status.st_mode) ? EISDIR : EEXIST;
    return false;
  }
  make_folders_for(arena, f->path);
  const char *slash = strrchr(f->path, '/');
  int file = -1, folder_length = slash ? (int)(slash + 1 - f->path) : 0;
  for (int attempt = 0; file < 0; attempt++) {
    const char *draft =
        arena_format(arena, "%.*s.weft-%d-%d", folder_length, f->path, getpid(), attempt);
    file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0)
      f->draft = draft;
    else if (errno != EEXIST)
      return false;
  }
  int error = write_all(file, f->bytes, f->length) ? 0 : errno;
  if (close(file) && !error) error = errno;
  errno = error;
  return !error;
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
  vec_each (output, c->outputs) {
    // Every pipeline writes this one, so no build lists it as one pipeline's output.
    if (output->kind == OUTPUT_RUNTIME_HEADER) continue;
    if (rules->length) text_add(rules, " ");
    fits &= add_escaped(rules, output_path(rules->arena, folder, output));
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
  struct stat output, source;
  if (stat(path, &output)) return false;
  vec_each (each, c->sources) {
    if (!stat(*each, &source) && source.st_dev == output.st_dev && source.st_ino == output.st_ino)
      return true;
  }
  return false;
}

// Rewriting the header that all pipelines share would make a build recompile all their callers.
static bool is_saved_already(Arena *arena, const File *f) {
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
  Vec(File) files = {0};
  vec_each (output, c->outputs) {
    File f = {output_path(arena, folder, output), output->bytes, output->length};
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

  const File *failed = NULL;
  vec_each (f, files)
    if (!failed && !write_draft(arena, f)) failed = f;
  vec_each (f, files) {
    if (failed) break;
    if (rename(f->draft, f->path))
      failed = f;
    else
      f->draft = NULL;
  }
  if (failed) text_format(problem, "cannot write %s: %s", failed->path, strerror(errno));
  vec_each (f, files)
    if (f->draft) unlink(f->draft);
  return !failed;
}
