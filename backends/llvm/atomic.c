// Translates atomics. lowering/expand/atomics.c has left only those that are one instruction.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/translate.h"

// Relaxed ordering is enough: the end of the parallel loop or kernel synchronises the threads.
static const LLVMAtomicOrdering ordering = LLVMAtomicOrderingMonotonic;

static LLVMAtomicRMWBinOp instruction_for(const Unit *u, Op op, Type type) {
  bool is_signed = type_is_signed(type);
  switch (op) {
  case OP_ADD: return type_is_float(type) ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd;
  case OP_AND: return LLVMAtomicRMWBinOpAnd;
  case OP_OR: return LLVMAtomicRMWBinOpOr;
  case OP_XOR: return LLVMAtomicRMWBinOpXor;
  case OP_MIN: return is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
  case OP_MAX: return is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
  default: ir_bug(u->ir, "an atomic `%s` reached the back end", op_info(op)->spelling);
  }
}

static Value word_address(Translator *t, const Stmt *s, Type word) {
  const Unit *u = t->unit;
  bool is_wider = type_bytes(word) > type_bytes(s->buffer->element);
  Value address = translate_address(t, s->buffer, is_wider ? s->buffer->element : word,
                                    stmt_expr(s, STORE_INDEX));
  if (!is_wider) return address;
  Value low = LLVMBuildPtrToInt(u->builder, address, u->i32, "");
  Value past = LLVMBuildAnd(u->builder, low, llvm_i32(u, type_bytes(word) - 1), "");
  return llvm_element_address(u, u->i8, address, LLVMBuildNeg(u->builder, past, ""));
}

// Returns the old value in memory.
static Value access(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  if (s->kind == STMT_ATOMIC_LOAD) {
    Type type = s->symbol->type;
    Value load = llvm_load(u, llvm_type(u, type), word_address(t, s, type), type_bytes(type));
    LLVMSetOrdering(load, ordering);
    return load;
  }
  Type type = stmt_expr(s, STORE_VALUE)->type;
  Value value = translate_expr(t, stmt_expr(s, STORE_VALUE)), address = word_address(t, s, type);
  if (s->kind == STMT_COMPARE_AND_SWAP) {
    Value expected = translate_expr(t, stmt_expr(s, SWAP_EXPECTED));
    Value outcome =
        LLVMBuildAtomicCmpXchg(u->builder, address, expected, value, ordering, ordering, false);
    return LLVMBuildExtractValue(u->builder, outcome, 0, "");
  }
  if (type_equal(type, TYPE_F64) && u->device->features[DEVICE_F64_ADD] == SUPPORT_SOME)
    return nvptx_add_double(u, address, value);
  return LLVMBuildAtomicRMW(u->builder, instruction_for(u, s->atomic.op, type), address, value,
                            ordering, false);
}

void translate_atomic(Translator *t, const Stmt *s) {
  Value old = access(t, s);
  if (s->symbol) translate_binding(t, s->symbol, old);
}
