// Random pipelines for `contract`: products, convolutions and chains, with masks and fused readers.
//
// Half of the features of a case are plain, so that the kernels' fast paths are taken too. Inputs
// whose names start with `in` are just as large as a bounds query says; calls give the others.
#include "tests/fuzz/generator.h"

#include <string.h>

enum { CALLS = 4, MAX_AXES = 8 };
enum { BATCH = 1, ROWS = 2, COLUMNS = 4, STEPS = 8, DEPTH = 16, POINTS = BATCH | ROWS | COLUMNS };

// A coordinate of the output, or a variable that is summed over.
typedef struct Axis {
  const char *name;
  unsigned group;
  int typical;
  int fixed; // Its extent, if that is a constant and it starts at 0.
  int extents[CALLS], mins[CALLS];
  const char *range; // Of one that is summed over, once that is chosen.
} Axis;

typedef struct Case {
  Generator *g;
  Axis axes[MAX_AXES]; // The output's come first, in its order.
  int count;
  Text inputs, body, schedule, calls[CALLS];
  int oddity; // The percentage that scales how often each unusual thing is chosen.
  const char *sum_type, *factor_types[2];
  bool is_repeated, has_gpu;
  bool strays; // Points outside the axes' extents are read, so no input can have just those.
} Case;

static bool rarely(Case *c, int percent) { return chance(c->g, percent * c->oddity / 100); }
static bool is_float(const char *type) { return strchr(type, 'f'); }
static const char *fresh(Generator *g, const char *stem) { return TEXT("%s%d", stem, g->serial++); }

// ---- Axes

static void add_axis(Case *c, const char *name, unsigned group, int typical, int fixed) {
  c->axes[c->count++] = (Axis){name, group, fixed ? fixed : typical, fixed};
}

static int one_of(Generator *g, const int *choices, int count) { return choices[pick(g, count)]; }
#define NUMBER(g, ...) one_of(g, (const int[]){__VA_ARGS__}, COUNT_OF(((const int[]){__VA_ARGS__})))

static void choose_axes(Case *c, bool is_chain) {
  Generator *g = c->g;
  if (!rarely(c, 4))
    add_axis(c, "n", COLUMNS, is_chain ? NUMBER(g, 32, 64, 128) : NUMBER(g, 24, 64, 256, 2048),
             chance(g, is_chain ? 40 : 10) ? NUMBER(g, 8, 16, 24, 64) : 0);
  if (rarely(c, 12)) add_axis(c, "o", COLUMNS, NUMBER(g, 2, 8), 0);
  if (!rarely(c, 4) || !c->count) add_axis(c, "m", ROWS, NUMBER(g, 4, 56, 128, 1024, 2048), 0);
  if (rarely(c, 25)) add_axis(c, "y", ROWS, NUMBER(g, 4, 28), 0);
  if (chance(g, 35)) add_axis(c, "b", BATCH, 8, 0);
  for (int i = 1; i < c->count; i++) {
    if (!rarely(c, 25)) continue;
    Axis *other = &c->axes[pick(g, i)], own = c->axes[i];
    c->axes[i] = *other;
    *other = own;
  }
  add_axis(c, "k", STEPS, NUMBER(g, 24, 64, 512, 4096),
           chance(g, 20) ? NUMBER(g, 8, 13, 32, 64, 80, 128) : 0);
  if (rarely(c, is_chain ? 8 : 35)) add_axis(c, "r", STEPS, 0, between(g, 1, 3));
  if (is_chain)
    add_axis(c, "d", DEPTH, NUMBER(g, 16, 64, 80), chance(g, 60) ? NUMBER(g, 8, 16, 20, 64) : 0);
}

static bool is_major(const Axis *a) { return strchr("nmkd", *a->name); }

// The calls are small, aligned, long along an axis or two, and then odd or empty.
static void choose_sizes(Case *c, int call) {
  Generator *g = c->g;
  int64_t work = 1;
  bool is_aligned = call == 1 || (call == 2 && chance(g, 50));
  bool is_moved = call != 1 && chance(g, 40);
  for (Axis *a = c->axes; a < c->axes + c->count; a++) {
    int extent = !is_major(a) ? between(g, 1, 3) : between(g, 1, call ? 40 : 12);
    if (is_major(a) && call && chance(g, call == 2 ? 60 : 25)) extent = between(g, 64, 300);
    if (*a->name == 'k' && call == 2 && chance(g, 15)) extent = between(g, 512, 1100);
    if (is_major(a) && is_aligned) extent += -extent & (chance(g, 70) ? 15 : 7);
    if (call == 3 && chance(g, a->group & POINTS ? 2 : 15)) extent = 0;
    a->extents[call] = a->fixed ? a->fixed : extent;
    a->mins[call] = is_moved && !a->fixed ? NUMBER(g, 0, -3, 1, 5, 16, -16) : 0;
    work *= a->extents[call];
  }
  enum { MOST_WORK = 1 << 20, LEAST_HALVED = 32 };
  for (int tries = 0; work > MOST_WORK && tries < 100; tries++) {
    Axis *a = &c->axes[pick(g, c->count)];
    if (a->fixed || (a->extents[call] < LEAST_HALVED && (is_major(a) || a->extents[call] < 2)))
      continue;
    work /= a->extents[call];
    a->extents[call] =
        is_aligned && is_major(a) ? a->extents[call] / 32 * 16 : a->extents[call] / 2;
    work *= a->extents[call];
  }
}

static const char *names_in(const Case *c, unsigned groups) {
  const char *names[MAX_AXES];
  int count = 0;
  for (int i = 0; i < c->count; i++)
    if (c->axes[i].group & groups) names[count++] = c->axes[i].name;
  return joined(c->g, names, count);
}

// One of those groups' axes, or else a scalar.
static const char *name_in(const Case *c, unsigned groups) {
  for (int tries = 0; tries < 20; tries++) {
    const Axis *a = &c->axes[pick(c->g, c->count)];
    if (a->group & groups && (is_major(a) || a->group == BATCH || tries > 10)) return a->name;
  }
  return "limit";
}

static const char *declared_axis(Case *c, const Axis *a) {
  Generator *g = c->g;
  return TEXT(a->fixed ? "%s = %d" : "%s ~ %d", a->name, a->typical);
}

static void give_shape(Case *c, const char *name, Axis *const *axes, int count, int slack) {
  for (int call = 0; call < CALLS; call++) {
    text_format(&c->calls[call], " %s=", name);
    for (int i = 0; i < count; i++)
      text_format(&c->calls[call], "%s%d", i ? "x" : "",
                  axes[i]->extents[call] + (slack ? pick(c->g, 2) * slack : 0));
    for (int i = 0; i < count; i++)
      text_format(&c->calls[call], "%s%d", i ? "," : "@", axes[i]->mins[call]);
  }
}

// ---- Operands

static const char *small_input(Case *c, const char *type, const char *indices) {
  Generator *g = c->g;
  const char *name = fresh(g, "in");
  int count = *indices != 0;
  for (const char *at = indices; *at; at++) count += *at == ',';
  static const char *const DIMENSIONS[] = {"d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7"};
  text_format(&c->inputs, "  %s: %s[%s],\n", name, type, joined(g, DIMENSIONS, count));
  return TEXT("%s(%s)", name, indices);
}

static const char *odd_index(Case *c, const Axis *a, unsigned groups) {
  Generator *g = c->g;
  const char *x = a->name;
  switch (pick(g, 10)) {
  case 0: return TEXT("2 * %s", x);
  case 1: return TEXT("%s / %s", x, ONE_OF(g, "2", "8"));
  case 2: return TEXT("%s %% %s", x, ONE_OF(g, "5", "16"));
  case 3: return TEXT("7 - %s", x);
  case 4: return small_input(c, ONE_OF(g, "u8", "i32"), x);
  case 5: return TEXT("clamp(%s, 0, 20)", small_input(c, "i32", x));
  case 6: return TEXT("%s + %s%s", x, ONE_OF(g, "", "16 * "), name_in(c, groups));
  default: return TEXT("%s + %s", x, c->is_repeated ? "t" : ONE_OF(g, "1", "8", "-16", "limit"));
  }
}

static void place(Case *c, const char *func) {
  if (chance(c->g, 30)) text_format(&c->schedule, "    %s.compute_root()\n", func);
}

// An array that is indexed by some axes, and perhaps by a quotient of another.
typedef struct Read {
  Axis *axes[MAX_AXES];
  const char *indices[MAX_AXES];
  int count;
  bool is_plain; // Each index is its axis.
} Read;

static Read choose_read(Case *c, unsigned groups, unsigned divided) {
  Generator *g = c->g;
  Read read = {.is_plain = true};
  bool sums_first = chance(g, 55);
  const char *window = NULL;
  for (int i = 0; i < 2 * c->count; i++) {
    Axis *a = &c->axes[i % c->count];
    bool is_first = is_major(a) && sums_first == (a->group >= (groups & DEPTH ? DEPTH : STEPS));
    if (is_first != (i < c->count)) continue;
    if (!(a->group & groups) && !(a->group & divided && is_major(a) && rarely(c, 10))) continue;
    if (!is_major(a) && rarely(c, 10)) continue;
    if (*a->name == 'r' && groups & ROWS && chance(g, 70)) {
      window = ONE_OF(g, "r", "r - 1", "2 * r - 2");
      continue;
    }
    const char *index = a->group & groups ? rarely(c, 10) ? odd_index(c, a, groups) : a->name
                                          : TEXT("%s / %s", a->name, ONE_OF(g, "4", "24", "size"));
    read.is_plain &= index == a->name;
    read.axes[read.count] = a;
    read.indices[read.count++] = index;
  }
  for (int i = 0; i < read.count && window; i++) {
    if (read.axes[i]->group != ROWS) continue;
    read.indices[i] = TEXT("%s(%s) + %s", ONE_OF(g, "", "", "2 * "), read.indices[i], window);
    read.is_plain = false;
    window = NULL;
  }
  return read;
}

static const char *declare_input(Case *c, const char *stem, const char *type, const Read *read,
                                 bool is_given) {
  Generator *g = c->g;
  const char *name = fresh(g, stem), *dimensions[MAX_AXES];
  for (int i = 0; i < read->count; i++) {
    const Axis *a = read->axes[i];
    dimensions[i] = read->is_plain && !c->strays && *stem != 'e' && a->group != STEPS
                        ? declared_axis(c, a)
                        : TEXT("%s ~ %d", a->name, a->typical);
    if (!i && rarely(c, 10))
      dimensions[i] = TEXT("%s stride %s", dimensions[i], ONE_OF(g, "any", "any", "2"));
    else if (!is_given && !a->fixed && a->typical % 8 == 0 && rarely(c, 6))
      dimensions[i] = TEXT("%s %s", dimensions[i], i ? "stride % 16" : "min % 8 extent % 8");
  }
  text_format(&c->inputs, "  %s: %s[%s]%s,\n", name, type, joined(g, dimensions, read->count),
              chance(g, 10) ? " align 16" : "");
  return name;
}

static const char *padded_input(Case *c, const char *type, const Read *read) {
  Generator *g = c->g;
  const char *input = declare_input(c, "edged", type, read, true), *name = fresh(g, "padded");
  give_shape(c, input, read->axes, read->count, chance(g, 50) ? 0 : NUMBER(g, 1, 8));
  if (chance(g, 60))
    text_format(&c->body, "  %s = constant_exterior(%s, %s)\n", name, input,
                ONE_OF(g, "0", "0", "0", "1"));
  else
    text_format(&c->body, "  %s = %s(%s)\n", name,
                ONE_OF(g, "repeat_edge", "repeat_edge", "mirror_image", "repeat_image"), input);
  if (chance(g, 50)) place(c, name);
  return name;
}

// It may lend its extent to a range.
static const char *plain_input(Case *c, const char *type, const Read *read) {
  Generator *g = c->g;
  Axis *open = NULL;
  for (int i = 0; i < read->count; i++)
    if (read->axes[i]->group >= STEPS && !read->axes[i]->range) open = read->axes[i];
  if (!open || !read->is_plain || c->strays || chance(g, 40))
    return declare_input(c, "in", type, read, false);
  const char *name = declare_input(c, "lead", type, read, true);
  give_shape(c, name, read->axes, read->count, 0);
  for (int i = 0; i < read->count; i++) {
    Axis *a = read->axes[i];
    if (a->group >= STEPS && !a->range && (!a->fixed || a == open))
      a->range = TEXT("%s.%s", name, a->name);
  }
  return name;
}

static const char *produced(Case *c, const char *type, const char *input, const Read *read) {
  Generator *g = c->g;
  const char *names[MAX_AXES], *name = fresh(g, "made");
  for (int i = 0; i < read->count; i++) names[i] = read->axes[i]->name;
  const char *point = joined(g, names, read->count), *value = TEXT("%s(%s)", input, point);
  const char *x = read->count ? names[pick(g, read->count)] : "limit";
  switch (pick(g, 6)) {
  case 0: value = TEXT("max(%s, 0)", value); break;
  case 1: value = TEXT("select(%s < limit, %s, 0)", x, value); break;
  case 2: value = TEXT("%s + %s", value, small_input(c, type, x)); break;
  case 3: value = TEXT("select(%s > 0, %s, 1)", small_input(c, "i8", x), value); break;
  case 4:
    if (!is_float(type)) break;
    value = TEXT("%s * %s", value, small_input(c, "f32", x));
    type = "f32";
    break;
  default: break;
  }
  text_format(&c->body, "  %s(%s) = %s(%s)\n", name, point, type, value);
  place(c, name);
  return name;
}

// A factor that spans `groups`, and perhaps a quotient of an axis of `divided`.
static const char *operand(Case *c, const char *type, unsigned groups, unsigned divided) {
  Generator *g = c->g;
  Read read = choose_read(c, groups | BATCH, divided);
  bool is_produced = rarely(c, 25);
  const char *stored = is_produced && is_float(type) ? ONE_OF(g, "f32", "i8", type) : type;
  const char *name = read.count && rarely(c, read.is_plain ? 10 : 45)
                         ? padded_input(c, stored, &read)
                         : plain_input(c, stored, &read);
  if (is_produced) name = produced(c, type, name, &read);
  const char *value = TEXT("%s(%s)", name, joined(g, read.indices, read.count));
  if (rarely(c, 4))
    value = TEXT("select(%s < %s, %s, 0)", name_in(c, groups), ONE_OF(g, "limit", "9"), value);
  return value;
}

// ---- Sums

static const char *range_of(Case *c, Axis *a) {
  Generator *g = c->g;
  if (a->range) return a->range;
  if (a->fixed) return a->range = TEXT("0..%d", a->fixed);
  bool is_moved = chance(g, 30);
  text_format(&c->inputs, "  %s_count: i32 ~ %d,\n", a->name, a->typical);
  if (is_moved) text_format(&c->inputs, "  %s_first: i32 ~ 0,\n", a->name);
  for (int call = 0; call < CALLS; call++) {
    if (is_moved)
      text_format(&c->calls[call], " %s_first=%d", a->name, a->mins[call]);
    else
      a->mins[call] = 0;
    text_format(&c->calls[call], " %s_count=%d", a->name,
                a->extents[call] ? a->extents[call] : -pick(g, 2));
  }
  return a->range = is_moved ? TEXT("%s_first..%s_first + %s_count", a->name, a->name, a->name)
                             : TEXT("0..%s_count", a->name);
}

// A condition on the steps, and on the points of `groups`.
static const char *random_mask(Case *c, unsigned groups) {
  Generator *g = c->g;
  const char *x = name_in(c, chance(g, 70) ? groups & ROWS : groups);
  switch (pick(g, 12)) {
  case 0: return TEXT("k > %s - %d", x, between(g, 1, 70));
  case 1: return TEXT("k <= %s && k > %s - %d", x, x, between(g, 1, 70));
  case 2: return TEXT("k < %s", small_input(c, ONE_OF(g, "i32", "u8"), name_in(c, BATCH)));
  case 3: return TEXT("k < %s", small_input(c, ONE_OF(g, "i32", "u8"), x));
  case 4: return TEXT("(k + %s) %% 3 != 0", x);
  case 5: return small_input(c, "bool", chance(g, 50) ? "k" : TEXT("k, %s", x));
  case 6:
    return TEXT("%d * k %s %d * %s + limit", between(g, 1, 3), ONE_OF(g, "<", ">="),
                between(g, -1, 3), x);
  case 7: return TEXT("%s %s limit", name_in(c, groups | STEPS), ONE_OF(g, "<", ">", "!="));
  case 8: return TEXT("k / 16 <= %s / 16", x);
  default: return TEXT("k %s %s", ONE_OF(g, "<=", "<=", "<", ">="), x);
  }
}

static const char *varying_range(Case *c, unsigned groups) {
  Generator *g = c->g;
  const char *x = name_in(c, chance(g, 70) ? groups & ROWS : groups);
  switch (pick(g, 6)) {
  case 3: return TEXT("0..%s", small_input(c, "i32", name_in(c, chance(g, 70) ? BATCH : groups)));
  case 0: return TEXT("%s - %d..%s + 3", x, between(g, 6, 40), x);
  case 1: return TEXT("0..min(%s, 90)", small_input(c, "i32", name_in(c, groups)));
  case 2: return TEXT("%s..100", x);
  default: return TEXT("0..%s + 1", x);
  }
}

static const char *over(Case *c, unsigned group) {
  Generator *g = c->g;
  const char *ranges[MAX_AXES];
  int count = 0;
  for (Axis *a = c->axes; a < c->axes + c->count; a++)
    if (a->group == group) ranges[count++] = TEXT("%s in %s", a->name, range_of(c, a));
  return TEXT(" over %s", joined(g, ranges, count));
}

static const char *where(Generator *g, const char *mask) {
  return mask ? TEXT(" where %s", mask) : "";
}

// A value that is the same in every step.
static const char *invariant(Case *c, const char *type, unsigned groups) {
  Generator *g = c->g;
  const char *x = name_in(c, groups);
  if (rarely(c, 8)) return small_input(c, type, small_input(c, "i32", x));
  if (rarely(c, 4)) return TEXT("require(%s != 11, %s(2), \"eleven\")", x, type);
  return chance(g, 30) ? TEXT("%s(%s)", type, is_float(type) ? ONE_OF(g, "0.125", "-2") : "3")
                       : small_input(c, type, chance(g, 70) ? x : names_in(c, groups));
}

static const char *term_of(Case *c, const char *type, const char *a, const char *b,
                           unsigned groups) {
  Generator *g = c->g;
  if (chance(g, 50)) {
    const char *first = a;
    a = b;
    b = first;
  }
  const char *term = TEXT("%s(%s) * %s(%s)", type, a, type, b);
  if (!is_float(type) && rarely(c, 15)) term = TEXT("%s(i16(%s) * i16(%s))", type, a, b);
  if (rarely(c, 20))
    term = chance(g, 50) ? TEXT("%s * %s", invariant(c, type, groups), term)
           : is_float(type)
               ? TEXT("%s %s %s", term, ONE_OF(g, "*", "/"), invariant(c, type, groups))
               : TEXT("-(%s)", term);
  return term;
}

// Defines a function as a sum. Returns the name of its update, if the sum is one.
static const char *define_sum(Case *c, const char *name, const char *type, unsigned groups,
                              const char *term, const char *domain, bool is_host) {
  Generator *g = c->g;
  const char *call = TEXT("%s(%s)", name, names_in(c, groups));
  const char *second = strstr(domain, ", r in ");
  if (second && !strstr(domain, " where ") && chance(g, 30)) {
    text_format(&c->body, "  %s = sum(sum(%s%.*s) over %s)\n", call, term, (int)(second - domain),
                domain, second + strlen(", "));
    return NULL;
  }
  if (chance(g, is_host ? 30 : 75)) {
    text_format(&c->body, "  %s = sum(%s%s)\n", call, term, domain);
    return NULL;
  }
  if (chance(g, strcmp(name, "total") ? 70 : 20))
    text_format(&c->body, "  %s = %s\n", call, invariant(c, type, groups));
  text_format(&c->body, "  %s %s %s%s\n", call, ONE_OF(g, "+=", "+=", "-="), term, domain);
  if (!g->automatic && !is_host) text_format(&c->schedule, "    %s.compute_inline()\n", name);
  return TEXT("%s.update(0)", name);
}

static void vary_range(Case *c, unsigned groups) {
  for (Axis *a = c->axes; a < c->axes + c->count; a++) {
    if (*a->name != 'k' || !rarely(c, 15)) continue;
    a->range = varying_range(c, groups);
    c->strays = true;
  }
}

// ---- Readers

static const char *combined(Case *c, const char *type, const char *a, const char *b) {
  Generator *g = c->g;
  const char *x = name_in(c, POINTS), *y = name_in(c, POINTS);
  if (x == y) y = "limit";
  switch (pick(g, 8)) {
  case 0: return TEXT("select(%s < limit, %s, %s)", x, a, b);
  case 1: return TEXT("select(%s <= %s + 2, %s, %s)", x, y, a, b);
  case 2: return TEXT("select(%s, %s, %s)", small_input(c, "bool", x), a, b);
  case 3: return TEXT("select(%s > %s, %s, %s)", b, small_input(c, type, x), a, b);
  case 4: return TEXT("max(%s, %s)", a, b);
  case 5: return TEXT("(%s * %s)", a, b);
  default: return TEXT("(%s + %s)", a, b);
  }
}

static void contract(Case *c, const char *stage) {
  Generator *g = c->g;
  if (g->automatic) return;
  const char *tile = chance(g, 50) ? ""
                                   : TEXT("%d, %d", NUMBER(g, 1, 24, 32, 64, 128, 256),
                                          NUMBER(g, 3, 16, 64, 128, 256));
  if (*tile && chance(g, 40)) tile = TEXT("%s, %d", tile, NUMBER(g, 5, 32, 64, 128));
  text_format(&c->schedule, "    %s.contract(%s)\n", stage, tile);
  if (!c->has_gpu) return;
  if (chance(g, 15)) text_format(&c->schedule, "    %s.stages(%d)\n", stage, between(g, 1, 8));
  if (chance(g, 15)) text_format(&c->schedule, "    %s.split_sum(%d)\n", stage, between(g, 1, 5));
}

// The value of a function that reads one product or several. If `in_place`, one is added to `out`.
static const char *products(Case *c, bool in_place, bool *has_host) {
  Generator *g = c->g;
  const char *type = c->sum_type, *value = NULL, *rows = NULL, *mask = NULL;
  const char *point = names_in(c, POINTS);
  vary_range(c, POINTS);
  bool is_shifted = rarely(c, 8);
  c->strays |= is_shifted;
  for (int i = 0, count = !in_place && rarely(c, 30) ? between(g, 2, 3) : 1; i < count; i++) {
    if (!i || chance(g, 40)) {
      rows = operand(c, c->factor_types[0], ROWS | STEPS, COLUMNS);
      mask = rarely(c, 35) ? random_mask(c, POINTS) : NULL;
    }
    const char *columns = operand(c, c->factor_types[1], COLUMNS | STEPS, ROWS);
    const char *term = term_of(c, type, rows, columns, POINTS), *name = fresh(g, "product");
    const char *domain = TEXT("%s%s", over(c, STEPS), where(g, mask));
    if (in_place) {
      text_format(&c->body, "  out(%s) += %s%s\n", point, term, domain);
      contract(c, "out.update(0)");
      return NULL;
    }
    *has_host = count == 1 && chance(g, 25);
    const char *update = define_sum(c, name, type, POINTS, term, domain, *has_host);
    const char *call = TEXT("%s(%s)", name, point);
    if (*has_host) {
      if (update && rarely(c, 30))
        text_format(&c->body, "  %s = %s\n", call,
                    combined(c, type, call, invariant(c, type, ROWS)));
      if (!g->automatic) text_format(&c->schedule, "    %s.compute_root()\n", name);
      contract(c, update ? update : name);
    }
    if (is_shifted)
      call = combined(c, type, call,
                      TEXT("%s(%s + %s)", name, point, ONE_OF(g, "16", "16", "40", "1")));
    value = value ? combined(c, type, value, call) : call;
  }
  return value;
}

static const char *score(Case *c) {
  Generator *g = c->g;
  const char *value = NULL, *types[2], *type = rarely(c, 15) ? "i32" : "f32";
  for (int i = 0; i < 2; i++)
    types[i] = is_float(type) ? c->factor_types[0] : ONE_OF(g, "i8", "u8");
  for (int i = 0, count = rarely(c, 15) ? 2 : 1; i < count; i++) {
    const char *keys = operand(c, types[1], STEPS | DEPTH, ROWS);
    const char *term =
        term_of(c, type, operand(c, types[0], ROWS | DEPTH, 0), keys, BATCH | ROWS | STEPS);
    const char *name = fresh(g, "inner");
    define_sum(c, name, type, BATCH | ROWS | STEPS, term, over(c, DEPTH), false);
    const char *call = TEXT("f32(%s(%s))", name, names_in(c, BATCH | ROWS | STEPS));
    value = value ? TEXT("(%s + %s)", value, call) : call;
  }
  value = TEXT("%s %s", value,
               is_float(type) ? ONE_OF(g, "* 0.125", "/ 8", "* -0.25", "* 1.0") : "/ 16384");
  if (rarely(c, 25))
    value = TEXT("%s + %s", value, small_input(c, "f32", TEXT("k, %s", name_in(c, ROWS))));
  return rarely(c, 8) ? TEXT("4 * tanh(%s)", value) : value;
}

// One product feeds another, with or without a softmax between. `*extra` is a value of the row.
static const char *chain(Case *c, const char **extra) {
  Generator *g = c->g;
  vary_range(c, BATCH | ROWS);
  const char *link = names_in(c, BATCH | ROWS | STEPS), *row = names_in(c, BATCH | ROWS);
  const char *x = score(c), *mask = chance(g, 50) ? random_mask(c, BATCH | ROWS) : NULL;
  const char *type = chance(g, 75) ? c->factor_types[1] : "f32";
  bool has_top = chance(g, 70), has_total = chance(g, has_top ? 90 : 30);
  bool selects = mask && chance(g, 50), divides_first = has_top && has_total && chance(g, 30);
  if (selects && has_top) x = TEXT("select(%s, %s, -inf)", mask, x);
  if (mask && has_top && rarely(c, 10))
    x = TEXT("%s + select(%s, 0, -inf)", x, random_mask(c, BATCH | ROWS));
  text_format(&c->body, "  score(%s) = %s\n", link, x);
  const char *values = operand(c, c->factor_types[1], COLUMNS | STEPS, ROWS);
  const char *domain = TEXT("%s%s", over(c, STEPS), where(g, selects ? NULL : mask));
  x = TEXT("score(%s)", link);
  if (has_top) {
    if (rarely(c, 15))
      text_format(&c->body, "  top(%s) = f32(%s)\n  top(%s) = max(top(%s), %s)%s\n", row,
                  ONE_OF(g, "-inf", "0", "-1e30"), row, row, x, domain);
    else
      text_format(&c->body, "  top(%s) = maximum(%s%s)\n", row, x, domain);
    if (!g->automatic) text_add(&c->schedule, "    top.compute_inline()\n");
    x = TEXT("%s((%s - top(%s))%s)", ONE_OF(g, "exp", "exp", "exp2", "fast_exp"), x, row,
             rarely(c, 20) ? ONE_OF(g, " * 0.5", " / 3") : "");
  } else {
    x = TEXT(chance(g, 50) ? "max(%s, 0)" : "(%s + 1)", x);
  }
  if (selects && (!has_top || chance(g, 30))) x = TEXT("select(%s, %s, 0)", mask, x);
  text_format(&c->body, "  weight(%s) = %s(%s)\n", link, divides_first ? "f32" : type, x);
  x = TEXT("weight(%s)", link);
  if (has_total) define_sum(c, "total", "f32", BATCH | ROWS, TEXT("f32(%s)", x), domain, false);
  if (divides_first) x = TEXT("%s(%s / total(%s))", type, x, row);
  if (rarely(c, 8)) x = TEXT("%s(%s * %s)", type, x, small_input(c, type, "k"));
  if (rarely(c, 8)) domain = TEXT("%s%s", over(c, STEPS), where(g, random_mask(c, BATCH | ROWS)));
  define_sum(c, "mixed", "f32", POINTS, term_of(c, "f32", x, values, POINTS), domain, false);
  *extra = has_top ? TEXT("top(%s)", row) : has_total ? TEXT("total(%s)", row) : NULL;
  x = TEXT("mixed(%s)", names_in(c, POINTS));
  return has_total && !divides_first ? TEXT("(%s / total(%s))", x, row) : x;
}

// ---- Cases

static void choose_types(Case *c, bool is_chain) {
  Generator *g = c->g;
  bool is_bytes = !is_chain && chance(g, 30);
  c->sum_type = !is_bytes ? "f32" : chance(g, 85) ? "i32" : "u32";
  c->factor_types[0] = c->factor_types[1] = ONE_OF(g, "f16", "f16", "f16", "bf16", "bf16", "f32");
  if (rarely(c, 12)) c->factor_types[pick(g, 2)] = ONE_OF(g, "f16", "bf16", "f32");
  if (!is_chain && rarely(c, 10)) c->factor_types[pick(g, 2)] = ONE_OF(g, "i8", "u8");
  for (int i = 0; i < 2 && is_bytes; i++)
    c->factor_types[i] = *c->sum_type == 'u' ? "u8" : ONE_OF(g, "i8", "u8");
}

static const char *declare_output(Case *c, const char *name, const char *type, unsigned groups,
                                  int slack) {
  Generator *g = c->g;
  const char *dimensions[MAX_AXES];
  Axis *axes[MAX_AXES];
  int count = 0;
  for (Axis *a = c->axes; a < c->axes + c->count; a++) {
    if (!(a->group & groups)) continue;
    dimensions[count] = slack ? TEXT("%s ~ %d", a->name, a->typical) : declared_axis(c, a);
    axes[count++] = a;
  }
  if (count && rarely(c, 10)) dimensions[0] = TEXT("%s stride any", dimensions[0]);
  if (count) give_shape(c, name, axes, count, slack);
  return TEXT("%s: %s[%s]", name, type, joined(g, dimensions, count));
}

static void end_repeat(Case *c, const char *value) {
  Generator *g = c->g;
  const char *point = names_in(c, POINTS), *ranges[MAX_AXES];
  int count = 0;
  for (; c->axes[count].group & POINTS; count++)
    ranges[count] = TEXT("%s in out.%s", c->axes[count].name, c->axes[count].name);
  text_format(&c->body, "  host(%s) = state(%s) + %s\n  next state(%s) = host(%s) over %s\n  }\n",
              point, point, value, point, point, joined(g, ranges, count));
  text_format(&c->body, "  out(%s) = state(%s)\n", point, point);
}

// A second output, which the host's tiles may store too. Its size may differ from the first's.
static const char *add_side(Case *c, const char *value, const char *type, unsigned groups) {
  Generator *g = c->g;
  text_format(&c->body, "  side(%s) = %s\n", names_in(c, groups), value);
  if (!g->automatic) text_add(&c->schedule, "    side.compute_with(out)\n");
  return declare_output(c, "side", type, groups, c->strays ? NUMBER(g, 1, 9) : 0);
}

// Writes the statements, and returns the declarations of the outputs.
static const char *write_body(Case *c, bool is_chain) {
  Generator *g = c->g;
  const char *point = names_in(c, POINTS), *type = c->sum_type, *extra = NULL;
  bool in_place = rarely(c, 14), has_host = false;
  c->is_repeated = !in_place && rarely(c, 8);
  bool has_side = !in_place && !c->is_repeated && rarely(c, 12);
  c->strays = has_side && chance(g, 60);
  if (c->is_repeated)
    text_format(&c->body, "  state(%s) = %s(1)\n  repeat t in 0..2 {\n", point, type);
  const char *sums =
      is_chain ? chain(c, &extra) : products(c, in_place && chance(g, 50), &has_host);
  const char *value = sums, *host = c->is_repeated ? "host" : in_place ? "out.update(0)" : "out";
  while (value && rarely(c, 45)) value = combined(c, type, value, invariant(c, type, POINTS));
  if (c->is_repeated) {
    end_repeat(c, value);
    if (!has_host && !g->automatic) text_add(&c->schedule, "    host.compute_root()\n");
  } else if (in_place && value) {
    text_format(&c->body, "  out(%s) = %s%s\n", point,
                combined(c, type, value, TEXT("out(%s)", point)),
                where(g, rarely(c, 20) ? TEXT("%s < limit", name_in(c, POINTS)) : NULL));
  } else if (value) {
    if (chance(g, 25)) {
      type = is_float(type) ? ONE_OF(g, "f16", "bf16") : ONE_OF(g, "i8", "i16", "f32");
      value = TEXT("%s(%s)", type, value);
    }
    if (rarely(c, 20)) {
      value = TEXT("(%s, %s)", value, extra ? extra : invariant(c, "f32", POINTS));
      type = TEXT("(%s, f32)", type);
    }
    text_format(&c->body, "  out(%s) = %s\n", point, value);
  }
  if (!has_host && value) contract(c, host);
  const char *out =
      TEXT("%s%s", in_place ? "inout " : "", declare_output(c, "out", type, POINTS, 0));
  if (!has_side) return out;
  return TEXT("%s,\n  %s", out,
              extra ? add_side(c, extra, "f32", BATCH | ROWS)
                    : add_side(c, sums, c->sum_type, POINTS));
}

const char *generate_contraction(Arena *arena, uint64_t seed, const Target *target,
                                 bool automatic) {
  Generator *g = arena_new(arena, Generator);
  *g = (Generator){arena, trial_hash(seed, 5), {arena}};
  g->automatic = chance(g, 20) || automatic;
  Case c = {g, .inputs = {arena}, .body = {arena}, .schedule = {arena}};
  c.has_gpu = target_has_gpu(target);
  c.oddity = NUMBER(g, 30, 70, 100, 150);
  bool is_chain = chance(g, 35);
  choose_axes(&c, is_chain);
  choose_types(&c, is_chain);
  for (int call = 0; call < CALLS; call++) {
    c.calls[call] = (Text){arena};
    choose_sizes(&c, call);
  }
  const char *output = write_body(&c, is_chain);
  if (chance(g, 30) && target_has(target, FEATURE_CUDA))
    text_add(&g->text, "#features cuda_tf32\n");
  text_format(&g->text,
              "pipeline fuzzed(\n%s  limit: i32 ~ 20,\n  size: i32 ~ 32,\n) -> (\n  %s,\n) {\n%s",
              text_string(&c.inputs), output, text_string(&c.body));
  text_format(&g->text, "  schedule %s%s {\n%s  }\n}\n#sweep 0\n", c.has_gpu ? "gpu" : "cpu",
              g->automatic || chance(g, 30) ? " auto" : "", text_string(&c.schedule));
  // The seed of a call chooses the style of its data, which may have NaNs and infinities.
  for (int call = 0; call < CALLS; call++)
    text_format(&g->text, "#:%s limit=%d size=%d ~%d\n", text_string(&c.calls[call]),
                NUMBER(g, 0, 2, 5, 9, 20, 70), NUMBER(g, 1, 3, 8, 32, 32, 0, -2),
                between(g, 1, 9999));
  return text_string(&g->text);
}
