// What a pass over kernels is handed, and what those passes share.
#ifndef WEFT_LOWERING_GPU_KERNEL_H
#define WEFT_LOWERING_GPU_KERNEL_H

#include "ir/analysis/statements.h"
#include "ir/simplify/simplify.h"
#include "lowering/passes.h"

// One kernel and its launch. It lasts for one pass: whatever a later pass needs goes in the IR.
struct Kernel {
  Ir *ir;
  Module *module;
  const Device *gpu;
  Function *function;
  const Stmt *launch;
  Stmt *host;   // What the host runs in the launch's place. A pass may wrap it, or replace it.
  Map slices;   // From each buffer that this pass has spilled, to its global allocation.
  Map promoted; // From each that it has moved to registers, to the buffer there.
};

// Runs `pass` on each kernel that the entry launches.
void run_on_kernels(Ir *ir, Module *module, KernelPass *pass);
// Adds a copy of the kernel, with a launch of its own. The caller decides when the host runs that.
Kernel add_kernel_like(const Kernel *k);

// A register tile is a thread's share of a buffer that the `registers` pass has promoted. From this
// many registers on, it decides how many blocks fit on a multiprocessor.
enum { MIN_REGISTER_TILE = 32 };
enum { SPARE_REGISTERS = 64 }; // What a thread needs beside that.
// Of every shared buffer, in bytes.
enum { SHARED_ALIGNMENT = 16 };

static inline bool is_shared_allocation(const Stmt *s) {
  return s->kind == STMT_ALLOCATE && s->symbol->memory == MEMORY_SHARED;
}

// shared.c

// What the buffers of fixed size will take of a block's shared memory.
int shared_bytes_of(Kernel *k, Stmt *body);

// spill.c

// Gives the element of another buffer that stands for `index`.
typedef Expr IndexMap(void *data, Expr index);
// `body` with every access to `from` made to `to`.
Stmt *redirect_accesses(Ir *ir, Stmt *body, const Symbol *from, Symbol *to, IndexMap *map,
                        void *data);
// Returns the body of a shared allocation, rewritten to use a slice of global memory per block.
Stmt *spill_to_global(Kernel *k, Stmt *allocation);
// The same for each shared allocation in `body` that passes the test.
Stmt *spill_all(Kernel *k, Stmt *body, bool (*test)(const Stmt *allocation));
// Adds a second kernel, with just the general version of `body` and with those allocations spilled.
// The caller decides when the host runs it.
Kernel add_fallback_kernel(const Kernel *k, Stmt *body, bool (*test)(const Stmt *allocation));

// old_devices.c

// A host statement that asks the runtime about the device. After it, `*is_old` says whether that
// has only SharedMemory.oldest_bytes.
Stmt *ask_if_device_is_old(const Kernel *k, Expr *is_old);

#endif
