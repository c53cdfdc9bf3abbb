// What loop partitioning on the host and a kernel's versions share.
//
// Tails of splits and boundary conditions mark their common case with `likely`. The steady state
// is the iterations in which every such hint holds, so that its body needs no guards or clamps.
#ifndef WEFT_LOWERING_LOOPS_STEADY_STATE_H
#define WEFT_LOWERING_LOOPS_STEADY_STATE_H

#include "ir/analysis/interval.h"
#include "ir/analysis/monotone.h"
#include "ir/analysis/statements.h"
#include "ir/simplify/simplify.h"

// A condition of the steady state: left <= right.
typedef struct Assumption {
  Expr left, right;
  int64_t excess; // The constant part of left - right.
} Assumption;

typedef struct InnerLoop {
  Symbol *var;
  Expr last; // The most that it reaches, or null.
} InnerLoop;

// The making of one steady-state body. The caller sets the first group of fields.
typedef struct SteadyState {
  Ir *ir;
  SymbolList moving;     // A clamp is worth removing only if it depends on one of these variables,
  bool takes_all_clamps; // or if this is set.
  bool only_moving_guards; // Guards, too, must depend on one of them.
  bool on_gpu;
  // If not 0, boundary conditions stay, and assumptions use only symbols of a lower level.
  int below_level;

  Rewrite rewrite;
  Scope inner; // The loops inside the body.
  Vec(InnerLoop) loops;
  bool in_guard;        // The expression in hand is the condition of an `if`.
  bool has_boundary;    // A boundary condition was removed, and not just a split's tail.
  bool decides_selects; // It assumes a condition that is no tail's guard.
  SymbolList varying;   // Inner loops of run-time extent, whose last tile is rarely whole.
  SymbolList serial;    // Inner loops that stay loops.
  SymbolList opaque;    // Nothing that depends on these is assumed.
  Vec(Assumption) assumptions;
  Map positions; // In `assumptions`, by the rest of left - right.
} SteadyState;

// steady_state.c

// `body` with the `likely` side of each guard and clamp taken. Records what that assumes in `s`.
Stmt *steady_body(SteadyState *s, Stmt *body);
Expr all_assumptions(const SteadyState *s);
// The iterations of `loop` in which all the assumptions hold. The condition is false if they cannot
// be found.
Solution steady_iterations(const SteadyState *s, const Stmt *loop);
// `loop` with the body `fast` in the iterations of `steady`, and `general` in the others.
Stmt *partition_loop(Ir *ir, Stmt *loop, Solution steady, Stmt *fast, Stmt *general);
// Whether it is the loop that a stage has marked for partitioning, and may be long, as a row is.
bool is_long_partition_point(const Stmt *s);
// Whether a loop holds only vectorized and unrolled loops, and a tail's guard that depends on its
// variable. That happens when the stage's partition point is further out, as when it is vectorized
// along another dimension.
bool has_moving_guard(Ir *ir, Stmt *loop);

// kernel_versions.c

// Gives a nest of block loops its versions. Symbols below `level` are the host's.
Stmt *add_kernel_versions(Ir *ir, Stmt *s, int level);

#endif
