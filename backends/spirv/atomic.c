// Translates atomics and subgroup operations. lowering/expand/atomics.c has left only those that
// are one instruction.
#include "backends/spirv/kernel.h"

// For signed integers, unsigned ones and floats. 0 where there is none.
typedef SpvOp OpcodesByType[3];

static const OpcodesByType atomic_ops[OP_COUNT] = {
    [OP_ADD] = {SpvOpAtomicIAdd, SpvOpAtomicIAdd, SpvOpAtomicFAddEXT},
    [OP_MIN] = {SpvOpAtomicSMin, SpvOpAtomicUMin},
    [OP_MAX] = {SpvOpAtomicSMax, SpvOpAtomicUMax},
    [OP_AND] = {SpvOpAtomicAnd, SpvOpAtomicAnd},
    [OP_OR] = {SpvOpAtomicOr, SpvOpAtomicOr},
    [OP_XOR] = {SpvOpAtomicXor, SpvOpAtomicXor},
};

static const OpcodesByType subgroup_ops[OP_COUNT] = {
    [OP_ADD] = {SpvOpGroupNonUniformIAdd, SpvOpGroupNonUniformIAdd, SpvOpGroupNonUniformFAdd},
    [OP_MUL] = {SpvOpGroupNonUniformIMul, SpvOpGroupNonUniformIMul, SpvOpGroupNonUniformFMul},
    [OP_MIN] = {SpvOpGroupNonUniformSMin, SpvOpGroupNonUniformUMin, SpvOpGroupNonUniformFMin},
    [OP_MAX] = {SpvOpGroupNonUniformSMax, SpvOpGroupNonUniformUMax, SpvOpGroupNonUniformFMax},
    [OP_AND] = {SpvOpGroupNonUniformBitwiseAnd, SpvOpGroupNonUniformBitwiseAnd},
    [OP_OR] = {SpvOpGroupNonUniformBitwiseOr, SpvOpGroupNonUniformBitwiseOr},
    [OP_XOR] = {SpvOpGroupNonUniformBitwiseXor, SpvOpGroupNonUniformBitwiseXor},
};

static SpvOp opcode_for(const Kernel *k, const OpcodesByType *table, Op op, Type type) {
  SpvOp found = table[op][type_is_float(type) ? 2 : !type_is_signed(type)];
  if (!found)
    ir_bug(k->ir, "the kernel %s has no instruction for `%s` on %s", k->function->name,
           op_info(op)->spelling, type_name(type));
  return found;
}

enum { MOST_OPERANDS = 8 };

// Completes an atomic instruction's operands from `at` on, and gives their number.
static int atomic_operands(Builder *b, SpvOp op, SpvScope scope, Words values, Id *operands,
                           int at) {
  operands[at++] = build_u32(b, scope);
  for (int i = op == SpvOpAtomicCompareExchange ? 2 : 1; i > 0; i--)
    operands[at++] = build_u32(b, SpvMemorySemanticsMaskNone);
  for (int i = 0; i < values.count; i++) operands[at++] = values.items[i];
  return at;
}

// A function that wraps one atomic instruction on global memory; drivers inline it. Debian 12's
// SPIRV-Cross, which translates to Metal, finds a pointer's address space only if it is a variable
// or a parameter.
static Id global_helper(Kernel *k, SpvOp op, Id view, Id type, int value_count) {
  vec_each (helper, k->helpers) {
    if (helper->op == op && helper->view == view) return helper->function;
  }
  Builder *b = k->b;
  Id types[] = {type, view, type, type}, parameters[3] = {0};
  Id signature = build_declare(b, SpvOpTypeFunction, 0, (Words){types, 2 + value_count});
  Id function = build_id(b);
  build_in(b, SECTION_HELPERS, SpvOpFunction,
           WORDS(type, function, SpvFunctionControlInlineMask, signature));
  for (int i = 0; i <= value_count; i++) {
    parameters[i] = build_id(b);
    build_in(b, SECTION_HELPERS, SpvOpFunctionParameter, WORDS(types[1 + i], parameters[i]));
  }
  build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(parameters[0], SpvDecorationAliased));
  Id label = build_id(b), member = build_id(b), result = build_id(b);
  Id pointer_type = build_pointer_type(b, SpvStorageClassPhysicalStorageBuffer, type);
  Id operands[MOST_OPERANDS] = {type, result, member};
  int count =
      atomic_operands(b, op, SpvScopeDevice, (Words){parameters + 1, value_count}, operands, 3);
  build_in(b, SECTION_HELPERS, SpvOpLabel, WORDS(label));
  build_in(b, SECTION_HELPERS, SpvOpAccessChain,
           WORDS(pointer_type, member, parameters[0], build_u32(b, 0)));
  build_in(b, SECTION_HELPERS, op, (Words){operands, count});
  build_in(b, SECTION_HELPERS, SpvOpReturnValue, WORDS(result));
  build_in(b, SECTION_HELPERS, SpvOpFunctionEnd, NO_WORDS);
  ir_push(k->ir, &k->helpers, (Helper){op, view, function});
  return function;
}

Id emit_atomic_at(Kernel *k, SpvOp op, const Word *word, Id type, Words values) {
  if (!word->view) {
    Id operands[MOST_OPERANDS] = {word->pointer};
    int count = atomic_operands(k->b, op, word->scope, values, operands, 1);
    return build_op(k->b, op, type, (Words){operands, count});
  }
  Id call[MOST_OPERANDS] = {global_helper(k, op, word->view, type, values.count), word->pointer};
  for (int i = 0; i < values.count; i++) call[2 + i] = values.items[i];
  return build_op(k->b, SpvOpFunctionCall, type, (Words){call, 2 + values.count});
}

Id emit_atomic(Kernel *k, const Stmt *s) {
  Builder *b = k->b;
  Type type = s->kind == STMT_ATOMIC_LOAD ? s->symbol->type : stmt_expr(s, STORE_VALUE)->type;
  bool is_global = s->buffer->memory == MEMORY_HEAP;
  if (type_is_float(type))
    build_need(b, is_global ? WEFT_VK_BUFFER_FLOAT_ADD : WEFT_VK_SHARED_FLOAT_ADD);
  if (type.bits == 64) build_need(b, is_global ? WEFT_VK_BUFFER_ATOMIC64 : WEFT_VK_SHARED_ATOMIC64);
  SpvOp op = SpvOpAtomicLoad;
  Id values[2];
  int count = 0;
  if (s->kind != STMT_ATOMIC_LOAD) values[count++] = emit_scalar(k, stmt_expr(s, STORE_VALUE));
  if (s->kind == STMT_ATOMIC) op = opcode_for(k, atomic_ops, s->atomic.op, type);
  if (s->kind == STMT_COMPARE_AND_SWAP) {
    op = SpvOpAtomicCompareExchange;
    values[count++] = emit_scalar(k, stmt_expr(s, SWAP_EXPECTED));
  }
  Word word = emit_word(k, s->buffer, stmt_expr(s, STORE_INDEX), type);
  if (b->is_baseline && word.scope == SpvScopeDevice) note_paged_op(k, op);
  return emit_atomic_at(k, op, &word, build_type(b, type), (Words){values, count});
}

Id emit_subgroup(Kernel *k, const Stmt *s) {
  Builder *b = k->b;
  Id scope = build_u32(b, SpvScopeSubgroup), result = build_type(b, s->symbol->type);
  if (s->subgroup.op == SUBGROUP_SHUFFLE) {
    build_need(b, WEFT_VK_SHUFFLES);
    Id value = emit_scalar(k, stmt_expr(s, 0));
    return build_op(b, SpvOpGroupNonUniformShuffle, result,
                    WORDS(scope, value, emit_scalar(k, stmt_expr(s, 1))));
  }
  build_need(b, WEFT_VK_SUBGROUPS);
  if (s->subgroup.op == SUBGROUP_ELECT)
    return build_op(b, SpvOpGroupNonUniformElect, result, WORDS(scope));
  if (s->subgroup.op != SUBGROUP_ALL_EQUAL && s->subgroup.op != SUBGROUP_REDUCE)
    ir_bug(k->ir, "the kernel %s counts on the size of a subgroup", k->function->name);
  Type type = stmt_expr(s, 0)->type;
  if (type.bits == 64) build_need(b, WEFT_VK_SUBGROUP_TYPES);
  Id value = emit_scalar(k, stmt_expr(s, 0));
  if (s->subgroup.op == SUBGROUP_ALL_EQUAL)
    return build_op(b, SpvOpGroupNonUniformAllEqual, result, WORDS(scope, value));
  return build_op(b, opcode_for(k, subgroup_ops, s->subgroup.combine, type), result,
                  WORDS(scope, SpvGroupOperationReduce, value));
}
