// Runs other programs: a C compiler, or a user's Halide generator.
#ifndef WEFT_COMPILER_PROGRAMS_H
#define WEFT_COMPILER_PROGRAMS_H

#include "compiler/files.h"

typedef Vec(const char *) Arguments;

void arguments_append(Arena *arena, Arguments *list, const char *const *words, int count);
#define arguments_add(arena, list, ...)                                                            \
  arguments_append(arena, list, (const char *const[]){__VA_ARGS__},                                \
                   sizeof((const char *const[]){__VA_ARGS__}) / sizeof(const char *))

// Runs a line of shell, and says whether it succeeded. As in a makefile, a variable such as CC may
// hold several words, so the shell splits those. Users' paths go in `arguments`, which are "$@".
bool run_shell(Arena *arena, const char *line, Arguments arguments);

// Adds sources that were joined with their own headers, without the lines that include those.
void add_without_includes(Text *text, const char *sources);

#endif
