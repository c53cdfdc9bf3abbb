// Calls of the runtime that may fail, and the reporting of errors.
#include "lowering/host/entry.h"

Symbol *error_code(Ir *ir) { return symbol_new(ir, "code", TYPE_I32, ROLE_VALUE); }

void append_checked(Ir *ir, Stmt *block, Stmt *s) {
  Expr code = expr_var(ir, s->symbol);
  stmt_append(ir, block, s);
  stmt_append(ir, block, stmt_if_rarely(ir, make_by(ir, OP_NE, code, 0), stmt_return(ir, code)));
}

void append_checked_call(Ir *ir, Stmt *block, const char *name, const Expr *args, int count) {
  append_checked(ir, block, stmt_call(ir, error_code(ir), name, args, count));
}

Stmt *fail_with(const Entry *entry, int code, const char *message) {
  Ir *ir = entry->ir;
  Expr args[] = {entry->user_context, entry->metadata, expr_int(ir, TYPE_I32, code),
                 expr_string(ir, message)};
  return stmt_pair(ir, stmt_call(ir, NULL, "weft_fail", args, COUNT_OF(args)),
                   stmt_return(ir, args[2]));
}
