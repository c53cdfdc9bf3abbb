// The grammar of target strings, and the system and the devices that they describe.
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
    {"x86-64-linux-l2_kib_256-cores_4-avx2", "x86-64-linux-avx2-cores_4-l2_kib_256", 32, 8},
    {"windows-cuda-64-x86", "x86-64-windows-cuda", 16, 4, 70, WEFT_FLAG_GPU},
    {"arm-64-ios-vulkan", "arm-64-ios-vulkan", 16, 4, 0, WEFT_FLAG_GPU},
    {"x86-64-osx-avx2", "x86-64-osx-avx2", 32, 8},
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
    {"x86-64-fuchsia", "`fuchsia` is not supported"},
    {"arm-64-windows", "`arm-64-windows` is not supported: the platforms are x86-64-linux, "},
    {"x86-64-ios", "arm-64-osx and arm-64-ios"},
    {"arm-64-osx-metal", "`metal` is not supported: use `vulkan`"},
    {"arm-64-android-cuda", "has no CUDA driver"},
    {"host-opencl", "feature `opencl` is not supported"},
    {"host-opencl rvv", "not an architecture"},
    {"host-avx3", "`avx3`"},
    {"arm-64-linux-avx2", "`avx2` does not apply"},
    {"arm-64-linux-tune_znver3", "does not apply"},
    {"host-cuda-vulkan", "host-cuda,host-vulkan"},
    {"host-cores_0", "from 1 to 65536"},
    {"host-cores_", "from 1 to 65536"},
    {"host-gpu_gbps_fast", "from 1 to 65536"},
    {"host-cores_4-cores_8", "twice"},
    {"host-cuda-cuda_cubin", "capability"},
};

static const struct {
  const char *target;
  Op op;
  TypeCode code;
  int bits;
  Support support;
  DeviceFeature feature; // If only some devices have it.
} atomics[] = {
    {"x86-64-linux", OP_ADD, CODE_UINT, 8, SUPPORT_ALL},
    {"x86-64-linux", OP_MUL, CODE_INT, 32, SUPPORT_NONE},
    {"x86-64-linux-cuda", OP_ADD, CODE_UINT, 16, SUPPORT_NONE},
    {"x86-64-linux-cuda", OP_MAX, CODE_INT, 32, SUPPORT_ALL},
    {"x86-64-linux-cuda", OP_MAX, CODE_FLOAT, 32, SUPPORT_NONE},
    {"x86-64-linux-cuda", OP_ADD, CODE_FLOAT, 32, SUPPORT_ALL},
    {"x86-64-linux-cuda", OP_ADD, CODE_FLOAT, 64, SUPPORT_SOME, DEVICE_F64_ADD},
    {"x86-64-linux-cuda-cuda_capability_50", OP_ADD, CODE_FLOAT, 64, SUPPORT_NONE},
    {"x86-64-linux-cuda-cuda_capability_61", OP_ADD, CODE_FLOAT, 64, SUPPORT_ALL},
    {"x86-64-linux-vulkan", OP_ADD, CODE_FLOAT, 32, SUPPORT_SOME, DEVICE_GLOBAL_F32_ADD},
};

// The terms of each target's widest dot product, and its shared memory.
static const struct {
  const char *target;
  int terms, portable_kib, assured_kib, usual_min_capability;
} devices[] = {
    {"x86-64-linux", .terms = 2},
    {"x86-64-linux-avx2-avxvnni", .terms = 4},
    {"x86-64-linux-avx512_skylake-avxvnni", .terms = 2},
    {"x86-64-linux-avx512_zen4", .terms = 4},
    {"arm-64-linux", .terms = 0},
    {"arm-64-linux-arm_dot_prod", .terms = 4},
    {"arm-64-osx", .terms = 4},
    {"x86-64-linux-cuda", .terms = 4, .portable_kib = 48, .assured_kib = 64,
     .usual_min_capability = 70},
    {"x86-64-linux-cuda-cuda_capability_50", .portable_kib = 48, .assured_kib = 64,
     .usual_min_capability = 70},
    {"x86-64-linux-cuda-cuda_capability_80", .terms = 4, .portable_kib = 48, .assured_kib = 96},
    {"x86-64-linux-vulkan", .portable_kib = 32, .assured_kib = 32},
};

static void check_devices(Harness *h) {
  for (int i = 0; i < COUNT_OF(atomics); i++) {
    harness_begin(h, atomics[i].target);
    Type type = TYPE(atomics[i].code, atomics[i].bits);
    DeviceFeature feature = DEVICE_FEATURE_COUNT;
    Support support = device_atomic_support(target_device(&h->module.target), atomics[i].op, type,
                                            false, &feature);
    harness_check(h,
                  support == atomics[i].support &&
                      (support != SUPPORT_SOME || feature == atomics[i].feature),
                  "%s: an atomic %s of %s", atomics[i].target, op_info(atomics[i].op)->spelling,
                  type_name(type));
  }
  for (int i = 0; i < COUNT_OF(devices); i++) {
    harness_begin(h, devices[i].target);
    const Device *d = target_device(&h->module.target);
    harness_check(h,
                  d->dot_products[0].terms == devices[i].terms &&
                      d->shared.oldest_bytes == devices[i].portable_kib * 1024 &&
                      d->shared.usual_bytes == devices[i].assured_kib * 1024 &&
                      d->shared.usual_min_capability == devices[i].usual_min_capability,
                  "%s: dot products and shared memory", devices[i].target);
  }
}

static void check_system(Harness *h, const char *target, const char *triple) {
  harness_begin(h, target);
  const Target *t = &h->module.target;
  harness_check(h, t->platform->format == OBJECT_ELF && !strcmp(t->platform->triple, triple),
                "%s is %s, with ELF objects", target, triple);
  Target baseline = target_baseline(t, 0);
  harness_check(h,
                baseline.platform == t->platform && target_has_gpu(t) &&
                    !target_has_gpu(&baseline) && target_lanes(&baseline, TYPE_F32) == 4,
                "its baseline has the same system, the narrowest vectors and no GPU");
}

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
  check_system(&h, "x86-64-linux-avx2-cuda", "x86_64-unknown-linux-gnu");
  check_system(&h, "arm-64-linux-vulkan", "aarch64-unknown-linux-gnu");
  check_devices(&h);
  return harness_end(&h);
}
