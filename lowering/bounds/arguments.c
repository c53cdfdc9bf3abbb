// Gives each buffer argument its box and its layout. Declared shapes replace the buffer's own,
// which the entry checks against them. One that is a multiple of n becomes `count * n`.
#include "lowering/bounds/exact.h"

static Expr shape_value(Program *program, Symbol *source, Expr fixed, int32_t multiple,
                        int64_t lowest) {
  Ir *ir = program->ir;
  Expr exact;
  if (fixed) {
    exact = make_cast(ir, TYPE_INDEX, exact_value(program, fixed));
  } else if (multiple) {
    Symbol *count = exact_symbol(program, source, (Range){lowest / multiple, INT32_MAX / multiple});
    count->name = ir_format(ir, "%s_by_%d", source->name, multiple);
    exact = make_by(ir, OP_MUL, expr_var(ir, count), multiple);
  } else {
    exact = expr_var(ir, exact_symbol(program, source, (Range){lowest, INT32_MAX}));
  }
  ir_put(ir, &program->exact, source, exact);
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
    Expr min = layout->min[d] =
        shape_value(program, shape->min, shape->fixed_min, shape->min_multiple, INT32_MIN);
    Expr extent =
        shape_value(program, shape->extent, shape->fixed_extent, shape->extent_multiple, 0);
    unit->buffer.dims[d] = (Interval){min, make_by(ir, OP_SUB, make2(ir, OP_ADD, min, extent), 1)};
    unit->buffer.used =
        make2(ir, OP_AND, unit->buffer.used, make2(ir, OP_LT, make_index(ir, 0), extent));
  }
  for (int d = 0; d < f->dimensions; d++) {
    const Shape *shape = &f->shape[d];
    for (int i = f->types.count - 1; i >= 0; i--)
      layout->strides[i][d] = shape_value(program, shape->stride, shape->fixed_stride,
                                          shape->stride_multiple, INT32_MIN);
  }
  if (!f->twin) return;
  Unit *old = unit_of(program, f->twin);
  old->buffer = unit->buffer;
  old->argument = unit->argument;
}
