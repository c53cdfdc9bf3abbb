// What the files of this folder share.
#ifndef WEFT_IR_SCHEDULE_INTERNAL_H
#define WEFT_IR_SCHEDULE_INTERNAL_H

#include "ir/schedule/directive.h"

// nests.c: questions about a stage's loops.

// A loop's roots are the variables that it was split or fused from. A set of roots has bit i for
// the stage's i-th `over` variable, and this one bit for all its coordinates.
#define ROOT_COORDINATE ((uint64_t)1 << 63)

typedef struct LoopFacts {
  uint64_t roots;
  int64_t extent; // If that is constant; else -1.
} LoopFacts;

// From each symbol that is or was a loop of the nest to its LoopFacts.
Map nest_facts(Ir *ir, const Stage *stage, const Nest *nest);
// The `over` variables that may carry a dependence, as different iterations may touch the same
// point.
uint64_t ordered_roots(Ir *ir, const Stage *stage);
Nest nest_copy(Ir *ir, const Nest *nest);
// The loop's position, or -1.
int nest_find(const Nest *nest, const char *name);
// Likewise, but it is an error if there is none.
int nest_expect(Ir *ir, const Stage *stage, const Nest *nest, const char *name, Pos pos);
// `name`, with a suffix if a loop has it.
const char *nest_fresh_name(Ir *ir, const Nest *nest, const char *name);
// Gives a stage its default loops again, once its variables have changed. They keep their names.
void stage_renew_nest(Ir *ir, Stage *stage);
// A stage's own nest, and then those of its specialisations; null after the last.
const Nest *stage_nest(const Stage *stage, int index);
const char *loop_kind_name(LoopKind kind);
// The reason, for an error message, that update_accumulations gives null.
const char *why_not_associative(Ir *ir, const Stage *stage);

// apply.c

// Whether the directive needs its function to have loops or storage of its own.
bool directive_forbids_inlining(DirectiveKind kind);
// The directive's first value. It is an error unless that is a positive constant.
int positive_constant(Ir *ir, const Directive *d);

// loops.c
void apply_to_loops(Ir *ir, const Directive *d);

// merge_updates.c
void apply_merge_updates(Ir *ir, const Pipeline *pipeline, const Directive *d);

// reorder_steps.c
void apply_reorder_steps(Ir *ir, const Pipeline *pipeline, const Directive *d);

// methods.c
// The method that the directive asks for. It is an error if its stage does not have that form.
Method choose_method(Ir *ir, const Directive *d);
// Applies `contract`, `stages` or `split_sum`.
void shape_contraction(Ir *ir, const Directive *d, Nest *nest);
// Finds the members of a stage that has `contract`, once every function is placed.
void finish_contraction(Ir *ir, Stage *stage);
// Then adds a live function that has `compute_with` to it.
void follow_contraction(Ir *ir, const Pipeline *pipeline, const Func *follower);
// Checks the loops and the placement of a stage that has a method.
void expect_legal_method(Ir *ir, const Stage *stage);

// staging.c, rfactor.c, repairs.c, siblings.c, precompute.c and gather.c: the directives that make
// a new function, which they return, and the helpers that they share.
Func *apply_in(Ir *ir, Pipeline *pipeline, const Directive *d);
Func *apply_rfactor(Ir *ir, Pipeline *pipeline, const Directive *d);
Func *apply_fuse_with(Ir *ir, Pipeline *pipeline, const Directive *d);
Func *apply_precompute(Ir *ir, Pipeline *pipeline, const Directive *d);
Func *apply_gather(Ir *ir, Pipeline *pipeline, const Directive *d);
Func *fuse_siblings(Ir *ir, Pipeline *pipeline, const Directive *d, Stage *a, Stage *b);
// Whether it is the one update of a function that `fuse_with` could replace.
bool is_plain_reduction(const Stage *stage);
const char *result_name(Ir *ir, const Pipeline *pipeline, const Directive *d, const char *suffix);
// Puts `func` next to `neighbour` in the pipeline's order.
void insert_func(Ir *ir, Pipeline *pipeline, Func *func, const Func *neighbour, bool after);
// Applies expr_replace to everything that a stage evaluates.
void stage_replace(Ir *ir, Stage *stage, Map *replaced);
// Brings its `uses` up to date with its calls. New ones are at `pos`.
void list_uses(Ir *ir, Stage *stage, Pos pos);

// levels.c: what encloses a place in the loop nest.

// A set of loop kinds, with a bit for gpu_single_thread.
#define KIND(kind) (1U << (kind))
enum {
  IN_SINGLE_THREAD = 1 << 30, // Clear of every LoopKind's bit.
  IN_THREAD = KIND(LOOP_GPU_THREAD) | KIND(LOOP_GPU_LANE) | IN_SINGLE_THREAD,
  IN_KERNEL = KIND(LOOP_GPU_BLOCK) | IN_THREAD,
};

// The loops that lie between two levels.
typedef struct Between {
  bool encloses;          // Whether the outer level is in fact around the inner one.
  unsigned kinds;         // The KIND of each of those loops.
  int count;              // How many there are, over all specialisations.
  const Loop *concurrent; // One of them whose iterations run at the same time, if any.
} Between;

// Walks outwards from `inner` to `outer`. Each function passed on the way must already have its
// compute level.
Between levels_between(Level inner, Level outer);
// Whether `level` is around the innermost point of `stage`.
bool level_encloses_stage(Level level, const Stage *stage);
// "the root", "loop 'x' of 'f'".
const char *level_name(Ir *ir, Level level);

// legality.c
void expect_no_races(Ir *ir, const Stage *stage);
// `around` is the kinds of the loops that enclose the stage.
void expect_legal_nesting(Ir *ir, const Device *gpu, const Stage *stage, unsigned around);
void expect_legal_prefetches(Ir *ir, const Stage *stage);
void expect_legal_storage(Ir *ir, const Func *func);

static inline int name_count(const Directive *d) {
  int count = 0;
  while (count < MAX_LOOPS && d->names[count]) count++;
  return count;
}

static inline int value_count(const Directive *d) {
  int count = 0;
  while (count < COUNT_OF(d->values) && d->values[count]) count++;
  return count;
}

#endif
