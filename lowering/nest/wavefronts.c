#include "lowering/nest/long_sums.h"

Stmt *wavefront_loops(LoopLevel *outer, StageVersion version) {
  return version_loops(outer, version);
}
