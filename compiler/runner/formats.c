// Tells formats apart, and holds what the two image formats share.
#include "compiler/runner/formats.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { HEAD_BYTES = 32 };

static const struct {
  const char *magic;
  size_t at;
  Format format;
  const char *name;
} kinds[] = {
    {"\x89PNG", 0, FORMAT_PNG},
    {"\xff\xd8\xff", 0, FORMAT_JPEG},
    {"\x93NUMPY", 0, FORMAT_NPY},
    {"GIF8", 0, .name = "a GIF image"},
    {"WEBP", 8, .name = "a WebP image"},
    {"ftyp", 4, .name = "a HEIC or AVIF image, or a video"},
    {"II*", 0, .name = "a TIFF image"},
    {"BM", 0, .name = "a BMP image"},
    {"%PDF", 0, .name = "a PDF"},
    {"PK\3\4", 0, .name = "a zip archive, as .npz is (numpy.save writes one array as .npy)"},
    {"\x1f\x8b", 0, .name = "compressed with gzip"},
    {"version https://git-lfs", 0, .name = "a Git LFS pointer (`git lfs pull` fetches the file)"},
    {"<", 0, .name = "HTML or XML"},
};

static const char *identify(Arena *arena, const uint8_t *head, size_t length, Format *format) {
  if (!length) return "it is empty";
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    size_t size = strlen(kinds[i].magic);
    if (length < kinds[i].at + size || memcmp(head + kinds[i].at, kinds[i].magic, size)) continue;
    *format = kinds[i].format;
    return *format ? NULL : arena_format(arena, "it is %s, not PNG, JPEG or .npy", kinds[i].name);
  }
  return "it is not a PNG, JPEG or .npy file";
}

// The head is judged first, so that a large file of another kind is refused at once.
static const char *read_stream(FILE *stream, Text *file, Format *format) {
  char chunk[1 << 16];
  size_t length = fread(chunk, 1, HEAD_BYTES, stream);
  if (ferror(stream)) return strerror(errno);
  const char *problem = identify(file->arena, (const uint8_t *)chunk, length, format);
  if (problem) return problem;
  struct stat status;
  if (!fstat(fileno(stream), &status) && S_ISREG(status.st_mode)) {
    file->capacity = (size_t)status.st_size + 2;
    file->bytes = arena_alloc(file->arena, file->capacity);
  }
  for (; length; length = fread(chunk, 1, sizeof chunk, stream)) text_append(file, chunk, length);
  return ferror(stream) ? strerror(errno) : NULL;
}

const char *format_read(Arena *arena, const char *path, Decoded *decoded) {
  *decoded = (Decoded){0};
  FILE *stream = fopen(path, "rbe");
  if (!stream) return strerror(errno);
  Text file = {arena};
  const char *problem = read_stream(stream, &file, &decoded->format);
  fclose(stream);
  if (problem) return problem;
  const uint8_t *bytes = (const uint8_t *)file.bytes;
  switch (decoded->format) {
  case FORMAT_PNG: return png_decode(arena, bytes, file.length, decoded);
  case FORMAT_JPEG: return jpeg_decode(arena, bytes, file.length, decoded);
  default: return npy_decode(arena, bytes, file.length, decoded);
  }
}

Format format_for_name(const char *path) {
  const char *dot = strrchr(path, '.');
  if (!dot) return FORMAT_UNKNOWN;
  if (!strcasecmp(dot, ".png")) return FORMAT_PNG;
  if (!strcasecmp(dot, ".jpg") || !strcasecmp(dot, ".jpeg")) return FORMAT_JPEG;
  return !strcasecmp(dot, ".npy") ? FORMAT_NPY : FORMAT_UNKNOWN;
}

const char *image_new(Arena *arena, int bits, int64_t width, int64_t height, int channels,
                      Array *image) {
  if (width < 1 || height < 1 || width * height > IMAGE_PIXELS)
    return arena_format(arena, "it has %lldx%lld pixels, and an image has from 1 to %d",
                        (long long)width, (long long)height, IMAGE_PIXELS);
  *image = (Array){.type = ELEMENT(uint, (uint8_t)bits),
                   .dimensions = IMAGE_DIMENSIONS,
                   .extent = {(int32_t)width, (int32_t)height, channels},
                   .stride = {channels, width * channels, 1},
                   .big_endian = true};
  array_allocate(arena, image);
  return NULL;
}

typedef struct Exif {
  const uint8_t *bytes;
  size_t length;
} Exif;

// Zero past the end.
static size_t exif_number(Exif exif, size_t at, size_t size) {
  size_t value = 0;
  for (size_t i = 0; i < size && at + size <= exif.length; i++)
    value = value << 8 | exif.bytes[at + (exif.bytes[0] == 'M' ? i : size - 1 - i)];
  return value;
}

// Exif data is a TIFF header and directories of 12-byte entries.
static size_t orientation_in(Exif exif) {
  enum { TIFF_MAGIC = 42, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112 };
  if (exif_number(exif, 2, 2) != TIFF_MAGIC) return 0;
  size_t directory = exif_number(exif, 4, 4), count = exif_number(exif, directory, 2);
  for (size_t i = 0, at = directory + 2; i < count; i++, at += ENTRY_BYTES)
    if (exif_number(exif, at, 2) == ORIENTATION_TAG) return exif_number(exif, at + 8, 2);
  return 0;
}

static void mirror(Array *image, int d) {
  image->data += image->stride[d] * (image->extent[d] - 1) * element_bytes(image->type);
  image->stride[d] = -image->stride[d];
}

void image_set_upright(Array *image, const uint8_t *exif, size_t length) {
  size_t orientation = orientation_in((Exif){exif, length});
  if (orientation < 2 || orientation > 8) return;
  if (orientation >= 5) {
    Array stored = *image;
    for (int d = IMAGE_X; d <= IMAGE_Y; d++) {
      image->extent[d] = stored.extent[!d];
      image->stride[d] = stored.stride[!d];
    }
  }
  size_t turn = (orientation - 1) % 4;
  if (turn == 1 || turn == 2) mirror(image, IMAGE_X);
  if (turn == 2 || turn == 3) mirror(image, IMAGE_Y);
}
