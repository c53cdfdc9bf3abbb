// What print.c, which writes expressions, offers print_stmt.c.
#ifndef WEFT_IR_CORE_PRINTER_H
#define WEFT_IR_CORE_PRINTER_H

#include "ir/core/print.h"

typedef struct Printer {
  Ir *ir;
  bool tidy;
  Text out;
  Map names; // Of shared nodes, and of symbols whose own name was taken.
  int temporaries;
} Printer;

const char *printer_symbol(const Printer *p, const Symbol *symbol);
// `e` without the nodes on top that this form leaves out.
Expr printer_shown(const Printer *p, Expr e);
void printer_expr(Printer *p, Expr e);
void printer_list(Printer *p, const Expr *list, int count);
// `predicate` may be null.
void printer_access(Printer *p, const Symbol *buffer, Expr index, Expr predicate);

// The nodes that `exprs` share and that deserve a name, operands first.
ExprList printer_shared(Printer *p, const Expr *exprs, int count);
// Writes "let t0 = ...", and uses that name from now on.
void printer_define(Printer *p, Expr e);

#endif
