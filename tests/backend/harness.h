// Builds modules by hand, so that the back end is tested apart from lowering. Reports in TAP.
#ifndef WEFT_TESTS_BACKEND_HARNESS_H
#define WEFT_TESTS_BACKEND_HARNESS_H

#include "compiler/driver/loader.h"

typedef struct Harness {
  Ir *ir;
  Module module;
  Pipeline pipeline;
  Loader *loader;
  int checks, failures;
} Harness;

// Starts a module with an empty entry, and forgets the one before.
void harness_begin(Harness *h, const char *target);
// A parameter of the entry. It is called with the address of the elements themselves.
Symbol *harness_buffer(Harness *h, Type element);
void harness_add(Harness *h, Stmt *s);
Function *harness_function(Harness *h, FunctionKind kind, Stmt *body);
// These two end the program if the module does not compile.
ArgvFunction *harness_load(Harness *h);
const char *harness_ptx(Harness *h);

__attribute__((format(printf, 3, 4))) void harness_check(Harness *h, bool ok, const char *format,
                                                         ...);
// The exit code.
int harness_end(Harness *h);

Expr harness_i32(Harness *h, int value);
Expr harness_ramp(Harness *h, Expr base, int stride, int lanes);
Expr harness_load_of(Harness *h, Symbol *buffer, Expr index);

#endif
