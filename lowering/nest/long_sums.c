// Decides which sums are long, and gives a stage at the root a version for when none is.
#include "lowering/nest/long_sums.h"

#include "ir/directives/updates.h"

// n roundings are within n 2^-24 of a sum of one sign, so 1e-4 allows 1,677. Those of partial
// results and of up to three merges add up, and so a merge gets few.
enum { DIRECT_STEPS = 1280, RUN_STEPS = 1024, MERGE_STEPS = 128, MANY_STEPS = 2048 };

int run_steps(const Definition *def) { return def->stage->merges ? MERGE_STEPS : RUN_STEPS; }

Expr steps_within(Ir *ir, Expr steps, Expr extent) {
  Expr many = make_index(ir, MANY_STEPS);
  extent = make3(ir, OP_CLAMP, extent, make_index(ir, 1), many);
  return make2(ir, OP_MIN, make2(ir, OP_MUL, steps, extent), many);
}

uint64_t summed_variables(Ir *ir, const Definition *def) {
  uint64_t summed = 0;
  for (int i = 0; i < def->over.count; i++)
    if (!update_separates(ir, def->stage, def->stage->over.items[i].var))
      summed |= (uint64_t)1 << i;
  return summed;
}

// `e` for the arguments' typical sizes and values, as far as they have any.
static Expr at_typical_size(Lowering *l, Expr e) {
  Ir *ir = l->ir;
  Map typical = {0};
  vec_each (argument, l->pipeline->arguments) {
    const Func *f = argument->buffer;
    if (!f && argument->estimate)
      ir_put(ir, &typical, expr_var(ir, argument->scalar), argument->estimate);
    for (int d = 0; f && d < f->dimensions; d++) {
      Expr extent = map_get(&l->exact, f->shape[d].extent);
      if (f->shape[d].estimate && extent->op == OP_VAR)
        ir_put(ir, &typical, extent, make_index(ir, f->shape[d].estimate));
    }
  }
  return substitute(ir, e, &typical);
}

bool is_long_sum(Lowering *l, const Definition *def) {
  Ir *ir = l->ir;
  if (!def->float_sums) return false;
  Expr steps = make_index(ir, 1);
  uint64_t summed = summed_variables(ir, def);
  for (int i = 0; i < def->over.count; i++) {
    const Domain *over = &def->over.items[i];
    if (summed >> i & 1) steps = steps_within(ir, steps, make2(ir, OP_SUB, over->end, over->begin));
  }
  if (l->facts.count) steps = substitute(ir, steps, &l->facts);
  Expr is_short = make_by(ir, OP_LE, steps, def->stage->merges ? MERGE_STEPS : DIRECT_STEPS);
  if (expr_is_true(is_short)) return false;
  // A sum that is usually long gains too little from a second version.
  if (!l->sums_are_short || expr_is_false(at_typical_size(l, is_short))) return true;
  l->sums_are_short = make2(ir, OP_AND, l->sums_are_short, is_short);
  return false;
}

static Stmt *accurate_version(Site *outer, Version version) {
  if (!is_long_sum(outer->l, version.def)) return version_loops(outer, version, false);
  Stmt *s = version_loops(outer, version, true);
  if (s) return s;
  return version.def->operands.count ? sum_in_wide_storage(outer, version)
                                     : version_loops(outer, version, false);
}

Stmt *version_with_sums(Site *outer, Version version) {
  Lowering *l = outer->l;
  if (outer->owner) return accurate_version(outer, version);
  l->sums_are_short = expr_bool(l->ir, true);
  Stmt *s = accurate_version(outer, version);
  Expr are_short = l->sums_are_short;
  l->sums_are_short = NULL;
  return expr_is_true(are_short) ? s
                                 : stmt_if(l->ir, are_short, s, accurate_version(outer, version));
}
