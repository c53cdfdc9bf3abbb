// PNG, through libpng. Samples are taken as they are stored, and the colour space is kept beside
// them.
#include "compiler/runner/formats.h"

#include <png.h>
#include <string.h>

typedef struct Png {
  Arena *arena;
  png_structp png;
  png_infop info;
  const uint8_t *at, *end;
  const char *problem, *warning;
} Png;

// These pass through libpng unread, as it lacks cICP and would change the others to agree.
static const struct {
  char name[5];
  int part;
  size_t length;
} colour_chunks[] = {
    {"cICP", COLOUR_CICP, 4},
    {"sRGB", COLOUR_SRGB, 1},
    {"gAMA", COLOUR_GAMA, 4},
    {"cHRM", COLOUR_CHRM, 32},
};

static void keep_colour_chunks(Png *p) {
  for (int i = 0; i < COUNT_OF(colour_chunks); i++)
    png_set_keep_unknown_chunks(p->png, PNG_HANDLE_CHUNK_ALWAYS,
                                (png_const_bytep)colour_chunks[i].name, 1);
  png_set_option(p->png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
}

static _Noreturn void give_up(Png *p, const char *problem) {
  p->problem = problem;
  png_longjmp(p->png, 1);
}

static void on_read_error(png_structp png, const char *message) {
  Png *p = png_get_error_ptr(png);
  give_up(p, arena_format(p->arena, "the PNG is damaged: %s", message));
}

static void on_read_warning(png_structp png, const char *message) {
  Png *p = png_get_error_ptr(png);
  // libpng lets a wrong checksum of the pixels pass once it has read them all.
  if (strstr(message, "incorrect data check")) on_read_error(png, message);
  // Faulty profiles are common, and viewers pass over them too.
  if (strstr(message, "iCCP: ") && !strstr(message, "CRC")) return;
  if (!p->warning) p->warning = arena_format(p->arena, "%s", message);
}

static void read_bytes(png_structp png, png_bytep bytes, size_t length) {
  Png *p = png_get_io_ptr(png);
  if (length > (size_t)(p->end - p->at)) give_up(p, "the PNG is cut short");
  memcpy(bytes, p->at, length);
  p->at += length;
}

static uint8_t *row_of(const Array *image, int y) {
  return image->data + y * image->stride[IMAGE_Y] * element_bytes(image->type);
}

static void read_colour(Png *p, ColourSpace *colour) {
  png_unknown_chunkp chunks;
  for (int n = png_get_unknown_chunks(p->png, p->info, &chunks); n--;)
    for (int i = 0; i < COUNT_OF(colour_chunks); i++)
      if (!strcmp((const char *)chunks[n].name, colour_chunks[i].name) &&
          chunks[n].size == colour_chunks[i].length)
        colour->parts[colour_chunks[i].part] =
            (Blob){arena_copy(p->arena, chunks[n].data, chunks[n].size), chunks[n].size};
  png_charp name;
  int compression;
  png_bytep profile;
  png_uint_32 length;
  if (png_get_iCCP(p->png, p->info, &name, &compression, &profile, &length))
    colour->parts[COLOUR_ICC] = icc_read(p->arena, profile, length);
}

static void read_image(Png *p, Decoded *decoded) {
  Array *image = &decoded->array;
  if (setjmp(png_jmpbuf(p->png))) return;
  png_set_read_fn(p->png, p, read_bytes);
  png_set_user_limits(p->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); // image_new has the limit.
  // Text and the like are skipped unread, as faults in them are common and do no harm.
  png_set_keep_unknown_chunks(p->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
  png_set_keep_unknown_chunks(p->png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf\0iCCP",
                              2);
  keep_colour_chunks(p);
  png_read_info(p->png, p->info);
  read_colour(p, &decoded->colour);

  int colour = png_get_color_type(p->png, p->info);
  bool has_alpha = colour & PNG_COLOR_MASK_ALPHA || png_get_valid(p->png, p->info, PNG_INFO_tRNS);
  p->problem =
      image_new(p->arena, png_get_bit_depth(p->png, p->info) == 16 ? 16 : 8,
                png_get_image_width(p->png, p->info), png_get_image_height(p->png, p->info),
                (colour & PNG_COLOR_MASK_COLOR ? 3 : 1) + has_alpha, image);
  if (p->problem) return;
  png_set_expand(p->png); // Palettes, samples of fewer than 8 bits, and a transparent colour.
  int passes = png_set_interlace_handling(p->png);
  png_read_update_info(p->png, p->info);
  if (png_get_rowbytes(p->png, p->info) != (size_t)(row_of(image, 1) - image->data))
    give_up(p, "the PNG is damaged: its header contradicts itself");
  for (int pass = 0; pass < passes; pass++)
    for (int y = 0; y < image->extent[IMAGE_Y]; y++) png_read_row(p->png, row_of(image, y), NULL);
  png_read_end(p->png, p->info);

  png_uint_32 length;
  png_bytep exif;
  if (png_get_eXIf_1(p->png, p->info, &length, &exif)) image_set_upright(image, exif, length);
}

const char *png_decode(Arena *arena, const uint8_t *bytes, size_t length, Decoded *decoded) {
  Png p = {arena, .at = bytes, .end = bytes + length};
  p.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &p, on_read_error, on_read_warning);
  p.info = png_create_info_struct(p.png);
  if (!p.info) p.problem = "libpng could not start";
  if (p.info) read_image(&p, decoded);
  png_destroy_read_struct(&p.png, &p.info, NULL);
  decoded->warning = p.warning;
  return p.problem;
}

static void on_write_error(png_structp png, const char *message) {
  Png *p = png_get_error_ptr(png);
  give_up(p, arena_format(p->arena, "%s", message));
}

static void write_bytes(png_structp png, png_bytep bytes, size_t length) {
  text_append(png_get_io_ptr(png), bytes, length);
}

static void flush_nothing(png_structp png) { (void)png; }

static void ignore_warning(png_structp png, const char *message) { (void)png, (void)message; }

static void set_colour(Png *p, ColourSpace *colour) {
  keep_colour_chunks(p);
  for (int i = 0; i < COUNT_OF(colour_chunks); i++) {
    Blob data = colour->parts[colour_chunks[i].part];
    png_unknown_chunk chunk = {
        .data = (png_bytep)data.bytes, .size = data.length, .location = PNG_HAVE_IHDR};
    memcpy(chunk.name, colour_chunks[i].name, sizeof chunk.name);
    if (data.length) png_set_unknown_chunks(p->png, p->info, &chunk, 1);
  }
  Blob *profile = &colour->parts[COLOUR_ICC];
  if (!profile->length) return;
  png_set_benign_errors(p->png,
                        true); // A profile that it finds fault with must not cost the picture.
  png_set_iCCP(p->png, p->info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, profile->bytes,
               (png_uint_32)profile->length);
  if (!png_get_valid(p->png, p->info, PNG_INFO_iCCP)) *profile = (Blob){0};
}

static void write_image(Png *p, const Array *image, ColourSpace *colour, Text *file) {
  static const int colours[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGB_ALPHA};
  if (setjmp(png_jmpbuf(p->png))) return;
  png_set_write_fn(p->png, file, write_bytes, flush_nothing);
  png_set_user_limits(p->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  // With libpng's defaults, compressing takes far longer than compiling and running.
  png_set_compression_level(p->png, 1);
  png_set_filter(p->png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
  png_set_IHDR(p->png, p->info, (png_uint_32)image->extent[IMAGE_X],
               (png_uint_32)image->extent[IMAGE_Y], image->type.bits,
               colours[image->extent[IMAGE_CHANNEL] - 1], PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
  set_colour(p, colour);
  png_write_info(p->png, p->info);
  for (int y = 0; y < image->extent[IMAGE_Y]; y++) png_write_row(p->png, row_of(image, y));
  png_write_end(p->png, NULL);
}

const char *png_encode(const Array *image, ColourSpace *colour, Text *file) {
  Png p = {file->arena};
  p.png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &p, on_write_error, ignore_warning);
  p.info = png_create_info_struct(p.png);
  if (!p.info) p.problem = "libpng could not start";
  if (p.info) write_image(&p, image, colour, file);
  png_destroy_write_struct(&p.png, &p.info);
  return p.problem;
}
