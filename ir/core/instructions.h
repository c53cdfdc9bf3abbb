// The machine instructions that are statements: those that multiply matrices, and those that feed
// them. A STMT_INSTRUCTION has one as its payload.
//
// A *place* is two operands: a buffer's variable, and the index of one of its elements.
#ifndef WEFT_IR_CORE_INSTRUCTIONS_H
#define WEFT_IR_CORE_INSTRUCTIONS_H

#include "ir/core/type.h"

// X(name, keyword in dumps). Comments write the operands in [brackets].
// clang-format off
#define WEFT_CUDA_INSTRUCTIONS(X)                                                                  \
  /* An `address` is a u32 in shared memory. [buffer]: binds that of a shared buffer. */           \
  X(SHARED_ADDRESS, "shared_address")                                                              \
  /* [place, address]: a warp loads four 8x8 matrices of 16 bits, each into one word a thread. */  \
  X(LOAD_MATRICES, "load_matrices")                                                                \
  /* [place of the sums, 4 words of a, 2 words of b]: a warp adds a 16x8 product. */               \
  X(WARP_MULTIPLY, "warp_multiply")                                                                \
  /* [low, high]: binds the word that has two f32s, each rounded to 16 bits. */                    \
  X(PACK, "pack")                                                                                  \
  /* [x]: binds 2^x, which is 0 where it would be subnormal. */                                    \
  X(FLUSHED_EXP2, "flushed_exp2")                                                                  \
  X(WARP_BARRIER, "warp_barrier")                                                                  \
  /* [place of the sums, adds, descriptor of b, descriptor or 4 words of a]: four warps start a */ \
  /* product of 64 rows. Unless `adds`, it replaces the sums. */                                   \
  X(GROUP_MULTIPLY, "group_multiply")                                                              \
  /* Comes between other accesses to the registers of those products, and the products. */         \
  X(GROUP_FENCE, "group_fence")                                                                    \
  X(GROUP_COMMIT, "group_commit")                                                                  \
  /* Waits until at most `count` committed batches of products are unfinished. */                  \
  X(GROUP_WAIT, "group_wait")                                                                      \
  /* [place]: keeps accesses to `count` sums from moving past this point. */                       \
  X(PIN_REGISTERS, "pin_registers")                                                                \
  /* A warp group takes, or gives up, registers until each thread has `count`. */                  \
  X(TAKE_REGISTERS, "take_registers")                                                              \
  X(GIVE_REGISTERS, "give_registers")                                                              \
  /* A phase barrier is 8 bytes. [address]: each of its phases is to end at `count` arrivals. */   \
  X(PHASE_INIT, "phase_init")                                                                      \
  X(PHASE_ARRIVE, "phase_arrive")                                                                  \
  /* [address, bytes]: arrives, and has the phase also wait for so many bytes of tensor copies. */ \
  X(PHASE_EXPECT, "phase_expect")                                                                  \
  /* [address]: arrives once the thread's STORE_ASYNC stores have landed. */                       \
  X(PHASE_ARRIVE_LATER, "phase_arrive_later")                                                      \
  /* [address, parity]: waits for the end of the phase that has that parity. */                    \
  X(PHASE_WAIT, "phase_wait")                                                                      \
  /* [address, phase barrier, coordinates...]: starts to copy a box of tensor map `count`. */      \
  X(TENSOR_COPY, "tensor_copy")                                                                    \
  /* Lets tensor copies and GROUP_MULTIPLY see ordinary stores to shared memory. */                \
  X(PROXY_FENCE, "proxy_fence")

#define WEFT_VULKAN_INSTRUCTIONS(X)                                                                \
  /* Binds the i32 number, in its block, of a subgroup of Matrices.threads threads. */             \
  X(SUBGROUP_INDEX, "subgroup_index")                                                              \
  /* A subgroup holds a [matrix] together. It is written as a place in a private buffer, whose */  \
  /* elements each stand for a whole matrix. `count` is its MatrixUse. */                          \
  X(MATRIX_CLEAR, "matrix_clear")                                                                  \
  /* [matrix, place in shared memory, stride]. Both of those are aligned to 16 bytes. The first */ \
  /* of `is_transposed` applies. */                                                                \
  X(MATRIX_LOAD, "matrix_load")                                                                    \
  X(MATRIX_STORE, "matrix_store")                                                                  \
  /* [sums, a, b]: adds their product. */                                                          \
  X(MATRIX_MULTIPLY, "matrix_multiply")                                                            \
  /* [sums, others] of f32: adds them, or multiplies by them, element by element. */               \
  X(MATRIX_ADD, "matrix_add")                                                                      \
  X(MATRIX_SCALE, "matrix_scale")

#define WEFT_CPU_INSTRUCTIONS(X)                                                                   \
  /* A `word` holds several steps of a factor, and these two take a register of them. */           \
  /* [sums, a, b]: binds the sums plus, in each lane, the dot product of two 32-bit words. */      \
  X(WORD_PRODUCTS, "word_products")                                                                \
  /* [sums, a, b]: the same for all four pairs of their 64-bit words, with b's varying fastest. */ \
  X(SQUARE_PRODUCTS, "square_products")                                                            \
  /* Gives the thread eight tile registers of 16 by 16 words, which constants name. */             \
  X(TILES_CONFIGURE, "tiles_configure")                                                            \
  X(TILES_RELEASE, "tiles_release")                                                                \
  X(TILE_ZERO, "tile_zero")                                                                        \
  /* [tile, place, bytes between rows]. The second is for data that need not stay in L1. */        \
  X(TILE_LOAD, "tile_load")                                                                        \
  X(TILE_STREAM, "tile_stream")                                                                    \
  X(TILE_STORE, "tile_store")                                                                      \
  /* [tile of sums, tile a, tile b] */                                                             \
  X(TILE_MULTIPLY, "tile_multiply")                                                                \
  /* [place], which may be out of bounds: starts to bring it to the L2 cache. */                   \
  X(PREFETCH_L2, "prefetch_l2")

#define WEFT_INSTRUCTIONS(X)                                                                       \
  WEFT_CUDA_INSTRUCTIONS(X) WEFT_VULKAN_INSTRUCTIONS(X) WEFT_CPU_INSTRUCTIONS(X)
// clang-format on

typedef enum InstructionKind {
#define X(name, keyword) INSTRUCTION_##name,
  WEFT_INSTRUCTIONS(X)
#undef X
} InstructionKind;

typedef enum MatrixUse { MATRIX_OF_ROWS, MATRIX_OF_COLUMNS, MATRIX_OF_SUMS } MatrixUse;

typedef struct Instruction {
  InstructionKind kind;
  int count;
  // Of a product, or of a load for one:
  Type types[2]; // Its factors'.
  int columns;
  bool is_transposed[2]; // A factor's neighbours in memory are in different rows or columns.
} Instruction;

#endif
