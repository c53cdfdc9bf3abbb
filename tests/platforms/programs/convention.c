// Calls convention.weft, and is called by it. It needs no system's headers.
#include "weft_runtime.h"

#define PARAMETERS                                                                                 \
  float a, int64_t b, double c, int32_t d, uint8_t e, int16_t f, bool g, uint32_t h, uint64_t i,   \
      int8_t j, uint8_t k, int16_t l, bool m, uint16_t n, int8_t o, float p
#define VALUES                                                                                     \
  0.5F, -5000000000, 0.25, -7, 200, -300, true, 4000000000, 6000000000, -100, 255, -2, true,       \
      65000, -1, 8.5F

#ifdef _MSC_VER
int _fltused; // Microsoft's C library, which is not here, would define it for this file.
#endif

int convention(PARAMETERS, halide_buffer_t *dst);

__attribute__((noinline)) double weigh(PARAMETERS) {
  const double all[] = {a, (double)b, c, d, e, f, g, h, (double)i, j, k, l, m, n, o, p};
  double sum = 0;
  for (int at = 0; at < 16; at++) sum += all[at] * (at + 1);
  return sum;
}

#ifdef _WIN32
// LLVM keeps values in these two across the call that probes the stack for an alloca.
static bool probe_keeps_registers(void) {
  register int64_t r10 __asm__("r10") = 10, r11 __asm__("r11") = 11;
  __asm__ volatile("call weft_probe_stack" : "+r"(r10), "+r"(r11) : "a"(50000LL) : "cc");
  return r10 == 10 && r11 == 11;
}
#endif

int main(void) {
#ifdef _WIN32
  if (!probe_keeps_registers()) return 3;
#endif
  halide_set_num_threads(4);
  halide_buffer_t *dst = weft_buffer_new(halide_type_float, 64, 1, (int32_t[]){4});
  if (convention(VALUES, dst)) return 1;
  for (int x = 0; x < 4; x++)
    if (((double *)dst->host)[x] != weigh(VALUES) + 99999 + (2 * x)) return 2;
  return 0;
}
