// Properties that a value inherits from what it is made of.
#include "compiler/transform/adjoint.h"

// Whether a float changes smoothly with a chosen input, or an integer holds the bits of one that
// does.
static bool changes(Differentiator *g, Expr e, Map *known) {
  if (!(e->has & (HAS_FLOAT | HAS_CALL)) || type_is_bool(e->type)) return false;
  if (e->op == OP_VAR) return map_get(&g->varied_scalars, e->symbol);
  if (e->op == OP_CALL) {
    const Facts *facts = facts_of(g, e->func);
    return (facts->varied | facts->holds_bits) >> e->element & 1;
  }
  Expr answer = map_get(known, e);
  if (answer) return expr_is_true(answer);
  bool is_step = e->op == OP_FLOOR || e->op == OP_CEIL || e->op == OP_ROUND || e->op == OP_TRUNC ||
                 ((e->op == OP_CAST || e->op == OP_SATURATING_CAST) &&
                  type_is_float(e->type) != type_is_float(e->args[0]->type));
  if (e->op == OP_EXTERN && !type_is_float(e->type)) is_step = true;
  bool found = false;
  int first = op_info(e->op)->rule == RULE_CHOICE || e->op == OP_PRINT;
  for (int i = first; i < (e->op == OP_PRINT ? 2 : e->count) && !is_step && !found; i++)
    found = changes(g, e->args[i], known);
  ir_put(g->ir, known, e, expr_bool(g->ir, found));
  return found;
}

bool is_varied(Differentiator *g, Expr e) {
  return type_is_float(e->type) && changes(g, e, &g->is_varied);
}

// True if that adds an element.
static bool inherit(Differentiator *g, const Func *f, const Func *source) {
  Facts *facts = facts_of(g, f);
  uint64_t before = facts->varied | facts->holds_bits;
  Map known = {0};
  if (facts->is_constant) return false;
  vec_each (stage, source->stages) {
    for (int i = 0; i < f->types.count; i++) {
      uint64_t *mask = type_is_float(f->types.items[i]) ? &facts->varied : &facts->holds_bits;
      *mask |= (uint64_t)changes(g, (*stage)->values.items[i], &known) << i;
    }
  }
  return before != (facts->varied | facts->holds_bits);
}

void find_varied(Differentiator *g) {
  for (bool grows = true; grows;) {
    grows = false;
    vec_each (f, g->funcs) {
      grows |= inherit(g, *f, *f);
      const Func *next = (*f)->kind == FUNC_PREVIOUS ? carried_by(*f)->next : NULL;
      if (next) grows |= inherit(g, *f, next);
    }
  }
}

typedef bool NodeTest(Differentiator *g, Expr e);

// Whether the test holds of a node of `e`, or of one in a function that it reads.
static bool holds_anywhere(Differentiator *g, Expr e, NodeTest *test, Map *known) {
  if (!e->count && e->op != OP_CALL) return false;
  Expr answer = map_get(known, e);
  if (answer) return expr_is_true(answer);
  ir_put(g->ir, known, e, expr_bool(g->ir, false));
  bool found = test(g, e);
  for (int i = 0; i < e->count && !found; i++) found = holds_anywhere(g, e->args[i], test, known);
  if (e->op == OP_CALL) {
    vec_each (stage, e->func->stages)
      found = found || holds_anywhere(g, (*stage)->values.items[e->element], test, known);
  }
  ir_put(g->ir, known, e, expr_bool(g->ir, found));
  return found;
}

static bool has_check(Differentiator *g, Expr e) {
  bool is_lookup = e->op == OP_CALL && !e->func->is_boundary &&
                   (e->func->kind == FUNC_INPUT || facts_of(g, e->func)->is_unbounded);
  for (int d = 0; is_lookup && d < e->count; d++)
    if (e->args[d]->has & HAS_CALL && e->args[d]->op != OP_CLAMP) return true;
  return e->op == OP_REQUIRE;
}

bool may_fail(Differentiator *g, Expr e) { return holds_anywhere(g, e, has_check, &g->may_fail); }

static bool has_singularity(Differentiator *g, Expr e) {
  if (e->op == OP_DIV || e->op == OP_MOD)
    return type_is_float(e->type) && !expr_is_uniform(e->args[1]);
  bool is_bounded =
      e->op == OP_SIN || e->op == OP_COS || e->op == OP_TANH || e->op == OP_ATAN || e->op == OP_ERF;
  return has_check(g, e) ||
         (!expr_is_uniform(e) && !is_bounded && (e->op == OP_SQRT || op_is_math_function(e->op)));
}

bool is_singular(Differentiator *g, Expr e) {
  return holds_anywhere(g, e, has_singularity, &g->is_singular);
}

static bool has_loop(Differentiator *g, Expr e) {
  (void)g;
  return e->op == OP_CALL &&
         (e->func->stages.count > 1 || e->func->kind == FUNC_FINAL || e->func->kind == FUNC_EXTERN);
}

bool is_costly(Differentiator *g, Expr e) { return holds_anywhere(g, e, has_loop, &g->is_costly); }
