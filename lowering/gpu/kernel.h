// Turning a nest of block and thread loops into a kernel.
#ifndef WEFT_LOWERING_GPU_KERNEL_H
#define WEFT_LOWERING_GPU_KERNEL_H

#include "lowering/dots.h"
#include "lowering/survey.h"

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
  Map slices;       // Their buffers, by the shared ones that they replace.
  int registers;    // That a thread's largest share of a block's buffer takes.
  Expr more_shared; // An i64 on the host: bytes of shared memory that vary from call to call.
  Expr fits;        // On the host: whether the tiles that vary, and could spill, have room.
  bool spills;      // This is the version for the calls in which they do not.
} Kernel;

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
