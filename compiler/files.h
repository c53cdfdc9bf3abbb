// Saves files, all of them or none, and tells what saving one would replace.
#ifndef WEFT_COMPILER_FILES_H
#define WEFT_COMPILER_FILES_H

#include "ir/support/text.h"

#include <stdbool.h>

typedef struct NewFile {
  const char *path;
  const void *bytes;
  size_t length;
  const char *link_to; // If set, it is a symbolic link with this text, and replaces only a link.
  const char *warning; // If set, printed once it is saved.
  const char *draft;   // For files_save's own use. Starts as null.
} NewFile;

typedef Vec(NewFile) NewFiles;
typedef Vec(const char *) Paths;

// Makes the folders that are missing. On failure, adds the reason to `problem` and leaves earlier
// files as they were.
bool files_save(NewFile *files, int count, Text *problem);

// Failures show when the file is created.
void make_folders_for(Arena *arena, const char *path);

// These judge a path by where it will lead once its folders are made, as `new/../a` leads to `a`.

// Whether they are one file under whatever names, or will be.
bool is_same_file(Arena *arena, const char *a, const char *b);
bool is_among(Arena *arena, const char *path, Paths others);
// `path` if nothing is there, and otherwise that with a number.
const char *unused_path(Arena *arena, const char *path);
// Adds to `files` a copy of `old`, which is at `path` and about to be replaced, and a warning.
void keep_a_copy(const char *path, const Text *old, const char *why, NewFiles *files);

// When these give false, they add to `problem` why the path cannot be written.

// Reads what saving would replace. With no file there, `old` stays empty.
bool file_read_old(const char *path, Text *old, Text *problem);
bool spares_sources(const char *path, Paths sources, Text *problem);
bool refuse_foreign_file(const char *path, Text *problem);

// False, with errno set, unless all was written.
bool write_all(int file, const void *bytes, size_t length);

#endif
