// Translates statements into basic blocks.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/translate.h"
#include "ir/analysis/statements.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

// Where a return inside a STMT_FINALLY goes.
typedef struct Cleanup {
  Block block;
  Value returning, code; // Phis in that block.
  struct Cleanup *outer;
} Cleanup;

void translate_binding(Translator *t, const Symbol *symbol, Value value) {
  size_t named = 0;
  LLVMGetValueName2(value, &named);
  if (!named && (LLVMIsAInstruction(value) || LLVMIsAArgument(value)))
    LLVMSetValueName2(value, symbol->name, strlen(symbol->name));
  memo_bind(t->memo, symbol, value);
}

// For a statement that may not run.
static void translate_scoped(Translator *t, Stmt *s) {
  memo_enter(t->memo);
  translate_stmt(t, s);
  memo_leave(t->memo);
}

// ptxas would otherwise unroll it.
static void forbid_unrolling(const Unit *u, Value branch) {
  const char *key = "llvm.loop.unroll.disable";
  LLVMMetadataRef name = LLVMMDStringInContext2(u->context, key, strlen(key));
  // LLVM requires a loop's metadata node to have itself as its first operand.
  LLVMMetadataRef parts[] = {LLVMTemporaryMDNode(u->context, NULL, 0),
                             LLVMMDNodeInContext2(u->context, &name, 1)};
  LLVMMetadataRef node = LLVMMDNodeInContext2(u->context, parts, 2);
  LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(u->context, "llvm.loop", strlen("llvm.loop")),
                  LLVMMetadataAsValue(u->context, node));
  LLVMMetadataReplaceAllUsesWith(parts[0], node);
}

// LLVM's loop strength reduction works on innermost loops, in time far worse than linear in their
// accesses. It also gains least in loops with many accesses, so there the counter is hidden from
// it.
static bool wants_strength_reduction(const Translator *t, Stmt *body) {
  enum { MOST_LOADS = 48 };
  if (t->unit->on_device || stmt_contains(body, is_for_loop)) return true;
  ExprList nodes = stmt_nodes(t->unit->ir, body, HAS_LOAD);
  int loads = 0;
  vec_each (e, nodes) {
    if ((*e)->op == OP_LOAD &&
        !expr_is_const((*e)->args[0]->op == OP_RAMP ? (*e)->args[0]->args[0] : (*e)->args[0]))
      loads++;
  }
  return !t->cold && loads <= MOST_LOADS;
}

// Returns the same value through empty inline assembly, so that LLVM knows nothing about it.
static Value make_opaque(const Unit *u, Value value) {
  return llvm_assembly(u, PURE, LLVMTypeOf(value), "", "=r,0", VALUES(value));
}

// Emits a rotated loop, with its test at the bottom, which is the form that LLVM's loop passes
// want.
static void translate_for(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  limit_hoisting_search(t);
  LLVMBuilderRef builder = u->builder;
  Type type = s->symbol->type;
  Value begin = translate_integer(t, stmt_expr(s, FOR_BEGIN), llvm_type(u, type));
  Value end = translate_integer(t, stmt_expr(s, FOR_END), llvm_type(u, type));
  Guard not_empty = llvm_guard(u, translate_binary(u, OP_LT, type, false, begin, end));
  Block before = LLVMGetInsertBlock(builder), body = llvm_block(u);
  LLVMBuildBr(builder, body);
  LLVMPositionBuilderAtEnd(builder, body);
  Value counter = llvm_phi(u, begin, before, NULL, NULL);

  memo_clobber(t->memo, stmt_body(s));
  translate_binding(t, s->symbol,
                    wants_strength_reduction(t, stmt_body(s)) ? counter : make_opaque(u, counter));
  translate_scoped(t, stmt_body(s));

  Value one = llvm_int(u, LLVMTypeOf(counter), 1);
  Value next = type_is_signed(type) ? LLVMBuildNSWAdd(builder, counter, one, "")
                                    : LLVMBuildNUWAdd(builder, counter, one, "");
  Block last = LLVMGetInsertBlock(builder), after = llvm_block(u);
  LLVMAddIncoming(counter, &next, &last, 1);
  Value again =
      LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntNE, next, end, ""), body, after);
  // An edge's loop would otherwise count as being as long as the steady state, and take its
  // registers.
  if (!u->on_device && stmt_body(s)->kind == STMT_COLD) llvm_weigh_branch(u, again, false);
  if ((t->cold || s->loop.stays_rolled) && u->on_device) forbid_unrolling(u, again);
  LLVMPositionBuilderAtEnd(builder, after);
  llvm_end_guard(u, not_empty, NULL);
}

static void translate_while(Translator *t, Stmt *s) {
  const Unit *u = t->unit;
  Block test = llvm_block(u), body = llvm_block(u), after = llvm_block(u);
  LLVMBuildBr(u->builder, test);
  LLVMPositionBuilderAtEnd(u->builder, test);
  memo_clobber(t->memo, s);
  LLVMBuildCondBr(u->builder, translate_expr(t, stmt_expr(s, 0)), body, after);
  LLVMPositionBuilderAtEnd(u->builder, body);
  translate_scoped(t, stmt_body(s));
  LLVMBuildBr(u->builder, test);
  LLVMPositionBuilderAtEnd(u->builder, after);
}

static void translate_branch(Translator *t, const Stmt *s, Value condition) {
  const Unit *u = t->unit;
  Stmt *then = stmt_body(s), *otherwise = stmt_is_empty(stmt_else(s)) ? NULL : stmt_else(s);
  Block yes = llvm_block(u), no = otherwise ? llvm_block(u) : NULL, after = llvm_block(u);
  Value branch = LLVMBuildCondBr(u->builder, condition, yes, no ? no : after);
  bool cold_then = then->kind == STMT_COLD, cold_otherwise = stmt_else(s)->kind == STMT_COLD;
  if (cold_then != cold_otherwise) llvm_weigh_branch(u, branch, cold_otherwise);

  LLVMPositionBuilderAtEnd(u->builder, yes);
  translate_scoped(t, then);
  LLVMBuildBr(u->builder, after);
  if (otherwise) {
    LLVMPositionBuilderAtEnd(u->builder, no);
    translate_scoped(t, otherwise);
    LLVMBuildBr(u->builder, after);
  }
  LLVMPositionBuilderAtEnd(u->builder, after);
}

static void mark_lifetime(const Unit *u, const char *name, Value address) {
#if LLVM_VERSION_MAJOR < 22
  llvm_intrinsic(u, name, TYPES(u->ptr), VALUES(llvm_i64(u, -1), address));
#else
  llvm_intrinsic(u, name, TYPES(u->ptr), VALUES(address));
#endif
}

static void translate_allocate(Translator *t, const Stmt *s) {
  enum { MIN_BYTES_FOR_LIFETIME = 1024 };
  const Unit *u = t->unit;
  const Symbol *buffer = s->symbol;
  Expr count = stmt_expr(s, 0);
  if (!expr_is_const(count) || count->integer < 0)
    ir_bug(u->ir, "the size of `%s` is not a constant", buffer->name);
  bool shared = buffer->memory == MEMORY_SHARED && u->on_device;
  LLVMTypeRef type = LLVMArrayType2(llvm_stored_type(u, buffer->element), (uint64_t)count->integer);
  Value address = shared ? nvptx_shared_address(u, s->allocate.shared_offset)
                         : llvm_alloca(u, type, u->on_device ? 16 : 64);
  // Lets buffers that are never alive together share their place in the frame.
  bool marked = !shared && count->integer * type_bytes(buffer->element) >= MIN_BYTES_FOR_LIFETIME;
  if (marked) mark_lifetime(u, "llvm.lifetime.start", address);
  translate_binding(t, buffer, address);
  translate_stmt(t, stmt_body(s));
  if (marked) mark_lifetime(u, "llvm.lifetime.end", address);
}

static void enter_cleanup(const Unit *u, const Cleanup *cleanup, bool returning, Value code) {
  Block from = LLVMGetInsertBlock(u->builder);
  LLVMAddIncoming(cleanup->returning, (Value[]){llvm_int(u, u->i1, returning)}, &from, 1);
  LLVMAddIncoming(cleanup->code, &code, &from, 1);
  LLVMBuildBr(u->builder, cleanup->block);
}

// Returns `code` from the function, by way of any enclosing cleanups. This ends the current block.
static void leave(const Translator *t, Value code) {
  if (t->cleanup)
    enter_cleanup(t->unit, t->cleanup, true, code);
  else
    LLVMBuildRet(t->unit->builder, code);
}

// The cleanup is translated once, and all ways out of the body lead through it.
static void translate_finally(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  Block start = LLVMGetInsertBlock(u->builder);
  Cleanup cleanup = {llvm_block(u), .outer = t->cleanup};
  LLVMPositionBuilderAtEnd(u->builder, cleanup.block);
  cleanup.returning = LLVMBuildPhi(u->builder, u->i1, "");
  cleanup.code = LLVMBuildPhi(u->builder, u->i32, "");

  LLVMPositionBuilderAtEnd(u->builder, start);
  t->cleanup = &cleanup;
  translate_scoped(t, s->children.items[0]);
  t->cleanup = cleanup.outer;
  enter_cleanup(u, &cleanup, false, llvm_i32(u, 0));

  LLVMPositionBuilderAtEnd(u->builder, cleanup.block);
  translate_stmt(t, s->children.items[1]);
  Block out = llvm_block(u), on = llvm_block(u);
  llvm_weigh_branch(u, LLVMBuildCondBr(u->builder, cleanup.returning, out, on), false);
  LLVMPositionBuilderAtEnd(u->builder, out);
  leave(t, cleanup.code);
  LLVMPositionBuilderAtEnd(u->builder, on);
}

static void translate_prefetch(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  Value address = translate_address(t, s->buffer, s->buffer->element, stmt_expr(s, 0));
  Value to_read = llvm_i32(u, 0), keep_close = llvm_i32(u, 3), is_data = llvm_i32(u, 1);
  llvm_simple_intrinsic(u, "llvm.prefetch", VALUES(address, to_read, keep_close, is_data));
}

static void translate_let(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  Value value = translate_expr(t, stmt_expr(s, 0));
  if (s->symbol->role == ROLE_BUFFER && LLVMTypeOf(value) == u->i64)
    value = LLVMBuildIntToPtr(u->builder, value, u->ptr, "");
  translate_binding(t, s->symbol, value);
}

void translate_stmt(Translator *t, Stmt *s) {
  const Unit *u = t->unit;
  if (!stmt_has(s, u->on_device ? GPU_SIDE : HOST_SIDE))
    ir_bug(u->ir, "%s cannot hold `%s`", t->function->name, stmt_info(s->kind)->keyword);
  bool cold = s->kind == STMT_COLD;
  t->cold += cold;
  int bindings = memo_mark(t->memo), outer_mark = lines_enter(t, s->mark);
  switch (s->kind) {
  case STMT_BLOCK:
  case STMT_COLD:
  case STMT_PRODUCE:
    vec_each (child, s->children) translate_stmt(t, *child);
    break;
  case STMT_LET: translate_let(t, s); break;
  case STMT_FOR: translate_for(t, s); break;
  case STMT_WHILE: translate_while(t, s); break;
  case STMT_IF: translate_branch(t, s, translate_expr(t, stmt_expr(s, 0))); break;
  case STMT_IF_FEATURE: translate_branch(t, s, nvptx_has_feature(u, s->feature)); break;
  case STMT_STORE:
    translate_store(t, s);
    split_long_block(t);
    break;
  case STMT_ATOMIC:
  case STMT_ATOMIC_LOAD:
  case STMT_COMPARE_AND_SWAP: translate_atomic(t, s); break;
  case STMT_SUBGROUP: translate_binding(t, s->symbol, nvptx_subgroup(t, s)); break;
  case STMT_INSTRUCTION:
    (u->on_device ? nvptx_instruction : translate_cpu_instruction)(t, s);
    break;
  case STMT_ALLOCATE: translate_allocate(t, s); break;
  case STMT_CALL:
  case STMT_INVOKE:
  case STMT_PARALLEL:
  case STMT_LAUNCH: translate_call(t, s); break;
  case STMT_RETURN:
    leave(t, translate_integer(t, stmt_expr(s, 0), u->i32));
    LLVMPositionBuilderAtEnd(u->builder, llvm_block(u));
    break;
  case STMT_FINALLY: translate_finally(t, s); break;
  case STMT_PREFETCH: translate_prefetch(t, s); break;
  case STMT_BARRIER:
  case STMT_ASYNC_COMMIT:
  case STMT_ASYNC_WAIT: nvptx_statement(t, s); break;
  case STMT_FENCE:
    llvm_intrinsic(u, u->on_device ? "llvm.nvvm.membar.gl" : "llvm.x86.sse.sfence", NULL, 0, NULL,
                   0);
    break;
  default: ir_bug(u->ir, "`%s` reached the back end", stmt_info(s->kind)->keyword);
  }
  if (s->children.count)
    memo_unbind(t->memo, bindings);
  else
    memo_clobber(t->memo, s);
  t->cold -= cold;
  lines_leave(t, outer_mark);
}
