// The grammar of target strings.
#include "runtime/include/weft_abi.h"
#include "tests/backend/harness.h"

#include <string.h>

static const struct {
  const char *text, *name;
  int byte_lanes, float_lanes, capability, flags;
} good[] = {
    {"x86-64-linux", "x86-64-linux", 16, 4},
    {"linux-avx-64-x86", "x86-64-linux-avx", 16, 8},
    {"x86-64-linux-sse41-avx2-avx2-tune_znver3", "x86-64-linux-tune_znver3-avx2-sse41", 32, 8},
    {"x86-64-linux-avx512", "x86-64-linux-avx512", 32, 16},
    {"x86-64-linux-avx512_zen5", "x86-64-linux-avx512_zen5", 64, 16},
    {"arm-64-linux-arm_fp16-armv82a", "arm-64-linux-arm_fp16-armv82a", 16, 4},
    {"x86-64-linux-avx2-cuda", "x86-64-linux-avx2-cuda", 16, 4, 70, WEFT_FLAG_GPU},
    {"x86-64-linux-cuda_capability_90-cuda", "x86-64-linux-cuda-cuda_capability_90", 16, 4, 90,
     WEFT_FLAG_GPU},
    {"x86-64-linux-cuda-cuda_capability_120", "x86-64-linux-cuda-cuda_capability_120", 16, 4, 120,
     WEFT_FLAG_GPU},
    {"x86-64-linux-cuda-cuda_capability_90-cuda_capability_100",
     "x86-64-linux-cuda-cuda_capability_100-cuda_capability_90", 16, 4, 90, WEFT_FLAG_GPU},
    {"x86-64-linux-cuda_capability_89", "x86-64-linux-cuda_capability_89", 16, 4},
    {"arm-64-linux-vulkan-vk_v13-vk_int8", "arm-64-linux-vk_int8-vk_v13-vulkan", 16, 4, 0,
     WEFT_FLAG_GPU},
    {"arm-64-linux-debug", "arm-64-linux-debug", 16, 4, 0, WEFT_FLAG_DEBUG},
    {"arm-64-linux-large_buffers", "arm-64-linux-large_buffers", 16, 4, 0, WEFT_FLAG_LARGE_BUFFERS},
    {"arm-64-linux-no_asserts", "arm-64-linux-no_asserts", 16, 4, 0, WEFT_FLAG_NO_ASSERTS},
    {"arm-64-linux-no_bounds_query", "arm-64-linux-no_bounds_query", 16, 4, 0,
     WEFT_FLAG_NO_BOUNDS_QUERY},
    {"arm-64-linux-profile", "arm-64-linux-profile", 16, 4, 0, WEFT_FLAG_PROFILE},
};

static const struct {
  const char *text, *said;
} bad[] = {
    {"", "empty"},
    {"host-", "empty"},
    {"cuda", "must start with `host`"},
    {"cuda-host", "first"},
    {"x86-linux", "width"},
    {"x86-arm-64-linux", "twice"},
    {"x86-32-linux", "`32` is not supported"},
    {"x86-64-windows", "`windows` is not supported"},
    {"host-opencl", "feature `opencl` is not supported"},
    {"host-opencl rvv", "not an architecture"},
    {"host-avx3", "`avx3`"},
    {"arm-64-linux-avx2", "`avx2` does not apply"},
    {"arm-64-linux-tune_znver3", "does not apply"},
    {"host-cuda-vulkan", "host-cuda,host-vulkan"},
    {"host-cuda-cuda_cubin", "capability"},
};

int main(void) {
  Harness h = {.ir = ir_create()};
  Arena *arena = &h.ir->arena;
  Target t, again;
  for (int i = 0; i < COUNT_OF(good); i++)
    harness_check(&h,
                  !target_parse(arena, good[i].text, &t) && !strcmp(t.name, good[i].name) &&
                      target_lanes(&t, TYPE_U8) == good[i].byte_lanes &&
                      target_lanes(&t, TYPE_F32) == good[i].float_lanes &&
                      t.cuda_capability == good[i].capability &&
                      target_runtime_flags(&t) == good[i].flags,
                  "%s", good[i].text);
  for (int i = 0; i < COUNT_OF(bad); i++) {
    const char *said = target_parse(arena, bad[i].text, &t);
    harness_check(&h, said && strstr(said, bad[i].said), "`%s` is refused", bad[i].text);
  }
  harness_check(&h,
                !target_parse(arena, "host", &t) && !target_parse(arena, t.name, &again) &&
                    t.features == again.features && !strcmp(t.name, again.name),
                "the host's canonical name means the same");
  harness_check(&h, target_has(&t, FEATURE_AVX2) == !!(weft_cpu_features() & WEFT_CPU_AVX2),
                "the compiler and the runtime agree about this CPU");
  return harness_end(&h);
}
