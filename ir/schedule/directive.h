// Schedule directives as data. Written schedules, automatic ones and the fuzzer's all go through
// directive_apply and schedule_finish, which between them refuse whatever could change a result.
//
//   directive_apply(ir, pipeline, target, &(Directive){DIRECTIVE_SPLIT, .stage = stage,
//                   .names = {"x", "xo", "xi"}, .values = {expr_int(ir, TYPE_I32, 8)}});
#ifndef WEFT_IR_SCHEDULE_DIRECTIVE_H
#define WEFT_IR_SCHEDULE_DIRECTIVE_H

#include "ir/core/pipeline.h"
#include "ir/target/target.h"

enum { MAX_LOOPS = 40 };

// The comment beside each kind lists the fields of Directive that it reads, in up to three parts:
// `names`; `values`; any others. So "loop; ; `other`" is one name, no values, and `other`.
typedef enum DirectiveKind {
  // On the loops of `stage`. Those that split also read `tail`.
  DIRECTIVE_SPLIT,     // whole, outer, inner; factor
  DIRECTIVE_FUSE,      // inner, outer, both
  DIRECTIVE_REORDER,   // loops, innermost first
  DIRECTIVE_TILE,      // 1 to 3 loops, optionally as many outer, as many inner; as many factors
  DIRECTIVE_GPU_TILE,  // likewise
  DIRECTIVE_VECTORIZE, // loop; optionally a factor
  DIRECTIVE_UNROLL,
  DIRECTIVE_PARALLEL,
  DIRECTIVE_GPU_BLOCKS, // 1 to 3 loops
  DIRECTIVE_GPU_THREADS,
  DIRECTIVE_GPU_LANES, // loop
  DIRECTIVE_GPU_SINGLE_THREAD,
  DIRECTIVE_ATOMIC,
  DIRECTIVE_SCAN,
  DIRECTIVE_REDUCE,
  DIRECTIVE_WAVEFRONT,
  DIRECTIVE_CONTRACT,      // ; optionally constant columns and rows, and then steps
  DIRECTIVE_STAGES,        // ; constant
  DIRECTIVE_SPLIT_SUM,     // ; constant
  DIRECTIVE_PREFETCH,      // at, from; constant; `buffer`
  DIRECTIVE_SPECIALIZE,    // ; condition
  DIRECTIVE_RFACTOR,       // pairs of a loop and a new dimension; ; `result`
  DIRECTIVE_FUSE_WITH,     // ; ; `other`, `result`
  DIRECTIVE_PRECOMPUTE,    // variables; ; `result`
  DIRECTIVE_GATHER,        // optionally `over` variables; ; `result`
  DIRECTIVE_REORDER_STEPS, // `over` variables, innermost first
  // On `func`.
  DIRECTIVE_MERGE_UPDATES,
  DIRECTIVE_IN,       // ; ; `result`, and `other`, the one reader, or null for all
  DIRECTIVE_CLONE_IN, // Likewise, with a reader
  DIRECTIVE_COMPUTE_ROOT,
  DIRECTIVE_COMPUTE_INLINE,
  DIRECTIVE_COMPUTE_AT,   // loop; ; `other`
  DIRECTIVE_COMPUTE_WITH, // ; ; `other`
  DIRECTIVE_STORE_ROOT,
  DIRECTIVE_STORE_AT,             // loop; ; `other`
  DIRECTIVE_HOIST_STORAGE,        // loop; ; `other`
  DIRECTIVE_BOUND,                // dimension; min, extent
  DIRECTIVE_ALIGN_BOUNDS,         // dimension; constant
  DIRECTIVE_FOLD_STORAGE,         // dimension; constant
  DIRECTIVE_ALIGN_STORAGE,        // dimension; constant
  DIRECTIVE_DEINTERLEAVE_STORAGE, // dimension; constant
  DIRECTIVE_REORDER_STORAGE,      // dimensions, innermost first
  DIRECTIVE_STORE_IN,             // ; ; `memory`
  DIRECTIVE_RING_BUFFER,          // ; constant
  DIRECTIVE_COUNT
} DirectiveKind;

typedef struct Directive {
  DirectiveKind kind;
  Pos pos;
  // What the directive applies to; set either one. Given only `func`, the stage is its pure
  // definition. For an inline reduction such as `sum(...)` the stage is always its update, and
  // schedule_finish copies that stage's loops over coordinates to the stage that initialises it.
  Func *func;
  Stage *stage;
  const struct Directive *within;   // The applied `specialize` whose block this is in, or null.
  const char *names[MAX_LOOPS + 1]; // Up to the first null.
  Expr values[3];                   // Likewise. Numbers are i32.
  Tail tail;
  Memory memory;
  // The stage named in the arguments, as `g` is in `f.compute_at(g, x)` and `f.in(g)`. A pure
  // definition here stands for its whole function: `compute_at(g, x)` picks the last stage of `g`
  // that has a loop `x` or, if none has, the last inline reduction in `g` that does.
  Stage *other;
  const Func *buffer;
  const char *result; // The new function's name, or null to have one made up.
  const char *reason; // Printed as a comment, or null.
  Func *made;         // Set when it is applied: the new function.
} Directive;

// Checks a directive, applies it, and returns the copy that pipeline->directives now holds. An
// error escapes, and leaves the pipeline as it was.
const Directive *directive_apply(Ir *ir, Pipeline *pipeline, const Target *target,
                                 const Directive *directive);

// Gives defaults to what no directive decided, and checks what depends on the whole schedule.
// Escapes once it has reported every error. Call it once.
void schedule_finish(Ir *ir, Pipeline *pipeline, const Target *target);

// The reduction that `fuse_with` could join to this one, as this sums terms that depend on it; or
// null.
Stage *repairable_dependency(Ir *ir, const Pipeline *pipeline, Stage *stage);

// An update's nest without its loops over `over` variables, for a stage that initialises the points
// that the update accumulates into. `in_kernel` says whether a GPU kernel encloses the update.
Nest coordinate_loops(Ir *ir, const Stage *update, const Nest *nest, bool in_kernel);

// The directives as a `schedule` block, which the front end reads back to the same schedule.
void schedule_print(Ir *ir, const Pipeline *pipeline, const Target *target, Text *out);

static inline bool directive_makes_copy(DirectiveKind kind) {
  return kind == DIRECTIVE_IN || kind == DIRECTIVE_CLONE_IN;
}
static inline bool directive_makes_function(DirectiveKind kind) {
  return directive_makes_copy(kind) || kind == DIRECTIVE_RFACTOR || kind == DIRECTIVE_FUSE_WITH ||
         kind == DIRECTIVE_PRECOMPUTE || kind == DIRECTIVE_GATHER;
}
// Whether it leaves its function's place and loops open, as `f.in()` does.
static inline bool directive_only_rewrites(DirectiveKind kind) {
  return directive_makes_copy(kind) || kind == DIRECTIVE_PRECOMPUTE || kind == DIRECTIVE_GATHER ||
         kind == DIRECTIVE_MERGE_UPDATES || kind == DIRECTIVE_REORDER_STEPS;
}
// Whether it changes the loops of one stage, rather than the placement of a whole function.
bool directive_is_for_stage(DirectiveKind kind);
// Whether its values are split factors. It then also takes a tail strategy.
bool directive_splits(DirectiveKind kind);

// Spellings in source. Those of TAIL_AUTO and MEMORY_AUTO are null.
const char *directive_name(DirectiveKind kind);
const char *tail_name(Tail tail);
const char *memory_name(Memory memory);

#endif
