// The passes of lowering, by phase and in order. lower.c has the table that runs them.
//
// A pass's type says what it is handed. Its file opens with its purpose and a sketch.
#ifndef WEFT_LOWERING_PASSES_H
#define WEFT_LOWERING_PASSES_H

#include "ir/core/stmt.h"

typedef struct Program Program; // In bounds/program.h.
typedef struct Kernel Kernel;   // In gpu/kernel.h.
typedef struct Entry Entry;     // In host/entry.h.

// Refines the pipeline's definitions.
typedef void ProgramPass(Program *program);
// Gives the entry function a new body. That holds all the code that is not yet in a kernel.
typedef Stmt *BodyPass(Ir *ir, const Target *target, Stmt *body);
// Gives a function a new body, for the device that runs it. It is run on the entry and each kernel.
typedef Stmt *FunctionPass(Ir *ir, const Device *device, Stmt *body);
// Gives one kernel a new body. It is run on every kernel.
typedef Stmt *KernelPass(Kernel *k, Stmt *body);
// Gives the entry function a new body, knowing its C parameters.
typedef Stmt *EntryPass(Entry *entry, Stmt *body);
// Rewrites every function.
typedef void ModulePass(Ir *ir, Module *module);
// Rewrites one kernel's baseline form. It is run on each.
typedef void BaselinePass(Ir *ir, const Device *gpu, Function *baseline);

// bounds/
ProgramPass make_indices_exact, infer_regions;
// nest/
ProgramPass inline_functions;
Stmt *build_loops(Program *program);
// loops/
BodyPass partition_loops, unroll_and_vectorize, hoist_invariants;
// gpu/. `clipped` holds the stages that have a tile larger than their region.
Stmt *outline_kernels(Ir *ir, Module *module, const Map *clipped, Stmt *body);
KernelPass assign_threads, promote_to_registers, place_shared, serve_old_devices,
    place_dynamic_shared, insert_barriers, split_cold_kernel;
// vector/
FunctionPass promote_accumulators, form_dot_products;
BodyPass keep_partial_vectors, plan_vector_accesses;
KernelPass unroll_reductions, share_windows, widen_accesses, replace_async_stores,
    share_common_phases;
// memory/
KernelPass finish_launch;
Entry declare_parameters(const Program *program, Module *module);
EntryPass bind_buffers, bypass_caches, place_allocations;
// host/
EntryPass add_profiling, outline_functions;
Stmt *add_entry_checks(Entry *entry, Program *program, Stmt *body);
// expand/
ModulePass choose_index_types, lower_atomics, expand_operations;
// baseline/
ModulePass add_baselines;
BaselinePass spill_overflow, run_in_rounds;

#endif
