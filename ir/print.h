// The IR as text, for people.
#ifndef WEFT_IR_PRINT_H
#define WEFT_IR_PRINT_H

#include "ir/stmt.h"

// Large parts that are shared get names: "let t0 = ... in ...".
const char *print_expr(Ir *ir, Expr e);
void print_stmt(Ir *ir, Text *out, const Stmt *s);
void print_module(Ir *ir, Text *out, const Module *module);

#endif
