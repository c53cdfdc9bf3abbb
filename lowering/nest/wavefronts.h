// What the files that build a wavefront share. ir/schedule/wavefronts.h explains the words.
#ifndef WEFT_LOWERING_NEST_WAVEFRONTS_H
#define WEFT_LOWERING_NEST_WAVEFRONTS_H

#include "ir/schedule/wavefronts.h"
#include "lowering/nest/long_sums.h"

// The state of a wavefront's loops, which are built from the outermost in.
typedef struct Wavefront {
  Program *program;
  StageVersion version; // In its boxes, a coordinate is a point once its loop has been built.
  Recurrence recurrence;
  WavefrontTiling tiling;
  Expr steps[2]; // How many columns and rows there are.
  // The steps at the start of a tile's first row. With a skew, that may be outside the ranges, and
  // each later row starts further left.
  Expr corner[2];
  int depth; // The Symbol.level of the innermost loop so far.
} Wavefront;

// wavefronts.c

// The variable of a new loop, inside those so far, that counts up to `extent`.
Symbol *wavefront_counter(Wavefront *w, const char *name, Expr extent);
Stmt *wavefront_for(const Wavefront *w, Symbol *var, Expr extent, LoopKind kind, Stmt *body);
// Appends a let to `block`, and returns its variable.
Expr wavefront_let(const Wavefront *w, Stmt *block, const char *name, Expr value);
// The value of an `over` variable at a step.
Expr variable_at(const Wavefront *w, int side, Expr step);

// wavefront_blocks.c

// One tile, as a GPU block computes it.
Stmt *tile_in_block(Wavefront *w);

#endif
