// Makes buffers for arguments, and pipelines that have them.
#include "compiler/transform/arguments.h"

#include "compiler/transform/build.h"

#include <string.h>

Func *new_buffer(Ir *ir, Pipeline *pipeline, const char *name, FuncKind kind, Type type,
                 const Func *model) {
  Func *f = func_shaped_like(ir, pipeline, name, model);
  f->kind = kind;
  ir_push(ir, &f->types, type);
  f->shape = ir_array(ir, Shape, f->dimensions);
  for (int d = 0; d < f->dimensions; d++) {
    Shape *shape = &f->shape[d];
    Symbol **symbols[] = {&shape->min, &shape->extent, &shape->stride};
    const Role roles[] = {ROLE_MIN, ROLE_EXTENT, ROLE_STRIDE};
    for (int i = 0; i < COUNT_OF(roles); i++) {
      *symbols[i] = symbol_new(ir, name, TYPE_I32, roles[i]);
      (*symbols[i])->func = f;
      (*symbols[i])->dimension = d;
    }
    shape->extent->range.lo = 0;
    shape->fixed_stride = d ? NULL : integer(ir, 1);
    shape->estimate = model->shape ? model->shape[d].estimate : 0;
    shape->typical_min = model->shape ? model->shape[d].typical_min : 0;
  }
  return f;
}

static Expr constant_or(Ir *ir, Expr fixed, Symbol *symbol) {
  return fixed && expr_is_const(fixed) ? fixed : expr_var(ir, symbol);
}

void declare_like(Ir *ir, Func *f, const Func *model) {
  for (int d = 0; d < f->dimensions; d++) {
    const Shape *shape = &model->shape[d];
    f->shape[d].fixed_min = constant_or(ir, shape->fixed_min, shape->min);
    f->shape[d].fixed_extent = constant_or(ir, shape->fixed_extent, shape->extent);
  }
}

void lay_out_like(Func *f, const Func *model) {
  for (int d = 0; d < f->dimensions; d++) {
    Expr stride = model->shape[d].fixed_stride;
    f->shape[d].fixed_stride = stride && expr_is_const(stride) ? stride : NULL;
  }
}

void add_argument(Ir *ir, Pipeline *pipeline, const char *name, Func *buffer) {
  for (int i = 0; i < pipeline->arguments.count; i++) {
    if (strcmp(pipeline->arguments.items[i].name, name) != 0) continue;
    name = ir_format(ir, "%s_", name);
    i = -1;
  }
  ir_push(ir, &pipeline->arguments, {name, buffer->pos, buffer});
}

Pipeline *with_arguments(Ir *ir, const Pipeline *pipeline, FuncKind kind) {
  Pipeline *copy = arena_copy(&ir->arena, pipeline, sizeof *pipeline);
  copy->arguments = (__typeof__(copy->arguments)){0};
  vec_each (a, pipeline->arguments)
    if (kind == FUNC_OUTPUT || !a->buffer || a->buffer->kind == kind)
      ir_push(ir, &copy->arguments, *a);
  return copy;
}

Pipeline *without_in_place(Ir *ir, const Pipeline *pipeline) {
  Pipeline *p = with_arguments(ir, pipeline, FUNC_INPUT);
  vec_each (a, pipeline->arguments) {
    if (!a->buffer || !func_is_in_place(a->buffer)) continue;
    ir_push(ir, &p->arguments, *a);
    vec_last(p->arguments).buffer = a->buffer->twin;
    a->buffer->twin->name = a->buffer->name;
  }
  vec_each (a, pipeline->arguments) {
    Func *f = a->buffer;
    if (!f || f->kind != FUNC_OUTPUT) continue;
    Func *output = new_buffer(ir, p, f->name, FUNC_OUTPUT, f->types.items[0], f);
    if (f->twin) {
      declare_like(ir, output, f);
      lay_out_like(output, f);
    } else {
      output->shape = f->shape;
    }
    define_as_copy(ir, output, f);
    add_argument(ir, p, a->name, output);
    vec_last(p->arguments).alignment = a->alignment;
  }
  return p;
}
