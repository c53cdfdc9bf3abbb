// Recurrences over two dimensions, which `wavefront` runs along diagonals.
#ifndef WEFT_IR_SCHEDULE_WAVEFRONTS_H
#define WEFT_IR_SCHEDULE_WAVEFRONTS_H

#include "ir/core/pipeline.h"
#include "ir/target/target.h"

// The reason, for an error message, that an update cannot run as a wavefront; or null.
const char *why_no_wavefront(Ir *ir, const Stage *stage);
// Checks the loops of an update that has `wavefront`.
void expect_wavefront_loops(Ir *ir, const Target *target, const Stage *stage);

#endif
