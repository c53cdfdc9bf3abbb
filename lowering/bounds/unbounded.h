// What the `exact` pass will need of a schedule, for those who write one.
#ifndef WEFT_LOWERING_BOUNDS_UNBOUNDED_H
#define WEFT_LOWERING_BOUNDS_UNBOUNDED_H

#include "ir/core/pipeline.h"

// For a pipeline whose schedule is not finished: the set of functions that must be inlined for data
// to index them freely, or for their checks to fail only where they are read, and of the updates
// that drop points.
Map find_unbounded(Ir *ir, const Pipeline *pipeline);

#endif
