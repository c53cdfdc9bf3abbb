// The extent that is assumed for a buffer's dimension when nothing says how large it is. The
// autoscheduler, the reports and the harness all take it from here.
#ifndef WEFT_IR_SUPPORT_DEFAULT_EXTENT_H
#define WEFT_IR_SUPPORT_DEFAULT_EXTENT_H

#include <stdint.h>

// About a million points: 2^20 for [x], 1024x1024x4 for [x, y, c], and 3x1024x1024 for
// [c ~ 3, x, y]. `typical` has the `~` of each dimension before `d`, or 0 where there is none.
static inline int32_t default_extent(const int64_t *typical, int dimensions, int d) {
  enum { LENGTH = 1 << 20, SIDE = 1024, CHANNELS = 4 };
  if (dimensions == 1) return LENGTH;
  int sides = 0;
  for (int before = 0; before < d; before++)
    sides += !typical[before] || typical[before] > CHANNELS;
  return sides < 2 ? SIDE : CHANNELS;
}

#endif
