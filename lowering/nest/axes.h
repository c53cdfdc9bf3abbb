// The state of one stage's loops while they are built, and the arithmetic on their variables.
#ifndef WEFT_LOWERING_NEST_AXES_H
#define WEFT_LOWERING_NEST_AXES_H

#include "lowering/nest/long_sums.h"

enum { MAX_VECTOR_LANES = 1024, MAX_UNROLL = 4096 };
// An upper bound of this or more comes from the type alone, and counts as none.
enum { UNBOUNDED = INT32_MAX / 128 };

// A variable of the stage: a loop's, or one that splits and fuses have turned into others. The
// roots are those before any split or fuse: the coordinates, and then the `over` variables.
typedef struct Axis {
  Expr extent;
  uint64_t roots; // A bit for each root that it comes from.
  Interval span;  // Its values within one iteration of the loop being built.
  bool is_whole;  // Whether `span` is still its whole extent.
  bool has_flat;  // It is, or splits into, a vector or unrolled loop.
  bool is_parallel, is_block;
  bool shifts; // It is split, and its last tile moves inwards.
} Axis;

typedef struct NestBuilder {
  Program *program;
  const Definition *def;
  const Nest *nest;
  Box loops, computed; // With the `over` variables.
  Map axes;            // The Axis of each variable.
  Map guarded;         // Conditions that an enclosing loop has tested.
  int local_loops;     // How many of the innermost loops each point runs for itself.
  bool has_local_runs; // Those split a long sum into runs.
  int partition_point, first_gpu_loop; // Positions in the nest, or -1.
  uint64_t vector_roots;               // Of all vector loops, and of the first dimension.
  bool on_gpu, starts_kernel;
  bool shares_nothing; // It starts a kernel whose threads each work alone.
  bool repeats_edge;   // Past the last point that is needed, it computes that one again.
  Totals *totals;      // If it is a long sum that is split into runs.
  TotalsAction action; // If set, the loops being built do this instead of the update.
} NestBuilder;

Axis *axis_of(const NestBuilder *b, const Symbol *var);
// The root at `position`; null for a dimension that is not pure.
Symbol *root_variable(const NestBuilder *b, int position);
// Reorders splits so that the vector is split off before the tile. The loops are the same, but the
// tail then affects only the last thread's vector rather than all of the last block. That is valid
// only for threads that share no storage.
const Nest *with_vectors_first(Ir *ir, const Nest *nest);
// Makes every Axis, with its extent.
void measure_axes(NestBuilder *b);
// Decides for each split whether its last tile is guarded, or shifted inwards.
void choose_tails(NestBuilder *b);
// The points that are left once the loops so far are fixed. Unless `guards` hold, there are none.
Box points_left(NestBuilder *b, ExprList *guards);
// min(likely(likely_value), limit).
Expr likely_min(Ir *ir, Expr likely_value, Expr limit);

#endif
