// Calls of C: pure functions of scalars, and stages that fill a region of a buffer.
#include "compiler/front/elaborate.h"

static const Extern *extern_of(Front *f, const Node *node) {
  Extern *external = map_get(&f->externs, node);
  if (external) return external;
  external = ir_new(f->ir, Extern);
  *external = (Extern){node->name, node->flag, node->pos};
  ir_put(f->ir, &f->externs, node, external);
  return external;
}

static Expr scalar_operand(Front *f, const Closure *external, const Node *parameter, Value v,
                           Pos pos) {
  Func declared = {parameter->name, FUNC_OUTPUT};
  ir_push(f->ir, &declared.types, evaluate_type(f, parameter->a, external->scope));
  if (v.kind == VALUE_EXPR && type_equal(v.expr->type, declared.types.items[0])) return v.expr;
  return conform_value(f, v, &declared, true, pos).items[0];
}

static Expr extern_node(Front *f, const Node *node, Type type, int element, ExprList args) {
  return expr_intern(f->ir, &(ExprNode){OP_EXTERN, type, .element = element,
                                        .external = extern_of(f, node), .count = args.count,
                                        .args = args.items});
}

Value call_extern(Front *f, const Closure *external, const Node *call, Scope *scope) {
  const Node *node = external->node;
  expect_arguments(f, call, node->name, node->list.count, node->list.count);
  ExprList args = {0};
  for (int i = 0; i < node->list.count; i++) {
    const Node *argument = call->list.items[i];
    ir_push(f->ir, &args,
            scalar_operand(f, external, node->list.items[i], elaborate(f, argument, scope),
                           node_start(argument)));
  }
  return value_of(extern_node(f, node, evaluate_type(f, node->a, external->scope), 0, args));
}

// The call stands for the whole buffer. Its indices serve only as an estimate of what is needed.
static Expr buffer_operand(Front *f, const Func *stage, Value v, Pos pos) {
  if (v.kind != VALUE_FUNCTION)
    ir_error(f->ir, pos, "expected a buffer or a function, without indices, found %s",
             describe_value(f, v));
  Func *source = v.function->func;
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < source->dimensions; d++)
    indices[d] = d < stage->dimensions ? expr_var(f->ir, stage->coordinates[d])
                                       : expr_int(f->ir, TYPE_I32, 0);
  if (source->kind != FUNC_INPUT) source->needs_root = "an extern stage reads it";
  return read_function(f, source, indices, pos, NULL).expr;
}

Function *instantiate_extern(Front *f, const Closure *external, const Node *call, Scope *scope,
                             Destination destination) {
  const Node *node = external->node, *first = node->b->list.items[0];
  expect_arguments(f, call, node->name, node->list.count, node->list.count);
  const char *names[MAX_DIMENSIONS];
  for (int d = 0; d < first->list.count; d++) names[d] = first->list.items[d]->name;
  Function *function = begin_function(f, destination, names, first->list.count, call->pos);
  Func *func = function->func;
  func->kind = FUNC_EXTERN;
  func->needs_root = "it is an extern stage";
  ExprList args = {0};
  for (int i = 0; i < node->list.count; i++) {
    const Node *parameter = node->list.items[i];
    Pos pos = node_start(call->list.items[i]);
    Value v = evaluate_argument(f, call->list.items[i], scope, destination.prefix, parameter->name);
    ir_push(f->ir, &args,
            parameter->flag ? buffer_operand(f, func, v, pos)
                            : scalar_operand(f, external, parameter, v, pos));
  }
  Stage *stage = func_add_stage(f->ir, func, call->pos);
  vec_each (output, node->b->list) {
    Type type = evaluate_type(f, (*output)->a, external->scope);
    ir_push(f->ir, &stage->values, extern_node(f, node, type, func->types.count, args));
    ir_push(f->ir, &func->types, type);
  }
  finish_stage(f, stage);
  return function;
}
