// Translates arithmetic and conversions, on values that are already computed.
//
// Integers wrap, so nothing here is `nsw`. Floats that are not strict may be contracted and
// reassociated, but NaN and infinity always keep their meaning, so nothing is `nnan` or `ninf`.
// Nor is anything `arcp`, as a reciprocal may overflow where the quotient does not.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/translate.h"

#include <string.h>

static Value relax_with(LLVMFastMathFlags more, bool strict, Value value) {
  if (!strict && LLVMIsAInstruction(value) && LLVMCanValueUseFastMathFlags(value))
    LLVMSetFastMathFlags(value, LLVMFastMathAllowContract | LLVMFastMathNoSignedZeros | more);
  return value;
}

// LLVM 19 turns (x * splat) * splat into x * (splat * splat) on the outer product's flag alone.
static bool has_strict_operand_of_its_kind(Value value) {
  for (int i = 0; LLVMIsABinaryOperator(value) && i < 2; i++) {
    Value operand = LLVMGetOperand(value, i);
    if (LLVMIsABinaryOperator(operand) &&
        LLVMGetInstructionOpcode(operand) == LLVMGetInstructionOpcode(value) &&
        LLVMGetFastMathFlags(operand) == LLVMFastMathNone)
      return true;
  }
  return false;
}

static Value relax(bool strict, Value value) {
  return relax_with(has_strict_operand_of_its_kind(value) ? 0 : LLVMFastMathAllowReassoc, strict,
                    value);
}

// The sign of a divisor's zero becomes that of an infinity, so 1 - a must not become -(a - 1). A
// flag cannot be cleared, so this makes the instruction again.
static Value with_signed_zero(const Unit *u, Value value) {
  if (!LLVMIsABinaryOperator(value) || !(LLVMGetFastMathFlags(value) & LLVMFastMathNoSignedZeros) ||
      (LLVMGetInstructionOpcode(value) != LLVMFAdd && LLVMGetInstructionOpcode(value) != LLVMFSub))
    return value;
  Value sum = LLVMBuildBinOp(u->builder, LLVMGetInstructionOpcode(value), LLVMGetOperand(value, 0),
                             LLVMGetOperand(value, 1), "");
  LLVMSetFastMathFlags(sum, LLVMFastMathAllowContract);
  return sum;
}

static _Noreturn void unsupported(const Unit *u, Op op, Type type) {
  ir_bug(u->ir, "`%s` on %s reached the back end for %s", op_info(op)->spelling, type_name(type),
         u->triple);
}

static Value float_unary(const Unit *u, Op op, Type type, bool strict, Value a) {
  if (u->on_device && type.bits == 32 && (op != OP_SQRT || !strict)) {
    Value approximate = nvptx_approximate(u, op, a);
    if (approximate) return approximate;
  }
  const char *rounding = op == OP_FLOOR   ? "llvm.floor"
                         : op == OP_CEIL  ? "llvm.ceil"
                         : op == OP_TRUNC ? "llvm.trunc"
                         : op == OP_ROUND ? "llvm.rint"
                                          : NULL;
  if (rounding && u->device->arithmetic.has_rounding)
    return llvm_simple_intrinsic(u, rounding, VALUES(a));
  switch (op) {
  case OP_NEG: return LLVMBuildFNeg(u->builder, a, "");
  case OP_FENCE: return llvm_simple_intrinsic(u, "llvm.arithmetic.fence", VALUES(a));
  case OP_ABS: return llvm_simple_intrinsic(u, "llvm.fabs", VALUES(a));
  case OP_SQRT: return llvm_simple_intrinsic(u, "llvm.sqrt", VALUES(a));
  default: unsupported(u, op, type);
  }
}

Value translate_unary(const Unit *u, Op op, Type type, bool strict, Value a) {
  if (type_is_float(type)) return float_unary(u, op, type, strict, a);
  Value never_poison = LLVMConstNull(u->i1);
  switch (op) {
  case OP_NEG: return LLVMBuildNeg(u->builder, a, "");
  case OP_NOT: return LLVMBuildNot(u->builder, a, "");
  case OP_ABS:
    return type_is_signed(type) ? llvm_simple_intrinsic(u, "llvm.abs", VALUES(a, never_poison)) : a;
  case OP_POPCOUNT: return llvm_simple_intrinsic(u, "llvm.ctpop", VALUES(a));
  case OP_CLZ: return llvm_simple_intrinsic(u, "llvm.ctlz", VALUES(a, never_poison));
  case OP_CTZ: return llvm_simple_intrinsic(u, "llvm.cttz", VALUES(a, never_poison));
  default: unsupported(u, op, type);
  }
}

Value translate_select(const Unit *u, Value condition, Value a, Value b) {
  LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(a));
  if (!u->unoptimized || (kind != LLVMFloatTypeKind && kind != LLVMDoubleTypeKind))
    return LLVMBuildSelect(u->builder, condition, a, b, "");
  // With AVX, FastISel folds a scalar float's load into a blend that reads 16 bytes, so the select
  // is done on integers.
  LLVMTypeRef bits = kind == LLVMFloatTypeKind ? u->i32 : u->i64;
  Value chosen = LLVMBuildSelect(u->builder, condition, LLVMBuildBitCast(u->builder, a, bits, ""),
                                 LLVMBuildBitCast(u->builder, b, bits, ""), "");
  return LLVMBuildBitCast(u->builder, chosen, LLVMTypeOf(a), "");
}

// `a < b ? a : b` for a minimum, and likewise for a maximum, so a NaN in either gives `b`. That is
// one instruction on x86.
static Value compare_and_select(const Unit *u, Op op, Value a, Value b) {
  Value wins = LLVMBuildFCmp(u->builder, op == OP_MIN ? LLVMRealOLT : LLVMRealOGT, a, b, "");
  return translate_select(u, wins, a, b);
}

static bool is_min_or_max(Value x) {
  unsigned id = LLVMIsACallInst(x) ? LLVMGetIntrinsicID(LLVMGetCalledValue(x)) : 0;
  return id == LLVMLookupIntrinsicID("llvm.minnum", strlen("llvm.minnum")) ||
         id == LLVMLookupIntrinsicID("llvm.maxnum", strlen("llvm.maxnum"));
}

// AArch64's fminnm ignores only quiet NaNs. Arithmetic gives those, but memory and arguments may
// hold a signalling NaN, which multiplying by 1 makes quiet. The fence keeps LLVM from folding the
// multiplication away.
static Value quieted(const Unit *u, Value x) {
  if (u->machine != &aarch64_machine || LLVMIsAConstant(x) || LLVMIsABinaryOperator(x) ||
      LLVMIsASIToFPInst(x) || LLVMIsAUIToFPInst(x) || is_min_or_max(x))
    return x;
  Value one = llvm_real(u, LLVMTypeOf(x), 1);
  return LLVMBuildFMul(u->builder, x,
                       llvm_simple_intrinsic(u, "llvm.arithmetic.fence", VALUES(one)), "");
}

static Value float_min_max(const Unit *u, Op op, bool strict, Value a, Value b) {
  if (!strict && u->device->arithmetic.has_min_number) {
    a = quieted(u, a);
    b = quieted(u, b);
    return llvm_simple_intrinsic(u, op == OP_MIN ? "llvm.minnum" : "llvm.maxnum", VALUES(a, b));
  }
  // Expanded into compares and selects, as machines differ over signalling NaNs and over which zero
  // is the smaller.
  Value a_is_nan = LLVMBuildFCmp(u->builder, LLVMRealUNO, a, a, "");
  return translate_select(u, a_is_nan, b, compare_and_select(u, op, b, a));
}

static Value float_binary(const Unit *u, Op op, Type type, bool strict, Value a, Value b) {
  LLVMBuilderRef builder = u->builder;
  switch (op) {
  case OP_ADD: return relax(strict, LLVMBuildFAdd(builder, a, b, ""));
  case OP_SUB: return relax(strict, LLVMBuildFSub(builder, a, b, ""));
  case OP_MUL: return relax(strict, LLVMBuildFMul(builder, a, b, ""));
  case OP_DIV:
    b = with_signed_zero(u, b);
    if (u->on_device && !strict && type.bits == 32) return nvptx_divide(u, a, b);
    // LLVM would make a / b * c into a * c / b, which overflows where the first does not.
    return relax_with(0, strict, LLVMBuildFDiv(builder, a, b, ""));
  case OP_MIN:
  case OP_MAX: return float_min_max(u, op, strict, a, b);
  case OP_EQ: return LLVMBuildFCmp(builder, LLVMRealOEQ, a, b, "");
  case OP_NE: return LLVMBuildFCmp(builder, LLVMRealUNE, a, b, "");
  case OP_LT: return LLVMBuildFCmp(builder, LLVMRealOLT, a, b, "");
  case OP_LE: return LLVMBuildFCmp(builder, LLVMRealOLE, a, b, "");
  default: unsupported(u, op, type);
  }
}

static Value multiply_high(const Unit *u, Type type, Value a, Value b) {
  LLVMTypeRef wide = llvm_shaped_like(LLVMIntTypeInContext(u->context, 2 * type.bits), a);
  Value product =
      LLVMBuildMul(u->builder, LLVMBuildIntCast2(u->builder, a, wide, type_is_signed(type), ""),
                   LLVMBuildIntCast2(u->builder, b, wide, type_is_signed(type), ""), "");
  Value count = LLVMBuildZExt(u->builder, llvm_int(u, LLVMTypeOf(a), type.bits), wide, "");
  return LLVMBuildTrunc(u->builder, LLVMBuildLShr(u->builder, product, count, ""), LLVMTypeOf(a),
                        "");
}

Value translate_binary(const Unit *u, Op op, Type type, bool strict, Value a, Value b) {
  if (type_is_float(type) && type.bits == 16) unsupported(u, op, type);
  if (type_is_float(type)) return float_binary(u, op, type, strict, a, b);
  LLVMBuilderRef builder = u->builder;
  bool is_signed = type_is_signed(type);
  // FastISel, which compiles unoptimised units, does not handle the intrinsics.
  if (u->unoptimized && (op == OP_MIN || op == OP_MAX)) {
    Value less = translate_binary(u, OP_LT, type, strict, a, b);
    return LLVMBuildSelect(builder, less, op == OP_MIN ? a : b, op == OP_MIN ? b : a, "");
  }
  const char *intrinsic = NULL;
  switch (op) {
  case OP_ADD: return LLVMBuildAdd(builder, a, b, "");
  case OP_SUB: return LLVMBuildSub(builder, a, b, "");
  case OP_MUL: return LLVMBuildMul(builder, a, b, "");
  case OP_MULTIPLY_HIGH: return multiply_high(u, type, a, b);
  case OP_QUOT: return LLVMBuildBinOp(builder, is_signed ? LLVMSDiv : LLVMUDiv, a, b, "");
  case OP_REM: return LLVMBuildBinOp(builder, is_signed ? LLVMSRem : LLVMURem, a, b, "");
  case OP_SHIFT_LEFT: return LLVMBuildShl(builder, a, b, "");
  case OP_SHIFT_RIGHT: return LLVMBuildBinOp(builder, is_signed ? LLVMAShr : LLVMLShr, a, b, "");
  case OP_AND: return LLVMBuildAnd(builder, a, b, "");
  case OP_OR: return LLVMBuildOr(builder, a, b, "");
  case OP_XOR: return LLVMBuildXor(builder, a, b, "");
  case OP_EQ: return LLVMBuildICmp(builder, LLVMIntEQ, a, b, "");
  case OP_NE: return LLVMBuildICmp(builder, LLVMIntNE, a, b, "");
  case OP_LT: return LLVMBuildICmp(builder, is_signed ? LLVMIntSLT : LLVMIntULT, a, b, "");
  case OP_LE: return LLVMBuildICmp(builder, is_signed ? LLVMIntSLE : LLVMIntULE, a, b, "");
  case OP_MIN: intrinsic = is_signed ? "llvm.smin" : "llvm.umin"; break;
  case OP_MAX: intrinsic = is_signed ? "llvm.smax" : "llvm.umax"; break;
  case OP_SATURATING_ADD: intrinsic = is_signed ? "llvm.sadd.sat" : "llvm.uadd.sat"; break;
  case OP_SATURATING_SUB: intrinsic = is_signed ? "llvm.ssub.sat" : "llvm.usub.sat"; break;
  default: unsupported(u, op, type);
  }
  return llvm_simple_intrinsic(u, intrinsic, VALUES(a, b));
}

Value translate_clamp(const Unit *u, Type type, bool strict, Value value, Value low, Value high) {
  if (!type_is_float(type) || strict || u->device->arithmetic.has_min_number)
    return translate_binary(u, OP_MIN, type, strict,
                            translate_binary(u, OP_MAX, type, strict, value, low), high);
  // Lowering leaves only the clamps whose ends are not NaN.
  return compare_and_select(u, OP_MIN, compare_and_select(u, OP_MAX, value, low), high);
}

Value translate_fma(const Unit *u, bool strict, Value a, Value b, Value c) {
  if (!u->device->arithmetic.has_fma) {
    if (strict) unsupported(u, OP_FMA, TYPE_F32);
    return llvm_simple_intrinsic(u, "llvm.fmuladd", VALUES(a, b, c));
  }
  return llvm_simple_intrinsic(u, "llvm.fma", VALUES(a, b, c));
}

static Value reinterpret(const Unit *u, Value value, Type from, Type to) {
  if (from.code == to.code) return LLVMBuildBitCast(u->builder, value, llvm_type(u, to), "");
  LLVMTypeRef address = llvm_shaped_like(u->i64, value);
  if (from.code == CODE_HANDLE) value = LLVMBuildPtrToInt(u->builder, value, address, "");
  if (to.code == CODE_HANDLE)
    return LLVMBuildIntToPtr(u->builder, LLVMBuildBitCast(u->builder, value, address, ""),
                             llvm_type(u, to), "");
  if (type_is_bool(from) || type_is_bool(to))
    return LLVMBuildIntCast2(u->builder, value, llvm_type(u, to), false, "");
  return LLVMBuildBitCast(u->builder, value, llvm_type(u, to), "");
}

// Anything that LLVM would do by calling a library has been expanded by now.
static void check_half_conversion(const Unit *u, Type half, Type other) {
  bool native = u->machine != &x86_machine ||
                (target_has(&u->target, FEATURE_F16C) && !type_equal(type_scalar(other), TYPE_F64));
  if (half.code == CODE_BFLOAT || !native) unsupported(u, OP_CAST, half);
}

static Value unchecked_float_to_int(const Unit *u, Value value, Type to) {
  // Machines convert to signed 32 bits best.
  Type wide = to.bits < 32 ? type_with_lanes(TYPE_I32, to.lanes) : to;
  value = LLVMBuildCast(u->builder, type_is_signed(wide) ? LLVMFPToSI : LLVMFPToUI, value,
                        llvm_type(u, wide), "");
  // Out of range the result is poison. Freezing it lets a later clamp still bound it.
  value = LLVMBuildFreeze(u->builder, value, "");
  return LLVMBuildTruncOrBitCast(u->builder, value, llvm_type(u, to), "");
}

static Value int_to_float(const Unit *u, Value value, Expr operand, LLVMTypeRef to) {
  bool is_signed = type_is_signed(operand->type);
  // On x86, only conversions from i32 are fast.
  if (!u->on_device && operand->range.lo >= INT32_MIN && operand->range.hi <= INT32_MAX) {
    value = LLVMBuildIntCast2(u->builder, value, llvm_shaped_like(u->i32, value), is_signed, "");
    is_signed = true;
  }
  return LLVMBuildCast(u->builder, is_signed ? LLVMSIToFP : LLVMUIToFP, value, to, "");
}

// Without the fence, LLVM would do the operand's arithmetic in the narrow type, and reassociate
// across the rounding.
static Value narrow_float(const Unit *u, Value value, LLVMTypeRef to) {
  if (!LLVMIsConstant(value)) value = llvm_simple_intrinsic(u, "llvm.arithmetic.fence", &value, 1);
  return LLVMBuildFPTrunc(u->builder, value, to, "");
}

Value translate_conversion(const Unit *u, Expr e, Value value) {
  LLVMBuilderRef builder = u->builder;
  Type from = e->args[0]->type, to = e->type, f32 = type_with_lanes(TYPE_F32, to.lanes);
  if (type_equal(from, to)) return value;
  if (e->op == OP_REINTERPRET || from.code == CODE_HANDLE || to.code == CODE_HANDLE)
    return reinterpret(u, value, from, to);

  LLVMTypeRef half = llvm_shaped_like(LLVMHalfTypeInContext(u->context), value);
  if (type_is_float(from) && from.bits == 16) {
    check_half_conversion(u, from, f32);
    value =
        LLVMBuildFPExt(builder, LLVMBuildBitCast(builder, value, half, ""), llvm_type(u, f32), "");
    // LLVM would compare the halves instead, which x86 does one lane at a time.
    if (u->machine == &x86_machine && !LLVMIsConstant(value))
      value = llvm_simple_intrinsic(u, "llvm.arithmetic.fence", &value, 1);
    from = f32;
  }
  if (type_is_float(to) && to.bits == 16) {
    check_half_conversion(u, to, from);
    // An integer that f32 would round is too large for f16 anyway.
    if (!type_is_float(from)) value = int_to_float(u, value, e->args[0], llvm_type(u, f32));
    return LLVMBuildBitCast(builder, narrow_float(u, value, half), llvm_type(u, to), "");
  }
  if (type_is_bool(to))
    return translate_binary(u, OP_NE, from, true, value, LLVMConstNull(LLVMTypeOf(value)));
  if (type_is_float(from) && type_is_float(to))
    return to.bits < from.bits ? narrow_float(u, value, llvm_type(u, to))
                               : LLVMBuildFPCast(builder, value, llvm_type(u, to), "");
  if (type_is_float(to)) return int_to_float(u, value, e->args[0], llvm_type(u, to));
  if (!type_is_float(from))
    return LLVMBuildIntCast2(builder, value, llvm_type(u, to), type_is_signed(from), "");
  if (e->op == OP_CONVERT) return unchecked_float_to_int(u, value, to);
  if (!u->machine->float_to_int) unsupported(u, OP_CAST, from);
  return u->machine->float_to_int(u, value, from, to);
}
