// As much of ICC profiles (ICC.1:2022) as it takes to describe a picture by its primaries and
// curve.
#ifndef WEFT_COMPILER_RUNNER_ICC_H
#define WEFT_COMPILER_RUNNER_ICC_H

#include "ir/support/text.h"

#include <stdint.h>

// Empty if its length is 0.
typedef struct Blob {
  const uint8_t *bytes;
  size_t length;
} Blob;

static inline uint32_t big_endian_at(const uint8_t *at) {
  return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

// From a sample x to light: (a x + 1 - a)^gamma from `knee` upwards, and slope * x below.
typedef struct Curve {
  double gamma, a, slope, knee;
} Curve;

// The chromaticities x and y of white, red, green and blue.
typedef struct Primaries {
  double xy[4][2];
} Primaries;

// A copy of the profile at the start of the bytes. Empty if there is none.
Blob icc_read(Arena *arena, const uint8_t *bytes, size_t length);
// `space` is as in its header: "RGB ", "GRAY" or "CMYK".
bool icc_is_for(Blob profile, const char *space);

// These two give a curve's tag. A profile has that of its grey or green, unless it uses tables.
Blob icc_curve_of(Blob profile);
Blob icc_curve(Arena *arena, Curve curve);

// For grey if `primaries` is null. Empty if the curve is, or if the primaries span no colours.
Blob icc_profile(Arena *arena, Blob curve, const Primaries *primaries);

#endif
