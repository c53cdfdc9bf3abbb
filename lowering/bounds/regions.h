// Bounds inference: what each function must compute, for the whole call or for one iteration of a
// loop.
#ifndef WEFT_LOWERING_BOUNDS_REGIONS_H
#define WEFT_LOWERING_BOUNDS_REGIONS_H

#include "lowering/bounds/box.h"

// One run of the inference. It starts from the points of one stage, or from the outputs.
typedef struct Inference {
  Program *program;
  // Whether a function is computed or stored within the loop, and so matters; and if so, whether
  // it is computed right there. Null for the whole call.
  bool (*is_inside)(void *data, const Unit *unit, bool *is_here);
  void *data;
  Map fixed;    // Regions that are given rather than inferred, by Unit.
  Map unfixed;  // If there are any: the result without them, which this one must stay inside.
  Map regions;  // The result, by Unit.
  Map wanted;   // The boxes that consumers read, by Unit.
  Map meanings; // What the variables that say whether a function is used stand for.
  int waiting;  // How many of those functions have no region yet.
} Inference;

// `points` has an interval for each coordinate and then for each `over` variable.
void infer_from_stage(Inference *inference, const Definition *def, Box points);
// The same for the coordinates in `box`, with whole `over` ranges.
Box stage_points(Ir *ir, const Definition *def, Box box);

// checked_regions.c
// `whole`, which is what a call's indices may be, without what its checks keep it from reading. For
// the whole call, this also adds to Program.covered, and marks the input's Shape.
Box clip_to_checks(Program *program, Expr call, Box whole, bool is_root);

#endif
