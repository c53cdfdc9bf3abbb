// Translates atomic updates: one instruction where there is one, else a compare-and-swap loop.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/translate.h"

// The update's other threads are ordered with the host by the end of the loop or kernel.
static const LLVMAtomicOrdering ordering = LLVMAtomicOrderingMonotonic;

static bool find_instruction(const Unit *u, Op op, Type type, LLVMAtomicRMWBinOp *found) {
  bool is_signed = type_is_signed(type);
  if (u->on_device && type.bits < 32) return false;
  if (type_is_float(type)) {
    *found = LLVMAtomicRMWBinOpFAdd;
    return op == OP_ADD;
  }
  switch (op) {
  case OP_ADD: *found = LLVMAtomicRMWBinOpAdd; return true;
  case OP_AND: *found = LLVMAtomicRMWBinOpAnd; return true;
  case OP_OR: *found = LLVMAtomicRMWBinOpOr; return true;
  case OP_XOR: *found = LLVMAtomicRMWBinOpXor; return true;
  case OP_MIN: *found = is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin; return true;
  case OP_MAX: *found = is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax; return true;
  default: return false;
  }
}

// Floats are combined strictly, so that a NaN never displaces a minimum or a maximum.
static Value combine(const Unit *u, Op op, Type type, Value old, Value value) {
  return translate_binary(u, op, type, true, old, value);
}

static void swap_until_done(const Unit *u, Op op, Type type, Value address, Value value) {
  LLVMBuilderRef builder = u->builder;
  // A GPU swaps whole words, so there the element is a field of the word around it.
  int word_bits = u->on_device && type.bits < 32 ? 32 : type.bits;
  LLVMTypeRef word = LLVMIntTypeInContext(u->context, word_bits);
  LLVMTypeRef field = LLVMIntTypeInContext(u->context, type.bits);
  Value shift = LLVMConstNull(word);
  if (word_bits != type.bits) {
    Value byte =
        LLVMBuildAnd(builder, LLVMBuildPtrToInt(builder, address, word, ""), llvm_i32(u, 3), "");
    address = llvm_element_address(u, u->i8, address, LLVMBuildNeg(builder, byte, ""));
    shift = LLVMBuildShl(builder, byte, llvm_i32(u, 3), "");
  }
  Value first = llvm_load(u, word, address, word_bits / 8);
  LLVMSetOrdering(first, ordering);

  Block before = LLVMGetInsertBlock(builder), retry = llvm_block(u), swap = llvm_block(u),
        done = llvm_block(u);
  LLVMBuildBr(builder, retry);
  LLVMPositionBuilderAtEnd(builder, retry);
  Value seen = llvm_phi(u, first, before, NULL, NULL);
  Value old = LLVMBuildTruncOrBitCast(builder, LLVMBuildLShr(builder, seen, shift, ""), field, "");
  Value fresh = combine(u, op, type, LLVMBuildBitCast(builder, old, LLVMTypeOf(value), ""), value);
  Value change = LLVMBuildXor(builder, old, LLVMBuildBitCast(builder, fresh, field, ""), "");
  // Most updates of a minimum or a maximum change nothing.
  LLVMBuildCondBr(builder, LLVMBuildIsNull(builder, change, ""), done, swap);

  LLVMPositionBuilderAtEnd(builder, swap);
  change = LLVMBuildShl(builder, LLVMBuildZExtOrBitCast(builder, change, word, ""), shift, "");
  Value outcome = LLVMBuildAtomicCmpXchg(
      builder, address, seen, LLVMBuildXor(builder, seen, change, ""), ordering, ordering, false);
  Value found = LLVMBuildExtractValue(builder, outcome, 0, "");
  LLVMAddIncoming(seen, &found, &swap, 1);
  LLVMBuildCondBr(builder, LLVMBuildExtractValue(builder, outcome, 1, ""), done, retry);
  LLVMPositionBuilderAtEnd(builder, done);
}

static void update(const Unit *u, const Stmt *s, Type type, Value address, Value value) {
  LLVMAtomicRMWBinOp instruction = LLVMAtomicRMWBinOpAdd;
  if (u->on_device && s->op == OP_ADD && type_equal(type, TYPE_F64) &&
      nvptx_add_double(u, address, value))
    return;
  if (find_instruction(u, s->op, type, &instruction))
    LLVMBuildAtomicRMW(u->builder, instruction, address, value, ordering, false);
  else
    swap_until_done(u, s->op, type, address, value);
}

void translate_atomic(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  Type type = stmt_expr(s, STORE_VALUE)->type;
  Value value = translate_expr(t, stmt_expr(s, STORE_VALUE));
  if (type_is_bool(type)) {
    type = TYPE_U8;
    value = LLVMBuildZExt(u->builder, value, u->i8, "");
  }
  Value address = translate_address(t, s->symbol, type, stmt_expr(s, STORE_INDEX));
  Guard guard = llvm_guard(u, translate_expr(t, stmt_expr(s, STORE_PREDICATE)));
  Memory memory = s->symbol->memory;
  if (u->on_device && (memory == MEMORY_STACK || memory == MEMORY_REGISTER)) {
    // No other thread can see it, and a GPU has no atomic access to it.
    Value old = llvm_load(u, LLVMTypeOf(value), address, type_bytes(type));
    llvm_store(u, combine(u, s->op, type, old, value), address, type_bytes(type));
  } else if (u->on_device && s->uniform) {
    Value contributes = NULL;
    value = nvptx_combine_warp(u, s->op, type, value, &contributes);
    Guard chosen = llvm_guard(u, contributes);
    update(u, s, type, address, value);
    llvm_end_guard(u, chosen, NULL);
  } else {
    update(u, s, type, address, value);
  }
  llvm_end_guard(u, guard, NULL);
}
