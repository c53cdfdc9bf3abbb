// Translates Halide's calls: reads, embedded buffers, intrinsics, math and C functions.
#include "compiler/integration/halide/plugin/translator.h"

#include <cmath>

namespace weft {
namespace {

constexpr unsigned FROM_DATA = Term::VARIES | Term::NAMED;
// A source has at most a million tokens, and a value takes up to three.
constexpr size_t MOST_TABLE_VALUES = 300000;

template <typename... Kinds> Expr element_at(const Buffer<> &buffer, const vector<int> &point) {
  Expr value;
  auto read = [&](auto kind) {
    using Kind = decltype(kind);
    if (buffer.type() != type_of<Kind>()) return;
    memcpy(static_cast<void *>(&kind), buffer.raw_buffer()->address_of(point.data()), sizeof kind);
    if constexpr (std::is_integral_v<Kind>)
      value = make_const(buffer.type(), static_cast<int64_t>(kind));
    else
      value = make_const(buffer.type(), static_cast<double>(kind));
  };
  (read(Kinds{}), ...);
  if (!value.defined()) throw Refusal("it reads a Buffer of pointers");
  return value;
}

// Those that only rearrange other operations, or undefined.
Expr spelled_out(const Call *op, const Target &target) {
  const vector<Expr> &a = op->args;
  auto number = [&] { return *as_const_int(a[0]); };
  Type bits = UInt(op->type.bits());
  if (op->is_intrinsic(Call::if_then_else) && a.size() == 3) return Select::make(a[0], a[1], a[2]);
  if (op->is_intrinsic({Call::promise_clamped, Call::unsafe_promise_clamped})) {
    // Where the promise is kept this changes nothing, and it gives the same bounds.
    Expr below = a[2].defined() ? min(a[0], a[2]) : a[0];
    return a[1].defined() ? max(below, a[1]) : below;
  }
  if (op->is_intrinsic(Call::mod_round_to_zero))
    return op->type.is_int() ? a[0] - div_round_to_zero(a[0], a[1]) * a[1] : a[0] % a[1];
  if (op->is_intrinsic(Call::div_round_to_zero) && !op->type.is_int()) return a[0] / a[1];
  if (op->is_intrinsic(Call::extract_bits))
    return reinterpret(op->type, cast(bits, reinterpret(UInt(a[0].type().bits()), a[0]) >> a[1]));
  if (op->is_intrinsic(Call::concat_bits)) {
    Expr all;
    for (int i = 0, width = a[0].type().bits(); i < static_cast<int>(a.size()); i++) {
      Expr part = cast(bits, reinterpret(UInt(width), a[i]));
      all = i ? all | part << i * width : part;
    }
    return reinterpret(op->type, all);
  }
  // The ends of a float's range are its infinities.
  if (op->is_intrinsic(Call::saturating_cast) && op->type.is_float()) return cast(op->type, a[0]);
  if (op->is_intrinsic(Call::target_arch_is)) return make_bool(target.arch == number());
  if (op->is_intrinsic(Call::target_os_is)) return make_bool(target.os == number());
  if (op->is_intrinsic(Call::target_bits)) return target.bits;
  if (op->is_intrinsic(Call::target_has_feature))
    return make_bool(target.has_feature(static_cast<Target::Feature>(number())));
  if (op->is_intrinsic(Call::target_natural_vector_size))
    return target.natural_vector_size(a[0].type());
  return {};
}

// What print(a, b) joins into its line, or nothing if `e` is no such thing.
vector<Expr> printed_by(const Expr &e) {
  const Call *second = Call::as_intrinsic(e, {Call::return_second});
  const Call *print = second ? second->args[0].as<Call>() : nullptr;
  const Call *line = print && print->name == "halide_print"
                         ? Call::as_intrinsic(print->args[0], {Call::stringify})
                         : nullptr;
  vector<Expr> list;
  for (const Expr &part : line ? line->args : vector<Expr>{}) {
    // Halide has joined the strings with the spaces and the newline around them.
    const auto *s = part.as<StringImm>();
    size_t skip = s && !list.empty();
    if (!s || s->value.size() > skip + 1)
      list.push_back(s ? Expr(s->value.substr(skip, s->value.size() - skip - 1)) : part);
  }
  return list;
}

} // namespace

const Term *Translator::table(const Call *op, Context &c) {
  const Buffer<> &buffer = op->image;
  auto &[name, is_written] = tables.at(op->name);
  if (!std::exchange(is_written, true)) {
    table_values += buffer.number_of_elements();
    if (!buffer.number_of_elements()) throw Refusal("it reads an empty Buffer");
    if (table_values > MOST_TABLE_VALUES)
      throw Refusal("the embedded Buffers hold over " + std::to_string(MOST_TABLE_VALUES) +
                    " values; make '" + name + "' an input");
    vector<int> point(buffer.dimensions());
    std::function<const Term *(int)> rows = [&](int d) {
      if (d < 0)
        return constant(
            element_at<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                       uint64_t, float16_t, bfloat16_t, float, double>(buffer, point));
      Parts row;
      for (point[d] = buffer.dim(d).min(); point[d] <= buffer.dim(d).max(); point[d]++)
        row.push_back(rows(d - 1));
      return terms.make(Term::GROUP, "[", row, Term::PIECE);
    };
    preamble.push_back(terms.infix(terms.atom("let " + name), "=", rows(buffer.dimensions() - 1)));
  }
  const Term *t = terms.atom(name, Term::NAMED);
  for (int d = buffer.dimensions() - 1; d >= 0; d--) {
    const Term *index = term(op->args[d] - buffer.dim(d).min(), c);
    t = terms.infix(t, "", terms.make(Term::GROUP, "[", {index}, Term::PIECE), Term::PIECE);
  }
  return cast_to(op->type, t);
}

const Term *Translator::read(const Call *op, Context &c) {
  Entity *e = callee_of(op);
  if (e->role == Entity::ALIAS) e = e->source;
  Parts point = indices(op->args, c);
  const Term *t = e->role == Entity::REDUCTION ? reduction(*e, point, c)
                                               : terms.call(e->name, point, FROM_DATA);
  if (e->role == Entity::INPUT || e->function.outputs() == 1) return t;
  Parts elements;
  for (int i = 0; i < e->function.outputs(); i++)
    elements.push_back(terms.infix(t, "", terms.atom("." + std::to_string(i))));
  tuples[elements] = t;
  return elements[op->value_index];
}

const Term *Translator::fixed_point(const Call *op, Context &c) {
  const vector<Expr> &a = op->args;
  bool shifts = op->is_intrinsic({Call::shift_left, Call::shift_right, Call::widening_shift_left,
                                  Call::widening_shift_right, Call::rounding_shift_left,
                                  Call::rounding_shift_right});
  bool scales = op->is_intrinsic({Call::mul_shift_right, Call::rounding_mul_shift_right});
  if (!shifts && !scales &&
      !op->is_intrinsic({Call::widening_add, Call::widening_sub, Call::widening_mul,
                         Call::halving_add, Call::halving_sub, Call::rounding_halving_add,
                         Call::saturating_add, Call::saturating_sub}))
    return nullptr;
  if (op->type.is_float() || a[0].type().is_bool()) return nullptr;
  Parts parts = shifts                       ? Parts{firmly_typed(a[0], c)}
                : a[0].type() == a[1].type() ? alike({a[0], a[1]}, c)
                                             : Parts{firmly_typed(a[0], c), firmly_typed(a[1], c)};
  if (shifts || scales) {
    const Term *count = term(a.back(), c);
    parts.push_back(count->is(Term::NAMED) ? typed(a.back(), c) : count);
  }
  if (op->is_intrinsic({Call::shift_left, Call::shift_right}))
    return parts[1]->text == "0"
               ? parts[0]
               : terms.infix(parts[0], op->is_intrinsic(Call::shift_left) ? "<<" : ">>", parts[1]);
  return terms.call(op->name, parts);
}

const Term *Translator::interpolation(const Call *op, Context &c) {
  Type type = op->type;
  Expr weight = op->args[2];
  if (type.is_bool() || (type.is_float() && type.bits() == 16))
    return term(substitute_in_all_lets(lower_lerp(type, op->args[0], op->args[1], weight, target)),
                c);
  if (type.is_float() && weight.type().is_uint())
    weight = cast(type, weight) / cast(type, weight.type().max());
  Parts parts = alike({op->args[0], op->args[1]}, c);
  parts.push_back(weight.type() == type && type.is_float() ? term(weight, c)
                                                           : firmly_typed(weight, c));
  if (!type.is_float()) return terms.call("integer_lerp", parts);
  const Term *t = terms.call("lerp", parts);
  return weight.type().bits() > type.bits() ? cast_to(type, t) : t;
}

// Weft's covers a whole expression, so those of the operands are dropped.
const Term *Translator::strict(const Call *op, Context &c) {
  static const std::map<string, string> operators = {
      {"strict_add", "+"}, {"strict_sub", "-"}, {"strict_mul", "*"},
      {"strict_div", "/"}, {"strict_lt", "<"},  {"strict_le", "<="},
      {"strict_eq", "=="}, {"strict_min", "<"}, {"strict_max", ">"}};
  Parts parts = alike(op->args, c);
  for (const Term *&t : parts)
    if (t->text == "strict_float(") t = t->parts[0];
  const Term *t = terms.infix(parts[0], operators.at(op->name), parts[1]);
  if (op->is_intrinsic({Call::strict_min, Call::strict_max}))
    t = terms.call("select", {t, parts[0], parts[1]});
  return narrowed(op->type, terms.call("strict_float", {t}));
}

// The text of a failed requirement, or with no words its condition. A value becomes its source.
const Term *Translator::message(const Expr &error, Context &c) {
  string text;
  bool has_words = false;
  std::function<void(const Expr &)> add = [&](const Expr &e) {
    if (const auto *s = e.as<StringImm>())
      text += s->value, has_words |= s->value.find_first_not_of(" \n") != string::npos;
    else if (const Call *joined = Call::as_intrinsic(e, {Call::stringify}))
      std::for_each(joined->args.begin(), joined->args.end(), add);
    else
      text += term(e, c)->width < LINE_WIDTH ? one_line(term(e, c)) : "...";
  };
  vector<Expr> parts = operands_of(substitute_in_all_lets(error));
  for (; !parts.empty() && !has_words; parts.pop_back()) {
    text.clear();
    add(parts.back());
    text.erase(text.find_last_not_of(" \n") + 1);
  }
  return terms.atom(quoted(text.substr(0, 2 * LINE_WIDTH)));
}

const Term *Translator::effect(const Call *op, Context &c) {
  if (op->is_intrinsic(Call::require))
    return terms.call("require",
                      {term(op->args[0], c), firmly_typed(op->args[1], c), message(op->args[2], c)},
                      FROM_DATA);
  bool is_guarded = op->is_intrinsic(Call::if_then_else) && op->args.size() == 3;
  vector<Expr> shown = printed_by(is_guarded ? op->args[1] : op);
  if (shown.empty() || (is_guarded && !graph_equal(shown[0], op->args[2]))) return nullptr;
  Parts parts;
  if (is_guarded) parts.push_back(term(op->args[0], c));
  for (const Expr &e : shown)
    parts.push_back(e.as<StringImm>() ? terms.atom(quoted(e.as<StringImm>()->value))
                                      : firmly_typed(e, c));
  return terms.call(is_guarded ? "print_when" : "print", parts, FROM_DATA);
}

const Term *Translator::intrinsic(const Call *op, Context &c) {
  static const std::map<string, std::pair<string, string>> bitwise = {
      {"bitwise_and", {"&", "&&"}}, {"bitwise_or", {"|", "||"}}, {"bitwise_xor", {"^", "!="}}};
  const vector<Expr> &a = op->args;
  if (Expr bare = without_hints(op); !bare.same_as(op)) return term(bare, c);
  // Halide's own promises hold only under a split's guard, which itself may hold one.
  if (op->is_intrinsic(Call::promise_clamped) && !c.is_index) return term(a[0], c);
  if (const Term *t = effect(op, c)) return t;
  if (const Term *t = fixed_point(op, c)) return t;
  if (Expr e = spelled_out(op, target); e.defined()) return term(e, c);
  if (op->is_strict_float_intrinsic()) return strict(op, c);
  if (op->is_intrinsic(Call::lerp)) return interpolation(op, c);
  if (auto found = bitwise.find(op->name); found != bitwise.end())
    return binary(a[0], op->type.is_bool() ? found->second.second : found->second.first, a[1], c);
  if (op->is_intrinsic(Call::bitwise_not))
    return terms.make(Term::PREFIX, op->type.is_bool() ? "!" : "~", {firmly_typed(a[0], c)});
  if (op->is_intrinsic({Call::abs, Call::absd, Call::round, Call::popcount,
                        Call::count_leading_zeros, Call::count_trailing_zeros})) {
    const Term *t = terms.call(op->name, alike(a, c));
    // Halide's abs of an integer is unsigned.
    return op->is_intrinsic(Call::abs) && op->type != a[0].type() ? cast_to(op->type, t)
                                                                  : narrowed(op->type, t);
  }
  if (op->is_intrinsic(Call::saturating_cast) && !op->type.is_bool() && !a[0].type().is_bool())
    return terms.call(op->name, {terms.atom(type_name(op->type)), firmly_typed(a[0], c)});
  if (op->is_intrinsic(Call::mux)) {
    Parts parts = alike({a.begin() + 1, a.end()}, c);
    parts.insert(parts.begin(), typed(a[0], c));
    return parts.size() == 2 ? parts[1] : terms.call("mux", parts);
  }
  if (op->is_intrinsic(Call::div_round_to_zero)) {
    declarations[op->name] =
        "fn div_round_to_zero(a, b) = a / b + select(a >= 0 || a % b == 0, 0, b > 0, 1, -1)\n";
    return terms.call(op->name, {firmly_typed(a[0], c), firmly_typed(a[1], c)});
  }
  if (Expr e = lower_intrinsic(op); e.defined()) return term(substitute_in_all_lets(e), c);
  if (op->is_intrinsic(Call::undef))
    throw Refusal("undef() is neither a whole value nor an arm of the select that is");
  if (op->is_intrinsic(Call::scatter_gather))
    throw Refusal("scatter() and gather() write several points at once, which no Weft update does");
  throw Refusal("Weft has nothing like Halide's intrinsic '" + op->name + "'");
}

// Null unless it is one of Halide's, which are named as in "sqrt_f32".
const Term *Translator::math(const Call *op, Context &c) {
  static const std::set<string> same = {
      "sqrt",  "exp",  "log",  "pow",  "sin",   "cos",  "tan",   "asin",   "acos",   "atan",
      "atan2", "sinh", "cosh", "tanh", "floor", "ceil", "trunc", "is_nan", "is_inf", "is_finite"};
  size_t split = op->name.rfind("_f");
  string name = op->name.substr(0, split), suffix = op->name.substr(name.size());
  if (suffix != "_f16" && suffix != "_f32" && suffix != "_f64") return nullptr;
  if (name == "inf" || name == "neg_inf" || name == "nan")
    return constant(FloatImm::make(op->type, name == "nan"   ? NAN
                                             : name == "inf" ? INFINITY
                                                             : -INFINITY));
  if (name == "fast_inverse") return binary(make_one(op->type), "/", op->args[0], c);
  if (name == "fast_inverse_sqrt") name = "rsqrt";
  if (name == "rsqrt" || same.count(name))
    return narrowed(op->type, terms.call(name, alike(op->args, c)));
  if (name != "asinh" && name != "acosh" && name != "atanh") return nullptr;
  // Halide calls the C library for these too.
  Type wide = suffix == "_f64" ? Float(64) : Float(32);
  Expr in_c = Call::make(wide, name + (suffix == "_f64" ? "" : "f"), {cast(wide, op->args[0])},
                         Call::PureExtern);
  return term(cast(op->type, in_c), c);
}

const Term *Translator::approximation(const Approximation &a, const Expr &argument, Context &c) {
  if (string(a.name) != "erf" && !declarations.count(a.name)) {
    Context own = {Names(), {{"x", terms.atom("x", FROM_DATA)}}};
    const Term *value = translate(a.pattern, own);
    const Term *head = terms.atom("fn " + string(a.name) + "(x)");
    declarations[a.name] =
        in_lines(terms.with_lets(terms.infix(head, "=", terms.scope(value)), own.names), 0);
  }
  return terms.call(a.name, {firmly_typed(argument, c)});
}

const Term *Translator::external_argument(const Expr &e, Context &c) {
  const auto *v = e.as<Variable>();
  if ((v && v->name == "__user_context") || Call::as_intrinsic(e, {Call::get_user_context}))
    return terms.atom("user_context", FROM_DATA);
  return term(e, c);
}

string Translator::symbol(const string &name, bool is_mangled, Type result,
                          const vector<ExternFuncArgument> &arguments) {
  if (!is_mangled && Names().has(name))
    throw Refusal("it calls the C function '" + name + "', whose name Weft has taken");
  if (!is_mangled) return name;
  vector<string> namespaces;
  string simple = extract_namespaces(name, namespaces);
  return cplusplus_function_mangled_name(simple, namespaces, result, arguments, target);
}

const Term *Translator::external(const Call *op, Context &c) {
  if (op->name.rfind("halide_", 0) == 0 || op->name.rfind("_halide_", 0) == 0)
    throw Refusal("it calls '" + op->name + "' in Halide's runtime");
  string name = symbol(op->name, op->call_type == Call::ExternCPlusPlus, op->type,
                       {op->args.begin(), op->args.end()});
  string list;
  Parts parts;
  for (const Expr &e : op->args) {
    list +=
        (parts.empty() ? "a" : ", a") + std::to_string(parts.size()) + ": " + type_name(e.type());
    parts.push_back(external_argument(e, c));
  }
  declarations[name] = "extern " + name + "(" + list + ") -> " + type_name(op->type) + "\n";
  return terms.call(name, parts, FROM_DATA);
}

const Term *Translator::call(const Call *op, Context &c) {
  if (op->is_intrinsic()) return intrinsic(op, c);
  if (callee_of(op)) return read(op, c);
  if (op->call_type == Call::Image) return table(op, c);
  const Term *t = op->call_type == Call::PureExtern ? math(op, c) : nullptr;
  return t ? t : external(op, c);
}

} // namespace weft
