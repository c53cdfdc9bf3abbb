// Random algorithms: inputs, a chain of functions with definitions and updates, and outputs.
#include "tests/fuzz/generator.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { RECURRENCES = 12, COMPACTIONS = 5, FOLDS = 20, REPAIRS = 5 }; // Percentages of cases.

static const char *const COORDINATES[] = {"x", "y", "c"};

const char *coordinate_name(int d) {
  assert(d >= 0 && d < COUNT_OF(COORDINATES));
  return COORDINATES[d];
}

const char *joined(Generator *g, const char *const *items, int count) {
  Text text = {g->arena};
  for (int i = 0; i < count; i++) text_format(&text, "%s%s", i ? ", " : "", items[i]);
  return text_string(&text);
}

const char *coordinate_list(Generator *g, int count) { return joined(g, COORDINATES, count); }

Sketch random_sketch(Generator *g, const char *name, int kind, int dimensions) {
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
    dimensions[0] =
        TEXT("x %s %s", ONE_OF(g, "=", "=", "extent"), ONE_OF(g, "1", "16", "37", "64"));
  } else if (chance(g, 12)) {
    // An input with a fixed origin is often too small for a stencil.
    dimensions[0] = f->kind == OUTPUT && chance(g, 30)
                        ? ONE_OF(g, "x min 0", "x min -3", "x min k")
                        : ONE_OF(g, "x min % 4", "x extent % 8", "x min % 8 extent % 4");
    dimensions[1] = ONE_OF(g, "y", "y stride % 8", "y extent % 2", "y stride x.extent + 8");
  }
  return TEXT("%s%s: %s[%s]%s", f->confined ? "inout " : "", f->name, type,
              joined(g, dimensions, f->dimensions),
              chance(g, 8) ? ONE_OF(g, " align 16", " align 64") : "");
}

Scope begin_stage(Generator *g, int func) {
  Sketch *f = &g->funcs[func];
  SketchStage *stage = &f->stages[f->stage_count];
  const char *label = sketch_label(f);
  stage->name = f->stage_count ? TEXT("%s.update(%d)", label, f->stage_count - 1) : label;
  f->stage_count++;
  return (Scope){func, stage};
}

void add_coordinate(Scope *scope, int d) {
  scope->coordinates[d] = coordinate_name(d);
  names_add(&scope->vars, (Name){coordinate_name(d)});
}

void add_coordinate_loops(const Scope *scope) {
  for (int i = 0; i < scope->vars.count; i++)
    if (!scope->vars.items[i].reduces) names_add(&scope->stage->loops, scope->vars.items[i]);
}

Scope begin_sketch(Generator *g, Sketch sketch) {
  assert(g->count < MAX_FUNCS);
  g->funcs[g->count] = sketch;
  Scope scope = begin_stage(g, g->count++);
  for (int d = 0; d < sketch.dimensions; d++) add_coordinate(&scope, d);
  add_coordinate_loops(&scope);
  return scope;
}

const char *random_values(Generator *g, const Scope *scope) {
  const Sketch *f = &g->funcs[scope->func];
  const char *value = random_value(g, scope, f->types[0]);
  if (f->width == 1) return value;
  return TEXT("(%s, %s)", value, random_expression(g, scope, f->types[1], g->depth));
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

static const char *scattered_index(Generator *g, const Scope *scope) {
  Scope flat = *scope; // The index is written twice, and so would a reduction be.
  flat.nesting = 2;
  if (chance(g, 3 * g->wildness)) return random_wild_index(g, &flat, "r");
  for (int i = 0; i < scope->vars.count; i++)
    if (!strcmp(scope->vars.items[i].text, "s") && chance(g, 50))
      return ONE_OF(g, "2 * r + s", "r + s", "k - 3 * s + r", "4 * s - 2 * r", "r / 2 + r % 2 * 9");
  return chance(g, 60) ? random_bounded_index(g, &flat)
                       : ONE_OF(g, "2 * r", "r / 2", "r % 3", "5 - r", "r + k");
}

// Chooses the update's left side, and the point that it reads.
static Domain choose_domain(Generator *g, Scope *scope, const char **left, const char **right) {
  enum { PURE, GATHER, SCAN, SCATTER, EDGE };
  static const int SHAPES[] = {PURE, GATHER, GATHER, GATHER, SCAN, SCAN, SCATTER, SCATTER, EDGE};
  const Sketch *f = &g->funcs[scope->func];
  int dimensions = f->dimensions;
  int shape = dimensions ? SHAPES[pick(g, COUNT_OF(SHAPES))] : GATHER;
  if (dimensions && chance(g, g->wildness)) shape = SCATTER;
  if (f->confined && chance(g, 30)) shape = PURE;
  int along = shape >= SCAN ? pick(g, dimensions) : -1;
  int across = shape >= SCAN && shape != EDGE && chance(g, 25) ? (along + 1) % dimensions : along;
  for (int d = 0; d < dimensions; d++) {
    left[d] = right[d] = coordinate_name(d);
    if (d != along && d != across) add_coordinate(scope, d);
  }
  if (shape == EDGE) {
    left[along] = ONE_OF(g, "0", "3", "k", "-1");
    right[along] = f->confined ? left[along] : ONE_OF(g, "1", "0", "k + 1");
  }
  if (shape == PURE || shape == EDGE) return (Domain){0};
  // A scan's range has to be bounded, and in place it has to be inside the buffer.
  int variety = g->variety;
  if (shape == SCAN && (f->confined || chance(g, 70))) g->variety = 0;
  Domain domain = random_domain(g, scope, "r", shape != GATHER || chance(g, 25),
                                across != along || chance(g, 25) ? "s" : NULL, !dimensions);
  g->variety = variety;
  if (across != along) left[across] = right[across] = scope->coordinates[across] = "s";
  if (shape == SCAN) {
    left[along] = right[along] = scope->coordinates[along] = "r";
    if (!f->confined) {
      right[along] = ONE_OF(g, "r - 1", "r - 1", "r + 1", "r", "r / 2");
    } else if (scope->vars.count == dimensions && across == along) {
      domain.ranges =
          TEXT("r in out.%s.min + 1..out.%s.max", coordinate_name(along), coordinate_name(along));
      scope->stage->loops.items[0].extent = 0;
      right[along] = ONE_OF(g, "r - 1", "r + 1");
    }
  } else if (shape == SCATTER) {
    scope->coordinates[along] = "r";
    scope->stage->scatters = true;
    left[along] = right[along] = scattered_index(g, scope);
    if (across != along && chance(g, g->wildness))
      left[across] = right[across] = scattered_index(g, scope);
  }
  if (chance(g, 25))
    domain_require(g, &domain.where,
                   chance(g, 65) ? random_condition(g, scope)
                                 : random_expression(g, scope, TYPE_BOOL, 1));
  return domain;
}

// Lets the function's own value decide whether an update happens, or goes on.
static void depend_on_old(Generator *g, const Sketch *f, const char *old, Domain *domain) {
  if (f->width > 1) old = TEXT("%s.0", old);
  const char *condition = type_is_bool(f->types[0])    ? old
                          : type_is_float(f->types[0]) ? TEXT("(abs(%s) < 9)", old)
                                                       : TEXT("(%s %% 5 != 1)", old);
  domain_require(g, chance(g, g->variety) ? &domain->proceeds : &domain->where, condition);
}

// `is_first`: the function has no definition, so this update gives it its type.
static void update(Generator *g, int func, bool is_first) {
  const Sketch *f = &g->funcs[func];
  Scope scope = begin_stage(g, func);
  const char *left[3] = {0}, *right[3] = {0};
  Domain domain = choose_domain(g, &scope, left, right);
  const char *written = TEXT("%s(%s)", f->name, joined(g, left, f->dimensions));
  const char *old = TEXT("%s(%s)", f->name, joined(g, right, f->dimensions));
  bool *associative = &scope.stage->associative;
  *associative = (is_first || !strcmp(written, old)) && !domain.proceeds;
  if (!is_first && f->width == 1 && chance(g, 15)) scope.own = old;
  if (!is_first && domain.ranges && chance(g, (g->wildness + g->variety) / 2)) {
    depend_on_old(g, f, old, &domain);
    *associative = false;
  }
  const char *values[2] = {"", ""}, *guard = NULL;
  for (int i = 0; i < f->width; i++) {
    const char *term =
        !i && domain.ranges && chance(g, g->wildness) ? guarded_read(g, &scope, f->types[i], &guard)
        : is_first || f->confined || chance(g, 60)    ? random_value(g, &scope, f->types[i])
                                                   : random_expression(g, &scope, f->types[i], 1);
    if (f->confined && f->stage_count == 2 && g->pointwise && !domain.ranges &&
        !strcmp(written, TEXT("out(%s)", coordinate_list(g, f->dimensions)))) {
      scope.stage->reads |= (uint64_t)1 << g->pointwise;
      old = TEXT("%s(%s)", g->funcs[g->pointwise].name, coordinate_list(g, f->dimensions));
    }
    int from = type_equal(f->types[0], f->types[1]) && chance(g, 20) ? 1 - i : i;
    values[i] = is_first ? term
                         : combine(g, f->types[i], f->width > 1 ? TEXT("%s.%d", old, from) : old,
                                   term, domain.ranges != NULL, associative);
  }
  if (guard) domain_require(g, &domain.where, guard);
  const char *value = f->width > 1 ? TEXT("(%s, %s)", values[0], values[1]) : values[0];
  if (!is_first && f->width > 1 && !type_is_bool(f->types[0]) && chance(g, 30))
    value = TEXT("select(%s > %s.0, %s, %s)", values[0], old, value, old);
  add_coordinate_loops(&scope);
  for (int d = 0; d < f->dimensions; d++) g->funcs[func].scatters |= left[d] != coordinate_name(d);
  text_format(&g->text, "  %s %s %s%s\n", written,
              is_first ? ONE_OF(g, "+=", "+=", "+=", "-=", "*=") : "=", value,
              domain_text(g, domain));
}

void add_boundary(Generator *g, int wrapped, const char *label) {
  const Sketch *inner = &g->funcs[wrapped];
  if (!inner->dimensions || inner->width > 1) return;
  Scope scope = begin_sketch(g, (Sketch){TEXT("b%d", g->count),
                                         BOUNDARY,
                                         inner->dimensions,
                                         1,
                                         {inner->types[0]},
                                         .label = label,
                                         .reach = REACH_ANY});
  const Sketch *f = &g->funcs[scope.func];
  scope.stage->reads = (uint64_t)1 << wrapped;
  const char *kind = ONE_OF(g, "repeat_edge", "repeat_edge", "repeat_edge", "repeat_image",
                            "mirror_image", "mirror_interior", "constant_exterior");
  text_format(&g->text, "  %s = %s(%s", f->name, kind, inner->name);
  if (*kind == 'c') text_format(&g->text, ", %s(1)", type_name(f->types[0]));
  bool has_ranges = inner->kind != INPUT || (!inner->confined && chance(g, 10));
  for (int d = 0; has_ranges && d < f->dimensions; d++) {
    if (f->dimensions > 1 && !inner->confined && f->reach == REACH_ANY && chance(g, 10)) {
      text_add(&g->text, ", _");
      g->funcs[scope.func].reach = REACH_REFUSED;
    } else if (inner->kind == INPUT)
      text_format(&g->text, ", %s.%s", inner->name, coordinate_name(d));
    else if (inner->confined || (d < g->result->dimensions && chance(g, 50)))
      text_format(&g->text, ", %s.%s", g->result->name, coordinate_name(d));
    else
      text_format(&g->text, ", %d..%d", between(g, -3, 1), between(g, 2, 30));
  }
  text_add(&g->text, ")\n");
}

// A call of `shifted`, which a case declares for one type.
static void add_extern_stage(Generator *g, int read) {
  const Sketch *src = &g->funcs[read];
  if (g->extern_stage || g->is_for_gradient || src->width > 1) return;
  // No estimate knows what the stage will ask for, so that must be cheap.
  for (int i = read; i < g->count; i++)
    for (int k = 0; k < g->funcs[i].stage_count; k++)
      for (int other = 0; other < read; other++)
        if (g->funcs[i].stages[k].reads >> other & 1 && g->funcs[other].reach == REACH_REFUSED)
          return;
  const char *buffer =
      TEXT("%s[%s]", type_name(src->types[0]), coordinate_list(g, src->dimensions));
  const char *order = src->dimensions == 2 && chance(g, 25) ? " order (y, x)" : "";
  g->extern_stage =
      TEXT("extern shifted(src: %s%s, by: i32) -> (dst: %s)\n", buffer, order, buffer);
  Scope scope =
      begin_sketch(g, (Sketch){TEXT("e%d", g->count), EXTERN, src->dimensions, 1, {src->types[0]}});
  scope.stage->reads = (uint64_t)1 << read;
  text_format(&g->text, "  e%d = shifted(%s, %s)\n", scope.func, src->name,
              ONE_OF(g, "k", "2", "-1"));
}

// The least among what the function and its inline reductions read.
static Reach reach_of(const Generator *g, int func) {
  const Sketch *f = &g->funcs[func];
  if (f->kind == OUTPUT || f->stage_count > 1 || f->is_slow_far_away) return REACH_REFUSED;
  uint64_t reads = 0;
  for (int i = func; i < g->count; i++) reads |= g->funcs[i].stages[0].reads;
  Reach reach = REACH_ANY;
  for (int i = 0; i < func; i++)
    if (reads >> i & 1 && g->funcs[i].dimensions && g->funcs[i].reach < reach)
      reach = g->funcs[i].reach;
  return reach;
}

static bool can_accumulate(const Sketch *f) {
  for (int i = 0; i < f->width; i++)
    if (type_is_bool(f->types[i]) || (type_is_float(f->types[i]) && f->types[i].bits == 16))
      return false;
  return true;
}

int add_function(Generator *g, Sketch sketch) {
  Scope scope = begin_sketch(g, sketch);
  Sketch *f = &g->funcs[scope.func];
  if (f->confined) {
    scope.stage->loops.count = 0;
    update(g, scope.func, false);
  } else if (can_accumulate(f) && chance(g, 6)) {
    scope.stage->loops.count = 0; // The compiler names them.
    update(g, scope.func, true);
  } else {
    const char *value = random_values(g, &scope);
    text_format(&g->text, "  %s(%s) = %s\n", f->name, coordinate_list(g, f->dimensions), value);
  }
  if (f->dimensions > 1 && f->stage_count == 1 && g->depth == 1 && chance(g, 4))
    add_planes(g, scope.func);
  if (g->has_recurrences && f->dimensions > 1 && chance(g, 60)) add_recurrence(g, scope.func);
  while (g->has_folds && f->stage_count < MAX_STAGES && chance(g, 50)) add_fold(g, scope.func);
  while (f->stage_count < MAX_STAGES && chance(g, g->depth > 1 ? 8 : 27))
    update(g, scope.func, false);
  f->reach = reach_of(g, scope.func);
  if (f->kind == PLAIN && !f->label && chance(g, 6 + g->wildness))
    add_boundary(g, scope.func, NULL);
  if (f->kind == PLAIN && !f->label && f->stages[f->stage_count - 1].method && chance(g, 50))
    add_follower(g, scope.func);
  if (f->kind == PLAIN && !f->label && chance(g, 3)) add_extern_stage(g, scope.func);
  return scope.func;
}

// A reader of the output's old contents that its first update may compute as it goes.
static void add_pointwise_reader(Generator *g, int old) {
  const Sketch *out = g->result;
  Scope scope = begin_sketch(
      g,
      (Sketch){TEXT("f%d", g->count), PLAIN, out->dimensions, 1, {out->types[0]}, .hidden = true});
  const char *point = coordinate_list(g, out->dimensions);
  bool associative = false;
  const char *value = combine(g, out->types[0], TEXT("out(%s)", point),
                              random_expression(g, &scope, out->types[0], 1), false, &associative);
  scope.stage->reads |= (uint64_t)1 << old;
  text_format(&g->text, "  f%d(%s) = %s\n", scope.func, point, value);
  g->pointwise = scope.func;
}

static void add_calls(Generator *g) {
  // A call's seed chooses its kind of size by its low three bits. Small ones go first.
  static const int KINDS[] = {3, 4, 1, 1, 1, 5, 2, 2, 7, 0, 0, 6};
  for (int i = 0; i < 4; i++)
    text_format(&g->text, "#: ~%d\n", 8 * between(g, 1, 9999) + KINDS[3 * i + pick(g, 3)]);
  // Extreme arguments must give the right values or an error.
  const char *far = ONE_OF(g, "2147483647", "-2147483648", "2147483638", "-2147483643",
                           "2147483635", "2147483632", "-2147483640", "1073741820", "-1073741827");
  for (int i = 0; i < g->count; i++)
    if (g->funcs[i].is_slow_far_away) return;
  if (g->result->dimensions == 2 && chance(g, 60))
    text_format(&g->text, chance(g, 50) ? "#: out=9x3@%s,0 ~9\n" : "#: out=9x3@0,%s ~9\n", far);
  else if (!strstr(text_string(&g->text), "..k") && !strstr(text_string(&g->text), "k.."))
    text_format(&g->text, "#: k=%s q=%s ~17\n", far, ONE_OF(g, "nan", "inf", "1e30", "0.5", "0.5"));
}

static int add_input(Generator *g, Sketch sketch) {
  sketch.reach = REACH_CHECKED;
  g->funcs[g->count] = sketch;
  text_format(&g->text, "  %s,\n", declaration(g, &sketch));
  return g->count++;
}

// Their names start with `in`, like those of all inputs.
static void add_ids_and_table(Generator *g, int dimensions) {
  const Type types[] = {TYPE_I32, TYPE_I32, TYPE_I32, TYPE_I64, TYPE_I64, TYPE_U8,
                        TYPE_U8,  TYPE_U16, TYPE_U16, TYPE_U32, TYPE_I8,  TYPE_I16};
  Type type = types[pick(g, COUNT_OF(types))];
  g->ids = add_input(g, (Sketch){"index",
                                 INPUT,
                                 chance(g, 50) ? 1 : dimensions,
                                 1,
                                 {g->is_narrow ? TYPE_U8 : type},
                                 .hidden = true});
  g->table = add_input(g, (Sketch){"inner",
                                   INPUT,
                                   chance(g, 70) ? 1 : 2,
                                   1,
                                   {chance(g, 70) ? g->usual : random_type(g)},
                                   .hidden = true});
}

static void add_scalars(Generator *g) {
  text_format(&g->text, "  k: i32%s,\n",
              chance(g, 15) ? ONE_OF(g, " min 0", " min 1 max 8", " = 2 max 5", " min -3 max 3")
                            : "");
  text_format(&g->text, "  q: f32%s,\n",
              chance(g, 10) ? ONE_OF(g, " min 0 max 1", " = 0.5 min -1") : "");
  text_format(&g->text, "  p: %s,\n", type_name(random_type(g)));
}

static void add_input_boundaries(Generator *g, int inputs) {
  for (int i = 0; i < inputs; i++) {
    int before = g->count;
    if (chance(g, g->wildness ? 70 : 35)) add_boundary(g, i, NULL);
    // Then the functions above it take any index.
    g->funcs[i].hidden = g->count > before && g->wildness && chance(g, 70);
  }
}

// Returns the number of the old contents.
static int add_old_contents(Generator *g) {
  int old = g->count++;
  g->funcs[old] = *g->result;
  g->funcs[old].kind = INPUT;
  g->funcs[old].label = "out.initial";
  g->funcs[old].reach = REACH_ANY;
  if (chance(g, 50)) add_boundary(g, old, NULL);
  return old;
}

// Most faults take two or three features, and few functions.
static int often(const Generator *g, int percent) {
  return g->is_dense ? (percent < 20 ? 2 * percent + 5 : 55) : percent;
}

static void choose_character(Generator *g, const Target *target) {
  g->is_dense = chance(g, 40);
  g->depth = g->is_dense || chance(g, 70) ? 1 : between(g, 2, 3);
  g->oddity = chance(g, 35) ? 0 : chance(g, 60) ? 12 : 35;
  g->usual = g->depth > 1 || chance(g, 50) ? random_type(g)
             : chance(g, 50)               ? TYPE_I32
                                           : narrowed(g, TYPE_U16);
  g->wildness = g->depth == 1 && chance(g, often(g, 30)) ? between(g, 10, 30) : 0;
  g->variety = g->depth == 1 && chance(g, often(g, 25)) ? between(g, 30, 70) : 0;
  // A kernel cannot call C, and only the autoscheduler keeps such a stage on the host.
  g->has_externs = (g->automatic || !target_has_gpu(target)) && chance(g, 5);
}

static const char *generate(Generator *g, const Target *target) {
  Arena *arena = g->arena;
  choose_character(g, target);
  if (g->is_for_gradient && !type_is_float(g->usual)) g->usual = TYPE_F32;
  g->has_recurrences = g->depth == 1 && chance(g, often(g, RECURRENCES));
  bool compacts = g->depth == 1 && chance(g, often(g, COMPACTIONS));
  g->has_folds = g->depth == 1 && chance(g, often(g, FOLDS));
  bool repairs = g->depth == 1 && chance(g, often(g, REPAIRS));
  int dimensions = chance(g, 65) ? 2 : chance(g, 60) ? 1 : 3, inputs = between(g, 1, 2);
  bool repeats = g->depth == 1 && chance(g, often(g, 15));
  int functions = g->depth > 1 || repeats ? pick(g, 2)
                  : g->is_dense           ? pick(g, 3)
                                          : between(g, 1, 4);
  int repeat_at = repeats ? pick(g, functions + 1) : -1;
  bool carries_result = repeat_at == functions && chance(g, 50);
  int extra_at = chance(g, 18) ? pick(g, functions + 2) : -1;
  Sketch extra = random_sketch(g, "side", OUTPUT, dimensions);
  Sketch *result = arena_new(arena, Sketch);
  *result = random_sketch(g, "out", OUTPUT, dimensions);
  result->confined = result->width == 1 && chance(g, often(g, 12));
  g->result = result;

  if (chance(g, 20)) text_add(&g->text, "#features strict_float\n");
  if (chance(g, 4)) text_add(&g->text, "#features large_buffers\n");
  if (g->has_externs)
    text_add(&g->text, "extern fabsf(x: f32) -> f32\nextern floorf(x: f32) -> f32\n");
  text_add(&g->text, "pipeline fuzzed(\n");
  while (g->count < inputs)
    add_input(g, random_sketch(g, TEXT("in%d", g->count), INPUT, dimensions));
  if (g->wildness || g->variety) add_ids_and_table(g, dimensions);
  add_scalars(g);
  text_add(&g->text, ") -> (\n");
  if (extra_at >= 0) text_format(&g->text, "  %s,\n", declaration(g, &extra));
  text_format(&g->text, "  %s,\n) {\n", declaration(g, result));
  if (chance(g, 6))
    text_format(&g->text, "  assert %s, \"not this k\"\n", ONE_OF(g, "k > 0", "k >= 0 && k < 8"));
  add_input_boundaries(g, inputs);
  int old = result->confined ? add_old_contents(g) : 0;
  for (int i = 0; i <= functions; i++) {
    if (i == extra_at) add_function(g, extra);
    if (i == repeat_at) add_repeat(g, dimensions, carries_result ? result : NULL);
    if (i < functions) add_function(g, random_sketch(g, TEXT("f%d", g->count), PLAIN, dimensions));
  }
  if (compacts && !carries_result) add_compaction(g, dimensions);
  if (repairs && !carries_result) add_dependent_reductions(g, pick(g, dimensions + 1));
  if (old && !carries_result && chance(g, 50)) add_pointwise_reader(g, old);
  if (old) g->funcs[old].hidden = true; // The name now means the updated buffer.
  if (!carries_result) add_function(g, *result);
  if (extra_at > functions) add_function(g, extra);
  g->length = g->text.length;
  if (!g->is_for_gradient) random_schedule(g, target);
  text_add(&g->text, "}\n#sweep 0\n");
  if (g->is_for_gradient)
    text_add(&g->text, chance(g, 10)   ? "#gradient -d 1\n"
                       : chance(g, 50) ? "#gradient all\n"
                                       : "#keeping all\n");
  add_calls(g);
  return TEXT("%s%s", g->extern_stage ? g->extern_stage : "", text_string(&g->text));
}

// The time that a case takes grows with about the cube of its length, and most faults show in a
// short one. So most of the long ones give way to the seed's next.
static const char *draw(Generator settings, uint64_t seed, const Target *target) {
  enum { USUAL_LENGTH = 1000 };
  Generator *g = arena_new(settings.arena, Generator);
  for (uint64_t attempt = 0;; attempt++) {
    *g = settings;
    g->state = trial_hash(seed, attempt);
    g->text = (Text){g->arena};
    const char *text = generate(g, target);
    if (pick(g, 1000) < 1000 * pow((double)USUAL_LENGTH / (double)g->length, 4)) return text;
  }
}

const char *generate_case(Arena *arena, uint64_t seed, const Target *target, bool automatic) {
  return draw((Generator){arena, .automatic = automatic}, seed, target);
}

const char *generate_narrow_case(Arena *arena, uint64_t seed, const Target *target,
                                 bool automatic) {
  return draw((Generator){arena, .automatic = automatic, .is_narrow = true}, seed, target);
}

const char *generate_gradient(Arena *arena, uint64_t seed, const Target *target, bool automatic) {
  return draw((Generator){arena, .automatic = automatic, .is_for_gradient = true}, seed, target);
}
