// Weft source as a graph of terms, which can then be given `let`s and broken into lines.
#ifndef WEFT_COMPILER_INTEGRATION_HALIDE_PLUGIN_TERMS_H
#define WEFT_COMPILER_INTEGRATION_HALIDE_PLUGIN_TERMS_H

#include <map>
#include <set>
#include <string>
#include <vector>

namespace weft {

using std::string;
using std::vector;

struct Term;
using Parts = vector<const Term *>;

struct Term {
  enum Kind : unsigned char {
    ATOM,
    PREFIX, // An operator, or as a PIECE a keyword.
    INFIX,  // With no text, the parts are side by side, as in t.0 and table[i].
    GROUP,  // The text ends with the opening bracket, as in "f(".
    LET,    // Bindings, and then the body.
    SCOPE,  // Its one part, which gets `let`s of its own.
  };
  enum Trait : unsigned char {
    // These pass to every term that is made from it.
    VARIES = 1, // It is not uniform.
    NAMED = 2,  // It is not a constant.
    // These do not.
    UNTYPED = 4, // It takes its type from what is beside it.
    PIECE = 8,   // It is syntax, and no value.
  };
  Kind kind;
  string text;
  Parts parts;
  unsigned traits;
  size_t width; // About that of its text, up to a limit.

  bool is(Trait trait) const { return traits & trait; }
  bool operator<(const Term &other) const;
};

// Names that Weft accepts, and that are not in use.
class Names {
public:
  Names();
  bool has(const string &name) const { return taken.count(name); }
  void add(const string &name) { taken.insert(name); }
  void add_used(const Parts &terms);
  string fresh(const string &wanted);
  string numbered(const string &stem);

private:
  std::set<string> taken;
  std::map<string, int> last;
};

// Owns terms. Equal ones are one pointer.
class Terms {
public:
  const Term *make(Term::Kind kind, const string &text, const Parts &parts, unsigned traits = 0);
  const Term *atom(const string &text, unsigned traits = 0);
  const Term *infix(const Term *a, const string &op, const Term *b, unsigned traits = 0);
  const Term *call(const string &name, const Parts &arguments, unsigned traits = 0);
  const Term *scope(const Term *body);

  // Names the uniform values that the statements share, and puts their `let`s first.
  Parts with_uniform_lets(const Parts &statements, Names &names);
  // Names what is used twice within each of its scopes.
  const Term *with_lets(const Term *statement, Names names);

private:
  struct Sharing;
  std::set<Term> all;
};

string one_line(const Term *term);
// Starts and ends its lines itself.
string in_lines(const Term *term, size_t indent);
string joined(const vector<string> &list); // With commas.
string quoted(const string &text);

constexpr size_t LINE_WIDTH = 120;

} // namespace weft

#endif
