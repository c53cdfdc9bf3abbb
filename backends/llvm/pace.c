// Keeps LLVM's time in proportion to a function's length, with marks that change no result.
#include "backends/llvm/translate.h"

// A piece is about one machine instruction. No block of the examples has this many.
enum { LOOPS_A_MARK = 8, PIECES_A_BLOCK = 2000 };

// To hoist a load, LLVM searches back to the last write, in time that explodes with the number of
// loops on the way. This counts as a write, though to nothing, and makes no code.
void pace_loop(Translator *t) {
  if (++t->pace.loops % LOOPS_A_MARK == 0)
    llvm_intrinsic(t->unit, "llvm.sideeffect", NULL, 0, NULL, 0);
}

void pace_expr(Translator *t, Expr e) {
  Block block = LLVMGetInsertBlock(t->unit->builder);
  if (block != t->pace.block) t->pace.pieces = 0;
  t->pace.block = block;
  bool is_gather = e->op == OP_LOAD && e->args[0]->op != OP_RAMP;
  int registers = e->type.lanes * type_bytes(e->type) / target_lanes(&t->unit->target, TYPE_U8);
  t->pace.pieces += 1 + (is_gather ? 2 * (e->type.lanes - 1) : registers);
}

// Ordering a block's instructions takes quadratic time. LLVM joins blocks again unless it believes
// that there is another way out of the first.
void pace_store(Translator *t) {
  const Unit *u = t->unit;
  if (u->on_device || t->pace.pieces < PIECES_A_BLOCK) return;
  t->pace.pieces = 0;
  Value one = llvm_assembly(u, HAS_EFFECT, u->i32, "", "=r,0", VALUES(llvm_i32(u, 1)));
  Block next = llvm_block(u), never = llvm_block(u);
  LLVMBuildCondBr(u->builder, LLVMBuildIsNotNull(u->builder, one, ""), next, never);
  LLVMPositionBuilderAtEnd(u->builder, never);
  llvm_intrinsic(u, "llvm.trap", NULL, 0, NULL, 0);
  LLVMBuildUnreachable(u->builder);
  LLVMPositionBuilderAtEnd(u->builder, next);
}
