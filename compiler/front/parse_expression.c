// Parses expressions, by precedence climbing.
#include "compiler/front/parser.h"

#include <string.h>

static bool begins_with_operand(NodeKind kind) {
  return kind == NODE_BINARY || kind == NODE_CALL || kind == NODE_INDEX || kind == NODE_MEMBER ||
         kind == NODE_ELEMENT || kind == NODE_OVER;
}

Pos node_start(const Node *node) {
  while (begins_with_operand(node->kind)) node = node->a;
  return node->pos;
}

_Noreturn void parser_fail(Parser *p, Pos pos, const char *message) {
  report_syntax(p->reader, pos, message);
  diag_escape(&p->ir->diag);
}

static const char *describe(const Parser *p, const Token *token) {
  if (token->kind == TOKEN_NAME) return ir_format(p->ir, "'%s'", token->text);
  if (token_class(token->kind) == CLASS_OTHER) return token_spelling(token->kind);
  return ir_format(p->ir, "%s'%s'", token_is_keyword(token->kind) ? "the reserved word " : "",
                   token_spelling(token->kind));
}

const char *word_hint(const Token *token) {
  static const char *const pairs[][2] = {
      {"and", "; 'and' is written '&&'"},
      {"or", "; 'or' is written '||'"},
      {"while", "; a 'while' follows a range, as in: over r in 0..most while ..."},
      {"not", "; 'not' is written '!'"},
      {"as", "; a cast is written u8(...)"},
      {"return", "; there is no 'return': define each output, as in dst(x, y) = ..."},
      {"const", "; a value is named with 'let'"},
      {"var", "; a value is named with 'let'"},
      {"auto", "; a value is named with 'let'"},
      {"int", "; a value is named with 'let'"},
      {"float", "; a value is named with 'let'"},
  };
  for (int i = 0; token->kind == TOKEN_NAME && i < COUNT_OF(pairs); i++)
    if (!strcmp(token->text, pairs[i][0])) return pairs[i][1];
  return "";
}

// What was probably meant by a token that follows an item of a list.
static const char *list_hint(const Token *token) {
  switch (token->kind) {
  case TOKEN_FOR:
  case TOKEN_IN:
  case TOKEN_OVER: return "; a reduction is written sum(e over i in a..b, j in c..d)";
  case TOKEN_ELLIPSIS: return "; a range is written a..b";
  case TOKEN_IS: return "; to compare, write '=='";
  case TOKEN_IF: return "; to choose a value, use select(condition, a, b)";
  default: return *word_hint(token) ? word_hint(token) : word_hint(token - 1);
  }
}

_Noreturn void parser_expected_hint(Parser *p, const char *what, const char *hint) {
  if (parser_sees(p, TOKEN_BAD)) diag_escape(&p->ir->diag);
  parser_fail(p, parser_pos(p),
              ir_format(p->ir, "expected %s, found %s%s", what, describe(p, p->at), hint));
}

_Noreturn void parser_expected(Parser *p, const char *what) { parser_expected_hint(p, what, ""); }

void parser_expect(Parser *p, TokenKind kind) {
  if (!parser_takes(p, kind)) parser_expected(p, ir_format(p->ir, "'%s'", token_spelling(kind)));
}

bool parser_takes_word(Parser *p, const char *word) {
  return parser_sees(p, TOKEN_NAME) && !strcmp(p->at->text, word) && parser_takes(p, TOKEN_NAME);
}

bool parser_takes_prefix(Parser *p, const char *word) {
  return parser_sees(p, TOKEN_NAME) && p->at[1].kind == TOKEN_NAME && parser_takes_word(p, word);
}

void parser_nest(Parser *p) {
  if (++p->nesting > MAX_NESTING)
    ir_limit(p->ir, parser_pos(p), "this is nested deeper than the limit of %d levels",
             MAX_NESTING);
}

Node *parser_node(Parser *p, NodeKind kind) {
  Node *node = ir_new(p->ir, Node);
  *node = (Node){kind, p->at->kind, parser_pos(p)};
  return node;
}

Node *parse_named(Parser *p, NodeKind kind) {
  if (!parser_sees(p, TOKEN_NAME)) parser_expected(p, "a name");
  Node *node = parser_node(p, kind);
  node->name = p->at++->text;
  return node;
}

NodeList parse_list(Parser *p, TokenKind open, const Node *(*item)(Parser *)) {
  TokenKind close = open == TOKEN_OPEN ? TOKEN_CLOSE : TOKEN_CLOSE_SQUARE;
  NodeList list = {0};
  Pos start = parser_pos(p);
  parser_expect(p, open);
  while (!parser_takes(p, close)) {
    ir_push(p->ir, &list, item(p));
    if (parser_takes(p, TOKEN_COMMA) || parser_sees(p, close)) continue;
    // On a later line, the bracket that was left open is the likelier fault.
    if (p->at->line > p->at[-1].line && !parser_sees(p, TOKEN_BAD))
      parser_fail(p, start,
                  ir_format(p->ir,
                            "this '%s' is not closed: expected ',' or '%s' before %s on "
                            "line %d",
                            token_spelling(open), token_spelling(close), describe(p, p->at),
                            p->at->line));
    parser_expected_hint(p, ir_format(p->ir, "',' or '%s'", token_spelling(close)),
                         list_hint(p->at));
  }
  return list;
}

static const Node *parse_binding(Parser *p, TokenKind between) {
  Node *binding = parse_named(p, NODE_BINDING);
  if (between == TOKEN_IS && (parser_sees(p, TOKEN_COLON) || parser_sees(p, TOKEN_OPEN)))
    parser_expected_hint(p, "'='",
                         parser_sees(p, TOKEN_COLON) ? "; give it a type with a cast, as in u8(3)"
                                                     : "; a function is defined without 'let'");
  parser_expect(p, between);
  binding->a = parse_expression(p);
  return binding;
}

NodeList parse_lets(Parser *p) {
  NodeList list = {0};
  parser_expect(p, TOKEN_LET);
  do ir_push(p->ir, &list, parse_binding(p, TOKEN_IS));
  while (parser_takes(p, TOKEN_COMMA));
  return list;
}

// `while` is not reserved, so it may also be the name that the next statement defines.
static bool takes_while(Parser *p) {
  if (!parser_sees(p, TOKEN_NAME) || strcmp(p->at->text, "while") != 0) return false;
  const Token *t = p->at + 1;
  for (int depth = 0; t->kind != TOKEN_END; t++) {
    bool opens = t->kind == TOKEN_OPEN || t->kind == TOKEN_OPEN_SQUARE;
    if (!opens && !depth) break;
    depth += opens - (t->kind == TOKEN_CLOSE || t->kind == TOKEN_CLOSE_SQUARE);
  }
  return t->kind != TOKEN_IS && t->kind != TOKEN_PLUS_IS && t->kind != TOKEN_MINUS_IS &&
         t->kind != TOKEN_TIMES_IS && parser_takes(p, TOKEN_NAME);
}

const Node *parse_with_over(Parser *p) {
  const Node *value = parse_expression(p);
  if (!parser_sees(p, TOKEN_OVER) && !parser_sees(p, TOKEN_WHERE)) return value;
  Node *node = parser_node(p, NODE_OVER);
  node->a = value;
  if (parser_takes(p, TOKEN_OVER)) {
    // Any other comma belongs to the call around this.
    do ir_push(p->ir, &node->list, parse_binding(p, TOKEN_IN));
    while (parser_sees(p, TOKEN_COMMA) && p->at[1].kind == TOKEN_NAME &&
           p->at[2].kind == TOKEN_IN && parser_takes(p, TOKEN_COMMA));
  }
  if (node->list.count && takes_while(p)) node->c = parse_expression(p);
  if (parser_takes(p, TOKEN_WHERE)) node->b = parse_expression(p);
  if (node->list.count && !node->c && takes_while(p))
    parser_fail(p, node->pos, "'while' is tested first, so it goes before 'where'");
  return node;
}

static const Node *parse_argument(Parser *p) {
  if (!parser_sees(p, TOKEN_ELLIPSIS)) return parse_with_over(p);
  Node *node = parser_node(p, NODE_ELLIPSIS);
  p->at++;
  return node;
}

static Node *parse_primary(Parser *p) {
  Node *node;
  switch (p->at->kind) {
  case TOKEN_NAME: return parse_named(p, NODE_NAME);
  case TOKEN_INTEGER:
    node = parser_node(p, NODE_INTEGER);
    node->integer = p->at++->integer;
    return node;
  case TOKEN_REAL:
    node = parser_node(p, NODE_REAL);
    node->real = p->at++->real;
    return node;
  case TOKEN_STRING:
    node = parser_node(p, NODE_STRING);
    node->name = p->at++->text;
    return node;
  case TOKEN_OPEN:
  case TOKEN_OPEN_SQUARE:
    node = parser_node(p, parser_sees(p, TOKEN_OPEN) ? NODE_TUPLE : NODE_TABLE);
    node->list = parse_list(p, p->at->kind, parse_expression);
    if (!node->list.count) parser_fail(p, node->pos, "these brackets need a value inside");
    if (node->kind == NODE_TUPLE && node->list.count == 1) *node = *node->list.items[0];
    return node;
  case TOKEN_LET:
    node = parser_node(p, NODE_LET_IN);
    node->list = parse_lets(p);
    parser_expect(p, TOKEN_IN);
    node->a = parse_expression(p);
    return node;
  case TOKEN_IF:
    parser_fail(p, parser_pos(p), "'if' is a statement; in a value use select(condition, a, b)");
  default: parser_expected(p, "an expression");
  }
}

static Node *parse_member(Parser *p) {
  if (parser_sees(p, TOKEN_INTEGER)) {
    Node *element = parser_node(p, NODE_ELEMENT);
    element->integer = p->at++->integer;
    return element;
  }
  if (!parser_sees(p, TOKEN_IN)) return parse_named(p, NODE_MEMBER);
  Node *member = parser_node(p, NODE_MEMBER);
  member->name = p->at++->text;
  return member;
}

Node *parse_postfix(Parser *p) {
  Node *node = parse_primary(p);
  for (;;) {
    Node *next;
    if (parser_sees(p, TOKEN_OPEN)) {
      next = parser_node(p, NODE_CALL);
      next->pos = node->pos;
      next->list = parse_list(p, TOKEN_OPEN, parse_argument);
    } else if (parser_takes(p, TOKEN_OPEN_SQUARE)) {
      next = parser_node(p, NODE_INDEX);
      next->pos = node->pos;
      next->b = parse_expression(p);
      if (parser_takes(p, TOKEN_COMMA) && !parser_sees(p, TOKEN_CLOSE_SQUARE))
        parser_fail(p, next->pos, "'[ ]' takes one index; a function is read as f(x, y)");
      parser_expect(p, TOKEN_CLOSE_SQUARE);
    } else if (parser_takes(p, TOKEN_DOT)) {
      next = parse_member(p);
    } else {
      return node;
    }
    next->a = node;
    node = next;
  }
}

static const Node *parse_unary(Parser *p) {
  const Node *result;
  parser_nest(p);
  if (parser_sees(p, TOKEN_MINUS) || parser_sees(p, TOKEN_BANG) || parser_sees(p, TOKEN_TILDE)) {
    Node *node = parser_node(p, NODE_UNARY);
    p->at++;
    node->a = parse_unary(p);
    result = node;
  } else {
    result = parse_postfix(p);
  }
  p->nesting--;
  return result;
}

static const Node *parse_binary(Parser *p, int lowest) {
  const Node *left = parse_unary(p);
  while (token_precedence(p->at->kind) >= lowest) {
    Node *node = parser_node(p, NODE_BINARY);
    p->at++;
    if (node->op == TOKEN_TIMES && parser_sees(p, TOKEN_TIMES))
      parser_fail(p, node->pos, "there is no '**' operator; use pow(a, b)");
    if (node->op == TOKEN_RANGE && parser_sees(p, TOKEN_IS))
      parser_fail(p, node->pos, "every range is half open; write a..b + 1 to include b");
    node->a = left;
    node->b = parse_binary(p, token_precedence(node->op) + 1);
    left = node;
  }
  return left;
}

const Node *parse_expression(Parser *p) {
  const Node *node = parse_binary(p, 1);
  // Otherwise what came before a bad token might pass for a whole statement.
  if (parser_sees(p, TOKEN_BAD) && p->at->line == p->at[-1].line) diag_escape(&p->ir->diag);
  return node;
}
