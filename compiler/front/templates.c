// Instantiates templates: the user's, and the boundary conditions that are built in.
#include "compiler/front/elaborate.h"

#include <limits.h>
#include <string.h>

bool is_template(Value v) {
  // A `fn` and a pure C function have no `b`.
  if (v.kind == VALUE_MACRO) return v.closure->node->b;
  return v.kind == VALUE_BUILTIN && v.builtin->form == BUILTIN_BOUNDARY;
}

static Function *instantiate(Front *f, Value template, const Node *call, Scope *scope,
                             Destination destination);

// Whether `node` calls a template, and which.
static bool calls_template(Front *f, const Node *node, Scope *scope, Value *template) {
  if (node->kind != NODE_CALL || node->a->kind != NODE_NAME) return false;
  *template = elaborate(f, node->a, scope);
  return is_template(*template);
}

Value evaluate_argument(Front *f, const Node *node, Scope *scope, const char *prefix,
                        const char *parameter) {
  Value template;
  if (!calls_template(f, node, scope, &template)) return evaluate_or_defer(f, node, scope, NULL);
  const char *name = ir_format(f->ir, "%s.%s", prefix, parameter);
  return (Value){VALUE_FUNCTION,
                 .function = instantiate(f, template, node, scope, (Destination){name, name})};
}

static Function *expand(Front *f, const Closure *template, const Node *call, Scope *scope,
                        Destination destination) {
  const Node *node = template->node;
  expect_arguments(f, call, node->name, node->list.count, node->list.count);
  Scope *parameters = scope_new(f, template->scope);
  for (int i = 0; i < node->list.count; i++) {
    const Node *parameter = node->list.items[i];
    scope_declare(
        f, parameters, parameter->name, parameter->pos,
        evaluate_argument(f, call->list.items[i], scope, destination.prefix, parameter->name));
  }
  Body *outer = f->body, *body = f->body = ir_new(f->ir, Body);
  *body = (Body){node->b, scope_new(f, parameters), node->a->name, destination};
  enter_expansion(f, call);
  run_block(f, node->b, body->scope);
  const Binding *result = scope_own(body->scope, body->result);
  if (!result || result->value.kind != VALUE_FUNCTION)
    ir_error(f->ir, node->a->pos, "the template '%s' does not define its result '%s' as a function",
             node->name, body->result);
  f->expansions.count--;
  f->body = outer;
  // Inside, the result may be an instance of another template, and stays one.
  Function *function = arena_copy(&f->ir->arena, result->value.function, sizeof *function);
  function->instance = body->scope;
  inherit_repeat_members(f, function, result->value.function);
  return function;
}

// The ranges that follow the first `skip` arguments, or else a buffer's own. A `_` has no ends.
static int boundary_ranges(Front *f, const Function *source, const Node *call, int skip,
                           Scope *scope, Span *spans) {
  const Func *func = source->func;
  int count = call->list.count - skip;
  if (count > func->dimensions)
    ir_error(f->ir, call->pos, "'%s' has %d dimension%s, but here it is given %d ranges",
             func->name, func->dimensions, plural(func->dimensions), count);
  if (!count && !source->declaration)
    ir_error(f->ir, call->pos,
             "'%s' is a function, which has no bounds of its own; add a range such as 0..n for "
             "each leading dimension",
             func->name);
  for (int d = 0; d < count; d++) {
    const Node *node = call->list.items[skip + d];
    spans[d] = (Span){0};
    if (node->kind == NODE_NAME && !strcmp(node->name, "_") && !scope_find(scope, node->name))
      continue;
    Value range = elaborate(f, node, scope);
    if (!is_range(range) || range.span->reverse)
      ir_error(f->ir, node_start(node), "expected a range such as 0..n or src.x, found %s",
               is_range(range) ? "a reversed one" : describe_value(f, range));
    expect_uniform_range(f, range.span, "a boundary condition's range", node_start(node));
    spans[d] = *range.span;
  }
  if (count) return count;
  for (int d = 0; d < func->dimensions; d++) spans[d] = buffer_span(f, source, d, call->pos);
  return func->dimensions;
}

static Expr conjoin(Front *f, Expr all, Expr next, Pos pos) {
  return all ? build2(f, OP_AND, all, next, pos) : next;
}

// Gives `indices` the points that a boundary condition reads. For constant_exterior, returns the
// condition that the point is inside the ranges.
static Expr fold_indices(Front *f, const Builtin *builtin, Func *func, const Func *source,
                         const Span *spans, int count, Expr *indices, Pos pos) {
  Expr inside = NULL;
  for (int d = 0; d < count; d++) {
    Expr x = indices[d], begin = spans[d].begin, end = spans[d].end, extent = spans[d].extent;
    if (!begin) continue;
    Expr filled = extent ? build2(f, OP_LT, expr_int(f->ir, TYPE_I32, 0), extent, pos)
                         : build2(f, OP_LT, begin, end, pos);
    if (!extent) extent = expr_is_int(begin, 0) ? end : build2(f, OP_SUB, end, begin, pos);
    if (!expr_is_true(filled)) {
      const char *message = ir_format(f->ir, "%s has nothing to read: %s is empty along %s",
                                      builtin->name, source->name, source->coordinates[d]->name);
      ir_push(f->ir, &func->preconditions, (Assertion){filled, message, pos});
    }
    if (builtin->op != OP_SELECT) {
      indices[d] = expr_op3(f->ir, builtin->op, x, begin, extent);
      continue;
    }
    Expr last = build2(f, OP_SUB, end, expr_int(f->ir, TYPE_I32, 1), pos);
    inside = conjoin(f, inside, build2(f, OP_LE, begin, x, pos), pos);
    inside = conjoin(f, inside, build2(f, OP_LE, x, last, pos), pos);
  }
  return inside;
}

static Function *make_boundary(Front *f, const Builtin *builtin, const Node *call, Scope *scope,
                               Destination destination) {
  Pos pos = call->pos;
  int skip = builtin->op == OP_SELECT ? 2 : 1;
  expect_arguments(f, call, builtin->name, skip, INT_MAX);
  Value argument = evaluate_argument(f, call->list.items[0], scope, destination.prefix, "f");
  if (argument.kind != VALUE_FUNCTION)
    ir_error(f->ir, node_start(call->list.items[0]),
             "'%s' takes a buffer or a function, without indices, but this is %s", builtin->name,
             describe_value(f, argument));
  if (func_is_in_place(argument.function->func) && argument.function->func->stages.count == 1)
    argument.function =
        copy_old_contents(f, argument.function, ir_format(f->ir, "%s.f", destination.prefix), pos);
  Func *source = argument.function->func;
  if (source->kind == FUNC_OUTPUT && !source->stages.count)
    ir_error(f->ir, pos, "the output '%s' is read before it is defined", source->name);
  Span spans[MAX_DIMENSIONS];
  int count = boundary_ranges(f, argument.function, call, skip, scope, spans);

  const char *names[MAX_DIMENSIONS];
  for (int d = 0; d < source->dimensions; d++) names[d] = source->coordinates[d]->name;
  Function *function = begin_function(f, destination, names, source->dimensions, pos);
  Func *func = function->func;
  func->is_boundary = true;
  for (int d = 0; d < count && source->kind == FUNC_INPUT; d++) {
    Span own = buffer_span(f, argument.function, d, pos);
    if (spans[d].begin == own.begin && spans[d].end == own.end) func->own_ranges |= 1U << d;
  }
  f->draft = ir_new(f->ir, Draft);
  *f->draft = (Draft){func, .rest = -1};
  Expr indices[MAX_DIMENSIONS];
  for (int d = 0; d < func->dimensions; d++) indices[d] = expr_var(f->ir, func->coordinates[d]);
  Expr inside = fold_indices(f, builtin, func, source, spans, count, indices, pos);
  Value value = read_function(f, source, indices, pos, NULL);
  if (func->kind != FUNC_OUTPUT)
    vec_each (type, source->types) ir_push(f->ir, &func->types, *type);
  ExprList values = conform_value(f, value, func, false, pos);
  if (skip == 2) {
    const Node *node = call->list.items[1];
    ExprList outside = conform_value(f, elaborate(f, node, scope), source, true, node_start(node));
    for (int i = 0; inside && i < values.count; i++)
      values.items[i] =
          typed_op(f, OP_SELECT, (Expr[]){inside, values.items[i], outside.items[i]}, 3, pos);
  }
  Stage *stage = func_add_stage(f->ir, func, pos);
  stage->values = values;
  finish_draft(f, stage);

  Scope *parameters = scope_new(f, NULL);
  scope_set(f, parameters, intern_name(&f->reader, "f", 1), pos, argument);
  function = arena_copy(&f->ir->arena, function, sizeof *function);
  function->instance = scope_new(f, parameters);
  return function;
}

static Function *instantiate(Front *f, Value template, const Node *call, Scope *scope,
                             Destination destination) {
  spend_steps(f, call->pos, 1);
  if (template.kind == VALUE_MACRO && template.closure->node->kind == NODE_EXTERN)
    return instantiate_extern(f, template.closure, call, scope, destination);
  if (template.kind == VALUE_MACRO) return expand(f, template.closure, call, scope, destination);
  return make_boundary(f, template.builtin, call, scope, destination);
}

void run_instantiation(Front *f, const Node *statement, Scope *scope) {
  Place place = find_place(f, statement->a, scope);
  const char *name = place.destination.name;
  Value template;
  if (statement->op != TOKEN_IS || !calls_template(f, statement->b, scope, &template))
    ir_error(f->ir, statement->pos,
             "'%s = ...' is only for instantiating a template; write '%s(x, y) = ...' for a "
             "function, or 'let' for a value",
             name, name);
  if (place.existing)
    ir_error(f->ir, statement->pos, "'%s' is already defined, on line %d", name,
             place.existing->func->pos.line);
  fill_place(f, &place, instantiate(f, template, statement->b, scope, place.destination),
             statement->pos);
}
