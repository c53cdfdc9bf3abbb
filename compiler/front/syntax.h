// Tokens and the syntax tree. docs/reference/language.md has the grammar.
#ifndef WEFT_COMPILER_FRONT_SYNTAX_H
#define WEFT_COMPILER_FRONT_SYNTAX_H

#include "ir/core/context.h"

#include <stdint.h>

typedef enum TokenClass {
  CLASS_OTHER,   // Has no fixed text, so its spelling only describes it.
  CLASS_ITEM,    // A reserved word that begins an item at file level.
  CLASS_KEYWORD, // Any other reserved word.
  CLASS_SYMBOL,  // An operator or punctuation.
} TokenClass;

// X(name, spelling, class, precedence as a binary operator)
// clang-format off
#define WEFT_TOKENS(X)                                                                             \
  X(END, "the end of the file", OTHER, 0) X(BAD, "?", OTHER, 0) X(NAME, "a name", OTHER, 0)        \
  X(INTEGER, "a number", OTHER, 0) X(REAL, "a number", OTHER, 0) X(STRING, "a string", OTHER, 0)   \
  X(IMPORT, "import", ITEM, 0) X(OPTION, "option", ITEM, 0) X(FN, "fn", ITEM, 0)                   \
  X(TEMPLATE, "template", ITEM, 0) X(PIPELINE, "pipeline", ITEM, 0)                                \
  X(SCHEDULE, "schedule", KEYWORD, 0) X(LET, "let", KEYWORD, 0) X(IN, "in", KEYWORD, 0)            \
  X(OVER, "over", KEYWORD, 0) X(WHERE, "where", KEYWORD, 0) X(FOR, "for", KEYWORD, 0)              \
  X(IF, "if", KEYWORD, 0) X(ELSE, "else", KEYWORD, 0) X(ASSERT, "assert", KEYWORD, 0)              \
  X(ELLIPSIS, "...", SYMBOL, 0) X(RANGE, "..", SYMBOL, 1) X(ARROW, "->", SYMBOL, 0)                \
  X(OR_OR, "||", SYMBOL, 2) X(AND_AND, "&&", SYMBOL, 3) X(EQ, "==", SYMBOL, 7)                     \
  X(NE, "!=", SYMBOL, 7) X(LE, "<=", SYMBOL, 8) X(GE, ">=", SYMBOL, 8) X(SHL, "<<", SYMBOL, 9)     \
  X(SHR, ">>", SYMBOL, 9) X(PLUS_IS, "+=", SYMBOL, 0) X(MINUS_IS, "-=", SYMBOL, 0)                 \
  X(TIMES_IS, "*=", SYMBOL, 0) X(OR, "|", SYMBOL, 4) X(XOR, "^", SYMBOL, 5) X(AND, "&", SYMBOL, 6) \
  X(LT, "<", SYMBOL, 8) X(GT, ">", SYMBOL, 8) X(PLUS, "+", SYMBOL, 10) X(MINUS, "-", SYMBOL, 10)   \
  X(TIMES, "*", SYMBOL, 11) X(SLASH, "/", SYMBOL, 11) X(PERCENT, "%", SYMBOL, 11)                  \
  X(BANG, "!", SYMBOL, 0) X(TILDE, "~", SYMBOL, 0) X(IS, "=", SYMBOL, 0) X(DOT, ".", SYMBOL, 0)    \
  X(COMMA, ",", SYMBOL, 0) X(COLON, ":", SYMBOL, 0) X(SEMICOLON, ";", SYMBOL, 0)                   \
  X(OPEN, "(", SYMBOL, 0) X(CLOSE, ")", SYMBOL, 0) X(OPEN_SQUARE, "[", SYMBOL, 0)                  \
  X(CLOSE_SQUARE, "]", SYMBOL, 0) X(OPEN_BRACE, "{", SYMBOL, 0) X(CLOSE_BRACE, "}", SYMBOL, 0)
// clang-format on

typedef enum TokenKind {
#define X(name, spelling, class, precedence) TOKEN_##name,
  WEFT_TOKENS(X)
#undef X
      TOKEN_COUNT
} TokenKind;

const char *token_spelling(TokenKind kind);
TokenClass token_class(TokenKind kind);
int token_precedence(TokenKind kind);

static inline bool token_is_keyword(TokenKind kind) {
  return token_class(kind) == CLASS_ITEM || token_class(kind) == CLASS_KEYWORD;
}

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
  NODE_OVER,    // a <over list> <while c> <where b>
  // Statements.
  NODE_BLOCK,    // { list }
  NODE_LET,      // let list
  NODE_DEFINE,   // a op b
  NODE_FOR,      // for name in a b
  NODE_IF,       // if a b <else c>
  NODE_ASSERT,   // assert a, b
  NODE_REPEAT,   // repeat name in a b
  NODE_NEXT,     // next a = b
  NODE_UNTIL,    // until a
  NODE_CHAIN,    // a, a chain of directives
  NODE_SCHEDULE, // schedule name <auto, if flag> b
  NODE_BROKEN,   // What would have defined <name>; op is the token that it began with.
  // File level.
  NODE_IMPORT,    // import "name"
  NODE_OPTION,    // option name = a
  NODE_FN,        // fn name(list) = a
  NODE_TEMPLATE,  // template name(list) -> a b
  NODE_PIPELINE,  // pipeline name(list) b, where the last `integer` of the list are outputs
  NODE_EXTERN,    // extern <gpu, if flag> name(list) -> a, or -> b, a NODE_TUPLE of outputs
  NODE_ARGUMENT,  // <inout, if op is TOKEN_IN> name: a <[list], if flag>; see parse_arguments.c
  NODE_DIMENSION, // name; see parse_arguments.c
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
  NodeList clauses; // Of an argument or a dimension.
  union {
    uint64_t integer;
    double real;
    bool flag;
  };
};

// Where an expression's text begins.
Pos node_start(const Node *node);

#endif
