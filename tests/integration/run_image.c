// Maps the file `image` that Python linked, and calls the pipeline in it: BASE SIZE FUNCTION.
#define WEFT_NO_HALIDE_HEADER
#include "runtime/include/weft_runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void *plain_memcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }
void *plain_memmove(void *to, const void *from, size_t size) { return memmove(to, from, size); }
void *plain_memset(void *to, int byte, size_t size) { return memset(to, byte, size); }
size_t plain_strlen(const char *text) { return strlen(text); }

static void *address(const char *text) { return (void *)(uintptr_t)strtoull(text, NULL, 10); }

int main(int argc, char **argv) {
  int file = open("image", O_RDONLY);
  if (argc != 4 || file < 0 ||
      mmap(address(argv[1]), strtoull(argv[2], NULL, 10), PROT_READ | PROT_WRITE | PROT_EXEC,
           MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED)
    return 1;
  int (*scale)(halide_buffer_t *, float, halide_buffer_t *) = address(argv[3]);
  float in[6] = {0, 1, 2, 3, 4, 5}, out[6] = {0};
  halide_dimension_t dim[2] = {{0, 2, 1}, {0, 3, 2}};
  halide_buffer_t src = {.type = {halide_type_float, 32, 1}, .dimensions = 2, .dim = dim},
                  dst = src;
  src.host = (uint8_t *)in;
  dst.host = (uint8_t *)out;
  if (scale(&src, 3, &dst)) return 1;
  printf("[%g %g %g %g %g %g]\n", out[0], out[1], out[2], out[3], out[4], out[5]);
  src.dimensions = 1;
  return !scale(&src, 3, &dst);
}
