// Each file is written beside its final name, and all are renamed once all are complete.
#include "compiler/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; // As in Linux.

bool write_all(int file, const void *bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    ssize_t written = write(file, (const char *)bytes + done, length - done);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += (size_t)written;
  }
  return true;
}

typedef struct Place {
  const char *found;   // The longest start of a path that exists.
  const char *missing; // The rest, with a slash before each name.
} Place;

static Place place_of(Arena *arena, const char *path) {
  Place p = {*path == '/' ? "/" : ".", ""};
  for (int links = 0; *(path += strspn(path, "/"));) {
    const char *name = arena_string(arena, path, strcspn(path, "/"));
    const char *next = arena_format(arena, "%s/%s", p.found, name);
    path += strlen(name);
    char target[PATH_MAX];
    ssize_t length = 0;
    if (!strcmp(name, ".")) continue;
    if (*p.missing && !strcmp(name, "..")) {
      p.missing = arena_string(arena, p.missing, (size_t)(strrchr(p.missing, '/') - p.missing));
    } else if (!*p.missing && !access(next, F_OK)) {
      p.found = next;
    } else if (!*p.missing && links++ < MOST_LINKS &&
               (length = readlink(next, target, sizeof target)) > 0) {
      // A link that leads nowhere yet may do so once the folders are made.
      path = arena_format(arena, "%.*s%s", (int)length, target, path);
      if (*path == '/') p.found = "/";
    } else {
      p.missing = arena_format(arena, "%s/%s", p.missing, name);
    }
  }
  return p;
}

bool is_same_file(Arena *arena, const char *a, const char *b) {
  Place p = place_of(arena, a), q = place_of(arena, b);
  struct stat x, y;
  return !strcmp(p.missing, q.missing) && !stat(p.found, &x) && !stat(q.found, &y) &&
         x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

bool is_among(Arena *arena, const char *path, Paths others) {
  vec_each (other, others)
    if (is_same_file(arena, path, *other)) return true;
  return false;
}

const char *unused_path(Arena *arena, const char *path) {
  const char *unused = path;
  for (int n = 2; !*place_of(arena, unused).missing; n++)
    unused = arena_format(arena, "%s%d", path, n);
  return unused;
}

void keep_a_copy(const char *path, const Text *old, const char *why, NewFiles *files) {
  Arena *arena = old->arena;
  const char *copy = unused_path(arena, arena_format(arena, "%s.old", path));
  const char *warning = arena_format(arena, "%s %s, so it is kept as %s", path, why, copy);
  vec_push(arena, files, {copy, old->bytes, old->length, .warning = warning});
}

static bool refuse(const char *path, const char *reason, Text *problem) {
  text_format(problem, "cannot write %s: %s", path, reason);
  return false;
}

bool spares_sources(const char *path, Paths sources, Text *problem) {
  return !is_among(problem->arena, path, sources) ||
         refuse(path, "it is one of the sources", problem);
}

bool refuse_foreign_file(const char *path, Text *problem) {
  return refuse(path, "Weft did not write the file that is there; move it, or choose another place",
                problem);
}

// Renaming would fail on a folder, too late, and would replace a device or a pipe.
static bool is_plain_file(const struct stat *status) {
  errno = S_ISDIR(status->st_mode) ? EISDIR : EEXIST;
  return S_ISREG(status->st_mode);
}

bool file_read_old(const char *path, Text *old, Text *problem) {
  Place p = place_of(old->arena, path);
  if (*p.missing) return true;
  struct stat status;
  FILE *stream = !stat(p.found, &status) && is_plain_file(&status) ? fopen(p.found, "rbe") : NULL;
  if (!stream) return refuse(path, strerror(errno), problem);
  char chunk[1 << 14];
  while (!feof(stream) && !ferror(stream))
    text_append(old, chunk, fread(chunk, 1, sizeof chunk, stream));
  int error = ferror(stream) ? errno : 0;
  fclose(stream);
  return !error || refuse(path, strerror(error), problem);
}

void make_folders_for(Arena *arena, const char *path) {
  for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
    mkdir(arena_string(arena, path, (size_t)(slash - path)), 0777);
}

static bool has_room(const NewFile *f) {
  struct stat status;
  if ((f->link_to ? lstat : stat)(f->path, &status)) return errno == ENOENT;
  bool is_plain = is_plain_file(&status);
  return f->link_to ? S_ISLNK(status.st_mode) : is_plain;
}

static bool write_draft(Arena *arena, NewFile *f) {
  make_folders_for(arena, f->path);
  if (!has_room(f)) return false;
  const char *slash = strrchr(f->path, '/');
  int file = -1, folder_length = slash ? (int)(slash + 1 - f->path) : 0;
  for (int attempt = 0; file < 0; attempt++) {
    const char *draft =
        arena_format(arena, "%.*s.weft-%d-%d", folder_length, f->path, getpid(), attempt);
    file = f->link_to ? symlink(f->link_to, draft)
                      : open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0)
      f->draft = draft;
    else if (errno != EEXIST)
      return false;
  }
  if (f->link_to) return true;
  int error = write_all(file, f->bytes, f->length) ? 0 : errno;
  if (close(file) && !error) error = errno;
  errno = error;
  return !error;
}

// Two outputs may be hard links to one file, as tools that save space leave them.
static bool is_same_place(Arena *arena, const char *a, const char *b) {
  if (strcmp(basename(a), basename(b)) != 0) return false;
  return is_same_file(arena, arena_format(arena, "%.*s.", (int)(basename(a) - a), a),
                      arena_format(arena, "%.*s.", (int)(basename(b) - b), b));
}

bool files_save(NewFile *files, int count, Text *problem) {
  for (int i = 0; i < count; i++)
    for (int k = 0; k < i; k++)
      if (is_same_place(problem->arena, files[i].path, files[k].path))
        return refuse(files[i].path, "another output goes there too", problem);
  int drafted = 0, renamed = 0;
  while (drafted < count && write_draft(problem->arena, &files[drafted])) drafted++;
  if (drafted == count)
    while (renamed < count && !rename(files[renamed].draft, files[renamed].path)) renamed++;
  if (renamed < count)
    refuse(files[drafted < count ? drafted : renamed].path, strerror(errno), problem);
  for (int i = 0; i < count; i++) {
    if (i < renamed && files[i].warning) fprintf(stderr, "weft: warning: %s\n", files[i].warning);
    if (i >= renamed && files[i].draft) unlink(files[i].draft);
  }
  return renamed == count;
}
