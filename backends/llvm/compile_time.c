// Keeps LLVM's compile time linear in a function's length, by emitting code that changes no result
// but stops two of its slow searches.
#include "backends/llvm/translate.h"

// No basic block of the examples has this many instructions.
enum { LOOPS_PER_SIDE_EFFECT = 8, MAX_BLOCK_INSTRUCTIONS = 2000 };

// To hoist a load, LICM searches back to the last write, in time that explodes with the number of
// loops on the way. llvm.sideeffect counts as a write, so it ends the search, and it makes no code.
void limit_hoisting_search(Translator *t) {
  if (++t->loop_count % LOOPS_PER_SIDE_EFFECT == 0)
    llvm_intrinsic(t->unit, "llvm.sideeffect", NULL, 0, NULL, 0);
}

void count_instructions(Translator *t, Expr e) {
  Block block = LLVMGetInsertBlock(t->unit->builder);
  if (block != t->counted_block) t->instruction_count = 0;
  t->counted_block = block;
  bool is_gather = e->op == OP_LOAD && e->args[0]->op != OP_RAMP;
  int registers = e->type.lanes * type_bytes(e->type) / target_lanes(&t->unit->target, TYPE_U8);
  if (e->op == OP_PERMUTE) registers = (registers + 1) * e->count;
  t->instruction_count += 1 + (is_gather ? 2 * (e->type.lanes - 1) : registers);
}

// Instruction scheduling takes time quadratic in a block's length. LLVM would merge two plain
// blocks again, so the first ends in an opaque branch to a trap that is never taken.
void split_long_block(Translator *t) {
  const Unit *u = t->unit;
  if (u->on_device || t->instruction_count < MAX_BLOCK_INSTRUCTIONS) return;
  t->instruction_count = 0;
  Value one = llvm_assembly(u, HAS_EFFECT, u->i32, "", "=r,0", VALUES(llvm_i32(u, 1)));
  Block next = llvm_block(u), never = llvm_block(u);
  LLVMBuildCondBr(u->builder, LLVMBuildIsNotNull(u->builder, one, ""), next, never);
  LLVMPositionBuilderAtEnd(u->builder, never);
  llvm_intrinsic(u, "llvm.trap", NULL, 0, NULL, 0);
  LLVMBuildUnreachable(u->builder);
  LLVMPositionBuilderAtEnd(u->builder, next);
}
