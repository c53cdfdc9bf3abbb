// Converts between samples and elements. For u8, u16, floats and bool a sample is a fraction of
// full brightness, and is scaled. Other integers have no agreed full scale, and keep its value.
#include "compiler/runner/pixels.h"

static unsigned full_scale(Element type) { return (1U << type.bits) - 1; }

static bool is_scaled_integer(Element type) {
  return type.code == halide_type_uint && type.bits <= 16;
}

static unsigned rescale(uint64_t sample, unsigned from, unsigned to) {
  return (unsigned)((sample * to + from / 2) / from);
}

static int64_t offset_of(const Array *a, int x, int y, int channel) {
  return x * a->stride[IMAGE_X] + y * a->stride[IMAGE_Y] + channel * a->stride[IMAGE_CHANNEL];
}

// Changes a pixel's channels, in place. Grey is the luma of Rec. 601, as in JPEG.
static void set_channels(unsigned pixel[IMAGE_CHANNELS], int from, int to, unsigned full,
                         Losses *losses) {
  unsigned alpha = from % 2 ? full : pixel[from - 1];
  if (from < 3) pixel[1] = pixel[2] = pixel[0];
  if (to < 3) {
    losses->colour |= pixel[0] != pixel[1] || pixel[1] != pixel[2];
    pixel[0] = (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000;
  }
  if (to % 2)
    losses->alpha |= alpha != full;
  else
    pixel[to - 1] = alpha;
}

const char *pixels_from_image(Arena *arena, const Array *image, const Array *array,
                              Losses *losses) {
  unsigned full = full_scale(image->type), fitting = 0;
  uint64_t *elements = arena_array(arena, uint64_t, full + 1);
  for (; fitting <= full; fitting++) {
    Number value = fitting;
    if (element_is_float(array->type)) value /= full;
    if (is_scaled_integer(array->type)) value = rescale(fitting, full, full_scale(array->type));
    if (!element_bits(array->type, value, &elements[fitting])) break;
  }
  int from = image->extent[IMAGE_CHANNEL], to = array->extent[IMAGE_CHANNEL];
  for (int y = 0; y < image->extent[IMAGE_Y]; y++)
    for (int x = 0; x < image->extent[IMAGE_X]; x++) {
      unsigned pixel[IMAGE_CHANNELS] = {0};
      for (int c = 0; c < from; c++)
        pixel[c] = (unsigned)array_load(image, offset_of(image, x, y, c));
      if (from != to) set_channels(pixel, from, to, full, losses);
      for (int c = 0; c < to; c++) {
        if (pixel[c] >= fitting)
          return arena_format(arena, "the value %u at (%d, %d) does not fit in %s", pixel[c], x, y,
                              element_name(arena, array->type));
        array_store(array, offset_of(array, x, y, c), elements[pixel[c]]);
      }
    }
  return NULL;
}

// The fewest bits that a sample needs, up to `most`. Null, or the value that needs more.
static const char *choose_depth(Arena *arena, const Array *array, int most, int *bits) {
  Element type = array->type;
  bool is_scaled = element_is_float(type) || is_scaled_integer(type);
  *bits = is_scaled && type.bits > 8 ? most : 8;
  for (Cursor c = cursor_start(array); !is_scaled && c.left; cursor_step(&c)) {
    Number value = element_value(type, array_load(array, c.offset));
    if (value > UINT8_MAX) *bits = most;
    if (value < 0 || value >= 1 << most)
      return arena_format(arena, "the value %s at (%d, %d) is outside 0 to %d; write a .npy",
                          element_text(arena, type, value), c.at[IMAGE_X], c.at[IMAGE_Y],
                          (1 << most) - 1);
  }
  return NULL;
}

static unsigned sample_of(Element type, uint64_t bits, unsigned full, Losses *losses) {
  if (is_scaled_integer(type)) return rescale(bits, full_scale(type), full);
  if (!element_is_float(type)) return (unsigned)bits;
  double scaled = (double)element_value(type, bits) * full + 0.5;
  if (scaled >= 0 && scaled < full + 1) return (unsigned)scaled;
  losses->clamped++;
  return scaled > 0 ? full : 0;
}

static const char *encode(const Array *image, ColourSpace *colour, Format format, Text *file,
                          Losses *losses) {
  bool is_grey = image->extent[IMAGE_CHANNEL] < 3;
  const Blob *profile = &colour->parts[COLOUR_ICC];
  losses->colour_space = !colour_suit_channels(file->arena, colour, is_grey);
  if (format == FORMAT_JPEG) {
    losses->colour_space |= !colour_make_profile(file->arena, colour, is_grey);
    return jpeg_encode(image, *profile, file);
  }
  bool had_profile = profile->length;
  const char *problem = png_encode(image, colour, file);
  losses->colour_space |= had_profile && !profile->length;
  return problem;
}

const char *pixels_to_file(const Array *array, ColourSpace colour, Format format, Text *file,
                           Losses *losses) {
  Arena *arena = file->arena;
  bool is_png = format == FORMAT_PNG;
  int bits, from = array->extent[IMAGE_CHANNEL], to = is_png ? from : from < 3 ? 1 : 3;
  if (from < 1 || from > IMAGE_CHANNELS)
    return arena_format(arena, "it has %d channels, and an image has 1 to 4; write a .npy", from);
  Array image;
  const char *problem = choose_depth(arena, array, is_png ? 16 : 8, &bits);
  if (!problem)
    problem = image_new(arena, bits, array->extent[IMAGE_X], array->extent[IMAGE_Y], to, &image);
  if (problem) return problem;
  unsigned full = full_scale(image.type);
  for (int y = 0; y < image.extent[IMAGE_Y]; y++)
    for (int x = 0; x < image.extent[IMAGE_X]; x++) {
      unsigned pixel[IMAGE_CHANNELS] = {0};
      for (int c = 0; c < from; c++)
        pixel[c] =
            sample_of(array->type, array_load(array, offset_of(array, x, y, c)), full, losses);
      if (from != to) set_channels(pixel, from, to, full, losses);
      for (int c = 0; c < to; c++) array_store(&image, offset_of(&image, x, y, c), pixel[c]);
    }
  return encode(&image, &colour, format, file, losses);
}
