// Reading a command line. Every command that compiles takes the source and its settings alike.
#ifndef WEFT_COMPILER_CLI_WORDS_H
#define WEFT_COMPILER_CLI_WORDS_H

#include "compiler/driver/driver.h"
#include "compiler/integration/halide/generator.h"

typedef Vec(const char *) Strings;

typedef struct Words {
  char **next; // Ends with a null.
  Request *request;
  Arena arena;
  Strings folders, settings, libraries;
  const char *halide_gradient, *pass; // The values of -d and --pass.
  // For a Halide generator:
  Paths more_sources;
  Arguments autoscheduling; // Settings.
  const char *halide;
  const char *problem; // The first.
} Words;

// Whether any word is `--help` or `-h`.
bool asks_for_help(char **argv);

static inline bool words_remain(const Words *w) { return *w->next && !w->problem; }
__attribute__((format(printf, 2, 3))) void words_refuse(Words *w, const char *format, ...);

// Each of these says whether the next word is that flag, and if so moves past it.
bool words_take(Words *w, const char *flag);
// The value is the word after it, or is joined on, as in `--depfile=a.d` and `-Ilib`.
bool words_take_value(Words *w, const char *flag, const char **value);
bool words_take_count(Words *w, const char *flag, int64_t least, int64_t most, int64_t *count);
// `--link LIBRARY`, which this opens, so that pipelines can call its functions.
bool words_take_library(Words *w);
// The source, -g, -I, --schedule, or a NAME=VALUE.
bool words_take_request(Words *w);
// `--halide`, or a source after a generator's first.
bool words_take_generator(Words *w);
// Refuses the next word, which nothing took.
void words_refuse_next(Words *w);

// Once all are read, refuses a request with no source, or with `one_target` a list of targets.
void words_check_request(Words *w, bool one_target);
Generator words_generator(Words *w); // The one that they describe.
// Prints the problem and returns true, if there is one. `command` is as in "weft check".
bool words_report(const Words *w, const char *command);

#endif
