// Translates constants, variables and operators, keeping Halide's types and its arithmetic.
//
// Halide has already cast an operator's operands to one type. A Weft constant takes the type of
// what is beside it, so one needs a cast only where nothing is.
#include "compiler/integration/halide/plugin/translator.h"

#include <charconv>
#include <cmath>

namespace weft {
namespace {

bool is_half(Type type) { return type.is_float() && type.bits() == 16; }

string shortest_digits(double value, bool is_double) {
  char text[64];
  char *end = is_double ? std::to_chars(text, std::end(text), value).ptr
                        : std::to_chars(text, std::end(text), static_cast<float>(value)).ptr;
  // Weft reads a constant as an f64, and so rounds it twice.
  if (static_cast<float>(strtod(string(text, end).c_str(), nullptr)) != static_cast<float>(value))
    end = std::to_chars(text, std::end(text), value).ptr;
  string digits(text, end);
  return digits.find_first_of(".e") == string::npos ? digits + ".0" : digits;
}

// Whether Halide's simplifier can be asked about it, which takes time in proportion to its text.
bool is_short(const Term *t) { return !t->is(Term::VARIES) && t->width < 4 * LINE_WIDTH; }

// In `input.extent.1`, "extent" and 1.
std::pair<string, int> shape_field(const string &name) {
  size_t last = name.rfind('.'), first = name.rfind('.', last - 1);
  if (first == string::npos || !isdigit(name.back())) return {};
  return {name.substr(first + 1, last - first - 1), std::stoi(name.substr(last + 1))};
}

// The dimension whose min and extent these are, or -1.
int whole_dimension(const Expr &min, const Expr &extent) {
  const auto *a = min.as<Variable>(), *b = extent.as<Variable>();
  if (!a || !b || !a->param.defined() || !a->param.same_as(b->param)) return -1;
  auto [name, d] = shape_field(a->name);
  return name == "min" && shape_field(b->name) == std::pair<string, int>("extent", d) ? d : -1;
}

// A call that reads through an empty buffer fails, so an index may assume that none is.
Expr assuming_points(Expr e) {
  for (const Expr &node : nodes_of({e}))
    if (const auto *v = node.as<Variable>(); v && shape_field(v->name).first == "extent")
      e = substitute(v->name, max(Variable::make(Int(32), "some." + v->name), 1), e);
  return e;
}

// `e` as something plus a constant.
std::pair<Expr, int64_t> without_offset(const Expr &e) {
  if (!e.as<Add>() && !e.as<Sub>()) return {e, 0};
  vector<Expr> operands = operands_of(e);
  if (e.as<Add>() && is_const_zero(operands[0])) return without_offset(operands[1]);
  auto offset = as_const_int(operands[1]);
  if (!offset) return {e, 0};
  auto [rest, inner] = without_offset(operands[0]);
  return {rest, inner + (e.as<Add>() ? *offset : -*offset)};
}

} // namespace

const Term *Translator::cast_to(Type type, const Term *t) {
  return terms.call(type_name(type), {t});
}

const Term *Translator::firmly_typed(const Expr &e, Context &c) {
  const Term *t = term(e, c);
  return t->is(Term::UNTYPED) ? cast_to(e.type(), t) : t;
}

const Term *Translator::typed(const Expr &e, Context &c) {
  return e.type() == Int(32) || e.type() == Float(32) ? term(e, c) : firmly_typed(e, c);
}

// Operands of one type, of which at least one has it.
Parts Translator::alike(const vector<Expr> &list, Context &c) {
  Parts parts;
  for (const Expr &e : list) parts.push_back(term(e, c));
  if (std::all_of(parts.begin(), parts.end(), [](auto *t) { return t->is(Term::UNTYPED); }))
    parts[0] = firmly_typed(list[0], c);
  return parts;
}

// Weft works on 16-bit floats in f32, and Halide rounds each result.
const Term *Translator::narrowed(Type type, const Term *t) {
  return is_half(type) ? cast_to(type, t) : t;
}

const Term *Translator::constant(const Expr &e) {
  if (e.type().is_bool()) return terms.atom(is_const_one(e) ? "true" : "false");
  if (auto real = as_const_float(e)) {
    if (std::isnan(*real))
      return cast_to(e.type(), terms.atom("reinterpret(f32, u32(0x7fc00000))"));
    string text = std::isinf(*real) ? (*real < 0 ? "-inf" : "inf")
                                    : shortest_digits(*real, e.type().bits() == 64);
    return terms.atom(text, Term::UNTYPED);
  }
  int64_t value = as_const_int(e).value_or(static_cast<int64_t>(as_const_uint(e).value_or(0)));
  if (value < 0 && e.type().is_uint()) {
    std::ostringstream digits;
    digits << "0x" << std::hex << value;
    return cast_to(e.type(), terms.atom(digits.str()));
  }
  return terms.atom(value == INT64_MIN ? "(-9223372036854775807 - 1)" : std::to_string(value),
                    Term::UNTYPED);
}

const Term *Translator::field(const Entity &buffer, int dimension, const string &suffix) {
  return terms.atom(buffer.name + "." + buffer.coordinates[dimension] + suffix, Term::NAMED);
}

const Term *Translator::variable(const Variable *v, Context &c) {
  if (auto found = c.variables.find(v->name); found != c.variables.end() && !v->param.defined())
    return found->second;
  for (const Formal &input : inputs)
    if (!input.buffer && input.scalar.name() == v->name) return terms.atom(input.name, Term::NAMED);
  auto [name, d] = shape_field(v->name);
  if (v->image.defined() && !name.empty()) {
    auto dim = v->image.dim(d);
    return constant(name == "min" ? dim.min() : name == "extent" ? dim.extent() : dim.stride());
  }
  auto found = v->param.defined() ? buffers.find(v->param.name()) : buffers.end();
  if (found == buffers.end() || name.empty())
    throw Refusal("it uses '" + v->name +
                  "', which is no scalar input and no part of a buffer's shape");
  if (name == "stride" && !found->second->buffers[0].same_as(v->param))
    throw Refusal("it uses the stride of a later element of a tuple");
  return field(*found->second, d, "." + name);
}

const Term *Translator::conversion(const Cast *cast, Context &c) {
  Type to = cast->type, from = cast->value.type();
  if (to == from || (to.is_handle() && from.is_handle())) return term(cast->value, c);
  if (to.is_handle() || from.is_handle()) throw Refusal("it casts a pointer");
  // Halide keeps the lowest bit.
  if (to.is_bool())
    return term(((from.is_float() ? Cast::make(Int(32), cast->value) : cast->value) & 1) != 0, c);
  const Call *abs = Call::as_intrinsic(cast->value, {Call::abs});
  if (abs && abs->args[0].type() == to) return terms.call("abs", {firmly_typed(abs->args[0], c)});
  return cast_to(to, from == Int(32) ? term(cast->value, c) : firmly_typed(cast->value, c));
}

const Term *Translator::binary(const Expr &a, const string &op, const Expr &b, Context &c) {
  if (a.type().is_handle()) throw Refusal("it compares pointers");
  bool orders_bools = a.type().is_bool() && (op[0] == '<' || op[0] == '>');
  Parts parts = orders_bools ? alike({cast<uint8_t>(a), cast<uint8_t>(b)}, c) : alike({a, b}, c);
  return terms.infix(parts[0], op, parts[1]);
}

const Term *Translator::arithmetic(const Expr &e, const string &op, Context &c) {
  vector<Expr> both = operands_of(e);
  const Expr &a = both[0], &b = both[1];
  if (e.type().is_bool())
    return cast_to(
        Bool(), terms.infix(binary(cast<uint8_t>(a), op, cast<uint8_t>(b), c), "&", constant(1)));
  if (auto [rest, offset] = without_offset(e);
      e.type() == Int(32) && !rest.same_as(e) && std::abs(offset) < INT32_MAX) {
    const auto *end = rest.as<Add>();
    int d = end && offset < 0 ? whole_dimension(end->a, end->b) : -1;
    const Term *t =
        d < 0 ? term(rest, c) : field(*buffers.at(end->a.as<Variable>()->param.name()), d, ".max");
    offset += d >= 0;
    if (offset && t->is(Term::UNTYPED)) t = cast_to(e.type(), t);
    return offset ? terms.infix(t, offset < 0 ? "-" : "+",
                                constant(static_cast<int>(std::abs(offset))))
                  : t;
  }
  if ((op == "*" || op == "/") && is_const_one(b)) return term(a, c);
  if (op == "*" && is_const_one(a)) return term(b, c);
  if ((op == "+" || op == "-") && is_const_zero(b) && !e.type().is_float()) return term(a, c);
  if (op == "-" && is_const_zero(a) && !e.type().is_uint() &&
      !target.has_feature(Target::StrictFloat))
    return narrowed(e.type(), terms.make(Term::PREFIX, "-", {firmly_typed(b, c)}));
  return narrowed(e.type(), binary(a, op, b, c));
}

// Halide's clamp is max(min(x, hi), lo), which is Weft's only if lo <= hi.
const Term *Translator::extreme(const Expr &e, Context &c) {
  vector<Expr> both = operands_of(e);
  if (e.type().is_bool()) return binary(both[0], e.as<Max>() ? "||" : "&&", both[1], c);
  const auto *inner = e.as<Max>() ? both[0].as<Min>() : nullptr;
  if (inner && is_short(term(both[1], c)) && is_short(term(inner->b, c))) {
    Expr is_ordered = both[1] <= inner->b;
    if (can_prove(c.is_index ? assuming_points(is_ordered) : is_ordered))
      return narrowed(e.type(), terms.call("clamp", alike({inner->a, both[1], inner->b}, c)));
  }
  return narrowed(e.type(), terms.call(e.as<Max>() ? "max" : "min", alike(both, c)));
}

const Term *Translator::choice(const Expr &e, Context &c) {
  Parts parts;
  unsigned traits = Term::UNTYPED;
  Expr rest = e;
  for (const Select *s; (s = rest.as<Select>()); rest = without_hints(s->false_value)) {
    parts.insert(parts.end(), {term(s->condition, c), term(s->true_value, c)});
    traits &= parts.back()->traits;
  }
  parts.push_back(term(rest, c));
  return terms.call("select", parts, traits & parts.back()->traits);
}

const Term *Translator::range(const Expr &min, const Expr &extent, Context &c) {
  if (int d = whole_dimension(min, extent); d >= 0)
    return terms.atom(field(*buffers.at(min.as<Variable>()->param.name()), d, "")->text,
                      Term::NAMED | Term::PIECE);
  Expr end = min + extent;
  bool is_plain = is_const_zero(min) || !is_short(term(end, c));
  return terms.infix(term(min, c), "..",
                     term(is_plain ? end : substitute_in_all_lets(simplify(end)), c), Term::PIECE);
}

const Term *Translator::translate(const Expr &e, Context &c) {
  static const std::map<IRNodeType, string> arithmetic_ops = {{IRNodeType::Add, "+"},
                                                              {IRNodeType::Sub, "-"},
                                                              {IRNodeType::Mul, "*"},
                                                              {IRNodeType::Div, "/"},
                                                              {IRNodeType::Mod, "%"}};
  static const std::map<IRNodeType, string> tests = {
      {IRNodeType::EQ, "=="},  {IRNodeType::NE, "!="}, {IRNodeType::LT, "<"},
      {IRNodeType::LE, "<="},  {IRNodeType::GT, ">"},  {IRNodeType::GE, ">="},
      {IRNodeType::And, "&&"}, {IRNodeType::Or, "||"}};
  vector<Expr> operands = operands_of(e);
  if (e.as<IntImm>() || e.as<UIntImm>() || e.as<FloatImm>()) return constant(e);
  if (const auto *v = e.as<Variable>()) return variable(v, c);
  if (const auto *op = e.as<Call>()) return call(op, c);
  if (const auto *op = e.as<Cast>()) return conversion(op, c);
  if (e.as<Select>()) return choice(e, c);
  if (e.as<Min>() || e.as<Max>()) return extreme(e, c);
  if (e.as<Not>()) return terms.make(Term::PREFIX, "!", {term(operands[0], c)});
  if (e.as<Reinterpret>() && !e.type().is_handle() && !operands[0].type().is_handle())
    return terms.call("reinterpret",
                      {terms.atom(type_name(e.type())), firmly_typed(operands[0], c)});
  if (auto op = arithmetic_ops.find(e->node_type); op != arithmetic_ops.end())
    return arithmetic(e, op->second, c);
  if ((e.as<And>() && is_const_one(operands[0])) || (e.as<Or>() && is_const_zero(operands[0])))
    return term(operands[1], c);
  if (auto op = tests.find(e->node_type); op != tests.end())
    return binary(operands[0], op->second, operands[1], c);
  std::ostringstream text;
  text << e;
  throw Refusal("Weft has nothing like " + text.str().substr(0, LINE_WIDTH));
}

const Term *Translator::term(const Expr &e, Context &c) {
  auto &done = c.done[c.is_index];
  if (auto found = done.find(e); found != done.end()) return found->second;
  Expr argument;
  const Approximation *a = e.type() == Float(32) ? approximation_of(e, &argument) : nullptr;
  const Term *t = a ? approximation(*a, argument, c) : translate(e, c);
  // Weft would fold constants in 64 bits, so Halide folds them.
  if (t->kind != Term::ATOM && !t->is(Term::NAMED) && is_short(t)) {
    Expr folded = simplify(e);
    if (folded.as<IntImm>() || folded.as<UIntImm>() || folded.as<FloatImm>()) t = constant(folded);
  }
  return done[e] = t;
}

} // namespace weft
