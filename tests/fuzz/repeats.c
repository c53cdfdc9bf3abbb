// Random `repeat` blocks. A carried function is several sketches, as it is several functions to a
// schedule: `u.initial`, `u.previous`, `u.next` and `u`.
#include "tests/fuzz/generator.h"

enum { MAX_CARRIED = 2 };

typedef struct State {
  int initial, previous;
  bool is_output;
} State;

// Starts a function with the name and the types of `model`, which copies it or takes its place.
static Scope begin_like(Generator *g, int model, int kind, const char *member) {
  const Sketch *f = &g->funcs[model];
  return begin_sketch(g, (Sketch){f->name,
                                  kind,
                                  f->dimensions,
                                  f->width,
                                  {f->types[0], f->types[1]},
                                  .label = member ? TEXT("%s.%s", f->name, member) : NULL,
                                  .confined = f->confined});
}

static int take_over(Generator *g, int from, int kind, const char *member) {
  Scope scope = begin_like(g, from, kind, member);
  scope.stage->reads = (uint64_t)1 << from;
  g->funcs[from].hidden = true;
  return scope.func;
}

static int add_initial(Generator *g, int dimensions, const Sketch *result) {
  if (result && result->confined) {
    int old = 0;
    while (!g->funcs[old].confined) old++;
    return old;
  }
  int last = visible_from(g, g->count - 1), func = g->count;
  if (!result && chance(g, 25)) add_boundary(g, last, TEXT("b%d.initial", func));
  if (g->count > func) return func;
  Sketch sketch = result ? *result : random_sketch(g, TEXT("f%d", func), PLAIN, dimensions);
  sketch.kind = PLAIN;
  sketch.label = TEXT("%s.initial", sketch.name);
  return add_function(g, sketch);
}

static const char *box_side(Generator *g, int d, bool confined) {
  const char *name = coordinate_name(d);
  if (confined || (d < g->result->dimensions && chance(g, 75)))
    return chance(g, 70) ? TEXT("out.%s", name) : TEXT("out.%s.min + 1..out.%s.max", name, name);
  if (chance(g, 15)) return ONE_OF(g, "0..k", "k..4");
  return TEXT("%d..%d", between(g, -5, 1), between(g, 1, d < 2 ? 20 : 3));
}

static void add_next(Generator *g, int previous) {
  Scope scope = begin_like(g, previous, STEP, "next");
  const Sketch *f = &g->funcs[scope.func];
  g->funcs[scope.func].hidden = true;
  const char *value = random_values(g, &scope);
  text_format(&g->text, "  next %s(%s) = %s", f->name, coordinate_list(g, f->dimensions), value);
  for (int d = 0; d < f->dimensions; d++)
    text_format(&g->text, "%s %s in %s", d ? "," : " over", coordinate_name(d),
                box_side(g, d, f->confined));
  text_add(&g->text, "\n");
}

static void add_until(Generator *g, const Sketch *first) {
  Scope scope = begin_sketch(g, (Sketch){TEXT("%s.until", first->name), STEP, .hidden = true});
  const char *condition =
      chance(g, 30) ? TEXT("%s >= %s", g->step, ONE_OF(g, "1", "2", "k"))
      : chance(g, 50)
          ? random_expression(g, &scope, TYPE_BOOL, 1)
          : TEXT("%s %% 3 == 0", read_func(g, &scope, any_func(g, &scope), TYPE_I32, false));
  text_format(&g->text, "  until %s\n", condition);
}

void add_repeat(Generator *g, int dimensions, const Sketch *result) {
  const char *outer_step = g->step;
  State states[MAX_CARRIED];
  int count = outer_step ? 1 : between(g, 1, MAX_CARRIED);
  for (int i = 0; i < count; i++) {
    states[i].is_output = result && i == count - 1;
    states[i].initial = add_initial(g, i < count - 1 && chance(g, 30) ? 0 : dimensions,
                                    states[i].is_output ? result : NULL);
  }
  int first = g->count;
  for (int i = 0; i < count; i++)
    states[i].previous = take_over(g, states[i].initial, STEP, "previous");
  g->step = outer_step ? "turn" : "step";
  text_format(&g->text, "  repeat %s in %s {\n", g->step,
              ONE_OF(g, "0..k", "0..k", "0..3", "0..2", "1..2", "-1..4", "k..4", "2..2"));
  for (int inner = pick(g, outer_step ? 2 : 3); inner; inner--)
    add_function(g, random_sketch(g, TEXT("f%d", g->count), PLAIN, dimensions));
  if (!outer_step && chance(g, 15)) add_repeat(g, dimensions, NULL);
  for (int i = 0; i < count; i++) add_next(g, states[i].previous);
  if (chance(g, 30)) add_until(g, &g->funcs[first]);
  text_add(&g->text, "  }\n");
  g->step = outer_step;
  for (int func = first; func < g->count; func++) g->funcs[func].hidden = true;
  for (int i = 0; i < count; i++) {
    int last = take_over(g, states[i].previous, PLAIN, states[i].is_output ? "final" : NULL);
    if (!states[i].is_output) continue;
    Sketch *output = &g->funcs[take_over(g, last, OUTPUT, NULL)];
    if (output->confined) output->stages[0].name = "out.update(0)";
  }
}
