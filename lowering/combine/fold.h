// What the loops of `scan` and `reduce` share, on a CPU and a GPU. A *fold* is either of the two.
// ir/schedule/combiner.h and tiling.h have the other terms.
//
// A fold visits a box of places. At each it takes the function's *old* value, from the earlier
// stages' storage or straight from the definition, and applies the update if that covers the
// place. The results stay in registers, from which the followers store them.
#ifndef WEFT_LOWERING_COMBINE_FOLD_H
#define WEFT_LOWERING_COMBINE_FOLD_H

#include "ir/schedule/followers.h"
#include "ir/schedule/tiling.h"
#include "lowering/combine/code.h"
#include "lowering/nest/loop_level.h"

// Along each axis, the distance from the box's origin.
typedef struct Place {
  Expr at[MAX_TILING_AXES];
} Place;

// The function's own storage is one too.
typedef struct Follower {
  const Definition *def;
  Following following;
  Box box; // In its own dimensions.
} Follower;

typedef struct Fold {
  Program *program;
  Ir *ir;
  const Definition *def;
  const Combiner *combiner;
  const Tiling *tiling;
  Digits along, across;
  Box box;               // The places to visit.
  Box updated;           // Those that the update covers.
  const Layout *earlier; // Where the old values are, or null for the definition's.
  Box old;               // The points that have one.
  Vec(Follower) followers;
  Interval extra; // Covers the followers' extra dimension, if any has one.
  // The identity and a state of zeros, in the types that long stretches are joined in.
  const Expr *identity, *wide_state;
  const Expr *state; // The same in the function's own types.
  const Expr *terms; // The summary of one step.
  int summary_size, state_size;
} Fold;

// places.c

// Chooses the types that it joins in; see combiner_widen.
void set_fold_types(Fold *f, bool is_wide);
Expr fold_extent(const Fold *f, int axis);
bool is_step_axis(const Fold *f, int axis);
Place place_moved(Ir *ir, Place place, int axis, Expr by);
// The place `lines` further across, if there is such an axis.
Place place_across(const Fold *f, Place place, Expr lines);
// Lines are taken in groups of `lines`. These give the number of groups, and where one starts.
Expr count_groups(const Fold *f, int lines);
Place group_place(const Fold *f, Expr group, int lines);
// How many tiles a line has, and a chunk; and where the line's `tile` in order of steps starts.
Expr count_tiles(const Fold *f);
Expr tiles_in_chunk(const Fold *f);
Place tile_place(const Fold *f, Place line, Expr tile);
// Whether the place is in a box of the fold's axes. That is marked as likely.
Expr place_is_in(const Fold *f, Place place, Box box);
// The i-th of `count` things in the order of the steps.
Expr in_step_order(const Fold *f, Expr i, Expr count);

// values.c

// An array for `length` points of the function.
Array code_points(Code *code, const Fold *f, int length);
// The old value, or 0 where there is none.
Expr *old_value_at(Code *code, const Fold *f, Place place);
// The summary of one step, which means nothing unless the update covers the place. `held` has the
// old value at `index`. Only the elements that are `wanted` are evaluated, if that is set.
Expr *terms_at(Code *code, const Fold *f, Place place, Array held, Expr index, const bool *wanted);
// The terms that are the same at each of a line's steps, with null for the others.
Expr *steady_terms(Code *code, const Fold *f, Place line, Expr has_steps);
// All the terms, or the identity where the update does not cover the place. `steady` may be null.
Expr *summary_at(Code *code, const Fold *f, Place place, Array held, Expr index,
                 const Expr *steady);
// Whether a term costs next to nothing, given the old value.
bool term_is_cheap(const Fold *f, int term);
// The state before a line's first step, and where along the line a scan finds one of its slots.
Expr first_state_position(const Fold *f, int slot);
Expr *first_state(Code *code, const Fold *f, Place line);
// Those of so many neighbouring lines.
Array first_states(Code *code, const Fold *f, Place line, int lines);
// Applies one step as it is. Returns the new state, and leaves the point's value in `held`.
Expr *apply_step(Code *code, const Fold *f, Expr is_updated, const Expr *terms, const Expr *state,
                 Array held, Expr index);
// A state in the types that single steps are taken in.
const Expr *stepping_state(const Fold *f);
// Evaluates a step, and takes element `index` of `states` through it. Returns the point's value.
Array take_step(Code *code, const Fold *f, Place place, Array states, Expr index);
// The values of `count` places are in `held`, at these indices. Stores those followers that have an
// extra dimension, which `along` then counts, or the others.
void store_followers(Code *code, const Fold *f, const Place *places, const Expr *indices, int count,
                     Array held, bool with_extra);
// One step of each of so many neighbouring lines.
void take_and_store_steps(Code *code, const Fold *f, Place place, Array states, int lines);
// Loads or stores whose guards and clamps are worth a version without them.
Code code_phase(Code *code, const Fold *f);

// stretches.c

// The rare branch in which a summary's result cannot be trusted. Its `code` is to take its `states`
// through the same stretch by smaller steps, and then call finish_redo.
typedef struct Redo {
  bool is_possible;
  Code code;
  Array states, results;
  int lines;
  Expr *trusted;
} Redo;

// Takes the first `lines` of `states` through a stretch, given a summary for each.
Redo apply_summaries(Code *code, const Fold *f, Array states, const Expr *const *summaries,
                     int lines);
void finish_redo(Redo *redo);
// The same, with a redo that takes the steps in order: `steps` of them from `start`, or for a
// reduction all of the line's.
void advance_states(Code *code, const Fold *f, Array states, const Expr *const *summaries,
                    int lines, Place start, Expr steps);

// Joins to the entries of `sums` what `add` joins to them for each number below `count`, in order.
typedef struct Accumulator {
  const Fold *fold;
  int length, lanes; // Of `sums`, and of a vector of them.
  void (*add)(const struct Accumulator *a, Code *code, Array sums, Expr number);
  const void *data;
} Accumulator;

Array accumulate(const Accumulator *a, Code *code, Expr count);

// cpu.c, gpu_scan.c and gpu_reduce.c

void fold_on_cpu(Code *code, const Fold *f);
// Several scans can share a kernel if their lines fit one tile.
void scan_on_gpu(Code *code, const Fold *folds, int count);
void reduce_on_gpu(Code *host, const Fold *f);

#endif
