// Restates a colour space for a file of another format, or with other channels.
#include "compiler/runner/colour.h"

#include <string.h>

static const Curve srgb_curve = {2.4, 1 / 1.055, 1 / 12.92, 0.04045};
static const Primaries srgb_primaries = {{{0.3127, 0.329}, {0.64, 0.33}, {0.3, 0.6}, {0.15, 0.06}}};

bool colour_is_stated(const ColourSpace *space) { return !colour_equal(space, &(ColourSpace){0}); }

bool colour_equal(const ColourSpace *a, const ColourSpace *b) {
  for (int i = 0; i < COLOUR_PARTS; i++) {
    Blob x = a->parts[i], y = b->parts[i];
    if (x.length != y.length || (x.length && memcmp(x.bytes, y.bytes, x.length))) return false;
  }
  return true;
}

ColourSpace colour_copy(Arena *arena, const ColourSpace *space) {
  ColourSpace copy = *space;
  for (Blob *part = copy.parts; part < copy.parts + COLOUR_PARTS; part++)
    if (part->length) part->bytes = arena_copy(arena, part->bytes, part->length);
  return copy;
}

// Greys depend on the curve alone, so that is what the new profile keeps.
bool colour_suit_channels(Arena *arena, ColourSpace *space, bool is_grey) {
  Blob *profile = &space->parts[COLOUR_ICC];
  if (!profile->length || icc_is_for(*profile, is_grey ? "GRAY" : "RGB ")) return true;
  *profile = icc_profile(arena, icc_curve_of(*profile), is_grey ? NULL : &srgb_primaries);
  return profile->length;
}

// The codes are those of ITU-T H.273. No curve describes its two for high dynamic range.
static bool read_cicp(const uint8_t *codes, Primaries *primaries, Curve *curve) {
  static const Primaries
      bt470 = {{{0.3127, 0.329}, {0.64, 0.33}, {0.29, 0.6}, {0.15, 0.06}}},
      bt601 = {{{0.3127, 0.329}, {0.63, 0.34}, {0.31, 0.595}, {0.155, 0.07}}},
      bt2020 = {{{0.3127, 0.329}, {0.708, 0.292}, {0.17, 0.797}, {0.131, 0.046}}},
      dci_p3 = {{{0.314, 0.351}, {0.68, 0.32}, {0.265, 0.69}, {0.15, 0.06}}},
      display_p3 = {{{0.3127, 0.329}, {0.68, 0.32}, {0.265, 0.69}, {0.15, 0.06}}};
  static const Curve bt709 = {1 / 0.45, 1 / 1.099, 1 / 4.5, 0.081}, linear = {1, 1},
                     gamma22 = {2.2, 1}, gamma28 = {2.8, 1};
  static const Primaries *const sets[] = {
      [1] = &srgb_primaries, [5] = &bt470,   [6] = &bt601,      [7] = &bt601,
      [9] = &bt2020,         [11] = &dci_p3, [12] = &display_p3};
  static const Curve *const curves[] = {
      [1] = &bt709,  [4] = &gamma22,     [5] = &gamma28, [6] = &bt709,
      [8] = &linear, [13] = &srgb_curve, [14] = &bt709,  [15] = &bt709};
  bool is_full_range = codes[3];
  if (codes[0] >= COUNT_OF(sets) || codes[1] >= COUNT_OF(curves) || !sets[codes[0]] ||
      !curves[codes[1]] || !is_full_range)
    return false;
  *primaries = *sets[codes[0]];
  *curve = *curves[codes[1]];
  return true;
}

bool colour_make_profile(Arena *arena, ColourSpace *space, bool is_grey) {
  const double unit = 100000;
  Blob *parts = space->parts;
  Primaries primaries = srgb_primaries;
  Curve curve = srgb_curve;
  if (parts[COLOUR_CICP].length) {
    // A profile beside it is there for readers that lack cICP.
    if (!read_cicp(parts[COLOUR_CICP].bytes, &primaries, &curve)) return parts[COLOUR_ICC].length;
  } else if (parts[COLOUR_ICC].length || parts[COLOUR_SRGB].length || !colour_is_stated(space)) {
    return true; // With no profile, a JPEG is taken to be sRGB.
  } else {
    if (parts[COLOUR_GAMA].length)
      curve = (Curve){unit / big_endian_at(parts[COLOUR_GAMA].bytes), 1};
    for (size_t i = 0; i < parts[COLOUR_CHRM].length / 4; i++)
      primaries.xy[i / 2][i % 2] = big_endian_at(parts[COLOUR_CHRM].bytes + 4 * i) / unit;
  }
  parts[COLOUR_ICC] = icc_profile(arena, icc_curve(arena, curve), is_grey ? NULL : &primaries);
  return parts[COLOUR_ICC].length;
}
