// Random expressions. Each has exactly the type that was asked for.
#include "tests/fuzz/generator.h"

#include <string.h>

static Type random_integer_type(Generator *g) {
  return TYPE(pick(g, 2) ? CODE_INT : CODE_UINT, 8 << pick(g, 4));
}

static Type random_number_type(Generator *g) {
  return chance(g, g->is_for_gradient ? 20 : 70) ? random_integer_type(g)
         : chance(g, 75)                         ? TYPE_F32
                                                 : TYPE_F64;
}

Type random_type(Generator *g) {
  if (chance(g, 88)) return narrowed(g, random_number_type(g));
  return chance(g, 33) ? TYPE_BOOL : chance(g, 50) ? TYPE_F16 : TYPE_BF16;
}

const char *converted(Generator *g, Type to, Type from, const char *e) {
  if (type_equal(to, from)) return e;
  // Few numbers are zero, and most floats here are small.
  if (type_is_bool(to) && type_is_integer(from) && chance(g, 80)) return TEXT("(%s %% 2 == 0)", e);
  if (type_is_integer(to) && type_is_float(from) && chance(g, 60)) e = TEXT("%s * 16.0", e);
  return TEXT("%s(%s)", type_name(to), e);
}

// Untyped, and within the range of `type`.
static const char *literal(Generator *g, Type type) {
  if (type_is_float(type))
    return ONE_OF(g, "0.5", "2.0", "0.25", "1.0", "3.0", "-1.5", "0.1", "0.0", "-1.0", "255.0",
                  "0.75");
  if (chance(g, 75)) return TEXT("%d", type_is_signed(type) ? between(g, -4, 9) : between(g, 0, 9));
  int64_t highest = type_highest(type), power = (int64_t)1 << pick(g, type.bits - 1);
  switch (pick(g, 5)) {
  case 0: return TEXT("%lld", (long long)highest);
  case 1: return TEXT("%lld", (long long)(type_lowest(type) + (type.bits == 64)));
  case 2: return TEXT("%lld", (long long)power);
  case 3: return TEXT("%lld", (long long)power - 1);
  default: return TEXT("%lld", (long long)(trial_hash(g->state, 2) % (uint64_t)highest));
  }
}

const char *any_variable(Generator *g, const Scope *scope) {
  if (g->step && chance(g, 20)) return g->step;
  return scope->vars.count ? scope->vars.items[pick(g, scope->vars.count)].text : "k";
}

const char *result_shape(Generator *g, const char *field) {
  if (!g->result->dimensions) return "k";
  return TEXT("%s.%s.%s", g->result->name, g->result->dimensions > 1 && pick(g, 2) ? "y" : "x",
              field);
}

const char *random_condition(Generator *g, const Scope *scope) {
  const char *v = any_variable(g, scope), *w = any_variable(g, scope);
  const char *order = ONE_OF(g, "<", "<=", ">", ">=", "<", ">=", "==", "!=");
  switch (pick(g, 9)) {
  case 0: return TEXT("(%s %s %s)", v, order, w);
  case 8:
    if (g->result->dimensions && chance(g, 50))
      return TEXT("inside(%s + %d, %s.x)", v, between(g, -2, 2), g->result->name);
    return TEXT("inside(%s, %d..%s)", v, between(g, -3, 3), ONE_OF(g, "k", "9", "30"));
  case 1: return TEXT("((%s + %s) %% %d == 0)", v, w, between(g, 2, 3));
  case 2: return TEXT("(%s >= %d && %s < %d)", v, between(g, -3, 3), w, between(g, 2, 25));
  case 3: return TEXT("(%s %s k)", v, order);
  case 4: return TEXT("(%s %s %s / 2)", v, order, result_shape(g, "extent"));
  case 5: return TEXT("(%s * %s + %s %s 9)", v, v, w, order);
  default: return TEXT("(%s %s %d)", v, order, between(g, -2, 12));
  }
}

static bool mentions(const char *text, const char *name) {
  for (const char *at = text; (at = strstr(at, name)); at++)
    if (at > text && strchr("( ", at[-1]) && strchr(",) ", at[strlen(name)])) return true;
  return false;
}

// A product that dot product instructions can take, as `type`.
static const char *narrow_product(Generator *g, const Scope *scope, Type type) {
  const Type narrow[] = {TYPE_U8, TYPE_I8, TYPE_U8, TYPE_I8, TYPE_I16};
  const char *factors[2];
  for (int i = 0; i < 2; i++)
    factors[i] = read_func(g, scope, any_func(g, scope), narrow[pick(g, COUNT_OF(narrow))], false);
  return TEXT("%s(%s) * %s(%s)", type_name(type), factors[0], type_name(type), factors[1]);
}

static bool may_reduce(const Generator *g, const Scope *scope) {
  return scope->nesting < 2 && g->count < MAX_FUNCS / 3;
}

// What stands between the brackets of an inline reduction. `*variables` is how many it has.
static const char *reduced_terms(Generator *g, const Scope *outer, Type type, int depth,
                                 int *variables) {
  Sketch *owner = &g->funcs[outer->func], *f = &g->funcs[g->count];
  outer->stage->reads |= (uint64_t)1 << g->count++;
  *f = (Sketch){TEXT("%s.reduction(%d)", sketch_label(owner), owner->reduction_count++), REDUCTION,
                .stage_count = 1, .owner = outer->func, .hidden = true};
  Scope scope = *outer;
  scope.stage = f->stages;
  scope.stage->name = f->name;
  bool is_dot = type_is_integer(type) && type.bits == 32 && chance(g, 40);
  bool is_nested = scope.nesting++, twice = !is_nested && chance(g, 25);
  *variables = 1 + twice;
  Domain domain = random_domain(g, &scope, is_nested ? "m" : "i", is_dot || chance(g, 15),
                                twice ? "j" : NULL, false);
  scope.stage->associative = !domain.proceeds;
  const char *body, *guard = NULL;
  if (is_dot)
    body = narrow_product(g, &scope, type);
  else if (chance(g, 2 * g->wildness))
    body = guarded_read(g, &scope, type, &guard);
  else
    body = read_func(g, &scope, any_func(g, &scope), type, false);
  if (!is_dot && !type_is_bool(type) && chance(g, 40))
    body =
        TEXT("%s %s %s", body, ONE_OF(g, "+", "*"), random_expression(g, &scope, type, depth - 1));
  if (guard) domain_require(g, &domain.where, guard);
  if (chance(g, 20)) domain_require(g, &domain.where, random_condition(g, &scope));
  body = TEXT("%s%s", body, domain_text(g, domain));
  for (int i = 0; i < outer->vars.count; i++)
    if (mentions(body, outer->vars.items[i].text))
      names_add(&scope.stage->loops, (Name){outer->vars.items[i].text});
  return body;
}

static const char *reduction(Generator *g, const Scope *scope, Type type, int depth) {
  int variables;
  const char *terms = reduced_terms(g, scope, type, depth, &variables);
  if (type_is_bool(type)) return TEXT("%s(%s)", ONE_OF(g, "any", "all"), terms);
  if (chance(g, 85))
    return TEXT("%s(%s)", ONE_OF(g, "sum", "sum", "sum", "sum", "product", "minimum", "maximum"),
                terms);
  int element = pick(g, 1 + variables);
  return converted(g, type, element == variables ? type : TYPE_I32,
                   TEXT("%s(%s).%d", ONE_OF(g, "argmin", "argmax"), terms, element));
}

const char *reduced_index(Generator *g, const Scope *scope) {
  if (!may_reduce(g, scope)) return NULL;
  // A range from data would leave the result unbounded.
  int variables, variety = g->variety;
  bool counts = chance(g, 40);
  g->variety = 0;
  const char *terms =
      reduced_terms(g, scope, counts ? TYPE_BOOL : random_number_type(g), 1, &variables);
  g->variety = variety;
  if (!counts) return TEXT("%s(%s).%d", ONE_OF(g, "argmin", "argmax"), terms, pick(g, variables));
  // The term ends at the first `over` outside brackets.
  int length = 0;
  for (int depth = 0; depth || strncmp(terms + length, " over ", 6) != 0; length++)
    depth += (terms[length] == '(') - (terms[length] == ')');
  return TEXT("sum(i32(%.*s)%s)", length, terms, terms + length);
}

static const char *guarded(Generator *g, const Scope *scope, Type type) {
  const char *guard, *value = guarded_read(g, scope, type, &guard);
  const char *other = TEXT("%s(%d)", type_name(type), pick(g, 2));
  if (chance(g, 25) && strstr(guard, ">> 3 == 0")) // Only a checked read needs nothing of an arm.
    return TEXT("mux(i32(%s), %s, %s)", guard, other, value);
  if (chance(g, 25)) return TEXT("select(!%s, %s, %s)", guard, other, value);
  if (chance(g, 20)) guard = TEXT("(%s && %s)", random_condition(g, scope), guard);
  return TEXT("select(%s, %s, %s)", guard, value, other);
}

static const char *leaf(Generator *g, const Scope *scope, Type type) {
  if (chance(g, g->wildness)) return guarded(g, scope, type);
  switch (pick(g, 14)) {
  case 0:
  case 1: return converted(g, type, TYPE_I32, any_variable(g, scope));
  case 2:
    return chance(g, 50) ? converted(g, type, TYPE_I32, "k") : converted(g, type, TYPE_F32, "q");
  case 3:
    return TEXT("%s(%s)", type_name(type),
                type_is_bool(type) ? "p"
                : chance(g, 50)    ? "p"
                                   : literal(g, type));
  case 4:
    if (scope->own) return converted(g, type, g->funcs[scope->func].types[0], scope->own);
    // fall through
  default: return read_func(g, scope, any_func(g, scope), type, false);
  }
}

#define SUB(type) random_expression(g, scope, type, depth - 1)

static const char *operand(Generator *g, const Scope *scope, Type type, int depth) {
  return chance(g, 35) ? literal(g, type) : SUB(type);
}

static const char *bool_expression(Generator *g, const Scope *scope, int depth) {
  Type type = chance(g, 50) && !type_is_bool(g->usual) ? g->usual : random_number_type(g);
  if (may_reduce(g, scope) && chance(g, 15)) return reduction(g, scope, TYPE_BOOL, depth);
  switch (pick(g, 8)) {
  case 0:
    return TEXT("(%s %s %s)", SUB(TYPE_BOOL), ONE_OF(g, "&&", "||", "==", "!="), SUB(TYPE_BOOL));
  case 1: return TEXT("(!%s)", SUB(TYPE_BOOL));
  case 2: return TEXT("%s(%s)", ONE_OF(g, "is_nan", "is_inf", "is_finite"), SUB(TYPE_F32));
  case 3:
  case 4: return random_condition(g, scope);
  default:
    return TEXT("(%s %s %s)", SUB(type), ONE_OF(g, "<", "<=", ">", ">=", "==", "!="),
                operand(g, scope, type, depth));
  }
}

// The forms that back ends turn into single instructions.
static const char *widened(Generator *g, const Scope *scope, Type type, int depth) {
  const char *narrow = type_name(type), *wide = type_name(TYPE(type.code, type.bits * 2));
  const char *a = TEXT("%s(%s)", wide, SUB(type)), *b = TEXT("%s(%s)", wide, SUB(type));
  switch (pick(g, 5)) {
  case 0: return TEXT("%s((%s + %s + %d) / 2)", narrow, a, b, pick(g, 2));
  case 1: return TEXT("%s((%s * %s) >> %d)", narrow, a, b, type.bits - pick(g, 2));
  case 2: return TEXT("saturating_cast(%s, %s %s %s)", narrow, a, ONE_OF(g, "+", "-", "*"), b);
  case 3: return TEXT("%s((%s * 3 + %s + 2) / %d)", narrow, a, b, between(g, 3, 9));
  default:
    return TEXT("%s(clamp(%s - %s, %lld, %lld))", narrow, a, b, (long long)type_lowest(type),
                (long long)type_highest(type));
  }
}

// A constant near those that have instructions, or any count of either sign.
static const char *shift_count(Generator *g, const Scope *scope, Type type, int depth) {
  if (chance(g, 25)) return TEXT("%s %% 140 - 9", SUB(TYPE_I32));
  return TEXT("%d", chance(g, 40) ? type.bits - pick(g, 2) : pick(g, type.bits + 3));
}

static const char *fixed_point(Generator *g, const Scope *scope, Type type, int depth) {
  Type half = TYPE(type.code, type.bits / 2), twice = TYPE(type.code, type.bits * 2);
  switch (pick(g, 7)) {
  case 0:
    if (type.bits == 8) break;
    return TEXT("%s(widening_%s(%s, %s))", type_name(type), ONE_OF(g, "add", "sub", "mul"),
                SUB(half), operand(g, scope, half, depth));
  case 1:
    if (type.bits == 8) break;
    return TEXT("widening_shift_%s(%s, %s)", ONE_OF(g, "left", "left", "right"), SUB(half),
                shift_count(g, scope, half, depth));
  case 2:
    return TEXT("rounding_shift_%s(%s, %s)", ONE_OF(g, "left", "right", "right"), SUB(type),
                shift_count(g, scope, type, depth));
  case 3:
    if (type.bits == 64) break;
    if (chance(g, 30)) twice.code = pick(g, 2) ? CODE_INT : CODE_UINT;
    return TEXT(chance(g, 50) ? "%s(rounding_shift_right(%s, %s))"
                              : "saturating_cast(%s, rounding_shift_right(%s, %s))",
                type_name(type), SUB(twice), shift_count(g, scope, type, depth));
  case 4:
    return TEXT("%smul_shift_right(%s, %s, %s)", ONE_OF(g, "", "rounding_"), SUB(type),
                operand(g, scope, type, depth), shift_count(g, scope, type, depth));
  case 5:
    return TEXT("integer_lerp(%s, %s, %s)", SUB(type), operand(g, scope, type, depth),
                SUB(chance(g, 20) ? TYPE_F32 : TYPE(CODE_UINT, 8 << pick(g, 4))));
  default: break;
  }
  return TEXT("%s(%s, %s)", ONE_OF(g, "halving_add", "halving_sub", "rounding_halving_add"),
              SUB(type), operand(g, scope, type, depth));
}

static const char *integer_expression(Generator *g, const Scope *scope, Type type, int depth) {
  const char *name = type_name(type);
  Type twin = TYPE(pick(g, 2) ? CODE_INT : CODE_UINT, type.bits);
  if (chance(g, 40)) return fixed_point(g, scope, type, depth);
  switch (pick(g, 12)) {
  case 0:
  case 1:
    return TEXT("(%s %s %s)", SUB(type), ONE_OF(g, "&", "|", "^"), operand(g, scope, type, depth));
  case 2: return TEXT("(%s %s %d)", SUB(type), ONE_OF(g, "<<", ">>"), pick(g, type.bits + 2));
  case 3: return TEXT("(%s %s (%s %% 70 - 9))", SUB(type), ONE_OF(g, "<<", ">>"), SUB(TYPE_I32));
  case 4:
    return TEXT("%s(%s)", ONE_OF(g, "popcount", "count_leading_zeros", "count_trailing_zeros"),
                SUB(type));
  case 5:
    return TEXT("saturating_%s(%s, %s)", ONE_OF(g, "add", "sub"), SUB(type),
                operand(g, scope, type, depth));
  case 6: return TEXT("saturating_cast(%s, %s)", name, SUB(random_number_type(g)));
  case 7: return TEXT("%s(absd(%s, %s))", name, SUB(twin), SUB(twin));
  case 8:
    return TEXT("reinterpret(%s, %s)", name,
                SUB(type.bits > 8 && chance(g, 40) ? TYPE(CODE_FLOAT, type.bits) : twin));
  case 9:
    if (chance(g, 70)) return TEXT("(~%s)", SUB(type));
    return TEXT("%s(random_u32(k, %s))", name, any_variable(g, scope));
  default: return type.bits < 64 ? widened(g, scope, type, depth) : SUB(type);
  }
}

static const char *float_expression(Generator *g, const Scope *scope, Type type, int depth) {
  switch (pick(g, 13)) {
  case 0:
  case 1: return TEXT("%s(%s)", ONE_OF(g, "floor", "ceil", "round", "trunc"), SUB(type));
  case 2:
  case 3:
    return TEXT("%s(%s, %s, %s)", ONE_OF(g, "lerp", "fma"), SUB(type), SUB(type),
                operand(g, scope, type, depth));
  case 4:
    return TEXT("%s(abs(%s))", ONE_OF(g, "sqrt", "sqrt", "rsqrt", "log", "log2", "fast_log"),
                SUB(type));
  case 5:
    return TEXT("%s(%s, %s)", ONE_OF(g, "absd", "absd", "pow", "atan2", "fast_pow"), SUB(type),
                SUB(type));
  case 6:
  case 11:
  case 12:
    return TEXT("%s(%s)",
                ONE_OF(g, "exp", "exp2", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
                       "cosh", "tanh", "erf", "fast_exp", "fast_sin", "fast_cos", "fast_tanh"),
                SUB(type));
  case 7: return converted(g, type, TYPE_F32, TEXT("random_f32(7, %s)", any_variable(g, scope)));
  case 8:
  case 9: {
    // No reduction, as the schedule would take it to be associative.
    Scope flat = *scope;
    flat.nesting = 2;
    return TEXT("strict_float(%s * %s + %s)", leaf(g, scope, type), leaf(g, scope, type),
                random_expression(g, &flat, type, depth - 1));
  }
  default: return TEXT("(-%s)", SUB(type));
  }
}

const char *random_expression(Generator *g, const Scope *scope, Type type, int depth) {
  if (type_is_float(type) && type.bits == 16 && depth > 0)
    return converted(g, type, TYPE_F32, random_expression(g, scope, TYPE_F32, depth));
  if (depth <= 0 || chance(g, 10)) return leaf(g, scope, type);
  if (type_is_bool(type)) return bool_expression(g, scope, depth);
  if (chance(g, 2)) // No call has this `k`.
    return TEXT("print_when(k == 7654321 && %s, %s, \"at\", %s)", random_condition(g, scope),
                SUB(type), leaf(g, scope, random_type(g)));
  if (g->has_externs && chance(g, 40))
    return converted(g, type, TYPE_F32,
                     TEXT("%s(%s)", ONE_OF(g, "fabsf", "floorf"), SUB(TYPE_F32)));
  if (g->variety && may_reduce(g, scope) && chance(g, 30)) return reduction(g, scope, type, depth);
  int choice = pick(g, g->depth > 1 ? 30 : 19);
  if (choice < 5)
    return TEXT("(%s %s %s)", SUB(type), ONE_OF(g, "+", "+", "-", "*"),
                operand(g, scope, type, depth));
  if (choice < 9 && may_reduce(g, scope) && (g->depth == 1 || chance(g, 25)))
    return reduction(g, scope, type, depth);
  switch (choice) {
  case 9:
    if (type_is_signed(type) && chance(g, 30)) { // Assemblers fuse these.
      const char *op = ONE_OF(g, "min", "max"), *a = SUB(type), *b = SUB(type);
      return TEXT("%s(%s(%s, -(%s)), %s)", op, op, a, b, operand(g, scope, type, depth));
    }
    return TEXT("%s(%s, %s)", ONE_OF(g, "min", "max"), SUB(type), operand(g, scope, type, depth));
  case 18: {
    if (g->depth > 1 || chance(g, 50)) break;
    // A value that is used under a condition and outside it.
    const char *name = TEXT("v%d", ++g->serial), *value = SUB(type);
    return TEXT("(let %s = %s in select(%s, %s, %s, %s * 2, %s) + %s)", name, value,
                random_condition(g, scope), name, random_condition(g, scope), name,
                literal(g, type), name);
  }
  case 10:
  case 11:
    return TEXT("select(%s, %s, %s)", random_condition(g, scope), SUB(type),
                operand(g, scope, type, depth));
  case 12:
    return TEXT("select(%s, %s, %s)", random_expression(g, scope, TYPE_BOOL, depth), SUB(type),
                SUB(type));
  case 13:
    return TEXT("mux(%s, %s, %s, %s)", chance(g, 70) ? any_variable(g, scope) : SUB(TYPE_I8),
                SUB(type), literal(g, type), SUB(type));
  case 14: return TEXT("(%s * [1, 2, 5, 3][%s])", SUB(type), any_variable(g, scope));
  case 15:
  case 19:
  case 20:
    return TEXT("(%s %s %s)", SUB(type), ONE_OF(g, "/", "/", "%"),
                chance(g, 60) ? literal(g, type) : SUB(type));
  case 16:
  case 5:
  case 6: {
    Type from = random_type(g);
    return converted(g, type, from, SUB(from));
  }
  case 17:
    if (chance(g, 85)) return TEXT("abs(%s)", SUB(type));
    return TEXT("require(%s != 77, %s, \"unlucky\")", leaf(g, scope, TYPE_U8), SUB(type));
  case 22: {
    // Nothing in this operand is read, so a schedule must not hear of it.
    SketchStage unread = *scope->stage;
    Scope apart = *scope;
    apart.stage = &unread;
    return TEXT("type_of(%s)(%s)", leaf(g, &apart, type), SUB(random_number_type(g)));
  }
  case 21: return TEXT("clamp(%s, %d, %d)", SUB(type), pick(g, 3), between(g, 2, 100));
  default: break;
  }
  return type_is_float(type) ? float_expression(g, scope, type, depth)
                             : integer_expression(g, scope, type, depth);
}

const char *random_value(Generator *g, const Scope *scope, Type type) {
  if (type_is_float(type) && type.bits == 16)
    return converted(g, type, TYPE_F32, random_value(g, scope, TYPE_F32));
  int before = visible_from(g, scope->func - 1);
  const char *e = read_func(g, scope, before, type, false), *join = type_is_bool(type) ? "!=" : "+";
  if (chance(g, 45))
    e = TEXT("(%s %s %s)", e, type_is_bool(type) ? join : "* 3 -",
             read_func(g, scope, before, type, false));
  if (g->depth == 1 && chance(g, 30)) return e;
  return TEXT("(%s %s %s)", e, join, random_expression(g, scope, type, g->depth));
}
