// Lesson 5's caller. `weft 5_sharpen.weft -o out` writes both of these headers.
#include "sharpen.h"
#include "weft_runtime.h"

#include <stdio.h>

enum { WIDTH = 6 };

int main(void) {
  float in[WIDTH] = {0.25f, 0.25f, 0.25f, 0.75f, 0.75f, 0.75f};
  const int32_t extents[] = {WIDTH, 1, 1}; // x, y and c.

  // A buffer describes memory: yours, or some that it allocates.
  halide_buffer_t *src = weft_buffer_wrap(in, halide_type_float, 32, 3, extents, NULL);
  halide_buffer_t *dst = weft_buffer_new(halide_type_float, 32, 3, extents);

  // Inputs and then outputs, as declared. A failure prints why, and returns a negative code.
  int code = sharpen(src, 1.0f, dst);

  // For a GPU target, this is also what waits for the result and fetches it.
  const float *out = code ? NULL : weft_buffer_read(dst);
  for (int x = 0; out && x < WIDTH; x++) printf("%.3f%c", out[x], x + 1 < WIDTH ? ' ' : '\n');

  weft_buffer_free(src);
  weft_buffer_free(dst);
  return out ? 0 : 1;
}
