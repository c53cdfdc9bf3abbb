// STMT_SUBGROUP, as CUDA's warp instructions.
#include "backends/llvm/nvptx.h"

enum { ALL_LANES = -1 };

// `shfl` moves 32 bits, so a wider value takes two.
static Value shuffle_xor(const Unit *u, Type type, Value value, int lane_mask) {
  LLVMBuilderRef builder = u->builder;
  Value bits = llvm_bits(u, value), other = llvm_i64(u, 0),
        last_lane = llvm_i32(u, u->device->subgroups.size - 1);
  for (int shift = 0; shift < type.bits; shift += 32) {
    Value word =
        LLVMBuildTrunc(builder, LLVMBuildLShr(builder, bits, llvm_i64(u, shift), ""), u->i32, "");
    word = llvm_call(u, "llvm.nvvm.shfl.sync.bfly.i32", u->i32,
                     VALUES(llvm_i32(u, ALL_LANES), word, llvm_i32(u, lane_mask), last_lane));
    word = LLVMBuildShl(builder, LLVMBuildZExt(builder, word, u->i64, ""), llvm_i64(u, shift), "");
    other = LLVMBuildOr(builder, word, other, "");
  }
  other = LLVMBuildTruncOrBitCast(builder, other, LLVMIntTypeInContext(u->context, type.bits), "");
  return LLVMBuildBitCast(builder, other, LLVMTypeOf(value), "");
}

static Value reduce(const Unit *u, Op op, Type type, Value value) {
  static const char *const names[OP_COUNT] = {[OP_ADD] = "add", [OP_AND] = "and", [OP_OR] = "or",
                                              [OP_XOR] = "xor", [OP_MIN] = "min", [OP_MAX] = "max"};
  if (!names[op] || !type_is_integer(type) || type.bits != 32)
    ir_bug(u->ir, "a warp cannot reduce %s by `%s`", type_name(type), op_info(op)->spelling);
  const char *sign = (op == OP_MIN || op == OP_MAX) && !type_is_signed(type) ? "u" : "";
  return llvm_call(u, ir_format(u->ir, "llvm.nvvm.redux.sync.%s%s", sign, names[op]), u->i32,
                   VALUES(value, llvm_i32(u, ALL_LANES)));
}

Value nvptx_subgroup(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  Type type = s->symbol->type;
  switch (s->subgroup.op) {
  case SUBGROUP_IS_FULL: {
    Value active = llvm_assembly(u, HAS_EFFECT, u->i32, "activemask.b32 $0;", "=r", NULL, 0);
    return LLVMBuildICmp(u->builder, LLVMIntEQ, active, llvm_i32(u, ALL_LANES), "");
  }
  case SUBGROUP_ELECT: return LLVMBuildIsNull(u->builder, nvptx_special_register(u, "laneid"), "");
  case SUBGROUP_REDUCE:
    return reduce(u, s->subgroup.combine, type, translate_expr(t, stmt_expr(s, 0)));
  case SUBGROUP_SHUFFLE_XOR:
    return shuffle_xor(u, type, translate_expr(t, stmt_expr(s, 0)), s->subgroup.lane_mask);
  case SUBGROUP_SHUFFLE:
    return llvm_call(u, "llvm.nvvm.shfl.sync.idx.i32", u->i32,
                     VALUES(llvm_i32(u, ALL_LANES), translate_expr(t, stmt_expr(s, 0)),
                            translate_expr(t, stmt_expr(s, 1)),
                            llvm_i32(u, u->device->subgroups.size - 1)));
  case SUBGROUP_ALL_EQUAL: break;
  }
  ir_bug(u->ir, "a warp has no operation on just its active threads");
}
