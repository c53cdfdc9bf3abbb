// Checks that a chain's sums can be taken in one pass with the maximum that they depend on.
//
//   top = maximum(x over j);  total = sum(exp(x - top) over j)
//   sum(exp(x - top) / total * v over j)
//
// Each term must be a multiple of the *weight* exp(x - top). A kernel can then use the maximum so
// far, and repair its sums when that rises, as `fuse_with` does. A division by a total waits until
// the end.
#include "ir/schedule/members.h"

#include <float.h>
#include <math.h>

typedef struct Weights {
  Finder *finder;
  const Instance *maximum;
  Expr score;           // The maximum's term, without its masks.
  ExprList score_masks; // Those, and its `where`.
  // Of the term at hand:
  ExprList masks, exponent_masks;
  int divisions, multipliers;
} Weights;

static bool is_total(const Finder *f, Expr e) {
  vec_each (i, f->instances)
    if (i->kind == MEMBER_TOTAL && i->call == e) return true;
  return false;
}

static bool is_late(const Finder *f, Expr e) {
  return calls_member(f, e, MEMBER_MAXIMUM) || calls_member(f, e, MEMBER_TOTAL);
}

// The arm of selects whose other arms are `neutral`. Adds the conditions that lead there.
static Expr without_masks(Ir *ir, Expr e, double neutral, ExprList *masks) {
  while (e->op == OP_SELECT &&
         (expr_is_real(e->args[1], neutral) || expr_is_real(e->args[2], neutral))) {
    bool is_inverted = expr_is_real(e->args[1], neutral);
    add_conjuncts(ir, masks, is_inverted ? expr_op1(ir, OP_NOT, e->args[0]) : e->args[0]);
    e = e->args[1 + is_inverted];
  }
  return e;
}

static bool is_weight(Weights *w, Expr e) {
  double scale = e->op == OP_EXP2 ? 1 : M_LOG2E, *known = &w->finder->found->exponent_scale;
  e = e->args[0];
  for (int side = 0; side < (e->op == OP_MUL ? 2 : e->op == OP_DIV); side++) {
    Expr by = e->args[!side];
    if (!expr_is_const(by) || !(by->real > FLT_EPSILON && by->real < 1 / FLT_EPSILON)) continue;
    scale *= e->op == OP_MUL ? by->real : 1 / by->real;
    e = e->args[side];
    break;
  }
  if (e->op != OP_SUB || e->strict || e->args[1] != w->maximum->call || (*known && *known != scale))
    return false;
  *known = scale;
  return without_masks(w->finder->ir, e->args[0], -INFINITY, &w->exponent_masks) == w->score;
}

// A weight under a lower maximum is larger, though never above 1. So what multiplies it before it
// is rounded must not overflow by itself.
static bool is_multiple(Weights *w, Expr e, bool is_f16) {
  const Finder *f = w->finder;
  e = without_masks(f->ir, e, 0, &w->masks);
  if (e->strict || !type_is_float(e->type)) return false;
  if (e->op == OP_EXP || e->op == OP_EXP2 || e->op == OP_FAST_EXP) return is_weight(w, e);
  if (e->op == OP_CAST) return is_multiple(w, e->args[0], is_f16 || type_equal(e->type, TYPE_F16));
  if (e->op != OP_MUL && e->op != OP_DIV) return false;
  for (int side = 0; side < (e->op == OP_MUL ? 2 : 1); side++) {
    Expr by = e->args[!side];
    bool is_reciprocal = e->op == OP_MUL && by->op == OP_DIV && expr_is_real(by->args[0], 1);
    if ((e->op == OP_DIV || is_reciprocal) && is_total(f, is_reciprocal ? by->args[1] : by))
      return !w->divisions++ && is_multiple(w, e->args[side], is_f16);
    if (is_late(f, by)) continue;
    return (!is_f16 || (e->op == OP_MUL && fits_f16(by) && !w->multipliers++)) &&
           is_multiple(w, e->args[side], is_f16);
  }
  return false;
}

// The weight is taken of the maximum's own term, so must be wanted only where that counts.
static bool is_repaired(Weights *w, Instance *instance) {
  Ir *ir = w->finder->ir;
  w->masks = w->exponent_masks = (ExprList){0};
  w->divisions = instance->kind == MEMBER_TOTAL;
  w->multipliers = 0;
  vec_each (mask, instance->masks) ir_push(ir, &w->masks, *mask);
  if (!is_multiple(w, instance->terms[instance->row_factor], false)) return false;
  instance->is_masked = true;
  vec_each (mask, w->masks)
    if (is_late(w->finder, *mask)) return false;
  vec_each (mask, w->exponent_masks)
    if (!list_has(w->score_masks, *mask)) return false;
  vec_each (mask, w->score_masks) {
    if (!list_has(w->masks, *mask) && !list_has(w->exponent_masks, *mask)) return false;
    instance->is_masked &= list_has(w->masks, *mask);
  }
  instance->is_masked &= w->score_masks.count > 0;
  return true;
}

const char *why_not_repaired(Finder *f) {
  Weights w = {f};
  vec_each (i, f->instances) {
    if (i->kind != MEMBER_MAXIMUM) continue;
    if (w.maximum) return "its sums depend on more than one maximum";
    w.maximum = i;
    vec_each (mask, i->masks) ir_push(f->ir, &w.score_masks, *mask);
    w.score = without_masks(f->ir, i->terms[0], -INFINITY, &w.score_masks);
    if (is_late(f, i->terms[0])) return "its maximum depends on another reduction";
  }
  vec_each (i, f->instances) {
    vec_each (mask, i->masks)
      if (is_late(f, *mask) || calls_member(f, *mask, MEMBER_INNER))
        return "a 'where' depends on a product";
    if (i->kind == MEMBER_INNER || i->kind == MEMBER_MAXIMUM) continue;
    if (i->kind == MEMBER_OUTER && is_late(f, i->terms[!i->row_factor]))
      return "both factors of a product depend on other reductions";
    if (w.maximum ? !is_repaired(&w, i) : is_late(f, i->terms[i->row_factor]))
      return "each sum that depends on another reduction must be of multiples of exp(x - m), where "
             "m is the maximum of x over the same steps";
  }
  return NULL;
}
