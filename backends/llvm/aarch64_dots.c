// Dot products of bytes: sdot, udot and usdot.
#include "backends/llvm/aarch64.h"

enum { WIDTH = NEON_BITS / 32 }; // Sums in a register.

// zip1 and zip2, on lanes of `bits` bits.
static Value zip(const Unit *u, Value a, Value b, int bits) {
  a = as_lanes_of(u, a, bits);
  int lanes = llvm_lanes(a), *picks = ir_array(u->ir, int, (size_t)2 * lanes);
  for (int i = 0; i < 2 * lanes; i++) picks[i] = i % 2 * lanes + i / 2;
  return llvm_shuffle(u, a, as_lanes_of(u, b, bits), picks, 2 * lanes);
}

// Whether `e` interleaves four rows of `length` lanes, or repeats four scalars.
static bool interleaves(Expr e, int length) {
  int total = 0;
  for (int i = 0; e->op == OP_SHUFFLE && i < e->count; i++) total += e->args[i]->type.lanes;
  if (total != MAX_DOT_TERMS * length) return false;
  for (int i = 0; i < e->type.lanes; i++)
    if (e->picks[i] != i % MAX_DOT_TERMS * length + i / MAX_DOT_TERMS % length) return false;
  return true;
}

// An operand of OP_DOT_PRODUCTS, a register at a time. Four bytes move as one word, where LLVM
// would take several times as many instructions.
static void dot_factors(Translator *t, Expr e, Value *parts) {
  const Unit *u = t->unit;
  int words = e->type.lanes / MAX_DOT_TERMS;
  bool repeats = interleaves(e, 1);
  Value all, rows[MAX_DOT_TERMS];
  if (repeats || interleaves(e, words)) {
    Value *args = ir_array(u->ir, Value, e->count);
    for (int i = 0; i < e->count; i++) args[i] = translate_expr(t, e->args[i]);
    all = translate_concatenation(u, args, e->count);
    if (repeats) {
      all = aarch64_splat(u, LLVMBuildBitCast(u->builder, all, u->i32, ""), WIDTH);
    } else {
      for (int k = 0; k < MAX_DOT_TERMS; k++) rows[k] = llvm_slice(u, all, k * words, words);
      Value first = zip(u, rows[0], rows[1], 8), second = zip(u, rows[2], rows[3], 8);
      all = zip(u, first, second, 16);
    }
  } else {
    all = translate_expr(t, e);
  }
  all = as_lanes_of(u, all, 8);
  for (int at = 0; at < words; at += WIDTH)
    parts[at / WIDTH] = repeats ? all : llvm_slice(u, all, 4 * at, 4 * WIDTH);
}

static bool is_splat(Value value) {
  while (LLVMIsABitCastInst(value)) value = LLVMGetOperand(value, 0);
  if (!LLVMIsAShuffleVectorInst(value)) return false;
  for (int i = 0; i < llvm_lanes(value); i++)
    if (LLVMGetMaskValue(value, i)) return false;
  return true;
}

Value aarch64_dot(const Unit *u, const Type *factors, Value sum, Value a, Value b) {
  bool is_mixed = type_is_signed(factors[0]) != type_is_signed(factors[1]);
  const char *name = is_mixed                     ? "llvm.aarch64.neon.usdot"
                     : type_is_signed(factors[0]) ? "llvm.aarch64.neon.sdot"
                                                  : "llvm.aarch64.neon.udot";
  // Only the last operand can come from one lane.
  bool swaps = !is_mixed && is_splat(a);
  return llvm_intrinsic(u, name, TYPES(LLVMTypeOf(sum), LLVMTypeOf(a)),
                        VALUES(sum, swaps ? b : a, swaps ? a : b));
}

Value aarch64_dot_products(Translator *t, Expr e) {
  const Unit *u = t->unit;
  int count = e->type.lanes / WIDTH;
  Value sums = translate_expr(t, e->args[0]), *parts[2];
  for (int k = 0; k < 2; k++)
    dot_factors(t, e->args[1 + k], parts[k] = ir_array(u->ir, Value, count));
  for (int i = 0; i < count; i++)
    parts[0][i] = aarch64_dot(u, (Type[]){e->args[1]->type, e->args[2]->type},
                              llvm_slice(u, sums, i * WIDTH, WIDTH), parts[0][i], parts[1][i]);
  return translate_concatenation(u, parts[0], count);
}
