// Translates expressions, each distinct node once for as long as its value holds.
#include "backends/spirv/kernel.h"

Value *value_of(Kernel *k, Id scalar) {
  Value *value = ir_new(k->ir, Value);
  value->lanes = arena_copy(&k->ir->arena, &scalar, sizeof scalar);
  return value;
}

static bool is_native_float(Type type) { return type_is_float(type) && type.bits > 16; }

Id emit_to_bits(Kernel *k, Type type, Id value) {
  if (type_is_bool(type)) return emit_cast(k, type, TYPE_U8, value);
  if (!is_native_float(type)) return value;
  return build_op(k->b, SpvOpBitcast, build_uint_type(k->b, type_bytes(type)), WORDS(value));
}

Id emit_from_bits(Kernel *k, Type type, Id bits) {
  if (type_is_bool(type)) return emit_cast(k, TYPE_U8, type, bits);
  if (!is_native_float(type)) return bits;
  return build_op(k->b, SpvOpBitcast, build_type(k->b, type), WORDS(bits));
}

static const Value *emit_variable(Kernel *k, const Symbol *symbol) {
  if (symbol->role == ROLE_THREAD) return value_of(k, k->thread[symbol->dimension]);
  if (symbol->role == ROLE_BLOCK) return value_of(k, k->block[symbol->dimension]);
  if (symbol->memory == MEMORY_HEAP) return value_of(k, storage_of(k, symbol)->base);
  const Value *value = symbol->role == ROLE_BUFFER ? NULL : memo_bound(k->memo, symbol);
  if (!value) ir_bug(k->ir, "%s has no value in the kernel %s", symbol->name, k->function->name);
  return value;
}

static Id shuffled_lane(Kernel *k, Expr e, int lane) {
  int pick = e->picks[lane];
  const Expr *arg = e->args;
  for (; pick >= (*arg)->type.lanes; arg++) pick -= (*arg)->type.lanes;
  return emit_value(k, *arg)->lanes[pick];
}

static bool is_non_negative(Expr e) { return type_is_signed(e->type) && e->range.lo >= 0; }

static Id lane_of(Kernel *k, Expr e, int lane) {
  return emit_value(k, e)->lanes[e->type.lanes > 1 ? lane : 0];
}

static Id rare_select(Kernel *k, Expr e, int lane) {
  Id condition = lane_of(k, e->args[0], lane), usual = lane_of(k, e->args[2], lane);
  Branch branch = build_if(k->b, condition, false);
  memo_enter(k->memo);
  Id rare = lane_of(k, e->args[1], lane);
  memo_leave(k->memo);
  build_end_if(k->b, &branch);
  return build_op(k->b, SpvOpPhi, build_type(k->b, type_scalar(e->type)),
                  WORDS(rare, branch.taken, usual, branch.before));
}

static bool multiplies(Op op) { return op == OP_MUL || op == OP_DIV || op == OP_FMA; }

// Whether a driver cannot fold this float to a constant, even after unrolling the loops.
static bool is_opaque(Expr e, int depth) {
  if (e->op == OP_VAR) return !e->level;
  if (e->op == OP_LOAD) return !symbol_is_private(e->symbol) && expr_is_true(e->args[1]);
  if (multiplies(e->op) && type_is_float(e->type))
    return !expr_is_const(e->args[0]) || !expr_is_const(e->args[1]);
  bool follows = e->op == OP_ADD || e->op == OP_SUB || e->op == OP_SHUFFLE || e->count == 1;
  for (int i = 0; follows && depth && i < e->count; i++)
    if (is_opaque(e->args[i], depth - 1)) return true;
  return false;
}

// lavapipe folds a product or a quotient to 0 once it sees that an operand is 0, even if the other
// is infinite or NaN. So an operand that might fold to 0 is ORed with a zero that lavapipe cannot
// see through.
static Id hide_zero(Kernel *k, Expr operand, Id value) {
  enum { DEPTH = 3 };
  if (expr_is_const(operand) ? operand->real != 0 : is_opaque(operand, DEPTH)) return value;
  Type type = type_scalar(operand->type);
  Id both[] = {emit_to_bits(k, type, value),
               build_resize(k->b, k->hidden_zero, 4, type_bytes(type))};
  return emit_from_bits(k, type, emit_operation(k, OP_OR, TYPE(CODE_UINT, type.bits), false, both));
}

// The words are remembered, as a register tile uses each of them many times.
static Id packed(Kernel *k, Expr bytes) {
  Expr key = expr_intern(k->ir, &(ExprNode){OP_REINTERPRET, TYPE_U32, .count = 1, .args = &bytes});
  if (!memo_get(k->memo, key)) memo_put(k->memo, key, value_of(k, emit_packed(k, bytes)));
  return emit_scalar(k, key);
}

static Id dot_products(Kernel *k, Expr e) {
  Builder *b = k->b;
  build_need(b, WEFT_VK_DOT_PRODUCTS);
  // Of mixed factors, the signed one goes first.
  bool swaps = type_is_signed(e->args[2]->type);
  Expr x = e->args[1 + swaps], y = e->args[2 - swaps];
  SpvOp op = type_is_signed(y->type) ? SpvOpSDot : type_is_signed(x->type) ? SpvOpSUDot : SpvOpUDot;
  Id u32 = build_uint_type(b, 4), sum = emit_scalar(k, e->args[0]), first = packed(k, x);
  Id dot = build_op(b, op, u32,
                    WORDS(first, packed(k, y), SpvPackedVectorFormatPackedVectorFormat4x8Bit));
  return build_op(b, SpvOpIAdd, u32, WORDS(sum, dot));
}

// A lane of a wide load is shifted down in the word that it came in.
static Id in_word(Kernel *k, Expr e) {
  bool is_lane = e->op == OP_SHUFFLE && e->count == 1;
  const Pieces *loaded = is_lane ? emit_value(k, e->args[0])->loaded : NULL;
  if (!loaded || loaded->bytes != 4) return emit_cast(k, e->type, TYPE_U32, emit_scalar(k, e));
  int bit = e->picks[0] * e->type.bits;
  Id args[] = {loaded->ids[bit / 32], build_u32(k->b, bit % 32)};
  return bit % 32 ? emit_operation(k, OP_SHIFT_RIGHT, TYPE_U32, false, args) : args[0];
}

// Whether the low `bits` of the word `e` are those of a negation.
static bool negates(Expr e, int bits) {
  int64_t mask = ((int64_t)1 << bits) - 1;
  return e->op == OP_NEG || (e->op == OP_SUB && expr_is_int(e->args[0], 0)) ||
         (e->op == OP_MUL && expr_is_const(e->args[1]) && (e->args[1]->integer & mask) == mask);
}

// Whether it is a negation, or may become one once a driver has unrolled the loops.
static bool may_negate(Kernel *k, Expr e) {
  enum { DEPTH = 3 };
  if (!type_is_integer(e->type) || e->type.bits > 32) return false;
  for (int i = 0; i < e->count && (e->op == OP_SUB || e->op == OP_MUL); i++) {
    bool may_fold = !expr_is_const(e->args[i]) && !is_opaque(e->args[i], DEPTH);
    if (may_fold && (e->op == OP_MUL ? !expr_is_const(e->args[!i]) : !i)) return true;
  }
  for (int i = e->op == OP_SELECT; i < e->count && (e->op == OP_SELECT || e->op == OP_BROADCAST);
       i++)
    if (emit_value(k, e->args[i])->may_be_negation) return true;
  return negates(e, e->type.bits);
}

static Id emit_lane(Kernel *k, Expr e, int lane) {
  if (e->op == OP_DOT_PRODUCTS) return dot_products(k, e);
  if (e->op == OP_IN_WORD) return in_word(k, e->args[0]);
  if (e->op == OP_CONST) return emit_constant(k, e);
  if (e->op == OP_SHUFFLE) return shuffled_lane(k, e, lane);
  if (e->op == OP_RARE_SELECT) return rare_select(k, e, lane);
  if (!(op_info(e->op)->where & IN_MACHINE) || e->op == OP_REDUCE)
    ir_bug(k->ir, "`%s` reached the kernel %s", op_info(e->op)->spelling, k->function->name);

  Id args[3] = {0};
  for (int i = 0; i < e->count; i++) args[i] = lane_of(k, e->args[i], lane);
  for (int i = 0; i < 2 && multiplies(e->op) && type_is_float(e->type); i++)
    args[i] = hide_zero(k, e->args[i], args[i]);
  Type type = type_scalar(e->type), operands = type_scalar(e->args[e->count - 1]->type);
  switch (e->op) {
  case OP_FENCE: // NoContraction on the operand says as much.
  case OP_BROADCAST: return args[0];
  case OP_RAMP:
    args[1] = emit_operation(k, OP_MUL, type, false,
                             (Id[]){args[1], emit_constant(k, expr_int(k->ir, type, lane))});
    return emit_operation(k, OP_ADD, type, false, args);
  case OP_CAST:
    if (type_is_float(operands) && type_is_integer(type))
      ir_bug(k->ir, "a saturating cast reached the kernel %s", k->function->name);
    // NVIDIA's driver fuses a narrow negation into a maximum, where it no longer wraps.
    if (type_equal(operands, TYPE_U32) && type_is_integer(type) && type.bits < 32 &&
        (negates(e->args[0], type.bits) || emit_value(k, e->args[0])->may_be_negation))
      args[0] = emit_operation(k, OP_OR, TYPE_U32, false, (Id[]){args[0], k->opaque_zero});
    return emit_cast(k, operands, type, args[0]);
  case OP_CONVERT: return emit_cast(k, operands, type, args[0]);
  case OP_REINTERPRET: return emit_from_bits(k, type, emit_to_bits(k, operands, args[0]));
  case OP_MIN:
  case OP_MAX:
    // On Hopper, NVIDIA's driver drops a negation when it fuses two of these.
    for (int i = 0; i < 2; i++) {
      if (!emit_value(k, e->args[i])->may_be_negation) continue;
      Id zero = build_resize(k->b, k->opaque_zero, 4, type_bytes(type));
      args[i] = emit_operation(k, OP_OR, type, false, (Id[]){args[i], zero});
    }
    break;
  case OP_QUOT:
  case OP_REM:
    if (is_non_negative(e->args[0]) && is_non_negative(e->args[1])) operands.code = CODE_UINT;
    break;
  default: break;
  }
  return emit_operation(k, e->op, operands, e->strict, args);
}

static const Value *emit_new_value(Kernel *k, Expr e) {
  if (e->op == OP_VAR) return emit_variable(k, e->symbol);
  if (e->op == OP_LOAD) return emit_load(k, e);
  Id *lanes = ir_array(k->ir, Id, e->type.lanes);
  for (int lane = 0; lane < e->type.lanes; lane++) lanes[lane] = emit_lane(k, e, lane);
  Value *value = ir_new(k->ir, Value);
  value->lanes = lanes;
  value->may_be_negation = may_negate(k, e);
  return value;
}

const Value *emit_value(Kernel *k, Expr e) {
  const Value *value = memo_get(k->memo, e);
  if (!value) {
    value = emit_new_value(k, e);
    memo_put(k->memo, e, (Value *)value);
  }
  return value;
}
