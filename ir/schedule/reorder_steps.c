// `reorder_steps`: lists an update's `over` variables in another order, as if they had been written
// so. Unlike `reorder`, it gives the stage no loops of its own, so its function may still be
// inlined.
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"

const char *why_steps_stay(Ir *ir, const Pipeline *pipeline, const Stage *stage) {
  if (stage->over.count < 2) return "it has no two 'over' variables";
  if (stage->where || stage_varying_loops(stage))
    return "it has a condition or a range that varies";
  if (stage->combiner) return "'fuse_with' made it";
  if (!update_accumulations(ir, stage)) return why_not_associative(ir, stage);
  vec_each (entry, pipeline->directives) {
    const Directive *d = *entry;
    if ((d->stage == stage && directive_is_for_stage(d->kind) && d->kind != DIRECTIVE_GATHER) ||
        d->made == stage->func)
      return "this must come before its other directives";
  }
  return NULL;
}

void apply_reorder_steps(Ir *ir, const Pipeline *pipeline, const Directive *d) {
  Stage *stage = d->stage;
  const char *why = why_steps_stay(ir, pipeline, stage);
  if (why)
    ir_error(ir, d->pos, "the steps of '%s' cannot be reordered: %s", stage_name(ir, stage), why);
  Over *order = ir_array(ir, Over, stage->over.count);
  bool *is_named = ir_array(ir, bool, stage->over.count);
  int count = name_count(d);
  for (int i = 0; i < count; i++) {
    int at = nest_expect(ir, stage, &stage->nest, d->names[i], d->pos);
    if (at >= stage->over.count)
      ir_error(ir, d->pos, "'%s' is not an 'over' variable", d->names[i]);
    if (is_named[at]) ir_error(ir, d->pos, "the loop '%s' is named twice", d->names[i]);
    is_named[at] = true;
    order[i] = stage->over.items[at];
  }
  for (int i = 0; i < stage->over.count; i++)
    if (!is_named[i]) order[count++] = stage->over.items[i];
  for (int i = 0; i < count; i++) stage->over.items[i] = order[i];
  stage_renew_nest(ir, stage);
}
