// AArch64 with NEON.
#include "backends/llvm/aarch64.h"

#include <math.h>

static void name_processor(const Unit *u, const char **processor, Text *features) {
  *processor = "generic";
  text_add(features, "+neon");
  if (target_has(&u->target, FEATURE_ARM_DOT_PROD)) text_add(features, ",+dotprod");
  if (target_has(&u->target, FEATURE_ARM_FP16)) text_add(features, ",+fullfp16");
  if (target_has(&u->target, FEATURE_ARM_BF16)) text_add(features, ",+bf16");
  if (target_has(&u->target, FEATURE_ARM_I8MM)) text_add(features, ",+i8mm");
}

Value call_neon(const Unit *u, const char *name, Type result, int width, Value a, Value b) {
  return call_by_registers(u, ir_format(u->ir, "llvm.aarch64.neon.%s", name),
                           llvm_type(u, type_with_lanes(result, width)), width, a, b);
}

Value convert_by_neon(const Unit *u, const char *name, Type result, int width, Value a) {
  int lanes = llvm_lanes(a), count = (lanes + width - 1) / width;
  LLVMTypeRef type = llvm_type(u, type_with_lanes(result, result.lanes * width / lanes));
  Value *parts = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++) {
    Value part = llvm_slice(u, a, i * width, width);
    parts[i] = llvm_intrinsic(u, ir_format(u->ir, "llvm.aarch64.neon.%s", name),
                              TYPES(type, LLVMTypeOf(part)), VALUES(part));
  }
  return llvm_slice(u, translate_concatenation(u, parts, count), 0, result.lanes);
}

int neon_width(Type type) {
  return (type.lanes * type.bits <= NEON_HALF_BITS ? NEON_HALF_BITS : NEON_BITS) / type.bits;
}

// The instructions saturate, to 32 or 64 bits.
static Value float_to_int(const Unit *u, Value value, Type from, Type to) {
  Type wide = to;
  if (wide.bits < from.bits) wide.bits = from.bits;
  LLVMTypeRef type = llvm_type(u, wide);
  value = llvm_intrinsic(u, type_is_signed(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                         TYPES(type, LLVMTypeOf(value)), VALUES(value));
  if (to.lanes > 1 || wide.bits == to.bits) return aarch64_saturate(u, value, wide, to);
  value = translate_clamp(u, wide, false, value, llvm_int(u, type, type_lowest(to)),
                          llvm_int(u, type, type_highest(to)));
  return LLVMBuildTrunc(u->builder, value, llvm_type(u, to), "");
}

static Value fixed_point(Translator *t, Expr e) {
  // Unsigned, and signed.
  static const char *const names[OP_COUNT][2] = {
      [OP_HALVING_ADD] = {"uhadd", "shadd"},
      [OP_HALVING_SUB] = {"uhsub", "shsub"},
      [OP_ROUNDING_HALVING_ADD] = {"urhadd", "srhadd"},
      [OP_ROUNDING_SHL] = {"urshl", "srshl"},
      [OP_MUL_SHR] = {NULL, "sqdmulh"},
      [OP_ROUNDING_MUL_SHR] = {NULL, "sqrdmulh"},
  };
  const char *name = names[e->op][type_is_signed(e->type)];
  if (!name) return NULL;
  Value a = translate_expr(t, e->args[0]);
  return call_neon(t->unit, name, e->type, neon_width(e->type), a, translate_expr(t, e->args[1]));
}

// A float that is rounded on its way to an integer of its width or less.
static Value rounded_to_int(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Expr rounded = e->args[0];
  const char *mode = rounded->op == OP_FLOOR   ? "m"
                     : rounded->op == OP_CEIL  ? "p"
                     : rounded->op == OP_ROUND ? "n"
                                               : NULL;
  if (!mode || e->type.bits > rounded->type.bits) return NULL;
  Type wide = type_with_lanes(TYPE(e->type.code, rounded->type.bits), e->type.lanes);
  const char *name = ir_format(u->ir, "fcvt%s%c", mode, type_is_signed(wide) ? 's' : 'u');
  Value value =
      convert_by_neon(u, name, wide, NEON_BITS / wide.bits, translate_expr(t, rounded->args[0]));
  return aarch64_saturate(u, value, wide, e->type);
}

static bool is_f16(Type type) { return type_equal(type_scalar(type), TYPE_F16); }

// Whether the f32 `e` has the value of an f16.
static bool is_half(Expr e) {
  if (e->op == OP_BROADCAST) return is_half(e->args[0]);
  if (!expr_is_const(e)) return e->op == OP_CAST && is_f16(e->args[0]->type);
  int exponent;
  double digits = ldexp(frexp(e->real, &exponent), 11);
  return digits == trunc(digits) && exponent >= -13 && exponent <= 16;
}

static Value as_half(Translator *t, Expr e) {
  const Unit *u = t->unit;
  if (e->op == OP_BROADCAST) return llvm_splat(u, as_half(t, e->args[0]), e->type.lanes);
  Value wide = translate_expr(t, e);
  return LLVMBuildFPTrunc(u->builder, wide,
                          llvm_shaped_like(LLVMHalfTypeInContext(u->context), wide), "");
}

// One operation on f16s, which is then rounded to f16. An f32 has more than twice their digits, so
// rounding just once gives the same result. For a product and a sum, it gives one as accurate.
static Value half_arithmetic(Translator *t, Expr wide) {
  static const LLVMOpcode opcodes[OP_COUNT] = {
      [OP_ADD] = LLVMFAdd, [OP_SUB] = LLVMFSub, [OP_MUL] = LLVMFMul, [OP_DIV] = LLVMFDiv};
  const Unit *u = t->unit;
  if (!target_has(&u->target, FEATURE_ARM_FP16) || !opcodes[wide->op]) return NULL;
  if (is_half(wide->args[0]) && is_half(wide->args[1])) {
    Value a = as_half(t, wide->args[0]);
    return LLVMBuildBinOp(u->builder, opcodes[wide->op], a, as_half(t, wide->args[1]), "");
  }
  Expr product = wide->args[is_half(wide->args[0])], term = wide->args[!is_half(wide->args[0])];
  if (wide->op != OP_ADD || wide->strict || !is_half(term) || product->op != OP_MUL ||
      !is_half(product->args[0]) || !is_half(product->args[1]))
    return NULL;
  Value a = as_half(t, product->args[0]), b = as_half(t, product->args[1]);
  return translate_fma(u, false, a, b, as_half(t, term));
}

static Value cast(Translator *t, Expr e) {
  Type from = e->args[0]->type, to = e->type;
  Value half = is_f16(to) && type_is_float(from) ? half_arithmetic(t, e->args[0]) : NULL;
  if (half) return LLVMBuildBitCast(t->unit->builder, half, llvm_type(t->unit, to), "");
  if (!type_is_integer(to) || type_is_bool(from)) return NULL;
  if (type_is_float(from)) return rounded_to_int(t, e);
  return to.bits < from.bits ? aarch64_narrow(t, e) : aarch64_widen(t, e);
}

// a * b - c * d, with fmls. LLVM would fuse the first product, and so have to negate the second.
static Value difference_of_products(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Expr first = e->args[0], second = e->args[1];
  if (!type_is_float(e->type) || e->strict || first->op != OP_MUL || second->op != OP_MUL ||
      second->strict)
    return NULL;
  Value product = translate_expr(t, first), c = translate_expr(t, second->args[0]);
  Value d = translate_expr(t, second->args[1]);
  return translate_fma(u, false, LLVMBuildFNeg(u->builder, c, ""), d, product);
}

static Value own_instruction(Translator *t, Expr e) {
  if (e->op == OP_REDUCE) return aarch64_reduce(t, e);
  if (e->type.lanes == 1) return NULL;
  switch (e->op) {
  case OP_CAST:
  case OP_CONVERT: return cast(t, e);
  case OP_SATURATING_NARROW: return aarch64_narrow(t, e);
  case OP_MUL: return type_is_integer(e->type) ? aarch64_multiply(t, e) : NULL;
  case OP_SUB: return difference_of_products(t, e);
  case OP_ADD:
  case OP_MIN:
  case OP_MAX: return aarch64_pairwise(t, e);
  case OP_PAIRED_SUMS: return aarch64_paired_sums(t, e);
  case OP_DOT_PRODUCTS: return aarch64_dot_products(t, e);
  case OP_BROADCAST: return aarch64_splat(t->unit, translate_expr(t, e->args[0]), e->type.lanes);
  case OP_SHUFFLE: return aarch64_shuffle(t, e);
  case OP_PERMUTE: return aarch64_permute(t, e);
  default: return fixed_point(t, e);
  }
}

const Machine aarch64_machine = {
    .name_processor = name_processor,
    .float_to_int = float_to_int,
    .own_instruction = own_instruction,
};
