// Each file is written beside its final name, and all are renamed once all are complete.
#include "compiler/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool write_all(int file, const void *bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    ssize_t written = write(file, (const char *)bytes + done, length - done);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += (size_t)written;
  }
  return true;
}

bool is_same_file(const char *a, const char *b) {
  struct stat x, y;
  return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

// Failures show when the file is created.
static void make_folders_for(Arena *arena, const char *path) {
  for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
    mkdir(arena_string(arena, path, (size_t)(slash - path)), 0777);
}

static bool write_draft(Arena *arena, NewFile *f) {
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

bool files_save(NewFile *files, int count, Text *problem) {
  int drafted = 0, renamed = 0;
  while (drafted < count && write_draft(problem->arena, &files[drafted])) drafted++;
  if (drafted == count)
    while (renamed < count && !rename(files[renamed].draft, files[renamed].path)) renamed++;
  if (renamed == count) return true;
  text_format(problem, "cannot write %s: %s", files[drafted < count ? drafted : renamed].path,
              strerror(errno));
  for (int i = renamed; i < count; i++)
    if (files[i].draft) unlink(files[i].draft);
  return false;
}
