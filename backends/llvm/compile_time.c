// Keeps LLVM's compile time linear in a function's length, by emitting code that changes no result
// but stops its slow searches.
#include "backends/llvm/translate.h"

#include "ir/analysis/range.h"

// No basic block of the examples has this many instructions.
enum { LOOPS_PER_SIDE_EFFECT = 8, MAX_BLOCK_INSTRUCTIONS = 2000 };
// An expression this deep was written out by a program.
enum { LONG_CHAIN = 250, FENCED_DEPTHS = 16, MOST_MASKS = 1000 };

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
// blocks again, so the first ends in an opaque branch round a detour that is never taken. If that
// did not lead back, LLVM would sink the first block's work into the second.
void split_long_block(Translator *t) {
  const Unit *u = t->unit;
  if (u->on_device || t->instruction_count < MAX_BLOCK_INSTRUCTIONS) return;
  t->instruction_count = 0;
  Value one = llvm_assembly(u, HAS_EFFECT, u->i32, "", "=r,0", VALUES(llvm_i32(u, 1)));
  Block next = llvm_block(u), never = llvm_block(u);
  LLVMBuildCondBr(u->builder, LLVMBuildIsNotNull(u->builder, one, ""), next, never);
  LLVMPositionBuilderAtEnd(u->builder, never);
  llvm_assembly(u, HAS_EFFECT, u->void_type, "nop", "", NULL, 0);
  LLVMBuildBr(u->builder, next);
  LLVMPositionBuilderAtEnd(u->builder, next);
}

static int deepest_in(const Stmt *s) {
  int deepest = 0;
  vec_each (e, s->exprs) deepest = (*e)->depth > deepest ? (*e)->depth : deepest;
  vec_each (child, s->children) deepest = (int)max64(deepest, deepest_in(*child));
  return deepest;
}

bool has_long_chain(const Function *f) { return deepest_in(f->body) >= LONG_CHAIN; }

static void collect_loads(Ir *ir, const Stmt *s, Map *seen, ExprList *nodes) {
  vec_each (e, s->exprs) expr_collect(ir, *e, HAS_LOAD, seen, nodes);
  vec_each (child, s->children) collect_loads(ir, *child, seen, nodes);
}

// The masks of a long `select` are all live at once, and the register allocator's time is their
// number times that of the blocks.
bool has_too_many_masks(Ir *ir, const Function *f) {
  if (!has_long_chain(f)) return false;
  Map seen = {0}, masks = {0};
  ExprList nodes = {0};
  collect_loads(ir, f->body, &seen, &nodes);
  int count = 0;
  vec_each (e, nodes) {
    if ((*e)->op != OP_LOAD || map_get(&masks, (*e)->args[1])) continue;
    ir_put(ir, &masks, (*e)->args[1], *e);
    count++;
  }
  return count > MOST_MASKS;
}

// Looking for a negation to fold, x86's back end walks all the way down a chain of multiply-adds
// from each of them, but not past a fence. NVPTX's reassociates integers, but not past a `freeze`.
Value break_long_chain(Translator *t, Expr e, Value value) {
  split_long_block(t);
  bool is_sum = e->op == OP_ADD || e->op == OP_SUB || e->op == OP_FMA;
  if (!is_sum || e->depth % FENCED_DEPTHS < FENCED_DEPTHS - 2) return value;
  if (!type_is_float(e->type)) return LLVMBuildFreeze(t->unit->builder, value, "");
  return llvm_simple_intrinsic(t->unit, "llvm.arithmetic.fence", VALUES(value));
}
