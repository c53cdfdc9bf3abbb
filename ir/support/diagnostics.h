// Errors and warnings with their place in a source file.
//
// An error is the user's, a limit, or a bug in Weft. Reporting one abandons the current work by
// jumping to the innermost diag_try; everything lives in an arena, so nothing leaks.
#ifndef WEFT_IR_SUPPORT_DIAGNOSTICS_H
#define WEFT_IR_SUPPORT_DIAGNOSTICS_H

#include "ir/support/arena.h"
#include "ir/support/text.h"

#include <setjmp.h>
#include <stdbool.h>

typedef struct Source {
  const char *path;
  const char *text;
  size_t length;
} Source;

// All zeros is "nowhere".
typedef struct Pos {
  const Source *source;
  int offset; // In bytes.
  int line;   // From 1.
} Pos;

typedef enum Severity { DIAG_NOTE, DIAG_WARNING, DIAG_ERROR, DIAG_LIMIT, DIAG_BUG } Severity;
static inline bool severity_fails(Severity s) { return s != DIAG_NOTE && s != DIAG_WARNING; }

typedef struct Diagnostic {
  Severity severity;
  Pos pos;
  const char *message;
} Diagnostic;

typedef struct Diagnostics {
  Arena arena; // Its own, so that running out of memory can be reported.
  Vec(Diagnostic) list;
  int errors;
  jmp_buf *escape;
} Diagnostics;

// Records a message and carries on. One that repeats an earlier one is dropped.
__attribute__((format(printf, 4, 5))) void diag_report(Diagnostics *diag, Severity severity,
                                                       Pos pos, const char *format, ...);
_Noreturn void diag_escape(Diagnostics *diag);

// Runs `work`, and says whether it ended without escaping.
bool diag_try(Diagnostics *diag, void (*work)(void *), void *data);

// The first error, limit or bug that was reported, or null.
const Diagnostic *diag_first_error(const Diagnostics *diag);

// Writes each message as `file:line:column: error: ...`, the line, and a caret.
void diag_render(const Diagnostics *diag, Text *out);
int pos_column(Pos pos);

#endif
