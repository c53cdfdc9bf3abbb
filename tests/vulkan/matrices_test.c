// Which form of a contraction's kernel the runtime loads, on devices that a shim imitates.
#include "tests/vulkan/caller.h"
#include "tests/vulkan/shim.h"

#include "runtime/gpu/vulkan/device.h"

int byte_product(const void *user_context, halide_buffer_t *a, halide_buffer_t *b,
                 halide_buffer_t *c);

enum { SIDE = 20, STEPS = 70, ROOMY = 48 << 10 };

static halide_buffer_t *factor(int seed) {
  halide_buffer_t *buffer = weft_buffer_new(halide_type_int, 8, 2, (int32_t[]){STEPS, SIDE});
  for (int i = 0; i < STEPS * SIDE; i++)
    ((int8_t *)buffer->host)[i] = (int8_t)(i * seed % 255 - 128);
  return buffer;
}

// Whether the call succeeds, in which case its results must be right.
static bool multiplies(void) {
  halide_buffer_t *a = factor(7), *b = factor(11);
  halide_buffer_t *c = weft_buffer_new(halide_type_int, 32, 2, (int32_t[]){SIDE, SIDE});
  bool succeeds = !byte_product(NULL, a, b, c);
  const int8_t *rows = weft_buffer_read(a), *columns = weft_buffer_read(b);
  for (int i = 0; succeeds && i < SIDE * SIDE; i++) {
    int32_t sum = 0;
    for (int k = 0; k < STEPS; k++)
      sum += rows[i / SIDE * STEPS + k] * columns[i % SIDE * STEPS + k];
    CHECK(((const int32_t *)weft_buffer_read(c))[i] == sum);
  }
  weft_buffer_free(a);
  weft_buffer_free(b);
  weft_buffer_free(c);
  release_device(NULL);
  return succeeds;
}

static Shim suitable_device(void) {
  return (Shim){.matrix_shape = {16, 16, 32},
                .matrix_types = {WEFT_VK_COMPONENT_I8, WEFT_VK_COMPONENT_I32},
                .matrix_threads = 32,
                .shared_bytes = ROOMY};
}

// The shim refuses a module with matrices, which the real driver may not have.
static void a_suitable_device_is_given_matrices(void) {
  shim = suitable_device();
  CHECK(!multiplies() && shim.matrix_modules == 1 && shim.enabled_matrices);
  CHECK(said("compiling the kernel"));
}

static void check_is_plain(bool enables_matrices) {
  CHECK(multiplies() && !shim.matrix_modules && !shim.dot_products);
  CHECK(shim.enabled_matrices == enables_matrices);
  shim = suitable_device();
}

static void other_devices_are_given_the_plain_form(void) {
  shim = suitable_device();
  shim.matrix_shape[0] = 0;
  check_is_plain(false);
  shim.matrix_shape[0] = 8;
  check_is_plain(false);
  shim.matrix_shape[2] = 16;
  check_is_plain(false);
  shim.matrix_threads = 16;
  check_is_plain(false);
  shim.matrix_types[0] = WEFT_VK_COMPONENT_U8;
  shim.matrix_types[1] = WEFT_VK_COMPONENT_U32;
  check_is_plain(true);
  shim.shared_bytes = 32 << 10;
  check_is_plain(true);
}

static void fast_dot_products_are_used(void) {
  shim = (Shim){.matrix_threads = 8, .has_fast_dot_products = true};
  CHECK(multiplies() && shim.dot_products && !shim.matrix_modules);
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(a_suitable_device_is_given_matrices),
      CASE(other_devices_are_given_the_plain_form),
      CASE(fast_dot_products_are_used),
  };
  return has_device() ? run_cases(cases, COUNT(cases), argc, argv) : 77;
}
