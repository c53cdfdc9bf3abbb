// Assembles a SPIR-V module; see builder.h.
#include "backends/spirv/builder.h"

#include "backends/spirv/extensions.h"

#include <string.h>

enum { VERSION_1_3 = 0x10300, VERSION_1_5 = 0x10500, LONGEST_NAME = 200 };

typedef struct Declaration {
  struct Declaration *next;
  SpvOp op;
  Id type, id;
  Words operands;
} Declaration;

static void append(Builder *b, WordList *list, Words words) {
  for (int i = 0; i < words.count; i++) ir_push(b->ir, list, words.items[i]);
}

static Words words_of(WordList list) { return (Words){list.items, list.count}; }

static void instruction(Builder *b, WordList *list, SpvOp op, Words head, Words tail) {
  ir_push(b->ir, list, (uint32_t)(1 + head.count + tail.count) << SpvWordCountShift | op);
  append(b, list, head);
  append(b, list, tail);
}

static Words string(Builder *b, const char *text) {
  int length = (int)strnlen(text, LONGEST_NAME), count = length / 4 + 1;
  uint32_t *words = ir_array(b->ir, uint32_t, count);
  for (int i = 0; i < length; i++) words[i / 4] |= (uint32_t)(uint8_t)text[i] << (i % 4 * 8);
  return (Words){words, count};
}

static void capability(Builder *b, SpvCapability wanted) {
  vec_each (have, b->capabilities) {
    if (*have == wanted) return;
  }
  ir_push(b->ir, &b->capabilities, wanted);
}

static void float_mode(Builder *b, SpvCapability needed, SpvExecutionMode mode, int bits) {
  capability(b, needed);
  build_in(b, SECTION_MODES, SpvOpExecutionMode, WORDS(b->function, mode, bits));
}

void build_need(Builder *b, weft_vk_need need) {
  if (b->needs >> need & 1) return;
  b->needs |= 1 << need;
  switch (need) {
  case WEFT_VK_INT8: capability(b, SpvCapabilityInt8); break;
  case WEFT_VK_INT16: capability(b, SpvCapabilityInt16); break;
  case WEFT_VK_FLOAT64: capability(b, SpvCapabilityFloat64); break;
  case WEFT_VK_STORAGE8: capability(b, SpvCapabilityStorageBuffer8BitAccess); break;
  case WEFT_VK_STORAGE16: capability(b, SpvCapabilityStorageBuffer16BitAccess); break;
  case WEFT_VK_BUFFER_ATOMIC64:
  case WEFT_VK_SHARED_ATOMIC64: capability(b, SpvCapabilityInt64Atomics); break;
  case WEFT_VK_BUFFER_FLOAT_ADD:
  case WEFT_VK_SHARED_FLOAT_ADD: capability(b, SpvCapabilityAtomicFloat32AddEXT); break;
  case WEFT_VK_SUBGROUPS:
    capability(b, SpvCapabilityGroupNonUniformVote);
    capability(b, SpvCapabilityGroupNonUniformArithmetic);
    break;
  case WEFT_VK_SHUFFLES: capability(b, SpvCapabilityGroupNonUniformShuffle); break;
  case WEFT_VK_NAN32:
  case WEFT_VK_NAN64:
    float_mode(b, SpvCapabilitySignedZeroInfNanPreserve, SpvExecutionModeSignedZeroInfNanPreserve,
               need == WEFT_VK_NAN32 ? 32 : 64);
    break;
  case WEFT_VK_FLOAT16:
    capability(b, SpvCapabilityFloat16);
    float_mode(b, SpvCapabilitySignedZeroInfNanPreserve, SpvExecutionModeSignedZeroInfNanPreserve,
               16);
    float_mode(b, SpvCapabilityDenormPreserve, SpvExecutionModeDenormPreserve, 16);
    float_mode(b, SpvCapabilityRoundingModeRTE, SpvExecutionModeRoundingModeRTE, 16);
    break;
  case WEFT_VK_DOT_PRODUCTS:
    capability(b, SpvCapabilityDotProduct);
    capability(b, SpvCapabilityDotProductInput4x8BitPacked);
    break;
  case WEFT_VK_MATRICES_F16: capability(b, SpvCapabilityFloat16); break;
  case WEFT_VK_MATRICES_BF16:
    capability(b, SPV_CAPABILITY_BF16_TYPE);
    capability(b, SPV_CAPABILITY_BF16_MATRIX);
    break;
  default: break;
  }
  if (WEFT_VK_ANY_MATRICES >> need & 1) capability(b, SPV_CAPABILITY_MATRIX);
}

void build_prepare_for_matrices(Builder *b) {
  b->has_memory_model = true;
  capability(b, SpvCapabilityGroupNonUniform);
  capability(b, SpvCapabilityVulkanMemoryModel);
  capability(b, SpvCapabilityVulkanMemoryModelDeviceScope);
}

static void declare_extensions(Builder *b, WordList *out) {
  static const struct {
    int32_t needs;
    const char *name;
  } extensions[] = {{1 << WEFT_VK_BUFFER_FLOAT_ADD | 1 << WEFT_VK_SHARED_FLOAT_ADD,
                     "SPV_EXT_shader_atomic_float_add"},
                    {1 << WEFT_VK_DOT_PRODUCTS, "SPV_KHR_integer_dot_product"},
                    {WEFT_VK_ANY_MATRICES, "SPV_KHR_cooperative_matrix"},
                    {1 << WEFT_VK_MATRICES_BF16, "SPV_KHR_bfloat16"}};
  for (int i = 0; i < COUNT_OF(extensions); i++)
    if (b->needs & extensions[i].needs)
      instruction(b, out, SpvOpExtension, string(b, extensions[i].name), NO_WORDS);
}

void build_start(Builder *b, Ir *ir, bool is_baseline) {
  b->ir = ir;
  b->is_baseline = is_baseline;
  b->function = build_id(b);
  b->glsl = build_id(b);
  b->block = b->first_block = build_id(b);
  capability(b, SpvCapabilityShader);
  if (is_baseline) return;
  capability(b, SpvCapabilityInt64);
  capability(b, SpvCapabilityPhysicalStorageBufferAddresses);
}

WordList build_finish(Builder *b, const char *name) {
  Id nothing = build_declare(b, SpvOpTypeVoid, 0, NO_WORDS);
  Id signature = build_declare(b, SpvOpTypeFunction, 0, WORDS(nothing));
  build_name(b, b->function, name);
  build_do(b, SpvOpReturn, NO_WORDS);
  build_do(b, SpvOpFunctionEnd, NO_WORDS);

  WordList out = {0}, entry = {0};
  append(b, &out,
         WORDS(SpvMagicNumber, b->is_baseline ? VERSION_1_3 : VERSION_1_5, 0, b->last + 1, 0));
  vec_each (c, b->capabilities) instruction(b, &out, SpvOpCapability, WORDS(*c), NO_WORDS);
  declare_extensions(b, &out);
  instruction(b, &out, SpvOpExtInstImport, WORDS(b->glsl), string(b, "GLSL.std.450"));
  instruction(
      b, &out, SpvOpMemoryModel,
      WORDS(b->is_baseline ? SpvAddressingModelLogical : SpvAddressingModelPhysicalStorageBuffer64,
            b->has_memory_model ? SpvMemoryModelVulkan : SpvMemoryModelGLSL450),
      NO_WORDS);
  append(b, &entry, WORDS(SpvExecutionModelGLCompute, b->function));
  append(b, &entry, string(b, "main"));
  instruction(b, &out, SpvOpEntryPoint, words_of(entry), words_of(b->interface));
  for (int section = 0; section < SECTION_COUNT; section++) {
    if (section == SECTION_LOCALS) {
      instruction(b, &out, SpvOpFunction, WORDS(nothing, b->function, 0, signature), NO_WORDS);
      instruction(b, &out, SpvOpLabel, WORDS(b->first_block), NO_WORDS);
    }
    append(b, &out, words_of(b->sections[section]));
  }
  return out;
}

void build_in(Builder *b, Section section, SpvOp op, Words operands) {
  instruction(b, &b->sections[section], op, operands, NO_WORDS);
}

void build_name(Builder *b, Id id, const char *name) {
  instruction(b, &b->sections[SECTION_NAMES], SpvOpName, WORDS(id), string(b, name));
}

Id build_declare(Builder *b, SpvOp op, Id type, Words operands) {
  uint32_t hash = op * 31U + type;
  for (int i = 0; i < operands.count; i++) hash = (hash + operands.items[i]) * 0x9e3779b1U;
  Declaration **bucket = &b->declared[(hash >> 16) % DECLARATION_BUCKETS];
  size_t bytes = sizeof(uint32_t) * (size_t)operands.count;
  for (const Declaration *d = *bucket; d; d = d->next)
    if (d->op == op && d->type == type && d->operands.count == operands.count &&
        (!bytes || !memcmp(d->operands.items, operands.items, bytes)))
      return d->id;

  Declaration *d = ir_new(b->ir, Declaration);
  *d = (Declaration){
      .next = *bucket, .op = op, .type = type, .id = build_id(b), .operands = operands};
  if (bytes) d->operands.items = arena_copy(&b->ir->arena, operands.items, bytes);
  *bucket = d;
  instruction(b, &b->sections[SECTION_GLOBALS], op, type ? WORDS(type, d->id) : WORDS(d->id),
              operands);
  return d->id;
}

Id build_uint_type(Builder *b, int bytes) {
  if (bytes < 4) build_need(b, bytes == 1 ? WEFT_VK_INT8 : WEFT_VK_INT16);
  return build_declare(b, SpvOpTypeInt, 0, WORDS(bytes * 8, 0));
}

Id build_type(Builder *b, Type type) {
  if (type_is_bool(type)) return build_declare(b, SpvOpTypeBool, 0, NO_WORDS);
  if (!type_is_float(type) || type.bits == 16) return build_uint_type(b, type_bytes(type));
  if (type.bits == 64) build_need(b, WEFT_VK_FLOAT64);
  if (!b->is_baseline) build_need(b, type.bits == 64 ? WEFT_VK_NAN64 : WEFT_VK_NAN32);
  return build_declare(b, SpvOpTypeFloat, 0, WORDS(type.bits));
}

Id build_vector_type(Builder *b, Id lane, int lanes) {
  return lanes == 1 ? lane : build_declare(b, SpvOpTypeVector, 0, WORDS(lane, lanes));
}

Id build_pointer_type(Builder *b, SpvStorageClass where, Id type) {
  return build_declare(b, SpvOpTypePointer, 0, WORDS(where, type));
}

Id build_array_type(Builder *b, Id element, int64_t count) {
  Id length = build_u32(b, count < 1 ? 1 : count);
  return build_declare(b, SpvOpTypeArray, 0, WORDS(element, length));
}

Id build_uint(Builder *b, int bytes, uint64_t value) {
  if (bytes < 8) value &= ((uint64_t)1 << bytes * 8) - 1;
  uint32_t words[] = {(uint32_t)value, (uint32_t)(value >> 32)};
  return build_declare(b, SpvOpConstant, build_uint_type(b, bytes),
                       (Words){words, bytes == 8 ? 2 : 1});
}

Id build_variable(Builder *b, SpvStorageClass where, Id type) {
  Id pointer = build_pointer_type(b, where, type), id = build_id(b);
  bool local = where == SpvStorageClassFunction;
  instruction(b, &b->sections[local ? SECTION_LOCALS : SECTION_GLOBALS], SpvOpVariable,
              WORDS(pointer, id, where), NO_WORDS);
  // Before SPIR-V 1.4, an entry point lists only its inputs.
  if (b->is_baseline ? where == SpvStorageClassInput : !local) ir_push(b->ir, &b->interface, id);
  return id;
}

void build_do(Builder *b, SpvOp op, Words operands) { build_in(b, SECTION_CODE, op, operands); }

Id build_op(Builder *b, SpvOp op, Id type, Words operands) {
  Id id = build_id(b);
  instruction(b, &b->sections[SECTION_CODE], op, WORDS(type, id), operands);
  return id;
}

Id build_glsl(Builder *b, enum GLSLstd450 op, Id type, Words operands) {
  Id id = build_id(b);
  instruction(b, &b->sections[SECTION_CODE], SpvOpExtInst, WORDS(type, id, b->glsl, op), operands);
  return id;
}

Id build_resize(Builder *b, Id value, int from_bytes, int to_bytes) {
  if (from_bytes == to_bytes) return value;
  return build_op(b, SpvOpUConvert, build_uint_type(b, to_bytes), WORDS(value));
}

static void build_label(Builder *b, Id label) {
  build_do(b, SpvOpLabel, WORDS(label));
  b->block = label;
}

static void jump_and_label(Builder *b, Id target, Id label) {
  build_do(b, SpvOpBranch, WORDS(target));
  build_label(b, label);
}

Branch build_if(Builder *b, Id condition, bool has_else) {
  Id then = build_id(b);
  Branch branch = {.before = b->block, .after = build_id(b)};
  branch.otherwise = has_else ? build_id(b) : branch.after;
  build_do(b, SpvOpSelectionMerge, WORDS(branch.after, SpvSelectionControlMaskNone));
  build_do(b, SpvOpBranchConditional, WORDS(condition, then, branch.otherwise));
  build_label(b, then);
  return branch;
}

void build_else(Builder *b, Branch *branch) { jump_and_label(b, branch->after, branch->otherwise); }

void build_end_if(Builder *b, Branch *branch) {
  branch->taken = b->block;
  jump_and_label(b, branch->after, branch->after);
}

LoopBlocks build_loop(Builder *b, Id type, Id initial, uint32_t control) {
  LoopBlocks loop = {.type = type};
  loop.next = build_id(b);
  loop.header = build_id(b);
  loop.latch = build_id(b);
  loop.after = build_id(b);
  Id before = b->block, test = build_id(b);
  build_need(b, WEFT_VK_LOOPS);
  jump_and_label(b, loop.header, loop.header);
  loop.value = build_op(b, SpvOpPhi, type, WORDS(initial, before, loop.next, loop.latch));
  build_do(b, SpvOpLoopMerge, WORDS(loop.after, loop.latch, control));
  jump_and_label(b, test, test);
  return loop;
}

void build_while(Builder *b, const LoopBlocks *loop, Id condition) {
  Id body = build_id(b);
  build_do(b, SpvOpBranchConditional, WORDS(condition, body, loop->after));
  build_label(b, body);
}

void build_end_loop(Builder *b, const LoopBlocks *loop, SpvOp op, Words operands) {
  jump_and_label(b, loop->latch, loop->latch);
  instruction(b, &b->sections[SECTION_CODE], op, WORDS(loop->type, loop->next), operands);
  jump_and_label(b, loop->header, loop->after);
}
