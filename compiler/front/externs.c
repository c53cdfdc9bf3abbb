// Calls of C: pure functions of scalars, and stages that fill a region of a buffer.
#include "compiler/front/elaborate.h"

#include <string.h>

Value user_context_value(Front *f) {
  if (!target_has(f->options->target, FEATURE_USER_CONTEXT))
    return value_of(expr_int(f->ir, TYPE_HANDLE, 0));
  if (!f->user_context)
    f->user_context = symbol_new(f->ir, "user_context", TYPE_HANDLE, ROLE_SCALAR);
  return value_of(expr_var(f->ir, f->user_context));
}

// ---- Declarations

static bool is_stage(const Node *node) { return node->b; }

static Type scalar_type(Front *f, const Node *node, Scope *scope) {
  if (node->kind == NODE_TUPLE) ir_error(f->ir, node->pos, "a scalar cannot be a tuple");
  Type type = evaluate_type(f, node, scope);
  if (type_is_float(type) && type.bits == 16)
    ir_error(f->ir, node->pos, "C compilers do not agree on how to pass %s; use f32, or a buffer",
             type_name(type));
  return type;
}

// Whatever a pipeline's argument may have beyond its type and its dimensions' names.
static bool has_details(const Node *parameter) {
  bool any = parameter->b || parameter->op == TOKEN_IN ||
             parameter->clauses.count > (clause_of(parameter, "order") != NULL);
  vec_each (d, parameter->list) any |= (*d)->a || (*d)->b || (*d)->c || (*d)->clauses.count;
  return any;
}

static int element_count(const Node *parameter) {
  return parameter->a->kind == NODE_TUPLE ? parameter->a->list.count : 1;
}

// The dimensions, innermost first, or null.
static const int *declared_order(Front *f, const Node *parameter) {
  const Node *names = clause_of(parameter, "order");
  if (!names) return NULL;
  int count = parameter->list.count, *order = ir_array(f->ir, int, count), seen = 0;
  for (int i = 0; names->kind == NODE_TUPLE && names->list.count == count && i < count; i++)
    for (int d = 0; names->list.items[i]->kind == NODE_NAME && d < count; d++)
      if (names->list.items[i]->name == parameter->list.items[d]->name) seen |= 1 << (order[i] = d);
  if (!seen || seen != (1 << count) - 1)
    ir_error(f->ir, node_start(names),
             "'order' lists each dimension once, innermost first, as in: order (c, x, y)");
  return order;
}

// A tuple is a C parameter for each element.
static void add_parameter(Front *f, Extern *external, const Node *node, Scope *scope) {
  if (has_details(node))
    ir_error(
        f->ir, node->pos,
        "an extern's parameter has only a type and its dimensions' names, as in 'src: u8[x, y]'");
  if (node->list.count > MAX_BUFFER_DIMENSIONS)
    ir_error(f->ir, node->pos, "a buffer has at most %d dimensions, but '%s' has %d",
             MAX_BUFFER_DIMENSIONS, node->name, node->list.count);
  for (int d = 0; d < node->list.count; d++)
    for (int other = 0; other < d; other++)
      if (node->list.items[other]->name == node->list.items[d]->name)
        ir_error(f->ir, node->list.items[d]->pos, "the dimension '%s' appears twice",
                 node->list.items[d]->name);
  for (int i = 0, count = element_count(node); i < count; i++) {
    const Node *element =
        node->flag && node->a->kind == NODE_TUPLE ? node->a->list.items[i] : node->a;
    ExternParameter p = {count > 1 ? ir_format(f->ir, "%s.%d", node->name, i) : node->name,
                         (node->flag ? evaluate_type : scalar_type)(f, element, scope), node->flag,
                         node->list.count, declared_order(f, node)};
    if (p.is_buffer && p.type.code == CODE_HANDLE)
      ir_error(f->ir, element->pos, "a buffer cannot hold pointers");
    if (external->parameters.count == MAX_EXTERN_PARAMETERS)
      ir_limit(f->ir, node->pos, "'%s' has more than the limit of %d parameters", external->name,
               MAX_EXTERN_PARAMETERS);
    ir_push(f->ir, &external->parameters, p);
  }
}

static void check_output(Front *f, const Node *output, const Node *first) {
  if (!output->flag)
    ir_error(f->ir, output->pos, "an output is a buffer; for a single value add '[]' to its type");
  if (output->list.count != first->list.count)
    ir_error(f->ir, output->pos,
             "an extern stage's outputs make one tuple, so '%s' needs as many dimensions as '%s'",
             output->name, first->name);
}

static void check_function(Front *f, const Node *node, Scope *scope) {
  if (node->flag)
    ir_error(f->ir, node->pos,
             "'gpu' is for a stage, whose outputs are buffers; a C function runs on the host");
  vec_each (p, node->list)
    if ((*p)->flag)
      ir_error(f->ir, (*p)->pos,
               "only a stage can take a buffer; declare its outputs, as in '-> (dst: u8[x])'");
  if (scalar_type(f, node->a, scope).code == CODE_HANDLE)
    ir_error(f->ir, node->a->pos, "a C function gives a number or a bool, not a pointer");
}

void declare_extern(Front *f, const Node *node, Scope *scope) {
  if (starts_with(node->name, "weft_") || starts_with(node->name, "halide_"))
    ir_error(f->ir, node->pos, "names that begin with 'weft_' or 'halide_' are the runtime's");
  if (!is_stage(node)) check_function(f, node, scope);
  Extern *external = ir_new(f->ir, Extern);
  *external = (Extern){node->name, node->flag, node->pos, is_stage(node)};
  Scope *names = scope_new(f, NULL);
  for (int i = 0; i < node->list.count + (is_stage(node) ? node->b->list.count : 0); i++) {
    bool is_output = i >= node->list.count;
    const Node *p = is_output ? node->b->list.items[i - node->list.count] : node->list.items[i];
    scope_declare(f, names, p->name, p->pos, value_integer(0));
    if (is_output) check_output(f, p, node->b->list.items[0]);
    add_parameter(f, external, p, scope);
  }
  ir_put(f->ir, &f->externs, node, external);
}

// ---- Calls

static const Extern *begin_call(Front *f, const Closure *declaration, const Node *call) {
  const Node *node = declaration->node;
  expect_arguments(f, call, node->name, node->list.count, node->list.count);
  return map_get(&f->externs, node);
}

static Expr scalar_operand(Front *f, const ExternParameter *p, Value v, Pos pos) {
  if (v.kind == VALUE_EXPR && type_equal(v.expr->type, p->type)) return v.expr;
  if (p->type.code == CODE_HANDLE)
    ir_error(f->ir, pos, "'%s' takes a pointer argument or user_context, but this is %s", p->name,
             describe_value(f, v));
  Func declared = {p->name, FUNC_OUTPUT};
  ir_push(f->ir, &declared.types, p->type);
  return conform_value(f, v, &declared, true, pos).items[0];
}

static Expr extern_node(Front *f, const Extern *external, Type type, int element, ExprList args) {
  return expr_intern(f->ir, &(ExprNode){OP_EXTERN, type, .element = element, .external = external,
                                        .count = args.count, .args = args.items});
}

Value call_extern(Front *f, const Closure *declaration, const Node *call, Scope *scope) {
  const Extern *external = begin_call(f, declaration, call);
  ExprList args = {0};
  for (int i = 0; i < call->list.count; i++) {
    const Node *argument = call->list.items[i];
    ir_push(f->ir, &args,
            scalar_operand(f, &external->parameters.items[i], elaborate(f, argument, scope),
                           node_start(argument)));
  }
  Expr e =
      extern_node(f, external, evaluate_type(f, declaration->node->a, declaration->scope), 0, args);
  if (e->depth > MAX_DEPTH)
    ir_limit(f->ir, call->pos, "this expression is deeper than the limit of %d operations",
             MAX_DEPTH);
  return value_of(e);
}

static Func *source_for(Front *f, const Node *parameter, Value v, Pos pos) {
  if (v.kind != VALUE_FUNCTION)
    ir_error(f->ir, pos, "'%s' takes a buffer or a function, without indices, but this is %s%s",
             parameter->name, v.kind == VALUE_DEFERRED ? "a reduction" : describe_value(f, v),
             parameter->list.count ? "" : "; define one, as in 'name() = ...'");
  Func *source = v.function->func;
  if (source->kind == FUNC_OUTPUT && !source->stages.count)
    ir_error(f->ir, pos, "the output '%s' is read before it is defined", source->name);
  if (source->dimensions != parameter->list.count)
    ir_error(f->ir, pos, "'%s' has %d dimension%s, but '%s' has %d", parameter->name,
             parameter->list.count, plural(parameter->list.count), source->name,
             source->dimensions);
  int count = element_count(parameter);
  if (source->types.count != count)
    ir_error(f->ir, pos, "'%s' holds %d value%s at each point, but '%s' holds %d", parameter->name,
             count, plural(count), source->name, source->types.count);
  return source;
}

// The caller chooses the layout of an argument.
static void fix_order(Front *f, Func *func, const ExternParameter *p, Pos pos) {
  if (!p->order || func->shape) return;
  size_t bytes = func->dimensions * sizeof *p->order;
  if (func->placement.is_order_fixed && memcmp(func->placement.storage_order, p->order, bytes) != 0)
    ir_error(f->ir, pos, "'%s' is already stored in another order for an extern; pass a copy of it",
             func->name);
  memcpy(func->placement.storage_order, p->order, bytes);
  func->placement.is_order_fixed = true;
}

// Each call stands for a whole buffer. Its indices serve only as an estimate of what is needed.
static void add_buffers(Front *f, const Func *stage, const Extern *external, Func *source, Pos pos,
                        ExprList *args) {
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < source->dimensions; d++)
    indices[d] = d < stage->dimensions ? expr_var(f->ir, stage->coordinates[d])
                                       : expr_int(f->ir, TYPE_I32, 0);
  if (source->kind != FUNC_INPUT && !source->needs_root)
    source->needs_root = "an extern stage reads it";
  fix_order(f, source, &external->parameters.items[args->count], pos);
  Value all = read_function(f, source, indices, pos, NULL);
  for (int i = 0; i < source->types.count; i++) {
    const ExternParameter *p = &external->parameters.items[args->count];
    Expr call = (all.kind == VALUE_TUPLE ? all.items[i] : all).expr;
    if (!type_equal(call->type, p->type))
      ir_error(f->ir, pos, "'%s' holds %s, but '%s' holds %s; pass a function that casts it",
               p->name, type_name(p->type), source->name, type_name(call->type));
    ir_push(f->ir, args, call);
  }
}

static Expr uniform_operand(Front *f, const ExternParameter *p, Value v, Pos pos) {
  bool is_data = v.kind == VALUE_FUNCTION || v.kind == VALUE_DEFERRED ||
                 (v.kind == VALUE_EXPR && v.expr->has & HAS_CALL);
  if (is_data)
    ir_error(f->ir, pos,
             "'%s' is a scalar, which is made of constants, scalars and buffer shapes; to pass "
             "data, declare it as a buffer, such as '%s: %s[]'",
             p->name, p->name, type_name(p->type));
  Expr e = scalar_operand(f, p, v, pos);
  expect_uniform(f, e, "an extern stage's scalar", pos);
  return e;
}

// The C function may compute more than it is asked for, which the caller's buffer has no room for.
static Function *copy_to_output(Front *f, Func *source, Destination destination,
                                const char *const *names, Pos pos) {
  Function *output = begin_function(f, destination, names, source->dimensions, pos);
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < source->dimensions; d++)
    indices[d] = expr_var(f->ir, output->func->coordinates[d]);
  ExprList values =
      conform_value(f, read_function(f, source, indices, pos, NULL), output->func, false, pos);
  Stage *stage = func_add_stage(f->ir, output->func, pos);
  stage->values = values;
  finish_stage(f, stage);
  return output;
}

Function *instantiate_extern(Front *f, const Closure *declaration, const Node *call, Scope *scope,
                             Destination destination) {
  const Extern *external = begin_call(f, declaration, call);
  const Node *node = declaration->node, *first = node->b->list.items[0];
  const char *names[MAX_DIMENSIONS];
  for (int d = 0; d < first->list.count; d++) names[d] = first->list.items[d]->name;
  const char *name = destination.output ? ir_format(f->ir, "%s.%s", destination.prefix, first->name)
                                        : destination.name;
  Function *function = begin_function(f, (Destination){name}, names, first->list.count, call->pos);
  Func *func = function->func;
  func->kind = FUNC_EXTERN;
  func->needs_root = "it is an extern stage";

  // A schedule names the functions that are passed, and an output's stage, by their parameters.
  Scope *parameters = scope_new(f, NULL);
  ExprList args = {0};
  for (int i = 0; i < node->list.count; i++) {
    const Node *parameter = node->list.items[i];
    Pos pos = node_start(call->list.items[i]);
    Value v = evaluate_argument(f, call->list.items[i], scope, destination.prefix, parameter->name);
    scope_set(f, parameters, parameter->name, parameter->pos, v);
    if (parameter->flag) {
      add_buffers(f, func, external, source_for(f, parameter, v, pos), pos, &args);
    } else {
      Expr scalar = uniform_operand(f, &external->parameters.items[args.count], v, pos);
      ir_push(f->ir, &args, scalar);
    }
  }
  Stage *stage = func_add_stage(f->ir, func, call->pos);
  for (int i = args.count; i < external->parameters.count; i++) {
    Type type = external->parameters.items[i].type;
    ir_push(f->ir, &stage->values, extern_node(f, external, type, func->types.count, args));
    ir_push(f->ir, &func->types, type);
    fix_order(f, func, &external->parameters.items[i], call->pos);
  }
  finish_stage(f, stage);
  if (destination.output) {
    scope_set(f, parameters, first->name, first->pos,
              (Value){VALUE_FUNCTION, .function = function});
    function = copy_to_output(f, func, destination, names, call->pos);
  }
  function = arena_copy(&f->ir->arena, function, sizeof *function);
  function->instance = scope_new(f, parameters);
  return function;
}
