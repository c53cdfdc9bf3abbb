// Random updates that run in parallel although their iterations seem to depend on each other:
//
//   f(r, s) = f(r - 1, s) * 3 + f(r + 1, s - 1) + g(r, s) over r, s       as a wavefront
//   f(r, s) = max(f(r, s - 1), f(r + 2, s - 1)) over r, s                 a plane at a time
//   f(count(r) - 1) = g(r) over r where keep(r)                           as a compaction
#include "tests/fuzz/generator.h"

// ---- Wavefronts

typedef struct Recurrence {
  const Sketch *f;
  const char *left[3];
  int dimensions[2]; // Those that `r` and `s` index.
  int reach;
} Recurrence;

static const char *read_at(Generator *g, const Recurrence *r, int element, const char *columns,
                           const char *rows) {
  const char *indices[3] = {r->left[0], r->left[1], r->left[2]};
  indices[r->dimensions[0]] = TEXT("%s + %s", indices[r->dimensions[0]], columns);
  indices[r->dimensions[1]] = TEXT("%s + %s", indices[r->dimensions[1]], rows);
  const char *call = TEXT("%s(%s)", r->f->name, joined(g, indices, r->f->dimensions));
  return r->f->width > 1 ? TEXT("%s.%d", call, element) : call;
}

static const char *neighbour(Generator *g, const Recurrence *r, Type type) {
  int element = pick(g, r->f->width), most = chance(g, 60) ? 0 : r->reach;
  int columns = between(g, -r->reach, most), rows = between(g, -r->reach, chance(g, 60) ? 0 : most);
  return converted(g, type, r->f->types[element],
                   read_at(g, r, element, TEXT("%d", columns), TEXT("%d", rows)));
}

static const char *next_value(Generator *g, const Scope *scope, const Recurrence *r, Type type) {
  if (type_is_bool(type) || (type_is_float(type) && type.bits == 16)) {
    Type wide = type_is_bool(type) ? TYPE_I32 : TYPE_F32;
    return converted(g, type, wide, next_value(g, scope, r, wide));
  }
  // Floats must fade, or they would soon be infinite.
  const char *scale = type_is_float(type) ? "0.25" : "3";
  const char *value = random_value(g, scope, type);
  for (int reads = between(g, 1, 3); reads; reads--) {
    const char *other = neighbour(g, r, type);
    value = chance(g, 75)   ? TEXT("(%s + %s * %s)", value, other, scale)
            : chance(g, 50) ? TEXT("%s(%s, %s)", ONE_OF(g, "min", "max"), value, other)
                            : TEXT("select(%s, %s, %s)", random_condition(g, scope), value, other);
  }
  return value;
}

static const char *side_range(Generator *g, const Recurrence *r, int d) {
  const char *x = coordinate_name(d);
  // In place, its reads have to be inside the buffer.
  if (r->f->confined) return TEXT("out.%s.min + %d..out.%s.max + 1 - %d", x, r->reach, x, r->reach);
  if (d < g->result->dimensions && chance(g, 50)) return TEXT("out.%s", x);
  if (chance(g, 10)) return ONE_OF(g, "0..k", "k..4");
  // Some are long enough for the autoscheduler to choose a wavefront.
  return TEXT("%d..%d", between(g, -4, 2), g->automatic ? between(g, 18, 70) : between(g, 0, 40));
}

void add_recurrence(Generator *g, int func) {
  Sketch *f = &g->funcs[func];
  Scope scope = begin_stage(g, func);
  Recurrence r = {f, .reach = chance(g, 70) ? 1 : between(g, 2, 3)};
  r.dimensions[0] = chance(g, 60) ? 0 : pick(g, f->dimensions);
  r.dimensions[1] = (r.dimensions[0] + between(g, 1, f->dimensions - 1)) % f->dimensions;
  for (int d = 0; d < f->dimensions; d++) {
    if (d == r.dimensions[0] || d == r.dimensions[1]) continue;
    r.left[d] = chance(g, 85) || f->confined ? coordinate_name(d) : ONE_OF(g, "1", "k");
    if (r.left[d] == coordinate_name(d)) add_coordinate(&scope, d);
  }
  const char *ranges[2];
  for (int i = 0; i < 2; i++) {
    int d = r.dimensions[i];
    const char *var = scope.coordinates[d] = i ? "s" : "r", *range = side_range(g, &r, d);
    r.left[d] = f->confined || chance(g, 70) ? var
                : chance(g, 60)              ? TEXT("%s + %s", var, ONE_OF(g, "1", "-2", "k"))
                                             : TEXT("%s - %s", ONE_OF(g, "9", "k"), var);
    ranges[i] = TEXT(chance(g, 25) ? "%s in reverse(%s)" : "%s in %s", var, range);
    names_add(&scope.vars, (Name){var, true});
    names_add(&scope.stage->loops, (Name){var, true});
  }
  Domain domain = {joined(g, ranges, 2)};
  if (chance(g, 25)) domain_require(g, &domain.where, random_condition(g, &scope));
  if (chance(g, 12)) domain_require(g, &domain.where, neighbour(g, &r, TYPE_BOOL));
  if (chance(g, 8)) domain_require(g, &domain.where, random_expression(g, &scope, TYPE_BOOL, 1));
  const char *values[2];
  for (int i = 0; i < f->width; i++) values[i] = next_value(g, &scope, &r, f->types[i]);
  add_coordinate_loops(&scope);
  scope.stage->is_recurrence = f->scatters = true;
  // An inline reduction that reads the function goes last, to keep the others' numbers.
  const char **last = &values[f->width - 1];
  if (type_is_integer(f->types[f->width - 1]) && !domain.where && chance(g, 20))
    *last = TEXT("%s + sum(%s over i in -1..%d, j in -1..%d)", *last,
                 read_at(g, &r, f->width - 1, "i", "j"), between(g, 0, 2), between(g, 0, 2));
  text_format(&g->text, f->width > 1 ? "  %s(%s) = (%s)%s\n" : "  %s(%s) = %s%s\n", f->name,
              joined(g, r.left, f->dimensions), joined(g, values, f->width),
              domain_text(g, domain));
}

// ---- Planes

void add_planes(Generator *g, int func) {
  Sketch *f = &g->funcs[func];
  Type type = f->types[0];
  if (f->width > 1 || f->confined || type_is_bool(type) || (type_is_float(type) && type.bits == 16))
    return;
  Scope scope = begin_stage(g, func);
  Recurrence r = {f, {"r", "y", "s"}, {0, f->dimensions - 1}};
  r.left[f->dimensions - 1] = scope.coordinates[f->dimensions - 1] = "s";
  scope.coordinates[0] = "r";
  if (f->dimensions == 3) add_coordinate(&scope, 1);
  // Along a plane, any loop may run in parallel.
  names_add(&scope.stage->loops, (Name){"r"});
  names_add(&scope.stage->loops, (Name){"s", true});
  add_coordinate_loops(&scope);
  names_add(&scope.vars, (Name){"r", true});
  const char *a = read_at(g, &r, 0, ONE_OF(g, "0", "0", "-1"), "-1");
  const char *b =
      read_at(g, &r, 0, ONE_OF(g, "1", "2", "(1 << s)", "k"), ONE_OF(g, "-1", "-1", "-2"));
  const char *value = chance(g, 50) ? TEXT("max(%s, %s)", a, b) : TEXT("%s * 3 + %s", a, b);
  if (chance(g, 30))
    value = TEXT("%s + %s", value, read_func(g, &scope, any_func(g, &scope), type, true));
  f->scatters = f->has_planes = true;
  text_format(&g->text, "  %s(%s) = %s over r in %s, s in 1..%d\n", f->name,
              joined(g, r.left, f->dimensions), value, side_range(g, &r, 0), between(g, 2, 5));
}

// ---- Compactions

// `name` at `index` along x, and at its coordinates along the rest.
static const char *along_x(Generator *g, const Sketch *f, const char *index) {
  const char *indices[3] = {index, coordinate_name(1), coordinate_name(2)};
  return TEXT("%s(%s)", f->name, joined(g, indices, f->dimensions));
}

static Scope begin_plain(Generator *g, int dimensions, Type type) {
  return begin_sketch(
      g, (Sketch){TEXT("f%d", g->count), PLAIN, dimensions, 1, {type}, .hidden = true});
}

// Starts an update over `r`. If that does not count as reducing, schedules may run it in parallel.
static Scope begin_along_x(Generator *g, int func, bool reduces) {
  Scope scope = begin_stage(g, func);
  for (int d = 1; d < g->funcs[func].dimensions; d++) add_coordinate(&scope, d);
  names_add(&scope.stage->loops, (Name){"r", reduces});
  add_coordinate_loops(&scope);
  scope.coordinates[0] = "r";
  names_add(&scope.vars, (Name){"r", true});
  g->funcs[func].scatters = true;
  return scope;
}

static const char *flag_of(Generator *g, const Sketch *keep, Type type, const char *index) {
  const char *name = type_name(type), *kept = along_x(g, keep, index);
  return chance(g, 50) ? TEXT("%s(%s)", name, kept)
                       : TEXT("select(%s, %s(1), %s(0))", kept, name, name);
}

// Some are near misses, in which iterations do collide: the compiler must keep those in order.
static int slip(Generator *g) { return chance(g, 8) ? between(g, -2, 2) : 0; }

void add_compaction(Generator *g, int dimensions) {
  Scope scope = begin_plain(g, dimensions, TYPE_BOOL);
  const Sketch *keep = &g->funcs[scope.func];
  uint64_t reads_keep = (uint64_t)1 << scope.func;
  text_format(&g->text, "  %s = %s %% %d != 0\n", along_x(g, keep, "x"),
              read_func(g, &scope, any_func(g, &scope), TYPE_I32, true), between(g, 2, 4));

  Type type = chance(g, 70) ? TYPE_I32 : chance(g, 50) ? TYPE_U32 : TYPE_I64;
  bool is_reversed = chance(g, 20), is_exclusive = chance(g, 30), adds = chance(g, 40);
  int begin = between(g, -3, 2), end = between(g, 1, 90), back = is_reversed ? 1 : -1;
  const char *last = g->result->dimensions && chance(g, 50) ? "out.x.extent + " : "";
  int before = is_exclusive ? back : 0;
  scope = begin_plain(g, dimensions, type);
  const Sketch *count = &g->funcs[scope.func];
  scope.stage->reads = adds ? reads_keep : 0;
  text_format(&g->text, "  %s = %s\n", along_x(g, count, "x"),
              adds ? flag_of(g, keep, type, TEXT("x + %d", before + slip(g)))
                   : TEXT("%s(0)", type_name(type)));
  begin_along_x(g, scope.func, true).stage->reads = adds ? 0 : reads_keep;
  const char *range = TEXT("%d..%s%d", begin + slip(g), last, end + slip(g));
  text_format(&g->text, "  %s = %s + %s over r in %s\n", along_x(g, count, "r"),
              along_x(g, count, TEXT("r + %d", back)),
              adds ? along_x(g, count, "r")
                   : flag_of(g, keep, type, TEXT("r + %d", before + slip(g))),
              is_reversed ? TEXT("reverse(%s)", range) : range);

  uint64_t reads_count = (uint64_t)1 << scope.func;
  scope = begin_plain(g, dimensions, g->usual);
  Sketch *packed = &g->funcs[scope.func];
  text_format(&g->text, "  %s = %s(0)\n", along_x(g, packed, "x"), type_name(g->usual));
  scope = begin_along_x(g, scope.func, false);
  scope.stage->reads = reads_keep | reads_count;
  const char *position = TEXT(
      "i32(%s)", along_x(g, count, TEXT("r + %d", (chance(g, 30) ? back - before : 0) + slip(g))));
  Domain domain = {TEXT("r in %d..%s%d", begin, last, end), .where = along_x(g, keep, "r")};
  if (chance(g, 20)) domain_require(g, &domain.where, random_condition(g, &scope));
  if (slip(g)) domain.where = random_condition(g, &scope);
  const char *value = random_value(g, &scope, g->usual);
  text_format(
      &g->text, "  %s = %s%s\n",
      along_x(g, packed, chance(g, 80) ? TEXT("%s - 1", position) : TEXT("20 - %s", position)),
      value, domain_text(g, domain));
  packed->hidden = false;
}
