// `strict_float(e)`, which evaluates `e` with strict floats, and `type_of(e)`, which evaluates it
// only for its type.
#include "compiler/front/modes.h"

// Marks what was built before the call began, as the value of a `let` is.
typedef struct Marker {
  Front *f;
  Pos pos;
  Map exprs, choices, seen;
} Marker;

static Expr mark_expr(Marker *m, Expr e);

// A reduction is a function of its own, but is written as a part of the expression.
static void mark_reduction(Marker *m, const Func *func) {
  vec_each (each, func->stages) {
    Stage *stage = *each;
    vec_each (value, stage->values) *value = mark_expr(m, *value);
    if (stage->where) stage->where = mark_expr(m, stage->where);
    if (stage->proceeds) stage->proceeds = mark_expr(m, stage->proceeds);
    vec_each (over, stage->over) {
      over->begin = mark_expr(m, over->begin);
      over->end = mark_expr(m, over->end);
    }
    vec_each (use, stage->uses) use->call = mark_expr(m, use->call);
  }
}

static Expr mark_expr(Marker *m, Expr e) {
  Front *f = m->f;
  Expr strict = refold(f, e, &m->exprs, false, m->pos);
  ExprList nodes = {0};
  expr_collect(f->ir, e, HAS_CALL, &m->seen, &nodes);
  vec_each (node, nodes) {
    if ((*node)->op != OP_CALL) continue;
    // A call with other indices is a new node, written in the same place.
    const Use *use = map_get(&f->uses, *node);
    if (use) ir_put(f->ir, &f->uses, refold(f, *node, &m->exprs, false, m->pos), use);
    const Func *func = (*node)->func;
    if (func->kind != FUNC_REDUCTION || map_get(&m->seen, func)) continue;
    ir_put(f->ir, &m->seen, func, func);
    mark_reduction(m, func);
  }
  return strict;
}

static Value mark(Marker *m, Value v);

static const Value *mark_all(Marker *m, const Value *values, int count) {
  spend_steps(m->f, m->pos, 1 + count / 8);
  Value *marked = ir_array(m->f->ir, Value, count);
  for (int i = 0; i < count; i++) marked[i] = mark(m, values[i]);
  return marked;
}

static Value mark(Marker *m, Value v) {
  Ir *ir = m->f->ir;
  if (v.kind == VALUE_EXPR) v.expr = mark_expr(m, v.expr);
  if (v.kind == VALUE_TUPLE) v.items = mark_all(m, v.items, v.count);
  if (v.kind != VALUE_CHOICE) return v;
  Choice *choice = map_get(&m->choices, v.choice);
  if (!choice) {
    choice = arena_copy(&ir->arena, v.choice, sizeof *choice);
    choice->selector = mark_expr(m, choice->selector);
    choice->arms = mark_all(m, choice->arms, choice->count);
    ir_put(ir, &m->choices, v.choice, choice);
  }
  return (Value){VALUE_CHOICE, .choice = choice};
}

Value call_strict_float(Front *f, const Builtin *builtin, const Node *call, Scope *scope) {
  expect_arguments(f, call, builtin->name, 1, 1);
  bool was_strict = f->strict;
  f->strict = true;
  Value v = elaborate(f, call->list.items[0], scope);
  int count;
  elements_of(f, &v, &count, node_start(call->list.items[0]));
  if (f->pipeline && !f->pipeline->strict_float) {
    f->pipeline->mixes_float_modes = true;
    v = mark(&(Marker){f, call->pos}, v);
  }
  f->strict = was_strict;
  return v;
}

typedef struct Pending {
  Binding *binding;
  Value value;
} Pending;
typedef Vec(Pending) PendingList;

// The arguments of the enclosing `fn`s that have yet to be evaluated.
static PendingList pending_arguments(Front *f, const Scope *scope, Pos pos) {
  PendingList pending = {0};
  while (scope && f->expansions.count) {
    const Scope *next = scope->parent;
    spend_steps(f, pos, scope->count / 64);
    for (Binding *b = scope->last; b; b = b->previous) {
      if (b->value.kind != VALUE_DEFERRED || !b->value.closure->once) continue;
      ir_push(f->ir, &pending, (Pending){b, b->value});
      next = b->value.closure->scope;
    }
    scope = next;
  }
  return pending;
}

// Outside any definition, a read is not recorded and a reduction makes no function. An argument of
// a `fn` keeps its first value, so those that get a stand-in here are put back.
static Value stand_in(Front *f, const Node *node, Scope *scope) {
  bool was_types_only = f->types_only;
  PendingList pending = was_types_only ? (PendingList){0} : pending_arguments(f, scope, node->pos);
  Value sample;
  f->types_only = true;
  evaluate_or_defer(f, node, scope, &sample);
  f->types_only = was_types_only;
  vec_each (argument, pending) argument->binding->value = argument->value;
  return sample;
}

Value call_type_of(Front *f, const Builtin *builtin, const Node *call, Scope *scope) {
  expect_arguments(f, call, builtin->name, 1, 1);
  Pos pos = node_start(call->list.items[0]);
  Value v = stand_in(f, call->list.items[0], scope);
  if (v.kind == VALUE_FUNCTION) {
    const Func *func = v.function->func;
    if (func->types.count > 1)
      ir_error(f->ir, pos, "'%s' holds a tuple; take one element's type, as in type_of(%s(...).0)",
               func->name, func->name);
    return (Value){VALUE_TYPE, .type = func->types.items[0]};
  }
  if (v.kind == VALUE_EXPR) return (Value){VALUE_TYPE, .type = v.expr->type};
  expect_number(f, v, pos);
  return (Value){VALUE_TYPE, .type = is_untyped_real(v) ? TYPE_F32 : TYPE_I32};
}
