// Translates a kernel's parameters and statements.
#include "backends/spirv/kernel.h"

#include "ir/analysis/statements.h"

static void emit_stmt(Kernel *k, Stmt *s);

// ---- Parameters

typedef struct Parameters {
  Id block, overflow;
  int direct; // How many words are push constants.
  int next;
} Parameters;

static Id push_constant(Kernel *k, const Parameters *p, int word) {
  Builder *b = k->b;
  Id u32 = build_uint_type(b, 4);
  Id pointer =
      build_op(b, SpvOpAccessChain, build_pointer_type(b, SpvStorageClassPushConstant, u32),
               WORDS(p->block, build_u32(b, word)));
  return build_op(b, SpvOpLoad, u32, WORDS(pointer));
}

static Id join(Builder *b, Id low, Id high) {
  Id pair_type = build_vector_type(b, build_uint_type(b, 4), 2);
  Id pair = build_op(b, SpvOpCompositeConstruct, pair_type, WORDS(low, high));
  return build_op(b, SpvOpBitcast, build_uint_type(b, 8), WORDS(pair));
}

Id emit_given_address(Kernel *k, int number, const char *name) {
  Builder *b = k->b;
  Id halves[2];
  for (int i = 0; i < 2; i++) {
    Id id = halves[i] = build_id(b);
    build_in(b, SECTION_GLOBALS, SpvOpSpecConstant, WORDS(build_uint_type(b, 4), id, 0));
    build_in(b, SECTION_DECORATIONS, SpvOpDecorate,
             WORDS(id, SpvDecorationSpecId, (2 * number) + i));
    build_name(b, id, ir_format(k->ir, "%s_%s", name, i ? "high" : "low"));
  }
  return join(b, halves[0], halves[1]);
}

static Id next_word(Kernel *k, Parameters *p) {
  int word = p->next++;
  if (word < p->direct) return push_constant(k, p, word);
  return emit_load_word(k, p->overflow, (int64_t)4 * (word - p->direct));
}

static Id next_pair(Kernel *k, Parameters *p) {
  Id low = next_word(k, p);
  return join(k->b, low, next_word(k, p));
}

static int slot_words(const Kernel *k, int slot) {
  int access = slot < WEFT_SLOT_FIRST ? 0 : k->function->access[slot - WEFT_SLOT_FIRST];
  return weft_vk_slot_words(k->b->needs, slot, access);
}

static Parameters declare_parameters(Kernel *k) {
  Builder *b = k->b;
  SymbolList parameters = k->function->parameters;
  vec_each (p, parameters) {
    if ((*p)->role != ROLE_BUFFER && (*p)->type.bits == 64) build_need(b, WEFT_VK_WIDE_VALUES);
  }
  int words = 0;
  for (int slot = 0; slot < WEFT_SLOT_FIRST + parameters.count; slot++)
    words += slot_words(k, slot);
  bool overflows = words > WEFT_VK_PUSH_WORDS;
  int members = overflows ? WEFT_VK_PUSH_WORDS : words;

  uint32_t operands[1 + WEFT_VK_PUSH_WORDS];
  Id block = operands[0] = build_id(b);
  for (int i = 0; i < members; i++) {
    operands[1 + i] = build_uint_type(b, 4);
    build_in(b, SECTION_DECORATIONS, SpvOpMemberDecorate,
             WORDS(block, i, SpvDecorationOffset, 4 * i));
  }
  build_in(b, SECTION_GLOBALS, SpvOpTypeStruct, (Words){operands, 1 + members});
  build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(block, SpvDecorationBlock));

  Parameters p = {.block = build_variable(b, SpvStorageClassPushConstant, block),
                  .direct = overflows ? WEFT_VK_DIRECT_WORDS : words};
  build_name(b, p.block, "slots");
  if (overflows) {
    Id low = push_constant(k, &p, WEFT_VK_DIRECT_WORDS);
    p.overflow = join(b, low, push_constant(k, &p, WEFT_VK_DIRECT_WORDS + 1));
  }
  return p;
}

static void read_builtin(Builder *b, SpvBuiltIn builtin, Id axes[3]) {
  Id u32 = build_uint_type(b, 4), type = build_vector_type(b, u32, 3);
  Id variable = build_variable(b, SpvStorageClassInput, type);
  build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(variable, SpvDecorationBuiltIn, builtin));
  Id all = build_op(b, SpvOpLoad, type, WORDS(variable));
  for (int axis = 0; axis < 3; axis++)
    axes[axis] = build_op(b, SpvOpCompositeExtract, u32, WORDS(all, axis));
}

static void declare_threads(Kernel *k) {
  Builder *b = k->b;
  const int *threads = k->function->threads;
  build_in(b, SECTION_MODES, SpvOpExecutionMode,
           WORDS(b->function, SpvExecutionModeLocalSize, threads[0], threads[1], threads[2]));
  read_builtin(b, SpvBuiltInLocalInvocationId, k->thread);
}

static void bind_parameters(Kernel *k) {
  Builder *b = k->b;
  Parameters p = declare_parameters(k);
  read_builtin(b, SpvBuiltInWorkgroupId, k->block);
  Id u32 = build_uint_type(b, 4), offset = 0;
  for (int axis = 0; axis < 3; axis++) {
    offset = next_word(k, &p);
    k->block[axis] = build_op(b, SpvOpIAdd, u32, WORDS(k->block[axis], offset));
  }
  p.next += slot_words(k, WEFT_SLOT_STATUS);
  k->loop_check = emit_given_address(k, WEFT_VK_ADDRESS_CHECK, "loop_check");
  k->on_lavapipe = build_op(b, SpvOpINotEqual, build_type(b, TYPE_BOOL),
                            WORDS(k->loop_check, build_uint(b, 8, 0)));
  k->opaque_zero = build_op(b, SpvOpShiftRightLogical, u32, WORDS(offset, build_u32(b, 31)));
  k->hidden_zero =
      build_op(b, SpvOpSelect, u32, WORDS(k->on_lavapipe, k->opaque_zero, build_u32(b, 0)));

  for (int i = 0; i < k->function->parameters.count; i++) {
    Symbol *symbol = k->function->parameters.items[i];
    int words = slot_words(k, WEFT_SLOT_FIRST + i);
    Id id = words == 2 ? next_pair(k, &p) : next_word(k, &p);
    if (symbol->role != ROLE_BUFFER) {
      id = build_resize(b, id, 4 * words, type_bytes(symbol->type));
      id = emit_from_bits(k, symbol->type, id);
      memo_bind(k->memo, symbol, value_of(k, id));
    } else if (k->function->access[i]) {
      memo_bind(k->memo, symbol, storage_of_parameter(k, symbol, id));
    }
    build_name(b, id, symbol->name);
  }
}

// ---- Statements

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
  Id check = k->loop_check;
  Branch wanted = build_if(b, k->on_lavapipe, false);

  Id iterations = emit_load_word(k, check, offsetof(weft_vk_loop_check, laps));
  LoopBlocks loop = build_loop(b, u32, zero, SpvLoopControlDontUnrollMask);
  build_while(b, &loop, build_op(b, SpvOpULessThan, boolean, WORDS(loop.value, iterations)));
  build_end_loop(b, &loop, SpvOpIAdd, WORDS(loop.value, one));

  // Not the loop's own condition, which an optimiser knows to be false here.
  Branch cut =
      build_if(b, build_op(b, SpvOpINotEqual, boolean, WORDS(loop.value, iterations)), false);
  emit_store_word(k, check, offsetof(weft_vk_loop_check, cut_short), one);
  build_end_if(b, &cut);
  build_end_if(b, &wanted);
}

static bool is_instruction(const Stmt *s) { return s->kind == STMT_INSTRUCTION; }

bool kernel_translate(Kernel *k) {
  if (stmt_contains(k->body, is_instruction)) build_prepare_for_matrices(k->b);
  if (!storage_plan(k)) return false;
  declare_threads(k);
  bind_parameters(k);
  emit_scope(k, k->body);
  if (k->b->needs >> WEFT_VK_LOOPS & 1) emit_loop_check(k);
  return true;
}
