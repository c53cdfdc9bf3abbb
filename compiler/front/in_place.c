// Buffers that are updated in place.
#include "compiler/front/elaborate.h"

void declare_in_place(Front *f, Function *buffer) {
  Func *func = buffer->func;
  if (func->types.count > 1)
    ir_error(f->ir, func->pos, "an 'inout' buffer cannot be a tuple; declare one for each type");
  const char *names[MAX_DIMENSIONS];
  for (int d = 0; d < func->dimensions; d++) names[d] = func->coordinates[d]->name;
  Func *old = func_new(f->ir, f->pipeline, ir_format(f->ir, "%s.initial", func->name), FUNC_INPUT,
                       func->pos, names, func->dimensions);
  old->types = func->types;
  old->shape = func->shape;
  old->twin = func;
  func->twin = old;
  ir_push(f->ir, &f->order, old);
  Stage *stage = func_add_stage(f->ir, func, func->pos);
  ir_push(f->ir, &stage->values, expr_call(f->ir, old, 0, stage->left));
  finish_stage(f, stage);
}
