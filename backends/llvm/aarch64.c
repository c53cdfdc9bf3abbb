// AArch64 with NEON.
#include "backends/llvm/translate.h"

static void name_processor(const Unit *u, const char **processor, Text *features) {
  *processor = "generic";
  text_add(features, "+neon");
  if (target_has(&u->target, FEATURE_ARM_DOT_PROD)) text_add(features, ",+dotprod");
  if (target_has(&u->target, FEATURE_ARM_FP16)) text_add(features, ",+fullfp16");
  if (target_has(&u->target, FEATURE_ARM_BF16)) text_add(features, ",+bf16");
  if (target_has(&u->target, FEATURE_ARM_I8MM)) text_add(features, ",+i8mm");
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

// `result` is the type of the lanes that it gives, and `width` how many it takes at once.
static Value call_neon(const Unit *u, const char *name, Type result, int width, Value a, Value b) {
  return call_by_registers(u, ir_format(u->ir, "llvm.aarch64.neon.%s", name),
                           llvm_type(u, type_with_lanes(result, width)), width, a, b);
}

// What `e` clamps to the range of `type`, or else `e`.
static Expr unclamped(Expr e, Type type) {
  int64_t lo = type_lowest(type), hi = type_highest(type);
  if (e->op == OP_CLAMP && expr_is_int(e->args[1], lo) && expr_is_int(e->args[2], hi))
    return e->args[0];
  if (e->op != OP_MIN || !expr_is_int(e->args[1], hi)) return e;
  Expr inner = e->args[0];
  if (!type_is_signed(e->type)) return type_is_signed(type) ? e : inner;
  return inner->op == OP_MAX && expr_is_int(inner->args[1], lo) ? inner->args[0] : e;
}

// A cast to half the width of a rounding shift to the right, with or without saturation.
static Value narrowing_shift(Translator *t, Expr e) {
  Type from = e->args[0]->type, to = e->type;
  if (!type_is_integer(from) || !type_is_integer(to) || from.bits != 2 * to.bits) return NULL;
  Expr shift = unclamped(e->args[0], to);
  if (shift->op != OP_ROUNDING_SHL || !expr_is_const(shift->args[1])) return NULL;
  int64_t count = -shift->args[1]->integer;
  if (count < 1 || count > to.bits) return NULL;
  const char *name = shift == e->args[0]     ? "rshrn"
                     : !type_is_signed(from) ? "uqrshrn"
                     : type_is_signed(to)    ? "sqrshrn"
                                             : "sqrshrun";
  return call_neon(t->unit, name, to, 64 / to.bits, translate_expr(t, shift->args[0]),
                   llvm_i32(t->unit, (int)count));
}

static Value own_instruction(Translator *t, Expr e) {
  // Unsigned, and signed.
  static const char *const names[OP_COUNT][2] = {
      [OP_HALVING_ADD] = {"uhadd", "shadd"},
      [OP_HALVING_SUB] = {"uhsub", "shsub"},
      [OP_ROUNDING_HALVING_ADD] = {"urhadd", "srhadd"},
      [OP_ROUNDING_SHL] = {"urshl", "srshl"},
      [OP_MUL_SHR] = {NULL, "sqdmulh"},
      [OP_ROUNDING_MUL_SHR] = {NULL, "sqrdmulh"},
  };
  if (e->op == OP_CAST) return narrowing_shift(t, e);
  const char *name = names[e->op][type_is_signed(e->type)];
  if (!name) return NULL;
  int width = (e->type.lanes * e->type.bits <= 64 ? 64 : 128) / e->type.bits;
  Value a = translate_expr(t, e->args[0]);
  return call_neon(t->unit, name, e->type, width, a, translate_expr(t, e->args[1]));
}

const Machine aarch64_machine = {
    .name_processor = name_processor,
    .prepare_function = prepare_function,
    .float_to_int = float_to_int,
    .own_instruction = own_instruction,
};
