// Schedules what a pipeline's author left out.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_AUTOSCHEDULE_H
#define WEFT_COMPILER_AUTOSCHEDULE_AUTOSCHEDULE_H

#include "ir/pipeline.h"
#include "ir/target.h"

// Applies directives to the functions that none mentions yet, and finishes the schedule. Does
// nothing unless the pipeline has `wants_auto`. Reports errors through `ir`.
void autoschedule(Ir *ir, Pipeline *pipeline, const Target *target);

#endif
