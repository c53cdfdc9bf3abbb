// The instructions for constants, casts and arithmetic on one lane.
#include "backends/spirv/kernel.h"

// ---- Constants

Id emit_constant(Kernel *k, Expr e) {
  Builder *b = k->b;
  Type type = e->type;
  Id type_id = build_type(b, type);
  if (type_is_bool(type))
    return build_declare(b, e->integer ? SpvOpConstantTrue : SpvOpConstantFalse, type_id, NO_WORDS);
  uint64_t bits = expr_constant_bits(e);
  if (!type_is_float(type)) return build_uint(b, type_bytes(type), bits);
  uint32_t words[] = {(uint32_t)bits, (uint32_t)(bits >> 32)};
  return build_declare(b, SpvOpConstant, type_id, (Words){words, type.bits == 64 ? 2 : 1});
}

static Id small_constant(Kernel *k, Type type, int value) {
  return emit_constant(k, type_is_float(type) ? expr_real(k->ir, type, value)
                                              : expr_int(k->ir, type, value));
}

// ---- Casts

static Id cast_integer(Kernel *k, Type from, Type to, Id value) {
  if (from.bits == to.bits) return value;
  bool extend_sign = type_is_signed(from) && to.bits > from.bits;
  return build_op(k->b, extend_sign ? SpvOpSConvert : SpvOpUConvert, build_type(k->b, to),
                  WORDS(value));
}

// Drivers convert between floats and narrow integers badly, if at all.
static Type at_least_32(Type type) { return type.bits < 32 ? TYPE(type.code, 32) : type; }

// An f16 is held as its bits, and is a float only on its way to or from an f32.
static Id cast_half(Kernel *k, Type from, Type to, Id value) {
  Builder *b = k->b;
  build_need(b, WEFT_VK_FLOAT16);
  Id half = build_declare(b, SpvOpTypeFloat, 0, WORDS(16));
  if (from.bits == 16) {
    value = build_op(b, SpvOpBitcast, half, WORDS(value));
    return emit_cast(k, TYPE_F32, to,
                     build_op(b, SpvOpFConvert, build_type(b, TYPE_F32), WORDS(value)));
  }
  Id bits = build_type(b, to);
  value = build_op(b, SpvOpBitcast, bits, WORDS(build_op(b, SpvOpFConvert, half, WORDS(value))));
  // NVIDIA's driver drops a rounding that it sees widened again, even under NoContraction.
  return build_op(b, SpvOpBitwiseOr, bits, WORDS(value, build_resize(b, k->opaque_zero, 4, 2)));
}

Id emit_cast(Kernel *k, Type from, Type to, Id value) {
  Builder *b = k->b;
  from = type_scalar(from);
  to = type_scalar(to);
  if (type_equal(from, to)) return value;
  if (type_is_bool(from)) {
    Id one = small_constant(k, to, 1), zero = small_constant(k, to, 0);
    return build_op(b, SpvOpSelect, build_type(b, to), WORDS(value, one, zero));
  }
  if (type_equal(from, TYPE_F16) || (type_equal(from, TYPE_F32) && type_equal(to, TYPE_F16)))
    return cast_half(k, from, to, value);
  if ((type_is_float(from) && from.bits == 16) || (type_is_float(to) && to.bits == 16))
    ir_bug(k->ir, "a cast from %s to %s reached the kernel %s", type_name(from), type_name(to),
           k->function->name);
  if (type_is_bool(to))
    return emit_operation(k, OP_NE, from, true, (Id[]){value, small_constant(k, from, 0)});
  if (type_is_float(from) && type_is_float(to))
    return build_op(b, SpvOpFConvert, build_type(b, to), WORDS(value));
  if (type_is_float(to)) {
    value = cast_integer(k, from, at_least_32(from), value);
    return build_op(b, type_is_signed(from) ? SpvOpConvertSToF : SpvOpConvertUToF,
                    build_type(b, to), WORDS(value));
  }
  if (type_is_float(from)) {
    from = at_least_32(to);
    value = build_op(b, type_is_signed(to) ? SpvOpConvertFToS : SpvOpConvertFToU,
                     build_type(b, from), WORDS(value));
  }
  return cast_integer(k, from, to, value);
}

// ---- Operations that are one instruction

typedef enum Kind { KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT, KIND_BOOL, KIND_COUNT } Kind;

static const SpvOp core_ops[OP_COUNT][KIND_COUNT] = {
    [OP_ADD] = {SpvOpIAdd, SpvOpIAdd, SpvOpFAdd},
    [OP_SUB] = {SpvOpISub, SpvOpISub, SpvOpFSub},
    [OP_MUL] = {SpvOpIMul, SpvOpIMul, SpvOpFMul},
    [OP_DIV] = {[KIND_FLOAT] = SpvOpFDiv},
    [OP_NEG] = {SpvOpSNegate, SpvOpSNegate, SpvOpFNegate},
    [OP_AND] = {SpvOpBitwiseAnd, SpvOpBitwiseAnd, [KIND_BOOL] = SpvOpLogicalAnd},
    [OP_OR] = {SpvOpBitwiseOr, SpvOpBitwiseOr, [KIND_BOOL] = SpvOpLogicalOr},
    [OP_XOR] = {SpvOpBitwiseXor, SpvOpBitwiseXor, [KIND_BOOL] = SpvOpLogicalNotEqual},
    [OP_NOT] = {SpvOpNot, SpvOpNot, [KIND_BOOL] = SpvOpLogicalNot},
    [OP_EQ] = {SpvOpIEqual, SpvOpIEqual, SpvOpFOrdEqual, SpvOpLogicalEqual},
    [OP_NE] = {SpvOpINotEqual, SpvOpINotEqual, SpvOpFUnordNotEqual, SpvOpLogicalNotEqual},
    [OP_LT] = {SpvOpSLessThan, SpvOpULessThan, SpvOpFOrdLessThan},
    [OP_LE] = {SpvOpSLessThanEqual, SpvOpULessThanEqual, SpvOpFOrdLessThanEqual},
    [OP_SELECT] = {SpvOpSelect, SpvOpSelect, SpvOpSelect, SpvOpSelect},
    [OP_QUOT] = {SpvOpSDiv, SpvOpUDiv},
    [OP_REM] = {[KIND_UNSIGNED] = SpvOpUMod},
    [OP_SHIFT_LEFT] = {SpvOpShiftLeftLogical, SpvOpShiftLeftLogical},
    [OP_SHIFT_RIGHT] = {SpvOpShiftRightArithmetic, SpvOpShiftRightLogical},
};

static const enum GLSLstd450 glsl_ops[OP_COUNT][KIND_COUNT] = {
    [OP_MIN] = {GLSLstd450SMin, GLSLstd450UMin, GLSLstd450NMin},
    [OP_MAX] = {GLSLstd450SMax, GLSLstd450UMax, GLSLstd450NMax},
    [OP_ABS] = {GLSLstd450SAbs, [KIND_FLOAT] = GLSLstd450FAbs},
    [OP_FLOOR] = {[KIND_FLOAT] = GLSLstd450Floor},
    [OP_CEIL] = {[KIND_FLOAT] = GLSLstd450Ceil},
    [OP_ROUND] = {[KIND_FLOAT] = GLSLstd450RoundEven},
    [OP_TRUNC] = {[KIND_FLOAT] = GLSLstd450Trunc},
    [OP_SQRT] = {[KIND_FLOAT] = GLSLstd450Sqrt},
    [OP_FMA] = {[KIND_FLOAT] = GLSLstd450Fma},
    [OP_NATIVE_RSQRT] = {[KIND_FLOAT] = GLSLstd450InverseSqrt},
    [OP_NATIVE_EXP2] = {[KIND_FLOAT] = GLSLstd450Exp2},
    [OP_NATIVE_FAST_EXP2] = {[KIND_FLOAT] = GLSLstd450Exp2},
    [OP_NATIVE_LOG2] = {[KIND_FLOAT] = GLSLstd450Log2},
};

static Kind kind_of(Type type) {
  if (type_is_bool(type)) return KIND_BOOL;
  if (type_is_float(type)) return KIND_FLOAT;
  return type_is_signed(type) ? KIND_SIGNED : KIND_UNSIGNED;
}

// ---- Operations that take several instructions

static Id binary(Kernel *k, Op op, Type type, Id x, Id y) {
  return emit_operation(k, op, type, false, (Id[]){x, y});
}

static Id choose(Kernel *k, Type type, Id condition, Id x, Id y) {
  return emit_operation(k, OP_SELECT, type, false, (Id[]){condition, x, y});
}

static Id saturating(Kernel *k, Op op, Type type, Id x, Id y) {
  bool add = op == OP_SATURATING_ADD;
  if (!type_is_signed(type)) {
    Id room = add ? emit_operation(k, OP_NOT, type, false, &x) : x;
    return binary(k, add ? OP_ADD : OP_SUB, type, x, binary(k, OP_MIN, type, y, room));
  }
  // It has wrapped if it moved from x in the wrong direction for the sign of y.
  Id wrapped = binary(k, add ? OP_ADD : OP_SUB, type, x, y);
  Id negative = binary(k, OP_LT, type, y, small_constant(k, type, 0));
  Id moved = add ? binary(k, OP_LT, type, wrapped, x) : binary(k, OP_LT, type, x, wrapped);
  Id lowest = emit_constant(k, expr_int(k->ir, type, type_lowest(type)));
  Id highest = emit_constant(k, expr_int(k->ir, type, type_highest(type)));
  Id end = choose(k, type, negative, add ? lowest : highest, add ? highest : lowest);
  return choose(k, type, binary(k, OP_NE, TYPE_BOOL, moved, negative), end, wrapped);
}

// Vulkan's bit-counting instructions take only 32-bit integers, and the Find ones give -1 for zero.
static Id count_word(Kernel *k, Op op, Id word, int bits) {
  Builder *b = k->b;
  Id u32 = build_uint_type(b, 4);
  if (op == OP_POPCOUNT) return build_op(b, SpvOpBitCount, u32, WORDS(word));
  Id found =
      build_glsl(b, op == OP_CLZ ? GLSLstd450FindUMsb : GLSLstd450FindILsb, u32, WORDS(word));
  return op == OP_CLZ ? binary(k, OP_SUB, TYPE_U32, build_u32(b, bits - 1), found)
                      : binary(k, OP_MIN, TYPE_U32, found, build_u32(b, bits));
}

static Id count_bits(Kernel *k, Op op, Type type, Id x) {
  Builder *b = k->b;
  int bytes = type_bytes(type);
  Id count = count_word(k, op, build_resize(b, x, bytes, 4), bytes == 8 ? 32 : type.bits);
  if (bytes == 8) {
    Id top = binary(k, OP_SHIFT_RIGHT, TYPE_U64, x, build_u32(b, 32));
    Id high = count_word(k, op, build_resize(b, top, 8, 4), 32);
    Id first = op == OP_CLZ ? high : count;
    count = binary(k, OP_ADD, TYPE_U32, count, high);
    if (op != OP_POPCOUNT)
      count =
          choose(k, TYPE_U32, binary(k, OP_EQ, TYPE_U32, first, build_u32(b, 32)), count, first);
  }
  return build_resize(b, count, 4, bytes);
}

static Id multiply_high(Builder *b, const Id *args) {
  Id u32 = build_uint_type(b, 4), halves = build_declare(b, SpvOpTypeStruct, 0, WORDS(u32, u32));
  Id product = build_op(b, SpvOpUMulExtended, halves, (Words){args, 2});
  return build_op(b, SpvOpCompositeExtract, u32, WORDS(product, 1));
}

static Id emit_composite(Kernel *k, Op op, Type type, const Id *args) {
  switch (op) {
  case OP_CLAMP: return binary(k, OP_MIN, type, binary(k, OP_MAX, type, args[0], args[1]), args[2]);
  case OP_SATURATING_ADD:
  case OP_SATURATING_SUB: return saturating(k, op, type, args[0], args[1]);
  case OP_POPCOUNT:
  case OP_CLZ:
  case OP_CTZ: return count_bits(k, op, type, args[0]);
  case OP_MULTIPLY_HIGH: return multiply_high(k->b, args);
  case OP_ABS: return args[0];
  case OP_REM: // Vulkan leaves OpSRem undefined on negative numbers.
    return binary(k, OP_SUB, type, args[0],
                  binary(k, OP_MUL, type, binary(k, OP_QUOT, type, args[0], args[1]), args[1]));
  case OP_LT:
  case OP_LE: // On bools.
    return binary(k, op == OP_LT ? OP_AND : OP_OR, type,
                  emit_operation(k, OP_NOT, type, false, args), args[1]);
  default:
    ir_bug(k->ir, "`%s` on %s reached the kernel %s", op_info(op)->spelling, type_name(type),
           k->function->name);
  }
}

// lavapipe gets `round` and `trunc` wrong on f64, so they are built from `floor`.
static Id round_double(Kernel *k, Op op, Id x) {
  Id size = emit_operation(k, OP_ABS, TYPE_F64, true, &x);
  Id whole = emit_operation(k, OP_FLOOR, TYPE_F64, true, &size);
  if (op == OP_ROUND) {
    Id half = emit_constant(k, expr_real(k->ir, TYPE_F64, 0.5));
    Id fraction = emit_operation(k, OP_SUB, TYPE_F64, true, (Id[]){size, whole});
    Id halved = binary(k, OP_MUL, TYPE_F64, whole, half);
    Id odd =
        binary(k, OP_LT, TYPE_F64, emit_operation(k, OP_FLOOR, TYPE_F64, true, &halved), halved);
    Id from_odd = binary(k, OP_LE, TYPE_F64, half, fraction);
    Id up = choose(k, TYPE_BOOL, odd, from_odd, binary(k, OP_LT, TYPE_F64, half, fraction));
    whole = binary(k, OP_ADD, TYPE_F64, whole, emit_cast(k, TYPE_BOOL, TYPE_F64, up));
  }
  Id top = build_uint(k->b, 8, (uint64_t)1 << 63);
  Id sign = binary(k, OP_AND, TYPE_U64, emit_to_bits(k, TYPE_F64, x), top);
  Id bits = binary(k, OP_OR, TYPE_U64, emit_to_bits(k, TYPE_F64, whole), sign);
  return emit_from_bits(k, TYPE_F64, bits);
}

// NVIDIA's driver divides narrow integers slowly, even by a constant.
static Id divide_narrow(Kernel *k, Op op, Type type, const Id *args) {
  Type wide = at_least_32(type);
  Id x = cast_integer(k, type, wide, args[0]), y = cast_integer(k, type, wide, args[1]);
  return cast_integer(k, wide, type, binary(k, op, wide, x, y));
}

// lavapipe compares a negative i32 wrongly once it is widened to i64, so this flips the sign bits
// and compares as unsigned.
static Id compare_long(Kernel *k, Op op, const Id *args) {
  Id sign = build_uint(k->b, 8, (uint64_t)1 << 63);
  Id x = binary(k, OP_XOR, TYPE_U64, args[0], sign), y = binary(k, OP_XOR, TYPE_U64, args[1], sign);
  return binary(k, op, TYPE_U64, x, y);
}

Id emit_operation(Kernel *k, Op op, Type type, bool strict, const Id *args) {
  Builder *b = k->b;
  Kind kind = kind_of(type);
  if ((op == OP_LT || op == OP_LE) && type_equal(type, TYPE_I64)) return compare_long(k, op, args);
  if ((op == OP_QUOT || op == OP_REM) && type.bits < 32) return divide_narrow(k, op, type, args);
  if ((op == OP_ROUND || op == OP_TRUNC) && type.bits == 64) return round_double(k, op, args[0]);
  if (!core_ops[op][kind] && !glsl_ops[op][kind]) return emit_composite(k, op, type, args);

  const OpInfo *info = op_info(op);
  Id result = build_type(b, info->rule == RULE_COMPARE ? TYPE_BOOL : type);
  Words operands = {args, info->operands};
  Id id = core_ops[op][kind] ? build_op(b, core_ops[op][kind], result, operands)
                             : build_glsl(b, glsl_ops[op][kind], result, operands);
  // A driver may split an fma that lacks the decoration. No division is ever reassociated, here or
  // in LLVM: a / b / c as a / (b * c) may overflow where the first does not.
  bool rounds = op == OP_ADD || op == OP_SUB || op == OP_MUL;
  // A baseline form cannot ask for NaNs and infinities to be kept, and this is the nearest thing.
  // The decoration is only for arithmetic.
  bool is_arithmetic = info->rule != RULE_COMPARE && info->rule != RULE_CHOICE;
  bool is_exact =
      rounds ? strict : op == OP_FMA || op == OP_DIV || (b->is_baseline && is_arithmetic);
  if (kind == KIND_FLOAT && is_exact)
    build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(id, SpvDecorationNoContraction));
  return id;
}
