// The tiles of a stage that has `scan` or `reduce`, as its loops describe them.
//
// A *line* is the steps that share a state: one row of a scan along x, or one result of a
// reduction. A *tile* is the steps, of one or more lines, that a block or a task handles at once. A
// *chunk* is the tiles that it handles one after another.
#ifndef WEFT_IR_SCHEDULE_TILING_H
#define WEFT_IR_SCHEDULE_TILING_H

#include "ir/schedule/combiner.h"

// The loops that one variable is split into, from the inside out. An absent one counts as 1.
typedef struct Digits {
  int vector; // On a GPU, a thread's neighbouring points, whether vectorized or unrolled.
  int threads;
  int unrolled;
  int serial;       // 0 if it takes all the rest.
  bool is_spread;   // A block or parallel loop takes the rest.
  int thread_order; // Where its thread loop is in the nest.
} Digits;

// An axis is one of the function's dimensions or, after those, a reduction's `over` variable.
enum { MAX_TILING_AXES = 2 * MAX_DIMENSIONS };

typedef struct Tiling {
  int axes;
  Digits digits[MAX_TILING_AXES];
  int along;  // The axis of a tile's steps.
  int across; // That of its lines, or -1 if it has just one.
  bool on_gpu, is_parallel;
  bool is_chunked; // A line is shared among blocks or tasks.
} Tiling;

// It is an error if the loops do not have that shape.
const Tiling *stage_tiling(Ir *ir, const Stage *stage, const Combiner *combiner);

static inline int digits_tile(Digits d) { return d.vector * d.threads * d.unrolled; }

#endif
