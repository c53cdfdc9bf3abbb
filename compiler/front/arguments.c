// Declares a pipeline's arguments.
#include "compiler/front/elaborate.h"

#include "ir/support/spelling.h"

#include <math.h>
#include <string.h>

enum { MAX_ALIGNMENT = 4096, MAX_MULTIPLE = 1 << 16 };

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

// The expression after that word, or null.
const Node *clause_of(const Node *node, const char *name) {
  vec_each (clause, node->clauses)
    if (!strcmp((*clause)->name, name)) return (*clause)->a;
  return NULL;
}

// What a buffer's dimensions see: also the buffer and each other, as `src.x` or `x`, unless the
// name already means something.
static Scope *own_scope(Front *f, Function *buffer, Scope *outer) {
  const Node *node = buffer->declaration;
  Scope *scope = scope_new(f, outer), *alone = scope_new(f, NULL);
  Value whole = {VALUE_FUNCTION, .function = buffer};
  scope_set(f, alone, node->name, node->pos, whole);
  if (!scope_find(scope, node->name)) scope_set(f, scope, node->name, node->pos, whole);
  Node *owner = ir_new(f->ir, Node);
  *owner = (Node){NODE_NAME, .pos = node->pos, .name = node->name};
  vec_each (dimension, node->list) {
    if (scope_find(scope, (*dimension)->name)) continue;
    Node *member = ir_new(f->ir, Node);
    *member = (Node){NODE_MEMBER, .pos = (*dimension)->pos, .name = (*dimension)->name, .a = owner};
    Closure *closure = ir_new(f->ir, Closure);
    *closure = (Closure){member, alone};
    scope_set(f, scope, member->name, member->pos, (Value){VALUE_DEFERRED, .closure = closure});
  }
  return scope;
}

// The declared value of `field`, which is a symbol of `shape`.
static Expr declared_value(Front *f, Shape *shape, const Symbol *field, const Node *node,
                           Scope *scope) {
  bool is_stride = field->role == ROLE_STRIDE;
  const char *what = is_stride ? "a stride" : field->role == ROLE_MIN ? "an origin" : "an extent";
  Pos pos = node_start(node);
  Expr value = as_uniform_i32(f, elaborate(f, node, scope), what, pos);
  ExprList nodes = expr_nodes(f->ir, value, 0);
  vec_each (e, nodes) {
    const Symbol *used = (*e)->op == OP_VAR ? (*e)->symbol : NULL;
    if (!used || used->func != field->func) continue;
    bool uses_stride = used->role == ROLE_STRIDE, is_earlier = used->dimension < field->dimension;
    if (is_stride ? uses_stride && !is_earlier : uses_stride || !is_earlier)
      ir_error(f->ir, pos, "%s cannot use %s; of its own buffer it may use %s", what, used->name,
               is_stride ? "any origin or extent, and the strides of earlier dimensions"
                         : "the origins and extents of earlier dimensions");
    *(is_stride ? &shape->stride_uses_own : &shape->bounds_use_own) = true;
    shape->stride_uses_strides |= uses_stride;
  }
  return value;
}

// 0 if there is nothing to check at entry.
static int32_t declared_multiple(Front *f, const Node *node, Expr fixed, Scope *scope) {
  if (!node) return 0;
  Pos pos = node_start(node);
  int64_t multiple = as_constant_integer(f, elaborate(f, node, scope), "a multiple", pos);
  if (multiple < 1 || multiple > MAX_MULTIPLE)
    ir_error(f->ir, pos, "a multiple is from 1 to %d", MAX_MULTIPLE);
  if (!fixed || !expr_is_const(fixed)) return multiple > 1 ? (int32_t)multiple : 0;
  if (fixed->integer % multiple)
    ir_error(f->ir, pos, "it is declared as %d, which is not a multiple of %d", (int)fixed->integer,
             (int)multiple);
  return 0;
}

static void declare_estimate(Front *f, Shape *shape, const Node *node, Scope *scope) {
  Pos pos = node_start(node);
  Value typical = elaborate(f, node, scope);
  if (is_range(typical)) {
    shape->typical_min =
        (int32_t)as_constant_integer(f, value_of(typical.span->begin), "a typical origin", pos);
    typical = value_of(typical.span->end);
  }
  shape->estimate = as_constant_integer(f, typical, "a typical extent", pos) - shape->typical_min;
  if (shape->estimate < 1 || shape->estimate > INT32_MAX)
    ir_error(f->ir, pos, "a typical extent is from 1 to %d", INT32_MAX);
  if (shape->extent_multiple && shape->estimate % shape->extent_multiple)
    ir_error(f->ir, pos, "the typical extent is not a multiple of %d", shape->extent_multiple);
}

static void declare_bounds(Front *f, Shape *shape, const Node *node, Scope *scope) {
  const Node *min = clause_of(node, "min");
  if (min) shape->fixed_min = declared_value(f, shape, shape->min, min, scope);
  const Node *extent = clause_of(node, "extent");
  if (extent && node->a)
    ir_error(f->ir, node_start(extent), "'%s' already has an extent, after its '='", node->name);
  if (node->a && !min) shape->fixed_min = expr_int(f->ir, TYPE_I32, 0);
  if (extent || (extent = node->a)) {
    shape->fixed_extent = declared_value(f, shape, shape->extent, extent, scope);
    if (expr_is_const(shape->fixed_extent)) shape->estimate = shape->fixed_extent->integer;
    if (shape->estimate < 0) ir_error(f->ir, node_start(extent), "an extent cannot be negative");
  }
  shape->min_multiple = declared_multiple(f, clause_of(node, "min %"), shape->fixed_min, scope);
  shape->extent_multiple =
      declared_multiple(f, clause_of(node, "extent %"), shape->fixed_extent, scope);
  if (node->b) declare_estimate(f, shape, node->b, scope);
}

static void declare_stride(Front *f, Shape *shape, const Node *node, Scope *scope) {
  const Node *multiple = clause_of(node, "stride %");
  if (!node->c && !multiple && !shape->stride->dimension)
    shape->fixed_stride = expr_int(f->ir, TYPE_I32, 1);
  if (node->c && (node->c->kind != NODE_NAME || strcmp(node->c->name, "any") != 0))
    shape->fixed_stride = declared_value(f, shape, shape->stride, node->c, scope);
  shape->stride_multiple = declared_multiple(f, multiple, shape->fixed_stride, scope);
}

static void declare_shape(Front *f, Function *function, Scope *outer) {
  Func *buffer = function->func;
  const Node *const *nodes = function->declaration->list.items;
  int count = buffer->dimensions;
  Shape *shape = buffer->shape = ir_array(f->ir, Shape, count);
  for (int d = 0; d < count; d++) {
    shape[d].min = shape_symbol(f, buffer, d, ROLE_MIN, "min");
    shape[d].extent = shape_symbol(f, buffer, d, ROLE_EXTENT, "extent");
    shape[d].stride = shape_symbol(f, buffer, d, ROLE_STRIDE, "stride");
  }
  Scope *scope = own_scope(f, function, outer);
  for (int d = 0; d < count; d++) declare_bounds(f, &shape[d], nodes[d], scope);
  // A layout changes no value, so a call may still be cut along what its strides use.
  bool measured[MAX_BUFFER_DIMENSIONS];
  for (int d = 0; d < count; d++) measured[d] = shape[d].measured;
  for (int d = 0; d < count; d++) declare_stride(f, &shape[d], nodes[d], scope);
  for (int d = 0; d < count; d++) shape[d].measured = measured[d];
}

static int32_t declared_alignment(Front *f, const Node *node, Scope *scope) {
  if (!node) return 0;
  Pos pos = node_start(node);
  int64_t bytes = as_constant_integer(f, elaborate(f, node, scope), "an alignment", pos);
  if (bytes < 1 || bytes > MAX_ALIGNMENT || bytes & (bytes - 1))
    ir_error(f->ir, pos, "an alignment is in bytes, and a power of two up to %d", MAX_ALIGNMENT);
  return bytes > 1 ? (int32_t)bytes : 0;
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
  NodeList types = node->a->kind == NODE_TUPLE ? node->a->list : (NodeList){0};
  if (types.count > MAX_ELEMENTS)
    ir_limit(f->ir, node->pos, "this tuple has more than the limit of %d elements", MAX_ELEMENTS);
  if (types.count > 1 && !is_output)
    ir_error(f->ir, node->a->pos, "only an output can be a tuple; declare one input for each type");
  if (node->a->kind != NODE_TUPLE) ir_push(f->ir, &buffer->types, evaluate_type(f, node->a, scope));
  vec_each (type, types) ir_push(f->ir, &buffer->types, evaluate_type(f, *type, scope));
  vec_each (type, buffer->types)
    if (type->code == CODE_HANDLE)
      ir_error(f->ir, node->a->pos, "a buffer cannot hold pointers; only a scalar can be one");
  Function *function = ir_new(f->ir, Function);
  *function = (Function){buffer, .declaration = node};
  declare_shape(f, function, scope);
  argument->alignment = declared_alignment(f, clause_of(node, "align"), scope);
  if (!is_output) ir_push(f->ir, &f->order, buffer);
  argument->buffer = buffer;
  if (node->op == TOKEN_IN) declare_in_place(f, function);
  return (Value){VALUE_FUNCTION, .function = function};
}

// Null without a node.
static Expr declared_constant(Front *f, const Node *node, Type type, const char *what,
                              Scope *scope) {
  if (!node) return NULL;
  Pos pos = node_start(node);
  if (type.code == CODE_HANDLE) ir_error(f->ir, pos, "a pointer cannot have %s", what);
  Expr value = convert_value(f, elaborate(f, node, scope), type, pos);
  value = refold(f, value, &(Map){0}, true, pos);
  if (!expr_is_const(value)) ir_error(f->ir, pos, "%s must be known at compile time", what);
  return value;
}

// Of two constants of one type. A missing one is no limit.
static bool is_at_most(Expr a, Expr b) {
  if (!a || !b) return true;
  if (type_is_float(a->type)) return a->real <= b->real;
  return type_is_signed(a->type) ? a->integer <= b->integer
                                 : (uint64_t)a->integer <= (uint64_t)b->integer;
}

static Expr declared_end(Front *f, const Node *node, Type type, const char *what, Scope *scope) {
  if (node && type_is_bool(type)) ir_error(f->ir, node_start(node), "a bool cannot have %s", what);
  Expr end = declared_constant(f, node, type, what, scope);
  if (end && type_is_float(type) && isnan(end->real))
    ir_error(f->ir, node_start(node), "%s cannot be NaN", what);
  return end;
}

static void declare_range(Front *f, const Node *node, Scope *scope, Argument *a) {
  Type type = a->scalar->type;
  a->least = declared_end(f, clause_of(node, "min"), type, "a minimum", scope);
  a->most = declared_end(f, clause_of(node, "max"), type, "a maximum", scope);
  if (!is_at_most(a->least, a->most))
    ir_error(f->ir, node_start(clause_of(node, "max")), "the maximum of '%s' is below its minimum",
             a->name);
  if (!type_is_integer(type)) return;
  // A Range cannot hold the upper half of u64, whose constants are negative here.
  bool is_signed = type_is_signed(type);
  Range *range = &a->scalar->range;
  if (a->least && (is_signed || a->least->integer >= 0) && a->least->integer < INT64_MAX)
    range->lo = a->least->integer;
  if (a->most && (is_signed ? a->most->integer > INT64_MIN : a->most->integer >= 0))
    range->hi = a->most->integer;
}

static Expr value_in_range(Front *f, const Node *node, const Argument *a, const char *what,
                           Scope *scope) {
  Expr value = declared_constant(f, node, a->scalar->type, what, scope);
  if (!is_at_most(a->least, value) || !is_at_most(value, a->most))
    ir_error(f->ir, node_start(node), "'%s' has %s that is outside its range", a->name, what);
  return value;
}

static Value declare_scalar(Front *f, const Node *node, bool is_output, Scope *scope,
                            Argument *argument) {
  if (is_output)
    ir_error(f->ir, node->pos, "an output is a buffer; for a single value add '[]' to its type");
  if (node->a->kind == NODE_TUPLE) ir_error(f->ir, node->a->pos, "a scalar cannot be a tuple");
  Type type = evaluate_type(f, node->a, scope);
  argument->scalar = symbol_new(f->ir, node->name, type, ROLE_SCALAR);
  argument->points_to_const = node->a->kind == NODE_NAME && !strcmp(node->a->name, "const_pointer");
  declare_range(f, node, scope, argument);
  argument->default_value = value_in_range(f, clause_of(node, "="), argument, "a default", scope);
  argument->estimate = value_in_range(f, node->b, argument, "a typical value", scope);
  if (!node->b) argument->estimate = argument->default_value;
  return value_of(expr_var(f->ir, argument->scalar));
}

// Arguments are declared in order, but each after the later ones that its shape uses.
typedef struct Declarations {
  Front *f;
  const Node *pipeline;
  Scope *scope;
  enum { WAITING, STARTED, DECLARED } * states;
  Vec(int) order; // The position of each of the pipeline's arguments so far.
  int current;
} Declarations;

static void declare_argument(Declarations *all, int position);

static bool names_own_part(const Node *argument, const char *name) {
  vec_each (dimension, argument->list)
    if ((*dimension)->name == name) return true;
  return argument->name == name;
}

static void declare_used(Declarations *all, const Node *owner, const Node *node) {
  if (!node) return;
  NodeList arguments = all->pipeline->list;
  for (int i = 0; node->kind == NODE_NAME && i < arguments.count; i++) {
    if (arguments.items[i]->name != node->name || scope_find(all->scope, node->name) ||
        names_own_part(owner, node->name))
      continue;
    if (all->states[i] == STARTED)
      ir_error(all->f->ir, node->pos,
               "'%s' and '%s' are declared in terms of each other; make one of the two an assert",
               owner->name, node->name);
    declare_argument(all, i);
  }
  const Node *parts[] = {node->a, node->b, node->c};
  for (int i = 0; i < COUNT_OF(parts); i++) declare_used(all, owner, parts[i]);
  vec_each (part, node->list) declare_used(all, owner, *part);
  vec_each (clause, node->clauses) declare_used(all, owner, *clause);
}

// What callers know it by, which may be a word that Weft reserves.
static const char *public_name(Front *f, const Node *node) {
  const Node *alias = clause_of(node, "as");
  if (alias && (alias->kind != NODE_STRING || !is_identifier(alias->name)))
    ir_error(f->ir, node_start(alias), "expected a name in double quotes, as in: as \"in\"");
  const char *name = alias ? alias->name : node->name;
  vec_each (other, f->pipeline->arguments)
    if (!strcmp(other->name, name) &&
        (alias || strcmp(other->buffer ? other->buffer->name : other->scalar->name, name)))
      ir_error(f->ir, node->pos, "callers know two arguments as '%s'", name);
  return name;
}

static void declare_current(void *data) {
  Declarations *all = data;
  Front *f = all->f;
  int position = all->current;
  const Node *node = all->pipeline->list.items[position];
  bool is_output = position >= all->pipeline->list.count - (int)all->pipeline->integer;
  vec_each (dimension, node->list) declare_used(all, node, *dimension);
  Argument argument = {public_name(f, node), node->pos};
  if (clause_of(node, "order"))
    ir_error(f->ir, node_start(clause_of(node, "order")),
             "'order' is for an extern's buffers; an argument declares strides, as in [x stride 3, "
             "c stride 1]");
  if (node->op == TOKEN_IN && !is_output)
    ir_error(f->ir, node->pos, "an 'inout' buffer goes among the outputs, after the '->'");
  Value value =
      (node->flag ? declare_buffer : declare_scalar)(f, node, is_output, all->scope, &argument);
  scope_declare(f, all->scope, node->name, node->pos, value)->role = node->flag ? NULL : "a scalar";
  ir_push(f->ir, &f->pipeline->arguments, argument);
  ir_push(f->ir, &all->order, position);
}

static void declare_argument(Declarations *all, int position) {
  Front *f = all->f;
  const Node *node = all->pipeline->list.items[position];
  if (all->states[position] != WAITING) return;
  all->states[all->current = position] = STARTED;
  if (!try_or_recover(&f->reader, declare_current, all)) {
    f->depth = f->expansions.count = 0;
    if (!scope_own(all->scope, node->name))
      scope_set(f, all->scope, node->name, node->pos, (Value){VALUE_BROKEN});
  }
  all->states[position] = DECLARED;
}

Scope *declare_arguments(Front *f, const Node *pipeline, Scope *file) {
  int count = pipeline->list.count;
  if (count > MAX_ARGUMENTS)
    ir_limit(f->ir, pipeline->pos, "'%s' has more than the limit of %d arguments", pipeline->name,
             MAX_ARGUMENTS);
  Declarations all = {f, pipeline, scope_new(f, file)};
  all.states = arena_alloc(&f->ir->arena, count * sizeof *all.states);
  for (int i = 0; i < count; i++) declare_argument(&all, i);
  if (all.order.count < count) return all.scope;
  Argument *arguments = f->pipeline->arguments.items,
           *declared = arena_copy(&f->ir->arena, arguments, count * sizeof *arguments);
  for (int i = 0; i < count; i++) arguments[all.order.items[i]] = declared[i];
  f->pipeline->declaration_order = all.order.items;
  return all.scope;
}
