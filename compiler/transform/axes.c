// Takes a scatter one axis at a time, where an index is a float function of one coordinate:
//
//   d(i(x) + a, j(x, y)) += w(x, a) * t(x, y) over a, x, y
//
// becomes
//
//   columns(x, j(x, y)) += t(x, y) over y
//   d(i(x) + a, q) += w(x, a) * columns(x, q) over a, x
//
// Most of the work is in the first, where neighbouring lanes no longer land on one point.
#include "compiler/transform/adjoint.h"

enum { MOST_TAPS = 16 };

// The site's loops, by what they do for one index.
typedef struct Axis {
  const Over *along; // The long one that it uses.
  Loops taps;        // The short ones.
  Loops rest;        // All but those.
  Loops across;      // Those that it does not use.
} Axis;

static bool is_computed(Expr index) {
  return index->has & (HAS_FLOAT | HAS_CALL) && index->has & HAS_COORDINATE;
}

static bool find_axis(Differentiator *g, const Site *site, int d, Axis *axis) {
  Ir *ir = g->ir;
  Expr index = site->read->args[d];
  if (!is_computed(index) || index->has & (HAS_CALL | HAS_REQUIRE)) return false;
  vec_each (loop, site->points.loops) {
    bool is_used = expr_uses(ir, index, loop->var);
    bool is_tap = is_used && typical_length(g, ends_of(loop)) <= MOST_TAPS &&
                  loop->var->role != ROLE_COORDINATE;
    if (over_varies(loop) || (is_used && !is_tap && axis->along)) return false;
    if (is_used && !is_tap) axis->along = loop;
    if (!is_used) ir_push(ir, &axis->across, *loop);
    ir_push(ir, is_tap ? &axis->taps : &axis->rest, *loop);
  }
  vec_each (condition, site->points.conditions)
    if (uses_any(ir, *condition, axis->taps)) return false;
  bool has_another = false;
  for (int k = 0; k < site->read->count && axis->along; k++) {
    Expr other = site->read->args[k];
    if (k == d) continue;
    if (uses_any(ir, other, axis->taps) ||
        (!(other->has & HAS_CALL) && expr_uses(ir, other, axis->along->var)))
      return false;
    has_another |= is_computed(other);
  }
  return has_another;
}

static bool is_worth_storing(Differentiator *g, const Axis *axis, const Ends *box, int count,
                             int d) {
  double steps = 1, points = 1;
  vec_each (loop, axis->rest) steps *= typical_length(g, ends_of(loop));
  for (int k = 0; k < count; k++) points *= typical_length(g, box[k]);
  double stored = points / typical_length(g, box[d]) * typical_length(g, ends_of(axis->along));
  return stored <= steps / 2 || stored <= points;
}

// Leaves in `taps` the factors that the second scatter takes. False if one needs the first's loops.
static bool split_weight(Ir *ir, const Site *site, const Axis *axis, Product *taps, Product *rest) {
  Product all = {0};
  factorize(ir, site->weight, false, &all);
  vec_each (factor, all) {
    bool is_tap = uses_any(ir, factor->value, axis->taps);
    bool is_guarded =
        site->points.conditions.count && factor->value->has & (HAS_CALL | HAS_REQUIRE);
    if (is_tap && (is_guarded || uses_any(ir, factor->value, axis->across))) return false;
    ir_push(ir, is_tap ? taps : rest, *factor);
  }
  return true;
}

Site scatter_by_axes(Differentiator *g, const char *name, const Ends *box, Site site) {
  Ir *ir = g->ir;
  int count = site.read->count;
  Type type = site.weight->type;
  for (int d = 0; d < count; d++) {
    Axis axis = {0};
    Product taps = {0}, rest = {0};
    if (!find_axis(g, &site, d, &axis) || !is_worth_storing(g, &axis, box, count, d) ||
        !split_weight(ir, &site, &axis, &taps, &rest))
      continue;
    Ends wide[MAX_DIMENSIONS];
    Expr indices[MAX_DIMENSIONS];
    for (int k = 0; k < count; k++) {
      wide[k] = k == d ? ends_of(axis.along) : box[k];
      indices[k] = k == d ? expr_var(ir, axis.along->var) : site.read->args[k];
    }
    Site first = {expr_rebuild(ir, site.read, indices),
                  multiplied(ir, rest, type),
                  {axis.rest, site.points.conditions}};
    Func *columns =
        sum_sites(g, ir_format(ir, "%s.columns", name), site.read->func, wide, (Sites){&first, 1});

    Site all = pointwise_site(g, site.read, columns, wide), second = {0};
    Map at = {0};
    bind_variable(ir, &at, axis.along->var, all.read->args[d]);
    for (int k = 0; k < count; k++)
      indices[k] = k == d ? with_values(ir, site.read->args[d], &at) : all.read->args[k];
    second.read = expr_rebuild(ir, site.read, indices);
    second.weight = times(ir, all.weight, with_values(ir, multiplied(ir, taps, type), &at));
    second.points.loops = nested_loops(ir, axis.taps, all.points.loops);
    return second;
  }
  return site;
}
