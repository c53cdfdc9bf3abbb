// A name for each feature's position in a Work.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_FEATURES_H
#define WEFT_COMPILER_AUTOSCHEDULE_FEATURES_H

#include "compiler/autoschedule/model.h"

enum {
#define WEIGHT(name, ...) CPU_##name,
#include "compiler/autoschedule/weights_cpu.h"
#undef WEIGHT
  CPU_FEATURES
};

enum {
#define WEIGHT(name, ...) GPU_##name,
#include "compiler/autoschedule/weights_gpu.h"
#undef WEIGHT
  GPU_FEATURES
};

_Static_assert((int)CPU_FEATURES <= MAX_FEATURES && (int)GPU_FEATURES <= MAX_FEATURES,
               "a Work holds either list");

#endif
