// Loads, calls and unloads shared objects that each hold `halves` and a runtime of their own. One's
// output is the other's input, wherever it was left.
#define WEFT_NO_HALIDE_HEADER
#include "weft_runtime.h"

#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <unistd.h>

enum { SIDE = 64 };

static int count_threads(void) {
  int count = 0;
  DIR *folder = opendir("/proc/self/task");
  assert(folder);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

int main(int argc, char **argv) {
  assert(argc == 3);
  int threads = 0;
  for (int round = 0; round < 6; round++) {
    static int32_t pixels[3][SIDE * SIDE];
    halide_dimension_t dim[] = {{0, SIDE, 1, 0}, {0, SIDE, SIDE, 0}};
    halide_buffer_t buffers[3];
    for (int i = 0; i < 3; i++)
      buffers[i] = (halide_buffer_t){0, 0, (uint8_t *)pixels[i], 0, {0, 32, 1}, 2, dim, 0};
    pixels[0][99] = round;
    void *libraries[2];
    int (*calls[2])(const void *, halide_buffer_t *, halide_buffer_t *);
    for (int i = 0; i < 2; i++) {
      libraries[i] = dlopen(argv[1 + i], RTLD_NOW);
      assert(libraries[i]);
      *(void **)&calls[i] = dlsym(libraries[i], "halves");
      assert(calls[i](NULL, &buffers[i], &buffers[i + 1]) == 0);
    }
    assert(pixels[2][99] == (4 * round) + 3);
    // Two runtimes share CUDA's memory.
    bool cuda = ((uintptr_t (*)(void *, void *))dlsym(libraries[1], "halide_cuda_get_device_ptr"));
    if (cuda)
      assert(calls[1](NULL, &buffers[0], &buffers[2]) == 0 && pixels[2][99] == 2 * round + 1);
    for (int i = 0; i < 2; i++) {
      const struct halide_device_interface_t *device = buffers[i].device_interface;
      if (device && round % 2) {
        assert(device->device_free(NULL, &buffers[i]) == 0);
        device->device_release(NULL, device);
      }
    }
    for (int i = 0; i < 2; i++) assert(!dlclose(libraries[i]));
    assert(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    if (round == 0) threads = count_threads();
    // A joined thread may be listed for a moment longer. A driver keeps threads of its own.
    for (int tries = 0; !cuda && count_threads() > threads; tries++) {
      assert(tries < 500);
      usleep(10000);
    }
  }
  return 0;
}
