// The entry function's C parameters, and the calls that host code makes to the runtime.
#ifndef WEFT_LOWERING_HOST_ENTRY_H
#define WEFT_LOWERING_HOST_ENTRY_H

#include "ir/analysis/statements.h"
#include "lowering/bounds/program.h"

// A parameter of the C function.
typedef struct Parameter {
  Symbol *symbol;
  const Unit *unit; // If it is a buffer,
  int element;
  uint8_t uses;             // and then its WEFT_ARGUMENT bits.
  const Argument *argument; // Null for the user context.
} Parameter;

struct Entry {
  Ir *ir;
  const Target *target;
  Module *module;
  Vec(Parameter) parameters;
  Expr user_context; // A null handle if the function takes none.
  Expr metadata, gpu_call;
};

// A new variable for a call's result.
Symbol *error_code(Ir *ir);
// Appends `s`, which binds an error code, and a return if that is not 0.
void append_checked(Ir *ir, Stmt *block, Stmt *s);
void append_checked_call(Ir *ir, Stmt *block, const char *name, const Expr *args, int count);
// Reports an error, and returns its code.
Stmt *fail_with(const Entry *entry, int code, const char *message);

#endif
