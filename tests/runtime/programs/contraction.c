// Calls a contraction on a stand-in CUDA device. Saves the PTX that the device is given as
// loaded.ptx, and prints each kernel that is launched and the number of tensor maps.
//
// usage: contraction DRIVER CAPABILITY SHARED_KIB
#include "runtime/include/weft_runtime.h"
#include "tests/runtime/stand_in_cuda.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 64, HEIGHT = 128 };

int contracted(halide_buffer_t *q, halide_buffer_t *k, halide_buffer_t *v, halide_buffer_t *dst);

static void save(const char *ptx) {
  FILE *file = fopen("loaded.ptx", "w");
  if (!file || fputs(ptx, file) < 0 || fclose(file)) abort();
}

static void print(const char *kernel) { puts(kernel); }

int main(int argc, char **argv) {
  void *driver = argc == 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
  StandIn *device = driver ? dlsym(driver, "stand_in") : NULL;
  if (!device) return 2;
  device->capability = (int)strtol(argv[2], NULL, 10);
  device->shared_bytes = (int)strtol(argv[3], NULL, 10) << 10;
  device->on_load = save;
  device->on_launch = print;
  static float data[4][WIDTH * HEIGHT];
  halide_dimension_t shape[] = {{0, WIDTH, 1}, {0, HEIGHT, WIDTH}};
  halide_buffer_t buffers[4];
  for (int i = 0; i < 4; i++)
    buffers[i] = (halide_buffer_t){.host = (uint8_t *)data[i],
                                   .type = {halide_type_float, i < 3 ? 16 : 32, 1},
                                   .dimensions = 2,
                                   .dim = shape};
  if (contracted(&buffers[0], &buffers[1], &buffers[2], &buffers[3])) return 1;
  printf("%d\n", device->tensor_maps);
  return 0;
}
