// Turning a nest of block and thread loops into a kernel.
#ifndef WEFT_LOWERING_GPU_KERNEL_H
#define WEFT_LOWERING_GPU_KERNEL_H

#include "lowering/survey.h"
#include "lowering/vector/dots.h"

// The shared memory that a block can count on: under Vulkan, and under CUDA before capability 7.0.
enum { VULKAN_ROOM = 32 << 10, OLD_CUDA_ROOM = 48 << 10, ROOMY_CAPABILITY = 70 };

// From this many registers a thread, a tile decides how many blocks fit on a multiprocessor.
enum { MIN_REGISTER_TILE = 32 };

// Which of a block's tiles go to global memory, beyond those that are too large for any device.
typedef enum Spills {
  SPILL_NONE,
  SPILL_VARYING, // For the calls in which the tiles that vary have no room.
  SPILL_ALL,     // For old devices, on which those of fixed size have none.
} Spills;

typedef struct Kernel {
  Lowering *l;
  const Stage *stage; // Whose block loops these are.
  Pos pos;
  int level; // Symbols below it are the host's.
  Function *function;
  Symbol *thread; // A block's threads are numbered along one axis.
  int threads;
  Expr block;       // The block's number in the grid,
  ExprList grid;    // and the grid's extents.
  StmtList scratch; // Allocations, with no bodies yet, to go around the launch.
  Map slices;       // The same, by the shared buffers that they replace.
  int registers;    // That a thread's largest share of a block's buffer takes.
  Expr more_shared; // An i64 on the host: bytes of shared memory that vary from call to call.
  Expr fits;        // On the host: whether the tiles that vary, and could spill, have room.
  Stmt *asks;       // If not null, it asks the runtime for something that `fits` uses.
  Spills spills;
} Kernel;

// On the host: a statement that asks the runtime about the CUDA device, and in `is_old` whether
// that has only OLD_CUDA_ROOM.
Stmt *ask_device_age(Lowering *l, Expr *is_old);

// In order, on the kernel's body:

// Replaces thread loops by what each thread does. Each piece of work that threads do without
// meeting becomes a phase.
Stmt *assign_threads(Kernel *k, Stmt *body);
// Moves shared buffers whose elements each belong to one thread into that thread's registers, and
// those that are too large to stay to a slice of global memory.
Stmt *spread_registers(Kernel *k, Stmt *body);
Stmt *place_shared(Kernel *k, Stmt *body);
// Puts barriers between the phases that need them, and takes the marks off.
Stmt *insert_barriers(Kernel *k, Stmt *body);
Stmt *group_steps(Kernel *k, Stmt *body);
Stmt *widen_accesses(Kernel *k, Stmt *body);
Stmt *join_quads(Kernel *k, Stmt *body);

// Once the function has its body: its parameters, and their values in `launch`.
void add_parameters(Kernel *k, Stmt *launch);

// It has no steps unless `s` is a step that join_quads can take.
DotForm quad_form(const Kernel *k, const Stmt *s);

static inline bool has_fixed_size(const Stmt *allocation) {
  return allocation->exprs.count == 1 && expr_is_const(stmt_expr(allocation, 0));
}
static inline bool is_phase(const Stmt *s) { return s->kind == STMT_PRODUCE && s->uniform; }

#endif
