// Puts sites into the forms that invert and scatter best.
#include "compiler/transform/adjoint.h"

#include "ir/analysis/linear.h"

#include <string.h>

enum { MOST_MERGED = 128 };

Expr all_hold(Ir *ir, ExprList conditions) {
  Expr all = NULL;
  // A `select` guards more reads than `&&` does.
  vec_each (condition, conditions)
    all = both(ir, all,
               all && (*condition)->has & HAS_CALL ? only_if(ir, all, *condition) : *condition);
  return all;
}

static Site with_value(Differentiator *g, Site site, Symbol *variable, Expr value) {
  Ir *ir = g->ir;
  Map values = {0};
  bind_variable(ir, &values, variable, value);
  Points points = {.is_dense = site.points.is_dense};
  vec_each (loop, site.points.loops)
    ir_push(
        ir, &points.loops,
        {loop->var, with_values(ir, loop->begin, &values), with_values(ir, loop->end, &values)});
  vec_each (condition, site.points.conditions)
    points = points_where(ir, points, with_values(ir, *condition, &values));
  bind_variable(ir, &site.removed, variable, value);
  return (Site){with_values(ir, site.read, &values), with_values(ir, site.weight, &values), points,
                site.removed};
}

// ---- Conditions that are ranges

static Over *uniform_loop(const Points *points, Expr e) {
  vec_each (loop, points->loops)
    if (e->op == OP_VAR && e->symbol == loop->var && !over_varies(loop)) return loop;
  return NULL;
}

// Narrows the loops by what the condition says of their variables. Returns what is left of it.
static Expr narrow_loops(Differentiator *g, Points *points, Expr condition, bool holds) {
  Ir *ir = g->ir;
  Expr test = condition->op == OP_LIKELY ? condition->args[0] : condition;
  if (test->op == OP_NOT) return narrow_loops(g, points, test->args[0], !holds);
  if (test->op == (holds ? OP_AND : OP_OR))
    return both(ir, narrow_loops(g, points, test->args[0], holds),
                narrow_loops(g, points, test->args[1], holds));
  bool is_equation = test->op == (holds ? OP_EQ : OP_NE);
  for (int side = 0; side < 2 && (is_equation || test->op == OP_LT || test->op == OP_LE); side++) {
    Over *loop = uniform_loop(points, test->args[side]);
    Expr limit = test->args[!side], one = integer(ir, 1);
    // A scalar may be at the end of its type, where one more would wrap.
    if (!loop || !expr_is_uniform(limit)) continue;
    bool is_upper = (side == 0) == holds, includes = is_equation || (test->op == OP_LE) == holds;
    Expr last = index_sum(g, loop->end, -1, one);
    Expr above = index_sum(g, index_op(g, OP_MIN, limit, last), 1, one);
    if (is_upper || is_equation)
      loop->end = includes ? above : index_op(g, OP_MIN, loop->end, limit);
    if (!is_upper || is_equation)
      loop->begin = index_op(g, OP_MAX, loop->begin, includes ? limit : above);
    return NULL;
  }
  return holds ? condition : opposite(ir, condition);
}

// At a point that no output depends on, a zero gradient must not meet an infinite derivative, nor
// make a read that fails its check.
static Expr test_of_need(Differentiator *g, const Site *site) {
  Ir *ir = g->ir;
  Expr gradient = site->points.gradient;
  if (!gradient) return NULL;
  Map without = {0};
  ir_put(ir, &without, gradient, expr_int(ir, gradient->type, 1));
  bool is_needed = is_singular(g, expr_replace(ir, site->weight, &without));
  for (int d = 0; d < site->read->count; d++) is_needed |= may_fail(g, site->read->args[d]);
  vec_each (condition, site->points.conditions) is_needed |= may_fail(g, *condition);
  return is_needed ? expr_op2(ir, OP_NE, gradient, expr_int(ir, gradient->type, 0)) : NULL;
}

static bool has_data_index(Ir *ir, Expr e) {
  ExprList nodes = expr_nodes(ir, e, HAS_CALL);
  int calls = 0;
  vec_each (node, nodes) calls += (*node)->op == OP_CALL;
  return calls > 1;
}

Site simplified_site(Differentiator *g, Site site) {
  Ir *ir = g->ir;
  Points points = {.is_dense = site.points.is_dense};
  Expr is_needed = test_of_need(g, &site);
  vec_each (loop, site.points.loops) ir_push(ir, &points.loops, *loop);
  vec_each (condition, site.points.conditions) {
    // The gradient's own index may be valid only under the conditions before it.
    if (is_needed && may_fail(g, *condition) && !has_data_index(ir, site.points.gradient))
      points = points_where(ir, points, is_needed);
    points = points_where(ir, points, narrow_loops(g, &points, *condition, true));
  }
  site.points = points = points_where(ir, points, is_needed);
  for (int i = points.loops.count - 1; i >= 0; i--) {
    Over loop = site.points.loops.items[i];
    Expr length = index_sum(g, loop.end, -1, loop.begin);
    if (expr_is_int(length, 1)) {
      site = with_value(g, site, loop.var, loop.begin);
      Loops *loops = &site.points.loops;
      for (int k = i; k + 1 < loops->count; k++) loops->items[k] = loops->items[k + 1];
      loops->count--;
    } else if (over_varies(&loop) && expr_is_uniform(length)) {
      // A window that moves is a fixed one plus its start.
      Over offset = new_loop(g, loop.var->name, (Ends){integer(ir, 0), length});
      site = with_value(g, site, loop.var, plus(ir, loop.begin, expr_var(ir, offset.var)));
      site.points.loops.items[i] = offset;
    }
  }
  site.read = tidy(g, site.read);
  return site;
}

bool is_empty_site(Differentiator *g, const Site *site) {
  vec_each (condition, site->points.conditions)
    if (expr_is_false(*condition)) return true;
  vec_each (loop, site->points.loops)
    if (is_at_most(g, loop->end, loop->begin)) return true;
  return false;
}

// ---- Scatters that share their work

// What the indices read. Null if neither data nor a float decides one.
static const void *index_sources(Ir *ir, Expr read) {
  uint64_t sum = 0;
  unsigned has = 0;
  Map seen = {0};
  ExprList nodes = {0};
  for (int d = 0; d < read->count; d++) {
    has |= read->args[d]->has;
    expr_collect(ir, read->args[d], HAS_CALL, &seen, &nodes);
  }
  vec_each (node, nodes) sum += (*node)->op == OP_CALL ? hash_mix(0, (*node)->id) : 0;
  return has & (HAS_CALL | HAS_FLOAT) ? hash_key(2 * sum) : NULL;
}

static int shared_conditions(const Site *a, const Site *b, int most) {
  int count = 0;
  while (count < most && count < b->points.conditions.count &&
         a->points.conditions.items[count] == b->points.conditions.items[count])
    count++;
  return count;
}

static bool only_data_decides(ExprList conditions, int first) {
  for (int i = first; i < conditions.count; i++)
    if (!(conditions.items[i]->has & (HAS_CALL | HAS_FLOAT))) return false;
  return true;
}

static bool can_merge(const Site *a, const Site *b) {
  if (a->points.loops.count != b->points.loops.count) return false;
  for (int i = 0; i < a->points.loops.count; i++) {
    const Over *x = &a->points.loops.items[i], *y = &b->points.loops.items[i];
    if (x->var != y->var || x->begin != y->begin || x->end != y->end) return false;
  }
  int shared = shared_conditions(a, b, a->points.conditions.count);
  return only_data_decides(a->points.conditions, shared) &&
         only_data_decides(b->points.conditions, shared);
}

// `arms[1 + i]` in iteration i of the loop `arms[0]`.
static Expr chosen(Ir *ir, const Expr *arms, int count) {
  for (int i = 2; i <= count; i++)
    if (arms[i] != arms[1]) return expr_op(ir, OP_MUX, arms, count + 1, false);
  return arms[1];
}

// Puts each site's distance from the first in `arms`. False unless all are constant.
static bool find_offsets(Differentiator *g, Sites group, int d, Expr *arms) {
  Expr first = group.items[0].read->args[d];
  for (int i = 0; i < group.count; i++) {
    int64_t offset;
    if (!type_equal(first->type, TYPE_I32) ||
        !constant_difference(as_exact(g, group.items[i].read->args[d]), as_exact(g, first),
                             &offset))
      return false;
    arms[1 + i] = integer(g->ir, offset);
  }
  return true;
}

static Expr chosen_index(Differentiator *g, Sites group, int d, Expr *arms) {
  bool are_offsets = find_offsets(g, group, d, arms);
  for (int i = 0; i < group.count && !are_offsets; i++)
    arms[1 + i] = cast_to(g->ir, TYPE_I32, group.items[i].read->args[d]);
  return plus(g->ir, are_offsets ? group.items[0].read->args[d] : NULL,
              chosen(g->ir, arms, group.count));
}

static Site merged(Differentiator *g, Sites group) {
  Ir *ir = g->ir;
  const Site *first = group.items;
  Over corner = new_loop(g, "corner", (Ends){integer(ir, 0), integer(ir, group.count)});
  Expr arms[1 + MOST_MERGED] = {expr_var(ir, corner.var)}, holds[1 + MOST_MERGED] = {arms[0]};
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < first->read->count; d++) indices[d] = chosen_index(g, group, d, arms);
  int shared = first->points.conditions.count;
  vec_each (site, group) shared = shared_conditions(first, site, shared);
  for (int i = 0; i < group.count; i++) {
    ExprList own = group.items[i].points.conditions;
    Expr rest = own.count > shared
                    ? all_hold(ir, (ExprList){own.items + shared, own.count - shared})
                    : NULL;
    holds[1 + i] = rest ? rest : expr_bool(ir, true);
    arms[1 + i] = only_if(ir, rest, group.items[i].weight);
  }
  Points points = {.conditions = {first->points.conditions.items, shared}};
  ir_push(ir, &points.loops, corner);
  vec_each (loop, first->points.loops) ir_push(ir, &points.loops, *loop);
  return (Site){expr_rebuild(ir, first->read, indices), chosen(ir, arms, group.count),
                points_where(ir, points, chosen(ir, holds, group.count))};
}

// The corners of a cell belong to its neighbours too, along the dimensions that coordinates decide:
//
//   d(x / 8 + corner, z(x)) += ...
//
// So each cell first sums into bins of its own, with a plane for each corner, and then each point
// fetches its neighbours' planes. False if no such dimension has an offset.
static bool add_bins(Differentiator *g, const char *name, const Ends *box, Sites group,
                     Sites *result) {
  Ir *ir = g->ir;
  Site site = merged(g, group);
  Expr first = group.items[0].read, arms[1 + MOST_MERGED], indices[MAX_DIMENSIONS];
  int count = first->count;
  Expr(*shifts)[MAX_DIMENSIONS] = arena_alloc(&ir->arena, sizeof *shifts * (size_t)group.count);
  Ends bins_box[MAX_DIMENSIONS];
  for (int d = 0; d < count && count < MAX_DIMENSIONS; d++) {
    Ends hull = hull_of(g, first->args[d], site.points.loops);
    bool is_regular =
        hull.begin && !expr_is_uniform(first->args[d]) && find_offsets(g, group, d, arms);
    for (int i = 0; is_regular && i < group.count; i++) shifts[i][d] = arms[1 + i];
    indices[d] = is_regular ? first->args[d] : site.read->args[d];
    bins_box[d] = is_regular ? hull : box[d];
  }
  Vec(const Expr *) planes = {0};
  for (int i = 0; i < group.count; i++) {
    int plane = 0;
    while (plane < planes.count &&
           memcmp((const void *)planes.items[plane], (const void *)shifts[i], sizeof *shifts) != 0)
      plane++;
    if (plane == planes.count) ir_push(ir, &planes, shifts[i]);
    arms[1 + i] = integer(ir, plane);
  }
  if (planes.count == 1) return false;
  arms[0] = expr_var(ir, site.points.loops.items[0].var);
  indices[count] = chosen(ir, arms, group.count);
  bins_box[count] = (Ends){integer(ir, 0), integer(ir, planes.count)};
  SymbolList coordinates = {0};
  for (int d = 0; d <= count; d++)
    ir_push(ir, &coordinates,
            d < count ? first->func->coordinates[d]
                      : symbol_new(ir, "plane", TYPE_I32, ROLE_COORDINATE));
  Func *model = func_over(ir, g->pipeline, name, coordinates, g->pos);
  ir_push(ir, &model->types, site.weight->type);
  site.read = expr_call(ir, model, 0, indices);
  Func *bins = sum_sites(g, ir_format(ir, "%s.bins", name), model, bins_box, (Sites){&site, 1});
  Site all = pointwise_site(g, site.read, bins, bins_box);
  all.points.loops.count = count;
  for (int plane = 0; plane < planes.count; plane++) {
    for (int d = 0; d < count; d++)
      indices[d] = plus(ir, all.read->args[d], planes.items[plane][d]);
    Map at = {0};
    bind_variable(ir, &at, bins->coordinates[count], integer(ir, plane));
    ir_push(
        ir, result,
        {tidy(g, expr_rebuild(ir, first, indices)), with_values(ir, all.weight, &at), all.points});
  }
  return true;
}

Sites merge_scatters(Differentiator *g, const char *name, const Ends *box, Sites sites) {
  Ir *ir = g->ir;
  Vec(Sites *) groups = {0};
  Map latest = {0};
  for (int i = sites.count - 1; i >= 0; i--) {
    const Site *site = &sites.items[i];
    const void *key = index_sources(ir, site->read);
    Sites *group = key ? map_get(&latest, key) : NULL;
    if (!group || group->count == MOST_MERGED || !can_merge(group->items, site)) {
      ir_push(ir, &groups, group = ir_new(ir, Sites));
      if (key) ir_put(ir, &latest, key, group);
    }
    ir_push(ir, group, *site);
  }
  Sites result = {0};
  vec_each (group, groups)
    if ((*group)->count == 1 || !add_bins(g, name, box, **group, &result))
      ir_push(ir, &result, (*group)->count > 1 ? merged(g, **group) : (*group)->items[0]);
  return result;
}
