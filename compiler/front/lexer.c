// Splits source text into tokens.
#include "compiler/front/reader.h"

#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *spelling;
  TokenClass class;
  int precedence;
} token_table[] = {
#define X(name, spelling, class, precedence) {spelling, CLASS_##class, precedence},
    WEFT_TOKENS(X)
#undef X
};

const char *token_spelling(TokenKind kind) { return token_table[kind].spelling; }
TokenClass token_class(TokenKind kind) { return token_table[kind].class; }
int token_precedence(TokenKind kind) { return token_table[kind].precedence; }

typedef struct Name {
  const struct Name *next; // With the same hash.
  char text[];
} Name;

const char *intern_name(Reader *reader, const char *text, size_t length) {
  uintptr_t hash = 0xcbf29ce484222325u;
  for (size_t i = 0; i < length; i++) hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3u;
  const void *key = (const void *)(hash | 1); // NOLINT(performance-no-int-to-ptr): never followed
  const Name *first = map_get(&reader->names, key);
  for (const Name *name = first; name; name = name->next)
    if (!strncmp(name->text, text, length) && !name->text[length]) return name->text;
  Name *name = arena_alloc(&reader->ir->arena, sizeof *name + length + 1);
  name->next = first;
  memcpy(name->text, text, length);
  ir_put(reader->ir, &reader->names, key, name);
  return name->text;
}

typedef struct Lexer {
  Reader *reader;
  const Source *source;
  const char *at, *line_start;
  int line;
  TokenList tokens;
  // For each character, a bit for each reserved word or symbol that begins with it.
  uint64_t starting_with[UCHAR_MAX + 1];
} Lexer;

_Static_assert(TOKEN_COUNT <= 64, "Lexer.starting_with has a bit for each kind of token");

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static bool is_word(char c) { return is_letter(c) || is_digit(c); }

static int digit_value(char c) {
  if (is_digit(c)) return c - '0';
  return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : 16;
}

static Pos here(const Lexer *l) {
  return (Pos){l->source, (int)(l->at - l->source->text), l->line};
}
static void complain(Lexer *l, const char *message) { report_syntax(l->reader, here(l), message); }

// Decodes one character. A byte that is not UTF-8 gives -1.
static int decode(const char *at, int *length) {
  int first = (unsigned char)*at;
  *length = 1;
  if (first < 0x80) return first;
  if (first < 0xc2 || first > 0xf4) return -1;
  int more = 1 + (first >= 0xe0) + (first >= 0xf0), code = first & (0x3f >> more);
  for (int i = 1; i <= more; i++) {
    if ((at[i] & 0xc0) != 0x80) return -1;
    code = code << 6 | (at[i] & 0x3f);
  }
  if (code < (more == 3 ? 0x10000 : 0x80 << 4 * (more - 1)) || code > 0x10ffff ||
      (code >= 0xd800 && code < 0xe000))
    return -1;
  *length += more;
  return code;
}

static bool is_curly_quote(int code) { return code >= 0x2018 && code <= 0x201f; }

// Ignores the locale, which a program that embeds the compiler may have changed.
static double read_real(const char *text) {
  locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  double real = c ? strtod_l(text, NULL, c) : strtod(text, NULL);
  if (c) freelocale(c);
  return real;
}

static const char *skip_digits(const char *at) {
  while (is_digit(*at)) at++;
  return at;
}

size_t lex_number(const char *text, Token *token, const char **problem) {
  bool is_hex = text[0] == '0' && (text[1] | 32) == 'x' && digit_value(text[2]) < 16;
  int base = is_hex ? 16 : 10;
  const char *at = text + (is_hex ? 2 : 0);
  bool too_large = false;
  uint64_t value = 0;
  for (; digit_value(*at) < base; at++) {
    too_large |= __builtin_mul_overflow(value, base, &value);
    too_large |= __builtin_add_overflow(value, digit_value(*at), &value);
  }
  const char *whole_end = at;
  if (!is_hex && at[0] == '.' && at[1] != '.' && (at > text || is_digit(at[1])))
    at = skip_digits(at + 1);
  if (!is_hex && at > text && (*at | 32) == 'e') {
    const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
    if (is_digit(*exponent)) at = skip_digits(exponent);
  }
  if (!is_hex && at > text && (*at | 32) == 'f') at++;

  token->kind = at == whole_end ? TOKEN_INTEGER : TOKEN_REAL;
  if (token->kind == TOKEN_INTEGER)
    token->integer = value;
  else
    token->real = read_real(text);
  if (at == text || is_word(*at) || (at[0] == '.' && is_digit(at[1])))
    *problem = "this is not a number; write one like 255, 0xff, 1.5 or 1e-3, and give it a type "
               "with a cast, as in u32(1)";
  else if (token->kind == TOKEN_INTEGER ? too_large : isinf(token->real))
    *problem = "this number does not fit in 64 bits";
  else
    return (size_t)(at - text);
  return 0;
}

static void read_number(Lexer *l, Token *token) {
  const char *problem = NULL;
  size_t length = lex_number(l->at, token, &problem);
  l->at += length;
  if (length) return;
  complain(l, problem);
  token->kind = TOKEN_BAD;
  while (is_word(*l->at) || (l->at[0] == '.' && l->at[1] != '.')) l->at++;
}

// Reads the digits after a dot as an integer, so that `t.0.1` is not `t`, `.0` and `.1`.
static void read_element(Lexer *l, Token *token) {
  token->kind = TOKEN_INTEGER;
  for (; is_digit(*l->at); l->at++)
    if (token->integer < INT32_MAX) token->integer = token->integer * 10 + digit_value(*l->at);
}

static void read_word(Lexer *l, Token *token) {
  size_t length = 0;
  while (is_word(l->at[length])) length++;
  if (length > MAX_NAME_BYTES)
    ir_limit(l->reader->ir, here(l), "this name is longer than the limit of %d characters",
             MAX_NAME_BYTES);
  token->kind = TOKEN_NAME;
  token->text = intern_name(l->reader, l->at, length);
  for (uint64_t rest = l->starting_with[(unsigned char)*l->at]; rest; rest &= rest - 1) {
    TokenKind kind = (TokenKind)__builtin_ctzll(rest);
    if (!strcmp(token->text, token_spelling(kind))) token->kind = kind;
  }
  l->at += length;
}

static void read_string(Lexer *l, Token *token) {
  static const char escapes[] = "\"\\nt", meanings[] = "\"\\\n\t";
  Text text = {&l->reader->ir->arena};
  Pos start = here(l);
  const char *curly = NULL;
  int length = 0;
  token->kind = TOKEN_BAD;
  for (l->at++; *l->at != '"'; l->at += length) {
    if (!*l->at || *l->at == '\n') {
      if (curly) start.offset = (int)(curly - l->source->text);
      report_syntax(l->reader, start,
                    curly ? "a curly quote cannot end a string; use a straight one (\")"
                          : "this string has no closing quote on its line");
      return;
    }
    int code = decode(l->at, &length);
    const char *escape = code == '\\' && l->at[1] ? strchr(escapes, l->at[1]) : NULL;
    if (is_curly_quote(code)) curly = l->at;
    if (code < 0) complain(l, "this byte is not UTF-8; save the file as UTF-8");
    if (code == '\\' && !escape)
      complain(l, "a backslash in a string must begin \\\", \\\\, \\n or \\t; paths use '/'");
    text_append(&text, escape ? meanings + (escape - escapes) : l->at, (size_t)length);
    length += escape != NULL;
  }
  l->at++;
  token->kind = TOKEN_STRING;
  token->text = text_string(&text);
}

// Reports a character that has no place here. Returns whether it is safe to read it as a space.
static bool read_stray(Lexer *l) {
  Ir *ir = l->reader->ir;
  int length, code = decode(l->at, &length);
  bool is_space = code == 0xa0 || code == 0x202f || code == 0x3000 || code == 0xfeff ||
                  code == 0x2060 || code == 0x2028 || code == 0x2029 || code == 0x85 ||
                  (code >= 0x2000 && code <= 0x200f);
  const char *message;
  if (code < 0)
    message = "this byte is not UTF-8; save the file as UTF-8";
  else if (is_space)
    message = ir_format(
        ir, "this is %s (U+%04X); use an ordinary space",
        code == 0xa0 || code == 0x202f ? "a non-breaking space" : "an invisible character", code);
  else if (is_curly_quote(code))
    message = "this is a curly quote; strings use straight ones (\")";
  else if (code == '\'')
    message = "strings use double quotes (\")";
  else if (code == '?')
    message = "there is no '?:' operator; use select(condition, a, b)";
  else if (code == 0x2212 || (code >= 0x2010 && code <= 0x2015))
    message = ir_format(ir, "this is a typographic dash (U+%04X); use '-'", code);
  else if (code == 0x2026)
    message = "this is an ellipsis character (U+2026); type three dots";
  else if (code < ' ' || (code >= 0x7f && code < 0xa0))
    message = ir_format(ir, "unexpected control character (U+%04X)", code);
  else if (code < 0x80)
    message = ir_format(ir, "unexpected '%c'", code);
  else
    message = ir_format(ir, "unexpected '%.*s' (U+%04X); names and operators are ASCII", length,
                        l->at, code);
  complain(l, message);
  l->at += length;
  // One message is enough for a quotation or a foreign word.
  while (code == '`' && *l->at == '`') l->at++;
  if (is_curly_quote(code) || code == '\'') l->at += strcspn(l->at, "\n");
  while (!is_space && (unsigned char)*l->at >= 0x80) l->at++;
  return is_space;
}

static void step(Lexer *l) {
  if (*l->at++ != '\n') return;
  l->line++;
  l->line_start = l->at;
}

static void skip_space(Lexer *l) {
  while (*l->at) {
    if (strchr(" \t\n\f\v", *l->at)) {
      step(l);
    } else if (*l->at == '#' || !strncmp(l->at, "//", 2)) {
      if (*l->at == '/')
        complain(l, "'//' is neither a comment nor a division here; comments start with '#', and "
                    "'/' on integers already rounds down");
      l->at += strcspn(l->at, "\n");
    } else if (!strncmp(l->at, "/*", 2)) {
      complain(l, "comments start with '#' and run to the end of the line");
      const char *end = strstr(l->at + 2, "*/");
      for (end = end ? end + 2 : strchr(l->at, 0); l->at < end;) step(l);
    } else {
      return;
    }
  }
}

static bool read_symbol(Lexer *l, Token *token) {
  if (!strncmp(l->at, "::", 2)) {
    complain(l, "'::' is C++; names such as repeat_edge, guard and stack stand alone");
    l->at += 2;
    return true;
  }
  size_t longest = 0;
  for (uint64_t rest = l->starting_with[(unsigned char)*l->at]; rest; rest &= rest - 1) {
    TokenKind kind = (TokenKind)__builtin_ctzll(rest);
    const char *spelling = token_spelling(kind);
    size_t length = strlen(spelling);
    if (length <= longest || strncmp(l->at, spelling, length) != 0) continue;
    token->kind = kind;
    longest = length;
  }
  l->at += longest;
  return longest > 0;
}

// Whether a dot here would take an element of what came before.
static bool follows_value(const Lexer *l) {
  if (!l->tokens.count) return false;
  const Token *last = &vec_last(l->tokens);
  if (last->kind == TOKEN_INTEGER) return l->tokens.count > 1 && last[-1].kind == TOKEN_DOT;
  return last->kind == TOKEN_NAME || last->kind == TOKEN_CLOSE || last->kind == TOKEN_CLOSE_SQUARE;
}

TokenList lex_source(Reader *reader, const Source *source) {
  Lexer l = {.reader = reader,
             .source = source,
             .at = source->text,
             .line_start = source->text,
             .line = 1};
  for (TokenKind kind = 0; kind < TOKEN_COUNT; kind++)
    if (token_class(kind) != CLASS_OTHER)
      l.starting_with[(unsigned char)*token_spelling(kind)] |= (uint64_t)1 << kind;
  for (;;) {
    skip_space(&l);
    Token token = {TOKEN_BAD, here(&l).offset, l.line, (int)(l.at - l.line_start)};
    if (++reader->tokens > MAX_TOKENS)
      ir_limit(reader->ir, here(&l), "the source has more than the limit of %d tokens", MAX_TOKENS);
    if (!*l.at)
      token.kind = TOKEN_END;
    else if (is_digit(*l.at) && l.tokens.count && vec_last(l.tokens).kind == TOKEN_DOT)
      read_element(&l, &token);
    else if (is_digit(*l.at) || (*l.at == '.' && is_digit(l.at[1]) && !follows_value(&l)))
      read_number(&l, &token);
    else if (is_letter(*l.at))
      read_word(&l, &token);
    else if (*l.at == '"')
      read_string(&l, &token);
    else if (!read_symbol(&l, &token) && read_stray(&l))
      continue;
    ir_push(reader->ir, &l.tokens, token);
    if (token.kind == TOKEN_END) return l.tokens;
  }
}
