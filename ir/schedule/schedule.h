// What a schedule has decided: each stage's loops, and where each function is computed and kept.
// Only directives (ir/schedule/directive.h) change these, so lowering may assume that they are
// legal.
#ifndef WEFT_IR_SCHEDULE_SCHEDULE_H
#define WEFT_IR_SCHEDULE_SCHEDULE_H

#include "ir/core/expr.h"

typedef enum LoopKind {
  LOOP_SERIAL,
  LOOP_PARALLEL,
  LOOP_VECTOR,
  LOOP_UNROLLED,
  LOOP_GPU_BLOCK,
  LOOP_GPU_THREAD,
  LOOP_GPU_LANE, // A thread loop that is innermost among them, and at most 32 long.
} LoopKind;

static inline bool loop_is_thread(LoopKind k) { return k == LOOP_GPU_THREAD || k == LOOP_GPU_LANE; }
static inline bool loop_is_gpu(LoopKind k) { return k == LOOP_GPU_BLOCK || loop_is_thread(k); }
// Whether its iterations become straight-line code, as vector lanes or unrolled copies.
static inline bool loop_is_flat(LoopKind k) { return k == LOOP_VECTOR || k == LOOP_UNROLLED; }

typedef enum Tail { TAIL_AUTO, TAIL_GUARD, TAIL_SHIFT_INWARDS, TAIL_ROUND_UP } Tail;

// Loops are told apart by their symbols: a coordinate, an `over` variable, or one of ROLE_LOOP that
// a split made. A name that a directive reuses gets a new symbol.
typedef struct Loop {
  Symbol *var;
  LoopKind kind;
  Pos pos;           // Of the directive that set the kind.
  const char *alias; // An update's own name for a coordinate, if it differs from the definition's.
} Loop;

// A specialisation that leaves each function at most so many points gets the whole pipeline.
enum { TINY_POINTS = 1 << 11 };

// The name by which directives and levels refer to the loop.
static inline const char *loop_name(const Loop *loop) {
  return loop->alias ? loop->alias : loop->var->name;
}

// whole = outer * factor + inner. A split makes `outer` and `inner`; a fuse makes `whole`.
typedef struct Split {
  bool fuse;
  Symbol *whole, *outer, *inner;
  Expr factor; // Of a split: an i32 of constants, scalars and buffer shapes.
  Tail tail;
  Pos pos;
} Split;

// In each iteration of the loop `at`, prefetches the part of `buffer` that will be needed
// `distance` iterations of the loop `from` later.
typedef struct Prefetch {
  const Func *buffer; // An input, or the output that the stage computes.
  const char *at, *from;
  int distance;
  Pos pos;
} Prefetch;

// What lets a stage's iterations run at once although each depends on an earlier one.
typedef enum Method {
  METHOD_NONE,
  METHOD_SCAN,
  METHOD_REDUCE,
  METHOD_WAVEFRONT,
  METHOD_CONTRACT,
} Method;

// What directives said about the tiles of a contraction. 0 where lowering is to choose.
typedef struct MatrixTile {
  int columns, rows, steps;
  int stages; // How many tiles of operands are in flight.
  int parts;  // How many blocks share each sum.
} MatrixTile;

static inline bool method_is_fold(Method method) {
  return method == METHOD_SCAN || method == METHOD_REDUCE;
}

typedef struct Nest {
  Vec(Split) splits; // In the order applied.
  // Innermost first. GPU axes follow this order: the innermost block loop is x, and likewise
  // threads.
  Vec(Loop) loops;
  Vec(Prefetch) prefetches;
  Method method;
  Pos method_pos;
  MatrixTile matrix;
  bool atomic;
  bool single_thread; // The whole nest runs in one GPU thread.
} Nest;

typedef struct Specialization {
  Expr condition; // Of constants, scalars and buffer shapes.
  Nest nest;
  Pos pos;
} Specialization;

typedef enum LevelKind { LEVEL_UNSET, LEVEL_INLINE, LEVEL_ROOT, LEVEL_LOOP } LevelKind;

// A loop level: the root, or the point just inside a loop. The loop is identified by name, because
// each specialisation of the stage has its own loop of that name.
typedef struct Level {
  LevelKind kind;
  Stage *stage;
  const char *loop;
  Pos pos;
} Level;

// What directives said about one dimension of a function. Null or 0 if nothing.
typedef struct DimensionPlan {
  Expr bound_min, bound_extent; // i32, of constants, scalars and buffer shapes.
  int align_bounds, align_storage, fold;
  int phases; // deinterleave_storage's factor: x is stored in plane x % phases.
  Pos pos;
} DimensionPlan;

typedef struct Placement {
  bool mentioned; // A directive names this function or one of its stages.
  // Once a schedule is finished, `compute` is set. Unless that is inline, so are `store` and
  // `hoist`, each at or outside the level before it. A function with updates can be inline only if
  // every update is pure in every dimension.
  Level compute, store, hoist;
  const Func *leader; // From compute_with, or null.
  Pos leader_pos;
  Memory memory;
  int ring; // ring_buffer's copies, or 0.
  Pos memory_pos, ring_pos;
  DimensionPlan *dimensions;
  int *storage_order;  // Dimensions, innermost first.
  bool is_order_fixed; // By an extern's declaration.
} Placement;

#endif
