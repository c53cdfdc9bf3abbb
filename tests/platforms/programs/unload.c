// Loads, calls and frees a DLL that holds `halves` and a runtime.
#ifdef _WIN32
#include "weft_runtime.h"

#include <assert.h>
#include <windows.h>

static HMODULE load_and_call(const char *path) {
  static int32_t pixels[2][64 * 64];
  halide_dimension_t dim[] = {{0, 64, 1, 0}, {0, 64, 64, 0}};
  halide_buffer_t src = {0, 0, (uint8_t *)pixels[0], 0, {0, 32, 1}, 2, dim, 0}, dst = src;
  dst.host = (uint8_t *)pixels[1];
  HMODULE library = LoadLibraryA(path);
  assert(library);
  int (*halves)(void *, void *, void *) = (void *)GetProcAddress(library, "halves");
  pixels[0][99]++;
  assert(!halves(NULL, &src, &dst) && pixels[1][99] == (2 * pixels[0][99]) + 1);
  return library;
}

int main(int argc, char **argv) {
  for (int round = 0; round < 3; round++) {
    HMODULE library = load_and_call(argv[1]);
    GetProcAddress(library, "halide_shutdown_thread_pool")();
    assert(FreeLibrary(library) && !GetModuleHandleA(argv[1]));
  }
  // Its workers keep it loaded, and the program can still end.
  assert(FreeLibrary(load_and_call(argv[1])) && GetModuleHandleA(argv[1]));
  Sleep(50);
  return 0;
}
#endif
