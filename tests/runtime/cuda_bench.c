// Times warm calls of small CUDA kernels, with the wait, as graphs and launched one by one.
#include "tests/runtime/chain.h"

#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 1001 };

static int ascending(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static double median_microseconds(int length, bool graphs, bool new_buffers, bool new_scalars) {
  setenv("WEFT_CUDA_GRAPHS", graphs ? "1" : "0", 1);
  Chain chain = {chain_module(0, false), length, 1};
  halide_buffer_t *buffers[] = {ramp(1024), ramp(1024), ramp(1024),
                                ramp(1024), ramp(1024), ramp(1024)};
  int64_t samples[SAMPLES];
  for (int i = 0; i < SAMPLES; i++) {
    halide_buffer_t **pair = &buffers[new_buffers ? i % 3 * 2 : 0];
    chain.step += new_scalars;
    int64_t start = weft_nanoseconds();
    CHECK(!run_chain(chain, pair[0], pair[1]) && !halide_device_sync(NULL, pair[1]));
    samples[i] = weft_nanoseconds() - start;
    if (i == SAMPLES - 1) CHECK(is_ramp(pair[1], length * chain.step, 1));
  }
  qsort(samples, SAMPLES, sizeof *samples, ascending);
  int64_t median = samples[SAMPLES / 2];
  return (double)median / 1e3;
}

int main(void) {
  static const int lengths[] = {1, 2, 3, 4, 6, 10, 50};
  open_driver();
  puts("kernels  one by one   graph  new buffers  every node patched  (microseconds)");
  for (int i = 0; i < COUNT(lengths); i++) {
    printf("%7d %11.1f", lengths[i], median_microseconds(lengths[i], false, false, false));
    printf(" %7.1f", median_microseconds(lengths[i], true, false, false));
    printf(" %12.1f", median_microseconds(lengths[i], true, true, false));
    printf(" %19.1f\n", median_microseconds(lengths[i], true, true, true));
  }
  return 0;
}
