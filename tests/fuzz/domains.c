// What follows `over` in updates and inline reductions: ranges, `while` and `where`.
#include "tests/fuzz/generator.h"

static const char *uniform_range(Generator *g, bool may_be_long, Name *name) {
  int begin = between(g, -2, 1), extent = chance(g, 70) ? between(g, 2, 3) : between(g, 0, 9);
  if (may_be_long && chance(g, 50)) extent = between(g, 5, 40);
  if (chance(g, 75)) {
    name->extent = extent;
    return TEXT("%d..%d", begin, begin + extent);
  }
  if (may_be_long && g->result->dimensions && chance(g, 70)) return TEXT("%s.x", g->result->name);
  return ONE_OF(g, "0..k", "-1..k", "k..4");
}

// Only a range straight from an input is long: a seeded call then keeps integers small.
static const char *varying_range(Generator *g, const Scope *scope, const char *outer) {
  const char *v = outer && chance(g, 70) ? outer : any_variable(g, scope);
  switch (pick(g, 10)) {
  case 0: return TEXT("(%s - 2)..(%s + %s %% 3)", v, v, any_variable(g, scope));
  case 1: return TEXT("(%s %% 4)..%d", v, between(g, 1, 7));
  case 2: return TEXT("max(%s - 3, %d)..(%s + 1)", v, between(g, -4, 2), v);
  case 3: return TEXT("%d..min(%s, %d)", between(g, -2, 1), v, between(g, 2, 12));
  case 4:
    if (v != outer) g->funcs[scope->func].is_slow_far_away = true;
    return TEXT(v == outer ? "0..(%s + 1)" : "0..(%s / 8)", v);
  case 5: return TEXT("0..%s", random_bounded_index(g, scope));
  case 6: return TEXT("(%s)..(%s + %s)", v, v, TEXT("i32(%s)", random_bounded_index(g, scope)));
  case 7: return TEXT("%s..%s", random_bounded_index(g, scope), random_bounded_index(g, scope));
  case 8: return TEXT("0..i32(%s) / 4", read_id(g, scope));
  default: return TEXT("%s..%s", read_id(g, scope), read_id(g, scope));
  }
}

// A few iterations of a long loop.
static const char *window(Generator *g, const Scope *scope, const char *r) {
  const char *at = chance(g, 50) ? any_variable(g, scope)
                   : chance(g, 50)
                       ? random_bounded_index(g, scope)
                       : TEXT("%s(%s)", ONE_OF(g, "i32", "i32", "i64"), read_id(g, scope));
  int width = between(g, 0, 5);
  switch (pick(g, 6)) {
  case 0: return TEXT("(%s - %s > -2 && %s - %s <= %d)", at, r, at, r, width);
  case 1: return TEXT("(%s == %s)", r, at);
  case 2: return TEXT("(%s < %s && %s + %d >= %s)", at, r, at, width, r);
  case 3: return TEXT("(2 * %s >= %s && 3 * %s < %s + 20)", r, at, r, at);
  case 4: return TEXT("(%s %s %s)", r, ONE_OF(g, "<", "<=", ">", ">="), at);
  default: return TEXT("(%s >= %s && %s < %s + %d)", r, at, r, at, width);
  }
}

void domain_require(Generator *g, const char **clause, const char *condition) {
  *clause = *clause ? TEXT("%s && %s", *clause, condition) : condition;
}

// `scope` is the one outside the domain. The range may use the variable `outer`.
static const char *variable(Generator *g, const Scope *scope, Name *name, bool may_be_long,
                            const char *outer, Domain *domain) {
  Scope flat = *scope;
  flat.nesting = 2;
  const char *range;
  if (chance(g, g->variety)) {
    range = varying_range(g, &flat, outer);
    name->varies = true;
  } else if (chance(g, g->variety / 2)) {
    range = TEXT("%d..%d", between(g, -30, 0), between(g, 20, 90));
    domain_require(g, &domain->where, window(g, &flat, name->text));
  } else {
    range = uniform_range(g, may_be_long, name);
  }
  if (chance(g, name->varies ? 25 : 12)) range = TEXT("reverse(%s)", range);
  return TEXT("%s in %s", name->text, range);
}

static const char *proceeds(Generator *g, const Scope *scope) {
  int func = any_func(g, scope);
  switch (pick(g, 4)) {
  case 0: return random_condition(g, scope);
  case 1: return TEXT("%s < 0.8", read_func(g, scope, func, TYPE_F32, false));
  default:
    return TEXT("%s %% %d != 1", read_func(g, scope, func, TYPE_I32, false), between(g, 3, 7));
  }
}

Domain random_domain(Generator *g, Scope *scope, const char *inner, bool may_be_long,
                     const char *outer, bool outer_may_be_long) {
  Domain domain = {0};
  Name names[] = {{inner, true}, {outer, true}};
  domain.ranges = variable(g, scope, &names[0], may_be_long, outer, &domain);
  if (outer)
    domain.ranges = TEXT("%s, %s", domain.ranges,
                         variable(g, scope, &names[1], outer_may_be_long, NULL, &domain));
  for (int i = 0; i < 1 + (outer != NULL); i++) {
    names_add(&scope->vars, names[i]);
    names_add(&scope->stage->loops, names[i]);
  }
  if (chance(g, g->variety / 2)) domain.proceeds = proceeds(g, scope);
  return domain;
}

const char *domain_text(Generator *g, Domain domain) {
  Text text = {g->arena};
  if (domain.ranges) text_format(&text, " over %s", domain.ranges);
  if (domain.proceeds) text_format(&text, " while %s", domain.proceeds);
  if (domain.where) text_format(&text, " where %s", domain.where);
  return text_string(&text);
}
