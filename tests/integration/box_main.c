// A caller of the README's pipeline.
#include "weft_runtime.h"

int box(halide_buffer_t *src, halide_buffer_t *dst);

int main(void) {
  uint8_t in[] = {0, 90, 0}, out[3] = {0};
  halide_dimension_t shape[] = {{0, 3, 1}, {0, 1, 3}};
  halide_buffer_t src = {
      .host = in, .type = {halide_type_uint, 8, 1}, .dimensions = 2, .dim = shape};
  halide_buffer_t dst = src;
  dst.host = out;
  if (box(&src, &dst) || halide_copy_to_host(NULL, &dst)) return 1;
  return out[0] != 30 || out[1] != 30 || out[2] != 30;
}
