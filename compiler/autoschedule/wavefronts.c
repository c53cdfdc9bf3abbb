#include "compiler/autoschedule/write.h"

bool choose_wavefronts(const Graph *graph, Rules *rules) {
  (void)graph;
  (void)rules;
  return false;
}
