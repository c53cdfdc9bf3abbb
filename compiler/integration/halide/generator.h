// A Halide generator: C++ sources, a program that was built from such, or a Python script.
//
// Weft does not link with Halide. It compiles plugin/ against the user's own, and the generator
// loads that, which writes the pipeline as a Weft file.
#ifndef WEFT_COMPILER_INTEGRATION_HALIDE_GENERATOR_H
#define WEFT_COMPILER_INTEGRATION_HALIDE_GENERATOR_H

#include "compiler/programs.h"

typedef struct Generator {
  Arena *arena;
  Paths files, include_folders;
  Arguments parameters; // Each as "name=value".
  const char *name;     // Null for the only one, until it is imported.
  const char *function; // Null for that name.
  const char *halide;   // Where Halide is installed. Null to ask Python.
  bool keeps_schedules;
  bool is_differentiated; // Halide's build is of the gradient.
  // Set by generator_import:
  Paths sources;       // All that it was built from.
  const char *target;  // In Halide's words.
  const char *folder;  // A temporary one.
  const char *program; // Null for a script.
  const char *plugin;
} Generator;

bool is_generator(const char *path);

// These print why they fail, and then give null.

// `target` is Weft's, or null for the host. It may be called again for another.
const char *generator_import(Generator *g, const char *target);
// After that: the path of a shared library of what Halide itself makes of it, called `peer`.
const char *generator_build_peer(Generator *g, Paths libraries);

void generator_release(Generator *g);

// Tidies the schedules of an imported source, and makes comments of the directives that Weft would
// refuse for that target.
const char *settle_directives(Arena *arena, const char *source, const char *target, bool has_gpu);

#endif
