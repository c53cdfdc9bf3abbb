// A profile is a header, a count of tags, each tag's name, offset and length, and their data.
#include "compiler/runner/icc.h"

#include <math.h>
#include <string.h>

enum { SPACE_AT = 16, CONNECTION_AT = 20, MAGIC_AT = 36, WHITE_AT = 68, COUNT_AT = 128 };
enum { TABLE_AT = 132, ENTRY_BYTES = 12, LARGEST_FIXED = 32767 };

static const double d50[3] = {0.9642, 1, 0.8249};

Blob icc_read(Arena *arena, const uint8_t *bytes, size_t length) {
  if (length < TABLE_AT || memcmp(bytes + MAGIC_AT, "acsp", 4)) return (Blob){0};
  size_t stated = big_endian_at(bytes);
  if (stated < TABLE_AT || stated > length) return (Blob){0};
  return (Blob){arena_copy(arena, bytes, stated), stated};
}

bool icc_is_for(Blob profile, const char *space) {
  return !memcmp(profile.bytes + SPACE_AT, space, 4);
}

Blob icc_curve_of(Blob profile) {
  // Otherwise the curve gives lightness, and not light.
  if (memcmp(profile.bytes + CONNECTION_AT, "XYZ ", 4)) return (Blob){0};
  const char *name = icc_is_for(profile, "GRAY") ? "kTRC" : "gTRC";
  size_t end = TABLE_AT + (size_t)big_endian_at(profile.bytes + COUNT_AT) * ENTRY_BYTES;
  for (size_t at = TABLE_AT; end <= profile.length && at < end; at += ENTRY_BYTES) {
    const uint8_t *entry = profile.bytes + at;
    size_t offset = big_endian_at(entry + 4), length = big_endian_at(entry + 8);
    if (!memcmp(entry, name, 4) && offset + length <= profile.length)
      return (Blob){profile.bytes + offset, length};
  }
  return (Blob){0};
}

static Blob blob_of(const Text *text) { return (Blob){(const uint8_t *)text->bytes, text->length}; }

static void add_word(Text *text, size_t word) {
  uint8_t bytes[] = {(uint8_t)(word >> 24), (uint8_t)(word >> 16), (uint8_t)(word >> 8),
                     (uint8_t)word};
  text_append(text, bytes, sizeof bytes);
}

static void add_fixed(Text *text, const double *numbers, int count) {
  for (int i = 0; i < count; i++) add_word(text, (uint32_t)lround(numbers[i] * 65536));
}

static void pad_to(Text *text, size_t length) {
  while (text->length < length) text_append(text, "", 1);
}

static Text start_tag(Arena *arena, const char *type) {
  Text tag = {arena};
  text_add(&tag, type);
  add_word(&tag, 0);
  return tag;
}

Blob icc_curve(Arena *arena, Curve c) {
  enum { POWER_WITH_A_LINEAR_START = 3 };
  if (!(c.gamma < LARGEST_FIXED)) return (Blob){0};
  Text tag = start_tag(arena, "para");
  add_word(&tag, POWER_WITH_A_LINEAR_START << 16);
  add_fixed(&tag, (double[]){c.gamma, c.a, 1 - c.a, c.slope, c.knee}, 5);
  return blob_of(&tag);
}

static Blob numbers_tag(Arena *arena, const char *type, const double *numbers, int count) {
  Text tag = start_tag(arena, type);
  add_fixed(&tag, numbers, count);
  return blob_of(&tag);
}

static Blob text_tag(Arena *arena, const char *words) {
  enum { RECORD_BYTES = 12, WORDS_AT = 28 };
  Text tag = start_tag(arena, "mluc");
  add_word(&tag, 1);
  add_word(&tag, RECORD_BYTES);
  text_add(&tag, "enUS");
  add_word(&tag, 2 * strlen(words));
  add_word(&tag, WORDS_AT);
  for (; *words; words++) text_append(&tag, (char[]){0, *words}, 2);
  return blob_of(&tag);
}

typedef struct Matrix {
  double at[9]; // Row by row.
} Matrix;

static Matrix times(Matrix a, Matrix b) {
  Matrix product = {0};
  for (int i = 0; i < 9; i++)
    for (int k = 0; k < 3; k++) product.at[i] += a.at[i / 3 * 3 + k] * b.at[k * 3 + i % 3];
  return product;
}

static double cofactor(Matrix m, int row, int column) {
  int r = (row + 1) % 3 * 3, s = (row + 2) % 3 * 3, c = (column + 1) % 3, d = (column + 2) % 3;
  return m.at[r + c] * m.at[s + d] - m.at[r + d] * m.at[s + c];
}

static Matrix inverse(Matrix m) {
  double determinant = 0;
  for (int c = 0; c < 3; c++) determinant += m.at[c] * cofactor(m, 0, c);
  Matrix result;
  for (int i = 0; i < 9; i++) result.at[i] = cofactor(m, i % 3, i / 3) / determinant;
  return result;
}

// The product of the matrix and the vector, along a diagonal.
static Matrix diagonal(Matrix m, const double v[3]) {
  Matrix result = {0};
  for (int i = 0; i < 9; i++) result.at[i / 3 * 4] += m.at[i] * v[i % 3];
  return result;
}

static bool fits(Matrix m) {
  for (int i = 0; i < 9; i++)
    if (!(fabs(m.at[i]) < LARGEST_FIXED)) return false;
  return true;
}

typedef struct Tag {
  const char *name;
  Blob data;
} Tag;

typedef Vec(Tag) Tags;

// A profile's colours are in XYZ under the white D50, to which Bradford's matrix adapts them.
static bool add_colours(Arena *arena, const Primaries *p, Blob curve, Tags *tags) {
  static const Matrix bradford = {
      {0.8951, 0.2664, -0.1614, -0.7502, 1.7135, 0.0367, 0.0389, -0.0685, 1.0296}};
  static const char *const names[][2] = {{"rXYZ", "rTRC"}, {"gXYZ", "gTRC"}, {"bXYZ", "bTRC"}};
  double x = p->xy[0][0], y = p->xy[0][1], white[] = {x / y, 1, (1 - x - y) / y};
  Matrix colours;
  for (int c = 0; c < 3; c++) {
    colours.at[c] = p->xy[c + 1][0];
    colours.at[3 + c] = p->xy[c + 1][1];
    colours.at[6 + c] = 1 - p->xy[c + 1][0] - p->xy[c + 1][1];
  }
  Matrix gains = times(diagonal(bradford, d50), inverse(diagonal(bradford, white)));
  Matrix adaptation = times(inverse(bradford), times(gains, bradford));
  colours = times(adaptation, times(colours, diagonal(inverse(colours), white)));
  if (!fits(colours) || !fits(adaptation)) return false;
  vec_push(arena, tags, {"chad", numbers_tag(arena, "sf32", adaptation.at, 9)});
  for (int c = 0; c < 3; c++) {
    double xyz[] = {colours.at[c], colours.at[3 + c], colours.at[6 + c]};
    vec_push(arena, tags, {names[c][0], numbers_tag(arena, "XYZ ", xyz, 3)});
    vec_push(arena, tags, {names[c][1], curve});
  }
  return true;
}

Blob icc_profile(Arena *arena, Blob curve, const Primaries *primaries) {
  Tags tags = {0};
  vec_push(arena, &tags, {"desc", text_tag(arena, "As in the picture that Weft read")});
  vec_push(arena, &tags, {"cprt", text_tag(arena, "No copyright")});
  vec_push(arena, &tags, {"wtpt", numbers_tag(arena, "XYZ ", d50, 3)});
  if (!primaries) vec_push(arena, &tags, {"kTRC", curve});
  if (!curve.length || (primaries && !add_colours(arena, primaries, curve, &tags)))
    return (Blob){0};

  Text table = {arena}, data = {arena}, profile = {arena};
  size_t data_at = TABLE_AT + (size_t)tags.count * ENTRY_BYTES;
  add_word(&table, (size_t)tags.count);
  vec_each (tag, tags) {
    text_add(&table, tag->name);
    add_word(&table, data_at + data.length);
    add_word(&table, tag->data.length);
    text_append(&data, tag->data.bytes, tag->data.length);
    pad_to(&data, (data.length + 3) / 4 * 4);
  }
  add_word(&profile, data_at + data.length);
  add_word(&profile, 0);
  add_word(&profile, 0x04400000); // The version.
  text_format(&profile, "mntr%sXYZ ", primaries ? "RGB " : "GRAY");
  add_word(&profile, 2000 << 16 | 1); // A fixed date, so that a run gives the same bytes again.
  add_word(&profile, 1 << 16);
  pad_to(&profile, MAGIC_AT);
  text_add(&profile, "acsp");
  pad_to(&profile, WHITE_AT);
  add_fixed(&profile, d50, 3);
  pad_to(&profile, COUNT_AT);
  text_append(&profile, table.bytes, table.length);
  text_append(&profile, data.bytes, data.length);
  return blob_of(&profile);
}
