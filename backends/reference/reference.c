// Evaluates a pipeline on demand.
//
// A function with updates has a version after each stage. An update cannot carry a value between
// different pure coordinates, so it splits into independent slices: `f(x, r) += ...` has one for
// each `x`. Reading a point runs the slice that holds it, once, over the whole `over` domain. A
// point that the slice did not write is read from the previous version. So no bounds have to be
// inferred.
#include "backends/reference/internal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void ref_give_up(void *reference) {
  Reference *r = reference;
  r->exhausted = true;
  longjmp(r->give_up, 1);
}

uint8_t ref_fault_number(Reference *r, FaultKind kind, const void *cause) {
  for (int i = 1; i <= r->fault_count; i++)
    if (r->fault_causes[i] == cause || i == MAX_FAULTS) return (uint8_t)i;
  r->fault_causes[++r->fault_count] = cause;
  r->faults[r->fault_count].kind = kind;
  return (uint8_t)r->fault_count;
}

uint8_t ref_fault_saying(Reference *r, FaultKind kind, const char *message) {
  uint8_t number = ref_fault_number(r, kind, message);
  r->faults[number].message = message;
  return number;
}

Value ref_load(Type type, const void *data, size_t index) {
  uint64_t bits = 0;
  size_t bytes = (size_t)type_bytes(type);
  memcpy(&bits, (const char *)data + index * bytes, bytes);
  return value_from_bits(type, bits);
}

static bool bind_arguments(Reference *r, const Binding *bindings) {
  if (setjmp(r->give_up)) return false;
  int next = 0;
  vec_each (argument, r->pipeline->arguments) {
    const Func *buffer = argument->buffer;
    map_put(&r->arena, &r->bindings, buffer ? (const void *)buffer : argument->scalar,
            &bindings[next]);
    if (buffer && buffer->twin) map_put(&r->arena, &r->bindings, buffer->twin, &bindings[next]);
    next += buffer ? buffer->types.count : 1;
  }
  return true;
}

Reference *reference_open(const Pipeline *pipeline, const Binding *bindings,
                          ReferenceOptions options) {
  Reference *r = calloc(1, sizeof *r);
  if (!r) return NULL;
  r->arena = (Arena){.limit = MEMORY_LIMIT, .exhausted = ref_give_up, .owner = r};
  r->pipeline = pipeline;
  r->options = options;
  r->constants.clock = 1;
  if (bind_arguments(r, bindings)) return r;
  reference_close(r);
  return NULL;
}

void reference_close(Reference *reference) {
  arena_release(&reference->arena);
  free(reference);
}

Value reference_value(Reference *reference, Expr e) {
  if (reference->exhausted) return (Value){.error = INFINITY};
  if (setjmp(reference->give_up)) return (Value){.error = INFINITY};
  return ref_constant(reference, e);
}

const Fault *reference_assertions(Reference *reference) {
  vec_each (assertion, reference->pipeline->assertions) {
    Value holds = reference_value(reference, assertion->condition);
    reference->doubtful |= holds.error != 0;
    if (!holds.integer && !holds.error)
      return &reference->faults[ref_fault_saying(reference, FAULT_ASSERTION, assertion->message)];
  }
  return NULL;
}

bool reference_at(Reference *reference, const Func *func, const int32_t *point, Value *elements) {
  if (reference->exhausted) return false;
  if (setjmp(reference->give_up)) return false;
  Version *last = ref_version(reference, func, func->stages.count - 1);
  for (int i = 0; i < func->types.count; i++)
    elements[i] = ref_read_point(reference, last, point, i);
  return true;
}

const Fault *reference_fault(const Reference *reference, Value value) {
  return value.fault ? &reference->faults[value.fault] : NULL;
}

bool reference_may_fail(Reference *reference) {
  vec_each (func, reference->pipeline->funcs) {
    vec_each (needed, (*func)->preconditions) {
      if (!reference_value(reference, needed->condition).integer) return true;
    }
  }
  return reference->doubtful;
}

bool reference_read_strides(const Reference *reference) { return reference->read_strides; }

bool reference_demand(const Reference *reference, const Func *func, int32_t *min, int32_t *max) {
  for (int d = 0; d < func->dimensions; d++) {
    min[d] = INT32_MAX;
    max[d] = INT32_MIN;
  }
  size_t points = 0;
  vec_each (stage, func->stages) {
    const Version *v = map_get(&reference->versions, *stage);
    if (!v) continue;
    table_span(&v->cells, min, max);
    points += v->cells.count;
  }
  return points > 0;
}
