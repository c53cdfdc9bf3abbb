// Parses statements and the items of a file. After an error it picks up at the next one.
#include "compiler/front/parser.h"

#include "ir/support/spelling.h"

static const Node *parse_block(Parser *p);

static const Node *parse_if(Parser *p) {
  Node *node = parser_node(p, NODE_IF);
  parser_nest(p);
  parser_expect(p, TOKEN_IF);
  node->a = parse_expression(p);
  if (parser_sees(p, TOKEN_ELSE))
    parser_fail(p, node->pos, "'if' is a statement; in a value use select(condition, a, b)");
  node->b = parse_block(p);
  if (parser_takes(p, TOKEN_ELSE))
    node->c = parser_sees(p, TOKEN_IF) ? parse_if(p) : parse_block(p);
  p->nesting--;
  return node;
}

static const Node *parse_schedule(Parser *p) {
  static const char *const kinds[] = {"cpu", "gpu", "cuda", "vulkan"};
  parser_expect(p, TOKEN_SCHEDULE);
  Node *node = parser_node(p, NODE_SCHEDULE);
  for (int i = 0; i < COUNT_OF(kinds) && !node->name; i++)
    if (parser_takes_word(p, kinds[i])) node->name = kinds[i];
  if (!node->name) parser_expected(p, "'cpu', 'gpu', 'cuda' or 'vulkan'");
  node->flag = parser_takes_word(p, "auto");
  p->in_schedule = true;
  node->b = parse_block(p);
  p->in_schedule = false;
  return node;
}

static const Node *parse_directives(Parser *p) {
  Node *last = parse_postfix(p);
  if (last->kind == NODE_CALL && parser_sees(p, TOKEN_OPEN_BRACE)) last->b = parse_block(p);
  return last;
}

static const Node *parse_definition(Parser *p) {
  const Token *first = p->at;
  Node *node = parser_node(p, NODE_DEFINE);
  node->a = p->in_schedule ? parse_directives(p) : parse_postfix(p);
  node->op = p->at->kind;
  if (p->in_schedule) {
    if (parser_takes(p, TOKEN_IS))
      node->b = parse_directives(p);
    else
      node->kind = NODE_CHAIN;
    return node;
  }
  if (parser_takes(p, TOKEN_IS) || parser_takes(p, TOKEN_PLUS_IS) ||
      parser_takes(p, TOKEN_MINUS_IS) || parser_takes(p, TOKEN_TIMES_IS)) {
    node->b = parse_with_over(p);
    return node;
  }
  if (token_precedence(node->op) && p->at[1].kind == TOKEN_IS)
    parser_fail(p, parser_pos(p),
                ir_format(p->ir, "there is no '%s='; write f(x) = f(x) %s (...)",
                          token_spelling(node->op), token_spelling(node->op)));
  if (node->a->kind == NODE_CALL && node->a->a->kind == NODE_MEMBER)
    parser_fail(p, node->pos, "directives go in a block, as in 'schedule cpu { ... }'");
  // With no '=', what follows a value on its line is likelier to be more of that value.
  TokenKind before = first[-1].kind;
  bool follows_value = before == TOKEN_NAME || before == TOKEN_INTEGER || before == TOKEN_REAL ||
                       before == TOKEN_CLOSE || before == TOKEN_CLOSE_SQUARE;
  if (follows_value && first[-1].line == first->line && !parser_sees(p, TOKEN_BAD)) {
    p->at = first;
    parser_expected_hint(p, "an operator, or a new statement", word_hint(first));
  }
  if (p->at->line > p->at[-1].line)
    parser_fail(p, node->pos, "expected '=' and a value after this");
  parser_expected_hint(p, "'='", word_hint(first));
}

static const Node *parse_repeat(Parser *p) {
  Node *node = parse_named(p, NODE_REPEAT);
  parser_expect(p, TOKEN_IN);
  node->a = parse_expression(p);
  bool was_in_repeat = p->in_repeat;
  p->in_repeat = true;
  node->b = parse_block(p);
  p->in_repeat = was_in_repeat;
  return node;
}

// `repeat`, `next` and `until` are not reserved.
static const Node *parse_word(Parser *p) {
  if (p->in_schedule) return parse_definition(p);
  if (parser_takes_prefix(p, "repeat")) return parse_repeat(p);
  Node *node = parser_node(p, NODE_UNTIL);
  if (parser_takes_prefix(p, "next")) {
    *node = *parse_definition(p);
    node->kind = NODE_NEXT;
    return node;
  }
  if (!p->in_repeat || !parser_takes_word(p, "until")) return parse_definition(p);
  node->a = parse_expression(p);
  return node;
}

static const Node *parse_statement(Parser *p) {
  Node *node;
  switch (p->at->kind) {
  case TOKEN_NAME: return parse_word(p);
  case TOKEN_IF: return parse_if(p);
  case TOKEN_LET:
    node = parser_node(p, NODE_LET);
    node->list = parse_lets(p);
    return node;
  case TOKEN_FOR:
    p->at++;
    node = parse_named(p, NODE_FOR);
    parser_expect(p, TOKEN_IN);
    node->a = parse_expression(p);
    node->b = parse_block(p);
    return node;
  case TOKEN_ASSERT:
    node = parser_node(p, NODE_ASSERT);
    p->at++;
    node->a = parse_expression(p);
    if (!parser_takes(p, TOKEN_COMMA))
      parser_fail(p, node->pos, "an assertion is written: assert condition, \"message\"");
    node->b = parse_expression(p);
    return node;
  case TOKEN_SCHEDULE:
    if (p->in_schedule) parser_fail(p, parser_pos(p), "the schedule before this one lacks a '}'");
    return parse_schedule(p);
  case TOKEN_IMPORT:
  case TOKEN_OPTION:
  case TOKEN_FN:
  case TOKEN_TEMPLATE:
    parser_fail(p, parser_pos(p),
                ir_format(p->ir, "'%s' belongs at the top level of the file", p->at->text));
  default: parser_expected(p, p->in_schedule ? "a directive" : "a statement");
  }
}

const Node *parse_name(Parser *p) { return parse_named(p, NODE_NAME); }

static const Node *parse_hole(Parser *p) {
  const Node *name = parse_name(p);
  if (parser_sees(p, TOKEN_COLON))
    parser_fail(p, parser_pos(p), "the parameters of a fn or a template have no types");
  return name;
}

static const Node *parse_pipeline(Parser *p) {
  Node *node = parse_named(p, NODE_PIPELINE);
  node->list = parse_list(p, TOKEN_OPEN, parse_parameter);
  if (!parser_takes(p, TOKEN_ARROW)) parser_expected(p, "'->' and the outputs in brackets");
  Pos pos = parser_pos(p);
  NodeList outputs = parse_list(p, TOKEN_OPEN, parse_parameter);
  if (!outputs.count)
    parser_fail(p, pos, "a pipeline needs at least one output; an 'inout' buffer is listed here");
  vec_each (output, outputs) ir_push(p->ir, &node->list, *output);
  node->integer = (uint64_t)outputs.count;
  node->b = parse_block(p);
  return node;
}

static const Node *parse_extern(Parser *p) {
  bool on_device = parser_takes_prefix(p, "gpu");
  Node *node = parse_named(p, NODE_EXTERN);
  node->flag = on_device;
  node->list = parse_list(p, TOKEN_OPEN, parse_parameter);
  if (!parser_takes(p, TOKEN_ARROW))
    parser_expected(p, "'->' and a type, or the outputs in brackets");
  if (!parser_sees(p, TOKEN_OPEN)) {
    node->a = parse_name(p);
    return node;
  }
  Node *outputs = parser_node(p, NODE_TUPLE);
  outputs->list = parse_list(p, TOKEN_OPEN, parse_parameter);
  if (!outputs->list.count) parser_fail(p, outputs->pos, "an extern stage needs an output");
  node->b = outputs;
  return node;
}

static const Node *parse_item(Parser *p) {
  Node *node;
  if (parser_takes_prefix(p, "extern")) return parse_extern(p);
  if (parser_sees(p, TOKEN_SCHEDULE)) return parse_schedule(p);
  if (parser_takes(p, TOKEN_PIPELINE)) return parse_pipeline(p);
  if (parser_takes(p, TOKEN_IMPORT)) {
    if (!parser_sees(p, TOKEN_STRING)) parser_expected(p, "a path in double quotes");
    node = parser_node(p, NODE_IMPORT);
    node->name = p->at++->text;
  } else if (parser_takes(p, TOKEN_OPTION)) {
    node = parse_named(p, NODE_OPTION);
    parser_expect(p, TOKEN_IS);
    node->a = parse_expression(p);
  } else if (parser_takes(p, TOKEN_FN)) {
    node = parse_named(p, NODE_FN);
    node->list = parse_list(p, TOKEN_OPEN, parse_hole);
    if (!parser_takes(p, TOKEN_IS)) parser_expected(p, "'=' and an expression");
    node->a = parse_expression(p);
  } else if (parser_takes(p, TOKEN_TEMPLATE)) {
    node = parse_named(p, NODE_TEMPLATE);
    node->list = parse_list(p, TOKEN_OPEN, parse_hole);
    if (!parser_takes(p, TOKEN_ARROW)) parser_expected(p, "'->' and the name of the result");
    node->a = parse_name(p);
    node->b = parse_block(p);
  } else if (parser_sees(p, TOKEN_LET)) {
    parser_fail(p, parser_pos(p), "outside a pipeline a constant is an 'option', not a 'let'");
  } else if (parser_sees(p, TOKEN_NAME) && p->at[1].kind == TOKEN_OPEN) {
    parser_fail(p, parser_pos(p),
                "functions are defined inside a pipeline, as in 'pipeline name(src: u8[x, y]) -> "
                "(dst: u8[x, y]) { dst(x, y) = src(x, y) }'");
  } else {
    Spelling spelling = {parser_sees(p, TOKEN_NAME) ? p->at->text : ""};
    for (TokenKind kind = 0; kind < TOKEN_COUNT; kind++)
      if (token_class(kind) == CLASS_ITEM) spelling_offer(&spelling, token_spelling(kind));
    parser_expected(p, spelling.best ? ir_format(p->ir, "'%s'", spelling.best)
                                     : "'pipeline', 'template', 'fn', 'option' or 'import'");
  }
  return node;
}

static bool begins_item(const Token *t) { return token_class(t->kind) == CLASS_ITEM; }

// Line breaks mean nothing to the grammar, but they are the best guess at where a broken statement
// ends: before the next line that is indented no further, and begins as a statement does.
static void skip_broken(Parser *p, const Token *first, bool is_item) {
  int braces = 0;
  for (p->at = first; !parser_sees(p, TOKEN_END); p->at++) {
    const Token *t = p->at;
    bool begins = t->kind == TOKEN_NAME || t->kind == TOKEN_LET || t->kind == TOKEN_FOR ||
                  t->kind == TOKEN_IF || t->kind == TOKEN_ASSERT || t->kind == TOKEN_SCHEDULE;
    if (t > first && t->line > t[-1].line && t->column <= first->column &&
        (begins_item(t) || (begins && !is_item && !braces)))
      return;
    if (t->kind == TOKEN_CLOSE_BRACE && !braces && !is_item) return;
    braces += (t->kind == TOKEN_OPEN_BRACE) - (t->kind == TOKEN_CLOSE_BRACE);
  }
}

typedef struct Attempt {
  Parser *p;
  bool is_item;
  const Node *node;
} Attempt;

static void attempt(void *data) {
  Attempt *a = data;
  a->node = a->is_item ? parse_item(a->p) : parse_statement(a->p);
}

static const Node *parse_or_skip(Parser *p, bool is_item) {
  Parser before = *p;
  Attempt a = {p, is_item};
  if (try_or_recover(p->reader, attempt, &a)) return a.node;
  *p = before;
  Node *node = parser_node(p, NODE_BROKEN);
  const Token *name = p->at + (parser_sees(p, TOKEN_LET) || begins_item(p->at));
  if (name->kind == TOKEN_NAME) node->name = name->text;
  skip_broken(p, p->at, is_item);
  return node;
}

static const Node *parse_block(Parser *p) {
  Node *block = parser_node(p, NODE_BLOCK);
  parser_expect(p, TOKEN_OPEN_BRACE);
  parser_nest(p);
  while (!parser_takes(p, TOKEN_CLOSE_BRACE)) {
    if (parser_sees(p, TOKEN_END) || parser_sees(p, TOKEN_PIPELINE)) {
      // An earlier error may have swallowed the brace.
      if (p->ir->diag.errors == p->reader->first_error)
        report_syntax(p->reader, block->pos, "this '{' is not closed");
      break;
    }
    if (!parser_takes(p, TOKEN_SEMICOLON)) ir_push(p->ir, &block->list, parse_or_skip(p, false));
  }
  p->nesting--;
  return block;
}

const Node *parse_file(Reader *reader, const Source *source) {
  Parser p = {reader, reader->ir, source, lex_source(reader, source).items};
  Node *file = parser_node(&p, NODE_BLOCK);
  while (!parser_sees(&p, TOKEN_END))
    if (!parser_takes(&p, TOKEN_SEMICOLON)) ir_push(p.ir, &file->list, parse_or_skip(&p, true));
  return file;
}
