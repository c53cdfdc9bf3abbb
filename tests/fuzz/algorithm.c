// Random algorithms: inputs, a chain of functions with definitions and updates, and outputs.
#include "tests/fuzz/generator.h"

#include <assert.h>

#include <string.h>

static const char *const COORDINATES[] = {"x", "y", "c"};

static const char *coordinate(int d) {
  assert(d >= 0 && d < COUNT_OF(COORDINATES));
  return COORDINATES[d];
}

static const char *joined(Generator *g, const char *const *items, int count) {
  Text text = {g->arena};
  for (int i = 0; i < count; i++) text_format(&text, "%s%s", i ? ", " : "", items[i]);
  return text_string(&text);
}

static Sketch random_sketch(Generator *g, const char *name, int kind, int dimensions) {
  Sketch f = {name, kind, dimensions, kind != INPUT && chance(g, 12) ? 2 : 1};
  if (chance(g, 15)) f.dimensions = pick(g, 4);
  for (int i = 0; i < f.width; i++) f.types[i] = chance(g, 70) ? g->usual : random_type(g);
  return f;
}

static const char *declaration(Generator *g, const Sketch *f) {
  const char *type = type_name(f->types[0]), *dimensions[3] = {"x", "y", "c"};
  if (f->width > 1) type = TEXT("(%s, %s)", type, type_name(f->types[1]));
  if (chance(g, 15)) {
    dimensions[0] = ONE_OF(g, "x stride any", "x stride any", "x stride 2", "x ~ 2000");
  } else if (f->kind == OUTPUT && f->dimensions == 3 && chance(g, 50)) {
    bool interleaved = chance(g, 50);
    dimensions[0] = interleaved ? "x stride 3" : "x";
    dimensions[2] = interleaved ? "c = 3 stride 1" : "c = 3";
  } else if (f->kind == OUTPUT && chance(g, 8)) {
    dimensions[0] = TEXT("x = %s", ONE_OF(g, "1", "16", "37", "64"));
  }
  return TEXT("%s: %s[%s]", f->name, type, joined(g, dimensions, f->dimensions));
}

static Scope begin_stage(Generator *g, int func) {
  Sketch *f = &g->funcs[func];
  SketchStage *stage = &f->stages[f->stage_count];
  stage->name = f->stage_count ? TEXT("%s.update(%d)", f->name, f->stage_count - 1) : f->name;
  f->stage_count++;
  return (Scope){func, stage};
}

static void add_coordinate(Scope *scope, int d) {
  scope->coordinates[d] = coordinate(d);
  names_add(&scope->vars, (Name){coordinate(d)});
}

static void add_coordinate_loops(const Scope *scope) {
  for (int i = 0; i < scope->vars.count; i++)
    if (!scope->vars.items[i].reduces) names_add(&scope->stage->loops, scope->vars.items[i]);
}

static void define(Generator *g, int func) {
  const Sketch *f = &g->funcs[func];
  Scope scope = begin_stage(g, func);
  for (int d = 0; d < f->dimensions; d++) add_coordinate(&scope, d);
  add_coordinate_loops(&scope);
  const char *value = random_value(g, &scope, f->types[0]);
  if (f->width > 1)
    value = TEXT("(%s, %s)", value, random_expression(g, &scope, f->types[1], g->depth));
  text_format(&g->text, "  %s(%s) = %s\n", f->name, joined(g, COORDINATES, f->dimensions), value);
}

// A new value from the `old` one, and whether that is associative.
static const char *combine(Generator *g, Type type, const char *old, const char *term,
                           bool may_replace, bool *associative) {
  if (type_is_bool(type)) return TEXT("(%s %s %s)", old, ONE_OF(g, "&&", "||", "!="), term);
  const char *value = TEXT("(%s + %s)", old, term);
  int choice = pick(g, 12);
  if (choice < 2) value = TEXT("%s(%s, %s)", ONE_OF(g, "min", "max"), old, term);
  if (choice == 2)
    value = TEXT("(%s %s %s)", old, type_is_float(type) ? "-" : ONE_OF(g, "*", "^", "|", "&", "-"),
                 term);
  if (choice == 3 || choice == 4)
    value = TEXT("(%s * %s + %s)", old, type_is_float(type) ? "0.5" : "3", term);
  if (choice == 5 && may_replace) value = term;
  *associative &= choice < 3 || choice > 5;
  return type_is_float(type) && type.bits == 16 ? TEXT("%s(%s)", type_name(type), value) : value;
}

// Chooses the update's left side, and the point that it reads. Returns its `over` clause.
static const char *choose_domain(Generator *g, Scope *scope, const char **left,
                                 const char **right) {
  enum { PURE, GATHER, SCAN, SCATTER, EDGE };
  static const int SHAPES[] = {PURE, GATHER, GATHER, GATHER, SCAN, SCAN, SCATTER, SCATTER, EDGE};
  int dimensions = g->funcs[scope->func].dimensions;
  int shape = dimensions ? SHAPES[pick(g, COUNT_OF(SHAPES))] : GATHER;
  int along = shape >= SCAN ? pick(g, dimensions) : -1;
  int across = shape >= SCAN && shape != EDGE && chance(g, 25) ? (along + 1) % dimensions : along;
  for (int d = 0; d < dimensions; d++) {
    left[d] = right[d] = coordinate(d);
    if (d != along && d != across) add_coordinate(scope, d);
  }
  if (shape == EDGE) {
    left[along] = ONE_OF(g, "0", "3", "k", "-1");
    right[along] = ONE_OF(g, "1", "0", "k + 1");
  }
  if (shape == PURE || shape == EDGE) return "";
  const char *over = TEXT(" over %s", random_over(g, scope, "r", shape != GATHER || chance(g, 25)));
  if (across != along || chance(g, 25))
    over = TEXT("%s, %s", over, random_over(g, scope, "s", !dimensions));
  if (across != along) left[across] = right[across] = scope->coordinates[across] = "s";
  if (shape == SCAN) {
    left[along] = scope->coordinates[along] = "r";
    right[along] = ONE_OF(g, "r - 1", "r - 1", "r + 1", "r", "r / 2");
  } else if (shape == SCATTER) {
    scope->coordinates[along] = "r";
    left[along] = right[along] = chance(g, 60)
                                     ? random_bounded_index(g, scope)
                                     : ONE_OF(g, "2 * r", "r / 2", "r % 3", "5 - r", "r + k");
  }
  if (chance(g, 25))
    over = TEXT("%s where %s", over,
                chance(g, 65) ? random_condition(g, scope)
                              : random_expression(g, scope, TYPE_BOOL, 1));
  return over;
}

static void update(Generator *g, int func) {
  const Sketch *f = &g->funcs[func];
  Scope scope = begin_stage(g, func);
  const char *left[3] = {0}, *right[3] = {0};
  const char *over = choose_domain(g, &scope, left, right);
  const char *written = TEXT("%s(%s)", f->name, joined(g, left, f->dimensions));
  const char *old = TEXT("%s(%s)", f->name, joined(g, right, f->dimensions));
  bool *associative = &scope.stage->associative;
  *associative = !strcmp(written, old);
  if (f->width == 1 && chance(g, 15)) scope.own = old;
  const char *values[2] = {"", ""};
  for (int i = 0; i < f->width; i++) {
    const char *term = chance(g, 60) ? random_value(g, &scope, f->types[i])
                                     : random_expression(g, &scope, f->types[i], 1);
    int from = type_equal(f->types[0], f->types[1]) && chance(g, 20) ? 1 - i : i;
    values[i] = combine(g, f->types[i], f->width > 1 ? TEXT("%s.%d", old, from) : old, term,
                        *over != 0, associative);
  }
  const char *value = f->width > 1 ? TEXT("(%s, %s)", values[0], values[1]) : values[0];
  if (f->width > 1 && !type_is_bool(f->types[0]) && chance(g, 30))
    value = TEXT("select(%s > %s.0, %s, %s)", values[0], old, value, old);
  add_coordinate_loops(&scope);
  for (int d = 0; d < f->dimensions; d++) g->funcs[func].scatters |= left[d] != coordinate(d);
  text_format(&g->text, "  %s = %s%s\n", written, value, over);
}

// Wraps the latest function in a boundary condition.
static void add_boundary(Generator *g, int wrapped) {
  const Sketch *inner = &g->funcs[wrapped];
  if (!inner->dimensions || inner->width > 1) return;
  Sketch *f = &g->funcs[g->count];
  *f = (Sketch){TEXT("b%d", g->count), BOUNDARY, inner->dimensions, 1, {inner->types[0]}};
  Scope scope = begin_stage(g, g->count++);
  for (int d = 0; d < f->dimensions; d++) add_coordinate(&scope, d);
  add_coordinate_loops(&scope);
  scope.stage->reads = (uint64_t)1 << wrapped;
  const char *kind = ONE_OF(g, "repeat_edge", "repeat_edge", "repeat_edge", "repeat_image",
                            "mirror_image", "mirror_interior", "constant_exterior");
  text_format(&g->text, "  %s = %s(%s", f->name, kind, inner->name);
  if (*kind == 'c') text_format(&g->text, ", %s(1)", type_name(f->types[0]));
  for (int d = 0; inner->kind != INPUT && d < f->dimensions; d++) {
    if (d < g->result->dimensions && chance(g, 50))
      text_format(&g->text, ", %s.%s", g->result->name, coordinate(d));
    else
      text_format(&g->text, ", %d..%d", between(g, -3, 1), between(g, 2, 30));
  }
  text_add(&g->text, ")\n");
}

static void add_function(Generator *g, Sketch sketch) {
  int func = g->count++;
  g->funcs[func] = sketch;
  define(g, func);
  while (g->funcs[func].stage_count < MAX_STAGES && chance(g, g->depth > 1 ? 8 : 27))
    update(g, func);
  if (sketch.kind == PLAIN && chance(g, 6)) add_boundary(g, func);
}

static void add_calls(Generator *g) {
  // A call's seed chooses its kind of size by its low three bits. Small ones go first.
  static const int KINDS[] = {3, 4, 1, 1, 1, 5, 2, 2, 7, 0, 0, 6};
  for (int i = 0; i < 4; i++)
    text_format(&g->text, "#: ~%d\n", 8 * between(g, 1, 9999) + KINDS[3 * i + pick(g, 3)]);
  // Extreme arguments must give the right values or an error.
  const char *far = ONE_OF(g, "2147483647", "-2147483648", "2147483638", "-2147483643",
                           "2147483635", "2147483632", "-2147483640", "1073741820", "-1073741827");
  if (g->result->dimensions == 2 && chance(g, 60))
    text_format(&g->text, chance(g, 50) ? "#: out=9x3@%s,0 ~9\n" : "#: out=9x3@0,%s ~9\n", far);
  else if (!strstr(text_string(&g->text), "..k") && !strstr(text_string(&g->text), "k.."))
    text_format(&g->text, "#: k=%s q=%s ~17\n", far, ONE_OF(g, "nan", "inf", "1e30", "0.5", "0.5"));
}

const char *generate_case(Arena *arena, uint64_t seed, const Target *target, bool automatic) {
  Generator *g = arena_new(arena, Generator);
  *g = (Generator){arena, trial_hash(seed, 0), {arena}, .automatic = automatic};
  g->depth = chance(g, 80) ? 1 : between(g, 2, 3);
  g->oddity = chance(g, 35) ? 0 : chance(g, 60) ? 12 : 35;
  g->usual = g->depth > 1 || chance(g, 50) ? random_type(g) : chance(g, 50) ? TYPE_I32 : TYPE_U16;
  int dimensions = chance(g, 65) ? 2 : chance(g, 60) ? 1 : 3, inputs = between(g, 1, 2);
  int functions = g->depth > 1 ? pick(g, 2) : between(g, 1, 4);
  int extra_at = chance(g, 18) ? pick(g, functions + 1) : -1;
  Sketch extra = random_sketch(g, "side", OUTPUT, dimensions);
  Sketch *result = arena_new(arena, Sketch);
  *result = random_sketch(g, "out", OUTPUT, dimensions);
  g->result = result;

  if (chance(g, 20)) text_add(&g->text, "#features strict_float\n");
  text_add(&g->text, "pipeline fuzzed(\n");
  for (; g->count < inputs; g->count++) {
    g->funcs[g->count] = random_sketch(g, TEXT("in%d", g->count), INPUT, dimensions);
    text_format(&g->text, "  %s,\n", declaration(g, &g->funcs[g->count]));
  }
  text_format(&g->text, "  k: i32,\n  q: f32,\n  p: %s,\n) -> (\n", type_name(random_type(g)));
  if (extra_at >= 0) text_format(&g->text, "  %s,\n", declaration(g, &extra));
  text_format(&g->text, "  %s,\n) {\n", declaration(g, result));
  if (chance(g, 6))
    text_format(&g->text, "  assert %s, \"not this k\"\n", ONE_OF(g, "k > 0", "k >= 0 && k < 8"));
  for (int i = 0; i < inputs; i++)
    if (chance(g, 35)) add_boundary(g, i);
  for (int i = 0; i <= functions; i++) {
    if (i == extra_at) add_function(g, extra);
    add_function(g, i < functions ? random_sketch(g, TEXT("f%d", g->count), PLAIN, dimensions)
                                  : *result);
  }
  random_schedule(g, target);
  text_add(&g->text, "}\n#sweep 0\n");
  add_calls(g);
  return text_string(&g->text);
}
