// `scan`, `reduce` and `wavefront`: the checks that the three have in common.
#include "ir/schedule/internal.h"
#include "ir/schedule/tiling.h"
#include "ir/schedule/wavefronts.h"

static bool has_strict_floats(Ir *ir, const Stage *stage) {
  ExprList nodes = stage_nodes(ir, stage, HAS_CALL);
  vec_each (node, nodes)
    if ((*node)->strict) return true;
  return false;
}

static const char *why_no_combiner(Ir *ir, const Stage *stage, bool is_scan) {
  if (!stage->over.count) return "it has no 'over' variable";
  if (stage_varying_loops(stage)) return "it has a 'while', or a range that varies";
  for (int d = 0; d < stage->func->dimensions && !is_scan; d++)
    if (!stage_is_pure(stage, d))
      return "it chooses which points it writes; use scan() or atomic()";
  if (is_scan ? scan_combiner(ir, stage) : reduction_combiner(ir, stage)) return NULL;
  if (has_strict_floats(ir, stage))
    return "under strict_float, floats are combined in the order written";
  if (is_scan)
    return "each point must come from those just before it along one dimension, by an associative "
           "operation or a sum of multiples";
  return "its steps cannot be regrouped, as it is neither an associative operation nor a sum of "
         "multiples of its old values";
}

Method choose_method(Ir *ir, const Directive *d) {
  bool is_scan = d->kind == DIRECTIVE_SCAN, is_wavefront = d->kind == DIRECTIVE_WAVEFRONT;
  const char *why =
      is_wavefront ? why_no_wavefront(ir, d->stage) : why_no_combiner(ir, d->stage, is_scan);
  if (why)
    ir_error(ir, d->pos, "'%s' cannot be used on '%s': %s", directive_name(d->kind),
             stage_name(ir, d->stage), why);
  return is_wavefront ? METHOD_WAVEFRONT : is_scan ? METHOD_SCAN : METHOD_REDUCE;
}

void expect_legal_method(Ir *ir, const Stage *stage) {
  static const DirectiveKind kinds[] = {[METHOD_SCAN] = DIRECTIVE_SCAN,
                                        [METHOD_REDUCE] = DIRECTIVE_REDUCE,
                                        [METHOD_WAVEFRONT] = DIRECTIVE_WAVEFRONT};
  const Nest *nest = &stage->nest;
  const char *what = directive_name(kinds[nest->method]);
  if (stage->func->placement.compute.kind != LEVEL_ROOT)
    ir_error(ir, nest->method_pos, "with '%s', '%s' must be computed at root", what,
             stage->func->name);
  if (stage->specializations.count || nest->atomic || nest->prefetches.count || nest->single_thread)
    ir_error(ir, nest->method_pos,
             "with '%s', '%s' takes no specialize, atomic, prefetch or gpu_single_thread", what,
             stage_name(ir, stage));
  if (nest->method == METHOD_WAVEFRONT)
    expect_wavefront_loops(ir, stage);
  else
    stage_tiling(ir, stage, method_combiner(ir, stage));
}
