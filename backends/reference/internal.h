// What the files of the reference interpreter share.
#ifndef WEFT_BACKENDS_REFERENCE_INTERNAL_H
#define WEFT_BACKENDS_REFERENCE_INTERNAL_H

#include "backends/reference/externs.h"
#include "backends/reference/reference.h"
#include "backends/reference/table.h"

#include <setjmp.h>

enum {
  MAX_DEPTH = 6000,    // Of nested evaluations, which are on the C stack.
  MAX_CANDIDATES = 27, // Points that an uncertain index may stand for.
  MAX_FAULTS = 255,
  STEPS_TO_REMEMBER = 8,
};
static const size_t MEMORY_LIMIT = (size_t)1 << 30;
static const uint64_t FOR_EVER = UINT64_MAX;

// An expression node within one stage, with its latest value.
typedef struct Node {
  Expr e;
  struct Node **args;
  struct Version *callee;
  Value value;
  uint64_t stamp;         // `value` is current until the stage's clock passes this.
  uint64_t reads_own;     // A bit for each element that it reads of the function being updated.
  const struct Node *sum; // If it adds a term to an update's sum: the operand that is the sum.
} Node;

// One stage, or an input. No stage is entered while it is running, so each needs only one frame.
typedef struct Version {
  const Func *func;
  const Stage *stage;
  struct Version *previous;
  const Binding *binding;
  Map nodes;
  uint64_t clock; // Advances whenever a coordinate or an `over` variable changes.
  Node *coordinates[MAX_DIMENSIONS], *left[MAX_DIMENSIONS], *where, *proceeds;
  Node **values, **over, **ends;
  Value *fresh; // What the stage has just evaluated.
  Value *total; // Of an inline reduction, so far.
  bool running;
  bool is_repaired, is_shortened, is_chained; // As in ReferenceOptions.
  uint8_t fault;                              // Its preconditions fail.
  ExternStage *external;                      // If it is one.
  // Of a FUNC_PREVIOUS: the points that steps have written, and those of the step being taken.
  Table state, next_state;
  Value step;   // Of a FUNC_COUNTER.
  bool has_run; // Likewise: its `repeat` has ended,
  Value ending; // and how sure it is when.
  Table cells;
  Table slices; // Those that have been run. One that wrote to an unknown point has an error.
} Version;

struct Reference {
  Arena arena;
  const Pipeline *pipeline;
  ReferenceOptions options;
  Map bindings; // Of each scalar's symbol and each buffer's function.
  Map versions; // Of each stage and each input.
  Version constants;
  Vec(Version *) in_repeats; // The versions that a step makes out of date.
  Fault faults[MAX_FAULTS + 1];
  const void *fault_causes[MAX_FAULTS + 1];
  int fault_count, depth;
  bool read_strides, doubtful, exhausted;
  jmp_buf give_up;
};

// A point whose indices may be uncertain.
typedef struct Place {
  int32_t point[MAX_DIMENSIONS];
  int32_t reach[MAX_DIMENSIONS]; // How far from `point` each index may be.
  int candidates; // The points within reach: 1 if it is certain, 0 if there are too many.
  uint8_t fault;
} Place;

// reference.c
_Noreturn void ref_give_up(void *reference);
// The number of the fault with this cause. Its message is null until the caller sets it.
uint8_t ref_fault_number(Reference *r, FaultKind kind, const void *cause);
uint8_t ref_fault_saying(Reference *r, FaultKind kind, const char *message);
Value ref_load(Type type, const void *data, size_t index);

// nodes.c
Version *ref_version(Reference *r, const Func *func, int stage_index);
// An update reads its own function as it is at that moment, also from inside an inline reduction.
Version *ref_callee(Reference *r, const Version *caller, const Func *func);
Value ref_constant(Reference *r, Expr e);

// expressions.c
void ref_locate(Reference *r, Version *v, Node *const *indices, int count, Place *place);
// The `which`-th of the points that `place` may stand for. The 0th is the nominal one.
void ref_candidate(const Place *place, int count, int which, int32_t *point);
Value ref_evaluate(Reference *r, Version *v, Node *node);

// stages.c
void ref_enter(Version *v, const int32_t *point);
void ref_evaluate_values(Reference *r, Version *v, Value *out);
Value *ref_remember(Reference *r, Table *table, const int32_t *point);
// What decides which iterations run affects every point of the slice.
void ref_depend_on(Value *slice, Value control);
Value ref_read_definition(Reference *r, Version *v, const int32_t *point, int element);
Value ref_read_point(Reference *r, Version *v, const int32_t *point, int element);

// repeats.c
Value ref_read_final(Reference *r, Version *v, const int32_t *point, int element);

#endif
