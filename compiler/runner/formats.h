// Reads and writes PNG, JPEG and NumPy's .npy.
//
// Functions here give null, or what is wrong. What they make lives in the arena.
#ifndef WEFT_COMPILER_RUNNER_FORMATS_H
#define WEFT_COMPILER_RUNNER_FORMATS_H

#include "compiler/runner/array.h"
#include "compiler/runner/colour.h"

typedef enum Format { FORMAT_UNKNOWN, FORMAT_PNG, FORMAT_JPEG, FORMAT_NPY } Format;

// An image is an array of u8 or u16 with these dimensions. Its 1 to 4 channels are grey; grey and
// alpha; red, green and blue; or those and alpha.
enum { IMAGE_X, IMAGE_Y, IMAGE_CHANNEL, IMAGE_DIMENSIONS };
enum { IMAGE_CHANNELS = 4, IMAGE_PIXELS = 1 << 28 };

typedef struct Decoded {
  Format format;
  Array array;
  ColourSpace colour;
  const char *warning; // Damage that did not stop the reading, or null.
} Decoded;

// Goes by the file's contents, whatever its name.
const char *format_read(Arena *arena, const char *path, Decoded *decoded);
// Goes by the name's extension.
Format format_for_name(const char *path);

// The array points into the bytes.
const char *npy_decode(Arena *arena, const uint8_t *bytes, size_t length, Decoded *decoded);
const char *png_decode(Arena *arena, const uint8_t *bytes, size_t length, Decoded *decoded);
const char *jpeg_decode(Arena *arena, const uint8_t *bytes, size_t length, Decoded *decoded);

// These add the file's bytes to `file`. An image comes from image_new, and for JPEG has one or
// three channels of u8. A profile suits its channels; one that libpng refuses is taken out.
void npy_encode(const Array *array, Text *file);
const char *png_encode(const Array *image, ColourSpace *colour, Text *file);
const char *jpeg_encode(const Array *image, Blob profile, Text *file);

// With its samples in the order that both libraries use: big-endian, and each pixel's together.
const char *image_new(Arena *arena, int bits, int64_t width, int64_t height, int channels,
                      Array *image);
// Turns and mirrors it as the orientation in a camera's Exif data says, if there is one.
void image_set_upright(Array *image, const uint8_t *exif, size_t length);

#endif
