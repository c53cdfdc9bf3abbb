// x86-64, from SSE2 to AVX-512.
#include "backends/llvm/translate.h"

#include <string.h>

static const struct {
  Feature feature;
  const char *names;
  const char *tuning; // If it is the last that applies, and the target names no CPU.
} extensions[] = {
    {FEATURE_SSE41, "+sse4.1", "generic"},
    {FEATURE_AVX, "+avx,+popcnt", "generic"},
    {FEATURE_F16C, "+f16c", "generic"},
    {FEATURE_FMA, "+fma", "generic"},
    // has_gather chooses where to gather. Without the last, LLVM would take each apart again.
    {FEATURE_AVX2, "+avx2,+bmi,+bmi2,+lzcnt,+fast-gather", "haswell"},
    {FEATURE_AVXVNNI, "+avxvnni", "haswell"},
#if LLVM_VERSION_MAJOR < 22
    {FEATURE_AVX512, "+evex512", "haswell"},
#endif
    {FEATURE_AVX512, "+avx512f,+avx512cd", "haswell"},
    {FEATURE_AVX512_SKYLAKE, "+avx512vl,+avx512bw,+avx512dq", "skylake-avx512"},
    {FEATURE_AVX512_CANNONLAKE, "+avx512ifma,+avx512vbmi", "icelake-server"},
    {FEATURE_AVX512_ZEN4,
     "+avx512vbmi2,+avx512vnni,+avx512bitalg,+avx512vpopcntdq,+avx512bf16,+gfni", "znver4"},
    {FEATURE_AVX512_SAPPHIRERAPIDS, "+avxvnni,+amx-tile,+amx-int8,+amx-bf16", "sapphirerapids"},
};

static void name_processor(const Unit *u, const char **processor, Text *features) {
  *processor = "x86-64";
  text_add(features, "+sse2");
  for (int i = 0; i < COUNT_OF(extensions); i++)
    if (target_has(&u->target, extensions[i].feature))
      text_format(features, ",%s", extensions[i].names);
}

static const char *tuning(const Target *target) {
  if (target->tune) return strcmp(target->tune, "k8_sse3") ? target->tune : "k8-sse3";
  const char *name = "generic";
  for (int i = 0; i < COUNT_OF(extensions); i++)
    if (target_has(target, extensions[i].feature)) name = extensions[i].tuning;
  return name;
}

static void prepare_function(const Unit *u, Value function) {
  llvm_add_text_attribute(u, function, "tune-cpu", tuning(&u->target));
  // The schedule has chosen the width, and LLVM would halve it for Intel's CPUs.
  if (target_has(&u->target, FEATURE_AVX512))
    llvm_add_text_attribute(u, function, "prefer-vector-width", "512");
  // A reciprocal estimate with one Newton step is neither within 2 ULP nor right for infinities.
  llvm_add_text_attribute(u, function, "reciprocal-estimates", "none");
}

static bool has_masked_access(const Unit *u, Type type) {
  return target_has(&u->target, type_bytes(type) >= 4 ? FEATURE_AVX : FEATURE_AVX512_SKYLAKE);
}

// Earlier gathers lose to plain scalar loads: AMD's by design, and Intel's since their microcode
// was patched against Downfall. They still beat a test of each lane, and a call.
static bool has_gather(const Unit *u, Type type, bool is_masked, bool is_cold) {
  Feature needed = is_cold     ? FEATURE_AVX2
                   : is_masked ? FEATURE_AVX512_SKYLAKE
                               : FEATURE_AVX512_ZEN4;
  return target_has(&u->target, needed) && type_bytes(type) >= 4 && type.lanes >= 8;
}

static const char *intrinsic_of(Expr e) {
  switch (e->op) {
  case OP_ROUNDING_HALVING_ADD: return e->type.bits == 8 ? "pavg.b" : "pavg.w";
  case OP_ROUNDING_MUL_SHR: return "pmul.hr.sw";
  case OP_MULTIPLY_HIGH:
    return e->type.bits != 16 ? NULL : type_is_signed(e->type) ? "pmulh.w" : "pmulhu.w";
  default: return NULL;
  }
}

static Value scale(Translator *t, Expr e) {
  enum { CURRENT_ROUNDING = 4 };
  const Unit *u = t->unit;
  Value x = translate_expr(t, e->args[0]), n = translate_expr(t, e->args[1]);
  Value all_lanes = LLVMConstAllOnes(LLVMInt16TypeInContext(u->context));
  return llvm_intrinsic(u, "llvm.x86.avx512.mask.scalef.ps.512", NULL, 0,
                        VALUES(x, n, x, all_lanes, llvm_int(u, u->i32, CURRENT_ROUNDING)));
}

static Value summed_differences(Translator *t, Expr e) {
  const Unit *u = t->unit;
  int lanes = e->args[0]->type.lanes, width = u->device->narrow_vector_bytes;
  while (lanes % width) width /= 2;
  const char *name = width == 64   ? "llvm.x86.avx512.psad.bw.512"
                     : width == 32 ? "llvm.x86.avx2.psad.bw"
                                   : "llvm.x86.sse2.psad.bw";
  Value a = translate_expr(t, e->args[0]), b = translate_expr(t, e->args[1]);
  Value *parts = ir_array(u->ir, Value, lanes / width);
  for (int at = 0; at < lanes; at += width)
    parts[at / width] = llvm_intrinsic(
        u, name, NULL, 0, VALUES(llvm_slice(u, a, at, width), llvm_slice(u, b, at, width)));
  return translate_concatenation(u, parts, lanes / width);
}

static Value own_instruction(Translator *t, Expr e) {
  if (e->op == OP_PERMUTE) return x86_permute(t, e);
  if (e->op == OP_SUMMED_DIFFERENCES) return summed_differences(t, e);
  if (e->op == OP_SCALE) return scale(t, e);
  const Unit *u = t->unit;
  const char *name = intrinsic_of(e);
  if (!name) return NULL;
  int bytes = u->device->narrow_vector_bytes;
  while (bytes > 16 && 2 * e->type.lanes * type_bytes(e->type) <= bytes) bytes /= 2;
  bool rounds = e->op == OP_ROUNDING_MUL_SHR;
  name = bytes == 64   ? ir_format(u->ir, "llvm.x86.avx512.%s.512", name)
         : bytes == 32 ? ir_format(u->ir, "llvm.x86.avx2.%s", name)
         : rounds      ? ir_format(u->ir, "llvm.x86.ssse3.%s.128", name)
                       : ir_format(u->ir, "llvm.x86.sse2.%s", name);
  Value a = translate_expr(t, e->args[0]), b = translate_expr(t, e->args[1]);
  Value value = call_by_registers(u, name, NULL, bytes / type_bytes(e->type), a, b);
  if (!rounds || e->args[0]->range.lo > INT16_MIN || e->args[1]->range.lo > INT16_MIN) return value;
  // pmulhrsw does not saturate. It gives -32768 only for the square of that, which should be 32767.
  LLVMTypeRef type = LLVMTypeOf(value);
  Value wrapped = LLVMBuildICmp(u->builder, LLVMIntEQ, value, llvm_int(u, type, INT16_MIN), "");
  return LLVMBuildXor(u->builder, value, LLVMBuildSExt(u->builder, wrapped, type, ""), "");
}

const Machine x86_machine = {
    .name_processor = name_processor,
    .prepare_function = prepare_function,
    .own_instruction = own_instruction,
    .has_masked_access = has_masked_access,
    .has_gather = has_gather,
};
