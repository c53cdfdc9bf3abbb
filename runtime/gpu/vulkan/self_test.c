// The kernel that the doctor runs on each Vulkan device: it stores one slot at another's address.
#include "runtime/gpu/vulkan/device.h"

#include <spirv/unified1/spirv.h>

#define WORD_COUNT(...) (sizeof((uint32_t[]){__VA_ARGS__}) / 4)
#define OP(name, ...) (1 + WORD_COUNT(__VA_ARGS__)) << 16 | SpvOp##name, __VA_ARGS__
#define BARE(name) 1 << 16 | SpvOp##name

// clang-format off
enum {
  MAIN = 1, VOID, SIGNATURE, U32, U64, ZERO, ONE, TWO, HALF, SLOTS, SLOTS_POINTER, PUSHED,
  WORD_POINTER, TARGET_POINTER, START, LOW_AT, HIGH_AT, VALUE_AT, LOW, HIGH, VALUE, PAIR, ADDRESS,
  TARGET, WORDS, BLOCK, BLOCK_POINTER, BUFFER, INDEX, BOUND
};

enum { NAME = 'm' | 'a' << 8 | 'i' << 16 | 'n' << 24 };

// The runtime's own slots take five words.
#define DECORATE_SLOTS                                                                             \
    OP(ExecutionMode, MAIN, SpvExecutionModeLocalSize, 1, 1, 1),                                   \
    OP(Decorate, SLOTS, SpvDecorationBlock),                                                       \
    OP(MemberDecorate, SLOTS, 0, SpvDecorationOffset, 20),                                         \
    OP(MemberDecorate, SLOTS, 1, SpvDecorationOffset, 24),                                         \
    OP(MemberDecorate, SLOTS, 2, SpvDecorationOffset, 28)

#define DECLARE_SLOTS                                                                              \
    OP(TypeVoid, VOID),                                                                            \
    OP(TypeFunction, SIGNATURE, VOID),                                                             \
    OP(TypeInt, U32, 32, 0),                                                                       \
    OP(Constant, U32, ZERO, 0),                                                                    \
    OP(Constant, U32, ONE, 1),                                                                     \
    OP(Constant, U32, TWO, 2),                                                                     \
    OP(TypeStruct, SLOTS, U32, U32, U32),                                                          \
    OP(TypePointer, SLOTS_POINTER, SpvStorageClassPushConstant, SLOTS),                            \
    OP(TypePointer, WORD_POINTER, SpvStorageClassPushConstant, U32),                               \
    OP(Variable, SLOTS_POINTER, PUSHED, SpvStorageClassPushConstant)

#define LOAD_SLOTS                                                                                 \
    OP(Function, VOID, MAIN, 0, SIGNATURE),                                                        \
    OP(Label, START),                                                                              \
    OP(AccessChain, WORD_POINTER, LOW_AT, PUSHED, ZERO),                                           \
    OP(AccessChain, WORD_POINTER, HIGH_AT, PUSHED, ONE),                                           \
    OP(AccessChain, WORD_POINTER, VALUE_AT, PUSHED, TWO),                                          \
    OP(Load, U32, LOW, LOW_AT),                                                                    \
    OP(Load, U32, HIGH, HIGH_AT),                                                                  \
    OP(Load, U32, VALUE, VALUE_AT)

#define WITH_ADDRESSES                                                                             \
    SpvMagicNumber, 0x10500, 0, BOUND, 0,                                                          \
    OP(Capability, SpvCapabilityShader),                                                           \
    OP(Capability, SpvCapabilityInt64),                                                            \
    OP(Capability, SpvCapabilityPhysicalStorageBufferAddresses),                                   \
    OP(MemoryModel, SpvAddressingModelPhysicalStorageBuffer64, SpvMemoryModelGLSL450),             \
    OP(EntryPoint, SpvExecutionModelGLCompute, MAIN, NAME, 0, PUSHED),                             \
    DECORATE_SLOTS,                                                                                \
    DECLARE_SLOTS,                                                                                 \
    OP(TypeInt, U64, 64, 0),                                                                       \
    OP(TypeVector, HALF, U32, 2),                                                                  \
    OP(TypePointer, TARGET_POINTER, SpvStorageClassPhysicalStorageBuffer, U32),                    \
    LOAD_SLOTS,                                                                                    \
    OP(CompositeConstruct, HALF, PAIR, LOW, HIGH),                                                 \
    OP(Bitcast, U64, ADDRESS, PAIR),                                                               \
    OP(ConvertUToPtr, TARGET_POINTER, TARGET, ADDRESS),                                            \
    OP(Store, TARGET, VALUE, SpvMemoryAccessAlignedMask, 4),                                       \
    BARE(Return),                                                                                  \
    BARE(FunctionEnd)

#define BASELINE                                                                                   \
    SpvMagicNumber, 0x10300, 0, BOUND, 0,                                                          \
    OP(Capability, SpvCapabilityShader),                                                           \
    OP(MemoryModel, SpvAddressingModelLogical, SpvMemoryModelGLSL450),                             \
    OP(EntryPoint, SpvExecutionModelGLCompute, MAIN, NAME, 0),                                     \
    DECORATE_SLOTS,                                                                                \
    OP(Decorate, WORDS, SpvDecorationArrayStride, 4),                                              \
    OP(Decorate, BLOCK, SpvDecorationBlock),                                                       \
    OP(MemberDecorate, BLOCK, 0, SpvDecorationOffset, 0),                                          \
    OP(Decorate, BUFFER, SpvDecorationDescriptorSet, 0),                                           \
    OP(Decorate, BUFFER, SpvDecorationBinding, WEFT_VK_BINDING_FIRST),                             \
    DECLARE_SLOTS,                                                                                 \
    OP(TypeRuntimeArray, WORDS, U32),                                                              \
    OP(TypeStruct, BLOCK, WORDS),                                                                  \
    OP(TypePointer, BLOCK_POINTER, SpvStorageClassStorageBuffer, BLOCK),                           \
    OP(TypePointer, TARGET_POINTER, SpvStorageClassStorageBuffer, U32),                            \
    OP(Variable, BLOCK_POINTER, BUFFER, SpvStorageClassStorageBuffer),                             \
    LOAD_SLOTS,                                                                                    \
    OP(ShiftRightLogical, U32, INDEX, LOW, TWO),                                                   \
    OP(AccessChain, TARGET_POINTER, TARGET, BUFFER, ZERO, INDEX),                                  \
    OP(Store, TARGET, VALUE),                                                                      \
    BARE(Return),                                                                                  \
    BARE(FunctionEnd)
// clang-format on

static const struct {
  uint32_t first[WORD_COUNT(WITH_ADDRESSES)];
  weft_vk_baseline header;
  uint32_t baseline[WORD_COUNT(BASELINE)];
} code = {{WITH_ADDRESSES},
          {{sizeof code.baseline}, .first_report = WEFT_VK_BINDING_FIRST + 1},
          {BASELINE}};

static const uint8_t slots[WEFT_SLOT_FIRST + 2] = {[WEFT_SLOT_FIRST] = WEFT_SLOT_WRITES};
static const weft_kernel kernel = {"self_test",
                                   &code,
                                   sizeof code.first,
                                   slots,
                                   sizeof slots,
                                   {1, 1, 1},
                                   .needs = 1 << WEFT_VK_BASELINE};

WEFT_INTERNAL_DATA weft_gpu_module weft_vk_self_test = {
    .adapter = weft_vulkan_adapter, .pipeline = "self_test", .kernels = &kernel, .kernel_count = 1};
