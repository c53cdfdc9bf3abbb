// NEON's instructions whose results are half or twice as wide as their operands.
//
// LLVM finds the simple cases by itself. It loses others once it has rearranged the casts, or has
// made a table lookup of them, so these are written as intrinsics.
#include "backends/llvm/aarch64.h"

#include "ir/analysis/range.h"

static Type with_bits(Type type, int bits) {
  type.bits = (uint8_t)bits;
  return type;
}

// ---- Narrowing

static const char *saturating_name(const Unit *u, const char *stem, Type from, Type to) {
  bool drops_sign = type_is_signed(from) && !type_is_signed(to);
  return ir_format(u->ir, "%cq%s%sn", type_is_signed(from) ? 's' : 'u', stem,
                   drops_sign ? "u" : "");
}

Value aarch64_saturate(const Unit *u, Value value, Type from, Type to) {
  for (int bits = from.bits; bits > to.bits; bits /= 2)
    value = call_neon(u, saturating_name(u, "xt", from, to), with_bits(to, bits / 2),
                      NEON_BITS / bits, value, NULL);
  return value;
}

// How far `e` shifts right, if an instruction that narrows it can do that too; or else 0.
static int narrowing_count(Expr e) {
  if ((e->op != OP_SHIFT_RIGHT && e->op != OP_ROUNDING_SHL) || !expr_is_const(e->args[1])) return 0;
  int64_t count = e->op == OP_SHIFT_RIGHT ? e->args[1]->integer : -e->args[1]->integer;
  return count >= 1 && count <= e->type.bits / 2 ? (int)count : 0;
}

// The lower or the upper half of each lane. `bits` is the width of a half.
static Value halves_of(const Unit *u, Value value, int bits, bool upper) {
  int lanes = llvm_lanes(value), *picks = ir_array(u->ir, int, lanes);
  for (int i = 0; i < lanes; i++) picks[i] = 2 * i + upper;
  Value first = as_lanes_of(u, llvm_slice(u, value, 0, lanes / 2), bits);
  Value second = as_lanes_of(u, llvm_slice(u, value, lanes / 2, lanes / 2), bits);
  return llvm_shuffle(u, first, second, picks, lanes);
}

// `wide` in half as many bits, if LLVM would miss the instruction for that; or null.
static Value truncated_shift(Translator *t, Expr wide) {
  const Unit *u = t->unit;
  Type half = with_bits(wide->type, wide->type.bits / 2);
  int count = narrowing_count(wide);
  if (count && wide->op == OP_ROUNDING_SHL)
    return call_neon(u, "rshrn", half, NEON_HALF_BITS / half.bits, translate_expr(t, wide->args[0]),
                     llvm_i32(u, count));
  if (count != half.bits || wide->args[0]->op != OP_MUL || half.lanes * half.bits % NEON_BITS)
    return NULL;
  return halves_of(u, translate_expr(t, wide->args[0]), half.bits, true);
}

Value aarch64_narrow(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Expr wide = e->args[0];
  Type from = wide->type, to = e->type, half = with_bits(to, from.bits / 2);
  if (e->op == OP_SATURATING_NARROW) {
    int count = narrowing_count(wide);
    if (!count) return aarch64_saturate(u, translate_expr(t, wide), from, to);
    return call_neon(u, saturating_name(u, wide->op == OP_SHIFT_RIGHT ? "shr" : "rshr", from, to),
                     to, NEON_HALF_BITS / to.bits, translate_expr(t, wide->args[0]),
                     llvm_i32(u, count));
  }
  Value value = truncated_shift(t, wide);
  if (half.bits == 2 * to.bits && to.lanes * to.bits % NEON_BITS == 0) {
    if (!value) value = LLVMBuildTrunc(u->builder, translate_expr(t, wide), llvm_type(u, half), "");
    return halves_of(u, value, to.bits, false);
  }
  return value ? LLVMBuildTruncOrBitCast(u->builder, value, llvm_type(u, to), "") : NULL;
}

// ---- Widening

// Half a register at a time, an absolute difference joins its cast and a sum: uabdl, uabal.
Value aarch64_widen(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Expr x = e->args[0];
  if (type_is_signed(x->type) || e->type.bits != 2 * x->type.bits) return NULL;
  if (x->op == OP_CAST && x->args[0]->type.bits == x->type.bits) x = x->args[0];
  if (x->op != OP_SUB || !type_is_integer(x->type)) return NULL;
  Expr most = x->args[0], least = x->args[1];
  int width = NEON_HALF_BITS / x->type.bits, count = x->type.lanes / width;
  if (most->op != OP_MAX || least->op != OP_MIN || most->args[0] != least->args[0] ||
      most->args[1] != least->args[1] || x->type.lanes % width)
    return NULL;
  Value a = translate_expr(t, most->args[0]), b = translate_expr(t, most->args[1]);
  Value *parts = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++) {
    Value part = call_neon(u, type_is_signed(x->type) ? "sabd" : "uabd", x->type, width,
                           llvm_slice(u, a, i * width, width), llvm_slice(u, b, i * width, width));
    parts[i] = LLVMBuildZExt(u->builder, part, llvm_type(u, type_with_lanes(e->type, width)), "");
  }
  return translate_concatenation(u, parts, count);
}

static bool is_extension(Expr e) {
  return e->op == OP_CAST && type_is_integer(e->args[0]->type) &&
         e->args[0]->type.bits < e->type.bits;
}

// The values of a factor, modulo its width. One that is computed in wide lanes counts as wide, as
// narrowing it would cost what is gained, except that NEON cannot multiply 64 bits at all.
static Range factor_range(Expr e) {
  if (e->op == OP_BROADCAST) return factor_range(e->args[0]);
  if (is_extension(e)) return e->args[0]->range;
  if (expr_is_const(e)) {
    int spare = 64 - e->type.bits;
    return range_point((int64_t)((uint64_t)e->integer << spare) >> spare);
  }
  return e->type.lanes == 1 || e->type.bits == 64 ? e->range : RANGE_ALL;
}

static Value narrow_factor(Translator *t, Expr e, Type half) {
  const Unit *u = t->unit;
  LLVMTypeRef type = llvm_type(u, type_scalar(half));
  if (e->op == OP_BROADCAST)
    return aarch64_splat(u, narrow_factor(t, e->args[0], half), e->type.lanes);
  return translate_integer(t, is_extension(e) ? e->args[0] : e, type);
}

Value aarch64_multiply(Translator *t, Expr e) {
  const Unit *u = t->unit;
  int width = NEON_BITS / e->type.bits, last = !expr_is_const(e->args[0]);
  if (e->type.bits == 8 || e->type.lanes % width) return NULL;
  Expr x = e->args[!last], y = e->args[last];
  Range a = factor_range(x), b = factor_range(y);
  // A negative constant turns umlal into umlsl.
  bool negates = expr_is_const(y) && b.lo < 0 && b.lo > INT64_MIN && a.lo >= 0;
  if (negates) b = range_point(-b.lo);
  if (expr_is_const(y) && b.lo >= 0 && !(b.lo & (b.lo - 1))) return NULL; // A shift.
  Type half = TYPE(a.lo < 0 || b.lo < 0 ? CODE_INT : CODE_UINT, e->type.bits / 2);
  if (!range_fits(a, half) || !range_fits(b, half)) return NULL;
  Value first = narrow_factor(t, x, half), second = narrow_factor(t, y, half);
  if (negates) second = LLVMBuildNeg(u->builder, second, "");
  Value product =
      call_neon(u, type_is_signed(half) ? "smull" : "umull", e->type, width, first, second);
  return negates ? LLVMBuildNeg(u->builder, product, "") : product;
}
