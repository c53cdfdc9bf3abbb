// Declares the arguments, with their constraints, ranges and estimates.
#include "compiler/integration/halide/plugin/translator.h"

namespace weft {
namespace {

constexpr int MOST_ALIGNMENT = 4096; // That Weft can declare. A greater one implies it.

Expr folded(const Expr &e) { return e.defined() ? substitute_in_all_lets(simplify(e)) : e; }

// Halide says "a multiple of n" by setting a field to itself, rounded. Returns n, or 0.
int multiple_in(const Expr &value, const Expr &field) {
  for (const Expr &node : nodes_of({value})) {
    int64_t c = std::abs(as_const_int(node).value_or(0));
    for (int64_t n : {c, c + 1, c < 17 ? int64_t{1} << c : 0}) {
      if (n < 2 || n > 65536) continue;
      int size = static_cast<int>(n);
      if (can_prove(value == field / size * size) ||
          can_prove(value == (field + size - 1) / size * size))
        return size;
    }
  }
  return 0;
}

// The buffer must be exactly what an output is bounded to.
Expr bound_of(const Entity &e, int d, const string &field) {
  for (const Bound &b : e.is_output ? e.function.schedule().bounds() : vector<Bound>{}) {
    const Expr &value = field == "min" ? b.min : b.extent;
    if (b.var == e.function.args()[d] && b.min.defined() && value.defined()) return value;
  }
  return {};
}

// The first element's, unless the others have another.
Expr stride_of(const Entity &e, int d) {
  Expr first = e.buffers[0].stride_constraint(d);
  for (const Parameter &p : e.buffers)
    if (first.defined() &&
        (!p.stride_constraint(d).defined() || !equal(first, p.stride_constraint(d))))
      return {};
  return first;
}

bool is_shaped_by(const Entity &e, const Entity &other) {
  return &e == &other ||
         std::any_of(e.shaped_by.begin(), e.shaped_by.end(),
                     [&](const Entity *next) { return is_shaped_by(*next, other); });
}

} // namespace

void Translator::add_assertion(const Expr &condition, const string &text) {
  Context c = {globals};
  const Term *test = terms.scope(term(substitute_in_all_lets(condition), c));
  const Term *head = terms.make(Term::PREFIX, "assert ", {test}, Term::PIECE);
  preamble.push_back(terms.infix(head, ",", terms.atom(text), Term::PIECE));
}

// As it follows the word `name`, or nothing. What a declaration cannot say is asserted.
string Translator::constraint(const Formal &formal, int d, const string &name, const Expr &value) {
  if (!value.defined()) return "";
  const Parameter &own = formal.buffer->buffers[0];
  Expr self = Variable::make(Int(32), own.name() + "." + name + "." + std::to_string(d), own);
  Expr plain = folded(value);
  if (equal(plain, self)) return "";
  if (int n = expr_uses_var(plain, self.as<Variable>()->name) ? multiple_in(plain, self) : 0)
    return "% " + std::to_string(n);
  bool is_declarable = true;
  std::set<const Entity *> others;
  for (const Expr &node : nodes_of({plain})) {
    const auto *v = node.as<Variable>();
    if (!v || !v->param.defined() || !buffers.count(v->param.name())) continue;
    if (const Entity *other = buffers[v->param.name()]; other != formal.buffer) {
      others.insert(other);
      is_declarable &= !is_shaped_by(*other, *formal.buffer);
      continue;
    }
    bool is_earlier = std::stoi(v->name.substr(v->name.rfind('.') + 1)) < d;
    bool is_stride = v->name.find(".stride.") != string::npos;
    is_declarable &= name == "stride" ? !is_stride || is_earlier : !is_stride && is_earlier;
  }
  Context c = {globals};
  if (is_declarable) {
    formal.buffer->shaped_by.merge(others);
    return one_line(terms.with_lets(terms.scope(term(plain, c)), globals));
  }
  add_assertion(self == plain,
                quoted(one_line(term(self, c)) + " is not what the generator constrains it to"));
  return "";
}

string Translator::dimension(const Formal &formal, int d) {
  const Entity &e = *formal.buffer;
  const Parameter &p = e.buffers[0];
  auto either = [&](const Expr &declared, const string &name) {
    return constraint(formal, d, name, declared.defined() ? declared : bound_of(e, d, name));
  };
  string min = either(p.min_constraint(d), "min"),
         extent = either(p.extent_constraint(d), "extent");
  string stride = constraint(formal, d, "stride", stride_of(e, d)), text = e.coordinates[d];
  bool is_box = !min.empty() && !extent.empty() && min[0] != '%' && extent[0] != '%';
  if (!extent.empty()) text += (is_box ? " = " : " extent ") + extent;
  if (!min.empty() && !(is_box && min == "0")) text += " min " + min;
  if (stride != (d ? "" : "1")) text += " stride " + (stride.empty() ? "any" : stride);

  int64_t first = as_const_int(folded(p.min_constraint_estimate(d))).value_or(0);
  int64_t count = as_const_int(folded(p.extent_constraint_estimate(d))).value_or(0);
  if (count < 1) return text;
  // Weft wants one that a call could have.
  if (int n = extent[0] == '%' ? std::stoi(extent.substr(1)) : 0)
    count = std::max<int64_t>(count / n, 1) * n;
  if (first && min != std::to_string(first))
    return text + " ~ " + std::to_string(first) + ".." + std::to_string(first + count);
  return extent == std::to_string(count) ? text : text + " ~ " + std::to_string(count);
}

string Translator::scalar(const Formal &formal) {
  const Parameter &p = formal.scalar;
  if (const auto *pointee = p.type().handle_type) {
    const auto &modifiers = pointee->cpp_type_modifiers;
    if (!modifiers.empty() && modifiers.back() & halide_handle_cplusplus_type::Const)
      return "const_pointer";
  }
  string text = type_name(p.type());
  if (p.type().is_handle()) return text;
  Expr self = Variable::make(p.type(), p.name(), p), least = folded(p.min_value()),
       most = folded(p.max_value());
  auto add = [&](const string &word, const Expr &value) {
    if (value.defined() && is_const(value)) text += " " + word + " " + one_line(constant(value));
  };
  auto within = [&](const Expr &value) {
    bool is_outside = value.defined() && ((least.defined() && can_prove(value < least)) ||
                                          (most.defined() && can_prove(value > most)));
    return is_outside ? Expr() : folded(value);
  };
  add("=", within(p.default_value()));
  if (!p.type().is_bool()) add("min", least), add("max", most);
  if (!p.estimate().defined() || !p.default_value().defined() ||
      !can_prove(p.estimate() == p.default_value()))
    add("~", within(p.estimate()));
  if (least.defined() && !is_const(least))
    add_assertion(self >= least, quoted(formal.name + " is too small"));
  if (most.defined() && !is_const(most))
    add_assertion(self <= most, quoted(formal.name + " is too large"));
  return text;
}

string Translator::declaration(const Formal &formal) {
  const Entity *e = formal.buffer;
  string text = (e && e->is_in_place ? "inout " : "") + formal.name + ": ";
  if (e) {
    string types, dimensions;
    for (const Parameter &p : e->buffers) {
      if (p.type().is_handle()) throw Refusal("'" + e->declared + "' is a buffer of pointers");
      types += (types.empty() ? "" : ", ") + type_name(p.type());
    }
    for (int d = 0; d < e->buffers[0].dimensions(); d++)
      dimensions += (d ? ", " : "") + dimension(formal, d);
    text += (e->buffers.size() > 1 ? "(" + types + ")" : types) + "[" + dimensions + "]";
    int alignment = e->buffers[0].host_alignment();
    if (e->buffers.size() == 1 && alignment > e->buffers[0].type().bytes())
      text += " align " + std::to_string(std::min(alignment, MOST_ALIGNMENT));
  } else {
    text += scalar(formal);
  }
  const string &declared = e ? e->declared : formal.scalar.name();
  return declared == formal.name ? text : text + " as " + quoted(declared);
}

string Translator::signature(const string &name) {
  preamble.clear();
  for (Entity &e : entities) e.shaped_by.clear();
  string sides[2][2]; // Inputs and outputs, on one line or on one each.
  for (int side = 0; side < 2; side++) {
    for (const Formal &formal : side ? outputs : inputs) {
      string text = declaration(formal);
      sides[side][0] += (sides[side][0].empty() ? "" : ", ") + text;
      sides[side][1] += "\n  " + text + ",";
    }
    if (!sides[side][1].empty()) sides[side][1] += "\n";
  }
  Context c = {globals};
  for (const Stmt &requirement : pipeline.requirements()) {
    const auto *check = requirement.as<AssertStmt>();
    add_assertion(check->condition, message(check->message, c)->text);
  }
  string text;
  for (int form = 0; form < 2 && (!form || text.size() > LINE_WIDTH); form++)
    text = "pipeline " + name + "(" + sides[0][form] + ") -> (" + sides[1][form] + ") {";
  text += "\n";
  for (const Term *statement : preamble) text += in_lines(terms.with_lets(statement, globals), 2);
  return text;
}

} // namespace weft
