// Statements, and the module that lowering hands to a back end. stmt_kinds.h lists the kinds.
//
// Every statement has the same two lists, of expressions and of children, so that a pass handles
// the kinds it cares about and maps over the rest. Statements are not changed once shared.
#ifndef WEFT_IR_CORE_STMT_H
#define WEFT_IR_CORE_STMT_H

#include "ir/core/instructions.h"
#include "ir/core/pipeline.h"
#include "ir/core/stmt_kinds.h"
#include "ir/target/target.h"

// Positions in `exprs`.
enum { FOR_BEGIN, FOR_END, FOR_CONDITION };
enum { STORE_INDEX, STORE_VALUE, STORE_PREDICATE }; // Of atomics too.
enum { SWAP_EXPECTED = 2 };
enum { PARALLEL_CONTEXT = 2, PARALLEL_ARGUMENTS };
enum { LAUNCH_CALL, LAUNCH_BLOCKS, LAUNCH_ARGUMENTS = 4 };

typedef struct Stmt Stmt;
typedef Vec(Stmt *) StmtList;
typedef struct Function Function;

// What a kernel asks of its device, beyond what the whole target has.
typedef struct KernelNeeds {
  int capability; // If not 0, devices below it are given another kernel,
  bool is_exact;  // and so are those above it.
  int min_blocks; // How many should fit a multiprocessor at once, or 0.
  // Words on the host that describe tensors. They are passed after the other parameters.
  Symbol *tensor_maps;
  int tensor_map_words;
} KernelNeeds;

typedef struct LoopPayload {
  LoopKind kind;
  bool is_independent;     // No iteration touches what another writes.
  bool is_partition_point; // The loop that `partition` should split, among its stage's.
  bool is_grouped;         // A loop over groups of iterations, or its remainder; see groups.h.
  bool is_run;             // One run of a long sum, whose ends are the same for every thread.
  bool stays_rolled;       // A GPU's assembler is not to unroll it.
  bool is_ragged;          // Its length differs from point to point.
  // A block loop whose threads run its whole body together, with barriers that are already there.
  bool is_cooperative;
  const KernelNeeds *needs; // Of such a loop, or null.
  const char *purpose;      // Of a loop that lowering has designed, for the reports, or null.
} LoopPayload;

typedef struct ProducePayload {
  const Func *func;
  bool is_partition_point; // Partition here, as no loop of the stage is marked.
  // Its host code is given the GPU's addresses: an extern stage's, or that around a contraction.
  bool is_on_device;
} ProducePayload;

typedef struct AllocatePayload {
  int shared_offset; // Of a shared buffer: its first byte in the block's memory.
  bool may_spill;    // Of a shared buffer: it may go to global memory if it does not fit.
  bool is_spilled;   // Of a shared buffer: its offset is in the function's `spilled_bytes`.
  bool on_device;    // Of a heap buffer: it is in the GPU's memory, not the host's.
} AllocatePayload;

typedef enum StoreMode {
  STORE_PLAIN,
  // It may land late; see STMT_ASYNC_WAIT. Back ends see this only on a copy of 4, 8 or 16 aligned
  // bytes from global to shared memory.
  STORE_ASYNC,
  STORE_NON_TEMPORAL, // It is aligned, and goes past the caches.
} StoreMode;

typedef struct StorePayload {
  StoreMode mode;
  int alignment; // As for OP_LOAD.
} StorePayload;

typedef struct AtomicPayload {
  Op op;               // add, mul, min, max, and, or, xor, saturating_add or add_to_pair.
  bool is_uncontended; // Lanes of a vector may collide, but threads do not.
  bool is_uniform;     // All active threads of a subgroup have the same index.
} AtomicPayload;

// Values have at least 32 bits. Subgroups.reduces_active_threads says which of these a device has.
typedef enum SubgroupOp {
  SUBGROUP_IS_FULL,     // Whether all its threads are active.
  SUBGROUP_ALL_EQUAL,   // Whether the active ones have the same value.
  SUBGROUP_ELECT,       // True in just one of them.
  SUBGROUP_REDUCE,      // Their values, combined by `combine`.
  SUBGROUP_SHUFFLE_XOR, // The value of the thread whose lane is this one's xor `lane_mask`.
  SUBGROUP_SHUFFLE,     // [value, lane]: the value of that lane. It needs DEVICE_SHUFFLES.
} SubgroupOp;

typedef struct SubgroupPayload {
  SubgroupOp op;
  Op combine;
  int lane_mask;
} SubgroupPayload;

typedef struct FailPayload {
  const char *message;
  int code; // A halide_error_code_t.
} FailPayload;

struct Stmt {
  StmtKind kind;
  int mark; // If not 0, a number by which a report follows it and its copies to machine code.
  ExprList exprs;
  StmtList children;
  Symbol *symbol;     // What it binds, or null.
  Symbol *buffer;     // What it reads or writes, or null.
  const Stage *stage; // What it came from, or null.
  Pos pos;            // Of a loop's directive, if it has one.
  // Test `kind` before reading any of these.
  union {
    LoopPayload loop;          // STMT_FOR.
    ProducePayload produce;    // STMT_PRODUCE.
    AllocatePayload allocate;  // STMT_ALLOCATE.
    StorePayload store;        // STMT_STORE.
    AtomicPayload atomic;      // STMT_ATOMIC.
    SubgroupPayload subgroup;  // STMT_SUBGROUP.
    Instruction instruction;   // STMT_INSTRUCTION.
    FailPayload fail;          // STMT_FAIL.
    DeviceFeature feature;     // STMT_IF_FEATURE.
    bool is_for_shared_memory; // STMT_BARRIER: it need not order accesses to global memory.
    int groups_in_flight;      // STMT_ASYNC_WAIT.
    const char *callee;        // STMT_CALL.
    Function *function;        // STMT_INVOKE, STMT_PARALLEL and STMT_LAUNCH.
  };
};

typedef enum FunctionKind { FUNCTION_ENTRY, FUNCTION_HOST, FUNCTION_KERNEL } FunctionKind;

// What the GPU passes know of a kernel that has no parameters yet. Its body may use these symbols,
// and whatever is in scope at its launch.
typedef struct OpenKernel {
  Symbol *blocks[3];      // The block's index along each axis of the grid, or null.
  Symbol *thread;         // The thread's index in its block, once there are no thread loops.
  int level;              // Its depth in loops. Symbols of a lower `level` are the host's.
  Pos pos;                // Where errors about the kernel point.
  int tile_registers;     // How many a thread's largest share of a block's buffer takes.
  bool has_clipped_tiles; // Some tile of its stage is larger than the stage's whole region.
  bool is_cooperative;    // As in LoopPayload.
} OpenKernel;

// Host functions return an i32. The entry's parameters are the C function's. A kernel's are scalars
// (bool too) and global buffers, and take the slots from WEFT_SLOT_FIRST on. In a kernel, only
// loads, stored values, their ramps and the shuffles around them have lanes: at most 16 bytes,
// dense, and aligned to their whole size.
struct Function {
  const char *name; // A C identifier, unique in the module.
  FunctionKind kind;
  SymbolList parameters;
  uint8_t *access; // For each parameter: WEFT_SLOT_READS and WEFT_SLOT_WRITES, or 0.
  Stmt *body;
  const Stage *stage; // What it computes, or null.
  // Kernels:
  int index; // Among the module's kernels.
  int threads[3];
  int shared_bytes;
  KernelNeeds needs;
  // The same kernel for the device's Baseline, or null. Its parameters are buffers of words, and a
  // u32 for each word of the kernel's slots.
  Function *baseline;
  int spilled_bytes; // Of a baseline form: how much global memory each block is given.
  OpenKernel open;   // While the form has CONSTRUCT_OPEN_KERNELS.
};

typedef Vec(Function *) FunctionList;

typedef struct Module {
  const Pipeline *pipeline;
  Target target;
  Function *entry;
  FunctionList host; // The entry's helpers.
  FunctionList kernels;
  Symbol *gpu_call; // The entry's weft_gpu_call, through which it launches kernels.
} Module;

// Adds a host function or a kernel with no body, named after the stage that it computes.
Function *module_add_function(Ir *ir, Module *module, FunctionKind kind, const Stage *stage);
static inline const Device *device_of(const Module *module, const Function *f) {
  return f->kind == FUNCTION_KERNEL ? &module->target.gpu : &module->target.cpu;
}

Stmt *stmt_new(Ir *ir, StmtKind kind);
// A copy with lists of its own.
Stmt *stmt_copy(Ir *ir, const Stmt *s);
// A copy with another first child.
Stmt *stmt_with_body(Ir *ir, const Stmt *s, Stmt *body);
// Appends to a block that is still being built. A block that binds nothing is spliced in.
void stmt_append(Ir *ir, Stmt *block, Stmt *s);
Stmt *stmt_pair(Ir *ir, Stmt *first, Stmt *second);
// A kind that has just a body, such as STMT_COLD.
Stmt *stmt_around(Ir *ir, StmtKind kind, Stmt *body);
Stmt *stmt_let(Ir *ir, Symbol *symbol, Expr value);
Stmt *stmt_for(Ir *ir, Symbol *var, Expr begin, Expr end, LoopKind kind, Stmt *body);
Stmt *stmt_while(Ir *ir, Expr condition, Stmt *body);
// A kind that BRANCHES. `otherwise` may be null. A constant condition gives just its child.
Stmt *stmt_branch(Ir *ir, StmtKind kind, Expr condition, Stmt *then, Stmt *otherwise);
Stmt *stmt_if(Ir *ir, Expr condition, Stmt *then, Stmt *otherwise);
// An `if` around a STMT_COLD.
Stmt *stmt_if_rarely(Ir *ir, Expr condition, Stmt *then);
Stmt *stmt_store(Ir *ir, Symbol *buffer, Expr index, Expr value);
Stmt *stmt_atomic(Ir *ir, Op op, Symbol *buffer, Expr index, Expr value);
Stmt *stmt_allocate(Ir *ir, Symbol *buffer, Expr count, Stmt *body);
Stmt *stmt_call(Ir *ir, Symbol *result, const char *name, const Expr *args, int count);
Stmt *stmt_return(Ir *ir, Expr code);
Stmt *stmt_finally(Ir *ir, Stmt *body, Stmt *cleanup);
Stmt *stmt_fail(Ir *ir, int code, const char *message);

static inline Stmt *stmt_body(const Stmt *s) { return s->children.items[0]; }
static inline Stmt *stmt_else(const Stmt *s) { return s->children.items[1]; }
static inline Expr stmt_expr(const Stmt *s, int position) { return s->exprs.items[position]; }
static inline bool stmt_is_empty(const Stmt *s) {
  return s->kind == STMT_BLOCK && !s->children.count;
}
// Whether it has any of these StmtTraits.
static inline bool stmt_has(const Stmt *s, unsigned traits) {
  return stmt_info(s->kind)->traits & traits;
}
// Whether it binds `symbol` for the statements that follow it.
static inline bool stmt_binds(const Stmt *s) { return s->symbol && stmt_has(s, BINDS_AFTER); }
static inline bool stmt_is_loop(const Stmt *s, LoopKind kind) {
  return s->kind == STMT_FOR && s->loop.kind == kind;
}
static inline bool stmt_may_end_early(const Stmt *s) {
  return s->kind == STMT_FOR && s->exprs.count > FOR_CONDITION;
}
static inline bool stmt_has_fixed_size(const Stmt *allocation) {
  return allocation->exprs.count == 1 && expr_is_const(stmt_expr(allocation, 0));
}
// If it BRANCHES on a constant, the child that runs; else null.
Stmt *stmt_decided(const Stmt *s);
// A load of what a store or an atomic overwrites, under the same predicate.
Expr stmt_overwritten(Ir *ir, const Stmt *store);

typedef Stmt *StmtRewriter(void *data, Stmt *s);
typedef Expr ExprRewriter(void *data, Expr e);
// `s` with each child rewritten, or with each of its own expressions; itself if none changes.
Stmt *stmt_map_children(Ir *ir, Stmt *s, StmtRewriter *rewrite, void *data);
Stmt *stmt_map_exprs(Ir *ir, Stmt *s, ExprRewriter *rewrite, void *data);
// Rewrites the expressions of `s` and of everything in it.
Stmt *stmt_map_all_exprs(Ir *ir, Stmt *s, ExprRewriter *rewrite, void *data);
// Appends `s` and everything in it, parents first.
void stmt_collect(Ir *ir, Stmt *s, StmtList *all);
// The distinct nodes in and under `s`, operands first; `has` is as for expr_collect.
ExprList stmt_nodes(Ir *ir, Stmt *s, unsigned has);

#endif
