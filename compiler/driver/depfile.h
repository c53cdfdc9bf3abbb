// The rules that tell Make and Ninja which sources a compilation's outputs came from.
#ifndef WEFT_COMPILER_DRIVER_DEPFILE_H
#define WEFT_COMPILER_DRIVER_DEPFILE_H

#include "compiler/files.h"

// Adds the depfile to `files`, with any links that it needs. On failure, adds the reason to
// `problem`.
bool depfile_add(const char *path, Paths targets, Paths sources, NewFiles *files, Text *problem);

#endif
