// Splits PTX into statements, whatever its white space and comments.
#ifndef WEFT_BACKENDS_LLVM_PTX_READER_H
#define WEFT_BACKENDS_LLVM_PTX_READER_H

#include "ir/core/context.h"

// A piece of the text that is being read.
typedef struct PtxSpan {
  const char *start;
  int length;
} PtxSpan;

// The arguments that print a span with "%.*s".
#define PTX_SPAN(span) (span).length, (span).start

enum { PTX_KEPT_OPERANDS = 3 };

typedef enum PtxKind { PTX_INSTRUCTION, PTX_DIRECTIVE, PTX_LABEL, PTX_PUNCTUATION } PtxKind;

// In `@!%p1 shl.b32 %r2, %r1, 4;` the guard is `@!%p1`, and the name is `shl.b32`.
typedef struct PtxStatement {
  PtxKind kind;
  PtxSpan whole, guard, name;
  PtxSpan operands[PTX_KEPT_OPERANDS]; // An instruction's first ones.
  int operand_count;
} PtxStatement;

// Start one as `{ir, text}`.
typedef struct PtxReader {
  Ir *ir;
  const char *at;
} PtxReader;

// False at the end of the text. What it cannot read is an internal error.
bool ptx_next(PtxReader *reader, PtxStatement *statement);

bool ptx_is(PtxSpan span, const char *text);

#endif
