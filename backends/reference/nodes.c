// Builds a version of each stage, with a node for each of its expressions.
#include "backends/reference/internal.h"

#include <string.h>

Version *ref_callee(Reference *r, const Version *caller, const Func *func) {
  if (func->kind == FUNC_COUNTER) return ref_version(r, func, 0);
  if (caller->func == func) return ref_version(r, func, caller->stage->index);
  const Stage *owner = caller->func->owner;
  bool is_owner = owner && owner->func == func;
  return ref_version(r, func, is_owner ? owner->index : func->stages.count - 1);
}

static Value argument_value(Reference *r, const Symbol *s) {
  if (s->role == ROLE_SCALAR) {
    const Binding *scalar = map_get(&r->bindings, s);
    // The user context is no argument of the pipeline's.
    return scalar ? ref_load(s->type, scalar->data, 0) : (Value){0};
  }
  const Binding *b = map_get(&r->bindings, s->func);
  r->read_strides |= s->role == ROLE_STRIDE;
  const int32_t *row = s->role == ROLE_MIN      ? b->min
                       : s->role == ROLE_EXTENT ? b->extent
                                                : b->stride;
  return (Value){.integer = row[s->dimension]};
}

static Node *variable(Reference *r, Version *v, const Symbol *symbol) {
  Node *node = arena_new(&r->arena, Node);
  node->stamp = FOR_EVER;
  map_put(&r->arena, &v->nodes, symbol, node);
  return node;
}

static Node *node_of(Reference *r, Version *v, Expr e) {
  Node *node = map_get(&v->nodes, e->op == OP_VAR ? (const void *)e->symbol : e);
  if (node) return node;
  if (e->op == OP_VAR) {
    node = variable(r, v, e->symbol);
    // Text for a `print` has no value.
    if (e->symbol->role != ROLE_BUFFER) node->value = argument_value(r, e->symbol);
    return node;
  }
  if (++r->depth > MAX_DEPTH) ref_give_up(r);
  node = arena_new(&r->arena, Node);
  node->e = e;
  node->args = arena_array(&r->arena, Node *, e->count);
  if (e->op == OP_CALL && e->func == v->func) node->reads_own = (uint64_t)1 << e->element;
  if (e->op == OP_CALL && e->func != v->func && e->func->reads_owner) node->reads_own = UINT64_MAX;
  for (int i = 0; i < e->count; i++) {
    node->args[i] = node_of(r, v, e->args[i]);
    node->reads_own |= node->args[i]->reads_own;
  }
  map_put(&r->arena, &v->nodes, e, node);
  r->depth--;
  return node;
}

Value ref_constant(Reference *r, Expr e) {
  r->constants.clock++; // An inner `repeat`'s range may use an outer step.
  return ref_evaluate(r, &r->constants, node_of(r, &r->constants, e));
}

// Whether `node` only adds terms to the old value of the element `bit`. With `marks`, also sets
// `sum` in each addition on the way.
static bool is_sum(const Version *v, Node *node, uint64_t bit, bool marks) {
  Expr e = node->e;
  Node **args = node->args;
  if (!(node->reads_own & bit) || e->strict) return false;
  if (e->op == OP_CALL && e->func == v->func)
    return !memcmp(args, v->left, sizeof(Node *) * (size_t)v->func->dimensions);
  if (e->op == OP_SELECT)
    return !(args[0]->reads_own & bit) && is_sum(v, args[1], bit, marks) &&
           is_sum(v, args[2], bit, marks);
  if (e->op != OP_ADD && e->op != OP_SUB) return false;
  int side = e->op == OP_ADD && !(args[0]->reads_own & bit);
  if (marks) node->sum = args[side];
  return !(args[!side]->reads_own & bit) && is_sum(v, args[side], bit, marks);
}

static void mark_sum(const Version *v, int element) {
  uint64_t bit = (uint64_t)1 << element, others = v->where ? v->where->reads_own : 0;
  if (v->proceeds) others |= v->proceeds->reads_own;
  for (int d = 0; d < v->func->dimensions; d++) others |= v->left[d]->reads_own;
  for (int i = 0; i < v->cells.width; i++) others |= i == element ? 0 : v->values[i]->reads_own;
  if ((type_equal(v->func->types.items[element], TYPE_F32) || v->is_repaired) && !(others & bit) &&
      is_sum(v, v->values[element], bit, false))
    is_sum(v, v->values[element], bit, true);
}

static void build_stage(Reference *r, Version *v) {
  const Stage *stage = v->stage;
  const Func *func = v->func;
  int dimensions = func->dimensions, width = func->types.count;
  v->cells = v->state = v->next_state = (Table){dimensions, width};
  v->slices = (Table){dimensions, 1};
  v->fresh = arena_array(&r->arena, Value, width);
  v->total = arena_array(&r->arena, Value, width);
  v->values = arena_array(&r->arena, Node *, width);
  v->over = arena_array(&r->arena, Node *, stage->over.count);
  v->ends = arena_array(&r->arena, Node *, 2 * stage->over.count);
  for (int d = 0; d < dimensions; d++) v->coordinates[d] = variable(r, v, func->coordinates[d]);
  for (int i = stage->over.count - 1; i >= 0; i--) {
    const Over *over = &stage->over.items[i];
    v->over[i] = variable(r, v, over->var);
    v->ends[2 * (size_t)i] = node_of(r, v, over->begin);
    v->ends[2 * (size_t)i + 1] = node_of(r, v, over->end);
  }
  for (int d = 0; d < dimensions; d++) v->left[d] = node_of(r, v, stage->left[d]);
  for (int i = 0; i < width; i++) v->values[i] = node_of(r, v, stage->values.items[i]);
  if (stage->where) v->where = node_of(r, v, stage->where);
  if (stage->proceeds) v->proceeds = node_of(r, v, stage->proceeds);
  if (stage->index) v->previous = ref_version(r, func, stage->index - 1);
  vec_each (name, r->options.repaired) v->is_repaired |= !strcmp(*name, func->name);
  vec_each (name, r->options.shortened) v->is_shortened |= !strcmp(*name, func->name);
  vec_each (name, r->options.chained) v->is_chained |= !strcmp(*name, func->name);
  for (int i = 0; stage->index && i < width; i++) mark_sum(v, i);
  vec_each (needed, func->preconditions) {
    if (!ref_constant(r, needed->condition).integer)
      v->fault = ref_fault_saying(r, FAULT_EMPTY_BOUNDARY, needed->message);
  }
}

Version *ref_version(Reference *r, const Func *func, int stage_index) {
  const Stage *stage = !func->stages.count ? NULL : func->stages.items[stage_index];
  const void *key = stage ? (const void *)stage : func;
  Version *v = map_get(&r->versions, key);
  if (v) return v;
  v = arena_new(&r->arena, Version);
  *v = (Version){func, stage, .binding = map_get(&r->bindings, func), .clock = 1};
  map_put(&r->arena, &r->versions, key, v);
  if (func->written_in) vec_push(&r->arena, &r->in_repeats, v);
  if (stage) build_stage(r, v);
  return v;
}
