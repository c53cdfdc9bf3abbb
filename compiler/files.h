// Saves files, all of them or none.
#ifndef WEFT_COMPILER_FILES_H
#define WEFT_COMPILER_FILES_H

#include "ir/support/text.h"

#include <stdbool.h>

typedef struct NewFile {
  const char *path;
  const void *bytes;
  size_t length;
  const char *draft; // For files_save's own use. Starts as null.
} NewFile;

// Makes the folders that are missing. On failure, adds the reason to `problem` and leaves earlier
// files as they were.
bool files_save(NewFile *files, int count, Text *problem);

// Whether both exist, and are one file under whatever names.
bool is_same_file(const char *a, const char *b);

// False, with errno set, unless all was written.
bool write_all(int file, const void *bytes, size_t length);

#endif
