// Translates each function: its definition and updates, or the template that it is an instance of.
#include "compiler/integration/halide/plugin/translator.h"

namespace weft {
namespace {

bool has_undef(const Expr &e) {
  const auto *choice = e.as<Select>();
  return choice ? has_undef(choice->true_value) || has_undef(choice->false_value)
                : is_undef(without_hints(e));
}

bool has_undef(const Step &step) {
  return std::any_of(step.values.begin(), step.values.end(),
                     [](const Expr &e) { return has_undef(e); });
}

Expr replace_undef(const Expr &e, const Expr &value) {
  const auto *choice = e.as<Select>();
  if (!has_undef(e)) return e;
  if (!choice) return value;
  return Select::make(choice->condition, replace_undef(choice->true_value, value),
                      replace_undef(choice->false_value, value));
}

// Halide skips the store of an undef, so the point keeps its value.
void skip_undefs(const Function &f, Step &step) {
  for (const Select *s; step.values.size() == 1 && (s = step.values[0].as<Select>());) {
    bool skips_true = is_undef(s->true_value);
    if (skips_true == is_undef(s->false_value)) break;
    step.where = step.where && (skips_true ? !s->condition : s->condition);
    step.values[0] = Expr(skips_true ? s->false_value : s->true_value);
  }
  for (int i = 0; i < f.outputs(); i++)
    step.values[i] = replace_undef(step.values[i], Call::make(f, step.indices, i));
}

// "r$x" is the first variable of the RDom r, which is just r if it has no other.
string range_name(const string &name, bool is_alone) {
  size_t split = name.rfind('$');
  if (name.find('.') != string::npos || split == string::npos) {
    string last = name.substr(name.rfind('.') + 1);
    // That of a buffer is called "input.x$r".
    return last.size() == 3 && last[1] == '$' ? "r" + last.substr(0, 1)
           : given_name(last).empty()         ? "r"
                                              : given_name(last);
  }
  string domain = given_name(name.substr(0, split));
  return (domain.empty() ? "r" : domain) + (is_alone ? "" : name.substr(split + 1));
}

// As in "[x, y, c] order (c, x, y)". An extern may count on that order, so it is not left to the
// schedule. An output's extern writes the caller's buffer, whose stride of 1 tells it.
string layout_of(const Entity &e) {
  vector<string> order = e.coordinates;
  if (e.role != Entity::INPUT && !e.is_output) order = storage_order(e);
  for (size_t d = 0; e.is_output && d < order.size(); d++)
    if (Expr stride = e.buffers[0].stride_constraint(static_cast<int>(d)); is_const_one(stride))
      std::rotate(order.begin(), order.begin() + d, order.begin() + d + 1);
  return "[" + joined(e.coordinates) + "]" +
         (order == e.coordinates ? "" : " order (" + joined(order) + ")");
}

} // namespace

Parts Translator::indices(const vector<Expr> &list, Context &c) {
  bool was_index = std::exchange(c.is_index, true);
  Parts parts;
  for (const Expr &e : list) parts.push_back(term(e, c));
  c.is_index = was_index;
  return parts;
}

const Term *Translator::tuple(const vector<Expr> &values, Context &c) {
  if (values.size() == 1) return typed(values[0], c);
  const auto *first = values[0].as<Select>();
  vector<Expr> arms[2];
  for (const Expr &value : values) {
    const auto *choice = value.as<Select>();
    if (!first || !choice || !graph_equal(choice->condition, first->condition)) break;
    arms[0].push_back(choice->true_value);
    arms[1].push_back(choice->false_value);
  }
  if (first && arms[0].size() == values.size())
    return terms.call("select", {term(first->condition, c), tuple(arms[0], c), tuple(arms[1], c)});
  Parts parts;
  for (const Expr &e : values) parts.push_back(typed(e, c));
  auto whole = tuples.find(parts);
  return whole != tuples.end() ? whole->second : terms.call("", parts, Term::PIECE);
}

void Translator::bind_ranges(Step &step, Context &c) {
  for (const ReductionVariable &r : step.ranges) {
    step.loops[r.var] = c.names.fresh(range_name(r.var, step.ranges.size() == 1));
    c.variables[r.var] = terms.atom(step.loops[r.var], Term::VARIES | Term::NAMED);
  }
}

const Term *Translator::ranged(const Term *value, const Step &step, Context &c) {
  const Term *t = terms.scope(value);
  for (const ReductionVariable &r : step.ranges)
    t = terms.infix(
        t, &r == step.ranges.data() ? "over" : ",",
        terms.infix(c.variables.at(r.var), "in", range(r.min, r.extent, c), Term::PIECE),
        Term::PIECE);
  const Term *where = term(step.where, c);
  return where->text == "true" ? t : terms.infix(t, "where", terms.scope(where), Term::PIECE);
}

const Term *Translator::reduction(Entity &e, const Parts &point, const Context &outer) {
  Context c = {outer.names};
  for (size_t d = 0; d < point.size(); d++) c.variables[e.function.args()[d]] = point[d];
  // The point may hold another reduction. Equal terms are shared, so their variables must differ.
  c.names.add_used(point);
  bind_ranges(e.steps[1], c);
  return terms.call(e.reduction, {ranged(typed(e.term, c), e.steps[1], c)});
}

Context Translator::context_of(const Entity &e, Step &step) {
  Context c = {globals};
  for (size_t d = 0; d < e.coordinates.size(); d++) {
    const string &name = e.function.args()[d];
    c.names.add(step.loops[name] = e.coordinates[d]);
    c.variables[name] = terms.atom(e.coordinates[d], Term::VARIES | Term::NAMED);
  }
  bind_ranges(step, c);
  return c;
}

const Term *Translator::update(Entity &e, Step &step) {
  skip_undefs(e.function, step);
  Context c = context_of(e, step);
  Parts point = indices(step.indices, c);
  for (size_t d = 0; d < point.size(); d++) {
    // Weft takes the first index that is a name alone for the pure one, as the first y in f(y, y).
    const auto &later = e.coordinates;
    if (std::count(later.begin() + static_cast<int>(d) + 1, later.end(), point[d]->text))
      point[d] = terms.infix(point[d], "+", constant(0));
    point[d] = terms.scope(point[d]);
  }
  const Expr &value = step.values[0];
  vector<Expr> operands = operands_of(value);
  const char *op = value.as<Add>()   ? "+="
                   : value.as<Sub>() ? "-="
                   : value.as<Mul>() ? "*="
                                     : nullptr;
  bool accumulates = op && step.values.size() == 1 &&
                     is_call_at(operands[0], e.function, step.indices, 0) &&
                     value.type().bits() >= (value.type().is_float() ? 32 : 8);
  const Term *right = accumulates               ? term(operands[1], c)
                      : step.values.size() == 1 ? term(value, c)
                                                : tuple(step.values, c);
  return terms.infix(terms.call(e.name, point, Term::PIECE), accumulates ? op : "=",
                     ranged(right, step, c));
}

const Term *Translator::boundary(const Entity &e) {
  const Boundary &b = e.boundary;
  Context c = {globals};
  Parts parts = {terms.atom(e.source->name, Term::VARIES)}, ranges;
  if (!b.outside.empty())
    parts.push_back(
        terms.scope(b.outside.size() == 1 ? term(b.outside[0], c) : tuple(b.outside, c)));
  bool is_whole = e.source->role == Entity::INPUT && b.ranges.size() == e.coordinates.size();
  for (const Range &r : b.ranges) {
    ranges.push_back(r.min.defined() ? range(r.min, r.extent, c) : terms.atom("_"));
    is_whole = is_whole && ranges.back()->text ==
                               field(*e.source, static_cast<int>(ranges.size()) - 1, "")->text;
  }
  if (!is_whole) parts.insert(parts.end(), ranges.begin(), ranges.end());
  return terms.infix(terms.atom(e.name), "=", terms.call(b.kind, parts, Term::PIECE));
}

const Term *Translator::extern_stage(const Entity &e) {
  const Function &f = e.function;
  if (!e.is_output && !f.schedule().bounds().empty())
    throw Refusal(
        "its extern may count on the region that bound() gives, which Weft cannot promise");
  Context c = {globals};
  Parts parts;
  auto add = [](string &list, const string &name, Type type, const Entity *buffer) {
    list += (list.empty() ? "" : ", ") + name + ": " + type_name(type) +
            (buffer ? layout_of(*buffer) : "");
  };
  string takes, gives;
  vector<ExternFuncArgument> in_c;
  const Expr buffer = Variable::make(type_of<halide_buffer_t *>(), "buffer");
  for (const ExternFuncArgument &a : f.extern_arguments()) {
    string name = "a" + std::to_string(parts.size());
    in_c.emplace_back(a.is_expr() ? a.expr : buffer);
    if (a.is_expr()) {
      Expr value = substitute_in_all_lets(a.expr);
      for (const Expr &node : nodes_of({value}))
        if (callee_of(node))
          throw Refusal(
              "it passes its extern a scalar that is read from a buffer; pass the buffer");
      add(takes, name, value.type(), nullptr);
      parts.push_back(terms.scope(external_argument(value, c)));
      continue;
    }
    if (a.is_buffer())
      throw Refusal("it passes an embedded Buffer to its extern; make that an input");
    const Entity *source =
        a.is_func() ? entity_of(Function(a.func)) : buffers.at(a.image_param.name());
    if (source->role == Entity::ALIAS) source = source->source;
    if (source->role != Entity::INPUT && source->function.outputs() > 1)
      throw Refusal("it passes a tuple to its extern");
    add(takes, name,
        source->role == Entity::INPUT ? source->buffers[0].type()
                                      : source->function.output_types()[0],
        source);
    parts.push_back(terms.atom(source->name, Term::VARIES));
  }
  for (int i = 0; i < f.outputs(); i++) {
    add(gives, "out" + std::to_string(i), f.output_types()[i], &e);
    in_c.emplace_back(buffer);
  }
  NameMangling mangling = f.extern_definition_name_mangling();
  bool is_mangled =
      mangling == NameMangling::CPlusPlus ||
      (mangling == NameMangling::Default && target.has_feature(Target::CPlusPlusMangling));
  string name = symbol(f.extern_function_name(), is_mangled, Int(32), in_c);
  bool is_on_gpu = f.extern_function_device_api() != DeviceAPI::Host;
  declarations[name] =
      string(is_on_gpu ? "extern gpu " : "extern ") + name + "(" + takes + ") -> (" + gives + ")\n";
  return terms.infix(terms.atom(e.name), "=", terms.call(name, parts, Term::PIECE));
}

void Translator::add_statements(Entity &e, Parts &statements) {
  if (e.role == Entity::BOUNDARY) statements.push_back(boundary(e));
  if (e.role == Entity::EXTERN) statements.push_back(extern_stage(e));
  if (e.role != Entity::PLAIN) return;
  Step &first = e.steps[0];
  if (e.is_output && has_undef(first)) {
    if (first.values.size() > 1)
      throw Refusal("it is a tuple that is updated in place, which no Weft output can be");
    e.is_in_place = true;
    e.first_update = is_undef(first.values[0]);
  } else {
    if (has_undef(first) && e.steps.size() == 1 &&
        e.function.schedule().compute_level().is_inlined())
      throw Refusal("it is inline, and its undef() would skip the stores of what reads it");
    // No point may be read before it is written, so any value will do.
    for (Expr &value : first.values) value = replace_undef(value, make_zero(value.type()));
    Context c = context_of(e, first);
    Parts point = indices(first.indices, c);
    const Term *value = e.reduction.empty() ? tuple(first.values, c) : reduction(e, point, c);
    statements.push_back(
        terms.infix(terms.call(e.name, point, Term::PIECE), "=", terms.scope(value)));
  }
  for (size_t i = e.first_update; e.reduction.empty() && i < e.steps.size(); i++)
    statements.push_back(update(e, e.steps[i]));
}

string Translator::body() {
  Parts statements;
  for (Entity *e : order) {
    try {
      add_statements(*e, statements);
    } catch (const Refusal &r) {
      throw Refusal("the Func '" + e->function.name() + "' cannot be translated: " + r.what());
    }
  }
  statements.insert(statements.begin(), preamble.begin(), preamble.end());
  Names names = globals;
  for (const Entity &e : entities) {
    for (const string &coordinate : e.coordinates) names.add(coordinate);
    for (const Step &step : e.steps)
      for (const auto &loop : step.loops) names.add(loop.second);
  }
  string text;
  for (const Term *statement : terms.with_uniform_lets(statements, names))
    text += in_lines(terms.with_lets(statement, names), 2);
  return text;
}

} // namespace weft
