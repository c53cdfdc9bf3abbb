// A test program: a .weft file with its expectations in comments. docs/internals/testing.md lists
// them.
#ifndef WEFT_TESTS_PROGRAMS_RUNNER_PROGRAM_H
#define WEFT_TESTS_PROGRAMS_RUNNER_PROGRAM_H

#include "compiler/tools/check/check.h"

// `#rejects` or `#warns`.
typedef struct Complaint {
  Severity severity;
  const char *line_and_words;
} Complaint;

// `#has` or `#lacks`.
typedef struct Pattern {
  bool wanted;
  OutputKind output;
  const char *regex;
} Pattern;

typedef struct Program {
  Check check;
  bool applies; // To this target.
  bool rejects;
  Vec(Complaint) complaints;
  Vec(Pattern) patterns;
  const char *problem; // With the comments.
} Program;

Program program_read(Arena *arena, const char *path, const char *text, const char *target);
// Whether the program names a 64-bit type, and failed just because its device lacks that.
bool needs_64_bits(const char *text, const Report *report);
// Null if it cannot be read. A zero byte follows the contents.
char *read_file(Arena *arena, const char *path, size_t *length);
bool write_file(const char *path, const void *bytes, size_t length);

#endif
