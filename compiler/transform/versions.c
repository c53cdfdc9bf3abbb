// Gives each update a function of its own, so that the values before it can be read too.
//
//   f(x) = a(x);  f(r) += f(r - 1) over r in 1..n;  f(0) = b()
//
// becomes
//
//   f_0(x) = a(x);  f_1(x) = f_0(x);  f_1(r) += f_1(r - 1) over r in 1..n
//   f(x) = select(x == 0, b(), f_1(x))
//
// Where only the next version reads one, the source joins the two again.
#include "compiler/transform/adjoint.h"

// The owner's variables may appear in the copy, so it is made anew at the call's indices.
static Expr copy_reduction(CallMap *m, Expr call) {
  Differentiator *g = m->g;
  Ir *ir = g->ir;
  Expr key = expr_call(ir, call->func, 0, call->args), first = map_get(&m->done, key);
  if (!first) {
    Reduction r = read_reduction(ir, call->func, call->args);
    r.loops = stage_mapped(ir, &r.loops, map_calls, m);
    r.term = r.loops.values.items[0];
    first = call_reduction(ir, g->pipeline, call->func->name, &r);
    first->func->reads_owner = true;
    *facts_of(g, first->func) = (Facts){.varied = facts_of(g, call->func)->varied};
    ir_put(ir, &m->done, key, first);
  }
  return expr_call(ir, first->func, call->element, first->args);
}

Expr map_calls(void *map, Expr e) {
  CallMap *m = map;
  Ir *ir = m->g->ir;
  Expr result = e->has & HAS_CALL ? map_get(&m->done, e) : e;
  if (result) return result;
  if (e->op == OP_CALL && e->func->reads_owner) {
    result = copy_reduction(m, e);
  } else {
    Expr *args = ir_array(ir, Expr, e->count);
    for (int i = 0; i < e->count; i++) args[i] = map_calls(m, e->args[i]);
    result = expr_rebuild(ir, e, args);
    if (e->op == OP_CALL) result = m->change(m->data, result);
  }
  ir_put(ir, &m->done, e, result);
  return result;
}

typedef struct Redirection {
  Ir *ir;
  const Func *from;
  Func *to;
} Redirection;

static Expr redirect(void *data, Expr call) {
  const Redirection *r = data;
  return call->func == r->from ? expr_call(r->ir, r->to, call->element, call->args) : call;
}

Stage update_reading(Differentiator *g, const Stage *update, Func *replacement) {
  Redirection r = {g->ir, update->func, replacement};
  return stage_mapped(g->ir, update, map_calls, &(CallMap){g, redirect, &r});
}

bool reads_func(Ir *ir, Expr e, const Func *f) {
  ExprList nodes = e ? expr_nodes(ir, e, HAS_CALL) : (ExprList){0};
  vec_each (node, nodes)
    if ((*node)->op == OP_CALL &&
        ((*node)->func == f || ((*node)->func->reads_owner && f->kind != FUNC_REDUCTION)))
      return true;
  return false;
}

Func *sibling_of(Differentiator *g, const Func *f, const char *suffix) {
  SymbolList coordinates = {(Symbol **)f->coordinates, f->dimensions};
  Func *sibling =
      func_over(g->ir, g->pipeline, ir_format(g->ir, "%s%s", f->name, suffix), coordinates, f->pos);
  sibling->types = f->types;
  sibling->written_in = f->written_in;
  *facts_of(g, sibling) = *facts_of(g, f);
  facts_of(g, sibling)->flow = NULL;
  return sibling;
}

Expr value_before(Differentiator *g, const Func *f, int element, const Expr *indices) {
  Map at = coordinates_at(g->ir, f, indices);
  return with_values(g->ir, f->stages.items[0]->values.items[element], &at);
}

// An update with no `over` is a choice at each point.
static void define_by_choice(Differentiator *g, Func *version, const Stage *update, Func *before) {
  Ir *ir = g->ir;
  Stage step = update_reading(g, update, before);
  Expr is_written = NULL, values[MAX_ELEMENTS];
  for (int d = 0; d < version->dimensions; d++)
    if (!stage_is_pure(update, d))
      is_written = both(ir, is_written,
                        expr_op2(ir, OP_EQ, expr_var(ir, version->coordinates[d]),
                                 cast_to(ir, TYPE_I32, step.left[d])));
  for (int i = 0; i < version->types.count; i++) {
    Expr old = own_call(ir, before, i);
    values[i] = either(ir, step.where, either(ir, is_written, step.values.items[i], old), old);
  }
  version->stages = (__typeof__(version->stages)){0};
  add_stage(ir, version, values, version->types.count);
}

static void add_version(Differentiator *g, Func *version, const Stage *update, Func *before) {
  if (!update->over.count) {
    define_by_choice(g, version, update, before);
    return;
  }
  Stage step = update_reading(g, update, version);
  define_as_copy(g->ir, version, before);
  append_stage(g->ir, version, step);
}

// What a buffer that is updated in place holds at first. Its updates drop the points outside it.
static void define_old_contents(Differentiator *g, Func *first, Func *old) {
  Ir *ir = g->ir;
  Expr is_inside = NULL;
  for (int d = 0; d < old->dimensions; d++)
    is_inside = both(ir, is_inside,
                     inside(ir, expr_var(ir, first->coordinates[d]), buffer_range(g, old, d)));
  Expr value = only_if(ir, is_inside, first->stages.items[0]->values.items[0]);
  first->stages.count = 0;
  add_stage(ir, first, &value, 1);
}

static void split(Differentiator *g, Func *f, FuncList *order) {
  Ir *ir = g->ir;
  Facts all = *facts_of(g, f);
  __typeof__(f->stages) stages = f->stages;
  Func *before = NULL;
  for (int k = 0; k < stages.count; k++) {
    Func *version = k + 1 < stages.count ? sibling_of(g, f, ir_format(ir, ".%d", k)) : f;
    Facts *facts = facts_of(g, version);
    for (int d = 0; all.has_box && d < f->dimensions; d++) facts->box[d] = all.stage_boxes[k][d];
    // Its update is now the second stage.
    if (all.has_box && k) facts->hulls = &all.hulls[(size_t)HULLS_PER_STAGE * (k - 1)];
    if (k)
      add_version(g, version, stages.items[k], before);
    else
      add_stage(ir, version, stages.items[0]->values.items, f->types.count);
    if (!k && f->kind == FUNC_FINAL) {
      carried_by(f)->final = version;
      version->kind = FUNC_FINAL;
      version->repeat = f->repeat;
      f->kind = FUNC_PLAIN;
      f->repeat = NULL;
    }
    if (!k && f->twin && !func_is_pointwise(f)) define_old_contents(g, version, f->twin);
    ir_push(ir, order, before = version);
  }
}

void split_versions(Differentiator *g) {
  FuncList order = {0};
  vec_each (entry, g->funcs) {
    Func *f = *entry;
    if (f->stages.count > 1 && f->kind != FUNC_REDUCTION &&
        (facts_of(g, f)->varied || f->twin || f->repeat))
      split(g, f, &order);
    else if (!f->reads_owner)
      ir_push(g->ir, &order, f);
  }
  g->funcs = order;
}
