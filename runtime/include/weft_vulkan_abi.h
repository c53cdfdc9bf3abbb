// What SPIR-V kernels and the runtime's Vulkan adapter agree on, beyond weft_abi.h.
#ifndef WEFT_VULKAN_ABI_H
#define WEFT_VULKAN_ABI_H

#include "weft_abi.h"

// The optional device features that a kernel can use: X(bit's name, Vulkan's name).
#define WEFT_VK_FEATURES(X)                                                                        \
  X(INT8, "shaderInt8")                                                                            \
  X(INT16, "shaderInt16")                                                                          \
  X(FLOAT64, "shaderFloat64")                                                                      \
  X(STORAGE8, "storageBuffer8BitAccess")                                                           \
  X(STORAGE16, "storageBuffer16BitAccess")                                                         \
  X(BUFFER_ATOMIC64, "shaderBufferInt64Atomics")                                                   \
  X(SHARED_ATOMIC64, "shaderSharedInt64Atomics")                                                   \
  X(BUFFER_FLOAT_ADD, "shaderBufferFloat32AtomicAdd")                                              \
  X(SHARED_FLOAT_ADD, "shaderSharedFloat32AtomicAdd")                                              \
  X(SUBGROUPS, "subgroup vote and arithmetic operations")                                          \
  X(SUBGROUP_TYPES, "shaderSubgroupExtendedTypes")                                                 \
  X(NAN32, "shaderSignedZeroInfNanPreserveFloat32")                                                \
  X(NAN64, "shaderSignedZeroInfNanPreserveFloat64")                                                \
  X(SHUFFLES, "shuffles in subgroups of 32 consecutive threads")                                   \
  X(FLOAT16, "shaderFloat16 that rounds to nearest and keeps subnormals")                          \
  X(DOT_PRODUCTS, "fast dot products of bytes")                                                    \
  X(MATRICES_F16, "cooperative matrices of f16")                                                   \
  X(MATRICES_BF16, "cooperative matrices of bf16")                                                 \
  X(MATRICES_I8, "cooperative matrices of i8")                                                     \
  X(MATRICES_U8, "cooperative matrices of u8")                                                     \
  X(INT64, "shaderInt64")                                                                          \
  X(ADDRESSES, "bufferDeviceAddress")                                                              \
  X(LONE_FENCES, "memory barriers in divergent code")

// The numbers of the bits in weft_kernel.needs.
typedef enum weft_vk_need {
#define X(name, spelling) WEFT_VK_##name,
  WEFT_VK_FEATURES(X)
#undef X
      WEFT_VK_FEATURE_COUNT,
  WEFT_VK_BASELINE = 25, // A weft_vk_baseline lies just past the end of `code`.
  WEFT_VK_UPGRADE = 26,  // As the next, but the form that follows is an upgrade.
  WEFT_VK_FALLBACK = 27, // A weft_vk_fallback lies just past the end of `code`.
  // The module in `code` is followed by constant tables for device memory, and then by a word that
  // says how many words they take.
  WEFT_VK_TABLES = 28,
  WEFT_VK_LOOPS = 29,       // The kernel has a loop, and so a check that none was cut short.
  WEFT_VK_WIDE_VALUES = 30, // Some scalar parameter has 64 bits.
} weft_vk_need;

enum {
  WEFT_VK_ANY_MATRICES = 1 << WEFT_VK_MATRICES_F16 | 1 << WEFT_VK_MATRICES_BF16 |
                         1 << WEFT_VK_MATRICES_I8 | 1 << WEFT_VK_MATRICES_U8,
  // An older runtime ignores these bits, and would load such a form on any device. So those forms
  // are *upgrades*: they follow the last fallback, where it does not look.
  WEFT_VK_UPGRADE_FEATURES = WEFT_VK_ANY_MATRICES | 1 << WEFT_VK_DOT_PRODUCTS,
  // Every form but the baseline needs these, and does not say so.
  WEFT_VK_IMPLIED_FEATURES = 1 << WEFT_VK_INT64 | 1 << WEFT_VK_ADDRESSES,
};

// Matrices of sums are square, a row of factors has so many bytes, and a subgroup so many threads.
enum { WEFT_VK_MATRIX_SIDE = 16, WEFT_VK_MATRIX_STEP_BYTES = 32, WEFT_VK_MATRIX_THREADS = 32 };

// A kernel again, made without some features, for the devices that lack them. These replace the
// fields of its weft_kernel, and the code follows. Its `needs` say whether there is yet another.
typedef struct weft_vk_fallback {
  uint32_t code_bytes;
  int32_t shared_bytes, needs;
} weft_vk_fallback;

// Every device has room for 32 words of push constants, so slots are packed into words, in order.
// If there are more, the last two push constants are the address of the words from 30 on.
enum { WEFT_VK_PUSH_WORDS = 32, WEFT_VK_DIRECT_WORDS = 30 };

// How many words a slot takes, given what the kernel does at that address.
static inline int weft_vk_slot_words(int32_t needs, int slot, int access) {
  if (slot < WEFT_SLOT_FIRST) return slot == WEFT_SLOT_STATUS ? 2 : 1;
  return access != WEFT_SLOT_VALUE || needs >> WEFT_VK_WIDE_VALUES & 1 ? 2 : 1;
}

// Addresses that are specialisation constants: 2n is the low half of address n, and 2n + 1 the
// high.
enum {
  WEFT_VK_ADDRESS_CHECK, // On lavapipe, of a weft_vk_loop_check. Elsewhere zero.
  WEFT_VK_ADDRESS_TABLES,
  WEFT_VK_ADDRESS_COUNT,
};

// lavapipe gives each thread one budget for all its loops, and once that is spent runs every loop
// body once. So a kernel ends by counting to `laps`, and sets `cut_short` if it does not get there.
typedef struct weft_vk_loop_check {
  uint32_t laps, cut_short;
} weft_vk_loop_check;

// ---- The baseline form, which any device of Vulkan 1.1 can run. It comes after all the others.
//
// It has a variable for each buffer, and the runtime numbers their bindings anew, as several may
// have to share one. An address is the offset in bytes from the start of its variable's binding.
// The constant for WEFT_VK_ADDRESS_CHECK says only whether to check.

typedef struct weft_vk_baseline {
  weft_vk_fallback form;
  uint32_t spilled_bytes; // Global memory for each block of a dispatch.
  // The bindings from this one on take failures and lines: they are written, but their slots do not
  // say so.
  uint32_t first_report;
} weft_vk_baseline;

// The bindings that a module has. The status slot's two words are the addresses of the first two.
enum {
  WEFT_VK_BINDING_DATA, // A weft_vk_loop_check, and the tables from WEFT_VK_TABLES_AT.
  WEFT_VK_BINDING_SPILLED,
  WEFT_VK_BINDING_OVERFLOW, // The words that are not push constants.
  WEFT_VK_BINDING_FIRST,    // And on: each slot that is an address, and then each page.
};
enum { WEFT_VK_TABLES_AT = 16 };

// *Pages* are for a buffer that is larger than a binding. They are bindings that lie end to end in
// one range of addresses, and a specialisation constant gives their size.
//
// Their variables also stand in for those that share a binding, so that no driver need cope with
// aliases.
//
// The module has a function for each instruction that it uses on buffers. That takes a word's index
// and two values, and does the instruction in the right page. It is the only code with a switch,
// whose first case follows it. In the entry point, each access chain into a buffer is followed by
// its one user, so the runtime can replace the pair by a call.
enum { WEFT_VK_PAGES = 4, WEFT_VK_CONSTANT_PAGE_WORDS = 2 * WEFT_VK_ADDRESS_TABLES };

// How many values an instruction takes. The numbers are OpLoad, OpAtomicLoad and
// OpAtomicCompareExchange.
static inline int weft_vk_paged_values(unsigned op) {
  return op == 61 || op == 227 ? 0 : op == 230 ? 2 : 1;
}

#endif
