// Random reads of functions, and their indices.
#include "tests/fuzz/generator.h"

#include <assert.h>
#include <string.h>

// The first input is never hidden without a boundary condition to stand for it.
int visible_from(const Generator *g, int func) {
  int found = func;
  while (found >= 0 && g->funcs[found].hidden) found--;
  if (found >= 0) return found;
  while (g->funcs[func].hidden) func++;
  return func;
}

int any_func(Generator *g, const Scope *scope) {
  return visible_from(g, chance(g, 40) ? scope->func - 1 : pick(g, scope->func));
}

// ---- Indices

// From 0 to 7, which intervals cannot tell. So a checked read succeeds whatever the data is.
static const char *small_in_fact(Generator *g, const char *e) {
  return chance(g, 50) ? TEXT("(%s - (%s >> 3 << 3))", e, e)
                       : TEXT("(%s - (%s ^ %s & 7))", e, e, e);
}

const char *read_id(Generator *g, const Scope *scope) {
  return read_func(g, scope, g->ids, g->funcs[g->ids].types[0], true);
}

const char *random_bounded_index(Generator *g, const Scope *scope) {
  int func = any_func(g, scope);
  const char *reduced = chance(g, 2 * g->wildness) ? reduced_index(g, scope) : NULL;
  if (reduced) return reduced;
  switch (pick(g, g->wildness ? 12 : 7)) {
  case 0: return TEXT("i32(%s >> 5)", read_func(g, scope, func, TYPE_U8, true));
  case 1: return TEXT("(%s %% %d)", read_func(g, scope, func, TYPE_I32, true), between(g, 2, 11));
  case 2: return TEXT("(%s & 7)", read_func(g, scope, func, TYPE_U16, true));
  case 3: return TEXT("i32(clamp(%s, 0.0, 1.0) * 6)", read_func(g, scope, func, TYPE_F32, true));
  case 4: return TEXT("select(%s > 3, 1, 4)", read_func(g, scope, func, TYPE_I8, true));
  case 5: return TEXT("min(max(%s, -2), k)", read_func(g, scope, func, TYPE_I32, true));
  case 7: return TEXT("clamp(%s, -3, 9)", read_func(g, scope, func, TYPE_I64, true));
  case 8: return TEXT("(~i32(%s >> 5))", read_func(g, scope, func, TYPE_U8, true));
  case 9:
    return TEXT("i32(pow(f32(%s) / 255, 2.0) * 6.5)", read_func(g, scope, func, TYPE_U8, true));
  case 10: {
    const char *i = read_func(g, scope, func, TYPE_I32, true);
    return TEXT(chance(g, 50) ? "select(%s < -1 || %s >= 9, 0, %s)"
                              : "select(%s > 0 && %s <= k, %s, 2)",
                i, i, i);
  }
  case 11: {
    const char *i = small_in_fact(g, read_func(g, scope, func, TYPE_I32, true));
    return TEXT("require(%s >= 0 && %s < %d, %s, \"bad id\")", i, i, chance(g, 85) ? 8 : 4, i);
  }
  default: return TEXT("clamp(%s, -3, 9)", read_func(g, scope, func, TYPE_I32, true));
  }
}

const char *random_wild_index(Generator *g, const Scope *scope, const char *near) {
  int func = any_func(g, scope);
  switch (pick(g, 10)) {
  case 0: return read_func(g, scope, func, TYPE_I32, true);
  case 1: return read_func(g, scope, func, chance(g, 50) ? TYPE_I64 : TYPE_U32, true);
  case 2: return TEXT("%s + %s", near, read_func(g, scope, func, TYPE_I32, true));
  case 3:
    return TEXT("%s(%s(%s + %s * 8))", ONE_OF(g, "i32", "i32", "i64"), ONE_OF(g, "floor", "round"),
                near, read_func(g, scope, func, TYPE_F32, true));
  case 4: return TEXT("%s - %s(%s)", near, ONE_OF(g, "i32", "i64"), read_id(g, scope));
  case 5:
    return TEXT("%s + %s - 3", near, small_in_fact(g, read_func(g, scope, func, TYPE_I32, true)));
  case 6: return small_in_fact(g, read_id(g, scope));
  case 7: return TEXT("%d * i64(%s) + %s", between(g, -2, 3), near, ONE_OF(g, "1", "i64(p)", "k"));
  default: return read_id(g, scope);
  }
}

// A seeded call gives a checked dimension at least 0 to 8, and keeps integer inputs inside it.
static const char *checked_index(Generator *g, const Scope *scope, int func, const char *near) {
  const char *id = read_id(g, scope);
  if (func != g->table) {
    // Its own reads may be a little to either side.
    id = chance(g, 30) ? TEXT("i32(%s)", id)
                       : small_in_fact(g, TEXT("%s(%s)", ONE_OF(g, "i32", "i64"), id));
    return TEXT("%s / 2 + %d", id, g->funcs[func].kind == INPUT ? pick(g, 3) : 3);
  }
  switch (pick(g, 10)) {
  case 0: return small_in_fact(g, read_func(g, scope, any_func(g, scope), TYPE_I32, true));
  case 1: return small_in_fact(g, id);
  case 2: return TEXT("i32(%s) + %s %% 3", id, near);
  case 3: return TEXT("%s(%s) + abs(%s) / 4", ONE_OF(g, "i32", "i64"), id, near);
  case 4: return TEXT("i32(%s) + %s - %s", id, near, result_shape(g, "min"));
  case 5: return TEXT("%s(f32(%s) * 0.75)", ONE_OF(g, "i32", "u32", "i64"), id);
  default: return id;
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

// ---- Reads

typedef struct Point {
  const char *indices[3];
} Point;

static Point random_point(Generator *g, const Scope *scope, const Sketch *f, bool plain) {
  Point point = {0};
  int moving = scope->vars.count - 1; // The innermost `over` variables slide the window.
  for (int d = 0; d < f->dimensions; d++) {
    const char *v = scope->coordinates[d] ? scope->coordinates[d] : any_variable(g, scope);
    if (moving >= 0 && scope->vars.items[moving].reduces && chance(g, 75)) {
      const char *r = scope->vars.items[moving--].text;
      if (strcmp(r, v) != 0) v = chance(g, 80) ? TEXT("(%s + %s)", v, r) : r;
    }
    if (g->step && chance(g, 8)) v = chance(g, 50) ? TEXT("(%s + %s)", v, g->step) : g->step;
    if (chance(g, g->oddity))
      v = odd_index(g, scope, v, plain);
    else if (chance(g, d < 2 ? 55 : 15))
      v = TEXT("%s %s %d", v, ONE_OF(g, "+", "-"), between(g, 1, 2));
    point.indices[d] = v;
  }
  return point;
}

static const char *read_at(Generator *g, const Scope *scope, int func, Point point, Type type) {
  const Sketch *f = &g->funcs[func];
  scope->stage->reads |= (uint64_t)1 << func;
  Text text = {g->arena};
  text_format(&text, "%s(", f->name);
  for (int d = 0; d < f->dimensions; d++) {
    const char *index = point.indices[d], *name = coordinate_name(d);
    if (f->confined) index = TEXT("clamp(i32(%s), out.%s.min, out.%s.max)", index, name, name);
    text_format(&text, "%s%s", d ? ", " : "", index);
  }
  int element = pick(g, f->width);
  text_format(&text, f->width > 1 ? ").%d" : ")", element);
  return converted(g, type, f->types[element], text_string(&text));
}

const char *read_func(Generator *g, const Scope *scope, int func, Type type, bool plain) {
  if (!plain && chance(g, g->wildness / 2) && func != visible_from(g, scope->func - 1))
    func = g->table;
  Sketch *f = &g->funcs[func];
  Point point = random_point(g, scope, f, plain);
  if (plain || !f->dimensions || !g->wildness) return read_at(g, scope, func, point, type);
  int odds = func == g->table ? 100 : f->reach == REACH_ANY ? 2 * g->wildness : g->wildness / 2;
  for (int d = pick(g, f->dimensions); d < f->dimensions && chance(g, odds); d++, odds = 40) {
    const char *near = TEXT("i32(%s)", point.indices[d]);
    f->roams |= f->reach != REACH_REFUSED;
    point.indices[d] = f->reach == REACH_ANY       ? random_wild_index(g, scope, near)
                       : f->reach == REACH_CHECKED ? checked_index(g, scope, func, near)
                                                   : random_bounded_index(g, scope);
  }
  return read_at(g, scope, func, point, type);
}

// That `index` is inside the input, or else in a short range.
static const char *inside(Generator *g, const Sketch *f, int d, const char *index) {
  const char *least = TEXT("%d", between(g, -3, 2));
  const char *most = chance(g, 25) ? "k" : TEXT("%d", between(g, 2, 30));
  if (f->kind == INPUT && chance(g, 75)) {
    least = TEXT("%s.%s.min", f->name, coordinate_name(d));
    most = TEXT("%s.%s.max", f->name, coordinate_name(d));
  }
  switch (pick(g, 5)) {
  case 4: return TEXT("inside(%s, %s..%s)", index, least, most);
  case 0: return TEXT("(%s < %s && %s >= %s)", least, index, most, index);
  case 1: return TEXT("(!(%s < %s || %s >= %s))", index, least, index, most);
  default: return TEXT("(%s >= %s && %s <= %s)", index, least, index, most);
  }
}

const char *guarded_read(Generator *g, const Scope *scope, Type type, const char **guard) {
  int func = chance(g, 25) ? g->table : any_func(g, scope);
  if (!g->funcs[func].dimensions) func = g->table;
  const Sketch *f = &g->funcs[func];
  Point point = random_point(g, scope, f, true);
  assert(f->dimensions);
  int d = pick(g, f->dimensions), choice = pick(g, 8);
  const char **index = &point.indices[d], *v = any_variable(g, scope), *w = any_variable(g, scope);
  if (choice < 3) {
    *index = choice ? TEXT("%s(%s)", ONE_OF(g, "i32", "i32", "i64"), read_id(g, scope))
                    : read_func(g, scope, any_func(g, scope), TYPE_I32, true);
    if (chance(g, 30)) *index = TEXT("%s + %s", *index, v);
    *guard = inside(g, f, d, *index);
  } else if (choice == 3) {
    const char *real = read_func(g, scope, any_func(g, scope), TYPE_F32, true);
    *index = TEXT("i32(%s * %s)", real, ONE_OF(g, "8", "2.5", "-3"));
    *guard = TEXT("(%s >= %s && %s < %s)", real, ONE_OF(g, "0", "-1.5"), real,
                  ONE_OF(g, "1", "0.6", "4"));
  } else if (choice == 4 && v != w) {
    *index = TEXT("%s - %s", v, w);
    *guard = TEXT("(%s %s %s)", w, ONE_OF(g, "<=", "<"), v);
  } else if (choice >= 5 && func == g->table) {
    // This guard gives no interval, so the read is checked, but must fail only where it is made.
    *index = TEXT("%s(%s) * 3 - 4", ONE_OF(g, "i32", "i64"), read_id(g, scope));
    *guard = TEXT("(%s >> 3 == 0)", *index);
  } else {
    *guard = inside(g, f, d, *index);
  }
  return read_at(g, scope, func, point, type);
}
