// The names that Halide's Vulkan runtime defines. Weft's pipelines must not use these, and a
// pipeline of Halide's, for which `other_pipeline` stands, must get no others.
#include <stdlib.h>

#define WEAK __attribute__((weak))

static const char table[256];

WEAK void halide_vulkan_run(void) {}
WEAK const void *halide_vulkan_device_interface(void) { return table; }
WEAK int halide_vulkan_acquire_context(void) { abort(); }

__attribute__((constructor)) static void other_pipeline(void) {
  if (halide_vulkan_device_interface() != table) abort();
}
