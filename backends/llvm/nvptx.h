// What only CUDA kernels have.
#ifndef WEFT_BACKENDS_LLVM_NVPTX_H
#define WEFT_BACKENDS_LLVM_NVPTX_H

#include "backends/llvm/translate.h"

enum { SPACE_GLOBAL = 1, SPACE_SHARED = 3 };

// Its name in the PTX.
const char *nvptx_kernel_name(const Unit *u, const Function *kernel);
// Defines the kernel, with the runtime's parameters first, and binds the rest.
void nvptx_begin_kernel(Translator *t);
// Works around instructions, made by the optimiser, that the NVPTX back end miscompiles.
void nvptx_repair(const Unit *u);

// One line of PTX that is `line` from that capability on, and `older` on any earlier device that
// the target includes.
const char *nvptx_or_older(const Unit *u, const char *line, int capability, const char *older);

// How many of a kernel's parameters fit in the launch itself. The rest are spilled to device
// memory; see weft_abi.h.
int nvptx_direct_parameters(const Function *kernel);
// The PTX kernel's number of parameters: the runtime's own, the direct ones, and the address of any
// that are spilled. Each word of its tensor maps counts as one too.
int nvptx_slot_count(const Function *kernel);
// The kernel that stores spilled parameters, if the module needs one. Else null.
const Function *nvptx_spill_kernel(Ir *ir, const Module *module);
void nvptx_add_spill_kernel(Text *ptx, const Function *kernel);

// The value of a symbol of ROLE_THREAD or ROLE_BLOCK.
Value nvptx_position(const Translator *t, const Symbol *symbol);
// Reads a special register, such as "tid.x".
Value nvptx_special_register(const Unit *u, const char *name);
Value nvptx_shared_address(const Unit *u, int offset);

// Approximations on f32, within 2 ULP. The first gives null if PTX has no such form of `op`.
Value nvptx_approximate(const Unit *u, Op op, Value a);
Value nvptx_divide(const Unit *u, Value a, Value b);
// `e` if it works on the narrow lanes of words, and otherwise null.
Value nvptx_word_instruction(Translator *t, Expr e);

// Each emits a single access, even for a vector of 8-bit or 16-bit lanes.
Value nvptx_load(Translator *t, const Symbol *buffer, Type type, Value address);
void nvptx_store(const Unit *u, Type type, Value value, Value address);
// A store of STORE_ASYNC.
void nvptx_copy_async(Translator *t, const Stmt *store);

// An atomic add of an f64, where only some of the target's devices have one. Gives the old value.
Value nvptx_add_double(const Unit *u, Value address, Value value);
// The condition of a STMT_IF_FEATURE.
Value nvptx_has_feature(const Unit *u, DeviceFeature feature);

// STMT_BARRIER, STMT_ASYNC_COMMIT and STMT_ASYNC_WAIT.
void nvptx_statement(const Translator *t, const Stmt *s);

void nvptx_instruction(Translator *t, const Stmt *s);

// The result of a STMT_SUBGROUP.
Value nvptx_subgroup(Translator *t, const Stmt *s);

#endif
