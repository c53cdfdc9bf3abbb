// Gives each buffer argument its box and its layout. Declared shapes replace the buffer's own,
// which the entry checks against them.
#include "lowering/bounds/exact.h"

static Expr shape_symbol(Program *program, Symbol *source, Expr fixed, int64_t lowest) {
  if (!fixed)
    return expr_var(program->ir, exact_symbol(program, source, (Range){lowest, INT32_MAX}));
  Expr exact = make_cast(program->ir, TYPE_INDEX, exact_value(program, fixed));
  ir_put(program->ir, &program->exact, source, exact);
  return exact;
}

void describe_argument(Program *program, Unit *unit) {
  Ir *ir = program->ir;
  const Func *f = unit->func;
  Layout *layout = &unit->argument;
  layout->buffers = ir_array(ir, Symbol *, f->types.count);
  layout->strides = ir_array(ir, Expr *, f->types.count);
  layout->offset = make_index(ir, 0);
  unit->buffer = (Box){expr_bool(ir, true), f->dimensions, ir_array(ir, Interval, f->dimensions)};
  for (int i = 0; i < f->types.count; i++) {
    const char *name = f->types.count > 1 ? ir_format(ir, "%s.%d", f->name, i) : f->name;
    layout->buffers[i] = symbol_buffer(ir, name, f->types.items[i], MEMORY_HEAP);
    layout->buffers[i]->func = f;
    layout->buffers[i]->is_argument = true;
    layout->strides[i] = ir_array(ir, Expr, f->dimensions);
  }
  for (int d = 0; d < f->dimensions; d++) {
    const Shape *shape = &f->shape[d];
    Expr zero = shape->fixed_extent ? expr_int(ir, TYPE_I32, 0) : NULL;
    Expr min = layout->min[d] = shape_symbol(program, shape->min, zero, INT32_MIN);
    Expr extent = shape_symbol(program, shape->extent, shape->fixed_extent, 0);
    unit->buffer.dims[d] = (Interval){min, make_by(ir, OP_SUB, make2(ir, OP_ADD, min, extent), 1)};
    unit->buffer.used =
        make2(ir, OP_AND, unit->buffer.used, make2(ir, OP_LT, make_index(ir, 0), extent));
    for (int i = f->types.count - 1; i >= 0; i--)
      layout->strides[i][d] = shape_symbol(program, shape->stride, shape->fixed_stride, INT32_MIN);
  }
  if (!f->twin) return;
  Unit *old = unit_of(program, f->twin);
  old->buffer = unit->buffer;
  old->argument = unit->argument;
}
