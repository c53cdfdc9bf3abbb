// What the steps of a `repeat` cost, in the Poisson solver of the examples.
#include "tests/runtime/compiled.h"

int poisson(const void *context, halide_buffer_t *source, int32_t batches, int32_t batch,
            float tolerance, halide_buffer_t *u);

enum { SIDE = 48 };

static halide_buffer_t *grid(float value) {
  halide_buffer_t *b = weft_buffer_new(halide_type_float, 32, 2, (int32_t[]){SIDE, SIDE});
  float *values = weft_buffer_write(b);
  for (int i = 0; i < SIDE * SIDE; i++) values[i] = value;
  return b;
}

static _Atomic size_t bytes_taken;

static void *count_bytes(void *user_context, size_t bytes) {
  bytes_taken += bytes;
  return halide_default_malloc(user_context, bytes);
}

static void ten_thousand_steps_solve_it(void) {
  need_device(true);
  halide_buffer_t *u = grid(0);
  CHECK(!poisson(NULL, grid(1), 100, 100, -1, u));
  const float *at = (const float *)weft_buffer_read(u) + (SIDE * 20) + 20;
  float residual = (4 * *at) - at[-1] - at[1] - at[-SIDE] - at[SIDE] - 1;
  CHECK(*at > 100 && residual > -1e-3F && residual < 1e-3F);
}

static void more_steps_take_no_more_host_memory(void) {
  if (!IS_ON("cpu")) leave_out();
  halide_buffer_t *source = grid(1), *u = grid(0);
  halide_set_custom_malloc(count_bytes);
  CHECK(!poisson(NULL, source, 1, 10, -1, u));
  size_t for_ten = bytes_taken;
  CHECK(for_ten && !poisson(NULL, source, 1, 10000, -1, u) && bytes_taken == 2 * for_ten);
}

static void more_steps_take_no_more_device_memory_and_no_waits(void) {
  need_device(false);
  if (!cu.stand_in) leave_out();
  halide_buffer_t *source = grid(1), *u = grid(0);
  CHECK(!poisson(NULL, source, 1, 10, -1, u));
  StandIn after_ten = *cu.stand_in;
  CHECK(!poisson(NULL, source, 1, 10000, -1, u));
  // The one wait is for the batch's `until`.
  CHECK(cu.stand_in->stream_waits == after_ten.stream_waits + 1);
  CHECK(!poisson(NULL, source, 100, 100, -1, u) && cu.stand_in->bytes == after_ten.bytes);
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(ten_thousand_steps_solve_it),
      CASE(more_steps_take_no_more_host_memory),
      CASE(more_steps_take_no_more_device_memory_and_no_waits),
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
