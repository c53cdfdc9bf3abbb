// Asks the CPU and the kernel which instructions this machine can run.
#include "ir/target/host.h"

static bool add_if(Host *host, bool present, const char *feature) {
  if (present) host->features[host->feature_count++] = feature;
  return present;
}

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct Leaf {
  unsigned a, b, c, d;
} Leaf;

// All zeros if the CPU has no such leaf.
static Leaf cpuid(unsigned leaf, unsigned part) {
  Leaf r = {0};
  __get_cpuid_count(leaf, part, &r.a, &r.b, &r.c, &r.d);
  return r;
}

static bool all(unsigned word, unsigned bits) { return (word & bits) == bits; }

static const char *amd_generation(unsigned signature, bool avx512) {
  unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
  if (family == 0x17) return model < 0x30 ? "znver1" : "znver2";
  if (family == 0x19) return avx512 ? "znver4" : "znver3";
  return family == 0x1a ? "znver5" : NULL;
}

Host host_detect(void) {
  enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe6, AMX_TILE = 1 << 24, AVX_VNNI = 1 << 4, BF16 = 1 << 5 };
  Host host = {ARCH_X86_64, OS_LINUX};
  Leaf basic = cpuid(1, 0), more = cpuid(7, 0), most = more.a ? cpuid(7, 1) : (Leaf){0};
  unsigned saved = 0, high = 0;
  if (basic.c & bit_OSXSAVE) __asm__("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));

  bool has = add_if(&host, basic.c & bit_SSE4_1, "sse41");
  has = add_if(&host, has && all(saved, SAVES_YMM) && all(basic.c, bit_AVX | bit_POPCNT), "avx");
  bool f16c = add_if(&host, has && basic.c & bit_F16C, "f16c");
  bool fma = add_if(&host, has && basic.c & bit_FMA, "fma");
  has = add_if(&host, f16c && fma && all(more.b, bit_AVX2 | bit_BMI | bit_BMI2), "avx2");
  bool vnni = add_if(&host, has && most.a & AVX_VNNI, "avxvnni");
  has = has && all(saved, SAVES_ZMM) && all(more.b, bit_AVX512F | bit_AVX512CD);
  bool avx512 = add_if(&host, has, "avx512");
  has = has && all(more.b, bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ);
  add_if(&host, has, "avx512_skylake");
  has = has && more.b & bit_AVX512IFMA && more.c & bit_AVX512VBMI;
  add_if(&host, has, "avx512_cannonlake");
  has = has && most.a & BF16 &&
        all(more.c,
            bit_AVX512VBMI2 | bit_GFNI | bit_AVX512VNNI | bit_AVX512BITALG | bit_AVX512VPOPCNTDQ);
  add_if(&host, has, "avx512_zen4");
  add_if(&host, has && vnni && more.d & AMX_TILE, "avx512_sapphirerapids");
  if (cpuid(0, 0).b == signature_AMD_ebx) host.tune = amd_generation(basic.a, avx512);
  return host;
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

Host host_detect(void) {
  Host host = {ARCH_ARM_64, OS_LINUX};
  unsigned long capabilities = getauxval(AT_HWCAP);
  add_if(&host, capabilities & HWCAP_ASIMDDP, "arm_dot_prod");
  add_if(&host, capabilities & HWCAP_ASIMDHP, "arm_fp16");
  add_if(&host, getauxval(AT_HWCAP2) & HWCAP2_BF16, "arm_bf16");
  add_if(&host, getauxval(AT_HWCAP2) & HWCAP2_I8MM, "arm_i8mm");
  return host;
}

#else
#error "Weft runs on x86-64 and AArch64"
#endif
