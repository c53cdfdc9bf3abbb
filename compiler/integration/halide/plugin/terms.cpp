// Makes terms and names, and finds the terms that deserve a `let`.
#include "compiler/integration/halide/plugin/terms.h"

#include <algorithm>
#include <sstream>
#include <tuple>

namespace weft {

Names::Names() {
  // Weft's own words, and the builtins that an imported file may call.
  std::istringstream words(
      "import option fn template pipeline schedule let in over where for if else assert extern "
      "repeat next until inout as stride extent bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 "
      "f64 pointer const_pointer user_context true false inf select mux require print print_when "
      "strict_float sum product minimum maximum any all argmin argmax min max clamp abs absd lerp "
      "floor ceil round trunc is_nan is_inf is_finite sqrt rsqrt exp log pow sin cos tan asin acos "
      "atan atan2 sinh cosh tanh erf popcount count_leading_zeros count_trailing_zeros "
      "saturating_add saturating_sub saturating_cast reinterpret widening_add widening_sub "
      "widening_mul widening_shift_left widening_shift_right halving_add halving_sub "
      "rounding_halving_add rounding_shift_left rounding_shift_right mul_shift_right "
      "rounding_mul_shift_right integer_lerp repeat_edge repeat_image mirror_image mirror_interior "
      "constant_exterior div_round_to_zero halide_fast_exp halide_fast_log halide_fast_sin "
      "halide_fast_cos _");
  for (string word; words >> word;) add(word);
}

void Names::add_used(const Parts &terms) {
  std::set<const Term *> seen;
  for (Parts left = terms; !left.empty();) {
    const Term *t = left.back();
    left.pop_back();
    if (t->kind == Term::ATOM) add(t->text);
    if (seen.insert(t).second) left.insert(left.end(), t->parts.begin(), t->parts.end());
  }
}

string Names::fresh(const string &wanted) {
  constexpr size_t LONGEST = 180;
  string name = wanted.substr(0, LONGEST);
  for (char &c : name)
    if (static_cast<unsigned char>(c) >= 128 || !isalnum(c)) c = '_';
  if (name.empty() || isdigit(name[0])) name = "f" + name;
  return taken.insert(name).second ? name : numbered(name + "_");
}

string Names::numbered(const string &stem) {
  for (int &n = last[stem];;) {
    string name = stem + std::to_string(++n);
    if (taken.insert(name).second) return name;
  }
}

bool Term::operator<(const Term &other) const {
  return std::tie(kind, parts, text, traits) <
         std::tie(other.kind, other.parts, other.text, other.traits);
}

const Term *Terms::make(Term::Kind kind, const string &text, const Parts &parts, unsigned traits) {
  size_t width = text.size();
  for (const Term *part : parts) {
    traits |= part->traits & (Term::VARIES | Term::NAMED);
    width = std::min(width + part->width + 1, 10 * LINE_WIDTH);
  }
  return &*all.insert({kind, text, parts, traits, width}).first;
}

const Term *Terms::atom(const string &text, unsigned traits) {
  return make(Term::ATOM, text, {}, traits);
}

const Term *Terms::infix(const Term *a, const string &op, const Term *b, unsigned traits) {
  return make(Term::INFIX, op, {a, b}, traits);
}

const Term *Terms::call(const string &name, const Parts &arguments, unsigned traits) {
  return make(Term::GROUP, name + "(", arguments, traits);
}

const Term *Terms::scope(const Term *body) { return make(Term::SCOPE, "", {body}, Term::PIECE); }

// Rewrites one scope, or with `is_uniform` a whole pipeline.
struct Terms::Sharing {
  Terms &terms;
  Names &names;
  bool is_uniform;
  const Sharing *outer;
  std::map<const Term *, int> uses{};
  std::map<const Term *, const Term *> done{}, named{};
  Parts bindings{};

  const Term *outer_name(const Term *t) const {
    for (const Sharing *s = outer; s; s = s->outer)
      if (auto found = s->named.find(t); found != s->named.end()) return found->second;
    return nullptr;
  }

  void count(const Term *t) {
    if (outer_name(t) || uses[t]++ || (t->kind == Term::SCOPE && !is_uniform)) return;
    for (const Term *part : t->parts) count(part);
  }

  // A short term reads better than a name for it.
  bool deserves_name(const Term *t, size_t width) {
    if (t->kind == Term::ATOM || t->is(Term::PIECE) || !t->is(Term::NAMED)) return false;
    if (is_uniform && t->is(Term::VARIES)) return false;
    return uses[t] > 1 && width > (uses[t] > 3 ? 14U : 22U);
  }

  const Term *rewrite_scope(const Term *body) {
    Sharing inner{terms, names, false, this};
    inner.count(body);
    body = inner.rewrite(body);
    if (inner.bindings.empty()) return body;
    inner.bindings.push_back(body);
    return terms.make(Term::LET, "let", inner.bindings);
  }

  const Term *rewrite(const Term *t) {
    if (const Term *name = outer_name(t)) return name;
    if (auto found = done.find(t); found != done.end()) return found->second;
    if (t->kind == Term::SCOPE && !is_uniform) return done[t] = rewrite_scope(t->parts[0]);
    Parts parts;
    for (const Term *part : t->parts) parts.push_back(rewrite(part));
    const Term *result = terms.make(t->kind, t->text, parts, t->traits);
    if (!deserves_name(t, result->width)) return done[t] = result;
    const Term *name = terms.atom(names.numbered(is_uniform ? "k" : "t"), t->traits);
    bindings.push_back(terms.infix(name, "=", result, Term::PIECE));
    return done[t] = named[t] = name;
  }
};

Parts Terms::with_uniform_lets(const Parts &statements, Names &names) {
  Sharing sharing{*this, names, true, nullptr};
  for (const Term *statement : statements) sharing.count(statement);
  Parts result;
  for (const Term *statement : statements) {
    statement = sharing.rewrite(statement);
    for (const Term *binding : sharing.bindings)
      result.push_back(
          infix(atom("let " + binding->parts[0]->text), "=", scope(binding->parts[1])));
    sharing.bindings.clear();
    result.push_back(statement);
  }
  return result;
}

const Term *Terms::with_lets(const Term *statement, Names names) {
  return Sharing{*this, names, false, nullptr}.rewrite(statement);
}

} // namespace weft
