// Parses the declaration of an argument.
#include "compiler/front/parser.h"

static const Node *parse_dimension(Parser *p) {
  if (parser_sees(p, TOKEN_INTEGER))
    parser_expected_hint(p, "a name", "; dimensions are written as in [x, y ~ 1080, c = 3]");
  Node *node = parse_named(p, NODE_DIMENSION);
  for (;;) {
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

const Node *parse_parameter(Parser *p) {
  bool is_in_place = parser_takes_prefix(p, "inout");
  Node *node = parse_named(p, NODE_ARGUMENT);
  if (is_in_place) node->op = TOKEN_IN;
  if (!parser_takes(p, TOKEN_COLON)) parser_expected(p, "':' and a type, as in 'src: u8[x, y]'");
  if (parser_sees(p, TOKEN_OPEN)) {
    Node *tuple = parser_node(p, NODE_TUPLE);
    tuple->list = parse_list(p, TOKEN_OPEN, parse_name);
    if (!tuple->list.count) parser_fail(p, tuple->pos, "these brackets need types inside");
    node->a = tuple;
  } else {
    node->a = parse_name(p);
  }
  if (parser_sees(p, TOKEN_IS))
    parser_fail(p, parser_pos(p), "an argument has no default; '~' gives it a typical value");
  if (parser_sees(p, TOKEN_OPEN))
    parser_fail(p, parser_pos(p), "dimensions go in square brackets, as in u8[x, y]");
  node->flag = parser_sees(p, TOKEN_OPEN_SQUARE);
  if (node->flag)
    node->list = parse_list(p, TOKEN_OPEN_SQUARE, parse_dimension);
  else if (parser_takes(p, TOKEN_TILDE))
    node->b = parse_expression(p);
  return node;
}
