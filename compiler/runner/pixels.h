// The rule that turns an image's samples into a pipeline's elements, and back.
//
// Both sides have an image's three dimensions (formats.h). Functions give null, or what is wrong.
#ifndef WEFT_COMPILER_RUNNER_PIXELS_H
#define WEFT_COMPILER_RUNNER_PIXELS_H

#include "compiler/runner/formats.h"

// What a conversion had to leave behind. Each is set only if some pixel was changed by it.
typedef struct Losses {
  bool colour, alpha;
  bool colour_space;
  int64_t clamped; // How many floats were outside 0 to 1.
} Losses;

// `array` has the image's width and height, any type, and 1 to 4 channels.
const char *pixels_from_image(Arena *arena, const Array *image, const Array *array, Losses *losses);
// Adds the bytes of a PNG or a JPEG to `file`.
const char *pixels_to_file(const Array *array, ColourSpace colour, Format format, Text *file,
                           Losses *losses);

#endif
