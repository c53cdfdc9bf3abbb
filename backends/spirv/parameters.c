// Reads what a kernel is given: its place in the grid, and its slots. See weft_vulkan_abi.h.
#include "backends/spirv/kernel.h"

typedef struct Parameters {
  Id block;
  const Storage *overflow;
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

Id emit_given_word(Builder *b, int number, const char *name, uint32_t usual) {
  Id id = build_id(b);
  build_in(b, SECTION_GLOBALS, SpvOpSpecConstant, WORDS(build_uint_type(b, 4), id, usual));
  build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(id, SpvDecorationSpecId, number));
  build_name(b, id, name);
  return id;
}

Id emit_given_address(Kernel *k, int number, const char *name) {
  Id low = emit_given_word(k->b, 2 * number, ir_format(k->ir, "%s_low", name), 0);
  return join(k->b, low,
              emit_given_word(k->b, (2 * number) + 1, ir_format(k->ir, "%s_high", name), 0));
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
  if (access && k->b->is_baseline) return 0;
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
    p.overflow =
        b->is_baseline
            ? storage_in_binding(k, ir_new(k->ir, BufferUsage), WEFT_VK_BINDING_OVERFLOW, low)
            : storage_at_address(k, NULL,
                                 join(b, low, push_constant(k, &p, WEFT_VK_DIRECT_WORDS + 1)));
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

// The memory whose addresses a baseline form has in its status slot.
static void declare_own_memory(Kernel *k, Parameters *p) {
  Builder *b = k->b;
  static const BufferUsage data = {.written = true}, spilled = {.written = true, .coherent = true};
  Id u32 = build_uint_type(b, 4), start = next_word(k, p);
  k->data = storage_in_binding(k, &data, WEFT_VK_BINDING_DATA, start);
  start = next_word(k, p);
  if (!k->function->spilled_bytes) return;
  Id counts[3], number = k->block[2];
  read_builtin(b, SpvBuiltInNumWorkgroups, counts);
  for (int axis = 1; axis >= 0; axis--) {
    number = build_op(b, SpvOpIMul, u32, WORDS(number, counts[axis]));
    number = build_op(b, SpvOpIAdd, u32, WORDS(number, k->block[axis]));
  }
  Id slice = build_op(b, SpvOpIMul, u32, WORDS(number, build_u32(b, k->function->spilled_bytes)));
  k->spilled = storage_in_binding(k, &spilled, WEFT_VK_BINDING_SPILLED,
                                  build_op(b, SpvOpIAdd, u32, WORDS(start, slice)));
  k->coherent = true;
}

// Gives whether the runtime wants loops to be checked.
static Id read_status_slot(Kernel *k, Parameters *p) {
  Builder *b = k->b;
  Id check;
  if (b->is_baseline) {
    declare_own_memory(k, p);
    check = emit_given_word(b, 2 * WEFT_VK_ADDRESS_CHECK, "checks_loops", 0);
  } else {
    p->next += slot_words(k, WEFT_SLOT_STATUS);
    check = emit_given_address(k, WEFT_VK_ADDRESS_CHECK, "loop_check");
    k->data = storage_at_address(k, NULL, check);
  }
  Id zero = build_uint(b, b->is_baseline ? 4 : 8, 0);
  return build_op(b, SpvOpINotEqual, build_type(b, TYPE_BOOL), WORDS(check, zero));
}

void bind_parameters(Kernel *k) {
  Builder *b = k->b;
  declare_threads(k);
  Parameters p = declare_parameters(k);
  read_builtin(b, SpvBuiltInWorkgroupId, k->block);
  Id u32 = build_uint_type(b, 4), offset = 0, blocks[3];
  for (int axis = 0; axis < 3; axis++) {
    offset = next_word(k, &p);
    blocks[axis] = build_op(b, SpvOpIAdd, u32, WORDS(k->block[axis], offset));
  }
  k->on_lavapipe = read_status_slot(k, &p);
  for (int axis = 0; axis < 3; axis++) k->block[axis] = blocks[axis];
  k->opaque_zero = build_op(b, SpvOpShiftRightLogical, u32, WORDS(offset, build_u32(b, 31)));
  k->hidden_zero =
      build_op(b, SpvOpSelect, u32, WORDS(k->on_lavapipe, k->opaque_zero, build_u32(b, 0)));

  k->first_report = k->bindings = WEFT_VK_BINDING_FIRST;
  for (int i = 0; i < k->function->parameters.count; i++) {
    Symbol *symbol = k->function->parameters.items[i];
    int words = slot_words(k, WEFT_SLOT_FIRST + i);
    if (!words) {
      Storage *storage = storage_in_binding(k, buffer_usage(k, symbol), k->bindings++, 0);
      if (!storage->usage->written || k->function->access[i] & WEFT_SLOT_WRITES)
        k->first_report = k->bindings;
      memo_bind(k->memo, symbol, storage);
      build_name(b, storage->base, symbol->name);
      continue;
    }
    Id id = words == 2 ? next_pair(k, &p) : next_word(k, &p);
    if (symbol->role != ROLE_BUFFER) {
      id = build_resize(b, id, 4 * words, type_bytes(symbol->type));
      id = emit_from_bits(k, symbol->type, id);
      memo_bind(k->memo, symbol, value_of(k, id));
    } else if (k->function->access[i]) {
      memo_bind(k->memo, symbol, storage_at_address(k, symbol, id));
    }
    build_name(b, id, symbol->name);
  }
}
