// Lists a pipeline's arguments and functions, decides how each will be written, and names them.
#include "compiler/integration/halide/plugin/translator.h"

namespace weft {
namespace {

bool is_numbered(const string &name, const string &stem) {
  return name.size() > stem.size() && !name.compare(0, stem.size(), stem) &&
         name.find_first_not_of("0123456789", stem.size()) == string::npos;
}

bool has_directives(const Definition &d) {
  if (!d.specializations().empty() || !d.schedule().splits().empty()) return true;
  for (const Dim &dim : d.schedule().dims())
    if (dim.for_type != ForType::Serial) return true;
  return false;
}

bool is_reordered(const Function &f) {
  const vector<StorageDim> &dims = f.schedule().storage_dims();
  return !std::equal(dims.begin(), dims.end(), f.args().begin(),
                     [](const StorageDim &d, const string &name) { return d.var == name; });
}

// Halide's library names a function after what made it.
bool is_from_library(const string &name) {
  static const std::set<string> names = {"sum",          "product",        "minimum",
                                         "maximum",      "argmin",         "argmax",
                                         "repeat_edge",  "repeat_image",   "constant_exterior",
                                         "mirror_image", "mirror_interior"};
  return names.count(given_name(name));
}

vector<Expr> expressions_of(const Entity &e) {
  if (e.role == Entity::BOUNDARY) return {e.boundary.read};
  vector<Expr> all;
  for (const Step &step : e.steps) {
    all.insert(all.end(), step.indices.begin(), step.indices.end());
    all.insert(all.end(), step.values.begin(), step.values.end());
    all.push_back(step.where);
    for (const ReductionVariable &r : step.ranges) all.insert(all.end(), {r.min, r.extent});
  }
  return all;
}

// The name of the one pure variable that an index uses, or nothing.
string sole_variable(const Expr &index) {
  std::set<string> names;
  for (const Expr &node : nodes_of({index}))
    if (const auto *v = node.as<Variable>();
        v && !v->param.defined() && v->name.find('$') == string::npos)
      names.insert(v->name);
  return names.size() == 1 ? given_name(*names.begin()) : "";
}

// A short last dimension that only constants index is likely a picture's channels.
void name_channels(Entity &input) {
  vector<string> &names = input.coordinates;
  auto typical = names.size() == 3 ? as_const_int(input.buffers[0].extent_constraint_estimate(2))
                                   : std::nullopt;
  if (typical && *typical <= 4 && names[2].empty() && !std::count(names.begin(), names.end(), "c"))
    names[2] = "c";
}

void complete(vector<string> &coordinates, Names names) {
  for (string &name : coordinates)
    if (!name.empty()) name = names.fresh(name);
  for (string &name : coordinates)
    for (const char *usual : {"x", "y", "z", "w", "d"})
      if (name.empty() && (!names.has(usual) || *usual == 'd')) name = names.fresh(usual);
}

} // namespace

string given_name(const string &name) {
  for (const char *stem : {"f", "v", "r", "b", "_"})
    if (is_numbered(name, stem)) return "";
  string plain = name;
  for (size_t at; (at = plain.find('$')) != string::npos;)
    plain.erase(at, plain.find_first_not_of("0123456789", at + 1) - at);
  return is_numbered(plain, "lambda_") ? "" : plain;
}

bool has_directives(const Function &f) {
  if (!f.schedule().compute_level().is_inlined()) return true;
  if (f.has_pure_definition() && has_directives(f.definition())) return true;
  return std::any_of(f.updates().begin(), f.updates().end(),
                     [](const Definition &d) { return has_directives(d); });
}

string coordinate(const Entity &e, const string &variable) {
  const vector<string> &args = e.function.args();
  return e.coordinates.at(std::find(args.begin(), args.end(), variable) - args.begin());
}

vector<string> storage_order(const Entity &e) {
  vector<string> order;
  for (const StorageDim &d : e.function.schedule().storage_dims())
    order.push_back(coordinate(e, d.var));
  return order;
}

string type_name(Type type) {
  if (type.lanes() > 1) throw Refusal("it has a value of a vector type");
  if (type.is_handle()) return "pointer";
  if (type.is_bool()) return "bool";
  const char *kind = type.is_bfloat() ? "bf" : type.is_float() ? "f" : type.is_int() ? "i" : "u";
  if (type.bits() < 8 || type.bits() & (type.bits() - 1))
    throw Refusal("it has a value of " + std::to_string(type.bits()) + " bits");
  return kind + std::to_string(type.bits());
}

Entity *Translator::entity_of(const Function &f) {
  Entity *&e = functions[f.name()];
  if (e && !e->function.same_as(f)) throw Refusal("two Funcs are called '" + f.name() + "'");
  if (e) return e;
  e = &entities.emplace_back();
  e->function = f;
  e->function.lock_loop_levels();
  return e;
}

// Null unless it reads a function or an input.
Entity *Translator::callee_of(const Expr &call) {
  const auto *op = call.as<Call>();
  // An update that rfactor() made reads its own function by name alone.
  if (op && op->call_type == Call::Halide)
    return op->func.defined() ? entity_of(Function(op->func)) : functions.at(op->name);
  if (!op || op->call_type != Call::Image || !op->param.defined()) return nullptr;
  auto found = buffers.find(op->param.name());
  if (found == buffers.end()) throw Refusal("'" + op->param.name() + "' is not one of its inputs");
  return found->second;
}

void Translator::add_arguments(AbstractGenerator &generator) {
  auto declare = [&](Entity *e, const string &name) {
    e->declared = name;
    e->name = globals.fresh(name);
    for (const Parameter &p : e->buffers) buffers[p.name()] = e;
    return Formal{{}, e->name, e};
  };
  for (const auto &info : generator.arginfos()) {
    if (info.dir == ArgInfoDirection::Input) {
      for (const Parameter &p : generator.input_parameter(info.name)) {
        Entity *e = p.is_buffer() ? &entities.emplace_back() : nullptr;
        if (e) e->role = Entity::INPUT, e->buffers = {p}, e->coordinates.resize(p.dimensions());
        inputs.push_back(e ? declare(e, p.name()) : Formal{p, globals.fresh(p.name()), nullptr});
      }
      continue;
    }
    vector<Func> funcs = generator.output_func(info.name);
    for (size_t i = 0; i < funcs.size(); i++) {
      Entity *e = entity_of(funcs[i].function());
      if (e->is_output) throw Refusal("the Func '" + funcs[i].name() + "' is two of its outputs");
      e->is_output = true;
      e->buffers = e->function.output_buffers();
      outputs.push_back(declare(e, info.name + (funcs.size() > 1 ? "_" + std::to_string(i) : "")));
    }
  }
}

void Translator::classify(Entity &e) {
  const Function &f = e.function;
  if (f.extern_function_name() == "halide_buffer_copy") {
    // This is what copy_to_host() and copy_to_device() leave of a definition.
    Expr read = f.extern_definition_proxy_expr();
    e.steps = {{read.as<Call>()->args, {read}, const_true(), {}, {}}};
    return;
  }
  if (f.has_extern_definition()) {
    e.role = Entity::EXTERN;
    return;
  }
  if (!f.has_pure_definition()) throw Refusal("the Func '" + f.name() + "' has no definition");
  e.steps = {step_of(f.definition())};
  for (const Definition &d : f.updates()) e.steps.push_back(step_of(d));
  string given = given_name(f.name());
  if (has_directives(f) && !given.empty() && !is_from_library(given)) scheduled.insert(given);
  bool is_scheduled = has_directives(f) || scheduled.count(given);
  bool may_vanish = !e.is_output && !(keeps_schedule && is_scheduled);
  Expr copied = copied_by(f);
  if (may_vanish && copied.defined() && !is_reordered(f) &&
      (given.empty() || copied.as<Call>()->call_type == Call::Image)) {
    e.role = Entity::ALIAS;
    e.source = callee_of(copied);
  } else if (auto b = boundary_of(f)) {
    e.role = Entity::BOUNDARY;
    e.boundary = *b;
    e.source = callee_of(b->read);
  } else if (!e.is_output && !is_scheduled) {
    find_reduction(e);
  }
}

void Translator::visit(Entity &e, std::set<const Entity *> &seen) {
  if (e.role == Entity::INPUT || !seen.insert(&e).second) return;
  classify(e);
  vector<Entity *> callees;
  for (const Expr &node : nodes_of(expressions_of(e))) {
    callees.push_back(callee_of(node));
    const auto *op = node.as<Call>();
    if (op && op->is_extern()) globals.add(op->name);
    if (op && op->image.defined() && !tables.count(op->name))
      tables[op->name].first =
          globals.fresh(given_name(op->name).empty() ? "table" : given_name(op->name));
  }
  if (e.role == Entity::EXTERN) globals.add(e.function.extern_function_name());
  for (const ExternFuncArgument &a : e.function.extern_arguments())
    if (a.is_func()) callees.push_back(entity_of(Function(a.func)));
  for (Entity *callee : callees) {
    if (!callee || callee == &e) continue;
    callee->readers.insert(&e);
    visit(*callee, seen);
  }
  while (e.source && e.source->role == Entity::ALIAS) e.source = e.source->source;
  order.push_back(&e);
}

// The generator's own names go first, so that none loses its place to a made-up one.
void Translator::name_functions() {
  for (Entity *e : order) {
    const Entity *reader = e->readers.size() == 1 ? *e->readers.begin() : nullptr;
    string given = given_name(e->function.name());
    // As in `f(x) = sum(e, "f")`, the name may add nothing.
    if (!e->reduction.empty() && reader && reader->role == Entity::PLAIN &&
        (is_from_library(given) ||
         (!given.empty() && given == given_name(reader->function.name()))))
      e->role = Entity::REDUCTION;
  }
  for (bool is_made_up : {false, true}) {
    for (Entity *e : order) {
      if (!e->name.empty() || e->role == Entity::ALIAS || e->role == Entity::REDUCTION) continue;
      string given = given_name(e->function.name());
      if (!given.empty() && !is_from_library(given))
        e->name = globals.fresh(given);
      else if (is_made_up && e->role == Entity::BOUNDARY)
        e->name = globals.fresh(e->source->name + "_padded");
      else if (is_made_up)
        e->name = globals.numbered(given.empty() ? "f" : given + "_");
    }
  }
}

// An input's dimensions are named after the variables that index them.
void Translator::name_coordinates() {
  for (Entity *e : order) {
    for (const string &name : e->function.args()) e->coordinates.push_back(given_name(name));
    for (const Expr &node : nodes_of(expressions_of(*e))) {
      Entity *read = callee_of(node);
      while (read && read->source) read = read->source;
      for (size_t d = 0; read && read->role == Entity::INPUT && d < read->coordinates.size(); d++) {
        vector<string> &known = read->coordinates;
        string name = sole_variable(node.as<Call>()->args[d]);
        if (known[d].empty() && !std::count(known.begin(), known.end(), name)) known[d] = name;
      }
    }
  }
  for (const Formal &input : inputs)
    if (input.buffer) name_channels(*input.buffer), complete(input.buffer->coordinates, globals);
  for (Entity *e : order) {
    if (e->source && !e->is_output) e->coordinates = e->source->coordinates;
    complete(e->coordinates, globals);
  }
}

Translator::Translator(AbstractGenerator &generator, bool keeps_schedule,
                       std::set<string> &scheduled)
    : pipeline(generator.build_pipeline()), target(generator.context().target()),
      keeps_schedule(keeps_schedule), scheduled(scheduled) {
  add_arguments(generator);
  std::set<const Entity *> seen;
  for (const Formal &output : outputs) visit(*output.buffer, seen);
  name_functions();
  name_coordinates();
}

} // namespace weft
