// A file of schedule blocks, which Weft shares with its user. Weft replaces only the block of the
// same kind, and only if it wrote that block and nobody has edited it since.
//
// On failure, these add the reason to `problem`.
#ifndef WEFT_COMPILER_DRIVER_SCHEDULE_FILE_H
#define WEFT_COMPILER_DRIVER_SCHEDULE_FILE_H

#include "compiler/files.h"
#include "ir/target/target.h"

// The comment that follows a text which Weft wrote, after a space.
const char *checksum_comment(Arena *arena, const char *text, size_t length);

// Adds to `files` the file's new contents, which include `block`, a text from schedule_print.
bool schedule_file_add(const char *path, const char *block, NewFiles *files, Text *problem);

// Whether any block for the target could be put there, and would then be the one that it uses.
bool schedule_file_accepts(const char *path, const Target *target, Text *problem);

// The block that schedule_file_add put there for the target, or null.
const char *schedule_file_block(const char *path, const Target *target, Text *problem);

#endif
