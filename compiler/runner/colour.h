// What a picture's file says about the colours that its samples stand for. It is never applied to
// them, only carried to the result.
#ifndef WEFT_COMPILER_RUNNER_COLOUR_H
#define WEFT_COMPILER_RUNNER_COLOUR_H

#include "compiler/runner/icc.h"

// An ICC profile, and the data of four of PNG's chunks. The first that is there counts.
enum { COLOUR_CICP, COLOUR_ICC, COLOUR_SRGB, COLOUR_GAMA, COLOUR_CHRM, COLOUR_PARTS };

typedef struct ColourSpace {
  Blob parts[COLOUR_PARTS];
} ColourSpace;

// Whether it has any part.
bool colour_is_stated(const ColourSpace *space);
bool colour_equal(const ColourSpace *a, const ColourSpace *b);
ColourSpace colour_copy(Arena *arena, const ColourSpace *space);

// These change it to say the same in another kind of file. False if that loses something.

// A profile suits only grey pictures or only colour ones.
bool colour_suit_channels(Arena *arena, ColourSpace *space, bool is_grey);
// JPEG holds nothing but a profile.
bool colour_make_profile(Arena *arena, ColourSpace *space, bool is_grey);

#endif
