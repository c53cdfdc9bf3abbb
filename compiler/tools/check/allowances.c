// Finds the sums that a schedule repairs or chains, and the products whose factors it shortens to
// TF32.
#include "compiler/tools/check/allowances.h"

#include "ir/schedule/contraction.h"
#include "ir/schedule/directive.h"

typedef struct Tracer {
  Ir *ir;
  ReferenceOptions *options;
  Map seen, reaches; // The functions that were looked into, and those that read the maximum.
} Tracer;

// Whether the function reads the maximum, directly or through plain functions. Names it if so.
static bool trace(Tracer *t, const Stage *stage) {
  const Func *f = stage->func;
  if (map_get(&t->seen, f)) return map_get(&t->reaches, f);
  ir_put(t->ir, &t->seen, f, f);
  bool reaches = false;
  vec_each (use, stage->uses) {
    const Func *callee = use->call->func;
    reaches |= func_is_expression(callee) ? trace(t, callee->stages.items[0])
                                          : map_get(&t->reaches, callee) != NULL;
  }
  if (!reaches) return false;
  ir_put(t->ir, &t->reaches, f, f);
  ir_push(t->ir, &t->options->repaired, f->name);
  return true;
}

static void allow_for_contraction(Ir *ir, const Contraction *c, const Target *target,
                                  ReferenceOptions *options) {
  Tracer t = {ir, options};
  vec_each (member, c->members)
    if (member->kind == MEMBER_MAXIMUM) ir_put(ir, &t.reaches, member->stage->func, c);
  bool has_f32 = type_equal(c->types[0], TYPE_F32) || type_equal(c->types[1], TYPE_F32);
  vec_each (member, c->members) {
    if (member->kind == MEMBER_OUTER || member->kind == MEMBER_TOTAL) trace(&t, member->stage);
    if (member->kind == MEMBER_OUTER && c->is_chain)
      ir_push(ir, &options->chained, member->stage->func->name);
    if (has_f32 && !c->is_chain && target->gpu.tensor_cores.takes_tf32)
      ir_push(ir, &options->shortened, member->stage->func->name);
  }
}

void allow_for_schedule(Ir *ir, const Pipeline *scheduled, const Target *target,
                        ReferenceOptions *options) {
  vec_each (entry, scheduled->directives) {
    const Directive *d = *entry;
    if (d->kind == DIRECTIVE_FUSE_WITH && d->made->is_repaired)
      ir_push(ir, &options->repaired, d->stage->func->name);
    if (d->kind == DIRECTIVE_CONTRACT && d->stage->contraction)
      allow_for_contraction(ir, d->stage->contraction, target, options);
  }
}
