// Prints terms, with the brackets that they need and in lines of a readable length.
#include "compiler/integration/halide/plugin/terms.h"

#include <algorithm>

namespace weft {
namespace {

enum Level : unsigned char {
  STATEMENT,
  CLAUSE,
  MEMBERSHIP,
  WHOLE, // An expression that is no operand.
  RANGE,
  EITHER,
  BOTH,
  BITS,
  COMPARISON,
  SHIFT,
  SUM,
  PRODUCT,
  UNARY,
  POSTFIX,
};

const Term *bare(const Term *t) { return t->kind == Term::SCOPE ? t->parts[0] : t; }

Level level_of(const Term *t) {
  static const std::map<string, Level> levels = {
      {"=", STATEMENT},  {"+=", STATEMENT},  {"-=", STATEMENT},  {"*=", STATEMENT},
      {"over", CLAUSE},  {",", CLAUSE},      {"where", CLAUSE},  {"in", MEMBERSHIP},
      {"..", RANGE},     {"||", EITHER},     {"&&", BOTH},       {"|", BITS},
      {"^", BITS},       {"&", BITS},        {"==", COMPARISON}, {"!=", COMPARISON},
      {"<", COMPARISON}, {"<=", COMPARISON}, {">", COMPARISON},  {">=", COMPARISON},
      {"<<", SHIFT},     {">>", SHIFT},      {"+", SUM},         {"-", SUM},
      {"*", PRODUCT},    {"/", PRODUCT},     {"%", PRODUCT},     {"", POSTFIX}};
  if (t->kind == Term::INFIX) return levels.at(t->text);
  if (t->kind == Term::LET) return WHOLE;
  if (t->kind == Term::PREFIX && t->is(Term::PIECE)) return MEMBERSHIP;
  return t->kind == Term::PREFIX || t->text[0] == '-' ? UNARY : POSTFIX;
}

// Whether the left operand belongs to the same chain, as in a + b - c.
bool continues(const Term *t) {
  const Term *left = bare(t->parts[0]);
  Level level = level_of(t);
  if (left->kind != Term::INFIX || level_of(left) != level) return false;
  return level == BITS ? left->text == t->text : level != COMPARISON && level != SHIFT;
}

// Few readers remember how shifts and bitwise operators bind, so their operands get brackets.
Level operand_level(const Term *t) {
  Level level = level_of(t);
  if (level == BITS || level == SHIFT || t->kind == Term::PREFIX) return UNARY;
  if (level == EITHER || level == BOTH) return COMPARISON;
  return level == COMPARISON ? SUM : static_cast<Level>(std::min(level + 1, int{POSTFIX}));
}

class Writer {
public:
  string out;

  // With a `limit`, nothing is broken, and writing stops once the text is longer than that.
  explicit Writer(size_t limit = 0) : limit(limit) {}

  // `after` is how much must follow on the last line.
  void write(const Term *t, Level least, size_t indent, size_t after) {
    if (limit && out.size() > limit) return;
    t = bare(t);
    if (!limit && fits(t, least, column() + after)) {
      out += flat(t, least, LINE_WIDTH);
    } else if (level_of(t) < least) {
      out += "(";
      write(t, STATEMENT, indent, after + 1);
      out += ")";
    } else if (t->kind == Term::INFIX) {
      write_chain(t, indent, after);
    } else if (t->kind == Term::GROUP) {
      write_group(t, indent, after);
    } else if (t->kind == Term::LET) {
      write_let(t, indent, after);
    } else {
      out += t->text;
      if (t->kind == Term::PREFIX)
        write(t->parts[0], t->is(Term::PIECE) ? WHOLE : POSTFIX, indent, after);
    }
  }

  static string flat(const Term *t, Level least, size_t limit) {
    Writer writer(limit);
    writer.write(t, least, 0, 0);
    return writer.out;
  }

private:
  size_t limit;

  size_t column() const { return out.size() - (out.rfind('\n') + 1); }
  static bool fits(const Term *t, Level least, size_t used) {
    return t->width <= 2 * LINE_WIDTH && used + flat(t, least, LINE_WIDTH).size() <= LINE_WIDTH;
  }

  // A deep term stops moving to the right, so that its lines keep some room.
  void new_line(size_t indent) {
    out += limit ? " " : "\n" + string(std::min(indent, LINE_WIDTH / 2), ' ');
  }

  // Whether `t` should start a line, as it does not fit on this one.
  bool needs_line(const Term *t, Level least, size_t indent, size_t beside) const {
    return !limit && column() > indent + 4 && !fits(bare(t), least, column() + beside);
  }

  void space_or_line(bool breaks, size_t indent) {
    if (breaks)
      new_line(indent);
    else
      out += " ";
  }

  // Says whether it took several lines.
  bool write_operand(const Term *t, Level least, size_t indent, size_t after) {
    size_t start = out.size();
    write(t, least, indent, after);
    return out.find('\n', start) != string::npos;
  }

  // Each line is filled, but what follows a broken operand starts a new one.
  void write_chain(const Term *t, size_t indent, size_t after) {
    Parts links = {t};
    while (continues(links.back())) links.push_back(bare(links.back()->parts[0]));
    Level least = operand_level(t), level = level_of(t);
    bool breaks =
        write_operand(links.back()->parts[0], least, indent + (level > CLAUSE ? 2 : 0), 0);
    // The ranges of a reduction stay together.
    size_t clauses = after;
    for (const Term *link : level == CLAUSE ? links : Parts{})
      clauses += link->text.size() + 2 + flat(link->parts[1], least, LINE_WIDTH).size();
    breaks |= level == CLAUSE && !limit && column() + clauses > LINE_WIDTH;
    for (; !links.empty(); links.pop_back()) {
      const string &op = links.back()->text;
      const Term *operand = links.back()->parts[1];
      size_t rest = links.size() == 1 ? after : 1;
      breaks |= needs_line(operand, least, indent, op.size() + 2 + rest);
      if (op.empty() || op == "..") {
        out += op;
      } else if (op == "," || level == STATEMENT) {
        out += op == "," ? op : " " + op;
        space_or_line(breaks, indent);
      } else {
        space_or_line(breaks, indent);
        out += op + " ";
      }
      breaks = write_operand(operand, least, indent + (level == STATEMENT ? 0 : 2), rest);
    }
  }

  void write_group(const Term *t, size_t indent, size_t after) {
    out += t->text;
    bool was_broken = false;
    for (size_t i = 0; i < t->parts.size(); i++) {
      size_t rest = 1 + (i + 1 == t->parts.size() ? after : 0);
      const Term *part = t->parts[i];
      if (i) out += ",";
      // A first argument that must be broken anyway stays beside its bracket.
      bool stays =
          !i && column() < LINE_WIDTH / 2 && !fits(bare(part), STATEMENT, indent + 2 + rest);
      if (!stays && (was_broken || needs_line(part, STATEMENT, indent + 2, rest + 1)))
        new_line(indent + 2);
      else if (i)
        out += " ";
      size_t start = out.size();
      write(part, STATEMENT, indent + 2, rest);
      was_broken = out.find('\n', start) != string::npos;
    }
    out += t->text.back() == '[' ? "]" : ")";
  }

  void write_let(const Term *t, size_t indent, size_t after) {
    out += "let ";
    for (size_t i = 0; i + 1 < t->parts.size(); i++) {
      if (i) out += ",", new_line(indent + 4);
      out += t->parts[i]->parts[0]->text + " = ";
      write(t->parts[i]->parts[1], RANGE, indent + 6, 1);
    }
    new_line(indent);
    out += "in ";
    write(t->parts.back(), WHOLE, indent + 2, after);
  }
};

} // namespace

string one_line(const Term *term) { return Writer::flat(term, STATEMENT, string::npos); }

string in_lines(const Term *term, size_t indent) {
  Writer writer;
  writer.out.assign(indent, ' ');
  writer.write(term, STATEMENT, indent + 2, 0);
  return writer.out + "\n";
}

string joined(const vector<string> &list) {
  string text;
  for (const string &item : list) text += (text.empty() ? "" : ", ") + item;
  return text;
}

string quoted(const string &text) {
  string out = "\"";
  for (char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    out += c == '\n' ? "\\n" : c == '\t' ? "\\t" : string(1, c >= 0 && c < ' ' ? ' ' : c);
  }
  return out + "\"";
}

} // namespace weft
