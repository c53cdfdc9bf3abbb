// Parses the declaration of an argument.
//
//   NODE_ARGUMENT    name: a <[list]> <~ b>, with `=`, `min`, `max`, `align`, `order` and `as`
//   NODE_DIMENSION   name <= a> <~ b> <stride c>, with `min`, `extent` and the three with `%`
//
// A clause is a NODE_BINDING that is named so.
#include "compiler/front/parser.h"

#include <string.h>

static void parse_clause(Parser *p, Node *owner, const char *name, Pos pos) {
  vec_each (clause, owner->clauses)
    if (!strcmp((*clause)->name, name))
      parser_fail(p, pos, ir_format(p->ir, "'%s' has '%s' twice", owner->name, name));
  Node *clause = parser_node(p, NODE_BINDING);
  clause->name = name;
  clause->pos = pos;
  clause->a = parse_expression(p);
  ir_push(p->ir, &owner->clauses, clause);
}

static bool takes_clause(Parser *p, Node *owner, const char *word) {
  Pos pos = parser_pos(p);
  if (!parser_takes_word(p, word)) return false;
  parse_clause(p, owner, word, pos);
  return true;
}

static bool takes_multiple(Parser *p, Node *dimension, const char *word) {
  Pos pos = parser_pos(p);
  if (!parser_sees(p, TOKEN_NAME) || p->at[1].kind != TOKEN_PERCENT || !parser_takes_word(p, word))
    return false;
  p->at++;
  parse_clause(p, dimension, ir_format(p->ir, "%s %%", word), pos);
  return true;
}

static const Node *parse_dimension(Parser *p) {
  if (parser_sees(p, TOKEN_INTEGER))
    parser_expected_hint(p, "a name", "; dimensions are written as in [x, y ~ 1080, c = 3]");
  Node *node = parse_named(p, NODE_DIMENSION);
  for (;;) {
    if (takes_multiple(p, node, "min") || takes_multiple(p, node, "extent") ||
        takes_multiple(p, node, "stride") || takes_clause(p, node, "min") ||
        takes_clause(p, node, "extent"))
      continue;
    if (!node->a && parser_takes(p, TOKEN_IS))
      node->a = parse_expression(p);
    else if (!node->b && parser_takes(p, TOKEN_TILDE))
      node->b = parse_expression(p);
    else if (!node->c && parser_takes_word(p, "stride"))
      node->c = parse_expression(p);
    else
      return node;
  }
}

static void parse_scalar_clauses(Parser *p, Node *node) {
  for (;;) {
    Pos pos = parser_pos(p);
    if (parser_takes(p, TOKEN_IS))
      parse_clause(p, node, "=", pos);
    else if (!node->b && parser_takes(p, TOKEN_TILDE))
      node->b = parse_expression(p);
    else if (parser_sees(p, TOKEN_IN))
      parser_fail(p, pos, "a scalar's range includes both ends, and is written 'min 0 max 4'");
    else if (!takes_clause(p, node, "min") && !takes_clause(p, node, "max") &&
             !takes_clause(p, node, "as"))
      return;
  }
}

static const Node *parse_type(Parser *p) {
  const Node *name = parse_name(p);
  if (strcmp(name->name, "type_of") != 0 || !parser_sees(p, TOKEN_OPEN)) return name;
  Node *call = parser_node(p, NODE_CALL);
  call->pos = name->pos;
  call->a = name;
  call->list = parse_list(p, TOKEN_OPEN, parse_expression);
  return call;
}

const Node *parse_parameter(Parser *p) {
  bool is_in_place = parser_takes_prefix(p, "inout");
  Node *node = parse_named(p, NODE_ARGUMENT);
  if (is_in_place) node->op = TOKEN_IN;
  if (!parser_takes(p, TOKEN_COLON)) parser_expected(p, "':' and a type, as in 'src: u8[x, y]'");
  if (parser_sees(p, TOKEN_OPEN)) {
    Node *tuple = parser_node(p, NODE_TUPLE);
    tuple->list = parse_list(p, TOKEN_OPEN, parse_type);
    if (!tuple->list.count) parser_fail(p, tuple->pos, "these brackets need types inside");
    node->a = tuple;
  } else {
    node->a = parse_type(p);
  }
  if (parser_sees(p, TOKEN_OPEN))
    parser_fail(p, parser_pos(p), "dimensions go in square brackets, as in u8[x, y]");
  node->flag = parser_sees(p, TOKEN_OPEN_SQUARE);
  if (!node->flag) {
    parse_scalar_clauses(p, node);
    return node;
  }
  node->list = parse_list(p, TOKEN_OPEN_SQUARE, parse_dimension);
  takes_clause(p, node, "align");
  takes_clause(p, node, "order");
  takes_clause(p, node, "as");
  if (parser_sees(p, TOKEN_IS)) parser_fail(p, parser_pos(p), "a buffer has no default");
  return node;
}
