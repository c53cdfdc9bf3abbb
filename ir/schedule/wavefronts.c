#include "ir/schedule/wavefronts.h"

const char *why_no_wavefront(Ir *ir, const Stage *stage) {
  (void)ir;
  return stage->func->name;
}
void expect_wavefront_loops(Ir *ir, const Target *target, const Stage *stage) {
  (void)ir;
  (void)target;
  (void)stage;
}
