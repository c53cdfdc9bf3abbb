// Random updates whose steps can be regrouped, and functions that can be computed in their loops:
//
//   f(r) = select(c, g(r), 3 * f(r - 1) + f(r - 2)) over r               for `scan`
//   f() = (max(f().0, g(r)), f().1 * 3 + h(r)) over r                    for `reduce` and `rfactor`
//   top() = max(top(), g(r)) over r;  sum() += exp(g(r) - top()) over r   for `fuse_with`
#include "tests/fuzz/generator.h"

typedef struct Folding {
  const Sketch *f;
  Scope scope;
  const char *left[3];
  int along;    // A scan's dimension, or -1.
  int backward; // From a step's index to that of the one before.
} Folding;

// The function's value so many steps ago.
static const char *earlier(Generator *g, const Folding *fold, int element, int lag) {
  const char *indices[3] = {fold->left[0], fold->left[1], fold->left[2]};
  if (fold->along >= 0 && lag)
    indices[fold->along] = TEXT("%s + %d", indices[fold->along], lag * fold->backward);
  const char *call = TEXT("%s(%s)", fold->f->name, joined(g, indices, fold->f->dimensions));
  return fold->f->width > 1 ? TEXT("%s.%d", call, element) : call;
}

static const char *any_read(Generator *g, const Scope *scope, Type type) {
  return read_func(g, scope, any_func(g, scope), type, true);
}

static const char *any_test(Generator *g, const Scope *scope) {
  if (chance(g, 40)) return random_condition(g, scope);
  return TEXT("(%s %% %d %s 0)", any_read(g, scope, TYPE_I32), between(g, 2, 9),
              ONE_OF(g, "==", "!="));
}

// Floats must fade, or they would soon be infinite.
static const char *factor(Generator *g, const Scope *scope, Type type) {
  if (!type_is_float(type)) return chance(g, 60) ? ONE_OF(g, "3", "5") : any_read(g, scope, type);
  if (chance(g, 60)) return ONE_OF(g, "0.5", "0.25", "-0.375");
  return TEXT("clamp(%s, -0.5, 0.5)", any_read(g, scope, type));
}

static const char *operation(Generator *g, Type type, const char *old, const char *term) {
  if (type_is_bool(type)) return TEXT("(%s %s %s)", old, ONE_OF(g, "&&", "||", "!="), term);
  if (chance(g, 30)) return TEXT("%s(%s, %s)", ONE_OF(g, "min", "max"), old, term);
  if (chance(g, 30)) return TEXT("(%s %s %s)", term, ONE_OF(g, "+", "+", "-"), old);
  return TEXT("(%s %s %s)", old,
              type_is_float(type) ? ONE_OF(g, "+", "-")
                                  : ONE_OF(g, "+", "+", "-", "*", "^", "|", "&"),
              term);
}

static const char *next_value(Generator *g, const Folding *fold, int element) {
  const Scope *scope = &fold->scope;
  Type type = fold->f->types[element];
  bool is_narrow = type_is_float(type) && type.bits == 16;
  const char *old = earlier(g, fold, element, 1), *value;
  const char *term = fold->along >= 0 && chance(g, 35) ? earlier(g, fold, element, 0)
                                                       : random_value(g, scope, type);
  if (type_is_bool(type) || is_narrow || chance(g, 50)) {
    value = operation(g, type, old, term);
  } else {
    value = TEXT("(%s * %s + %s)", factor(g, scope, type), old, term);
    for (int lag = 2; fold->along >= 0 && lag <= 3 && chance(g, 30); lag++)
      value = TEXT("(%s - %s * %s)", value, earlier(g, fold, element, lag), factor(g, scope, type));
    if (fold->f->width > 1 && type_equal(type, fold->f->types[!element]) && chance(g, 30))
      value = TEXT("(%s + %s * %s)", value, earlier(g, fold, !element, 1), factor(g, scope, type));
  }
  if (is_narrow) value = TEXT("%s(%s)", type_name(type), value);
  if (chance(g, 20))
    value = TEXT("select(%s, %s, %s)", any_test(g, scope), chance(g, 50) ? term : old, value);
  return chance(g, 5) ? TEXT("select(%s, %s, %s)", any_test(g, scope), term, old) : value;
}

static const char *next_values(Generator *g, const Folding *fold) {
  const Sketch *f = fold->f;
  if (f->width == 1) return next_value(g, fold, 0);
  if (type_is_bool(f->types[0]) || chance(g, 65))
    return TEXT("(%s, %s)", next_value(g, fold, 0), next_value(g, fold, 1));
  const char *key = any_read(g, &fold->scope, f->types[0]), *best = earlier(g, fold, 0, 1);
  return TEXT("select(%s %s %s, (%s, %s), (%s, %s))", key, ONE_OF(g, "<", ">"), best, key,
              converted(g, f->types[1], TYPE_I32, "r"), best, earlier(g, fold, 1, 1));
}

// Some are long enough for the autoscheduler to choose a fold.
static const char *steps(Generator *g, const Sketch *f, int d) {
  const char *x = coordinate_name(d);
  if (f->confined) return TEXT("out.%s.min + 3..out.%s.max - 2", x, x);
  if (d < g->result->dimensions && chance(g, 45))
    return chance(g, 50) ? TEXT("out.%s", x) : TEXT("out.%s.min + 1..out.%s.max + 1", x, x);
  if (chance(g, 10)) return ONE_OF(g, "0..k", "k..4");
  return TEXT("%d..%d", between(g, -4, 2),
              chance(g, g->automatic ? 80 : 20) ? between(g, 64, 700) : between(g, 0, 50));
}

static const char *add_steps(Generator *g, Scope *scope, const char *var, const char *range,
                             bool is_reversed) {
  names_add(&scope->vars, (Name){var, true});
  names_add(&scope->stage->loops, (Name){var, true});
  return TEXT(is_reversed ? "%s in reverse(%s)" : "%s in %s", var, range);
}

void add_fold(Generator *g, int func) {
  Sketch *f = &g->funcs[func];
  Folding fold = {f, begin_stage(g, func), .along = -1};
  Scope *scope = &fold.scope;
  if (f->dimensions && chance(g, 60)) fold.along = chance(g, 50) ? 0 : pick(g, f->dimensions);
  for (int d = 0; d < f->dimensions; d++) {
    fold.left[d] = coordinate_name(d);
    if (d != fold.along) add_coordinate(scope, d);
  }
  bool is_reversed = chance(g, 25), is_mirrored = !f->confined && chance(g, 10);
  int d = fold.along >= 0 ? fold.along : f->confined ? 0 : pick(g, 2);
  Domain domain = {add_steps(
      g, scope, "r", f->confined && !f->dimensions ? "0..40" : steps(g, f, d), is_reversed)};
  if (fold.along >= 0) {
    scope->coordinates[d] = "r";
    fold.left[d] = is_mirrored ? "9 - r" : f->confined || chance(g, 80) ? "r" : "r + 2";
    fold.backward = is_reversed != is_mirrored ? 1 : -1;
    f->scatters = true;
  } else if (chance(g, 25)) {
    domain.ranges = TEXT("%s, %s", domain.ranges,
                         add_steps(g, scope, "s", TEXT("0..%d", between(g, 0, 5)), chance(g, 25)));
  }
  if (fold.along < 0 && chance(g, 70)) scope->coordinates[pick(g, 2)] = "r";
  if (chance(g, 20)) domain_require(g, &domain.where, any_test(g, scope));
  const char *values = next_values(g, &fold);
  add_coordinate_loops(scope);
  scope->stage->method = fold.along >= 0 ? "scan" : "reduce";
  text_format(&g->text, "  %s(%s) = %s%s\n", f->name, joined(g, fold.left, f->dimensions), values,
              domain_text(g, domain));
}

// ---- Followers

static Scope begin_plain(Generator *g, int dimensions, Type type) {
  return begin_sketch(g, (Sketch){TEXT("f%d", g->count), PLAIN, dimensions, 1, {type}});
}

void add_follower(Generator *g, int leader) {
  const Sketch *f = &g->funcs[leader];
  int extra = f->dimensions < 3 && !f->scatters && chance(g, 50), shift = extra * pick(g, 2);
  const char *indices[3];
  for (int d = 0; d < f->dimensions; d++) indices[d] = coordinate_name(d + shift);
  if (f->dimensions == 2 && !extra && chance(g, 30)) indices[0] = "y", indices[1] = "x";
  Scope scope = begin_plain(g, f->dimensions + extra, g->usual);
  Sketch *follower = &g->funcs[scope.func];
  follower->leader = f;
  const char *own = converted(
      g, g->usual, f->types[0],
      TEXT("%s(%s)%s", f->name, joined(g, indices, f->dimensions), f->width > 1 ? ".0" : ""));
  const char *value =
      operation(g, g->usual, own, read_func(g, &scope, visible_from(g, 0), g->usual, true));
  scope.stage->reads |= (uint64_t)1 << leader;
  text_format(&g->text, "  %s(%s) = %s(%s)\n", follower->name,
              coordinate_list(g, follower->dimensions), type_name(g->usual), value);
}

// ---- Dependent reductions

// Starts a function that is `start`, and its update over `r`.
static Scope begin_reduction(Generator *g, int dimensions, Type type, const char *start) {
  Scope scope = begin_plain(g, dimensions, type);
  text_format(&g->text, "  f%d(%s) = %s(%s)\n", scope.func, coordinate_list(g, dimensions),
              type_name(type), start);
  scope = begin_stage(g, scope.func);
  for (int d = 0; d < dimensions; d++) add_coordinate(&scope, d);
  add_steps(g, &scope, "r", "", false);
  add_coordinate_loops(&scope);
  scope.coordinates[pick(g, 2)] = "r";
  return scope;
}

void add_dependent_reductions(Generator *g, int dimensions) {
  Type type = chance(g, 80) ? TYPE_F32 : TYPE_F64;
  bool squares = chance(g, 50), is_mean = squares && chance(g, 70);
  Scope scope = begin_reduction(g, dimensions, type, is_mean ? "0" : "-inf");
  const char *point = coordinate_list(g, dimensions), *first = TEXT("f%d(%s)", scope.func, point);
  Scope inputs = scope;
  const char *x = read_func(g, &inputs, visible_from(g, scope.func - 1), type, true);
  // Or nearly every exponential would be 0.
  if (!squares && chance(g, 70)) x = TEXT("clamp(%s, -9, 9)", x);
  Domain domain = {TEXT("r in %s", steps(g, &g->funcs[scope.func], 0))};
  if (chance(g, 25))
    domain.where = ONE_OF(g, "r % 3 != 0", "r > k", dimensions ? "r <= x" : "r < 9");
  text_format(&g->text, is_mean ? "  %s = %s + %s%s\n" : "  %s = max(%s, %s)%s\n", first, first, x,
              domain_text(g, domain));
  const SketchStage *before = scope.stage;
  uint64_t reads = before->reads | (uint64_t)1 << scope.func;
  scope = begin_reduction(g, dimensions, type, ONE_OF(g, "0", "0", "1"));
  scope.stage->reads = reads;
  scope.stage->method = "reduce";
  scope.stage->fuses_with = before->name;
  if (chance(g, 25)) {
    // It need not depend on the first at all.
    scope.stage->reads &= ~((uint64_t)1 << (scope.func - 1));
    text_format(&g->text, "  f%d(%s) += %s * %s%s\n", scope.func, point, x, x,
                domain_text(g, domain));
    return;
  }
  const char *distance = TEXT("(%s - %s%s)", x, first, is_mean ? " / 16" : "");
  text_format(&g->text, "  f%d(%s) += %s%s\n", scope.func, point,
              squares ? TEXT("%s * %s", distance, distance)
                      : TEXT("%s%s(%s%s)", chance(g, 20) ? TEXT("%s * ", x) : "",
                             ONE_OF(g, "exp", "exp2"), distance, ONE_OF(g, "", "", " * 0.25")),
              domain_text(g, domain));
}
