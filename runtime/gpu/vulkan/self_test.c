// The kernel that the doctor runs on each Vulkan device: it stores one slot at another's address.
#include "runtime/gpu/vulkan/device.h"

#include <spirv/unified1/spirv.h>

#define OP(name, ...) (1 + sizeof((uint32_t[]){__VA_ARGS__}) / 4) << 16 | SpvOp##name, __VA_ARGS__
#define BARE(name) 1 << 16 | SpvOp##name

// clang-format off
enum {
  MAIN = 1, VOID, SIGNATURE, U32, U64, ZERO, ONE, TWO, HALF, SLOTS, SLOTS_POINTER, PUSHED,
  WORD_POINTER, TARGET_POINTER, START, LOW_AT, HIGH_AT, VALUE_AT, LOW, HIGH, VALUE, PAIR, ADDRESS,
  TARGET, BOUND
};

static const uint32_t code[] = {
    SpvMagicNumber, 0x10500, 0, BOUND, 0,
    OP(Capability, SpvCapabilityShader),
    OP(Capability, SpvCapabilityInt64),
    OP(Capability, SpvCapabilityPhysicalStorageBufferAddresses),
    OP(MemoryModel, SpvAddressingModelPhysicalStorageBuffer64, SpvMemoryModelGLSL450),
    OP(EntryPoint, SpvExecutionModelGLCompute, MAIN, 'm' | 'a' << 8 | 'i' << 16 | 'n' << 24, 0, PUSHED),
    OP(ExecutionMode, MAIN, SpvExecutionModeLocalSize, 1, 1, 1),
    OP(Decorate, SLOTS, SpvDecorationBlock),
    // The runtime's own slots take five words.
    OP(MemberDecorate, SLOTS, 0, SpvDecorationOffset, 20),
    OP(MemberDecorate, SLOTS, 1, SpvDecorationOffset, 24),
    OP(MemberDecorate, SLOTS, 2, SpvDecorationOffset, 28),
    OP(TypeVoid, VOID),
    OP(TypeFunction, SIGNATURE, VOID),
    OP(TypeInt, U32, 32, 0),
    OP(TypeInt, U64, 64, 0),
    OP(TypeVector, HALF, U32, 2),
    OP(Constant, U32, ZERO, 0),
    OP(Constant, U32, ONE, 1),
    OP(Constant, U32, TWO, 2),
    OP(TypeStruct, SLOTS, U32, U32, U32),
    OP(TypePointer, SLOTS_POINTER, SpvStorageClassPushConstant, SLOTS),
    OP(TypePointer, WORD_POINTER, SpvStorageClassPushConstant, U32),
    OP(TypePointer, TARGET_POINTER, SpvStorageClassPhysicalStorageBuffer, U32),
    OP(Variable, SLOTS_POINTER, PUSHED, SpvStorageClassPushConstant),
    OP(Function, VOID, MAIN, 0, SIGNATURE),
    OP(Label, START),
    OP(AccessChain, WORD_POINTER, LOW_AT, PUSHED, ZERO),
    OP(AccessChain, WORD_POINTER, HIGH_AT, PUSHED, ONE),
    OP(AccessChain, WORD_POINTER, VALUE_AT, PUSHED, TWO),
    OP(Load, U32, LOW, LOW_AT),
    OP(Load, U32, HIGH, HIGH_AT),
    OP(Load, U32, VALUE, VALUE_AT),
    OP(CompositeConstruct, HALF, PAIR, LOW, HIGH),
    OP(Bitcast, U64, ADDRESS, PAIR),
    OP(ConvertUToPtr, TARGET_POINTER, TARGET, ADDRESS),
    OP(Store, TARGET, VALUE, SpvMemoryAccessAlignedMask, 4),
    BARE(Return),
    BARE(FunctionEnd),
};
// clang-format on

static const uint8_t slots[WEFT_SLOT_FIRST + 2] = {[WEFT_SLOT_FIRST] = WEFT_SLOT_WRITES};
static const weft_kernel kernel = {"self_test", code, sizeof code, slots, sizeof slots, {1, 1, 1}};

WEFT_INTERNAL_DATA weft_gpu_module weft_vk_self_test = {
    .adapter = weft_vulkan_adapter, .pipeline = "self_test", .kernels = &kernel, .kernel_count = 1};
