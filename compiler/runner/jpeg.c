// JPEG, through libjpeg: baseline and progressive; grey, colour and CMYK.
#include "compiler/runner/formats.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum { QUALITY = 95, MOST_SCANS = 500, EXIF_MARKER = JPEG_APP0 + 1, ICC_MARKER = JPEG_APP0 + 2 };

typedef struct Jpeg {
  struct jpeg_error_mgr errors; // First, since this is all that the callbacks are given.
  struct jpeg_progress_mgr progress;
  Arena *arena;
  jmp_buf escape;
  const char *problem, *warning;
} Jpeg;

static _Noreturn void give_up(j_common_ptr codec, const char *problem) {
  Jpeg *j = (Jpeg *)codec->err;
  j->problem = problem;
  longjmp(j->escape, 1);
}

static const char *message_of(j_common_ptr codec, const char *prefix) {
  char message[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, message);
  return arena_format(((Jpeg *)codec->err)->arena, "%s%s", prefix, message);
}

static void on_error(j_common_ptr codec) {
  int code = codec->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JERR_INPUT_EOF) give_up(codec, "the JPEG is cut short");
  bool is_rare = code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED;
  give_up(codec, message_of(codec, !codec->is_decompressor ? ""
                                   : is_rare ? "libjpeg cannot read this kind of JPEG: "
                                             : "the JPEG is damaged: "));
}

// After most warnings libjpeg makes pixels up, so they are errors here.
static void on_message(j_common_ptr codec, int level) {
  Jpeg *j = (Jpeg *)codec->err;
  int code = codec->err->msg_code;
  if (level >= 0 || code == JWRN_BOGUS_ICC) return; // Viewers pass over a faulty profile too.
  if (code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
      code != JWRN_NOT_SEQUENTIAL)
    on_error(codec);
  if (!j->warning) j->warning = message_of(codec, "");
}

// Each scan costs a pass over the image, however few bytes it has.
static void on_progress(j_common_ptr codec) {
  if (((j_decompress_ptr)codec)->input_scan_number > MOST_SCANS)
    give_up(codec, arena_format(((Jpeg *)codec->err)->arena, "the JPEG has more than %d scans",
                                MOST_SCANS));
}

static struct jpeg_error_mgr *handlers(Jpeg *j) {
  jpeg_std_error(&j->errors);
  j->errors.error_exit = on_error;
  j->errors.emit_message = on_message;
  return &j->errors;
}

// In place, leaving the fourth sample of each pixel unused. Files store the inks inverted.
static void inks_to_colours(Array *image) {
  uint8_t *end = image->data + array_count(image);
  for (uint8_t *pixel = image->data; pixel < end; pixel += 4)
    for (int c = 0; c < 3; c++) pixel[c] = (uint8_t)((pixel[c] * pixel[3] + 127) / 255);
  image->extent[IMAGE_CHANNEL] = 3;
}

static Blob read_profile(Jpeg *j, j_decompress_ptr codec) {
  JOCTET *bytes;
  unsigned length;
  if (!jpeg_read_icc_profile(codec, &bytes, &length)) return (Blob){0};
  Blob profile = icc_read(j->arena, bytes, length);
  free(bytes);
  return profile;
}

static void read_image(Jpeg *j, j_decompress_ptr codec, const uint8_t *bytes, size_t length,
                       Decoded *decoded) {
  Array *image = &decoded->array;
  if (setjmp(j->escape)) return;
  jpeg_create_decompress(codec);
  j->progress.progress_monitor = on_progress;
  codec->progress = &j->progress;
  jpeg_mem_src(codec, bytes, length);
  jpeg_save_markers(codec, EXIF_MARKER, 0xffff);
  jpeg_save_markers(codec, ICC_MARKER, 0xffff);
  jpeg_read_header(codec, TRUE);
  decoded->colour.parts[COLOUR_ICC] = read_profile(j, codec);
  if (codec->out_color_space == JCS_UNKNOWN)
    give_up((j_common_ptr)codec, "the JPEG is not grey, colour or CMYK");
  j->problem =
      image_new(j->arena, 8, codec->image_width, codec->image_height, codec->num_components, image);
  if (j->problem) return;
  jpeg_start_decompress(codec);
  while (codec->output_scanline < codec->output_height)
    jpeg_read_scanlines(
        codec, &(JSAMPROW){image->data + codec->output_scanline * image->stride[IMAGE_Y]}, 1);
  if (codec->out_color_space == JCS_CMYK) inks_to_colours(image);
  static const char exif[] = "Exif\0";
  for (jpeg_saved_marker_ptr m = codec->marker_list; m; m = m->next) {
    if (m->data_length < sizeof exif || memcmp(m->data, exif, sizeof exif)) continue;
    image_set_upright(image, m->data + sizeof exif, m->data_length - sizeof exif);
    break;
  }
  jpeg_finish_decompress(codec);
}

const char *jpeg_decode(Arena *arena, const uint8_t *bytes, size_t length, Decoded *decoded) {
  Jpeg j = {.arena = arena};
  struct jpeg_decompress_struct codec = {.err = handlers(&j)};
  read_image(&j, &codec, bytes, length, decoded);
  jpeg_destroy_decompress(&codec);
  decoded->warning = j.warning;
  return j.problem;
}

typedef struct Sink {
  struct jpeg_destination_mgr manager; // First, likewise.
  Text *file;
  JOCTET chunk[1 << 14];
} Sink;

static void start_chunk(j_compress_ptr codec) {
  Sink *sink = (Sink *)codec->dest;
  sink->manager.next_output_byte = sink->chunk;
  sink->manager.free_in_buffer = sizeof sink->chunk;
}

static boolean write_full_chunk(j_compress_ptr codec) {
  Sink *sink = (Sink *)codec->dest;
  text_append(sink->file, sink->chunk, sizeof sink->chunk);
  start_chunk(codec);
  return TRUE;
}

static void write_last_chunk(j_compress_ptr codec) {
  Sink *sink = (Sink *)codec->dest;
  text_append(sink->file, sink->chunk, sizeof sink->chunk - sink->manager.free_in_buffer);
}

static void write_image(Jpeg *j, j_compress_ptr codec, const Array *image, Blob profile,
                        Sink *sink) {
  if (setjmp(j->escape)) return;
  jpeg_create_compress(codec);
  codec->dest = &sink->manager;
  codec->image_width = (JDIMENSION)image->extent[IMAGE_X];
  codec->image_height = (JDIMENSION)image->extent[IMAGE_Y];
  codec->input_components = image->extent[IMAGE_CHANNEL];
  codec->in_color_space = codec->input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(codec);
  jpeg_set_quality(codec, QUALITY, TRUE);
  // Colour keeps its full resolution, since the result is there to be looked at closely.
  codec->comp_info[0].h_samp_factor = codec->comp_info[0].v_samp_factor = 1;
  jpeg_start_compress(codec, TRUE);
  if (profile.length) jpeg_write_icc_profile(codec, profile.bytes, (unsigned)profile.length);
  while (codec->next_scanline < codec->image_height)
    jpeg_write_scanlines(
        codec, &(JSAMPROW){image->data + codec->next_scanline * image->stride[IMAGE_Y]}, 1);
  jpeg_finish_compress(codec);
}

const char *jpeg_encode(const Array *image, Blob profile, Text *file) {
  Jpeg j = {.arena = file->arena};
  Sink sink = {{NULL, 0, start_chunk, write_full_chunk, write_last_chunk}, file};
  struct jpeg_compress_struct codec = {.err = handlers(&j)};
  write_image(&j, &codec, image, profile, &sink);
  jpeg_destroy_compress(&codec);
  return j.problem;
}
