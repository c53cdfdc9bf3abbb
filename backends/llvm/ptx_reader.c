// Reads the PTX that LLVM and Weft's inline assembly write: a tokeniser, and just enough grammar to
// know where each statement ends.
#include "backends/llvm/ptx_reader.h"

#include <string.h>

// What follows a directive's name.
typedef enum Syntax {
  SYNTAX_NOTHING,     // .visible
  SYNTAX_NAMES,       // .target sm_70, debug
  SYNTAX_LITERALS,    // .reqntid 32, 8, 1
  SYNTAX_SIGNATURE,   // .entry name(.param .u32 x)
  SYNTAX_DECLARATION, // .reg .b32 %r<9>;
} Syntax;

static const struct {
  const char *name;
  Syntax syntax;
} directives[] = {
    {".visible", SYNTAX_NOTHING},       {".extern", SYNTAX_NOTHING},
    {".weak", SYNTAX_NOTHING},          {".target", SYNTAX_NAMES},
    {".section", SYNTAX_NAMES},         {".version", SYNTAX_LITERALS},
    {".address_size", SYNTAX_LITERALS}, {".file", SYNTAX_LITERALS},
    {".loc", SYNTAX_LITERALS},          {".reqntid", SYNTAX_LITERALS},
    {".maxntid", SYNTAX_LITERALS},      {".minnctapersm", SYNTAX_LITERALS},
    {".maxnreg", SYNTAX_LITERALS},      {".entry", SYNTAX_SIGNATURE},
    {".func", SYNTAX_SIGNATURE},        {".reg", SYNTAX_DECLARATION},
    {".local", SYNTAX_DECLARATION},     {".shared", SYNTAX_DECLARATION},
    {".global", SYNTAX_DECLARATION},    {".const", SYNTAX_DECLARATION},
    {".param", SYNTAX_DECLARATION},     {".pragma", SYNTAX_DECLARATION},
};

bool ptx_is(PtxSpan span, const char *text) {
  return !strncmp(span.start, text, (size_t)span.length) && !text[span.length];
}

static _Noreturn void cannot_read(const PtxReader *r, const char *at, const char *why) {
  ir_bug(r->ir, "cannot read the PTX at `%.60s`: %s", at, why);
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Opcodes, registers, numbers and directives are all words.
static bool is_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

static const char *skip_space(const PtxReader *r, const char *at) {
  for (;;) {
    if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
      at++;
    } else if (at[0] == '/' && at[1] == '/') {
      at += strcspn(at, "\n");
    } else if (at[0] == '/' && at[1] == '*') {
      const char *end = strstr(at + 2, "*/");
      if (!end) cannot_read(r, at, "the comment does not end");
      at = end + 2;
    } else {
      return at;
    }
  }
}

// The next word, string or mark of punctuation. At the end of the text it is empty.
static PtxSpan peek(const PtxReader *r) {
  const char *start = skip_space(r, r->at), *end = start;
  if (is_word(*start)) {
    // As in `ld.shared::cta.u32`.
    while (is_word(*end) || (end[0] == ':' && end[1] == ':')) end += *end == ':' ? 2 : 1;
  } else if (*start == '"') {
    end = strchr(start + 1, '"');
    if (!end++) cannot_read(r, start, "the string does not end");
  } else if (*start) {
    if (!strchr(",;:@!|=+-()[]{}<>", *end++)) cannot_read(r, start, "that is not a token");
  }
  return (PtxSpan){start, (int)(end - start)};
}

static PtxSpan take(PtxReader *r) {
  PtxSpan token = peek(r);
  if (!token.length) cannot_read(r, token.start, "the text ends inside a statement");
  r->at = token.start + token.length;
  return token;
}

static bool take_mark(PtxReader *r, char mark) {
  const char *next = skip_space(r, r->at);
  if (*next == mark) r->at = next + 1;
  return *next == mark;
}

static PtxSpan take_word(PtxReader *r) {
  PtxSpan token = take(r);
  if (!is_word(*token.start)) cannot_read(r, token.start, "a name should be here");
  return token;
}

static PtxSpan span_since(const PtxReader *r, const char *start) {
  return (PtxSpan){start, (int)(r->at - start)};
}

static void skip_past(PtxReader *r, char mark) {
  while (!take_mark(r, mark)) take(r);
}

static void read_directive(PtxReader *r, PtxSpan name) {
  int i = 0;
  while (i < COUNT_OF(directives) && !ptx_is(name, directives[i].name)) i++;
  if (i == COUNT_OF(directives)) cannot_read(r, name.start, "the directive is unknown");
  switch (directives[i].syntax) {
  case SYNTAX_NOTHING: break;
  case SYNTAX_NAMES:
    do take_word(r);
    while (take_mark(r, ','));
    break;
  case SYNTAX_LITERALS:
    for (char c; is_digit(c = *peek(r).start) || c == '"' || c == ',';) take(r);
    break;
  case SYNTAX_SIGNATURE:
    if (take_mark(r, '(')) skip_past(r, ')'); // A function's result.
    take_word(r);
    if (take_mark(r, '(')) skip_past(r, ')');
    break;
  case SYNTAX_DECLARATION: skip_past(r, ';'); break;
  }
}

// Reads up to a comma or a semicolon that is outside brackets.
static PtxSpan read_operand(PtxReader *r) {
  const char *start = skip_space(r, r->at);
  bool after_word = false;
  for (int depth = 0;;) {
    char c = *skip_space(r, r->at);
    if (!depth && (c == ',' || c == ';') && r->at > start) return span_since(r, start);
    depth += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
    // Each of these would mean that the statement ends, or its opcode does, somewhere else.
    if (depth < 0 || c == ';' || c == '.' || (c == ',' && !depth) || (after_word && is_word(c)))
      cannot_read(r, start, "that is not an operand");
    after_word = is_word(c);
    take(r);
  }
}

static void read_operands(PtxReader *r, PtxStatement *s) {
  if (take_mark(r, ';')) return;
  do {
    PtxSpan operand = read_operand(r);
    if (s->operand_count < PTX_KEPT_OPERANDS) s->operands[s->operand_count] = operand;
    s->operand_count++;
  } while (*take(r).start == ',');
}

bool ptx_next(PtxReader *r, PtxStatement *s) {
  const char *start = skip_space(r, r->at);
  if (!*start) return false;
  r->at = start;
  *s = (PtxStatement){PTX_INSTRUCTION, .guard = {start}};
  if (take_mark(r, '@')) {
    take_mark(r, '!');
    take_word(r);
    s->guard = span_since(r, start);
  }
  if (*start == '{' || *start == '}' || *start == ';') {
    s->kind = PTX_PUNCTUATION;
    s->name = take(r);
  } else {
    s->name = take_word(r);
    if (*start == '.') {
      s->kind = PTX_DIRECTIVE;
      read_directive(r, s->name);
    } else if (!s->guard.length && take_mark(r, ':')) {
      s->kind = PTX_LABEL;
    } else {
      read_operands(r, s);
    }
  }
  s->whole = span_since(r, start);
  return true;
}
