// The reference interpreter: what a pipeline means, before any schedule.
//
// It evaluates one point at a time, on demand, and remembers it. It infers no bounds and rewrites
// nothing, so it cannot repeat a mistake of lowering or of the simplifier.
#ifndef WEFT_BACKENDS_REFERENCE_REFERENCE_H
#define WEFT_BACKENDS_REFERENCE_REFERENCE_H

#include "backends/reference/value.h"
#include "ir/core/pipeline.h"

// One argument of the C function, so that a tuple has one for each element.
typedef struct Binding {
  const void *data; // A scalar, or an input's elements without gaps, first dimension innermost.
  const int32_t *min, *extent, *stride;
} Binding;

typedef struct ReferenceOptions {
  int64_t steps;     // It gives up after about this many operations.
  bool never_strict; // For a device that does not promise IEEE results under strict_float.
  // Names of functions: the sums that are repaired, with those that make their terms from a
  // maximum; and the sums of products that take TF32 factors.
  Vec(const char *) repaired, shortened;
  Vec(const char *) chained; // Sums that may skip the steps which a mask gives no weight.
} ReferenceOptions;

typedef enum FaultKind {
  FAULT_ASSERTION,
  FAULT_REQUIRE,
  FAULT_EMPTY_BOUNDARY,
  FAULT_EXTERN,
  FAULT_OUTSIDE_INPUT, // The value read is then arbitrary.
} FaultKind;

typedef struct Fault {
  FaultKind kind;
  const char *message;
} Fault;

typedef struct Reference Reference;

// `pipeline` is as the front end left it, with no directive applied. It and `bindings` must outlive
// the result, which is null if there is no memory.
Reference *reference_open(const Pipeline *pipeline, const Binding *bindings,
                          ReferenceOptions options);
void reference_close(Reference *reference);

// The first `assert` that fails, or null.
const Fault *reference_assertions(Reference *reference);
// The value of an expression of constants, scalars and buffer shapes.
Value reference_value(Reference *reference, Expr e);
// The elements of a function that is not an input or an inline reduction, at one point. False once
// steps or memory have run out.
bool reference_at(Reference *reference, const Func *func, const int32_t *point, Value *elements);
const Fault *reference_fault(const Reference *reference, Value value);

// Whether a boundary condition has an empty range or an `assert` is too close to call. A call may
// then fail even though no output depends on the failure.
bool reference_may_fail(Reference *reference);
// Whether anything evaluated so far read a buffer's stride.
bool reference_read_strides(const Reference *reference);
// The inclusive box of the points of `func` that were asked for so far. False if none were.
bool reference_demand(const Reference *reference, const Func *func, int32_t *min, int32_t *max);

#endif
