// Tokens and the syntax tree. docs/reference/language.md has the grammar.
#ifndef WEFT_COMPILER_FRONT_SYNTAX_H
#define WEFT_COMPILER_FRONT_SYNTAX_H

#include "ir/core/context.h"

#include <stdint.h>

// X(name, spelling, precedence as a binary operator). A symbol comes before its own prefixes.
// clang-format off
#define WEFT_TOKENS(X)                                                                             \
  X(END, "the end of the file", 0) X(BAD, "?", 0) X(NAME, "a name", 0) X(INTEGER, "a number", 0)   \
  X(REAL, "a number", 0) X(STRING, "a string", 0)                                                  \
  X(IMPORT, "import", 0) X(OPTION, "option", 0) X(FN, "fn", 0) X(TEMPLATE, "template", 0)          \
  X(PIPELINE, "pipeline", 0) X(SCHEDULE, "schedule", 0) X(LET, "let", 0) X(IN, "in", 0)            \
  X(OVER, "over", 0) X(WHERE, "where", 0) X(FOR, "for", 0) X(IF, "if", 0) X(ELSE, "else", 0)       \
  X(ASSERT, "assert", 0)                                                                           \
  X(ELLIPSIS, "...", 0) X(RANGE, "..", 1) X(ARROW, "->", 0) X(OR_OR, "||", 2) X(AND_AND, "&&", 3)  \
  X(EQ, "==", 7) X(NE, "!=", 7) X(LE, "<=", 8) X(GE, ">=", 8) X(SHL, "<<", 9) X(SHR, ">>", 9)      \
  X(PLUS_IS, "+=", 0) X(MINUS_IS, "-=", 0) X(TIMES_IS, "*=", 0)                                    \
  X(OR, "|", 4) X(XOR, "^", 5) X(AND, "&", 6) X(LT, "<", 8) X(GT, ">", 8) X(PLUS, "+", 10)         \
  X(MINUS, "-", 10) X(TIMES, "*", 11) X(SLASH, "/", 11) X(PERCENT, "%", 11) X(BANG, "!", 0)        \
  X(TILDE, "~", 0) X(IS, "=", 0) X(DOT, ".", 0) X(COMMA, ",", 0) X(COLON, ":", 0)                  \
  X(SEMICOLON, ";", 0) X(OPEN, "(", 0) X(CLOSE, ")", 0) X(OPEN_SQUARE, "[", 0)                     \
  X(CLOSE_SQUARE, "]", 0) X(OPEN_BRACE, "{", 0) X(CLOSE_BRACE, "}", 0)
// clang-format on

typedef enum TokenKind {
#define X(name, spelling, precedence) TOKEN_##name,
  WEFT_TOKENS(X)
#undef X
      TOKEN_COUNT
} TokenKind;

const char *token_spelling(TokenKind kind);
int token_precedence(TokenKind kind);

// Beside each is its form, in terms of a node's fields. Those in <> may be null or empty.
typedef enum NodeKind {
  NODE_INTEGER,
  NODE_REAL,
  NODE_STRING, // "name"
  NODE_NAME,
  NODE_ELLIPSIS,
  NODE_UNARY,   // op a
  NODE_BINARY,  // a op b
  NODE_CALL,    // a(list) <b>, where b is the block of a `specialize`
  NODE_INDEX,   // a[b]
  NODE_MEMBER,  // a.name
  NODE_ELEMENT, // a.integer
  NODE_TUPLE,   // (list)
  NODE_TABLE,   // [list]
  NODE_BINDING, // name = a, or name in a
  NODE_LET_IN,  // let list in a
  NODE_OVER,    // a <over list> <where b>
  // Statements.
  NODE_BLOCK,    // { list }
  NODE_LET,      // let list
  NODE_DEFINE,   // a op b
  NODE_FOR,      // for name in a b
  NODE_IF,       // if a b <else c>
  NODE_ASSERT,   // assert a, b
  NODE_CHAIN,    // a, a chain of directives
  NODE_SCHEDULE, // schedule name <auto, if flag> b
  NODE_BROKEN,   // What would have defined <name>; op is the token that it began with.
  // File level.
  NODE_IMPORT,    // import "name"
  NODE_OPTION,    // option name = a
  NODE_FN,        // fn name(list) = a
  NODE_TEMPLATE,  // template name(list) -> a b
  NODE_PIPELINE,  // pipeline name(list) b, where the last `integer` of the list are outputs
  NODE_ARGUMENT,  // name: a <[list], if flag> <~ b>
  NODE_DIMENSION, // name <= a> <~ b> <stride c>
} NodeKind;

typedef struct Node Node;
typedef Vec(const Node *) NodeList;

struct Node {
  NodeKind kind;
  TokenKind op;
  Pos pos; // Of an operator, a member's or a definition's name, or else the first token.
  const char *name;
  const Node *a, *b, *c;
  NodeList list;
  union {
    uint64_t integer;
    double real;
    bool flag;
  };
};

// Where an expression's text begins.
Pos node_start(const Node *node);

#endif
