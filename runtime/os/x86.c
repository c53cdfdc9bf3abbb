// Asks an x86-64 CPU which instructions it has.
#include "runtime/core/internal.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

WEFT_INTERNAL int32_t weft_x86_features(bool saves_avx512_on_demand) {
  unsigned a = 0, b = 0, c = 0, d = 0, basic = 0, extended = 0, saved = 0;
  unsigned b7 = 0, c7 = 0, d7 = 0, a71 = 0;
  __get_cpuid(1, &a, &b, &basic, &d);
  __get_cpuid(0x80000001, &a, &b, &extended, &d);
  if (__get_cpuid_count(7, 0, &a, &b7, &c7, &d7) && a >= 1)
    __get_cpuid_count(7, 1, &a71, &b, &c, &d);
  // Wide registers are usable only if the OS saves them.
  if (basic & bit_OSXSAVE) __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));

  bool sse41 = has(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1);
  bool avx = sse41 && has(basic, bit_AVX | bit_SSE4_2 | bit_POPCNT) && has(saved, 0x6);
  bool f16c = avx && has(basic, bit_F16C), fma = avx && has(basic, bit_FMA);
  bool avx2 = f16c && fma && has(basic, bit_MOVBE) && has(b7, bit_AVX2 | bit_BMI | bit_BMI2) &&
              has(extended, bit_LZCNT);
  bool vnni = avx2 && has(a71, bit_AVXVNNI);
  bool avx512 =
      avx2 && has(b7, bit_AVX512F | bit_AVX512CD) && (saves_avx512_on_demand || has(saved, 0xe6));
  bool skylake = avx512 && has(b7, bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ);
  bool cannonlake = skylake && has(b7, bit_AVX512IFMA) && has(c7, bit_AVX512VBMI);
  bool zen4 =
      cannonlake && has(a71, bit_AVX512BF16) &&
      has(c7, bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG | bit_AVX512VPOPCNTDQ | bit_GFNI);
  bool sapphire_rapids = zen4 && vnni && has(d7, bit_AVX512FP16);
  return (sse41 * WEFT_CPU_SSE41) | (avx * WEFT_CPU_AVX) | (f16c * WEFT_CPU_F16C) |
         (fma * WEFT_CPU_FMA) | (avx2 * WEFT_CPU_AVX2) | (vnni * WEFT_CPU_AVXVNNI) |
         (avx512 * WEFT_CPU_AVX512) | (skylake * WEFT_CPU_AVX512_SKYLAKE) |
         (cannonlake * WEFT_CPU_AVX512_CANNONLAKE) | (zen4 * WEFT_CPU_AVX512_ZEN4) |
         (sapphire_rapids * WEFT_CPU_AVX512_SAPPHIRERAPIDS);
}
#endif
