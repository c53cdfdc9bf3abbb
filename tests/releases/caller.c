// Calls a release's library of stored.weft, and then today's, on the same buffers.
#include "weft_runtime.h"

#include <stdio.h>

typedef int Pipeline(halide_buffer_t *src, int32_t gain, halide_buffer_t *dst);
Pipeline stored;
__attribute__((weak)) Pipeline fresh;

enum { WIDTH = 3, HEIGHT = 2 };

static void call(Pipeline *pipeline, halide_buffer_t *src, halide_buffer_t *dst) {
  int code = pipeline(src, 10, dst);
  const int32_t *values = code ? NULL : weft_buffer_read(dst);
  for (int i = 0; values && i < WIDTH * HEIGHT; i++) printf("%d ", values[i]);
  printf("(%d)\n", code);
}

int main(void) {
  const int32_t extents[] = {WIDTH, HEIGHT};
  halide_buffer_t *src = weft_buffer_new(halide_type_int, 32, 2, extents);
  halide_buffer_t *dst = weft_buffer_new(halide_type_int, 32, 2, extents);
  for (int first = 1; first >= -1; first -= 2) {
    int32_t *samples = weft_buffer_write(src);
    for (int i = 0; i < WIDTH * HEIGHT; i++) samples[i] = first + i;
    call(stored, src, dst);
    if (fresh) call(fresh, src, dst);
  }
  weft_buffer_free(src);
  weft_buffer_free(dst);
  return 0;
}
