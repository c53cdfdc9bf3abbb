// Picks one of a library's several targets, by what this machine can run.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

WEFT_INTERNAL void weft_append_cpu_features(char *text, size_t size, int32_t features,
                                            const char *before_each) {
  static const struct {
    int32_t bit;
    char name[24];
  } names[] = {
      {WEFT_CPU_SSE41, "sse41"},
      {WEFT_CPU_AVX, "avx"},
      {WEFT_CPU_F16C, "f16c"},
      {WEFT_CPU_FMA, "fma"},
      {WEFT_CPU_AVX2, "avx2"},
      {WEFT_CPU_AVXVNNI, "avxvnni"},
      {WEFT_CPU_AVX512, "avx512"},
      {WEFT_CPU_AVX512_SKYLAKE, "avx512_skylake"},
      {WEFT_CPU_AVX512_CANNONLAKE, "avx512_cannonlake"},
      {WEFT_CPU_AVX512_ZEN4, "avx512_zen4"},
      {WEFT_CPU_AVX512_SAPPHIRERAPIDS, "avx512_sapphirerapids"},
      {WEFT_CPU_ARM_DOT_PROD, "arm_dot_prod"},
      {WEFT_CPU_ARM_FP16, "arm_fp16"},
      {WEFT_CPU_ARM_BF16, "arm_bf16"},
      {WEFT_CPU_ARM_I8MM, "arm_i8mm"},
  };
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (features & names[i].bit) weft_append(text, size, "%s%s", before_each, names[i].name);
}

typedef struct Decision {
  int index; // -1 if no target can run.
  char why[];
} Decision;

// Null in a program without kernels, which then links no GPU code.
WEFT_IF_LINKED __typeof__(weft_gpu_probe) weft_gpu_probe;

static Decision *decide(void *user_context, const weft_choice *choice) {
  size_t size = (size_t)choice->count * WEFT_MESSAGE_BYTES;
  Decision *decision = calloc(1, sizeof *decision + size);
  if (!decision) return NULL;
  int32_t present = weft_cpu_features();
  for (int i = 0; i < choice->count; i++) {
    const weft_candidate *candidate = &choice->candidates[i];
    char why[WEFT_MESSAGE_BYTES - 128] = "the CPU lacks";
    int32_t missing = candidate->cpu_features & ~present;
    weft_append_cpu_features(why, sizeof why, missing, " ");
    // The last target's device is not probed. If it is missing the call fails, and a later call
    // can try again.
    bool probe = candidate->module && i + 1 < choice->count;
    if (!missing && (!probe || weft_gpu_probe(user_context, candidate->module, why, sizeof why))) {
      decision->index = i;
      return decision;
    }
    weft_append(decision->why, size, "%s: %s\n", candidate->target, why);
  }
  decision->index = -1;
  return decision;
}

// Racing threads each decide, and the first to finish wins.
static const Decision *decision_of(void *user_context, weft_choice *choice) {
  void *known = __atomic_load_n(&choice->state, __ATOMIC_ACQUIRE);
  if (known) return known;
  Decision *made = decide(user_context, choice);
  if (!made || __atomic_compare_exchange_n(&choice->state, &known, made, false, __ATOMIC_ACQ_REL,
                                           __ATOMIC_ACQUIRE))
    return made;
  free(made);
  return known;
}

WEFT_PUBLIC int weft_choose(void *user_context, weft_choice *choice) {
  const Decision *decision = decision_of(user_context, choice);
  if (!decision)
    return weft_report(user_context, halide_error_code_out_of_memory, "%s: out of memory",
                       choice->pipeline);
  if (decision->index >= 0) return decision->index;
  return weft_report(user_context, halide_error_code_generic_error,
                     "%s: this machine can run none of its targets\n%s", choice->pipeline,
                     decision->why);
}

WEFT_PUBLIC const char *weft_chosen(weft_choice *choice, const char **why) {
  const Decision *decision = decision_of(NULL, choice);
  if (why) *why = decision ? decision->why : "out of memory\n";
  return decision && decision->index >= 0 ? choice->candidates[decision->index].target : NULL;
}
