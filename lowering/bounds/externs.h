// Extern stages: their bounds queries, and the weft_extern that describes them to the runtime.
#ifndef WEFT_LOWERING_BOUNDS_EXTERNS_H
#define WEFT_LOWERING_BOUNDS_EXTERNS_H

#include "lowering/bounds/box.h"

// Has the entry ask the stage's C function about `box`. Returns the box that the function will
// compute, and sets the unit's `extern_reads`.
Box query_extern(Program *program, Unit *unit, Box box);

// A weft_extern that statements in `block` are filling in.
typedef struct ExternTable {
  Program *program;
  const Unit *unit;
  Stmt *block;
  Stmt *allocation; // It has no body yet.
  int inputs;
} ExternTable;

// Sets what a query and a call have in common.
ExternTable extern_table(Program *program, const Unit *unit);
// Sets the shape of one of its buffers. `strides` is null in a query.
void extern_set_shape(const ExternTable *t, int buffer, Box box, const Expr *strides);
// `first` is a load of the element at the mins.
void extern_set_address(const ExternTable *t, int buffer, Expr first);
// Appends the call of the C function, and returns its result.
Expr extern_call(const ExternTable *t);
// Appends a call of the runtime, and a return if that fails.
void extern_checked_call(const ExternTable *t, const char *name, const Expr *args, int count);

#endif
