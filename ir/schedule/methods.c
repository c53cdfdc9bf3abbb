// `scan`, `reduce` and `wavefront`: the checks that the three have in common.
#include "ir/schedule/internal.h"
#include "ir/schedule/wavefronts.h"

Method choose_method(Ir *ir, const Directive *d) {
  const char *why = why_no_wavefront(ir, d->stage);
  if (why)
    ir_error(ir, d->pos, "'%s' cannot be used on '%s': %s", directive_name(d->kind),
             stage_name(ir, d->stage), why);
  return METHOD_WAVEFRONT;
}

void expect_legal_method(Ir *ir, const Target *target, const Stage *stage) {
  const Nest *nest = &stage->nest;
  const char *name = stage_name(ir, stage);
  if (stage->func->placement.compute.kind != LEVEL_ROOT)
    ir_error(ir, nest->method_pos, "this needs '%s' to be computed at root", stage->func->name);
  if (stage->specializations.count || nest->atomic || nest->prefetches.count || nest->single_thread)
    ir_error(ir, nest->method_pos,
             "with this, '%s' takes no specialize, atomic, prefetch or gpu_single_thread", name);
  expect_wavefront_loops(ir, target, stage);
}
