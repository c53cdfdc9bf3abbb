// Evaluates the syntax of an expression: names, members, and calls of every kind.
#include "compiler/front/elaborate.h"

#include <inttypes.h>
#include <string.h>

static Value value_of_binding(Front *f, Binding *binding) {
  if (binding->value.kind == VALUE_BROKEN) diag_escape(&f->ir->diag);
  if (binding->value.kind != VALUE_DEFERRED) return binding->value;
  const Closure *deferred = binding->value.closure;
  Value value = elaborate(f, deferred->node, deferred->scope);
  if (deferred->once) binding->value = value;
  return value;
}

static Value evaluate_name(Front *f, const Node *node, Scope *scope) {
  Binding *binding = scope_find(scope, node->name);
  if (!binding) refuse_name(f, node, scope);
  Value value = value_of_binding(f, binding);
  if (f->pipeline && value.kind == VALUE_TYPE && type_equal(value.type, TYPE_F64))
    f->pipeline->names_f64 = true;
  return value;
}

static const Func *buffer_of(const Function *function) {
  return function->buffer ? function->buffer : function->func;
}

static Value dimension_of(Front *f, const Function *buffer, int d, Pos pos) {
  const Shape *shape = &buffer_of(buffer)->shape[d];
  Span *span = ir_new(f->ir, Span);
  bool known_extent = shape->fixed_extent && expr_is_const(shape->fixed_extent);
  bool known_stride = shape->fixed_stride && expr_is_const(shape->fixed_stride);
  span->extent = known_extent ? shape->fixed_extent : expr_var(f->ir, shape->extent);
  span->stride = known_stride ? shape->fixed_stride : expr_var(f->ir, shape->stride);
  bool known_min = shape->fixed_min && expr_is_const(shape->fixed_min);
  span->begin = known_min ? shape->fixed_min : expr_var(f->ir, shape->min);
  span->end = expr_is_int(span->begin, 0) ? span->extent
                                          : build2(f, OP_ADD, span->begin, span->extent, pos);
  return (Value){VALUE_DIMENSION, .span = span};
}

Span buffer_span(Front *f, const Function *buffer, int d, Pos pos) {
  buffer_of(buffer)->shape[d].measured |= buffer_of(buffer)->kind == FUNC_OUTPUT;
  return *dimension_of(f, buffer, d, pos).span;
}

static Value member_of_dimension(Front *f, const Span *span, const Node *node) {
  if (!strcmp(node->name, "min")) return value_of(span->begin);
  if (!strcmp(node->name, "extent")) return value_of(span->extent);
  if (!strcmp(node->name, "stride")) return value_of(span->stride);
  if (!strcmp(node->name, "max"))
    return value_of(build2(f, OP_SUB, span->end, expr_int(f->ir, TYPE_I32, 1), node->pos));
  ir_error(f->ir, node->pos, "a dimension has .min, .max, .extent and .stride, but no '%s'",
           node->name);
}

static Value member_of_function(Front *f, const Function *function, const Node *node) {
  Text dimensions = {&f->ir->arena};
  for (int d = 0; function->declaration && d < function->func->dimensions; d++) {
    const char *name = function->declaration->list.items[d]->name;
    if (name == node->name) {
      buffer_of(function)->shape[d].measured |= !f->in_schedule;
      return dimension_of(f, function, d, node->pos);
    }
    text_format(&dimensions, "%s%s", d ? ", " : "", name);
  }
  // A template's own names come first, and then its parameters.
  const Scope *instance = function->instance;
  Binding *binding = instance ? scope_own(instance, node->name) : NULL;
  if (instance && !binding) binding = scope_own(instance->parent, node->name);
  if (binding) return value_of_binding(f, binding);
  if (instance)
    ir_error(f->ir, node->pos, "the template behind '%s' defines no '%s'%s", function->func->name,
             node->name, scope_hint(f, instance, node->name, false));
  if (function->declaration)
    ir_error(f->ir, node->pos, "'%s' has no dimension '%s'; it has [%s]%s", function->func->name,
             node->name, text_string(&dimensions),
             function->func->dimensions ? ", each with .min, .max, .extent and .stride" : "");
  ir_error(f->ir, node->pos, "'%s' has no '%s'; %s", function->func->name, node->name,
           f->in_schedule ? "a directive needs its '( )'"
                          : "it is defined at every point, and only buffers have a shape");
}

static Value evaluate_member(Front *f, const Node *node, Scope *scope) {
  Value owner = elaborate(f, node->a, scope);
  if (owner.kind == VALUE_DIMENSION) return member_of_dimension(f, owner.span, node);
  if (owner.kind == VALUE_FUNCTION) return member_of_function(f, owner.function, node);
  ir_error(f->ir, node->pos, "%s has no '%s'", describe_value(f, owner), node->name);
}

Expr family_key(Front *f, const Node *index, Scope *scope) {
  Value v = elaborate(f, index, scope);
  return expr_int(f->ir, TYPE_I64,
                  as_constant_integer(f, v, "a family's index", node_start(index)));
}

static Value evaluate_index(Front *f, const Node *node, Scope *scope) {
  Value owner = elaborate(f, node->a, scope);
  if (owner.kind == VALUE_TABLE)
    return index_table(f, owner, elaborate(f, node->b, scope), node_start(node->b));
  if (owner.kind != VALUE_FAMILY)
    ir_error(f->ir, node->pos, "'[ ]' is for tables and families, but this is %s%s",
             describe_value(f, owner),
             owner.kind == VALUE_TUPLE      ? "; take an element, as in '.0'"
             : owner.kind == VALUE_FUNCTION ? "; read it with '( )'"
                                            : "");
  Expr key = family_key(f, node->b, scope);
  const Value *member = map_get(&owner.family->members, key);
  if (member) return *member;
  if (owner.family->broken) diag_escape(&f->ir->diag);
  ir_error(f->ir, node->pos, "'%s[%" PRId64 "]' is not defined at this point", owner.family->name,
           key->integer);
}

static Value evaluate_element(Front *f, const Node *node, Scope *scope) {
  Value tuple = elaborate(f, node->a, scope);
  if (tuple.kind != VALUE_TUPLE || node->integer >= (uint64_t)tuple.count)
    ir_error(f->ir, node->pos, "%s has no element %" PRIu64 "%s", describe_value(f, tuple),
             node->integer,
             tuple.kind == VALUE_TUPLE ? "; they count from 0" : ", as it is not a tuple");
  return tuple.items[node->integer];
}

static Value evaluate_group(Front *f, const Node *node, Scope *scope) {
  int count = node->list.count;
  if (node->kind == NODE_TUPLE && count > MAX_ELEMENTS)
    ir_limit(f->ir, node->pos, "this tuple has more than the limit of %d elements", MAX_ELEMENTS);
  Value *items = ir_array(f->ir, Value, count);
  for (int i = 0; i < count; i++) items[i] = elaborate(f, node->list.items[i], scope);
  if (node->kind == NODE_TABLE) return make_table(f, items, count, "[ ]", node->pos);
  return (Value){VALUE_TUPLE, .items = items, .count = count};
}

// An update runs for all its pure coordinates at once, so it may not read its own function
// at other values of them.
static void check_read_of_itself(Front *f, const Expr *indices, Pos pos) {
  Draft *draft = f->draft;
  draft->reads_itself = true;
  for (int d = 0; d < draft->func->dimensions; d++) {
    Expr left = draft->left[d];
    if (left && left->op == OP_VAR && left->symbol == draft->func->coordinates[d] &&
        indices[d] != left)
      ir_error(f->ir, pos,
               "index %d on the left is a pure coordinate, so every read of '%s' in this update "
               "must have it, bare, in that position; to scan, make it an 'over' variable",
               d, draft->func->name);
  }
}

Value read_function(Front *f, Func *func, const Expr *indices, Pos pos, const Pos *index_pos) {
  bool is_own = f->draft && f->draft->func == func;
  if (is_own) check_read_of_itself(f, indices, pos);
  if (!is_own && func_is_in_place(func) && func->stages.count == 1) func = func->twin;
  check_visible(f, func, pos);
  int count = func->types.count;
  Value *items = ir_array(f->ir, Value, count);
  spend_steps(f, pos, count);
  for (int i = 0; i < count; i++) {
    Use *use = ir_new(f->ir, Use);
    *use = (Use){expr_call(f->ir, func, i, indices), pos, index_pos};
    if (use->call->depth > MAX_DEPTH)
      ir_limit(f->ir, pos, "this expression is deeper than the limit of %d operations", MAX_DEPTH);
    ir_put(f->ir, &f->uses, use->call, use);
    items[i] = value_of(use->call);
  }
  return count == 1 ? items[0] : (Value){VALUE_TUPLE, .items = items, .count = count};
}

// The coordinate that `...` gives to dimension `d` of `callee`, the `nth` that it stands for.
static Expr implicit_coordinate(Front *f, const Func *callee, int d, int nth, Pos pos) {
  Draft *draft = f->draft;
  Func *func = draft->func;
  int own = draft->rest + nth;
  if (own == func->dimensions) {
    if (!draft->grows || own == MAX_DIMENSIONS)
      ir_error(f->ir, pos, "'...' stands for %d dimension%s of '%s', but '%s' needs more", nth,
               plural(nth), func->name, callee->name);
    func->coordinates[own]->name =
        distinct_name(f, callee->coordinates[d]->name, func->coordinates, func->dimensions++);
  }
  return expr_var(f->ir, func->coordinates[own]);
}

static Value call_function(Front *f, const Function *function, const Node *call, Scope *scope) {
  Func *func = function->func;
  int given = call->list.count;
  const Node *rest =
      given && vec_last(call->list)->kind == NODE_ELLIPSIS ? call->list.items[--given] : NULL;
  if (func->kind == FUNC_OUTPUT && !func->stages.count && !f->types_only)
    ir_error(f->ir, call->pos, "the output '%s' is read before it is defined", func->name);
  if (rest ? given > func->dimensions : given != func->dimensions)
    ir_error(f->ir, call->pos, "'%s' has %d dimension%s, but here it is given %d", func->name,
             func->dimensions, plural(func->dimensions), given);
  if (rest && !f->types_only && (!f->draft || f->draft->rest < 0))
    ir_error(f->ir, rest->pos, "'...' needs another on the left of the definition");
  Expr *indices = ir_array(f->ir, Expr, func->dimensions);
  Pos *index_pos = ir_array(f->ir, Pos, func->dimensions);
  for (int d = 0; d < func->dimensions; d++) {
    const Node *index = d < given ? call->list.items[d] : rest;
    index_pos[d] = node_start(index);
    indices[d] = d < given       ? as_index(f, elaborate(f, index, scope), func, d, index_pos[d])
                 : f->types_only ? expr_int(f->ir, TYPE_I32, 0)
                                 : implicit_coordinate(f, func, d, d - given, index_pos[d]);
  }
  return read_function(f, func, indices, call->pos, index_pos);
}

static Value defer(Front *f, const Node *node, Scope *scope, bool once) {
  Closure *closure = ir_new(f->ir, Closure);
  *closure = (Closure){node, scope, once};
  return (Value){VALUE_DEFERRED, .closure = closure};
}

Value evaluate_or_defer(Front *f, const Node *node, Scope *scope, Value *sample) {
  Draft *draft = f->draft;
  bool needed = f->needs_stage;
  f->draft = NULL;
  f->needs_stage = false;
  Value value = elaborate(f, node, scope);
  if (sample) *sample = value;
  if (f->needs_stage) value = defer(f, node, scope_snapshot(f, scope), false);
  f->draft = draft;
  f->needs_stage = needed;
  return value;
}

// An argument is evaluated where the body first uses it, so that reductions are numbered as they
// begin in the expanded text.
static Value call_fn(Front *f, const Closure *fn, const Node *call, Scope *scope) {
  NodeList parameters = fn->node->list;
  expect_arguments(f, call, fn->node->name, parameters.count, parameters.count);
  Scope *inner = scope_new(f, fn->scope);
  for (int i = 0; i < parameters.count; i++) {
    const Node *parameter = parameters.items[i];
    scope_declare(f, inner, parameter->name, parameter->pos,
                  defer(f, call->list.items[i], scope, true));
  }
  enter_expansion(f, call);
  Value result = elaborate(f, fn->node->a, inner);
  f->expansions.count--;
  // An argument that the body never used is still checked for errors.
  for (const Binding *b = inner->last; b; b = b->previous)
    if (b->value.kind == VALUE_DEFERRED) elaborate(f, b->value.closure->node, scope);
  return result;
}

static Value evaluate_call(Front *f, const Node *call, Scope *scope) {
  Value callee = elaborate(f, call->a, scope);
  if (is_template(callee))
    ir_error(f->ir, call->pos,
             "%s makes a function, which needs a name first: write 'g = %s(...)', then read g",
             describe_value(f, callee),
             callee.kind == VALUE_MACRO ? callee.closure->node->name : callee.builtin->name);
  switch (callee.kind) {
  case VALUE_FUNCTION: return call_function(f, callee.function, call, scope);
  case VALUE_MACRO:
    return (callee.closure->node->kind == NODE_EXTERN ? call_extern : call_fn)(f, callee.closure,
                                                                               call, scope);
  case VALUE_BUILTIN: return call_builtin(f, callee.builtin, call, scope);
  case VALUE_TYPE:
    expect_arguments(f, call, type_name(callee.type), 1, 1);
    return value_of(
        cast_value(f, elaborate(f, call->list.items[0], scope), callee.type, call->pos));
  default:
    ir_error(
        f->ir, call->pos, "%s is %s, which cannot be called%s",
        call->a->name ? ir_format(f->ir, "'%s'", call->a->name) : "this", describe_value(f, callee),
        callee.kind == VALUE_TABLE || callee.kind == VALUE_FAMILY ? "; index it with '[ ]'" : "");
  }
}

static Value evaluate_node(Front *f, const Node *node, Scope *scope) {
  switch (node->kind) {
  case NODE_INTEGER: return value_integer(node->integer);
  case NODE_REAL: return value_real(node->real);
  case NODE_STRING: return (Value){VALUE_STRING, .string = node->name};
  case NODE_NAME: return evaluate_name(f, node, scope);
  case NODE_UNARY: return apply_unary(f, node->op, elaborate(f, node->a, scope), node->pos);
  case NODE_BINARY: {
    Value left = elaborate(f, node->a, scope);
    return apply_binary(f, node->op, left, elaborate(f, node->b, scope), node->pos);
  }
  case NODE_CALL: return evaluate_call(f, node, scope);
  case NODE_INDEX: return evaluate_index(f, node, scope);
  case NODE_MEMBER: return evaluate_member(f, node, scope);
  case NODE_ELEMENT: return evaluate_element(f, node, scope);
  case NODE_TUPLE:
  case NODE_TABLE: return evaluate_group(f, node, scope);
  case NODE_LET_IN:
    scope = scope_new(f, scope);
    vec_each (let, node->list)
      scope_set(f, scope, (*let)->name, (*let)->pos, elaborate(f, (*let)->a, scope));
    return elaborate(f, node->a, scope);
  case NODE_ELLIPSIS: ir_error(f->ir, node->pos, "'...' can only be a function's last index");
  default:
    ir_error(f->ir, node->pos,
             "'%s' belongs to an update, or to sum, product, minimum, maximum, argmin or argmax",
             token_spelling(node->op));
  }
}

Value elaborate(Front *f, const Node *node, Scope *scope) {
  spend_steps(f, node->pos, 1);
  if (++f->depth > MAX_DEPTH)
    ir_limit(f->ir, node->pos, "this expression is deeper than the limit of %d operations",
             MAX_DEPTH);
  Value value = evaluate_node(f, node, scope);
  f->depth--;
  return value;
}
