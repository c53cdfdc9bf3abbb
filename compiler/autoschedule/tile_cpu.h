// What tile_cpu.c and accesses_cpu.c share while they count one register tile.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_TILE_CPU_H
#define WEFT_COMPILER_AUTOSCHEDULE_TILE_CPU_H

#include "compiler/autoschedule/features.h"
#include "lowering/vector/patterns.h"

typedef struct Tally {
  const Body *body;
  RegisterTile *reg_tile;
  int lane;
  Axes vector_axes;    // The lane axis and the packed one, unless the tile has no vectors.
  double lanes, width; // Of the register tile's vector, and the bytes of a register.
  double channels;     // Its size along the packed axis, or 1.
  TileSize unrolled;   // The register tile without its lanes.
  double sums, live;   // Registers.
  double pointers;     // To rows whose distance is known only at run time.
  double sum_steps;    // Of the longest loop that has sums.
  double chain;        // Cycles.
  double streams;      // Rows of large buffers that it goes along.
  double edge;         // The share of register tiles that run the code for edges.
  bool has_nests;      // The load in hand has each of its offsets in a loop of its own.
} Tally;

static inline void count(Tally *t, int feature, double amount) {
  work_count(&t->reg_tile->work, feature, amount);
  t->reg_tile->instructions += amount;
}

static inline bool moves_with_lanes(const Tally *t, Axes axes) { return axes & t->vector_axes; }

static inline double vectors_of(const Tally *t, double bytes) {
  return most(t->lanes * bytes / t->width, 1);
}

// Counts `each` accesses in each of so many iterations of `loops`. Returns the length of their
// code.
double count_cpu_access(Tally *t, const Access *access, Axes loops, double each, double iterations,
                        Edge edge);
// The axis that a tile of this size should pack into its vectors, or -1.
int packed_axis(const Body *body, const uint8_t *size);

#endif
