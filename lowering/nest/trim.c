// Inlining may turn indices into constants, which say more than bounds inference knew. A function
// at the root is then computed only between them:
//
//   g over [0, 5], read as g(3) and g(5)   becomes   g over [3, 5]
//
// What the call needs of its inputs stays as it was.
#include "ir/analysis/range.h"
#include "lowering/bounds/box.h"
#include "lowering/nest/inline.h"

static bool may_trim(const Unit *unit) {
  const Func *f = unit->func;
  return f->kind == FUNC_PLAIN && f->stages.count == 1 && !f->needs_root && !f->placement.leader &&
         f->placement.compute.kind == LEVEL_ROOT && !unit->may_fail;
}

static void trim_box(Ir *ir, Box *box, int d, Range read) {
  *box = box_copy(ir, *box);
  box->dims[d] = (Interval){make_index(ir, read.lo), make_index(ir, read.hi)};
}

void trim_regions(Program *program, UnitList readers) {
  Ir *ir = program->ir;
  Map seen = {0}, reads = {0};
  ExprList nodes = {0};
  vec_each (unit, readers) {
    // These read more than their calls say.
    if ((*unit)->func->kind == FUNC_EXTERN || (*unit)->func->repeat) return;
    for (int k = 0; k < (*unit)->func->stages.count; k++) {
      ExprList exprs = definition_exprs(ir, &(*unit)->definitions[k]);
      vec_each (e, exprs) expr_collect(ir, *e, HAS_CALL, &seen, &nodes);
    }
  }
  vec_each (node, nodes) {
    Expr e = *node;
    if (e->op != OP_CALL) continue;
    Range *hull = map_get(&reads, e->func), *all = hull ? hull : ir_array(ir, Range, e->count);
    for (int d = 0; d < e->func->dimensions; d++)
      all[d] = hull ? range_union(all[d], e->args[d]->range) : e->args[d]->range;
    ir_put(ir, &reads, e->func, all);
  }
  vec_each (unit, readers) {
    const Range *read = map_get(&reads, (*unit)->func);
    Region *region = (*unit)->root;
    for (int d = 0; read && region && may_trim(*unit) && d < (*unit)->func->dimensions; d++) {
      const DimensionPlan *plan = &(*unit)->func->placement.dimensions[d];
      Interval all = region->computed[0].dims[d];
      if (plan->bound_min || plan->align_bounds > 1 || !expr_is_const(all.lo) ||
          !expr_is_const(all.hi) || !range_within(read[d], all.lo->integer, all.hi->integer))
        continue;
      trim_box(ir, &region->loops[0], d, read[d]);
      trim_box(ir, &region->computed[0], d, read[d]);
      trim_box(ir, &region->storage, d, read[d]);
    }
  }
}
