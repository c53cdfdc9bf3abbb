// `in`: puts a copy of a function between it and its readers.
//
//   g(x) = f(x) + f(x + 1)   ->   copy(x) = f(x);  g(x) = copy(x) + copy(x + 1)
//
// With `clone_in`, the copy has the function's definition, and does not read it.
#include "ir/schedule/combiner.h"
#include "ir/schedule/internal.h"

#include <ctype.h>
#include <string.h>

// Whether `name` is an argument's or a function's, or the stem of one such as `name[1]` or
// `name.x`.
static bool is_taken(const Pipeline *pipeline, const char *name) {
  size_t length = strlen(name);
  vec_each (func, pipeline->funcs)
    if (!strncmp((*func)->name, name, length) && strchr(".[", (*func)->name[length])) return true;
  vec_each (argument, pipeline->arguments)
    if (!strcmp(argument->buffer ? argument->buffer->name : argument->scalar->name, name))
      return true;
  return false;
}

const char *result_name(Ir *ir, const Pipeline *pipeline, const Directive *d, const char *suffix) {
  if (d->result && is_taken(pipeline, d->result))
    ir_error(ir, d->pos, "'%s' is already defined", d->result);
  if (d->result) return ir_format(ir, "%s", d->result);
  enum { LONGEST = 100 };
  Text stem = {&ir->arena};
  for (const char *c = d->func->name; *c && stem.length < LONGEST; c++)
    if (*c != ']' && *c != ')') text_append(&stem, isalnum((unsigned char)*c) ? c : "_", 1);
  const char *name = ir_format(ir, "%s_%s", text_string(&stem), suffix);
  // Starting the suffix at the number of functions makes the first try almost always free.
  for (int n = pipeline->func_ids; is_taken(pipeline, name); n++)
    name = ir_format(ir, "%s_%s_%d", text_string(&stem), suffix, n);
  return name;
}

void insert_func(Ir *ir, Pipeline *pipeline, Func *func, const Func *neighbour, bool after) {
  int at = 0, count = pipeline->funcs.count;
  while (pipeline->funcs.items[at] != neighbour) at++;
  at += after;
  ir_push(ir, &pipeline->funcs, func);
  Func **funcs = pipeline->funcs.items;
  for (int i = count; i > at; i--) funcs[i] = funcs[i - 1];
  funcs[at] = func;
}

void stage_replace(Ir *ir, Stage *stage, Map *replaced) {
  for (int d = 0; d < stage->func->dimensions; d++)
    stage->left[d] = expr_replace(ir, stage->left[d], replaced);
  vec_each (value, stage->values) *value = expr_replace(ir, *value, replaced);
  if (stage->where) stage->where = expr_replace(ir, stage->where, replaced);
  if (stage->proceeds) stage->proceeds = expr_replace(ir, stage->proceeds, replaced);
  vec_each (over, stage->over) {
    over->begin = expr_replace(ir, over->begin, replaced);
    over->end = expr_replace(ir, over->end, replaced);
  }
  for (int i = 0; stage->combiner && i < stage->combiner->terms.count; i++)
    stage->combiner->terms.items[i] = expr_replace(ir, stage->combiner->terms.items[i], replaced);
  vec_each (use, stage->uses) use->call = expr_replace(ir, use->call, replaced);
}

void list_uses(Ir *ir, Stage *stage, Pos pos) {
  Map known = {0};
  int kept = 0;
  ExprList calls = stage_calls(ir, stage);
  vec_each (call, calls) ir_put(ir, &known, *call, stage);
  vec_each (use, stage->uses) {
    if (!map_get(&known, use->call)) continue;
    ir_put(ir, &known, use->call, use);
    stage->uses.items[kept++] = *use;
  }
  stage->uses.count = kept;
  vec_each (call, calls)
    if (map_get(&known, *call) == stage) ir_push(ir, &stage->uses, (Use){*call, pos});
}

typedef struct Staging {
  Ir *ir;
  const Func *original;
  Vec(Stage *) readers;
  Map seen;
} Staging;

// Adds `stage` to the readers if it reads the original. Its inline reductions count as part of it.
static void gather(Staging *s, Stage *stage) {
  // These read whole buffers, or at a fixed moment, and so keep the original.
  FuncKind kind = stage->func->kind;
  bool is_fixed = !stage->index && (kind == FUNC_EXTERN || kind == FUNC_FINAL || stage->func->twin);
  if (is_fixed || map_get(&s->seen, stage)) return;
  ir_put(s->ir, &s->seen, stage, stage);
  bool reads = false;
  vec_each (use, stage->uses) {
    Func *callee = use->call->func;
    reads |= callee == s->original;
    if (callee->kind == FUNC_REDUCTION && callee != s->original) gather(s, callee->stages.items[1]);
  }
  if (reads) ir_push(s->ir, &s->readers, stage);
}

static void gather_all(Staging *s, const Pipeline *pipeline) {
  // Copies that were made for single readers go on reading the original.
  vec_each (d, pipeline->directives)
    if ((*d)->kind == DIRECTIVE_IN && (*d)->func == s->original && (*d)->other)
      ir_put(s->ir, &s->seen, (*d)->made->stages.items[0], *d);
  // Functions before the original are skipped. The only ones that can read it are inline reductions
  // in its own updates.
  bool later = false;
  vec_each (func, pipeline->funcs) {
    for (int i = 0; later && i < (*func)->stages.count; i++) gather(s, (*func)->stages.items[i]);
    later |= *func == s->original;
  }
}

static void redirect(Ir *ir, Stage *stage, const Func *original, Func *copy) {
  Map replaced = {0};
  ExprList calls = stage_calls(ir, stage);
  vec_each (call, calls) {
    if ((*call)->func != original) continue;
    Expr indices[MAX_DIMENSIONS];
    for (int d = 0; d < (*call)->count; d++)
      indices[d] = expr_replace(ir, (*call)->args[d], &replaced);
    ir_put(ir, &replaced, *call, expr_call(ir, copy, (*call)->element, indices));
  }
  stage_replace(ir, stage, &replaced);
}

// Reports `f.in(g)` where `g` does not read `f` directly. If it does so through `h`, redirecting
// `h` would affect the other readers of `h` too, so the user must ask for that.
static _Noreturn void refuse_reader(Ir *ir, const Pipeline *pipeline, const Directive *d) {
  enum { MOST_NAMED = 5 };
  Staging s = {ir, d->func};
  gather_all(&s, pipeline);
  Text names = {&ir->arena};
  for (int i = 0; i < s.readers.count && i < MOST_NAMED; i++) {
    const Stage *reader = s.readers.items[i];
    while (reader->func->kind == FUNC_REDUCTION) reader = reader->func->owner;
    const char *name = ir_format(ir, "'%s'", stage_name(ir, reader));
    if (!strstr(text_string(&names), name)) text_format(&names, "%s%s", i ? ", " : "", name);
  }
  ir_error(ir, d->pos, "'%s' does not read '%s' directly%s", stage_name(ir, d->other),
           d->func->name,
           names.length ? ir_format(ir, "; name one that does (%s), or write in() for them all",
                                    text_string(&names))
                        : "");
}

static void check_clone(Ir *ir, const Directive *d) {
  const Func *f = d->func;
  bool is_simple = f->kind == FUNC_PLAIN && f->stages.count == 1 && !f->is_boundary && !f->repeat;
  vec_each (use, f->stages.items[0]->uses) is_simple &= use->call->func->kind != FUNC_REDUCTION;
  if (!is_simple)
    ir_error(
        ir, d->pos,
        "'%s' cannot be cloned: that takes a plain function with no update and no inline reduction",
        f->name);
}

static void define_clone(Ir *ir, Stage *stage, const Stage *original) {
  vec_each (value, original->values)
    ir_push(ir, &stage->values, expr_at_point(ir, original->func, *value, stage->left));
  vec_each (use, original->uses) {
    ir_push(ir, &stage->uses, *use);
    vec_last(stage->uses).call = expr_at_point(ir, original->func, use->call, stage->left);
  }
}

Func *apply_in(Ir *ir, Pipeline *pipeline, const Directive *d) {
  Func *original = d->func;
  bool clones = d->kind == DIRECTIVE_CLONE_IN;
  if (clones) check_clone(ir, d);
  const char *name = result_name(ir, pipeline, d, clones ? "clone" : "staged");
  Staging s = {ir, original};
  if (original->kind == FUNC_REDUCTION)
    ir_error(ir, d->pos, "an inline reduction cannot be staged; make it a function of its own");
  if (!d->other) {
    gather_all(&s, pipeline);
    if (!s.readers.count)
      ir_error(ir, d->pos, "no other function reads '%s', so a copy would go unused",
               original->name);
  } else {
    const Func *reader = d->other->func;
    if (reader == original || (reader->reads_owner && reader->owner->func == original))
      ir_error(ir, d->pos, "'%s' cannot read a copy of itself", original->name);
    vec_each (stage, reader->stages)
      if (!d->other->index || *stage == d->other) gather(&s, *stage);
    if (!s.readers.count) refuse_reader(ir, pipeline, d);
  }

  const char *names[MAX_DIMENSIONS];
  for (int i = 0; i < original->dimensions; i++) names[i] = original->coordinates[i]->name;
  Func *copy = func_new(ir, pipeline, name, FUNC_PLAIN, d->pos, names, original->dimensions);
  Stage *stage = func_add_stage(ir, copy, d->pos);
  for (int i = 0; i < original->types.count; i++) {
    ir_push(ir, &copy->types, original->types.items[i]);
    if (clones) continue;
    ir_push(ir, &stage->values, expr_call(ir, original, i, stage->left));
    ir_push(ir, &stage->uses, (Use){stage->values.items[i], d->pos});
  }
  if (clones) {
    define_clone(ir, stage, original->stages.items[0]);
    copy->needs_root = original->needs_root; // It too may read what an update overwrites.
  }
  stage_init_nest(ir, stage);
  insert_func(ir, pipeline, copy, original, true);
  vec_each (reader, s.readers) redirect(ir, *reader, original, copy);
  return copy;
}
