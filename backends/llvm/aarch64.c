// AArch64 with NEON.
#include "backends/llvm/translate.h"

static void name_processor(const Unit *u, const char **processor, Text *features) {
  *processor = "generic";
  text_add(features, "+neon");
  if (target_has(&u->target, FEATURE_ARM_DOT_PROD)) text_add(features, ",+dotprod");
  if (target_has(&u->target, FEATURE_ARM_FP16)) text_add(features, ",+fullfp16");
}

static void prepare_function(const Unit *u, Value function) {
  // A frame that overflows the stack must hit the guard page, not jump it.
  llvm_add_text_attribute(u, function, "probe-stack", "inline-asm");
}

// The instructions saturate, to 32 or 64 bits.
static Value float_to_int(const Unit *u, Value value, Type from, Type to) {
  Type wide = to;
  if (wide.bits < from.bits) wide.bits = from.bits;
  LLVMTypeRef type = llvm_type(u, wide);
  value = llvm_intrinsic(u, type_is_signed(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                         TYPES(type, LLVMTypeOf(value)), VALUES(value));
  if (wide.bits == to.bits) return value;
  value = translate_clamp(u, wide, false, value, llvm_int(u, type, type_lowest(to)),
                          llvm_int(u, type, type_highest(to)));
  return LLVMBuildTrunc(u->builder, value, llvm_type(u, to), "");
}

const Machine aarch64_machine = {
    .name_processor = name_processor,
    .prepare_function = prepare_function,
    .float_to_int = float_to_int,
};
