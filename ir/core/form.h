// The forms that a program takes on its way through lowering.
//
// A form is the set of constructs that may still appear. Each pass in lowering/lower.c names the
// form that it needs and the form that it leaves, and the validator holds it to that. Most passes
// remove one construct; a back end accepts none.
#ifndef WEFT_IR_CORE_FORM_H
#define WEFT_IR_CORE_FORM_H

typedef enum Construct {
  CONSTRUCT_NONE = 0,
  // In the pipeline's definitions, before there are statements:
  CONSTRUCT_WRAPPING_INDICES = 1 << 0, // Calls whose indices are i32 or u32, and have no guard.
  CONSTRUCT_UNKNOWN_REGIONS = 1 << 1,  // Outputs whose regions are not inferred.
  CONSTRUCT_INLINE_CALLS = 1 << 2,     // Calls of inlined definitions.
  CONSTRUCT_CALLS = 1 << 3, // OP_CALL, and the operations that `loops` makes statements of.
  // Loops:
  CONSTRUCT_HINTS = 1 << 4,      // OP_LIKELY.
  CONSTRUCT_FLAT_LOOPS = 1 << 5, // Vectorized and unrolled ones, and those that may end early.
  CONSTRUCT_BLOCK_LOOPS = 1 << 6,
  CONSTRUCT_THREAD_LOOPS = 1 << 7,
  CONSTRUCT_PARALLEL_LOOPS = 1 << 8,
  // Kernels:
  CONSTRUCT_VERSIONS = 1 << 9,         // STMT_VERSIONS.
  CONSTRUCT_REGIONS = 1 << 10,         // STMT_REGION. Every store of a kernel is then inside one.
  CONSTRUCT_UNPLACED_SHARED = 1 << 11, // Shared buffers of fixed size that have no offset.
  CONSTRUCT_VARYING_SHARED = 1 << 12,  // Shared buffers whose size is not a constant.
  CONSTRUCT_OPEN_KERNELS = 1 << 13,    // Kernels that read the host's variables directly.
  // The host:
  CONSTRUCT_UNBOUND_BUFFERS = 1 << 14,  // Arguments' buffers whose addresses nothing binds.
  CONSTRUCT_HEAP_ALLOCATIONS = 1 << 15, // Rather than calls of the runtime.
  CONSTRUCT_HOST_FAILURES = 1 << 16,    // STMT_FAIL outside a kernel.
  CONSTRUCT_UNBOUND_SHAPES = 1 << 17,   // Shapes, scalars and regions' ends that nothing binds.
  // Operations:
  CONSTRUCT_INDEX_TYPE = 1 << 18,
  CONSTRUCT_ANY_ATOMIC = 1 << 19,    // Atomics that are not one instruction of their device.
  CONSTRUCT_ANY_OPERATION = 1 << 20, // Operations that are not IN_MACHINE.
  CONSTRUCT_END = 1 << 21,           // Past the last.
} Construct;

// From the last to the first, as each is written in terms of the one after it. A construct is added
// to the last form that allows it, and masked out of the form before the pass that makes it.
typedef enum Form {
  FORM_MACHINE = CONSTRUCT_NONE,
  FORM_NATIVE_ATOMICS = FORM_MACHINE | CONSTRUCT_ANY_OPERATION,
  FORM_TYPED = FORM_NATIVE_ATOMICS | CONSTRUCT_ANY_ATOMIC,
  FORM_SHAPES_BOUND = FORM_TYPED | CONSTRUCT_INDEX_TYPE,
  FORM_OUTLINED = FORM_SHAPES_BOUND | CONSTRUCT_UNBOUND_SHAPES,
  FORM_ALLOCATED = FORM_OUTLINED | CONSTRUCT_PARALLEL_LOOPS | CONSTRUCT_HOST_FAILURES,
  FORM_ADDRESSED = FORM_ALLOCATED | CONSTRUCT_HEAP_ALLOCATIONS,
  FORM_LAUNCHED = FORM_ADDRESSED | CONSTRUCT_UNBOUND_BUFFERS,
  FORM_WIDENED = FORM_LAUNCHED | CONSTRUCT_OPEN_KERNELS,
  FORM_SYNCHRONIZED = FORM_WIDENED | CONSTRUCT_VERSIONS,
  FORM_SHARED_PLACED = FORM_SYNCHRONIZED | CONSTRUCT_REGIONS,
  FORM_FIXED_SHARED_PLACED = FORM_SHARED_PLACED | CONSTRUCT_VARYING_SHARED,
  FORM_THREADS = FORM_FIXED_SHARED_PLACED | CONSTRUCT_UNPLACED_SHARED,
  FORM_KERNELS = (FORM_THREADS & ~CONSTRUCT_REGIONS) | CONSTRUCT_THREAD_LOOPS,
  FORM_VECTORIZED = (FORM_KERNELS & ~CONSTRUCT_OPEN_KERNELS) | CONSTRUCT_BLOCK_LOOPS,
  FORM_PARTITIONED = FORM_VECTORIZED | CONSTRUCT_FLAT_LOOPS,
  FORM_LOOPS = (FORM_PARTITIONED & ~CONSTRUCT_VERSIONS) | CONSTRUCT_HINTS,

  FORM_INLINED = CONSTRUCT_CALLS,
  FORM_BOUNDED = FORM_INLINED | CONSTRUCT_INLINE_CALLS,
  FORM_EXACT = FORM_BOUNDED | CONSTRUCT_UNKNOWN_REGIONS,
  FORM_SOURCE = FORM_EXACT | CONSTRUCT_WRAPPING_INDICES,
} Form;

#endif
