// The first half of the front end: files become text, tokens and then syntax trees.
#ifndef WEFT_COMPILER_FRONT_READER_H
#define WEFT_COMPILER_FRONT_READER_H

#include "compiler/front/budget.h"
#include "compiler/front/syntax.h"

typedef struct Token {
  TokenKind kind;
  int offset, line, column; // The column counts bytes.
  union {
    const char *text; // Of a name or keyword (interned), or a string.
    uint64_t integer;
    double real;
  };
} Token;

typedef Vec(Token) TokenList;

// What all the files of a compilation share.
typedef struct Reader {
  Ir *ir;
  Map names;
  size_t bytes;
  int tokens;
  int first_error; // ir->diag.errors at the start.
  bool stopped;    // It is no use looking for more errors.
} Reader;

// Names are compared by address, so each spelling has one copy.
const char *intern_name(Reader *reader, const char *text, size_t length);

// Runs `work`, and says whether it succeeded. After a limit or too many errors, escapes instead.
bool try_or_recover(Reader *reader, void (*work)(void *), void *data);

// Text without a byte-order mark, whose lines end in '\n' and which ends in a zero. The first
// gives null, and sets errno, for a file that cannot be read.
const Source *source_read(Reader *reader, const char *path);
const Source *source_from(Reader *reader, const char *path, const char *bytes, size_t length);

// Reports an error and carries on, unless the file turns out to be in another language.
void report_syntax(Reader *reader, Pos pos, const char *message);

// The last token is TOKEN_END. Each TOKEN_BAD has been reported.
TokenList lex_source(Reader *reader, const Source *source);
// Reads a number at the start of `text`, and returns its length, or 0 with the `problem`.
size_t lex_number(const char *text, Token *token, const char **problem);

// A NODE_BLOCK of the file's items. What does not parse is reported and becomes a NODE_BROKEN.
const Node *parse_file(Reader *reader, const Source *source);

#endif
