// `fuse_with` of two reductions that do not depend on each other: one function holds both.
//
//   low() = minimum(f(r) over r);  high() = maximum(f(r) over r)
//
// becomes
//
//   both() = (min(both().0, f(r)), max(both().1, f(r))) over r
#include "ir/schedule/siblings.h"

#include "ir/analysis/range.h"
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"
#include "ir/support/hash.h"

// From the variables of the update `from` to those of `to`.
static Map renaming(Ir *ir, const Stage *from, const Stage *to) {
  Map renamed = {0};
  for (int d = 0; d < from->func->dimensions; d++) ir_put(ir, &renamed, from->left[d], to->left[d]);
  for (int i = 0; i < from->over.count; i++)
    ir_put(ir, &renamed, expr_var(ir, from->over.items[i].var),
           expr_var(ir, to->over.items[i].var));
  return renamed;
}

static bool is_simple(Ir *ir, const Stage *stage) {
  if (!is_plain_reduction(stage) || stage->where || stage->combiner ||
      stage->func->placement.mentioned || !update_accumulations(ir, stage))
    return false;
  vec_each (start, stage->func->stages.items[0]->values)
    if ((*start)->has & (HAS_CALL | HAS_CHECK)) return false;
  ExprList nodes = stage_nodes(ir, stage, HAS_CALL | HAS_CHECK);
  vec_each (node, nodes) {
    Expr e = *node;
    bool guards = e->op == OP_SELECT || e->op == OP_MUX || type_is_bool(e->type);
    if (guards || e->has & HAS_REQUIRE || e->op == OP_EXTERN) return false;
    for (int d = 0; e->op == OP_CALL && d < e->count; d++)
      if (e->args[d]->has & HAS_CALL) return false;
    if (e->op == OP_CALL && e->func != stage->func && e->func->kind == FUNC_REDUCTION) return false;
  }
  return true;
}

static int position_of(const Pipeline *pipeline, const Func *func) {
  int at = 0;
  while (pipeline->funcs.items[at] != func) at++;
  return at;
}

// Whether `a` reads all that `b` does, and each index follows at most one coordinate. A box around
// the points of both then reads no more than a box around what each reads.
static bool covers_reads(Ir *ir, const Stage *a, const Stage *b) {
  Map renamed = renaming(ir, b, a), read = {0};
  ExprList theirs = stage_calls(ir, a), ours = stage_calls(ir, b);
  vec_each (call, theirs) ir_put(ir, &read, *call, a);
  vec_each (call, ours) {
    if ((*call)->func == b->func) continue;
    if (!map_get(&read, expr_replace(ir, *call, &renamed))) return false;
    for (int d = 0; d < (*call)->count; d++) {
      int coordinates = 0;
      for (int c = 0; c < b->func->dimensions; c++)
        coordinates += expr_uses(ir, (*call)->args[d], b->func->coordinates[c]);
      if (coordinates > 1) return false;
    }
    if ((*call)->func->kind != FUNC_INPUT && b->func->dimensions > 1) return false;
  }
  return true;
}

// The places that decide which points of a reduction are needed. A pointwise reader only passes on
// what is needed of it, so they lie beyond such readers.
typedef struct Demands {
  Ir *ir;
  const Pipeline *pipeline;
  int dimensions;
  Map passed, places; // By place_key.
  Vec(const void *) keys;
} Demands;

static const void *place_key(const Demands *s, const Stage *stage, const Expr *at) {
  uint64_t hash = (uintptr_t)stage;
  for (int d = 0; d < s->dimensions; d++) hash = hash_mix(hash, at[d]->id);
  return hash_key(hash);
}

static void add_place(Demands *s, const void *key) {
  if (!map_get(&s->places, key)) ir_push(s->ir, &s->keys, key);
  ir_put(s->ir, &s->places, key, key);
}

static bool has_condition(Ir *ir, const Stage *stage) {
  ExprList nodes = stage_nodes(ir, stage, HAS_CALL);
  vec_each (node, nodes)
    if ((*node)->op == OP_SELECT || (*node)->op == OP_MUX || (*node)->op == OP_REQUIRE ||
        type_is_bool((*node)->type))
      return true;
  return stage->where || stage->proceeds;
}

// Whether each index is a coordinate of the function. If so, says which.
static bool are_coordinates(const Demands *s, const Func *f, const Expr *at, int *dimensions) {
  for (int d = 0; d < s->dimensions; d++) {
    dimensions[d] = 0;
    while (dimensions[d] < f->dimensions && at[d] != f->stages.items[0]->left[dimensions[d]])
      dimensions[d]++;
    if (dimensions[d] == f->dimensions) return false;
  }
  return true;
}

// `at` has the coordinate of `func` for each of the reduction's. False if a read has a condition.
static bool find_demands(Demands *s, const Func *func, const int *at) {
  enum { MOST_PASSED = 32 };
  vec_each (entry, s->pipeline->funcs) {
    const Func *reader = *entry;
    vec_each (stage, reader->stages) {
      vec_each (use, (*stage)->uses) {
        if (use->call->func != func || reader == func) continue;
        if (has_condition(s->ir, *stage)) return false;
        Expr indices[MAX_DIMENSIONS];
        int next[MAX_DIMENSIONS];
        for (int d = 0; d < s->dimensions; d++) indices[d] = use->call->args[at[d]];
        const void *key = place_key(s, *stage, indices);
        bool passes = func_is_expression(reader) && !reader->shape &&
                      s->passed.count < MOST_PASSED && are_coordinates(s, reader, indices, next);
        if (map_get(&s->passed, key)) continue;
        if (!passes) {
          add_place(s, key);
          continue;
        }
        ir_put(s->ir, &s->passed, key, key);
        if (!find_demands(s, reader, next)) return false;
      }
    }
  }
  return true;
}

static bool are_needed_together(Ir *ir, const Pipeline *pipeline, const Func *a, const Func *b) {
  int at[MAX_DIMENSIONS];
  for (int d = 0; d < a->dimensions; d++) at[d] = d;
  Demands ours = {ir, pipeline, a->dimensions}, theirs = ours;
  if (a->shape || b->shape || !find_demands(&ours, a, at) || !find_demands(&theirs, b, at))
    return false;
  vec_each (key, ours.keys)
    if (!map_get(&theirs.places, *key)) return false;
  return ours.keys.count == theirs.keys.count;
}

bool are_siblings(Ir *ir, const Pipeline *pipeline, const Stage *a, const Stage *b) {
  if (a == b || a->over.count != b->over.count || a->func->dimensions != b->func->dimensions ||
      a->func->written_in != b->func->written_in ||
      a->func->types.count + b->func->types.count > MAX_ELEMENTS || !is_simple(ir, a) ||
      !is_simple(ir, b))
    return false;
  for (int i = 0; i < a->over.count; i++) {
    const Over *x = &a->over.items[i], *y = &b->over.items[i];
    if (x->begin != y->begin || x->end != y->end || x->reverse != y->reverse) return false;
  }
  // The new function goes before both, and after all that they read.
  int first = (int)min64(position_of(pipeline, a->func), position_of(pipeline, b->func));
  bool shares = false;
  for (int i = 0; i < 2; i++) {
    const Stage *stage = i ? a : b;
    vec_each (use, stage->uses) {
      if (use->call->func != stage->func && position_of(pipeline, use->call->func) >= first)
        return false;
      vec_each (other, a->uses) shares |= !i && other->call->func == use->call->func;
    }
  }
  return shares && ((covers_reads(ir, a, b) && covers_reads(ir, b, a)) ||
                    are_needed_together(ir, pipeline, a->func, b->func));
}

// Has `stage` read the elements of `both` from `first` on, in place of those of `func`.
static void redirect(Ir *ir, Stage *stage, const Func *func, Func *both, int first) {
  Map replaced = {0};
  ExprList calls = stage_calls(ir, stage);
  vec_each (call, calls) {
    Expr indices[MAX_DIMENSIONS];
    if ((*call)->func != func) continue;
    for (int d = 0; d < (*call)->count; d++)
      indices[d] = expr_replace(ir, (*call)->args[d], &replaced);
    ir_put(ir, &replaced, *call, expr_call(ir, both, first + (*call)->element, indices));
  }
  if (replaced.count) stage_replace(ir, stage, &replaced);
}

Func *fuse_siblings(Ir *ir, Pipeline *pipeline, const Directive *d, Stage *a, Stage *b) {
  const Stage *parts[] = {b, a};
  const char *names[MAX_DIMENSIONS];
  for (int i = 0; i < b->func->dimensions; i++) names[i] = b->func->coordinates[i]->name;
  Func *both = func_new(ir, pipeline, result_name(ir, pipeline, d, "fused"), FUNC_PLAIN, d->pos,
                        names, b->func->dimensions);
  both->written_in = b->func->written_in;
  Stage *start = func_add_stage(ir, both, d->pos), *update = func_add_stage(ir, both, a->pos);
  vec_each (over, b->over) ir_push(ir, &update->over, *over);
  for (int i = 0; i < COUNT_OF(parts); i++) {
    const Func *func = parts[i]->func;
    Map renamed = renaming(ir, parts[i], update);
    vec_each (type, func->types) ir_push(ir, &both->types, *type);
    vec_each (value, func->stages.items[0]->values)
      ir_push(ir, &start->values, expr_replace(ir, *value, &renamed));
    vec_each (value, parts[i]->values)
      ir_push(ir, &update->values, expr_replace(ir, *value, &renamed));
  }
  insert_func(ir, pipeline, both,
              position_of(pipeline, a->func) < position_of(pipeline, b->func) ? a->func : b->func,
              false);
  vec_each (func, pipeline->funcs) {
    for (int k = 0; k < (*func)->stages.count && *func != a->func && *func != b->func; k++) {
      redirect(ir, (*func)->stages.items[k], b->func, both, 0);
      redirect(ir, (*func)->stages.items[k], a->func, both, b->func->types.count);
    }
  }
  list_uses(ir, update, a->pos);
  stage_init_nest(ir, start);
  stage_init_nest(ir, update);
  return both;
}
