// Evaluates a stage's expressions at one point.
#include "backends/reference/internal.h"

#include <float.h>
#include <math.h>

static void refresh(Reference *r, Version *v, Node *node);

static const Value *current(Reference *r, Version *v, Node *node) {
  if (node->stamp < v->clock) refresh(r, v, node);
  return &node->value;
}

// ---- Indices, which are uncertain if they came from a float near a whole number

void ref_locate(Reference *r, Version *v, Node *const *indices, int count, Place *place) {
  double candidates = 1;
  place->fault = 0;
  for (int d = 0; d < count; d++) {
    const Value *index = current(r, v, indices[d]);
    place->point[d] = (int32_t)index->integer;
    place->reach[d] = index->error < MAX_CANDIDATES ? (int32_t)index->error : MAX_CANDIDATES;
    if (place->reach[d]) candidates *= 2 * place->reach[d] + 1;
    if (index->fault) place->fault = index->fault;
  }
  place->candidates = candidates <= MAX_CANDIDATES ? (int)candidates : 0;
}

void ref_candidate(const Place *place, int count, int which, int32_t *point) {
  for (int d = 0; d < count; d++) {
    int reach = place->reach[d], choices = 2 * reach + 1;
    point[d] = (int32_t)((int64_t)place->point[d] + (which + reach) % choices - reach);
    which /= choices;
  }
}

// ---- Expressions

static Value call(Reference *r, Version *v, Node *node) {
  Expr e = node->e;
  if (!node->callee) node->callee = ref_callee(r, v, e->func);
  Place place;
  ref_locate(r, v, node->args, e->count, &place);
  Value value = ref_read_point(r, node->callee, place.point, e->element);
  if (place.candidates != 1) value.fault = 0;
  if (!place.candidates) value.error = INFINITY;
  for (int i = 1; i < place.candidates; i++) {
    int32_t point[MAX_DIMENSIONS];
    ref_candidate(&place, e->count, i, point);
    value = value_either(e->type, value, ref_read_point(r, node->callee, point, e->element));
  }
  if (place.fault) value.fault = place.fault;
  return value;
}

// Only the arm that is taken is evaluated, so only it can fail.
static Value choose(Reference *r, Version *v, Node *node) {
  int arms = node->e->count - 1;
  Value chooser = ref_evaluate(r, v, node->args[0]);
  int taken = node->e->op == OP_SELECT                         ? !chooser.integer
              : chooser.integer < 0 || chooser.integer >= arms ? arms - 1
                                                               : (int)chooser.integer;
  Value value = ref_evaluate(r, v, node->args[1 + taken]);
  if (chooser.error) {
    for (int i = 1; i <= arms; i++)
      value = value_either(node->e->type, value, ref_evaluate(r, v, node->args[i]));
    value.fault = 0;
  }
  if (chooser.fault) value.fault = chooser.fault;
  return value;
}

static Value require(Reference *r, Version *v, Node *node) {
  Value condition = ref_evaluate(r, v, node->args[0]), value = ref_evaluate(r, v, node->args[1]);
  if (condition.fault)
    value.fault = condition.fault;
  else if (!condition.integer && !condition.error)
    value.fault = ref_fault_saying(r, FAULT_REQUIRE, node->e->message);
  return value;
}

static Value read_for_extern(void *reference, Expr e, const int32_t *point) {
  Reference *r = reference;
  return ref_read_point(r, ref_version(r, e->func, e->func->stages.count - 1), point, e->element);
}

static Value call_extern(Reference *r, Version *v, Node *node) {
  const Extern *external = node->e->external;
  Value args[MAX_EXTERN_PARAMETERS];
  for (int i = 0; i < node->e->count; i++)
    if (!external->parameters.items[i].is_buffer) args[i] = ref_evaluate(r, v, node->args[i]);
  if (!external->is_stage) return extern_function(node->e, args);
  if (!v->external) v->external = extern_stage_new(&r->arena, v->func);
  int32_t point[MAX_DIMENSIONS];
  for (int d = 0; d < v->func->dimensions; d++)
    point[d] = (int32_t)v->coordinates[d]->value.integer;
  ExternHost host = {&r->arena, &r->bindings, &r->options.steps, r, read_for_extern};
  int code = 0;
  const Value *elements = extern_stage_at(v->external, &host, args, point, &code);
  if (elements) return elements[node->e->element];
  if (!code) ref_give_up(r);
  uint8_t fault = ref_fault_number(r, FAULT_EXTERN, external);
  if (!r->faults[fault].message)
    r->faults[fault].message =
        arena_format(&r->arena, "the extern stage %s fails with %d", external->name, code);
  return (Value){.fault = fault};
}

static Value operate(Reference *r, Version *v, Node *node) {
  Expr e = node->e;
  switch (e->op) {
  case OP_CONST:
    return type_is_float(e->type) ? value_real(e->type, e->real) : (Value){.integer = e->integer};
  case OP_CALL: return call(r, v, node);
  case OP_EXTERN: return call_extern(r, v, node);
  case OP_LIKELY: return ref_evaluate(r, v, node->args[0]);
  case OP_PRINT: return ref_evaluate(r, v, node->args[1]);
  case OP_SELECT:
  case OP_MUX: return choose(r, v, node);
  case OP_REQUIRE: return require(r, v, node);
  default: {
    Value args[3];
    for (int i = 0; i < e->count; i++) args[i] = *current(r, v, node->args[i]);
    if (e->count == 2 && node->sum) {
      int side = node->sum != node->args[0];
      if (v->is_shortened) args[!side] = with_tf32_factors(args[!side]);
      Value sum = e->type.bits == 32 ? sum_step(args[side], args[!side], e->op == OP_SUB)
                                     : value_apply(e, args, false);
      return v->is_repaired ? after_repair(e->type, sum, args[!side]) : sum;
    }
    Value value =
        value_apply(e, args, (e->strict || r->pipeline->strict_float) && !r->options.never_strict);
    if (v->is_repaired && e->op == OP_CAST && type_is_float(e->type) && e->type.bits == 16)
      value = rounded_under_another_top(e->type, value);
    if (v->is_chained && e->count == 2 && e->op == OP_MUL && type_is_float(e->type))
      value = with_chained_weight(value, args[0], args[1]);
    // Such a device may flush subnormals. The error bounds of arithmetic allow for that already,
    // but a reinterpret can make a subnormal too.
    if (r->options.never_strict && e->op == OP_REINTERPRET && type_equal(e->type, TYPE_F32) &&
        fpclassify((float)value.real) == FP_SUBNORMAL)
      value.error += FLT_MIN;
    return value;
  }
  }
}

static void refresh(Reference *r, Version *v, Node *node) {
  if (--r->options.steps < 0 || ++r->depth > MAX_DEPTH) ref_give_up(r);
  Expr e = node->e;
  // Most steps are this, in an index.
  bool adds_i32 = (e->op == OP_ADD || e->op == OP_SUB) && type_equal(e->type, TYPE_I32);
  const Value *a = adds_i32 ? current(r, v, node->args[0]) : NULL;
  const Value *b = adds_i32 ? current(r, v, node->args[1]) : NULL;
  if (adds_i32 && !a->error && !b->error) {
    int64_t exact = e->op == OP_ADD ? a->integer + b->integer : a->integer - b->integer;
    node->value = (Value){.integer = (int32_t)exact, .fault = a->fault ? a->fault : b->fault};
  } else {
    node->value = operate(r, v, node);
  }
  node->stamp = e->has & (HAS_CALL | HAS_COORDINATE) ? v->clock : FOR_EVER;
  r->depth--;
}

Value ref_evaluate(Reference *r, Version *v, Node *node) { return *current(r, v, node); }
