// What the parser's files share.
#ifndef WEFT_COMPILER_FRONT_PARSER_H
#define WEFT_COMPILER_FRONT_PARSER_H

#include "compiler/front/reader.h"

typedef struct Parser {
  Reader *reader;
  Ir *ir;
  const Source *source;
  const Token *at;
  int nesting;
  bool in_schedule, in_repeat;
} Parser;

static inline Pos parser_pos(const Parser *p) {
  return (Pos){p->source, p->at->offset, p->at->line};
}
static inline bool parser_sees(const Parser *p, TokenKind kind) { return p->at->kind == kind; }
static inline bool parser_takes(Parser *p, TokenKind kind) {
  if (!parser_sees(p, kind)) return false;
  p->at++;
  return true;
}

_Noreturn void parser_fail(Parser *p, Pos pos, const char *message);
// "expected WHAT, found ...".
_Noreturn void parser_expected(Parser *p, const char *what);
_Noreturn void parser_expected_hint(Parser *p, const char *what, const char *hint);
// "; ..." for a word that is a keyword in other languages, or else "".
const char *word_hint(const Token *token);
void parser_expect(Parser *p, TokenKind kind);
// These take a word that is not reserved. The second does so only if a name follows, which tells it
// from a user's own name.
bool parser_takes_word(Parser *p, const char *word);
bool parser_takes_prefix(Parser *p, const char *word);
// Goes one level deeper. The caller comes back with `p->nesting--`.
void parser_nest(Parser *p);

// A node at the next token.
Node *parser_node(Parser *p, NodeKind kind);
// One that takes its `name` from that token.
Node *parse_named(Parser *p, NodeKind kind);
// `open`, items with commas between them and perhaps after, and the matching bracket.
NodeList parse_list(Parser *p, TokenKind open, const Node *(*item)(Parser *));

const Node *parse_name(Parser *p);
const Node *parse_parameter(Parser *p);
const Node *parse_expression(Parser *p);
// A primary expression with its calls, indices and members.
Node *parse_postfix(Parser *p);
// An expression and any `over` and `where`.
const Node *parse_with_over(Parser *p);
// `let a = ..., b = ...`.
NodeList parse_lets(Parser *p);

#endif
