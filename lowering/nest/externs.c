// The call of an extern stage, which takes the place of its loops.
//
//   g = flip(f, n)   gives   produce g { describe f and g;  flip(f, n, g);  return if that failed }
#include "lowering/bounds/externs.h"

#include "lowering/nest/loop_level.h"

// Describes the part of a function's storage that holds `box`.
static void set_buffer(const ExternTable *t, int buffer, const Unit *unit, int element, Box box) {
  Ir *ir = t->program->ir;
  const Layout *layout = unit->layout;
  Expr mins[MAX_DIMENSIONS];
  for (int d = 0; d < box.count; d++) {
    mins[d] = box.dims[d].lo;
    if (layout->fold[d] || layout->phase_length[d])
      ir_error(ir, t->unit->func->pos,
               "'%s' is given to an extern stage, so its storage cannot be folded or deinterleaved",
               unit->func->name);
  }
  extern_set_shape(t, buffer, box, layout->strides[element]);
  extern_set_address(t, buffer, element_at(ir, layout, unit->func, element, mins));
}

Stmt *produce_extern(Program *program, const Unit *unit, Box box) {
  Ir *ir = program->ir;
  ExternTable t = extern_table(program, unit);
  for (int i = 0; i < t.inputs; i++) {
    const ExternRead *read = &unit->extern_reads.items[i];
    // Only what it asked for is certain to be computed of a function.
    set_buffer(&t, i, read->unit, read->element,
               read->unit->func->kind == FUNC_INPUT ? read->unit->buffer : read->box);
  }
  for (int i = 0; i < unit->func->types.count; i++) set_buffer(&t, t.inputs + i, unit, i, box);

  Expr table = expr_var(ir, t.allocation->symbol);
  bool on_device =
      target_has_gpu(program->target) && unit->definitions[0].values.items[0]->external->on_device;
  if (target_has_gpu(program->target)) {
    Expr gpu = expr_var(ir, program->gpu_call);
    extern_checked_call(&t, "weft_gpu_extern_enter",
                        (Expr[]){gpu, table, expr_int(ir, TYPE_I32, on_device)}, 3);
    Expr code = extern_call(&t);
    extern_checked_call(&t, "weft_gpu_extern_leave", (Expr[]){gpu, table, code}, 3);
  } else {
    extern_checked_call(&t, "weft_extern_enter", (Expr[]){table, expr_int(ir, TYPE_HANDLE, 0)}, 2);
    Expr code = extern_call(&t);
    extern_checked_call(&t, "weft_extern_leave", (Expr[]){table, code}, 2);
  }
  ir_push(ir, &t.allocation->children, t.block);
  Stmt *s = stmt_around(ir, STMT_PRODUCE, t.allocation);
  s->stage = unit->definitions[0].stage;
  s->produce = (ProducePayload){unit->func, .is_on_device = on_device};
  return stmt_if(ir, box.used, s, NULL);
}
