// Sums a function's sites into its adjoint. Those that invert make its definition, and each of the
// others is an update.
#include "compiler/transform/adjoint.h"

static Loops loops_over(Ir *ir, const Func *f, const Ends *box) {
  Loops loops = {0};
  for (int d = 0; d < f->dimensions; d++)
    ir_push(ir, &loops, {f->coordinates[d], box[d].begin, box[d].end});
  return loops;
}

Site pointwise_site(Differentiator *g, Expr read, Func *weights, const Ends *box) {
  Expr weight = own_call(g->ir, weights, 0);
  return (Site){expr_rebuild(g->ir, read, weight->args),
                cast_to(g->ir, adjoint_type(read->type), weight),
                {loops_over(g->ir, weights, box)}};
}

Expr padded_call(Differentiator *g, Func *f, const Ends *box, const Expr *indices) {
  Ir *ir = g->ir;
  Expr is_inside = NULL;
  for (int d = 0; d < f->dimensions; d++)
    if (box[d].begin)
      is_inside = both(ir, is_inside, inside(ir, expr_var(ir, f->coordinates[d]), box[d]));
  if (!is_inside) return thin_call(ir, f, indices);
  Expr value = only_if(ir, is_inside, thin_call(ir, f, own_call(ir, f, 0)->args));
  Func *padded = func_over(ir, g->pipeline, ir_format(ir, "%s.padded", f->name),
                           (SymbolList){f->coordinates, f->dimensions}, f->pos);
  add_stage(ir, padded, &value, 1);
  return expr_call(ir, padded, 0, indices);
}

static void add_scatter(Differentiator *g, Func *adjoint, const Site *site, const Gather *gather,
                        Loops around) {
  Ir *ir = g->ir;
  Stage *update = add_stage(ir, adjoint, NULL, 0);
  for (int d = 0; d < adjoint->dimensions; d++)
    if (gather->left[d]) update->left[d] = gather->left[d];
  Expr target = tidy(g, expr_call(ir, adjoint, 0, update->left));
  for (int d = 0; d < adjoint->dimensions; d++) update->left[d] = target->args[d];
  Expr in_ranges = stays_in_ranges(g, site, gather, around);
  vec_each (loop, gather->loops) {
    bool reads = (loop->begin->has | loop->end->has) & HAS_CALL;
    ir_push(ir, &update->over,
            {loop->var, reads ? only_if(ir, in_ranges, loop->begin) : loop->begin,
             reads ? only_if(ir, in_ranges, loop->end) : loop->end});
  }
  Points points = points_where(ir, (Points){0}, both(ir, in_ranges, gather->lands));
  vec_each (condition, site->points.conditions)
    points = points_where(ir, points, with_values(ir, *condition, &gather->values));
  update->where = tidy(g, all_hold(ir, points.conditions));
  Expr weight = tidy(g, with_values(ir, site->weight, &gather->values));
  ir_push(ir, &update->values, expr_op2(ir, OP_ADD, target, weight));
}

// Whether the site reaches every point of the box, from points that outputs depend on.
static bool covers(Differentiator *g, const Site *site, const Gather *gather, Loops around) {
  return site->points.is_dense && !gather->lands && !gather->matches &&
         !stays_in_ranges(g, site, gather, around);
}

Func *sum_sites(Differentiator *g, const char *name, const Func *model, const Ends *box,
                Sites sites) {
  Ir *ir = g->ir;
  Sites real = {0};
  vec_each (site, sites)
    if (!is_empty_site(g, site)) ir_push(ir, &real, *site);
  if (!real.count) return NULL;
  sites = merge_scatters(g, name, box, separate_edges(g, name, box, real));
  vec_each (site, sites) *site = scatter_by_axes(g, name, box, *site);
  Func *adjoint = func_shaped_like(ir, g->pipeline, name, model);
  Expr sum = expr_int(ir, sites.items[0].weight->type, 0);
  Stage *definition = add_stage(ir, adjoint, &sum, 1);
  Loops around = loops_over(ir, adjoint, box);
  bool is_dense = false;
  vec_each (site, sites) {
    Gather gather = invert_site(g, site, definition->left, false);
    if (gather.is_scatter) {
      add_scatter(g, adjoint, site, &gather, around);
    } else {
      sum = plus(ir, sum, gathered_sum(g, name, site, &gather, around, NULL));
      is_dense |= covers(g, site, &gather, around);
    }
  }
  definition->values.items[0] = sum;
  Func *same = adjoint->stages.count == 1 ? copied_func(adjoint) : NULL;
  if (same && same->kind == FUNC_PLAIN && !facts_of(g, same)->has_box) adjoint = same;
  facts_of(g, adjoint)->is_dense = is_dense;
  return adjoint;
}

Func *take_adjoint(Differentiator *g, Func *f, int element) {
  Ir *ir = g->ir;
  Expr key = own_call(ir, f, element);
  const Sites *sites = map_get(&g->ledger->sites, key);
  if (!sites) return NULL;
  ir_put(ir, &g->ledger->sites, key, NULL);
  const char *name = f->types.count > 1 ? ir_format(ir, "d_%s.%d", f->name, element)
                                        : ir_format(ir, "d_%s", f->name);
  return sum_sites(g, name, f, facts_of(g, f)->box, *sites);
}
