// Declares a pipeline's arguments.
#include "compiler/front/elaborate.h"

#include <string.h>

Type evaluate_type(Front *f, const Node *node, Scope *scope) {
  Value v = elaborate(f, node, scope);
  if (v.kind != VALUE_TYPE)
    ir_error(f->ir, node->pos, "expected a type such as u8 or f32, found %s", describe_value(f, v));
  return v.type;
}

static Symbol *shape_symbol(Front *f, const Func *buffer, int d, Role role, const char *field) {
  const char *name =
      ir_format(f->ir, "%s.%s.%s", buffer->name, buffer->coordinates[d]->name, field);
  Symbol *symbol = symbol_new(f->ir, name, TYPE_I32, role);
  symbol->func = buffer;
  symbol->dimension = d;
  if (role == ROLE_EXTENT) symbol->range.lo = 0;
  return symbol;
}

static Shape declare_dimension(Front *f, const Func *buffer, int d, const Node *node,
                               Scope *scope) {
  Shape shape = {0};
  shape.min = shape_symbol(f, buffer, d, ROLE_MIN, "min");
  shape.extent = shape_symbol(f, buffer, d, ROLE_EXTENT, "extent");
  shape.stride = shape_symbol(f, buffer, d, ROLE_STRIDE, "stride");
  if (node->a) {
    Pos pos = node_start(node->a);
    shape.fixed_extent = as_uniform_i32(f, elaborate(f, node->a, scope), "an extent", pos);
    shape.fixed_min = expr_int(f->ir, TYPE_I32, 0);
    if (expr_is_const(shape.fixed_extent)) shape.estimate = shape.fixed_extent->integer;
    if (shape.estimate < 0) ir_error(f->ir, pos, "an extent cannot be negative");
  }
  if (node->b) {
    Pos pos = node_start(node->b);
    shape.estimate = as_constant_integer(f, elaborate(f, node->b, scope), "a typical extent", pos);
    if (shape.estimate < 1 || shape.estimate > INT32_MAX)
      ir_error(f->ir, pos, "a typical extent is from 1 to %d", INT32_MAX);
  }
  if (!node->c)
    shape.fixed_stride = d ? NULL : expr_int(f->ir, TYPE_I32, 1);
  else if (node->c->kind != NODE_NAME || strcmp(node->c->name, "any") != 0)
    shape.fixed_stride =
        as_uniform_i32(f, elaborate(f, node->c, scope), "a stride", node_start(node->c));
  return shape;
}

static Value declare_buffer(Front *f, const Node *node, bool is_output, Scope *scope,
                            Argument *argument) {
  int count = node->list.count;
  if (count > MAX_BUFFER_DIMENSIONS)
    ir_error(f->ir, node->pos, "a buffer has at most %d dimensions, but '%s' has %d",
             MAX_BUFFER_DIMENSIONS, node->name, count);
  const char *names[MAX_BUFFER_DIMENSIONS];
  for (int d = 0; d < count; d++) {
    names[d] = node->list.items[d]->name;
    for (int other = 0; other < d; other++)
      if (names[other] == names[d])
        ir_error(f->ir, node->list.items[d]->pos, "the dimension '%s' appears twice", names[d]);
  }
  Func *buffer = func_new(f->ir, f->pipeline, node->name, is_output ? FUNC_OUTPUT : FUNC_INPUT,
                          node->pos, names, count);
  if (node->a->list.count > MAX_ELEMENTS)
    ir_limit(f->ir, node->pos, "this tuple has more than the limit of %d elements", MAX_ELEMENTS);
  if (node->a->list.count > 1 && !is_output)
    ir_error(f->ir, node->a->pos, "only an output can be a tuple; declare one input for each type");
  if (node->a->kind != NODE_TUPLE) ir_push(f->ir, &buffer->types, evaluate_type(f, node->a, scope));
  vec_each (type, node->a->list) ir_push(f->ir, &buffer->types, evaluate_type(f, *type, scope));
  buffer->shape = ir_array(f->ir, Shape, count);
  for (int d = 0; d < count; d++)
    buffer->shape[d] = declare_dimension(f, buffer, d, node->list.items[d], scope);
  if (!is_output) ir_push(f->ir, &f->order, buffer);
  argument->buffer = buffer;
  Function *function = ir_new(f->ir, Function);
  *function = (Function){buffer, .declaration = node};
  if (node->op == TOKEN_IN) declare_in_place(f, function);
  return (Value){VALUE_FUNCTION, .function = function};
}

static Value declare_scalar(Front *f, const Node *node, bool is_output, Scope *scope,
                            Argument *argument) {
  if (is_output)
    ir_error(f->ir, node->pos, "an output is a buffer; for a single value add '[]' to its type");
  if (node->a->kind == NODE_TUPLE) ir_error(f->ir, node->a->pos, "a scalar cannot be a tuple");
  Type type = evaluate_type(f, node->a, scope);
  argument->scalar = symbol_new(f->ir, node->name, type, ROLE_SCALAR);
  if (node->b) {
    Pos pos = node_start(node->b);
    Expr typical = convert_value(f, elaborate(f, node->b, scope), type, pos);
    argument->estimate = refold(f, typical, &(Map){0}, true, pos);
    if (!expr_is_const(argument->estimate))
      ir_error(f->ir, pos, "a typical value must be known at compile time");
  }
  return value_of(expr_var(f->ir, argument->scalar));
}

typedef struct Declaration {
  Front *f;
  const Node *node;
  bool is_output;
  Scope *scope;
} Declaration;

static void declare_argument(void *data) {
  const Declaration *d = data;
  Front *f = d->f;
  const Node *node = d->node;
  Argument argument = {node->name, node->pos};
  if (node->op == TOKEN_IN && !d->is_output)
    ir_error(f->ir, node->pos, "an 'inout' buffer goes among the outputs, after the '->'");
  Value value =
      (node->flag ? declare_buffer : declare_scalar)(f, node, d->is_output, d->scope, &argument);
  scope_declare(f, d->scope, node->name, node->pos, value)->role = node->flag ? NULL : "a scalar";
  ir_push(f->ir, &f->pipeline->arguments, argument);
}

Scope *declare_arguments(Front *f, const Node *node, Scope *file) {
  if (node->list.count > MAX_ARGUMENTS)
    ir_limit(f->ir, node->pos, "'%s' has more than the limit of %d arguments", node->name,
             MAX_ARGUMENTS);
  Scope *arguments = scope_new(f, file);
  for (int i = 0; i < node->list.count; i++) {
    Declaration d = {f, node->list.items[i], i >= node->list.count - (int)node->integer, arguments};
    if (try_or_recover(&f->reader, declare_argument, &d)) continue;
    f->depth = f->expansions.count = 0;
    if (!scope_own(arguments, d.node->name))
      scope_set(f, arguments, d.node->name, d.node->pos, (Value){VALUE_BROKEN});
  }
  return arguments;
}
