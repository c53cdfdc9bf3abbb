// How a STMT_PRINT becomes a format and values; see weft_report_abi.h.
#ifndef WEFT_LOWERING_HOST_PRINTING_H
#define WEFT_LOWERING_HOST_PRINTING_H

#include "lowering/host/entry.h"

// Appends its format to `format`, and returns its values, each a u64.
ExprList encode_print(Ir *ir, const Stmt *print, Text *format);
Stmt *print_on_host(const Entry *entry, const Stmt *print);

#endif
