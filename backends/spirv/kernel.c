// Translates a kernel's statements.
#include "backends/spirv/kernel.h"

#include "ir/analysis/statements.h"

static void emit_stmt(Kernel *k, Stmt *s);

static void emit_scope(Kernel *k, Stmt *s) {
  int mark = memo_mark(k->memo);
  emit_stmt(k, s);
  memo_unbind(k->memo, mark);
}

static void emit_arm(Kernel *k, Stmt *s) {
  memo_enter(k->memo);
  emit_scope(k, s);
  memo_leave(k->memo);
}

static void emit_if(Kernel *k, Stmt *s) {
  Stmt *otherwise = stmt_else(s);
  bool has_else = !stmt_is_empty(otherwise);
  Branch branch = build_if(k->b, emit_scalar(k, stmt_expr(s, 0)), has_else);
  emit_arm(k, stmt_body(s));
  if (has_else) {
    build_else(k->b, &branch);
    emit_arm(k, otherwise);
  }
  build_end_if(k->b, &branch);
}

static bool is_shared_barrier(const Stmt *s) {
  return s->kind == STMT_BARRIER && s->is_for_shared_memory;
}

static void emit_for(Kernel *k, Stmt *s) {
  Builder *b = k->b;
  Type type = s->symbol->type;
  Id begin = emit_scalar(k, stmt_expr(s, FOR_BEGIN)), end = emit_scalar(k, stmt_expr(s, FOR_END));
  memo_clobber(k->memo, s);
  // NVIDIA's driver would unroll a loop over tiles until it runs out of registers.
  bool stays_rolled = k->in_cold || s->loop.stays_rolled || stmt_contains(s, is_shared_barrier);
  uint32_t control = stays_rolled ? SpvLoopControlDontUnrollMask : SpvLoopControlMaskNone;
  LoopBlocks loop = build_loop(b, build_type(b, type), begin, control);
  build_name(b, loop.value, s->symbol->name);
  build_while(b, &loop, emit_operation(k, OP_LT, type, false, (Id[]){loop.value, end}));
  int mark = memo_mark(k->memo);
  memo_bind(k->memo, s->symbol, value_of(k, loop.value));
  emit_arm(k, stmt_body(s));
  memo_unbind(k->memo, mark);
  build_end_loop(b, &loop, SpvOpIAdd, WORDS(loop.value, build_uint(b, type_bytes(type), 1)));
}

// build_loop always makes a phi, so this gives it a dummy one.
static void emit_while(Kernel *k, Stmt *s) {
  Builder *b = k->b;
  memo_clobber(k->memo, s);
  LoopBlocks loop =
      build_loop(b, build_uint_type(b, 4), build_u32(b, 0), SpvLoopControlDontUnrollMask);
  build_while(b, &loop, emit_scalar(k, stmt_expr(s, 0)));
  emit_arm(k, stmt_body(s));
  build_end_loop(b, &loop, SpvOpCopyObject, WORDS(loop.value));
}

// The enclosing block ends the binding.
static void bind_result(Kernel *k, Stmt *s, Id result) {
  memo_clobber(k->memo, s);
  if (s->symbol) memo_bind(k->memo, s->symbol, value_of(k, result));
}

static void emit_barrier(Kernel *k, const Stmt *s) {
  Builder *b = k->b;
  uint32_t semantics = SpvMemorySemanticsAcquireReleaseMask | SpvMemorySemanticsWorkgroupMemoryMask;
  if (k->coherent && !s->is_for_shared_memory) semantics |= SpvMemorySemanticsUniformMemoryMask;
  if (b->has_memory_model)
    semantics |= SpvMemorySemanticsMakeAvailableMask | SpvMemorySemanticsMakeVisibleMask;
  Id scope = build_u32(b, SpvScopeWorkgroup);
  build_do(b, SpvOpControlBarrier, WORDS(scope, scope, build_u32(b, semantics)));
}

static void emit_stmt(Kernel *k, Stmt *s) {
  int mark = memo_mark(k->memo);
  if (k->file && s->mark) build_do(k->b, SpvOpLine, WORDS(k->file, s->mark, 0));
  switch (s->kind) {
  case STMT_LET:
    memo_bind(k->memo, s->symbol, (Value *)emit_value(k, stmt_expr(s, 0)));
    return; // The enclosing block ends the binding.
  case STMT_COLD:
    k->in_cold++;
    emit_stmt(k, stmt_body(s));
    k->in_cold--;
    break;
  case STMT_BLOCK:
  case STMT_PRODUCE:
    vec_each (child, s->children) emit_stmt(k, *child);
    break;
  case STMT_ALLOCATE:
    memo_bind(k->memo, s->symbol, storage_of_allocation(k, s));
    emit_stmt(k, stmt_body(s));
    break;
  case STMT_FOR: emit_for(k, s); break;
  case STMT_WHILE: emit_while(k, s); break;
  case STMT_IF: emit_if(k, s); break;
  case STMT_STORE: emit_store(k, s); break;
  case STMT_ATOMIC:
  case STMT_ATOMIC_LOAD:
  case STMT_COMPARE_AND_SWAP: bind_result(k, s, emit_atomic(k, s)); return;
  case STMT_SUBGROUP: bind_result(k, s, emit_subgroup(k, s)); return;
  case STMT_INSTRUCTION: bind_result(k, s, emit_instruction(k, s)); return;
  case STMT_BARRIER:
    emit_barrier(k, s);
    memo_clobber(k->memo, s);
    break;
  case STMT_FENCE:
    build_do(k->b, SpvOpMemoryBarrier,
             WORDS(build_u32(k->b, SpvScopeDevice),
                   build_u32(k->b, SpvMemorySemanticsAcquireReleaseMask |
                                       SpvMemorySemanticsUniformMemoryMask)));
    break;
  case STMT_ASYNC_COMMIT:
  case STMT_ASYNC_WAIT: break;
  default:
    ir_bug(k->ir, "the kernel %s cannot hold `%s`", k->function->name, stmt_info(s->kind)->keyword);
  }
  memo_unbind(k->memo, mark);
}

// ---- The check that no loop was cut short; see weft_vk_loop_check

static void emit_loop_check(Kernel *k) {
  Builder *b = k->b;
  Id u32 = build_uint_type(b, 4), boolean = build_type(b, TYPE_BOOL);
  Id zero = build_u32(b, 0), one = build_u32(b, 1);
  Branch wanted = build_if(b, k->on_lavapipe, false);

  Id iterations = emit_load_word(k, k->data, offsetof(weft_vk_loop_check, laps));
  LoopBlocks loop = build_loop(b, u32, zero, SpvLoopControlDontUnrollMask);
  build_while(b, &loop, build_op(b, SpvOpULessThan, boolean, WORDS(loop.value, iterations)));
  build_end_loop(b, &loop, SpvOpIAdd, WORDS(loop.value, one));

  // Not the loop's own condition, which an optimiser knows to be false here.
  Branch cut =
      build_if(b, build_op(b, SpvOpINotEqual, boolean, WORDS(loop.value, iterations)), false);
  emit_store_word(k, k->data, offsetof(weft_vk_loop_check, cut_short), one);
  build_end_if(b, &cut);
  build_end_if(b, &wanted);
}

static bool is_instruction(const Stmt *s) { return s->kind == STMT_INSTRUCTION; }

bool kernel_translate(Kernel *k) {
  if (stmt_contains(k->body, is_instruction)) build_prepare_for_matrices(k->b);
  if (!k->b->is_baseline) storage_place_tables(k);
  if (!storage_plan(k)) return false;
  bind_parameters(k);
  if (k->b->is_baseline) storage_place_tables(k); // Their address is a parameter.
  emit_scope(k, k->body);
  if (k->b->needs >> WEFT_VK_LOOPS & 1) emit_loop_check(k);
  if (k->b->is_baseline) emit_pages(k);
  return true;
}
