// What the strategies for sums and for scatters share.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_FACTORING_H
#define WEFT_COMPILER_AUTOSCHEDULE_FACTORING_H

#include "compiler/autoschedule/write.h"

enum {
  WORTH_FACTORING = 1 << 14, // Steps in all.
  LEAST_STEPS = 16,          // For each partial result.
  BLOCK = 256,
  MOST_FACTORED_AXES = 12, // Their loops must be few enough to be split, and listed.
};

typedef struct Factoring {
  const Graph *graph;
  Rules *rules;
  const StageNode *stage;
  ScheduleBuilder builder;
  double points, steps;
  double wanted;      // Tasks or threads that keep the device busy.
  int first, longest; // The ordered axes to split into lanes and into chunks. They may be the same.
} Factoring;

// reductions.c
double power_of_two_below(double n);
// Whether rfactor can follow a split of this axis.
bool may_split(const Factoring *f, int axis);
// Applies rfactor. Each of the `chunks` and `lanes`, unless that is null, gives a dimension.
Func *factor_loops(Factoring *f, const char *lanes, const Names *chunks);
// Cuts the `longest` axis into about so many chunks, each a multiple of `lanes` if it is the
// `first` too. Returns the chunks' loop.
const char *split_into_chunks(Factoring *f, double *chunks, double lanes);

// scatters.c. False if it leaves the stage as it is.
bool factor_scatter(Factoring *f);

#endif
