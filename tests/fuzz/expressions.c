// Random expressions. Each has exactly the type that was asked for.
#include "tests/fuzz/generator.h"

#include <string.h>

static Type random_integer_type(Generator *g) {
  return TYPE(pick(g, 2) ? CODE_INT : CODE_UINT, 8 << pick(g, 4));
}

static Type random_number_type(Generator *g) {
  return chance(g, 70) ? random_integer_type(g) : chance(g, 75) ? TYPE_F32 : TYPE_F64;
}

Type random_type(Generator *g) {
  if (chance(g, 88)) return random_number_type(g);
  return chance(g, 33) ? TYPE_BOOL : chance(g, 50) ? TYPE_F16 : TYPE_BF16;
}

static const char *cast(Generator *g, Type to, Type from, const char *e) {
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

static const char *any_variable(Generator *g, const Scope *scope) {
  return scope->vars.count ? scope->vars.items[pick(g, scope->vars.count)].text : "k";
}

static const char *result_shape(Generator *g, const char *field) {
  if (!g->result->dimensions) return "k";
  return TEXT("%s.%s.%s", g->result->name, g->result->dimensions > 1 && pick(g, 2) ? "y" : "x",
              field);
}

static const char *read_func(Generator *g, const Scope *scope, int func, Type type, bool plain);

static int any_func(Generator *g, const Scope *scope) {
  int func = chance(g, 40) ? scope->func - 1 : pick(g, scope->func);
  while (g->funcs[func].kind == REDUCTION) func--;
  return func;
}

const char *random_bounded_index(Generator *g, const Scope *scope) {
  int func = any_func(g, scope);
  switch (pick(g, 7)) {
  case 0: return TEXT("i32(%s >> 5)", read_func(g, scope, func, TYPE_U8, true));
  case 1: return TEXT("(%s %% %d)", read_func(g, scope, func, TYPE_I32, true), between(g, 2, 11));
  case 2: return TEXT("(%s & 7)", read_func(g, scope, func, TYPE_U16, true));
  case 3: return TEXT("i32(clamp(%s, 0.0, 1.0) * 6)", read_func(g, scope, func, TYPE_F32, true));
  case 4: return TEXT("select(%s > 3, 1, 4)", read_func(g, scope, func, TYPE_I8, true));
  case 5: return TEXT("min(max(%s, -2), k)", read_func(g, scope, func, TYPE_I32, true));
  default: return TEXT("clamp(%s, -3, 9)", read_func(g, scope, func, TYPE_I32, true));
  }
}

static const char *odd_index(Generator *g, const Scope *scope, const char *v, bool plain) {
  int n = between(g, -2, 5), factor = between(g, 2, 3);
  switch (pick(g, plain ? 23 : 28)) {
  case 0:
  case 1:
  case 2: return TEXT("%d * %s + %d", factor, v, n);
  case 3:
  case 4:
  case 5: return TEXT("(%s + %d) / %d", v, n, factor);
  case 6: return TEXT("%d - %s", n, v);
  case 7: return TEXT("%s %s %s", v, ONE_OF(g, "+", "-"), any_variable(g, scope));
  case 8: return TEXT("%d", n);
  case 9:
  case 10: return any_variable(g, scope);
  case 11: return TEXT("%s %% %d", v, between(g, 2, 8));
  case 12: return TEXT("clamp(%s, %d, %d)", v, n, n + between(g, 0, 30));
  case 13: return TEXT("%s(%s, %s)", ONE_OF(g, "min", "max"), v, ONE_OF(g, "k", "9", "0", "20"));
  case 14: return TEXT("%s + k", v);
  case 15: return TEXT("select(%s, %s + %d, %s)", random_condition(g, scope), v, n, v);
  case 16: return TEXT("abs(%s - %d)", v, n);
  case 17:
    return TEXT("i32(floor(%s * %s + 0.25))", v, ONE_OF(g, "0.375", "1.5", "q", "0.7", "-0.5"));
  case 18: return TEXT("%s %s k", v, ONE_OF(g, "/", "%", "*"));
  case 19: return TEXT("%s - %s", result_shape(g, "max"), v);
  case 20: return TEXT("%s / %d * %d + %d", v, factor, factor, n);
  case 21: return TEXT("(%s %s %d)", v, ONE_OF(g, ">>", "<<", "&"), factor - 1);
  case 22: return TEXT("%s + %s %% 2", v, any_variable(g, scope));
  case 23:
  case 24: return TEXT("%s + %s", v, random_bounded_index(g, scope));
  default: return random_bounded_index(g, scope);
  }
}

// `plain` leaves out indices that read data.
static const char *read_func(Generator *g, const Scope *scope, int func, Type type, bool plain) {
  const Sketch *f = &g->funcs[func];
  scope->stage->reads |= (uint64_t)1 << func;
  Text text = {g->arena};
  text_format(&text, "%s(", f->name);
  int moving = scope->vars.count - 1; // The innermost `over` variables slide the window.
  for (int d = 0; d < f->dimensions; d++) {
    const char *v = scope->coordinates[d] ? scope->coordinates[d] : any_variable(g, scope);
    if (moving >= 0 && scope->vars.items[moving].reduces && chance(g, 75)) {
      const char *r = scope->vars.items[moving--].text;
      if (strcmp(r, v) != 0) v = chance(g, 80) ? TEXT("(%s + %s)", v, r) : r;
    }
    if (chance(g, g->oddity))
      v = odd_index(g, scope, v, plain);
    else if (chance(g, d < 2 ? 55 : 15))
      v = TEXT("%s %s %d", v, ONE_OF(g, "+", "-"), between(g, 1, 2));
    text_format(&text, "%s%s", d ? ", " : "", v);
  }
  int element = pick(g, f->width);
  text_format(&text, f->width > 1 ? ").%d" : ")", element);
  return cast(g, type, f->types[element], text_string(&text));
}

const char *random_condition(Generator *g, const Scope *scope) {
  const char *v = any_variable(g, scope), *w = any_variable(g, scope);
  const char *order = ONE_OF(g, "<", "<=", ">", ">=", "<", ">=", "==", "!=");
  switch (pick(g, 8)) {
  case 0: return TEXT("(%s %s %s)", v, order, w);
  case 1: return TEXT("((%s + %s) %% %d == 0)", v, w, between(g, 2, 3));
  case 2: return TEXT("(%s >= %d && %s < %d)", v, between(g, -3, 3), w, between(g, 2, 25));
  case 3: return TEXT("(%s %s k)", v, order);
  case 4: return TEXT("(%s %s %s / 2)", v, order, result_shape(g, "extent"));
  case 5: return TEXT("(%s * %s + %s %s 9)", v, v, w, order);
  default: return TEXT("(%s %s %d)", v, order, between(g, -2, 12));
  }
}

const char *random_over(Generator *g, Scope *scope, const char *name, bool may_be_long) {
  int begin = between(g, -2, 1), extent = chance(g, 70) ? between(g, 2, 3) : between(g, 0, 9);
  if (may_be_long && chance(g, 50)) extent = between(g, 5, 40);
  const char *range = TEXT("%d..%d", begin, begin + extent);
  if (chance(g, 25)) {
    extent = 0;
    range = ONE_OF(g, "0..k", "-1..k", "k..4");
    if (may_be_long && g->result->dimensions && chance(g, 70))
      range = TEXT("%s.x", g->result->name);
  }
  if (chance(g, 12)) range = TEXT("reverse(%s)", range);
  names_add(&scope->vars, (Name){name, true, extent});
  names_add(&scope->stage->loops, (Name){name, true, extent});
  return TEXT("%s in %s", name, range);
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

static const char *reduction(Generator *g, const Scope *outer, Type type, int depth) {
  Sketch *owner = &g->funcs[outer->func], *f = &g->funcs[g->count];
  outer->stage->reads |= (uint64_t)1 << g->count++;
  *f = (Sketch){TEXT("%s.reduction(%d)", owner->name, owner->reduction_count++), REDUCTION,
                .stage_count = 1, .owner = outer->func};
  Scope scope = *outer;
  scope.stage = f->stages;
  scope.stage->name = f->name;
  scope.stage->associative = true;
  bool is_dot = type_is_integer(type) && type.bits == 32 && chance(g, 40);
  const char *over = random_over(g, &scope, scope.nesting ? "m" : "i", is_dot || chance(g, 15));
  bool twice = !scope.nesting++ && chance(g, 25);
  if (twice) over = TEXT("%s, %s", over, random_over(g, &scope, "j", false));
  const char *body = is_dot ? narrow_product(g, &scope, type)
                            : read_func(g, &scope, any_func(g, &scope), type, false);
  if (!is_dot && chance(g, 40))
    body =
        TEXT("%s %s %s", body, ONE_OF(g, "+", "*"), random_expression(g, &scope, type, depth - 1));
  body = TEXT("%s over %s", body, over);
  if (chance(g, 20)) body = TEXT("%s where %s", body, random_condition(g, &scope));
  for (int i = 0; i < outer->vars.count; i++)
    if (mentions(body, outer->vars.items[i].text))
      names_add(&scope.stage->loops, (Name){outer->vars.items[i].text});
  if (chance(g, 85))
    return TEXT("%s(%s)", ONE_OF(g, "sum", "sum", "sum", "sum", "product", "minimum", "maximum"),
                body);
  int element = pick(g, 2 + twice);
  return cast(g, type, element == 1 + twice ? type : TYPE_I32,
              TEXT("%s(%s).%d", ONE_OF(g, "argmin", "argmax"), body, element));
}

static const char *leaf(Generator *g, const Scope *scope, Type type) {
  switch (pick(g, 14)) {
  case 0:
  case 1: return cast(g, type, TYPE_I32, any_variable(g, scope));
  case 2: return chance(g, 50) ? cast(g, type, TYPE_I32, "k") : cast(g, type, TYPE_F32, "q");
  case 3:
    return TEXT("%s(%s)", type_name(type),
                type_is_bool(type) ? "p"
                : chance(g, 50)    ? "p"
                                   : literal(g, type));
  case 4:
    if (scope->own) return cast(g, type, g->funcs[scope->func].types[0], scope->own);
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
  switch (pick(g, 11)) {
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
    return TEXT("%s(%s)",
                ONE_OF(g, "exp", "exp2", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
                       "cosh", "tanh", "erf", "fast_exp", "fast_sin", "fast_cos", "fast_tanh"),
                SUB(type));
  case 7: return cast(g, type, TYPE_F32, TEXT("random_f32(7, %s)", any_variable(g, scope)));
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
    return cast(g, type, TYPE_F32, random_expression(g, scope, TYPE_F32, depth));
  if (depth <= 0 || chance(g, 10)) return leaf(g, scope, type);
  if (type_is_bool(type)) return bool_expression(g, scope, depth);
  int choice = pick(g, g->depth > 1 ? 30 : 19);
  if (choice < 5)
    return TEXT("(%s %s %s)", SUB(type), ONE_OF(g, "+", "+", "-", "*"),
                operand(g, scope, type, depth));
  if (choice < 9 && scope->nesting < 2 && g->count < MAX_FUNCS / 2 &&
      (g->depth == 1 || chance(g, 25)))
    return reduction(g, scope, type, depth);
  switch (choice) {
  case 9:
    return TEXT("%s(%s, %s)", ONE_OF(g, "min", "max"), SUB(type), operand(g, scope, type, depth));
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
    return cast(g, type, from, SUB(from));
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
  default:
    return type_is_float(type) ? float_expression(g, scope, type, depth)
                               : integer_expression(g, scope, type, depth);
  }
}

const char *random_value(Generator *g, const Scope *scope, Type type) {
  if (type_is_float(type) && type.bits == 16)
    return cast(g, type, TYPE_F32, random_value(g, scope, TYPE_F32));
  int before = scope->func - 1;
  while (g->funcs[before].kind == REDUCTION) before--;
  const char *e = read_func(g, scope, before, type, false), *join = type_is_bool(type) ? "!=" : "+";
  if (chance(g, 45))
    e = TEXT("(%s %s %s)", e, type_is_bool(type) ? join : "* 3 -",
             read_func(g, scope, before, type, false));
  if (g->depth == 1 && chance(g, 30)) return e;
  return TEXT("(%s %s %s)", e, join, random_expression(g, scope, type, g->depth));
}
