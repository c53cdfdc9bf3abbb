// An index that is clamped, wrapped or mirrored has no inverse, but inside its range it changes
// nothing. So its sites first make the adjoint of the padded function, which does invert:
//
//   d_padded(x) = ...
//   d_f(x) = d_padded(x)                                       inside the range
//   d_f(clamp(x, a, b)) += d_padded(x) over the x outside it
#include "compiler/transform/adjoint.h"

// How one index folds its operand into a range.
typedef struct Fold {
  Expr formula; // Of the dimension's placeholder. Null if it does not.
  Ends kept;    // It leaves these as they are. Either end may be null.
} Fold;

// The sites that fold in the same way.
typedef struct Padding {
  Fold folds[MAX_DIMENSIONS];
  Ends box[MAX_DIMENSIONS];
  Sites sites;
} Padding;

// The operand, after narrowing `kept`.
static Expr unfolded(Differentiator *g, Expr index, Ends *kept) {
  Expr operand = index, low = NULL, high = NULL, one = integer(g->ir, 1);
  if (op_is_boundary(index->op)) {
    *kept = (Ends){index->args[1], index_sum(g, index->args[1], 1, index->args[2])};
    return index->args[0];
  }
  if (index->op == OP_CLAMP) operand = index->args[0], low = index->args[1], high = index->args[2];
  for (int i = 0; i < 2 && (index->op == OP_MIN || index->op == OP_MAX); i++) {
    if (!expr_is_uniform(index->args[i])) continue;
    *(index->op == OP_MIN ? &high : &low) = index->args[i];
    operand = index->args[!i];
  }
  if (operand == index || !type_equal(index->type, TYPE_I32) || (low && !expr_is_uniform(low)) ||
      (high && !expr_is_uniform(high)))
    return index;
  if (low) kept->begin = kept->begin ? index_op(g, OP_MAX, kept->begin, low) : low;
  if (high) high = index_sum(g, high, 1, one);
  if (high) kept->end = kept->end ? index_op(g, OP_MIN, kept->end, high) : high;
  return op_is_boundary(operand->op) ? operand : unfolded(g, operand, kept);
}

static Ends intersected(Differentiator *g, Ends hull, Ends kept) {
  return (Ends){kept.begin ? index_op(g, OP_MAX, hull.begin, kept.begin) : hull.begin,
                kept.end ? index_op(g, OP_MIN, hull.end, kept.end) : hull.end};
}

// Gives the site its operands as indices. False if none is folded.
static bool unfold_site(Differentiator *g, Site *site, Padding *padding) {
  Ir *ir = g->ir;
  Expr indices[MAX_DIMENSIONS];
  bool is_folded = false;
  for (int d = 0; d < site->read->count; d++) {
    Ends kept = {0};
    Expr index = indices[d] = site->read->args[d], operand = unfolded(g, index, &kept);
    Ends hull = operand != index && !op_is_boundary(operand->op)
                    ? hull_of(g, operand, site->points.loops)
                    : (Ends){0};
    if (!hull.begin) continue;
    bool stays = (!kept.begin || is_at_most(g, kept.begin, hull.begin)) &&
                 (!kept.end || is_at_most(g, hull.end, kept.end));
    if (!stays && expr_is_uniform(operand)) continue;
    indices[d] = operand;
    if (stays) continue;
    Map formula = {0};
    ir_put(ir, &formula, operand, placeholder(g, d));
    padding->folds[d] = (Fold){expr_replace(ir, index, &formula), kept};
    padding->box[d] = hull;
    is_folded = true;
  }
  site->read = tidy(g, expr_rebuild(ir, site->read, indices));
  return is_folded;
}

static Expr folded_index(Differentiator *g, const Fold *fold, int d, Expr operand) {
  Map values = {0};
  bind_variable(g->ir, &values, placeholder(g, d)->symbol, operand);
  return with_values(g->ir, fold->formula, &values);
}

// The points that are outside the range along `edge`, and inside it along earlier dimensions.
static Site strip(Differentiator *g, const Padding *p, Func *padded, const Site *inner, int edge) {
  Ir *ir = g->ir;
  Expr from[MAX_DIMENSIONS], to[MAX_DIMENSIONS];
  Expr one = integer(ir, 1);
  Points points = {0};
  for (int d = 0; d < padded->dimensions; d++) {
    Over loop = inner->points.loops.items[d];
    Ends all = p->box[d];
    from[d] = expr_var(ir, loop.var);
    if (d == edge) {
      Expr start = index_op(g, OP_MIN, loop.begin, all.end);
      Expr gap = index_op(g, OP_MAX, index_sum(g, loop.end, -1, start), integer(ir, 0));
      loop = new_loop(g, "edge", (Ends){all.begin, index_sum(g, all.end, -1, gap)});
      // It jumps the gap at `start`.
      Expr x = expr_var(ir, loop.var);
      from[d] = plus(ir, x,
                     times(ir, gap,
                           expr_op3(ir, OP_CLAMP, index_sum(g, x, -1, index_sum(g, start, -1, one)),
                                    integer(ir, 0), one)));
    } else if (d > edge) {
      loop = (Over){loop.var, all.begin, all.end};
    }
    to[d] = d >= edge && p->folds[d].formula ? folded_index(g, &p->folds[d], d, from[d]) : from[d];
    ir_push(ir, &points.loops, loop);
  }
  return (Site){expr_rebuild(ir, inner->read, to), expr_call(ir, padded, 0, from), points};
}

static void add_padding(Differentiator *g, const char *name, const Padding *p, Sites *sites) {
  Expr read = p->sites.items[0].read;
  Func *padded = sum_sites(g, ir_format(g->ir, "%s.beyond", name), read->func, p->box, p->sites);
  if (!padded) return;
  Ends kept[MAX_DIMENSIONS];
  for (int d = 0; d < read->count; d++) kept[d] = intersected(g, p->box[d], p->folds[d].kept);
  Site inner = pointwise_site(g, read, padded, kept);
  inner.points.is_dense = facts_of(g, padded)->is_dense;
  ir_push(g->ir, sites, inner);
  for (int d = 0; d < read->count; d++)
    if (p->folds[d].formula) ir_push(g->ir, sites, strip(g, p, padded, &inner, d));
}

static bool folds_alike(const Padding *a, const Padding *b) {
  for (int d = 0; d < MAX_DIMENSIONS; d++)
    if (a->folds[d].formula != b->folds[d].formula) return false;
  return true;
}

Sites separate_edges(Differentiator *g, const char *name, const Ends *box, Sites sites) {
  Ir *ir = g->ir;
  Vec(Padding) paddings = {0};
  Sites result = {0};
  vec_each (entry, sites) {
    Site site = *entry;
    Padding own = {0}, *known = NULL;
    for (int d = 0; d < site.read->count; d++) own.box[d] = box[d];
    if (!unfold_site(g, &site, &own)) {
      ir_push(ir, &result, site);
      continue;
    }
    vec_each (padding, paddings)
      if (folds_alike(padding, &own)) known = padding;
    if (!known) ir_push(ir, &paddings, own);
    if (!known) known = &vec_last(paddings);
    for (int d = 0; d < site.read->count; d++)
      known->box[d] = (Ends){index_op(g, OP_MIN, known->box[d].begin, own.box[d].begin),
                             index_op(g, OP_MAX, known->box[d].end, own.box[d].end)};
    ir_push(ir, &known->sites, site);
  }
  vec_each (padding, paddings) add_padding(g, name, padding, &result);
  return result;
}
