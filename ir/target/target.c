// Reads target strings such as "x86-64-linux-avx2-cuda" and "host-vulkan".
//
// The grammar is Halide's: tokens between hyphens, in any order, with `host` allowed only first.
#include "ir/target/target.h"

#include "ir/support/text.h"
#include "ir/target/host.h"

#include <stdlib.h>
#include <string.h>

enum { ANY_ARCH = -1, LONGEST_QUOTED_TOKEN = 60 };
// Plain `cuda` is written for the first, and runs on the second too.
enum { DEFAULT_CUDA_CAPABILITY = 70, OLDEST_CUDA_CAPABILITY = 35 };

#define BIT(name) ((uint64_t)1 << FEATURE_##name)
#define WITH_AVX (BIT(AVX) | BIT(SSE41))
#define WITH_AVX2 (BIT(AVX2) | BIT(FMA) | BIT(F16C) | WITH_AVX)
#define WITH_AVX512 (BIT(AVX512) | WITH_AVX2)
#define WITH_SKYLAKE (BIT(AVX512_SKYLAKE) | WITH_AVX512)
#define WITH_CANNONLAKE (BIT(AVX512_CANNONLAKE) | WITH_SKYLAKE)
#define WITH_ZEN4 (BIT(AVX512_ZEN4) | WITH_CANNONLAKE)

typedef struct Token {
  const char *name;
  int arch;
  uint64_t features; // None for a token that only grants what Weft does not use or need.
  int capability;
} Token;

// In the order of canonical names.
static const Token tokens[] = {
    {"arm_bf16", ARCH_ARM_64, BIT(ARM_BF16)},
    {"arm_dot_prod", ARCH_ARM_64, BIT(ARM_DOT_PROD)},
    {"arm_fp16", ARCH_ARM_64, BIT(ARM_FP16)},
    {"arm_i8mm", ARCH_ARM_64, BIT(ARM_I8MM)},
    {"armv81a", ARCH_ARM_64},
    {"armv82a", ARCH_ARM_64},
    {"armv83a", ARCH_ARM_64},
    {"armv84a", ARCH_ARM_64},
    {"armv85a", ARCH_ARM_64},
    {"armv86a", ARCH_ARM_64},
    {"armv87a", ARCH_ARM_64},
    {"armv88a", ARCH_ARM_64},
    {"armv89a", ARCH_ARM_64},
    {"armv8a", ARCH_ARM_64},
    {"asan", ANY_ARCH, BIT(ASAN)},
    {"avx", ARCH_X86_64, WITH_AVX},
    {"avx2", ARCH_X86_64, WITH_AVX2},
    {"avx512", ARCH_X86_64, WITH_AVX512},
    {"avx512_cannonlake", ARCH_X86_64, WITH_CANNONLAKE},
    {"avx512_knl", ARCH_X86_64, WITH_AVX512},
    {"avx512_sapphirerapids", ARCH_X86_64, BIT(AVX512_SAPPHIRERAPIDS) | BIT(AVXVNNI) | WITH_ZEN4},
    {"avx512_skylake", ARCH_X86_64, WITH_SKYLAKE},
    {"avx512_zen4", ARCH_X86_64, WITH_ZEN4},
    {"avx512_zen5", ARCH_X86_64, BIT(AVXVNNI) | WITH_ZEN4},
    {"avxvnni", ARCH_X86_64, BIT(AVXVNNI) | WITH_AVX2},
    {"c_plus_plus_name_mangling", ANY_ARCH, BIT(MANGLING)},
    {"cuda", ANY_ARCH, BIT(CUDA)},
    {"cuda_capability_100", ANY_ARCH, 0, 100},
    {"cuda_capability_103", ANY_ARCH, 0, 103},
    {"cuda_capability_110", ANY_ARCH, 0, 110},
    {"cuda_capability_120", ANY_ARCH, 0, 120},
    {"cuda_capability_121", ANY_ARCH, 0, 121},
    {"cuda_capability_50", ANY_ARCH, 0, 50},
    {"cuda_capability_61", ANY_ARCH, 0, 61},
    {"cuda_capability_70", ANY_ARCH, 0, 70},
    {"cuda_capability_75", ANY_ARCH, 0, 75},
    {"cuda_capability_80", ANY_ARCH, 0, 80},
    {"cuda_capability_86", ANY_ARCH, 0, 86},
    {"cuda_capability_89", ANY_ARCH, 0, 89},
    {"cuda_capability_90", ANY_ARCH, 0, 90},
    {"cuda_cubin", ANY_ARCH, BIT(CUDA_CUBIN)},
    {"cuda_tf32", ANY_ARCH, BIT(CUDA_TF32)},
    {"debug", ANY_ARCH, BIT(DEBUG)},
    {"f16c", ARCH_X86_64, BIT(F16C) | WITH_AVX},
    {"fma", ARCH_X86_64, BIT(FMA) | WITH_AVX},
    {"large_buffers", ANY_ARCH, BIT(LARGE_BUFFERS)},
    {"no_asserts", ANY_ARCH, BIT(NO_ASSERTS)},
    {"no_bounds_query", ANY_ARCH, BIT(NO_BOUNDS_QUERY)},
    {"no_runtime", ANY_ARCH, BIT(NO_RUNTIME)},
    {"profile", ANY_ARCH, BIT(PROFILE)},
    {"sse41", ARCH_X86_64, BIT(SSE41)},
    {"strict_float", ANY_ARCH, BIT(STRICT_FLOAT)},
    {"user_context", ANY_ARCH, BIT(USER_CONTEXT)},
    {"vk_float16", ANY_ARCH},
    {"vk_float64", ANY_ARCH},
    {"vk_int16", ANY_ARCH},
    {"vk_int64", ANY_ARCH},
    {"vk_int8", ANY_ARCH},
    {"vk_v10", ANY_ARCH},
    {"vk_v12", ANY_ARCH},
    {"vk_v13", ANY_ARCH},
    {"vulkan", ANY_ARCH, BIT(VULKAN)},
};

_Static_assert(COUNT_OF(tokens) <= 64, "Reader.spelled has a bit for each token");

// Lists of words, each between spaces.
static const char tunings[] = " generic k8 k8_sse3 amdfam10 btver1 btver2 bdver1 bdver2 bdver3 "
                              "bdver4 znver1 znver2 znver3 znver4 znver5 ";
static const char other_platforms[] = " 32 powerpc hexagon wasm riscv qurt noos fuchsia wasmrt ";
static const char other_features[] =
    " arm64e armv7s avx10_1 check_unsafe_promises cl_atomics64 "
    "cl_doubles cl_half cuda_capability_30 cuda_capability_32 cuda_capability_35 d3d12compute egl "
    "embed_bitcode enable_backtraces enable_llvm_loop_opt fma4 fuzz_float_stores hexagon_dma hvx "
    "hvx_128 hvx_v62 hvx_v65 hvx_v66 hvx_v68 jit llvm_large_code_model msan no_neon opencl "
    "power_arch_2_07 profile_by_timer rvv sanitizer_coverage semihosting simulator soft_float_abi "
    "spirv sve sve2 trace_all trace_loads trace_pipeline trace_realizations trace_stores tsan vsx "
    "wasm_bulk_memory wasm_mvponly wasm_simd128 wasm_threads webgpu x86apx ";

static const char *const figure_names[FIGURE_COUNT] = {[FIGURE_CORES] = "cores_",
                                                       [FIGURE_L1_KIB] = "l1_kib_",
                                                       [FIGURE_L2_KIB] = "l2_kib_",
                                                       [FIGURE_L3_MIB] = "l3_mib_",
                                                       [FIGURE_GPU_PROCESSORS] = "gpu_processors_",
                                                       [FIGURE_GPU_L2_MIB] = "gpu_l2_mib_",
                                                       [FIGURE_GPU_GBPS] = "gpu_gbps_",
                                                       [FIGURE_GPU_F64_RATIO] = "gpu_f64_ratio_"};

typedef struct Reader {
  Arena *arena;
  Target *target;
  bool host, has_arch, has_bits, has_os;
  uint64_t spelled; // A bit for each of `tokens`.
} Reader;

static bool spell(Reader *r, const char *word) {
  for (int i = 0; i < COUNT_OF(tokens); i++)
    if (!strcmp(tokens[i].name, word)) {
      r->spelled |= (uint64_t)1 << i;
      return true;
    }
  return false;
}

static const char *once(Reader *r, bool *seen, const char *what) {
  if (*seen) return arena_format(r->arena, "it names %s twice", what);
  *seen = true;
  return NULL;
}

static Figure figure_of(const char *word) {
  Figure figure = 0;
  while (figure < FIGURE_COUNT &&
         strncmp(word, figure_names[figure], strlen(figure_names[figure])) != 0)
    figure++;
  return figure;
}

bool target_word_is_figure(const char *word) { return figure_of(word) < FIGURE_COUNT; }

static const char *read_figure(Reader *r, const char *word) {
  enum { LARGEST = 65536 };
  Figure figure = figure_of(word);
  const char *digits = word + strlen(figure_names[figure]);
  long value = digits[strspn(digits, "0123456789")] ? 0 : strtol(digits, NULL, 10);
  if (value < 1 || value > LARGEST)
    return arena_format(r->arena, "`%s` takes a number from 1 to %d", figure_names[figure],
                        LARGEST);
  bool seen = r->target->figures[figure];
  r->target->figures[figure] = (int)value;
  return once(r, &seen, arena_format(r->arena, "`%s`", figure_names[figure]));
}

static const char *refuse_platform(Arena *arena, const char *name) {
  Text text = {arena};
  text_format(&text, "`%s` is not supported: the platforms are", name);
  for (int i = 0; i < PLATFORM_COUNT; i++)
    text_format(&text, "%s %s", !i ? "" : i + 1 < PLATFORM_COUNT ? "," : " and", platforms[i].name);
  return text_string(&text);
}

static const char *read_token(Reader *r, const char *word, bool first) {
  if (!strcmp(word, "host")) {
    r->host = true;
    return first ? NULL : "`host` must come first";
  }
  if (!strcmp(word, "x86") || !strcmp(word, "arm")) {
    r->target->arch = word[0] == 'x' ? ARCH_X86_64 : ARCH_ARM_64;
    return once(r, &r->has_arch, "an architecture");
  }
  if (!strcmp(word, "64")) return once(r, &r->has_bits, "a width");
  for (Os os = 0; os < OS_COUNT; os++) {
    if (strcmp(word, os_name(os)) != 0) continue;
    r->target->os = os;
    return once(r, &r->has_os, "an operating system");
  }
  if (spell(r, word)) return NULL;
  if (!strncmp(word, "tune_", 5) && is_listed(tunings, word + 5)) {
    bool seen = r->target->tune;
    r->target->tune = word + 5;
    return once(r, &seen, "a CPU to tune for");
  }
  if (target_word_is_figure(word)) return read_figure(r, word);
  if (!*word) return "it has an empty part";
  if (is_listed(other_platforms, word)) return refuse_platform(r->arena, word);
  if (!strcmp(word, "metal"))
    return "Halide's feature `metal` is not supported: use `vulkan`, which runs on Apple's GPUs "
           "through MoltenVK";
  if (is_listed(other_features, word) || !strncmp(word, "vector_bits_", 12))
    return arena_format(r->arena, "Halide's feature `%.*s` is not supported", LONGEST_QUOTED_TOKEN,
                        word);
  return arena_format(r->arena, "`%.*s` is not an architecture, an operating system or a feature",
                      LONGEST_QUOTED_TOKEN, word);
}

static void add_host(Reader *r) {
  Host host = host_detect();
  if (!r->has_arch) r->target->arch = host.arch;
  if (!r->has_os) r->target->os = host.os;
  if (r->target->arch != host.arch) return;
  for (int i = 0; i < host.feature_count; i++) spell(r, host.features[i]);
  if (!r->target->tune) r->target->tune = host.tune;
}

static const char *finish(Reader *r) {
  Target *t = r->target;
  const char *platform =
      arena_format(r->arena, "%s-64-%s", t->arch == ARCH_X86_64 ? "x86" : "arm", os_name(t->os));
  if (!(t->platform = platform_find(t->arch, t->os))) return refuse_platform(r->arena, platform);
  // Every Mac with an Arm CPU has these.
  if (t->arch == ARCH_ARM_64 && t->os == OS_OSX) t->features = BIT(ARM_DOT_PROD) | BIT(ARM_FP16);
  Text name = {r->arena};
  text_add(&name, platform);
  if (t->tune && !strcmp(t->tune, "generic")) t->tune = NULL;
  if (t->tune && t->arch != ARCH_X86_64)
    return arena_format(r->arena, "`tune_%s` does not apply to %s", t->tune, platform);
  if (t->tune) text_format(&name, "-tune_%s", t->tune);
  for (int i = 0; i < COUNT_OF(tokens); i++) {
    const Token *token = &tokens[i];
    if (!(r->spelled >> i & 1)) continue;
    if (token->arch != ANY_ARCH && token->arch != (int)t->arch)
      return arena_format(r->arena, "`%s` does not apply to %s", token->name, platform);
    t->features |= token->features;
    // Of several capabilities, the lowest is the one that all the named devices have.
    if (token->capability && (!t->cuda_capability || token->capability < t->cuda_capability))
      t->cuda_capability = token->capability;
    text_format(&name, "-%s", token->name);
  }
  for (Figure figure = 0; figure < FIGURE_COUNT; figure++)
    if (t->figures[figure]) text_format(&name, "-%s%d", figure_names[figure], t->figures[figure]);
  t->name = text_string(&name);
  if (target_has(t, FEATURE_CUDA) && target_has(t, FEATURE_VULKAN))
    return "it names two devices; to fall back from one to the other, list two targets, as in "
           "host-cuda,host-vulkan";
  if (target_has(t, FEATURE_CUDA) && t->os != OS_LINUX && t->os != OS_WINDOWS)
    return arena_format(r->arena, "%s has no CUDA driver: use `vulkan`", platform);
  if (target_has(t, FEATURE_CUDA_TF32) && !target_has(t, FEATURE_CUDA))
    return "`cuda_tf32` needs `cuda`";
  if (target_has(t, FEATURE_CUDA_CUBIN) && !(target_has(t, FEATURE_CUDA) && t->cuda_capability))
    return "`cuda_cubin` needs `cuda` and the device's capability, as in cuda_capability_90";
  if (!target_has(t, FEATURE_CUDA)) t->cuda_capability = 0;
  t->cuda_oldest = t->cuda_capability;
  if (target_has(t, FEATURE_CUDA) && !t->cuda_capability) {
    t->cuda_capability = DEFAULT_CUDA_CAPABILITY;
    t->cuda_oldest = OLDEST_CUDA_CAPABILITY;
  }
  describe_devices(t);
  return NULL;
}

const char *target_parse(Arena *arena, const char *text, Target *target) {
  *target = (Target){0};
  Reader r = {arena, target};
  for (const char *at = text;; at++) {
    size_t length = strcspn(at, "-");
    const char *problem = read_token(&r, arena_string(arena, at, length), at == text);
    if (problem) return problem;
    at += length;
    if (!*at) break;
  }
  if (r.host)
    add_host(&r);
  else if (!r.has_arch || !r.has_bits || !r.has_os)
    return "it must start with `host`, or name an architecture, a width and an operating system, "
           "as in x86-64-linux";
  return finish(&r);
}

Target target_baseline(const Target *target, uint64_t kept) {
  Target baseline = {target->arch, target->os, target->platform, target->features & kept};
  describe_devices(&baseline);
  return baseline;
}

int target_lanes(const Target *target, Type type) {
  return device_lanes(target_device(target), type);
}

int target_runtime_flags(const Target *target) {
  // In the order of the WEFT_FLAG bits, which this layer cannot see. A test keeps the two in step.
  const uint64_t causes[] = {BIT(DEBUG),           BIT(LARGE_BUFFERS),      BIT(NO_ASSERTS),
                             BIT(NO_BOUNDS_QUERY), BIT(CUDA) | BIT(VULKAN), BIT(PROFILE)};
  int flags = 0;
  for (int i = 0; i < COUNT_OF(causes); i++)
    if (target->features & causes[i]) flags |= 1 << i;
  return flags;
}

// The features that extend a processor's instruction set: those whose token needs one architecture.
static uint64_t instruction_set_features(void) {
  uint64_t features = 0;
  for (int i = 0; i < COUNT_OF(tokens); i++)
    if (tokens[i].arch != ANY_ARCH) features |= tokens[i].features;
  return features;
}

bool target_runs_here(const Target *target) {
  Arena arena = {0};
  Target host;
  bool native =
      !target_parse(&arena, "host", &host) && host.arch == target->arch && host.os == target->os;
  native = native && !(target->features & instruction_set_features() & ~host.features);
  arena_release(&arena);
  return native;
}
