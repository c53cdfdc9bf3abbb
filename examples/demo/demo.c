// Smooths a PNG or a JPEG with the bilateral grid in examples/apps, and shows how a pipeline is
// called from C.
//
//   demo FOLDER [IMAGE]
#include "bilateral_grid.h"
#include "weft_runtime.h"

// Only for reading and writing the images.
#include "compiler/files.h"
#include "compiler/runner/pixels.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CHANNELS = 4, COLOURS = 3, TIMED_CALLS = 5 };

static const float edge_threshold = 0.1f;

typedef struct Image {
  int width, height;
  uint8_t *pixels; // Red, green, blue and alpha.
  ColourSpace colour;
} Image;

static bool fail(const char *subject, const char *reason) {
  fprintf(stderr, "demo: %s: %s\n", subject, reason);
  return false;
}

static Array view_of(const Image *image) {
  return (Array){.type = ELEMENT(uint, 8),
                 .dimensions = IMAGE_DIMENSIONS,
                 .extent = {image->width, image->height, CHANNELS},
                 .stride = {CHANNELS, (int64_t)CHANNELS * image->width, 1},
                 .data = image->pixels};
}

static const char *path_of(Arena *arena, const char *folder, const char *name) {
  return arena_format(arena, "%s/%s.png", folder, name);
}

static bool read_image(Arena *arena, const char *folder, const char *path, Image *image) {
  if (is_same_file(arena, path, path_of(arena, folder, "smoothed")))
    return fail(path, "the result would replace it, so give a copy");
  Decoded file;
  const char *problem = format_read(arena, path, &file);
  if (!problem && file.format == FORMAT_NPY) problem = "it is not an image";
  if (problem) return fail(path, problem);
  *image = (Image){file.array.extent[IMAGE_X], file.array.extent[IMAGE_Y], .colour = file.colour};
  image->pixels = arena_alloc(arena, (size_t)image->width * (size_t)image->height * CHANNELS);
  Array view = view_of(image);
  problem = pixels_from_image(arena, &file.array, &view, &(Losses){0});
  return !problem || fail(path, problem);
}

static bool write_image(Arena *arena, const char *folder, const char *name, const Image *image) {
  const char *path = path_of(arena, folder, name);
  Array view = view_of(image);
  Text png = {arena}, reason = {arena};
  Losses losses = {0};
  const char *problem = pixels_to_file(&view, image->colour, FORMAT_PNG, &png, &losses);
  if (problem) return fail(path, problem);
  if (losses.colour_space)
    puts("A PNG cannot hold the input's colour space, so it may look different");
  if (!files_save(&(NewFile){path, png.bytes, png.length}, 1, &reason))
    return fail(folder, text_string(&reason));
  printf("The %s image is %s\n", name, path);
  return true;
}

// Rings with sharp edges, under noise.
static bool draw_image(Arena *arena, Image *image) {
  enum { WIDTH = 1920, HEIGHT = 1080, RING = 120, NOISE = 32 };
  static const uint8_t palette[][COLOURS] = {{200, 60, 40}, {40, 130, 200}, {120, 200, 120}};
  *image = (Image){WIDTH, HEIGHT, arena_alloc(arena, (size_t)WIDTH * HEIGHT * CHANNELS)};
  uint8_t *out = image->pixels;
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      int ring = (int)hypot(x - WIDTH / 2.0, y - HEIGHT / 2.0) / RING;
      for (int c = 0; c < COLOURS; c++)
        *out++ = (uint8_t)(palette[ring % 3][c] + rand() % NOISE - NOISE / 2);
      *out++ = 255;
    }
  return true;
}

static double now(void) {
  struct timespec t;
  timespec_get(&t, TIME_UTC);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

// Lowers `best` to the time of the quickest call. The runtime reports what fails.
static bool smooth_channel(Image *image, int channel, halide_buffer_t *src, halide_buffer_t *dst,
                           double *best) {
  size_t count = (size_t)image->width * (size_t)image->height;
  float *in = weft_buffer_write(src);
  if (!in) return false;
  for (size_t i = 0; i < count; i++) in[i] = image->pixels[i * CHANNELS + channel] / 255.0f;
  for (int i = 0; i < TIMED_CALLS; i++) {
    double start = now();
    if (bilateral_grid(src, edge_threshold, dst)) return false;
    // On a GPU the call only queues the work.
    if (dst->device && halide_device_sync(NULL, dst)) return false;
    *best = fmin(*best, now() - start);
  }
  const float *out = weft_buffer_read(dst);
  if (!out) return false;
  for (size_t i = 0; i < count; i++)
    image->pixels[i * CHANNELS + channel] = (uint8_t)lrintf(255 * fminf(fmaxf(out[i], 0), 1));
  return true;
}

static bool smooth(Image *image) {
  const int32_t extents[] = {image->width, image->height};
  halide_buffer_t *src = weft_buffer_new(halide_type_float, 32, 2, extents);
  halide_buffer_t *dst = weft_buffer_new(halide_type_float, 32, 2, extents);
  double best = INFINITY;
  bool ok = src && dst;
  for (int c = 0; ok && c < COLOURS; c++) ok = smooth_channel(image, c, src, dst, &best);
  if (ok)
    printf("Smoothed %dx%d pixels on the %s in %.2f ms a channel\nThe target was %s\n",
           image->width, image->height, dst->device ? "GPU" : "CPU", best * 1e3,
           bilateral_grid_target(NULL));
  weft_buffer_free(src);
  weft_buffer_free(dst);
  return ok;
}

int main(int argc, char **argv) {
  if (argc < 2 || argc > 3) {
    fputs("Usage: demo FOLDER [IMAGE]\n", stderr);
    return 2;
  }
  Arena arena = {0};
  Image image = {0};
  bool ok = argc == 3 ? read_image(&arena, argv[1], argv[2], &image)
                      : draw_image(&arena, &image) && write_image(&arena, argv[1], "noisy", &image);
  ok = ok && smooth(&image) && write_image(&arena, argv[1], "smoothed", &image);
  arena_release(&arena);
  return ok ? 0 : 1;
}
