// Linked with functions.weft for some target, turns arguments on stdin into results on stdout.
//
//   run_functions BITS COUNT ROWS
#include "runtime/include/weft_runtime.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

int functions(halide_buffer_t *a, halide_buffer_t *b, halide_buffer_t *dst);

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  int bits = (int)strtol(argv[1], NULL, 10);
  int32_t extents[] = {(int32_t)strtol(argv[2], NULL, 10), (int32_t)strtol(argv[3], NULL, 10)};
  size_t bytes = (size_t)extents[0] * (size_t)extents[1] * (size_t)bits / 8;
  halide_buffer_t *buffers[3];
  for (int i = 0; i < 3; i++) {
    buffers[i] = weft_buffer_new(halide_type_float, bits, 2, extents);
    if (!buffers[i] || (i < 2 && fread(weft_buffer_write(buffers[i]), bytes, 1, stdin) != 1))
      return 1;
  }
  int error = functions(buffers[0], buffers[1], buffers[2]);
  const void *results = error ? NULL : weft_buffer_read(buffers[2]);
  bool good = results && fwrite(results, bytes, 1, stdout) == 1;
  for (int i = 0; i < 3; i++) weft_buffer_free(buffers[i]);
  return !good;
}
