// Recurrences over two dimensions, which `wavefront` runs along diagonals.
//
// An iteration is a pair of steps, each counted from 0 in the direction in which its `over`
// variable runs. The inner variable goes through a row's columns, and the outer one through rows.
#ifndef WEFT_IR_SCHEDULE_WAVEFRONTS_H
#define WEFT_IR_SCHEDULE_WAVEFRONTS_H

#include "ir/core/pipeline.h"
#include "ir/target/target.h"

// Positions in `over`, and in the arrays below.
enum { COLUMNS, ROWS };

typedef struct Recurrence {
  int dimension[2]; // The one that each variable indexes,
  int direction[2]; // and how far a step moves along it: 1 or -1.
  // Each row is moved this many columns further than the one before. Then no iteration has to
  // follow one that is to its right or below it, so rectangular tiles are legal.
  int skew;
  Range reach[2]; // How far its reads of itself go, in skewed columns and in rows. Both hold 0.
  bool reads_old; // It may read a point that it has yet to update, such as the one that it writes.
} Recurrence;

// The reason, for an error message, that an update cannot run as a wavefront; or null.
const char *why_no_wavefront(Ir *ir, const Stage *stage);
// Of an update for which there is no such reason.
Recurrence recurrence_of(Ir *ir, const Stage *stage);

// What the schedule has made of one `over` variable.
typedef struct TileSide {
  const Split *split;
  int size, unrolled;         // The steps in a tile, and how many of them are unrolled together.
  const Loop *tiles, *points; // The loops over tiles, and over a tile's groups of unrolled steps.
} TileSide;

typedef struct WavefrontTiling {
  TileSide sides[2];
  LoopKind kind;   // Of the loop over one diagonal's tiles.
  int inner_loops; // How many of the nest's loops are inside a tile.
} WavefrontTiling;

// Reads the loops of an update that has `wavefront`. It is an error if they are not supported.
WavefrontTiling wavefront_tiling(Ir *ir, const Stage *stage);
// Checks those loops.
void expect_wavefront_loops(Ir *ir, const Stage *stage);

#endif
