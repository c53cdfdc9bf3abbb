// The steps of the `entry` pass that deal with buffers' shapes. Each appends to `block`.
#ifndef WEFT_LOWERING_HOST_SHAPES_H
#define WEFT_LOWERING_HOST_SHAPES_H

#include "lowering/host/entry.h"

enum { CHECK_ARGUMENTS = 6 }; // Of weft_check_buffers.

static inline bool parameter_is_used(const Parameter *p) {
  return p->unit && (p->unit->root || p->unit->is_measured);
}

static inline void store_next(Ir *ir, Stmt *block, Symbol *table, int *position, Expr value) {
  stmt_append(ir, block, stmt_store(ir, table, make_index(ir, (*position)++), value));
}

// Binds the fields of a shape that the source does not declare.
void read_shape(Program *program, Stmt *block, const Parameter *p);
// Fills the rows of weft_need. Returns how many i64s that takes.
int store_needs(const Entry *entry, Program *program, Stmt *block, Symbol *needs);
// Calls weft_fit_bounds and weft_fit_stride. `args` are those of weft_check_buffers.
void fit_buffers(const Entry *entry, Program *program, Stmt *block, const Expr *args);

#endif
