// Runs each of a test program's cases in a process of its own, so that each meets a fresh runtime,
// and prints TAP. A case's name as an argument runs that one alone.
#ifndef WEFT_TESTS_RUNTIME_HARNESS_H
#define WEFT_TESTS_RUNTIME_HARNESS_H

#include "runtime/core/internal.h"

typedef struct Case {
  const char *name;
  void (*run)(void);
} Case;
#define CASE(function) {#function, function}
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

int run_cases(const Case *cases, int count, int argc, char **argv);

_Noreturn void check_failed(const char *file, int line, const char *text);
#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
_Noreturn void skip(void);
// For a case that is about another API or driver. It is not counted, as nothing is missing.
_Noreturn void leave_out(void);

// Whether the runtime has printed this, as an error or otherwise, since it was last forgotten.
bool said(const char *text);
bool said_nothing(void);
void forget_said(void);

// Cuts off what does not fit in `size` bytes.
void append(char *text, size_t size, const char *more);
int64_t resident_bytes(void);
void in_threads(int count, void *(*run)(void *index));

#endif
