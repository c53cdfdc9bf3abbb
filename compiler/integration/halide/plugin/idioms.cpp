// Recognises what Halide's library has written out: boundary conditions, reductions and
// approximations. Each pattern is made by calling that library, so none is spelled out here.
#include "compiler/integration/halide/plugin/translator.h"

namespace weft {
namespace {

template <typename... Kinds> bool add_pair(const Expr &e, vector<Expr> &list) {
  auto take = [&](auto *op) { return op && (list = {op->a, op->b}, true); };
  return (take(e.as<Kinds>()) || ...);
}

// Finds the values of a pattern's variables.
struct Match {
  std::map<string, Expr> found;
  std::set<std::pair<const IRNode *, const IRNode *>> seen;

  bool operator()(const Expr &pattern, const Expr &e) {
    if (!seen.insert({pattern.get(), e.get()}).second) return true;
    if (pattern.type() != e.type()) return false;
    if (const auto *v = pattern.as<Variable>())
      return graph_equal(found.insert({v->name, e}).first->second, e);
    if (pattern->node_type != e->node_type) return false;
    if (pattern.as<Call>() && pattern.as<Call>()->name != e.as<Call>()->name) return false;
    vector<Expr> a = operands_of(pattern), b = operands_of(e);
    if (a.empty()) return equal(pattern, e);
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), std::ref(*this));
  }
};

void add_nodes(const Expr &e, std::set<const IRNode *> &seen, vector<Expr> &list) {
  if (!e.defined() || !seen.insert(e.get()).second) return;
  for (const Expr &operand : operands_of(e)) add_nodes(operand, seen, list);
  list.push_back(e);
}

bool are_equal(const vector<Expr> &a, const vector<Expr> &b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Expr &x, const Expr &y) { return graph_equal(x, y); });
}

bool is_read(const Expr &e) {
  const auto *call = e.as<Call>();
  return call && (call->call_type == Call::Halide ||
                  (call->call_type == Call::Image && call->param.defined()));
}

bool is_uniform(const Expr &e) {
  for (const Expr &node : nodes_of({e})) {
    const auto *v = node.as<Variable>();
    const auto *call = node.as<Call>();
    if (v && !v->param.defined() && !v->image.defined()) return false;
    if (call && call->call_type != Call::PureIntrinsic && call->call_type != Call::PureExtern)
      return false;
  }
  return true;
}

// The call of which each value is the element of the same number, or undefined.
Expr whole_read(const vector<Expr> &values) {
  if (!is_read(values[0])) return {};
  const auto *first = values[0].as<Call>();
  if (first->call_type == Call::Image) return values.size() == 1 ? values[0] : Expr();
  Function source(first->func);
  bool is_whole = source.outputs() == static_cast<int>(values.size());
  for (int i = 0; is_whole && i < source.outputs(); i++)
    is_whole = is_call_at(values[i], source, first->args, i);
  return is_whole ? values[0] : Expr();
}

// The index that each kind reads for the coordinate x, in a range of n from lo.
const std::map<string, Expr> &folded_indices() {
  static const std::map<string, Expr> patterns = [] {
    Func f;
    f(Var("x")) = 0;
    Region region = {{Param<int>("lo"), Param<int>("n")}};
    auto index = [](const Func &g) {
      return step_of(g.function().definition()).values[0].as<Call>()->args[0];
    };
    using namespace BoundaryConditions;
    return std::map<string, Expr>{{"repeat_edge", index(repeat_edge(f, region))},
                                  {"repeat_image", index(repeat_image(f, region))},
                                  {"mirror_image", index(mirror_image(f, region))},
                                  {"mirror_interior", index(mirror_interior(f, region))}};
  }();
  return patterns;
}

std::optional<Boundary> folding_of(const Step &step, const string &kind) {
  Boundary b = {kind, whole_read(step.values), {}, {}};
  if (!b.read.defined() || b.read.as<Call>()->args.size() != step.indices.size()) return {};
  for (size_t d = 0; d < step.indices.size(); d++) {
    const Expr &index = b.read.as<Call>()->args[d];
    if (graph_equal(index, step.indices[d])) continue;
    Match match = {{{"x", step.indices[d]}}, {}};
    if (!match(folded_indices().at(kind), index)) return {};
    if (!is_uniform(match.found["lo"]) || !is_uniform(match.found["n"])) return {};
    b.ranges.resize(d);
    b.ranges.emplace_back(match.found["lo"], match.found["n"]);
  }
  return b.ranges.empty() ? std::nullopt : std::optional(b);
}

// Each element is select(outside, constant, an element of a repeat_edge).
std::optional<Boundary> exterior_of(const Step &step) {
  std::optional<Boundary> b;
  vector<Expr> outside;
  for (const Expr &value : step.values) {
    const auto *choice = value.as<Select>();
    if (!choice) return {};
    Expr inside = without_hints(choice->false_value);
    const auto *call = inside.as<Call>();
    if (!call || call->call_type != Call::Halide || !is_uniform(choice->true_value)) return {};
    Function edge(call->func);
    edge.lock_loop_levels();
    if (!edge.is_pure() || has_directives(edge) ||
        edge.outputs() != static_cast<int>(step.values.size()) ||
        !is_call_at(inside, edge, step.indices, static_cast<int>(outside.size())))
      return {};
    std::optional<Boundary> own = folding_of(step_of(edge.definition()), "repeat_edge");
    if (!own || (b && !graph_equal(b->read, own->read))) return {};
    Func shaped;
    shaped(step.indices) = 0;
    Func model = BoundaryConditions::constant_exterior(shaped, Expr(0), own->ranges);
    if (!graph_equal(step_of(model.function().definition()).values[0].as<Select>()->condition,
                     choice->condition))
      return {};
    b = own;
    outside.push_back(choice->true_value);
  }
  if (b) b->kind = "constant_exterior", b->outside = outside;
  return b;
}

bool reads(const Expr &e, const Function &f) {
  for (const Expr &node : nodes_of({e}))
    if (node.as<Call>() && node.as<Call>()->name == f.name()) return true;
  return false;
}

// Halide's gives position 0 if no term wins, and Weft's the first step's.
void find_best(Entity &e, const Step &first, const Step &step) {
  size_t count = step.ranges.size();
  const auto *last = step.values.back().as<Select>();
  if (step.values.size() != count + 1 || !last || !is_const_one(step.where)) return;
  vector<Expr> compared = operands_of(last->condition);
  bool is_max = last->condition.as<GT>();
  Type type = last->type;
  if ((!is_max && !last->condition.as<LT>()) || !graph_equal(compared[0], last->true_value) ||
      !graph_equal(compared[1], last->false_value) ||
      !equal(first.values.back(), is_max ? type.min() : type.max()))
    return;
  for (size_t i = 0; i <= count; i++) {
    const auto *choice = step.values[i].as<Select>();
    if (!choice || !graph_equal(choice->condition, last->condition) ||
        !is_call_at(choice->false_value, e.function, step.indices, static_cast<int>(i)))
      return;
    const auto *position = choice->true_value.as<Variable>();
    if (i < count && (!position || position->name != step.ranges[i].var ||
                      !is_const_zero(first.values[i]) || !is_const_zero(step.ranges[i].min)))
      return;
  }
  e.reduction = is_max ? "argmax" : "argmin";
  e.term = last->true_value;
}

void find_fold(Entity &e, const Expr &first, const Step &step) {
  const Expr &value = step.values[0];
  vector<Expr> operands = operands_of(value);
  if (operands.size() != 2 || !is_call_at(operands[0], e.function, step.indices, 0)) return;
  e.term = operands[1];
  e.reduction = value.as<Add>() && is_const_zero(first)               ? "sum"
                : value.as<Mul>() && is_const_one(first)              ? "product"
                : value.as<Max>() && equal(first, value.type().min()) ? "maximum"
                : value.as<Min>() && equal(first, value.type().max()) ? "minimum"
                                                                      : "";
}

} // namespace

vector<Expr> operands_of(const Expr &e) {
  vector<Expr> list;
  if (const auto *op = e.as<Call>()) return op->args;
  if (const auto *op = e.as<Cast>()) return {op->value};
  if (const auto *op = e.as<Reinterpret>()) return {op->value};
  if (const auto *op = e.as<Not>()) return {op->a};
  if (const auto *op = e.as<Select>()) return {op->condition, op->true_value, op->false_value};
  add_pair<Add, Sub, Mul, Div, Mod, Min, Max, EQ, NE, LT, LE, GT, GE, And, Or>(e, list);
  return list;
}

vector<Expr> nodes_of(const vector<Expr> &roots) {
  std::set<const IRNode *> seen;
  vector<Expr> list;
  for (const Expr &root : roots) add_nodes(root, seen, list);
  return list;
}

Expr without_hints(Expr e) {
  while (const Call *hint =
             Call::as_intrinsic(e, {Call::likely, Call::likely_if_innermost, Call::memoize_expr}))
    e = Expr(hint->args[0]);
  return e;
}

bool is_call_at(const Expr &e, const Function &f, const vector<Expr> &indices, int element) {
  const auto *call = e.as<Call>();
  return call && call->call_type == Call::Halide && call->name == f.name() &&
         call->value_index == element && are_equal(call->args, indices);
}

Step step_of(const Definition &definition) {
  Step step = {definition.args(),
               definition.values(),
               substitute_in_all_lets(definition.predicate()),
               definition.schedule().rvars(),
               {}};
  for (Expr &e : step.indices) e = substitute_in_all_lets(e);
  for (Expr &e : step.values) e = substitute_in_all_lets(e);
  for (ReductionVariable &r : step.ranges)
    r = {r.var, substitute_in_all_lets(r.min), substitute_in_all_lets(r.extent)};
  return step;
}

Expr copied_by(const Function &f) {
  if (!f.is_pure()) return {};
  Expr read = whole_read(f.values());
  return read.defined() && are_equal(read.as<Call>()->args, f.definition().args()) ? read : Expr();
}

std::optional<Boundary> boundary_of(const Function &f) {
  if (!f.is_pure()) return {};
  Step step = step_of(f.definition());
  for (const auto &[kind, pattern] : folded_indices())
    if (auto b = folding_of(step, kind)) return b;
  return exterior_of(step);
}

void find_reduction(Entity &entity) {
  if (entity.steps.size() != 2) return;
  const Step &first = entity.steps[0], &step = entity.steps[1];
  // Weft would reduce 16-bit floats in f32.
  Type type = step.values.back().type();
  if (step.ranges.empty() || !are_equal(first.indices, step.indices) || type.is_bool() ||
      (type.is_float() && type.bits() == 16))
    return;
  step.values.size() == 1 ? find_fold(entity, first.values[0], step)
                          : find_best(entity, first, step);
  if (reads(entity.term, entity.function) || reads(step.where, entity.function))
    entity.reduction.clear();
}

const Approximation *approximation_of(const Expr &e, Expr *argument) {
  static const vector<Approximation> all = [] {
    Expr x = Variable::make(Float(32), "x");
    vector<Approximation> list = {{"erf", erf(x)},
                                  {"halide_fast_exp", fast_exp(x)},
                                  {"halide_fast_log", fast_log(x)},
                                  {"halide_fast_sin", fast_sin(x)},
                                  {"halide_fast_cos", fast_cos(x)}};
    for (Approximation &a : list) a.pattern = substitute_in_all_lets(a.pattern);
    return list;
  }();
  for (const Approximation &a : all) {
    Match match;
    if (!match(a.pattern, e)) continue;
    *argument = match.found["x"];
    return &a;
  }
  return nullptr;
}

} // namespace weft
