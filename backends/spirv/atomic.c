// Atomic updates: one instruction where Vulkan has it, else a compare-and-swap loop on the word
// that holds the element. Where threads agree on the index, a subgroup combines its values first.
#include "backends/spirv/kernel.h"

typedef struct Update {
  const Storage *storage;
  Expr index;
  Op op;
  Type type;
  bool global;
  bool is_pair; // An f32 is added to a pair of them; see OP_ADD_TO_PAIR.
} Update;

// For signed integers, unsigned ones and floats. 0 where there is none.
typedef SpvOp Forms[3];

static const Forms atomic_ops[OP_COUNT] = {
    [OP_ADD] = {SpvOpAtomicIAdd, SpvOpAtomicIAdd}, [OP_MIN] = {SpvOpAtomicSMin, SpvOpAtomicUMin},
    [OP_MAX] = {SpvOpAtomicSMax, SpvOpAtomicUMax}, [OP_AND] = {SpvOpAtomicAnd, SpvOpAtomicAnd},
    [OP_OR] = {SpvOpAtomicOr, SpvOpAtomicOr},      [OP_XOR] = {SpvOpAtomicXor, SpvOpAtomicXor},
};

static const Forms subgroup_ops[OP_COUNT] = {
    [OP_ADD] = {SpvOpGroupNonUniformIAdd, SpvOpGroupNonUniformIAdd, SpvOpGroupNonUniformFAdd},
    [OP_MUL] = {SpvOpGroupNonUniformIMul, SpvOpGroupNonUniformIMul, SpvOpGroupNonUniformFMul},
    [OP_MIN] = {SpvOpGroupNonUniformSMin, SpvOpGroupNonUniformUMin, SpvOpGroupNonUniformFMin},
    [OP_MAX] = {SpvOpGroupNonUniformSMax, SpvOpGroupNonUniformUMax, SpvOpGroupNonUniformFMax},
    [OP_AND] = {SpvOpGroupNonUniformBitwiseAnd, SpvOpGroupNonUniformBitwiseAnd},
    [OP_OR] = {SpvOpGroupNonUniformBitwiseOr, SpvOpGroupNonUniformBitwiseOr},
    [OP_XOR] = {SpvOpGroupNonUniformBitwiseXor, SpvOpGroupNonUniformBitwiseXor},
};

static SpvOp form(const Forms *table, const Update *u) {
  return table[u->op][type_is_float(u->type) ? 2 : !type_is_signed(u->type)];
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

// Drivers inline these. They exist because Debian 12's SPIRV-Cross finds Metal's address space only
// for a pointer that is a variable or a parameter.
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

static Id atomic(Kernel *k, SpvOp op, const Word *word, Id type, Words values) {
  if (!word->view) {
    Id operands[MOST_OPERANDS] = {word->pointer};
    int count = atomic_operands(k->b, op, SpvScopeWorkgroup, values, operands, 1);
    return build_op(k->b, op, type, (Words){operands, count});
  }
  Id call[MOST_OPERANDS] = {global_helper(k, op, word->view, type, values.count), word->pointer};
  for (int i = 0; i < values.count; i++) call[2 + i] = values.items[i];
  return build_op(k->b, SpvOpFunctionCall, type, (Words){call, 2 + values.count});
}

static Id combine_bits(Kernel *k, const Update *u, Id old_bits, Id value) {
  Id old = emit_from_bits(k, u->type, old_bits);
  return emit_to_bits(k, u->type, emit_operation(k, u->op, u->type, false, (Id[]){old, value}));
}

// The word `old` with its element updated.
static Id updated_word(Kernel *k, const Update *u, const Word *word, Id old, Id value) {
  if (!word->shift) return combine_bits(k, u, old, value);
  Builder *b = k->b;
  int bytes = type_bytes(u->type);
  Id u32 = build_uint_type(b, 4);
  Id low = build_op(b, SpvOpShiftRightLogical, u32, WORDS(old, word->shift));
  Id element = combine_bits(k, u, build_resize(b, low, 4, bytes), value);
  return build_op(b, SpvOpBitFieldInsert, u32,
                  WORDS(old, build_resize(b, element, bytes, 4), word->shift,
                        build_u32(b, (int64_t)bytes * 8)));
}

static bool has_float_add(Kernel *k, const Update *u) {
  return u->op == OP_ADD && type_equal(u->type, TYPE_F32) &&
         (u->global ? may_use(k, WEFT_VK_BUFFER_FLOAT_ADD) : u->storage->floating);
}

// Gives what the word held before: of the update's type if it has an instruction, else unsigned.
static Id update_word(Kernel *k, const Update *u, const Word *word, Id value) {
  Builder *b = k->b;
  bool float_add = has_float_add(k, u);
  if (float_add) build_need(b, u->global ? WEFT_VK_BUFFER_FLOAT_ADD : WEFT_VK_SHARED_FLOAT_ADD);
  if (word->bytes == 8)
    build_need(b, u->global ? WEFT_VK_BUFFER_ATOMIC64 : WEFT_VK_SHARED_ATOMIC64);

  SpvOp native = float_add ? SpvOpAtomicFAddEXT : form(atomic_ops, u);
  if (native && !word->shift) return atomic(k, native, word, build_type(b, u->type), WORDS(value));
  Id type = build_uint_type(b, word->bytes);
  Id first = atomic(k, SpvOpAtomicLoad, word, type, NO_WORDS);
  Repeat loop = build_loop(b, type, first, SpvLoopControlDontUnrollMask);
  Id wanted = updated_word(k, u, word, loop.value, value);
  Id seen = atomic(k, SpvOpAtomicCompareExchange, word, type, WORDS(wanted, loop.value));
  build_while(b, &loop,
              build_op(b, SpvOpINotEqual, build_type(b, TYPE_BOOL), WORDS(seen, loop.value)));
  build_end_loop(b, &loop, SpvOpCopyObject, WORDS(seen));
  return seen;
}

static Id exactly(Kernel *k, Op op, Id x, Id y) {
  return emit_operation(k, op, TYPE_F32, true, (Id[]){x, y});
}

typedef struct Addition {
  Id sum, lost;
} Addition;

// What the rounding lost is found by Knuth's two-sum. It is NaN if the sum is not finite.
static Addition add_to_word(Kernel *k, const Update *u, const Word *word, Id term) {
  Id old = update_word(k, u, word, term);
  if (!has_float_add(k, u)) old = emit_from_bits(k, TYPE_F32, old);
  Id sum = exactly(k, OP_ADD, old, term), taken = exactly(k, OP_SUB, sum, old);
  Id of_old = exactly(k, OP_SUB, old, exactly(k, OP_SUB, sum, taken));
  return (Addition){sum, exactly(k, OP_ADD, of_old, exactly(k, OP_SUB, term, taken))};
}

static Id scaled_size(Kernel *k, Id x, double factor) {
  Id size = emit_operation(k, OP_ABS, TYPE_F32, true, &x);
  return exactly(k, OP_MUL, size, emit_constant(k, expr_real(k->ir, TYPE_F32, factor)));
}

static Id exceeds(Kernel *k, Id x, Id limit) {
  return exactly(k, OP_LT, limit, emit_operation(k, OP_ABS, TYPE_F32, true, &x));
}

// A device need not have 64-bit atomics, so the halves are updated apart. What `high += term` loses
// goes to `low`. When that loses something too, `low` has grown large, and is moved to `high`. Only
// 2^-16 of the term or 2^-47 of the sum is let go, which 2^31 terms can bear.
static void add_to_pair(Kernel *k, const Update *u, Id term) {
  Builder *b = k->b;
  Id f32 = build_type(b, TYPE_F32);
  Word high = emit_half(k, u->storage, u->index, 0, has_float_add(k, u));
  Word low = emit_half(k, u->storage, u->index, 1, has_float_add(k, u));
  Word low_bits = emit_half(k, u->storage, u->index, 1, false);
  Addition first = add_to_word(k, u, &high, term);
  Id limit = exactly(k, OP_ADD, scaled_size(k, term, 0x1p-16), scaled_size(k, first.sum, 0x1p-47));

  Repeat loop = build_loop(b, f32, first.lost, SpvLoopControlDontUnrollMask);
  build_while(b, &loop, exceeds(k, loop.value, limit));
  Id lost = add_to_word(k, u, &low, loop.value).lost;
  Branch moves = build_if(b, exceeds(k, lost, limit), false);
  Id bits =
      atomic(k, SpvOpAtomicExchange, &low_bits, build_uint_type(b, 4), WORDS(build_u32(b, 0)));
  Id moved = exactly(k, OP_ADD, emit_from_bits(k, TYPE_F32, bits), lost);
  Id left = add_to_word(k, u, &high, moved).lost;
  build_end_if(b, &moves);
  left = build_op(b, SpvOpPhi, f32, WORDS(left, moves.taken, lost, moves.before));
  build_end_loop(b, &loop, SpvOpCopyObject, WORDS(left));
}

static void update_memory(Kernel *k, const Update *u, Id value) {
  if (u->is_pair) {
    add_to_pair(k, u, value);
    return;
  }
  Word word = emit_word(k, u->storage, u->index, u->type, has_float_add(k, u));
  update_word(k, u, &word, value);
}

// `uniform` promises one index for each 32 threads, and a subgroup may have more, so ask.
static void update_by_subgroup(Kernel *k, const Update *u, Id value) {
  Builder *b = k->b;
  Type wide =
      u->type.bits < 32 ? TYPE(type_is_signed(u->type) ? CODE_INT : CODE_UINT, 32) : u->type;
  build_need(b, WEFT_VK_SUBGROUPS);
  if (wide.bits == 64 || u->index->type.bits == 64) build_need(b, WEFT_VK_SUBGROUP_TYPES);
  Id scope = build_u32(b, SpvScopeSubgroup), boolean = build_type(b, TYPE_BOOL);
  // A NaN changes no extreme, and the extreme of a subgroup that has only NaNs is undefined.
  bool skips_nans = type_is_float(u->type) && (u->op == OP_MIN || u->op == OP_MAX);
  Branch numbers = {0};
  if (skips_nans)
    numbers = build_if(b, emit_operation(k, OP_EQ, u->type, true, (Id[]){value, value}), false);
  Id agreed =
      build_op(b, SpvOpGroupNonUniformAllEqual, boolean, WORDS(scope, emit_scalar(k, u->index)));
  Id all = build_op(b, form(subgroup_ops, u), build_type(b, wide),
                    WORDS(scope, SpvGroupOperationReduce, emit_cast(k, u->type, wide, value)));
  Id elected = build_op(b, SpvOpGroupNonUniformElect, boolean, WORDS(scope));
  value = emit_operation(k, OP_SELECT, u->type, false,
                         (Id[]){agreed, emit_cast(k, wide, u->type, all), value});
  Branch branch =
      build_if(b, emit_operation(k, OP_LE, TYPE_BOOL, false, (Id[]){agreed, elected}), false);
  update_memory(k, u, value);
  build_end_if(b, &branch);
  if (skips_nans) build_end_if(b, &numbers);
}

static void update_private(Kernel *k, const Update *u, Id value) {
  Pieces element = emit_read(k, u->storage, u->index, u->type);
  element.ids[0] = combine_bits(k, u, element.ids[0], value);
  emit_write(k, u->storage, u->index, u->type, &element);
}

void emit_atomic(Kernel *k, Stmt *s) {
  Expr operand = stmt_expr(s, STORE_VALUE);
  Update u = {storage_of(k, s->symbol), stmt_expr(s, STORE_INDEX), s->op, operand->type};
  u.global = u.storage->where == SpvStorageClassPhysicalStorageBuffer;
  Id value = emit_scalar(k, operand);
  if (s->op == OP_ADD_TO_PAIR) {
    u = (Update){u.storage, u.index, OP_ADD, TYPE_F32, u.global, .is_pair = true};
    value = emit_from_bits(k, TYPE_F32, build_resize(k->b, value, 8, 4));
  }
  emit_index(k, u.index);

  Expr predicate = access_predicate(k, stmt_expr(s, STORE_PREDICATE));
  Branch branch = {0};
  if (predicate) branch = build_if(k->b, emit_scalar(k, predicate), false);
  memo_enter(k->memo);
  if (u.storage->where == SpvStorageClassFunction) {
    update_private(k, &u, value);
  } else if (s->uniform && form(subgroup_ops, &u) && may_use(k, WEFT_VK_SUBGROUPS)) {
    update_by_subgroup(k, &u, value);
  } else {
    update_memory(k, &u, value);
  }
  memo_leave(k->memo);
  if (predicate) build_end_if(k->b, &branch);
  memo_clobber(k->memo, s);
}
