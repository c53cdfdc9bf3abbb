// Brightens a row of four pixels, and prints it.
#include "brighten.h"
#include "weft_runtime.h"

#include <stdio.h>

int main(void) {
  uint8_t pixels[4] = {10, 20, 30, 200};
  int32_t extents[2] = {4, 1};
  halide_buffer_t *src = weft_buffer_wrap(pixels, halide_type_uint, 8, 2, extents, NULL);
  halide_buffer_t *dst = weft_buffer_new(halide_type_uint, 8, 2, extents);
  const uint8_t *result = src && dst && !brighten(src, dst) ? weft_buffer_read(dst) : NULL;
  if (result) printf("%d %d %d %d\n", result[0], result[1], result[2], result[3]);
  weft_buffer_free(src);
  weft_buffer_free(dst);
  return !result;
}
